// Package watch holds the keys of WATCH, and marks a client's transaction dirty when
// one of them changes. Adding, removing and marking take constant time per key.
package watch

import (
	"iter"
	"maps"
	"slices"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/keyspace"
)

// Key is a key name in a database.
type Key struct {
	DB   int
	Name string
}

// Watcher is one client's watched keys. The zero value watches none.
type Watcher struct {
	// indexes has the watcher's index in Registry.watchers for each key, or notListed.
	indexes map[Key]int
	// Dirty is set once a watched key has changed.
	Dirty bool
}

const notListed = -1

// Len returns the number of watched keys.
func (w *Watcher) Len() int { return len(w.indexes) }

// Keys yields the watched keys.
func (w *Watcher) Keys() iter.Seq[Key] { return maps.Keys(w.indexes) }

// Registry is the watchers of every key.
type Registry struct {
	keys     *keyspace.Keyspace
	watchers map[Key][]*Watcher
}

// NewRegistry returns an empty registry.
func NewRegistry(keys *keyspace.Keyspace) Registry { return Registry{keys, map[Key][]*Watcher{}} }

// Len returns how many keys have a watcher that is not dirty.
func (r *Registry) Len() int { return len(r.watchers) }

// Add makes w watch key, and reports false if it did already.
func (r *Registry) Add(w *Watcher, key Key) bool {
	if _, watching := w.indexes[key]; watching {
		return false
	}
	if w.indexes == nil {
		w.indexes = map[Key]int{}
	}
	if w.Dirty {
		w.indexes[key] = notListed
	} else {
		w.indexes[key] = len(r.watchers[key])
		r.watchers[key] = append(r.watchers[key], w)
	}
	return true
}

// Reset makes w clean, with no watched keys.
func (r *Registry) Reset(w *Watcher) {
	const maxReusedKeys = 64 // a larger map would keep its memory, and be slow to clear
	r.unlist(w)
	w.Dirty = false
	if len(w.indexes) > maxReusedKeys {
		w.indexes = nil
	}
	clear(w.indexes)
}

// unlist removes w from the watchers of each of its keys, by moving the last watcher
// to its index.
func (r *Registry) unlist(w *Watcher) {
	for key, index := range w.indexes {
		if index == notListed {
			continue
		}
		watchers := r.watchers[key]
		last := len(watchers) - 1
		watchers[index] = watchers[last]
		watchers[index].indexes[key] = index
		w.indexes[key] = notListed
		if last == 0 {
			delete(r.watchers, key)
		} else {
			r.watchers[key] = slices.Delete(watchers, last, last+1)
		}
	}
}

// MarkDirty marks the watchers of a key. Later writes need not visit them again, so
// they are unlisted.
func (r *Registry) MarkDirty(db int, name []byte) { r.markWatchers(r.watchers[Key{db, string(name)}]) }

func (r *Registry) markWatchers(watchers []*Watcher) {
	for _, w := range slices.Backward(watchers) {
		w.Dirty = true
		r.unlist(w)
	}
}

func (r *Registry) markIf(affected func(db int, name []byte) bool) {
	for key := range r.watchers {
		// affected may expire the key, which changes its watchers.
		if affected(key.DB, []byte(key.Name)) {
			r.markWatchers(r.watchers[key])
		}
	}
}

// BeforeFlush implements engine.DatasetListener. As in Redis, a missing key stays clean.
func (r *Registry) BeforeFlush(dbs []*keyspace.DB) {
	r.markIf(func(index int, name []byte) bool {
		return slices.ContainsFunc(dbs, func(db *keyspace.DB) bool { return db.Index == index && r.exists(db, name) })
	})
}

// BeforeSwap implements engine.DatasetListener.
func (r *Registry) BeforeSwap(a, b *keyspace.DB) {
	r.markIf(func(index int, name []byte) bool {
		return (index == a.Index || index == b.Index) && (r.exists(a, name) || r.exists(b, name))
	})
}

// exists expires the key if it is due, which counts as a change too.
func (r *Registry) exists(db *keyspace.DB, name []byte) bool {
	var k keyspace.Key
	db.Open(&k, name, r.keys.Hash(name))
	return k.Exists()
}

// BeforeLoad implements engine.DatasetListener.
func (r *Registry) BeforeLoad() { r.markIf(func(int, []byte) bool { return true }) }

// AfterLoad implements engine.DatasetListener.
func (*Registry) AfterLoad(*keyspace.Keyspace) {}

// SlotsAdded implements engine.DatasetListener.
func (*Registry) SlotsAdded(*keyspace.DB, *slot.Set) {}

// SlotsRemoved implements engine.DatasetListener.
func (r *Registry) SlotsRemoved(slots *slot.Set) {
	r.markIf(func(_ int, name []byte) bool { return slots.Has(slot.Of(name)) })
}
