package metadata

// The links that carry state updates. Each end writes a line of JSON whenever the other lacks something,
// and an empty message at every timeout. Nothing is queued: a slow link gets only the latest state.

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/wake"
)

// linkProtocol's version covers the format of everything that nodes send each other.
var linkProtocol = peerlink.Protocol{
	Command: "CONTROL", Subcommand: "LINK", Version: "1", VersionError: "ERR This release speaks version %s between nodes",
}

const (
	maxMessage = 32 << 20
	// idleTimeouts is the number of timeouts without input after which a link is closed.
	idleTimeouts = 4
)

// link is a connection to a peer.
type link struct {
	peer
	toParent  bool
	createdAt time.Time
	updated   chan struct{}
}

// parentConn is an outbound connection that has completed the handshake.
type parentConn struct {
	addr string
	*respclient.Conn
}

// maintainParentLink keeps a link to a parent, and switches when a preferred node responds.
func (n *Node) maintainParentLink() {
	var current *parentConn
	var lost string
	var ended chan struct{}
	for wait := tickInterval; ; {
		select {
		case <-n.ctx.Done():
			return
		case <-ended:
			lost, current, ended = current.addr, nil, nil
		case <-time.After(wait):
			lost = ""
		}
		v := n.view.Load()
		wait = tickInterval
		if v.m == nil {
			continue
		}
		preferred, i := v.m.parentCandidates(v.Addr), -1
		if current != nil {
			if i = slices.Index(preferred, current.addr); i >= 0 {
				preferred = preferred[:i]
			}
		}
		next := n.dialFirst(v, slices.DeleteFunc(preferred, func(addr string) bool { return addr == lost }))
		if current != nil && (next != nil || i < 0) {
			_ = current.Close()
			<-ended
			current, ended = nil, nil
		}
		if next != nil {
			done := make(chan struct{})
			current, ended = next, done
			n.running.Go(func() { defer close(done); n.serveLink(next.Conn, true) })
		}
		wait = n.timeout()
		if current != nil {
			wait *= 2
		}
	}
}

// pollUnlinkedNodes fetches metadata from a few nodes at a time, while this node is a root.
func (n *Node) pollUnlinkedNodes() {
	const maxPolls = 8
	for wake.Sleep(n.ctx, 2*n.timeout()) {
		var addrs []string
		n.withLock(func() {
			if n.m != nil && n.parent == nil {
				addrs = n.unlinkedNodes(n.identity.Addr)
			}
		})
		rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
		n.pollNodes(n.ctx, addrs[:min(maxPolls, len(addrs))])
	}
}

// dialFirst links to the first of addrs that responds. It doubles the concurrent attempts at each step.
func (n *Node) dialFirst(v *view, addrs []string) (first *parentConn) {
	for width := 1; len(addrs) > 0 && first == nil; width = min(2*width, 32) {
		batch := addrs[:min(width, len(addrs))]
		addrs = addrs[len(batch):]
		results := make([]chan *parentConn, len(batch))
		for i, addr := range batch {
			results[i] = make(chan *parentConn, 1)
			go func() {
				defer close(results[i])
				if conn, err := linkProtocol.Open(n.ctx, n.Group.Dial, addr, 2*n.timeout(), v.m.Cluster, "NEWS", v.Node); err == nil {
					results[i] <- &parentConn{addr, conn}
				}
			}()
		}
		for _, result := range results {
			if d := <-result; first == nil {
				first = d
			} else if d != nil {
				_ = d.Close()
			}
		}
	}
	return first
}

// serveLink serves a link until it ends.
func (n *Node) serveLink(conn *respclient.Conn, toParent bool) {
	conn.Timeout = func() time.Duration { return idleTimeouts * n.timeout() }
	ctx, cancel := context.WithCancel(n.ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	l := &link{toParent: toParent, createdAt: time.Now(), updated: make(chan struct{}, 1)}
	n.withLock(func() {
		n.links[l] = struct{}{}
		if toParent {
			n.parent = &l.peer
		} else {
			n.children[&l.peer] = struct{}{}
		}
	})
	sent := make(chan struct{})
	go func() { defer close(sent); defer cancel(); n.send(ctx, conn.Conn, l) }()
	if err := n.receive(conn, l); err != nil && ctx.Err() == nil {
		n.log.Warn("Invalid state update from a node", "address", conn.RemoteAddr(), "error", err)
		wake.Sleep(ctx, n.timeout())
	}
	cancel()
	<-sent
	n.withLock(func() {
		delete(n.links, l)
		delete(n.children, &l.peer)
		if toParent {
			n.parent = nil
		}
	})
	n.Notify()
}

func (n *Node) send(ctx context.Context, nc net.Conn, l *link) {
	out, idle := json.NewEncoder(nc), time.NewTimer(0)
	defer idle.Stop()
	for {
		isKeepaliveDue := false
		select {
		case <-ctx.Done():
			return
		case <-l.updated:
		case <-idle.C:
			isKeepaliveDue = true
		}
		var msg message
		n.withLock(func() { msg = n.nextMessage(&l.peer, n.identity.Node, n.identity.Addr) })
		if isKeepaliveDue || !msg.isEmpty() {
			if out.Encode(&msg) != nil { // The reader ends a link that is stuck.
				return
			}
			n.counts.sent.Add(1)
			idle.Reset(n.timeout())
		}
	}
}

// receive returns nil when the connection has ended.
func (n *Node) receive(from io.Reader, l *link) (err error) {
	lines := bufio.NewScanner(from)
	for lines.Buffer(nil, maxMessage); err == nil && lines.Scan(); {
		var msg message
		if err = json.Unmarshal(lines.Bytes(), &msg); err != nil && !lines.Scan() {
			return nil // The line was truncated.
		}
		n.counts.received.Add(1)
		if err == nil && !msg.isEmpty() {
			n.withLock(func() { err = n.handleMessage(&l.peer, &msg) })
			wake.Raise(l.updated)
			n.Notify()
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return lines.Err()
	}
	return err
}
