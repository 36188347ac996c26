package cache

// A flight is this process's single in-progress lookup of a key (singleflight). It runs in the
// background, so that one caller's cancellation does not fail the others.
//
// A caller that joins late must not get a value from before its call, since the key may have
// been invalidated elsewhere in between. So each result carries a logical timestamp, taken
// before the operation that proves it current: the read or the store at the server, or the load
// if the store was rejected. A caller with a later timestamp retries.

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/redis/rueidis"
	"github.com/sony/gobreaker/v2"

	"github.com/redstart-db/redstart/kit"
)

const (
	// leasePollInterval is how often a waiter checks whether the loading process has died.
	leasePollInterval = 250 * time.Millisecond
	// parallelLoads is how many calls of Load one batch makes at once.
	parallelLoads = 8
)

type lookupResult[V any] struct {
	value V
	err   error
}

func (a lookupResult[V]) failed() bool { return a.err != nil && !errors.Is(a.err, ErrNotFound) }

type flight[K Key, V any] struct {
	key  K
	done chan struct{}
	lookupResult[V]
	timestamp int64
}

// A task is a load whose lease this process holds.
type task[K Key, V any] struct {
	key    K
	entry  entry[V]
	flight *flight[K, V] // nil if the callers have been served already
}

// resolve returns a value or ErrNotFound for each key, or the first failure.
func (c *Cache[K, V]) resolve(ctx context.Context, keys []K) ([]lookupResult[V], error) {
	startTimestamp := c.logicalClock.Add(1)
	results := make([]lookupResult[V], len(keys))
	indexes := make([]int, len(keys))
	for i := range indexes {
		indexes[i] = i
	}
	for len(indexes) > 0 {
		flights, err := c.joinFlights(ctx, keys, indexes)
		if err != nil {
			return nil, err
		}
		var retry []int
		for i, f := range flights {
			select {
			case <-f.done:
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-c.client.Context().Done():
				return nil, kit.ErrClosed
			}
			if f.failed() {
				return nil, f.err
			}
			results[indexes[i]] = f.lookupResult
			if f.timestamp < startTimestamp {
				retry = append(retry, indexes[i])
			}
		}
		indexes = retry
	}
	return results, nil
}

// joinFlights returns a flight for the key at each index, and starts those that are new.
func (c *Cache[K, V]) joinFlights(ctx context.Context, keys []K, indexes []int) ([]*flight[K, V], error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var all, created []*flight[K, V]
	for _, place := range indexes {
		f := c.flights[keys[place]]
		if f == nil {
			f = &flight[K, V]{key: keys[place], done: make(chan struct{})}
			c.flights[f.key], created = f, append(created, f)
		}
		all = append(all, f)
	}
	if len(created) > 0 {
		c.client.Go(func(context.Context) { c.runFlights(context.WithoutCancel(ctx), created) })
	}
	return all, nil
}

func (c *Cache[K, V]) completeFlight(f *flight[K, V], a lookupResult[V], timestamp int64) {
	c.mu.Lock()
	if c.flights[f.key] == f {
		delete(c.flights, f.key)
	}
	c.mu.Unlock()
	f.lookupResult, f.timestamp = a, timestamp
	close(f.done)
}

// runFlights polls the server until every flight has completed or become a task.
func (c *Cache[K, V]) runFlights(ctx context.Context, flights []*flight[K, V]) {
	for flights = c.fetch(ctx, flights); len(flights) > 0; {
		first := flights[0]
		watch := c.client.Watch(c.keys(first.key)[1])
		for len(flights) > 0 && flights[0] == first {
			select {
			case <-watch.C:
			case <-time.After(leasePollInterval):
			case <-c.client.Context().Done():
			}
			flights = c.fetch(ctx, flights)
		}
		watch.Close()
	}
}

// fetch reads the keys once, and returns the flights that must wait for a load in
// another process.
func (c *Cache[K, V]) fetch(ctx context.Context, flights []*flight[K, V]) (waiting []*flight[K, V]) {
	steps, reservations, args := make([]rueidis.LuaExec, len(flights)), make([]reservation[K, V], len(flights)), c.leaseArgs()
	for i, f := range flights {
		steps[i], reservations[i] = rueidis.LuaExec{Keys: c.keys(f.key), Args: args}, c.local.reserve(f.key)
	}
	timestamp, sent := c.logicalClock.Add(1), time.Now()
	var tasks []task[K, V]
	for i, result := range c.client.RunAll(ctx, fetchScript, steps...) {
		f := flights[i]
		e, err := c.parse(result)
		if errors.Is(err, errUndecodable) {
			c.reportError(fmt.Errorf("%v: %w", f.key, err))
			e = entry[V]{lookupResult: lookupResult[V]{err: ErrNotFound}}
			e.lease, err = c.takeLease(ctx, f.key)
		}
		localTTL := e.freshFor
		if e.err == nil {
			localTTL -= c.options.RefreshAhead
		}
		reservations[i].fill(e.lookupResult, sent.Add(localTTL))
		switch {
		case err != nil:
			c.completeFlight(f, lookupResult[V]{err: err}, timestamp)
		case e.freshFor > 0 || (e.err == nil && c.options.ServeStale):
			c.completeFlight(f, e.lookupResult, timestamp)
			f = nil
		case e.lease == "":
			waiting = append(waiting, f)
		}
		if err == nil && e.lease != "" {
			tasks = append(tasks, task[K, V]{flights[i].key, e, f})
		}
	}
	if len(tasks) > 0 {
		c.client.Go(func(context.Context) { c.rebuild(ctx, tasks, timestamp) })
	}
	return waiting
}

// rebuild loads and stores the tasks' keys, and completes their flights. fetched is the
// timestamp of the tasks' entries.
func (c *Cache[K, V]) rebuild(ctx context.Context, tasks []task[K, V], fetched int64) {
	keys := make([]K, len(tasks))
	for i, t := range tasks {
		keys[i] = t.key
	}
	loaded := c.logicalClock.Add(1)
	results := c.load(ctx, keys)
	steps := make([]rueidis.LuaExec, len(tasks))
	for i, t := range tasks {
		var err error
		if steps[i], err = c.buildStoreCall(t.key, t.entry.lease, results[i]); err != nil {
			results[i] = lookupResult[V]{err: err}
		}
	}
	stored := c.logicalClock.Add(1)
	for i, result := range c.client.RunAll(ctx, storeScript, steps...) {
		t, a, timestamp := tasks[i], results[i], loaded
		if errors.Is(a.err, errFiltered) {
			a.err = ErrNotFound
		} else if a.failed() && (t.flight == nil || t.entry.err == nil) {
			c.reportError(fmt.Errorf("serving the old value of %v: %w", t.key, a.err))
			a, timestamp = t.entry.lookupResult, fetched
		}
		if held, err := result.AsBool(); held {
			timestamp = stored
		} else if err != nil {
			c.reportError(fmt.Errorf("storing %v: %w", t.key, err))
		}
		if t.flight != nil {
			c.completeFlight(t.flight, a, timestamp)
		}
	}
}

// errFiltered counts as a failure so that nonexistent keys take no memory on the server.
var errFiltered = errors.New("the filter does not have the key")

// load resolves each key from the filter or the loader.
func (c *Cache[K, V]) load(ctx context.Context, keys []K) []lookupResult[V] {
	toLoad, mayExist := keys, slices.Repeat([]bool{true}, len(keys))
	var values map[K]V
	var err error
	if filter := c.options.Filter; filter != nil {
		if mayExist, err = filter.MayContain(ctx, keys...); err != nil {
			return slices.Repeat([]lookupResult[V]{{err: err}}, len(keys))
		}
		toLoad = nil
		for i, key := range keys {
			if mayExist[i] {
				toLoad = append(toLoad, key)
			}
		}
	}
	if len(toLoad) > 0 {
		values, err = c.breaker.Execute(func() (map[K]V, error) { return c.callLoader(ctx, toLoad) })
	}
	if errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, gobreaker.ErrTooManyRequests) {
		err = ErrBreakerOpen
	}
	results := make([]lookupResult[V], len(keys))
	for i, key := range keys {
		switch value, found := values[key]; {
		case !mayExist[i]:
			results[i].err = errFiltered
		case found:
			results[i].value = value
		case err != nil:
			results[i].err = err
		default:
			results[i].err = ErrNotFound
		}
	}
	return results
}

// callLoader returns within LoadTimeout, even if the loader ignores its context.
func (c *Cache[K, V]) callLoader(ctx context.Context, keys []K) (map[K]V, error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.LoadTimeout)
	defer cancel()
	defer context.AfterFunc(c.client.Context(), cancel)()
	loader := c.options.LoadMany
	if loader == nil || (len(keys) == 1 && c.options.Load != nil) {
		loader = c.loadEach
	}
	done := make(chan lookupResult[map[K]V], 1)
	go func() { done <- callWithRecover(ctx, keys, loader) }()
	select {
	case a := <-done:
		if !a.failed() {
			return a.value, nil
		}
		if ctx.Err() == nil {
			return nil, a.err
		}
	case <-ctx.Done():
	}
	return nil, fmt.Errorf("cache %q: the loader did not return in time: %w", c.name, ctx.Err())
}

func (c *Cache[K, V]) loadEach(ctx context.Context, keys []K) (map[K]V, error) {
	results, semaphore := make([]lookupResult[V], len(keys)), make(chan struct{}, parallelLoads)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var all sync.WaitGroup
	for i, key := range keys {
		semaphore <- struct{}{}
		if ctx.Err() != nil {
			break
		}
		all.Go(func() {
			if results[i] = callWithRecover(ctx, key, c.options.Load); results[i].failed() {
				fail(results[i].err)
			}
			<-semaphore
		})
	}
	all.Wait()
	values := make(map[K]V, len(keys))
	for i, a := range results {
		if a.err == nil {
			values[keys[i]] = a.value
		}
	}
	return values, context.Cause(ctx)
}

// callWithRecover turns a loader's panic into an error, since no caller could recover from
// one in the background.
func callWithRecover[In, Out any](ctx context.Context, in In, loader func(context.Context, In) (Out, error)) (a lookupResult[Out]) {
	defer func() {
		if cause := recover(); cause != nil {
			a.err = fmt.Errorf("cache: the loader panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	a.value, a.err = loader(ctx, in)
	return a
}
