package hyperloglog

// A sparse sketch gives its registers in order, as runs of equal ranks:
//
//	00nnnnnn            n+1 zeros
//	01nnnnnn nnnnnnnn   n+1 zeros
//	1rrrrrnn            n+1 registers of rank r+1
//
// The same registers can be split into runs in many ways. To get Redis's bytes, a
// change splits only the run that it falls in, and joins only the runs near that.

import (
	"encoding/binary"

	"github.com/redstart-db/redstart/internal/value"
)

const (
	longZeros = 0x40
	ranked    = 0x80

	maxShortZeros = 64
	maxRankedRun  = 4
	maxSparseRank = 32
)

// runAt decodes the run at an offset. Its size is zero if there is no whole run.
func runAt(b []byte, offset int) (length int, rank byte, size int) {
	switch {
	case offset >= len(b):
	case b[offset] >= ranked:
		return int(b[offset]&3) + 1, b[offset]>>2&31 + 1, 1
	case b[offset] < longZeros:
		return int(b[offset]) + 1, 0, 1
	case offset+1 < len(b):
		return int(binary.BigEndian.Uint16(b[offset:])%registers) + 1, 0, 2
	}
	return 0, 0, 0
}

func appendRun(b []byte, length int, rank byte) []byte {
	switch {
	case length == 0:
		return b
	case rank > 0:
		return append(b, ranked|(rank-1)<<2|byte(length-1))
	case length <= maxShortZeros:
		return append(b, byte(length-1))
	}
	return binary.BigEndian.AppendUint16(b, longZeros<<8|uint16(length-1))
}

// eachRun visits the runs, none of which reaches past the last register.
func eachRun(b []byte, visit func(first, length int, rank byte)) error {
	first := 0
	for offset := headerSize; offset < len(b); {
		length, rank, size := runAt(b, offset)
		if size == 0 || first+length > registers {
			return ErrCorrupt
		}
		visit(first, length, rank)
		first, offset = first+length, offset+size
	}
	if first != registers {
		return ErrCorrupt
	}
	return nil
}

// cursor is the offset of a run, and its first register.
type cursor struct{ offset, first int }

// seek returns the run that holds a register, or the end, and the run before that.
// If it does not move, both are c.
func (c cursor) seek(b []byte, index int) (found, before cursor) {
	const lowBits, lowBytes, lowPairs = 0x0101010101010101, 0x00ff00ff00ff00ff, 0x0001000100010001
	for before = c; ; {
		// Eight one-byte runs are added up at once.
		for c.offset+8 <= len(b) {
			w := binary.LittleEndian.Uint64(b[c.offset:])
			isRanked := w >> 7 & lowBits
			if w>>6&lowBits&^isRanked != 0 {
				break
			}
			w &= 63*lowBits ^ 60*isRanked
			length := int((w&lowBytes+w>>8&lowBytes)*lowPairs>>48) + 8
			if c.first+length > index {
				break
			}
			c = cursor{c.offset + 8, c.first + length}
			before = cursor{c.offset - 1, c.first - int(w>>56) - 1}
		}
		length, _, size := runAt(b, c.offset)
		if size == 0 || c.first+length > index {
			return c, before
		}
		before, c = c, cursor{c.offset + size, c.first + length}
	}
}

func wellFormed(b []byte) bool {
	end, _ := cursor{offset: headerSize}.seek(b, registers)
	return end == cursor{len(b), registers}
}

// raiseSparse is raise for a sparse sketch. It searches from a cursor, which it
// leaves valid for any later register.
func raiseSparse(c value.Cell, from *cursor, index int, rank byte, maxSparse int) (bool, error) {
	b := c.Bytes()
	run, before := from.seek(b, index)
	if run == before && run.offset > headerSize { // a join has brought the register to the cursor
		run, before = cursor{offset: headerSize}.seek(b, index)
	}
	*from = before
	length, old, size := runAt(b, run.offset)
	switch {
	case size == 0:
		return false, ErrCorrupt
	case old >= rank:
		return false, nil
	}
	replacement := appendRun(make([]byte, 0, 5), index-run.first, old)
	replacement = appendRun(replacement, 1, rank)
	replacement = appendRun(replacement, run.first+length-index-1, old)
	if rank > maxSparseRank || len(replacement) > size && len(b)+len(replacement)-size > maxSparse {
		var u Union
		if err := u.Add(b); err != nil {
			return false, err
		}
		u.raise(index, rank)
		u.storeDense(c)
		return true, nil
	}
	b = c.Splice(run.offset, size, len(replacement))
	copy(b[run.offset:], replacement)
	join(c, b, before.offset)
	return true, nil
}

// join makes one run of neighbours with the same rank, in a few steps from an offset.
func join(c value.Cell, b []byte, offset int) {
	const steps = 5
	for range steps {
		length, rank, size := runAt(b, offset)
		next, nextRank, _ := runAt(b, offset+size)
		if rank == 0 || rank != nextRank || length+next > maxRankedRun {
			offset += size
			continue
		}
		b[offset] += byte(next)
		b = c.Splice(offset+1, 1, 0)
	}
}
