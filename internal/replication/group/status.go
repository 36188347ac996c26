package group

import (
	"cmp"
	"net"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/internal/replication/raft"
	"github.com/redstart-db/redstart/internal/replication/replstate"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// The roles of a member.
const (
	Primary  = "primary"
	Follower = "follower" // it votes and serves reads
	Syncing  = "syncing"  // it votes
	Learner  = "learner"
	Down     = "down"
)

// Member is this node's view of a member.
type Member struct {
	ID      uint64 `json:"id,string"`
	Addr    string `json:"address"`
	Role    string `json:"role"`
	IsVoter bool   `json:"votes"`
	Self    bool   `json:"self,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Applied is the last entry in its memory, and Stored the last on its disk. Only the primary knows the
	// others' Stored.
	Applied  uint64        `json:"applied"`
	Stored   uint64        `json:"stored,omitempty"`
	IdleTime time.Duration `json:"silenceNanoseconds"`
	// Client and Sentinel are its announced addresses. Sentinel's port is zero if it has none.
	Client   replstate.Address `json:"client"`
	Sentinel replstate.Address `json:"sentinel"`
	// Annotation is from its Assignment, and Unassigned means that it has none.
	Annotation string `json:"-"`
	Unassigned bool   `json:"-"`

	isEligible bool
	term       uint64
}

// Status is this node's view of the group.
type Status struct {
	Name string `json:"name"`
	// WaitReason says why the node is in no group yet.
	WaitReason string `json:"waiting,omitempty"`
	// HasData means that it is in none, and holds data.
	HasData bool `json:"-"`
	// ID is the group's, once the node is in it.
	ID   journal.ID `json:"-"`
	Term uint64     `json:"term"`
	// IsLeader means that this node has been elected. It may not serve yet.
	IsLeader bool `json:"leads"`
	// Index is the last entry whose effects are in this node's memory.
	Index    uint64   `json:"index"`
	Majority int      `json:"majority"`
	Members  []Member `json:"members"`

	membership raft.Membership
}

// Status returns the current view of the group. It needs no lock.
func (g *Group) Status() Status {
	if !g.started.Load() {
		return Status{WaitReason: "its data is being loaded"}
	}
	s, m := Status{Name: g.assignment().Name}, g.member.Load()
	if m == nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		s.WaitReason, s.HasData = cmp.Or(g.waitReason, "the group is being bootstrapped"), g.hasData
		return s
	}
	own, node := g.ownStatus(), m.Status()
	s.ID = m.group
	s.Term, s.IsLeader, s.Index, s.membership, s.Majority = node.Term, node.Leader == g.id, node.Position, own.Membership, own.Membership.Majority()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, listed := range s.membership.Members {
		view := Member{ID: listed.ID, Addr: listed.Addr, IsVoter: !listed.Learner, Self: listed.ID == g.id, Stored: node.Stored[listed.ID]}
		p := g.peers[listed.Addr]
		if !view.Self {
			_, view.Problem = g.recentStatus(p)
		}
		if view.Self {
			view.applyStatus(own)
		} else if p == nil {
			view.applyStatus(nil)
		} else {
			view.IdleTime = time.Since(p.lastSeen)
			view.applyStatus(p.status)
		}
		s.Members = append(s.Members, view)
	}
	// A primary that has been replaced may not know it yet.
	for i := range s.Members {
		for _, other := range s.Members {
			if m := &s.Members[i]; m.Role == Primary && other.Role != Down && other.term > m.term {
				m.Role = Syncing
			}
		}
	}
	return s
}

// applyStatus fills in m from its last status, which may be nil.
func (m *Member) applyStatus(c *memberStatus) {
	if c == nil {
		c = &memberStatus{ID: m.ID}
	}
	host, text, _ := net.SplitHostPort(m.Addr) // It was validated when it was added.
	port, _ := strconv.Atoi(text)
	m.Client = replstate.Address{Host: cmp.Or(c.Client.Host, host), Port: cmp.Or(c.Client.Port, port)}
	m.Sentinel = replstate.Address{Host: cmp.Or(c.Sentinel.Host, m.Client.Host), Port: c.Sentinel.Port}
	m.Applied, m.isEligible, m.term = c.Applied, c.IsEligible, c.Term
	if c.ID == m.ID {
		m.Annotation, m.Unassigned = c.Annotation, c.Name == "" && m.Problem == ""
	} else if m.Problem == "" {
		m.Problem = "another node has its address"
	}
	switch {
	case m.Problem != "":
		m.Role = Down
	case !m.IsVoter:
		m.Role = Learner
	default:
		m.Role = cmp.Or(map[state]string{leading: Primary, following: Follower}[c.State], Syncing)
	}
}

// Primary returns the member that serves as primary, or nil.
func (s Status) Primary() *Member { return s.find(func(m Member) bool { return m.Role == Primary }) }

// Self returns this node, or nil if it is in no group.
func (s Status) Self() *Member { return s.find(func(m Member) bool { return m.Self }) }

// MemberAt returns the member at an address, or nil.
func (s Status) MemberAt(addr string) *Member {
	return s.find(func(m Member) bool { return m.Addr == addr })
}

func (s Status) find(matches func(Member) bool) *Member {
	for i := len(s.Members) - 1; i >= 0; i-- {
		if matches(s.Members[i]) {
			return &s.Members[i]
		}
	}
	return nil
}

// eligibleFollowers returns the members that could lead at once.
func (s Status) eligibleFollowers() (ids []uint64) {
	for _, m := range s.Members {
		if m.Role == Follower && m.isEligible && !m.Self {
			ids = append(ids, m.ID)
		}
	}
	return ids
}
