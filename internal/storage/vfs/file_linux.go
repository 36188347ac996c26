package vfs

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

type osFile struct {
	*os.File
	direct   *os.File // a second descriptor for Commit, opened on first use
	noDirect bool
}

// Sync is fdatasync: it covers the size but skips the timestamps, which would
// cost a second trip to the disk.
func (f *osFile) Sync() error {
	for {
		err := unix.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}

// WriteVectorAt is pwritev, repeated after a short write.
func (f *osFile) WriteVectorAt(parts [][]byte, off int64) error {
	const maxParts = 1024 // IOV_MAX
	for len(parts) > 0 {
		n, err := unix.Pwritev(int(f.Fd()), parts[:min(len(parts), maxParts)], off)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return &fs.PathError{Op: "write", Path: f.Name(), Err: err}
		}
		off += int64(n)
		for len(parts) > 0 && n >= len(parts[0]) {
			n, parts = n-len(parts[0]), parts[1:]
		}
		if n > 0 {
			if _, err := f.WriteAt(parts[0][n:], off); err != nil {
				return err
			}
			off, parts = off+int64(len(parts[0])-n), parts[1:]
		}
	}
	return nil
}

// Commit is one direct, synchronous write, which takes about half the CPU of a
// write and a sync through the page cache. A file system that has no direct I/O,
// or wants a wider alignment, answers EINVAL before it writes anything.
func (f *osFile) Commit(p []byte, off int64) error {
	if f.direct == nil && !f.noDirect {
		var err error
		f.direct, err = os.OpenFile(f.Name(), os.O_WRONLY|unix.O_DIRECT|unix.O_DSYNC, 0)
		f.noDirect = err != nil
	}
	if !f.noDirect {
		_, err := f.direct.WriteAt(p, off)
		if !errors.Is(err, unix.EINVAL) {
			return err
		}
		f.noDirect = true
	}
	return writeAndSync(f, p, off)
}

func (f *osFile) Close() error {
	if f.direct == nil {
		return f.File.Close()
	}
	return errors.Join(f.direct.Close(), f.File.Close())
}
