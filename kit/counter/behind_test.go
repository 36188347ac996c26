package counter_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/counter"
	"github.com/redstart-db/redstart/test/kittest"
)

func newWriteBehind(c *kit.Client, store counter.Store) *counter.WriteBehind {
	o := counter.WriteBehindOptions{Batch: 3, Every: time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
	return kittest.Must(counter.NewWriteBehind(c, "views", store, o))
}

func TestFlushThatFailsAtAnyStepIsFinishedByTheNext(t *testing.T) {
	for _, step := range []string{"record", "add", "commit", "reply"} {
		db, ctx := newDatabase(t), t.Context()
		w, expected := newWriteBehind(kittest.New(t).Client(), db.store), counts{}
		addAll := func() {
			for i := range 8 {
				expected[kit.Int(i)] += 1<<55 + 1
				kittest.Check(t, w.Add(ctx, kit.Int(i), 1<<55+1))
			}
		}
		addAll()
		db.fails = func(s string) bool { return s == step }
		kittest.ErrorIs(t, w.Flush(ctx), errBroken)
		addAll()
		for object, n := range expected {
			kittest.Equal(t, kittest.Must(w.Pending(ctx, object)), n)
		}
		db.fails = func(string) bool { return false }
		kittest.Check(t, w.Flush(ctx))
		kittest.Equal(t, db.read(), expected)
		kittest.Equal(t, kittest.Must(w.Pending(ctx, "0")), 0)
	}
}

func TestPausedFlusherNeitherDuplicatesNorDropsABatch(t *testing.T) {
	c, db, ctx := kittest.New(t).Client(), newDatabase(t), t.Context()
	other := newWriteBehind(c, db.store)
	var pause sync.Once
	late := newWriteBehind(c, func(ctx context.Context, id string, deltas []counter.Delta) error {
		pause.Do(func() {
			// Meanwhile another stores this batch, and a third dies holding the next.
			kittest.Check(t, other.Flush(ctx))
			kittest.Check(t, other.Add(ctx, "a", 10))
			kittest.ErrorIs(t, newWriteBehind(c, func(context.Context, string, []counter.Delta) error { return errBroken }).Flush(ctx), errBroken)
		})
		return db.store(ctx, id, deltas)
	})
	kittest.Check(t, late.Add(ctx, "a", 1))
	kittest.Check(t, late.Flush(ctx))
	kittest.Equal(t, db.read(), counts{"a": 11})
}

func TestFlushDrainsAServerThatIsOutOfMemory(t *testing.T) {
	env, fill := kittest.NewFillable(t)
	db := newDatabase(t)
	w := newWriteBehind(env.Client(), db.store)
	kittest.Check(t, w.Add(t.Context(), "a", 1))
	db.fails = func(string) bool { return true }
	kittest.ErrorIs(t, w.Flush(t.Context()), errBroken)
	fill()
	db.fails = func(string) bool { return false }
	kittest.Check(t, w.Flush(t.Context()))
	kittest.Equal(t, db.read(), counts{"a": 1})
}

func TestTotalsAreExactUnderConcurrentFlushersAndRandomFailures(t *testing.T) {
	env, db, ctx := kittest.New(t), newDatabase(t), t.Context()
	faults := rand.New(rand.NewPCG(1, 2))
	db.fails = func(string) bool { return faults.IntN(12) == 0 }
	running, stop := context.WithCancel(ctx)
	var flushers sync.WaitGroup
	for range 3 {
		w := newWriteBehind(env.Client(), db.store)
		flushers.Go(func() { kittest.ErrorIs(t, w.Run(running), nil) })
	}

	c, network := env.FaultyClient()
	w, expected := newWriteBehind(c, db.store), counts{}
	for i := range kittest.Size(300, 20_000) {
		if i%50 == 0 {
			network.LoseReply("EVAL")
		}
		expected[kit.Int(i%11)] += int64(i + 1)
		kittest.Check(t, w.Add(ctx, kit.Int(i%11), int64(i+1)))
	}
	stop()
	flushers.Wait()
	network.LoseReply("EVAL")
	kittest.WaitUntil(t, "a flush succeeds", func() bool { return w.Flush(ctx) == nil })
	kittest.Equal(t, db.read(), expected)

	c.Close()
	kittest.ErrorIs(t, w.Run(ctx), kit.ErrClosed)
}
