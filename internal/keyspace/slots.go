package keyspace

import (
	"hash/maphash"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/storage/table"
)

// Unless it says otherwise, what this file exports is only for cluster mode.

const slotShift = 64 - table.SpareBits

// HashIn is Hash for a name that is known to be in slot n.
func (ks *Keyspace) HashIn(n int, name []byte) uint64 {
	return uint64(n)<<slotShift | maphash.Bytes(ks.Heap.Seed, name)&(1<<slotShift-1)
}

// SlotOf returns the slot of the key with this hash.
func SlotOf(hash uint64) int { return int(hash >> slotShift) }

// slotsPerGroup is the square root of slot.Count, which makes a weighted draw fastest.
const slotsPerGroup = 128

// slotCounts counts keys by slot.
type slotCounts struct {
	bySlot  [slot.Count]uint32
	visible [slot.Count / slotsPerGroup]int // in each group of slots, but for hidden ones
}

// count notes that n keys have been added to the slot of this hash.
func (db *DB) count(hash uint64, n int) {
	db.keys += n
	if c := db.slotCounts; c != nil {
		c.bySlot[SlotOf(hash)] += uint32(n)
		db.countByVisibility(db.ks.Hides(hash), SlotOf(hash), n)
	}
}

func (c *contents) countByVisibility(hidden bool, bySlot, n int) {
	if hidden {
		c.hiddenKeys += n
	} else {
		c.slotCounts.visible[bySlot/slotsPerGroup] += n
	}
}

// CountInSlot returns the number of keys in slot n, hidden or not.
func (db *DB) CountInSlot(n int) int { return int(db.slotCounts.bySlot[n]) }

// countKeysInSlots returns how many of a partition's keys are in the given slots.
func (db *DB) countKeysInSlots(p *partition, slots *slot.Set) (keys int) {
	for n := int(p.first); n < p.end(); n++ {
		if slots.Has(n) {
			keys += db.CountInSlot(n)
		}
	}
	return keys
}

// randomPartition returns a partition, by the number of its keys that Len counts, of which
// the database must have some.
func (db *DB) randomPartition() *partition {
	if db.single != nil {
		return db.single
	}
	draw, n := db.ks.Heap.Random.IntN(db.Len()), 0
	for ; draw >= db.slotCounts.visible[n/slotsPerGroup]; n += slotsPerGroup {
		draw -= db.slotCounts.visible[n/slotsPerGroup]
	}
	for ; ; n++ {
		if !db.ks.hidden.Has(n) {
			draw -= db.CountInSlot(n)
			if draw < 0 {
				return db.partitionAt(n)
			}
		}
	}
}

// RestrictSlots says which slots are frozen and which are hidden. Keys of both kinds are
// locked: they are not evicted, and neither they nor their sub-keys are deleted when they expire.
// Hidden keys can be opened and are captured, but are not counted, scanned or sampled.
func (ks *Keyspace) RestrictSlots(frozen, hidden slot.Set) {
	db := &ks.dbs[0]
	for n := range hidden.Minus(ks.hidden).Union(ks.hidden.Minus(hidden)).All() {
		db.countByVisibility(ks.hidden.Has(n), n, -db.CountInSlot(n))
		db.countByVisibility(hidden.Has(n), n, db.CountInSlot(n))
	}
	ks.locked, ks.hidden, ks.hasFrozenSlots, ks.failedSearchAt = frozen.Union(hidden), hidden, !frozen.Empty(), 0
}

// Hides reports whether the key with this hash is in a hidden slot. Outside cluster
// mode none is.
func (ks *Keyspace) Hides(hash uint64) bool { return ks.hidden.Has(SlotOf(hash)) }

// isHidden and isLocked are for the name of a key that is stored.
func (db *DB) isHidden(name []byte) bool { return db.hiddenKeys > 0 && db.ks.hidden.Has(slot.Of(name)) }

func (db *DB) isLocked(name []byte) bool {
	return (db.hiddenKeys > 0 || db.ks.hasFrozenSlots) && db.ks.locked.Has(slot.Of(name))
}

// sumHiddenTTLs walks only the tables that hold keys of both kinds, which are small,
// and at most two for each range of slots. Outside cluster mode there are none.
func (db *DB) sumHiddenTTLs() (sum ttlStats) {
	if db.hiddenKeys == 0 {
		return sum
	}
	for p := range db.all {
		switch matchingCount := db.countKeysInSlots(p, &db.ks.hidden); {
		case matchingCount == 0 || p.expiring == 0:
		case matchingCount == p.Len():
			sum.expiring, sum.expiresAtSum = sum.expiring+p.expiring, sum.expiresAtSum+p.expiresAtSum
		default:
			for ref := range p.All {
				if r := db.ks.recordAt(ref); db.isHidden(table.Key(db.ks.arena, ref)) {
					sum.countTTL(r.time(flagTTL), 1)
				}
			}
		}
	}
	return sum
}

// DropSlots removes the keys of some slots at once, and leaves their memory to
// FreeStep. The Observer is not notified. Tables are retired whole, except that at each
// end of a range of slots one may have to be divided.
func (db *DB) DropSlots(slots slot.Set) {
	var droppedPartitions []*partition
	for p := range db.all {
		matchingCount := db.countKeysInSlots(p, &slots)
		if matchingCount == 0 {
			continue
		}
		dropped, kept := p, db.newChildPartition(p, p.first, p.width)
		if matchingCount < p.Len() {
			dropped = db.newChildPartition(p, p.first, p.width)
			db.divideBySlots(p, &slots, dropped, kept)
		}
		db.install(kept)
		db.expiring, db.expiresAtSum = db.expiring-dropped.expiring, db.expiresAtSum-dropped.expiresAtSum
		droppedPartitions = append(droppedPartitions, dropped)
	}
	for n := range slots.All() {
		db.count(uint64(n)<<slotShift, -db.CountInSlot(n))
	}
	db.ks.retire(droppedPartitions...)
	db.ks.version++
}
