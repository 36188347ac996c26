// Package float80 computes in the x87 80-bit format, in which Redis evaluates
// INCRBYFLOAT and its relatives: there 0.1 + 0.2 prints as 0.3.
//
// Every result is correctly rounded (to nearest, ties to even) and is the same
// on all processors. Ordinary numbers, of up to 38 digits with up to 27 after
// the point, are parsed, added and printed without allocating.
package float80

import (
	"cmp"
	"math/bits"
)

// A Float is a number with a 64-bit significand, or an infinity. It is never
// NaN, and the zero value is the only zero: Redis prints no sign for one.
type Float struct {
	mant uint64 // the top bit is set, unless the number is zero
	exp  int32  // the magnitude is mant × 2^exp
	neg  bool
}

const (
	topBit = 1 << 63
	minExp = -16445 // the last place of a subnormal number
	infExp = 16321  // the smallest exponent that overflows
)

// Max returns the largest finite number.
func Max() Float { return Float{mant: 1<<64 - 1, exp: infExp - 1} }

func inf(neg bool) Float { return Float{mant: topBit, exp: infExp, neg: neg} }

// IsInf reports whether x is an infinity of either sign.
func (x Float) IsInf() bool { return x.exp == infExp }

// Neg returns -x.
func (x Float) Neg() Float {
	x.neg = !x.neg && x.mant != 0
	return x
}

// Cmp returns -1, 0 or 1 as x is less than, equal to or greater than y.
func (x Float) Cmp(y Float) int {
	switch {
	case x.neg && y.neg:
		return y.cmpAbs(x)
	case x.neg:
		return -1
	case y.neg:
		return 1
	}
	return x.cmpAbs(y)
}

func (x Float) cmpAbs(y Float) int {
	if x.mant == 0 || y.mant == 0 || x.exp == y.exp {
		return cmp.Compare(x.mant, y.mant)
	}
	return cmp.Compare(x.exp, y.exp)
}

// Add returns x + y, and whether that sum is finite. Where x87 gives NaN, for
// infinities of opposite signs, the sum is x.
func (x Float) Add(y Float) (sum Float, finite bool) {
	if x.cmpAbs(y) < 0 {
		x, y = y, x
	}
	if y.mant == 0 || x.IsInf() {
		return x, !x.IsInf()
	}
	// One bit of headroom takes the carry.
	a := uint128{x.mant, 0}.shr(1)
	b := uint128{y.mant, 0}.shrSticky(uint(x.exp-y.exp) + 1)
	var carry uint64
	if x.neg == y.neg {
		a.lo, carry = bits.Add64(a.lo, b.lo, 0)
		a.hi += b.hi + carry
	} else {
		a.lo, carry = bits.Sub64(a.lo, b.lo, 0)
		a.hi -= b.hi + carry
	}
	sum = round(x.neg, a, int(x.exp)-63)
	return sum, !sum.IsInf()
}

// round returns the Float nearest to ±m × 2^exp. A caller that has dropped
// non-zero bits sets m's lowest bit, and supplies at least 66 bits.
func round(neg bool, m uint128, exp int) Float {
	if m == (uint128{}) {
		return Float{}
	}
	shift := m.leadingZeros()
	m, exp = m.shl(shift), exp-int(shift)+64
	if exp < minExp {
		m, exp = m.shrSticky(uint(minExp-exp)), minExp
	}
	mant := m.hi
	if m.roundsUp() {
		mant++
		if mant == 0 {
			mant, exp = topBit, exp+1
		}
	}
	switch {
	case mant == 0:
		return Float{}
	case exp >= infExp:
		return inf(neg)
	}
	subnormal := bits.LeadingZeros64(mant)
	return Float{mant: mant << subnormal, exp: int32(exp - subnormal), neg: neg}
}

type uint128 struct{ hi, lo uint64 }

func (u uint128) leadingZeros() uint {
	if u.hi == 0 {
		return 64 + uint(bits.LeadingZeros64(u.lo))
	}
	return uint(bits.LeadingZeros64(u.hi))
}

func (u uint128) shl(n uint) uint128 {
	if n >= 64 {
		return uint128{u.lo << (n - 64), 0}
	}
	return uint128{u.hi<<n | u.lo>>(64-n), u.lo << n}
}

func (u uint128) shr(n uint) uint128 {
	if n >= 64 {
		return uint128{0, u.hi >> (n - 64)}
	}
	return uint128{u.hi >> n, u.lo>>n | u.hi<<(64-n)}
}

// shrSticky shifts right, and sets the lowest bit if a set bit was dropped.
func (u uint128) shrSticky(n uint) uint128 {
	r := u.shr(n)
	if r.shl(n) != u {
		r.lo |= 1
	}
	return r
}

// roundsUp reports whether the fixed-point number hi.lo rounds to hi+1.
func (u uint128) roundsUp() bool {
	return u.lo > topBit || u.lo == topBit && u.hi&1 == 1
}
