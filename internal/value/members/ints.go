package members

import (
	"encoding/binary"
	"math/bits"
	"strconv"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

// Ints is a packed set of integers: a zero where a Run has its layout, a width
// of 2, 4 or 8 bytes, and the numbers in ascending order.
type Ints []byte

const intsHeader = 2

// Digits is a buffer to format one integer.
type Digits [len("-9223372036854775808")]byte

// Format returns the text of n, which lies in d.
func (d *Digits) Format(n int64) []byte { return strconv.AppendInt(d[:0], n, 10) }

// IsInts reports whether a packed value is Ints, and so no Run.
func IsInts(packed []byte) bool { return len(packed) > 0 && packed[0] == 0 }

// widthOf returns the narrowest width that holds n.
func widthOf(n int64) int {
	switch n {
	case int64(int16(n)):
		return 2
	case int64(int32(n)):
		return 4
	}
	return 8
}

func (s Ints) width() int { return int(s[1]) }

// Len returns how many there are.
func (s Ints) Len() int { return (len(s) - intsHeader) >> bits.TrailingZeros8(s[1]) }

func (s Ints) offset(i int) int { return intsHeader + i*s.width() }

// At returns the number at index i.
func (s Ints) At(i int) int64 { return getInt(s[s.offset(i):], s.width()) }

func getInt(buf []byte, width int) int64 {
	switch width {
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(buf)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(buf)))
	}
	return int64(binary.LittleEndian.Uint64(buf))
}

func (s Ints) put(i int, n int64) {
	var buf [8]byte
	binary.LittleEndian.PutUint64(buf[:], uint64(n))
	copy(s[s.offset(i):], buf[:s.width()])
}

// Search returns the index that n has, or would have.
func (s Ints) Search(n int64) (index int, found bool) {
	low, high := 0, s.Len()
	for low < high {
		middle := (low + high) / 2
		switch at := s.At(middle); {
		case at == n:
			return middle, true
		case at < n:
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, false
}

func (s Ints) has(member []byte) bool {
	n, found := resp.ParseInt(member)
	if found {
		_, found = s.Search(n)
	}
	return found
}

// MaxMemberLen returns the length of the longest member, which is at one of the ends.
func (s Ints) MaxMemberLen() int {
	var d Digits
	return max(len(d.Format(s.At(0))), len(d.Format(s.At(s.Len()-1))))
}

func (s Ints) each(visit Visit) bool {
	var d Digits
	for i := range s.Len() {
		if !visit(d.Format(s.At(i)), 1) {
			return false
		}
	}
	return true
}

// Run returns the same members as a Run on the Go heap.
func (s Ints) Run() (r Run) {
	s.each(func(member []byte, _ float64) bool { r = r.Append(Bare, value.Item{Member: member}); return true })
	return r
}

// StartInts puts a first number in an empty cell.
func StartInts(c value.Cell, n int64) {
	s := Ints(c.Splice(0, 0, intsHeader+widthOf(n)))
	s[0], s[1] = 0, byte(widthOf(n))
	s.put(0, n)
}

// InsertInt puts a number at the index that Search gave for it.
func InsertInt(c value.Cell, index int, n int64) {
	s := Ints(c.Bytes())
	if old, width := s.width(), widthOf(n); width > old {
		count := s.Len()
		s = c.Splice(len(s), 0, count*(width-old))
		s[1] = byte(width)
		for i := count - 1; i >= 0; i-- {
			s.put(i, getInt(s[intsHeader+i*old:], old))
		}
	}
	Ints(c.Splice(s.offset(index), 0, s.width())).put(index, n)
}

// DeleteInt removes the number at an index, and clears c with the last.
func DeleteInt(c value.Cell, index int) {
	if s := Ints(c.Bytes()); s.Len() > 1 {
		c.Splice(s.offset(index), s.width(), 0)
	} else {
		c.Clear()
	}
}
