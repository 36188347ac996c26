package lua

import "github.com/redstart-db/redstart/internal/lua/number"

// Type is the type of a value.
type Type uint8

// The types of Lua.
const (
	TypeNil Type = iota
	TypeBoolean
	TypeNumber
	TypeString
	TypeTable
	TypeFunction
	TypeUserdata
	TypeThread
)

var typeNames = [...]string{"nil", "boolean", "number", "string", "table", "function", "userdata", "thread"}

// String returns the name that Lua's type function gives.
func (t Type) String() string { return typeNames[t] }

// Type returns the type of v.
func (v Value) Type() Type {
	switch {
	case v.IsNumber():
		return TypeNumber
	case v.IsString():
		return TypeString
	}
	switch v.bits {
	case tableBits:
		return TypeTable
	case falseBits, trueBits:
		return TypeBoolean
	case closureBits, hostBits:
		return TypeFunction
	case nullBits:
		return TypeUserdata
	case coroutineBits:
		return TypeThread
	}
	return TypeNil
}

// IsLuaFunction reports whether v is a function written in Lua.
func (v Value) IsLuaFunction() bool { return v.bits == closureBits }

// IsText reports whether v is a string, or a number, which converts to one.
func (v Value) IsText() bool { return v.bits < resultsBits }

// MaxNumberText bounds the length of a number as text.
const MaxNumberText = 24

// AppendText appends v, for which IsText holds.
func (v Value) AppendText(dst []byte) []byte {
	if v.IsNumber() {
		return number.Append(dst, v.Float())
	}
	return append(dst, v.Str()...)
}

// RawEqual compares two values without metamethods.
func RawEqual(a, b Value) bool {
	switch {
	case a.IsNumber():
		return a.Float() == b.Float()
	case a.bits != b.bits:
		return false
	case a.IsString():
		return a.str() == b.str()
	}
	return a.ptr == b.ptr || !a.isObject()
}

// Name is a string prepared for use as a table key.
type Name struct {
	key  Value
	hash uint32
}

// NewName prepares s, which must not come from a transient run.
func NewName(s string) Name { return Name{String(s), hashString(s)} }

// Value returns the name as a string.
func (n Name) Value() Value { return n.key }

// Func is a function written in Go. It returns its only result, or else what
// [None], [State.Return] or [State.Pushed] gives.
type Func func(s *State, args Args) Value

type host struct {
	fn       Func
	captured Value // what fn references, for the heap walk
	mark     uint16
}

// Function returns fn as a value that is charged to no run.
func Function(fn Func) Value { return (&host{fn: fn, captured: Nil()}).value() }

// NewFunction returns fn as a value. If fn captures a value of the running program, pass it as
// captured, so that it counts as live memory.
func (s *State) NewFunction(fn Func, captured Value) Value {
	s.charge(hostSize)
	return (&host{fn: fn, captured: captured}).value()
}

type closure struct {
	proto    *proto
	upvalues []*upvalue
	mark     uint16
}

// upvalue is a variable that closures share. While its block runs it is open,
// and ref points into a stack; afterwards ref points at closed.
type upvalue struct {
	ref    *Value
	closed Value
	next   *upvalue // the next open one down the stack
	slot   int32
	mark   uint16
}
