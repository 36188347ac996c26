package bitmap

import (
	"encoding/binary"
	"math"
)

// Field is an integer of 1 to 64 bits, or up to 63 if unsigned, at any offset.
type Field struct {
	Offset int64
	Width  uint8
	Signed bool
}

// Overflow is the policy for a value that a field cannot hold.
type Overflow uint8

// The rules for overflow.
const (
	Wrap Overflow = iota
	Saturate
	Fail
)

// End returns how many bytes a bitmap needs to hold the field.
func (f Field) End() int64 { return (f.Offset + int64(f.Width) + 7) / 8 }

// window is the bytes that a field can touch.
type window [9]byte

func (f Field) bytes(b []byte) []byte {
	size := int64(len(b))
	return b[min(f.Offset/8, size):min(f.End(), size)]
}

// Get returns the field's value.
func (f Field) Get(b []byte) int64 {
	var w window
	copy(w[:], f.bytes(b))
	shift := f.Offset & 7
	return f.fromTop(binary.BigEndian.Uint64(w[:])<<shift | uint64(w[8])>>(8-shift))
}

// fromTop returns the value of the field in the top bits of a word.
func (f Field) fromTop(word uint64) int64 {
	if f.Signed {
		return int64(word) >> (64 - f.Width)
	}
	return int64(word >> (64 - f.Width))
}

// Put stores a value in the field, which is within b.
func (f Field) Put(b []byte, value int64) {
	var w window
	shift, changed := f.Offset&7, uint64(value^f.Get(b))<<(64-f.Width)
	binary.BigEndian.PutUint64(w[:], changed>>shift)
	w[8] = byte(changed << (8 - shift))
	b = f.bytes(b)
	for i := range b {
		b[i] ^= w[i]
	}
}

// Add returns what the field holds when delta is added to a value that it can
// hold, and false if the rule forbids it.
func (f Field) Add(value, delta int64, rule Overflow) (int64, bool) {
	sum := value + delta
	wrapped := f.fromTop(uint64(sum) << (64 - f.Width))
	switch {
	case wrapped == sum && (sum < value) == (delta < 0), rule == Wrap:
		return wrapped, true
	case rule == Fail:
		return 0, false
	}
	return f.limit(delta > 0), true
}

// Fit is Add for a value that replaces the field's. As in Redis, a value saturates
// upwards if it is negative and the field unsigned, or if its distance from the
// field's highest value overflows.
func (f Field) Fit(value int64, rule Overflow) (int64, bool) {
	if high := f.limit(true); rule == Saturate && value < 0 && (!f.Signed || f.Width < 64 && high-value < 0) {
		return high, true
	}
	return f.Add(0, value, rule)
}

func (f Field) limit(high bool) int64 {
	switch {
	case f.Signed && high:
		return f.fromTop(math.MaxInt64)
	case f.Signed:
		return f.fromTop(1 << 63)
	case high:
		return f.fromTop(math.MaxUint64)
	}
	return 0
}
