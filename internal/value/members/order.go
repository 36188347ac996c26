package members

import (
	"math"
	"math/bits"
	"slices"
)

// SortKeyOf maps scores to numbers in the same order, with both zeros as one.
func SortKeyOf(score float64) uint64 {
	const sign = 1 << 63
	b := math.Float64bits(score)
	if b >= sign {
		return -b
	}
	return b | sign
}

// SortIndexes takes a sort key for each element, and replaces the keys with the elements'
// indexes in the order of compare, which a lower key must imply. Sorting plain numbers is
// several times faster than sorting by a function, which is then called only for ties.
func SortIndexes(keys []uint64, compare func(i, j uint64) int) {
	mask := uint64(1)<<bits.Len(uint(len(keys))) - 1
	for i := range keys {
		keys[i] = keys[i]&^mask | uint64(i)
	}
	slices.Sort(keys)
	for start, end := 0, 0; start < len(keys); start = end {
		for high := keys[start] &^ mask; end < len(keys) && keys[end]&^mask == high; end++ {
			keys[end] &= mask
		}
		if end-start > 1 {
			slices.SortFunc(keys[start:end], compare)
		}
	}
}
