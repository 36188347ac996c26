package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/engine/tracking"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/pubsub"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// Driver reads a client's requests and sends its replies. The engine
// calls it with the lock held, so it must not block.
type Driver interface {
	// Wake asks for a call of Serve: there are pushes, or the client's state changed.
	Wake()
	// Drop asks for the connection to be closed, even in the middle of a write.
	Drop()
	// Detach says that the client's command will run long, so whatever else its
	// goroutine has to do needs another.
	Detach()
}

// Pinner holds the request that a client is running.
type Pinner interface {
	// Pin returns a pin that keeps the request's bytes as they are, or nil if the
	// n bytes that are needed should be copied.
	Pin(n int) *buffer.Shared
}

// Peer describes the other end of a connection.
type Peer struct {
	Addr, LocalAddr string
	FD              int
	// Local is set for loopback, Unix sockets and the same process.
	Local    bool
	Unix     bool
	TLS      bool
	Embedded bool // a direct call by the host program, which needs no login
	// CertificateName is the common name of a verified TLS client certificate.
	CertificateName string
}

// Client is one connection's state. Out belongs to the driver between calls of
// Serve; all else is under the engine's lock.
type Client struct {
	// Out receives the replies to the client's own commands.
	Out     resp.Writer
	DB      int
	NoTouch bool
	Last    *Command // nil after an unknown one
	Traffic Traffic

	modes         mode
	killed        bool
	closing       bool
	woken         bool
	requiredIndex uint64 // the journal entry that its replies so far depend on
	// pushBuffer is what others have sent it, which follows what is in Out.
	pushBuffer resp.Writer
	waiter     *Waiter
	tracker    *tracking.Tracker
	// unreadInvalidationBytes is an upper bound on its invalidations that wait to be sent.
	unreadInvalidationBytes int64

	// Input may be nil.
	Input Pinner

	ID int64
	Peer
	Name, LibName, LibVersion string
	NoEvict                   bool
	// ReadOnly is set by READONLY: a follower may serve its reads.
	ReadOnly      bool
	Subscriptions pubsub.Member[*Client]

	monitoring    bool
	engine        *Engine
	driver        Driver
	transaction   transaction
	identity      identity
	connected     time.Duration
	lastActive    time.Duration
	overSoftSince time.Duration
	// While it is stalled: since when, and when it was first refused, or zero.
	stalledAt, refusedAt time.Duration
}

// Traffic is what the driver reports about a connection.
type Traffic struct {
	Commands int64
	In, Out  int64 // bytes
	Queued   int   // bytes received and not yet run
	// Retained is about the bytes of its subscriptions and watched keys, which the
	// engine counts.
	Retained int
	// Unsent counts the bytes that earlier turns have left in Out. The driver
	// sets it without the lock.
	Unsent atomic.Int64
}

// mode is a set of reasons for extra checks on a client's commands.
type mode uint8

const (
	inMulti mode = 1 << iota
	subscribed
	needsACLCheck // it must log in, or its user is restricted
	replyOff
	replySkip
	postponed
	stalled // its last request has had to wait for a slot
)

func (cl *Client) setMode(m mode, on bool) {
	cl.modes &^= m
	if on {
		cl.modes |= m
	}
}

// Connect registers a client, or returns the error to send before closing its connection.
func (e *Engine) Connect(d Driver, p Peer) (*Client, error) {
	if e.stopped != nil {
		return nil, e.stopped
	}
	now := e.Clock.Elapsed()
	cl := &Client{ID: e.lastID + 1, Peer: p, engine: e, driver: d, connected: now, lastActive: now}
	err := e.Access.initIdentity(cl)
	if err == nil && len(e.clients) >= e.Config().MaxClients {
		err = command.Error("ERR max number of clients reached")
	}
	if err != nil {
		e.Stats.RejectedConnections++
		return nil, err
	}
	e.lastID++
	e.Stats.Connections++
	e.clients[cl.ID] = cl
	return cl, nil
}

// Disconnect unregisters a client. It may be called more than once.
func (e *Engine) Disconnect(cl *Client) {
	e.assertLocked()
	cl.killed, cl.woken = true, true
	cl.pushBuffer.Release() // which may hold pins
	if e.clients[cl.ID] != cl {
		return
	}
	delete(e.clients, cl.ID)
	if e.stopped == nil {
		cl.release()
	}
}

// release detaches a client from keys, channels and other clients.
func (cl *Client) release() {
	e := cl.engine
	if cl.waiter != nil {
		cl.waiter.remove()
	}
	cl.Discard()
	cl.StopTracking()
	e.Hub.UnsubscribeAll(&cl.Subscriptions)
	cl.Traffic.Retained = 0
	cl.setMode(subscribed, false)
	e.Profiler.removeMonitor(cl)
}

// Reset returns a connection to its first state, for RESET.
func (cl *Client) Reset() {
	cl.release()
	cl.setMode(replyOff|replySkip, false)
	cl.SetRESP3(false)
	cl.DB, cl.Name, cl.NoTouch, cl.NoEvict, cl.ReadOnly = 0, "", false, false, false
	cl.engine.Access.logOut(cl)
}

// Kill closes a client now, with whatever it has not been sent.
func (cl *Client) Kill() {
	cl.driver.Drop()
	cl.engine.Disconnect(cl)
}

// CloseAfterReply makes the reply to the current command the client's last.
func (cl *Client) CloseAfterReply() { cl.closing = true }

// CloseClients closes every network client's connection once its replies have been sent.
func (e *Engine) CloseClients() {
	for _, cl := range e.clients {
		switch {
		case cl.Link() != NoLink:
			cl.Kill()
		case !cl.Embedded:
			cl.CloseAfterReply()
			cl.wake()
		}
	}
}

// Client returns the client with the given ID, or nil.
func (e *Engine) Client(id int64) *Client { return e.clients[id] }

// ClientCount returns the number of clients.
func (e *Engine) ClientCount() int { return len(e.clients) }

// Clients returns the clients, oldest first.
func (e *Engine) Clients() []*Client {
	return slices.SortedFunc(maps.Values(e.clients), func(a, b *Client) int { return cmp.Compare(a.ID, b.ID) })
}

// SetRESP3 chooses the protocol.
func (cl *Client) SetRESP3(on bool) { cl.Out.RESP3, cl.pushBuffer.RESP3 = on, on }

func (cl *Client) pinInput(n int) *buffer.Shared {
	if cl.Input == nil || n < arena.MinPinSize {
		return nil
	}
	return cl.Input.Pin(n)
}

// Share says that the client's driver sends Out by its Pieces, or no longer does.
func (cl *Client) Share(on bool) { cl.Out.Shares, cl.pushBuffer.Shares = on, on }

// Age returns the time since the client connected.
func (cl *Client) Age() time.Duration { return cl.engine.Clock.Elapsed() - cl.connected }

// Idle returns, to about a tenth of a second, the time since its last command.
func (cl *Client) Idle() time.Duration { return cl.engine.Clock.Elapsed() - cl.lastActive }

func (cl *Client) runnable() bool { return cl.waiter == nil && !cl.killed && !cl.closing }

// State is what a driver needs to know after Serve.
type State struct {
	// Log, if not nil, must release entry Need before the replies may be sent.
	Log  effect.Log
	Need uint64
	// Waiting means that no request can run until the next Wake.
	Waiting bool
	// Closing means that the connection ends once its replies are sent.
	Closing bool
	// Killed means that it ends now.
	Killed bool
	// Unauthenticated means that it has yet to log in.
	Unauthenticated bool
}

// State returns the client's state, and the dependency of the replies written
// since it was last called.
func (cl *Client) State() State {
	e := cl.engine
	s := State{
		Waiting: cl.waiter != nil || cl.modes&postponed != 0, Closing: cl.closing, Killed: cl.killed,
		Unauthenticated: cl.modes&needsACLCheck != 0 && e.Access.requiresAuth(cl),
	}
	if log := e.Effects.Log(); log != nil && cl.requiredIndex != 0 {
		s.Log, s.Need = log, e.Effects.ResolveDependency(cl.requiredIndex)
	}
	cl.requiredIndex = 0
	return s
}
