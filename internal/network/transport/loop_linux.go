package transport

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/network/conn"
)

const (
	readSize    = 128 << 10
	scratchSize = 3 * readSize
	maxEvents   = 256
	maxPieces   = 1024 // the kernel's limit
)

// loop serves its sockets from one goroutine. Each round it reads all that are
// ready, runs their commands as one batch, and writes the replies. When a script
// runs long, the goroutine stays with the script and a new one takes the loop.
type loop struct {
	transport *Transport
	epoll     int
	wakeFD    int // an eventfd that ends a wait
	// spinMillis is how long to wait for events without releasing the processor.
	spinMillis int

	sockets        []*socket // by descriptor
	todo           []*socket // the sockets that this round has yet to read, in reverse order
	batch          *conn.Batch
	pendingFlush   effect.PendingFlush
	deferredRounds int // rounds since a flush became pending

	pieces [maxPieces][]byte // of the replies being sent
	vector [maxPieces]unix.Iovec

	scheduled time.Time // the last runtime.Gosched

	mu       sync.Mutex
	woken    []*socket
	sleeping bool
	stopping bool
}

// socket is a connection's engine.Driver.
type socket struct {
	loop        *loop
	fd          int
	conn        *conn.Conn
	pendingPeer *engine.Peer   // until the loop has registered it
	interest    uint32         // zero when epoll does not know it
	lowWater    int            // the bytes that make it readable, or zero for any
	hijacker    func(net.Conn) // receives the socket after a Hijack
	readable    bool
	closed      bool
	woken       bool        // under loop.mu
	isDetached  atomic.Bool // owned by the goroutine that runs its script
}

func startLoop(t *Transport, loops int) (*loop, error) {
	l := &loop{transport: t}
	// Entering the scheduler for every wait costs more than a batch of GETs. It can be skipped if other
	// goroutines have processors of their own.
	if runtime.GOMAXPROCS(0) > loops {
		l.spinMillis = 5
	}
	var err error
	if l.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, fmt.Errorf("epoll_create1: %w", err)
	}
	if l.wakeFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err == nil {
		// Edge triggering avoids having to read it.
		event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: -1}
		err = unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, l.wakeFD, &event)
	}
	if err != nil {
		l.closeAll()
		return nil, fmt.Errorf("eventfd: %w", err)
	}
	t.running.Go(l.run)
	return l, nil
}

func (s *socket) Wake() {
	l := s.loop
	l.mu.Lock()
	if !s.woken {
		s.woken, l.woken = true, append(l.woken, s)
	}
	l.wakeAndUnlock()
}

func (s *socket) Drop() { s.Wake() }

func (s *socket) Yield(serve func(net.Conn)) { s.hijacker = serve }

func (s *socket) Detach() {
	if l := s.loop; !s.isDetached.Swap(true) {
		l.watch(s, 0)
		l.batch.Abandon()
		l.transport.running.Go(l.run)
	}
}

func (l *loop) stop() {
	l.mu.Lock()
	l.stopping = true
	l.wakeAndUnlock()
}

// wakeAndUnlock writes under the lock, so that the descriptor is still open.
func (l *loop) wakeAndUnlock() {
	if l.sleeping {
		l.sleeping = false
		_, _ = unix.Write(l.wakeFD, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	}
	l.mu.Unlock()
}

func (l *loop) run() {
	batch, scratch := conn.NewBatch(l.transport.engine), make([]byte, scratchSize)
	events := make([]unix.EpollEvent, maxEvents)
	l.batch, batch.PendingFlush = batch, &l.pendingFlush
	l.pendingFlush.Run(false) // a script's goroutine may have left one
	for len(l.todo) > 0 || l.wait(events) {
		// What has been read is run before it leaves the cache.
		for read := 0; len(l.todo) > 0 && read <= scratchSize-readSize; {
			last := len(l.todo) - 1
			s := l.todo[last]
			l.todo[last], l.todo = nil, l.todo[:last]
			read += l.addToBatch(s, scratch[read:][:readSize])
		}
		for done := batch.Step(); len(done) > 0; done = batch.Step() {
			for _, c := range done {
				s := c.Driver.(*socket)
				if s.isDetached.Load() {
					s.isDetached.Store(false)
					s.Wake()
					return
				}
				l.flush(s)
			}
		}
	}
	l.closeAll()
}

// flushJournal commits what the last rounds wrote. It waits up to maxDeferredRounds for further requests
// to join that commit. A loop that is still busy then leaves the commit to the journal's goroutine.
func (l *loop) flushJournal(events []unix.EpollEvent) {
	const maxDeferredRounds = 2
	l.mu.Lock()
	idle := len(l.woken) == 0
	l.mu.Unlock()
	idle = idle && poll(l.epoll, events[:1], 0) == 0
	l.deferredRounds++
	if idle || l.deferredRounds > maxDeferredRounds {
		l.deferredRounds = 0
		l.renewTimeSlice()
		l.pendingFlush.Run(idle)
	}
}

// renewTimeSlice passes through the scheduler now and then. Go takes the processor
// from a goroutine that it finds in a system call after 10 ms without doing so,
// and its monitor then polls every 20 µs for a while, which costs more than this.
func (l *loop) renewTimeSlice() {
	if time.Since(l.scheduled) > 5*time.Millisecond {
		runtime.Gosched()
		l.scheduled = time.Now()
	}
}

// wait fills todo, and reports false when the loop is to stop.
func (l *loop) wait(events []unix.EpollEvent) bool {
	if l.pendingFlush.IsPending() {
		l.flushJournal(events)
	}
	l.mu.Lock()
	idle := len(l.woken) == 0 && !l.stopping && !l.pendingFlush.IsPending()
	l.sleeping = idle
	l.mu.Unlock()

	var n int
	if !idle {
		n = poll(l.epoll, events, 0)
	} else if n = poll(l.epoll, events, l.spinMillis); n == 0 {
		n, _ = unix.EpollWait(l.epoll, events, -1)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.woken {
		s.woken = false
	}
	l.todo = append(l.todo, l.woken...)
	clear(l.woken)
	l.woken, l.sleeping = l.woken[:0], false
	for i := n - 1; i >= 0; i-- {
		if event := &events[i]; event.Fd >= 0 {
			s := l.sockets[event.Fd]
			s.readable = event.Events&^unix.EPOLLOUT != 0
			l.todo = append(l.todo, s)
		}
	}
	return !l.stopping
}

// addToBatch gives a socket a turn, and returns how many bytes it has read, into buf or elsewhere.
func (l *loop) addToBatch(s *socket, buf []byte) int {
	switch {
	case s.closed || s.isDetached.Load():
		return 0
	case s.pendingPeer != nil:
		l.register(s)
		return 0
	case s.conn.InBatch():
		return 0
	}
	c, readable := s.conn, s.readable
	// While a client has requests queued, further input stays in the kernel's buffer.
	s.readable = false
	if !readable || !c.WantsInput() || c.Runnable() {
		l.batch.Add(c, nil)
		return 0
	}
	read, fresh, errno := l.read(s, buf)
	if errno != 0 && errno != unix.EAGAIN && errno != unix.EINTR {
		l.close(s)
		return 0
	}
	l.batch.Add(c, fresh)
	return read
}

// read receives into the connection's own buffer if it has one, or else into buf, of
// which it then returns the part that it has filled.
func (l *loop) read(s *socket, buf []byte) (read int, fresh []byte, errno unix.Errno) {
	room := s.conn.ReadBuffer()
	if room != nil {
		buf = room
	}
	read, errno = receive(s.fd, buf)
	switch {
	case errno != 0:
		return 0, nil, errno
	case read == 0:
		s.conn.End()
	case room != nil:
		s.conn.Filled(read)
		return read, nil, 0
	}
	return read, buf[:read], 0
}

func (l *loop) register(s *socket) {
	var err error
	s.conn, err = conn.New(l.transport.engine, s, *s.pendingPeer)
	s.pendingPeer = nil
	if err != nil {
		_, _ = send(s.fd, errorReply(err)) // It is closed either way.
		l.close(s)
		return
	}
	if missing := s.fd + 1 - len(l.sockets); missing > 0 {
		l.sockets = append(l.sockets, make([]*socket, missing)...)
	}
	l.sockets[s.fd] = s
	l.watch(s, unix.EPOLLIN)
}

// flush sends what it can after a turn, and arranges what comes next.
func (l *loop) flush(s *socket) {
	c := s.conn
	out, sent := c.Output(l.pieces[:0]), 0
	if len(out) > 0 {
		n, errno := sendPieces(s.fd, out, l.vector[:])
		clear(out)
		switch errno {
		case 0:
			sent = n
		case unix.EAGAIN, unix.EINTR:
		default:
			l.close(s)
			return
		}
	}
	c.Sent(sent)
	s.setLowWater(c.MissingBytes())
	if c.Finished() {
		l.finish(s)
		return
	}
	var interest uint32
	if c.WantsInput() {
		interest = unix.EPOLLIN
	}
	if c.Sendable() {
		interest |= unix.EPOLLOUT
	}
	if interest != s.interest {
		l.watch(s, interest)
	}
	if c.Runnable() {
		s.Wake()
	}
}

// setLowWater suppresses events until missing bytes of a huge argument, or 1 MB, have arrived, so that
// each packet does not wake the loop. Zero restores the default.
func (s *socket) setLowWater(missing int) {
	const maxLowWater = 1 << 20
	if missing = min(missing, maxLowWater); missing != s.lowWater {
		s.lowWater = missing
		_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, max(missing, 1)) // fails only on a bad descriptor
	}
}

func (l *loop) watch(s *socket, interest uint32) {
	op := unix.EPOLL_CTL_MOD
	switch {
	case interest == s.interest:
		return
	case interest == 0:
		op = unix.EPOLL_CTL_DEL
	case s.interest == 0:
		op = unix.EPOLL_CTL_ADD
	}
	err := unix.EpollCtl(l.epoll, op, s.fd, &unix.EpollEvent{Events: interest, Fd: int32(s.fd)})
	s.interest = interest
	if err != nil && interest != 0 {
		l.transport.engine.Logger.Warn("Closing a client that epoll cannot watch", "error", err)
		l.close(s)
	}
}

// finish closes a socket that has had its last reply, or passes it to its hijacker.
func (l *loop) finish(s *socket) {
	unread, alive := s.conn.Unread()
	if s.hijacker == nil || !alive {
		l.close(s)
		return
	}
	l.watch(s, 0)
	s.setLowWater(0)
	s.closed, l.sockets[s.fd] = true, nil
	file := os.NewFile(uintptr(s.fd), "client")
	nc, err := net.FileConn(file)
	_ = file.Close()
	t := l.transport
	if err != nil {
		t.engine.Logger.Warn("Cannot hijack a connection", "error", err)
		s.conn.Close()
		return
	}
	t.keepAlive(nc)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spawn(nc, func() { s.hijacker(&hijackedConn{nc, unread}) })
}

func (l *loop) close(s *socket) {
	s.closed = true
	if s.conn != nil {
		s.conn.Close()
		l.sockets[s.fd] = nil
	}
	// Closing is not enough while a child of the host program has a copy.
	l.watch(s, 0)
	_ = unix.Close(s.fd)
}

func (l *loop) closeAll() {
	for _, s := range l.todo {
		if s.pendingPeer != nil {
			_ = unix.Close(s.fd)
		}
	}
	for fd, s := range l.sockets {
		if s != nil {
			_ = unix.Close(fd)
		}
	}
	_ = unix.Close(l.wakeFD)
	_ = unix.Close(l.epoll)
}
