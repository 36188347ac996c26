package engine

import (
	"net"

	"github.com/redstart-db/redstart/internal/engine/command"
)

// Link says which kind of server, if any, is at the other end of a connection.
type Link uint8

// The links.
const (
	NoLink Link = iota
	ReplicaLink
	PrimaryLink
	// HiddenLink stops being a client at all: CLIENT neither lists nor kills it.
	HiddenLink
)

// Yielder is a Driver that can give up its connection.
type Yielder interface {
	// Yield has the connection passed to serve, on another goroutine, where it
	// would have been closed after the client's last reply.
	Yield(serve func(net.Conn))
}

// link is the Driver of a connection that carries something other than requests.
type link struct {
	kind Link
	conn net.Conn
}

func (link) Wake()   {}
func (link) Detach() {}
func (l link) Drop() { _ = l.conn.Close() }

// Link returns the client's kind.
func (cl *Client) Link() Link {
	l, _ := cl.driver.(link)
	return l.kind
}

// Hijack makes the command the client's last. Once the replies so far have
// gone, with this one's if it writes any, serve gets the connection on a goroutine
// of its own, without the lock. It first reads whatever followed the command. The
// connection is closed when serve returns, or earlier if the server stops. If the
// client goes first, serve is never called.
func (c *Call) Hijack(kind Link, serve func(net.Conn)) error {
	e, cl := c.Engine, c.Client
	driver, ok := cl.driver.(Yielder)
	if !ok || c.Context != Direct {
		return command.Errorf("ERR '%s' needs a network connection to itself", c.Command.Name)
	}
	cl.CloseAfterReply()
	driver.Yield(func(nc net.Conn) {
		defer e.Unlink(cl)
		if cl.becomeLink(link{kind, nc}) {
			serve(nc)
		}
	})
	return nil
}

func (cl *Client) becomeLink(l link) bool {
	e := cl.engine
	e.lock()
	defer e.unlock()
	if cl.killed {
		return false
	}
	cl.release()
	cl.driver, cl.closing = l, false
	if l.kind == HiddenLink {
		e.Disconnect(cl)
	}
	return true
}

// LinkPrimary lists a connection to a primary among the clients, until Unlink.
func (e *Engine) LinkPrimary(nc net.Conn) *Client {
	e.lastID++
	now := e.Clock.Elapsed()
	cl := &Client{
		ID: e.lastID, Peer: Peer{Addr: nc.RemoteAddr().String(), LocalAddr: nc.LocalAddr().String(), FD: -1},
		engine: e, driver: link{PrimaryLink, nc}, connected: now, lastActive: now,
	}
	cl.setIdentity(identity{user: e.Access.Users().Default(), loggedIn: true, trusted: true})
	e.clients[cl.ID] = cl
	return cl
}

// Unlink is Disconnect for a caller that does not hold the lock.
func (e *Engine) Unlink(cl *Client) { e.DoNow(func() { e.Disconnect(cl) }) }

// MarkActive notes that data has arrived on a link.
func (cl *Client) MarkActive() { cl.lastActive = cl.engine.scheduler.lastTick }
