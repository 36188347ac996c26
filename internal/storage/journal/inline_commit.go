package journal

import "time"

// On a fast disk, waking the committer and being woken by it cost more than the
// commit. A caller with nothing else to do may then commit inline.

// maxInlineCommitDuration is the longest that commits may take, on average, for a caller to
// make them itself. Requests that arrive meanwhile wait that long.
const maxInlineCommitDuration = 400 * time.Microsecond

// recordCommitDuration updates a moving average, which one slow commit raises above the limit.
func (j *Journal) recordCommitDuration(duration time.Duration) {
	average := time.Duration(j.averageCommitDuration.Load())
	j.averageCommitDuration.Store(int64(average + (duration-average)/8))
}

// ShouldDeferFlush reports whether the caller should skip Flush, and call Commit once it is idle.
func (j *Journal) ShouldDeferFlush() bool {
	average := time.Duration(j.averageCommitDuration.Load())
	return 0 < average && average < maxInlineCommitDuration && j.unwritten.Load() < maxStaged/2
}

// Commit is Flush, but makes the group commit itself if none is under way.
func (j *Journal) Commit() {
	j.mu.Lock()
	if j.mode == Always && j.writer == noWriter && j.pending.size > 0 && j.Err() == nil && !j.needsCommitter() {
		j.write(commitCaller, true)
		if j.written.off >= j.rotationOffset {
			j.wakeCommitter()
		}
	}
	j.mu.Unlock()
	j.Flush()
}

// needsCommitter reports whether there is work that a caller of Commit cannot do.
func (j *Journal) needsCommitter() bool {
	return j.closing || j.rotateRequested || j.syncDue || j.syncRequested || j.written.off >= j.rotationOffset
}
