package script

import (
	"fmt"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// yieldPeriod is how often a busy script yields to other clients.
const yieldPeriod = time.Millisecond

// kind distinguishes scripts from functions.
type kind uint8

const (
	evalKind kind = iota
	functionKind
)

// busyError returns the reply to other clients while a program of this kind exceeds busy-reply-threshold.
func (k kind) busyError() error {
	if k == functionKind {
		return command.Error("BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE.")
	}
	return command.Error("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.")
}

// program is a script or a function, ready to run.
type program struct {
	kind  kind
	name  string // of a script, its SHA-1
	fn    lua.Value
	flags flags
	// transient is set if no value can outlive a run.
	transient bool
}

// run is the script or function that is running. There is at most one.
type run struct {
	call    *engine.Call // nil between runs
	vm      *luaVM
	program *program

	readOnly bool
	wrote    bool
	killed   bool
	// replayed is set if the script comes from a primary or an append-only file, and
	// replayErr is then why it did not run to its end.
	replayed  bool
	replayErr error
	// The clock is first read at the first poll, which a short run never reaches.
	timed            bool
	started, yielded time.Duration

	ballast ballast
	result  lua.Value // while it is written as the reply

	// These are reused by each redis.call.
	request engine.Request
	digits  []byte
	reply   resp.Writer // its RESP3 is what redis.setresp chose
}

// execute runs a program for EVAL or FCALL, and replies.
func (s *Service) execute(c *engine.Call, m *luaVM, p *program, keys int) error {
	readOnly := c.Command.Flags&command.ReadOnly != 0
	replayed := c.Context == engine.Replayed
	if !replayed {
		if err := checkFlags(c, p.flags, readOnly); err != nil {
			return err
		}
	}
	c.Confine(p.flags&(undeclared|allowCrossSlotKeys) == 0)
	r := &s.run
	r.call, r.vm, r.program, r.replayed, r.replayErr = c, m, p, replayed, nil
	r.readOnly, r.wrote, r.killed, r.timed, r.reply.RESP3 = readOnly || p.flags&noWrites != 0, false, false, false, false
	db, mark := c.Client.DB, c.Reply.Mark()

	m.begin(c.Engine, p.transient)
	if err := m.Protect(func() { r.callProgram(c.Args[3:3+keys], c.Args[3+keys:]) }); err != nil {
		// A limit or a kill, outside the script's own code.
		c.Reply.Truncate(mark)
		r.recordReplayError(err)
		r.replyError(m.formatError(err.Value), err.Value)
	}
	if p.kind == evalKind {
		*m.keys, *m.argv = lua.Nil(), lua.Nil()
	}
	m.End()
	r.ballast.recordAllocation(c.Engine, m.Allocated())

	c.EndBusy()
	c.Client.DB, r.call = db, nil
	r.release()
	return r.replayErr
}

// checkFlags refuses a program whose flags conflict with the command or the server's state.
func checkFlags(c *engine.Call, f flags, readOnly bool) error {
	if f&noCluster != 0 && c.Engine.Clustered() {
		return command.Error("ERR Can not run script on cluster, 'no-cluster' flag is set.")
	}
	if err := c.Engine.Role().StaleError; err != nil && f&allowStale == 0 {
		return err
	}
	if f&(undeclared|noWrites) != 0 {
		return nil
	}
	if err := c.Engine.WriteError(); err != nil {
		return err
	}
	if readOnly {
		return command.Error("ERR Can not execute a script with write flag using *_ro command.")
	}
	if f&allowOOM == 0 && isOutOfMemory(c) {
		return command.Error("OOM allow-oom flag is not set on the script, can not run it when used memory > 'maxmemory'")
	}
	return nil
}

func isOutOfMemory(c *engine.Call) bool {
	return c.Engine.Memory.IsExhausted() && c.Config().MaxMemory > 0
}

func (r *run) callProgram(keys, args [][]byte) {
	m, p := r.vm, r.program
	var results []lua.Value
	var err *lua.Error
	if r.replayed {
		m.resetRandomSeed()
	}
	if p.kind == functionKind {
		results, err = m.PCall(p.fn, m.list(keys), m.list(args))
	} else {
		*m.keys = m.list(keys)
		*m.argv = m.list(args)
		results, err = m.PCall(p.fn)
	}
	if err != nil {
		r.recordReplayError(err)
		r.replyError(fmt.Sprintf("%s script: %s, on %s:%d.", m.formatError(err.Value), p.name, err.Source, err.Line), err.Value)
		return
	}
	r.result = lua.Args(results).At(1)
	defer func() { r.result = lua.Nil() }()
	r.replyValue(r.result, 0)
}

// replyError writes an error, and counts it unless it is marked as that of a
// command, which has been counted already.
func (r *run) replyError(text string, from lua.Value) {
	c := r.call
	c.Command.Stats.Failed++
	text = strings.TrimRight(text, "\r\n")
	if from.Table().Field(nameCounted).Truthy() {
		c.Reply.Error(text)
	} else {
		c.Engine.ReplyError(c.Reply, strings.Clone(text))
	}
}

// release drops the buffers that a run has made large, and its strings.
func (r *run) release() {
	const keepBytes, keepArgs = 64 << 10, 64
	if cap(r.reply.Buf) > keepBytes {
		r.reply.Buf = nil
	}
	if cap(r.request.Args) > keepArgs {
		r.request.Args, r.digits = nil, nil
	}
	clear(r.request.Args[:cap(r.request.Args)])
}

// poll is the VM's interrupt hook.
func (r *run) poll() {
	c := r.call
	if c == nil {
		return
	}
	r.ballast.recordAllocation(c.Engine, r.vm.Allocated())
	now := c.Engine.Clock.Elapsed()
	if !r.timed {
		r.timed, r.started, r.yielded = true, now, now
	}
	threshold := c.Config().BusyReplyThreshold
	if threshold == 0 || (now-r.started).Milliseconds() < threshold || now-r.yielded < yieldPeriod {
		return
	}
	if !c.Engine.IsBusy() {
		c.Engine.Logger.Warn("A script is still running: other clients get BUSY until it ends or is killed",
			"script", r.program.name, "elapsed", now-r.started)
	}
	m := r.vm
	if err := c.Busy(r.program.kind.busyError()); err != nil {
		m.Abort(lua.String(strings.TrimPrefix(err.Error(), "ERR ")))
	}
	if r.killed {
		c.Engine.Logger.Warn("A script was killed", "script", r.program.name)
		m.Abort(lua.String("Script killed by user with SCRIPT KILL..."))
	}
	r.yielded = c.Engine.Clock.Elapsed()
}

// newKillHandler returns the handler of SCRIPT KILL or FUNCTION KILL.
func (s *Service) newKillHandler(k kind) func(*engine.Call) error {
	return func(c *engine.Call) error {
		switch r := &s.run; {
		case r.call == nil:
			return command.Error("NOTBUSY No scripts in execution right now.")
		case r.replayed:
			return command.Error("UNKILLABLE The busy script was sent by a master instance in the context of replication and cannot be killed.")
		case r.wrote:
			return command.Error("UNKILLABLE Sorry the script already executed write commands against the dataset. " +
				"You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.")
		case r.program.kind != k:
			return r.program.kind.busyError()
		}
		s.run.killed = true
		c.Reply.OK()
		return nil
	}
}
