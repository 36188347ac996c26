package engine

import (
	"slices"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// Executor is the state of one thread that runs commands. Handlers reach it through
// their Call. Since every command runs under the exclusive lock, an Engine has one.
type Executor struct {
	engine *Engine

	calls       []*Call // a stack: EXEC and scripts run commands inside a command
	depth       int
	handles     []*keyspace.Key // a stack of the keys that those calls have open
	handleCount int
	runs        uint64         // counts commands, holds of the lock, and eviction steps
	queued      Request        // the command of a transaction that is running
	queuedPin   *buffer.Shared // holds the bytes of queued, if they were not copied

	timer      commandTimer
	prefetcher prefetcher
	// Scratch space for finding and checking a request's keys.
	keyArgs    []command.KeyArg
	aclRequest acl.Request
}

// IsEntryFull reports whether the lock should be released before another request
// runs, so that the effects so far go to the journal.
func (x *Executor) IsEntryFull() bool { return x.engine.Effects.IsFull() && x.engine.busy == nil }

// Serve collects a client's push buffer and runs its requests, which are those from
// from to to in the batch. It stops early if the client must wait or leave, or
// once the Weight of cl.Out is over limit or IsEntryFull, and returns
// the first request not run.
func (x *Executor) Serve(cl *Client, b *Batch, from, to, limit int) int {
	e := x.engine
	cl.woken = false
	start := cl.Out.Len()
	if from < to {
		cl.lastActive, e.scheduler.lastRequest = e.scheduler.lastTick, e.scheduler.lastTick
		e.Stats.LargestBatch = max(e.Stats.LargestBatch, int64(len(b.Requests)))
	}
	for cl.collectPushes(); from < to && cl.runnable() && cl.Out.Weight() <= limit && !x.IsEntryFull(); from++ {
		if len(b.Requests) > 1 {
			x.prefetch(b, from)
		}
		if !x.execute(cl, &b.Requests[from]) {
			break
		}
	}
	cl.endTurn(cl.Out.Len() - start)
	return from
}

// execute runs a request from a client, unless it has to be postponed.
func (x *Executor) execute(cl *Client, r *Request) bool {
	e := x.engine
	mark, muted := len(cl.Out.Buf), cl.modes&(replyOff|replySkip) != 0
	if r.command == nil || e.conditions != 0 || cl.modes != 0 && (cl.modes != needsACLCheck || !cl.isTriviallyAllowed(r)) ||
		r.keySlot != routing.NoSlot && !e.Router.Serves(r.keySlot) {
		if !x.executeChecked(cl, r) {
			return false
		}
	} else {
		_, _ = x.run(cl, r, &cl.Out, Direct)
	}
	if muted {
		cl.muteReply(r.command, mark)
	}
	cl.Last = r.command
	cl.Traffic.Commands++
	if e.blocked.HasReady() || e.Tracking.HasBroadcasts() {
		e.finishStep()
	}
	cl.collectPushes()
	return true
}

// finishStep does what follows a whole command, transaction or script.
func (e *Engine) finishStep() {
	if e.busy == nil {
		e.listeners.deliverChanges()
		e.blocked.ServeReady()
		e.Tracking.FlushBroadcasts()
	}
}

func (x *Executor) push(cl *Client, reply *resp.Writer, context Context) *Call {
	if x.depth == len(x.calls) {
		x.calls = append(x.calls, &Call{Engine: x.engine, executor: x})
	}
	c := x.calls[x.depth]
	x.depth++
	x.runs++
	c.run = x.runs
	c.Client, c.Reply, c.Context = cl, reply, context
	c.replyMark, c.replyFrom, c.rewritten, c.blocked = reply.Mark(), reply.Len(), false, false
	return c
}

// run calls a command's handler and does all that every command needs. It
// returns the handler's error, which is also the reply, and whether it blocked.
func (x *Executor) run(cl *Client, r *Request, reply *resp.Writer, context Context) (blocked bool, err error) {
	e := x.engine
	e.assertLocked()
	cmd := r.command
	if x.depth == 0 {
		e.Effects.BeginStep()
	}
	c := x.push(cl, reply, context)
	c.Args, c.Command, c.hash, c.hint, c.keySlot = r.Args, cmd, r.hash, &r.hint, r.keySlot
	handleCount, changes, db := x.handleCount, e.changes, cl.DB
	if cmd.Flags&command.ManyKeys != 0 && r.otherHashes[len(r.otherHashes)-1] != 0 {
		x.prefetchKeys(c)
	}

	if e.Profiler.shouldTime(cmd, r) {
		err = e.Profiler.runTimed(c)
	} else if err = cmd.Run(c); c.replySize() > largeReply {
		e.Profiler.timeLargeReply(c)
	}

	if err != nil {
		reply.Truncate(c.replyMark)
		e.ReplyError(reply, err.Error())
		cmd.Stats.Failed++
	}
	if e.Effects.Enabled {
		c.recordEffects(r, db, e.changes != changes)
	}
	if cl.tracker != nil {
		c.trackReads()
	}
	e.listeners.deliverChanges()
	if e.Keys.HasBacklog() {
		e.Keys.ApplyBackpressure()
	}
	if !c.blocked {
		cmd.Stats.Calls++
	}
	x.handleCount = handleCount
	x.depth--
	if x.depth == 0 && x.timer.timeIsStale {
		x.timer.timeIsStale = false
		e.Keys.ResetTime()
	}
	return c.blocked, err
}

// Nested runs a prepared request, whose command is not nil, for the script that
// c is running, and writes its reply, which may be an error, to reply. The
// script has made the checks that are particular to scripts, and restores the
// client's database when it ends.
func (c *Call) Nested(r *Request, reply *resp.Writer) error {
	e := c.Engine
	var err error
	if c.Client.modes&needsACLCheck != 0 {
		err = e.Access.authorize(c.Client, r, InScript)
	}
	if err == nil && r.keySlot != routing.NoSlot {
		err = c.routeInScript(r)
	}
	if err != nil {
		r.command.Stats.Rejected++
		e.ReplyError(reply, err.Error())
		return err
	}
	_, err = c.executor.run(c.Client, r, reply, InScript)
	return err
}

// releaseScratch lets the collector have the requests that scratch space still
// points into, which may be large.
func (x *Executor) releaseScratch() {
	e := x.engine
	const keep = 256
	if len(x.handles) > keep {
		x.handles = slices.Clone(x.handles[:keep])
	}
	for _, k := range x.handles {
		k.Name = nil
	}
	for _, c := range x.calls {
		*c = Call{Engine: e, executor: x}
	}
	x.prefetcher, x.queued, e.internal.Out.Buf = prefetcher{}, Request{}, nil
}
