package probabilistic

import (
	"math"
	"math/bits"
)

// Redis sizes filters with these approximations of ln 2 and its square. Exact values
// would give one hash fewer for error rates that are powers of two.
const (
	approximateLn2        = 0.693147180559945
	approximateLn2Squared = 0.480453013918201
)

// planSubfilter returns the dimensions of an empty sub-filter for capacity items at
// errorRate, or an error if it would end past maxFilterSize.
func planSubfilter(capacity uint64, errorRate float64, flags bloomFlags, offset int) (subfilter, error) {
	if errorRate == 0 {
		return subfilter{}, errErrorRateUnderflow
	}
	s := subfilter{offset: offset, capacity: capacity, errorRate: errorRate, bitsPerItem: -computeLog(errorRate) / approximateLn2Squared}
	s.hashCount = uint64(computeHashCount(s.bitsPerItem))
	bitCount := float64(float64(capacity) * s.bitsPerItem) // The conversion prevents a fused multiply-add below.
	if flags&flagExactSize == 0 {
		_, exponent := math.Frexp(bitCount)
		rounded := math.Ldexp(1, exponent)
		s.capacity += uint64(math.Trunc(rounded-bitCount) / s.bitsPerItem)
		s.maskWidth, bitCount = uint64(exponent), rounded
	}
	bitCount = math.Ceil(math.Trunc(bitCount)/64) * 64
	if bitCount/8 > float64(maxFilterSize-offset) {
		return subfilter{}, errFilterTooLarge
	}
	s.bitCount = uint64(bitCount)
	return s, nil
}

func computeHashCount(bitsPerItem float64) float64 { return math.Ceil(approximateLn2 * bitsPerItem) }

// computeLog returns the natural logarithm of x, for 0 < x <= 0.5. It rounds a result
// of about 62 bits once, so it nearly always equals the C library's. Unlike math.Log
// it is the same on every architecture, which a replay of the journal depends on.
func computeLog(x float64) float64 {
	const ln2Low = math.Ln2 - 0x1.62e42fefa39efp-1 // the rounding error of float64(math.Ln2)
	fraction, exponent := math.Frexp(x)
	// Squaring a mantissa in [1, 2) doubles its binary logarithm, and shifts one bit out.
	mantissa, log2Fraction := uint64(fraction*(1<<53))<<11, uint64(0)
	for range 64 {
		high, low := bits.Mul64(mantissa, mantissa)
		log2Fraction = log2Fraction<<1 | high>>63
		mantissa = high
		if high>>63 == 0 {
			mantissa = high<<1 | low>>63
		}
	}
	high := float64(exponent-1) + math.Ldexp(float64(log2Fraction>>32), -32)
	low := math.Ldexp(float64(uint32(log2Fraction)), -64)
	return math.FMA(high, math.Ln2, math.FMA(high, ln2Low, low*math.Ln2))
}
