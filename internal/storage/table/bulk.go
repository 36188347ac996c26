package table

import (
	"math/bits"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

// Reserve gives a table that has never held a record the segments for count of
// them, so that filling it moves almost none.
func (t *Table) Reserve(count int) {
	// With more than this on average, many segments would overflow by chance.
	const perSegment = 500
	if t.directory != nil || count == 0 {
		return
	}
	t.depth, t.fullDepthCount = uint8(min(bits.Len(uint((count-1)/perSegment)), maxDepth)), 0
	t.setDirectory(make([]entry, 1<<t.depth))
	for i := range t.directory {
		t.install(uint32(uint64(i)<<32>>t.depth), t.depth, count>>t.depth, 0)
	}
}

// CopyFrom gives a table that has never held a record a copy of each of another's,
// in the same slots, so that none is hashed.
func (t *Table) CopyFrom(source *Table) {
	t.multiplier, t.depth, t.fullDepthCount, t.count = source.multiplier, source.depth, source.fullDepthCount, source.count
	t.expiry.minExpiration = min(source.expiry.minExpiration, source.expiry.sweptMinExpiration)
	t.setDirectory(make([]entry, len(source.directory)))
	for i := 0; i < len(t.directory); {
		old := source.directory[i].segment
		s := &segment{depth: old.depth, epoch: t.capture.epoch, count: old.count, minExpiration: old.minExpiration, base: old.base}
		t.allocate(s, len(old.buckets))
		copy(s.buckets, old.buckets)
		for j := range s.buckets {
			old.prefetchAhead(t.arena, j)
			b := &s.buckets[j]
			for m := b.occupied(); m != 0; m &= m - 1 {
				slot := bits.TrailingZeros(m)
				size := t.arena.Cap(b.ref(slot))
				ref := t.arena.Alloc(size)
				copy(t.arena.Bytes(ref, size), t.arena.Bytes(b.ref(slot), size))
				b.setRef(slot, ref)
			}
		}
		t.setDirectoryEntries(s, uint32(uint64(i)<<32>>t.depth))
		i += 1 << (t.depth - s.depth)
	}
}

// ScanSegment visits the whole segment that cursor lies in, and returns the cursor
// after it, zero at the end. It is faster than Scan, but visits some records
// again if segments have merged since the last call.
func (t *Table) ScanSegment(cursor uint64, visit func(arena.Ref) bool) (next uint64) {
	if t.count == 0 {
		return 0
	}
	s := t.segmentAt(uint32(cursor))
	s.forEach(t.arena, visit)
	return s.end(uint32(cursor)) % positions
}
