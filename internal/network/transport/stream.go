package transport

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/network/conn"
	"github.com/redstart-db/redstart/internal/wake"
)

// handshakeTimeout bounds a TLS handshake, and the sending of a rejection.
const handshakeTimeout = 10 * time.Second

// stream is the portable driver. One goroutine reads and runs commands; another
// writes, so that a client which reads only after sending everything is served.
// While both are blocked in the socket, a temporary goroutine runs the queued requests.
type stream struct {
	socket       net.Conn
	writerNotify chan struct{} // wakes the writer
	woken        atomic.Bool
	// writing and hasBacklog change under mu. runnerPending is set while a goroutine
	// that will run runBacklog has yet to get mu.
	writing, hasBacklog, runnerPending atomic.Bool

	mu       sync.Mutex // is not held while reading or writing
	conn     *conn.Conn
	batch    *conn.Batch
	hijacker func(net.Conn) // receives the socket after a Hijack
}

func serveStream(e *engine.Engine, nc net.Conn) {
	peer := peerOf(nc)
	if secure, ok := nc.(*tls.Conn); ok {
		_ = nc.SetDeadline(time.Now().Add(handshakeTimeout))
		if err := secure.Handshake(); err != nil {
			e.Logger.Debug("A TLS handshake failed", "client", peer.Addr, "error", err)
			return
		}
		_ = nc.SetDeadline(time.Time{})
		peer.TLS = true
		if chains := secure.ConnectionState().VerifiedChains; len(chains) > 0 {
			peer.CertificateName = chains[0][0].Subject.CommonName
		}
	}
	s := &stream{socket: nc, writerNotify: make(chan struct{}, 1), batch: conn.NewBatch(e)}
	var err error
	if s.conn, err = conn.New(e, s, peer); err != nil {
		_ = nc.SetDeadline(time.Now().Add(handshakeTimeout))
		_, _ = nc.Write(errorReply(err))
		return
	}
	var reading sync.WaitGroup
	reading.Go(s.read)
	if !s.write() {
		_ = nc.Close()
		reading.Wait()
		return
	}
	_ = nc.SetReadDeadline(time.Unix(1, 0))
	reading.Wait()
	_ = nc.SetReadDeadline(time.Time{})
	unread, _ := s.conn.Unread() // The hijacker detects a disconnect itself.
	s.hijacker(&hijackedConn{nc, unread})
}

// Yield is called within a turn, and so under s.mu.
func (s *stream) Yield(serve func(net.Conn)) { s.hijacker = serve }

func (s *stream) Wake() {
	s.woken.Store(true)
	s.wakeWriter()
	s.startRunner()
}

// startRunner runs queued requests on a new goroutine if the writer, which normally runs them, is blocked
// until the client reads.
func (s *stream) startRunner() {
	if s.writing.Load() && s.hasBacklog.Load() && !s.runnerPending.Swap(true) {
		go s.runBacklog()
	}
}

// runBacklog touches the connection only during a write, so never after it is closed.
func (s *stream) runBacklog() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runnerPending.Store(false)
	for s.writing.Load() && (s.woken.Swap(false) || s.conn.Runnable()) {
		s.turn(nil)
		s.mu.Unlock() // lets the reader and the writer in
		s.mu.Lock()
	}
}

func (s *stream) wakeWriter() { wake.Raise(s.writerNotify) }

func (s *stream) Drop() {
	// A deadline in the past ends a read or write without waiting for it.
	_ = s.socket.SetDeadline(time.Unix(1, 0))
	s.Wake()
}

// Detach has nothing to do: the goroutine serves no other client.
func (*stream) Detach() {}

func (s *stream) turn(data []byte) {
	s.batch.Add(s.conn, data)
	for len(s.batch.Step()) > 0 {
	}
	s.hasBacklog.Store(s.conn.HasBacklog())
	s.wakeWriter()
	if s.woken.Load() { // That Wake may have seen the previous value of hasBacklog.
		s.startRunner()
	}
}

func (s *stream) read() {
	buf := make([]byte, 16<<10)
	for more := true; more; {
		n, err := s.socket.Read(buf)
		s.mu.Lock()
		if n > 0 {
			s.turn(buf[:n])
		}
		for s.conn.Runnable() {
			s.mu.Unlock() // lets the writer in
			s.mu.Lock()
			s.turn(nil)
		}
		if err != nil {
			s.conn.End()
			s.wakeWriter()
		}
		more = s.conn.WantsInput()
		s.mu.Unlock()
	}
}

// write sends replies until the connection ends, and reports whether it has been hijacked.
func (s *stream) write() (isHijacked bool) {
	var pieces [64][]byte
	var out net.Buffers
	for open := true; open; {
		<-s.writerNotify
		s.mu.Lock()
		if s.woken.Swap(false) || s.conn.Runnable() {
			s.turn(nil)
		}
		var n int64
		var err error
		if out = s.conn.Output(pieces[:0]); len(out) > 0 {
			s.writing.Store(true)
			if s.woken.Load() || s.conn.Runnable() {
				s.startRunner()
			}
			s.mu.Unlock()
			n, err = out.WriteTo(s.socket)
			s.mu.Lock()
			s.writing.Store(false)
		}
		s.conn.Sent(int(n))
		if open = err == nil && !s.conn.Finished(); !open {
			if isHijacked = err == nil && s.hijacker != nil; !isHijacked {
				s.conn.Close()
			}
		} else if s.conn.Runnable() || s.conn.Sendable() {
			s.wakeWriter()
		}
		s.mu.Unlock()
	}
	return isHijacked
}
