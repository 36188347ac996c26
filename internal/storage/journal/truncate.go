package journal

// Operations that only a replicated log needs: truncating uncommitted entries, and
// restarting after a snapshot.

import "slices"

// Truncate durably deletes the entries from index on. After a power cut during the call,
// the journal is a prefix of what it was. It must not overlap Append.
func (j *Journal) Truncate(index uint64) error {
	return j.rewind(index, func() (*segmentFile, error) {
		in, at, err := j.locate(index)
		if err != nil {
			return nil, err
		}
		c := cursor{journal: j}
		entry, err := c.seek(in, at, index)
		s := c.scanner
		c.close()
		if err != nil {
			return nil, err
		}
		s.end -= recordHeaderSize + int64(len(entry.Data))
		s.next, s.durable = index, s.end
		if err := TruncateAt(j.fs, s.name, s.end); err != nil {
			return nil, err
		}
		j.closedSegments = slices.DeleteFunc(j.closedSegments, func(s segmentInfo) bool { return s.first >= in.first })
		j.sparseIndex = j.sparseIndex[:j.countIndexPointsBefore(index)]
		return j.resume(s)
	})
}

// Reset deletes every entry, and continues after the given index. The caller must be able
// to repeat it after a power cut. It must not overlap Append.
func (j *Journal) Reset(after uint64) error {
	return j.rewind(after+1, func() (*segmentFile, error) {
		if err := removeFrom(j.fs, j.directory, 0); err != nil {
			return nil, err
		}
		j.closedSegments, j.sparseIndex = nil, nil
		return createSegment(j.fs, j.directory, j.id, after+1)
	})
}

// rewind replaces the active segment, at a moment when the committer is idle,
// with one whose next entry has the index next.
func (j *Journal) rewind(next uint64, replace func() (*segmentFile, error)) error {
	if err := j.Sync(); err != nil {
		return err
	}
	defer j.updateEndRecord() // replace removes the file.
	j.rewinding.Lock()
	defer j.rewinding.Unlock()
	j.rewindCount++
	j.endMu.Lock()
	defer j.endMu.Unlock()
	j.storedEnd = EndRecord{}
	j.mu.Lock()
	defer j.mu.Unlock()
	for (j.writer != noWriter || j.rotateRequested || j.durable != j.written.off) && j.Err() == nil {
		j.changed.Wait()
	}
	err := j.Err()
	if err != nil {
		return err
	}
	var created *segmentFile
	if err = j.active.file.Close(); err == nil {
		created, err = replace()
	}
	if err != nil {
		j.fail(err)
		return j.Err()
	}
	j.active, j.written, j.durable, j.lastQueued = created, position{next - 1, created.end}, created.end, next-1
	j.rotationOffset = j.segmentSize
	j.next.Store(next)
	j.released.index.Store(next - 1)
	j.synced.index.Store(next - 1)
	j.compactedIndex = min(j.compactedIndex, next-1)
	j.deletedBytes.Store(j.size.Load() - created.end - sumSizes(j.closedSegments))
	return nil
}
