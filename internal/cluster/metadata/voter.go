package metadata

// A voter is a member of the metadata's Raft group. Its directory holds that group's journal and a
// snapshot of the metadata. Only committed versions reach the node's clusterState.

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/raft"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/wake"
)

const (
	voterDirectory = "map"
	snapshotFile   = "snapshot.json"
	// snapshotInterval is the number of entries between snapshots.
	snapshotInterval = 256
)

// snapshot is the file that precedes the metadata log.
type snapshot struct {
	Format   int                   `json:"format"`
	Base     raft.SnapshotMetadata `json:"base"`
	Metadata *Metadata             `json:"map"`
}

type voter struct {
	Voter
	node    *Node
	raft    *raft.Node
	cancel  context.CancelFunc
	running sync.WaitGroup
	// leaderTerm is zero unless it leads. It exceeds every earlier term, also of a lost log.
	leaderTerm          atomic.Uint64
	convergedVersion    atomic.Uint64
	isSnapshotRequested atomic.Bool
	// updateLock is held from reading the metadata until the resulting change is committed.
	updateLock chan struct{}

	mu      sync.Mutex
	m       *Metadata // including uncommitted changes; nil while it is not a prefix of the log
	applied uint64
	term    *raft.LeaderLog

	fileMu   sync.Mutex
	base     uint64 // of the snapshot on disk
	incoming *snapshot
}

// syncVoter starts or stops this node's voter, as the metadata requires.
func (n *Node) syncVoter(v *view) error {
	listed := v.m.voterOn(v.Node)
	var storedID uint64
	n.withLock(func() { storedID = n.identity.VoterID })
	if storedID != 0 && (listed == nil || listed.ID != storedID) {
		// The metadata that removes it is saved first, so that it never restarts as a voter without a log.
		err := errors.Join(n.voter.Swap(nil).close(), n.updateIdentity(func(p *identity) { p.VoterID = 0 }))
		return cmp.Or(err, n.clearVoterDirectory())
	} else if listed == nil || n.voter.Load() != nil {
		return nil
	}
	if storedID == 0 {
		if err := n.initVoterDirectory(v.m, listed); err != nil {
			return err
		}
	}
	k := &voter{Voter: *listed, node: n, updateLock: make(chan struct{}, 1)}
	if err := k.open(); err != nil {
		return fmt.Errorf("cannot open the metadata log: %w. Empty the data directory, and the node rejoins its shard", err)
	}
	n.voter.Store(k)
	return nil
}

func (n *Node) clearVoterDirectory() error {
	dir := n.path(voterDirectory)
	if err := errors.Join(vfs.MkdirAll(n.FS, dir), journal.Remove(n.FS, dir)); err != nil {
		return err
	}
	if err := n.FS.Remove(filepath.Join(dir, snapshotFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return n.FS.SyncDir(dir)
}

// initVoterDirectory creates the voter's files. The voter of a log's first version bootstraps the group.
func (n *Node) initVoterDirectory(m *Metadata, k *Voter) error {
	if err := n.clearVoterDirectory(); err != nil {
		return err
	}
	raftIdentity, base := raft.Identity{ID: k.ID}, raft.SnapshotMetadata{}
	copy(raftIdentity.Group[:], m.Cluster)
	if m.Version == m.LogStartVersion {
		base = raft.SnapshotMetadata{Index: 1, Term: 1, Membership: raft.Membership{Version: 1, Members: []raft.Member{{ID: k.ID, Addr: k.Addr}}}}
		if err := raft.WriteChecksummed(n.FS, n.path(voterDirectory, snapshotFile), snapshot{fileFormat, base, m}); err != nil {
			return err
		}
	}
	if err := raft.InitMember(n.FS, n.path(voterDirectory), raftIdentity, base); err != nil {
		return err
	}
	return n.updateIdentity(func(p *identity) { p.VoterID = k.ID })
}

func (k *voter) open() error {
	n := k.node
	s, err := k.readSnapshot()
	if err != nil {
		return err
	}
	k.base = s.Base.Index
	k.raft, err = raft.Open(raft.Options{
		FS: n.FS, Dir: n.path(voterDirectory), Base: s.Base, Machine: k, Logger: n.log.With("group", "metadata"), Dial: k.dial,
		ElectionTimeout: n.timeout(), StallTimeout: 20 * n.timeout(), Stored: func() {}, Changed: n.Notify, Failed: n.fail,
	})
	if err != nil {
		return err
	}
	var ctx context.Context
	ctx, k.cancel = context.WithCancel(n.ctx)
	k.raft.Start()
	k.running.Go(func() { k.reconcile(ctx) })
	k.running.Go(func() {
		for wake.Sleep(ctx, tickInterval) {
			n.fail(k.compact())
		}
	})
	return nil
}

// close does nothing to a nil voter.
func (k *voter) close() error {
	if k == nil {
		return nil
	}
	k.cancel()
	k.running.Wait()
	return k.raft.Close()
}

// leaderReport returns the leadership of k, which may be nil, as a liveness report.
func (k *voter) leaderReport() (p liveness) {
	if k != nil && k.leaderTerm.Load() != 0 {
		p.Leader, p.Term, p.ConvergedVersion = k.Addr, k.leaderTerm.Load(), k.convergedVersion.Load()
	}
	return p
}

func (k *voter) dial(ctx context.Context, id uint64) (net.Conn, error) {
	m := k.node.view.Load().m
	to, _ := k.raft.Status().Membership.Find(id)
	if listed := find(m.Voters, func(k *Voter) bool { return k.ID == id }); listed != nil {
		to.Addr = listed.Addr
	}
	err := errors.New("the metadata voter is unknown")
	if to.Addr != "" {
		var conn *respclient.Conn
		timeout := peerlink.HandshakeTimeout(k.node.Engine.Config())
		if conn, err = linkProtocol.Open(ctx, k.node.Group.Dial, to.Addr, timeout, m.Cluster, "MAP", strconv.FormatUint(id, 10)); err == nil {
			return conn.Conn, nil
		}
	}
	wake.Sleep(ctx, tickInterval)
	return nil, err
}

// readSnapshot returns the snapshot, which is empty until one has been received.
func (k *voter) readSnapshot() (s snapshot, err error) {
	err = raft.ReadChecksummed(k.node.FS, k.node.path(voterDirectory, snapshotFile), fileFormat, &s)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	return s, err
}

// writeSnapshot replaces the snapshot, unless the stored one is newer.
func (k *voter) writeSnapshot(s *snapshot) error {
	k.fileMu.Lock()
	defer k.fileMu.Unlock()
	if s.Base.Index < k.base {
		return nil
	}
	k.base = s.Base.Index
	return raft.WriteChecksummed(k.node.FS, k.node.path(voterDirectory, snapshotFile), s)
}

// compact takes a snapshot if one is due.
func (k *voter) compact() error {
	k.fileMu.Lock()
	last := k.base
	k.fileMu.Unlock()
	if !k.isSnapshotRequested.Swap(false) && k.raft.Status().Applied < last+snapshotInterval {
		return nil
	}
	k.mu.Lock()
	s := &snapshot{Format: fileFormat, Metadata: k.m}
	var committed func() error
	s.Base, committed = k.raft.BeginSnapshot(k.term, k.applied)
	k.mu.Unlock()
	if s.Metadata == nil || committed() != nil {
		return nil //nolint:nilerr // It is retried at the next tick.
	}
	k.raft.Journal().Rotate()
	if err := k.writeSnapshot(s); err != nil {
		return err
	}
	return k.raft.Compact(s.Base)
}

func (k *voter) publish(m *Metadata, by *change) {
	k.node.withLock(func() { k.node.mergeMetadata(m, by) })
	k.node.Notify()
}

func (k *voter) Restore() (uint64, error) {
	s, err := k.readSnapshot()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.m, k.applied = s.Metadata, s.Base.Index
	if s.Metadata != nil {
		k.publish(s.Metadata, nil)
	}
	return k.applied, err
}

func (k *voter) Apply(effects [][]byte, index uint64) (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, data := range effects {
		c := new(change)
		if err = json.Unmarshal(data, c); err == nil && k.m == nil {
			err = errors.New("there is no snapshot")
		}
		if err == nil {
			k.m, err = k.m.apply(c)
		}
		if err != nil {
			return fmt.Errorf("cannot apply the metadata log up to entry %d: %w", index, err)
		}
		k.publish(k.m, c)
	}
	k.applied = index
	return nil
}

func (k *voter) BecomePrimary(t *raft.LeaderLog) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.term = t
	k.leaderTerm.Store(k.m.LogStartVersion + k.raft.Status().Term)
	k.publish(k.m, nil)
	return nil
}

func (k *voter) BecomeFollower(t *raft.LeaderLog) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.term, k.applied = nil, t.Position()
	if t.HasUncommittedWrites() {
		k.m = nil
	}
	k.leaderTerm.Store(0)
	k.node.Notify()
	return nil
}

func (k *voter) OpenSnapshot() (io.ReadCloser, raft.SnapshotMetadata, error) {
	s, err := k.readSnapshot()
	text, _ := json.Marshal(s) // It has only numbers and strings.
	return io.NopCloser(bytes.NewReader(text)), s.Base, err
}

func (k *voter) RequestSnapshot() { k.isSnapshotRequested.Store(true) }

func (k *voter) Receive(file io.Reader, use func()) error {
	text, err := io.ReadAll(io.LimitReader(file, maxMessage))
	s := new(snapshot)
	if err = cmp.Or(err, json.Unmarshal(text, s)); err != nil {
		return err
	} else if s.Format != fileFormat || s.Metadata == nil {
		return errors.New("the metadata snapshot has an unsupported format")
	} else if err := s.Metadata.validate(); err != nil {
		return err
	}
	k.incoming = s
	use()
	return nil
}

func (k *voter) Install() error { return k.writeSnapshot(k.incoming) }
