package arena

import "slices"

// Move copies a block into a fuller slab, if that helps to empty its own, and
// returns its Ref, new or unchanged. One call for every block leaves the slabs
// nearly full.
func (a *Arena) Move(ref Ref) Ref {
	s := a.spanOf(ref)
	c := &a.classes[s.class]
	if s.live == s.capacity || s == c.open || c.freeBlockCount < int(s.capacity) {
		return ref
	}
	if s.live > c.open.live {
		c.remove(s)
		c.push(s)
		return ref
	}
	return a.Relocate(ref)
}

// Relocate copies a block to a new one of the same capacity, and frees it.
func (a *Arena) Relocate(ref Ref) Ref {
	size := a.Cap(ref)
	moved := a.Alloc(size)
	copy(a.Bytes(moved, size), a.Bytes(ref, size))
	a.Free(ref)
	return moved
}

// SparseSlabBlocks returns the blocks of a slab that is worth emptying, in buf: the
// one that has had free blocks for longest, in the class that wastes most. Relocating
// them all frees it. Unlike Move, this reclaims memory at once, but the caller
// has to tell from their bytes who owns the blocks.
func (a *Arena) SparseSlabBlocks(buf []Ref) []Ref {
	var mostWasteful *class
	maxWaste := 0
	for i := range a.classes {
		if c := &a.classes[i]; c.last != nil {
			if waste := (c.freeBlockCount - int(c.last.capacity)) * c.last.size; waste > maxWaste {
				mostWasteful, maxWaste = c, waste
			}
		}
	}
	buf = buf[:0]
	if mostWasteful == nil {
		return buf
	}
	s, allocatedCount := mostWasteful.last, int(mostWasteful.last.live)
	for ref := s.free; ref != 0; ref = *View[Ref](a, ref) {
		allocatedCount++
	}
	for i := range allocatedCount {
		buf = append(buf, s.start+Ref(i*s.size))
	}
	for ref := s.free; ref != 0; ref = *View[Ref](a, ref) {
		buf[int(ref-s.start)/s.size] = 0
	}
	if s.live == 0 {
		a.closeSlab(s)
	}
	return slices.DeleteFunc(buf, func(ref Ref) bool { return ref == 0 })
}

// KeepSlab says that a block from SparseSlabBlocks cannot be relocated, so its slab is
// filled instead.
func (a *Arena) KeepSlab(ref Ref) {
	if s := a.spanOf(ref); s.live < s.capacity {
		a.classes[s.class].remove(s)
		a.classes[s.class].push(s)
	}
}
