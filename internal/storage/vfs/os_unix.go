//go:build unix

package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func openPrivate(name string, flag int) (*os.File, error) {
	return os.OpenFile(name, os.O_RDWR|os.O_CREATE|flag, 0o600)
}

func openDir(dir string) (*os.File, error) { return os.Open(dir) }

// lockFile uses flock, whose locks belong to the open file and not to the
// process, so that two opens within one process exclude each other too.
func lockFile(f *os.File) error {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrLocked
	}
	return err
}

func unlockFile(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_UN) }
