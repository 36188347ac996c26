package raft

// The simulation runs real cores, disks and journals on simulated file systems,
// under a network that loses, delays, repeats and reorders. A machine's memory is
// the list of values that it has been given.

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

var seeds = flag.Uint64("seeds", 8, "how many seeds the simulation runs")

const (
	simDir      = "/data"
	simSnapshot = "/data/snapshot"
	simTicks    = 1200
)

var (
	simLimits   = limits{message: 600, inFlight: 4000, minLargeEntry: 12, cache: 1000, retained: 3000}
	simGroup    = journal.ID{1}
	errPowerCut = errors.New("the power is cut")
)

// machineSnapshot is a machine's snapshot.
type machineSnapshot struct {
	Base   SnapshotMetadata
	Values []string
}

type simNode struct {
	id   uint64
	fs   *vfs.Mem
	core *core // nil while it is down
	disk *disk

	values      []string
	applied     uint64
	leaderState *leaderState
	held        []heldReply
	released    uint64
	incoming    *machineSnapshot
	pausedTicks int // ticks for which it does nothing, as under SIGSTOP
	slowDisk    int // ticks for which its writes wait
}

// heldReply shows a memory's first valueCount values, and was made when acknowledgedCount
// were acknowledged.
type heldReply struct{ valueCount, acknowledgedCount int }

type packet struct {
	due             int
	from            uint64
	bytes           []byte
	machineSnapshot *machineSnapshot
}

type simulation struct {
	*testing.T
	rng            *rand.Rand
	now            int
	nodes          []*simNode
	network        []packet
	blocked        map[[2]uint64]bool
	faultsDisabled bool
	lastID         uint64
	size           int

	committed         []string          // every memory of committed values is a prefix of this
	acknowledgedCount int               // how many of those a client has been shown
	leaders           map[uint64]uint64 // by term
	count             map[string]int
}

func TestSimulatedGroupsLoseNothingAndReadNothingStale(t *testing.T) {
	total := map[string]int{}
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			cryptotest.SetGlobalRandom(t, seed) // Raft draws its timeouts from there.
			s := &simulation{T: t, rng: rand.New(rand.NewPCG(seed, 1)), leaders: map[uint64]uint64{}, count: total}
			s.bootstrap(3 + 2*int(seed%2))
			for range simTicks {
				s.injectFaults()
				s.tick()
			}
			s.checkRecovery()
		})
	}
	t.Log(total)
	for _, event := range []string{"write", "read", "primary", "rebuild", "install", "power cut", "wipe", "read back", "truncation", "large entry"} {
		if total[event] == 0 && total["primary"] > 30 {
			t.Errorf("no seed had a %s", event)
		}
	}
}

func (s *simulation) must(err error) {
	if err != nil {
		s.Helper()
		s.Fatalf("tick %d: %v", s.now, err)
	}
}

func (s *simulation) randomEvent(oneIn int) bool { return !s.faultsDisabled && s.rng.IntN(oneIn) == 0 }

func (s *simulation) bootstrap(size int) {
	membership := Membership{Version: 1, Forming: true}
	for id := range uint64(size) {
		membership.Members = append(membership.Members, Member{ID: id + 1, Addr: fmt.Sprint(id), Learner: id > 0})
		s.nodes = append(s.nodes, &simNode{id: id + 1, fs: vfs.NewMem()})
	}
	s.lastID, s.size, s.committed, s.acknowledgedCount = uint64(size), size, []string{"seed"}, 1
	for i, n := range s.nodes {
		var base SnapshotMetadata
		s.must(vfs.MkdirAll(n.fs, simDir))
		if i == 0 {
			base = SnapshotMetadata{Index: 1, Term: 1, Membership: membership}
			s.must(n.save(machineSnapshot{base, s.committed}))
		}
		s.must(InitMember(n.fs, simDir, Identity{Group: simGroup, ID: n.id}, base))
		s.start(n)
	}
	s.Cleanup(func() {
		for _, n := range s.nodes {
			s.stop(n, false)
		}
	})
}

func (n *simNode) save(im machineSnapshot) error {
	text, _ := json.Marshal(im)
	return vfs.WriteFile(n.fs, simSnapshot, text)
}

func (s *simulation) load(n *simNode) (im machineSnapshot) {
	if text, err := vfs.ReadFile(n.fs, simSnapshot); !errors.Is(err, fs.ErrNotExist) {
		s.must(errors.Join(err, json.Unmarshal(text, &im)))
	}
	return im
}

func (s *simulation) restore(n *simNode) {
	im := s.load(n)
	n.values, n.applied = im.Values, im.Base.Index
	s.checkCommitted(n.values)
}

func (s *simulation) start(n *simNode) {
	d, log, err := openDisk(n.fs, simDir, s.load(n).Base, journal.Options{})
	s.must(err)
	n.disk = d
	n.core, err = newCore(n.id, log, simLimits, slog.New(slog.DiscardHandler))
	s.must(err)
	n.core.stallTicks = 5 * electionTicks
	s.restore(n)
}

// stop kills a node's process, with or without the power.
func (s *simulation) stop(n *simNode, powerCut bool) {
	if n.core == nil {
		return
	}
	files := n.fs
	files.SetFault(func(vfs.Op, string) error { return errPowerCut })
	_ = n.disk.journal.Close()
	files.SetFault(nil)
	if powerCut {
		files = files.PowerCut(s.rng.Uint64())
		s.count["power cut"]++
	}
	*n = simNode{id: n.id, fs: files}
}

// checkCommitted checks that values agree with all other committed values.
func (s *simulation) checkCommitted(values []string) {
	common := min(len(values), len(s.committed))
	if !slices.Equal(values[:common], s.committed[:common]) {
		s.Fatalf("tick %d: two histories were committed:\n%v\n%v", s.now, values, s.committed)
	}
	s.committed = append(s.committed, values[common:]...)
}

func (s *simulation) injectFaults() {
	n, other := s.nodes[s.rng.IntN(len(s.nodes))], s.nodes[s.rng.IntN(len(s.nodes))]
	if i := slices.IndexFunc(s.nodes, func(n *simNode) bool { return n.leaderState != nil }); i >= 0 && s.randomEvent(2) {
		n = s.nodes[i]
	}
	switch {
	case s.randomEvent(50):
		s.blocked = nil
	case s.randomEvent(130):
		s.partition(n)
	case s.randomEvent(600):
		for _, n := range s.nodes {
			s.stop(n, true)
		}
	case other.core == nil && s.randomEvent(6):
		s.start(other)
	case n.core == nil:
	case s.randomEvent(200):
		s.stop(n, s.randomEvent(2))
	case s.randomEvent(120):
		n.fs.FailAfter(s.rng.IntN(12)) // The power goes in the middle of something.
	case s.randomEvent(200):
		n.pausedTicks = s.rng.IntN(4 * electionTicks)
	case s.randomEvent(100):
		n.slowDisk = s.rng.IntN(3 * electionTicks)
	case s.randomEvent(150):
		_ = n.core.transferLeadership([]uint64{other.id})
	case s.randomEvent(150):
		s.wipe(n, other)
	}
}

// partition cuts a node off from some others, in one direction or both.
func (s *simulation) partition(n *simNode) {
	s.blocked = map[[2]uint64]bool{}
	directions := 1 + s.rng.IntN(3)
	for _, other := range s.nodes {
		if !s.randomEvent(5) {
			s.blocked[[2]uint64{n.id, other.id}], s.blocked[[2]uint64{other.id, n.id}] = directions&1 != 0, directions&2 != 0
		}
	}
}

// wipe replaces a node by an empty one, if the group is whole and can survive that.
func (s *simulation) wipe(leader, n *simNode) {
	membership := leader.core.membership
	isComplete := len(membership.Members) == s.size && !membership.hasLearner() && !slices.ContainsFunc(s.nodes, func(n *simNode) bool {
		return n.core == nil || n.core.membership.Version != membership.Version || n.core.unwritten > 0 || !membership.Has(n.id)
	})
	if isComplete && n != leader {
		s.stop(n, false)
		s.lastID++
		*n = simNode{id: s.lastID, fs: vfs.NewMem()}
		s.must(InitMember(n.fs, simDir, Identity{Group: simGroup, ID: n.id}, SnapshotMetadata{}))
		s.count["wipe"]++
	}
}

func (s *simulation) tick() {
	s.now++
	for _, n := range s.nodes {
		if n.pausedTicks, n.slowDisk = max(n.pausedTicks-1, 0), max(n.slowDisk-1, 0); n.core != nil && n.pausedTicks == 0 {
			n.core.tick()
			s.addWipedNodes(n)
		}
	}
	for range 2 {
		for _, n := range s.nodes {
			if n.core != nil && n.pausedTicks == 0 && s.work(n) != nil {
				s.stop(n, true)
			}
		}
		s.deliver()
	}
}

// addWipedNodes has a leader add the nodes that have restarted empty.
func (s *simulation) addWipedNodes(leader *simNode) {
	for i, n := range s.nodes {
		if old, _ := leader.core.membership.FindByAddr(fmt.Sprint(i)); leader.core.isLeader() && old.ID < n.id {
			_ = leader.core.add(Member{ID: n.id, Addr: old.Addr, Replaces: old.ID})
		}
	}
}

// work does what a Node's goroutines do. An error is the disk's.
func (s *simulation) work(n *simNode) error {
	c := n.core
	s.advance(n)
	if n.leaderState != nil && !s.randomEvent(3) {
		s.serveClient(n)
	}
	if n.slowDisk == 0 && len(c.writes) > 0 && !s.randomEvent(3) {
		writes := c.writes[:1+s.rng.IntN(len(c.writes))]
		c.writes = c.writes[len(writes):]
		if entries := writes[0].GetEntries(); len(entries) > 0 && entries[0].GetIndex() < n.disk.journal.Next() {
			s.count["truncation"]++
		}
		if err := n.disk.write(writes, func() error { s.count["install"]++; return n.save(*n.incoming) }); err != nil {
			return err
		}
		for _, w := range writes {
			c.written(w)
		}
		s.advance(n)
	}
	if !s.randomEvent(4) {
		if err := s.runMachine(n); err != nil {
			return err
		}
	}
	if s.randomEvent(100) {
		if err := s.snapshot(n); err != nil {
			return err
		}
	}
	return s.send(n)
}

func (s *simulation) advance(n *simNode) {
	c := n.core
	c.advance()
	s.must(c.err)
	if c.isLeader() {
		if other, acknowledgedCount := s.leaders[c.term]; acknowledgedCount && other != n.id {
			s.Fatalf("term %d has two leaders", c.term)
		}
		s.leaders[c.term] = n.id
	}
	if h := c.log; h.cachedBytes > simLimits.cache+c.uncommittedBytes() {
		s.Fatalf("tick %d: node %d holds %d bytes of entries", s.now, n.id, h.cachedBytes)
	}
	for ; n.leaderState != nil && n.released < n.leaderState.released; n.released++ {
		reply := n.held[0]
		n.held = n.held[1:]
		if reply.valueCount < reply.acknowledgedCount {
			s.Fatalf("tick %d: node %d showed %d values after a client had seen %d", s.now, n.id, reply.valueCount, reply.acknowledgedCount)
		}
		s.checkCommitted(n.values[:reply.valueCount])
		s.acknowledgedCount = max(s.acknowledgedCount, reply.valueCount)
	}
}

// uncommittedBytes returns the size of the entries that cannot be read back yet.
func (c *core) uncommittedBytes() (cost int64) {
	for _, e := range c.log.cached {
		if e.GetIndex() > c.applicable {
			cost += entrySize(e)
		}
	}
	return cost
}

// serveClient runs a command, even if the leaderState has ended without the machine noticing.
func (s *simulation) serveClient(n *simNode) {
	var value string
	if s.now/40%3 != 0 && s.rng.IntN(2) == 0 { // Some periods have only reads.
		s.count["write"]++
		value = fmt.Sprintf("%d.%d.%d", n.id, s.now, len(n.values)) + strings.Repeat("+", s.rng.IntN(6)) // About half are large.
		n.values = append(n.values, value)
	} else {
		s.count["read"]++
	}
	n.held = append(n.held, heldReply{len(n.values), s.acknowledgedCount})
	head, tail := []byte(value[:len(value)/2]), []byte(value[len(value)/2:])
	segments := []buffer.Segment{{Bytes: head}, {Bytes: tail, Pin: clearingPin(tail)}}
	n.core.append(n.leaderState, segments)
	clear(head)
	s.advance(n)
}

// clearingPin stands for a buffer that is reused as soon as it is unpinned.
type clearingPin []byte

func (p clearingPin) Unpin() { clear(p) }

func (s *simulation) runMachine(n *simNode) error {
	switch entries, present := n.core.unapplied(n.applied); {
	case n.leaderState != nil && !n.leaderState.ended:
	case n.leaderState != nil:
		n.applied = n.leaderState.position
		if n.leaderState.hasUncommittedWrites {
			s.count["rebuild"]++
			s.restore(n)
		}
		n.leaderState, n.held, n.released = nil, nil, 0
		s.checkCommitted(n.values)
	case !present:
		s.restore(n)
	case len(entries) > 0:
		if err := n.disk.fill(entries); err != nil {
			return err
		}
		for _, e := range entries {
			n.applied = e.GetIndex()
			if e.GetType() == pb.EntryNormal && len(e.GetData()) > 0 {
				n.values = append(n.values, string(e.GetData()))
			}
		}
		s.checkCommitted(n.values)
	case n.core.canBecomePrimary(n.applied):
		s.count["primary"]++
		n.leaderState = n.core.beginLeading()
	}
	return nil
}

func (s *simulation) snapshot(n *simNode) error {
	index := n.applied
	if n.leaderState != nil {
		index = n.core.log.last()
	}
	base, valid := n.core.snapshotMetadataAt(index)
	if !valid || index == 0 || n.leaderState != nil && n.leaderState.ended || !n.core.canPublish(base) {
		return nil
	}
	s.checkCommitted(n.values)
	if err := n.save(machineSnapshot{base, n.values}); err != nil {
		return err
	}
	n.disk.journal.Rotate()
	dropped := n.core.compact(base)
	var kept int64
	for _, cost := range n.core.log.sizes[:base.Index-dropped] {
		kept += int64(cost)
	}
	if kept > simLimits.retained {
		s.Fatalf("tick %d: %d bytes of log are kept for followers", s.now, kept)
	}
	return errors.Join(n.disk.journal.Compact(dropped), n.disk.journal.Err())
}

func (s *simulation) send(n *simNode) error {
	outbox := n.core.outbox
	n.core.outbox = nil
	for _, m := range outbox {
		p := packet{due: s.now, from: n.id}
		if slices.ContainsFunc(m.GetEntries(), isStub) {
			s.count["read back"]++
		}
		large, err := n.disk.fillMessage(m)
		if err != nil {
			continue
		} else if large != nil {
			s.count["large entry"]++
		}
		if m.GetType() == pb.MsgSnap {
			p.machineSnapshot = new(s.load(n))
			m.Snapshot = p.machineSnapshot.Base.toRaftSnapshot()
			if !p.machineSnapshot.Base.Membership.Has(m.GetTo()) {
				n.core.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFailure)
				if err := s.snapshot(n); err != nil {
					return err
				}
				continue
			}
			n.core.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
		}
		frame, err := writeFrame(nil, nil, m, large)
		s.must(err)
		p.bytes = frame[8:]
		for again := !s.randomEvent(20); again; again = s.randomEvent(30) {
			if s.randomEvent(15) {
				p.due += s.rng.IntN(2 * electionTicks)
			}
			s.network = append(s.network, p)
		}
	}
	return nil
}

func (s *simulation) deliver() {
	s.rng.Shuffle(len(s.network), func(i, j int) { s.network[i], s.network[j] = s.network[j], s.network[i] })
	s.network = slices.DeleteFunc(s.network, func(p packet) bool {
		if p.due > s.now {
			return false
		}
		m, err := decode(p.bytes)
		s.must(err)
		for _, n := range s.nodes {
			switch {
			case n.id != m.GetTo() || n.core == nil || s.blocked[[2]uint64{p.from, n.id}]:
			case n.pausedTicks > 0:
				return false
			case p.machineSnapshot == nil || !n.core.installing():
				if p.machineSnapshot != nil {
					n.incoming = p.machineSnapshot
				}
				n.core.step(m)
				s.advance(n)
			}
		}
		return true
	})
}

// checkRecovery ends the faults, after which the group must regain all members and serve.
func (s *simulation) checkRecovery() {
	s.faultsDisabled, s.blocked = true, nil
	before := s.acknowledgedCount
	for range 100 * electionTicks {
		for _, n := range s.nodes {
			n.fs.SetFault(nil)
			if n.core == nil {
				s.start(n)
			}
		}
		s.tick()
		if s.acknowledgedCount > before && !slices.ContainsFunc(s.nodes, func(n *simNode) bool {
			return n.core == nil || len(n.values) <= before || len(n.core.membership.Members) != s.size || n.core.membership.hasLearner() || !n.core.membership.Has(n.id)
		}) {
			return
		}
	}
	for _, n := range s.nodes {
		s.Logf("node %d: %d values, %+v, %+v", n.id, len(n.values), n.core.membership, n.core.raft.Status())
	}
	s.Fatalf("the group did not recover; terms %v", slices.Sorted(maps.Keys(s.leaders)))
}
