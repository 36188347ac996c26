package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector sets GOGC again after every collection. By default Go lets the heap
// double between collections, to amortize scanning it. A large heap here is mostly
// request, reply and journal buffers, which hold no pointers and cost nothing to
// scan, so they get only a small headroom. percent is the value in effect.
func paceCollector(percent int) {
	runtime.AddCleanup(new([32]byte), func(current int) {
		samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
		metrics.Read(samples)
		next := computeGCPercent(samples[0].Value.Uint64(), samples[1].Value.Uint64())
		if next != current {
			debug.SetGCPercent(next)
		}
		paceCollector(next)
	}, percent)
}

// computeGCPercent returns a GOGC, in steps of 10, under which the scannable bytes and
// a fixed base may double, and the other live bytes may grow by an eighth.
func computeGCPercent(liveBytes, scannableBytes uint64) int {
	const baseBytes = 40 << 20 // the ballast and the headroom of scripts
	doubled := baseBytes + scannableBytes
	if liveBytes <= doubled {
		return 100
	}
	return int(10*(doubled+(liveBytes-doubled)/8)/liveBytes) * 10
}
