package engine

import (
	"time"

	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// Waiter is a client's blocked command.
type Waiter struct {
	entry     blocking.Waiter
	client    *Client
	request   Request
	muted     bool
	onTimeout func(*resp.Writer)

	// Storage for the usual command, so that blocking takes one allocation.
	args [6][]byte
	raw  [128]byte
}

// CanBlock reports whether the command came straight from a client.
func (c *Call) CanBlock() bool { return c.Context <= Retried }

// Block makes the command wait, or gives the reply of a timeout if it cannot.
// The handler writes no reply, and returns what Block returns. The command is
// run again with the Args that it has now, so a handler may first replace one,
// such as the "$" of XREAD, with what it stood for.
func (c *Call) Block(wait blocking.Wait) error {
	switch {
	case c.Context == Retried:
		c.blocked = true
		c.Engine.blocked.ScheduleRetry(&c.Client.waiter.entry, wait.RetryIn)
		return nil
	case !c.CanBlock() && wait.NullBulk:
		c.Reply.Null()
		return nil
	case !c.CanBlock():
		c.Reply.NullArray()
		return nil
	}
	w := c.Suspend(wait.Timeout, (*resp.Writer).NullArray)
	w.request.Raw = resp.AppendCommand(w.raw[:0], c.Args...)
	parser := resp.Parser{MaxBulk: int64(len(w.request.Raw))}
	w.request.Args, _, _ = parser.Parse(w.request.Raw, w.args[:0])
	c.Engine.blocked.Enqueue(&w.entry, c.Client.DB, &wait)
	return nil
}

// Suspend leaves the command, which CanBlock, without a reply until Finish is
// called or the timeout, if not zero, passes. It is for commands that wait for
// something other than keys.
func (c *Call) Suspend(timeout time.Duration, onTimeout func(*resp.Writer)) *Waiter {
	w := &Waiter{client: c.Client, onTimeout: onTimeout}
	w.request = Request{client: c.Client, command: c.Command, hash: c.hash, keySlot: c.keySlot}
	c.blocked, c.Client.waiter = true, w
	c.Engine.blocked.Add(&w.entry, w, timeout)
	return w
}

// Finish gives a blocked command its reply, unless it has ended already.
func (w *Waiter) Finish(reply func(*resp.Writer)) {
	if cl := w.client; cl.waiter == w {
		reply(w.startReply())
		w.request.command.Stats.Calls++
		w.resume(len(cl.pushBuffer.Buf))
	}
}

// Done reports whether the command has its reply, or its client has disconnected.
func (w *Waiter) Done() bool { return w.client.waiter != w }

// startReply returns where to write the reply. That is not the client's push buffer, which
// may get messages from the command itself, and is dropped if they overflow it.
func (w *Waiter) startReply() *resp.Writer {
	reply := &w.client.engine.waiterReply
	reply.Buf, reply.RESP3, reply.Shares = buffer.Grow(reply.Buf[:0], 1), w.client.pushBuffer.RESP3, w.client.pushBuffer.Shares
	return reply
}

// resume ends the wait, and puts the reply at an offset in the client's push buffer.
func (w *Waiter) resume(at int) {
	cl, reply := w.client, &w.client.engine.waiterReply
	w.remove()
	if !w.muted && !cl.killed {
		cl.pushBuffer.Take(reply, at)
	}
	reply.Release()
	cl.lastActive = cl.engine.scheduler.lastTick
	cl.pushAdded()
}

// Blocked reports whether the client waits in a command, or for a pause to end.
func (cl *Client) Blocked() bool { return cl.waiter != nil || cl.modes&postponed != 0 }

// Unblock ends the client's blocked command with err, or with nil as if it had
// timed out, and reports whether it had one that may be ended.
func (cl *Client) Unblock(err error) bool {
	w := cl.waiter
	switch {
	case w == nil || w.onTimeout == nil:
		return false
	case err == nil:
		w.Finish(w.onTimeout)
	default:
		w.request.command.Stats.Failed++
		w.Finish(func(reply *resp.Writer) { cl.engine.ReplyError(reply, err.Error()) })
	}
	return true
}

// BlockingStats counts the blocked clients and their keys.
func (e *Engine) BlockingStats() blocking.Stats {
	stats := e.blocked.Stats()
	stats.Clients += e.pause.countClients() + e.Router.countStalledClients()
	return stats
}

func (w *Waiter) remove() {
	w.client.engine.blocked.Remove(&w.entry)
	w.client.waiter = nil
}

// Expire implements blocking.Owner.
func (w *Waiter) Expire() { w.Finish(w.onTimeout) }

// Retry implements blocking.Owner. A handler that blocks must change no key, or it
// would be retried without end.
func (w *Waiter) Retry() (blocked bool) {
	cl, e := w.client, w.client.engine
	// The waiters of a frozen slot are retried when it is served again.
	if cl.killed || w.Done() || w.request.keySlot != routing.NoSlot && !e.Router.Serves(w.request.keySlot) {
		return false
	}
	if cl.modes&needsACLCheck != 0 {
		if err := e.Access.authorize(cl, &w.request, Retried); err != nil {
			w.request.command.Stats.Rejected++
			e.ReplyError(w.startReply(), err.Error())
			w.resume(len(cl.pushBuffer.Buf))
			return false
		}
	}
	mark := len(cl.pushBuffer.Buf)
	if blocked, _ = e.executor.run(cl, &w.request, w.startReply(), Retried); !blocked {
		w.resume(mark)
	}
	return blocked
}

// EditWithoutSignal is k.Edit, except that no blocked command is retried. The
// handler signals those that its change can serve, and must not delete k.
func (c *Call) EditWithoutSignal(k *keyspace.Key) {
	blocked := &c.Engine.blocked
	blocked.SignalsSuppressed = !k.Hidden() // Editing deletes a key that has expired but is still stored.
	k.Edit()
	blocked.SignalsSuppressed = false
}

// SignalKey schedules a retry for the commands that are blocked on k.
func (c *Call) SignalKey(k *keyspace.Key) { c.Engine.blocked.Signal(k) }

// SignalGroup is SignalKey for the readers of one consumer group: all of them, or
// with claimsOnly those that take pending entries.
func (c *Call) SignalGroup(k *keyspace.Key, group string, claimsOnly bool) {
	c.Engine.blocked.SignalGroup(k, group, claimsOnly)
}
