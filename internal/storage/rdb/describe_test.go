package rdb

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// value is a key's whole value, in memory.
type value struct {
	Type     Type
	text     []byte
	elements []Element
	ids      []StreamID
	entries  [][][]byte
	state    StreamState
}

func readValue(r *Reader, rec *Record) (v value, err error) {
	v.Type = rec.Type
	switch v.Type {
	case String:
		v.text = slices.Clone(rec.Value)
	case Module:
		var e Encoder
		e.Len(uint64(rec.ModuleID))
		err = r.CopyModuleValue(&e)
		v.text = e.Buf
	case Stream:
		v.state, err = r.Stream(func(id StreamID, fields [][]byte) error {
			fields = slices.Clone(fields)
			for i := range fields {
				fields[i] = slices.Clone(fields[i])
			}
			v.ids, v.entries = append(v.ids, id), append(v.entries, fields)
			return nil
		})
	default:
		err = r.Elements(func(e *Element) error {
			v.elements = append(v.elements, Element{slices.Clone(e.Member), slices.Clone(e.Value), e.Score, e.ExpireAt, 0})
			return nil
		})
	}
	return v, err
}

func (v value) layout() Layout {
	switch {
	case v.state.Idempotency != nil:
		return ExtendedStreamLayout
	case v.Type == Stream:
		return StreamLayout
	case slices.ContainsFunc(v.elements, func(e Element) bool { return e.ExpireAt != None }):
		return ExpiringHashLayout
	}
	return map[Type]Layout{String: StringLayout, List: ListLayout, Set: SetLayout, SortedSet: SortedSetLayout, Hash: HashLayout, Module: ModuleLayout}[v.Type]
}

func (v value) encode(e *Encoder) {
	switch v.Type {
	case String:
		e.String(v.text)
	case Module:
		e.Buf = append(e.Buf, v.text...)
	case Stream:
		const perNode = 3
		e.Len(uint64(len(v.ids)+perNode-1) / perNode)
		var n Node
		for i, id := range v.ids {
			n.Add(id, v.entries[i])
			if n.Len() == perNode || i == len(v.ids)-1 {
				e.Node(&n)
			}
		}
		v.encodeStreamState(e)
	default:
		e.Len(uint64(len(v.elements)))
		expiring := v.layout() == ExpiringHashLayout
		for _, el := range v.elements {
			if expiring {
				e.FieldExpiry(el.ExpireAt)
			}
			e.String(el.Member)
			switch v.Type {
			case Hash:
				e.String(el.Value)
			case SortedSet:
				e.Score(el.Score)
			}
		}
	}
}

func (v value) encodeStreamState(e *Encoder) {
	list := func(ids []StreamID) {
		e.Len(uint64(len(ids)))
		for _, id := range ids {
			e.PendingID(id)
		}
	}
	e.StreamCounters(&v.state)
	e.Len(uint64(len(v.state.Groups)))
	for _, g := range v.state.Groups {
		e.Group(g.Name, g.LastID, g.EntriesRead)
		e.Len(uint64(len(g.Pending)))
		owned := map[int][]StreamID{}
		for _, p := range g.Pending {
			e.Pending(p.ID, p.DeliveredAt, p.Deliveries)
			owned[p.Consumer] = append(owned[p.Consumer], p.ID)
		}
		e.Len(uint64(len(g.Consumers)))
		for i, c := range g.Consumers {
			e.Consumer(c)
			list(owned[i])
		}
		if v.state.Idempotency != nil {
			list(g.Released)
		}
	}
	if v.state.Idempotency != nil {
		e.Idempotency(v.state.Idempotency)
	}
}

func (v value) payload() []byte {
	e := Encoder{Compress: true}
	e.BeginPayload(v.layout())
	v.encode(&e)
	return e.EndPayload()
}

func readPayload(payload []byte) (value, error) {
	var r Reader
	rec, err := r.Payload(payload)
	if err != nil {
		return value{}, err
	}
	return readValue(&r, rec)
}

// abbreviate writes a long run of one byte as x*70.
func abbreviate(b []byte) string {
	if len(b) > 20 && bytes.Count(b, b[:1]) == len(b) {
		return fmt.Sprintf("%c*%d", b[0], len(b))
	}
	return string(b)
}

// String describes the value, leaving out the times at which a stream was read.
func (v value) String() string {
	var parts []string
	for _, e := range v.elements {
		part := abbreviate(e.Member)
		switch v.Type {
		case Hash:
			part += "=" + abbreviate(e.Value)
		case SortedSet:
			part += fmt.Sprint("=", e.Score)
		}
		if e.ExpireAt != None {
			part += fmt.Sprint("@", e.ExpireAt)
		}
		parts = append(parts, part)
	}
	if v.Type != List {
		slices.Sort(parts)
	}
	switch v.Type {
	case String, Module:
		parts = append(parts, abbreviate(v.text))
	case Stream:
		parts = v.describeStream()
	}
	return []string{String: "string", List: "list", Set: "set", SortedSet: "zset", Hash: "hash", Stream: "stream", "module"}[v.Type] +
		" " + strings.Join(parts, " ")
}

func (v value) describeStream() (parts []string) {
	for i, id := range v.ids {
		parts = append(parts, fmt.Sprint(id))
		for _, field := range v.entries[i] {
			parts = append(parts, abbreviate(field))
		}
	}
	s := v.state
	parts = append(parts, fmt.Sprint("last", s.LastID, " deleted", s.MaxDeletedID, " added:", s.EntriesAdded))
	for _, g := range s.Groups {
		parts = append(parts, fmt.Sprintf("group:%s%v read:%d", g.Name, g.LastID, g.EntriesRead))
		for _, c := range g.Consumers {
			parts = append(parts, string(c.Name))
		}
		for _, p := range g.Pending {
			parts = append(parts, fmt.Sprintf("%vx%d>%d", p.ID, p.Deliveries, p.Consumer))
		}
		if g.Released != nil {
			parts = append(parts, fmt.Sprint("released", g.Released))
		}
	}
	if d := s.Idempotency; d != nil && d.Producers != nil {
		parts = append(parts, fmt.Sprintf("%ds", d.Seconds))
		for _, p := range d.Producers {
			for _, m := range p.Messages {
				parts = append(parts, fmt.Sprintf("%s/%s%v", p.Name, m.Name, m.ID))
			}
		}
	}
	return parts
}

// transcode describes each key and library of a file, and writes them to a new one.
func transcode(in io.Reader, size int) (map[string]string, []byte, error) {
	r, err := NewReader(in, int64(size))
	found, e := map[string]string{}, Encoder{Compress: true}
	for err == nil {
		var rec *Record
		rec, err = r.Next()
		switch {
		case err != nil:
		case rec.Kind == Function:
			found["function"] = string(rec.Value)
			e.Function(rec.Value)
		case rec.Kind == Key:
			var v value
			v, err = readValue(r, rec)
			name, description := string(rec.Key), v.String()
			e.Select(rec.DB)
			if rec.DB != 0 {
				name += fmt.Sprint("/", rec.DB)
			}
			if rec.ExpireAt != None {
				description += fmt.Sprint(" @", rec.ExpireAt)
				e.ExpireAt(rec.ExpireAt)
			}
			found[name] = description
			if err == nil {
				e.Key(v.layout(), rec.Key)
				v.encode(&e)
			}
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	return found, frame(&e), nil
}

type memoryFile []byte

func (f *memoryFile) WriteAt(p []byte, off int64) (int, error) {
	*f = append(*f, make([]byte, max(0, int(off)+len(p)-len(*f)))...)
	return copy((*f)[off:], p), nil
}

func frame(e *Encoder) []byte {
	var f memoryFile
	w := NewWriter(&f)
	_, _ = w.Write(e.Buf)
	_ = w.Finish(e.Version())
	return f
}
