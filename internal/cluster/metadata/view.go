package metadata

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	"github.com/redstart-db/redstart/internal/cluster/migration"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/replication/group"
	"github.com/redstart-db/redstart/internal/replication/relay"
)

// view is an immutable snapshot of the state that clients see.
type view struct {
	identity
	m        *Metadata
	ownShard *Shard
	local    group.Status
	// owners are the metadata's, plus migrations that it has yet to record.
	owners          []Span
	reports         map[string]*Report
	clusterLiveness liveness
	updateCount     uint64
	localSpans      []migration.Span // by the shard's journal
	// allNodes and shardPeers are the addresses of the other nodes: all, and this shard's.
	allNodes, shardPeers []string
}

// buildView returns a new view, with the lock.
func (n *Node) buildView() *view {
	v := &view{identity: n.identity, m: n.m, local: n.local, clusterLiveness: n.clusterLiveness, updateCount: n.updateCount, localSpans: n.Shard.Spans()}
	if v.m == nil {
		return v
	}
	v.ownShard, v.owners, v.reports = v.m.Shard(v.Shard), n.owners(v.Shard, v.localSpans), make(map[string]*Report, len(v.m.Shards))
	for i, s := range v.m.Shards {
		r := n.currentReport(&v.m.Shards[i])
		// The group knows of this shard's primary sooner than the reports do.
		if s.ID == v.Shard && n.local.Primary() != nil && s.BootstrapEpoch == v.BootstrapEpoch {
			r = n.buildReport()
		}
		if r == nil {
			continue
		}
		v.reports[s.ID] = r
		for _, m := range r.Members {
			if m.Addr == v.Addr || slices.Contains(v.shardPeers, m.Addr) {
				continue
			}
			v.allNodes = append(v.allNodes, m.Addr)
			if s.ID == v.Shard {
				v.shardPeers = append(v.shardPeers, m.Addr)
			}
		}
	}
	slices.Sort(v.allNodes)
	v.allNodes = slices.Compact(v.allNodes)
	return v
}

// isViewCurrent reports whether v still matches the node's local state.
func (n *Node) isViewCurrent(v *view) bool {
	return v.BootstrapEpoch == n.identity.BootstrapEpoch && slices.Equal(v.localSpans, n.Shard.Spans()) && v.local.Name == n.local.Name &&
		slices.EqualFunc(v.local.Members, n.local.Members, func(a, b group.Member) bool { return a.ID == b.ID && a.Role == b.Role && a.Annotation == b.Annotation })
}

// owners returns the slot owners by the metadata, the reports and a shard's own journal.
func (k *clusterState) owners(own string, journal []migration.Span) []Span {
	spans := k.m.Owners
	for _, m := range k.m.Migrations {
		if r := k.reports[m.From]; r != nil && m.Epoch != 0 && r.MigrationEpoch == m.Epoch && r.Progress.Phase == Done {
			spans = assign(spans, m)
		}
	}
	for _, held := range journal {
		claim := Migration{To: held.To, Epoch: held.Epoch}
		if isOwned(held) {
			claim.To = own
		}
		for _, s := range overlapping(spans, held.First, held.Last) {
			if s.Epoch < claim.Epoch && s.Shard != claim.To && k.m.Shard(claim.To) != nil {
				claim.Slots = append(claim.Slots, Range{First: max(s.First, held.First), Last: min(s.Last, held.Last)})
			}
		}
		spans = assign(spans, claim)
	}
	return spans
}

// isStoredAs reports whether saving v would add nothing that a restart needs to other.
func (v *view) isStoredAs(other *view) bool {
	if other == nil || v.m != other.m {
		return false
	}
	for id, r := range v.reports {
		if old := other.reports[id]; old == nil || old.Term != r.Term || !sameMembers(old.Members, r.Members) {
			return false
		}
	}
	return true
}

func (v *view) isDown(shard string) bool {
	return v.reports[shard] == nil || slices.Contains(v.clusterLiveness.Shards, shard) && (shard != v.Shard || v.local.Primary() == nil)
}

// ranges returns the slots by shard, and all in order with adjacent ranges merged.
func (v *view) ranges() (byShard map[string][]Range, runs []Span) {
	byShard = map[string][]Range{}
	for _, s := range v.owners {
		byShard[s.Shard] = appendRange(byShard[s.Shard], s.Range)
		if len(runs) > 0 && runs[len(runs)-1].Shard == s.Shard {
			runs[len(runs)-1].Last = s.Last
		} else {
			runs = append(runs, s)
		}
	}
	return byShard, runs
}

// Status returns this node's view of the cluster. It needs no lock.
func (n *Node) Status() *Status {
	if !n.started.Load() {
		return &Status{WaitReason: "its data is being loaded"}
	}
	v, local := n.view.Load(), n.Group.Status()
	s := &Status{Node: v.Node, Shard: v.Shard, WaitReason: local.WaitReason, HasData: local.HasData, InGroup: local.Self() != nil, Metadata: v.m}
	s.MetadataLeader = v.clusterLiveness.Leader
	if v.m == nil {
		s.WaitReason = "it is in no cluster"
		return s
	}
	for _, held := range n.Shard.Spans() {
		if held.State == migration.Frozen {
			s.FrozenEpoch = held.MigrationEpoch
		} else if held.State == migration.Serving {
			s.ServedSlots = appendRange(s.ServedSlots, Range{First: held.First, Last: held.Last})
		}
	}
	s.Primary, s.VotersConverged = s.InGroup && local.Self().Role == Primary, v.clusterLiveness.ConvergedVersion == v.m.Version
	slots, _ := v.ranges()
	for _, shard := range v.m.Shards {
		status := ShardStatus{Report: Report{Shard: shard.ID}, Slots: slots[shard.ID], Down: v.isDown(shard.ID)}
		if r := v.reports[shard.ID]; r != nil {
			status.Report = *r
		}
		s.Shards = append(s.Shards, status)
	}
	return s
}

// Recipients returns the nodes that receive this node's published messages. It needs no lock.
func (n *Node) Recipients() relay.Recipients {
	v := n.view.Load()
	if v == nil || v.m == nil {
		return relay.Recipients{}
	}
	return relay.Recipients{ClusterID: v.m.Cluster, Self: v.Node, AllNodes: v.allNodes, ShardPeers: v.shardPeers}
}

// ShardID returns the ID of the node's shard, or "". It needs no lock.
func (n *Node) ShardID() string {
	if v := n.view.Load(); v != nil {
		return v.Shard
	}
	return ""
}

// Redirect returns the reply to a request for a slot that this node cannot serve, or nil if the owner is
// not yet known.
func (n *Node) Redirect(cl *engine.Client, slot int) error {
	v := n.view.Load()
	if v == nil || v.m == nil {
		return engine.ErrSlotNotServed
	}
	shard := v.owners[spanIndexOf(v.owners, slot)].Shard
	// A request that has waited for a migration is redirected before the view is updated.
	if held := n.Shard.Spans(); shard == v.Shard {
		i, _ := slices.BinarySearchFunc(held, slot, func(s migration.Span, slot int) int { return cmp.Compare(s.Last, slot) })
		if s := held[i]; s.State == migration.Absent && s.To != "" && s.Epoch > v.owners[spanIndexOf(v.owners, slot)].Epoch {
			shard = s.To
		}
	}
	r := v.reports[shard]
	if r == nil || shard == v.Shard && (v.local.Primary() == nil || v.local.Primary().Self) {
		return nil
	}
	to := r.Primary()
	return command.Errorf("MOVED %d %s:%d", slot, to.endpoint(n.Engine.Config()), to.port(cl.TLS))
}

func ownNodeInfo(c *config.Config, p identity) NodeInfo {
	plain, secure := c.Port, c.TLSPort
	if _, text, err := net.SplitHostPort(p.Addr); err == nil {
		if port, _ := strconv.Atoi(text); c.Cluster.TLS || c.TLSReplication {
			secure = port
		} else {
			plain = port
		}
	}
	announce := &c.Cluster
	return NodeInfo{p.Node, announce.AnnounceIP, announce.AnnounceHostname, cmp.Or(announce.AnnouncePort, plain), cmp.Or(announce.AnnounceTLSPort, secure)}
}

func (m *Member) ip() string {
	host, _, _ := net.SplitHostPort(m.Addr)
	return cmp.Or(m.IP, host)
}

func (m *Member) port(secure bool) int {
	if secure {
		return cmp.Or(m.TLSPort, m.Port)
	}
	return cmp.Or(m.Port, m.TLSPort)
}

func (m *Member) endpoint(c *config.Config) string {
	switch c.Cluster.Endpoint {
	case "hostname":
		return cmp.Or(m.Hostname, "?")
	case "unknown-endpoint":
		return ""
	}
	return m.ip()
}
