//go:build unix

package server

import (
	"net"
	"syscall"
)

// setBacklog listens a second time, since Go always asks for the system's
// longest queue. If that fails, the longest queue stays.
func setBacklog(l net.Listener, n int) {
	if socket, ok := l.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.Listen(int(fd), n) })
		}
	}
}
