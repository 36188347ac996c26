// Package cjson is the library "cjson": JSON as lua-cjson 2.1 writes and reads
// it, with its settings and its messages.
package cjson

import (
	"fmt"
	"math"
	"slices"

	"github.com/redstart-db/redstart/internal/lua"
)

// hardDepth bounds nesting whatever the settings say.
const hardDepth = lua.MaxResults / 2

// The values of a switch. Only encode_invalid_numbers has the third.
const (
	off = iota
	on
	asNull
)

var (
	switchNames = []string{off: "off", on: "on", asNull: "null"}
	nameIsArray = lua.NewName("__is_cjson_array")
)

// codec is one copy of the library. Its settings last from run to run.
type codec struct {
	sparseConvert, sparseRatio, sparseSafe int
	encodeDepth, decodeDepth               int
	precision                              int
	keepBuffer                             int
	encodeInvalid, decodeInvalid           int
	markArrays                             int
}

// Open adds the library to the globals of s.
func Open(s *lua.State) { s.Define(s.Globals, "cjson", newLibrary(s, nil)) }

func newLibrary(s *lua.State, _ lua.Args) lua.Value {
	c := &codec{
		sparseRatio: 2, sparseSafe: 10, encodeDepth: 1000, decodeDepth: 1000, precision: 14,
		keepBuffer: on, decodeInvalid: on,
	}
	t := s.NewTable(0, 0)
	s.Register(t, lua.Exports{
		"new": newLibrary, "encode": c.encode, "decode": c.decode,
		"encode_sparse_array":        c.sparseArray,
		"encode_max_depth":           integerSetting(&c.encodeDepth, math.MaxInt32),
		"decode_max_depth":           integerSetting(&c.decodeDepth, math.MaxInt32),
		"encode_number_precision":    integerSetting(&c.precision, 14),
		"encode_keep_buffer":         switchSetting(&c.keepBuffer, on),
		"encode_invalid_numbers":     switchSetting(&c.encodeInvalid, asNull),
		"decode_invalid_numbers":     switchSetting(&c.decodeInvalid, on),
		"decode_array_with_array_mt": switchSetting(&c.markArrays, on),
	})
	s.Define(t, "null", lua.Null())
	s.Define(t, "_NAME", lua.String("cjson"))
	s.Define(t, "_VERSION", lua.String("2.1.0"))
	return t.Value()
}

func checkMaxArgs(s *lua.State, args lua.Args, n int) {
	if len(args) > n {
		s.ArgError(n+1, "found too many arguments")
	}
}

func checkOneArg(s *lua.State, args lua.Args) {
	if len(args) != 1 {
		s.ArgError(1, "expected 1 argument")
	}
}

func integerSetting(setting *int, maximum int) lua.Func {
	return func(s *lua.State, args lua.Args) lua.Value {
		checkMaxArgs(s, args, 1)
		return setInteger(s, args, 1, setting, 1, maximum)
	}
}

func switchSetting(setting *int, maximum int) lua.Func {
	return func(s *lua.State, args lua.Args) lua.Value {
		checkMaxArgs(s, args, 1)
		return setSwitch(s, args, setting, maximum)
	}
}

func (c *codec) sparseArray(s *lua.State, args lua.Args) lua.Value {
	checkMaxArgs(s, args, 3)
	return s.Return(
		setSwitch(s, args, &c.sparseConvert, on),
		setInteger(s, args, 2, &c.sparseRatio, 0, math.MaxInt32),
		setInteger(s, args, 3, &c.sparseSafe, 0, math.MaxInt32))
}

// setInteger changes a setting if argument n is given, and returns its value.
func setInteger(s *lua.State, args lua.Args, n int, setting *int, minimum, maximum int) lua.Value {
	value := s.OptInt32(args, n, *setting)
	if value < minimum || value > maximum {
		s.ArgError(1, fmt.Sprintf("expected integer between %d and %d", minimum, maximum))
	}
	*setting = value
	return lua.Int(value)
}

// setSwitch is setInteger for a boolean or the name of a choice.
func setSwitch(s *lua.State, args lua.Args, setting *int, maximum int) lua.Value {
	switch v := args.At(1); {
	case v.IsNil():
	case !v.Truthy():
		*setting = off
	case v.Type() == lua.TypeBoolean:
		*setting = on
	default:
		name := s.CheckString(args, 1)
		choice := slices.Index(switchNames[:maximum+1], name)
		if choice < 0 {
			s.ArgError(1, "invalid option '"+name+"'")
		}
		*setting = choice
	}
	if *setting == asNull {
		return lua.String(switchNames[asNull])
	}
	return lua.Bool(*setting == on)
}
