// Package stdlib is the part of Lua 5.1's standard library that reaches nothing
// outside the program: the base functions and the coroutine, string, table and
// math libraries. It has no files, no environments and no debug library.
package stdlib

import (
	"fmt"
	"math"
	"strings"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/number"
)

var (
	metaToString  = lua.NewName("__tostring")
	metaMetatable = lua.NewName("__metatable")
)

// Open adds the standard library to the globals of s.
func Open(s *lua.State) {
	next, nextItem := s.Iterators()
	s.Define(s.Globals, "_G", s.Globals.Value())
	s.Define(s.Globals, "_VERSION", lua.String("Lua 5.1"))
	s.Define(s.Globals, "next", next)
	s.Register(s.Globals, lua.Exports{
		"assert": assert, "collectgarbage": newCollector(), "error": raise, "gcinfo": gcinfo,
		"getmetatable": getmetatable, "ipairs": newPairsFunction(nextItem, lua.Int(0)), "load": load,
		"loadstring": loadstring, "pairs": newPairsFunction(next, lua.Nil()), "pcall": pcall,
		"rawequal": rawequal, "rawget": rawget, "rawset": rawset, "select": selectArgs,
		"setmetatable": setmetatable, "tonumber": tonumber, "tostring": tostring,
		"type": newTypeOf(s), "unpack": unpack, "xpcall": xpcall,
	})
	openCoroutine(s)
	openString(s)
	openTable(s)
	openMath(s)
}

func assert(s *lua.State, args lua.Args) lua.Value {
	if !s.CheckAny(args, 1).Truthy() {
		return s.Errorf("%s", cString(s.OptString(args, 2, "assertion failed!")))
	}
	return s.Pushed(len(args))
}

// cString cuts text at its first zero byte.
func cString(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}

func raise(s *lua.State, args lua.Args) lua.Value {
	return s.Raise(addPosition(s, args.At(1), s.OptInt32(args, 2, 1)))
}

// addPosition puts the position of a caller before a message.
func addPosition(s *lua.State, message lua.Value, level int) lua.Value {
	if !message.IsText() || level <= 0 {
		return message
	}
	return s.Finish(s.Append(append(s.Buffer(), s.Where(level)...), s.ToText(message).Str()))
}

func pcall(s *lua.State, args lua.Args) lua.Value {
	fn := s.CheckAny(args, 1)
	s.Push(lua.Bool(true))
	results, err := s.PCall(fn, args[1:]...)
	if err != nil {
		return s.Return(lua.Bool(false), err.Catch())
	}
	return s.Pushed(1 + len(results))
}

func xpcall(s *lua.State, args lua.Args) lua.Value {
	const attempts = 200 // a handler is given its own errors, down to a depth
	handler := s.CheckAny(args, 2)
	s.Push(lua.Bool(true))
	results, err := s.PCall(args[0])
	if err == nil {
		return s.Pushed(1 + len(results))
	}
	for range attempts {
		message := err.Catch()
		if handler.Type() != lua.TypeFunction {
			break
		}
		if results, err = s.PCall(handler, message); err == nil {
			return s.Return(lua.Bool(false), lua.Args(results).At(1))
		}
	}
	err.Catch()
	return s.Return(lua.Bool(false), lua.String("error in error handling"))
}

// newCollector returns collectgarbage. Go does the collecting, so its settings
// are only remembered.
func newCollector() lua.Func {
	pause, stepMultiplier := 200, 200
	return func(s *lua.State, args lua.Args) lua.Value {
		previous := 0
		switch option := cString(s.OptString(args, 1, "collect")); option {
		case "count":
			return lua.Number(float64(s.UsedBytes()) / 1024)
		case "step":
			return lua.Bool(true)
		case "setpause":
			previous, pause = pause, s.OptInt32(args, 2, 0)
		case "setstepmul":
			previous, stepMultiplier = stepMultiplier, s.OptInt32(args, 2, 0)
		case "collect":
			s.DiscountGarbage()
		case "stop", "restart":
		default:
			s.ArgError(1, "invalid option '"+option+"'")
		}
		return lua.Int(previous)
	}
}

func gcinfo(s *lua.State, _ lua.Args) lua.Value { return lua.Int(s.UsedBytes() / 1024) }

func getmetatable(s *lua.State, args lua.Args) lua.Value {
	meta := s.MetatableOf(s.CheckAny(args, 1))
	if shown := meta.Field(metaMetatable); meta == nil || !shown.IsNil() {
		return shown
	}
	return meta.Value()
}

func setmetatable(s *lua.State, args lua.Args) lua.Value {
	t, meta := s.CheckTable(args, 1), args.At(2)
	if len(args) < 2 || !meta.IsNil() && meta.Table() == nil {
		s.ArgError(2, "nil or table expected")
	}
	if !t.Metatable().Field(metaMetatable).IsNil() {
		s.Errorf("cannot change a protected metatable")
	}
	s.SetMetatable(t, meta.Table())
	return args[0]
}

// newPairsFunction returns pairs or ipairs.
func newPairsFunction(iterator, start lua.Value) lua.Func {
	return func(s *lua.State, args lua.Args) lua.Value {
		return s.Return(iterator, s.CheckTable(args, 1).Value(), start)
	}
}

func loadstring(s *lua.State, args lua.Args) lua.Value {
	source := s.CheckString(args, 1)
	return compile(s, source, s.OptString(args, 2, source))
}

func load(s *lua.State, args lua.Args) lua.Value {
	name := s.OptString(args, 2, "=(load)")
	reader := s.CheckFunction(args, 1)
	for source := s.Buffer(); ; {
		results, err := s.PCall(reader)
		if err != nil {
			return s.Return(lua.Nil(), err.Catch())
		}
		piece := s.ToText(lua.Args(results).At(1))
		s.Drop(len(results))
		switch {
		case !piece.IsNil() && !piece.IsString():
			return s.Return(lua.Nil(), s.NewString(s.Where(1)+"reader function must return a string"))
		case piece.Str() == "":
			return compile(s, s.Finish(source).Str(), name)
		}
		source = s.Append(source, piece.Str())
	}
}

func compile(s *lua.State, source, name string) lua.Value {
	s.Work(len(source) >> 2)
	fn, err := s.Compile(source, name)
	if err != nil {
		return s.Return(lua.Nil(), s.NewString(err.Error()))
	}
	return fn
}

func rawequal(s *lua.State, args lua.Args) lua.Value {
	s.Work(len(args.At(1).Str()) >> 6)
	return lua.Bool(lua.RawEqual(s.CheckAny(args, 1), s.CheckAny(args, 2)))
}

func rawget(s *lua.State, args lua.Args) lua.Value {
	return s.RawGet(s.CheckTable(args, 1), s.CheckAny(args, 2))
}

func rawset(s *lua.State, args lua.Args) lua.Value {
	s.Set(s.CheckTable(args, 1), s.CheckAny(args, 2), s.CheckAny(args, 3))
	return args[0]
}

func selectArgs(s *lua.State, args lua.Args) lua.Value {
	if strings.HasPrefix(args.At(1).Str(), "#") {
		return lua.Int(len(args) - 1)
	}
	i := min(s.CheckInt32(args, 1), len(args))
	if i < 0 {
		i += len(args)
	}
	if i < 1 {
		s.ArgError(1, "index out of range")
	}
	return s.Pushed(len(args) - i)
}

func tonumber(s *lua.State, args lua.Args) lua.Value {
	base := s.OptInt32(args, 2, 10)
	if base == 10 {
		if f, ok := s.ToNumber(s.CheckAny(args, 1)); ok {
			return lua.Number(f)
		}
		return lua.Nil()
	}
	text := s.CheckString(args, 1)
	if base < 2 || base > 36 {
		s.ArgError(2, "base out of range")
	}
	s.Work(len(text))
	if n, ok := parseUnsigned(text, base); ok {
		return lua.Number(float64(n))
	}
	return lua.Nil()
}

// parseUnsigned reads all of text as C's strtoul does: a minus sign wraps around,
// and overflow gives the largest value.
func parseUnsigned(text string, base int) (n uint64, ok bool) {
	text, negative := strings.CutPrefix(text[number.SkipSpace(text):], "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	if base == 16 && len(text) > 2 && strings.EqualFold(text[:2], "0x") {
		text = text[2:]
	}
	i, overflow := 0, false
	for ; i < len(text) && number.Digit(text[i]) < base; i++ {
		digit := uint64(number.Digit(text[i]))
		overflow = overflow || n > (math.MaxUint64-digit)/uint64(base)
		n = n*uint64(base) + digit
	}
	if overflow {
		n = math.MaxUint64
	} else if negative {
		n = -n
	}
	return n, i > 0 && number.Blank(text[i:])
}

func tostring(s *lua.State, args lua.Args) lua.Value { return ToString(s, s.CheckAny(args, 1)) }

// ToString is the function tostring. A metamethod may make it return any type.
func ToString(s *lua.State, v lua.Value) lua.Value {
	if v.IsText() {
		return s.ToText(v)
	}
	if handler := s.MetatableOf(v).Field(metaToString); !handler.IsNil() {
		return s.Call(handler, v)
	}
	switch v.Type() {
	case lua.TypeNil:
		return lua.String("nil")
	case lua.TypeBoolean:
		if v.Truthy() {
			return lua.String("true")
		}
		return lua.String("false")
	case lua.TypeUserdata:
		return lua.String("userdata: (nil)")
	default:
		return s.NewString(fmt.Sprintf("%s: %#x", v.Type(), v.Address()))
	}
}

func newTypeOf(s *lua.State) lua.Func {
	var names [lua.TypeThread + 1]lua.Value
	for t := range names {
		names[t] = s.Name(lua.Type(t).String()).Value()
	}
	return func(s *lua.State, args lua.Args) lua.Value { return names[s.CheckAny(args, 1).Type()] }
}

func unpack(s *lua.State, args lua.Args) lua.Value {
	t := s.CheckTable(args, 1)
	first, last := s.OptInt32(args, 2, 1), s.OptInt32(args, 3, t.Len())
	n := max(last-first+1, 0)
	if !s.HasStackSpace(n) {
		s.Errorf("too many results to unpack")
	}
	for i := first; i <= last; i++ {
		s.Push(t.At(i))
	}
	return s.Pushed(n)
}
