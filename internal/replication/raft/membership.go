// Package raft keeps one log on several machines, with etcd's Raft library,
// which no other package imports. The log on disk is the journal.
//
// A primary runs its commands first and proposes their effects afterwards,
// through a LeaderLog. The package promises that what a LeaderLog releases is on the disks
// of a majority and in the log of every later primary, and that a barrier is
// released only if no later primary had been elected when it was appended.
//
// The rules are in core, which has no I/O, clock or goroutine, and in disk.
// Node drives both with a Machine and connections, and does not interpret entries.
package raft

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
)

// Member is a node of a group. A node that loses its disk rejoins with another ID, and so
// as another member.
type Member struct {
	ID   uint64 `json:"id,string"`
	Addr string `json:"addr"`
	// Learner is set until the member has caught up. Until then it has no vote.
	Learner bool `json:"learner,omitempty"`
	// Replaces is the ID of a member that is removed once this one can replace it.
	Replaces uint64 `json:"replaces,string,omitempty"`
}

// Membership is the members of a group. It is never changed in place.
type Membership struct {
	// Version counts the changes.
	Version uint64   `json:"version"`
	Members []Member `json:"members"`
	// Forming is set until all the first members vote. Until then there is no primary, since
	// too few members would store its writes.
	Forming bool `json:"forming,omitempty"`
}

// Find returns the member with an ID.
func (r Membership) Find(id uint64) (Member, bool) {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return r.Members[i], true
	}
	return Member{}, false
}

// Has reports whether id is a member.
func (r Membership) Has(id uint64) bool {
	_, found := r.Find(id)
	return found
}

// FindByAddr returns the newest member at an address.
func (r Membership) FindByAddr(addr string) (Member, bool) {
	for _, m := range slices.Backward(r.Members) {
		if m.Addr == addr {
			return m, true
		}
	}
	return Member{}, false
}

// Majority returns the quorum size.
func (r Membership) Majority() int { return len(r.confState().GetVoters())/2 + 1 }

// with returns the next membership, in which m is added or changed.
func (r Membership) with(m Member) Membership {
	next := Membership{Version: r.Version + 1, Members: slices.Clone(r.Members)}
	if i := slices.IndexFunc(r.Members, func(old Member) bool { return old.ID == m.ID }); i >= 0 {
		next.Members[i] = m
	} else {
		next.Members = append(next.Members, m)
	}
	next.Forming = r.Forming && next.hasLearner()
	return next
}

// without returns the next membership, which lacks a member.
func (r Membership) without(id uint64) Membership {
	next := Membership{Version: r.Version + 1, Members: slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return m.ID == id })}
	next.Forming = r.Forming && next.hasLearner()
	return next
}

func (r Membership) hasLearner() bool {
	return slices.ContainsFunc(r.Members, func(m Member) bool { return m.Learner })
}

func (r Membership) confState() *pb.ConfState {
	state := &pb.ConfState{AutoLeave: new(false)}
	for _, m := range r.Members {
		if m.Learner {
			state.Learners = append(state.Learners, m.ID)
		} else {
			state.Voters = append(state.Voters, m.ID)
		}
	}
	return state
}

// SnapshotMetadata identifies the part of the log that a snapshot covers. The zero value is that
// of a node with no snapshot.
type SnapshotMetadata struct {
	Index      uint64     `json:"index"`
	Term       uint64     `json:"term"`
	Membership Membership `json:"roster"`
}
