package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/redstart-db/redstart/internal/server"
)

// ballast is never touched, so it takes no memory; but the collector counts it, and
// runs only after that many bytes of garbage. With the data outside the heap it would
// otherwise run every few milliseconds under commands that allocate.
var ballast = make([]byte, 16<<20)

// releaseMemoryWhenIdle returns the buffers of a traffic burst to the OS once it is over.
// Go's collector runs only when more is allocated, which in an idle server may be
// minutes later. This concerns the whole process, so the library does not do it.
func releaseMemoryWhenIdle(s *server.Server) {
	const (
		period            = 250 * time.Millisecond
		minAllocatedBytes = 512 << 10 // bytes allocated since the last release
	)
	defer runtime.KeepAlive(ballast)
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(allocated)
	for allocatedAtRelease, wait := allocated[0].Value.Uint64(), period; ; {
		select {
		case <-s.Done():
			return
		case <-time.After(wait):
		}
		wait = period
		if !s.Engine.Quiet() {
			continue
		}
		metrics.Read(allocated)
		if allocated[0].Value.Uint64()-allocatedAtRelease > minAllocatedBytes {
			start := time.Now()
			runtime.GC() // pooled buffers outlive one collection
			debug.FreeOSMemory()
			allocatedAtRelease, wait = allocated[0].Value.Uint64(), max(period, 200*time.Since(start))
		}
	}
}
