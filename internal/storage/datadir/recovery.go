package datadir

// After a failed write or sync the journal's files are never written again: the system
// may have dropped the pages, and would then report success. Memory still has every
// acknowledged write, so a standalone server recovers from memory instead:
//
//  1. It takes a snapshot that names a new journal and replaces the failed one.
//  2. Once that is durable, it deletes the failed journal.
//  3. It opens the new journal, and accepts writes again.
//
// A crash before the snapshot's rename leaves the old snapshot and journal, and a crash
// after it leaves the new snapshot. The writes that were in flight become durable too,
// which is allowed: their clients were disconnected without a reply.
//
// A member of a group stops instead, since its memory may hold uncommitted entries.

import (
	"errors"
	"time"

	"github.com/redstart-db/redstart/internal/storage/journal"
)

// recoveryState is the progress of replacing a failed journal.
type recoveryState struct {
	active       bool // the store's journal has failed and is closed
	attemptCount int
	nextAttempt  time.Duration // by the clock's Elapsed
}

// needsRecovery reports whether the server's own journal has failed.
func (s *Store) needsRecovery() bool {
	return s.snapshotPoint == nil && s.journal != nil && s.journal.Err() != nil
}

// startRecovery starts an attempt if one is due. No snapshot may be running.
func (s *Store) startRecovery() {
	e, r := s.engine, &s.recovery
	if e.Clock.Elapsed() < r.nextAttempt {
		return
	}
	if !r.active {
		r.active, s.closedJournalID = true, s.journal.ID()
		_ = s.journal.Close() // It returns the failure, which has been logged.
	}
	r.attemptCount++
	if err := s.directory.removeMarker(); err != nil {
		s.endRecoveryAttempt(err)
		return
	}
	// The snapshot counts as an entry, so the journal shows that it needs one.
	base := snapshotMetadata{journal: journal.NewID(), index: e.Effects.CloseEntry() + 1}
	j := s.beginSnapshot(compaction, e.Config(), base)
	j.onEnd = func(err error) {
		if err == nil {
			err = s.replaceFailedJournal(base)
		}
		s.endRecoveryAttempt(err)
	}
	s.runJob(j)
}

// recoverNow makes one attempt without releasing the lock.
func (s *Store) recoverNow() {
	s.cancelJob() // It completes an attempt that is in progress.
	if s.needsRecovery() {
		s.recovery.nextAttempt = 0
		s.startRecovery()
		s.cancelJob()
	}
}

// replaceFailedJournal continues from the published snapshot that base describes.
func (s *Store) replaceFailedJournal(base snapshotMetadata) error {
	switch {
	case s.closedJournalID != (journal.ID{}):
		return errors.New("the failed journal cannot be removed")
	case s.engine.Effects.CloseEntry() >= base.index:
		return errors.New("the data changed during the snapshot")
	}
	if err := s.openJournal(s.engine.Config(), base); err != nil {
		return err
	}
	s.saved.growth = 0
	return nil
}

// endRecoveryAttempt delays the next attempt by a second for each one so far, up to
// retryDelay. The delay also follows a success, in case the new journal fails at once.
func (s *Store) endRecoveryAttempt(err error) {
	r := &s.recovery
	delay := min(time.Duration(r.attemptCount)*time.Second, retryDelay)
	r.nextAttempt = s.engine.Clock.Elapsed() + delay
	if err != nil {
		s.Logger.Error("Cannot replace the failed journal; writes stay refused", "error", err, "retry_in", delay)
		return
	}
	r.active, r.attemptCount = false, 0
	s.Logger.Warn("Replaced the failed journal with a new snapshot and journal; writes are accepted again")
}
