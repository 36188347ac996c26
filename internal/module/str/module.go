// Package str is the string type and its commands, with counters, bitmaps and HyperLogLogs.
package str

import (
	"bytes"

	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

// NewModule returns the type and its commands.
func NewModule() *engine.Module {
	m := &engine.Module{Name: "str", Types: []*value.Type{newType()}}
	addBitmapCommands(m)
	addBitmapFieldCommands(m)
	addCounterCommands(m)
	addCounterBoundedCommands(m)
	addHyperLogLogCommands(m)
	addStringCommands(m)
	addStringCompareCommands(m)
	addStringSetCommands(m)
	return m
}

func newType() *value.Type {
	return &value.Type{
		Kind: value.String, Name: "string", RDBType: rdb.String,
		Encoding: encoding, Digest: digest, Encode: encode, Split: split, Merge: merge,
		Decode: func(r *rdb.Reader, c *value.Detached) error { return merge(r, c) },
	}
}

func encoding(c value.Cell) string {
	const maxEmbeddedSize = 41 // bytes of name and value that fit in one cache line with Redis's headers
	k := c.(*keyspace.Key)
	switch _, isInt := resp.ParseInt(k.Bytes()); {
	case k.Raw():
		return "raw"
	case isInt:
		return "int"
	case len(k.Name)+len(k.Bytes()) <= maxEmbeddedSize:
		return "embstr"
	}
	return "raw"
}

// digest ignores the bytes of a HyperLogLog, in which faithful copies may differ.
func digest(c value.Cell, _ int64) uint64 {
	if bytes.HasPrefix(c.Bytes(), []byte("HYLL")) {
		return 1
	}
	return xxh3.Hash(c.Bytes())
}

func encode(e *value.Encoder, c value.Cell) {
	e.Begin(rdb.StringLayout)
	e.String(c.Bytes())
}

func split(r *rdb.Reader, w value.FragmentWriter) (err error) {
	for rest, first := r.Record().Value, true; err == nil && (first || len(rest) > 0); first = false {
		e, n := w.BeginFragment(), min(len(rest), value.FragmentSize)
		e.Begin(rdb.StringLayout)
		e.String(rest[:n])
		rest, err = rest[n:], w.EndFragment()
	}
	return err
}

func merge(r *rdb.Reader, c value.Cell) error {
	offset, text := len(c.Bytes()), r.Record().Value
	if offset+len(text) > keyspace.MaxValueSize {
		return r.Fail(value.ErrTooLong)
	}
	copy(c.Splice(offset, 0, len(text))[offset:], text)
	return nil
}
