// Package arena allocates memory outside the Go heap, where the collector
// neither scans nor doubles it. It accounts for every byte, moves blocks on
// request to undo fragmentation, and gives free pages back to the system.
//
// Memory is mapped in chunks, which are divided into 64 KB pages. A block of up to
// 256 KB shares a slab of pages with others of its size class; a larger one is
// a run of pages; one of half a chunk or more is a mapping of its own.
//
// An Arena is not safe for concurrent use. Blocks must hold no Go pointer, and
// a slice of one is valid only until the block is freed. Under the race
// detector, or the build tag arenacheck, chunks come from the Go heap, freed
// memory is poisoned, and misuse panics.
package arena

import (
	"math/bits"
	"unsafe"
)

// Ref names a block: a chunk number and an offset, in RefBits bits. The zero
// Ref names none.
type Ref uint64

// RefBits is the width of a Ref, which bounds an arena to 1 TB.
const RefBits = 40

const (
	pageBits   = 16
	pageSize   = 1 << pageBits
	chunkSize  = 1 << chunkBits
	chunkPages = chunkSize / pageSize

	minBlock   = 8
	maxSlabbed = 256 << 10
	classCount = 25 + 16 + 16 + 13*8
)

// Arena is a set of blocks. Close releases them all.
type Arena struct {
	bases   []unsafe.Pointer // by chunk number
	chunks  []*chunk
	classes [classCount]class
	pins    *pinTable

	// NoHugePages keeps later mappings out of transparent huge pages.
	NoHugePages bool

	used      int // capacity of live blocks, plus charges
	charged   int
	retained  int // capacity of blocks that only a snapshot or a reply still holds
	heldPages int // pages in slabs, runs and mappings
	idlePages int // free pages that have not been returned to the OS
}

// class is the slabs of one block size that have free blocks.
type class struct {
	open           *span // the one that last gained a free block, which is filled first
	last           *span
	freeBlockCount int // free blocks in them
}

// New returns an empty arena, which maps nothing until it is used.
func New() *Arena {
	return &Arena{bases: make([]unsafe.Pointer, 1), chunks: make([]*chunk, 1), pins: &pinTable{blocks: map[Ref]pinState{}}}
}

// classOf rounds n up to a block size: exactly up to 32, in steps of 2 to 64, of
// 4 to 128, and then of an eighth of the power of two below. From 32 to 128 KB the
// steps are half that: huge pages make even the unused end of a block resident.
func classOf(n int) (index, size int) {
	switch {
	case n <= 32:
		size = max(n, minBlock)
		return size - minBlock, size
	case n <= 64:
		size = (n + 1) &^ 1
		return 24 + (size-32)/2, size
	case n <= 128:
		size = (n + 3) &^ 3
		return 40 + (size-64)/4, size
	}
	shift := bits.Len(uint(n-1)) - 4
	index = 56 + (shift-4)*8 - 8
	switch {
	case n > 128<<10:
		index += 16
	case n > 32<<10:
		shift--
		index += (shift-11)*8 - 8
	}
	steps := (n-1)>>shift + 1
	return index + steps, steps << shift
}

// slabSize returns the bytes of a slab of a class: a page or 8 blocks, or for the finer
// classes the number of pages, up to 1 MB, that wastes least.
func slabSize(size int) int {
	if size <= 32<<10 || 8*size%pageSize == 0 {
		return max(pageSize, 8*size)
	}
	const maxBytes = 1 << 20
	best := maxBytes
	for slabBytes := maxBytes - pageSize; slabBytes >= 4*size; slabBytes -= pageSize {
		if slabBytes%size*best <= best%size*slabBytes {
			best = slabBytes
		}
	}
	return best
}

// CapacityFor returns the capacity that Alloc(n) gives.
func CapacityFor(n int) int {
	if n > maxSlabbed {
		return (n + pageSize - 1) &^ (pageSize - 1)
	}
	_, size := classOf(n)
	return size
}

// Alloc returns a block of at least n bytes, with undefined contents. A block
// is aligned to the largest power of two, up to a page, that divides its
// capacity. Alloc panics if the system refuses more memory.
func (a *Arena) Alloc(n int) Ref {
	if n > maxSlabbed {
		s := a.newSpan(CapacityFor(n), CapacityFor(n))
		s.live = 1
		a.used += s.size
		return s.start
	}
	index, size := classOf(n)
	c := &a.classes[index]
	if c.open == nil {
		s := a.newSpan(size, slabSize(size))
		s.class = uint8(index)
		c.freeBlockCount += int(s.capacity)
		c.push(s)
	}
	s := c.open
	ref := s.free
	if ref != 0 {
		s.free = *View[Ref](a, ref)
	} else {
		// With no freed block, the live ones are exactly the first ones.
		ref = s.start + Ref(int(s.live)*size)
	}
	if checking {
		a.checkAlloc(s, ref)
	}
	s.live++
	if s.live == s.capacity {
		c.remove(s)
	}
	c.freeBlockCount--
	a.used += size
	return ref
}

// Grow raises a block's capacity to at least n bytes without copying it, and
// reports whether it could: only a mapping of its own can, and not on every
// system. If so the Ref stays valid, and slices of the block do not.
func (a *Arena) Grow(ref Ref, n int) bool {
	c, size := a.chunks[ref>>chunkBits], CapacityFor(n)
	if c.states != nil || size <= len(c.memory) || a.Pinned(ref) {
		return false
	}
	memory, ok := growMemory(c.memory, size)
	if !ok {
		return false
	}
	s := &c.spans[0]
	a.used += size - s.size
	a.heldPages += (size - s.size) / pageSize
	s.size, s.pages = size, int32(size/pageSize)
	c.memory, a.bases[ref>>chunkBits] = memory, unsafe.Pointer(&memory[0])
	return true
}

// Free releases a block. A pinned one stops counting as used at once, but keeps its bytes
// until it is unpinned.
func (a *Arena) Free(ref Ref) {
	s := a.spanOf(ref)
	if s.size >= MinPinSize && a.Pinned(ref) {
		a.Retain(ref)
		a.pins.blocks[ref] = pinState{a.pins.blocks[ref].pinCount, true}
		return
	}
	a.used -= s.size
	if checking {
		a.checkFree(s, ref)
	}
	if s.size > maxSlabbed {
		a.freeSpan(s)
		return
	}
	c := &a.classes[s.class]
	if s.live == s.capacity {
		c.push(s)
	}
	*View[Ref](a, ref), s.free = s.free, ref
	s.live--
	c.freeBlockCount++
	// A class keeps its last open slab, so that one key does not allocate a slab each time.
	if s.live == 0 && c.freeBlockCount > int(s.capacity) {
		a.closeSlab(s)
	}
}

// Retain stops counting a block as used: its key has dropped it, and only a snapshot
// or a reply still reads it. FreeRetained releases it.
func (a *Arena) Retain(ref Ref) {
	size := a.Cap(ref)
	a.used -= size
	a.retained += size
}

// FreeRetained releases a block that was passed to Retain.
func (a *Arena) FreeRetained(ref Ref) {
	size := a.Cap(ref)
	a.used += size
	a.retained -= size
	a.Free(ref)
}

// Retained returns the capacity of the blocks between Retain and FreeRetained.
func (a *Arena) Retained() int { return a.retained }

func (a *Arena) closeSlab(s *span) {
	c := &a.classes[s.class]
	c.remove(s)
	c.freeBlockCount -= int(s.capacity)
	a.freeSpan(s)
}

// Cap returns a block's capacity.
func (a *Arena) Cap(ref Ref) int { return a.spanOf(ref).size }

func (a *Arena) pointer(ref Ref) unsafe.Pointer {
	return unsafe.Add(a.bases[ref>>chunkBits], ref%chunkSize)
}

// Bytes returns the first n bytes of a block.
func (a *Arena) Bytes(ref Ref, n int) []byte { return a.At(ref, 0, n) }

// At returns n bytes of a block from offset on. They must lie within it.
func (a *Arena) At(ref Ref, offset, n int) []byte {
	if checking {
		a.checkAccess(ref, offset, n)
		if n == 0 {
			return []byte{}
		}
	}
	// Reslicing an array costs less than the checks of unsafe.Slice.
	return (*[window]byte)(unsafe.Add(a.pointer(ref), offset))[:n:n]
}

// From returns the bytes of a block from offset on, for a caller that learns
// their length from them. Only the checking build ends them with the block.
func (a *Arena) From(ref Ref, offset int) []byte {
	if checking {
		return a.At(ref, offset, a.Cap(ref)-offset)
	}
	return a.At(ref, offset, window)
}

// window is larger than any block.
const window = 1 << RefBits

// View returns a block as a T, which must hold no Go pointer and must fit it.
func View[T any](a *Arena, ref Ref) *T { return (*T)(a.pointer(ref)) }

// Slice returns a block as n values of T, on the terms of View.
func Slice[T any](a *Arena, ref Ref, n int) []T { return unsafe.Slice(View[T](a, ref), n) }

// Prefetch asks the processor to load the 64 bytes of a block from offset on.
func (a *Arena) Prefetch(ref Ref, offset int) {
	prefetch(uintptr(a.pointer(ref))+uintptr(offset), 63)
}

// PrefetchRest asks the processor to load a block beyond its first 64 bytes, up to
// where the hardware prefetcher takes over.
func (a *Arena) PrefetchRest(ref Ref) {
	const maxBytes = 640
	start, size := uintptr(a.pointer(ref)), uintptr(min(a.Cap(ref), maxBytes))
	for line := (start+63)&^63 + 64; line < start+size; line += 128 {
		prefetch(line, 64)
	}
}

// PrefetchLine asks the processor to load the cache line that p points into.
func PrefetchLine[T any](p *T) { prefetch(uintptr(unsafe.Pointer(p)), 0) }

// PrefetchPair is PrefetchLine for that line and the next.
func PrefetchPair[T any](p *T) { prefetch(uintptr(unsafe.Pointer(p)), 64) }

// Charge counts n bytes that the data holds on the Go heap; a negative n
// uncounts them.
func (a *Arena) Charge(n int) {
	a.used += n
	a.charged += n
}

// Used returns the capacity of all live blocks, plus the charges.
func (a *Arena) Used() int { return a.used }

// Held returns Used plus the free blocks in slabs, which Move can reclaim. It
// excludes Retained.
func (a *Arena) Held() int { return a.heldPages*pageSize + a.charged - a.retained }

// Resident returns Held plus the free pages, which Trim can reclaim.
func (a *Arena) Resident() int { return a.Held() + a.idlePages*pageSize }

func (c *class) push(s *span) {
	if s.prev, s.next = nil, c.open; s.next != nil {
		s.next.prev = s
	} else {
		c.last = s
	}
	c.open = s
}

func (c *class) remove(s *span) {
	if s.prev != nil {
		s.prev.next = s.next
	} else {
		c.open = s.next
	}
	if s.next != nil {
		s.next.prev = s.prev
	} else {
		c.last = s.prev
	}
}
