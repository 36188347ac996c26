// Package stats owns the records that an operator reads to diagnose a server:
// latency histograms, the slow log, latency events, rates, the heaviest keys
// and the process's resource usage.
//
// Every record has a bounded size. Nothing here locks or reads the clock: the
// caller runs one operation at a time and passes the time in.
package stats

import (
	"iter"
	"math"
	"math/bits"
	"time"
)

const (
	// Each power of two is split into 2^subBits buckets, so a reported value
	// is at most 1/2^subBits above the true one.
	subBits = 4
	// Durations from 2^rangeBits ns, which is 69 s, share the last bucket.
	rangeBits = 36
)

// Histogram counts durations. The zero value is empty.
type Histogram struct {
	counts [(rangeBits - subBits + 1) << subBits]int64
}

// Record counts n occurrences of d.
func (h *Histogram) Record(d time.Duration, n int64) {
	ns := uint64(min(max(d, 0), 1<<rangeBits-1))
	shift := bits.Len64(ns >> (subBits + 1))
	h.counts[shift<<subBits+int(ns>>shift)] += n
}

// upperBound returns the longest duration that falls in a bucket.
func upperBound(bucket int) time.Duration {
	shift := max(bucket>>subBits-1, 0)
	return time.Duration(bucket-shift<<subBits+1)<<shift - 1
}

// Count returns how many durations were recorded.
func (h *Histogram) Count() int64 {
	var total int64
	for _, n := range h.counts {
		total += n
	}
	return total
}

// Merge adds the durations of another histogram.
func (h *Histogram) Merge(other *Histogram) {
	for bucket, n := range other.counts {
		h.counts[bucket] += n
	}
}

// Buckets yields the longest duration and the count of each bucket that has any.
func (h *Histogram) Buckets(yield func(time.Duration, int64) bool) {
	for bucket, n := range h.counts {
		if n > 0 && !yield(upperBound(bucket), n) {
			return
		}
	}
}

// Percentile returns a duration that p percent of those recorded do not exceed.
func (h *Histogram) Percentile(p float64) time.Duration {
	rank := max(int64(math.Round(p/100*float64(h.Count()))), 1)
	for bucket, n := range h.counts {
		rank -= n
		if rank <= 0 {
			return upperBound(bucket)
		}
	}
	return 0
}

// Cumulative yields bounds that double from 1,024 ns, each with the number of
// durations below it. It skips a bound that adds none.
func (h *Histogram) Cumulative() iter.Seq2[time.Duration, int64] {
	return func(yield func(time.Duration, int64) bool) {
		var total, reported int64
		bound := time.Duration(1024)
		for bucket, n := range h.counts {
			total += n
			if upperBound(bucket)+1 < bound {
				continue
			}
			if total > reported && !yield(bound, total) {
				return
			}
			reported, bound = total, bound*2
		}
	}
}
