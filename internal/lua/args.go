package lua

import "github.com/redstart-db/redstart/internal/lua/number"

// Args holds the arguments of a host function, which are numbered from 1.
type Args []Value

// At returns argument n, or nil if there are fewer.
func (a Args) At(n int) Value {
	if uint(n-1) < uint(len(a)) {
		return a[n-1]
	}
	return Nil()
}

// ArgError raises an error about argument n.
func (s *State) ArgError(n int, message string) Value {
	kind, name := s.callSiteName()
	switch kind {
	case "":
		name = "?"
	case "method":
		n--
		if n == 0 {
			s.Errorf("calling '%s' on bad self (%s)", name, message)
		}
	}
	return s.Errorf("bad argument #%d to '%s' (%s)", n, name, message)
}

// ArgTypeError raises an error about the type of argument n.
func (s *State) ArgTypeError(args Args, n int, expected Type) Value {
	got := "no value"
	if n <= len(args) {
		got = args[n-1].Type().String()
	}
	return s.ArgError(n, expected.String()+" expected, got "+got)
}

// CheckAny returns argument n, which must be present.
func (s *State) CheckAny(args Args, n int) Value {
	if n > len(args) {
		s.ArgError(n, "value expected")
	}
	return args[n-1]
}

// CheckTable returns argument n, which must be a table.
func (s *State) CheckTable(args Args, n int) *Table {
	v := args.At(n)
	if v.bits != tableBits {
		s.ArgTypeError(args, n, TypeTable)
	}
	return v.table()
}

// CheckFunction returns argument n, which must be a function.
func (s *State) CheckFunction(args Args, n int) Value {
	v := args.At(n)
	if v.Type() != TypeFunction {
		s.ArgTypeError(args, n, TypeFunction)
	}
	return v
}

// CheckString returns argument n, which must be a string or a number.
func (s *State) CheckString(args Args, n int) string {
	v := args.At(n)
	if !v.IsString() {
		if !v.IsNumber() {
			s.ArgTypeError(args, n, TypeString)
		}
		v = s.ToText(v)
	}
	return v.str()
}

// CheckNumber returns argument n, which must convert to a number.
func (s *State) CheckNumber(args Args, n int) float64 {
	v := args.At(n)
	if v.IsNumber() {
		return v.Float()
	}
	f, ok := s.ToNumber(v)
	if !ok {
		s.ArgTypeError(args, n, TypeNumber)
	}
	return f
}

// CheckInt is CheckNumber, truncated.
func (s *State) CheckInt(args Args, n int) int { return int(number.Int64(s.CheckNumber(args, n))) }

// CheckInt32 is CheckInt truncated to 32 bits, as where C takes an int.
func (s *State) CheckInt32(args Args, n int) int { return int(int32(s.CheckInt(args, n))) }

// OptInt is CheckInt with a default for nil.
func (s *State) OptInt(args Args, n, fallback int) int {
	if args.At(n).IsNil() {
		return fallback
	}
	return s.CheckInt(args, n)
}

// OptInt32 is CheckInt32 with a default for nil.
func (s *State) OptInt32(args Args, n, fallback int) int {
	return int(int32(s.OptInt(args, n, fallback)))
}

// OptString is CheckString with a default for nil.
func (s *State) OptString(args Args, n int, fallback string) string {
	if args.At(n).IsNil() {
		return fallback
	}
	return s.CheckString(args, n)
}
