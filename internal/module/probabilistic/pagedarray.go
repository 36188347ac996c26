package probabilistic

import (
	"iter"
	"slices"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

const (
	pageSize = 32 << 10
	refSize  = 8
	// maxLoggedBits keeps the undo log of a page to an eighth of its size.
	maxLoggedBits = pageSize / 8 / 4
)

// zeroPage is the content of an unallocated page. It is never written.
var zeroPage [pageSize]byte

// pagedArray is a growable, zero-initialized byte array in arena pages of pageSize
// bytes; only the last may be shorter. A page is allocated by its first write, so
// growing takes no time per byte. Until then the arena is charged for it, so the
// whole array counts against maxmemory from the start.
type pagedArray struct {
	arena    *arena.Arena
	pages    []arena.Ref // zero for an unallocated page
	size     int
	snapshot *arraySnapshot // nil unless one is in progress
}

// arraySnapshot is a pagedArray as it was at one instant. It shares the array's
// pages. The array copies a shared page before writing to it, and transfers it to
// the snapshot instead of freeing it.
//
// setBit writes in place instead, and logs the bit. A filter's bits are spread evenly, so
// a few thousand items would otherwise copy every page of a filter of hundreds of megabytes.
type arraySnapshot struct {
	pages     []arena.Ref
	size      int
	nextIndex int // pages below it have been read, and are no longer shared
	// undoLogs has, by page index, the bits that were set in the block after that instant.
	undoLogs map[int][]uint32
	scratch  []byte // a page with those bits cleared
}

// pageLength returns the length of page index in an array of size bytes.
func pageLength(size, index int) int { return min(pageSize, size-index*pageSize) }

// arrayMemory returns the bytes that an array of size bytes is accounted for.
func arrayMemory(size int) int {
	memory := size / pageSize * (pageSize + refSize)
	if tailLength := size % pageSize; tailLength > 0 {
		memory += arena.CapacityFor(tailLength) + refSize
	}
	return memory
}

// grow appends byteCount zero bytes.
func (a *pagedArray) grow(byteCount int) {
	oldSize := a.size
	a.size += byteCount
	a.arena.Charge(arrayMemory(a.size) - arrayMemory(oldSize))
	pages := make([]arena.Ref, (a.size+pageSize-1)/pageSize)
	copy(pages, a.pages)
	a.pages = pages
	if tail := oldSize / pageSize; oldSize%pageSize > 0 && a.pages[tail] != 0 {
		a.reallocatePage(tail, oldSize%pageSize)
	}
}

// reallocatePage gives page index a new block, with the first keptLength bytes of
// the old one and then zeros.
func (a *pagedArray) reallocatePage(index, keptLength int) {
	length := pageLength(a.size, index)
	ref := a.arena.Alloc(length)
	a.arena.Charge(-a.arena.Cap(ref))
	page := a.arena.Bytes(ref, length)
	clear(page[copy(page, a.readBlock(a.pages[index], keptLength)):])
	a.releasePage(index)
	a.pages[index] = ref
}

// releasePage makes page index unallocated.
func (a *pagedArray) releasePage(index int) {
	ref := a.pages[index]
	if ref == 0 {
		return
	}
	a.arena.Charge(a.arena.Cap(ref))
	if a.isShared(index) {
		a.arena.Retain(ref)
	} else {
		a.arena.Free(ref)
	}
	a.pages[index] = 0
}

func (a *pagedArray) isShared(index int) bool {
	s := a.snapshot
	return s != nil && s.nextIndex <= index && index < len(s.pages) && s.pages[index] == a.pages[index]
}

func (a *pagedArray) readBlock(ref arena.Ref, length int) []byte {
	if ref == 0 {
		return zeroPage[:length]
	}
	return a.arena.Bytes(ref, length)
}

// preparePage returns the block of page index, which may then be written to.
func (a *pagedArray) preparePage(index int) arena.Ref {
	if a.pages[index] == 0 || a.isShared(index) {
		a.reallocatePage(index, pageLength(a.size, index))
	}
	return a.pages[index]
}

// hasBit reports whether a bit is set. Bit 0 is the lowest bit of byte 0.
func (a *pagedArray) hasBit(bit uint64) bool {
	ref := a.pages[bit/8/pageSize]
	return ref != 0 && a.arena.At(ref, int(bit/8%pageSize), 1)[0]&(1<<(bit%8)) != 0
}

func (a *pagedArray) setBit(bit uint64) {
	index := int(bit / 8 / pageSize)
	ref := a.pages[index]
	if ref == 0 || a.isShared(index) && !a.hasBit(bit) && !a.snapshot.logBit(index, uint32(bit%(8*pageSize))) {
		ref = a.preparePage(index)
	}
	a.arena.At(ref, int(bit/8%pageSize), 1)[0] |= 1 << (bit % 8)
}

// logBit adds a bit to the undo log of page index, or reports false if that is full.
func (s *arraySnapshot) logBit(index int, bit uint32) bool {
	log := s.undoLogs[index]
	if len(log) == maxLoggedBits {
		return false
	}
	s.undoLogs[index] = append(log, bit)
	return true
}

// undoWrites returns the content that block, of page index, had when the snapshot started.
func (s *arraySnapshot) undoWrites(index int, block []byte) []byte {
	log := s.undoLogs[index]
	if log == nil {
		return block
	}
	delete(s.undoLogs, index)
	s.scratch = append(s.scratch[:0], block...)
	for _, bit := range log {
		s.scratch[bit/8] &^= 1 << (bit % 8)
	}
	return s.scratch
}

// readRange yields the bytes from start up to end, at most a page at a time.
func (a *pagedArray) readRange(start, end int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for index := start / pageSize; index*pageSize < end; index++ {
			if !yield(a.readBlock(a.pages[index], pageLength(end, index))[max(start-index*pageSize, 0):]) {
				return
			}
		}
	}
}

// writeAt overwrites the bytes from offset on. Zeros allocate no page.
func (a *pagedArray) writeAt(offset int, data []byte) {
	for len(data) > 0 {
		index, start := offset/pageSize, offset%pageSize
		part := data[:min(len(data), pageSize-start)]
		if a.pages[index] != 0 || string(part) != string(zeroPage[:len(part)]) {
			copy(a.arena.At(a.preparePage(index), start, len(part)), part)
		}
		offset, data = offset+len(part), data[len(part):]
	}
}

// free removes up to budget pages from the end, and reports whether none is left.
func (a *pagedArray) free(budget int) (done bool) {
	keptCount := max(len(a.pages)-budget, 0)
	for index := keptCount; index < len(a.pages); index++ {
		a.releasePage(index)
	}
	keptSize := min(a.size, keptCount*pageSize)
	a.arena.Charge(arrayMemory(keptSize) - arrayMemory(a.size))
	a.pages, a.size = a.pages[:keptCount], keptSize
	return keptCount == 0
}

// defrag has the contract of value.Object.Defrag.
func (a *pagedArray) defrag(cursor uint64) uint64 {
	const pagesPerStep = 16
	end := int(cursor) + pagesPerStep
	for index := int(cursor); index < min(end, len(a.pages)); index++ {
		if a.pages[index] != 0 && !a.isShared(index) {
			a.pages[index] = a.arena.Move(a.pages[index])
		}
	}
	if end >= len(a.pages) {
		return 0
	}
	return uint64(end)
}

// startSnapshot freezes the current content for readSnapshotPage. The array must
// not be empty, and the previous snapshot must have been read to its end.
func (a *pagedArray) startSnapshot() {
	a.snapshot = &arraySnapshot{pages: slices.Clone(a.pages), size: a.size, undoLogs: map[int][]uint32{}}
}

// readSnapshotPage passes the snapshot's next page to visit, and reports whether it
// was the last. It may be called after free.
func (a *pagedArray) readSnapshotPage(visit func(offset int, page []byte)) (done bool) {
	s := a.snapshot
	index := s.nextIndex
	ref := s.pages[index]
	visit(index*pageSize, s.undoWrites(index, a.readBlock(ref, pageLength(s.size, index))))
	if ref != 0 && (index >= len(a.pages) || a.pages[index] != ref) {
		a.arena.FreeRetained(ref)
	}
	s.nextIndex++
	if s.nextIndex == len(s.pages) {
		a.snapshot = nil
	}
	return a.snapshot == nil
}
