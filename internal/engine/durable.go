package engine

import (
	"context"
	"time"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// WaitUntilDurable blocks, with the lock held, until the journal has released the last
// write to each of keys. It is for a command whose values leave the server other than
// in its reply. It fails for a key that was written in the journal entry of the current
// transaction or script, which cannot be committed before that ends.
func (c *Call) WaitUntilDurable(keys []*keyspace.Key, timeout time.Duration) error {
	e := c.Engine
	f := &e.Effects
	if !f.HasJournal() {
		return nil
	}
	if !e.Nested() {
		e.Effects.CloseEntry()
	}
	var index uint64
	for _, k := range keys {
		lastChange := f.LastChange(k.Hash)
		if lastChange >= f.OpenIndex() && f.Mentions(k.Name) { // Mentions rules out a hash collision.
			return command.Errorf("ERR key %.64q has a write that is not durable until this transaction or script ends; "+
				"call '%s' separately", k.Name, c.Command.Name)
		}
		index = max(index, min(lastChange, f.OpenIndex()-1))
	}
	if f.Log().Released() >= index {
		return nil
	}
	f.Log().Flush() // The flush may have been deferred until the lock is released.
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := journal.WaitForRelease(ctx, f.Log(), index); err != nil {
		return command.Errorf("IOERR error or timeout waiting for the journal; no key was sent: %v", err)
	}
	return nil
}
