// Package cmsgpack is the library "cmsgpack": MessagePack as lua-cmsgpack 0.4
// writes and reads it, without the binary and extension types.
package cmsgpack

import (
	"encoding/binary"
	"math"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/number"
)

// The first bytes of MessagePack's formats. Wider forms follow their narrowest.
const (
	fixMap    = 0x80
	fixArray  = 0x90
	fixString = 0xa0
	null      = 0xc0
	boolFalse = 0xc2
	boolTrue  = 0xc3
	real32    = 0xca
	real64    = 0xcb
	unsigned8 = 0xcc
	signed8   = 0xd0
	string8   = 0xd9
	array16   = 0xdc
	map16     = 0xde
	negative  = 0xe0

	// maxNesting is the depth at which a table is packed as nil, which is also
	// what ends a cycle.
	maxNesting = 16
	maxHeader  = 9
)

// Open adds the library to the globals of s.
func Open(s *lua.State) {
	library := s.NewLibrary("cmsgpack", lua.Exports{
		"pack": pack, "unpack": unpackAll, "unpack_one": unpackOne, "unpack_limit": unpackLimit,
	})
	s.Define(library, "_NAME", lua.String("cmsgpack"))
	s.Define(library, "_VERSION", lua.String("lua-cmsgpack 0.4.0"))
}

func pack(s *lua.State, args lua.Args) lua.Value {
	if len(args) == 0 {
		s.ArgError(0, "MessagePack pack needs input.")
	}
	if !s.HasStackSpace(len(args)) {
		s.ArgError(0, "Too many arguments for MessagePack pack.")
	}
	b := s.Buffer()
	for _, v := range args {
		b = appendValue(s, b, v, 0)
	}
	return s.Finish(b)
}

func appendValue(s *lua.State, b []byte, v lua.Value, depth int) []byte {
	b = s.Grow(b, maxHeader+len(v.Str()))
	switch t := v.Type(); {
	case t == lua.TypeString:
		return appendString(b, v.Str())
	case t == lua.TypeNumber:
		return appendNumber(b, v.Float())
	case t == lua.TypeTable && depth < maxNesting:
		return appendTable(s, b, v.Table(), depth+1)
	case t != lua.TypeBoolean:
		return append(b, null)
	case v.Truthy():
		return append(b, boolTrue)
	}
	return append(b, boolFalse)
}

// appendSized appends n in the narrowest format that fits. The format called first
// has the given size, and each one after it is twice as wide.
func appendSized(b []byte, first byte, size int, n uint64, fits func(bits int) bool) []byte {
	for ; size < 8 && !fits(8*size); size *= 2 {
		first++
	}
	var word [8]byte
	binary.BigEndian.PutUint64(word[:], n)
	return append(append(b, first), word[8-size:]...)
}

func appendUnsigned(b []byte, first byte, size int, n uint64) []byte {
	return appendSized(b, first, size, n, func(bits int) bool { return n>>bits == 0 })
}

func appendString(b []byte, text string) []byte {
	if len(text) < 32 {
		return append(append(b, fixString|byte(len(text))), text...)
	}
	return append(appendUnsigned(b, string8, 1, uint64(len(text))), text...)
}

func appendNumber(b []byte, f float64) []byte {
	switch i := number.Int64(f); {
	case float64(i) != f && float64(float32(f)) == f:
		return binary.BigEndian.AppendUint32(append(b, real32), math.Float32bits(float32(f)))
	case float64(i) != f:
		return binary.BigEndian.AppendUint64(append(b, real64), math.Float64bits(f))
	case -32 <= i && i <= math.MaxInt8:
		return append(b, byte(i))
	case i > 0:
		return appendUnsigned(b, unsigned8, 1, uint64(i))
	default:
		return appendSized(b, signed8, 1, uint64(i), func(bits int) bool { return i>>(bits-1) == -1 })
	}
}

func appendCount(b []byte, fixed, wide byte, n int) []byte {
	if n < 16 {
		return append(b, fixed|byte(n))
	}
	return appendUnsigned(b, wide, 2, uint64(n))
}

func appendTable(s *lua.State, b []byte, t *lua.Table, depth int) []byte {
	count, largest, isArray := 0, 0.0, true
	s.Work(t.Slots())
	for key := range t.All {
		f := key.Float()
		isArray = isArray && f > 0 && f == math.Trunc(f)
		count, largest = count+1, max(largest, f)
	}
	if isArray && largest == float64(count) {
		b = appendCount(b, fixArray, array16, count)
		for i := range count {
			b = appendValue(s, b, t.At(i+1), depth)
		}
		return b
	}
	b = appendCount(b, fixMap, map16, count)
	for key, value := range t.All {
		b = appendValue(s, appendValue(s, b, key, depth), value, depth)
	}
	return b
}
