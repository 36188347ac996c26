package transport

import (
	"errors"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// poller spreads sockets over the epoll loops.
type poller struct {
	loops []*loop
	next  int
}

func newPoller(t *Transport, loops int) (*poller, error) {
	if loops == 0 {
		return nil, nil
	}
	p := &poller{}
	for range loops {
		l, err := startLoop(t, loops)
		if err != nil {
			p.stop()
			return nil, err
		}
		p.loops = append(p.loops, l)
	}
	return p, nil
}

func (p *poller) size() int { return len(p.loops) }

// adopt takes a plain socket away from Go's own poller, if nc is one.
func (p *poller) adopt(nc net.Conn) bool {
	plain, ok := nc.(syscall.Conn)
	if !ok {
		return false
	}
	peer := peerOf(nc)
	raw, err := plain.SyscallConn()
	if err != nil {
		return false
	}
	var dupErr error
	err = raw.Control(func(fd uintptr) { peer.FD, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if errors.Join(err, dupErr) != nil {
		return false
	}
	_ = nc.Close()
	p.next = (p.next + 1) % len(p.loops)
	(&socket{loop: p.loops[p.next], fd: peer.FD, pendingPeer: &peer}).Wake()
	return true
}

func (p *poller) stop() {
	for _, l := range p.loops {
		l.stop()
	}
}

// These calls never block, so they skip the scheduler's bookkeeping. The socket
// calls also skip the file layer that read and write go through.

func receive(fd int, buf []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), unix.MSG_DONTWAIT, 0, 0)
	return int(n), errno
}

func send(fd int, buf []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

// sendPieces is send for several buffers. vector is scratch space.
func sendPieces(fd int, pieces [][]byte, vector []unix.Iovec) (int, syscall.Errno) {
	if len(pieces) == 1 {
		return send(fd, pieces[0])
	}
	for i, piece := range pieces {
		vector[i].Base = &piece[0]
		vector[i].SetLen(len(piece))
	}
	defer clear(vector[:len(pieces)])
	header := unix.Msghdr{Iov: &vector[0]}
	header.SetIovlen(len(pieces))
	n, _, errno := syscall.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&header)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	return int(n), errno
}

// poll waits for events without giving up the goroutine's processor.
func poll(epoll int, events []unix.EpollEvent, millis int) int {
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), uintptr(millis), 0, 0)
	if errno != 0 {
		return 0 // a signal
	}
	return int(n)
}
