package table

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

const (
	maxBuckets = 64
	maxDepth   = 26 // leaves six bits of a position to choose the bucket

	segmentOverhead = int(unsafe.Sizeof(segment{}))
	entrySize       = int(unsafe.Sizeof(entry{}))
)

// segmentSizes are close together so that a table stays over half full as it
// grows. Each is an arena size class, which aligns the buckets.
var segmentSizes = [...]int{1, 2, 4, 8, 12, 16, 24, 32, 48, maxBuckets}

// capacityOf returns how many records fill a segment: 85% of its slots.
func capacityOf(buckets int) int { return buckets * bucketSlots * 85 / 100 }

// bucketCountFor returns the number of buckets that leaves count records room to grow.
func bucketCountFor(count int) int {
	for _, size := range segmentSizes {
		if capacityOf(size) > count+count/8 {
			return size
		}
	}
	return maxBuckets
}

func (t *Table) charge(n int) {
	t.memory += n
	t.arena.Charge(n)
}

func (t *Table) setDirectory(directory []entry) {
	t.charge((len(directory) - len(t.directory)) * entrySize)
	t.directory = directory
}

func (t *Table) start() {
	t.setDirectory(make([]entry, 1))
	t.depth, t.fullDepthCount = 0, 0
	t.install(0, 0, 0, 0)
}

// install puts an empty segment, sized for count records, over position.
func (t *Table) install(position uint32, depth uint8, count int, base int64) {
	s := &segment{depth: depth, epoch: t.capture.epoch, minExpiration: Never, base: base}
	t.allocate(s, bucketCountFor(count))
	clear(s.buckets)
	if depth == t.depth {
		t.fullDepthCount++
	}
	t.setDirectoryEntries(s, position)
}

// allocate gives a segment its buckets, with undefined contents.
func (t *Table) allocate(s *segment, buckets int) {
	s.ref = t.arena.Alloc(buckets * bucketSize)
	s.buckets = arena.Slice[bucket](t.arena, s.ref, buckets)
	t.memory += buckets * bucketSize
	t.charge(segmentOverhead)
}

// setDirectoryEntries points the directory at the segment over position.
func (t *Table) setDirectoryEntries(s *segment, position uint32) {
	width := 1 << (t.depth - s.depth)
	first := int(uint64(position)<<t.depth>>32) &^ (width - 1)
	for i := range width {
		t.directory[first+i] = s.entry()
	}
}

func (t *Table) discard(s *segment) {
	t.memory -= len(s.buckets) * bucketSize
	t.charge(-segmentOverhead)
	if s.depth == t.depth {
		t.fullDepthCount--
	}
	t.arena.Free(s.ref)
	t.layout++
}

// rehash moves the records of a segment that has left the directory to the
// segments that have replaced it.
func (t *Table) rehash(old *segment) {
	for i := range old.buckets {
		old.prefetchAhead(t.arena, i)
		b := &old.buckets[i]
		for m := b.occupied(); m != 0; m &= m - 1 {
			ref := b.ref(bits.TrailingZeros(m))
			hash := t.Hash(Key(t.arena, ref))
			slot := t.insertRecord(hash, ref)
			if b.summary() != 0 {
				t.ScheduleExpiration(hash, slot, t.expiry.expiresAt(ref))
			}
		}
	}
	t.discard(old)
}

// ensureCapacity returns the segment over position, grown if it was full.
func (t *Table) ensureCapacity(position uint32) *segment {
	s := t.segmentAt(position)
	for s.count >= capacityOf(len(s.buckets)) {
		t.grow(s, position)
		s = t.segmentAt(position)
	}
	return s
}

// prefetchAhead keeps the records of the next buckets loading during a walk
// that is at bucket i.
func (s *segment) prefetchAhead(a *arena.Arena, i int) {
	const ahead = 3
	from := i + ahead
	if i == 0 {
		from = 0
	}
	for j := from; j <= i+ahead && j < len(s.buckets); j++ {
		s.buckets[j].prefetch(a)
	}
}

func (b *bucket) prefetch(a *arena.Arena) {
	for m := b.occupied(); m != 0; m &= m - 1 {
		a.Prefetch(b.ref(bits.TrailingZeros(m)), 0)
	}
}

func (t *Table) grow(s *segment, position uint32) {
	t.captureAt(position)
	if len(s.buckets) < maxBuckets {
		t.install(position, s.depth, s.count, s.base)
		t.rehash(s)
		return
	}
	if s.depth == maxDepth {
		panic("table: too many keys share the top bits of their hash")
	}
	if s.depth == t.depth {
		t.resizeDirectory(t.depth + 1)
	}
	// Keys that arrive in the order of a scan all fall in one half, which then
	// grows again as it is filled.
	half := uint32(1) << (31 - s.depth)
	t.install(position&^half, s.depth+1, s.count/2, s.base)
	t.install(position|half, s.depth+1, s.count/2, s.base)
	t.rehash(s)
}

// shrink merges a sparse segment with its sibling, or else makes it smaller.
func (t *Table) shrink(s *segment, position uint32) {
	t.captureAt(position)
	if s.depth > 0 {
		other := position ^ 1<<(32-s.depth)
		sibling := t.segmentAt(other)
		if sibling.depth == s.depth && s.count+sibling.count <= capacityOf(maxBuckets)*2/3 {
			t.captureAt(other)
			t.install(position, s.depth-1, s.count+sibling.count, s.base)
			t.rehash(s)
			t.rehash(sibling)
			if t.fullDepthCount == 0 {
				t.resizeDirectory(t.depth - 1)
			}
			return
		}
	}
	if bucketCountFor(s.count*3/2) < len(s.buckets) {
		t.install(position, s.depth, s.count*3/2, s.base)
		t.rehash(s)
	}
}

// resizeDirectory copies only entries: one for about 400 records.
func (t *Table) resizeDirectory(depth uint8) {
	directory := make([]entry, 1<<depth)
	t.fullDepthCount = 0
	for i := range directory {
		directory[i] = t.directory[i<<t.depth>>depth]
		if depth < t.depth && directory[i].depth == depth {
			t.fullDepthCount++
		}
	}
	t.setDirectory(directory)
	t.depth = depth
}

// Free hands about budget records to release, which must free them, and
// reports whether the table is gone. After the first call the table serves
// nothing else. A capture in progress is finished first.
func (t *Table) Free(budget int, release func(arena.Ref)) (done bool) {
	for ; budget > 0 && t.capture.emit != nil; budget -= capacityOf(maxBuckets) {
		t.CaptureNext()
	}
	for budget > 0 && len(t.directory) > 0 {
		s := t.directory[len(t.directory)-1].segment
		s.forEach(t.arena, func(ref arena.Ref) bool { release(ref); return true })
		budget -= s.count + 1
		t.count -= s.count
		t.setDirectory(t.directory[:len(t.directory)-1<<(t.depth-s.depth)])
		t.discard(s)
	}
	return len(t.directory) == 0
}

func (t *Table) updateSegmentRef(s *segment, position uint32, to arena.Ref) {
	s.ref, s.buckets = to, arena.Slice[bucket](t.arena, to, len(s.buckets))
	t.setDirectoryEntries(s, position)
	t.layout++
}

// RelocateSegments relocates those of the blocks, which lie close together, that
// are the table's own. It zeroes their refs, and returns how many.
func (t *Table) RelocateSegments(refs []arena.Ref) (moved int) {
	low, high := arena.Ref(math.MaxUint64), slices.Max(refs)
	for _, ref := range refs {
		if ref != 0 {
			low = min(low, ref)
		}
	}
	for i := range t.directory {
		if ref := arena.Ref(t.directory[i].shape >> 16); low <= ref && ref <= high {
			if j := slices.Index(refs, ref); j >= 0 {
				t.updateSegmentRef(t.directory[i].segment, uint32(uint64(i)<<32>>t.depth), t.arena.Relocate(ref))
				refs[j] = 0
				moved++
			}
		}
	}
	return moved
}

// Defrag lets the arena move the segment at cursor and its records, and returns the next
// cursor, which is zero at the end. moved, if not nil, is called for each record that
// moved; its old Ref is no longer valid.
func (t *Table) Defrag(cursor uint64, moved func(from, to arena.Ref)) uint64 {
	if t.directory == nil {
		return 0
	}
	s := t.segmentAt(uint32(cursor))
	t.updateSegmentRef(s, uint32(cursor), t.arena.Move(s.ref))
	for i := range s.buckets {
		b := &s.buckets[i]
		for m := b.occupied(); m != 0; m &= m - 1 {
			index := bits.TrailingZeros(m)
			from := b.ref(index)
			if to := t.arena.Move(from); to != from {
				b.setRef(index, to)
				if moved != nil {
					moved(from, to)
				}
			}
		}
	}
	return s.end(uint32(cursor)) % positions
}
