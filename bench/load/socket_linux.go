package load

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"unsafe"

	"golang.org/x/sys/unix"
)

// transfer is recv or send, without waiting. It is a raw call, because the Go scheduler's
// bookkeeping for ordinary ones would add to the floor's cost.
func transfer(call uintptr, fd int, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))),
		uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// A poller is an epoll instance that reports readable sockets by the number given to watch.
type poller struct {
	fd     int
	events [256]unix.EpollEvent
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &poller{fd: fd}, err
}

func (p *poller) watch(fd, number int) error {
	return unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(number)})
}

// wait is a raw call too, so it blocks other goroutines and must be kept short.
func (p *poller) wait(milliseconds int) ([]unix.EpollEvent, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.events)),
		uintptr(len(p.events)), uintptr(milliseconds), 0, 0)
	if errno == unix.EINTR {
		return nil, nil
	}
	if errno != 0 {
		return nil, errno
	}
	return p.events[:n], nil
}

// A socket never fails a write when its buffer is full: it keeps the rest for flush. When it
// has nothing to read it returns EAGAIN, a temporary net.Error, after which crypto/tls can
// resume.
type socket struct {
	net.Conn // nil: crypto/tls is only ever asked to read and write

	fd        int
	dialing   bool // reads wait for data
	immutable bool // what is written never changes, so it need not be copied
	unsent    []byte
}

func loopback(port int) *unix.SockaddrInet4 {
	return &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}
}

// newSocket returns a Unix socket, or a TCP socket that has Nagle's algorithm off and frees its
// port as soon as it is closed.
func newSocket(family int) (*socket, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil || family == unix.AF_UNIX {
		return &socket{fd: fd}, err
	}
	if err := errors.Join(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return &socket{fd: fd}, nil
}

// connect returns what to read from and write to: the socket itself, or TLS over it.
func (s *socket) connect(address unix.Sockaddr, config *tls.Config) (io.ReadWriter, error) {
	s.dialing = true
	if err := unix.Connect(s.fd, address); err != nil || config == nil {
		return s, err
	}
	useTLS := tls.Client(s, config)
	return useTLS, useTLS.Handshake()
}

func (s *socket) Read(p []byte) (int, error) {
	if s.dialing {
		s.waitReady(unix.POLLIN)
	}
	n, err := transfer(unix.SYS_RECVFROM, s.fd, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	rest := p
	var err error
	if len(s.unsent) == 0 {
		rest, err = s.send(p)
	}
	if s.immutable && len(s.unsent) == 0 {
		s.unsent = rest[:len(rest):len(rest)]
	} else {
		s.unsent = append(s.unsent, rest...)
	}
	return len(p), err
}

func (s *socket) flush() error {
	rest, err := s.send(s.unsent)
	s.unsent = rest
	return err
}

// waitReady returns when the socket is ready for one of poll's events, or after replyTimeout.
func (s *socket) waitReady(event int16) {
	for {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: event}}, int(replyTimeout.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// send returns the bytes that did not fit in the socket buffer.
func (s *socket) send(p []byte) ([]byte, error) {
	n, err := transfer(unix.SYS_SENDTO, s.fd, p)
	if errors.Is(err, unix.EAGAIN) {
		err = nil
	}
	return p[n:], err
}

func (s *socket) Close() error { return unix.Close(s.fd) }
