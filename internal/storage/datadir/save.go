package datadir

// One snapshot runs at a time, and each serves every purpose: it replaces the
// dump file, and then the journal drops what the file covers. The order is what
// makes a crash harmless. The journal is synced up to the snapshot's index, so that it is never
// behind the file; the file is published; and only then is anything deleted.

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
)

const (
	// minSliceGap is the minimum time that a snapshot leaves to clients between two slices.
	minSliceGap = 50 * time.Microsecond
	// retryDelay is the delay between a failed snapshot and the next automatic one.
	retryDelay = 5 * time.Second
)

// purpose is why a snapshot is taken, which decides only how it is reported.
type purpose int

const (
	backup     purpose = iota // SAVE, BGSAVE and the save rules
	compaction                // BGREWRITEAOF and the journal's growth
	transfer                  // a full sync, whose file is not the dump
	purposes
)

// snapshotStats describes the past snapshots of one purpose.
type snapshotStats struct {
	count, failures   int // the failures are those since the last success
	duration, endedAt time.Duration
}

// job is a snapshot in progress.
type job struct {
	purpose   purpose
	save      *snapshot.Save
	startedAt time.Duration
	changes   int64
	growth    int64
	// wait waits for the file and deletes what it replaces. It needs no lock.
	wait func() (size int64, err error)
	// Once wait has returned: whether the old journal is gone, and whether Redis's
	// snapshot has been copied.
	isJournalRemoved, isBackedUp bool
	onEnd                        func(error)
}

// beginSnapshot fixes the snapshot's contents. Unless f names a new journal, the present
// one, if any, decides f's journal and index.
func (s *Store) beginSnapshot(p purpose, c *config.Config, f snapshotMetadata) *job {
	e, log := s.engine, s.journal
	if f.journal != (journal.ID{}) {
		log = nil
	}
	j := &job{purpose: p, startedAt: e.Clock.Elapsed(), changes: e.Changes()}
	f.replaces, f.imported, f.createdAt = s.closedJournalID, s.imported, e.Clock.Now()
	var point SnapshotPoint
	if log != nil {
		point = s.newSnapshotPoint(log)
		f.journal, f.index, f.group, j.growth = log.ID(), point.Index, point.GroupMetadata, log.TotalSize()
		log.Rotate()
	}
	f.commitTime = e.Effects.CommitTime()
	o := snapshot.Options{FS: s.snapshotFS(p, c), Name: snapshotPath(c), Aux: f.aux(), ModuleState: e.Modules.EncodeState()}
	if s.Ownership != nil {
		o.Aux = append(o.Aux, auxSlots, s.Ownership.Marshal())
	}
	foreign := s.foreignDump == o.Name
	o.Ready = func() (err error) {
		if foreign {
			err = s.backUpForeignDump(o.Name)
			j.isBackedUp = err == nil
		}
		if err == nil && log != nil {
			err = point.WaitForCommit()
		}
		return err
	}
	j.save = snapshot.Begin(e.Keys, o)
	j.wait = sync.OnceValues(func() (int64, error) {
		size, err := j.save.Wait()
		if err == nil && log != nil && f.group == "" {
			s.writeMarker()
		}
		if err == nil {
			j.isJournalRemoved = s.deleteObsoleteJournal(c.Dir, point, f)
		}
		return size, err
	})
	s.job, s.requested[p] = j, false
	return j
}

func (s *Store) newSnapshotPoint(log *journal.Journal) SnapshotPoint {
	if s.snapshotPoint != nil {
		return s.snapshotPoint()
	}
	index := s.engine.Effects.CloseEntry()
	return SnapshotPoint{Index: index, WaitForCommit: log.Sync, Compact: func() error { return log.Compact(index) }}
}

func (s *Store) backUpForeignDump(name string) error {
	isBackedUp, err := copyAside(s.FS, name, ".imported")
	if err == nil {
		s.Logger.Info("Kept a copy of the snapshot that Redis wrote", "file", isBackedUp)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// deleteObsoleteJournal deletes what a published snapshot has made obsolete, and reports
// whether it could. Leftovers are harmless, and are deleted later.
func (s *Store) deleteObsoleteJournal(dir string, point SnapshotPoint, f snapshotMetadata) bool {
	var err error
	if point.Compact != nil {
		err = point.Compact()
	} else if f.replaces != (journal.ID{}) {
		err = journal.Remove(s.FS, dir)
	}
	if err != nil {
		s.Logger.Warn("Cannot delete journal files that are no longer needed", "error", err)
	}
	return err == nil
}

// startSnapshot takes a snapshot in the background.
func (s *Store) startSnapshot(p purpose) *job {
	j := s.beginSnapshot(p, s.engine.Config(), snapshotMetadata{})
	s.runJob(j)
	return j
}

func (s *Store) runJob(j *job) {
	e := s.engine
	s.running.Go(func() {
		for done := false; !done; {
			j.save.WaitForCapacity()
			stopped := e.DoBackground(func(slice time.Duration) {
				for until := e.Clock.Elapsed() + slice; !done && j.save.HasCapacity() && e.Clock.Elapsed() < until; {
					done = j.save.Step()
				}
			})
			if stopped != nil {
				j.save.Cancel()
				break
			}
			if !done {
				time.Sleep(minSliceGap)
			}
		}
		_, _ = j.wait()
		_ = e.Do(func() { _ = s.finishSnapshot(j) })
	})
}

// finishSnapshot runs a job to completion. Only during the load does it release the lock.
func (s *Store) finishSnapshot(j *job) error {
	for !j.save.Step() {
		if s.yield(j.save.WaitForCapacity) != nil {
			j.save.Cancel()
		}
	}
	_ = s.yield(func() { _, _ = j.wait() })
	size, err := j.wait()
	if s.job != j {
		return err
	}
	e, h := s.engine, &s.stats[j.purpose]
	s.job = nil
	if j.isBackedUp {
		s.foreignDump = ""
	}
	if j.isJournalRemoved {
		s.closedJournalID = journal.ID{}
	}
	switch now := e.Clock.Elapsed(); {
	case err == nil && j.purpose == transfer:
	case err == nil:
		s.saved.changes, s.saved.growth, s.saved.size, s.lastSave = j.changes, j.growth, size, e.Clock.Now()
		s.stats[backup].failures, s.stats[compaction].failures = 0, 0
		h.count, h.duration, h.endedAt = h.count+1, now-j.startedAt, now
		keys, _ := j.save.Progress()
		s.Logger.Info("Saved a snapshot", "keys", keys, "bytes", size, "took", h.duration.Round(time.Millisecond))
	case !errors.Is(err, context.Canceled):
		h.failures, h.duration, h.endedAt = h.failures+1, now-j.startedAt, now
		s.Logger.Error("Cannot save a snapshot", "error", err)
	}
	s.updateWriteRefusal(e.Config())
	if j.onEnd != nil {
		j.onEnd(err)
	}
	return err
}

// cancelJob ends the snapshot in progress, unless a client is waiting for it, in
// which case it finishes it.
func (s *Store) cancelJob() {
	if j := s.job; j != nil {
		if j.onEnd == nil {
			j.save.Cancel()
		}
		if errors.Is(s.finishSnapshot(j), context.Canceled) {
			s.requested[j.purpose] = true
		}
	}
}

// saveNow takes a snapshot without releasing the lock.
func (s *Store) saveNow() error {
	s.cancelJob()
	return s.finishSnapshot(s.beginSnapshot(backup, s.engine.Config(), snapshotMetadata{}))
}

const errSaveFailed command.Error = "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to " +
	"persist to disk. Commands that may modify the data set are disabled, because this instance is configured to " +
	"report errors during writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). Please check the " +
	"Redis logs for details about the RDB error."

func (s *Store) updateWriteRefusal(c *config.Config) {
	if s.stats[backup].failures > 0 && len(c.Save) > 0 && c.StopWritesOnBGSaveError {
		s.engine.RefuseWrites(errSaveFailed)
	} else {
		s.engine.RefuseWrites(nil)
	}
}

// tick starts the snapshot that is due, if any.
func (s *Store) tick() {
	defer s.releaseIdleLock()
	switch {
	case s.job != nil || s.engine.Loading():
	case s.needsRecovery():
		s.startRecovery()
	case s.requested[backup] || s.canRetry(backup) && s.isSaveRuleDue():
		s.startSnapshot(backup)
	case s.requested[compaction] || s.canRetry(compaction) && s.needsCompaction():
		s.startSnapshot(compaction)
	}
}

func (s *Store) canRetry(p purpose) bool {
	h := &s.stats[p]
	return (h.failures == 0 || s.engine.Clock.Elapsed()-h.endedAt >= retryDelay) && (s.journal == nil || s.journal.Err() == nil)
}

func (s *Store) isSaveRuleDue() bool {
	e := s.engine
	rules, changes := e.Config().Save, e.Changes()-s.saved.changes
	// While writes are refused, only a snapshot that succeeds can end that.
	return len(rules) > 0 && s.stats[backup].failures > 0 || slices.ContainsFunc(rules, func(r config.SaveRule) bool {
		return changes >= r.Changes && e.Clock.Now().Unix()-s.lastSave.Unix() > r.Seconds
	})
}

func (s *Store) needsCompaction() bool {
	c := s.engine.Config()
	if s.journal == nil || c.AutoAOFRewritePercentage == 0 {
		return false
	}
	grown := s.journal.TotalSize() - s.saved.growth
	return grown > c.AutoAOFRewriteMinSize && grown > s.saved.size/100*int64(c.AutoAOFRewritePercentage) &&
		s.engine.Changes() != s.saved.changes
}
