package metadata

// The reconciler's decisions, with no I/O or lock. They depend only on the metadata and the reports, so a
// new leader resumes where the last one stopped.

import (
	"cmp"
	"fmt"
	"net"
	"slices"

	"github.com/redstart-db/redstart/internal/cluster/slot"
)

// changeFromReports returns the change that records what the shards have reported.
func (k *clusterState) changeFromReports() *change {
	m := k.m
	c := &change{Version: m.Version + 1, Nodes: map[string][]string{}}
	for i, s := range m.Shards {
		if s.Leaving && !m.isInUse(&s) {
			c.Drop = append(c.Drop, s.ID)
		}
		r := k.currentReport(&m.Shards[i])
		if r == nil {
			continue
		}
		if r.Ready && !s.Ready {
			c.Ready = append(c.Ready, s.ID)
		}
		if nodes := r.addresses(); !sameNodes(nodes, s.Nodes) {
			c.Nodes[s.ID] = nodes
		}
	}
	for _, migration := range m.Migrations {
		switch r := k.reports[migration.From]; {
		case migration.Epoch == 0 || r == nil || r.MigrationEpoch != migration.Epoch:
		case r.Progress.Phase == Done:
			c.Finish = append(c.Finish, migration.Epoch)
		case r.Progress.Phase == Aborted:
			c.Abort, c.Failure = append(c.Abort, migration.Epoch), fmt.Sprintf("slots %.200s stay with %s: %s", slot.SetOf(migration.Slots), r.Primary().Addr, r.Problem)
		}
	}
	return c
}

func (r *Report) addresses() (addrs []string) {
	for _, m := range r.Members {
		if !slices.Contains(addrs, m.Addr) {
			addrs = append(addrs, m.Addr)
		}
	}
	return addrs
}

// isInUse reports whether a shard has slots, a migration or a voter.
func (m *Metadata) isInUse(s *Shard) bool {
	return slices.ContainsFunc(m.Owners, func(span Span) bool { return span.Shard == s.ID }) ||
		slices.ContainsFunc(m.Migrations, func(migration Migration) bool { return migration.From == s.ID || migration.To == s.ID }) ||
		slices.ContainsFunc(m.Voters, func(k Voter) bool { return slices.Contains(s.Nodes, k.Addr) })
}

// candidate is a node that is or could be a voter.
type candidate struct {
	Voter       // with no ID unless it is one
	host, shard string
	up          bool
}

// colocation scores how many of others share a failure domain with s.
func (s *candidate) colocation(others []*candidate) (n int) {
	const hostWeight = 8 // outweighs the shard for any number of voters
	for _, other := range others {
		if other != s && other.host == s.host {
			n += hostWeight
		}
		if other != s && other.shard == s.shard {
			n++
		}
	}
	return n
}

// voterCountFor returns the number of voters in a cluster of nodeCount nodes.
func voterCountFor(nodes int) int {
	switch {
	case nodes >= 9:
		return 5
	case nodes >= 3:
		return 3
	}
	return 1
}

// candidates returns the voters to retain, the nodes that could become voters, and which node IDs are up.
func (k *clusterState) candidates(isLongDown func(Voter) bool) (current, available []*candidate, up map[string]bool) {
	up = map[string]bool{}
	for i, s := range k.m.Shards {
		r := k.reports[s.ID]
		if r == nil {
			continue
		}
		for _, m := range r.Members {
			host, _, _ := net.SplitHostPort(m.Addr)
			at := &candidate{Voter{Node: m.ID, Addr: m.Addr}, host, s.ID, !k.isDown(s.ID) && m.Role != Down && k.currentReport(&k.m.Shards[i]) != nil}
			up[m.ID] = up[m.ID] || at.up
			voter := k.m.voterOn(m.ID)
			switch {
			case s.Leaving:
			case voter == nil && at.up && m.Role != Learner:
				available = append(available, at)
			case voter != nil && !isLongDown(*voter) && !slices.ContainsFunc(current, func(s *candidate) bool { return s.Node == m.ID }):
				at.ID = voter.ID
				current = append(current, at)
			}
		}
	}
	return current, available, up
}

// nextVoterChange returns the next step towards the desired voters: a node to add, still without an ID, or
// a voter to remove, or neither. A replacement is added first. isCaughtUp tells which voters vote in Raft,
// and isLongDown which have been unreachable for voterDownTimeouts.
func (k *clusterState) nextVoterChange(isCaughtUp, isLongDown func(Voter) bool) (toAdd, toRemove *Voter) {
	m := k.m
	// Choosing before the first reports would put all voters in one shard.
	if find(m.Shards, func(s *Shard) bool { return k.reports[s.ID] == nil && (s.Ready || len(m.Voters) == 1) && !s.Leaving }) != nil {
		return nil, nil
	}
	current, available, up := k.candidates(isLongDown)
	isIneligible := func(voter *Voter) bool {
		return !slices.ContainsFunc(current, func(s *candidate) bool { return s.ID == voter.ID })
	}
	if learner := find(m.Voters, func(voter *Voter) bool { return !isCaughtUp(*voter) }); learner != nil {
		if isIneligible(learner) || !up[learner.Node] {
			return nil, learner
		}
		return nil, nil
	}
	best := func(among []*candidate) *candidate {
		return slices.MinFunc(available, func(a, b *candidate) int { return cmp.Compare(a.colocation(among), b.colocation(among)) })
	}
	desiredCount := voterCountFor(len(current) + len(available))
	if len(current) < desiredCount && len(available) > 0 {
		return &best(current).Voter, nil
	} else if len(current) == 0 {
		return nil, nil
	}
	worst := slices.MaxFunc(current, func(a, b *candidate) int { return cmp.Compare(a.colocation(current), b.colocation(current)) })
	rest := slices.DeleteFunc(slices.Clone(current), func(s *candidate) bool { return s == worst })
	// An unreachable voter may return, so it stays unless it has a replacement.
	isRemovable := func(voter *Voter) bool {
		_, member := up[voter.Node]
		s := m.ShardAt(voter.Addr)
		return isIneligible(voter) && (!member || s == nil || s.Leaving || len(current) >= voterCountFor(len(up)))
	}
	if toRemove = find(m.Voters, isRemovable); toRemove == nil && len(current) > voterCountFor(len(up)) {
		toRemove = &worst.Voter
	}
	if toRemove == nil && len(available) > 0 && best(rest).colocation(rest) < worst.colocation(current) {
		return &best(rest).Voter, nil
	}
	if toRemove == nil || up[toRemove.Node] && !m.keepsMajority(toRemove, up) {
		return nil, nil
	}
	return nil, toRemove
}

// keepsMajority reports whether a majority of the other voters is up.
func (m *Metadata) keepsMajority(without *Voter, up map[string]bool) bool {
	alive := 0
	for _, k := range m.Voters {
		if k.ID != without.ID && up[k.Node] {
			alive++
		}
	}
	return alive > (len(m.Voters)-1)/2
}
