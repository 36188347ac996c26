// Package hyperloglog estimates how many distinct elements a set has, in strings
// that are byte for byte those of Redis. Any string may be passed in: one that is
// malformed gives an error and is left unchanged.
//
// A sketch is 16,384 registers. An element's hash picks one, which keeps the
// highest rank that it has seen. The string starts with a header:
//
//	"HYLL"     4 bytes
//	encoding   1 byte: 0 for dense, 1 for sparse
//	unused     3 bytes
//	estimate   8 bytes, little-endian; the top bit says that it is stale
package hyperloglog

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/murmur"
)

const (
	indexBits = 14
	registers = 1 << indexBits
	rankBits  = 64 - indexBits

	magic          = "HYLL"
	encodingOffset = 4
	estimateOffset = 8
	headerSize     = 16
	staleBit       = 0x80 // of the header's last byte

	dense     = 0
	sparse    = 1
	denseSize = headerSize + registers*6/8

	// empty is a sketch of nothing: a stale header and one run of zeros.
	empty = magic + "\x01\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x80" + "\x7f\xff"
)

// ErrCorrupt says that a sparse sketch does not describe each register once.
var ErrCorrupt = errors.New("hyperloglog: corrupt sparse sketch")

// Valid reports whether a string has the header of a sketch, and if dense its
// length. The other functions take only such strings.
func Valid(b []byte) bool {
	return len(b) >= headerSize && string(b[:len(magic)]) == magic &&
		(b[encodingOffset] == sparse || b[encodingOffset] == dense && len(b) == denseSize)
}

// Dense reports whether a sketch has the dense encoding.
func Dense(b []byte) bool { return b[encodingOffset] == dense }

// Create puts an empty sketch in an empty cell.
func Create(c value.Cell) { copy(c.Splice(0, 0, len(empty)), empty) }

// Add adds elements to a sketch, and reports whether that changed it. A sparse
// sketch becomes dense rather than grow past maxSparse bytes.
func Add(c value.Cell, elements [][]byte, maxSparse int) (changed bool, err error) {
	// With one element, raise detects any relevant corruption before it changes anything.
	if b := c.Bytes(); len(elements) > 1 && !Dense(b) && !wellFormed(b) {
		return false, ErrCorrupt
	}
	for _, element := range elements {
		hash := murmur.Sum64(element, hashSeed)
		rank := bits.TrailingZeros64(hash>>indexBits|1<<rankBits) + 1
		raised, err := raise(c, &cursor{offset: headerSize}, int(hash%registers), byte(rank), maxSparse)
		if err != nil {
			return false, err
		}
		changed = changed || raised
	}
	if changed {
		c.Bytes()[headerSize-1] |= staleBit
	}
	return changed, nil
}

// raise makes a register at least rank, and reports whether it was lower.
func raise(c value.Cell, from *cursor, index int, rank byte, maxSparse int) (bool, error) {
	b := c.Bytes()
	if !Dense(b) {
		return raiseSparse(c, from, index, rank, maxSparse)
	}
	// A register is 6 bits, low bits first. The last one ends its byte, so each
	// is read with the byte before it.
	bit := 8*headerSize + 6*index
	offset := (bit+5)/8 - 1
	word, shift := binary.LittleEndian.Uint16(b[offset:]), bit-8*offset
	old := byte(word>>shift) & 63
	if old >= rank {
		return false, nil
	}
	c.Edit()
	binary.LittleEndian.PutUint16(c.Bytes()[offset:], word^uint16(old^rank)<<shift)
	return true, nil
}

// Count returns a sketch's estimate, which it keeps in the header for next time.
func Count(c value.Cell) (int64, error) {
	b := c.Bytes()
	if b[headerSize-1]&staleBit == 0 {
		return int64(binary.LittleEndian.Uint64(b[estimateOffset:])), nil
	}
	var h histogram
	if Dense(b) {
		var u Union
		u.addDense(b)
		h = u.histogram()
	} else if err := eachRun(b, func(_, length int, rank byte) { h[rank] += length }); err != nil {
		return 0, err
	}
	n := h.estimate()
	c.Edit()
	binary.LittleEndian.PutUint64(c.Bytes()[estimateOffset:], uint64(n))
	return n, nil
}

// hashSeed is the MurmurHash64A seed that the format requires.
const hashSeed = 0xadc83b19
