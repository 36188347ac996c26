package vfs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// OS returns the operating system's file system.
func OS() FS { return osFS{} }

type osFS struct{}

func (osFS) Create(name string) (File, error) { return wrap(openPrivate(name, os.O_TRUNC)) }
func (osFS) Open(name string) (File, error)   { return wrap(os.Open(name)) }
func (osFS) OpenWrite(name string) (File, error) {
	return wrap(os.OpenFile(name, os.O_RDWR, 0))
}
func (osFS) Remove(name string) error     { return os.Remove(name) }
func (osFS) Rename(from, to string) error { return os.Rename(from, to) }
func (osFS) Mkdir(dir string) error       { return os.Mkdir(dir, 0o700) }

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (osFS) ModTime(name string) (time.Time, error) {
	info, err := os.Stat(name)
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

func (osFS) SyncDir(dir string) error {
	d, err := openDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(ignoreUnsupportedSync(d.Sync()), d.Close())
}

// ignoreUnsupportedSync drops the error of a file system that has no directory fsync,
// such as CIFS and some FUSE mounts. The names are then as durable as it makes them.
func ignoreUnsupportedSync(err error) error {
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// Lock leaves its file in place: removing it would let two processes lock
// different files of the same name.
func (osFS) Lock(dir string) (io.Closer, error) {
	f, err := openPrivate(filepath.Join(dir, LockName), 0)
	if err != nil {
		return nil, err
	}
	if err := lockFile(f); err != nil {
		return nil, errors.Join(fmt.Errorf("lock directory %s: %w", dir, err), f.Close())
	}
	return directoryLock{f}, nil
}

type directoryLock struct{ file *os.File }

// Close unlocks explicitly, because a child process that is being started holds
// a copy of the descriptor for a moment.
func (l directoryLock) Close() error { return errors.Join(unlockFile(l.file), l.file.Close()) }

func wrap(f *os.File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return &osFile{File: f}, nil
}

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
