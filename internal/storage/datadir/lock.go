package datadir

// A server that persists holds the directory's lock from start to stop. A volatile
// server, which has no journal and no save rules, holds it only while it changes files,
// so any number of them can share a directory. It never changes the files of a running
// server, nor the snapshot that a stopped server's journal continues.

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func isVolatile(c *config.Config) bool { return !c.AppendOnly && len(c.Save) == 0 }

// open checks that the directory's files belong together, and locks it if loading
// may change them.
func (s *Store) open() error {
	f, c := s.directory, s.Config
	if err := vfs.MkdirAll(s.FS, f.dir); err != nil {
		return fmt.Errorf("cannot use the data directory: %w", err)
	}
	if isVolatile(c) && c.DBFilename == "" {
		return nil // As in Redis, nothing is loaded.
	}
	if isVolatile(c) && !f.holdsJournalFiles() {
		if err := cmp.Or(f.scanDump(), f.scanAOF(c)); err != nil {
			return err
		}
		return f.checkConsistency()
	}
	err := s.lockDirectory(c)
	if isVolatile(c) && errors.Is(err, vfs.ErrLocked) {
		s.Logger.Warn("Another server is using the directory: only its snapshot is loaded, and SAVE is refused", "dir", f.dir)
		return f.scanDump()
	}
	if err != nil || !c.AppendOnly && c.DBFilename == "" {
		return err
	}
	if err := f.scan(c); err != nil || s.lock == nil {
		return err
	}
	s.removeTemporaryFiles()
	if f.log.Segments > 0 && !f.hasJournal() {
		// The journal is about to be deleted, and the rename that replaced it may not be durable.
		return s.FS.SyncDir(f.dir)
	}
	return nil
}

// holdsJournalFiles reports whether the directory has a journal, or may have one.
func (f *directory) holdsJournalFiles() bool {
	found, err := journal.Stat(f.fs, f.dir)
	return err != nil || found.Segments > 0 || f.isMember()
}

// lockDirectory takes the lock. Without a journal, a directory in which the lock file
// cannot be created is still worth reading.
func (s *Store) lockDirectory(c *config.Config) (err error) {
	s.lock, err = s.FS.Lock(s.directory.dir)
	if c.AppendOnly || errors.Is(err, vfs.ErrLocked) {
		return err
	}
	return nil
}

// ensureWriteAccess precedes a change of files by a server that may not hold the lock,
// or that has not loaded the directory's journal.
func (s *Store) ensureWriteAccess(c *config.Config) error {
	if s.inMemory() || s.journal != nil || s.closedJournalID != (journal.ID{}) {
		return nil
	}
	if s.lock == nil {
		if err := s.lockDirectory(c); err != nil {
			return err
		}
	}
	if s.directory.holdsJournalFiles() {
		return fmt.Errorf("%s holds a journal that this server has not loaded; move it away or use another dir", s.directory.journalName())
	}
	return nil
}

// releaseIdleLock releases the lock of a volatile server that has no file work left.
func (s *Store) releaseIdleLock() {
	if s.lock == nil || s.job != nil || s.journal != nil || s.closedJournalID != (journal.ID{}) || !isVolatile(s.engine.Config()) {
		return
	}
	if err := s.lock.Close(); err != nil {
		s.Logger.Warn("Cannot release the directory lock", "error", err)
	}
	s.lock = nil
}

func (s *Store) removeTemporaryFiles() {
	f := s.directory
	paths := []string{f.dumpName + vfs.TempSuffix, f.dumpName + snapshot.SpillSuffix, f.dumpName + incomingSuffix}
	names, _ := s.FS.List(f.dir) // A leftover only uses disk space.
	for _, name := range names {
		if strings.HasPrefix(name, transferPrefix) && strings.HasSuffix(name, vfs.TempSuffix) {
			paths = append(paths, filepath.Join(f.dir, name))
		}
	}
	for _, path := range paths {
		if err := s.FS.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.Logger.Warn("Cannot remove an unfinished snapshot", "error", err)
		}
	}
}

var errNoSnapshotName = errors.New("dbfilename is empty, so no snapshot can be saved")

// snapshotFS returns the file system for a snapshot of purpose p. If the snapshot is
// not allowed, creating its file fails with the reason, which is reported like any other.
func (s *Store) snapshotFS(p purpose, c *config.Config) vfs.FS {
	if p == backup && c.DBFilename == "" {
		return refusingFS{s.FS, errNoSnapshotName}
	}
	if err := s.ensureWriteAccess(c); err != nil {
		return refusingFS{s.FS, err}
	}
	return s.FS
}

type refusingFS struct {
	vfs.FS
	reason error
}

func (r refusingFS) Create(string) (vfs.File, error) { return nil, r.reason }
