package vfs

// Sockets and files share the process's descriptor limit. The system always assigns
// the lowest free descriptor, so a socket is admitted only while that number is some
// distance below the limit. The highest descriptors then stay free for files, with no
// count to maintain, whichever listener or host program opened the others.

import (
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"
)

// FileDescriptorReserve is the number of descriptors that no socket may use.
const FileDescriptorReserve = 16

// CheckDialReserve is a net.Dialer.Control function. It fails a dial that would use
// one of the descriptors reserved for files.
func CheckDialReserve(_, _ string, socket syscall.RawConn) error {
	if !HasFreeDescriptors(socket, FileDescriptorReserve) {
		return fmt.Errorf("%w: the last %d descriptors are reserved for data files", syscall.EMFILE, FileDescriptorReserve)
	}
	return nil
}

// IsDescriptorExhaustion reports whether err means that the process or the system
// has no free descriptor. The failed call has had no effect.
func IsDescriptorExhaustion(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

const (
	openRetryInterval = 20 * time.Millisecond
	maxOpenRetries    = 100
)

// WithOpenRetry returns fsys with every operation that needs a descriptor retried
// for two seconds while none is free.
func WithOpenRetry(fsys FS) FS { return retryingFS{fsys} }

// CanOpen reports whether a descriptor is free to open dir. It never waits.
func CanOpen(fsys FS, dir string) bool {
	if retrying, ok := fsys.(retryingFS); ok {
		fsys = retrying.FS
	}
	_, err := fsys.List(dir)
	return !IsDescriptorExhaustion(err)
}

type retryingFS struct{ FS }

func retryOpen[T any](open func(name string) (T, error), name string) (T, error) {
	for retryCount := 0; ; retryCount++ {
		result, err := open(name)
		if retryCount == maxOpenRetries || !IsDescriptorExhaustion(err) {
			return result, err
		}
		time.Sleep(openRetryInterval)
	}
}

func (r retryingFS) Create(name string) (File, error)    { return retryOpen(r.FS.Create, name) }
func (r retryingFS) Open(name string) (File, error)      { return retryOpen(r.FS.Open, name) }
func (r retryingFS) OpenWrite(name string) (File, error) { return retryOpen(r.FS.OpenWrite, name) }
func (r retryingFS) List(dir string) ([]string, error)   { return retryOpen(r.FS.List, dir) }
func (r retryingFS) Lock(dir string) (io.Closer, error)  { return retryOpen(r.FS.Lock, dir) }

func (r retryingFS) SyncDir(dir string) error {
	_, err := retryOpen(func(dir string) (struct{}, error) { return struct{}{}, r.FS.SyncDir(dir) }, dir)
	return err
}
