package engine

import (
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/value"
)

// Notify sends a keyspace event of the given class, and then "del" if the key
// was deleted with its last element. Call it after the change.
func (c *Call) Notify(k *keyspace.Key, class config.Events, event string) {
	c.NotifySubkeys(k, class, event, nil)
}

// NotifySubkeys is Notify for an event that concerns some fields of a value.
func (c *Call) NotifySubkeys(k *keyspace.Key, class config.Events, event string, fields [][]byte) {
	if n := &c.Engine.notifier; n.Events != 0 {
		n.NotifySubkeys(k, class, event, fields)
	}
}

// SubkeyEventsEnabled reports whether NotifySubkeys has any use for its fields.
func (c *Call) SubkeyEventsEnabled() bool { return c.Engine.notifier.SubkeyEventsEnabled() }

// NotifyOverwritten sends the events for a value of kind old that k has replaced,
// where the command deleted it first in order to send other events before.
func (c *Call) NotifyOverwritten(k *keyspace.Key, old value.Kind) {
	c.Engine.notifier.NotifyOverwritten(k, old)
}

// ExpireFields has remove delete expired fields from the hash under k, through
// the handle that it is given, and return their names. The deletion is journaled
// and announced on its own: it is no part of the command that came across it.
func (c *Call) ExpireFields(k *keyspace.Key, remove func(*keyspace.Key) [][]byte) {
	e := c.Engine
	changes := e.changes
	own := c.open(k.DB(), k.Name, k.Hash, new(keyspace.Hint), Peeking)
	if fields := remove(own); len(fields) > 0 {
		if e.Effects.Enabled {
			e.Effects.AppendDeletion(c.Client.DB, journal.Expired, "HDEL", append([][]byte{k.Name}, fields...)...)
			c.Client.requiredIndex = e.Effects.OpenIndex()
		}
		e.Stats.ExpiredFields += int64(len(fields))
		c.NotifySubkeys(own, config.EventHash, "hexpired", fields)
	}
	c.Release(own)
	e.changes = changes
}
