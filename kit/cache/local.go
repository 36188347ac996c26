package cache

// The local cache exists only while every node has a connection on which it broadcasts changes
// to this cache's keys. When one of them breaks, or the nodes change, the local cache is
// discarded, and a new one begins empty.
//
// Values are read on other connections, so an invalidation can arrive before the reply that it
// invalidates. A reader therefore inserts a placeholder before it sends its request. An
// invalidation removes the placeholder, and the reply is cached only if it is still there.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
)

// heartbeatInterval is how often the tracking connections and the list of nodes are checked.
const heartbeatInterval = time.Second

type local[K Key, V any] struct {
	store     atomic.Pointer[otter.Cache[K, *localEntry[V]]]
	startTime time.Time
}

// A localEntry is valid until expiresAt, measured from startTime. A placeholder is an entry
// that has always been expired.
type localEntry[V any] struct {
	lookupResult[V]
	expiresAt time.Duration
}

func (l *local[K, V]) get(key K) *lookupResult[V] {
	if store := l.store.Load(); store != nil {
		if k, ok := store.GetIfPresent(key); ok && time.Since(l.startTime) < k.expiresAt {
			return &k.lookupResult
		}
	}
	return nil
}

func (l *local[K, V]) drop(key K) {
	if store := l.store.Load(); store != nil {
		store.Invalidate(key)
	}
}

type reservation[K Key, V any] struct {
	store       *otter.Cache[K, *localEntry[V]]
	startTime   time.Time
	key         K
	placeholder *localEntry[V]
}

func (l *local[K, V]) reserve(key K) reservation[K, V] {
	store := l.store.Load()
	if store == nil {
		return reservation[K, V]{}
	}
	r := reservation[K, V]{store, l.startTime, key, &localEntry[V]{}}
	store.Set(key, r.placeholder)
	return r
}

// fill replaces the placeholder with a result, or removes it if the result has expired.
func (r reservation[K, V]) fill(a lookupResult[V], expiresAt time.Time) {
	if r.store == nil {
		return
	}
	r.store.ComputeIfPresent(r.key, func(present *localEntry[V]) (*localEntry[V], otter.ComputeOp) {
		switch {
		case present != r.placeholder:
			return nil, otter.CancelOp
		case time.Until(expiresAt) <= 0:
			return nil, otter.InvalidateOp
		}
		return &localEntry[V]{a, expiresAt.Sub(r.startTime)}, otter.WriteOp
	})
}

// track keeps a local cache whenever it can, until the context ends.
func (c *Cache[K, V]) track(ctx context.Context) {
	for {
		err := c.trackNodes(ctx)
		if ctx.Err() != nil {
			return
		}
		c.reportError(fmt.Errorf("the local cache is off: %w", err))
		_ = kit.Sleep(ctx, heartbeatInterval/2)
	}
}

// trackNodes keeps one local cache, and returns why it had to end.
func (c *Cache[K, V]) trackNodes(ctx context.Context) error {
	store := otter.Must(&otter.Options[K, *localEntry[V]]{MaximumSize: c.options.LocalSize})
	ctx, cancel := context.WithCancelCause(ctx)
	var listeners sync.WaitGroup
	defer listeners.Wait()
	var publishMu sync.Mutex // so that a stopped cache is never published
	stop := func(cause error) {
		publishMu.Lock()
		defer publishMu.Unlock()
		cancel(cause)
		c.local.store.CompareAndSwap(store, nil)
	}
	defer stop(nil)
	onInvalidate := func(keys []rueidis.RedisMessage) {
		if keys == nil {
			stop(errors.New("the connection was lost, or the server was flushed"))
		}
		for _, key := range keys {
			text, _ := key.ToString()
			store.Invalidate(parseKey[K](kit.Name(text)))
		}
	}
	nodes := c.client.Redis().Nodes()
	for addr, node := range nodes {
		conn, _ := node.Dedicate() // Close releases it
		conn.SetOnInvalidations(onInvalidate)
		if err := c.subscribe(ctx, conn); err != nil {
			conn.Close()
			return fmt.Errorf("%s: %w", addr, err)
		}
		listeners.Go(func() {
			defer conn.Close()
			for kit.Sleep(ctx, heartbeatInterval) == nil {
				if err := c.sendCommand(ctx, conn, "PING").Error(); err != nil {
					stop(fmt.Errorf("%s: %w", addr, err))
				}
			}
		})
	}
	publishMu.Lock()
	if ctx.Err() == nil {
		c.local.store.Store(store)
	}
	publishMu.Unlock()
	for kit.Sleep(ctx, heartbeatInterval) == nil {
		if !slices.Equal(slices.Sorted(maps.Keys(nodes)), slices.Sorted(maps.Keys(c.client.Redis().Nodes()))) {
			return errors.New("the nodes have changed")
		}
	}
	return context.Cause(ctx)
}

func (c *Cache[K, V]) subscribe(ctx context.Context, conn rueidis.DedicatedClient) error {
	hello, err := c.sendCommand(ctx, conn, "HELLO").ToMessage()
	if err != nil {
		return err
	}
	if !hello.IsMap() {
		return errors.New("client tracking needs RESP3")
	}
	// A client that was handed to the kit may track in another mode.
	if err := c.sendCommand(ctx, conn, "CLIENT", "TRACKING", "OFF").Error(); err != nil {
		return err
	}
	return c.sendCommand(ctx, conn, "CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", c.client.Prefix()+"cache:"+c.name+":").Error()
}

func (c *Cache[K, V]) sendCommand(ctx context.Context, conn rueidis.DedicatedClient, words ...string) rueidis.RedisResult {
	ctx, cancel := context.WithTimeout(ctx, c.client.Timeout())
	defer cancel()
	return conn.Do(ctx, conn.B().Arbitrary(words...).Build())
}

// keyText uses a key's reflect.Kind, since a String method need not be injective.
func keyText[K Key](key K) string {
	switch v := reflect.ValueOf(key); {
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10)
	default:
		return v.String()
	}
}

// parseKey undoes keyText. Other text gives some key, which is dropped needlessly.
func parseKey[K Key](text string) (key K) {
	switch v := reflect.ValueOf(&key).Elem(); {
	case v.CanInt():
		n, _ := strconv.ParseInt(text, 10, 64)
		v.SetInt(n)
	case v.CanUint():
		n, _ := strconv.ParseUint(text, 10, 64)
		v.SetUint(n)
	default:
		v.SetString(text)
	}
	return key
}
