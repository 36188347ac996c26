// Package sentinel describes a group in the protocol of Redis Sentinel, so that
// clients find its primary through their ordinary settings.
//
// It only reports. The group decides who is primary, and a client that gets a stale answer receives an
// error from that node, never a lost write.
package sentinel

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/pubsub"
	"github.com/redstart-db/redstart/internal/replication/group"
	"github.com/redstart-db/redstart/internal/replication/replstate"
)

// Sentinel is the state behind one Sentinel port, under its engine's lock.
type Sentinel struct {
	// Failover starts a leadership transfer, or returns why it cannot.
	Failover func() error
	// DownAfter is the time without heartbeats after which the group replaces its primary.
	DownAfter time.Duration

	status group.Status
	// master is the primary or, while there is none, the last one. It is nil until
	// there has been one.
	master *group.Member
}

// Update stores the group's latest status, and publishes the changes on e.
func (s *Sentinel) Update(e *engine.Engine, now group.Status) {
	publish := func(channel, text string) { e.Publish(pubsub.Channels, []byte(channel), []byte(text)) }
	before := *s
	s.status = now
	if now.Primary() != nil {
		s.master = now.Primary()
	} else if s.master != nil {
		last := *cmp.Or(now.MemberAt(s.master.Addr), s.master)
		s.master = &last
	}
	if before.master == nil {
		return
	}
	old, moved := before.master.Client, before.master.Client != s.master.Client
	switch {
	case moved:
		publish("+switch-master", fmt.Sprintf("%s %s %d %s %d", now.Name, old.Host, old.Port, s.master.Client.Host, s.master.Client.Port))
	case before.masterIsUp() != s.masterIsUp():
		publish(downEvent(!s.masterIsUp()), "master "+s.masterDescription())
	}
	for _, m := range s.replicas() {
		description := fmt.Sprintf("slave %s %s %d @ %s", m.Client, m.Client.Host, m.Client.Port, s.masterDescription())
		wasUp, known := true, false
		if i := slices.IndexFunc(before.replicas(), func(was group.Member) bool { return was.Client == m.Client }); i >= 0 && !moved {
			wasUp, known = servesReads(before.replicas()[i]), true
		}
		if !known {
			publish("+slave", description)
		}
		if wasUp != servesReads(m) {
			publish(downEvent(wasUp), description)
		}
	}
}

func downEvent(down bool) string {
	if down {
		return "+sdown"
	}
	return "-sdown"
}

func (s *Sentinel) masterDescription() string {
	return fmt.Sprintf("%s %s %d", s.status.Name, s.master.Client.Host, s.master.Client.Port)
}

func (s *Sentinel) masterIsUp() bool { return s.master.Role == group.Primary }

// servesReads reports whether clients may be sent to a replica for reads.
func servesReads(m group.Member) bool { return m.Role == group.Follower }

func (s *Sentinel) replicas() []group.Member {
	return slices.DeleteFunc(slices.Clone(s.status.Members), func(m group.Member) bool { return m.Addr == s.master.Addr })
}

func (s *Sentinel) otherSentinels() []group.Member {
	return slices.DeleteFunc(slices.Clone(s.status.Members), func(m group.Member) bool { return m.Self || m.Sentinel.Port == 0 })
}

// fields are names and values, alternating.
type fields []any

func (f fields) reply(c *engine.Call) {
	c.Reply.Map(len(f) / 2)
	for _, word := range f {
		c.Reply.String(fmt.Sprint(word))
	}
}

func runID(m group.Member) string { return fmt.Sprintf("%040x", m.ID) }

// instanceFields returns the fields that masters, replicas and sentinels have in common.
func (s *Sentinel) instanceFields(name, kind string, m group.Member, at replstate.Address, up bool) fields {
	flags, idleMillis := []string{kind}, m.IdleTime.Milliseconds()
	if !up {
		flags = []string{"s_down", kind}
	}
	if m.Role == group.Down {
		flags = append(flags, "disconnected")
	}
	return fields{
		"name", name, "ip", at.Host, "port", at.Port, "runid", runID(m), "flags", strings.Join(flags, ","),
		"link-pending-commands", 0, "link-refcount", 1, "last-ping-sent", 0, "last-ok-ping-reply", idleMillis,
		"last-ping-reply", idleMillis, "down-after-milliseconds", s.DownAfter.Milliseconds(),
	}
}

func (s *Sentinel) masterFields() fields {
	m := *s.master
	return append(s.instanceFields(s.status.Name, "master", m, m.Client, s.masterIsUp()),
		"info-refresh", m.IdleTime.Milliseconds(), "role-reported", "master", "role-reported-time", m.IdleTime.Milliseconds(),
		"config-epoch", s.status.Term, "num-slaves", len(s.replicas()), "num-other-sentinels", len(s.otherSentinels()),
		"quorum", s.status.Majority, "failover-timeout", s.DownAfter.Milliseconds(), "parallel-syncs", len(s.replicas()))
}

func (s *Sentinel) replicaFields(m group.Member) fields {
	link := "err"
	if servesReads(m) && s.masterIsUp() {
		link = "ok"
	}
	return append(s.instanceFields(m.Client.String(), "slave", m, m.Client, servesReads(m)),
		"info-refresh", m.IdleTime.Milliseconds(), "role-reported", "slave", "role-reported-time", m.IdleTime.Milliseconds(),
		"master-link-down-time", 0, "master-link-status", link, "master-host", s.master.Client.Host,
		"master-port", s.master.Client.Port, "slave-priority", 100, "slave-repl-offset", m.Applied, "replica-announced", 1)
}

func (s *Sentinel) sentinelFields(m group.Member) fields {
	return append(s.instanceFields(runID(m), "sentinel", m, m.Sentinel, m.Role != group.Down),
		"last-hello-message", m.IdleTime.Milliseconds(), "voted-leader", "?", "voted-leader-epoch", 0)
}

// Commands returns the subcommands of SENTINEL, each named by its usage.
func (s *Sentinel) Commands() []engine.Command {
	commands := []engine.Command{
		{Name: "GET-MASTER-ADDR-BY-NAME <name>", Arity: 3, Run: s.masterAddr, Summary: "Returns the host and port of the primary."},
		{Name: "MASTER <name>", Arity: 3, Run: s.withMasterName(func(c *engine.Call) error { s.masterFields().reply(c); return nil }),
			Summary: "Describes the primary."},
		{Name: "MASTERS", Arity: 2, Run: s.masters, Summary: "Describes the primary, in a list."},
		{Name: "REPLICAS <name>", Arity: 3, Run: s.listHandler(s.replicas, s.replicaFields), Summary: "Describes the followers."},
		{Name: "SLAVES <name>", Arity: 3, Run: s.listHandler(s.replicas, s.replicaFields), Summary: "Describes the followers."},
		{Name: "SENTINELS <name>", Arity: 3, Run: s.listHandler(s.otherSentinels, s.sentinelFields), Summary: "Describes the other members' Sentinel ports."},
		{Name: "CKQUORUM <name>", Arity: 3, Run: s.withMasterName(s.checkQuorum), Summary: "Checks that a majority of the voters is up."},
		{Name: "FAILOVER <name>", Arity: 3, Flags: command.Admin, Run: s.withMasterName(s.failover), Summary: "Transfers leadership to a follower."},
		{Name: "MYID", Arity: 2, Run: s.myID, Summary: "Returns this member's ID."},
	}
	for i := range commands {
		commands[i].Since = "2.8.4"
	}
	return commands
}

func (s *Sentinel) isMasterName(name []byte) bool {
	return s.master != nil && string(name) == s.status.Name
}

func (s *Sentinel) withMasterName(run func(*engine.Call) error) func(*engine.Call) error {
	return func(c *engine.Call) error {
		if !s.isMasterName(c.Args[2]) {
			return command.Error("ERR No such master with that name")
		}
		return run(c)
	}
}

func (s *Sentinel) listHandler(list func() []group.Member, describe func(group.Member) fields) func(*engine.Call) error {
	return s.withMasterName(func(c *engine.Call) error {
		members := list()
		c.Reply.Array(len(members))
		for _, m := range members {
			describe(m).reply(c)
		}
		return nil
	})
}

func (s *Sentinel) masterAddr(c *engine.Call) error {
	if s.isMasterName(c.Args[2]) {
		c.Reply.Strings(s.master.Client.Host, strconv.Itoa(s.master.Client.Port))
	} else {
		c.Reply.NullArray()
	}
	return nil
}

func (s *Sentinel) masters(c *engine.Call) error {
	if s.master == nil {
		c.Reply.Array(0)
		return nil
	}
	c.Reply.Array(1)
	s.masterFields().reply(c)
	return nil
}

func (s *Sentinel) checkQuorum(c *engine.Call) error {
	usable := 0
	for _, m := range s.status.Members {
		if m.IsVoter && m.Role != group.Down {
			usable++
		}
	}
	if usable < s.status.Majority {
		return command.Errorf("NOQUORUM %d usable Sentinels. Not enough available Sentinels to reach the specified quorum for "+
			"this master. Not enough available Sentinels to reach the majority and authorize a failover", usable)
	}
	c.Reply.Status(fmt.Sprintf("OK %d usable Sentinels. Quorum and failover authorization can be reached", usable))
	return nil
}

func (s *Sentinel) failover(c *engine.Call) error {
	if s.Failover() != nil {
		return command.Error("NOGOODSLAVE No suitable replica to promote")
	}
	c.Reply.OK()
	return nil
}

func (s *Sentinel) myID(c *engine.Call) error {
	c.Reply.String(runID(*cmp.Or(s.status.Self(), new(group.Member))))
	return nil
}

// Role serves ROLE.
func (s *Sentinel) Role(c *engine.Call) error {
	c.Reply.Array(2)
	c.Reply.String("sentinel")
	if s.master == nil {
		c.Reply.Array(0)
	} else {
		c.Reply.Strings(s.status.Name)
	}
	return nil
}

// Info returns the names and values of INFO's Sentinel section.
func (s *Sentinel) Info() []any {
	if s.master == nil {
		return fields{"sentinel_masters", 0, "sentinel_tilt", 0}
	}
	status := "sdown"
	if s.masterIsUp() {
		status = "ok"
	}
	return fields{"sentinel_masters", 1, "sentinel_tilt", 0, "master0", fmt.Sprintf("name=%s,status=%s,address=%s,slaves=%d,sentinels=%d",
		s.status.Name, status, s.master.Client, len(s.replicas()), len(s.otherSentinels())+1)}
}
