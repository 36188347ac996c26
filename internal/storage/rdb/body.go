package rdb

import (
	"bytes"
	"io"
)

// TrailerSize is that of the last opcode and the checksum.
const TrailerSize = 1 + 8

// Body is a writer that takes a file and passes on all but its header and its
// trailer, for a Writer to frame again.
type Body struct {
	To io.Writer

	header  []byte
	pending []byte // the latest bytes, which may be the trailer
}

func (b *Body) Write(p []byte) (int, error) {
	size := len(p)
	n := min(HeaderSize-len(b.header), len(p))
	b.header, p = append(b.header, p[:n]...), p[n:]

	ready := max(len(b.pending)+len(p)-TrailerSize, 0)
	old := min(ready, len(b.pending))
	for _, part := range [][]byte{b.pending[:old], p[:ready-old]} {
		if len(part) == 0 {
			continue
		}
		if _, err := b.To.Write(part); err != nil {
			return 0, err
		}
	}
	b.pending = append(append(b.pending[:0], b.pending[old:]...), p[ready-old:]...)
	return size, nil
}

// Version returns the version in the header, or zero if that is not one.
func (b *Body) Version() int {
	r, err := NewReader(bytes.NewReader(b.header), HeaderSize)
	if err != nil {
		return 0
	}
	return r.Version()
}
