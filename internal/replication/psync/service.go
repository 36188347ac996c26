// Package psync implements Redis's replication protocol, as a primary and as a replica, with Redstart,
// Redis or Valkey at the other end.
//
// A replication history is a stream of RESP commands, named by an ID, in which an offset counts bytes. A
// primary builds the stream from its effects, and sends only what its journal has released. A replica
// applies whole transactions, and forwards the same bytes. Two servers at the same ID and offset hold the
// same data.
//
// Replication is asynchronous: docs/replication.md says what that can lose.
//
// Unless a method says otherwise, its caller holds the engine's lock.
package psync

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/replication/replstate"
	"github.com/redstart-db/redstart/internal/storage/datadir"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// Service is a server's replication state. The zero value is ready for Commands and Init.
type Service struct {
	// InGroup, set before Init, lets the group decide the server's role. Replicas are then served only
	// while it is the primary.
	InGroup bool
	// ScriptSources, set before Init, returns the scripts that a primary may name in an EVALSHA.
	ScriptSources func() []string

	engine  *engine.Engine
	store   *datadir.Store
	port    func() int
	running sync.WaitGroup

	id string
	// previousID names the history that this one continues. They share the bytes before previousEnd.
	previousID  string
	previousEnd int64
	// backlog is nil, and writes are not counted, until there is a replica or a primary.
	backlog          *journal.Backlog
	lastWriteOffset  int64 // the offset after the last effects
	ackRequestOffset int64 // the offset after the last REPLCONF GETACK

	replicaConfigs map[*engine.Client]*replicaConfig
	replicas       []*downstream
	export         *export // the snapshot being taken for replicas
	// lastPing and lastReplica are by the clock's Elapsed.
	lastPing, lastReplica time.Duration

	primary  *upstream // nil on a primary
	applier  *engine.Applier
	failover *failover

	waits []func() (done bool)

	Stats Stats
}

// Stats holds the replication counters of INFO stats.
type Stats struct {
	Full, Partial, PartialRefused int64
	// Failed counts the times that a primary's commands could not be applied.
	Failed int64
}

// Init sets the configured role. port returns the listening port.
func (s *Service) Init(e *engine.Engine, store *datadir.Store, port func() int) {
	s.engine, s.store, s.port = e, store, port
	s.applier = e.NewApplier()
	s.applier.Journal = true
	s.replicaConfigs = map[*engine.Client]*replicaConfig{}
	s.resetHistory()
	if primary := s.settings().Primary; len(primary) == 2 {
		port, _ := strconv.Atoi(primary[1])
		s.primary = newUpstream(replstate.Address{Host: primary[0], Port: port})
	}
	s.Configure(e.Config())
	e.AddPeriodicTask(s.tick)
}

// Start connects to the primary, if there is one, once the data is loaded.
func (s *Service) Start() {
	if u := s.primary; u != nil {
		s.running.Go(func() { s.replicate(u) })
	}
}

// Close waits for the links to end. Call it without the lock, once the engine has
// stopped and the transport is closed.
func (s *Service) Close() {
	if s.engine == nil {
		return
	}
	s.engine.DoNow(func() {
		if s.primary != nil {
			s.primary.stop()
		}
	})
	s.running.Wait()
}

func (s *Service) settings() *config.Replication { return &s.engine.Config().Replication }

// timeout returns repl-timeout. It needs no lock.
func (s *Service) timeout() time.Duration { return seconds(s.settings().Timeout) }

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

const (
	errNoReplicas command.Error = "NOREPLICAS Not enough good replicas to write."
	errStale      command.Error = "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'."
)

// Configure gives the engine the role that follows from the settings and the links.
func (s *Service) Configure(c *config.Config) {
	if s.InGroup {
		return
	}
	r, role := &c.Replication, engine.Role{Follows: s.primary != nil}
	switch {
	case role.Follows && r.ReadOnly:
		role.WriteError = engine.ErrReadOnly
	case !role.Follows && r.MaxLag > 0 && s.countGoodReplicas(r) < r.MinReplicas:
		role.WriteError = errNoReplicas
	}
	if role.Follows && !c.ReplicaServeStaleData && s.primary.state != replstate.Connected {
		role.StaleError = errStale
	}
	if role != s.engine.Role() {
		s.engine.SetRole(role)
	}
}

func (s *Service) updateRole() { s.Configure(s.engine.Config()) }

func (s *Service) countGoodReplicas(r *config.Replication) (n int) {
	for _, d := range s.replicas {
		if d.online && s.secondsSince(d.lastSeen) <= r.MaxLag {
			n++
		}
	}
	return n
}

func (s *Service) secondsSince(start time.Duration) int {
	return int((s.engine.Clock.Elapsed() - start).Seconds())
}

func (s *Service) offset() int64 {
	if s.backlog == nil {
		return 0
	}
	return int64(s.backlog.End())
}

// startHistory switches to a new replication ID and offset, with an empty backlog.
func (s *Service) startHistory(id string, offset int64) {
	s.resetHistory()
	s.id, s.backlog = id, journal.NewBacklog(uint64(offset))
	s.lastWriteOffset, s.ackRequestOffset = offset, 0
}

// resetHistory forces a full sync on every replica, and on this server if it is one.
func (s *Service) resetHistory() {
	s.engine.SetFeed(nil)
	s.dropReplicas()
	s.id, s.previousID, s.previousEnd, s.backlog = replstate.NewID(), "", -1, nil
}

// ResetAfterStepDown resets the history of a group's primary, before its log is detached.
func (s *Service) ResetAfterStepDown() { s.resetHistory() }

// shiftReplicationID continues the history under another ID. Replicas learn it by reconnecting.
func (s *Service) shiftReplicationID(id string) {
	s.id, s.previousID, s.previousEnd = id, s.id, s.offset()+1
	s.dropReplicas()
}

func (s *Service) dropReplicas() {
	for _, d := range s.replicas {
		d.client.Kill()
	}
	s.replicas, s.export = nil, nil
}

// Append implements engine.Feed.
func (s *Service) Append(data []byte, log effect.Log, index uint64) {
	s.appendStream(data, log, index)
	s.lastWriteOffset = s.offset()
}

// appendStream adds to the stream, and drops the replicas that exceed the hard output limit.
func (s *Service) appendStream(data []byte, log effect.Log, index uint64) {
	s.backlog.Append(data, log, index, s.settings().BacklogSize)
	limit := &s.engine.Config().OutputLimits.Replica
	if limit.Hard == 0 {
		return
	}
	// A lower limit would drop a replica as soon as it resumed from the backlog.
	maxUnsent := max(limit.Hard, s.settings().BacklogSize)
	s.replicas = slices.DeleteFunc(s.replicas, func(d *downstream) bool { return s.unsentBytes(d) > maxUnsent && s.dropOverLimit(d) })
}

func (s *Service) dropOverLimit(d *downstream) bool {
	s.engine.Stats.OutputLimitDisconnections++
	s.engine.Logger.Warn("Dropping a replica that is over client-output-buffer-limit", "replica", d.Address, "behind", s.unsentBytes(d))
	d.client.Kill()
	return true
}

var (
	pingCommand   = resp.AppendCommand(nil, "PING")
	getAckCommand = resp.AppendCommand(nil, "REPLCONF", "GETACK", "*")
)

func (s *Service) tick() {
	e, now := s.engine, s.engine.Clock.Elapsed()
	for cl := range s.replicaConfigs {
		if e.Client(cl.ID) != cl {
			delete(s.replicaConfigs, cl)
		}
	}
	s.updateRole()
	s.checkWaits()
	s.advanceFailover()
	s.dropSlowReplicas(now)
	if len(s.replicas) > 0 || s.primary != nil {
		s.lastReplica = now
	}
	r := s.settings()
	switch {
	case s.backlog == nil || s.primary != nil:
	case s.backlog.Err() != nil || r.BacklogTTL > 0 && now-s.lastReplica > seconds(r.BacklogTTL):
		s.resetHistory()
	case len(s.replicas) > 0 && s.failover == nil && now-s.lastPing >= seconds(r.PingPeriod):
		s.lastPing = now
		s.appendStream(pingCommand, nil, 0)
	}
}

func (s *Service) dropSlowReplicas(now time.Duration) {
	limit := &s.engine.Config().OutputLimits.Replica
	s.replicas = slices.DeleteFunc(s.replicas, func(d *downstream) bool {
		if s.isTimedOut(d) {
			s.engine.Logger.Warn("Dropping a replica that has sent nothing for repl-timeout", "replica", d.Address)
			d.client.Kill()
			return true
		}
		if limit.Soft == 0 || s.unsentBytes(d) < limit.Soft {
			d.lastWithinLimit = now
			return false
		}
		return now-d.lastWithinLimit > time.Duration(limit.SoftSeconds)*time.Second && s.dropOverLimit(d)
	})
}
