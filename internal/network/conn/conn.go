// Package conn parses a connection's bytes into commands, and holds its replies until they are durable. It
// does no I/O: a driver adds its input to a Batch, and sends what Output returns.
//
// An idle Conn holds no buffer. A Conn and its Batch are for one goroutine at a
// time.
package conn

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

const (
	// maxUnsent is how many bytes of replies may be queued before the client's commands stop running. Its
	// requests are then queued, up to client-query-buffer-limit. Reading continues, since many clients
	// read only after they have sent everything.
	maxUnsent = 32 << 20
	// These replace those two limits for an unauthenticated client.
	unauthenticatedMaxUnsent = 16 << 10
	unauthenticatedMaxInput  = 1 << 20
)

// Conn is one connection.
type Conn struct {
	// Driver is the one given to New.
	Driver engine.Driver

	engine *engine.Engine
	client *engine.Client
	parser resp.Parser
	state  engine.State

	in             []byte         // received and not yet run, from head on; nil if nothing is
	pinnedInput    *buffer.Shared // in, if any of it has been pinned
	head           int
	newBytes       int  // bytes received since the last turn
	backlog        bool // in may hold a whole request
	isEOF          bool // the input has ended
	isDisconnected bool // and has been disconnected, though replies remain
	inBatch        bool

	inSize, outSize sizeEstimate

	sent int          // the offset in client.Out up to which replies have been sent
	gate journal.Gate // how far they may be
}

// New connects a client, or returns the error to send it before closing the connection.
func New(e *engine.Engine, d engine.Driver, p engine.Peer) (_ *Conn, err error) {
	c := &Conn{Driver: d, engine: e}
	err = command.ErrPanic // unless the function returns
	e.DoNow(func() {
		if c.client, err = e.Connect(d, p); err == nil {
			c.client.Input = c
			c.client.Share(!p.TLS) // TLS would make a record of each piece.
			c.state = c.client.State()
		}
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close disconnects the client. It must not be in a batch, nor its Output in use.
func (c *Conn) Close() {
	c.state.Killed = true
	c.client.Out.Release()
	c.sent, c.gate = 0, journal.Gate{}
	c.engine.DoNow(func() { c.engine.Disconnect(c.client) })
}

// End records the end of the input. Requests already received are still run and answered, unless the
// client is blocked: then it is disconnected. It must not be in a batch.
func (c *Conn) End() {
	c.isEOF = true
	if c.state.Waiting {
		c.engine.DoNow(func() { c.disconnectIfBlocked() })
	}
}

// disconnectIfBlocked cancels the blocked command of a client at EOF, so that no element is popped for it.
// Its earlier replies are still sent.
func (c *Conn) disconnectIfBlocked() {
	if c.isEOF && c.client.Blocked() {
		c.engine.Disconnect(c.client)
		c.state.Closing, c.isDisconnected = true, true
	}
}

// Finished reports whether the driver should close the connection.
func (c *Conn) Finished() bool {
	s := &c.state
	return s.Killed || (s.Closing || c.isEOF && !c.backlog && !s.Waiting) && c.client.Out.Buf == nil
}

// InBatch reports whether the connection has a turn to come.
func (c *Conn) InBatch() bool { return c.inBatch }

// WantsInput reports whether the driver should keep reading.
func (c *Conn) WantsInput() bool { return !c.isEOF && !c.state.Closing }

// HasBacklog reports whether requests may be queued that have not run.
func (c *Conn) HasBacklog() bool { return c.backlog }

// Runnable reports whether the connection needs a turn without further input.
func (c *Conn) Runnable() bool { return c.backlog && c.mayRun() }

func (c *Conn) mayRun() bool {
	s, unsent := &c.state, c.client.Out.Len()-c.sent
	return !s.Waiting && !s.Closing && !s.Killed && (unsent < unauthenticatedMaxUnsent || unsent < maxUnsent && !s.Unauthenticated)
}

// Output appends the replies that may be sent now to pieces, within its capacity, which must be at least
// three. They stay valid until Sent is called.
func (c *Conn) Output(pieces [][]byte) [][]byte {
	if c.gate.IsHolding() {
		next, failed := c.gate.Advance()
		next.Notify(c.Driver)
		// No error reply would be true either: the write may or may not be on disk.
		c.state.Killed = c.state.Killed || failed
	}
	if c.state.Killed {
		return pieces
	}
	return c.client.Out.Pieces(pieces, c.sent, c.gate.Open)
}

// Sendable reports whether replies that may be sent are left after Sent.
func (c *Conn) Sendable() bool { return c.sent < c.gate.Open }

// Sent records that n bytes of Output have been sent. The driver calls it after every turn, even with
// zero.
func (c *Conn) Sent(n int) {
	out := &c.client.Out
	c.sent = out.Advance(c.sent, n)
	left := out.Len() - c.sent
	if unsent := &c.client.Traffic.Unsent; unsent.Load() != int64(left) {
		unsent.Store(int64(left))
	}
	switch {
	case left == 0 && out.Buf != nil:
		c.outSize.record(len(out.Buf))
		out.Release()
		c.gate.Reset()
		c.sent = 0
	case c.sent > len(out.Buf)-c.sent && len(out.Buf) > cap(out.Buf)/2:
		c.outSize.record(len(out.Buf))
		out.Discard(c.sent)
		c.gate.Discard(c.sent)
		c.sent = 0
	}
}
