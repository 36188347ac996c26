package lock

// A grant is one continuous ownership of one target. Its holder ID is never reused, so a
// delayed request cannot renew or release a later grant.
//
// The lease is counted from before the request was sent, and a tenth of it is reserved for
// clock drift and for the holder to stop. So a grant expires locally before it can expire at
// the server.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/internal/cleanup"
)

type grant struct {
	*target
	holder     string
	token      int64
	holds      atomic.Int64
	validUntil atomic.Pointer[time.Time]
	ctx        context.Context
	cancel     context.CancelCauseFunc
}

// An owner lists its grants by channel, which both sides of a read-write lock share.
type owner struct {
	mu     sync.Mutex
	grants map[string]*grant
}

// acquire re-enters a grant that the owner or this same acquisition has, or obtains a new one.
func (t *target) acquire(ctx context.Context, siblings []*grant, wait bool) (*grant, error) {
	if t.err != nil {
		return nil, t.err
	}
	if g := t.findReentrantGrant(siblings); g != nil {
		if t.isWriter && !g.isWriter {
			return nil, ErrUpgrade
		}
		return g, g.reenter(ctx)
	}
	l := t.locker
	g := &grant{target: t, holder: l.uuid + ":" + kit.Int(l.grants.Add(1))}
	var err error
	if wait {
		err = g.wait(ctx)
	} else if _, err = g.attempt(ctx, false); err == nil && g.token == 0 {
		err = ErrBusy
	}
	if err != nil {
		return nil, err
	}
	g.holds.Store(1)
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	if !l.client.Go(g.runWatchdog) {
		return nil, kit.ErrClosed
	}
	if o := l.owner; o != nil && !t.isSemaphore {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.grants[t.channel()] = g
	}
	return g, nil
}

func (t *target) findReentrantGrant(siblings []*grant) *grant {
	if t.isSemaphore {
		return nil
	}
	for _, g := range siblings {
		if g.locker.client == t.locker.client && g.channel() == t.channel() {
			return g
		}
	}
	o := t.locker.owner
	if o == nil {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.grants[t.channel()]
}

func (g *grant) run(ctx context.Context, script *kit.Script, waiting bool) (int64, error) {
	l, enqueue := g.locker, "0"
	if waiting && g.isReadWrite {
		enqueue = "1"
	}
	return l.client.Run(ctx, script, g.keys, g.holder, kit.Millis(l.Lease), kit.Int(max(1, g.holds.Load())),
		l.client.PublishCommand(), kit.Millis(l.TokenTTL), kit.Int(g.limit), enqueue).AsInt64()
}

// attempt sets the token, or returns the remaining time of the conflicting lease.
func (g *grant) attempt(ctx context.Context, waiting bool) (time.Duration, error) {
	sent := time.Now()
	n, err := g.runAcquire(ctx, waiting)
	if err == nil && n <= 0 {
		return time.Duration(-n) * time.Millisecond, nil
	}
	if err == nil && !g.extend(sent) {
		g.abandon()
		err = fmt.Errorf("%w: the reply took as long as the lease", ErrLost)
	}
	if err != nil {
		return 0, err
	}
	g.token = n
	return 0, nil
}

// runAcquire runs the acquire script. If ctx ends, the script still completes and is then
// undone: an immediate release could overtake it on another connection, and leave the lock held
// for a whole lease.
func (g *grant) runAcquire(ctx context.Context, waiting bool) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	var n int64
	answered := make(chan error)
	if !g.locker.client.Go(func(context.Context) {
		var err error
		n, err = g.run(context.WithoutCancel(ctx), g.scripts.acquire, waiting)
		select {
		case answered <- err:
			if err == nil {
				return
			}
		case <-ctx.Done():
		}
		g.abandon()
	}) {
		return 0, kit.ErrClosed
	}
	select {
	case err := <-answered:
		return n, err
	case <-ctx.Done():
		return 0, fmt.Errorf("%w: %w", kit.ErrUnavailable, ctx.Err())
	}
}

// abandon frees what a failed acquisition may have taken.
func (g *grant) abandon() {
	g.locker.client.Go(func(ctx context.Context) { _, _ = g.run(ctx, g.scripts.release, false) })
}

// extend counts a lease from the given time, and reports whether any is left.
func (g *grant) extend(sent time.Time) bool {
	validUntil := sent.Add(g.locker.Lease - g.locker.Lease/10)
	g.validUntil.Store(&validUntil)
	return time.Now().Before(validUntil)
}

// check returns why the grant has ended, if it has.
func (g *grant) check() error {
	if !time.Now().Before(*g.validUntil.Load()) {
		g.cancel(ErrLost)
	}
	if g.locker.client.Context().Err() != nil {
		g.cancel(fmt.Errorf("%w: %w", ErrLost, kit.ErrClosed))
	}
	return context.Cause(g.ctx)
}

// renew extends the lease, and tells the server the number of holds.
func (g *grant) renew(ctx context.Context) error {
	if err := g.check(); err != nil {
		return err
	}
	sent := time.Now()
	held, err := g.run(ctx, g.scripts.renew, false)
	if err != nil {
		return err
	}
	if held == 0 {
		g.cancel(ErrLost)
	}
	if err := g.check(); err != nil {
		return err
	}
	g.extend(sent)
	return nil
}

// runWatchdog renews the lease until the grant ends.
func (g *grant) runWatchdog(lifetime context.Context) {
	defer context.AfterFunc(lifetime, func() { _ = g.check() })()
	lease := g.locker.Lease
	for g.check() == nil {
		validUntil := *g.validUntil.Load()
		ctx, cancel := context.WithDeadline(g.ctx, validUntil)
		due := validUntil.Add(lease/10 - lease + lease/3)
		for pause := time.Until(due); kit.Sleep(ctx, pause) == nil && g.renew(ctx) != nil; {
			pause = lease / 100
		}
		cancel()
	}
}

func (g *grant) reenter(ctx context.Context) error {
	g.holds.Add(1)
	err := g.renew(ctx)
	if err != nil {
		_ = g.release(ctx) // only the hold count can be wrong, and the watchdog corrects it
	}
	return err
}

// release ends one hold. The last one ends the grant.
func (g *grant) release(ctx context.Context) error {
	client, lostErr := g.locker.client, g.check()
	if g.holds.Add(-1) > 0 {
		return errors.Join(lostErr, cleanup.Run(ctx, client, g.renew))
	}
	g.cancel(ErrReleased)
	if o := g.locker.owner; o != nil {
		o.mu.Lock()
		if o.grants[g.channel()] == g {
			delete(o.grants, g.channel())
		}
		o.mu.Unlock()
	}
	return errors.Join(lostErr, cleanup.Run(ctx, client, func(ctx context.Context) error {
		held, err := g.run(ctx, g.scripts.release, false)
		if err == nil && held == 0 && lostErr == nil {
			return ErrLost
		}
		return err
	}))
}
