//go:build unix

package vfs

import (
	"errors"
	"net"
	"syscall"
	"testing"
)

func TestDialsLeaveTheFileReserveFree(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	var original syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &original))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: original.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &original)) }()

	dialer := net.Dialer{Control: CheckDialReserve}
	for err == nil {
		var conn net.Conn
		if conn, err = dialer.Dial("tcp", listener.Addr().String()); err == nil {
			defer conn.Close()
		}
	}
	if !errors.Is(err, syscall.EMFILE) {
		t.Fatal(err)
	}
	for range FileDescriptorReserve {
		f, err := OS().Open(".")
		must(t, err)
		defer f.Close()
	}
}
