package metadata

// The metadata leader makes all changes, one at a time.

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/replication/raft"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/wake"
)

// voterDownTimeouts is the number of timeouts after which a voter that is down is replaced.
const voterDownTimeouts = 120

const errNoLeader command.Error = "TRYAGAIN The cluster metadata cannot change now: it needs a majority of its voters and a leader"

// update commits the change that decide derives from the latest metadata. For an empty change it only
// confirms that the metadata was the latest.
func (k *voter) update(ctx context.Context, decide func(*Metadata) (*change, error)) error {
	select {
	case k.updateLock <- struct{}{}:
		defer func() { <-k.updateLock }()
	case <-ctx.Done():
		return errNoLeader
	}
	k.mu.Lock()
	t, m := k.term, k.m
	k.mu.Unlock()
	if t == nil {
		return errNoLeader
	}
	c, err := decide(m)
	if err != nil {
		return err
	}
	var data []byte
	if !c.isEmpty() {
		if m, err = m.apply(c); err != nil {
			return err
		}
		data, _ = json.Marshal(c) // It has only numbers and strings.
	}
	k.mu.Lock()
	index := t.Next()
	t.Append(data)
	if k.term == t {
		k.m = m
	}
	k.mu.Unlock()
	// updateLock is held for as long as the term may still commit the change.
	if journal.WaitForRelease(k.node.ctx, t, index) != nil {
		return errNoLeader
	} else if data != nil {
		k.publish(m, c)
	}
	return nil
}

// reconcile is the leader's background loop.
func (k *voter) reconcile(ctx context.Context) {
	n, lastSeen := k.node, map[uint64]time.Time{}
	for wait := tickInterval; wake.Sleep(ctx, wait); {
		wait = tickInterval
		if k.leaderTerm.Load() == 0 {
			clear(lastSeen)
			continue
		}
		var c *change
		n.withLock(func() { c = n.changeFromReports() })
		var err error
		if c.isEmpty() {
			stepCtx, cancel := context.WithTimeout(ctx, 10*n.timeout())
			err = k.reconcileVoters(stepCtx, lastSeen)
			cancel()
		} else {
			err = k.commit(ctx, c)
		}
		if err != nil {
			n.log.Debug("A metadata change failed", "error", err)
		} else if len(n.view.Load().m.Migrations) > 0 {
			wait = tickInterval / 10
		}
	}
}

// commit commits c, unless another change has preceded it.
func (k *voter) commit(ctx context.Context, c *change) error {
	return k.update(ctx, func(*Metadata) (*change, error) { return c, nil })
}

// reconcileVoters takes one step towards the desired voters. The metadata lists a voter before Raft adds
// it, and until Raft has removed it. lastSeen has when each was last up.
func (k *voter) reconcileVoters(ctx context.Context, lastSeen map[uint64]time.Time) error {
	n, membership, now := k.node, k.raft.Status().Membership, time.Now()
	isCaughtUp := func(voter Voter) bool { m, found := membership.Find(voter.ID); return found && !m.Learner }
	var m *Metadata
	var toAdd, toRemove *Voter
	n.withLock(func() {
		m = n.m
		_, _, up := n.candidates(func(Voter) bool { return false })
		for _, voter := range m.Voters {
			if up[voter.Node] || lastSeen[voter.ID].IsZero() {
				lastSeen[voter.ID] = now
			}
		}
		toAdd, toRemove = n.nextVoterChange(isCaughtUp, func(voter Voter) bool { return now.Sub(lastSeen[voter.ID]) > voterDownTimeouts*n.timeout() })
	})
	switch missing := find(m.Voters, func(voter *Voter) bool { return !membership.Has(voter.ID) }); {
	case toAdd != nil:
		toAdd.ID = newVoterID()
		return k.commit(ctx, &change{Version: m.Version + 1, AddVoter: toAdd})
	case toRemove != nil && toRemove.ID == k.ID:
		transferees := make([]uint64, len(membership.Members))
		for i, member := range membership.Members {
			transferees[i] = member.ID
		}
		return k.raft.TransferLeadership(ctx, slices.DeleteFunc(transferees, func(id uint64) bool { return id == k.ID }))
	case toRemove != nil:
		return k.update(ctx, func(latest *Metadata) (*change, error) {
			if latest.Version != m.Version {
				return nil, errors.New("the metadata has changed")
			}
			return &change{Version: m.Version + 1, RemoveVoter: toRemove.ID}, k.raft.Remove(ctx, toRemove.ID)
		})
	case missing != nil:
		k.RequestSnapshot()
		return k.raft.Add(ctx, raft.Member{ID: missing.ID, Addr: missing.Addr})
	case find(m.Voters, func(voter *Voter) bool { return !isCaughtUp(*voter) }) == nil:
		if k.convergedVersion.Swap(m.Version) != m.Version {
			n.Notify()
		}
	}
	return nil
}

// newVoterID avoids zero and the two IDs that Raft reserves.
func newVoterID() uint64 { return 1 + rand.Uint64N(1<<63) }
