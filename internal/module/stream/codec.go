package stream

import (
	"errors"
	"math"
	"sync"

	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

// redisWindow is the idempotency window that Redis, with default settings, gives a stream
// whose file specifies none.
var redisWindow = Window{Seconds: 100, Size: 100}

// streamEncoder encodes a stream that does not change, a step at a time.
type streamEncoder struct {
	e        *value.Encoder
	s        *Stream
	extended bool

	// next does a step and sets the one after, or nil at the end.
	next      func(*streamEncoder)
	cursor    ID
	groups    []*Group    // the first is being written
	consumers []*Consumer // of that group, still to be written
	owner     *Consumer   // whose pending entries list (PEL) is being written, or nil for the group's
}

func beginEncoding(e *value.Encoder, s *Stream, h *value.Heap) *streamEncoder {
	w := &streamEncoder{e: e, s: s, groups: s.Groups(), next: (*streamEncoder).chunk}
	configured := Window{Seconds: int32(h.Config.StreamIdmpDuration), Size: int32(h.Config.StreamIdmpMaxsize)}
	_, messages := s.Tracked(0)
	w.extended = s.Window() != redisWindow || s.Window() != configured || s.IdempotencyStats() != IdempotencyStats{} || messages > 0
	for _, g := range w.groups {
		w.extended = w.extended || g.Released() > 0
	}
	if w.extended {
		e.Begin(rdb.ExtendedStreamLayout)
	} else {
		e.Begin(rdb.StreamLayout)
	}
	e.Len(uint64(s.Chunks()))
	if s.Chunks() == 0 {
		w.next = (*streamEncoder).counters
	}
	return w
}

func (w *streamEncoder) step() (done bool) {
	if w.next != nil {
		w.next(w)
	}
	return w.next == nil
}

// nodeBuffer is pooled, since allocating one costs more than encoding a small stream.
type nodeBuffer struct {
	node   rdb.Node
	fields [][]byte
}

var nodeBuffers = sync.Pool{New: func() any { return new(nodeBuffer) }}

func (w *streamEncoder) chunk() {
	b := nodeBuffers.Get().(*nodeBuffer)
	defer nodeBuffers.Put(b)
	var done bool
	w.cursor, done = w.s.ReadChunk(w.cursor, func(entry Entry) {
		b.fields = b.fields[:0]
		for name, value := range entry.Fields {
			b.fields = append(b.fields, name, value)
		}
		b.node.Add(rdb.StreamID(entry.ID), b.fields)
	})
	w.e.Node(&b.node)
	if done {
		w.next = (*streamEncoder).counters
	}
}

func (w *streamEncoder) counters() {
	s := w.s
	w.e.StreamCounters(&rdb.StreamState{
		Length: uint64(s.Len()), LastID: rdb.StreamID(s.LastID), FirstID: rdb.StreamID(s.FirstID()),
		MaxDeletedID: rdb.StreamID(s.MaxDeleted), EntriesAdded: uint64(s.Added),
	})
	w.e.Len(uint64(len(w.groups)))
	w.next = (*streamEncoder).group
}

func (w *streamEncoder) group() {
	if len(w.groups) == 0 {
		w.next = nil
		if w.extended {
			w.idempotency()
		}
		return
	}
	g := w.groups[0]
	w.e.Group([]byte(g.Name()), rdb.StreamID(g.LastID), g.EntriesRead)
	w.e.Len(uint64(g.PendingLen()))
	w.consumers, w.owner, w.cursor, w.next = g.Consumers(), nil, ID{}, (*streamEncoder).pending
}

func (w *streamEncoder) pending() {
	remaining := 512
	w.groups[0].AscendPending(w.owner, w.cursor, func(p Pending) bool {
		remaining--
		switch {
		case remaining < 0:
			w.cursor = p.ID
		case w.owner == nil:
			w.e.Pending(rdb.StreamID(p.ID), p.Time, uint64(p.Count))
		default:
			w.e.PendingID(rdb.StreamID(p.ID))
		}
		return remaining >= 0
	})
	if remaining < 0 {
		return
	}
	w.next = (*streamEncoder).consumer
	if w.owner == nil {
		w.e.Len(uint64(len(w.consumers)))
	}
}

func (w *streamEncoder) consumer() {
	if len(w.consumers) == 0 {
		if w.extended {
			w.released(w.groups[0])
		}
		w.groups, w.next = w.groups[1:], (*streamEncoder).group
		return
	}
	c := w.consumers[0]
	w.e.Consumer(rdb.Consumer{Name: []byte(c.Name()), SeenAt: c.Seen, ActiveAt: c.Active})
	w.e.Len(uint64(c.PendingLen()))
	w.consumers, w.owner, w.cursor, w.next = w.consumers[1:], c, ID{}, (*streamEncoder).pending
}

func (w *streamEncoder) released(g *Group) {
	w.e.Len(uint64(g.Released()))
	for p := range g.Oldest {
		if p.Owner != nil {
			break
		}
		w.e.PendingID(rdb.StreamID(p.ID))
	}
}

func (w *streamEncoder) idempotency() {
	window, stats := w.s.Window(), w.s.IdempotencyStats()
	d := rdb.Idempotency{
		Seconds: uint64(window.Seconds), MaxSize: uint64(window.Size),
		Added: uint64(stats.Recorded), Duplicates: uint64(stats.Duplicates),
	}
	for m := range w.s.Messages {
		if m.Index == 0 {
			d.Producers = append(d.Producers, rdb.Producer{Name: m.Producer})
		}
		p := &d.Producers[len(d.Producers)-1]
		p.Messages = append(p.Messages, rdb.Message{Name: m.Name, ID: rdb.StreamID(m.Entry)})
	}
	w.e.Idempotency(&d)
}

func clampToInt64(n uint64) int64 { return int64(min(n, math.MaxInt64)) }

func decode(r *rdb.Reader, c *value.Detached) error {
	c.SetObject(New(c.Heap()))
	return decodeInto(r, c, false)
}

// decodeInto adds the current value to a stream. If it merges, the stream may have
// the value's groups and consumers already.
func decodeInto(r *rdb.Reader, c value.Cell, merges bool) error {
	s := Of(c)
	state, err := r.Stream(func(id rdb.StreamID, fields [][]byte) error {
		size := 0
		for _, field := range fields {
			size += len(field)
		}
		if size > MaxEntrySize {
			return errors.New("a stream entry is larger than 1 GB")
		}
		if !s.LastID.Less(ID(id)) {
			return errors.New("the stream's entries are out of order")
		}
		s.Append(ID(id), fields)
		return nil
	})
	if err != nil {
		return err
	}
	s.Counters = Counters{
		LastID: ID(state.LastID), MaxDeleted: ID(state.MaxDeletedID), Added: clampToInt64(state.EntriesAdded),
	}
	for i := range state.Groups {
		if err := addGroup(s, &state.Groups[i], merges); err != nil {
			return r.Fail(err)
		}
	}
	if state.Idempotency != nil {
		if err := addIdempotency(s, state.Idempotency); err != nil {
			return r.Fail(err)
		}
		c.SetSubkeyExpiry(s.NextExpiry())
	}
	return nil
}

func addGroup(s *Stream, from *rdb.Group, merges bool) error {
	g := s.Group(from.Name)
	if g == nil {
		g = s.AddGroup(from.Name, ID(from.LastID), from.EntriesRead)
	} else if !merges {
		return errors.New("a consumer group occurs twice")
	}
	consumers := make([]*Consumer, len(from.Consumers))
	for i, c := range from.Consumers {
		consumers[i] = g.Consumer(c.Name)
		if consumers[i] == nil {
			consumers[i] = g.AddConsumer(c.Name, c.SeenAt)
		} else if !merges {
			return errors.New("a consumer occurs twice")
		}
		consumers[i].Active = c.ActiveAt
	}
	deliveryCounts := make(map[rdb.StreamID]uint64, len(from.Released))
	for _, p := range from.Pending {
		if p.Consumer == rdb.None {
			deliveryCounts[p.ID] = p.Deliveries
		} else {
			g.Put(Pending{ID: ID(p.ID), Owner: consumers[p.Consumer], Time: max(p.DeliveredAt, 0), Count: clampToInt64(p.Deliveries)})
		}
	}
	for _, id := range from.Released {
		g.Put(Pending{ID: ID(id), Count: clampToInt64(deliveryCounts[id])})
	}
	return nil
}

func addIdempotency(s *Stream, d *rdb.Idempotency) error {
	if min(d.Seconds, d.MaxSize) < 1 || max(d.Seconds, d.MaxSize) > math.MaxInt32 {
		return errors.New("the stream's idempotency window is out of range")
	}
	if window := (Window{Seconds: int32(d.Seconds), Size: int32(d.MaxSize)}); window != s.Window() {
		s.SetWindow(window)
	}
	for _, p := range d.Producers {
		for _, m := range p.Messages {
			s.RecordMessage(p.Name, m.Name, ID(m.ID))
		}
	}
	s.SetIdempotencyStats(IdempotencyStats{Recorded: clampToInt64(d.Added), Duplicates: clampToInt64(d.Duplicates)})
	return nil
}
