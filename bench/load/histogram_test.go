package load

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestQuantilesAreNeverLowAndAtMostOnePercentHigh(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var h Histogram
	var all []time.Duration
	for range 5000 {
		d, n := time.Duration(rng.Int64()>>rng.IntN(63)), 1+rng.IntN(4)
		h.Add(d, n)
		all = append(all, slices.Repeat([]time.Duration{d}, n)...)
	}
	slices.Sort(all)
	for thousandths := 1; thousandths <= 1000; thousandths++ {
		q := float64(thousandths) / 1000
		exact := all[int(math.Ceil(q*float64(len(all))))-1]
		if got := h.Quantile(q); got < exact || got-exact > exact/100 {
			t.Fatalf("quantile %v is %d, exactly %d", q, got, exact)
		}
	}
	if expected := all[len(all)-1]; h.Max != expected || h.Quantile(1) != expected {
		t.Errorf("the longest is %d or %d, expected %d", h.Max, h.Quantile(1), expected)
	}
}
