package migration

// The source's side. A migration is retried until it is decided, each attempt over a new link. Three rules
// keep a slot from being served twice:
//
//   - Opening a link ends every earlier one for those slots at the target, which reports
//     whether it owns them only once that answer is committed.
//   - Slots are unfrozen only on the answer that it does not, never by a timeout.
//   - An attempt sends ADOPT only once its own freeze is committed, and with it
//     every write that it has sent.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/wake"
)

// Migration moves slots from this shard to another.
type Migration struct {
	// Epoch identifies the migration, and exceeds that of any earlier one.
	Epoch uint64
	Slots slot.Set
	To    string
	// Addrs returns the target's members, the likeliest primary first.
	Addrs func() []string
	// Cancel aborts the migration, unless the target already owns the slots.
	Cancel bool
}

// Outcome is the final result of a migration.
type Outcome struct {
	Migrated bool
	// Reason says why it was aborted.
	Reason string
}

// The phases of an attempt, in order.
const (
	Connecting = "connecting"
	Copying    = "copying"   // the snapshot
	Following  = "following" // the writes since
	Freezing   = "frozen"
)

// Progress describes the running migration. Keys counts what the target has stored, and Problem
// is the last attempt's error.
type Progress struct {
	Epoch           uint64
	Phase           string
	Keys, TotalKeys int64
	Problem         string
}

// Progress reports on the running migration, if any. It needs no lock.
func (s *Shard) Progress() (p Progress, running bool) {
	if p := s.progress.Load(); p != nil {
		return *p, true
	}
	return p, false
}

// permanentError is a failure that a retry would not fix.
type permanentError struct{ error }

// Migrate starts or resumes m at the source's primary, and returns once its outcome is committed. After an
// error it may be in any phase, even with its slots frozen, so a primary must call it again.
func (s *Shard) Migrate(ctx context.Context, m Migration) (Outcome, error) {
	s.migrateMu.Lock()
	defer s.migrateMu.Unlock()
	defer s.progress.Store(nil)
	t, err := s.currentTerm()
	if err != nil {
		return Outcome{}, err
	}
	g := &exporter{Shard: s, Migration: m, term: t, reason: "it was cancelled"}
	for attemptCount := 0; ; attemptCount++ {
		g.setProgress(Progress{Phase: Connecting})
		state, err := g.readState(ctx)
		if err != nil {
			return Outcome{}, err
		}
		switch {
		case state.Epoch == m.Epoch && state.State == Absent:
			return Outcome{Migrated: true}, nil
		case state.Epoch == m.Epoch:
			return Outcome{Reason: g.reason}, nil
		case g.Cancel && state.State == Serving:
			err = g.commitOutcome(ctx, Serving, "")
		default:
			err = g.attempt(ctx, state.State == Frozen, attemptCount)
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, ErrNotPrimary) {
			g.backOff(ctx, err, attemptCount)
		}
	}
}

// exporter is the state of one call of Migrate.
type exporter struct {
	*Shard
	Migration
	term
	reason, lastError string
	frozen            bool // as last observed
}

func (g *exporter) setProgress(p Progress) {
	p.Epoch, p.Problem = g.Epoch, g.lastError
	g.progress.Store(&p)
}

// readState returns the ownership of the slots. The migration is decided if that has its epoch.
func (g *exporter) readState(ctx context.Context) (state ownership, err error) {
	err = g.commit(ctx, func() error {
		for _, state = range []ownership{{State: Absent, Epoch: g.Epoch}, {State: Serving, Epoch: g.Epoch}} {
			if g.table.all(g.Slots, func(h ownership) bool { return h.Epoch == g.Epoch && (h.State == state.State) }) {
				return nil
			}
		}
		for _, state = range []ownership{{State: Serving}, {State: Frozen, MigrationEpoch: g.Epoch}} {
			if g.table.all(g.Slots, func(h ownership) bool {
				return h.Epoch < g.Epoch && h.State == state.State && h.MigrationEpoch == state.MigrationEpoch
			}) {
				return nil
			}
		}
		return fmt.Errorf("this shard does not serve all of slots %s, or has migrated some since epoch %d", g.Slots, g.Epoch)
	})
	g.frozen = state.State == Frozen
	return state, err
}

func (g *exporter) commitOutcome(ctx context.Context, state State, to string) error {
	return g.commit(ctx, func() error { return g.record(g.Slots, state, g.Epoch, to) })
}

// backOff records an attempt's error, and sleeps: briefly if the slots are frozen.
func (g *exporter) backOff(ctx context.Context, err error, attemptCount int) {
	const step, maxDelay = 20 * time.Millisecond, time.Second
	if err.Error() != g.lastError {
		g.Engine.Logger.Warn("A slot migration attempt failed", "epoch", g.Epoch, "error", err)
	}
	g.lastError = err.Error()
	g.setProgress(Progress{Phase: Connecting})
	switch {
	case errors.As(err, new(permanentError)):
		g.Cancel, g.reason = true, g.lastError
	case g.frozen:
		wake.Sleep(ctx, step)
	default:
		wake.Sleep(ctx, min(time.Duration(attemptCount+1)*step, maxDelay))
	}
}

func (g *exporter) attempt(ctx context.Context, frozen bool, attemptCount int) error {
	l, targetOwns, err := g.dial(ctx, attemptCount)
	if err != nil {
		return err
	}
	defer l.close()
	if targetOwns && !frozen {
		return errors.New("the target has slots that this node never froze")
	}
	if !targetOwns {
		if frozen {
			if err := g.commit(ctx, func() error { return g.record(g.Slots, Serving, 0, "") }); err != nil {
				return err
			}
		}
		g.frozen = false
		if g.Cancel {
			return nil
		}
		if err := g.transfer(ctx, l); err != nil {
			return err
		}
	}
	if err = g.commitOutcome(ctx, Absent, g.To); err == nil {
		g.Engine.Logger.Info("Exported slots to another shard", "slots", g.Slots.Len(), "epoch", g.Epoch, "shard", g.To)
	}
	return err
}
