package load

import (
	"math"
	"math/bits"
	"time"
)

// precision is the log of the number of buckets into which each power of two is divided.
const precision = 7

// A Histogram holds durations to within 1%, and the longest exactly.
type Histogram struct {
	Max time.Duration

	total   int
	buckets [(64 - precision) << precision]int
}

// Add records n occurrences of d, which must not be negative.
func (h *Histogram) Add(d time.Duration, n int) {
	shift := max(bits.Len64(uint64(d))-precision-1, 0)
	h.buckets[shift<<precision+int(d>>shift)] += n
	h.total += n
	h.Max = max(h.Max, d)
}

// Quantile returns a duration that the fraction q of those recorded do not exceed.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := int(math.Ceil(q * float64(h.total)))
	for bucket, n := range &h.buckets {
		rank -= n
		if rank <= 0 {
			shift := max(bucket>>precision-1, 0)
			return min(time.Duration(bucket-shift<<precision+1)<<shift-1, h.Max)
		}
	}
	return h.Max
}
