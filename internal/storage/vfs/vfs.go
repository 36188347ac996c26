// Package vfs is the file system as the storage code sees it: the few
// operations that it needs, each with a stated effect on what survives a power
// cut. OS is the real file system; Mem is a simulation that loses whatever the
// contract lets it lose.
//
// The contract: a file's contents are durable after Sync, and a directory's names
// after SyncDir. Until then any subset of the changes may survive, in any
// order, except that a 512-byte sector is written whole and a rename within a
// directory is atomic. Everything created is private to the owning user.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"time"
)

// BlockSize is the alignment that File.Commit asks for.
const BlockSize = 4096

// LockName is the file that Lock keeps in a directory.
const LockName = "redstart.lock"

// ErrLocked reports that a directory is held by another Lock, in any process.
var ErrLocked = errors.New("in use by another Redstart server; stop it or choose another directory")

// FS is a file system. Errors match those of io/fs under errors.Is.
type FS interface {
	// Create makes an empty file, or empties an existing one, and opens it for
	// reading and writing.
	Create(name string) (File, error)
	// Open opens a file for reading.
	Open(name string) (File, error)
	// OpenWrite opens an existing file for reading and writing.
	OpenWrite(name string) (File, error)
	// Remove deletes a file or an empty directory.
	Remove(name string) error
	// Rename moves a file or directory, replacing any file at the new name.
	Rename(from, to string) error
	// Mkdir makes one directory.
	Mkdir(dir string) error
	// List returns the sorted names in a directory.
	List(dir string) ([]string, error)
	// ModTime returns when a file was last written.
	ModTime(name string) (time.Time, error)
	// SyncDir makes the names in a directory durable.
	SyncDir(dir string) error
	// Lock locks a directory until the result is closed or the process ends.
	Lock(dir string) (io.Closer, error)
}

// File is an open file. Sync may run concurrently with WriteAt and ReadAt.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// WriteVectorAt writes the concatenation of parts at off, without copying them.
	WriteVectorAt(parts [][]byte, off int64) error
	// Commit writes p at off and makes that range durable, in the cheapest way
	// that the system has. Both off and len(p) are multiples of BlockSize.
	Commit(p []byte, off int64) error
	// Sync makes the contents and size durable. After a failure nothing is known
	// about the earlier writes, even if a later Sync succeeds.
	Sync() error
	Truncate(size int64) error
	Size() (int64, error)
}

// MkdirAll makes a directory and any missing parents, durably.
func MkdirAll(fsys FS, dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if _, err := fsys.List(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := MkdirAll(fsys, parent); err != nil {
		return err
	}
	if err := fsys.Mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsys.SyncDir(parent)
}

// TempSuffix ends the name of a file that WriteAtomic has not finished.
const TempSuffix = ".tmp"

// WriteAtomic durably replaces the file name with what fill writes. After a
// failure or a power cut the name holds the old contents or the new, whole.
func WriteAtomic(fsys FS, name string, fill func(File) error) error {
	temp := name + TempSuffix
	f, err := fsys.Create(temp)
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(temp, name)
	}
	if err != nil {
		_ = fsys.Remove(temp) // A leftover is harmless: the next attempt replaces it.
		return err
	}
	return fsys.SyncDir(filepath.Dir(name))
}

// WriteFile is WriteAtomic for contents that are in memory.
func WriteFile(fsys FS, name string, data []byte) error {
	return WriteAtomic(fsys, name, func(f File) error {
		_, err := f.WriteAt(data, 0)
		return err
	})
}

// Copy is WriteAtomic for the contents of another file.
func Copy(fsys FS, from, to string) error {
	source, err := fsys.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	return WriteAtomic(fsys, to, func(f File) error {
		_, err := io.CopyBuffer(io.NewOffsetWriter(f, 0), io.NewSectionReader(source, 0, math.MaxInt64), make([]byte, 1<<20))
		return err
	})
}

// ReadFile returns the contents of a file.
func ReadFile(fsys FS, name string) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(f, 0, size))
}

func writeEach(f File, parts [][]byte, off int64) error {
	for _, part := range parts {
		if _, err := f.WriteAt(part, off); err != nil {
			return err
		}
		off += int64(len(part))
	}
	return nil
}

func writeAndSync(f File, p []byte, off int64) error {
	if _, err := f.WriteAt(p, off); err != nil {
		return err
	}
	return f.Sync()
}
