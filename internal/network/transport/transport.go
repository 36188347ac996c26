// Package transport moves bytes between sockets and package conn. It has two
// drivers: epoll loops, which serve plain TCP and Unix sockets on Linux in
// batches, and a pair of goroutines for any other net.Conn.
package transport

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

// Transport serves connections for an engine.
type Transport struct {
	engine  *engine.Engine
	poller  *poller // nil without epoll
	running sync.WaitGroup

	mu      sync.Mutex
	streams map[net.Conn]struct{} // nil once closed
}

// New returns a transport with the given number of epoll loops. With none, or
// where there is no epoll, every connection gets the portable driver.
func New(e *engine.Engine, loops int) (*Transport, error) {
	t := &Transport{engine: e, streams: map[net.Conn]struct{}{}}
	var err error
	t.poller, err = newPoller(t, loops)
	return t, err
}

// Driver returns the name of the driver for plain sockets, and its loops.
func (t *Transport) Driver() (name string, loops int) {
	if t.poller == nil {
		return "portable", 0
	}
	return "epoll", t.poller.size()
}

// Serve accepts connections from l, in the background, until l is closed.
func (t *Transport) Serve(l net.Listener) {
	t.running.Go(func() {
		for {
			nc, err := l.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				// Most likely the descriptors are exhausted until a client disconnects.
				t.engine.Logger.Warn("Cannot accept a connection", "error", err)
				time.Sleep(100 * time.Millisecond)
			default:
				t.Adopt(nc)
			}
		}
	})
}

// Adopt serves a connection, and closes it when done.
func (t *Transport) Adopt(nc net.Conn) {
	t.keepAlive(nc)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.streams == nil || t.poller == nil || !t.poller.adopt(nc) {
		t.spawn(nc, func() { serveStream(t.engine, nc) })
	}
}

// spawn runs serve on a goroutine that Close waits for, and then closes nc. The
// caller holds t.mu.
func (t *Transport) spawn(nc net.Conn, serve func()) {
	if t.streams == nil {
		_ = nc.Close()
		return
	}
	t.streams[nc] = struct{}{}
	t.running.Go(func() {
		serve()
		_ = nc.Close()
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.streams, nc)
	})
}

func (t *Transport) keepAlive(nc net.Conn) {
	if tcp, ok := respclient.Socket(nc).(*net.TCPConn); ok {
		idle := time.Duration(t.engine.Config().TCPKeepalive) * time.Second
		// A failure means that the peer has gone, which the first read reports.
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{
			Enable: idle > 0, Idle: idle, Interval: max(idle/3, time.Second), Count: 3,
		})
	}
}

// Close closes every connection and waits for the drivers to end. The listeners
// must have been closed, and the engine stopped.
func (t *Transport) Close() {
	t.mu.Lock()
	for nc := range t.streams {
		_ = respclient.Socket(nc).Close()
	}
	t.streams = nil
	t.mu.Unlock()
	if t.poller != nil {
		t.poller.stop()
	}
	t.running.Wait()
}

func peerOf(nc net.Conn) engine.Peer {
	p := engine.Peer{Addr: nc.RemoteAddr().String(), LocalAddr: nc.LocalAddr().String(), FD: -1}
	switch remote := nc.RemoteAddr().(type) {
	case *net.TCPAddr:
		p.Local = remote.IP.IsLoopback()
	case *net.UnixAddr:
		p.LocalAddr += ":0"
		p.Addr, p.Local, p.Unix = p.LocalAddr, true, true
	default: // a pipe within the process
		p.Addr, p.LocalAddr, p.Local = "pipe:0", "pipe:0", true
	}
	return p
}

// errorReply encodes the reason why a client is rejected.
func errorReply(err error) []byte {
	var w resp.Writer
	w.Error(err.Error())
	return w.Buf
}

// hijackedConn is a connection that a command has hijacked.
type hijackedConn struct {
	net.Conn
	unread []byte
}

func (y *hijackedConn) Read(p []byte) (int, error) {
	if len(y.unread) == 0 {
		return y.Conn.Read(p)
	}
	n := copy(p, y.unread)
	y.unread = y.unread[n:]
	return n, nil
}

// Close is called under the engine's lock, so it skips TLS's close alert, which can block.
func (y *hijackedConn) Close() error { return respclient.Socket(y.Conn).Close() }
