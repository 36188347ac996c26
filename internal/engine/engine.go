// Package engine runs commands one at a time and sends their effects to the
// journal. It owns the only lock and the clients, and connects its subpackages:
// command, effect, blocking, watch, tracking, notify and routing.
//
// # Writing a handler
//
// A handler reads c.Args, opens keys with c.Read or c.Write, writes one reply to
// c.Reply, and returns nil; or it returns an error, which becomes the reply. It
// never locks, does I/O or reads a clock other than c.Now, and it validates
// before it changes anything.
//
// Changing a key through its handle does the rest: snapshot capture, WATCH,
// tracking, blocked clients and journaling. The journal gets the command as it came,
// unless the handler calls c.Effect, as it must where time, randomness, floating
// point or layout could make a replay differ. Only the name of a keyspace event
// is left to the handler, in c.Notify.
//
// # Durability
//
// The effects of everything run in one hold of the lock are one journal entry.
// Each client carries the index of the last entry that its replies depend on,
// and its driver waits until the journal has released it.
//
// Unless a method says otherwise, its caller holds the lock.
package engine

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/engine/notify"
	"github.com/redstart-db/redstart/internal/engine/tracking"
	"github.com/redstart-db/redstart/internal/engine/watch"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/pubsub"
)

// Options configure New.
type Options struct {
	Config  *config.Config
	Clock   clock.Clock
	Logger  *slog.Logger
	Modules Modules
	// Commands are those that belong to no module.
	Commands []Command
	// EditCommands, if not nil, returns the table to use in place of all the commands.
	EditCommands func([]Command) []Command
	// OnPanic, if not nil, is called on a goroutine of its own when a panic has
	// stopped the engine.
	OnPanic func(error)
}

// Engine is a server's data and everything that must agree with it.
type Engine struct {
	Keys    *keyspace.Keyspace
	Clock   clock.Clock
	Logger  *slog.Logger
	Modules Modules

	Effects  effect.Recorder
	Watches  watch.Registry
	Tracking tracking.Table
	Hub      pubsub.Hub[*Client]
	Router   *Router // nil outside cluster mode
	Access   Access
	Memory   Memory
	Profiler Profiler
	Stats    Stats

	mu           sync.Mutex
	pendingFlush *effect.PendingFlush // of the lock's holder, or nil
	executor     Executor             // of the lock's holder
	config       atomic.Pointer[config.Config]
	table        command.Table[Call]
	onPanic      func(error)

	// conditions is zero when no command needs checks beyond its arity.
	conditions   condition
	stopped      error
	busy         error
	writeRefusal error
	role         Role
	origin       origin // of the commands being replayed
	changes      int64

	clients  map[int64]*Client
	lastID   int64
	internal *Client // runs sub-key expiry

	blocked   blocking.Registry
	notifier  notify.Notifier
	listeners listeners
	pause     pause
	scheduler scheduler
	// Scratch space: a message for subscribers, and the reply of a blocked command.
	pushFrame, waiterReply resp.Writer
}

// condition is a set of reasons for extra checks before a command runs.
type condition uint16

const (
	isStopped condition = 1 << iota
	isLoading
	isBusy
	isPaused
	isJournalBroken
	isWriteRefused
	isMemoryLimited
	isFollowing
	isRestricted // by the role
	isFreezing   // some slot
	isCountingSlots
	isApplying // an Applier is running commands
)

func (e *Engine) setCondition(c condition, on bool) {
	e.conditions &^= c
	if on {
		e.conditions |= c
	}
	const cannotDelete = isLoading | isPaused | isJournalBroken | isFollowing // since that cannot be journaled
	e.Effects.Enabled = e.Effects.Log() != nil && (e.conditions&isApplying == 0 || e.origin == otherServerJournaled)
	switch {
	case c&(isApplying|cannotDelete) == 0: // The caller that is loading a snapshot may have turned expiry off.
	case e.conditions&isApplying != 0:
		e.Keys.Expiry = keyspace.ExpiryOff
	case e.conditions&cannotDelete != 0:
		e.Keys.Expiry = keyspace.ExpiryHides
	default:
		e.Keys.Expiry = keyspace.ExpiryDeletes
	}
}

// New returns an engine with no keys and no journal. Start begins its
// background work.
func New(o Options) (*Engine, error) {
	e := &Engine{Clock: o.Clock, Logger: o.Logger, Modules: o.Modules, onPanic: o.OnPanic, clients: map[int64]*Client{}}
	o.Config.AddSettings(o.Modules.Settings())
	commands := append(o.Modules.Commands(), o.Commands...)
	if o.EditCommands != nil {
		commands = o.EditCommands(commands)
	}
	if err := e.table.Build(commands, o.Config.Renames); err != nil {
		return nil, err
	}
	e.Keys = keyspace.New(o.Config, o.Clock, (*keyObserver)(e))
	e.executor.engine, e.Access.engine, e.Profiler.engine = e, e, e
	e.Memory = newMemory(e)
	e.scheduler.init(e)
	e.Effects = effect.NewRecorder(e.Keys, e.Clock)
	e.Watches = watch.NewRegistry(e.Keys)
	e.blocked = blocking.NewRegistry(e.Keys, e.Clock, e.scheduler.wakeBy)
	e.notifier = notify.New(e.Keys, func(channel, payload []byte) { e.Publish(pubsub.Channels, channel, payload) })
	e.listeners.dataset = []DatasetListener{&e.Watches, &e.blocked, &e.Tracking}
	if err := e.registerModules(); err != nil {
		return nil, err
	}
	e.internal = e.newInternalClient()
	if o.Config.ClusterEnabled {
		e.startRouter()
	}
	e.Configure(o.Config)
	return e, nil
}

// Config returns the settings, which nobody may change. It needs no lock.
func (e *Engine) Config() *config.Config { return e.config.Load() }

// Configure replaces the settings.
func (e *Engine) Configure(c *config.Config) {
	e.config.Store(c)
	e.Keys.Configure(c)
	e.notifier.Events = c.NotifyKeyspaceEvents
	e.setCondition(isMemoryLimited, c.MaxMemory > 0)
	e.Profiler.configure(c)
	if e.Clustered() {
		e.Router.configureSlots(c)
	}
	e.scheduler.notify()
}

// stopAfterPanic stops the engine, because memory and journal may now disagree. The
// effects of the batch are dropped, and so are its replies.
func (e *Engine) stopAfterPanic(cause any) {
	name := "none"
	if e.executor.depth > 0 && e.executor.calls[e.executor.depth-1].Command != nil {
		name = e.executor.calls[e.executor.depth-1].Command.Name
	}
	e.Logger.Error("The engine has stopped after an internal error; acknowledged writes are in the journal",
		"panic", cause, "command", name, "stack", string(debug.Stack()))
	e.Stop(command.ErrPanic)
	e.Effects.Discard()
	if e.onPanic != nil {
		go e.onPanic(fmt.Errorf("internal error in command %s: %v", name, cause))
	}
}

// Stop makes every later command fail with err, ends the background work, and
// closes every client. A script that is running is abandoned, with its effects.
func (e *Engine) Stop(err error) {
	if e.stopped != nil {
		return
	}
	e.stopped = err
	e.conditions |= isStopped
	if e.busy != nil {
		e.Effects.Discard()
		e.endBusy()
	}
	for _, cl := range e.clients {
		cl.killed = true
		cl.driver.Drop()
	}
	close(e.scheduler.stop)
}

// Stopped returns what Stop was given, or nil.
func (e *Engine) Stopped() error { return e.stopped }

// Close stops the engine and frees its memory, which replies may refer to: the
// drivers must have stopped. The caller does not hold the lock.
func (e *Engine) Close() {
	e.mu.Lock()
	e.Stop(command.ErrClosed)
	e.Keys.Close()
	e.mu.Unlock()
	e.scheduler.running.Wait()
}
