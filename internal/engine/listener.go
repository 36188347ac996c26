package engine

import (
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/keyspace"
)

// DatasetListener is told of the changes that affect many keys at once. WATCH, tracking
// and blocking are such listeners. It is called under the lock and must change no key.
type DatasetListener interface {
	// BeforeFlush precedes the emptying of databases. Keys of slots that are not owned stay.
	BeforeFlush(dbs []*keyspace.DB)
	// BeforeSwap precedes the exchange of the keys of two databases.
	BeforeSwap(a, b *keyspace.DB)
	// BeforeLoad says that all keys are about to be replaced, at a start or by a full
	// sync. AfterLoad follows when the new ones are complete, and may scan them.
	BeforeLoad()
	AfterLoad(keys *keyspace.Keyspace)
	// SlotsAdded says that the keys of some slots have become visible in db, and
	// SlotsRemoved that those of some slots no longer are.
	SlotsAdded(db *keyspace.DB, slots *slot.Set)
	SlotsRemoved(slots *slot.Set)
}

// KeyListener is told of every change to the visible keys, so that it can keep derived
// data such as an index. A key whose expiration time has passed is reported only when it
// is deleted, so a query must check that time itself.
type KeyListener interface {
	DatasetListener
	// KeyChanged follows the command, expiry or eviction that has changed a key, and
	// precedes the next command, inside a transaction or script too. k is for reading
	// during the call, and nil if the key is now missing. It may be called more than once
	// for a change, and is not called between BeforeLoad and AfterLoad.
	KeyChanged(db *keyspace.DB, name []byte, k *keyspace.Key)
}

// listeners delivers changes to the listeners, in order.
type listeners struct {
	dataset []DatasetListener
	key     []KeyListener
	loading bool // between BeforeLoad and AfterLoad

	changes []changedKey // that have yet to be delivered
	names   []byte       // of those keys
	handle  keyspace.Key
}

type changedKey struct {
	db      *keyspace.DB
	nameEnd int
}

// AddKeyListener registers l, before the data is loaded.
func (e *Engine) AddKeyListener(l KeyListener) {
	e.listeners.dataset, e.listeners.key = append(e.listeners.dataset, l), append(e.listeners.key, l)
}

func (ls *listeners) addChange(k *keyspace.Key) {
	ls.names = append(ls.names, k.Name...)
	ls.changes = append(ls.changes, changedKey{k.DB(), len(ls.names)})
}

func (ls *listeners) deliverChanges() {
	if len(ls.changes) > 0 {
		ls.deliverChangesSlow()
	}
}

func (ls *listeners) deliverChangesSlow() {
	const maxReusedBytes = 64 << 10
	start := 0
	for _, change := range ls.changes {
		name, k := ls.names[start:change.nameEnd], &ls.handle
		if !change.db.Peek(k, name) {
			k = nil
		}
		for _, l := range ls.key {
			l.KeyChanged(change.db, name, k)
		}
		start = change.nameEnd
	}
	ls.changes, ls.names = ls.changes[:0], ls.names[:0]
	if cap(ls.names) > maxReusedBytes {
		ls.changes, ls.names = nil, nil
	}
}

func (ls *listeners) broadcast(event func(DatasetListener)) {
	for _, l := range ls.dataset {
		ls.deliverChanges() // An earlier listener may have expired a key.
		event(l)
	}
}

func (ls *listeners) setLoading(keys *keyspace.Keyspace, loading bool) {
	if loading == ls.loading {
		return
	}
	if loading {
		ls.broadcast(DatasetListener.BeforeLoad)
	} else {
		ls.broadcast(func(l DatasetListener) { l.AfterLoad(keys) })
	}
	ls.loading = loading
}

// SetLoading makes clients get LOADING, or stop getting it.
func (e *Engine) SetLoading(loading bool) {
	e.setCondition(isLoading, loading)
	e.listeners.setLoading(e.Keys, loading)
}

// Loading reports whether clients get LOADING.
func (e *Engine) Loading() bool { return e.conditions&isLoading != 0 }

// ReplaceData empties the databases for a snapshot. Nothing is journaled. Call
// DataReplaced when it has been loaded.
func (e *Engine) ReplaceData() {
	e.listeners.setLoading(e.Keys, true)
	for i := range e.Keys.Databases() {
		db := e.Keys.DB(i)
		e.changes += int64(db.Len())
		db.Flush()
	}
}

// DataReplaced serves the clients that wait for keys which the snapshot has brought.
func (e *Engine) DataReplaced() {
	e.listeners.setLoading(e.Keys, e.Loading())
	if e.executor.depth == 0 { // or else that follows the command
		e.finishStep()
	}
}
