package engine

import (
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// SetLog sends effects to log from now on, or with nil nowhere.
func (e *Engine) SetLog(log effect.Log) {
	e.Effects.SetLog(log)
	e.setCondition(isJournalBroken, false)
}

// SetFeed sends later effects to a feed too, or with nil to none. They begin with
// a SELECT, even if the feed is the same as before.
func (e *Engine) SetFeed(to effect.Feed) {
	e.Effects.SetFeed(to, e.table.RenameInStream)
	if !e.Effects.HasJournal() {
		e.SetLog(nil)
	}
}

// handleLogFailure acts on a log that will release nothing more. A deposed primary must
// not go on to serve what is durable, as a standalone server does: it may be stale.
func (e *Engine) handleLogFailure() {
	if e.Effects.IsReplicated() {
		e.SetRole(Role{WriteError: ErrReadOnly})
		return
	}
	e.Logger.Error("The journal has failed: writes are refused until it has been replaced", "error", e.Effects.Log().Err())
	e.setCondition(isJournalBroken, true)
}

// recordEffects journals a command that has run, and notes what its reply depends on.
func (c *Call) recordEffects(r *Request, db int, changed bool) {
	const publishes = command.PubSub | command.MayWrite
	cmd, effects := r.command, &c.Engine.Effects
	switch {
	case cmd.Flags&publishes == publishes:
		effects.FeedMessage(cmd.Name, r.Args[1:])
	case !changed || c.rewritten || cmd.Flags&(command.Write|command.MayWrite) == 0 || cmd.Flags&command.Nests != 0:
	case r.Raw != nil && !cmd.Renamed && len(r.Raw) < minPinnedRequest:
		effects.AppendRaw(db, r.Raw)
	default:
		c.recordRequest(r, db)
	}
	if changed || cmd.Keys == nil && cmd.Flags&command.ReadOnly != 0 {
		c.DependOnAll()
	}
	effects.EndCommand(c.executor.depth > 1)
}

// minPinnedRequest is the size from which the journal may borrow a request's long arguments.
const minPinnedRequest = 128 << 10

func (c *Call) recordRequest(r *Request, db int) {
	effects := &c.Engine.Effects
	w := effects.BeginCommand(db)
	w.Array(len(r.Args))
	w.String(r.command.RootName())
	for _, arg := range r.Args[1:] {
		var pin *buffer.Shared
		if len(arg) >= arena.MinPinSize {
			pin = c.pinRequest(len(r.Raw))
		}
		effects.WriteArg(arg, pin)
	}
}

// pinRequest returns a pin on the buffer that holds Args, or nil if size bytes of it are
// better copied.
func (c *Call) pinRequest(size int) *buffer.Shared {
	switch queuedPin := c.executor.queuedPin; {
	case size < minPinnedRequest:
	case c.Context == Direct:
		return c.Client.pinInput(size)
	case c.Context == InTransaction && queuedPin != nil:
		return queuedPin.Retain()
	}
	return nil
}

// PinArg returns the pin that Recorder.WriteArg takes for argument i: nil unless it is so
// long that the journal should not copy it.
func (c *Call) PinArg(i int) *buffer.Shared { return c.pinRequest(len(c.Args[i])) }

// WriteEffectArg is w.Bulk for the result of Effect, but does not copy b if it is a long
// argument of the request.
func (c *Call) WriteEffectArg(w *resp.Writer, b []byte) {
	for i := 0; len(b) >= minPinnedRequest && i < len(c.Args); i++ {
		if arg := c.Args[i]; len(arg) == len(b) && &arg[0] == &b[0] {
			c.Engine.Effects.WriteArg(arg, c.PinArg(i)) // Passing b would make it escape.
			return
		}
	}
	w.Bulk(b)
}

// Effect starts a journaled command of n words, to stand in for the one being
// run, and returns where to write them as bulk strings; or nil if nothing is
// journaled. Write them all before opening another key. It may be called any
// number of times.
func (c *Call) Effect(n int) *resp.Writer {
	c.rewritten = true
	f := &c.Engine.Effects
	if !f.Enabled {
		return nil
	}
	w := f.BeginCommand(c.Client.DB)
	w.Array(n)
	c.Client.requiredIndex = f.OpenIndex()
	return w
}

// EffectOf is Effect for a command whose words are at hand.
func (c *Call) EffectOf(name string, args ...[]byte) {
	if w := c.Effect(1 + len(args)); w != nil {
		w.String(name)
		for _, arg := range args {
			c.WriteEffectArg(w, arg)
		}
	}
}

// ChangedAll counts the command as a write to something other than single keys,
// such as the functions. Every later read waits for it.
func (c *Call) ChangedAll() {
	c.Engine.changes++
	c.Engine.Effects.MarkStateChanged()
}

// DependOnAll holds the reply until every write so far is durable. Commands
// that are ReadOnly and have no keys need not call it.
func (c *Call) DependOnAll() { c.Client.requiredIndex = c.Engine.Effects.LastIndex() }

// Changes returns how many times commands have changed a key since the start.
func (e *Engine) Changes() int64 { return e.changes }

// DependOnGlobalState holds the reply until the latest ChangedAll is durable. A command
// that reads the functions calls it, as one that opens a key need not.
func (c *Call) DependOnGlobalState() {
	c.Client.requiredIndex = max(c.Client.requiredIndex, c.Engine.Effects.LastGlobalChange())
}
