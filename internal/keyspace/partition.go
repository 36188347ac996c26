package keyspace

// A database is one table, or in cluster mode one for each block of slots. A block
// is a power of two wide and starts at a multiple of that. It is halved when its
// table reaches maxPartitionKeys, until it is a single slot, whose table grows freely. So
// few keys take few tables, and whatever concerns one slot visits at most maxPartitionKeys
// keys of others.
//
// Invariants:
//   - In cluster mode the top bits of a key's hash are its slot. They choose the
//     partition, whose table ignores them.
//   - The tables of a database all give a key the same position.
//   - Blocks never merge, short of a flush. An empty partition takes 200 bytes.

import (
	"math/bits"
	"reflect"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
)

// maxPartitionKeys is just short of where a table's four segments become eight. Halving the
// partition then replaces that work, and leaves the buckets as full.
const maxPartitionKeys = 2112

// partition is the keys of a block of slots. What most commands read of it is in its
// first cache line.
type partition struct {
	first, width uint16
	mark         byte // flagMark or zero: what records that need no capture carry
	// uncaptured is set until the current capture has walked this table, which
	// was in database capturedDB when it began.
	uncaptured bool
	retired    bool // no database holds it

	table.Table
	ttlStats
	evictionCursor uint64
	capturedDB     int
}

func (p *partition) end() int { return int(p.first + p.width) }

var partitionSize = int(reflect.TypeFor[partition]().Size())

// overhead returns the bytes that count as used for the partition itself.
func (p *partition) overhead() int {
	if p.width == slot.Count {
		return 0
	}
	return partitionSize
}

// contents is what SWAPDB exchanges and FLUSHDB discards.
type contents struct {
	// partitions has an entry for each block of the minimum width, which is 1<<shift.
	partitions []*partition
	shift      uint8
	single     *partition // the one partition, while there is no other

	keys, hiddenKeys int
	slotCounts       *slotCounts // nil outside cluster mode
	ttlStats

	due       int64 // no expiration time is earlier
	nextDue   int64 // the earliest that the sweep has passed over
	sweepSlot int   // the slot where it resumes
}

func (ks *Keyspace) newContents() *contents {
	single := &partition{Table: *table.New(ks.arena, ks.Heap.Seed, ks.dueOf), width: slot.Count}
	c := &contents{partitions: []*partition{single}, single: single, shift: slot.Bits, due: table.Never, nextDue: table.Never}
	if ks.clustered {
		c.slotCounts = new(slotCounts)
	}
	return c
}

func (c *contents) partitionAt(n int) *partition { return c.partitions[n>>(c.shift&63)] }

func (c *contents) partitionOf(hash uint64) *partition {
	if c.single != nil {
		return c.single
	}
	return c.partitions[hash>>slotShift>>(c.shift&63)]
}

// all yields each part, which may be replaced meanwhile.
func (c *contents) all(yield func(*partition) bool) {
	for n := 0; n < slot.Count; {
		p := c.partitionAt(n)
		n = p.end()
		if !yield(p) {
			return
		}
	}
}

// newChildPartition returns an empty partition, in no database yet, that can take p's records.
func (db *DB) newChildPartition(p *partition, first, width uint16) *partition {
	child := &partition{Table: *p.Sibling(), first: first, width: width, mark: p.mark, capturedDB: p.capturedDB}
	db.ks.arena.Charge(child.overhead())
	return child
}

// install makes p the partition of its slots.
func (c *contents) install(p *partition) {
	c.single = nil
	if p.width == slot.Count {
		c.single = p
	}
	if shift := uint8(bits.TrailingZeros16(p.width)); shift < c.shift {
		finer := make([]*partition, slot.Count>>shift)
		for i := range finer {
			finer[i] = c.partitionAt(i << shift)
		}
		c.partitions, c.shift = finer, shift
	}
	for i := int(p.first) >> c.shift; i < p.end()>>c.shift; i++ {
		c.partitions[i] = p
	}
}

// split halves a partition's block.
func (db *DB) split(p *partition) {
	half := p.width / 2
	low, high := db.newChildPartition(p, p.first, half), db.newChildPartition(p, p.first+half, half)
	db.divideBySlots(p, new(slot.Span(int(low.first), low.end()-1)), low, high)
	db.install(low)
	db.install(high)
}

// divideBySlots moves the records of the given slots to in, and the rest to out. Nothing
// is left of p, and its capture, if it awaits one, passes to the two.
func (db *DB) divideBySlots(p *partition, slots *slot.Set, in, out *partition) {
	ks, matchingCount := db.ks, db.countKeysInSlots(p, slots)
	in.Reserve(matchingCount)
	out.Reserve(p.Len() - matchingCount)
	p.Free(p.Len()*2+slot.Count, func(ref arena.Ref) {
		hash, to := ks.Hash(table.Key(ks.arena, ref)), out
		if slots.Has(SlotOf(hash)) {
			to = in
		}
		position, r := to.Insert(hash, ref), ks.recordAt(ref)
		to.countTTL(r.time(flagTTL), 1)
		to.ScheduleExpiration(hash, position, r.due())
	})
	if p.uncaptured {
		in.uncaptured, out.uncaptured = true, true
		ks.capture.partitions = append(ks.capture.partitions, in, out)
	}
	// The sweep may have deferred a key that is due.
	db.due, db.nextDue = min(db.due, in.NextExpiration(), out.NextExpiration()), min(db.nextDue, in.NextExpiration(), out.NextExpiration())
	ks.retire(p)
	ks.version++
}
