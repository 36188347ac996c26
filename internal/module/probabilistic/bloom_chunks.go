package probabilistic

import (
	"errors"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

const (
	// headerCursor comes with the header. The cursor of any other chunk is that plus
	// the offset in bloomFilter.bits at which the chunk ends.
	headerCursor = 1
	maxChunkSize = 16 << 20
)

func scanChunk(c *engine.Call) error {
	f, err := openExisting(c)
	if err != nil {
		return err
	}
	cursor, err := c.Int(2)
	if err != nil {
		return command.Error("Second argument must be numeric")
	}
	c.Reply.Array(2)
	switch s := f.findSubfilter(cursor - headerCursor); {
	case cursor == 0:
		c.Reply.Int(headerCursor)
		c.Reply.Bulk(f.appendChunk(nil))
	case s == nil:
		c.Reply.Int(0)
		c.Reply.Bulk(nil)
	default:
		start := int(cursor - headerCursor)
		end := min(s.end(), start+maxChunkSize)
		chunk := buffer.Get(end - start)
		for part := range f.bits.readRange(start, end) {
			chunk = append(chunk, part...)
		}
		c.Reply.Int(headerCursor + end)
		c.Reply.Bulk(chunk)
		buffer.Put(chunk)
	}
	return nil
}

func loadChunk(c *engine.Call) error {
	cursor, err := c.Int(2)
	if err != nil {
		return command.Error("ERR Second argument must be numeric")
	}
	k, err := openForWrite(c)
	switch {
	case err != nil:
	case k.Exists():
		err = loadBits(k, cursor, c.Args[3])
	case cursor == headerCursor:
		err = loadHeader(c, k, c.Args[3])
	default:
		err = errNotFound
	}
	if err == nil {
		c.Reply.OK()
	}
	return err
}

func loadHeader(c *engine.Call, k *keyspace.Key, chunk []byte) error {
	header, err := parseHeaderChunk(chunk)
	switch {
	case errors.Is(err, errNotHeader):
		return errBadChunk
	case err != nil:
		return command.Errorf("%s: %v", errBadChunk, err)
	}
	if err := checkAllocation(c, 0, header.last().end()); err != nil {
		return err
	}
	k.SetObject(newBloomFilter(c.Heap().Arena, header))
	return nil
}

func loadBits(k *keyspace.Key, cursor int64, chunk []byte) error {
	if cursor <= 0 || cursor < int64(len(chunk)) {
		return errBadChunk
	}
	f, offset := bloomOf(k), cursor-headerCursor-int64(len(chunk))
	switch s := f.findSubfilter(offset); {
	case s == nil:
		return command.Error("ERR invalid offset - no link found")
	case int(offset)+len(chunk) > s.end():
		return command.Error("ERR invalid chunk - Too big for current filter")
	}
	k.Edit()
	f.bits.writeAt(int(offset), chunk)
	return nil
}
