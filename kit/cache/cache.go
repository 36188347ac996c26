// Package cache caches what a loader reads from a database, on the server and optionally in the process.
//
// A missing key is loaded once across all processes. A load that races with an invalidation is
// not stored. So a Get that begins after Invalidate or Update has returned sees no older value,
// except from another process's local cache until the server's invalidation message reaches it.
package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/internal/cleanup"
)

var (
	// ErrNotFound is what a loader returns for a key that does not exist, and what
	// Get then returns.
	ErrNotFound = errors.New("cache: not found")
	// ErrBreakerOpen means that the loader has been failing and was not called.
	ErrBreakerOpen = errors.New("cache: the circuit breaker is open")
)

// Key is what a cache may be keyed by.
type Key interface {
	~string | ~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64
}

// Options configure a Cache. TTL and one of the loaders are required.
type Options[K Key, V any] struct {
	// Load reads one key, or returns ErrNotFound. Its context has the values of the
	// caller's but does not end with it, since others may wait for the same load.
	Load func(ctx context.Context, key K) (V, error)
	// LoadMany reads several keys, and leaves out those that do not exist.
	LoadMany func(ctx context.Context, keys []K) (map[K]V, error)
	// LoadTimeout bounds a load, and so how long a process that dies while loading blocks the
	// others. The default is 10 seconds.
	LoadTimeout time.Duration
	// Codec is how values are stored. The default is JSON.
	Codec kit.Codec[V]

	// TTL is the longest that a value is fresh.
	TTL time.Duration
	// Jitter is the maximum that is randomly subtracted from each TTL, so that values loaded
	// together do not expire together. The default is a tenth of the TTL.
	Jitter time.Duration
	// NotFoundTTL is how long a key's absence is kept. The default is the shorter
	// of TTL and 30 seconds.
	NotFoundTTL time.Duration
	// RefreshAhead makes a Get this close to a value's expiry reload it in the
	// background.
	RefreshAhead time.Duration
	// Stale keeps a value this long past its TTL, to be served if the loader fails
	// or the breaker is open.
	Stale time.Duration
	// ServeStale also serves such a value at once while it is reloaded, where by
	// default callers wait.
	ServeStale bool

	// BreakAfter is how many loads must fail in a row to open this process's
	// circuit breaker. The default is 5.
	BreakAfter int
	// BreakFor is how long it stays open before one load is tried. The default is
	// 5 seconds.
	BreakFor time.Duration

	// Filter skips the loader for keys that do not exist.
	Filter *Filter[K]
	// LocalSize is how many values to keep in the process as well. Callers share them, and must
	// not change them. It needs RESP3 and permission to run CLIENT TRACKING.
	LocalSize int
	// OnError is called for failures that no caller sees, as when a stale value is served or
	// the local cache is dropped.
	OnError func(error)
}

func (o *Options[K, V]) applyDefaults() error {
	o.LoadTimeout = cmp.Or(o.LoadTimeout, 10*time.Second)
	o.Jitter = cmp.Or(o.Jitter, o.TTL/10)
	o.NotFoundTTL = cmp.Or(o.NotFoundTTL, min(o.TTL, 30*time.Second))
	o.BreakAfter, o.BreakFor = cmp.Or(o.BreakAfter, 5), cmp.Or(o.BreakFor, 5*time.Second)
	if o.Codec == nil {
		o.Codec = kit.JSON[V]{}
	}
	if o.OnError == nil {
		o.OnError = func(error) {}
	}
	switch {
	case o.Load == nil && o.LoadMany == nil:
		return errors.New("it needs Load or LoadMany")
	case min(o.TTL, o.NotFoundTTL, o.LoadTimeout, o.BreakFor) < time.Millisecond:
		return errors.New("TTL, NotFoundTTL, LoadTimeout and BreakFor must each be at least 1ms")
	case min(o.Jitter, o.RefreshAhead, o.Stale) < 0 || min(o.BreakAfter, o.LocalSize) < 0:
		return errors.New("Jitter, RefreshAhead, Stale, BreakAfter and LocalSize may not be negative")
	case o.RefreshAhead >= o.TTL-o.Jitter:
		return fmt.Errorf("Jitter %v and RefreshAhead %v leave nothing of the TTL %v", o.Jitter, o.RefreshAhead, o.TTL)
	case o.ServeStale && o.Stale == 0:
		return errors.New("ServeStale needs Stale")
	}
	return nil
}

// A Cache is safe for concurrent use. Make one for each name, and keep it for the
// life of its client.
type Cache[K Key, V any] struct {
	remoteCache
	options Options[K, V]
	local   local[K, V]
	breaker *gobreaker.CircuitBreaker[map[K]V]

	logicalClock atomic.Int64 // orders calls and results; see flight
	mu           sync.Mutex
	flights      map[K]*flight[K, V]
}

// New returns the cache of that name, which may not contain a colon or a brace.
func New[K Key, V any](client *kit.Client, name string, o Options[K, V]) (*Cache[K, V], error) {
	e := remoteCache{client, name}
	if err := e.check(); err != nil {
		return nil, err
	}
	if err := o.applyDefaults(); err != nil {
		return nil, fmt.Errorf("cache %q: %w", name, err)
	}
	c := &Cache[K, V]{remoteCache: e, options: o, flights: map[K]*flight[K, V]{}}
	c.breaker = gobreaker.NewCircuitBreaker[map[K]V](gobreaker.Settings{
		Timeout:     o.BreakFor,
		ReadyToTrip: func(n gobreaker.Counts) bool { return int(n.ConsecutiveFailures) >= o.BreakAfter },
	})
	if o.LocalSize > 0 {
		c.local.startTime = time.Now()
		client.Go(c.track)
	}
	return c, nil
}

// Get returns a key's value, and loads it if necessary.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	if a := c.local.get(key); a != nil {
		return a.value, a.err
	}
	results, err := c.resolve(ctx, []K{key})
	if err != nil {
		var zero V
		return zero, err
	}
	return results[0].value, results[0].err
}

// batchSize is the maximum number of keys in one pipeline, or one call of LoadMany.
const batchSize = 256

// GetMany is Get for several keys, in batches of 256. The result leaves out those
// that do not exist.
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	values := make(map[K]V, len(keys))
	var missed []K
	for _, key := range keys {
		if a := c.local.get(key); a == nil {
			missed = append(missed, key)
		} else if a.err == nil {
			values[key] = a.value
		}
	}
	for batch := range slices.Chunk(missed, batchSize) {
		results, err := c.resolve(ctx, batch)
		if err != nil {
			return nil, err
		}
		for i, a := range results {
			if a.err == nil {
				values[batch[i]] = a.value
			}
		}
	}
	return values, nil
}

// Warm loads those of the keys that are not cached, a batch at a time.
func (c *Cache[K, V]) Warm(ctx context.Context, keys iter.Seq[K]) error {
	return inBatches(keys, func(batch []K) error {
		_, err := c.resolve(ctx, batch)
		return err
	})
}

func inBatches[K any](keys iter.Seq[K], fn func([]K) error) error {
	var batch []K
	for key := range keys {
		if batch = append(batch, key); len(batch) == batchSize {
			if err := fn(batch); err != nil {
				return err
			}
			batch = nil
		}
	}
	if len(batch) == 0 {
		return nil
	}
	return fn(batch)
}

// Invalidate drops keys, and adds them to the Filter. Call it after the database has committed
// a change to them, including an insert. It works even if ctx has been cancelled. If it fails,
// the old values may be served until they expire.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	keys = slices.Clone(keys) // cleanup.Run may outlast the call
	return cleanup.Run(ctx, c.client, func(ctx context.Context) error {
		defer c.dropLocal(keys...)
		return (&Invalidator[K]{c.remoteCache, c.options.Filter}).Invalidate(ctx, keys...)
	})
}

// Update runs commit, which changes the key in the database and returns its new value, and
// stores that value. Commit returns ErrNotFound if it has deleted the key. If commit fails, or
// another change to the key overlaps this one so that their order is unknown, the key is
// dropped instead. If the server is unreachable, commit is not run.
func (c *Cache[K, V]) Update(ctx context.Context, key K, commit func(ctx context.Context) (V, error)) (err error) {
	if err := c.addToFilter(ctx, key); err != nil {
		return err
	}
	lease, err := c.takeLease(ctx, key)
	if err != nil {
		return err
	}
	outcome := lookupResult[V]{err: errors.New("commit panicked")}
	defer func() {
		err = errors.Join(err, cleanup.Run(ctx, c.client, func(ctx context.Context) error {
			defer c.dropLocal(key)
			return c.replace(ctx, key, lease, outcome)
		}))
	}()
	outcome.value, outcome.err = commit(ctx)
	if outcome.failed() {
		return outcome.err
	}
	return nil
}

func (c *Cache[K, V]) addToFilter(ctx context.Context, keys ...K) error {
	if c.options.Filter == nil {
		return nil
	}
	return c.options.Filter.Add(ctx, keys...)
}

// dropLocal lets this process see its own change without waiting for the server's invalidation
// message, or for a load that began before it.
func (c *Cache[K, V]) dropLocal(keys ...K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		delete(c.flights, key)
		c.local.drop(key)
	}
}

func (c *Cache[K, V]) reportError(err error) {
	c.options.OnError(fmt.Errorf("cache %q: %w", c.name, err))
}
