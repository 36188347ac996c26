package psync

import (
	"cmp"
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/replication/replstate"
)

func (s *Service) state() replstate.State {
	state := replstate.State{
		// The offset counts every write that a client can read, as Redis's does.
		Offset:        s.offset() + int64(s.engine.Effects.UnfedBytes()),
		FailoverState: s.failoverState(), ID: s.id, FormerID: cmp.Or(s.previousID, strings.Repeat("0", len(s.id))),
	}
	if s.primary != nil {
		state.Primary = s.describePrimary(state.Offset)
	}
	if r := s.settings(); r.MinReplicas > 0 && r.MaxLag > 0 {
		state.ReplicaInfo = []any{"min_slaves_good_slaves", s.countGoodReplicas(r)}
	}
	for _, d := range s.replicas {
		r := replstate.Replica{Address: d.Address, State: "online", Offset: max(d.applied, 0), LagSeconds: s.secondsSince(d.lastSeen)}
		if d.cursor == nil {
			r.State = "wait_bgsave"
		} else if !d.online {
			r.State = "send_bulk"
		}
		r.InRole = r.State == "online"
		state.Replicas = append(state.Replicas, r)
	}
	return state
}

func (s *Service) describePrimary(offset int64) *replstate.Primary {
	u, r, downSeconds := s.primary, s.settings(), -1
	p := &replstate.Primary{Address: u.Address, Link: u.state, IdleSeconds: -1, SyncInProgress: u.state == replstate.Syncing, RoleOffset: offset}
	if u.client != nil {
		p.IdleSeconds = int(u.client.Idle().Seconds())
	} else if u.wasConnected {
		downSeconds = s.secondsSince(u.downSince)
	}
	if u.state != replstate.Connected {
		p.RoleOffset, p.Info = -1, []any{"master_link_down_since_seconds", downSeconds}
	}
	if u.failures.count > 0 {
		p.Info = append(p.Info, "master_apply_failures", u.failures.count, "master_last_apply_error", u.failures.lastError)
	}
	p.Info = append(p.Info, "slave_priority", r.Priority, "slave_read_only", s.engine.Role().WriteError != nil, "replica_announced", r.Announced)
	return p
}

func (s *Service) role(c *engine.Call) error {
	s.state().WriteRole(c.Reply)
	return nil
}

// Info passes the fields of INFO's replication section to add, as alternating names and values.
func (s *Service) Info(add func(fields ...any)) {
	var first, length int64
	if b := s.backlog; b != nil {
		first, length = int64(b.Start())+1, s.offset()-int64(b.Start())
	}
	add(s.state().Info()...)
	add("second_repl_offset", s.previousEnd, "repl_backlog_active", s.backlog != nil,
		"repl_backlog_size", s.settings().BacklogSize, "repl_backlog_first_byte_offset", first, "repl_backlog_histlen", length)
}

// Memory returns the bytes of the stream that the backlog holds, and those before
// them that replicas have yet to be sent.
func (s *Service) Memory() (backlog, replicas int64) {
	if s.backlog == nil {
		return 0, 0
	}
	backlog = s.offset() - int64(s.backlog.Start())
	for _, d := range s.replicas {
		replicas = max(replicas, s.unsentBytes(d)-backlog)
	}
	return backlog, replicas
}
