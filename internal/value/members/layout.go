// Package members holds what sets, hashes and sorted sets have in common: a
// packed Run of entries for small values, a Table of the same entries for large
// ones, and walking, scanning and uniform sampling over either.
//
// Nothing here may be given an Item whose bytes lie in the value that it changes.
package members

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
)

// Layout says what follows the length-prefixed member in an entry.
type Layout uint8

// The layouts. Zero is left for packed forms that are not a Run.
const (
	Bare   Layout = iota + 1 // nothing
	Scored                   // a score in eight bytes; only in a Table
	Ranked                   // a length-prefixed score: eight bytes, or an integer in fewer; only in a Run
	Valued                   // a length-prefixed value
	Timed                    // a value, then a length-prefixed expiration time of no or six bytes
)

const (
	scoreSize     = 8
	expiresAtSize = 6

	// MaxExpiresAt is the latest expiration time that an entry can hold.
	MaxExpiresAt = 1<<(8*expiresAtSize) - 1
)

// Size returns how many bytes the entry for item takes.
func (l Layout) Size(item *value.Item) int {
	size := table.KeySize(item.Member)
	switch l {
	case Scored:
		return size + scoreSize
	case Ranked:
		return size + 1 + widthOfScore(item.Score)
	case Valued:
		return size + table.KeySize(item.Value)
	case Timed:
		size += table.KeySize(item.Value) + 1
		if item.ExpiresAt != 0 {
			size += expiresAtSize
		}
	}
	return size
}

func (l Layout) put(buf []byte, item *value.Item) {
	buf = putField(buf, item.Member)
	switch l {
	case Scored:
		binary.LittleEndian.PutUint64(buf, math.Float64bits(item.Score))
	case Ranked:
		width, word := widthOfScore(item.Score), math.Float64bits(item.Score)
		buf[0] = byte(width)
		if width < scoreSize {
			word = uint64(int64(item.Score))
		}
		for i := range width {
			buf[1+i] = byte(word >> (8 * i))
		}
	case Valued:
		putField(buf, item.Value)
	case Timed:
		buf = putField(buf, item.Value)
		if item.ExpiresAt == 0 {
			buf[0] = 0
			return
		}
		buf[0] = expiresAtSize
		binary.LittleEndian.PutUint32(buf[1:], uint32(item.ExpiresAt))
		binary.LittleEndian.PutUint16(buf[5:], uint16(item.ExpiresAt>>32))
	}
}

func putField(buf, field []byte) []byte {
	buf = table.PutLength(buf, len(field))
	return buf[copy(buf, field):]
}

// fieldAt returns the bounds of the bytes whose length is at offset.
func fieldAt(buf []byte, offset int) (start, end int) {
	n := int(buf[offset])
	if table.LengthSize(n) == 1 {
		return offset + 1, offset + 1 + n
	}
	return offset + 5, offset + 5 + int(binary.LittleEndian.Uint32(buf[offset+1:]))
}

func scoreOf(buf []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(buf)) }

// widthOfScore returns the bytes that a Ranked entry has for a score, which is not -0.
func widthOfScore(score float64) int {
	if math.Abs(score) >= 1<<53 || score != float64(int64(score)) {
		return scoreSize
	}
	n := int64(score)
	return bits.Len64(uint64(n^n>>63))/8 + 1
}

func rankedScoreOf(field []byte) float64 {
	if len(field) == scoreSize {
		return scoreOf(field)
	}
	n := int64(int8(field[len(field)-1]))
	for i := len(field) - 2; i >= 0; i-- {
		n = n<<8 | int64(field[i])
	}
	return float64(n)
}

func decodeExpiresAt(field []byte) int64 {
	if len(field) == 0 {
		return 0
	}
	return int64(binary.LittleEndian.Uint32(field)) | int64(binary.LittleEndian.Uint16(field[4:]))<<32
}
