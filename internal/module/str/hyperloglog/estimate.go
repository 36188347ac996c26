package hyperloglog

// This is the improved estimator of Otmar Ertl, "New cardinality estimation
// algorithms for HyperLogLog sketches" (2017). Products are converted before they
// are added, which keeps a compiler from fusing the two, so that every processor
// gives the same estimate.

import "math"

// histogram counts the registers of each rank.
type histogram [64]int

func (h *histogram) estimate() int64 {
	const m, alpha = registers, 1 / (2 * math.Ln2)
	z := float64(m * tau(float64(m-h[rankBits+1])/m))
	for rank := rankBits; rank >= 1; rank-- {
		z = float64((z + float64(h[rank])) / 2)
	}
	z += float64(m * sigma(float64(h[0])/m))
	if n := math.Round(alpha * m * m / z); n < math.MaxInt64 {
		return int64(n)
	}
	return math.MinInt64 // as Redis replies; only a forged sketch gets here
}

// sigma corrects for the registers that are still zero, given their fraction.
func sigma(x float64) float64 {
	if x == 1 {
		return math.Inf(1)
	}
	for y, z := 1.0, x; ; y += y {
		x *= x
		last := z
		z += float64(x * y)
		if z == last {
			return z
		}
	}
}

// tau corrects for the registers that are full, given the fraction of the others.
func tau(x float64) float64 {
	if x == 0 || x == 1 {
		return 0
	}
	for y, z := 0.5, 1-x; ; y /= 2 {
		x = math.Sqrt(x)
		last := z
		z -= float64((1 - x) * (1 - x) * y)
		if z == last {
			return z / 3
		}
	}
}
