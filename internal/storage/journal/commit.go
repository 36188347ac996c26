package journal

// Appended records wait in a batch. A writer takes the whole batch, so the
// entries that arrive during one sync share the next.
//
// There is one writer at a time: the committer goroutine or, under the modes that
// do not wait for a sync, a caller of Flush; or a caller of Commit. A caller of
// Flush never syncs, so it waits for the disk only when the backlog is over its limit.
//
// The methods here are called with mu held, and release it around I/O and wake-ups.

import (
	"fmt"
	"time"

	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/wake"
)

// writer identifies the goroutine that is writing the active segment.
type writer int

const (
	noWriter writer = iota
	flushCaller
	committer
	commitCaller // a caller of Commit
)

// Flush starts to write the appended entries. Under Always it starts a group commit and
// returns. Under the other modes it writes them itself, unless the committer is using the
// file and will write them. Released and Notify report completion. Flush waits while over
// 24 MB are unwritten.
func (j *Journal) Flush() {
	if j.unwritten.Load() == 0 {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.writer == flushCaller {
		j.changed.Wait()
	}
	switch {
	case j.pending.size == 0 || j.writer != noWriter || j.Err() != nil:
	case j.mode == Always || j.syncRequested || j.closing:
		j.wakeCommitter()
	default:
		j.write(flushCaller, false)
		if j.written.off >= j.rotationOffset {
			j.wakeCommitter()
		}
	}
	for j.unwritten.Load() > maxBacklog && j.Err() == nil {
		j.wakeCommitter()
		j.changed.Wait()
	}
}

func (j *Journal) wakeCommitter() {
	wake.Raise(j.committerWakeup)
}

func (j *Journal) requestSync() {
	j.syncRequested = true
	j.wakeCommitter()
}

func (j *Journal) runCommitter() {
	defer close(j.done)
	for range j.committerWakeup {
		j.mu.Lock()
		for j.runNextJob() {
		}
		if j.closing {
			j.writeCloseRecord()
			j.mu.Unlock()
			return
		}
		j.mu.Unlock()
	}
}

// runNextJob runs the committer's most urgent job and reports whether there was one.
func (j *Journal) runNextJob() bool {
	// Commit ends with a Flush. Waiting for it would mean being woken by every commit that follows.
	if j.writer == commitCaller && !j.needsCommitter() {
		return false
	}
	j.waitForCallerWrite()
	switch {
	case j.Err() != nil:
		return false
	case j.rotateRequested || j.written.off >= j.rotationOffset && j.written.index >= j.active.first:
		j.rotate()
	case j.syncDue:
		j.syncDue = false
		j.syncWritten()
	case j.pending.size > 0:
		sync := j.mode == Always || j.syncRequested
		j.syncRequested = false
		j.write(committer, sync)
	case j.syncRequested:
		j.syncRequested = false
		j.syncWritten()
	default:
		return false
	}
	return true
}

func (j *Journal) waitForCallerWrite() {
	for j.writer == flushCaller || j.writer == commitCaller {
		j.changed.Wait()
	}
}

// write writes the pending records to the active segment.
func (j *Journal) write(kind writer, sync bool) {
	records, last, durable := j.pending, j.lastQueued, j.durable
	j.pending, j.spare, j.writer = j.spare, records, kind
	j.mu.Unlock()

	start := time.Now()
	err := j.active.append(records, durable, sync)
	duration, size := time.Since(start), records.size
	records.release()
	if err == nil {
		if sync {
			j.synced.Advance(last)
		}
		j.released.Advance(last)
	}

	j.mu.Lock()
	j.writer = noWriter
	j.unwritten.Add(-size)
	j.changed.Broadcast()
	if err != nil {
		j.fail(err)
		return
	}
	j.size.Add(size)
	j.sparseIndex = appendIndexPoint(j.sparseIndex, indexPoint{j.written.index + 1, j.written.off})
	j.written = position{last, j.active.end}
	if j.mode == Always {
		j.recordCommitDuration(duration)
	}
	if sync {
		j.durable = j.written.off
		j.scheduleEndRecord()
	} else if j.mode == EverySecond && j.timer == nil {
		j.timer = time.AfterFunc(time.Second, j.requestPeriodicSync)
	}
}

func (j *Journal) requestPeriodicSync() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.timer = nil
	j.syncDue = true
	j.wakeCommitter()
}

// syncWritten syncs what has been written. Callers of Flush may write meanwhile.
func (j *Journal) syncWritten() {
	target := j.written
	if target.off == j.durable || j.Err() != nil {
		return
	}
	j.mu.Unlock()
	err := j.active.file.Sync()
	if err == nil {
		j.synced.Advance(target.index)
	}
	j.mu.Lock()
	if err != nil {
		j.fail(err)
		return
	}
	j.durable = target.off
	j.scheduleEndRecord()
	j.changed.Broadcast()
}

// rotate replaces the active segment, if it holds an entry. Most of the old one
// is synced before writes are blocked.
func (j *Journal) rotate() {
	if j.postponeRotation() {
		return
	}
	j.syncWritten()
	j.waitForCallerWrite()
	j.writer = committer
	j.syncWritten()
	if old := j.active; j.Err() == nil && j.written.index >= old.first {
		first := j.written.index + 1
		j.mu.Unlock()
		created, err := createSegment(j.fs, j.directory, j.id, first)
		if err == nil {
			created.stage = old.stage
			err = old.file.Close()
		}
		j.mu.Lock()
		if created != nil {
			j.closedSegments = append(j.closedSegments, segmentInfo{old.first, old.end})
			j.active, j.written.off, j.durable = created, created.end, created.end
			j.size.Add(created.end)
			j.rotationOffset = j.segmentSize
			j.endTimer.Reset(0)
		}
		if err != nil {
			j.fail(err)
		}
	}
	j.writer, j.rotateRequested = noWriter, false
	j.changed.Broadcast()
}

// postponeRotation reports whether no descriptor is free for a new segment. Entries
// then continue in the active one, and rotation is retried after it has grown.
func (j *Journal) postponeRotation() bool {
	const retryAfterBytes = 256 << 10
	j.mu.Unlock()
	exhausted := !vfs.CanOpen(j.fs, j.directory)
	j.mu.Lock()
	if exhausted && !j.rotationPostponed {
		j.log.Warn("No file descriptor is free for a new journal segment; continuing in the current segment")
	}
	j.rotationPostponed = exhausted
	if exhausted {
		j.rotationOffset, j.rotateRequested = j.written.off+min(j.segmentSize, retryAfterBytes), false
		j.changed.Broadcast()
	}
	return exhausted
}

// writeCloseRecord syncs the last entries, and then writes a record that proves it.
func (j *Journal) writeCloseRecord() {
	j.syncWritten()
	if j.Err() == nil && j.written.index >= j.active.first {
		j.pending.add(closeRecordLength, j.written.index+1, j.term, nil)
		j.unwritten.Add(recordHeaderSize)
		j.write(committer, true)
	}
	if j.Err() == nil && j.active.allocated > j.active.end {
		if err := j.active.file.Truncate(j.active.end); err != nil {
			j.fail(err)
		}
	}
}

// fail stops the journal permanently. A failed write or sync is never retried: the
// system may have dropped the pages, and would then report success.
func (j *Journal) fail(err error) {
	if j.Err() == nil {
		j.log.Error("A write or sync of the journal has failed", "error", err)
		j.stop(fmt.Errorf("the journal has failed: %w", err))
	}
}

func (j *Journal) stop(err error) {
	j.err.CompareAndSwap(nil, &err)
	j.unwritten.Add(-j.pending.size)
	j.pending.release()
	if j.timer != nil {
		j.timer.Stop()
	}
	j.endTimer.Stop()
	j.changed.Broadcast()
	j.mu.Unlock()
	j.released.Stop()
	j.synced.Stop()
	j.committed.Stop()
	j.mu.Lock()
}
