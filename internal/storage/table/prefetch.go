package table

import (
	"math/bits"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

// Hint is what prefetching has found out about a key's slot. It may go stale, which
// costs only the time that it would have saved. The zero Hint knows nothing.
type Hint struct {
	table  *Table
	layout uint64
	slot   Slot
}

// PrefetchHint starts to load the bucket that Find will read first.
func (t *Table) PrefetchHint(h *Hint, hash uint64) {
	if t.count > 0 {
		buckets, home := t.bucketsFor(hash)
		h.table, h.layout, h.slot = t, t.layout, Slot{bucket: &buckets[home]}
		// One record in twenty lies in the next bucket.
		arena.PrefetchPair(h.slot.bucket)
	}
}

// PrefetchRecord starts to load the record that Find will most likely return, and
// returns it, or zero. Call it some time after PrefetchHint.
func (h *Hint) PrefetchRecord(hash uint64) (ref arena.Ref) {
	t, b := h.table, h.slot.bucket
	if t == nil || h.layout != t.layout {
		return 0
	}
	m := b.match(tagOf(hash))
	if m == 0 && b.overflowCount() > 0 {
		buckets, i := t.bucketsFor(hash)
		for tries := 3; tries > 0 && m == 0 && b.overflowCount() > 0; tries-- {
			i = next(buckets, i)
			b = &buckets[i]
			m = b.match(tagOf(hash))
		}
	}
	for ; m != 0; m &= m - 1 {
		h.slot = Slot{b, bits.TrailingZeros(m)}
		ref = b.ref(h.slot.index)
		t.arena.Prefetch(ref, 0)
	}
	return ref
}

// PrefetchWholeRecord is PrefetchRecord for a caller that will read more than the record's start.
func (h *Hint) PrefetchWholeRecord(hash uint64) {
	if ref := h.PrefetchRecord(hash); ref != 0 {
		h.table.arena.PrefetchRest(ref)
	}
}

// FindAt is Find, but tries first the slot that h names.
func (t *Table) FindAt(h *Hint, hash uint64, key []byte) (arena.Ref, Slot) {
	if b, i := h.slot.bucket, h.slot.index; h.table == t && h.layout == t.layout && b.tags[i] == tagOf(hash) {
		if ref := b.ref(i); t.hasKey(ref, key) {
			return ref, Slot{b, i}
		}
	}
	return t.Find(hash, key)
}

// PrefetchBucket is PrefetchHint for a caller that keeps no Hint.
func (t *Table) PrefetchBucket(hash uint64) { t.PrefetchHint(new(Hint), hash) }

// PrefetchInsert is PrefetchBucket for a key that is about to be inserted.
func (t *Table) PrefetchInsert(hash uint64) {
	t.PrefetchBucket(hash)
	if t.count > 0 {
		arena.PrefetchLine(t.segmentAt(t.position(hash)))
	}
}

// PrefetchRecord is Hint.PrefetchRecord for a caller that keeps no Hint.
func (t *Table) PrefetchRecord(hash uint64) arena.Ref {
	var h Hint
	t.PrefetchHint(&h, hash)
	return h.PrefetchRecord(hash)
}
