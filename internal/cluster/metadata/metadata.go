// Package metadata is a cluster's control plane: it replicates the metadata of shards and slots,
// distributes it to every node, and drives slot migrations.
//
// Correctness of keys does not depend on it. A shard's own journal decides what it serves, so stale
// metadata costs a client an extra redirect, and never makes a node serve the wrong slot.
package metadata

import (
	"cmp"
	"slices"

	"github.com/redstart-db/redstart/internal/cluster/slot"
)

// Slots is the number of hash slots.
const Slots = slot.Count

// MaxShards is the maximum number of shards in a cluster.
const MaxShards = 256

// Range is the slots from First to Last, both included.
type Range = slot.Range

// CountSlots returns the number of slots in some ranges.
func CountSlots(ranges []Range) (n int) {
	for _, r := range ranges {
		n += r.Len()
	}
	return n
}

// Metadata is the cluster's committed configuration. It is immutable.
type Metadata struct {
	Cluster string `json:"cluster"`
	// Version counts the changes.
	Version uint64 `json:"version"`
	// Epoch is the highest allocated so far.
	Epoch  uint64  `json:"epoch"`
	Shards []Shard `json:"shards"` // oldest first
	// Owners covers every slot, in order.
	Owners []Span `json:"owners"`
	// Migrations are the unfinished ones, in request order. No two share a slot.
	Migrations []Migration `json:"moves"`
	// Voters are the members of the metadata's Raft group.
	Voters []Voter `json:"keepers"`
	// LogStartVersion is the version at which that group's log begins.
	LogStartVersion uint64 `json:"keptSince"`
	// Removed are the most recently removed shards, which makes removal idempotent.
	Removed []Shard `json:"removed,omitempty"`
	// Failure is why the last migration was aborted, until new ones are requested.
	Failure string `json:"failure,omitempty"`
}

// Shard is a group that serves slots.
type Shard struct {
	ID string `json:"id"` // 40 hex digits
	// Nodes are the addresses of its members, as last recorded.
	Nodes []string `json:"nodes"`
	// Epoch is that of the last slots that it received, or of its bootstrap.
	Epoch          uint64 `json:"epoch"`
	BootstrapEpoch uint64 `json:"founded"`
	// Ready is set once it has had a primary, with the functions and its first slots.
	Ready bool `json:"ready,omitempty"`
	// Leaving means that it is removed once its slots have moved.
	Leaving bool `json:"leaving,omitempty"`
}

// Span is slots that a shard received at one epoch.
type Span struct {
	Range
	Shard string `json:"shard"`
	Epoch uint64 `json:"epoch"`
}

// Migration moves slots from one shard to another, atomically. At any time a shard is the source of one,
// or the target of up to maxInboundMigrations.
type Migration struct {
	From  string  `json:"from"`
	To    string  `json:"to"`
	Slots []Range `json:"slots"` // in order
	// Epoch identifies the migration, and is the one at which To receives the slots. It exceeds all
	// earlier epochs, and is zero while the migration is queued.
	Epoch uint64 `json:"epoch,omitempty"`
	// Cancel aborts it, unless the target has committed ownership.
	Cancel bool `json:"cancel,omitempty"`
}

// Voter is a member of the metadata's Raft group.
type Voter struct {
	ID   uint64 `json:"id,string"` // in that group
	Node string `json:"node"`
	Addr string `json:"address"`
}

// Shard returns the shard with an ID, or nil.
func (m *Metadata) Shard(id string) *Shard {
	return find(m.Shards, func(s *Shard) bool { return s.ID == id })
}

// ShardAt returns the shard with a member at an address, or nil.
func (m *Metadata) ShardAt(addr string) *Shard {
	return find(m.Shards, func(s *Shard) bool { return slices.Contains(s.Nodes, addr) })
}

func (m *Metadata) voterOn(node string) *Voter {
	return find(m.Voters, func(k *Voter) bool { return k.Node == node })
}

// SlotsOf returns a shard's slots in order, with adjacent ranges merged.
func (m *Metadata) SlotsOf(shard string) (ranges []Range) {
	for _, s := range m.Owners {
		if s.Shard == shard {
			ranges = appendRange(ranges, s.Range)
		}
	}
	return ranges
}

func appendRange(ranges []Range, r Range) []Range {
	if n := len(ranges); n > 0 && ranges[n-1].Last+1 == r.First {
		ranges[n-1].Last = r.Last
		return ranges
	}
	return append(ranges, r)
}

func find[T any](list []T, matches func(*T) bool) *T {
	for i := range list {
		if matches(&list[i]) {
			return &list[i]
		}
	}
	return nil
}

// spanIndexOf returns the index of the span that has a slot.
func spanIndexOf(spans []Span, n int) int {
	i, _ := slices.BinarySearchFunc(spans, n, func(s Span, n int) int { return cmp.Compare(s.Last, n) })
	return i
}

// overlapping returns the spans that have any of the slots from first to last.
func overlapping(spans []Span, first, last int) []Span {
	return spans[spanIndexOf(spans, first) : spanIndexOf(spans, last)+1]
}

// assign returns spans with a migration's slots owned by its target.
func assign(spans []Span, migration Migration) []Span {
	for _, r := range migration.Slots {
		i, j := spanIndexOf(spans, r.First), spanIndexOf(spans, r.Last)
		middle := []Span{spans[i], {r, migration.To, migration.Epoch}, spans[j]}
		middle[0].Last, middle[2].First = r.First-1, r.Last+1
		spans = slices.Concat(spans[:i], slices.DeleteFunc(middle, func(s Span) bool { return s.First > s.Last }), spans[j+1:])
	}
	return spans
}
