package metadata

// Simulates the control plane of whole clusters, with no I/O. It models connections, the Raft groups and
// key migration.

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/migration"
	"github.com/redstart-db/redstart/internal/replication/replstate"
)

var simulatedShards = flag.Int("shards", 24, "the maximum number of shards whose control traffic is measured")

const simDownTimeout = 4 * time.Second

type simNode struct {
	clusterState
	id, addr, shard string
	dead            bool
	link            *simLink // upwards
}

type simLink struct {
	lower, upper *simNode
	up, down     peer // as the lower and the upper end know the other
}

type simulation struct {
	*testing.T
	nodes           []*simNode
	at              map[string]*simNode
	now             time.Time
	messages, bytes int
	lastVoterID     uint64
}

func simAddresses(shard int) (addrs []string) {
	for i := range 3 {
		addrs = append(addrs, fmt.Sprintf("10.0.%d.%d:6379", (3*shard+i)/250, (3*shard+i)%250))
	}
	return addrs
}

func newSimulation(t *testing.T, shards int) *simulation {
	s := &simulation{T: t, at: map[string]*simNode{}, now: time.Unix(1e9, 0), lastVoterID: 1}
	var lists [][]string
	for i := range shards {
		lists = append(lists, simAddresses(i))
	}
	first, err := new(Metadata).newShards(lists)
	s.must(err)
	m := newMetadata(replstate.NewID(), first, Voter{ID: 1, Node: replstate.NewID(), Addr: lists[0][0]})
	s.start(m, first)
	s.converge()
	return s
}

func (s *simulation) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *simulation) start(m *Metadata, shards []Shard) {
	for _, shard := range shards {
		for _, addr := range shard.Nodes {
			n := &simNode{clusterState: newClusterState(), id: replstate.NewID(), addr: addr, shard: shard.ID}
			n.m = m
			if addr == m.Voters[0].Addr {
				n.id = m.Voters[0].Node
			}
			s.nodes, s.at[addr] = append(s.nodes, n), n
		}
		s.elect(s.at[shard.Nodes[0]])
	}
}

// elect makes a node its shard's primary, in a later term than any so far.
func (s *simulation) elect(n *simNode) {
	shard := n.m.Shard(n.shard)
	r := &Report{Shard: shard.ID, ReportVersion: ReportVersion{BootstrapEpoch: shard.BootstrapEpoch, Serial: 1}, Ready: true}
	for _, addr := range shard.Nodes {
		other, role := s.at[addr], Follower
		other.localLiveness.Shards = nil
		if other == n {
			role = Primary
		} else if other.dead {
			role = Down
		}
		if old := other.reports[shard.ID]; old != nil {
			r.Term = max(r.Term, old.Term+1)
		}
		r.Members = append(r.Members, Member{NodeInfo: NodeInfo{ID: other.id, Port: 6379}, Addr: addr, Role: role, Offset: 1e6})
	}
	n.localLiveness.Shards = []string{shard.ID}
	n.mergeReport(r)
}

func (s *simulation) relink(n *simNode) {
	var best *simNode
	for _, addr := range n.m.parentCandidates(n.addr) {
		if other := s.at[addr]; other != nil && !other.dead && !n.dead {
			best = other
			break
		}
	}
	if n.link != nil && n.link.upper == best {
		return
	} else if n.link != nil {
		delete(n.link.upper.children, &n.link.down)
	}
	n.link, n.parent = nil, nil
	if best != nil {
		n.link = &simLink{lower: n, upper: best}
		n.parent, best.children[&n.link.down] = &n.link.up, struct{}{}
	}
}

func (s *simulation) send(from, to *simNode, there, here *peer) {
	if msg := from.nextMessage(there, from.id, from.addr); !msg.isEmpty() {
		text, err := json.Marshal(&msg)
		s.must(err)
		s.messages, s.bytes = s.messages+1, s.bytes+len(text)+1
		s.must(to.handleMessage(here, &msg))
	}
}

// propagate exchanges state updates until there are none.
func (s *simulation) propagate() {
	for before := -1; before != s.messages; {
		before = s.messages
		for _, n := range s.nodes {
			n.updateLiveness(s.now, simDownTimeout)
			if n.link != nil {
				s.send(n, n.link.upper, &n.link.up, &n.link.down)
			}
		}
		for _, n := range s.nodes {
			if n.link != nil {
				s.send(n.link.upper, n, &n.link.down, &n.link.up)
			}
		}
	}
}

func (s *simulation) reconnect() {
	for before := -1; before != s.messages; {
		before = s.messages
		for _, n := range s.nodes {
			if n.link == nil && !n.dead {
				s.pollUnlinked(n)
			}
			s.relink(n)
		}
		s.propagate()
	}
}

func (s *simulation) pollUnlinked(n *simNode) {
	for _, addr := range n.unlinkedNodes(n.addr) {
		if other := s.at[addr]; !other.dead {
			n.mergeMetadata(other.m, nil)
		}
	}
}

// leader returns the first voter that is up, if a majority is.
func (s *simulation) leader() *simNode {
	latest := slices.MaxFunc(s.nodes, func(a, b *simNode) int { return int(a.m.Version) - int(b.m.Version) }).m
	up := slices.DeleteFunc(slices.Clone(latest.Voters), func(k Voter) bool { return s.at[k.Addr].dead })
	if len(up) <= len(latest.Voters)/2 {
		return nil
	}
	return s.at[up[0].Addr]
}

func (s *simulation) commit(c *change) {
	n := s.leader()
	next, err := n.m.apply(c)
	s.must(err)
	n.mergeMetadata(next, c)
	s.start(next, c.Add)
	if c.AddVoter != nil || c.RemoveVoter != 0 || len(c.Add) > 0 {
		s.reconnect()
	}
	s.propagate()
}

func (s *simulation) request(r Request) {
	c, err := s.leader().m.plan(&r)
	s.must(err)
	s.commit(c)
}

// finishMigrations has each source finish its migration, after one progress report.
func (s *simulation) finishMigrations() {
	for _, step := range []Phase{migration.Copying, Done} {
		for _, n := range s.nodes {
			m := find(n.m.Migrations, func(m *Migration) bool { return m.From == n.shard && m.Epoch != 0 })
			if m != nil && !n.dead && len(n.localLiveness.Shards) > 0 {
				r := *n.reports[n.shard]
				r.Serial, r.MigrationEpoch, r.Progress = r.Serial+1, m.Epoch, Progress{step, 1e4, 1e4}
				n.mergeReport(&r)
			}
		}
		s.propagate()
	}
}

// converge runs until the metadata leader has nothing to do, and counts its changes.
func (s *simulation) converge() (changes int) {
	s.reconnect()
	s.now = s.now.Add(simDownTimeout + 1)
	for s.propagate(); s.leader() != nil; changes++ {
		if changes > 2*MaxShards {
			s.Fatal("the metadata never converges")
		}
		s.finishMigrations()
		n := s.leader()
		c := n.changeFromReports()
		if c.isEmpty() {
			appoint, dismiss := n.nextVoterChange(func(Voter) bool { return true }, func(k Voter) bool { return s.at[k.Addr].dead })
			s.lastVoterID++
			if appoint != nil {
				appoint.ID, c.AddVoter = s.lastVoterID, appoint
			} else if dismiss != nil {
				c.RemoveVoter = dismiss.ID
			} else {
				break
			}
		}
		s.commit(c)
	}
	return changes
}

// kill stops a node, and has its shard choose a primary if any member is left.
func (s *simulation) kill(n *simNode) {
	n.dead = true
	s.reelect(n)
}

func (s *simulation) reelect(peerNode *simNode) {
	for _, addr := range peerNode.m.Shard(peerNode.shard).Nodes {
		if !s.at[addr].dead {
			s.elect(s.at[addr])
			break
		}
	}
	s.reconnect()
}

// expectAgreement checks that every live node has the same metadata, and knows every primary.
func (s *simulation) expectAgreement() {
	s.Helper()
	live := slices.DeleteFunc(slices.Clone(s.nodes), func(n *simNode) bool { return n.dead || n.m.Shard(n.shard) == nil })
	for _, n := range live {
		if n.m.Version != live[0].m.Version {
			s.Fatalf("%s has version %d, and %s has %d", n.addr, n.m.Version, live[0].addr, live[0].m.Version)
		}
		for _, primary := range live {
			if r := n.reports[primary.shard]; len(primary.localLiveness.Shards) > 0 && (r == nil || r.Primary().Addr != primary.addr || n.isDown(primary.shard)) {
				s.Fatalf("%s does not know that %s is a primary", n.addr, primary.addr)
			}
		}
	}
}

// grow adds a shard, which gets an even share from each of the others.
func (s *simulation) grow() {
	m := s.leader().m
	r := Request{Add: [][]string{simAddresses(len(s.nodes) / 3)}}
	for _, from := range m.Shards {
		if slots := m.SlotsOf(from.ID); len(slots) > 0 {
			share := min(slots[0].Len(), max(1, CountSlots(slots)/(len(m.Shards)+1)))
			r.Migrations = append(r.Migrations, Migration{From: from.ID, To: r.Add[0][0], Slots: []Range{{First: slots[0].First, Last: slots[0].First + share - 1}}})
		}
	}
	s.request(r)
}

func (s *simulation) measure(event func()) (messages, bytes int) {
	s.messages, s.bytes = 0, 0
	event()
	s.expectAgreement()
	return s.messages, s.bytes
}

func TestControlTrafficGrowsWithTheNodes(t *testing.T) {
	table := "\n| Shards | Nodes | Metadata | Idle, messages/s | A failover | The first voter fails | Adding a shard | Its metadata changes |\n"
	for _, shards := range slices.Compact([]int{3, min(10, *simulatedShards), min(50, *simulatedShards), min(100, *simulatedShards), *simulatedShards}) {
		s, nodes := newSimulation(t, shards), 3*shards
		whole, _ := json.Marshal(s.leader().m)
		links := len(slices.DeleteFunc(slices.Clone(s.nodes), func(n *simNode) bool { return n.link == nil }))
		if idle, _ := s.measure(func() { s.now = s.now.Add(time.Hour); s.converge() }); idle != 0 || links != nodes-1 {
			t.Errorf("%d idle nodes have %d links, which carry %d messages beside the empty ones", nodes, links, idle)
		}
		messages, failover := s.measure(func() { s.elect(s.nodes[nodes-1]); s.propagate() })
		if messages > nodes+1 || failover > 1000*nodes {
			t.Errorf("a failover among %d nodes takes %d messages of %d bytes in all", nodes, messages, failover)
		}
		changes := 0
		_, growth := s.measure(func() { s.grow(); changes = 1 + s.converge() })
		if changes > shards/maxInboundMigrations+8 || growth > 2000*shards*(nodes+3) {
			t.Errorf("adding a shard to %d takes %d changes and %d bytes", shards, changes, growth)
		}
		_, loss := s.measure(func() { s.kill(s.leader()) })
		table += fmt.Sprintf("| %d | %d | %d KB | %d | %d KB | %d KB | %d KB | %d |\n",
			shards, nodes, len(whole)/1000, 4*links, failover/1000, loss/1000, growth/1000, changes)
	}
	t.Log(table)
}

func TestStateUpdatesReachEveryNodeUnderFailures(t *testing.T) {
	for seed := range uint64(20) {
		s, random := newSimulation(t, 4), rand.New(rand.NewPCG(seed, 0))
		for range 40 {
			switch n := s.nodes[random.IntN(len(s.nodes))]; {
			case n.dead:
				n.dead = false
				s.reelect(n)
			case random.IntN(12) == 0 && s.leader() != nil && len(s.leader().m.Migrations) == 0:
				s.grow()
			default:
				s.kill(n)
			}
			s.converge()
			s.expectAgreement()
		}
	}
}

func TestAShardIsDownOnlyAfterTheTimeout(t *testing.T) {
	s := newSimulation(t, 3)
	for _, n := range s.nodes[6:] {
		s.kill(n)
	}
	for _, expected := range []bool{false, true} {
		if got := s.nodes[4].isDown(s.nodes[6].shard); got != expected {
			t.Errorf("down is %v at %v", got, s.now)
		}
		s.now = s.now.Add(simDownTimeout + 1)
		s.propagate()
	}
	// The failed nodes had no liveness reports of the others, and must not spread that.
	s.nodes[8].dead = false
	s.reelect(s.nodes[8])
	s.expectAgreement()
}

func TestVotersAreSpreadAndFollowTheShards(t *testing.T) {
	spread := func(s *simulation) (voters, shards int) {
		m, used := s.leader().m, map[string]bool{}
		for _, k := range m.Voters {
			used[m.ShardAt(k.Addr).ID] = true
		}
		return len(m.Voters), len(used)
	}
	s := newSimulation(t, 1)
	for _, expected := range [][2]int{{3, 1}, {3, 2}, {5, 3}, {5, 4}, {5, 5}} {
		if voters, shards := spread(s); [2]int{voters, shards} != expected {
			t.Errorf("%d voters are in %d shards, expected %v", voters, shards, expected)
		}
		s.grow()
		s.converge()
	}
	for m := s.leader().m; len(m.Shards) > 1; m = s.leader().m {
		first := m.Shards[0].ID
		s.request(Request{Migrations: []Migration{{From: first, To: m.Shards[1].ID, Slots: m.SlotsOf(first)}}, Remove: []string{first}})
		s.converge()
		if s.leader().m.Shard(first) != nil {
			t.Fatalf("the first of %d shards has stayed", len(m.Shards))
		}
	}
	if voters, _ := spread(s); voters != 3 {
		t.Errorf("the last shard has %d voters", voters)
	}
}

func FuzzMessage(f *testing.F) {
	s := newSimulation(&testing.T{}, 2)
	s.grow()
	n, p := s.leader(), &peer{reportVersions: map[string]ReportVersion{}}
	for _, version := range []uint64{0, n.m.Version - 2} {
		p.version = version
		text, _ := json.Marshal(n.nextMessage(p, n.id, n.addr))
		f.Add(text)
	}
	f.Add(fmt.Appendf(nil, `{"hello":{},"changes":[{"version":%d,"finish":[1,5],"abort":[4],"cancel":true,"drop":["x"]}]}`, n.m.Version+1))
	f.Fuzz(func(t *testing.T, text []byte) {
		k, msg := newClusterState(), new(message)
		k.m = n.m
		if json.Unmarshal(text, msg) != nil {
			return
		}
		_ = k.handleMessage(&peer{}, msg)
		if err := k.m.validate(); err != nil {
			t.Fatal(err)
		}
		k.updateLiveness(s.now, simDownTimeout)
		k.owners("", nil)
		k.nextVoterChange(func(Voter) bool { return true }, func(Voter) bool { return false })
		_, _ = k.m.apply(k.changeFromReports())
	})
}

func FuzzRequest(f *testing.F) {
	m := newSimulation(&testing.T{}, 2).leader().m
	f.Add(`{"add":[["a:1"]],"moves":[{"from":"10.0.0.0:6379","to":"a:1","slots":[{"first":0,"last":8191}]}],"remove":["10.0.0.1:6379"]}`)
	f.Add(`{"cancel":true,"refound":{"shard":"10.0.0.0:6379","nodes":["b:1"]}}`)
	f.Add(`{"create":[["a:1","a:2","a:3"]]}`)
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseRequest([]byte(text))
		if err != nil {
			return
		}
		if c, err := m.plan(r); err == nil {
			if _, err := m.apply(c); err != nil {
				t.Fatalf("what was planned cannot be applied: %v", err)
			}
		}
	})
}
