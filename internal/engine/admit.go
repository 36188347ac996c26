package engine

import (
	"cmp"
	"errors"
	"strings"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// executeChecked is execute for a server or client in an unusual state. It
// refuses the request, queues it, postpones it or runs it.
func (x *Executor) executeChecked(cl *Client, r *Request) bool {
	e := x.engine
	cmd, err := x.admit(cl, r)
	// An evicted key may be one that the client caches. The invalidation precedes the reply.
	if cl.modes&(replyOff|replySkip) == 0 {
		cl.collectPushes()
	}
	switch {
	case errors.Is(err, errStalled):
		return false
	case err != nil:
		x.reject(cl, cmd, err)
	case e.conditions&isPaused != 0 && cl.postpone(r):
		return false
	case cl.modes&inMulti != 0 && cmd.Flags&command.Immediate == 0:
		cl.enqueue(r)
	case e.conditions&isJournalBroken != 0:
		x.runOnDurableData(cl, r)
	case e.conditions&isCountingSlots != 0:
		x.runCounted(cl, r)
	default:
		_, _ = x.run(cl, r, &cl.Out, Direct)
	}
	return true
}

// admit makes Redis's checks, in Redis's order.
func (x *Executor) admit(cl *Client, r *Request) (*Command, error) {
	e := x.engine
	cmd := r.command
	if e.stopped != nil {
		return nil, e.stopped
	}
	if cmd == nil {
		x.refuseHTTP(cl, r.Args[0])
		return e.table.Public.Explain(r.Args)
	}
	if cl.modes&needsACLCheck != 0 {
		if err := e.Access.authorize(cl, r, Direct); err != nil {
			return cmd, err
		}
	}
	flags := cl.flagsOf(r)
	if cl.modes&inMulti != 0 && cmd.Flags&command.NoMulti != 0 {
		return cmd, command.Error("ERR Command not allowed inside a transaction")
	}
	if e.Router != nil {
		if err := e.Router.route(cl, r, flags); err != nil {
			return cmd, err
		}
	}
	if e.conditions&(isMemoryLimited|isFollowing) == isMemoryLimited && !e.Memory.MakeRoom() && flags&command.DenyOOM != 0 {
		return cmd, command.ErrOutOfMemory
	}
	if flags&command.Write != 0 || cmd.Name == "ping" {
		if err := e.storageError(); err != nil {
			return cmd, err
		}
	}
	switch {
	case flags&command.Write != 0 && e.role.WriteError != nil:
		return cmd, e.role.WriteError
	case cl.modes&subscribed != 0 && !cl.Out.RESP3 && cmd.Flags&command.Subscribed == 0:
		return cmd, command.Errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET "+
			"are allowed in this context", cmd.Name)
	case e.role.StaleError != nil && flags&command.Stale == 0:
		return cmd, e.role.StaleError
	case e.conditions&isLoading != 0 && flags&command.Loading == 0:
		return cmd, command.ErrLoading
	case e.busy != nil && cmd.Flags&command.AllowBusy == 0:
		return cmd, e.busy
	}
	return cmd, nil
}

// refuseHTTP closes a client that looks like a web browser, which a hostile page
// could use to smuggle commands in the body of a request.
func (x *Executor) refuseHTTP(cl *Client, name []byte) {
	if resp.Is(name, "post") || resp.Is(name, "host:") {
		x.engine.Logger.Warn("Closed a connection that sent an HTTP request", "client", cl.Addr)
		cl.Kill()
	}
}

func (x *Executor) reject(cl *Client, cmd *Command, err error) {
	text := err.Error()
	if cmd != nil {
		cmd.Stats.Rejected++
	}
	if cmd != nil && cmd.Name == "exec" {
		cl.Discard()
		if !errors.As(err, new(redirection)) {
			text = "EXECABORT Transaction discarded because of: " + strings.TrimPrefix(text, "ERR ")
		}
	} else if cl.modes&inMulti != 0 {
		cl.transaction.refused = true
	}
	x.engine.ReplyError(&cl.Out, text)
}

// RefuseWrites makes writes fail with err, or with nil lets them through again.
func (e *Engine) RefuseWrites(err error) {
	e.writeRefusal = err
	e.setCondition(isWriteRefused, err != nil)
}

// WriteError returns why writes are refused, or nil.
func (e *Engine) WriteError() error { return cmp.Or(e.storageError(), e.role.WriteError) }

func (e *Engine) storageError() error {
	if e.conditions&isJournalBroken != 0 {
		return command.Errorf("MISCONF Errors writing to the AOF file: %v", e.Effects.Log().Err())
	}
	return e.writeRefusal
}

// runOnDurableData runs a command after the journal has failed, when memory is
// ahead of the disk. A reply that depends on what the disk lacks is withdrawn.
func (x *Executor) runOnDurableData(cl *Client, r *Request) {
	e := x.engine
	mark, requiredIndex := len(cl.Out.Buf), cl.requiredIndex
	cl.requiredIndex = 0
	_, _ = x.run(cl, r, &cl.Out, Direct)
	if cl.requiredIndex > e.Effects.Log().Released() {
		cl.Out.Truncate(mark)
		e.ReplyError(&cl.Out, e.WriteError().Error())
	}
	cl.requiredIndex = requiredIndex
}
