package lock

import (
	"context"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/kit"
)

// A queue orders a Locker's waiters for one target. Only the first sends attempts, so a release
// costs one attempt per process and not per waiter.
type queue struct {
	waiters int           // guarded by the Locker's mutex
	turn    chan struct{} // held by the first waiter; senders are served in order

	// These belong to the first waiter.
	watch   *kit.Watch
	retryAt time.Time // the lock is taken until then, unless a message says otherwise
}

func (l *lockerState) joinQueue(key string) *queue {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.queues[key]
	if q == nil {
		q = &queue{turn: make(chan struct{}, 1)}
		l.queues[key] = q
	}
	q.waiters++
	return q
}

func (l *lockerState) leaveQueue(key string, q *queue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q.waiters--
	if q.waiters == 0 {
		delete(l.queues, key)
		if q.watch != nil {
			q.watch.Close()
		}
	}
}

// wait makes attempts in its turn until one succeeds.
func (g *grant) wait(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l := g.locker
	q := l.joinQueue(g.key())
	defer l.leaveQueue(g.key(), q)
	select {
	case q.turn <- struct{}{}:
		defer func() { <-q.turn }()
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrBusy, ctx.Err())
	}
	// An entry in the server's wait queue is a lease too, which each attempt renews.
	poll := l.Lease / 3
	for refused := false; ; refused = true {
		if err := q.waitForRetry(ctx, g.target); err != nil {
			if refused && g.isReadWrite {
				g.abandon()
			}
			return err
		}
		q.retryAt = time.Time{}
		remaining, err := g.attempt(ctx, true)
		switch {
		case err != nil && refused && ctx.Err() != nil:
			if g.isReadWrite {
				g.abandon()
			}
			return fmt.Errorf("%w: %w", ErrBusy, err)
		case err != nil:
			return err
		case g.token == 0:
			q.retryAt = time.Now().Add(min(remaining, poll))
		case g.limit == 1 && !g.isWriter:
			// The next waiter need not ask before this grant is released.
			q.retryAt = time.Now().Add(poll)
			return nil
		default:
			return nil
		}
	}
}

// waitForRetry blocks until a release message arrives or retryAt passes.
func (q *queue) waitForRetry(ctx context.Context, t *target) error {
	if q.retryAt.IsZero() {
		return nil
	}
	client := t.locker.client
	if q.watch == nil {
		q.watch = client.Watch(t.channel())
	}
	timer := time.NewTimer(time.Until(q.retryAt))
	defer timer.Stop()
	select {
	case <-q.watch.C:
	case <-timer.C:
	case <-client.Context().Done():
		return kit.ErrClosed
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrBusy, ctx.Err())
	}
	return nil
}
