package raft

// The membership changes by one member at a time, and each change carries the whole new
// membership. A new member is a learner until it has caught up.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

var (
	// ErrNotPrimary reports a request that only the primary can serve.
	ErrNotPrimary = errors.New("this node is not the primary")
	// ErrChanging reports that another change of members or of primary comes first.
	ErrChanging = errors.New("another change is under way")
)

// maxLearnerLag is how many entries a learner may lack and still be promoted.
const maxLearnerLag = 256

func (c *core) followers() map[uint64]tracker.Progress {
	all := map[uint64]tracker.Progress{}
	c.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id != c.id {
			all[id] = p
		}
	})
	return all
}

// minFollowerIndex returns the last entry that every follower has, or is being sent a
// snapshot of.
func (c *core) minFollowerIndex() uint64 {
	index := c.applicable
	for _, p := range c.followers() {
		index = min(index, max(p.Match, p.PendingSnapshot))
	}
	return index
}

func (c *core) checkCanChange() error {
	term, _ := c.log.Term(c.applicable)
	switch {
	case !c.isLeader():
		return ErrNotPrimary
	case term != c.term || c.log.membershipAt(c.log.last()).Version != c.membership.Version:
		return ErrChanging
	}
	return nil
}

func (c *core) propose(kind pb.ConfChangeType, id uint64, next Membership) error {
	membership, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if c.raft.ProposeConfChange(&pb.ConfChange{Type: &kind, NodeId: &id, Context: membership}) != nil {
		return ErrChanging
	}
	c.advance()
	return nil
}

func (c *core) add(m Member) error {
	if err := c.checkCanChange(); err != nil || c.membership.Has(m.ID) {
		return err
	}
	m.Learner = true
	return c.propose(pb.ConfChangeAddLearnerNode, m.ID, c.membership.with(m))
}

func (c *core) remove(id uint64) error {
	if err := c.checkCanChange(); err != nil || !c.membership.Has(id) {
		return err
	}
	if id == c.id {
		return errors.New("the primary cannot be removed: run a handover first")
	}
	return c.propose(pb.ConfChangeRemoveNode, id, c.membership.without(id))
}

// reconcile takes the next step towards a membership of voters only. A step that is
// refused is tried again at the next tick.
func (c *core) reconcile() {
	for _, m := range c.membership.Members {
		old, replacing := c.membership.Find(m.Replaces)
		switch {
		case replacing && old.ID != c.id && (!m.Learner || old.Addr == m.Addr):
			_ = c.remove(old.ID)
		case m.Learner && c.checkCanChange() == nil:
			if p := c.followers()[m.ID]; p.State == tracker.StateReplicate && p.Match > 0 && p.Match+maxLearnerLag >= c.commit {
				m.Learner = false
				_ = c.propose(pb.ConfChangeAddNode, m.ID, c.membership.with(m))
			}
		}
	}
}

// learnCommit accepts a candidate's claim that an entry is committed, if that changes the
// membership. Raft learns of commits only from a leader. Without this, a node with the
// longest log and an old membership could neither win nor let another win. Raft is
// restarted with that commit index, so only when no write is under way.
func (c *core) learnCommit(index, term uint64) {
	if index <= c.commit {
		return
	}
	c.advance()
	if own, err := c.log.Term(index); err != nil || own != term || c.isLeader() || c.unwritten > 0 ||
		index <= c.commit || c.log.membershipAt(index).Version == c.membership.Version {
		return
	}
	c.log.hard = &pb.HardState{Term: new(c.term), Vote: new(c.raft.BasicStatus().GetVote()), Commit: &index}
	c.leader, c.err = raft.None, c.startRaft()
}

// transferLeadership asks the most advanced of the given voters to take over.
func (c *core) transferLeadership(candidates []uint64) error {
	if !c.isLeader() {
		return ErrNotPrimary
	}
	followers, best := c.followers(), raft.None
	for _, m := range c.membership.Members {
		p, follows := followers[m.ID]
		if follows && !m.Learner && slices.Contains(candidates, m.ID) && (best == raft.None || p.Match > followers[best].Match) {
			best = m.ID
		}
	}
	if best == raft.None {
		return errors.New("no follower is eligible to become the primary")
	}
	c.raft.TransferLeader(best)
	return nil
}

// debugLogger logs Raft's info messages at the debug level.
type debugLogger struct {
	raft.Logger
	to *slog.Logger
}

func raftLogger(to *slog.Logger) raft.Logger {
	return debugLogger{&raft.DefaultLogger{Logger: slog.NewLogLogger(to.Handler(), slog.LevelWarn)}, to}
}

func (l debugLogger) Infof(format string, args ...any) {
	if l.to.Enabled(context.Background(), slog.LevelDebug) {
		l.to.Debug("Raft: " + fmt.Sprintf(format, args...))
	}
}
