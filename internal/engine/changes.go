package engine

import (
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/engine/tracking"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/value"
)

// keyObserver is the engine as the keyspace sees it. Whatever must precede or
// accompany a change to a key is here, once.
type keyObserver Engine

func (o *keyObserver) Changing(k *keyspace.Key) {
	o.changes++
	o.propagateChange(k, false)
}

// propagateChange tells the journal, WATCH, blocking and tracking at once, since each
// must act before the command's reply. Key listeners are told after the command.
func (o *keyObserver) propagateChange(k *keyspace.Key, dropped bool) {
	e := (*Engine)(o)
	e.assertLocked()
	if e.Effects.Enabled {
		// A replica's journal does not decide whether a primary's write lasts.
		e.Effects.MarkChanged(k, dropped, e.origin != otherServerJournaled)
	}
	if e.Watches.Len() > 0 && (dropped || !e.executor.keepsWatch(k)) {
		e.Watches.MarkDirty(k.DB().Index, k.Name)
	}
	if e.blocked.HasKeys() {
		e.blocked.Signal(k)
	}
	if e.Tracking.Active() && !e.Keys.LoadingSnapshot && !e.Keys.Hides(k.Hash) {
		var writer *tracking.Tracker
		if x := &e.executor; !dropped && x.depth > 0 {
			writer = x.calls[x.depth-1].Client.tracker
		}
		e.Tracking.Invalidate(k.Name, writer)
	}
	if len(e.listeners.key) > 0 && !e.listeners.loading && !e.Keys.Hides(k.Hash) {
		e.listeners.addChange(k)
	}
}

// keepsWatch reports whether the running command may change k without aborting its watchers.
func (x *Executor) keepsWatch(k *keyspace.Key) bool {
	if x.depth == 0 {
		return false
	}
	cmd := x.calls[x.depth-1].Command
	return cmd != nil && cmd.Flags&command.KeepsWatch != 0 && k.Exists()
}

// AbortWatchers aborts the transactions that watch k, where Redis does so and the command
// has changed nothing or has the flag KeepsWatch.
func (c *Call) AbortWatchers(k *keyspace.Key) {
	if watches := &c.Engine.Watches; watches.Len() > 0 {
		watches.MarkDirty(k.DB().Index, k.Name)
	}
}

func (o *keyObserver) Created(k *keyspace.Key) {
	if o.notifier.Events != 0 && !o.Keys.LoadingSnapshot {
		o.notifier.Notify(k, config.EventNew, "new")
	}
}

func (o *keyObserver) Replaced(k *keyspace.Key, old value.Kind) {
	if o.notifier.Events != 0 {
		o.notifier.NotifyOverwritten(k, old)
	}
}

func (o *keyObserver) Dropped(k *keyspace.Key, evicted bool) {
	cause, count, class, event := journal.Expired, &o.Stats.Expired, config.EventExpired, "expired"
	if evicted {
		cause, count, class, event = journal.Evicted, &o.Stats.Evicted, config.EventEvicted, "evicted"
	}
	if o.Effects.Enabled {
		o.Effects.AppendDeletion(k.DB().Index, cause, "DEL", k.Name)
	}
	*count++
	o.notifier.Notify(k, class, event)
	o.propagateChange(k, true)
}

func (o *keyObserver) ExpireSubkeys(k *keyspace.Key) {
	x, cl := &o.executor, o.internal
	db, handleCount := cl.DB, x.handleCount
	cl.DB = k.DB().Index
	c := x.push(cl, &cl.Out, Direct)
	c.Args, c.Command = nil, nil
	k.Expect(k.Kind())
	o.Modules.expireSubkeys(c, k)
	x.depth--
	cl.DB, x.handleCount = db, handleCount
}

// Flush empties the given databases, as a change by this command.
// The keys of slots that are being imported stay.
func (c *Call) Flush(dbs ...*keyspace.DB) error {
	e := c.Engine
	if e.conditions&isFreezing != 0 && c.Context != Replayed {
		return errFlushWhileFrozen
	}
	for _, db := range dbs {
		e.changes += int64(db.Len())
	}
	e.listeners.broadcast(func(l DatasetListener) { l.BeforeFlush(dbs) })
	for _, db := range dbs {
		e.Effects.MarkFlushed(db.Index)
		if db.Stored() == db.Len() {
			db.Flush()
		} else {
			db.DropSlots(slot.Every().Minus(e.Router.Slots(routing.Importing)))
		}
	}
	e.changes++
	e.Effects.MarkAllChanged()
	return nil
}

// Swap exchanges two databases, as a change by this command.
func (c *Call) Swap(a, b *keyspace.DB) {
	e := c.Engine
	if a != b {
		e.listeners.broadcast(func(l DatasetListener) { l.BeforeSwap(a, b) })
		e.Keys.Swap(a, b)
		e.Effects.MarkSwapped(a.Index, b.Index)
	}
	e.changes++
	e.Effects.MarkAllChanged()
}

// CountAsMove makes the changes to a source and a target count as one, which is
// how save rules count a move in Redis.
func (c *Call) CountAsMove() { c.Engine.changes-- }
