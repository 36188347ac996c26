package group

// Each node keeps a connection to every other, on which that one sends its status at every heartbeat and
// change. Statuses serve bootstrapping, operators and Sentinel clients. They decide nothing about the log.

import (
	"bufio"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/raft"
	"github.com/redstart-db/redstart/internal/replication/replstate"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/wake"
)

const (
	// linkTimeout is the time without a status after which the links to a node are reopened.
	linkTimeout   = 5 * time.Second
	maxStatusSize = 1 << 20
	notYetDialled = "not yet reached"
)

var errLost = errors.New("the connection was lost")

// memberStatus is what a node reports about itself.
type memberStatus struct {
	ID        uint64     `json:"id,string"`
	Name      string     `json:"name"`
	Databases int        `json:"databases"`
	Group     journal.ID `json:"group"`
	// ListedAddrs and HasData matter only until it has a group.
	ListedAddrs []string `json:"list,omitempty"`
	HasData     bool     `json:"hasData,omitempty"`

	Membership raft.Membership `json:"roster"`
	Term       uint64          `json:"term"`
	Applied    uint64          `json:"applied"`
	State      state           `json:"state"`
	IsEligible bool            `json:"fit"`

	// The addresses announced to clients. An empty host or port defaults to the node's own.
	Client     replstate.Address `json:"client"`
	Sentinel   replstate.Address `json:"sentinel"`
	Annotation string            `json:"note,omitempty"`
}

func (g *Group) ownStatus() *memberStatus {
	c, assignment := g.config(), g.assignment()
	own := &memberStatus{
		ID: g.id, Name: assignment.Name, Annotation: assignment.Annotation, Databases: c.Databases, State: g.state.Load(), IsEligible: g.isEligible(),
		Client: replstate.Address{Host: c.ReplicaAnnounceIP, Port: c.ReplicaAnnouncePort}, Sentinel: replstate.Address{Host: c.SentinelAnnounceIP, Port: c.SentinelAnnouncePort},
	}
	if own.Sentinel.Port == 0 {
		own.Sentinel.Port = c.SentinelPort
	}
	m := g.member.Load()
	if m == nil {
		own.ListedAddrs, own.HasData = assignment.Addrs, g.hasData
		return own
	}
	s := m.Status()
	own.Group, own.Term, own.Applied = m.group, s.Term, s.Applied
	if own.State == leading && s.Leader != g.id {
		own.State = syncing // The engine has not stepped down yet.
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	own.Membership = g.membership
	return own
}

// sendStatuses serves a WATCH link.
func (g *Group) sendStatuses(nc net.Conn) {
	for out := json.NewEncoder(nc); ; {
		g.mu.Lock()
		statusChanged := g.statusChanged
		g.mu.Unlock()
		_ = nc.SetWriteDeadline(time.Now().Add(linkTimeout))
		// The timer fires only while run is blocked, initializing the data directory.
		if out.Encode(g.ownStatus()) != nil || !wake.Wait(g.ctx, statusChanged, time.After(2*heartbeatInterval)) {
			return
		}
	}
}

// peer is what is known of the node at an address, under the Group's lock.
type peer struct {
	cancel   context.CancelFunc
	status   *memberStatus // the last compatible one
	lastSeen time.Time
	problem  string
	// session, if not nil, ends with the WATCH link.
	session context.Context
}

// watchPeers starts and stops watches to match the current members.
func (g *Group) watchPeers(m *member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	addrs := g.assignment().Addrs
	if m != nil {
		addrs = nil
		for _, other := range g.membership.Members {
			if other.ID != g.id {
				addrs = append(addrs, other.Addr)
			}
		}
	}
	for addr, p := range g.peers {
		if !slices.Contains(addrs, addr) {
			p.cancel()
			delete(g.peers, addr)
		}
	}
	for _, addr := range addrs {
		if g.peers[addr] == nil {
			ctx, cancel := context.WithCancel(g.ctx)
			p := &peer{cancel: cancel, problem: notYetDialled, lastSeen: time.Now()}
			g.peers[addr] = p
			g.running.Go(func() { g.watchLoop(ctx, addr, p) })
		}
	}
}

func (g *Group) watchLoop(ctx context.Context, addr string, p *peer) {
	for {
		err := g.watch(ctx, addr, func(session context.Context, c *memberStatus) bool {
			g.recordStatus(addr, p, session, c, g.checkCompatible(c))
			return true
		})
		if ctx.Err() != nil {
			return
		}
		g.recordStatus(addr, p, nil, nil, err)
		wake.Sleep(ctx, heartbeatInterval)
	}
}

// watch passes a node's statuses to use, until that returns false.
func (g *Group) watch(ctx context.Context, addr string, use func(session context.Context, c *memberStatus) bool) error {
	session, end := context.WithCancel(ctx)
	defer end()
	conn, err := g.openLink(session, addr, "WATCH")
	if err != nil {
		return err
	}
	context.AfterFunc(session, func() { _ = conn.Close() })
	conn.Timeout = func() time.Duration { return linkTimeout }
	lines := bufio.NewScanner(conn)
	for lines.Buffer(nil, maxStatusSize); lines.Scan(); {
		c := new(memberStatus)
		if err := json.Unmarshal(lines.Bytes(), c); err != nil || !use(session, c) {
			return err
		}
	}
	return errLost
}

func (g *Group) recordStatus(addr string, p *peer, session context.Context, c *memberStatus, problem error) { //nolint:revive // The context is only stored.
	m := g.member.Load()
	if problem == nil && m != nil && c.Group == m.group {
		g.mergeMembership(c.Membership)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if problem != nil {
		// The innermost error omits the ephemeral port, which would make each look new.
		for op := (*net.OpError)(nil); errors.As(problem, &op); {
			problem = op.Err
		}
		if errors.Is(problem, io.EOF) || errors.Is(problem, syscall.ECONNRESET) || errors.Is(problem, syscall.EPIPE) {
			problem = errLost
		}
		if text := problem.Error(); text != p.problem {
			p.problem, p.session = text, nil
			if m != nil {
				g.log.Warn("A member is unreachable or incompatible", "address", addr, "reason", text)
			}
			g.notify()
		}
		return
	}
	if old := p.status; p.problem != "" || old.State != c.State || old.Group != c.Group || old.Term != c.Term || old.Name != c.Name {
		g.notify()
	}
	p.status, p.lastSeen, p.problem, p.session = c, time.Now(), "", session
}

// recentStatus returns the peer's status, or why there is no recent one.
func (g *Group) recentStatus(p *peer) (*memberStatus, string) {
	switch {
	case p == nil:
		return nil, notYetDialled
	case p.problem != "":
		return nil, p.problem
	case time.Since(p.lastSeen) > 2*max(g.electionTimeout(), 2*heartbeatInterval):
		return nil, "it does not respond"
	}
	return p.status, ""
}

func (g *Group) statusAt(addr string) (*memberStatus, string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.recentStatus(g.peers[addr])
}

// primaryStatus returns the status of the leader, if it serves as primary.
func (g *Group) primaryStatus() *memberStatus {
	m := g.member.Load()
	if m == nil {
		return nil
	}
	id := m.Status().Leader
	g.mu.Lock()
	defer g.mu.Unlock()
	leader, _ := g.membership.Find(id)
	if c, _ := g.recentStatus(g.peers[leader.Addr]); c != nil && c.ID == id && c.State == leading {
		return c
	}
	return nil
}

// dialMember opens a link for Raft. It closes with the member's WATCH link, so that none hangs on a
// connection that the network has silently dropped.
func (g *Group) dialMember(ctx context.Context, id uint64) (net.Conn, error) {
	g.mu.Lock()
	to, _ := g.membership.Find(id)
	var session context.Context
	if p := g.peers[to.Addr]; p != nil && p.session != nil && p.status.ID == id {
		session = p.session
	}
	g.mu.Unlock()
	if session == nil {
		return nil, errors.New("the member is unreachable")
	}
	conn, err := g.openLink(ctx, to.Addr, "RAFT", hex.EncodeToString(g.member.Load().group[:]), strconv.FormatUint(id, 10))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(session, func() { _ = conn.Close() })
	context.AfterFunc(ctx, func() { stop() })
	return conn.Conn, nil
}

func (g *Group) openLink(ctx context.Context, addr string, args ...string) (*respclient.Conn, error) {
	g.mu.Lock()
	own, _ := g.membership.Find(g.id)
	g.mu.Unlock()
	return linkProtocol.Open(ctx, g.Dial, addr, peerlink.HandshakeTimeout(g.config()), append([]string{own.Addr}, args...)...)
}
