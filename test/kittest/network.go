package kittest

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
)

var errDown = errors.New("kittest: the network is down")

// A Network carries one client's connections, and fails when told to.
type Network struct {
	mu         sync.Mutex
	conns      map[*conn]bool
	down       bool
	marker     string
	blackholed atomic.Bool
	lost       atomic.Int64
}

// LoseReply lets the next request that contains marker, such as "EVAL" or a key,
// reach the server, and then breaks the connection in place of its reply.
func (n *Network) LoseReply(marker string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.marker = marker
}

// LostReplies returns how many replies LoseReply has dropped.
func (n *Network) LostReplies() int { return int(n.lost.Load()) }

// Down breaks every connection and refuses new ones, until Up.
func (n *Network) Down() { n.reset(true) }

// Blackhole silently drops every request, until Up.
func (n *Network) Blackhole() { n.blackholed.Store(true) }

// Up breaks every connection, and lets new ones work.
func (n *Network) Up() { n.reset(false) }

func (n *Network) reset(down bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		_ = c.Close()
	}
	clear(n.conns)
	n.down = down
	n.blackholed.Store(false)
}

// Dial connects to a server through the network.
func (n *Network) Dial(ctx context.Context, addr string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.down {
		return nil, errDown
	}
	inner, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: inner, network: n}
	n.conns[c] = true
	return c, nil
}

type conn struct {
	net.Conn
	network       *Network
	matchedMarker atomic.Pointer[string] // the marker that a request matched
}

func (c *conn) Write(p []byte) (int, error) {
	n := c.network
	if n.blackholed.Load() {
		_, err := c.Conn.Write(nil) // fails once the connection is closed
		return len(p), err
	}
	n.mu.Lock()
	if marker := n.marker; marker != "" && bytes.Contains(p, []byte(marker)) {
		n.marker = ""
		c.matchedMarker.Store(&marker)
	}
	n.mu.Unlock()
	return c.Conn.Write(p)
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	marker := c.matchedMarker.Load()
	if err != nil || marker == nil || string(p[:n]) == "+PONG\r\n" {
		return n, err
	}
	if bytes.Contains(p[:n], []byte("-NOSCRIPT")) {
		// The script has not run, and may be sent again on another connection.
		c.matchedMarker.Store(nil)
		c.network.LoseReply(strings.TrimSuffix(*marker, "SHA"))
		return n, nil
	}
	c.network.lost.Add(1)
	_ = c.Close()
	return 0, errDown
}
