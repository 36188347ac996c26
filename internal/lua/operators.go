package lua

import (
	"math"
	"strings"

	"github.com/redstart-db/redstart/internal/lua/number"
)

// maxIndexChain bounds the __index or __newindex tables that one access follows.
const maxIndexChain = 100

var (
	metaIndex    = NewName("__index")
	metaNewIndex = NewName("__newindex")
	metaCall     = NewName("__call")
	metaConcat   = NewName("__concat")
	metaEq       = NewName("__eq")
	metaLt       = NewName("__lt")
	metaLe       = NewName("__le")

	metaArithmetic = [...]Name{
		opAdd: NewName("__add"), opSub: NewName("__sub"), opMul: NewName("__mul"), opDiv: NewName("__div"),
		opMod: NewName("__mod"), opPow: NewName("__pow"), opNegate: NewName("__unm"),
	}
)

// MetatableOf returns the metatable of v, or nil.
func (s *State) MetatableOf(v Value) *Table {
	switch {
	case v.bits == tableBits:
		return v.table().meta
	case v.IsString():
		return s.StringMeta
	}
	return nil
}

func (s *State) metamethod(v Value, event Name) Value { return s.MetatableOf(v).Field(event) }

// eitherMetamethod returns a's handler for an event, or else b's.
func (s *State) eitherMetamethod(a, b Value, event Name) Value {
	if handler := s.metamethod(a, event); !handler.IsNil() {
		return handler
	}
	return s.metamethod(b, event)
}

// sharedMetamethod returns the handler for an event if a and b have the same one.
func (s *State) sharedMetamethod(a, b Value, event Name) Value {
	if handler := s.metamethod(a, event); RawEqual(handler, s.metamethod(b, event)) {
		return handler
	}
	return Nil()
}

// callMetamethod is Call for the middle of an instruction.
func (s *State) callMetamethod(handler Value, args ...Value) Value {
	if f := s.frame; f.fn != nil {
		s.top = f.base + f.fn.proto.frameSize
	}
	return s.Call(handler, args...)
}

// Index returns object[key], using metamethods.
func (s *State) Index(object, key Value) Value {
	key, hash := s.hash(object.Table(), key)
	return s.index(object, key, hash)
}

func (s *State) index(object, key Value, hash uint32) Value {
	for depth := range maxIndexChain {
		if object.bits == tableBits {
			t := object.table()
			if v := t.slot(key, hash); v != nil && !v.IsNil() {
				return *v
			}
			if t.meta == nil {
				return Nil()
			}
		}
		handler := s.metamethod(object, metaIndex)
		switch handler.bits {
		case nilBits:
			if object.bits != tableBits {
				s.indexError(object, depth)
			}
			return handler
		case closureBits, hostBits:
			return s.callMetamethod(handler, object, key)
		}
		object = handler
	}
	s.RuntimeErrorf("loop in gettable")
	return Nil()
}

func (s *State) assign(object, key Value, hash uint32, v Value) {
	for depth := range maxIndexChain {
		if object.bits != tableBits {
			s.indexError(object, depth)
		}
		t := object.table()
		s.CheckWritable(t)
		// Lua 5.1 adds the key even when a metamethod takes the value.
		target := s.findOrInsert(t, key, hash)
		handler := Nil()
		if t.meta != nil && target.IsNil() {
			handler = t.meta.Field(metaNewIndex)
		}
		switch handler.bits {
		case nilBits:
			*target = v
			return
		case closureBits, hostBits:
			s.callMetamethod(handler, object, key, v)
			return
		}
		object = handler
	}
	s.RuntimeErrorf("loop in settable")
}

func (s *State) indexError(object Value, depth int) {
	register := noRegister
	if depth == 0 && s.frame.fn != nil {
		register = s.frame.pc.b.index()
	}
	s.typeError(object, register, "index")
}

// ToNumber converts a number, or a string that represents one.
func (s *State) ToNumber(v Value) (float64, bool) {
	if v.IsString() {
		s.Work(v.length() >> 2)
		return number.Parse(v.str())
	}
	return v.Float(), v.IsNumber()
}

// ToText converts a number to a string, and returns any other value as it is.
func (s *State) ToText(v Value) Value {
	if !v.IsNumber() {
		return v
	}
	var digits [MaxNumberText]byte
	return s.NewBytes(number.Append(digits[:0], v.Float()))
}

func calculate(op opcode, a, b float64) (f float64) {
	switch op {
	case opAdd:
		f = a + b
	case opSub:
		f = a - b
	case opMul:
		f = a * b
	case opDiv:
		f = a / b
	case opMod:
		f = a - float64(math.Floor(a/b)*b) // the conversion forbids a fused multiply
	case opPow:
		f = number.Pow(a, b)
	default:
		return -a
	}
	return number.PickNaN(f, a, b, number.Invalid())
}

func (s *State) arithmetic(in *instr) {
	s.frame.pc = in
	op, a, b := in.op, *s.register(in.b), in.k
	first, second := in.b.index(), in.c.index()
	switch {
	case op == opNegate:
		b = a
	case op < opAddK:
		b = *s.register(in.c)
	default:
		op -= opAddK - opAdd
		if in.flag {
			a, b, second = b, a, first
		}
	}
	x, aIsNumber := s.ToNumber(a)
	y, bIsNumber := s.ToNumber(b)
	if aIsNumber && bIsNumber {
		s.setResult(Number(calculate(op, x, y)))
		return
	}
	handler := s.eitherMetamethod(a, b, metaArithmetic[op])
	switch {
	case !handler.IsNil():
		s.setResult(s.callMetamethod(handler, a, b))
	case aIsNumber:
		s.typeError(b, second, "perform arithmetic on")
	default:
		s.typeError(a, first, "perform arithmetic on")
	}
}

// concat works from the right, joining each run of strings and numbers at once.
func (s *State) concat(in *instr) {
	s.frame.pc = in
	base := s.frame.base
	first, last := base+in.b.index(), base+in.c.index()
	for last > first {
		from := last + 1
		for from > first && s.stack[from-1].IsText() {
			from--
		}
		if from < last {
			s.stack[from] = s.join(s.stack[from : last+1])
			last = from
			continue
		}
		a, b := s.stack[last-1], s.stack[last]
		handler := s.eitherMetamethod(a, b, metaConcat)
		if handler.IsNil() {
			if !a.IsText() {
				last--
			}
			s.typeError(s.stack[last], last-base, "concatenate")
		}
		result := s.callMetamethod(handler, a, b)
		last--
		s.stack[last] = result
	}
	s.setResult(s.stack[first])
}

func (s *State) join(parts []Value) Value {
	size, hasNumber := 0, false
	for _, v := range parts {
		if v.IsNumber() {
			size, hasNumber = size+MaxNumberText, true
		} else {
			size += v.length()
		}
	}
	if hasNumber && size < maxIdleBuffer {
		b := s.Grow(s.Buffer(), size)
		for _, v := range parts {
			b = v.AppendText(b)
		}
		return s.Finish(b)
	}
	_, b := s.MakeString(size)
	b = b[:0]
	for _, v := range parts {
		b = v.AppendText(b)
	}
	return stringFromBytes(b)
}

func (s *State) equal(a, b Value) bool {
	if a.IsString() {
		s.Work(a.length() >> 6)
	}
	if RawEqual(a, b) {
		return true
	}
	if a.bits != tableBits || b.bits != tableBits {
		return false
	}
	handler := s.sharedMetamethod(a, b, metaEq)
	return !handler.IsNil() && s.callMetamethod(handler, a, b).Truthy()
}

// order compares strings by their bytes, as the C locale does.
func (s *State) order(a, b Value) int {
	s.Work(min(a.length(), b.length()) >> 6)
	return strings.Compare(a.str(), b.str())
}

// Less returns a < b, using metamethods.
func (s *State) Less(a, b Value) bool {
	switch {
	case a.IsNumber() && b.IsNumber():
		return a.Float() < b.Float()
	case a.IsString() && b.IsString():
		return s.order(a, b) < 0
	}
	handler := s.sharedMetamethod(a, b, metaLt)
	if handler.IsNil() {
		s.orderError(a, b)
	}
	return s.callMetamethod(handler, a, b).Truthy()
}

func (s *State) lessOrEqual(a, b Value) bool {
	switch {
	case a.IsNumber() && b.IsNumber():
		return a.Float() <= b.Float()
	case a.IsString() && b.IsString():
		return s.order(a, b) <= 0
	}
	if handler := s.sharedMetamethod(a, b, metaLe); !handler.IsNil() {
		return s.callMetamethod(handler, a, b).Truthy()
	}
	handler := s.sharedMetamethod(b, a, metaLt)
	if handler.IsNil() {
		s.orderError(a, b)
	}
	return !s.callMetamethod(handler, b, a).Truthy()
}

func (s *State) orderError(a, b Value) {
	// Lua 5.1 tells types apart by the third letter of their names, and so confuses a string with
	// a thread.
	x, y := a.Type().String(), b.Type().String()
	if x[2] == y[2] {
		s.RuntimeErrorf("attempt to compare two %s values", x)
	}
	s.RuntimeErrorf("attempt to compare %s with %s", x, y)
}
