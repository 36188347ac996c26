package metadata

// The JSON that tools send and read. CHECK and APPLY close the connection after their reply.
//
//	CONTROL STATUS                a Status, as JSON in a bulk string
//	CONTROL CHECK <Request JSON>  OK, or the error that APPLY would give; nothing changes
//	CONTROL APPLY <Request JSON>  OK once the request is in the metadata; the servers then execute it

import (
	"slices"

	"github.com/redstart-db/redstart/internal/replication/group"
)

// Request is a change to the cluster. Any node accepts it. It is atomic and idempotent.
type Request struct {
	// Create bootstraps a cluster of these shards, each a list of 1, 3 or 5 addresses of empty nodes. The
	// slots are divided evenly, in order. It excludes all other fields.
	Create [][]string `json:"create,omitempty"`
	// Add adds shards that have no slots.
	Add [][]string `json:"add,omitempty"`
	// Cancel aborts the migrations that can still be aborted, and keeps the shards that were leaving.
	Cancel bool `json:"cancel,omitempty"`
	// Migrations are queued. From and To are shard IDs or member addresses, which may be in Add. Each slot
	// must be From's and in no other migration, or else To's.
	Migrations []Migration `json:"moves,omitempty"`
	// Remove names shards, in the same way, whose slots are all migrating. Their servers stop after the
	// last migration.
	Remove []string `json:"remove,omitempty"`
	// Rebootstrap restarts, on Nodes, a shard that has permanently lost its majority. They are empty,
	// except at most one, which has that shard's data and no group.
	Rebootstrap *RebootstrapRequest `json:"refound,omitempty"`
	// Recover makes the receiving node the only metadata voter, if a majority of the voters is permanently
	// lost. It excludes all other fields.
	Recover bool `json:"recover,omitempty"`
}

// RebootstrapRequest is a part of a Request.
type RebootstrapRequest struct {
	Shard string   `json:"shard"`
	Nodes []string `json:"nodes"`
}

// Status is a node's view of the cluster.
type Status struct {
	Node string `json:"node"` // its ID
	// WaitReason says why it is in no shard yet. HasData means that it is in none but holds data.
	WaitReason string `json:"waiting,omitempty"`
	HasData    bool   `json:"hasData,omitempty"`
	// InGroup means that it is a member of the group of Shard.
	InGroup bool   `json:"grouped,omitempty"`
	Shard   string `json:"shard,omitempty"`
	Primary bool   `json:"primary,omitempty"`
	// ServedSlots are those that its own journal records. If others are frozen, FrozenEpoch identifies
	// their migration.
	ServedSlots []Range `json:"serves,omitempty"`
	FrozenEpoch uint64  `json:"frozen,omitempty"`
	// Metadata is nil until it is in a cluster.
	Metadata *Metadata `json:"map,omitempty"`
	// Shards has an entry for each of the metadata's, in the same order.
	Shards []ShardStatus `json:"shards,omitempty"`
	// MetadataLeader is the address of the metadata leader, if there is one.
	MetadataLeader string `json:"mapLeader,omitempty"`
	// VotersConverged means that the metadata voters need no change, and all vote.
	VotersConverged bool `json:"seated,omitempty"`
}

// ShardStatus is the state of a shard.
type ShardStatus struct {
	Report
	// Slots are those for which clients are redirected to it.
	Slots []Range `json:"slots"`
	// Down means that it has no reachable primary.
	Down bool `json:"down,omitempty"`
}

// IsConverged reports whether every shard serves, with all its members voting, and no migration, removal
// or voter change is in progress.
func (s *Status) IsConverged() bool { return s.IsConvergedExcept(nil) }

// IsConvergedExcept is IsConverged, ignoring the shards with these IDs.
func (s *Status) IsConvergedExcept(ignored []string) bool {
	if s.Metadata == nil || len(s.Metadata.Migrations) > 0 || !s.VotersConverged {
		return false
	}
	for i, shard := range s.Metadata.Shards {
		joining := find(s.Shards[i].Members, func(n *Member) bool { return n.Role == Learner || n.Role == Syncing })
		if (!shard.Ready || shard.Leaving || s.Shards[i].Down || joining != nil) && !slices.Contains(ignored, shard.ID) {
			return false
		}
	}
	return true
}

// Report is a shard's state, as its primary last reported it.
type Report struct {
	Shard string `json:"shard"`
	ReportVersion
	Members []Member `json:"members"`
	// Ready means that the shard has its functions and its first slots.
	Ready bool `json:"ready,omitempty"`
	// MigrationEpoch identifies the last migration from it, which Progress describes.
	MigrationEpoch uint64   `json:"move,omitempty"`
	Progress       Progress `json:"progress,omitzero"`
	// Problem is the last error of its bootstrap or migration, which is retried unless it was aborted.
	Problem string `json:"problem,omitempty"`
}

// ReportVersion orders a shard's reports.
type ReportVersion struct {
	BootstrapEpoch uint64 `json:"founded"`
	Term           uint64 `json:"term"`
	Serial         uint64 `json:"serial"`
}

// Primary returns the member that made the report, or nil.
func (r *Report) Primary() *Member {
	return find(r.Members, func(m *Member) bool { return m.Role == Primary })
}

// The roles of a member, which are those of a group's.
const (
	Primary  = group.Primary
	Follower = group.Follower
	Syncing  = group.Syncing
	Learner  = group.Learner
	Down     = group.Down
)

// Member is a node of a shard.
type Member struct {
	NodeInfo
	// Addr is where other nodes and tools reach it.
	Addr string `json:"address"`
	Role string `json:"role"`
	// Offset is the last entry that it had applied when the report was made.
	Offset uint64 `json:"offset,omitempty"`
}

// NodeInfo is what a node announces to clients. An empty IP means the host of its address.
type NodeInfo struct {
	ID       string `json:"id"` // 40 hex digits
	IP       string `json:"ip,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	Port     int    `json:"port,omitempty"`
	TLSPort  int    `json:"tlsPort,omitempty"`
}

// Phase is the phase of a migration.
type Phase string

// The final phases. Those of a running migration, such as migration.Copying, precede them.
const (
	Done    Phase = "done"    // the target serves the slots, and the source has dropped them
	Aborted Phase = "aborted" // the source keeps them
)

// Progress describes a migration.
type Progress struct {
	Phase Phase `json:"step,omitempty"`
	// Keys have been sent, of about Total.
	Keys  int64 `json:"keys,omitempty"`
	Total int64 `json:"total,omitempty"`
}

// StateOf returns "ok", "forming", "down" or "leaving" for the shard with an index.
func (s *Status) StateOf(i int) string {
	switch shard := s.Metadata.Shards[i]; {
	case !shard.Ready:
		return "forming"
	case s.Shards[i].Down:
		return "down"
	case shard.Leaving:
		return "leaving"
	}
	return "ok"
}

// MembersOf returns the members of the shard with an index. Without a primary to
// report them, their role is "unknown".
func (s *Status) MembersOf(i int) (members []Member) {
	if shard := s.Shards[i]; !shard.Down && len(shard.Members) > 0 {
		return shard.Members
	}
	for _, addr := range s.Metadata.Shards[i].Nodes {
		members = append(members, Member{Addr: addr, Role: "unknown"})
	}
	return members
}

// ProgressOf returns the progress of m, which is zero until its source reports.
func (s *Status) ProgressOf(m Migration) Progress {
	for _, shard := range s.Shards {
		if shard.Shard == m.From && m.Epoch != 0 && shard.MigrationEpoch == m.Epoch {
			return shard.Progress
		}
	}
	return Progress{}
}
