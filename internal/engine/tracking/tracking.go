// Package tracking is the server's side of client-side caching: it remembers which
// clients may have cached which keys, and says whom to send an invalidation. As in
// Redis, it ignores databases.
package tracking

import (
	"bytes"
	"maps"
	"slices"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/pubsub"
)

// Options are those of CLIENT TRACKING.
type Options struct {
	Redirect                 int64 // a client's ID, or zero
	Broadcast, OptIn, OptOut bool
	NoLoop                   bool
	Prefixes                 []string
	// Caching is set by CLIENT CACHING, for the next command or transaction.
	Caching bool
	// Broken is set once the client named by Redirect is found to be disconnected.
	Broken bool
}

// TracksReads reports whether the keys of the current command are to be remembered.
func (o *Options) TracksReads() bool {
	return !o.Broadcast && (!o.OptIn || o.Caching) && (!o.OptOut || !o.Caching)
}

// Tracker is a client that has tracking on.
type Tracker struct {
	Options
	// send delivers an invalidation of the named keys, or with nil of all.
	send          func(names []string)
	subscriptions pubsub.Member[*Tracker]
}

// Table is all the trackers and the keys that they have read. The zero value is empty.
type Table struct {
	trackers map[int64]*Tracker // by client ID
	// readers holds IDs, so that a client can leave without a search.
	readers   map[string]readerSet
	itemCount int
	prefixes  map[string]*broadcast
	// hub has the trackers of each prefix, as a channel of that name.
	hub     pubsub.Hub[*Tracker]
	pending []*broadcast // those with changes to send; nil when none
}

// broadcast is a tracked prefix, and the keys changed under it.
type broadcast struct {
	prefix  string
	writers map[string]*Tracker // by key: the last writer, or nil if that has tracking off
	// size is about the bytes added to writers. Over maxBroadcastSize, writers is nil
	// and the trackers are told to invalidate every key.
	size int
}

const (
	// maxBroadcastSize bounds the changes of one script or transaction under a prefix.
	maxBroadcastSize = 16 << 20
	// changeOverhead is about the bytes that a change holds beyond its key's name.
	changeOverhead = 64
)

func (b *broadcast) hasOverflowed() bool { return b.size > maxBroadcastSize }

func (b *broadcast) addChange(name []byte, writer *Tracker) {
	keyCount := len(b.writers)
	if b.writers[string(name)] = writer; len(b.writers) > keyCount {
		b.size += len(name) + changeOverhead
	}
	if b.hasOverflowed() {
		b.writers = nil
	}
}

// Active reports whether any client has tracking on.
func (t *Table) Active() bool { return len(t.trackers) > 0 }

// Stats returns the counts that INFO shows.
func (t *Table) Stats() (clients, keys, items, prefixes int) {
	return len(t.trackers), len(t.readers), t.itemCount, len(t.prefixes)
}

func (t *Table) listTrackers(prefix string) []*Tracker {
	return t.hub.Subscribers(pubsub.Channels, []byte(prefix))
}

// Enable turns tracking on for a client, or changes its options and adds prefixes.
func (t *Table) Enable(clientID int64, o Options, send func(names []string)) *Tracker {
	if !t.Active() {
		t.trackers, t.readers, t.prefixes = map[int64]*Tracker{}, map[string]readerSet{}, map[string]*broadcast{}
	}
	tracker := t.trackers[clientID]
	if tracker == nil {
		tracker = &Tracker{send: send}
		t.trackers[clientID] = tracker
	}
	added := o.Prefixes
	if o.Broadcast && len(added) == 0 {
		added = []string{""}
	}
	o.Prefixes = tracker.Prefixes
	for _, prefix := range added {
		if i, found := slices.BinarySearch(o.Prefixes, prefix); !found {
			o.Prefixes = slices.Insert(o.Prefixes, i, prefix)
			if t.prefixes[prefix] == nil {
				t.prefixes[prefix] = &broadcast{prefix: prefix, writers: map[string]*Tracker{}}
			}
			t.hub.Subscribe(tracker, &tracker.subscriptions, pubsub.Channels, prefix)
		}
	}
	tracker.Options = o
	return tracker
}

// Disable turns tracking off for a client that has it on.
func (t *Table) Disable(clientID int64) {
	tracker := t.trackers[clientID]
	t.hub.UnsubscribeAll(&tracker.subscriptions)
	for _, prefix := range tracker.Prefixes {
		if len(t.listTrackers(prefix)) == 0 {
			clear(t.prefixes[prefix].writers) // it may be pending
			delete(t.prefixes, prefix)
		}
	}
	delete(t.trackers, clientID)
	if !t.Active() {
		t.readers, t.itemCount = nil, 0
	}
}

// AddReader remembers that a tracking client has read a key.
func (t *Table) AddReader(name []byte, clientID int64) {
	readers := t.readers[string(name)]
	if readers.contains(clientID) {
		return
	}
	// A key that is never written would otherwise list every client that ever read it.
	if count := len(readers.ids); count > 2*len(t.trackers) {
		readers = readerSet{ids: slices.DeleteFunc(readers.ids, func(id int64) bool { return t.trackers[id] == nil })}
		t.itemCount -= count - len(readers.ids)
	}
	readers.add(clientID)
	t.readers[string(name)] = readers
	t.itemCount++
}

// Trim invalidates up to count keys beyond maxKeys, which is zero for no limit, and
// reports whether more remain.
func (t *Table) Trim(maxKeys, count int) (more bool) {
	if maxKeys == 0 || len(t.readers) <= maxKeys {
		return false
	}
	for name := range t.readers {
		t.invalidateReaders([]byte(name), nil)
		count--
		if count == 0 || len(t.readers) <= maxKeys {
			break
		}
	}
	return len(t.readers) > maxKeys
}

// Invalidate reports a change to a key. writer is nil unless a tracker made it.
// Broadcasts wait for FlushBroadcasts.
func (t *Table) Invalidate(name []byte, writer *Tracker) {
	for _, b := range t.prefixes {
		if !bytes.HasPrefix(name, []byte(b.prefix)) || b.hasOverflowed() {
			continue
		}
		if len(b.writers) == 0 {
			t.pending = append(t.pending, b)
		}
		b.addChange(name, writer)
	}
	t.invalidateReaders(name, writer)
}

func (t *Table) invalidateReaders(name []byte, writer *Tracker) {
	readers, tracked := t.readers[string(name)]
	if !tracked {
		return
	}
	delete(t.readers, string(name))
	t.itemCount -= len(readers.ids)
	names := []string{string(name)}
	for _, id := range readers.ids {
		if tracker := t.trackers[id]; tracker != nil && !tracker.Broadcast && (tracker != writer || !tracker.NoLoop) {
			tracker.send(names)
		}
	}
}

// HasBroadcasts reports whether FlushBroadcasts has anything to send.
func (t *Table) HasBroadcasts() bool { return t.pending != nil }

// FlushBroadcasts sends each prefix's trackers the keys that have changed under it.
func (t *Table) FlushBroadcasts() {
	for _, b := range t.pending {
		changed := slices.Sorted(maps.Keys(b.writers))
		for _, tracker := range t.listTrackers(b.prefix) {
			names := changed
			if tracker.NoLoop {
				names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return b.writers[name] == tracker })
			}
			if len(names) > 0 || b.hasOverflowed() {
				tracker.send(names)
			}
		}
		b.writers, b.size = map[string]*Tracker{}, 0
	}
	t.pending = nil
}

func (t *Table) invalidateAll() {
	if !t.Active() {
		return
	}
	for _, tracker := range t.trackers {
		tracker.send(nil)
	}
	t.readers, t.itemCount = map[string]readerSet{}, 0
}

// BeforeFlush implements engine.DatasetListener.
func (t *Table) BeforeFlush([]*keyspace.DB) { t.invalidateAll() }

// BeforeSwap implements engine.DatasetListener.
func (t *Table) BeforeSwap(_, _ *keyspace.DB) { t.invalidateAll() }

// BeforeLoad implements engine.DatasetListener.
func (t *Table) BeforeLoad() { t.invalidateAll() }

// AfterLoad implements engine.DatasetListener.
func (*Table) AfterLoad(*keyspace.Keyspace) {}

// SlotsAdded implements engine.DatasetListener.
func (*Table) SlotsAdded(*keyspace.DB, *slot.Set) {}

// SlotsRemoved implements engine.DatasetListener. Finding the tracked keys of those
// slots could take a million lookups, so all keys are invalidated.
func (t *Table) SlotsRemoved(*slot.Set) { t.invalidateAll() }
