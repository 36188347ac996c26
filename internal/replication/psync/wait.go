package psync

import (
	"math"
	"slices"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/replication/replstate"
)

func (s *Service) wait(c *engine.Call) error { return replstate.Wait(c, !c.Engine.Role().Follows, s) }

// Counter returns a function that counts the replicas which have applied, or else
// synced to disk, every write before the command.
func (s *Service) Counter(c *engine.Call, synced bool) func() int64 {
	e := s.engine
	if c.CanBlock() && e.Effects.HasUnfed() {
		e.Effects.CloseEntry()
	}
	history, offset := s.backlog, s.lastWriteOffset
	switch {
	case e.Effects.HasUnfed():
		offset = math.MaxInt64
	case history == nil:
		offset = 0 // the first replica's snapshot will hold it all
	}
	return func() (n int64) {
		for _, d := range s.replicas {
			reached := d.applied
			if synced {
				reached = d.synced
			}
			if d.online && (reached >= offset || reached >= 0 && s.backlog != history) {
				n++
			}
		}
		return n
	}
}

// Await requests acknowledgements, and calls done after each until it returns true.
func (s *Service) Await(done func() bool) {
	s.waits = append(s.waits, done)
	if s.backlog != nil && s.ackRequestOffset < s.lastWriteOffset && s.failover == nil {
		s.appendStream(getAckCommand, nil, 0)
		s.ackRequestOffset = s.offset()
	}
}

func (s *Service) checkWaits() {
	s.waits = slices.DeleteFunc(s.waits, func(done func() bool) bool { return done() })
}

// HasLaggingReplica reports whether an online replica has yet to acknowledge a
// write of this primary, and if so asks for an acknowledgement. Call it under the
// engine's lock, between whole commands.
func (s *Service) HasLaggingReplica() bool {
	if len(s.replicas) == 0 || s.engine.Role().Follows {
		return false
	}
	s.engine.Effects.CloseEntry()
	isLagging := slices.ContainsFunc(s.replicas, func(d *downstream) bool { return d.online && d.psync && d.applied < s.lastWriteOffset })
	if isLagging && s.ackRequestOffset < s.lastWriteOffset {
		s.Await(func() bool { return true })
	}
	return isLagging
}
