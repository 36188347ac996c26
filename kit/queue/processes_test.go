package queue

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) { kittest.Main(m, kittest.Children{"worker": runWorker}) }

func openSharedQueue(c *kit.Client) *Queue[int] {
	return kittest.Must(New(c, "shared", Options[int]{
		Lease: 500 * time.Millisecond, MaxAttempts: 1000, MaxBackoff: 10 * time.Millisecond, Logger: discardLogger,
	}))
}

// runWorker records the jobs that it finishes, and fails some at first. A "stuck" one
// holds each job until it learns that it has lost it.
func runWorker(ctx context.Context, child kittest.Child) error {
	c := child.Client
	var once sync.Once
	return openSharedQueue(c).Work(ctx, func(ctx context.Context, job Job[int]) error {
		once.Do(func() { fmt.Println("working") })
		if child.Args[0] == "stuck" {
			<-ctx.Done()
			fmt.Println(context.Cause(ctx))
			return ctx.Err()
		}
		if job.Value%7 == 0 && job.Attempt == 1 {
			return errFailed
		}
		return c.Retry(ctx, c.B().Sadd().Key(c.Key("test", "done")).Member(kit.Int(job.Value)).Build()).Error()
	})
}

func TestNoJobIsLostWhenWorkersAreKilledOrPaused(t *testing.T) {
	env, ctx := kittest.NewRealTime(t), t.Context()
	c := env.Client()
	q, jobs := openSharedQueue(c), kittest.Size(600, 100_000)
	added := 0
	// start adds a share of the jobs, and returns a worker that has begun on them.
	start := func(mode string) *kittest.Process {
		var adding sync.WaitGroup
		for range 50 {
			from := added
			added += jobs / 200
			adding.Go(func() {
				for n := from; n < from+jobs/200; n++ {
					kittest.Must(q.Schedule(ctx, n, Schedule{Priority: Priority(n%3 - 1), Delay: time.Duration(n%5) * time.Millisecond}))
				}
			})
		}
		adding.Wait()
		p := env.Start("worker", mode)
		kittest.Equal(t, p.ReadLine(), "working")
		return p
	}

	start("stuck").Kill()
	paused := start("stuck")
	paused.Pause()
	start("healthy").Kill()
	start("healthy")
	env.Start("worker", "healthy")
	kittest.WaitUntil(t, "the queue is empty", func() bool { return kittest.Must(q.Stats(ctx)).Unfinished == 0 })

	paused.Resume()
	kittest.Equal(t, paused.ReadLine(), ErrLeaseLost.Error())
	kittest.Equal(t, kittest.Must(c.Retry(ctx, c.B().Scard().Key(c.Key("test", "done")).Build()).AsInt64()), int64(jobs))
	kittest.Equal(t, kittest.Must(q.Stats(ctx)), Stats{})
}
