package snapshot

// A snapshot that goes through a journal is split into chunks. Each is a small RDB file
// without a checksum, in which a key may occur again to add to its value. Every chunk
// leaves whole, valid keys, so a snapshot may be taken between any two.

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

// splitter is the value.FragmentWriter that fills chunks.
type splitter struct {
	rec            *rdb.Record
	emit           func(chunk []byte, keys int) error
	chunk, scratch value.Encoder
	keys           int
}

// Split reads a file of keys, for all of which belongs must be true, and passes it to emit in
// chunks for Merge, each with the number of keys so far. A chunk is valid during the call. The
// file's checksum comes last, so trust them only if Split succeeds. It needs no lock.
func Split(r *rdb.Reader, types *value.Types, belongs func(name []byte) bool, emit func(chunk []byte, keys int) error) (err error) {
	c := &splitter{emit: emit}
	c.chunk.Buf = fmt.Appendf(nil, "REDIS%04d", rdb.MaxVersion)
	for err == nil {
		c.rec, err = r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return c.flush()
		case err != nil || c.rec.Kind != rdb.Key:
		case c.rec.DB != 0 || !belongs(c.rec.Key):
			err = r.Fail(errors.New("the key is not in the slots being migrated"))
		default:
			c.keys++
			var t *value.Type
			if t, err = types.OfRecord(r); err == nil {
				err = t.Split(r, c)
			}
		}
	}
	return err
}

func (c *splitter) flush() error {
	const endWithoutChecksum = "\xff\x00\x00\x00\x00\x00\x00\x00\x00"
	whole := append(c.chunk.Buf, endWithoutChecksum...)
	c.chunk.Buf = whole[:rdb.HeaderSize]
	return c.emit(whole, c.keys)
}

func (c *splitter) BeginFragment() *value.Encoder {
	if c.rec.ExpireAt != rdb.None {
		c.chunk.ExpireAt(c.rec.ExpireAt)
	}
	if c.rec.Idle != rdb.None {
		c.chunk.Idle(c.rec.Idle)
	}
	if c.rec.Freq != rdb.None {
		c.chunk.Freq(byte(c.rec.Freq))
	}
	c.chunk.KeyName = c.rec.Key
	return &c.chunk
}

func (c *splitter) EndFragment() error {
	if len(c.chunk.Buf) < value.FragmentSize {
		return nil
	}
	return c.flush()
}

func (c *splitter) Scratch() *value.Encoder {
	c.scratch.Buf = c.scratch.Buf[:0]
	return &c.scratch
}

// Merge adds a chunk that Split has made to ks, whose Expiry is ExpiryOff. After an
// error ks holds a part of it.
func Merge(ks *keyspace.Keyspace, chunk []byte) error {
	r, err := rdb.NewReader(bytes.NewReader(chunk), int64(len(chunk)))
	if err != nil {
		return err
	}
	l := &loader{ks: ks, r: r, value: value.NewDetached(ks.Heap), merges: true}
	return l.segment(0, nil)
}
