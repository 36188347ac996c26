package metadata

// State propagation, with no I/O or lock. The nodes form a tree: each links to the first reachable node
// that precedes it in the metadata, voters first. Normally all link to the first voter. Nothing depends on
// a unique root or on a majority. A node may be a root only because its metadata is stale, so a root polls
// the nodes that have no link to it.
//
// Two kinds of update travel both ways over every link, once each: metadata versions, as changes unless
// the peer is far behind, and each shard's latest report. A node accepts an update only if it is newer
// than what it has.
//
// Liveness is separate. A node reports upwards which shards have a live primary in its subtree, and a root
// reports downwards which shards have none. So a node that was partitioned spreads no false suspicion.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/config"
)

// maxRecentChanges is how far behind a peer may be and still get changes instead of the whole metadata.
const maxRecentChanges = 256

// clusterState is what a node knows of its cluster.
type clusterState struct {
	m       *Metadata
	changes []*change // the last of them led to m
	reports map[string]*Report
	// updateCount counts the metadata versions and reports accepted.
	updateCount uint64

	parent   *peer
	children map[*peer]struct{}
	// localLiveness is this node's own report, and clusterLiveness the root's.
	localLiveness, clusterLiveness liveness
	lastAlive                      map[string]time.Time
}

// liveness is a liveness report. Shards lists, upwards, those with a primary, and downwards those without.
type liveness struct {
	Shards []string `json:"shards,omitempty"`
	// Leader is the address of the metadata leader, in Term.
	Leader string `json:"leader,omitempty"`
	Term   uint64 `json:"term,omitempty"`
	// ConvergedVersion is a metadata version at which the voters needed no change.
	ConvergedVersion uint64 `json:"seated,omitempty"`
}

// peer is what the other end of a link is known to have.
type peer struct {
	helloSent                      bool
	node, addr                     string
	version                        uint64
	reportVersions                 map[string]ReportVersion // nil until its hello has arrived
	receivedLiveness, sentLiveness liveness
	updateCount                    uint64 // when it was last sent updates
}

// message is a line of JSON on a link. An empty one only keeps the link alive.
type message struct {
	Hello    *hello    `json:"hello,omitempty"`
	Metadata *Metadata `json:"map,omitempty"`
	Changes  []*change `json:"changes,omitempty"`
	Reports  []*Report `json:"reports,omitempty"`
	Liveness *liveness `json:"pulse,omitempty"`
}

// hello is the first message on a link, with the sender's versions.
type hello struct {
	Node           string                   `json:"node"`
	Addr           string                   `json:"address"`
	Version        uint64                   `json:"version"`
	ReportVersions map[string]ReportVersion `json:"stamps"`
}

func (m *message) isEmpty() bool {
	return m.Hello == nil && m.Metadata == nil && len(m.Changes)+len(m.Reports) == 0 && m.Liveness == nil
}

func (s ReportVersion) isAfter(other ReportVersion) bool {
	return cmp.Or(cmp.Compare(s.BootstrapEpoch, other.BootstrapEpoch), cmp.Compare(s.Term, other.Term), cmp.Compare(s.Serial, other.Serial)) > 0
}

func newClusterState() clusterState {
	return clusterState{reports: map[string]*Report{}, children: map[*peer]struct{}{}, lastAlive: map[string]time.Time{}}
}

// parentCandidates returns the nodes that the one at self may link to, in order of preference.
func (m *Metadata) parentCandidates(self string) (addrs []string) {
	for _, k := range m.Voters {
		addrs = append(addrs, k.Addr)
	}
	voters := len(addrs)
	for _, s := range m.Shards {
		for _, addr := range s.Nodes {
			if !slices.Contains(addrs[:voters], addr) {
				addrs = append(addrs, addr)
			}
		}
	}
	if i := slices.Index(addrs, self); i >= 0 {
		return addrs[:i]
	}
	return addrs
}

// unlinkedNodes returns the nodes that have no link to the one at self.
func (k *clusterState) unlinkedNodes(self string) []string {
	linked := map[string]bool{self: true}
	for p := range k.children {
		linked[p.addr] = true
	}
	return slices.DeleteFunc(k.m.parentCandidates(""), func(addr string) bool { return linked[addr] })
}

// mergeMetadata accepts validated metadata if it is newer. by is the change that produced it, or nil.
func (k *clusterState) mergeMetadata(m *Metadata, by *change) {
	if k.m != nil && m.Version <= k.m.Version {
		return
	}
	if by == nil || k.m == nil || m.Version != k.m.Version+1 {
		k.changes = nil
	}
	if by != nil {
		k.changes = append(k.changes[max(0, len(k.changes)+1-maxRecentChanges):], by)
	}
	k.m, k.updateCount = m, k.updateCount+1
	if by == nil || len(by.Drop) > 0 {
		for id := range k.reports {
			if m.Shard(id) == nil {
				delete(k.reports, id)
				delete(k.lastAlive, id)
			}
		}
	}
}

// mergePeerMetadata validates and merges metadata from another node.
func (k *clusterState) mergePeerMetadata(m *Metadata) error {
	if err := m.validate(); err != nil || m.Cluster != k.m.Cluster {
		return cmp.Or(err, errors.New("the metadata belongs to another cluster"))
	}
	k.mergeMetadata(m, nil)
	return nil
}

func (k *clusterState) mergeReport(r *Report) {
	if old := k.reports[r.Shard]; (old == nil || r.isAfter(old.ReportVersion)) && k.m.Shard(r.Shard) != nil {
		k.reports[r.Shard], k.updateCount = r, k.updateCount+1
	}
}

// handleMessage merges a message from a link. After an error the link must be closed.
func (k *clusterState) handleMessage(from *peer, msg *message) error {
	if h := msg.Hello; h != nil {
		from.node, from.addr, from.version, from.reportVersions = h.Node, h.Addr, h.Version, h.ReportVersions
		if h.ReportVersions == nil {
			from.reportVersions = map[string]ReportVersion{}
		}
	}
	if from.reportVersions == nil || slices.Contains(msg.Changes, nil) || slices.Contains(msg.Reports, nil) {
		return errors.New("a message is incomplete")
	}
	if m := msg.Metadata; m != nil {
		if err := k.mergePeerMetadata(m); err != nil {
			return err
		}
		from.version = max(from.version, m.Version)
	}
	for _, c := range msg.Changes {
		if c.Version > k.m.Version {
			next, err := k.m.apply(c)
			if err != nil {
				return err
			}
			k.mergeMetadata(next, c)
		}
		from.version = max(from.version, c.Version)
	}
	for _, r := range msg.Reports {
		if err := r.validate(); err != nil {
			return err
		}
		k.mergeReport(r)
		if r.isAfter(from.reportVersions[r.Shard]) {
			from.reportVersions[r.Shard] = r.ReportVersion
		}
	}
	if msg.Liveness != nil {
		from.receivedLiveness = *msg.Liveness
	}
	return nil
}

// validate rejects a report that would corrupt the replies built from it.
func (r *Report) validate() error {
	for _, m := range r.Members {
		if !isID(m.ID) || config.CheckAddress(m.Addr) != nil || config.CheckAddress("["+m.IP+m.Hostname+"x]:1") != nil {
			return fmt.Errorf("the report of shard %.40q has a malformed member", r.Shard)
		}
	}
	if r.Primary() == nil {
		return fmt.Errorf("the report of shard %.40q has no primary", r.Shard)
	}
	return nil
}

// nextMessage returns what a peer lacks, and records it as sent.
func (k *clusterState) nextMessage(to *peer, node, addr string) (msg message) {
	if !to.helloSent {
		to.helloSent, msg.Hello = true, &hello{Node: node, Addr: addr, Version: k.m.Version, ReportVersions: map[string]ReportVersion{}}
		for id, r := range k.reports {
			msg.Hello.ReportVersions[id] = r.ReportVersion
		}
	}
	if to.reportVersions == nil {
		return msg
	}
	if to.version < k.m.Version {
		if missingCount := k.m.Version - to.version; missingCount <= uint64(len(k.changes)) {
			msg.Changes = k.changes[len(k.changes)-int(missingCount):]
		} else {
			msg.Metadata = k.m
		}
		to.version = k.m.Version
	}
	if to.updateCount != k.updateCount {
		for id, r := range k.reports {
			if r.isAfter(to.reportVersions[id]) {
				msg.Reports, to.reportVersions[id] = append(msg.Reports, r), r.ReportVersion
			}
		}
		to.updateCount = k.updateCount
	}
	now := k.clusterLiveness
	if to == k.parent {
		now = k.subtreeLiveness()
	}
	if !now.equal(to.sentLiveness) {
		to.sentLiveness, msg.Liveness = now, &now
	}
	return msg
}

func (p liveness) equal(other liveness) bool {
	return p.Leader == other.Leader && p.Term == other.Term && p.ConvergedVersion == other.ConvergedVersion && slices.Equal(p.Shards, other.Shards)
}

// subtreeLiveness merges the reports of this node and its children.
func (k *clusterState) subtreeLiveness() liveness {
	all := k.localLiveness
	all.Shards = slices.Clone(all.Shards)
	for p := range k.children {
		all.Shards = append(all.Shards, p.receivedLiveness.Shards...)
		if p.receivedLiveness.Term > all.Term {
			all.Leader, all.Term, all.ConvergedVersion = p.receivedLiveness.Leader, p.receivedLiveness.Term, p.receivedLiveness.ConvergedVersion
		}
	}
	slices.Sort(all.Shards)
	all.Shards = slices.Compact(all.Shards)
	return all
}

// updateLiveness updates clusterLiveness. A shard is down after timeout without a primary.
func (k *clusterState) updateLiveness(now time.Time, timeout time.Duration) {
	if k.parent != nil {
		if k.parent.reportVersions != nil {
			k.clusterLiveness = k.parent.receivedLiveness
		}
		clear(k.lastAlive)
		return
	}
	alive, before := k.subtreeLiveness(), k.clusterLiveness.Shards
	k.clusterLiveness = liveness{Leader: alive.Leader, Term: alive.Term, ConvergedVersion: alive.ConvergedVersion}
	for _, s := range k.m.Shards {
		last, watched := k.lastAlive[s.ID]
		if _, lastAlive := slices.BinarySearch(alive.Shards, s.ID); lastAlive || !watched && !slices.Contains(before, s.ID) {
			k.lastAlive[s.ID] = now
		} else if now.Sub(last) > timeout {
			k.clusterLiveness.Shards = append(k.clusterLiveness.Shards, s.ID)
		}
	}
}

// currentReport returns a shard's report, or nil if it has made none since its bootstrap.
func (k *clusterState) currentReport(s *Shard) *Report {
	if r := k.reports[s.ID]; r != nil && r.BootstrapEpoch == s.BootstrapEpoch {
		return r
	}
	return nil
}

func (k *clusterState) isDown(shard string) bool {
	return slices.Contains(k.clusterLiveness.Shards, shard)
}
