// Package kit_test compares the kit's lock with redsync. It is a module of its own
// so that the kit's users do not depend on redsync.
package kit_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/lock"
	"github.com/redstart-db/redstart/test/kittest"
)

const (
	clients = 4 // each simulates a process
	workers = 8 // in each
	runFor  = 1500 * time.Millisecond
)

// A guard runs work under the one lock that all contend for.
type guard func(work func()) error

func kitGuard(b *testing.B, addr string) guard {
	c := kittest.Must(kit.Open(b.Context(), "redis://"+addr, kit.Options{}))
	b.Cleanup(c.Close)
	l := kittest.Must(lock.New(c, lock.Options{})).Mutex("hot")
	return func(work func()) error {
		return l.Do(b.Context(), func(context.Context, int64) error { work(); return nil })
	}
}

func redsyncGuard(options ...redsync.Option) func(*testing.B, string) guard {
	options = append(options, redsync.WithTries(math.MaxInt))
	return func(b *testing.B, addr string) guard {
		c := redis.NewClient(&redis.Options{Addr: addr})
		b.Cleanup(func() { _ = c.Close() })
		locks := redsync.New(goredis.NewPool(c))
		return func(work func()) error {
			m := locks.NewMutex("hot", options...)
			if err := m.LockContext(b.Context()); err != nil {
				return err
			}
			work()
			_, err := m.UnlockContext(b.Context())
			return err
		}
	}
}

var implementations = []struct {
	name string
	open func(*testing.B, string) guard
}{
	{"kit", kitGuard},
	{"redsync", redsyncGuard()},
	{"redsync-retry-1ms", redsyncGuard(redsync.WithRetryDelay(time.Millisecond))},
}

// Each worker takes the lock, spends 50 µs in it, and pauses. A handoff is an acquisition by
// another worker than the last: with no pause, a lock whose waiters sleep is mostly taken again
// by the worker that has just released it.
func BenchmarkContendedLock(b *testing.B) {
	for _, store := range []string{"durable", "memory"} {
		for _, pause := range []time.Duration{time.Millisecond, 0} {
			for _, implementation := range implementations {
				b.Run(fmt.Sprintf("%s/pause=%v/%s", store, pause, implementation.name), func(b *testing.B) {
					o := redstart.Options{Addr: "127.0.0.1:0"}
					if store == "durable" {
						o.Dir = b.TempDir()
					}
					server := kittest.Must(redstart.Open(o))
					b.Cleanup(func() { _ = server.Close() })
					guards := make([]guard, clients)
					for i := range guards {
						guards[i] = implementation.open(b, server.Addr())
					}
					contend(b, guards, pause)
				})
			}
		}
	}
}

func contend(b *testing.B, guards []guard, pause time.Duration) {
	var last, handoffs, acquisitions atomic.Int64
	var all sync.WaitGroup
	waits, end := make([][]time.Duration, clients*workers), time.Now().Add(runFor)
	for w := range waits {
		all.Go(func() {
			for requested := time.Now(); requested.Before(end); requested = time.Now() {
				if err := guards[w%clients](func() {
					got := time.Now()
					waits[w] = append(waits[w], got.Sub(requested))
					if got.After(end) {
						return
					}
					acquisitions.Add(1)
					if last.Swap(int64(w)) != int64(w) {
						handoffs.Add(1)
					}
					for time.Since(got) < 50*time.Microsecond {
					}
				}); err != nil {
					b.Error(err)
					return
				}
				time.Sleep(pause)
			}
		})
	}
	all.Wait()
	sorted := slices.Sorted(slices.Values(slices.Concat(waits...)))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(handoffs.Load())/runFor.Seconds(), "handoffs/s")
	b.ReportMetric(float64(acquisitions.Load())/runFor.Seconds(), "acquisitions/s")
	b.ReportMetric(sorted[len(sorted)*99/100].Seconds()*1000, "p99-wait-ms")
	b.ReportMetric(sorted[len(sorted)-1].Seconds()*1000, "max-wait-ms")
}
