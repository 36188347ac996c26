package table

import (
	"math/bits"
	"math/rand/v2"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

const positions = 1 << 32

// All yields every record, for use with range. The table must not change
// meanwhile.
func (t *Table) All(yield func(arena.Ref) bool) {
	for i := 0; i < len(t.directory); {
		s := t.directory[i]
		if !s.forEach(t.arena, yield) {
			return
		}
		i += 1 << (t.depth - s.depth)
	}
}

func (s *segment) forEach(a *arena.Arena, yield func(arena.Ref) bool) bool {
	for i := range s.buckets {
		s.prefetchAhead(a, i)
		b := &s.buckets[i]
		for m := b.occupied(); m != 0; m &= m - 1 {
			if !yield(b.ref(bits.TrailingZeros(m))) {
				return false
			}
		}
	}
	return true
}

// Scan visits about count records from cursor on, and returns the next cursor,
// which is below 2^32 and zero at the end. A record that is in the table for a
// whole scan is visited exactly once. visit must not change the table.
func (t *Table) Scan(cursor uint64, count int, visit func(arena.Ref)) uint64 {
	if t.count == 0 || cursor >= positions {
		return 0
	}
	for count > 0 && cursor < positions {
		position := uint32(cursor)
		s := t.segmentAt(position)
		if position<<s.depth == 0 && s.count <= count {
			s.forEach(t.arena, func(ref arena.Ref) bool { visit(ref); return true })
			cursor, count = s.end(position), count-s.count
			continue
		}
		home := s.home(position)
		cursor = s.homeEnd(position, home)
		count -= t.scanHome(s, home, uint64(position), cursor, visit)
	}
	return cursor % positions
}

// ScanRange visits the records from one cursor up to another, which is at most 2^32.
func (t *Table) ScanRange(from, to uint64, visit func(arena.Ref)) {
	for t.count > 0 && from < to {
		position := uint32(from)
		s := t.segmentAt(position)
		if position<<s.depth == 0 && s.end(position) <= to {
			s.forEach(t.arena, func(ref arena.Ref) bool { visit(ref); return true })
			from = s.end(position)
			continue
		}
		home := s.home(position)
		from = min(s.homeEnd(position, home), to)
		t.scanHome(s, home, uint64(position), from, visit)
	}
}

// homeEnd returns the first position whose home is after the given bucket.
func (s *segment) homeEnd(position uint32, home int) uint64 {
	width, buckets := uint64(positions)>>s.depth, uint64(len(s.buckets))
	return s.end(position) - width + (uint64(home+1)*width+buckets-1)/buckets
}

// scanHome visits the records with positions in [from, to), whose home is i.
func (t *Table) scanHome(s *segment, i int, from, to uint64, visit func(arena.Ref)) (visited int) {
	s.buckets[i].prefetch(t.arena)
	for range s.buckets {
		b := &s.buckets[i]
		i = s.nextBucket(i)
		s.buckets[i].prefetch(t.arena)
		for m := b.occupied(); m != 0; m &= m - 1 {
			ref := b.ref(bits.TrailingZeros(m))
			if p := uint64(t.position(t.Hash(Key(t.arena, ref)))); from <= p && p < to {
				visit(ref)
				visited++
			}
		}
		if b.overflowCount() == 0 {
			break
		}
	}
	return visited
}

// Random returns a record, each with the same probability, or zero if there is
// none. It draws slots until one is occupied, which a few draws achieve.
func (t *Table) Random(random *rand.Rand) arena.Ref {
	if t.count == 0 {
		return 0
	}
	slots := maxBuckets * bucketSlots
	if t.depth == 0 {
		slots = len(t.directory[0].buckets) * bucketSlots
	}
	for {
		draw := random.IntN(slots << t.depth)
		index, slot := draw&(len(t.directory)-1), draw>>t.depth
		// A segment under several directory entries counts only under its first.
		s := t.directory[index]
		if index&(1<<(t.depth-s.depth)-1) != 0 || slot >= len(s.buckets)*bucketSlots {
			continue
		}
		if b := &s.buckets[slot/bucketSlots]; b.tags[slot%bucketSlots] != 0 {
			return b.ref(slot % bucketSlots)
		}
	}
}

// Sample appends the records of the first bucket from cursor on that has any,
// or with withTTLOnly any with a expiration time, and returns a cursor past it, which is
// zero at the end. It is cheaper than Scan, and promises nothing across resizes.
func (t *Table) Sample(cursor uint64, withTTLOnly bool, found []arena.Ref) ([]arena.Ref, uint64) {
	for t.count > 0 && cursor < positions && len(found) == 0 {
		position := uint32(cursor)
		s := t.segmentAt(position)
		if withTTLOnly && s.minExpiration == Never {
			cursor = s.end(position)
			continue
		}
		home := s.home(position)
		cursor = s.homeEnd(position, home)
		if b := &s.buckets[home]; !withTTLOnly || b.summary() != 0 {
			for m := b.occupied(); m != 0; m &= m - 1 {
				found = append(found, b.ref(bits.TrailingZeros(m)))
			}
			s.buckets[s.nextBucket(s.nextBucket(home))].prefetch(t.arena)
		}
	}
	return found, cursor % positions
}
