// Package migration tracks which slots a shard owns, and migrates slots between shards.
//
// Slot ownership is stored in the shard's own journal and snapshots, so its followers and its next primary
// agree on it. Nothing else decides what a shard serves.
//
// A migration sends a snapshot of the slots and then the writes since. Three commits follow: the source
// freezes the slots, the target commits ownership, the source drops them. Under any failure, two shards
// never serve one slot, and the owner has every acknowledged write.
package migration

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/storage/datadir"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/wake"
)

// ErrNotPrimary reports a node that is not its shard's primary, or no longer.
var ErrNotPrimary = errors.New("this node is not its shard's primary")

// Options configure Start. The callbacks run with the engine's lock, and may be nil.
type Options struct {
	Engine *engine.Engine
	Store  *datadir.Store
	Dial   respclient.DialFunc
	// OnChange is called after every change of Spans, before the engine routes by it.
	OnChange func()
	// OnKeysReplaced is called when keys are added or dropped in a way that PSYNC replicas cannot replay.
	OnKeysReplaced func()
	// ID returns the shard's name in Migration.To, so that slots never go to another shard that has reused
	// an address.
	ID func() string
}

// Shard is a node's slot ownership and migrations. The zero value is ready for Commands and Start. Call no
// method with the engine's lock, unless it needs none.
type Shard struct {
	Options
	started   atomic.Bool
	spans     atomic.Pointer[[]Span]
	progress  atomic.Pointer[Progress]
	migrateMu sync.Mutex // held throughout Migrate

	// These are under the engine's lock.
	applier *engine.Applier
	table   ownershipTable
	imports []*importer
}

// Start attaches the shard to its engine and its store, before the store is loaded.
func (s *Shard) Start(o Options) {
	s.Options, s.applier = o, o.Engine.NewApplier()
	s.applier.Journal = true
	s.table = newOwnershipTable()
	_ = o.Engine.Do(func() { // A stopped engine needs neither.
		o.Store.Ownership = (*snapshotState)(s)
		o.Engine.AddPeriodicTask(s.discardOrphans)
	})
	s.started.Store(true)
}

// Close waits for a running Migrate. The engine must have been stopped.
func (s *Shard) Close() {
	s.migrateMu.Lock()
	defer s.migrateMu.Unlock()
	s.progress.Store(nil)
}

// Assign makes the shard serve unowned slots, and returns once that is committed. Slots already at epoch
// or later are unchanged. For the others, keys from an unfinished import are dropped.
func (s *Shard) Assign(ctx context.Context, slots slot.Set, epoch uint64) error {
	t, err := s.currentTerm()
	if err != nil {
		return err
	}
	return t.commit(ctx, func() error {
		importing := s.table.filter(slots, func(h ownership) bool { return h.State == Importing && h.Epoch < epoch })
		s.endImports(importing)
		if err := s.record(importing, Absent, 0, ""); err != nil {
			return err
		}
		unowned := s.table.filter(slots, func(h ownership) bool { return h.State == Absent && h.Epoch < epoch })
		return s.record(unowned, Serving, epoch, "")
	})
}

// term is one period as primary. A migration attempt stays within one, so its later entries follow the
// state that it has read from memory.
type term struct {
	engine *engine.Engine
	log    effect.Log
}

func isPrimary(e *engine.Engine) bool {
	return e.Effects.Log() != nil && e.Effects.Log().Err() == nil && !e.Role().Follows && e.Role().WriteError == nil && !e.Loading()
}

func (s *Shard) currentTerm() (t term, err error) {
	t.engine = s.Engine
	err = s.Engine.Do(func() {
		if isPrimary(s.Engine) {
			t.log = s.Engine.Effects.Log()
		}
	})
	if err == nil && t.log == nil {
		err = ErrNotPrimary
	}
	return t, err
}

// do runs f under the lock unless the term has ended, and returns the last entry's index. It waits while
// writes are paused, since a leadership transfer requires that there are none.
func (t term) do(ctx context.Context, f func() error) (index uint64, err error) {
	for e := t.engine; ctx.Err() == nil; wake.Sleep(ctx, pollInterval) {
		paused := false
		engineErr := e.Do(func() {
			if !isPrimary(e) || e.Effects.Log() != t.log {
				err = ErrNotPrimary
			} else if paused = e.Paused(); !paused {
				err = f()
				index = e.Effects.LastIndex()
			}
		})
		if engineErr != nil {
			return 0, errors.Join(ErrNotPrimary, engineErr)
		} else if !paused {
			return index, err
		}
	}
	return 0, context.Cause(ctx)
}

// commit is do, and waits until all that f has seen or written is committed.
func (t term) commit(ctx context.Context, f func() error) error {
	index, err := t.do(ctx, f)
	if err != nil {
		return err
	}
	return t.await(ctx, index)
}

func (t term) await(ctx context.Context, index uint64) error {
	err := journal.WaitForRelease(ctx, t.log, index)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return ErrNotPrimary
	}
	return nil
}

// pollInterval is how often the end of a pause or of a snapshot is checked.
const pollInterval = 5 * time.Millisecond
