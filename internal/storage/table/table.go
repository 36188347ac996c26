// Package table is a hash table of records in an arena. It serves the keyspace
// and the large collections. A record begins with its key (see NewRecord); the
// rest belongs to the caller, who also allocates and frees it.
//
// The table is a directory of segments, indexed by bits of the hash. A
// segment is up to 64 buckets of one cache line each. It is rebuilt alone when
// it fills or empties, so no operation moves more than about 550 records,
// whatever the table's size.
//
// Invariants:
//   - Each hash has a 32-bit position. Segments, and the home buckets
//     within one, cover consecutive ranges of positions. A scan cursor is a
//     position, so it keeps its meaning across any resizing.
//   - A record lies in its home bucket or a later one of the same segment, with
//     wrapping. Each bucket counts the records that overflowed past it.
//   - No record's expiration time is before the summaries of its bucket and segment.
package table

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

const (
	bucketSlots      = 10
	bucketSize       = 64
	maxOverflowCount = 255 // a count that reaches this stays until the next rebuild
)

type bucket struct {
	tags [bucketSlots]uint8 // zero in an empty slot
	high [bucketSlots]uint8
	meta uint32 // the overflow count, in 8 bits, below the expiration time summary
	low  [bucketSlots]uint32
}

type segment struct {
	buckets       []bucket
	depth         uint8  // how many top bits its positions share
	epoch         uint32 // the capture that pending is about
	pending       uint64 // a bit for each bucket that it has yet to emit
	count         int
	ref           arena.Ref
	minExpiration int64 // no expiration time in it is earlier
	base          int64 // the time that its buckets' summaries count from
}

// entry repeats in the directory what a lookup needs of a segment, which spares
// it a cache miss.
type entry struct {
	*segment
	shape uint64 // its ref, above its number of buckets, above its depth
}

func (s *segment) entry() entry {
	return entry{s, uint64(s.ref)<<16 | uint64(len(s.buckets))<<8 | uint64(s.depth)}
}

// Table maps keys to records. It is not safe for concurrent use.
type Table struct {
	// What a lookup reads comes first, in less than a cache line.
	arena      *arena.Arena
	multiplier uint64 // odd, above SpareBits zeros
	layout     uint64 // changes whenever a bucket is freed or moved
	count      int
	depth      uint8
	directory  []entry

	seed           maphash.Seed
	fullDepthCount int // segments whose depth is the directory's
	memory         int
	expiry         expiry
	capture        capture
}

// Slot is a record's location, valid until the next Insert, Delete or Defrag. The
// zero Slot holds nothing.
type Slot struct {
	bucket *bucket
	index  int
}

// New returns an empty table. expiresAt returns a record's expiration time, or zero for
// none; it may be nil if ScheduleExpiration is never called.
func New(a *arena.Arena, seed maphash.Seed, expiresAt func(arena.Ref) int64) *Table {
	return &Table{
		arena: a, seed: seed, multiplier: (rand.Uint64() | 1) << SpareBits,
		expiry: expiry{expiresAt: expiresAt, minExpiration: Never, sweptMinExpiration: Never},
	}
}

// Sibling returns an empty table that gives each key the same position as t does.
func (t *Table) Sibling() *Table {
	sibling := New(t.arena, t.seed, t.expiry.expiresAt)
	sibling.multiplier = t.multiplier
	return sibling
}

// Len returns the number of records.
func (t *Table) Len() int { return t.count }

// Memory returns the bytes that the table takes, without its records.
func (t *Table) Memory() int { return t.memory }

// SpareBits is how many of a hash's top bits the table ignores. The caller may
// keep something else in them.
const SpareBits = 14

// Hash returns the hash that the other methods take for key.
func (t *Table) Hash(key []byte) uint64 { return maphash.Bytes(t.seed, key) }

func tagOf(hash uint64) uint8 { return max(uint8(hash), 1) }

// position differs from table to table. Otherwise copying one table into another
// would insert in order of position, and pile the records into a few buckets.
func (t *Table) position(hash uint64) uint32 { return uint32(hash * t.multiplier >> 32) }

func (t *Table) entryAt(position uint32) *entry {
	return &t.directory[uint64(position)<<(t.depth&63)>>32]
}

func (t *Table) segmentAt(position uint32) *segment { return t.entryAt(position).segment }

func homeOf(position uint32, depth uint8, buckets int) int {
	return int(uint64(position<<(depth&31)) * uint64(buckets) >> 32)
}

func (s *segment) home(position uint32) int { return homeOf(position, s.depth, len(s.buckets)) }

// bucketsFor returns the buckets of hash's segment, and the index of its home.
func (t *Table) bucketsFor(hash uint64) (buckets []bucket, home int) {
	position := t.position(hash)
	shape := t.entryAt(position).shape
	buckets = arena.View[[maxBuckets]bucket](t.arena, arena.Ref(shape>>16))[:uint8(shape>>8)]
	return buckets, homeOf(position, uint8(shape), len(buckets))
}

func next(buckets []bucket, i int) int {
	i++
	if i == len(buckets) {
		return 0
	}
	return i
}

func (s *segment) nextBucket(i int) int { return next(s.buckets, i) }

// end returns the position after the segment that holds position.
func (s *segment) end(position uint32) uint64 {
	return uint64(position) | (1<<(32-s.depth) - 1) + 1
}

func (b *bucket) ref(i int) arena.Ref { return arena.Ref(b.high[i])<<32 | arena.Ref(b.low[i]) }

func (b *bucket) setRef(i int, ref arena.Ref) { b.high[i], b.low[i] = uint8(ref>>32), uint32(ref) }

func (b *bucket) overflowCount() uint8 { return uint8(b.meta) }

// match returns a bit for each slot that has the tag.
func (b *bucket) match(tag uint8) uint {
	const ones = 0x0101010101010101
	return zeroBytes(binary.LittleEndian.Uint64(b.tags[:])^ones*uint64(tag)) |
		zeroBytes(binary.LittleEndian.Uint64(b.tags[2:])^ones*uint64(tag))<<2
}

// zeroBytes returns a bit for each byte of word that is zero.
func zeroBytes(word uint64) uint {
	const low7 = 0x7f7f7f7f7f7f7f7f
	return uint(^(word&low7 + low7 | word | low7) * 0x0002040810204081 >> 56)
}

func (b *bucket) occupied() uint { return b.match(0) ^ (1<<bucketSlots - 1) }

// Find returns the record with the given key and its slot, or zeros.
func (t *Table) Find(hash uint64, key []byte) (arena.Ref, Slot) {
	if t.count == 0 {
		return 0, Slot{}
	}
	buckets, i := t.bucketsFor(hash)
	for range buckets {
		b := &buckets[i]
		for m := b.match(tagOf(hash)); m != 0; m &= m - 1 {
			index := bits.TrailingZeros(m)
			if ref := b.ref(index); t.hasKey(ref, key) {
				return ref, Slot{b, index}
			}
		}
		if b.overflowCount() == 0 {
			break
		}
		i = next(buckets, i)
	}
	return 0, Slot{}
}

// Insert adds a record whose key the table lacks.
func (t *Table) Insert(hash uint64, ref arena.Ref) Slot {
	if t.directory == nil {
		t.start()
	}
	t.BeforeChange(hash)
	t.count++
	return t.insertRecord(hash, ref)
}

func (t *Table) insertRecord(hash uint64, ref arena.Ref) Slot {
	s := t.ensureCapacity(t.position(hash))
	s.count++
	for i := s.home(t.position(hash)); ; i = s.nextBucket(i) {
		b := &s.buckets[i]
		if empty := b.match(0); empty != 0 {
			index := bits.TrailingZeros(empty)
			b.tags[index] = tagOf(hash)
			b.setRef(index, ref)
			return Slot{b, index}
		}
		if b.overflowCount() < maxOverflowCount {
			b.meta++
		}
	}
}

// Replace puts another record with the same key in slot. The old one must
// still be intact.
func (t *Table) Replace(hash uint64, slot Slot, ref arena.Ref) {
	t.BeforeChange(hash)
	slot.bucket.setRef(slot.index, ref)
}

// Delete removes the record in slot, which must still be intact.
func (t *Table) Delete(hash uint64, slot Slot) {
	t.BeforeChange(hash)
	s := t.segmentAt(t.position(hash))
	for i := s.home(t.position(hash)); &s.buckets[i] != slot.bucket; i = s.nextBucket(i) {
		if b := &s.buckets[i]; b.overflowCount() < maxOverflowCount {
			b.meta--
		}
	}
	slot.bucket.tags[slot.index] = 0
	s.count--
	t.count--
	if s.count < len(s.buckets)*bucketSlots/4 {
		t.shrink(s, t.position(hash))
	}
}
