package binlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/kit"
)

const (
	// storeInterval is how often the position is stored, or else the target checked.
	storeInterval = 250 * time.Millisecond
	// replicaCheckInterval is how often the database is asked whether it has become a replica.
	replicaCheckInterval = time.Second
)

// A session follows the binlog from the stored position until anything fails. It
// has three goroutines: the reader, the writer, and one that stores positions.
type session struct {
	*Sync
	target           *target
	catalog          *catalog // the writer's
	initialPrimaries primaryIDs
	// gaps has, for each rule that awaits a repair, the stream entry that says why.
	gaps    map[*rule][]string
	applied atomic.Pointer[position] // with no repair outstanding
}

func (y *Sync) follow(ctx context.Context, client *kit.Client, token int64) (err error) {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &session{Sync: y, gaps: map[*rule][]string{}}
	if s.target, err = newTarget(client, y.config, token); err != nil {
		return err
	}
	if s.catalog, err = openCatalog(ctx, y.config); err != nil {
		return err
	}
	readerCatalog, err := openCatalog(ctx, y.config)
	if err != nil {
		return err
	}
	from, err := s.resume(ctx)
	if err != nil {
		return err
	}
	q, err := newQueue(from)
	if err != nil {
		return err
	}
	workers.Go(func() { cancel(readerCatalog.source.dump(ctx, from, newReader(ctx, readerCatalog, q, from).handle)) })
	workers.Go(func() { cancel(s.storePositions(ctx)) })
	cancel(s.write(ctx, q))
	return context.Cause(ctx)
}

func openCatalog(ctx context.Context, c *Config) (*catalog, error) {
	db, err := connect(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := db.checkSettings(); err != nil {
		return nil, err
	}
	return newCatalog(db)
}

// resume takes over the target, and returns where to follow from. A rule whose
// earlier changes may be missing from the target starts with a gap.
func (s *session) resume(ctx context.Context) (p position, err error) {
	db := s.catalog.source
	if s.initialPrimaries, err = s.target.listPrimaries(ctx, nil); err != nil {
		return p, err
	}
	stored, err := s.target.claim(ctx)
	if err != nil {
		return p, err
	}
	reason := "the rule is new"
	if stored == "" || s.reset.Load() {
		reason = "the target has no position: this is the first run, or it was flushed or evicted"
		if stored != "" {
			reason = "the position was reset"
		}
		p, err = db.currentPosition(ctx)
	} else if p, err = decodePosition(stored); err == nil {
		err = db.checkPosition(p)
	}
	if err != nil {
		return p, err
	}
	if intact, err := s.target.hasEffectsBefore(ctx, p); err != nil {
		return p, err
	} else if !intact {
		p.Rules, reason = nil, "a node of the target has lost writes from before the position"
	}
	var rules []string
	var gaps []effect
	for _, r := range s.config.rules {
		rules = append(rules, r.fingerprint())
		if !slices.Contains(p.Rules, r.fingerprint()) {
			gaps = append(gaps, r.gapEffect(s.config.prefix, "gap", reason))
		}
	}
	if !slices.Equal(rules, p.Rules) {
		p.Generation, p.Prepared = rand.Text(), nil
	}
	if p.Server != db.identity() { // it has other files, and may have logged the transactions in another order
		p.Generation, p.File, p.Offset = rand.Text(), "", 0
	}
	p.Rules, p.Server, p.Replicated = rules, db.identity(), db.replicatedPosition()
	if err := s.target.claimFences(ctx, p.Generation); err != nil {
		return p, err
	}
	if len(gaps) > 0 {
		s.log.Warn("changes before this position are unknown", "position", p.String(), "reason", reason, "rules", len(gaps))
	}
	if err := s.apply(ctx, gaps); err != nil {
		return p, err
	}
	if err := s.repairAll(ctx); err != nil {
		return p, err
	}
	// A generation is stored before its first stamp, or a crash would forget it.
	for err = errNotDurable; errors.Is(err, errNotDurable); {
		err = s.target.storePosition(ctx, s.initialPrimaries, 0, p)
	}
	if err == nil {
		s.reset.Store(false)
	}
	return p, err
}

func (s *session) apply(ctx context.Context, effects []effect) error {
	for _, e := range effects {
		if e.Op == opRepair {
			s.gaps[s.config.rules[e.Rule]] = e.Args
		}
	}
	if err := s.target.apply(ctx, effects); err != nil {
		return err
	}
	s.metrics.effects.Add(float64(len(effects)))
	return nil
}

func (s *session) repairAll(ctx context.Context) error {
	for r, fields := range s.gaps {
		start := time.Now()
		if err := s.repair(ctx, r, fields); err != nil {
			return err
		}
		delete(s.gaps, r)
		s.metrics.repairs.Inc()
		s.log.Info("repaired all keys", "rule", r.String(), "reason", fields[len(fields)-1], "took", time.Since(start))
	}
	return nil
}

// write applies batches. Repairs take at most half its time, so that consecutive gaps share one
// repair and other rules make progress.
func (s *session) write(ctx context.Context, q *queue) error {
	var spare []effect
	var repairDue <-chan time.Time
	var nextRepair time.Time
	recheck := time.NewTicker(replicaCheckInterval)
	defer recheck.Stop()
	defer s.metrics.following.Store(false)
	for {
		select {
		case <-q.ready:
		case <-repairDue:
		case <-recheck.C:
			// Not fatal yet: after a switchover, a new connection may reach the new primary.
			if unlogged, err := s.catalog.source.replicatesUnlogged(); unlogged || err != nil {
				return cmp.Or(err, errUnlogged)
			}
			continue
		case <-ctx.Done():
			return ctx.Err()
		}
		b := q.take(spare)
		spare = b.effects
		if len(b.effects) > 0 || !b.batchGTIDs.IsEmpty() {
			if err := s.catalog.source.waitUntilVisible(ctx, b); err != nil {
				return err
			}
			if err := s.apply(ctx, b.effects); err != nil {
				return err
			}
		}
		if start := time.Now(); len(s.gaps) > 0 && start.Before(nextRepair) {
			repairDue = time.After(nextRepair.Sub(start))
			continue
		} else if len(s.gaps) > 0 {
			if err := s.repairAll(ctx); err != nil {
				return err
			}
			nextRepair = time.Now().Add(time.Since(start))
		}
		s.applied.Store(&b.reached)
		if b.asOf.IsZero() {
			continue // the database may still reject the position
		}
		s.metrics.asOf.Store(b.asOf.UnixMilli())
		if !s.metrics.following.Swap(true) {
			s.log.Info("following", "position", b.reached.String())
		}
	}
}

func (s *session) storePositions(ctx context.Context) error {
	var stored position
	for probe := 1; ; probe++ {
		err := kit.Sleep(ctx, storeInterval)
		p := s.applied.Load()
		switch {
		case err != nil:
		case p != nil && (p.Transactions != stored.Transactions || p.File != stored.File):
			if err = s.target.storePosition(ctx, s.initialPrimaries, probe, *p); err == nil {
				stored = *p
				s.metrics.stored.SetToCurrentTime()
			}
		case probe%4 == 0:
			if err = s.target.checkPrimaries(ctx, s.initialPrimaries, nil); err == nil {
				err = s.target.Run(ctx, checkOwnerScript, []string{s.target.stateKey()}, s.target.session).Error()
			}
		}
		if errors.Is(err, errNotDurable) {
			s.log.Warn("the position is not stored yet", "error", err)
		} else if err != nil {
			return err
		}
	}
}
