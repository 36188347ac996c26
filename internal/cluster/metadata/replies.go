package metadata

// The subcommands of Redis's CLUSTER that need the metadata. A node's port is reported as its bus port,
// and offsets are entry indexes.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// ClusterSubcommands returns handlers by subcommand. dropCount counts dropped published messages.
func (n *Node) ClusterSubcommands(dropCount func() int64) map[string]func(*engine.Call) error {
	replies := map[string]func(*engine.Call) error{}
	for name, reply := range map[string]func(*view, *engine.Call) error{
		"slots": (*view).slots, "shards": (*view).shards, "nodes": (*view).nodes,
		"replicas": (*view).replicas, "slaves": (*view).replicas, "count-failure-reports": (*view).failureReports,
		"myid":      func(v *view, c *engine.Call) error { c.Reply.String(v.Node); return nil },
		"myshardid": func(v *view, c *engine.Call) error { c.Reply.String(cmp.Or(v.Shard, v.Node)); return nil },
		"info":      func(v *view, c *engine.Call) error { return n.info(v, c, dropCount()) },
		"links":     n.listLinks, "failover": n.failover, "saveconfig": n.saveConfig,
	} {
		replies[name] = func(c *engine.Call) error {
			if !n.started.Load() {
				return command.ErrLoading
			}
			return reply(n.view.Load(), c)
		}
	}
	return replies
}

// shardListing is a shard as clients see it.
type shardListing struct {
	id      string
	epoch   uint64
	slots   []Range
	down    bool
	members []Member // the primary first
}

func (l *shardListing) isFailed(m *Member) bool { return m.Role == Down || l.down }

// listShards returns the shards that have reported. A node that is in none of them is shown as a shard of
// its own, with no slots.
func (v *view) listShards(c *engine.Call) (all []*shardListing) {
	slots, _ := v.ranges()
	found := false
	for i := 0; v.m != nil && i < len(v.m.Shards); i++ {
		s := &v.m.Shards[i]
		if r := v.reports[s.ID]; r != nil {
			l := &shardListing{id: s.ID, epoch: s.Epoch, slots: slots[s.ID], down: v.isDown(s.ID), members: []Member{*r.Primary()}}
			for _, m := range r.Members {
				found = found || m.ID == v.Node
				if m.ID != l.members[0].ID {
					l.members = append(l.members, m)
				}
			}
			all = append(all, l)
		}
	}
	if !found {
		own := Member{NodeInfo: ownNodeInfo(c.Config(), v.identity), Addr: v.Addr, Role: Primary}
		all = append(all, &shardListing{id: v.Node, members: []Member{own}})
	}
	return all
}

func (v *view) slots(c *engine.Call) error {
	byID := map[string]*shardListing{}
	for _, l := range v.listShards(c) {
		l.members = append(l.members[:1], slices.DeleteFunc(l.members[1:], func(m Member) bool { return m.Role != Follower || l.down })...)
		byID[l.id] = l
	}
	_, runs := v.ranges()
	runs = slices.DeleteFunc(runs, func(s Span) bool { return byID[s.Shard] == nil })
	w := c.Reply
	w.Array(len(runs))
	for _, run := range runs {
		members := byID[run.Shard].members
		w.Array(2 + len(members))
		w.Int(run.First)
		w.Int(run.Last)
		for i := range members {
			writeEndpoint(c, &members[i])
		}
	}
	return nil
}

func writeEndpoint(c *engine.Call, m *Member) {
	w, kind := c.Reply, c.Config().Cluster.Endpoint
	w.Array(4)
	if kind == "unknown-endpoint" {
		w.Null()
	} else {
		w.String(m.endpoint(c.Config()))
	}
	w.Int(m.port(c.Client.TLS))
	w.String(m.ID)
	var more []any
	if kind != "ip" {
		more = append(more, "ip", m.ip())
	}
	if kind != "hostname" && m.Hostname != "" {
		more = append(more, "hostname", m.Hostname)
	}
	writeFields(w, more...)
}

// writeFields writes a map of strings and integers.
func writeFields(w *resp.Writer, fields ...any) {
	w.Map(len(fields) / 2)
	for _, field := range fields {
		if n, isNumber := field.(int64); isNumber {
			w.Int64(n)
		} else {
			w.String(fmt.Sprint(field))
		}
	}
}

func (v *view) shards(c *engine.Call) error {
	all, w := v.listShards(c), c.Reply
	w.Array(len(all))
	for _, l := range all {
		w.Map(2)
		w.String("slots")
		w.Array(2 * len(l.slots))
		for _, r := range l.slots {
			w.Int(r.First)
			w.Int(r.Last)
		}
		w.String("nodes")
		w.Array(len(l.members))
		for i := range l.members {
			writeFields(w, v.fieldsOf(c, l, i)...)
		}
	}
	return nil
}

func (v *view) fieldsOf(c *engine.Call, l *shardListing, i int) []any {
	m := &l.members[i]
	fields, role, health := []any{"id", m.ID}, "master", "online"
	if m.Port != 0 {
		fields = append(fields, "port", int64(m.Port))
	}
	if m.TLSPort != 0 {
		fields = append(fields, "tls-port", int64(m.TLSPort))
	}
	fields = append(fields, "ip", m.ip(), "endpoint", m.endpoint(c.Config()))
	if m.Hostname != "" {
		fields = append(fields, "hostname", m.Hostname)
	}
	if i > 0 {
		role = "replica"
	}
	if l.isFailed(m) && m.ID != v.Node {
		health = "fail"
	} else if i > 0 && m.Role != Follower {
		health = "loading"
	}
	return append(fields, "role", role, "replication-offset", int64(m.Offset), "health", health)
}

func (v *view) nodes(c *engine.Call) error {
	var text strings.Builder
	for _, l := range v.listShards(c) {
		for i := range l.members {
			text.WriteString(v.nodeLine(c, l, i) + "\n")
		}
	}
	c.Reply.Verbatim("txt", text.String())
	return nil
}

// nodeLine returns a member's line of CLUSTER NODES.
func (v *view) nodeLine(c *engine.Call, l *shardListing, i int) string {
	m := &l.members[i]
	addr := fmt.Sprintf("%s:%d@%d", m.ip(), m.port(c.Client.TLS), m.port(c.Config().Cluster.TLS || c.Config().TLSReplication))
	if m.Hostname != "" {
		addr += "," + m.Hostname
	}
	flags, primary, lastPong, state := "master", "-", c.Now(), "connected"
	if i > 0 {
		flags, primary = "slave", l.members[0].ID
	}
	if m.ID == v.Node {
		flags, lastPong = "myself,"+flags, 0
	} else if l.isFailed(m) {
		flags, lastPong, state = flags+",fail", 0, "disconnected"
	}
	line := fmt.Appendf(nil, "%s %s %s %s 0 %d %d %s", m.ID, addr, flags, primary, lastPong, l.epoch, state)
	for j := 0; i == 0 && j < len(l.slots); j++ {
		line = append(append(line, ' '), l.slots[j].String()...)
	}
	return string(line)
}

// findMember returns the member whose ID is the last argument.
func (v *view) findMember(c *engine.Call) (*shardListing, int, error) {
	for _, l := range v.listShards(c) {
		if i := slices.IndexFunc(l.members, func(m Member) bool { return m.ID == string(c.Args[2]) }); i >= 0 {
			return l, i, nil
		}
	}
	return nil, 0, command.Errorf("ERR Unknown node %.1024s", c.Args[2])
}

func (v *view) replicas(c *engine.Call) error {
	l, i, err := v.findMember(c)
	if err != nil {
		return err
	} else if i > 0 {
		return command.Error("ERR The specified node is not a master")
	}
	c.Reply.Array(len(l.members) - 1)
	for i := 1; i < len(l.members); i++ {
		c.Reply.String(v.nodeLine(c, l, i))
	}
	return nil
}

// failureReports replies 1 or 0: only the root reports failures.
func (v *view) failureReports(c *engine.Call) error {
	l, i, err := v.findMember(c)
	if err == nil {
		c.Reply.Flag(l.isFailed(&l.members[i]))
	}
	return err
}

func (n *Node) info(v *view, c *engine.Call, dropCount int64) error {
	var assigned, failed, nodes, size, migrations int
	var epoch, own uint64
	for _, l := range v.listShards(c) {
		count := CountSlots(l.slots)
		assigned, nodes, size = assigned+count, nodes+len(l.members), size+min(count, 1)
		if l.down {
			failed += count
		}
	}
	state := "ok"
	if v.m != nil {
		epoch = v.m.Epoch
		for _, m := range v.m.Migrations {
			if m.Epoch != 0 && (m.From == v.Shard || m.To == v.Shard) {
				migrations++
			}
		}
	}
	if v.ownShard != nil {
		own = v.ownShard.Epoch
	}
	isBootstrapping := v.m == nil || find(v.m.Shards, func(s *Shard) bool { return !s.Ready && len(v.m.SlotsOf(s.ID)) > 0 }) != nil
	if assigned == failed || c.Config().Cluster.FullCoverage && (isBootstrapping || assigned-failed < Slots) {
		state = "fail"
	}
	text := fmt.Sprintf("cluster_state:%s cluster_slots_assigned:%d cluster_slots_ok:%d cluster_slots_pfail:0 cluster_slots_fail:%d "+
		"cluster_known_nodes:%d cluster_size:%d cluster_current_epoch:%d cluster_my_epoch:%d cluster_stats_messages_sent:%d "+
		"cluster_stats_messages_received:%d total_cluster_links_buffer_limit_exceeded:%d cluster_slot_migration_active_tasks:%d ",
		state, assigned, assigned-failed, failed, nodes, size, epoch, own, n.counts.sent.Load(), n.counts.received.Load(), dropCount, migrations)
	c.Reply.Verbatim("txt", strings.ReplaceAll(text, " ", "\r\n"))
	return nil
}

// listLinks lists the links that carry state updates, for which nothing is ever queued.
func (n *Node) listLinks(_ *view, c *engine.Call) error {
	type row struct {
		direction, node string
		createdAt       time.Time
	}
	var rows []row
	n.withLock(func() {
		for l := range n.links {
			if isID(l.node) {
				rows = append(rows, row{map[bool]string{true: "to", false: "from"}[l.toParent], l.node, l.createdAt})
			}
		}
	})
	slices.SortFunc(rows, func(a, b row) int { return a.createdAt.Compare(b.createdAt) })
	c.Reply.Array(len(rows))
	for _, r := range rows {
		writeFields(c.Reply, "direction", r.direction, "node", r.node, "create-time", r.createdAt.UnixMilli(), "events", "r",
			"send-buffer-allocated", int64(0), "send-buffer-used", int64(0))
	}
	return nil
}

// failover transfers leadership whatever the option, since only a majority can choose a primary.
func (n *Node) failover(v *view, c *engine.Call) error {
	switch self := v.local.Self(); {
	case len(c.Args) > 3:
		return c.ErrSubcommand()
	case len(c.Args) == 3 && !c.Is(2, "force") && !c.Is(2, "takeover"):
		return command.ErrSyntax
	case self == nil || self.Role == Primary:
		return command.Error("ERR You should send CLUSTER FAILOVER to a replica")
	}
	if err := n.Group.RequestLeadership(); err != nil {
		return command.Errorf("ERR Cannot take over: %v. A shard elects a primary by itself while most of its members are up", err)
	}
	c.Reply.OK()
	return nil
}

func (n *Node) saveConfig(_ *view, c *engine.Call) error {
	if err := n.save(); err != nil {
		return command.Errorf("ERR error saving the cluster node config: %v", err)
	}
	c.Reply.OK()
	return nil
}
