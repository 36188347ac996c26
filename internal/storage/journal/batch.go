package journal

import (
	"hash/crc32"

	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// batch is consecutive records, as the vector of one write. Pinned segments stay where
// they are, and all else is copied into pooled chunks, so a backlog takes no more memory
// than its size. A record header is never split between two parts.
type batch struct {
	parts  [][]byte // the spare capacity of the last is the rest of the last chunk
	chunks [][]byte
	pins   []buffer.Pin
	size   int64
}

// add appends a record whose header still lacks the fields that depend on its offset.
func (b *batch) add(length, index, term uint64, segments []buffer.Segment) {
	last := b.reserve(recordHeaderSize)
	*last = appendRecord(*last, length, index, term)
	b.size += recordHeaderSize
	for _, s := range segments {
		b.size += int64(len(s.Bytes))
		if s.Pin != nil {
			last := b.parts[len(b.parts)-1]
			b.parts, b.pins = append(b.parts, s.Bytes, last[len(last):]), append(b.pins, s.Pin)
			continue
		}
		for data := s.Bytes; len(data) > 0; {
			last := b.reserve(1)
			n := min(len(data), cap(*last)-len(*last))
			*last, data = append(*last, data[:n]...), data[n:]
		}
	}
}

// reserve returns the last part, with spare capacity for n bytes.
func (b *batch) reserve(n int) *[]byte {
	if i := len(b.parts) - 1; i < 0 || cap(b.parts[i])-len(b.parts[i]) < n {
		chunk := buffer.Get(buffer.ChunkSize)
		b.parts, b.chunks = append(b.parts, chunk), append(b.chunks, chunk)
	}
	return &b.parts[len(b.parts)-1]
}

// finish completes the record headers for a write at offset.
func (b *batch) finish(salt uint64, offset, durable int64) {
	var r record
	var remaining uint64
	var crc uint32
	for _, part := range b.parts {
		for len(part) > 0 {
			if remaining == 0 {
				r, part = part[:recordHeaderSize], part[recordHeaderSize:]
				remaining, crc = r.length(), 0
			}
			n := min(remaining, uint64(len(part)))
			crc, part, remaining = crc32.Update(crc, castagnoli, part[:n]), part[n:], remaining-n
			if remaining == 0 {
				r.finish(salt, offset, durable, crc)
				offset += recordHeaderSize + int64(r.length())
			}
		}
	}
}

// release returns the chunks and pins, and empties the batch.
func (b *batch) release() {
	for _, chunk := range b.chunks {
		buffer.Put(chunk)
	}
	for _, pin := range b.pins {
		pin.Unpin()
	}
	clear(b.parts)
	clear(b.chunks)
	clear(b.pins)
	*b = batch{parts: b.parts[:0], chunks: b.chunks[:0], pins: b.pins[:0]}
}
