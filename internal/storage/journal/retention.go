package journal

// Compact says which entries a snapshot has made obsolete, and Readers say which they
// still need. A segment is deleted once it is obsolete and no Reader retains it.

import (
	"errors"
	"path/filepath"
	"slices"
	"sync/atomic"
)

// NewReader returns a Reader of the entries that follow the index after. Compact keeps
// the segments that the Reader has yet to read, unless those that it would otherwise
// delete exceed maxRetainedBytes.
func (j *Journal) NewReader(after uint64, maxRetainedBytes int64) *Reader {
	s := &fileSource{cursor: cursor{journal: j}, maxRetainedBytes: maxRetainedBytes}
	s.last.Store(after)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.readers = append(j.readers, s)
	return newReader(s, j.committed, after)
}

// MarkCommitted lets the Readers of a Replicated journal read up to index, which is synced.
func (j *Journal) MarkCommitted(index uint64) {
	if index > j.committed.Index() {
		j.committed.Advance(index)
	}
}

// fileSource is the source of a Journal's Reader.
type fileSource struct {
	cursor
	last             atomic.Uint64
	maxRetainedBytes int64
}

func (s *fileSource) read(last uint64) (Entry, error) {
	s.journal.rewinding.RLock()
	defer s.journal.rewinding.RUnlock()
	previous := s.scanner
	s.last.Store(last)
	entry, err := s.cursor.read(last + 1)
	if previous != nil && previous != s.scanner {
		s.journal.releaseSegments()
	}
	return entry, err
}

func (s *fileSource) err() error { return s.journal.Err() }

func (s *fileSource) clone(last uint64) *Reader { return s.journal.NewReader(last, s.maxRetainedBytes) }

func (s *fileSource) close() {
	j := s.journal
	s.cursor.close()
	j.rewinding.RLock()
	defer j.rewinding.RUnlock()
	j.mu.Lock()
	j.readers = slices.DeleteFunc(j.readers, func(other *fileSource) bool { return other == s })
	j.mu.Unlock()
	j.releaseSegments()
}

// releaseSegments deletes what only a Reader had retained. The caller holds rewinding.
func (j *Journal) releaseSegments() {
	if j.Err() != nil {
		return // The directory may belong to another journal by now.
	}
	if err := j.deleteObsoleteSegments(); err != nil {
		j.log.Warn("Cannot delete journal files that are no longer needed", "error", err)
	}
}

// Compact deletes the segments that hold no entry after index, now or when Readers have
// finished with them. The caller has made a snapshot up to index durable.
func (j *Journal) Compact(index uint64) error {
	j.mu.Lock()
	for j.rotateRequested && j.Err() == nil {
		j.changed.Wait()
	}
	j.compactedIndex = max(j.compactedIndex, index)
	j.mu.Unlock()
	return j.deleteObsoleteSegments()
}

func (j *Journal) deleteObsoleteSegments() (err error) {
	j.mu.Lock()
	firstIndexes := make([]uint64, 0, len(j.closedSegments)+1)
	for _, s := range j.closedSegments {
		firstIndexes = append(firstIndexes, s.first)
	}
	firstIndexes = append(firstIndexes, j.active.first)
	obsoleteCount := countObsoleteSegments(firstIndexes, j.compactedIndex)
	count := obsoleteCount
	for _, r := range j.readers {
		needed := countObsoleteSegments(firstIndexes, r.last.Load())
		if needed < count && sumSizes(j.closedSegments[needed:obsoleteCount]) <= r.maxRetainedBytes && firstIndexes[needed] <= r.last.Load()+1 {
			count = needed
		}
	}
	deleted := j.closedSegments[:count]
	j.closedSegments, j.sparseIndex = j.closedSegments[count:], j.sparseIndex[j.countIndexPointsBefore(firstIndexes[count]):]
	j.mu.Unlock()

	for _, s := range deleted {
		err = errors.Join(err, j.fs.Remove(filepath.Join(j.directory, segmentName(s.first))))
		j.deletedBytes.Add(s.size)
	}
	return err
}

func sumSizes(segments []segmentInfo) (size int64) {
	for _, s := range segments {
		size += s.size
	}
	return size
}
