//go:build differential

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/cache"
	"github.com/redstart-db/redstart/kit/id"
	"github.com/redstart-db/redstart/kit/limit"
	"github.com/redstart-db/redstart/kit/lock"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) { kittest.Main(m, nil) }

func start(t *testing.T, o refserver.Options) (*refserver.Server, *redis.Client) {
	server := kittest.Must(refserver.Start(t.Context(), refserver.Redis, o))
	admin := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: kittest.Timeout})
	t.Cleanup(func() { kittest.Check(t, errors.Join(admin.Close(), server.Stop())) })
	return server, admin
}

func TestKitWorksInACluster(t *testing.T) {
	t.Parallel()
	var nodes []*redis.Client
	for i := range 2 {
		listener := kittest.Must(net.Listen("tcp", "127.0.0.1:0"))
		bus := kit.Int(listener.Addr().(*net.TCPAddr).Port)
		kittest.Check(t, listener.Close())
		server, admin := start(t, refserver.Options{Args: []string{"--cluster-enabled", "yes", "--cluster-port", bus}})
		kittest.Check(t, admin.ClusterAddSlotsRange(t.Context(), i*8192, i*8192+8191).Err())
		nodes = append(nodes, admin)
		if i > 0 {
			kittest.Check(t, nodes[0].Do(t.Context(), "CLUSTER", "MEET", "127.0.0.1", server.Port, bus).Err())
		}
	}
	for _, node := range nodes {
		kittest.WaitUntil(t, "the cluster is up", func() bool {
			return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	exercise(t, "redis://"+nodes[0].Options().Addr, func(channel string) bool {
		return nodes[0].PubSubShardNumSub(t.Context(), channel).Val()[channel]+
			nodes[1].PubSubShardNumSub(t.Context(), channel).Val()[channel] > 0
	})
}

func TestKitWorksBehindSentinel(t *testing.T) {
	t.Parallel()
	primary, admin := start(t, refserver.Options{})
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	kittest.Check(t, os.WriteFile(config, fmt.Appendf(nil, "sentinel monitor main 127.0.0.1 %d 1\n", primary.Port), 0o600))
	// The file must be the first argument, ahead of those that refserver adds.
	sentinel, _ := start(t, refserver.Options{Prefix: []string{"sh", "-c", `p=$1; shift; exec "$p" "$0" --sentinel "$@"`, config}})
	exercise(t, "redis://"+sentinel.Addr+"?master_set=main", func(channel string) bool {
		return admin.PubSubNumSub(t.Context(), channel).Val()[channel] > 0
	})
}

// exercise runs every step of the lock, cache, id and limit packages.
func exercise(t *testing.T, url string, subscribed func(channel string) bool) {
	open := func() *kit.Client {
		c := kittest.Must(kit.Open(t.Context(), url, kit.Options{Timeout: kittest.Timeout}))
		t.Cleanup(c.Close)
		return c
	}
	one, two := open(), open()
	names := []string{"a", "b", "x{c}y"} // on both nodes of the cluster
	for _, name := range names {
		exerciseLocks(t, one, two, name, subscribed)
		l := kittest.Must(limit.New(one, "l", limit.FixedWindow(1, time.Hour), limit.SlidingWindow(1, time.Hour), limit.TokenBucket(1, time.Hour, 1)))
		if !kittest.Must(l.Allow(t.Context(), name)).Allowed || kittest.Must(l.Allow(t.Context(), name)).Allowed {
			t.Error("the limit of one does not hold")
		}
		q := kittest.Must(limit.NewQuota(one, name, limit.QuotaOptions{}))
		kittest.Check(t, errors.Join(q.SetLimit(t.Context(), 5), q.Reserve(t.Context(), "{o}", 5), q.Commit(t.Context(), "{o}")))
		kittest.Must(kittest.Must(id.NewClock(one, name)).Next(t.Context()))
		kittest.Must(kittest.Must(id.NewSegments(one, name, id.SegmentOptions{})).Next(t.Context()))
	}
	exerciseCache(t, one, two, names)
}

func exerciseLocks(t *testing.T, one, two *kit.Client, name string, subscribed func(string) bool) {
	all := func(c *kit.Client) lock.Lock {
		l := kittest.Must(lock.New(c, lock.Options{Lease: time.Hour}))
		return lock.All(l.Mutex(name), l.Write(name), kittest.Must(l.Semaphore(name, 1)))
	}
	h, woken := kittest.Must(all(one).Try(t.Context())), make(chan error)
	go func() { woken <- all(two).Do(t.Context(), func(context.Context, int64) error { return nil }) }()
	kittest.WaitUntil(t, "the other waits", func() bool {
		return subscribed("redisson_lock__channel:{"+name+"}") || subscribed("redisson_lock__channel:"+name)
	})
	kittest.Check(t, errors.Join(h.Release(t.Context()), <-woken))
}

func exerciseCache(t *testing.T, one, two *kit.Client, keys []string) {
	var row atomic.Int64
	o := cache.Options[string, int64]{TTL: time.Hour, LocalSize: 10, Filter: kittest.Must(cache.NewFilter[string](one, "f", 10, 0.1)),
		Load: func(context.Context, string) (int64, error) { return row.Load(), nil }}
	cached, other := kittest.Must(cache.New(one, "c", o)), kittest.Must(cache.New(two, "c", o))
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	for range 3 {
		expected := row.Add(1)
		kittest.Check(t, other.Invalidate(t.Context(), keys...))
		for _, key := range keys {
			kittest.WaitUntil(t, "the new value is local", func() bool {
				kittest.Must(cached.GetMany(t.Context(), keys))
				got, _ := cached.Get(canceled, key)
				return got == expected
			})
		}
	}
}
