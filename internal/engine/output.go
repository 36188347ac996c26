package engine

import (
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// ReplyMode is a choice of CLIENT REPLY.
type ReplyMode uint8

// The reply modes.
const (
	ReplyOn ReplyMode = iota
	ReplyOff
	ReplySkip
)

// SetReplyMode applies CLIENT REPLY, from the next command on.
func (cl *Client) SetReplyMode(m ReplyMode) {
	if m == ReplySkip {
		cl.setMode(replySkip, cl.modes&replyOff == 0)
	} else {
		cl.setMode(replySkip, false)
		cl.setMode(replyOff, m == ReplyOff)
	}
}

// muteReply withdraws the reply to a command that came while replies were off.
func (cl *Client) muteReply(cmd *Command, mark int) {
	if cmd != nil && (cmd.Name == "client|reply" || cmd.Name == "reset") {
		return
	}
	// The confirmations of SUBSCRIBE and its kin are messages, not replies.
	if cmd == nil || cmd.Flags&(command.Subscribed|command.PubSub) != command.Subscribed|command.PubSub {
		cl.Out.Truncate(mark)
	}
	if cl.waiter != nil {
		cl.waiter.muted = true
	}
	cl.setMode(replySkip, false)
}

// ReplyFrom replies with some or all of the Bytes of a string. Many are not copied,
// but sent from the arena. A pin keeps the whole value while only the part counts
// against limits, so a small share of a value is copied.
func (c *Call) ReplyFrom(k *keyspace.Key, part []byte) {
	if len(part) >= arena.MinPinSize && c.Reply.Shares && 2*len(part) >= len(k.Bytes()) {
		c.Reply.Share(part, k.Pin())
	} else {
		c.Reply.Bulk(part)
	}
}

// ReplyArg replies with argument i. A long one is sent from where it was received.
func (c *Call) ReplyArg(i int) {
	if c.Context == Direct && c.Reply.Shares {
		if pin := c.Client.pinInput(len(c.Args[i])); pin != nil {
			c.Reply.Share(c.Args[i], pin)
			return
		}
	}
	c.Reply.Bulk(c.Args[i])
}

func (cl *Client) wake() {
	if !cl.woken {
		cl.woken = true
		cl.driver.Wake()
	}
}

// Send gives a client a message from outside its own commands. The client may
// be dropped as a result, at its output limit, though not before Send returns.
func (cl *Client) Send(message []byte) {
	cl.engine.assertLocked()
	if !cl.killed && !cl.closing {
		cl.pushBuffer.Buf = buffer.Append(cl.pushBuffer.Buf, message)
		cl.pushAdded()
	}
}

func (cl *Client) pushAdded() {
	if hard := cl.outputLimit().Hard; hard > 0 && cl.Pending() > hard {
		cl.closeOverOutputLimit()
	}
	cl.wake()
}

// Pending returns the bytes of replies and messages waiting for the client.
func (cl *Client) Pending() int64 { return int64(cl.pushBuffer.Len()) + cl.Traffic.Unsent.Load() }

// receivesPushes reports whether the client gets output that it did not ask for.
func (cl *Client) receivesPushes() bool { return cl.modes&subscribed != 0 || cl.Monitoring() }

func (cl *Client) outputLimit() *config.OutputLimit {
	limits := &cl.engine.Keys.Heap.Config.OutputLimits
	if cl.receivesPushes() {
		return &limits.PubSub
	}
	return &limits.Normal
}

// closeOverOutputLimit marks a client for its driver to drop. Its subscriptions stay until
// then, since a caller may be walking them.
func (cl *Client) closeOverOutputLimit() {
	if !cl.killed && cl.driver != nil {
		cl.engine.Stats.OutputLimitDisconnections++
		cl.engine.Logger.Warn("Closing a client that is over its output buffer limit", "id", cl.ID, "client", cl.Addr)
		cl.killed = true
		cl.pushBuffer.Release()
		cl.driver.Drop()
	}
}

func (cl *Client) collectPushes() {
	if len(cl.pushBuffer.Buf) > 0 {
		cl.movePushes()
	}
}

func (cl *Client) movePushes() {
	cl.Out.Take(&cl.pushBuffer, cl.Out.Mark())
	// A message may tell of any write so far.
	cl.requiredIndex = cl.engine.Effects.LastIndex()
}

// endTurn counts the bytes that a turn has added to Out.
func (cl *Client) endTurn(added int) {
	e := cl.engine
	if added == 0 {
		return
	}
	cl.Traffic.Out += int64(added)
	e.Stats.BytesOut += int64(added)
	if hard := cl.outputLimit().Hard; hard > 0 && cl.Pending()+int64(added) > hard {
		cl.closeOverOutputLimit()
	}
}
