package main

import "testing"

func TestOnlyPointerFreeBuffersLowerTheGCPercent(t *testing.T) {
	for _, c := range []struct {
		liveMB, scannableMB uint64
		expected            int
	}{{0, 0, 100}, {30, 2, 100}, {500, 480, 100}, {120, 0, 40}, {4000, 2, 10}} {
		if percent := computeGCPercent(c.liveMB<<20, c.scannableMB<<20); percent != c.expected {
			t.Errorf("live = %d MB, scannable = %d MB: percent = %d, expected %d", c.liveMB, c.scannableMB, percent, c.expected)
		}
	}
}
