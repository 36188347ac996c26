package effect

import (
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/arena"
)

// LastChange returns an entry at or after the last that changed the key with this hash.
func (r *Recorder) LastChange(hash uint64) uint64 {
	return max(r.lastChanges[hash%changeTableSize], r.lastGlobalChange)
}

// PrefetchLastChange starts to load what LastChange reads.
func (r *Recorder) PrefetchLastChange(hash uint64) {
	if r.lastChanges != nil {
		arena.PrefetchLine(&r.lastChanges[hash%changeTableSize])
	}
}

// LastGlobalChange returns the entry of the last MarkAllChanged.
func (r *Recorder) LastGlobalChange() uint64 { return r.lastGlobalChange }

// MarkChanged records, while Enabled, that k is about to change or has just been dropped.
// With holdReads, later reads of k wait for the open entry.
func (r *Recorder) MarkChanged(k *keyspace.Key, dropped, holdReads bool) {
	if holdReads {
		r.lastChanges[k.Hash%changeTableSize] = r.index
	}
	if r.writeSet != nil {
		r.writeSet.addKey(k, dropped || k.Exists())
	}
}

// MarkAllChanged makes every later read wait for the open entry.
func (r *Recorder) MarkAllChanged() { r.lastGlobalChange = r.index }

// MarkStateChanged is MarkAllChanged for a change outside the keys, such as to the
// functions. Coalescing cannot replace its effect.
func (r *Recorder) MarkStateChanged() {
	r.MarkAllChanged()
	r.writeSet = nil
}

// MarkFlushed records that a database is emptied.
func (r *Recorder) MarkFlushed(index int) {
	if r.writeSet != nil {
		db := r.writeSet.findOrAddDB(index)
		db.flushed, db.existed = true, map[string]bool{}
	}
}

// MarkSwapped records that two databases exchange their keys.
func (r *Recorder) MarkSwapped(a, b int) {
	if w := r.writeSet; w != nil {
		w.databases[a], w.databases[b] = w.findOrAddDB(b), w.findOrAddDB(a)
	}
}
