package metadata

// A Node has one lock, for its clusterState. It is never held during I/O, or while the engine's is
// acquired. Commands and redirects read a view, which needs no lock.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/migration"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/replication/group"
	"github.com/redstart-db/redstart/internal/replication/raft"
	"github.com/redstart-db/redstart/internal/replication/replstate"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/wake"
)

const (
	// clusterDirectory is in the data directory, and holds nodeFile and a voter's log.
	clusterDirectory = "cluster"
	nodeFile         = "node.json"
	fileFormat       = 1

	// tickInterval is how often a node checks for work, and retries what has failed.
	tickInterval = 100 * time.Millisecond
	// minSaveInterval bounds how often state updates are written to disk.
	minSaveInterval = time.Second
)

// Options configure Open.
type Options struct {
	Engine *engine.Engine
	FS     vfs.FS
	Group  *group.Group
	Shard  *migration.Shard
	// Functions returns what FUNCTION DUMP would, with the engine's lock.
	Functions func() []byte
	// OnFailure is called on a fatal error. It must not block.
	OnFailure func(error)
}

// Node is a server's cluster control plane. The zero value is ready for Commands and Open.
type Node struct {
	Options
	log      *slog.Logger
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	notified chan struct{}
	started  atomic.Bool

	view   atomic.Pointer[view]
	voter  atomic.Pointer[voter]
	counts struct{ sent, received atomic.Int64 }
	saveMu sync.Mutex // held from reading the state until it is on disk
	closed bool       // under saveMu

	mu sync.Mutex
	clusterState
	identity         identity
	shutdownCause    error
	local            group.Status
	links            map[*link]struct{}
	primaryState     primaryState
	notifiedLiveness liveness // as of the last notification of the parent link
	pendingJoins     map[string]*joinRequest
}

// identity is a node's persistent identity.
type identity struct {
	Node  string `json:"node"`
	Shard string `json:"shard,omitempty"`
	Addr  string `json:"address,omitempty"`
	// BootstrapEpoch is the bootstrap of the shard that its group comes from.
	BootstrapEpoch uint64 `json:"founded,omitempty"`
	// Peers were the shard's members when it joined.
	Peers []string `json:"peers,omitempty"`
	// VoterID is the ID under which its directory holds the metadata log.
	VoterID uint64 `json:"keeper,string,omitempty"`
}

// storedNode is the content of nodeFile.
type storedNode struct {
	Format int `json:"format"`
	identity
	Metadata *Metadata `json:"map,omitempty"`
	Reports  []*Report `json:"reports,omitempty"`
}

func (n *Node) path(names ...string) string {
	return filepath.Join(append([]string{n.Engine.Config().Dir, clusterDirectory}, names...)...)
}

// Open reads nodeFile, before the group starts. The data directory must be locked.
func (n *Node) Open(o Options) error {
	n.Options, n.log, n.clusterState = o, o.Engine.Logger, newClusterState()
	n.notified, n.links, n.pendingJoins = make(chan struct{}, 1), map[*link]struct{}{}, map[string]*joinRequest{}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	var file storedNode
	err := raft.ReadChecksummed(n.FS, n.path(nodeFile), fileFormat, &file)
	n.identity = file.identity
	if errors.Is(err, fs.ErrNotExist) {
		if _, grouped, _ := raft.ReadIdentity(n.FS, n.Engine.Config().Dir); grouped {
			return fmt.Errorf("the data directory is a group member's, and lacks %s. Start it with its group setting, or empty it", n.path(nodeFile))
		}
		n.identity.Node = replstate.NewID()
		err = errors.Join(vfs.MkdirAll(n.FS, n.path()), n.save())
	} else if err == nil && file.Metadata != nil {
		n.m = file.Metadata
		for _, r := range file.Reports {
			n.mergeReport(r)
		}
		err = n.m.validate()
	}
	if err == nil {
		n.view.Store(n.buildView())
	}
	return err
}

// Start starts the background goroutines, once the group has started.
func (n *Node) Start() {
	n.started.Store(true)
	n.Notify()
	n.running.Go(n.run)
	n.running.Go(n.maintainParentLink)
	n.running.Go(n.pollUnlinkedNodes)
	n.running.Go(func() { n.fail(n.syncFiles()) })
}

// Close stops the node. The engine has been stopped, and the caller does not hold its lock.
func (n *Node) Close() error {
	if n.cancel == nil {
		return nil
	}
	n.cancel()
	n.running.Wait()
	if !n.started.Load() {
		return nil
	}
	err := errors.Join(n.voter.Load().close(), n.save())
	n.saveMu.Lock()
	defer n.saveMu.Unlock()
	n.closed = true
	return err
}

// ScheduleShutdown fails the node with cause once it is no longer a voter, or after 20 timeouts. Members
// removed in quick succession could otherwise cost the metadata its majority.
func (n *Node) ScheduleShutdown(cause error) { n.withLock(func() { n.shutdownCause = cause }) }

func (n *Node) fail(err error) {
	if err != nil && n.ctx.Err() == nil {
		n.OnFailure(err)
	}
}

func (n *Node) save() error {
	n.saveMu.Lock()
	defer n.saveMu.Unlock()
	n.mu.Lock()
	file := storedNode{fileFormat, n.identity, n.m, slices.Collect(maps.Values(n.reports))}
	n.mu.Unlock()
	return n.write(&file)
}

func (n *Node) write(file *storedNode) error {
	if n.closed {
		return command.ErrClosed
	}
	return raft.WriteChecksummed(n.FS, n.path(nodeFile), file)
}

// Notify makes the node refresh its state. It needs no lock, and never blocks.
func (n *Node) Notify() {
	if n.started.Load() {
		wake.Raise(n.notified)
	}
}

// timeout is the unit of all the node's timeouts.
func (n *Node) timeout() time.Duration {
	return time.Duration(max(n.Engine.Config().GroupElectionTimeout, 500)) * time.Millisecond
}

// Assignment returns the shard that the node is assigned to, for its group.
func (n *Node) Assignment() group.Assignment {
	v := n.view.Load()
	annotation, _ := json.Marshal(ownNodeInfo(n.Engine.Config(), v.identity)) // It has only numbers and strings.
	assignment := group.Assignment{Name: v.Shard, Annotation: string(annotation)}
	if s := v.ownShard; s != nil && s.BootstrapEpoch == v.BootstrapEpoch {
		// The shard's journal may show a bootstrap that the metadata has not recorded yet.
		isBootstrapped := s.Ready || slices.ContainsFunc(n.Shard.Spans(), func(span migration.Span) bool { return span.Epoch >= s.BootstrapEpoch })
		assignment.Addrs, assignment.MayBootstrap = s.Nodes, !isBootstrapped && slices.Contains(s.Nodes, v.Addr)
		if !assignment.MayBootstrap {
			assignment.Addrs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Nodes, v.Peers))))
		}
	}
	return assignment
}

// GroupChanged receives the status of the node's shard.
func (n *Node) GroupChanged(s group.Status) {
	n.mu.Lock()
	n.local = s
	n.mu.Unlock()
	n.Notify()
}

// run calls refresh after every notification and tick.
func (n *Node) run() {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for wake.Wait(n.ctx, n.notified, ticker.C) {
		n.mu.Lock()
		if n.m != nil {
			n.refresh()
		}
		n.mu.Unlock()
	}
}

// refresh acts on the current clusterState, with the lock.
func (n *Node) refresh() {
	n.localLiveness = n.voter.Load().leaderReport()
	n.refreshPrimary()
	n.updateLiveness(time.Now(), 8*n.timeout())
	if n.localLiveness.Leader != "" {
		for _, s := range n.m.Shards {
			if !s.Ready {
				n.sendJoinRequests(s.ID, s.Nodes, s.Nodes)
			}
		}
	}
	old, subtree := n.view.Load(), n.subtreeLiveness()
	if hasUpdates := old.updateCount != n.updateCount || !old.clusterLiveness.equal(n.clusterLiveness); hasUpdates || !subtree.equal(n.notifiedLiveness) {
		for l := range n.links {
			if hasUpdates || l.toParent {
				wake.Raise(l.updated)
			}
		}
	} else if n.isViewCurrent(old) {
		return
	}
	n.notifiedLiveness = subtree
	n.view.Store(n.buildView())
	if n.m != old.m {
		n.Group.NotifyAssignmentChanged()
	}
}

// syncFiles keeps nodeFile and the voter consistent with the metadata.
func (n *Node) syncFiles() error {
	var saved *view
	for last, lastMemberTime := (time.Time{}), time.Now(); wake.Sleep(n.ctx, tickInterval); {
		v := n.view.Load()
		if v.m == nil {
			continue
		}
		var shutdownCause error
		n.withLock(func() { shutdownCause = n.shutdownCause })
		if shutdownCause == nil {
			lastMemberTime = time.Now()
		} else if v.m.voterOn(v.Node) == nil || time.Since(lastMemberTime) > 20*n.timeout() {
			return shutdownCause
		}
		if v.ownShard == nil {
			return errors.New("this node's shard has been removed from its cluster. Empty its data directory before it is used again")
		} else if v.ownShard.BootstrapEpoch != v.BootstrapEpoch && (v.local.Self() != nil || !slices.Contains(v.ownShard.Nodes, v.Addr)) {
			return errors.New("this node's shard has been bootstrapped again without it. Empty its data directory before it joins again")
		} else if v.ownShard.BootstrapEpoch != v.BootstrapEpoch && v.local.Name != "" {
			if err := n.updateIdentity(func(p *identity) { p.BootstrapEpoch = v.ownShard.BootstrapEpoch }); err != nil {
				return err
			}
		}
		if err := n.syncVoter(v); err != nil {
			return err
		}
		if (saved == nil || saved.ownShard.Ready != v.ownShard.Ready || time.Since(last) >= minSaveInterval) && !v.isStoredAs(saved) {
			if err := n.save(); err != nil {
				return err
			}
			saved, last = v, time.Now()
		}
	}
	return nil
}

// updateIdentity changes the node's identity, and saves it with the latest metadata.
func (n *Node) updateIdentity(change func(*identity)) error {
	n.mu.Lock()
	change(&n.identity)
	n.mu.Unlock()
	defer n.Notify()
	return n.save()
}
