// Package buffer recycles the memory that requests, replies and journal entries pass
// through. A recycled buffer needs no zeroing and no page faults, and is often still in
// the cache. Buffers that nobody takes again are left to the collector.
//
// Under the race detector, or the build tag arenacheck, misuse of a pooled buffer or of
// a pin panics.
package buffer

import (
	"math/bits"
	"slices"
	"sync"
	"weak"
)

const (
	minSizeBits = 11
	// maxSmallSize is the capacity of the largest size class.
	maxSmallSize = 1 << (minSizeBits + len(pools) - 1)
)

// ChunkSize is the size of the buffers in which long sequences are held, so that they grow
// without being copied and can reuse each other's memory.
const ChunkSize = 256 << 10

// pools holds small buffers by the power of two that their capacity reaches, so that a
// small request never keeps a large buffer alive. A pool holds pointers, and boxes keeps
// the empty ones.
var (
	pools [12]sync.Pool
	boxes = sync.Pool{New: func() any { return new([]byte) }}
)

// large holds the other buffers until the next collection. A sync.Pool would keep one per
// processor out of the others' reach, and count them as live for a further cycle.
var large struct {
	sync.Mutex
	buffers []largeBuffer // the most recent last
}

const maxLargeCount = 256

// largeBuffer repeats the capacity, since loading a weak pointer can keep its target alive.
type largeBuffer struct {
	capacity int
	pointer  weak.Pointer[[]byte]
}

// Get returns an empty buffer with capacity for n bytes, and for at least 2 KB.
func Get(n int) []byte {
	if n > maxSmallSize {
		return getLarge(n)
	}
	class := bits.Len(uint(max(n, 1)-1) >> minSizeBits)
	box, ok := pools[class].Get().(*[]byte)
	if !ok {
		return make([]byte, 0, 1<<(minSizeBits+class))
	}
	b := *box
	*box = nil
	boxes.Put(box)
	checkGet(b)
	return b
}

func getLarge(n int) []byte {
	large.Lock()
	for i, candidate := range slices.Backward(large.buffers) {
		if n > candidate.capacity || n < candidate.capacity/2 {
			continue
		}
		large.buffers = slices.Delete(large.buffers, i, i+1)
		if b := candidate.pointer.Value(); b != nil {
			large.Unlock()
			checkGet(*b)
			return *b
		}
	}
	large.Unlock()
	step := 1 << (bits.Len(uint(n)) - 4) // Rounding up lets it serve a slightly larger request.
	return make([]byte, 0, (n+step-1)/step*step)
}

// Put recycles b, which nothing may refer to any longer. It need not have come from Get.
func Put(b []byte) {
	if cap(b) < 1<<minSizeBits {
		return
	}
	checkPut(b)
	if cap(b) > maxSmallSize {
		putLarge(b[:0])
		return
	}
	box := boxes.Get().(*[]byte)
	*box = b[:0]
	pools[bits.Len(uint(cap(b))>>minSizeBits)-1].Put(box)
}

func putLarge(b []byte) {
	large.Lock()
	defer large.Unlock()
	if len(large.buffers) == maxLargeCount {
		large.buffers = slices.Delete(large.buffers, 0, 1)
	}
	large.buffers = append(large.buffers, largeBuffer{cap(b), weak.Make(&b)})
}

// Grow returns b's bytes in a buffer with capacity for n more. If that is another
// buffer, it recycles b.
func Grow(b []byte, n int) []byte {
	if cap(b)-len(b) >= n {
		return b
	}
	defer Put(b)
	return Larger(b, n)
}

// Larger returns a copy of b with capacity for n more bytes, and does not recycle b.
// Doubling amortizes the copies of a buffer that grows in small steps.
func Larger(b []byte, n int) []byte { return append(Get(len(b)+max(n, len(b))), b...) }

// Append is append that uses Grow.
func Append(b, data []byte) []byte { return append(Grow(b, len(data)), data...) }

// NextCapacity returns the capacity for a buffer that needs size bytes now, and totalSize
// according to an untrusted length prefix. It is at most about four times size. Growing in these
// steps moves a third of the data, and the last buffer fits exactly.
func NextCapacity(size, totalSize int) int {
	for totalSize/4 >= size {
		totalSize /= 4
	}
	return totalSize
}
