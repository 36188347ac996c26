// Package lock has distributed mutexes, read-write locks and semaphores.
//
// A lock is a lease that a watchdog renews. The holder gets a context that ends before the
// lease can, and a fencing token with which a resource can refuse a holder that was paused past
// its lease. Without a reply from the server, no lock is granted. A mutex and a Redisson RLock
// of one name exclude each other.
package lock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/kit"
)

var (
	// ErrBusy means that others held the lock for as long as the caller would wait.
	ErrBusy = errors.New("lock: held by another owner")
	// ErrLost means that the lease ended, or could not be renewed, before Release.
	ErrLost = errors.New("lock: the lease was lost")
	// ErrReleased means that the hold has been released already.
	ErrReleased = errors.New("lock: released")
	// ErrUpgrade means that an owner asked for a write lock while it held the read
	// lock, and so would wait for itself.
	ErrUpgrade = errors.New("lock: a read lock cannot become a write lock")
)

// Options configure a Locker.
type Options struct {
	// Lease is how long a lock outlives a holder that has died. It is renewed every third of
	// this. The default is 30 seconds, and the minimum is 100 ms.
	Lease time.Duration
	// MaxWait bounds the wait in Acquire and Do, but not the work that follows. By
	// default only the context bounds it.
	MaxWait time.Duration
	// TokenTTL lets the token counter of an unused name expire, for programs that lock an
	// unbounded set of names. Tokens still rise, by the server's clock; those of Redisson's
	// RFencedLock would not. By default a counter is kept forever.
	TokenTTL time.Duration
}

// A Locker makes locks on one server or cluster. It is safe for concurrent use.
// Each acquisition is an owner of its own, unless the Locker came from Owner.
type Locker struct {
	*lockerState
	owner *owner
}

type lockerState struct {
	client *kit.Client
	Options
	uuid   string
	grants atomic.Int64

	mu     sync.Mutex
	queues map[string]*queue
}

// New returns a Locker.
func New(client *kit.Client, o Options) (*Locker, error) {
	o.Lease = cmp.Or(o.Lease, 30*time.Second)
	switch {
	case client == nil:
		return nil, errors.New("lock: the client is nil")
	case o.Lease < 100*time.Millisecond:
		return nil, fmt.Errorf("lock: Lease %v is under 100ms", o.Lease)
	case o.MaxWait < 0:
		return nil, fmt.Errorf("lock: MaxWait %v is negative", o.MaxWait)
	case o.TokenTTL != 0 && o.TokenTTL < o.Lease:
		return nil, fmt.Errorf("lock: TokenTTL %v is shorter than the lease", o.TokenTTL)
	}
	var b [16]byte
	_, _ = rand.Read(b[:]) // it never fails
	uuid := fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	return &Locker{lockerState: &lockerState{client: client, Options: o, uuid: uuid, queues: map[string]*queue{}}}, nil
}

// Owner returns a Locker whose locks all belong to one new owner. An owner may
// acquire a mutex or read-write lock that it holds, gets the same token again, and
// keeps the lock until it has released every hold. Like a thread, it asks for one
// lock at a time.
func (l *Locker) Owner() *Locker {
	return &Locker{lockerState: l.lockerState, owner: &owner{grants: map[string]*grant{}}}
}

// Do runs fn while it holds the mutex of that name. See Lock.Do.
func (l *Locker) Do(ctx context.Context, name string, fn func(ctx context.Context, token int64) error) error {
	return l.Mutex(name).Do(ctx, fn)
}

// A Lock names something to acquire. It has no state, and may be shared.
type Lock struct {
	targets []*target
}

// All returns a lock that is held when all of these are. They may be on different
// servers. It never waits for one while it holds another, so it cannot deadlock in
// whatever order others take them.
func All(locks ...Lock) Lock {
	var all Lock
	for _, l := range locks {
		all.targets = append(all.targets, l.targets...)
	}
	return all
}

// Try acquires the lock if it is free, and otherwise returns ErrBusy.
func (l Lock) Try(ctx context.Context) (*Hold, error) {
	if len(l.targets) == 0 {
		return nil, errEmpty
	}
	h, _, err := l.tryAll(ctx, ctx, -1)
	return h, err
}

var errEmpty = errors.New("lock: there is nothing to acquire")

// Acquire waits for the lock. The context bounds the wait, and not the hold. If it
// ends first, the error is both ErrBusy and the context's.
func (l Lock) Acquire(ctx context.Context) (*Hold, error) {
	if len(l.targets) == 0 {
		return nil, errEmpty
	}
	wait := ctx
	if limit := l.targets[0].locker.MaxWait; limit > 0 {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	for first, round := 0, 0; ; round++ {
		h, busy, err := l.tryAll(ctx, wait, first)
		if busy == first || !errors.Is(err, ErrBusy) {
			return h, err
		}
		// Without jitter, callers that lock in opposite orders could livelock.
		if err := kit.Sleep(wait, mathrand.N(time.Millisecond<<min(round, 6))); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBusy, err)
		}
		first = busy
	}
}

// tryAll waits for the target at index first, if there is one, and tries the others. If one fails
// it releases the rest, and returns that one's index.
func (l Lock) tryAll(ctx, wait context.Context, first int) (*Hold, int, error) {
	grants := make([]*grant, 0, len(l.targets))
	tokens := make([]int64, len(l.targets))
	for n := range l.targets {
		i := (max(first, 0) + n) % len(l.targets)
		g, err := l.targets[i].acquire(wait, grants, i == first)
		if err != nil {
			_ = releaseAll(wait, grants) // any remaining lock expires with its lease
			return nil, i, err
		}
		grants, tokens[i] = append(grants, g), g.token
	}
	return newHold(ctx, grants, tokens), -1, nil
}

// Do waits for the lock, runs fn, and releases the lock even if fn panics. The context of fn
// ends with ctx, or when the lease may have expired. Do returns the error of fn, joined with
// ErrLost if the lock may not have lasted as long as fn did.
func (l Lock) Do(ctx context.Context, fn func(ctx context.Context, token int64) error) (err error) {
	h, err := l.Acquire(ctx)
	if err != nil {
		return err
	}
	defer func() {
		// A release that gets no reply does not invalidate the completed work.
		if released := h.Release(ctx); errors.Is(released, ErrLost) {
			err = errors.Join(err, released)
		}
	}()
	defer context.AfterFunc(ctx, func() { h.ctx.cancel(context.Cause(ctx)) })()
	if err := cmp.Or(ctx.Err(), h.ctx.Err()); err != nil {
		return err
	}
	return fn(workContext{h.ctx, ctx}, h.Token())
}

// A workContext is a hold's context that also ends with its caller's.
type workContext struct {
	context.Context
	caller context.Context
}

func (c workContext) Deadline() (time.Time, bool) { return c.caller.Deadline() }

func (c workContext) Err() error {
	if err := c.Context.Err(); err != nil {
		return cmp.Or(c.caller.Err(), err)
	}
	return nil
}

// A Hold is one acquisition of a Lock.
type Hold struct {
	ctx           *holdContext
	tokens        []int64
	stopCallbacks []func() bool
	released      atomic.Bool
}

type tokensKey struct{}

func newHold(ctx context.Context, grants []*grant, tokens []int64) *Hold {
	h := &Hold{ctx: &holdContext{grants: grants}, tokens: tokens}
	h.ctx.Context, h.ctx.cancel = context.WithCancelCause(context.WithValue(context.WithoutCancel(ctx), tokensKey{}, tokens))
	for _, g := range grants {
		h.stopCallbacks = append(h.stopCallbacks, context.AfterFunc(g.ctx, func() { h.ctx.cancel(context.Cause(g.ctx)) }))
	}
	return h
}

// A holdContext reads the clock in Err, so that a process that wakes from a pause
// learns of its loss without waiting for the watchdog to be scheduled.
type holdContext struct {
	context.Context
	cancel context.CancelCauseFunc
	grants []*grant
}

func (c *holdContext) Err() error {
	for _, g := range c.grants {
		if err := g.check(); err != nil {
			c.cancel(err)
		}
	}
	return c.Context.Err()
}

// Context returns a context that ends before the lease can expire, with ErrLost as its cause,
// or on Release. It has the values of the context that acquired it.
func (h *Hold) Context() context.Context { return h.ctx }

// Token returns the fencing token, which is higher than that of every earlier
// holder. For a lock from All it is that of the first; Tokens has the others.
func (h *Hold) Token() int64 { return h.tokens[0] }

// Tokens returns the fencing tokens of a holder's context, in the order in which
// the locks were given to All.
func Tokens(ctx context.Context) []int64 {
	tokens, _ := ctx.Value(tokensKey{}).([]int64)
	return slices.Clone(tokens)
}

// Release releases the lock, even if ctx has been cancelled. It returns ErrLost if the lock did
// not last until now. After any other error, the lock expires with its lease.
func (h *Hold) Release(ctx context.Context) error {
	if h.released.Swap(true) {
		return ErrReleased
	}
	for _, stopCallbacks := range h.stopCallbacks {
		stopCallbacks()
	}
	h.ctx.cancel(ErrReleased)
	return releaseAll(ctx, h.ctx.grants)
}

func releaseAll(ctx context.Context, grants []*grant) (err error) {
	for _, g := range grants {
		err = errors.Join(err, g.release(ctx))
	}
	return err
}
