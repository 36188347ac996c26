package datadir

import (
	"math"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// Commands returns the commands that work on the store. It needs no lock.
func (s *Store) Commands() []engine.Command {
	const admin = command.Admin | command.NoScript | command.NoAsyncLoading
	return []engine.Command{
		{
			Name: "save", Arity: 1, Flags: admin | command.NoMulti, Run: s.requireSavable(s.save),
			Group: "server", Since: "1.0.0", Summary: "Takes a snapshot, and replies once it is on disk.",
		},
		{
			Name: "bgsave", Arity: -1, Flags: admin, Run: s.requireSavable(s.bgsave),
			Group: "server", Since: "1.0.0", Summary: "Starts a snapshot.",
		},
		{
			Name: "bgrewriteaof", Arity: 1, Flags: admin, Run: s.requireSavable(s.bgrewriteaof),
			Group: "server", Since: "1.0.0", Summary: "Starts a snapshot, in order to shorten the journal.",
		},
		{
			Name: "lastsave", Arity: 1, Flags: command.Loading | command.Stale | command.Fast, Run: s.lastsave,
			ACL: acl.Admin | acl.Dangerous, Tips: "nondeterministic_output",
			Group: "server", Since: "1.0.0", Summary: "Tells when the last snapshot was saved.",
		},
		{
			Name: "waitaof", Arity: 4, Flags: command.Blocking, Run: s.waitaof,
			ACL: acl.Connection, Tips: "request_policy:all_shards response_policy:agg_min",
			Group: "generic", Since: "7.2.0", Summary: "Waits until the connection's writes are synced to disk.",
		},
	}
}

// requireSavable refuses a command where no snapshot can be taken. After the journal has
// failed, memory holds writes that were never acknowledged.
func (s *Store) requireSavable(run func(*engine.Call) error) func(*engine.Call) error {
	return func(c *engine.Call) error {
		switch {
		case s.inMemory():
			return errNoDirectory
		case s.journal != nil && s.journal.Err() != nil:
			return command.Errorf("ERR %v", s.journal.Err())
		}
		return run(c)
	}
}

const errSaving command.Error = "ERR Background save already in progress"

func (s *Store) isRunning(p purpose) bool { return s.job != nil && s.job.purpose == p }

// save blocks only its own client, where Redis blocks all.
func (s *Store) save(c *engine.Call) error {
	if s.isRunning(backup) && s.job.onEnd == nil {
		return errSaving
	}
	if !c.CanBlock() {
		return command.Error("ERR Command not allowed inside a transaction")
	}
	s.cancelJob()
	waiter := c.Suspend(0, nil)
	s.startSnapshot(backup).onEnd = func(err error) {
		s.releaseIdleLock()
		waiter.Finish(func(reply *resp.Writer) {
			if err == nil {
				reply.OK()
			} else {
				s.engine.ReplyError(reply, "ERR "+err.Error())
			}
		})
	}
	return nil
}

func (s *Store) bgsave(c *engine.Call) error {
	schedule := len(c.Args) > 1
	switch {
	case len(c.Args) > 2 || schedule && !c.Is(1, "schedule"):
		return command.ErrSyntax
	case s.isRunning(backup):
		return errSaving
	case s.job != nil && !schedule && c.CanBlock():
		return command.Error("ERR Another child process is active (AOF?): can't BGSAVE right now. " +
			"Use BGSAVE SCHEDULE in order to schedule a BGSAVE whenever possible.")
	case s.job != nil || !c.CanBlock():
		s.requested[backup] = true
		c.Reply.Status("Background saving scheduled")
	default:
		s.startSnapshot(backup)
		c.Reply.Status("Background saving started")
	}
	return nil
}

func (s *Store) bgrewriteaof(c *engine.Call) error {
	switch {
	case s.isRunning(compaction):
		return command.Error("ERR Background append only file rewriting already in progress")
	case s.job != nil || !c.CanBlock():
		s.requested[compaction] = true
		c.Reply.Status("Background append only file rewriting scheduled")
	default:
		s.startSnapshot(compaction)
		c.Reply.Status("Background append only file rewriting started")
	}
	return nil
}

func (s *Store) lastsave(c *engine.Call) error {
	c.Reply.Int64(max(s.lastSave.Unix(), 0))
	return nil
}

// Replicas are the servers that follow this one.
type Replicas interface {
	// Counter returns a function that counts those which have every write before c.
	Counter(c *engine.Call, synced bool) func() int64
	// Await calls done whenever that may have changed, until it returns true.
	Await(done func() bool)
}

// waitaof waits for all writes so far, which include the client's own.
func (s *Store) waitaof(c *engine.Call) error {
	local, err := c.IntIn(1, 0, 1, "")
	if err != nil {
		return err
	}
	replicas, err := c.IntIn(2, 0, math.MaxInt64, command.ErrNotPositive)
	if err != nil {
		return err
	}
	timeout, err := c.TimeoutMillis(3)
	if err != nil {
		return err
	}
	if c.Engine.Role().Follows {
		return command.Error("ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas " +
			"are just local and are not propagated.")
	}
	count := func() int64 { return 0 }
	if s.Replicas != nil {
		count = s.Replicas.Counter(c, true)
	}
	log, tail := s.journal, c.Engine.Effects.LastIndex()
	if local > 0 && log == nil {
		return command.Error("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")
	}
	synced := func() bool { return log != nil && log.Synced() >= tail }
	reply := func(w *resp.Writer) {
		w.Array(2)
		w.Flag(synced())
		w.Int64(count())
	}
	// Under appendfsync always the reply would wait for the sync in any case.
	awaitSync := log != nil && !synced() && (local > 0 || c.Config().AppendFsync == "always")
	if !c.CanBlock() || count() >= replicas && !awaitSync {
		reply(c.Reply)
		return nil
	}
	waiter := c.Suspend(timeout, reply)
	done := func() bool {
		if count() >= replicas && (!awaitSync || synced() || log.Err() != nil) {
			waiter.Finish(reply)
		}
		return waiter.Done()
	}
	if s.Replicas != nil && count() < replicas {
		s.Replicas.Await(done)
	}
	if awaitSync {
		c.Engine.Effects.CloseEntry()
		log.NotifySynced(tail, wakeFunc(func() {
			go s.engine.Do(func() { done() }) //nolint:errcheck // A stopped engine has dropped the client.
		}))
	}
	return nil
}

type wakeFunc func()

func (f wakeFunc) Wake() { f() }
