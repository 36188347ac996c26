package stats

import "time"

// rateWindow is how many readings a Rate spans.
const rateWindow = 16

// Rate measures how fast a counter grows, over its latest readings. The zero
// value has none.
type Rate struct {
	readings     [rateWindow + 1]struct{ count, base int64 }
	readingCount int
}

// Observe takes a reading of the counter and of what it is measured against:
// the time, or another counter.
func (r *Rate) Observe(count, base int64) {
	slot := &r.readings[r.readingCount%len(r.readings)]
	slot.count, slot.base = count, base
	r.readingCount++
}

// Ratio returns the counter's growth for each unit of the base.
func (r *Rate) Ratio() float64 {
	if r.readingCount == 0 {
		return 0
	}
	newest := r.readings[(r.readingCount-1)%len(r.readings)]
	oldest := r.readings[max(r.readingCount-len(r.readings), 0)%len(r.readings)]
	if newest.base <= oldest.base {
		return 0
	}
	return float64(newest.count-oldest.count) / float64(newest.base-oldest.base)
}

// PerSecond is Ratio for a base in nanoseconds.
func (r *Rate) PerSecond() float64 { return r.Ratio() * float64(time.Second) }
