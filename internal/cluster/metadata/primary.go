package metadata

// The cluster tasks of a shard's primary: it reports, sends join requests, bootstraps the shard, and
// exports slots. The metadata says what is pending, so the next primary resumes the same work.

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/migration"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/replication/group"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/wake"
)

// primaryState is the state of those tasks, under the node's lock.
type primaryState struct {
	task task
	stop context.CancelFunc // not nil until the task's goroutine has ended

	ready          uint64 // the epoch of the completed bootstrap
	migrationEpoch uint64
	progress       Progress
	problem        string
	reported       time.Time
}

// task is a bootstrap, an ownership check or a migration, in one term. The zero task is none.
type task struct {
	term, bootstrapEpoch, migrationEpoch uint64
	isOwnershipCheck, cancel             bool
}

// progressInterval is the minimum time between reports that differ only in progress. Every node receives
// each, so it grows with shardCount.
func progressInterval(shards int) time.Duration {
	return time.Duration(1+shards/16) * 250 * time.Millisecond
}

// refreshPrimary runs or cancels the primary's tasks, with the lock.
func (n *Node) refreshPrimary() {
	d, s := &n.primaryState, n.m.Shard(n.identity.Shard)
	self := n.local.Self()
	if s == nil || s.BootstrapEpoch != n.identity.BootstrapEpoch || self == nil || self.Role != Primary {
		if d.stop != nil {
			d.stop()
		}
		return
	}
	n.localLiveness.Shards = []string{s.ID}
	n.startPendingTask(s)
	if p, running := n.Shard.Progress(); running && p.Epoch == d.migrationEpoch && d.stop != nil && !d.progress.Phase.isFinal() {
		d.progress, d.problem = Progress{Phase(p.Phase), p.Keys, p.TotalKeys}, p.Problem
	}
	r := n.buildReport()
	if old := n.currentReport(s); old == nil || r.isUrgent(old) || r.Progress != old.Progress && time.Since(d.reported) >= progressInterval(len(n.m.Shards)) {
		r.Serial++
		n.mergeReport(r)
		d.reported = time.Now()
	}
	var unassigned []string
	for _, m := range n.local.Members {
		if m.Unassigned {
			unassigned = append(unassigned, m.Addr)
		}
	}
	n.sendJoinRequests(s.ID, unassigned, r.addresses())
}

func (s Phase) isFinal() bool { return s == Done || s == Aborted }

// isUrgent reports whether r differs from old in more than progress.
func (r *Report) isUrgent(old *Report) bool {
	return r.Term != old.Term || r.Ready != old.Ready || r.Problem != old.Problem || !sameMembers(r.Members, old.Members) ||
		r.Progress.Phase.isFinal() && (r.MigrationEpoch != old.MigrationEpoch || r.Progress != old.Progress)
}

func sameMembers(a, b []Member) bool {
	return slices.EqualFunc(a, b, func(a, b Member) bool { return a.NodeInfo == b.NodeInfo && a.Addr == b.Addr && a.Role == b.Role })
}

// buildReport returns the shard's last report, updated with this node's state.
func (n *Node) buildReport() *Report {
	r, d := &Report{Shard: n.identity.Shard}, &n.primaryState
	if old := n.reports[r.Shard]; old != nil && old.BootstrapEpoch == n.identity.BootstrapEpoch {
		*r = *old
	}
	before := r.Members
	r.BootstrapEpoch, r.Term, r.Members = n.identity.BootstrapEpoch, n.local.Term, nil
	for _, m := range n.local.Members {
		if m.ID == n.local.MemberAt(m.Addr).ID { // Any other is about to be removed.
			r.Members = append(r.Members, Member{NodeInfo: nodeInfoOf(m, before), Addr: m.Addr, Role: m.Role, Offset: m.Applied})
		}
	}
	if r.Primary() == nil {
		r.Members = append(r.Members, Member{NodeInfo: nodeInfoOf(*n.local.Primary(), before), Addr: n.local.Primary().Addr, Role: Primary})
	}
	if n.local.Primary().Self {
		r.Ready, r.Problem = r.Ready || d.ready == r.BootstrapEpoch, d.problem
		if d.migrationEpoch >= r.MigrationEpoch && d.progress.Phase != "" {
			r.MigrationEpoch, r.Progress = d.migrationEpoch, d.progress
		}
	}
	return r
}

// nodeInfoOf returns what a member announces, or last announced, or else defaults from its address.
func nodeInfoOf(m group.Member, before []Member) (c NodeInfo) {
	if json.Unmarshal([]byte(m.Annotation), &c) == nil {
		return c
	} else if old := find(before, func(old *Member) bool { return old.Addr == m.Addr }); old != nil {
		return old.NodeInfo
	}
	return NodeInfo{ID: fmt.Sprintf("%x", sha256.Sum256([]byte(m.Addr)))[:idLength], Port: m.Client.Port}
}

// startPendingTask starts the pending task, once the previous one has ended.
func (n *Node) startPendingTask(s *Shard) {
	d, pending := &n.primaryState, task{term: n.local.Term}
	m := find(n.m.Migrations, func(m *Migration) bool { return m.From == s.ID && m.Epoch != 0 })
	var run func(context.Context) error
	switch {
	case !s.Ready && d.ready != s.BootstrapEpoch:
		pending.bootstrapEpoch = s.BootstrapEpoch
		slots := n.m.SlotsOf(s.ID)
		run = func(ctx context.Context) error { return n.bootstrap(ctx, slots, pending.bootstrapEpoch) }
	case !n.m.agreesWith(s, n.Shard.Spans()):
		pending.isOwnershipCheck = true
		checked := n.m
		run = func(ctx context.Context) error { return n.checkOwnership(ctx, checked, s) }
	case s.Ready && m != nil && (d.migrationEpoch != m.Epoch || !d.progress.Phase.isFinal()):
		pending.migrationEpoch, pending.cancel = m.Epoch, m.Cancel
		run = func(ctx context.Context) error { return n.exportSlots(ctx, m) }
	}
	if d.stop != nil {
		if d.task != pending {
			d.stop()
		}
		return
	} else if run == nil {
		return
	}
	if pending.migrationEpoch != 0 && pending.migrationEpoch != d.migrationEpoch {
		d.migrationEpoch, d.progress, d.problem = pending.migrationEpoch, Progress{}, ""
	}
	ctx, stop := context.WithCancel(n.ctx)
	d.task, d.stop = pending, stop
	n.running.Go(func() {
		defer n.Notify()
		defer stop()
		err := run(ctx)
		if err != nil && ctx.Err() == nil {
			n.log.Debug("A bootstrap, ownership check or migration failed; retrying", "error", err)
			if !pending.isOwnershipCheck {
				n.withLock(func() { d.problem = err.Error() })
			}
			wake.Sleep(ctx, tickInterval)
		}
		n.withLock(func() { d.stop = nil })
	})
}

func (n *Node) withLock(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *Node) bootstrap(ctx context.Context, slots []Range, epoch uint64) error {
	if err := n.copyFunctions(ctx); err != nil {
		return fmt.Errorf("cannot get the functions: %w", err)
	}
	if err := n.Shard.Assign(ctx, slot.SetOf(slots), epoch); err != nil {
		return err
	}
	n.withLock(func() { n.primaryState.ready, n.primaryState.problem = epoch, "" })
	return nil
}

// copyFunctions commits the functions of the oldest ready shard that responds, if there is one.
func (n *Node) copyFunctions(ctx context.Context) (err error) {
	v := n.view.Load()
	var dump []byte
	for _, s := range v.m.Shards {
		if !s.Ready || s.ID == v.Shard {
			continue
		} else if r := v.reports[s.ID]; r == nil {
			err = errors.New("no shard's primary is known")
		} else if dump, err = n.callNode(ctx, r.Primary().Addr, "FUNCTIONS", v.m.Cluster); err == nil {
			break
		}
	}
	if len(dump) == 0 {
		return err
	}
	args := [][]byte{[]byte("FUNCTION"), []byte("RESTORE"), dump, []byte("REPLACE")}
	return n.commit(ctx, func() error {
		a := n.Engine.NewApplier()
		a.Journal = true
		a.Add(args, resp.AppendCommand(nil, args...))
		return a.Run()
	})
}

// commit runs f with the engine's lock, and waits until its writes are committed and the node is confirmed
// to have been the primary.
func (n *Node) commit(ctx context.Context, f func() error) (err error) {
	e := n.Engine
	var log journal.Releaser
	var index uint64
	engineErr := e.Do(func() {
		err = migration.ErrNotPrimary
		if e.Effects.Log() != nil && !e.Role().Follows && !e.Paused() {
			err = f()
			log, index = e.Effects.Log(), e.Effects.Barrier()
		}
	})
	if err = cmp.Or(engineErr, err); err != nil {
		return err
	}
	return journal.WaitForRelease(ctx, log, index)
}

func (n *Node) exportSlots(ctx context.Context, m *Migration) error {
	outcome, err := n.Shard.Migrate(ctx, migration.Migration{
		Epoch: m.Epoch, Slots: slot.SetOf(m.Slots), To: m.To, Cancel: m.Cancel,
		Addrs: func() []string { return n.view.Load().addressesOf(m.To) },
	})
	if err != nil {
		return err
	}
	n.withLock(func() {
		d := &n.primaryState
		d.progress.Phase, d.progress.Keys, d.problem = Done, d.progress.Total, ""
		if !outcome.Migrated {
			d.progress, d.problem = Progress{Phase: Aborted}, cmp.Or(outcome.Reason, "the migration was aborted")
		}
	})
	return nil
}

// addressesOf returns those of a shard's members, with the likely primary's first.
func (v *view) addressesOf(shard string) (addrs []string) {
	if r := v.reports[shard]; r != nil {
		primary := r.Primary().Addr
		return append([]string{primary}, slices.DeleteFunc(r.addresses(), func(addr string) bool { return addr == primary })...)
	} else if s := v.m.Shard(shard); s != nil {
		return s.Nodes
	}
	return nil
}
