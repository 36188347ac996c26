package arena

import (
	"fmt"
	"slices"
	"unsafe"
)

// smallPages is how much of an arena is kept off huge pages, so that a server
// with little data stays small.
const smallPages = 4 << 20

// span is consecutive pages that hold blocks of one size.
type span struct {
	inUse             checkedBlocks //nolint:unused // by the checking build
	size              int
	start, free       Ref // free heads a list threaded through the freed blocks
	prev, next        *span
	live, capacity    int32
	pages             int32
	firstPageDistance int16 // on a later page of a span, the distance to its first
	class             uint8
}

type pageState uint8

const (
	pageAbsent pageState = iota // free, with no memory behind it
	pageIdle                    // free, but resident
	pageHeld
)

// chunk is one mapping. One that holds a single huge block has one span and
// no states.
type chunk struct {
	memory        []byte
	spans         []span
	states        []pageState
	free          int
	idle          int
	firstFreePage int // no page before this one is free
	split         bool
}

func (a *Arena) spanOf(ref Ref) *span {
	spans := a.chunks[ref>>chunkBits].spans
	page := int(ref % chunkSize / pageSize)
	if firstPageDistance := spans[page].firstPageDistance; firstPageDistance != 0 {
		page -= int(firstPageDistance)
	}
	return &spans[page]
}

// newSpan takes slabBytes of pages, for blocks of the given size.
func (a *Arena) newSpan(size, slabBytes int) *span {
	pages := (slabBytes + pageSize - 1) / pageSize
	var chunkIndex, first int
	if pages >= chunkPages/2 {
		chunkIndex = a.addChunk(&chunk{spans: make([]span, 1)}, pages*pageSize)
	} else {
		chunkIndex, first = a.takePages(pages)
	}
	a.heldPages += pages
	s := &a.chunks[chunkIndex].spans[first]
	*s = span{
		size:     size,
		start:    Ref(chunkIndex<<chunkBits + first<<pageBits),
		capacity: int32(pages * pageSize / size),
		pages:    int32(pages),
	}
	return s
}

// takePages claims the lowest run of n free pages, so that high chunks empty.
func (a *Arena) takePages(n int) (chunkIndex, first int) {
	first = -1
	for chunkIndex = 1; chunkIndex < len(a.chunks); chunkIndex++ {
		if c := a.chunks[chunkIndex]; c != nil && c.free >= n {
			if first = c.findRun(n); first >= 0 {
				break
			}
		}
	}
	if first < 0 {
		created := &chunk{spans: make([]span, chunkPages), states: make([]pageState, chunkPages), free: chunkPages}
		chunkIndex, first = a.addChunk(created, chunkSize), 0
	}
	c := a.chunks[chunkIndex]
	for i := range n {
		if c.states[first+i] == pageIdle {
			c.idle--
			a.idlePages--
		}
		c.states[first+i] = pageHeld
		c.spans[first+i].firstPageDistance = int16(i)
	}
	c.free -= n
	return chunkIndex, first
}

func (c *chunk) findRun(n int) int {
	for c.states[c.firstFreePage] == pageHeld {
		c.firstFreePage++
	}
	run := 0
	for page := c.firstFreePage; page < chunkPages; page++ {
		if c.states[page] == pageHeld {
			run = 0
		} else if run++; run == n {
			return page + 1 - n
		}
	}
	return -1
}

func (a *Arena) addChunk(c *chunk, size int) int {
	chunkIndex := 1 + slices.Index(a.chunks[1:], nil)
	if chunkIndex == 0 {
		chunkIndex = len(a.chunks)
		if chunkIndex == 1<<(RefBits-chunkBits) {
			panic("arena: out of memory: no chunk numbers are left")
		}
		a.chunks, a.bases = append(a.chunks, nil), append(a.bases, nil)
	}
	var err error
	if c.memory, err = mapMemory(size); err != nil {
		panic(fmt.Sprintf("arena: out of memory: mapping %d bytes: %v", size, err))
	}
	// Huge pages spare most TLB misses on random keys, and there is no fork to
	// make them costly.
	if a.NoHugePages {
		preferHugePages(c.memory, false)
	} else if chunkIndex > 1 {
		preferHugePages(c.memory, true)
	} else if size > smallPages {
		preferHugePages(c.memory[smallPages:], true)
	}
	a.chunks[chunkIndex], a.bases[chunkIndex] = c, unsafe.Pointer(&c.memory[0])
	return chunkIndex
}

func (a *Arena) dropChunk(chunkIndex int) {
	a.idlePages -= a.chunks[chunkIndex].idle
	unmapMemory(a.chunks[chunkIndex].memory)
	a.chunks[chunkIndex], a.bases[chunkIndex] = nil, nil
}

func (a *Arena) freeSpan(s *span) {
	chunkIndex, first, pages := int(s.start>>chunkBits), int(s.start%chunkSize/pageSize), int(s.pages)
	*s = span{}
	a.heldPages -= pages
	c := a.chunks[chunkIndex]
	if c.states == nil {
		a.dropChunk(chunkIndex)
		return
	}
	for page := first; page < first+pages; page++ {
		c.states[page] = pageIdle
	}
	c.firstFreePage = min(c.firstFreePage, first)
	c.free += pages
	c.idle += pages
	a.idlePages += pages
}

// Trim gives some free pages back to the system, in well under a millisecond,
// and reports whether more than keep bytes of them remain.
func (a *Arena) Trim(keep int) (more bool) {
	const step = 2 << 20 / pageSize
	for i := range a.classes {
		if s := a.classes[i].open; s != nil && s.live == 0 && (keep == 0 || s.pages > 1) {
			a.closeSlab(s)
		}
	}
	for chunkIndex := len(a.chunks) - 1; chunkIndex > 0 && a.idlePages*pageSize > keep; chunkIndex-- {
		if c := a.chunks[chunkIndex]; c != nil && c.idle > 0 {
			a.idlePages -= c.releaseIdle(step)
			if c.free == chunkPages && c.idle == 0 {
				a.dropChunk(chunkIndex)
			}
			break
		}
	}
	return a.idlePages*pageSize > keep
}

// releaseIdle gives back up to limit idle pages, highest first.
func (c *chunk) releaseIdle(limit int) (released int) {
	if !c.split {
		// Otherwise the kernel would fill the holes again to make huge pages.
		preferHugePages(c.memory, false)
		c.split = true
	}
	for end := chunkPages; end > 0 && released < limit; end-- {
		start := end
		for ; start > 0 && c.states[start-1] == pageIdle && released < limit; released++ {
			start--
			c.states[start] = pageAbsent
		}
		if start < end {
			releaseMemory(c.memory[start*pageSize : end*pageSize])
			end = start
		}
	}
	c.idle -= released
	return released
}

// Close unmaps everything. The arena is empty afterwards.
func (a *Arena) Close() {
	for chunkIndex, c := range a.chunks {
		if c != nil {
			a.dropChunk(chunkIndex)
		}
	}
	*a = *New()
}
