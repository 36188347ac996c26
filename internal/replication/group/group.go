// Package group makes a server a member of a group: it finds the other members, bootstraps or joins the
// group, and keeps the engine in the role that Raft gives the node.
//
// The engine accepts writes only as the primary, and a connection that has seen the node as primary never
// reads from it as a follower.
//
// The lock order is engine, Group, Raft. Nothing that keeps the group alive waits for the engine's lock,
// except accepting a new connection.
package group

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/raft"
	"github.com/redstart-db/redstart/internal/storage/datadir"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/wake"
)

// heartbeatInterval is how often a node sends its status, and checks the others'.
const heartbeatInterval = 100 * time.Millisecond

// ErrRemoved is the failure of a node that has been removed from its group.
var ErrRemoved = errors.New("this node has been removed from its group. Empty its data directory before it joins again")

// Options configure Start.
type Options struct {
	Engine *engine.Engine
	Store  *datadir.Store
	FS     vfs.FS
	Dial   respclient.DialFunc
	// OnChange receives the group's status at every heartbeat and change, from one goroutine.
	OnChange func(Status)
	// OnStepDown is called with the engine's lock, before a primary's log is detached.
	OnStepDown func()
	// OnFailure is called on a fatal error. It must not block.
	OnFailure func(error)
	// Assignment, if not nil, replaces the settings group and group-name. It must not block.
	Assignment func() Assignment
}

// Assignment is the group that a node should belong to.
type Assignment struct {
	// Name is empty while the node is unassigned. A group can add such a node, which joins once it is
	// assigned to that group.
	Name  string
	Addrs []string
	// MayBootstrap is false if the group has been bootstrapped before.
	MayBootstrap bool
	// Annotation is sent to the other members, as Member.Annotation.
	Annotation string
}

func (g *Group) assignment() Assignment {
	if g.Assignment != nil {
		return g.Assignment()
	}
	return Assignment{Name: g.config().GroupName, Addrs: g.config().Group, MayBootstrap: true}
}

// Group is a node's membership in a group.
type Group struct {
	Options
	log           *slog.Logger
	ctx           context.Context
	cancel        context.CancelFunc
	running       sync.WaitGroup
	notified      chan struct{}
	storedChanged chan struct{}

	started atomic.Bool
	id      uint64
	hasData bool // before it had a group
	member  atomic.Pointer[member]
	state   atomic.Int32 // a state
	// stalledTicks counts the heartbeats since the engine last ran its periodic tasks.
	stalledTicks  atomic.Int64
	isRestoring   atomic.Bool
	isReconciling atomic.Bool
	hasAwaiters   atomic.Bool // some client is in WAIT
	machine       machine

	mu            sync.Mutex
	membership    raft.Membership // the latest known
	peers         map[string]*peer
	statusChanged chan struct{} // closed when this node's status has changed
	waitReason    string        // why the node has no group yet
}

// member is the state that exists once the node is in a group.
type member struct {
	*raft.Node
	group journal.ID
}

// state is how the node's data may be used.
type state = int32

const (
	syncing state = iota
	following
	leading
)

// CheckConfig rejects settings that are invalid for a member.
func CheckConfig(c *config.Config) error {
	switch {
	case len(c.Group) == 0 && c.SentinelPort != 0:
		return errors.New("sentinel-port needs group")
	case len(c.Group) > 0 && c.ClusterEnabled:
		return errors.New(`a node of a cluster cannot have group: "redstart cluster" gives it its shard`)
	case !c.Grouped():
	case len(c.Replication.Primary) > 0:
		return errors.New("a member of a group or cluster cannot have replicaof")
	case c.Dir == "":
		return errors.New("a member of a group or cluster needs a data directory")
	case !c.AppendOnly || c.AppendFsync != "always":
		return errors.New("a member of a group or cluster needs appendonly yes and appendfsync always")
	}
	return nil
}

// Start joins the group in the background. The store must be loaded, and the engine in SyncingRole. The
// caller does not hold the lock.
func (g *Group) Start(o Options) (err error) {
	g.Options, g.log = o, o.Engine.Logger
	g.notified, g.storedChanged = make(chan struct{}, 1), make(chan struct{}, 1)
	g.statusChanged, g.peers = make(chan struct{}), map[string]*peer{}
	g.machine = machine{Group: g, applier: o.Engine.NewApplier()}
	identity, isInitialized, err := raft.ReadIdentity(o.FS, g.config().Dir)
	if err != nil {
		return err
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	engineErr := o.Engine.Do(func() {
		o.Engine.AddPeriodicTask(g.machine.tick)
		g.id = identity.ID
		if isInitialized {
			err = g.open(identity)
		} else {
			// The range avoids zero and the two IDs that Raft reserves.
			g.id = 1 + rand.Uint64N(1<<63)
			// The bootstrapping node's slots become the group's, even if they have no keys.
			g.hasData = !o.Store.IsEmpty() || o.Engine.Clustered() && o.Engine.Router.Slots(routing.Elsewhere) != slot.Every()
		}
		g.started.Store(err == nil)
		if g.isUnassigned() {
			o.Engine.SetRole(engine.Role{WriteError: engine.ErrSlotNotServed})
			o.Engine.SetLoading(false)
		}
	})
	if err = errors.Join(engineErr, err); err == nil {
		g.running.Go(g.run)
		g.running.Go(g.serveAwaiters)
	}
	return err
}

// isUnassigned reports whether the node waits for a cluster to assign it a group. It then replies as a
// primary with no slots, so that health checks pass.
func (g *Group) isUnassigned() bool { return g.Assignment != nil && g.member.Load() == nil }

// reportsAsPrimary reports whether ROLE and INFO call the node a master.
func (g *Group) reportsAsPrimary() bool {
	return g.state.Load() == leading || g.started.Load() && g.isUnassigned()
}

func (g *Group) config() *config.Config { return g.Engine.Config() }

func (g *Group) electionTimeout() time.Duration {
	return time.Duration(g.config().GroupElectionTimeout) * time.Millisecond
}

// open starts Raft on an initialized directory, with the engine's lock.
func (g *Group) open(identity raft.Identity) error {
	file, base, err := g.openSnapshot(identity.Group)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	node, err := raft.Open(raft.Options{
		FS: g.FS, Dir: g.config().Dir, Base: base, Machine: &g.machine, Logger: g.log, Dial: g.dialMember,
		ElectionTimeout: g.electionTimeout(), StallTimeout: time.Duration(g.config().GroupStallTimeout) * time.Millisecond,
		Changed: g.notify, Stored: g.notifyAwaiters, Failed: g.fail,
	})
	if err != nil {
		return fmt.Errorf("cannot open the group's log: %w", err)
	}
	g.Store.UseGroupLog(node.Journal(), g.machine.snapshotPosition)
	g.mergeMembership(identity.Joined)
	g.member.Store(&member{node, identity.Group})
	g.log.Info("Durability: a write is acknowledged once a majority of the group has it on disk", "group", g.assignment().Name, "id", g.id)
	node.Start()
	return nil
}

func (g *Group) fail(err error) {
	if !errors.Is(err, command.ErrClosed) {
		g.OnFailure(err)
	}
}

// Close stops the member. The engine must be stopped, and the caller does not hold its lock.
func (g *Group) Close() error {
	if g.cancel == nil {
		return nil
	}
	g.cancel()
	g.running.Wait()
	if m := g.member.Load(); m != nil {
		return m.Close()
	}
	return nil
}

// NotifyAssignmentChanged makes the node act on a new Assignment at once.
func (g *Group) NotifyAssignmentChanged() {
	if g.started.Load() {
		g.notify()
	}
}

func (g *Group) notify() { wake.Raise(g.notified) }

func (g *Group) run() {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		if err := g.refresh(); err != nil {
			g.fail(err)
			return
		}
		select {
		case <-g.ctx.Done():
			return
		case <-g.notified:
		case <-ticker.C:
			g.stalledTicks.Add(1)
		}
	}
}

// refresh acts on the current state, and sends this node's status to the others.
func (g *Group) refresh() error {
	m := g.member.Load()
	if m != nil {
		g.mergeMembership(m.Status().Membership)
	}
	g.watchPeers(m)
	g.mu.Lock()
	close(g.statusChanged)
	g.statusChanged = make(chan struct{})
	g.mu.Unlock()
	status := g.Status()
	g.OnChange(status)
	switch {
	case m == nil:
		return g.joinOrBootstrap()
	case !status.membership.Has(g.id):
		return ErrRemoved
	}
	m.SetEligible(g.isEligible())
	if status.IsLeader {
		g.reconcile(m, status)
	}
	return nil
}

// mergeMembership records a committed membership, if it is newer.
func (g *Group) mergeMembership(r raft.Membership) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.Version > g.membership.Version {
		g.membership = r
	}
}

// isEligible reports whether the node may lead: its data is loaded, and its engine has not stalled.
func (g *Group) isEligible() bool {
	return !g.isRestoring.Load() && time.Duration(g.stalledTicks.Load())*heartbeatInterval < time.Duration(g.config().GroupStallTimeout)*time.Millisecond
}

// reconcile runs at the leader. It transfers leadership if it is ineligible, and adds a member that has
// restarted empty.
func (g *Group) reconcile(m *member, status Status) {
	if transferees := status.eligibleFollowers(); !g.isEligible() && len(transferees) > 0 {
		g.runInBackground(func(ctx context.Context) error {
			g.log.Warn("Transferring leadership, since this node is blocked by a command or by loading")
			return m.TransferLeadership(ctx, transferees)
		})
	}
	for _, old := range status.membership.Members {
		c, _ := g.statusAt(old.Addr)
		if c != nil && c.Group == (journal.ID{}) && !status.membership.Has(c.ID) && g.checkCompatible(c) == nil {
			newest, _ := status.membership.FindByAddr(old.Addr)
			g.runInBackground(func(ctx context.Context) error {
				g.log.Info("A member has restarted empty, and joins as a learner", "address", old.Addr)
				return m.Add(ctx, raft.Member{ID: c.ID, Addr: old.Addr, Replaces: newest.ID})
			})
		}
	}
}

// runInBackground runs task unless one is running. reconcile retries one that fails.
func (g *Group) runInBackground(task func(context.Context) error) {
	if !g.isReconciling.Swap(true) {
		g.running.Go(func() {
			defer g.isReconciling.Store(false)
			ctx, cancel := context.WithTimeout(g.ctx, g.changeTimeout())
			defer cancel()
			if err := task(ctx); err != nil {
				g.log.Debug("A membership or leadership change failed", "error", err)
			}
		})
	}
}

// changeTimeout bounds a change of membership or leadership.
func (g *Group) changeTimeout() time.Duration { return 10 * g.electionTimeout() }
