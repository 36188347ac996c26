package raft

// core is one node's protocol state, with no I/O, clock or lock. Its owner
// feeds it ticks, messages and finished writes, calls advance, and carries out
// what it then finds in outbox and writes.
//
// Invariants:
//
//   - No vote or acknowledgement is sent before its write is durable: such messages are
//     attached to the write, and written routes them.
//   - A leaderState is created only when the machine has applied the whole log, which then
//     ends in a committed entry of this node's term.
//   - It releases its appends in order: one with data when it is committed, and one
//     without, a barrier, when a majority has answered a heartbeat sent after it, or has
//     stored an entry proposed after it.
//   - It ends before the commit index of any other term is read.
//   - If it ends with data that is not known to be committed, the machine's memory is
//     rebuilt from the snapshot and the log.

import (
	"encoding/binary"
	"log/slog"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/redstart-db/redstart/internal/storage/buffer"
)

const (
	// electionTicks is the minimum election timeout.
	electionTicks  = 20
	heartbeatTicks = 2
)

// limits bound the memory and log that a node keeps for followers. All are in bytes.
type limits struct {
	message       uint64 // of entries in a message, unless one entry is larger
	inFlight      uint64 // sent to one follower and not yet acknowledged
	minLargeEntry int    // from which Raft gets a placeholder
	cache         int64  // of written entries kept in memory
	retained      int64  // of log kept behind a snapshot, for followers that lag
}

var defaultLimits = limits{message: 1 << 20, inFlight: 16 << 20, minLargeEntry: 128 << 10, cache: 8 << 20, retained: 256 << 20}

type core struct {
	id     uint64
	raft   *raft.RawNode
	log    *logStorage
	limits limits
	logger raft.Logger

	membership Membership
	term       uint64
	leader     uint64
	commit     uint64
	// applicable is the last entry that is both committed and on this node's disk.
	applicable  uint64
	leaderState *leaderState
	// stallTicks is the number of ticks without a release after which the leaderState ends.
	stallTicks int
	// isIneligible keeps the node from campaigning.
	isIneligible bool

	// Rounds of ReadIndex are numbered, and one at most is under way.
	lastStartedRound, lastCompletedRound uint64

	outbox []*pb.Message
	writes []*pb.Message // for disk.write, and then for written, in order
	// unwritten counts the writes that have not completed.
	unwritten int
	err       error
}

// leaderState is the state of one period as primary.
type leaderState struct {
	term                 uint64
	ended                bool
	hasUncommittedWrites bool
	position             uint64 // the last entry whose effects are in the machine's memory
	pending              []pendingAppend
	released             uint64 // the number of released appends
	stalledTicks         int    // since the last release, while appends are pending
}

// pendingAppend waits for the commit of an entry or, for a barrier, for a ReadIndex round.
type pendingAppend struct{ index, round uint64 }

func newCore(id uint64, log *logStorage, l limits, logger *slog.Logger) (*core, error) {
	c := &core{id: id, log: log, limits: l, logger: raftLogger(logger)}
	err := c.startRaft()
	if voters := c.membership.confState().GetVoters(); err == nil && len(voters) == 1 && voters[0] == id {
		err = c.raft.Campaign()
	}
	return c, err
}

// startRaft starts Raft on a log that is all on disk.
func (c *core) startRaft() (err error) {
	commit := c.log.hard.GetCommit()
	c.term, c.commit, c.applicable, c.membership = c.log.hard.GetTerm(), commit, commit, c.log.membershipAt(commit)
	c.log.evictCache(commit, c.limits.cache)
	c.raft, err = raft.NewRawNode(&raft.Config{
		ID: c.id, Storage: c.log, Applied: commit, Logger: c.logger,
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks,
		MaxSizePerMsg: c.limits.message, MaxInflightMsgs: 256, MaxInflightBytes: c.limits.inFlight,
		AsyncStorageWrites: true, CheckQuorum: true, PreVote: true,
		DisableProposalForwarding: true, StepDownOnRemoval: true,
	})
	return err
}

func (c *core) isLeader() bool { return c.leader == c.id }

// isSoleMember reports whether the node leads a group with no other member, not even a learner.
func (c *core) isSoleMember() bool { return c.isLeader() && len(c.membership.Members) == 1 }

func (c *core) tick() {
	c.raft.Tick()
	c.advance()
	// Followers whose disks hang still answer heartbeats.
	if r := c.leaderState; r != nil && len(r.pending) > 0 {
		r.stalledTicks++
		if r.stalledTicks > c.stallTicks {
			c.endLeading()
		}
	}
	if c.isLeader() {
		c.reconcile()
	}
}

// step processes a message from another node.
func (c *core) step(m *pb.Message) {
	defer c.recoverPanic()
	if m.GetTo() == c.id && !raft.IsLocalMsgTarget(m.GetFrom()) {
		if m.GetType() == pb.MsgPreVote {
			c.learnCommit(m.GetCommit(), m.GetRejectHint())
		}
		_ = c.raft.Step(m) // It refuses those of former members.
	}
}

// written processes a write that is durable.
func (c *core) written(w *pb.Message) {
	c.unwritten--
	c.applicable = max(c.applicable, w.GetSnapshot().GetMetadata().GetIndex())
	c.route(w.GetResponses())
}

func (c *core) route(messages []*pb.Message) {
	for _, m := range messages {
		switch to := m.GetTo(); {
		case to == c.id:
			_ = c.raft.Step(m)
		case to == raft.LocalAppendThread:
			c.store(m)
		case to == raft.LocalApplyThread:
			c.markApplicable(m)
		case m.GetType() != pb.MsgPreVote:
			c.outbox = append(c.outbox, m)
		case !c.isIneligible:
			term, _ := c.log.Term(c.applicable)
			m.Commit, m.RejectHint = new(c.applicable), &term // for learnCommit; Raft uses neither here
			c.outbox = append(c.outbox, m)
		}
	}
}

// advance processes Raft's pending Ready states.
func (c *core) advance() {
	defer c.recoverPanic()
	for c.beginRound(); c.err == nil && c.raft.HasReady(); c.beginRound() {
		ready := c.raft.Ready()
		if ready.SoftState != nil {
			c.leader = ready.Lead
		}
		if hard := ready.HardState; !raft.IsEmptyHardState(hard) {
			c.term, c.commit = hard.GetTerm(), hard.GetCommit()
		}
		if r := c.leaderState; r != nil && (!c.isLeader() || c.term != r.term) {
			c.endLeading()
		}
		for _, read := range ready.ReadStates {
			c.lastCompletedRound = max(c.lastCompletedRound, binary.LittleEndian.Uint64(read.RequestCtx))
		}
		c.route(ready.Messages)
		if c.leaderState != nil {
			c.release(c.leaderState)
		}
	}
}

func (c *core) store(w *pb.Message) {
	if s := w.GetSnapshot(); s != nil {
		var base SnapshotMetadata
		if base, c.err = parseSnapshotMetadata(s); c.err != nil {
			return
		}
		c.log.reset(base)
		c.membership = base.Membership
	}
	for _, e := range w.GetEntries() {
		if c.err = c.log.add(e); c.err != nil {
			return
		}
	}
	c.writes, c.unwritten = append(c.writes, w), c.unwritten+1
}

// markApplicable applies changes of membership at once. The machine applies entries
// asynchronously, so that Raft never waits for it.
func (c *core) markApplicable(m *pb.Message) {
	for _, e := range m.GetEntries() {
		if e.GetType() == pb.EntryConfChange {
			change := c.log.findConfChange(e.GetIndex())
			c.raft.ApplyConfChange(change.conf)
			c.membership = change.membership
		}
		c.applicable = e.GetIndex()
	}
	c.route(m.GetResponses())
	if c.isSoleMember() {
		c.log.evictCache(c.applicable, 0) // No follower will need them.
	} else {
		c.log.evictCache(c.applicable, c.limits.cache)
	}
}

// canBecomePrimary reports whether a machine that has applied an entry can be primary.
func (c *core) canBecomePrimary(applied uint64) bool {
	if !c.isLeader() || c.leaderState != nil || c.isIneligible || c.membership.Forming || applied != c.log.last() {
		return false
	}
	term, _ := c.log.Term(applied)
	return term == c.term && c.raft.BasicStatus().LeadTransferee == raft.None
}

func (c *core) beginLeading() *leaderState {
	c.leaderState, c.lastCompletedRound = &leaderState{term: c.term, position: c.log.last()}, c.lastStartedRound
	return c.leaderState
}

func (c *core) endLeading() {
	r := c.leaderState
	for _, t := range r.pending {
		r.hasUncommittedWrites = r.hasUncommittedWrites || t.index != 0
	}
	r.ended, r.pending, c.leaderState = true, nil, nil
}

// append proposes effects that are already in memory, or with none sets a barrier.
// It takes over the pins, and keeps no reference to the other segments.
func (c *core) append(r *leaderState, segments []buffer.Segment) {
	size := buffer.TotalSize(segments)
	switch id := (entryID{c.log.last() + 1, r.term}); {
	case r.ended:
		r.hasUncommittedWrites = r.hasUncommittedWrites || size > 0
		buffer.UnpinAll(segments)
	case size == 0:
		r.pending = append(r.pending, pendingAppend{round: c.lastStartedRound + 1})
	case c.raft.Propose(c.log.large.makeProposal(id, segments, size, c.limits.minLargeEntry)) != nil:
		r.hasUncommittedWrites = true
		c.endLeading()
	default:
		r.position = id.index
		r.pending = append(r.pending, pendingAppend{index: r.position})
	}
	c.advance()
}

// beginRound starts one ReadIndex for all the barriers so far. A barrier before
// an entry needs none.
func (c *core) beginRound() {
	if r := c.leaderState; r != nil && c.lastStartedRound == c.lastCompletedRound && len(r.pending) > 0 && r.pending[len(r.pending)-1].round > c.lastStartedRound {
		c.lastStartedRound++
		c.raft.ReadIndex(binary.LittleEndian.AppendUint64(nil, c.lastStartedRound))
	}
}

func (c *core) release(r *leaderState) {
	n := 0
	for i, t := range r.pending {
		if t.index > c.commit {
			break
		}
		if t.index != 0 || t.round <= c.lastCompletedRound {
			n = i + 1
		}
	}
	if n > 0 {
		r.pending, r.released, r.stalledTicks = r.pending[n:], r.released+uint64(n), 0
	}
}

// unapplied returns some of the entries that follow the one given. It reports
// false if those are gone, so that the machine must load the snapshot.
func (c *core) unapplied(applied uint64) (entries []*pb.Entry, present bool) {
	if applied >= c.applicable || c.installing() {
		return nil, true
	}
	entries, err := c.log.Entries(applied+1, c.applicable+1, c.limits.message)
	for i, e := range entries {
		if isPlaceholder(e) {
			entries[i] = newStub(e.GetIndex(), e.GetTerm())
		}
	}
	return entries, err == nil
}

// installing reports whether a snapshot from the leader is yet to be written.
func (c *core) installing() bool { return c.applicable < c.log.snapshot.Index }

// snapshotMetadataAt describes a snapshot of a memory that holds the log up to index.
func (c *core) snapshotMetadataAt(index uint64) (SnapshotMetadata, bool) {
	term, err := c.log.Term(index)
	return SnapshotMetadata{Index: index, Term: term, Membership: c.log.membershipAt(index)}, err == nil && index >= c.log.snapshot.Index
}

// canPublish reports whether a snapshot holds only what is committed, and is not
// ahead of this node's journal.
func (c *core) canPublish(b SnapshotMetadata) bool {
	now, ok := c.snapshotMetadataAt(b.Index)
	return ok && now.Term == b.Term && b.Index <= c.applicable
}

// compact records a published snapshot, and returns the last entry that the
// journal may drop.
func (c *core) compact(b SnapshotMetadata) uint64 {
	h := c.log
	if b.Index < h.snapshot.Index {
		return 0
	}
	h.snapshot = b
	needed, budget := h.compactedIndex, c.limits.cache // This node may lead soon.
	if c.isLeader() {
		needed, budget = max(c.minFollowerIndex(), h.compactedIndex), c.limits.retained
	}
	index := b.Index
	for ; index > needed && budget >= int64(h.sizes[index-h.compactedIndex-1]); index-- {
		budget -= int64(h.sizes[index-h.compactedIndex-1])
	}
	h.compactTo(index)
	return index
}
