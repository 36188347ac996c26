package psync

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/replication/replstate"
)

// failover is a FAILOVER in progress. Writes are paused until a replica has caught up. This server then
// replicates it, and promotes it with PSYNC FAILOVER.
type failover struct {
	to        *replstate.Address // nil for the first replica to catch up
	force     bool
	timeout   time.Duration // zero for none
	startTime time.Duration
}

func (f *failover) accepts(d *downstream) bool {
	return d.online && (f.to == nil || d.Port == f.to.Port && strings.EqualFold(d.Host, f.to.Host))
}

func parseFailover(c *engine.Call) (*failover, error) {
	f := &failover{startTime: c.Engine.Clock.Elapsed()}
	for i := 1; i < len(c.Args); i++ {
		switch remaining := len(c.Args) - i - 1; {
		case c.Is(i, "timeout") && remaining >= 1 && f.timeout == 0:
			ms, err := c.Int(i + 1)
			if err != nil {
				return nil, err
			}
			if ms <= 0 {
				return nil, command.Error("ERR FAILOVER timeout must be greater than 0")
			}
			f.timeout, i = time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond)))*time.Millisecond, i+1
		case c.Is(i, "to") && remaining >= 2 && f.to == nil:
			port, err := c.Int(i + 2)
			if err != nil {
				return nil, err
			}
			f.to, i = &replstate.Address{Host: string(c.Args[i+1]), Port: int(port)}, i+2
		case c.Is(i, "force") && !f.force:
			f.force = true
		default:
			return nil, command.ErrSyntax
		}
	}
	return f, nil
}

func (s *Service) startFailover(c *engine.Call) error {
	if len(c.Args) == 2 && c.Is(1, "abort") {
		if s.failover == nil {
			return command.Error("ERR No failover in progress.")
		}
		s.abortFailover("FAILOVER ABORT")
		c.Reply.OK()
		return nil
	}
	f, err := parseFailover(c)
	switch {
	case err != nil:
		return err
	case s.failover != nil:
		return command.Error("ERR FAILOVER already in progress.")
	case s.primary != nil:
		return command.Error("ERR FAILOVER is not valid when server is a replica.")
	case len(s.replicas) == 0:
		return command.Error("ERR FAILOVER requires connected replicas.")
	case f.force && (f.timeout == 0 || f.to == nil):
		return command.Error("ERR FAILOVER with force option requires both a timeout and target HOST and IP.")
	case f.to == nil || slices.ContainsFunc(s.replicas, f.accepts):
	case slices.ContainsFunc(s.replicas, func(d *downstream) bool { return d.Address == *f.to }):
		return command.Error("ERR FAILOVER target replica is not online.")
	default:
		return command.Error("ERR FAILOVER target HOST and PORT is not a replica.")
	}
	s.failover = f
	c.Engine.Pause(math.MaxInt64, false)
	if c.CanBlock() {
		c.Engine.Effects.CloseEntry()
		s.appendStream(getAckCommand, nil, 0)
	}
	c.Reply.OK()
	return nil
}

// advanceFailover switches roles once a replica has the whole stream. That includes any trailing PING or
// GETACK, without which this server would need a full sync.
func (s *Service) advanceFailover() {
	f := s.failover
	if f == nil || s.primary != nil {
		return
	}
	s.engine.Effects.CloseEntry()
	ready := slices.IndexFunc(s.replicas, func(d *downstream) bool { return f.accepts(d) && d.applied == s.offset() })
	switch isTimedOut := f.timeout > 0 && s.engine.Clock.Elapsed()-f.startTime >= f.timeout; {
	case ready >= 0:
		s.setPrimary(newUpstream(s.replicas[ready].Address))
	case isTimedOut && f.force:
		s.setPrimary(newUpstream(*f.to))
	case isTimedOut:
		s.abortFailover("no replica caught up in time")
	}
}

func (s *Service) endFailover() {
	if s.failover != nil {
		s.failover = nil
		s.engine.Unpause()
	}
}

func (s *Service) abortFailover(cause string) {
	s.engine.Logger.Warn("FAILOVER is aborted", "cause", cause)
	s.endFailover()
	if s.primary != nil {
		s.setPrimary(nil)
	}
}

func (s *Service) failoverState() string {
	switch {
	case s.failover == nil:
		return "no-failover"
	case s.primary == nil:
		return "waiting-for-sync"
	}
	return "failover-in-progress"
}
