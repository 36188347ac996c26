// Package cstruct is the library "struct", which packs values as C lays them out
// on a little-endian machine with 8-byte longs.
package cstruct

import (
	"math"
	"strings"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/number"
)

const (
	maxIntegerSize = 32
	maxAlignment   = 8
)

// Open adds the library to the globals of s.
func Open(s *lua.State) {
	s.NewLibrary("struct", lua.Exports{"pack": pack, "unpack": unpack, "size": size})
}

// layout reads a format one field at a time.
type layout struct {
	s         *lua.State
	rest      string
	bigEndian bool
	alignment int
	lenient   bool // unknown letters and digits are skipped

	code byte // of the current field
	size int
}

func newLayout(s *lua.State, args lua.Args) layout {
	format, _, _ := strings.Cut(s.CheckString(args, 1), "\x00")
	s.Work(len(format))
	return layout{s: s, rest: format, alignment: 1}
}

// next moves to the next field, applying the options before it.
func (l *layout) next() bool {
	for l.rest != "" {
		l.code, l.rest = l.rest[0], l.rest[1:]
		switch l.code {
		case 'b', 'B', 'x':
			l.size = 1
		case 'h', 'H':
			l.size = 2
		case 'f':
			l.size = 4
		case 'l', 'L', 'T', 'd':
			l.size = 8
		case 's':
			l.size = 0
		case 'c':
			l.size = l.count(1)
		case 'i', 'I':
			l.size = l.count(4)
			if l.size > maxIntegerSize {
				l.s.Errorf("integral size %d is larger than limit of %d", l.size, maxIntegerSize)
			}
		default:
			l.setting()
			continue
		}
		return true
	}
	return false
}

func (l *layout) setting() {
	switch l.code {
	case ' ':
	case '<', '>':
		l.bigEndian = l.code == '>'
	case '!':
		l.alignment = l.count(maxAlignment)
		if l.alignment == 0 || l.alignment&(l.alignment-1) != 0 {
			l.s.Errorf("alignment %d is not a power of 2", l.alignment)
		}
	default:
		if !l.lenient || number.Digit(l.code) == 36 {
			l.s.ArgError(1, "invalid format option '"+string([]byte{l.code})+"'")
		}
	}
}

func (l *layout) count(fallback int) int {
	n, i := 0, 0
	for ; i < len(l.rest) && l.rest[i]-'0' < 10; i++ {
		n = n*10 + int(l.rest[i]-'0')
		if n > math.MaxInt32 {
			l.s.Errorf("integral size overflow")
		}
	}
	if i == 0 {
		return fallback
	}
	l.rest = l.rest[i:]
	return n
}

// padding returns the bytes that align the current field at an offset.
func (l *layout) padding(offset int) int {
	if l.size == 0 || l.code == 'c' {
		return 0
	}
	unit := min(l.size, l.alignment)
	return (unit - offset&(unit-1)) & (unit - 1)
}

// byteOffset returns the offset in the current field of its i-th least significant byte.
func (l *layout) byteOffset(i int) int {
	if l.bigEndian {
		return l.size - 1 - i
	}
	return i
}

func (l *layout) appendBits(b []byte, bits uint64) []byte {
	start := len(b)
	b = append(b, make([]byte, l.size)...)
	for i := range l.size {
		b[start+l.byteOffset(i)] = byte(bits >> (8 * i))
	}
	return b
}

func (l *layout) bits(field string) (bits uint64) {
	for i := range l.size {
		bits |= uint64(field[l.byteOffset(i)]) << (8 * i)
	}
	return bits
}

func pack(s *lua.State, args lua.Args) lua.Value {
	l, b, n := newLayout(s, args), s.Buffer(), 2
	for l.next() {
		b = append(s.Grow(b, 2*maxIntegerSize), make([]byte, l.padding(len(b)))...)
		if l.code == 'x' {
			b = append(b, 0)
			continue
		}
		if n == len(args)+1 {
			// C has put a nil after the arguments, which shows in the message.
			args = append(args, lua.Nil())
		}
		b = l.appendField(b, args, n)
		n++
	}
	return s.Finish(b)
}

func (l *layout) appendField(b []byte, args lua.Args, n int) []byte {
	s := l.s
	switch l.code {
	case 's':
		return s.Append(s.Append(b, s.CheckString(args, n)), "\x00")
	case 'c':
		text := s.CheckString(args, n)
		if len(text) < l.size {
			s.ArgError(n+1, "string too short")
		}
		if l.size > 0 {
			text = text[:l.size]
		}
		return s.Append(b, text)
	case 'f':
		return l.appendBits(b, uint64(math.Float32bits(float32(s.CheckNumber(args, n)))))
	case 'd':
		return l.appendBits(b, math.Float64bits(s.CheckNumber(args, n)))
	}
	return l.appendBits(b, number.Uint64(s.CheckNumber(args, n)))
}

func unpack(s *lua.State, args lua.Args) lua.Value {
	l, data, at := newLayout(s, args), s.CheckString(args, 2), s.OptInt(args, 3, 1)-1
	if at == -1 {
		s.ArgError(3, "offset must be 1 or greater")
	}
	checkRemaining := func(n int) {
		if at < 0 || n < 0 || n > len(data)-at {
			s.ArgError(2, "data string too short")
		}
	}
	if l.rest != "" {
		checkRemaining(0)
	}
	results := 0
	for l.next() {
		at += l.padding(at)
		checkRemaining(l.size)
		s.CheckStack(2, "too many results")
		switch {
		case l.code == 'x':
			at++
			continue
		case l.code == 's':
			l.size = strings.IndexByte(data[at:], 0) + 1
			if l.size == 0 {
				s.Work(len(data) >> 5)
				s.Errorf("unfinished string in data")
			}
		case l.code == 'c' && l.size == 0:
			l.size = previousSize(s, results)
			checkRemaining(l.size)
			results--
		}
		s.Push(l.value(data[at : at+l.size]))
		at += l.size
		results++
	}
	s.Push(lua.Number(float64(uint64(at + 1))))
	return s.Pushed(results + 1)
}

// previousSize pops the latest result, as the length of a "c0" field.
func previousSize(s *lua.State, results int) int {
	if results > 0 {
		if f, ok := s.ToNumber(s.Pop()); ok {
			return int(number.Uint64(f))
		}
	}
	s.Errorf("format 'c0' needs a previous size")
	return 0
}

func (l *layout) value(field string) lua.Value {
	switch l.code {
	case 's':
		return l.s.NewString(field[:len(field)-1])
	case 'c':
		return l.s.NewString(field)
	case 'f':
		return lua.Number(float64(math.Float32frombits(uint32(l.bits(field)))))
	case 'd':
		return lua.Number(math.Float64frombits(l.bits(field)))
	case 'b', 'h', 'i', 'l':
		unused := max(64-8*l.size, 0)
		return lua.Number(float64(int64(l.bits(field)) << unused >> unused))
	}
	return lua.Number(float64(l.bits(field)))
}

func size(s *lua.State, args lua.Args) lua.Value {
	l, total := newLayout(s, args), 0
	l.lenient = true
	for l.next() {
		switch {
		case l.code == 's':
			s.ArgError(1, "option 's' has no fixed size")
		case l.code == 'c' && l.size == 0:
			s.ArgError(1, "option 'c0' has no fixed size")
		}
		total += l.padding(total) + l.size
	}
	return lua.Int(total)
}
