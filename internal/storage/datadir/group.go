package datadir

// In a group the journal belongs to Raft, which also decides when memory is
// loaded and which snapshots may be published. The store keeps the snapshot file.
// Its metadata names the group as their journal, so that any member can use any
// other's, and a directory without the group's state file is an ordinary one.

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// incomingSuffix ends the name of a snapshot that the primary is sending.
const incomingSuffix = ".incoming" + vfs.TempSuffix

// SnapshotPoint is a snapshot's position in the log.
type SnapshotPoint struct {
	Index         uint64
	GroupMetadata string // kept in the file, for the group
	// WaitForCommit waits, without the lock, until the snapshot may be published.
	WaitForCommit func() error
	// Compact deletes the log that it covers, once it is published.
	Compact func() error
}

func (f *directory) isMember() bool {
	names, _ := f.fs.List(f.journalName()) // Any fault recurs when the journal is read.
	return slices.Contains(names, journal.GroupFile)
}

// isClusterNode reports whether the directory is a member of a shard, with cluster metadata.
func (f *directory) isClusterNode() bool {
	_, err := f.fs.List(filepath.Join(f.dir, "cluster"))
	return err == nil && f.isMember()
}

func (f *directory) errMember() error {
	return fmt.Errorf("%s belongs to a member of a group, so start it with its group setting. To use the data apart "+
		"from that group, permanently, delete %s", f.dir, filepath.Join(f.journalName(), journal.GroupFile))
}

// Seed replaces the directory's files with a snapshot of memory, as the start of a
// group's log. UseGroupLog must follow before the lock is released.
func (s *Store) Seed(group journal.ID, index uint64, note string) error {
	if err := s.closeJournal(); err != nil {
		return err
	}
	if err := s.finishSnapshot(s.beginSnapshot(compaction, s.engine.Config(), snapshotMetadata{journal: group, index: index, group: note})); err != nil {
		return err
	}
	return journal.Remove(s.FS, s.directory.dir)
}

// RemoveFiles removes the files of a directory that has no data. UseGroupLog must follow
// before the lock is released.
func (s *Store) RemoveFiles() error {
	if err := s.closeJournal(); err != nil {
		return err
	}
	if err := journal.Remove(s.FS, s.directory.dir); err != nil {
		return err
	}
	if err := s.FS.Remove(s.directory.dumpName); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.closedJournalID, s.foreignDump = journal.ID{}, ""
	return s.FS.SyncDir(s.directory.dir)
}

// UseGroupLog makes a group's log the store's journal. snapshotPoint is called with the lock, at
// the instant of each snapshot. The engine is loading until Restore.
func (s *Store) UseGroupLog(log *journal.Journal, snapshotPoint func() SnapshotPoint) {
	s.journal, s.snapshotPoint, s.closedJournalID = log, snapshotPoint, journal.ID{}
	s.engine.SetLoading(true)
}

// Snapshot is a member's snapshot file, open for reading.
type Snapshot struct {
	*io.SectionReader
	io.Closer
	GroupMetadata string
	snapshotMetadata
}

// OpenSnapshot opens the snapshot, which must be the group's. It needs no lock.
func (s *Store) OpenSnapshot(group journal.ID) (_ *Snapshot, err error) {
	name := s.directory.dumpName
	file, err := s.FS.Open(name)
	if err != nil {
		return nil, err
	}
	snap := &Snapshot{Closer: file}
	size, err := file.Size()
	if err == nil {
		snap.SectionReader = io.NewSectionReader(file, 0, size)
		err = snap.read(io.NewSectionReader(file, 0, size))
	}
	if snap.GroupMetadata = snap.group; err == nil && (snap.journal != group || snap.GroupMetadata == "") {
		err = errors.New("it is not a snapshot of this member's group")
	}
	if err != nil {
		return nil, errors.Join(errUnusable(name, err), file.Close())
	}
	return snap, nil
}

func errUnusable(name string, cause error) error {
	return fmt.Errorf("%s: %w. Empty the data directory, and the node rejoins its group", name, cause)
}

// Restore replaces what is in memory with the snapshot, or with nothing if there
// is none, and returns its index. Clients get LOADING meanwhile.
func (s *Store) Restore() (index uint64, err error) {
	s.running.Add(1)
	defer s.running.Done()
	e := s.engine
	s.cancelJob()
	e.SetLoading(true)
	e.ReplaceData()
	s.discardData()
	snap, err := s.OpenSnapshot(s.journal.ID())
	if err == nil {
		defer func() { _ = snap.Close() }()
		now := e.Clock.Elapsed()
		s.loading = &progress{started: e.Clock.Now(), startedAt: now, reported: now, total: snap.Size()}
		if _, err := s.loadSnapshot(snap.SectionReader, true); err != nil {
			return 0, errUnusable(s.directory.dumpName, err)
		}
		s.loading, s.saved.size, index = nil, snap.Size(), snap.index
	} else if !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	s.saved.changes = e.Changes()
	e.SetLoading(false)
	e.DataReplaced()
	return index, nil
}

// RequestSnapshot has a snapshot taken soon, unless one is under way.
func (s *Store) RequestSnapshot() { s.requested[compaction] = s.requested[compaction] || s.job == nil }

// Receive stores and verifies a snapshot, and calls use, during which Install may
// be called. The caller does not hold the lock.
func (s *Store) Receive(from io.Reader, use func()) error {
	name := s.directory.dumpName + incomingSuffix
	file, err := s.FS.Create(name)
	if err != nil {
		return err
	}
	defer func() { _ = s.FS.Remove(name) }() // It is gone if it was installed.
	size, err := io.CopyBuffer(io.NewOffsetWriter(file, 0), from, make([]byte, 1<<20))
	if err == nil {
		_, err = scanSnapshot(io.NewSectionReader(file, 0, size), s.engine.Keys.Heap.Types)
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		use()
	}
	return err
}

// Install makes the received snapshot the directory's snapshot.
func (s *Store) Install() error {
	s.cancelJob()
	if err := s.FS.Rename(s.directory.dumpName+incomingSuffix, s.directory.dumpName); err != nil {
		return err
	}
	return s.FS.SyncDir(s.directory.dir)
}
