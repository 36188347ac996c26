package datadir

// A snapshot without the journal that continued it is either a restored backup,
// which must start, or a directory that has lost its latest writes, which must not.
// The file is the same in both. So a standalone server with a journal rewrites a
// marker after each snapshot: one that is newer than the marker, or in a directory
// without one, was copied in.
//
// The marker is only a safeguard. It is not synced, and its text is never read.

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/redstart-db/redstart/internal/storage/journal"
)

const (
	markerFile = "redstart.live"
	markerText = "The snapshot in this directory is incomplete without the directory \"journal\".\n"
)

func (f *directory) markerName() string { return filepath.Join(f.dir, markerFile) }

// writeMarker records that a journal on disk continues the snapshot. It needs no lock.
func (s *Store) writeMarker() {
	file, err := s.FS.Create(s.directory.markerName())
	if err == nil {
		_, err = file.WriteAt([]byte(markerText), 0)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		s.Logger.Warn("Cannot mark the snapshot as needing its journal", "error", err)
	}
}

// removeMarker precedes any state in which the snapshot validly has no journal.
func (f *directory) removeMarker() error {
	if err := f.fs.Remove(f.markerName()); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return f.fs.SyncDir(f.dir)
}

// hasLostJournal reports whether the snapshot is the live one, and its journal is gone.
func (f *directory) hasLostJournal() bool {
	if f.journal == (journal.ID{}) || f.hasJournal() {
		return false
	}
	marked, noMarker := f.fs.ModTime(f.markerName())
	written, err := f.fs.ModTime(f.dumpName)
	return noMarker == nil && err == nil && !written.After(marked)
}

func (f *directory) errLostJournal() error {
	return fmt.Errorf("the journal that continues %s is missing, with every later write. Put %s back; to start "+
		"from the snapshot alone, as from a backup, delete %s", f.dumpName, f.journalName(), f.markerName())
}
