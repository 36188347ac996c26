package lua

// This is the only file of the package that uses unsafe. It rests on three
// invariants.
//
// A value's bits say what its pointer is. Bits below stringBits are a float;
// the rest are NaN patterns that no number has, since Number folds every NaN to
// one of two. So the machine may add or compare two values as floats first and
// ask about types only when the result is NaN.
//
// The pointer of a nil, boolean or number means nothing, and may be left over
// from the register's previous value: writing only the bits saves a write barrier.
// A heap walk clears such pointers, so they cannot hold memory past the limit.
//
// Registers and instructions are reached without bounds checks. The compiler
// keeps registers below proto.frameSize, which each call reserves, and jumps
// within the code, which ends in a return. Only source is ever loaded.

import (
	"math"
	"unsafe"
)

// Value is any Lua value. The zero Value is the number 0, not nil.
type Value struct {
	_    [0]func() // == would compare pointers that mean nothing
	ptr  unsafe.Pointer
	bits uint64
}

const (
	nilBits uint64 = math.MaxUint64 - iota
	falseBits
	trueBits
	nullBits
	yieldBits // returned by the host function that suspends a coroutine
	tableBits
	closureBits
	hostBits
	coroutineBits

	lengthMask         = 1<<48 - 1
	stringBits  uint64 = 0xFFF9 << 48 // plus the length
	resultsBits uint64 = 0xFFFA << 48 // plus a count; returned by host functions
	quietNaN    uint64 = 0x7FF8 << 48
	signBit     uint64 = 1 << 63
)

// The sizes that memory is charged in.
const (
	valueSize   = int(unsafe.Sizeof(Value{}))
	nodeSize    = int(unsafe.Sizeof(node{}))
	tableSize   = int(unsafe.Sizeof(Table{}))
	closureSize = int(unsafe.Sizeof(closure{}))
	upvalueSize = int(unsafe.Sizeof(upvalue{}))
	frameSize   = int(unsafe.Sizeof(frame{}))
	instrSize   = int(unsafe.Sizeof(instr{}))
	protoSize   = int(unsafe.Sizeof(proto{}))
	pointerSize = int(unsafe.Sizeof(uintptr(0)))
)

// Nil returns nil.
func Nil() Value { return Value{bits: nilBits} }

// Null returns the only userdata there is: a null pointer.
func Null() Value { return Value{bits: nullBits} }

// Bool returns true or false.
func Bool(b bool) Value {
	if b {
		return Value{bits: trueBits}
	}
	return Value{bits: falseBits}
}

// Number returns f as a value.
func Number(f float64) Value {
	bits := math.Float64bits(f)
	if math.IsNaN(f) {
		bits = bits&signBit | quietNaN
	}
	return Value{bits: bits}
}

// Int returns i as a number.
func Int(i int) Value { return Value{bits: math.Float64bits(float64(i))} }

// String returns a value that shares the bytes of s and is charged to no run.
// It is for constants; see [State.NewString].
func String(s string) Value {
	return Value{ptr: unsafe.Pointer(unsafe.StringData(s)), bits: stringBits | uint64(len(s))}
}

// stringFromBytes returns b as a string. Nothing may write to b while the value is in use.
func stringFromBytes(b []byte) Value {
	return Value{ptr: unsafe.Pointer(unsafe.SliceData(b)), bits: stringBits | uint64(len(b))}
}

// Value returns t as a value.
func (t *Table) Value() Value { return Value{ptr: unsafe.Pointer(t), bits: tableBits} }

// Value returns c as a value.
func (c *Coroutine) Value() Value { return Value{ptr: unsafe.Pointer(c), bits: coroutineBits} }

func (c *closure) value() Value { return Value{ptr: unsafe.Pointer(c), bits: closureBits} }
func (h *host) value() Value    { return Value{ptr: unsafe.Pointer(h), bits: hostBits} }

// IsNil reports whether v is nil.
func (v Value) IsNil() bool { return v.bits == nilBits }

// Truthy reports whether v is neither nil nor false.
func (v Value) Truthy() bool { return v.bits < falseBits }

// IsNumber reports whether v is a number.
func (v Value) IsNumber() bool { return v.bits < stringBits }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return v.bits>>48 == stringBits>>48 }

// Float returns the number that v is, or NaN for any other type.
func (v Value) Float() float64 { return math.Float64frombits(v.bits) }

// Str returns the string that v is, or "" for any other type. A string made in
// a transient run is valid only until that run ends.
func (v Value) Str() string {
	if !v.IsString() {
		return ""
	}
	return v.str()
}

// Bytes is Str as a slice, which the caller must not write to.
func (v Value) Bytes() []byte {
	s := v.Str()
	return unsafe.Slice(unsafe.StringData(s), len(s))
}

// Table returns the table that v is, or nil.
func (v Value) Table() *Table {
	if v.bits != tableBits {
		return nil
	}
	return v.table()
}

// Coroutine returns the coroutine that v is, or nil.
func (v Value) Coroutine() *Coroutine {
	if v.bits != coroutineBits {
		return nil
	}
	return (*Coroutine)(v.ptr)
}

// Address identifies a table, function or coroutine. It is zero for other types.
func (v Value) Address() uintptr {
	if !v.isObject() {
		return 0
	}
	return uintptr(v.ptr)
}

func (v Value) isObject() bool { return v.bits-coroutineBits <= tableBits-coroutineBits }

// The callers of these have checked the type.

func (v Value) length() int       { return int(v.bits & lengthMask) }
func (v Value) str() string       { return unsafe.String((*byte)(v.ptr), v.length()) }
func (v Value) table() *Table     { return (*Table)(v.ptr) }
func (v Value) closure() *closure { return (*closure)(v.ptr) }
func (v Value) host() *host       { return (*host)(v.ptr) }

// setFloat stores f, which is not NaN.
func (v *Value) setFloat(f float64) { v.bits = math.Float64bits(f) }

// reg is a register, held as its distance in bytes from the frame's base.
type reg uint16

const regStep = reg(valueSize)

func (r reg) index() int { return int(r / regStep) }

// at returns a register of the frame whose base is v.
func (v *Value) at(r reg) *Value { return (*Value)(unsafe.Add(unsafe.Pointer(v), r)) }

func (in *instr) next() *instr { return (*instr)(unsafe.Add(unsafe.Pointer(in), instrSize)) }

// target returns the instruction that a jump leads to.
func (in *instr) target() *instr { return (*instr)(unsafe.Add(unsafe.Pointer(in), in.x)) }

// indexOf returns the index of one of p's instructions.
func (p *proto) indexOf(in *instr) int {
	return int(uintptr(unsafe.Pointer(in))-uintptr(unsafe.Pointer(&p.code[0]))) / instrSize
}
