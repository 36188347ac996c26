package rdb

// A module's value is its ModuleID, a sequence of fields that each start with an
// opcode, and an end opcode. State outside keys has the same form. The opcodes let
// a reader skip a value whose type it does not know.

import (
	"iter"
	"math"
	"strings"
)

const (
	moduleEOF = iota
	moduleInt
	moduleUint
	moduleFloat
	moduleDouble
	moduleString
)

// ModuleID is the nine characters of a module type's name, six bits each, followed
// by ten bits for the version of its encoding.
type ModuleID uint64

const (
	moduleNameAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	moduleNameLength   = 9
	moduleVersionBits  = 10
)

// NewModuleID returns the ID for a name such as "MBbloom--" and an encoding version,
// or zero if either does not fit.
func NewModuleID(name string, version int) (id ModuleID) {
	if len(name) != moduleNameLength || strings.Trim(name, moduleNameAlphabet) != "" || version>>moduleVersionBits != 0 {
		return 0
	}
	for i := range len(name) {
		id = id<<6 | ModuleID(strings.IndexByte(moduleNameAlphabet, name[i]))
	}
	return id<<moduleVersionBits | ModuleID(version)
}

// Name returns the name of the type.
func (id ModuleID) Name() string {
	name := make([]byte, moduleNameLength)
	for i := range name {
		name[i] = moduleNameAlphabet[id>>(58-6*i)&63]
	}
	return string(name)
}

// Version returns the version of the encoding.
func (id ModuleID) Version() int { return int(id % (1 << moduleVersionBits)) }

// SameType reports whether two IDs differ at most in their version.
func (id ModuleID) SameType(other ModuleID) bool { return (id^other)>>moduleVersionBits == 0 }

// BeginModuleData starts a record of state outside keys. Fields and EndModule follow.
// Redis expects the first field to be the Uint 1 in a record before the keys.
func (e *Encoder) BeginModuleData(id ModuleID) {
	e.Buf = append(e.Buf, opModuleAux)
	e.Len(uint64(id))
}

// ModuleUint appends an integer field. Redis stores signed integers with this opcode too.
func (e *Encoder) ModuleUint(n uint64) { e.lens(moduleUint, n) }

// ModuleFloat appends a field of single precision.
func (e *Encoder) ModuleFloat(f float32) {
	e.Buf = le.AppendUint32(append(e.Buf, moduleFloat), math.Float32bits(f))
}

// ModuleDouble appends a field of double precision.
func (e *Encoder) ModuleDouble(f float64) {
	e.Buf = le.AppendUint64(append(e.Buf, moduleDouble), math.Float64bits(f))
}

// ModuleString appends a string field.
func (e *Encoder) ModuleString(s []byte) {
	e.Len(moduleString)
	e.String(s)
}

// BeginModuleString starts an uncompressed string field. The caller appends its
// length bytes to Buf, in as many steps as it needs.
func (e *Encoder) BeginModuleString(length int) { e.lens(moduleString, uint64(length)) }

// EndModule ends a module's value or state.
func (e *Encoder) EndModule() { e.Len(moduleEOF) }

// The methods that read a field return zero after an error, which Err and EndModule
// return. A decoder must check Err in every loop whose count comes from the input.

func (r *Reader) expectOpcode(expected uint64) {
	if opcode := r.length(); opcode != expected {
		r.failf("a field of module type %s has opcode %d, expected %d", r.record.ModuleID.Name(), opcode, expected)
	}
}

// ModuleUint reads an integer field, which the caller converts if it is signed.
func (r *Reader) ModuleUint() uint64 {
	if opcode := r.length(); opcode != moduleUint && opcode != moduleInt {
		r.failf("a field of module type %s has opcode %d, expected an integer", r.record.ModuleID.Name(), opcode)
	}
	return r.length()
}

// ModuleFloat reads a field of single precision.
func (r *Reader) ModuleFloat() float32 {
	r.expectOpcode(moduleFloat)
	return math.Float32frombits(le.Uint32(r.fixed(4)))
}

// ModuleDouble reads a field of double precision.
func (r *Reader) ModuleDouble() float64 {
	r.expectOpcode(moduleDouble)
	return math.Float64frombits(le.Uint64(r.fixed(8)))
}

// ModuleString reads a string field, which is valid until the next read.
func (r *Reader) ModuleString() []byte {
	r.expectOpcode(moduleString)
	return r.string(&r.valueBuf)
}

// ModuleStringParts reads a string field that must have length bytes, and yields it in
// parts of at most partSize, without holding all of it in memory.
func (r *Reader) ModuleStringParts(length, partSize int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		r.expectOpcode(moduleString)
		var actualLength uint64
		read := r.bytes
		switch first := r.byte(); {
		case first < strInt8:
			actualLength = r.lengthFrom(first)
		case first == strLZF:
			stream := lzfStream{source: &r.source, inputLeft: r.length(), outputLeft: r.length()}
			read, actualLength = stream.read, stream.outputLeft
		default:
			digits := source{window: r.decode(first, &r.valueBuf)}
			read, actualLength = digits.bytes, uint64(len(digits.window))
		}
		if actualLength != uint64(length) {
			r.failf("a string of module type %s has %d bytes, expected %d", r.record.ModuleID.Name(), actualLength, length)
		}
		for offset := 0; offset < length && r.err == nil; offset += partSize {
			part := read(uint64(min(partSize, length-offset)))
			if r.err != nil || !yield(part) {
				return
			}
		}
	}
}

// EndModule reads the end of a module's value or state, and returns Err.
func (r *Reader) EndModule() error {
	r.unread = false
	r.expectOpcode(moduleEOF)
	return r.err
}

// CopyModuleValue appends the remaining fields and the end opcode to e, or skips
// them if e is nil.
func (r *Reader) CopyModuleValue(e *Encoder) error {
	for r.unread = false; r.err == nil; {
		var number uint64
		var data []byte
		opcode := r.length()
		switch opcode {
		case moduleEOF:
		case moduleInt, moduleUint:
			number = r.length()
		case moduleFloat:
			data = r.fixed(4)
		case moduleDouble:
			data = r.fixed(8)
		case moduleString:
			data = r.string(&r.valueBuf)
			number = uint64(len(data))
		default:
			r.failf("a field of module type %s has the unknown opcode %d", r.record.ModuleID.Name(), opcode)
		}
		if e != nil {
			e.Len(opcode)
			if opcode == moduleInt || opcode == moduleUint || opcode == moduleString {
				e.Len(number)
			}
			e.Buf = append(e.Buf, data...)
		}
		if opcode == moduleEOF {
			break
		}
	}
	return r.err
}
