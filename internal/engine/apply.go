package engine

import (
	"errors"
	"fmt"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// Applier runs commands that were decided earlier: the server's own journal, an
// append-only file, or a primary's effects. WATCH, tracking, events and blocked
// readers see them as they see any write. Nothing expires meanwhile. Call it from
// Do, never under a script that is busy.
type Applier struct {
	// Journal has the changes journaled: by Run as their deterministic effects, like
	// those of a client's commands, and by Entry as they came.
	Journal bool

	engine *Engine
	client *Client
	batch  Batch
	args   [][]byte
}

// origin is where replayed commands come from. Redis passes on a command whose
// result depends on a setting as it came, and leaves it to the receiver's setting.
// The journal never does.
type origin uint8

const (
	ownJournal origin = iota
	otherServer
	otherServerJournaled // the effects of each command are journaled here
)

// FromJournal reports whether the command is an effect from Redstart's own
// journal, whose result must not depend on the settings.
func (c *Call) FromJournal() bool { return c.Context == Replayed && c.Engine.origin == ownJournal }

// ErrScriptRaised marks an error that a replayed script has raised. The script may
// have raised the same error on the server that ran it first.
var ErrScriptRaised = errors.New("the script raised an error")

// NewApplier returns an Applier that is in database 0. It needs no lock.
func (e *Engine) NewApplier() *Applier { return &Applier{engine: e, client: e.newInternalClient()} }

// newInternalClient returns a client that has no connection and no ACL restrictions.
func (e *Engine) newInternalClient() *Client { return &Client{engine: e, driver: NoopDriver{}} }

// NoopDriver is the Driver of a client that has no connection.
type NoopDriver struct{}

func (NoopDriver) Wake()   {}
func (NoopDriver) Drop()   {}
func (NoopDriver) Detach() {}

// DB returns the database that the commands so far have left selected.
func (a *Applier) DB() int { return a.client.DB }

// Select makes the next command run in a database that exists.
func (a *Applier) Select(db int) { a.client.DB = db }

// ResolveName returns the original name of the command that another server calls
// name, or an error if there is no such command. It needs no lock.
func (a *Applier) ResolveName(name []byte) (string, error) {
	c := a.engine.table.Replicated.Find(name)
	if c == nil {
		return "", fmt.Errorf("unknown command %.64q: Redstart does not implement it, or the rename-command settings differ", name)
	}
	return c.Name, nil
}

// Add prepares another server's command for Run, and needs no lock. raw is args in
// RESP, or nil. Both must stay unchanged until then.
func (a *Applier) Add(args [][]byte, raw []byte) { a.add(args, raw, &a.engine.table.Replicated) }

func (a *Applier) add(args [][]byte, raw []byte, names *command.NameIndex[Call]) {
	b := &a.batch
	b.Requests = append(b.Requests, Request{Args: args, Raw: raw})
	a.engine.prepare(&b.Requests[len(b.Requests)-1], a.client, names)
}

// Run runs the commands that were added, as one step that no client can see a
// part of. It stops at the first that fails, and returns its error.
func (a *Applier) Run() error {
	e := a.engine
	defer a.finish()
	e.origin = otherServer
	if a.Journal {
		e.origin = otherServerJournaled
	}
	return a.run()
}

func (a *Applier) finish() {
	e := a.engine
	e.origin = ownJournal
	if e.stopped == nil {
		e.finishStep()
	}
}

// Command is Add and Run for one command, which is not to be journaled.
func (a *Applier) Command(args [][]byte) error {
	a.Add(args, nil)
	return a.Run()
}

// Entry is Run for the data of a journal entry, in either format. After an error some
// of its commands have not run.
func (a *Applier) Entry(data []byte) error {
	defer a.finish()
	effects, err := journal.DecodeEffects(data)
	a.engine.Effects.AdvanceCommitTime(effects.CommitTime)
	data = effects.Commands
	for a.client.DB = 0; len(data) > 0 && err == nil; err = a.run() {
		if data, err = a.addWindow(data); err != nil {
			a.batch.Reset()
			return err
		}
	}
	return err
}

// addWindow adds the next few hundred commands of a journal entry, and returns the
// rest. They must be run before the next call.
func (a *Applier) addWindow(data []byte) ([]byte, error) {
	const window = 256
	p, before := resp.Parser{MaxBulk: 1 << 62}, a.args[:0]
	for i := 0; i < window && len(data) > 0; i++ {
		args, n, err := p.Parse(data, before)
		if err != nil || len(args) == len(before) {
			return nil, command.Errorf("malformed command %.40q", data)
		}
		a.add(args[len(before):len(args):len(args)], data[:n], &a.engine.table.Original)
		before, data = args, data[n:]
	}
	a.args = before
	return data, nil
}

func (a *Applier) run() error {
	e, cl, b := a.engine, a.client, &a.batch
	e.setCondition(isApplying, true)
	defer e.setCondition(isApplying, false)
	defer b.Reset()
	for i := range b.Requests {
		r := &b.Requests[i]
		if r.command == nil {
			return a.explainUnresolved(r.Args)
		}
		if e.origin != ownJournal && !r.isReplicable() {
			return fmt.Errorf("%s: %w", r.command.Name, errNotReplicable)
		}
		e.executor.prefetch(b, i)
		cl.Out.Buf = cl.Out.Buf[:0]
		db, changes := cl.DB, e.changes
		_, err := e.executor.run(cl, r, &cl.Out, Replayed)
		switch {
		case e.stopped != nil: // while a busy script had released the lock
			return e.stopped
		case err != nil:
			return fmt.Errorf("%s: %w", r.command.Name, err)
		case a.Journal && e.origin == ownJournal && e.Effects.Log() != nil && e.changes != changes:
			e.Effects.AppendRaw(db, r.Raw)
		}
	}
	return nil
}

// explainUnresolved returns why args is not a valid command.
func (a *Applier) explainUnresolved(args [][]byte) error {
	t := &a.engine.table
	names := &t.Replicated
	if a.engine.origin == ownJournal {
		names = &t.Original
	}
	_, err := names.Explain(args)
	return err
}

const errNotReplicable command.Error = "the command is not allowed in a replication stream or an append-only file"

// isReplicable reports whether another server may send the request. Commands that
// act on a connection, on the process or on a third server are excluded.
func (r *Request) isReplicable() bool {
	cmd := r.command
	if cmd.Flags&(command.Write|command.MayWrite|command.ReadOnly) != 0 {
		return cmd.Flags&command.SendsValues == 0
	}
	return cmd.Name == "select" || cmd.Name == "ping" || cmd.Group == "scripting" || r.flags()&command.Write != 0
}

// NestedReplayed is Nested for a script that is itself replayed. The limits on
// clients do not apply to its commands.
func (c *Call) NestedReplayed(r *Request, reply *resp.Writer) {
	_, _ = c.executor.run(c.Client, r, reply, Replayed) // An error is the reply too.
}

// Nested reports whether the command being run is part of a transaction or a
// script, where the open journal entry must not be closed.
func (e *Engine) Nested() bool { return e.executor.depth > 1 }
