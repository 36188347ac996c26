package metadata

// The metadata advances by changes, which are the entries of its Raft log and what nodes forward to each
// other. Every node must derive the same metadata from them, so the behaviour of apply is part of the
// format.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/redstart-db/redstart/internal/config"
)

const (
	// maxInboundMigrations is how many migrations may target one shard at once.
	maxInboundMigrations = 4
	maxRemovedShards     = 16
)

// change produces the metadata of Version from the previous version.
type change struct {
	Version uint64 `json:"version"`

	// Requested by an operator.
	Add         []Shard             `json:"add,omitempty"`
	Cancel      bool                `json:"cancel,omitempty"`
	Migrations  []Migration         `json:"moves,omitempty"`
	Leave       []string            `json:"leave,omitempty"`
	Rebootstrap *RebootstrapRequest `json:"refound,omitempty"`

	// Recorded by the reconciler.
	Ready       []string            `json:"ready,omitempty"`
	Nodes       map[string][]string `json:"nodes,omitempty"`
	Finish      []uint64            `json:"finish,omitempty"`
	Abort       []uint64            `json:"abort,omitempty"`
	Failure     string              `json:"failure,omitempty"`
	Drop        []string            `json:"drop,omitempty"`
	AddVoter    *Voter              `json:"appoint,omitempty"`
	RemoveVoter uint64              `json:"dismiss,string,omitempty"`
}

func (c *change) isEmpty() bool {
	n := len(c.Add) + len(c.Migrations) + len(c.Leave) + len(c.Ready) + len(c.Nodes) + len(c.Finish) + len(c.Abort) + len(c.Drop)
	return n == 0 && !c.Cancel && c.Rebootstrap == nil && c.AddVoter == nil && c.RemoveVoter == 0
}

// newMetadata divides the slots evenly among shards, which have IDs and nodes.
func newMetadata(cluster string, shards []Shard, firstVoter Voter) *Metadata {
	m := &Metadata{Cluster: cluster, Version: 1, LogStartVersion: 1, Voters: []Voter{firstVoter}}
	for i, s := range shards {
		m.addShard(s)
		m.Owners = append(m.Owners, Span{Range{First: i * Slots / len(shards), Last: (i+1)*Slots/len(shards) - 1}, s.ID, m.Epoch})
	}
	return m
}

// recovered returns the first version of a new log, with one voter. It skips any versions and epochs that
// the lost voters may have allocated, by an amount that depends on the voter, so that one of two
// concurrent recoveries wins.
func (m *Metadata) recovered(by Voter) *Metadata {
	const minGap = 1 << 20
	next, gap := *m, minGap+by.ID%minGap
	next.Version, next.LogStartVersion, next.Epoch, next.Voters = m.Version+gap, m.Version+gap, m.Epoch+gap, []Voter{by}
	return &next
}

func (m *Metadata) addShard(s Shard) {
	m.Epoch++
	m.Shards = append(m.Shards, Shard{ID: s.ID, Nodes: s.Nodes, Epoch: m.Epoch, BootstrapEpoch: m.Epoch})
}

// apply returns the next version.
func (m *Metadata) apply(c *change) (*Metadata, error) {
	if c.Version != m.Version+1 {
		return nil, fmt.Errorf("change %d cannot follow version %d of the metadata", c.Version, m.Version)
	}
	next := *m
	next.Version, next.Shards, next.Migrations, next.Voters = c.Version, slices.Clone(m.Shards), slices.Clone(m.Migrations), slices.Clone(m.Voters)
	next.endMigrations(c)
	for _, s := range c.Add {
		next.addShard(s)
	}
	for _, id := range c.Drop {
		if s := next.Shard(id); s != nil {
			next.Removed = slices.Concat(next.Removed[max(0, len(next.Removed)+1-maxRemovedShards):], []Shard{*s})
			next.Shards = slices.DeleteFunc(next.Shards, func(s Shard) bool { return s.ID == id })
		}
	}
	for i := range next.Shards {
		next.updateShard(&next.Shards[i], c)
	}
	next.Voters = slices.DeleteFunc(next.Voters, func(k Voter) bool { return k.ID == c.RemoveVoter })
	if c.AddVoter != nil {
		next.Voters = append(next.Voters, *c.AddVoter)
	}
	next.Migrations = append(next.Migrations, c.Migrations...)
	if len(c.Migrations) > 0 || c.Failure != "" {
		next.Failure = c.Failure
	}
	if err := next.validate(); err != nil {
		return nil, err
	}
	next.startMigrations()
	return &next, nil
}

func (m *Metadata) endMigrations(c *change) {
	m.Migrations = slices.DeleteFunc(m.Migrations, func(migration Migration) bool {
		switch {
		case migration.Epoch == 0:
			return c.Cancel
		case slices.Contains(c.Finish, migration.Epoch):
			to := m.Shard(migration.To)
			m.Owners, to.Epoch = assign(m.Owners, migration), max(to.Epoch, migration.Epoch)
		case slices.Contains(c.Abort, migration.Epoch):
			m.Shard(migration.From).Leaving = false
		default:
			return false
		}
		return true
	})
	for i := range m.Migrations {
		m.Migrations[i].Cancel = m.Migrations[i].Cancel || c.Cancel
	}
}

func (m *Metadata) updateShard(s *Shard, c *change) {
	s.Ready = s.Ready || slices.Contains(c.Ready, s.ID)
	s.Leaving = s.Leaving && !c.Cancel || slices.Contains(c.Leave, s.ID)
	if nodes, changed := c.Nodes[s.ID]; changed {
		s.Nodes = nodes
	}
	if r := c.Rebootstrap; r != nil && r.Shard == s.ID {
		m.Epoch++
		s.Nodes, s.Ready, s.Epoch, s.BootstrapEpoch = r.Nodes, false, m.Epoch, m.Epoch
	}
}

// startMigrations allocates epochs to the queued migrations that can start.
func (m *Metadata) startMigrations() {
	load := map[string]int{}
	for _, s := range m.Shards {
		if !s.Ready {
			load[s.ID] = maxInboundMigrations
		}
	}
	for _, migration := range m.Migrations {
		if migration.Epoch != 0 {
			load[migration.From], load[migration.To] = maxInboundMigrations, load[migration.To]+1
		}
	}
	for i, migration := range m.Migrations {
		if migration.Epoch == 0 && load[migration.From] == 0 && load[migration.To] < maxInboundMigrations {
			m.Epoch++
			m.Migrations[i].Epoch, load[migration.From], load[migration.To] = m.Epoch, maxInboundMigrations, load[migration.To]+1
		}
	}
}

// validate checks the invariants that the rest of the package relies on.
func (m *Metadata) validate() error {
	if !isID(m.Cluster) || len(m.Voters) == 0 || len(m.Shards) > MaxShards {
		return errors.New("the metadata needs a cluster ID, a voter and at most 256 shards")
	}
	known := map[string]bool{}
	for _, s := range m.Shards {
		if !isID(s.ID) || known[s.ID] {
			return fmt.Errorf("shard ID %q is malformed or duplicated", s.ID)
		}
		for _, addr := range s.Nodes {
			if err := config.CheckAddress(addr); err != nil {
				return err
			}
		}
		known[s.ID] = true
	}
	next := 0
	for _, s := range m.Owners {
		if s.First != next || s.Last < s.First || s.Last >= Slots || !known[s.Shard] {
			return fmt.Errorf("slot %d does not have exactly one owner", next)
		}
		next = s.Last + 1
	}
	if next != Slots {
		return fmt.Errorf("slot %d does not have exactly one owner", next)
	}
	for _, migration := range m.Migrations {
		if !known[migration.From] || !known[migration.To] {
			return errors.New("a migration names an unknown shard")
		} else if err := checkRanges(migration.Slots); err != nil {
			return err
		}
	}
	return nil
}

func checkRanges(ranges []Range) error {
	for _, r := range ranges {
		if r.First < 0 || r.First > r.Last || r.Last >= Slots {
			return fmt.Errorf("%d-%d is not a range of slots from 0 to %d", r.First, r.Last, Slots-1)
		}
	}
	return nil
}
