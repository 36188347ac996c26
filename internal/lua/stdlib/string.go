package stdlib

import (
	"math"
	"slices"

	"github.com/redstart-db/redstart/internal/lua"
)

func openString(s *lua.State) {
	library := s.NewLibrary("string", lua.Exports{
		"byte": stringByte, "char": char, "dump": dump, "find": find, "format": format, "gmatch": gmatch,
		"gsub": gsub, "len": length, "lower": shiftCase('A'), "match": match, "rep": rep,
		"reverse": reverse, "sub": sub, "upper": shiftCase('a'),
	})
	s.Define(library, "gfind", library.Field(lua.NewName("gmatch")))
	s.StringMeta = s.NewTable(0, 1)
	s.Define(s.StringMeta, "__index", library.Value())
}

// absolute turns a position that may count from the end into one from the start.
func absolute(position, length int) int {
	if position < 0 {
		return max(position+length+1, 0)
	}
	return position
}

// slice returns the bytes from one absolute position to another.
func slice(text string, first, last int) string {
	first, last = max(first, 1), min(last, len(text))
	if first > last {
		return ""
	}
	return text[first-1 : last]
}

func length(s *lua.State, args lua.Args) lua.Value { return lua.Int(len(s.CheckString(args, 1))) }

func sub(s *lua.State, args lua.Args) lua.Value {
	text := s.CheckString(args, 1)
	first := absolute(s.CheckInt(args, 2), len(text))
	return s.NewString(slice(text, first, absolute(s.OptInt(args, 3, -1), len(text))))
}

func stringByte(s *lua.State, args lua.Args) lua.Value {
	text := s.CheckString(args, 1)
	first := absolute(s.OptInt(args, 2, 1), len(text))
	text = slice(text, first, absolute(s.OptInt(args, 3, first), len(text)))
	if len(text) == 1 {
		return lua.Int(int(text[0]))
	}
	s.CheckStack(len(text), "string slice too long")
	for i := range len(text) {
		s.Push(lua.Int(int(text[i])))
	}
	return s.Pushed(len(text))
}

func char(s *lua.State, args lua.Args) lua.Value {
	b := s.Grow(s.Buffer(), len(args))
	for i := range args {
		c := s.CheckInt32(args, i+1)
		if c < 0 || c > math.MaxUint8 {
			s.ArgError(i+1, "invalid value")
		}
		b = append(b, byte(c))
	}
	return s.Finish(b)
}

// dump gives the header of a binary chunk and no code: only source can be loaded.
func dump(s *lua.State, args lua.Args) lua.Value {
	if !s.CheckFunction(args, 1).IsLuaFunction() {
		s.Errorf("unable to dump given function")
	}
	return lua.String("\x1bLuaQ\x00\x01\x04\x08\x04\x08\x00")
}

// shiftCase returns a function that swaps the case of the 26 letters from first.
func shiftCase(first byte) lua.Func {
	return func(s *lua.State, args lua.Args) lua.Value {
		text := s.CheckString(args, 1)
		result, b := s.MakeString(len(text))
		for i := range b {
			b[i] = text[i]
			if b[i]-first < 26 {
				b[i] ^= 'a' - 'A'
			}
		}
		return result
	}
}

func reverse(s *lua.State, args lua.Args) lua.Value {
	text := s.CheckString(args, 1)
	result, b := s.MakeString(len(text))
	copy(b, text)
	slices.Reverse(b)
	return result
}

func rep(s *lua.State, args lua.Args) lua.Value {
	text := s.CheckString(args, 1)
	result, b := s.MakeString(len(text) * max(s.CheckInt32(args, 2), 0))
	for n := copy(b, text); n < len(b); n *= 2 {
		copy(b[n:], b[:n])
	}
	return result
}
