package raft

// Node runs a core under one lock, which is never held during I/O or a call of the Machine.
// Each event is processed under the lock, and the resulting work goes to other goroutines:
// a writer for the disk, an applier for the machine, and a sender for each connection. The
// machine's own lock may be held when the Node's is taken.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// Machine is the replicated state machine. Restore, Apply, BecomePrimary and BecomeFollower
// are never called concurrently.
type Machine interface {
	// Restore discards the state in memory, loads the snapshot, and returns its index.
	Restore() (uint64, error)
	// Apply runs committed effects, which bring the memory up to an index.
	Apply(effects [][]byte, index uint64) error
	// BecomePrimary makes the machine the primary, which appends its effects to t.
	BecomePrimary(t *LeaderLog) error
	// BecomeFollower ends that. Afterwards nothing is appended to t.
	BecomeFollower(t *LeaderLog) error

	// OpenSnapshot returns the snapshot, to be sent to a follower.
	OpenSnapshot() (io.ReadCloser, SnapshotMetadata, error)
	// RequestSnapshot asks for a new one, soon.
	RequestSnapshot()
	// Receive stores a snapshot durably, beside the machine's own, calls use, and
	// then discards it unless it was installed.
	Receive(file io.Reader, use func()) error
	// Install durably replaces the machine's snapshot with the received one, once no snapshot
	// is being taken.
	Install() error
}

// Options configure Open.
type Options struct {
	FS      vfs.FS
	Dir     string
	Base    SnapshotMetadata // of the machine's snapshot
	Machine Machine
	Logger  *slog.Logger
	// Dial returns a connection that the member passes to its Node's Serve.
	Dial func(ctx context.Context, to uint64) (net.Conn, error)
	// ElectionTimeout is the minimum time without a heartbeat before followers start an election.
	ElectionTimeout time.Duration
	// StallTimeout is how long a primary waits for an append to be released before it ends its
	// LeaderLog.
	StallTimeout time.Duration
	// Stored is called when this node or a follower may have stored more. It must not block.
	Stored func()
	// Changed is called when the leader or the membership has changed. It must not block.
	Changed func()
	// Failed is called when the node has stopped by itself. It must not block.
	Failed func(error)
}

// Node is a member of a group.
type Node struct {
	Options
	disk    *disk
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// receiving is held from the first byte of a snapshot until it is installed.
	receiving sync.Mutex

	mu                                 sync.Mutex
	writerCond, applierCond, stateCond sync.Cond
	core                               *core
	// writing says that some goroutine is in write, and unflushed that the next
	// dispatchAndUnlock must not wake the writer.
	writing, unflushed bool
	leaderLog          *LeaderLog // until BecomeFollower has returned
	applied            uint64
	sendQueues         map[sendQueueKey]*sendQueue
	notified           struct{ leader, version uint64 }
	err                error
}

// ErrClosed is the error of a node that has been closed.
var ErrClosed = errors.New("the node has left its group")

// Open recovers the log of a member's directory. Call Start to run the node.
func Open(o Options) (*Node, error) {
	d, log, err := openDisk(o.FS, o.Dir, o.Base, journal.Options{Logger: o.Logger})
	if err != nil {
		return nil, err
	}
	n := &Node{Options: o, disk: d, sendQueues: map[sendQueueKey]*sendQueue{}}
	if n.core, err = newCore(d.state.ID, log, defaultLimits, o.Logger); err != nil {
		return nil, errors.Join(err, d.journal.Close())
	}
	n.core.stallTicks = int(o.StallTimeout * electionTicks / o.ElectionTimeout)
	n.writerCond.L, n.applierCond.L, n.stateCond.L = &n.mu, &n.mu, &n.mu
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n, nil
}

// Start restores the machine and joins the protocol, in the background.
func (n *Node) Start() {
	n.running.Go(n.runTicker)
	n.running.Go(func() { n.fail(n.runWriter()) })
	n.running.Go(func() { n.fail(n.runApplier()) })
}

// Journal returns the node's log, for its size and to rotate it.
func (n *Node) Journal() *journal.Journal { return n.disk.journal }

// Close stops the node. The machine's calls must be able to return.
func (n *Node) Close() error {
	n.fail(ErrClosed)
	n.running.Wait()
	return n.disk.close()
}

func (n *Node) fail(err error) {
	n.mu.Lock()
	defer n.dispatchAndUnlock()
	n.stop(err)
}

func (n *Node) stop(err error) {
	if n.err != nil {
		return
	}
	n.err = err
	n.cancel()
	if n.core.leaderState != nil {
		n.core.endLeading()
	}
	n.writerCond.Signal()
	if !errors.Is(err, ErrClosed) {
		n.Failed(err)
	}
}

// dispatchAndUnlock passes the core's output to the goroutines, and releases the lock.
func (n *Node) dispatchAndUnlock() {
	c := n.core
	c.advance()
	if c.err != nil {
		n.stop(c.err)
	}
	if t := n.leaderLog; t != nil {
		t.isSoleMember.Store(c.isSoleMember() && !t.leaderState.ended) // before any message goes to a new member
	}
	n.disk.journal.MarkCommitted(c.applicable)
	for _, m := range c.outbox {
		n.enqueueMessage(m)
	}
	clear(c.outbox)
	c.outbox = c.outbox[:0]
	if len(c.writes) > 0 && !n.unflushed || n.err != nil {
		n.writerCond.Signal()
	}
	n.unflushed = false
	if n.hasMachineWork() {
		n.applierCond.Signal()
	}
	n.stateCond.Broadcast()
	if n.notified.leader != c.leader || n.notified.version != c.membership.Version {
		n.notified.leader, n.notified.version = c.leader, c.membership.Version
		n.Changed()
	}
	t := n.leaderLog
	if t == nil {
		n.mu.Unlock()
		return
	}
	released, ended := t.leaderState.released, t.leaderState.ended
	n.mu.Unlock()
	t.publish(released, ended)
}

// waitUntil waits, with the lock, until done reports true.
func (n *Node) waitUntil(ctx context.Context, done func() bool) error {
	for !done() {
		if err := errors.Join(n.err, ctx.Err()); err != nil {
			return err
		}
		n.stateCond.Wait() // Each tick broadcasts.
	}
	return nil
}

func (n *Node) runTicker() {
	ticker := time.NewTicker(n.ElectionTimeout / electionTicks)
	defer ticker.Stop()
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-ticker.C:
			n.mu.Lock()
			n.core.tick()
			n.dispatchAndUnlock()
		}
	}
}

func (n *Node) runWriter() (err error) {
	for err == nil {
		n.mu.Lock()
		for n.writing || len(n.core.writes) == 0 && n.err == nil {
			n.writerCond.Wait()
		}
		err = n.write()
	}
	return err
}

// write makes the core's writes durable, and releases the lock. No other goroutine may be writing.
func (n *Node) write() error {
	writes, err := n.core.writes, n.err
	n.core.writes, n.writing = nil, true
	n.mu.Unlock()
	if err == nil {
		err = n.disk.write(writes, n.Machine.Install)
	}
	n.mu.Lock()
	n.writing = false
	if err != nil {
		n.stop(err)
		n.writerCond.Signal()
		n.dispatchAndUnlock()
		return err
	}
	for _, w := range writes {
		n.core.written(w)
	}
	n.dispatchAndUnlock()
	n.Stored()
	return nil
}

// Status is a node's view of its group.
type Status struct {
	Term, Leader uint64
	Membership   Membership
	// Position is the last entry whose effects are in the machine's memory, and
	// Applied the last that is also committed.
	Position, Applied uint64
	// Stored has the last entry on this node's disk and, at the leader, on the others'.
	Stored map[uint64]uint64
}

// Status returns the node's view.
func (n *Node) Status() Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	c := n.core
	s := Status{Term: c.term, Leader: c.leader, Membership: c.membership, Position: n.applied, Applied: n.applied}
	s.Stored = map[uint64]uint64{c.id: n.disk.journal.Synced()}
	if c.leaderState != nil {
		s.Position, s.Applied = c.leaderState.position, c.commit
	}
	if c.isLeader() {
		for id, p := range c.followers() {
			s.Stored[id] = p.Match
		}
	}
	return s
}

// SetEligible sets whether the machine can serve as primary.
func (n *Node) SetEligible(isEligible bool) {
	n.mu.Lock()
	defer n.dispatchAndUnlock()
	n.core.isIneligible = !isEligible
}

// Add makes m a learner, and returns once that is committed. It becomes a voter when it has
// caught up.
func (n *Node) Add(ctx context.Context, m Member) error {
	return n.changeMembership(ctx, func() error { return n.core.add(m) }, func() bool { return n.core.membership.Has(m.ID) })
}

// Remove removes a member, and returns once that is committed.
func (n *Node) Remove(ctx context.Context, id uint64) error {
	return n.changeMembership(ctx, func() error { return n.core.remove(id) }, func() bool { return !n.core.membership.Has(id) })
}

func (n *Node) changeMembership(ctx context.Context, propose func() error, isDone func() bool) error {
	n.mu.Lock()
	defer n.dispatchAndUnlock()
	var proposeErr error
	err := n.waitUntil(ctx, func() bool {
		if isDone() {
			proposeErr = nil
			return true
		}
		proposeErr = propose() // The next tick sends it.
		return proposeErr != nil && !errors.Is(proposeErr, ErrChanging)
	})
	if err != nil {
		return err
	}
	return proposeErr
}

// TransferLeadership makes one of the candidates the leader. It first waits for the appends
// so far, so a machine that has stopped writing loses nothing.
func (n *Node) TransferLeadership(ctx context.Context, candidates []uint64) error {
	c := n.core
	n.mu.Lock()
	err := n.waitUntil(ctx, func() bool { return c.leaderState == nil || c.leaderState.position <= c.commit })
	if err == nil {
		err = c.transferLeadership(candidates)
	}
	n.dispatchAndUnlock()
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	isTransferred := func() bool { return c.leader != 0 && !c.isLeader() }
	err = n.waitUntil(ctx, func() bool { return isTransferred() || c.isLeader() && c.raft.BasicStatus().LeadTransferee == 0 })
	if err == nil && !isTransferred() {
		return errors.New("the leadership transfer timed out")
	}
	return err
}

// BeginSnapshot describes a snapshot of the machine's memory, which holds what t has
// appended or, if t is nil, the log up to applied. The snapshot may be published
// once committed has returned nil, and must then be given to Compact.
func (n *Node) BeginSnapshot(t *LeaderLog, applied uint64) (b SnapshotMetadata, committed func() error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	c := n.core
	if t != nil {
		applied = c.log.last()
	}
	b, valid := c.snapshotMetadataAt(applied)
	valid = valid && (t == nil || !t.leaderState.ended)
	return b, func() error {
		n.mu.Lock()
		defer n.mu.Unlock()
		// Only on a primary can the entry be committed while the machine is locked.
		_ = n.waitUntil(n.ctx, func() bool { return t == nil || t.leaderState.ended || c.canPublish(b) })
		if !valid || !c.canPublish(b) {
			return fmt.Errorf("the group's primary has changed: %w", context.Canceled)
		}
		return nil
	}
}

// Compact deletes the log that a published snapshot covers, except for a bounded part
// that followers may need.
func (n *Node) Compact(b SnapshotMetadata) error {
	n.mu.Lock()
	index := n.core.compact(b)
	n.mu.Unlock()
	return n.disk.journal.Compact(index)
}
