package group

// A group as Redis's replication commands show it. Offsets are entry indexes.

import (
	"cmp"
	"encoding/hex"
	"math"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/replication/replstate"
	"github.com/redstart-db/redstart/internal/wake"
)

// OverrideCommands replaces the replication commands in table with a member's.
func (g *Group) OverrideCommands(table []engine.Command) {
	for i, c := range table {
		switch c.Name {
		case "role":
			table[i].Run = g.role
		case "wait":
			table[i].Run = func(c *engine.Call) error { return replstate.Wait(c, g.state.Load() == leading, &g.machine) }
		case "waitaof":
			table[i].Run = g.waitaof
		case "replicaof", "slaveof", "failover":
			table[i].Run = func(call *engine.Call) error {
				if call.Config().ClusterEnabled && c.Name == "failover" {
					return command.Error("ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.")
				} else if call.Config().ClusterEnabled {
					return command.Error("ERR REPLICAOF not allowed in cluster mode.")
				}
				return command.Errorf(`ERR %s is not allowed on a member of a group; see "redstart cluster"`, strings.ToUpper(c.Name))
			}
		}
	}
}

// connectedPeers returns the other members that are up.
func (s Status) connectedPeers() []Member {
	return slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool { return m.Self || m.Role == Down })
}

func (g *Group) replicationState(s Status) replstate.State {
	var id [20]byte
	copy(id[:], s.ID[:])
	state := replstate.State{Offset: int64(s.Index), FailoverState: "no-failover", ID: hex.EncodeToString(id[:])}
	if g.reportsAsPrimary() {
		for _, m := range s.connectedPeers() {
			r := replstate.Replica{Address: m.Client, State: "online", InRole: true, Offset: int64(m.Stored), LagSeconds: int(m.IdleTime.Seconds())}
			if m.Role != Follower {
				r.State = "send_bulk"
			}
			state.Replicas = append(state.Replicas, r)
		}
		return state
	}
	p := &replstate.Primary{
		Host: "?", Link: replstate.Disconnected, IdleSeconds: -1, RoleOffset: state.Offset, Info: []any{"slave_priority", 100, "slave_read_only", 1},
	}
	if primary := s.Primary(); primary != nil && !primary.Self {
		p.Address, p.SyncInProgress = primary.Client, g.state.Load() != following
		if !p.SyncInProgress {
			p.Link, p.IdleSeconds = replstate.Connected, int(primary.IdleTime.Seconds())
		}
	}
	state.Primary = p
	return state
}

func (g *Group) role(c *engine.Call) error {
	g.replicationState(g.Status()).WriteRole(c.Reply)
	return nil
}

// Info returns the names and values of INFO's replication section.
func (g *Group) Info() []any {
	s := g.Status()
	return append(g.replicationState(s).Info(), "group_name", s.Name, "group_term", s.Term, "group_members", len(s.Members),
		"group_members_up", min(len(s.connectedPeers())+1, len(s.Members)), "group_majority", s.Majority, "group_has_primary", s.Primary() != nil)
}

func (g *Group) waitaof(c *engine.Call) error {
	local, err := c.IntIn(1, 0, 1, "")
	minFollowers, countErr := c.IntIn(2, 0, math.MaxInt64, command.ErrNotPositive)
	if err = cmp.Or(err, countErr); err != nil {
		return err
	}
	if g.state.Load() != leading {
		return command.Error("ERR WAITAOF cannot be used with replica instances. Please also note that writes to " +
			"replicas are just local and are not propagated.")
	}
	timeout, err := c.TimeoutMillis(3)
	if err != nil {
		return err
	}
	m := &g.machine
	count, index := m.Counter(c, true), m.member.Load().Status().Position
	isSynced := func() bool { return m.storedIndexes[m.id] >= index }
	replstate.Block(c, m, timeout, func() bool { return (local == 0 || isSynced()) && count() >= minFollowers }, func(w *resp.Writer) {
		w.Array(2)
		w.Flag(isSynced())
		w.Int64(count())
	})
	return nil
}

// Counter implements replstate.Acks. A follower acknowledges only what is on its disk.
func (m *machine) Counter(c *engine.Call, _ bool) func() int64 {
	if c.CanBlock() {
		c.Engine.Effects.CloseEntry()
	}
	status := m.member.Load().Status()
	m.storedIndexes = status.Stored
	return func() (count int64) {
		for id, index := range m.storedIndexes {
			if id != m.id && index >= status.Position {
				count++
			}
		}
		return count
	}
}

// Await implements replstate.Acks.
func (m *machine) Await(done func() bool) {
	m.awaiters = append(m.awaiters, done)
	m.hasAwaiters.Store(true)
	m.notifyAwaiters()
}

// notifyAwaiters wakes serveAwaiters, if any client is in WAIT or WAITAOF.
func (g *Group) notifyAwaiters() {
	if g.hasAwaiters.Load() {
		wake.Raise(g.storedChanged)
	}
}

func (g *Group) serveAwaiters() {
	for wake.Wait(g.ctx, g.storedChanged, nil) {
		_ = g.Engine.Do(g.machine.answerAwaiters) // A stopped engine has dropped them.
	}
}

func (m *machine) answerAwaiters() {
	m.storedIndexes = m.member.Load().Status().Stored
	m.awaiters = slices.DeleteFunc(m.awaiters, func(done func() bool) bool { return done() })
	m.hasAwaiters.Store(len(m.awaiters) > 0)
}
