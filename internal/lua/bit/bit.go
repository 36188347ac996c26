// Package bit is the library "bit": the operations of LuaBitOp on 32-bit integers.
package bit

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/redstart-db/redstart/internal/lua"
)

// Open adds the library to the globals of s.
func Open(s *lua.State) {
	s.NewLibrary("bit", lua.Exports{
		"tobit":   unary(func(x uint32) uint32 { return x }),
		"bnot":    unary(func(x uint32) uint32 { return ^x }),
		"bswap":   unary(bits.ReverseBytes32),
		"band":    fold(func(x, y uint32) uint32 { return x & y }),
		"bor":     fold(func(x, y uint32) uint32 { return x | y }),
		"bxor":    fold(func(x, y uint32) uint32 { return x ^ y }),
		"lshift":  shift(func(x uint32, n int) uint32 { return x << n }),
		"rshift":  shift(func(x uint32, n int) uint32 { return x >> n }),
		"arshift": shift(func(x uint32, n int) uint32 { return uint32(int32(x) >> n) }),
		"rol":     shift(bits.RotateLeft32),
		"ror":     shift(func(x uint32, n int) uint32 { return bits.RotateLeft32(x, -n) }),
		"tohex":   tohex,
	})
}

// operand rounds to even and wraps: adding 2^52+2^51 leaves the integer in the
// low bits of the sum.
func operand(s *lua.State, args lua.Args, n int) uint32 {
	return uint32(math.Float64bits(s.CheckNumber(args, n) + (1<<52 + 1<<51)))
}

func result(x uint32) lua.Value { return lua.Int(int(int32(x))) }

func unary(op func(uint32) uint32) lua.Func {
	return func(s *lua.State, args lua.Args) lua.Value { return result(op(operand(s, args, 1))) }
}

func fold(op func(x, y uint32) uint32) lua.Func {
	return func(s *lua.State, args lua.Args) lua.Value {
		x := operand(s, args, 1)
		for n := len(args); n > 1; n-- {
			x = op(x, operand(s, args, n))
		}
		return result(x)
	}
}

func shift(op func(x uint32, n int) uint32) lua.Func {
	return func(s *lua.State, args lua.Args) lua.Value {
		return result(op(operand(s, args, 1), int(operand(s, args, 2)&31)))
	}
}

func tohex(s *lua.State, args lua.Args) lua.Value {
	const width = 8
	x, digits, layout := operand(s, args, 1), width, "%08x"
	if len(args) > 1 {
		digits = int(int32(operand(s, args, 2)))
	}
	if digits < 0 {
		digits, layout = -digits, "%08X"
	}
	return s.NewString(fmt.Sprintf(layout, x)[width-min(digits, width):])
}
