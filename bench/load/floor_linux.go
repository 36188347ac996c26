package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Floor is a server that stores nothing: it reads, counts requests and answers each with the
// same bytes. Its cost is close to the kernel's share of any server's.
type Floor struct {
	Reply string
	// Message goes to every subscriber once for each request of the other clients, in one write
	// for each iteration of the loop.
	Message string
}

// resizeHandshake opens a connection that gives a floor the sizes of its reply and its message.
const resizeHandshake = "+RESIZE %d %d\r\n"

// ResizeFloor makes a running floor answer with values of these many bytes on the wire.
func ResizeFloor(port, reply, message int) error {
	s, err := newSocket(unix.AF_INET)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	if _, err := s.connect(loopback(port), nil); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(s, resizeHandshake, reply, message); err != nil {
		return err
	}
	_, err = s.Read(make([]byte, 16))
	return err
}

// valueOfSize is a RESP value that takes size bytes, to within one, and at least three.
func valueOfSize(size int) string {
	const maxSimpleString = 16
	if size <= maxSimpleString {
		return "+" + strings.Repeat("x", max(size-3, 0)) + "\r\n"
	}
	size -= len("$\r\n\r\n")
	size -= len(strconv.Itoa(size))
	return fmt.Sprintf("$%d\r\n%s\r\n", size, strings.Repeat("x", size))
}

type floorClient struct {
	socket
	counter       Counter
	handshakeDone bool
}

type floorServer struct {
	poller      *poller
	listener    *socket
	clients     map[int]*floorClient
	subscribers map[int]*floorClient
	buffer      []byte
	replies     repeatedText
	messages    repeatedText
}

// repeatedText hands out copies of a text without writing them each time.
type repeatedText struct {
	text   string
	copies []byte
}

func (r *repeatedText) repeat(n int) []byte {
	for len(r.copies) < n*len(r.text) {
		r.copies = append(r.copies, r.text...)
	}
	return r.copies[:n*len(r.text)]
}

// Serve answers on a loopback port until ctx is done. Port zero lets the system choose;
// listening is told the port in either case.
func (f Floor) Serve(ctx context.Context, port int, listening func(port int)) error {
	s := &floorServer{
		clients: map[int]*floorClient{}, subscribers: map[int]*floorClient{}, buffer: make([]byte, 256<<10),
		replies: repeatedText{text: f.Reply}, messages: repeatedText{text: f.Message},
	}
	var err error
	if s.poller, err = newPoller(); err != nil {
		return err
	}
	defer func() { _ = unix.Close(s.poller.fd) }()
	if s.listener, err = newSocket(unix.AF_INET); err != nil {
		return err
	}
	defer s.close()
	fd := s.listener.fd
	if err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.Bind(fd, loopback(port)), unix.Listen(fd, unix.SOMAXCONN), s.poller.watch(fd, fd)); err != nil {
		return err
	}
	address, err := unix.Getsockname(fd)
	if err != nil {
		return err
	}
	listening(address.(*unix.SockaddrInet4).Port)
	for ctx.Err() == nil && err == nil {
		err = s.pollOnce()
	}
	return err
}

func (s *floorServer) pollOnce() error {
	events, err := s.poller.wait(50)
	if err != nil {
		return err
	}
	requests := 0
	for _, event := range events {
		if fd := int(event.Fd); fd != s.listener.fd {
			requests += s.serveClient(s.clients[fd])
		} else if err := s.accept(); err != nil {
			return err
		}
	}
	if requests > 0 {
		for _, c := range s.subscribers {
			s.write(c, s.messages.repeat(requests))
		}
	}
	return nil
}

func (s *floorServer) accept() error {
	fd, _, err := unix.Accept4(s.listener.fd, unix.SOCK_CLOEXEC)
	if err != nil {
		return err
	}
	s.clients[fd] = &floorClient{socket: socket{fd: fd}}
	return s.poller.watch(fd, fd)
}

// serveClient replies to what the client has sent and returns the number of requests in it, not
// counting the handshake with which a Generator opens each connection.
func (s *floorServer) serveClient(c *floorClient) int {
	n, err := c.Read(s.buffer)
	requests := 0
	if err == nil {
		requests, err = c.counter.Feed(s.buffer[:n])
	}
	switch {
	case err != nil:
		s.drop(c)
	case !c.handshakeDone:
		c.handshakeDone = true
		if bytes.Contains(s.buffer[:n], []byte("SUBSCRIBE")) {
			s.subscribers[c.fd] = c
		}
		var reply, message int
		if _, err := fmt.Sscanf(string(s.buffer[:n]), resizeHandshake, &reply, &message); err == nil {
			s.replies, s.messages = repeatedText{text: valueOfSize(reply)}, repeatedText{text: valueOfSize(message)}
		}
		s.write(c, []byte("+OK\r\n"))
	case requests > 0:
		s.write(c, s.replies.repeat(requests))
		return requests
	}
	return 0
}

// write blocks until everything is sent, which is safe because a Generator always reads.
func (s *floorServer) write(c *floorClient, data []byte) {
	for len(data) > 0 {
		var err error
		if data, err = c.send(data); err != nil {
			s.drop(c)
			return
		}
		if len(data) > 0 {
			c.waitReady(unix.POLLOUT)
		}
	}
}

func (s *floorServer) drop(c *floorClient) {
	delete(s.clients, c.fd)
	delete(s.subscribers, c.fd)
	_ = c.Close()
}

func (s *floorServer) close() {
	for _, c := range s.clients {
		s.drop(c)
	}
	_ = s.listener.Close()
}
