//go:build unix

package vfs

import (
	"math"
	"syscall"

	"golang.org/x/sys/unix"
)

// DescriptorLimit returns the soft RLIMIT_NOFILE, which the Go runtime raises to
// about the hard limit at startup.
func DescriptorLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// HasFreeDescriptors reports whether socket and the next descriptor to be assigned
// are both below the highest reserve descriptors. The next one matters because the
// epoll driver duplicates a socket.
func HasFreeDescriptors(socket syscall.RawConn, reserve int) (free bool) {
	_ = socket.Control(func(fd uintptr) { // A closed socket yields false.
		if next, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			_ = unix.Close(next)
			free = max(int(fd), next) < DescriptorLimit()-reserve
		}
	})
	return free
}
