package raft

import (
	"errors"
	"sync/atomic"

	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// maxUncommittedBytes is how many bytes of entries may wait for a majority, or for this
// node's disk, before Flush blocks.
const maxUncommittedBytes = 64 << 20

// ErrDeposed is the error of a LeaderLog that has ended.
var ErrDeposed = errors.New("this node is no longer the primary")

// LeaderLog is the log of a primary, for as long as it is one. It has the methods of a
// journal, and has its own index for appends: the first is 2, and 1 stands for all
// that came before. Append calls must not overlap; all else is safe for concurrent use.
type LeaderLog struct {
	node         *Node
	leaderState  *leaderState // under the node's lock
	appended     atomic.Uint64
	released     journal.Watermark
	isEnded      atomic.Bool
	isBacklogged atomic.Bool
	isSoleMember atomic.Bool
}

func newLeaderLog(n *Node, r *leaderState) *LeaderLog {
	t := &LeaderLog{node: n, leaderState: r}
	t.released.Advance(1)
	return t
}

// Next returns the number of the next append.
func (t *LeaderLog) Next() uint64 { return t.appended.Load() + 2 }

// Append is AppendSegments for one segment, which is copied.
func (t *LeaderLog) Append(data []byte) { t.AppendSegments([]buffer.Segment{{Bytes: data}}) }

// AppendSegments proposes effects that the machine has in memory. With no data it sets a
// barrier, which is released once this node is known to have been the primary.
// The data must not begin with a byte 0 or 1. Segments with a Pin may be kept, not copied.
func (t *LeaderLog) AppendSegments(segments []buffer.Segment) {
	n := t.node
	t.appended.Add(1)
	n.mu.Lock()
	defer n.dispatchAndUnlock()
	n.core.append(t.leaderState, segments)
	n.unflushed = t.isSoleMember.Load()
	t.isBacklogged.Store(n.core.log.cachedBytes > maxUncommittedBytes)
}

// ConfirmsReads reports whether a reply which shows data needs a barrier. It needs
// none while there is no other member that could have taken over.
func (t *LeaderLog) ConfirmsReads() bool { return !t.isSoleMember.Load() }

// Flush starts the write of a sole member's appends; with followers that has already begun.
// It blocks while over maxUncommittedBytes are pending.
func (t *LeaderLog) Flush() {
	if n := t.node; t.isBacklogged.Load() || t.isSoleMember.Load() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.writerCond.Signal()
		_ = n.waitUntil(n.ctx, func() bool { return t.leaderState.ended || n.core.log.cachedBytes <= maxUncommittedBytes })
	}
}

// ShouldDeferFlush is as for a journal, and true only for a sole member, whose replies wait
// only for its own sync.
func (t *LeaderLog) ShouldDeferFlush() bool {
	return t.isSoleMember.Load() && !t.isBacklogged.Load() && t.node.disk.journal.ShouldDeferFlush()
}

// Commit is Flush, but makes the write itself if none is under way.
func (t *LeaderLog) Commit() {
	n := t.node
	n.mu.Lock()
	if n.writing || t.leaderState.ended || len(n.core.writes) == 0 {
		n.dispatchAndUnlock()
		return
	}
	_ = n.write() // An error has stopped the node.
}

// Released returns the last append whose replies may be sent.
func (t *LeaderLog) Released() uint64 { return t.released.Index() }

// Notify wakes w once an append is released or the log has ended.
func (t *LeaderLog) Notify(number uint64, w journal.Waker) { t.released.Notify(number, w) }

// Err returns ErrDeposed once nothing more will be released.
func (t *LeaderLog) Err() error {
	if t.isEnded.Load() {
		return ErrDeposed
	}
	return nil
}

// HasUncommittedWrites reports whether the term has ended with effects that may never be
// committed. If so, Restore is called after BecomeFollower.
func (t *LeaderLog) HasUncommittedWrites() bool {
	t.node.mu.Lock()
	defer t.node.mu.Unlock()
	return t.leaderState.hasUncommittedWrites
}

// Position returns the last entry that the term has proposed, or else the last before it began.
func (t *LeaderLog) Position() uint64 {
	t.node.mu.Lock()
	defer t.node.mu.Unlock()
	return t.leaderState.position
}

// publish wakes waiters with values read from the leaderState. The caller does not hold the lock.
func (t *LeaderLog) publish(released uint64, ended bool) {
	if released+1 > t.Released() {
		t.released.Advance(released + 1)
	}
	if ended && !t.isEnded.Swap(true) {
		t.released.Stop()
	}
}
