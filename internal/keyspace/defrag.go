package keyspace

import (
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
)

// defragger is a pass over every block: the keys' records, then the Objects.
type defragger struct {
	running   bool
	target    int // a database, or after those an Object's handle
	cursor    uint64
	remainder int // the fragmented bytes that the last pass could not reclaim

	hashes []uint64 // scratch space of Compact
}

// DefragStep moves blocks out of sparse slabs, once FragmentedBytes exceeds its value after
// the last pass by tolerance.
func (ks *Keyspace) DefragStep(tolerance int) (more bool) {
	d := &ks.defragger
	waste := ks.FragmentedBytes()
	if !d.running {
		d.remainder = min(d.remainder, waste)
		if waste-d.remainder <= tolerance {
			return false
		}
		*d = defragger{running: true}
	}
	switch handle := d.target - len(ks.dbs); {
	case handle < 0:
		d.cursor = ks.dbs[d.target].defrag(d.cursor)
		ks.version++
	case handle < len(ks.objects.byHandle):
		d.cursor = defragObject(ks.objects.byHandle[handle], d.cursor)
	default:
		*d = defragger{remainder: waste}
		return false
	}
	if d.cursor == 0 {
		d.target++
	}
	return true
}

// defrag takes a step at a cursor, which is a slot above a position in its table.
func (c *contents) defrag(cursor uint64) uint64 {
	p := c.partitionAt(int(cursor >> 32))
	if position := p.Defrag(uint64(uint32(cursor)), nil); position != 0 {
		return uint64(p.first)<<32 | position
	}
	return uint64(p.end()%slot.Count) << 32
}

func defragObject(o value.Object, cursor uint64) uint64 {
	if o == nil {
		return 0
	}
	return o.Defrag(cursor)
}

// Defragmenting reports whether a pass is under way.
func (ks *Keyspace) Defragmenting() bool { return ks.defragger.running }

// FragmentedBytes returns the bytes of free blocks in slabs that are in use.
func (ks *Keyspace) FragmentedBytes() int { return ks.arena.Held() - ks.arena.Used() }

// Compact empties one sparse slab, for when a whole pass would come too late. It
// reports false if the slab holds parts of large values, whose owners only a pass
// can find.
func (ks *Keyspace) Compact() bool {
	refs, hashes := ks.arena.SparseSlabBlocks(ks.sweeper.found), ks.defragger.hashes[:0]
	for _, ref := range refs {
		hashes = append(hashes, ks.Hash(table.KeyIfRecord(ks.arena, ref)))
	}
	ks.sweeper.found, ks.defragger.hashes = refs, hashes
	ks.version++
	remainder := len(refs)
	for i := 0; i < len(ks.dbs) && remainder > 0; i++ {
		if ks.dbs[i].keys > 0 {
			remainder -= ks.dbs[i].relocate(refs, hashes)
		}
	}
	for i := 0; i < len(ks.dbs) && remainder > 0; i++ {
		for p := range ks.dbs[i].all {
			remainder -= p.RelocateSegments(refs)
		}
	}
	for _, ref := range refs {
		if ref != 0 {
			ks.arena.KeepSlab(ref)
			return false
		}
	}
	return len(refs) > 0
}

// relocate moves those of the blocks that are the database's records, and zeroes
// their refs.
func (db *DB) relocate(refs []arena.Ref, hashes []uint64) (moved int) {
	const prefetchDistance = 16
	for i, ref := range refs {
		if i+prefetchDistance < len(refs) {
			db.partitionOf(hashes[i+prefetchDistance]).PrefetchBucket(hashes[i+prefetchDistance])
		}
		if ref == 0 {
			continue
		}
		name, p := table.KeyIfRecord(db.ks.arena, ref), db.partitionOf(hashes[i])
		if found, position := p.Find(hashes[i], name); found == ref {
			p.Replace(hashes[i], position, db.ks.arena.Relocate(ref))
			refs[i] = 0
			moved++
		}
	}
	return moved
}
