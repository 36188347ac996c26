package float80

import (
	"bytes"
	"math/big"
	"math/bits"
	"strconv"
)

// unit is one, counted in the last of the 17 decimal places that Redis prints.
const unit = 1e17

// Append appends x as Redis prints it: rounded to 17 decimal places, with no
// exponent and no trailing zeros.
func (x Float) Append(dst []byte) []byte {
	var whole, fraction uint64
	if x.exp <= 0 {
		whole, fraction = x.split()
		if whole == 0 && fraction == 0 {
			return append(dst, '0')
		}
	}
	if x.neg {
		dst = append(dst, '-')
	}
	switch {
	case x.IsInf():
		return append(dst, "inf"...)
	case x.exp > 0:
		n := new(big.Int).SetUint64(x.mant)
		return append(dst, n.Lsh(n, uint(x.exp)).String()...)
	}
	dst = strconv.AppendUint(dst, whole, 10)
	if fraction == 0 {
		return dst
	}
	// The added unit holds the fraction's leading zeros, and makes way for the point.
	point := len(dst)
	dst = strconv.AppendUint(dst, unit+fraction, 10)
	dst[point] = '.'
	return bytes.TrimRight(dst, "0")
}

// String returns what Append appends.
func (x Float) String() string { return string(x.Append(nil)) }

// split rounds x, which is below 2^64, to whole + fraction/unit.
func (x Float) split() (whole, fraction uint64) {
	fractionBits := uint(-x.exp)
	whole = x.mant >> fractionBits
	var scaled uint128
	scaled.hi, scaled.lo = bits.Mul64(x.mant-whole<<fractionBits, unit)
	if fractionBits < 64 {
		scaled = scaled.shl(64 - fractionBits)
	} else {
		scaled = scaled.shrSticky(fractionBits - 64)
	}
	fraction = scaled.hi
	if scaled.roundsUp() {
		fraction++
	}
	if fraction == unit {
		return whole + 1, 0
	}
	return whole, fraction
}
