// Package admin has the commands that inspect and configure a server and its clients:
// INFO, CONFIG, CLIENT, ACL, AUTH, HELLO, COMMAND, DEBUG, MEMORY, LATENCY, SLOWLOG,
// MONITOR and the key statistics. It reaches the rest of the server only through Options.
package admin

import (
	"crypto/rand"
	"encoding/hex"
	"math"
	"net"
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

// Short names for the command entries.
const (
	loadingOK           = command.Loading | command.Stale
	noScript            = command.NoScript | loadingOK
	adminFlags          = command.Admin | noScript
	allNodesTips        = "request_policy:all_nodes response_policy:all_succeeded"
	nondeterministicTip = "nondeterministic_output"
)

// Options are the parts of the server that the commands report on or control.
type Options struct {
	// Version is Redstart's version, and RedisVersion the one that it is compatible with.
	Version, RedisVersion string
	// Mode is "standalone", "cluster" or "sentinel".
	Mode string
	// Addr returns the address of the first listener, or nil.
	Addr func() net.Addr
	// Driver returns the name of the network driver and its number of event loops.
	Driver func() (name string, loops int)
	// InfoSources add fields to INFO, in this order, after this package's own.
	InfoSources []InfoSource
	// ConfigHooks run during CONFIG SET, in this order.
	ConfigHooks []ConfigHook
	// OnConfigured is called once the engine has the Config of a successful CONFIG SET.
	OnConfigured func(*config.Config)
	// OnResetStats is called by CONFIG RESETSTAT.
	OnResetStats func()
	// Reload saves a snapshot and loads it, for DEBUG RELOAD.
	Reload func() error
}

// Service holds the state of the commands. Commands may be called on the zero value;
// all else requires Start. The engine's lock guards it.
type Service struct {
	engine  *engine.Engine
	options Options

	runID string
	// started and lastPeriodicRun are readings of the clock's Elapsed.
	started, lastPeriodicRun time.Duration
	meters                   meters
	hotkeys                  *hotkeys
	keyStats                 keyStats
}

// Commands returns the package's entries for the command table.
func (s *Service) Commands() []engine.Command {
	return slices.Concat(
		command.InGroup("connection", s.authCommands(), clientCommands()),
		command.InGroup("server", aclCommands(), commandCommands(), latencyCommands(), s.configCommands(),
			s.infoCommands(), s.memoryCommands(), s.hotkeysCommands(), s.topkeysCommands(), s.debugCommands()))
}

// Start loads the ACL users, so it must be called before any listener opens.
func (s *Service) Start(e *engine.Engine, o Options) error {
	o.InfoSources = slices.Concat(s.infoSources(), o.InfoSources)
	*s = Service{engine: e, options: o, runID: randomHex(40), started: e.Clock.Elapsed()}
	e.AddPeriodicTask(s.runPeriodicTasks)
	e.Profiler.Sample(s.sampleKeys)
	if err := loadUsers(e); err != nil {
		return err
	}
	return checkUsers(e)
}

// runPeriodicTasks is called at every tick.
func (s *Service) runPeriodicTasks() {
	now := s.engine.Clock.Elapsed()
	if now-s.lastPeriodicRun < meterPeriod {
		return
	}
	s.lastPeriodicRun = now
	s.readMeters(now)
	s.evictClients()
	s.expireHotkeys()
	s.advanceKeyStats(now)
}

func randomHex(digits int) string {
	random := make([]byte, (digits+1)/2)
	_, _ = rand.Read(random) // it never fails
	return hex.EncodeToString(random)[:digits]
}

// stringArgs returns a command's arguments from the given one on.
func stringArgs(c *engine.Call, from int) []string {
	list := make([]string, len(c.Args)-from)
	for i := range list {
		list[i] = string(c.Args[from+i])
	}
	return list
}

// parseOptionalInt parses a subcommand's only argument as c.IntIn does, or returns
// defaultValue if there is none.
func parseOptionalInt(c *engine.Call, defaultValue, low int64, custom command.Error) (int64, error) {
	switch len(c.Args) {
	case 2:
		return defaultValue, nil
	case 3:
		return c.IntIn(2, low, math.MaxInt64, custom)
	}
	return 0, c.ErrSubcommand()
}
