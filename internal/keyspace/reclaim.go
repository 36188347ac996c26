package keyspace

import (
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
)

// Each step in this file takes some tens of microseconds, and reports whether
// there is more to do. The caller decides how many to take at a time.

// freeStep is how many blocks one step frees.
const freeStep = 512

type freeable interface {
	Free(budget int) (done bool)
}

// flushedTables is tables that no database holds any more.
type flushedTables struct {
	ks         *Keyspace
	partitions []*partition
}

func (f *flushedTables) Free(budget int) bool {
	for budget > 0 && len(f.partitions) > 0 {
		p := f.partitions[0]
		cost := p.Len() + 1
		if !p.Free(budget, f.release) {
			return false
		}
		f.ks.arena.Charge(-p.overhead())
		f.partitions[0], f.partitions, budget = nil, f.partitions[1:], budget-cost
	}
	return len(f.partitions) == 0
}

func (f *flushedTables) release(ref arena.Ref) {
	if r := f.ks.recordAt(ref); r.flags()&flagObject != 0 {
		f.ks.garbage = append(f.ks.garbage, f.ks.objects.remove(r.value))
	}
	f.ks.arena.Free(ref)
}

// retire frees parts that have left their database. Those that a capture has yet
// to walk come here again when it has.
func (ks *Keyspace) retire(partitions ...*partition) {
	f := &flushedTables{ks: ks}
	for _, p := range partitions {
		p.retired = true
		if !p.uncaptured {
			f.partitions = append(f.partitions, p)
		} else {
			ks.capture.retiredKeys += p.Len()
		}
	}
	if !f.Free(freeStep) {
		ks.garbage = append(ks.garbage, f)
	}
}

// FreeStep frees part of what deleted keys have left behind.
func (ks *Keyspace) FreeStep() (more bool) {
	if len(ks.garbage) > 0 {
		last := len(ks.garbage) - 1
		item := ks.garbage[last]
		ks.garbage[last], ks.garbage = nil, ks.garbage[:last]
		if item.Free(freeStep) {
			ks.freed++
		} else {
			ks.garbage = append(ks.garbage, item)
		}
	}
	return len(ks.garbage) > 0
}

// LazyFreeStats returns how many deleted values and tables wait to be freed, and how
// many have been freed late so far.
func (ks *Keyspace) LazyFreeStats() (pending int, freed int64) { return len(ks.garbage), ks.freed }

// sweeper is the scratch space of ExpireStep and Evict.
type sweeper struct {
	db    int
	found []arena.Ref
	name  []byte
	key   Key
}

// openRecord returns a handle through which a record can be changed.
func (ks *Keyspace) openRecord(db *DB, ref arena.Ref) *Key {
	s := &ks.sweeper
	s.name = append(s.name[:0], table.Key(ks.arena, ref)...)
	db.Open(&s.key, s.name, ks.Hash(s.name))
	return &s.key
}

// ExpireStep removes some keys that are past their expiration time, and expires sub-keys.
func (ks *Keyspace) ExpireStep() (more bool) {
	if ks.Expiry != ExpiryDeletes {
		return false
	}
	s := &ks.sweeper
	for range ks.dbs {
		// Round robin keeps mass expiry in one database from delaying the others.
		s.db = (s.db + 1) % len(ks.dbs)
		db := &ks.dbs[s.db]
		if p := db.nextToSweep(ks.Now()); p != nil {
			db.sweep(p)
			db.nextDue = min(db.nextDue, p.NextExpiration())
			return true
		}
	}
	return false
}

// nextToSweep returns the next partition, in turn, that may have something due, or nil.
func (c *contents) nextToSweep(now int64) *partition {
	for c.due < now {
		if c.sweepSlot == slot.Count {
			c.due, c.nextDue, c.sweepSlot = c.nextDue, table.Never, 0
			continue
		}
		p := c.partitionAt(c.sweepSlot)
		c.sweepSlot = p.end()
		if p.NextExpiration() < now {
			return p
		}
		c.nextDue = min(c.nextDue, p.NextExpiration())
	}
	return nil
}

// lockedRetryMillis is how many milliseconds the sweep leaves a key of a locked slot alone.
const lockedRetryMillis = 1000

func (db *DB) sweep(p *partition) {
	ks, s := db.ks, &db.ks.sweeper
	s.found, _ = p.Sweep(ks.Now(), s.found[:0])
	// Sub-key expiry may remove hundreds of elements, so some wait for the next sweep.
	budget := 1024
	for _, ref := range s.found {
		if name := table.Key(ks.arena, ref); db.isLocked(name) {
			hash := ks.Hash(name)
			_, position := p.Find(hash, name)
			db.schedule(hash, position, ks.Now()+lockedRetryMillis)
			continue
		}
		k := ks.openRecord(db, ref)
		if k.Exists() && budget > 0 {
			budget -= 1 + len(k.Bytes())/16
			if k.Object() != nil {
				budget -= min(k.Object().Len(), 512)
			}
			ks.observer.ExpireSubkeys(k)
		}
		if k.Exists() {
			db.schedule(k.Hash, k.slot, k.due())
		}
	}
}

func (c *contents) schedule(hash uint64, position table.Slot, at int64) {
	if at != 0 {
		c.partitionOf(hash).ScheduleExpiration(hash, position, at)
		c.due, c.nextDue = min(c.due, at), min(c.nextDue, at)
	}
}

// NextExpiration returns a time before which ExpireStep has nothing to do.
func (ks *Keyspace) NextExpiration() int64 {
	due := int64(table.Never)
	for i := range ks.dbs {
		due = min(due, ks.dbs[i].due)
	}
	return due
}
