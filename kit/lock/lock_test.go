package lock_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/lock"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) {
	kittest.Main(m, kittest.Children{"holder": holdThenWrite, "counter": countUnderLock})
}

// newLocker's lease is so long that only a message can wake its waiters.
func newLocker(c *kit.Client) *lock.Locker {
	return kittest.Must(lock.New(c, lock.Options{Lease: time.Hour}))
}

var kinds = map[string]func(*lock.Locker) lock.Lock{
	"mutex":     func(l *lock.Locker) lock.Lock { return l.Mutex("a") },
	"write":     func(l *lock.Locker) lock.Lock { return l.Write("a") },
	"semaphore": func(l *lock.Locker) lock.Lock { return kittest.Must(l.Semaphore("a", 1)) },
	"all":       func(l *lock.Locker) lock.Lock { return lock.All(l.Mutex("a"), l.Write("b"), l.Mutex("a")) },
}

func eachKind(t *testing.T, test func(*testing.T, *kittest.Env, func(*lock.Locker) lock.Lock)) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) { test(t, kittest.New(t), kind) })
	}
}

func expectBusy(t *testing.T, l lock.Lock) {
	t.Helper()
	_, err := l.Try(t.Context())
	kittest.ErrorIs(t, err, lock.ErrBusy)
}

func acquireLater(t *testing.T, l lock.Lock) <-chan *lock.Hold {
	held := make(chan *lock.Hold, 1)
	go func() {
		h, _ := l.Acquire(t.Context())
		held <- h
	}()
	return held
}

func awaitSubscriber(t *testing.T, c *kit.Client, channel string) {
	kittest.WaitUntil(t, "someone waits", func() bool {
		isSemaphore := kittest.Must(c.Retry(t.Context(), c.B().PubsubNumsub().Channel(channel).Build()).ToArray())
		return kittest.Must(isSemaphore[1].AsInt64()) > 0
	})
}

func TestMutualExclusionAndIncreasingTokens(t *testing.T) {
	eachKind(t, func(t *testing.T, env *kittest.Env, kind func(*lock.Locker) lock.Lock) {
		var inside, last atomic.Int64
		var all sync.WaitGroup
		for range 3 {
			l := kind(newLocker(env.Client()))
			for range 30 {
				all.Go(func() {
					err := l.Do(t.Context(), func(_ context.Context, token int64) error {
						defer inside.Add(-1)
						if inside.Add(1) != 1 || last.Swap(token) >= token {
							return errors.New("two holders, or a token out of order")
						}
						time.Sleep(100 * time.Microsecond)
						return nil
					})
					if err != nil {
						t.Error(err)
					}
				})
			}
		}
		all.Wait()
	})
}

func TestLostRepliesNeitherDoubleNorLoseAHold(t *testing.T) {
	eachKind(t, func(t *testing.T, env *kittest.Env, kind func(*lock.Locker) lock.Lock) {
		c, network := env.FaultyClient()
		other := kind(newLocker(env.Client()))
		network.LoseReply("EVAL")
		h := kittest.Must(kind(newLocker(c)).Try(t.Context()))
		expectBusy(t, other)
		network.LoseReply("EVAL")
		kittest.ErrorIs(t, h.Release(t.Context()), nil)
		kittest.ErrorIs(t, h.Release(t.Context()), lock.ErrReleased)
		kittest.Must(other.Try(t.Context()))
		if network.LostReplies() != 2 {
			t.Errorf("%d replies were lost", network.LostReplies())
		}
	})
}

func TestNothingRunsWhenTheServerIsUnreachable(t *testing.T) {
	eachKind(t, func(t *testing.T, env *kittest.Env, kind func(*lock.Locker) lock.Lock) {
		c, network := env.FaultyClient()
		network.Blackhole()
		kittest.ErrorIs(t, kind(newLocker(c)).Do(kittest.ShortContext(t), func(context.Context, int64) error {
			t.Error("ran unlocked")
			return nil
		}), context.DeadlineExceeded)
	})
}

func TestExpiredHolderCannotReleaseItsSuccessor(t *testing.T) {
	eachKind(t, func(t *testing.T, env *kittest.Env, kind func(*lock.Locker) lock.Lock) {
		c := env.Client()
		l := kind(newLocker(c))
		old := kittest.Must(l.Try(t.Context()))
		keys := kittest.Must(c.Retry(t.Context(), c.B().Keys().Pattern("*"+env.Prefix+"*").Build()).AsStrSlice())
		kittest.Check(t, c.Retry(t.Context(), c.B().Del().Key(keys...).Build()).Error()) // as eviction would
		env.Advance(2 * time.Millisecond)
		if next := kittest.Must(l.Try(t.Context())); next.Token() <= old.Token() {
			t.Errorf("token %d follows %d", next.Token(), old.Token())
		}
		kittest.ErrorIs(t, old.Release(t.Context()), lock.ErrLost)
		expectBusy(t, l)
	})
}

func TestWaitEndsAtItsLimit(t *testing.T) {
	c := kittest.New(t).Client()
	kittest.Must(newLocker(c).Mutex("a").Try(t.Context()))
	_, err := kittest.Must(lock.New(c, lock.Options{MaxWait: 20 * time.Millisecond})).Mutex("a").Acquire(t.Context())
	kittest.ErrorIs(t, err, context.DeadlineExceeded)

	ctx, cancel := context.WithCancel(t.Context())
	kittest.Must(newLocker(c).Mutex("b").Try(ctx))
	result := make(chan error)
	go func() { result <- newLocker(c).Do(ctx, "b", nil) }()
	awaitSubscriber(t, c, "redisson_lock__channel:{"+c.Prefix()+"b}")
	cancel()
	kittest.ErrorIs(t, <-result, lock.ErrBusy)
}

func TestCancelledWaitersLeaveNothingBehind(t *testing.T) {
	eachKind(t, func(t *testing.T, env *kittest.Env, kind func(*lock.Locker) lock.Lock) {
		l := kind(newLocker(env.Client()))
		for i := range 100 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*3*time.Microsecond)
			_ = l.Do(ctx, func(context.Context, int64) error { return nil })
			cancel()
		}
		kittest.Must(l.Acquire(t.Context()))
	})
}

func TestReentrantHoldsUseRedissonsLayout(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	l := newLocker(c)
	mine := l.Owner().Mutex("a")
	expect := func(pattern string) {
		t.Helper()
		got := fmt.Sprint(kittest.Must(c.Retry(ctx, c.B().Hgetall().Key(c.Prefix()+"a").Build()).AsStrMap()))
		if !regexp.MustCompile(pattern).MatchString(got) {
			t.Fatalf("the hash is %s, expected %s", got, pattern)
		}
	}
	outer := kittest.Must(mine.Acquire(ctx))
	waiter := acquireLater(t, l.Mutex("a"))
	awaitSubscriber(t, c, "redisson_lock__channel:{"+c.Prefix()+"a}")
	inner := kittest.Must(mine.Acquire(ctx))
	expect(`^map\[[-0-9a-f]{36}:\d+:2\]$`)
	stored := kittest.Must(c.Retry(ctx, c.B().Get().Key("redisson_lock_token:{"+c.Prefix()+"a}").Build()).AsInt64())
	if inner.Token() != outer.Token() || stored != outer.Token() {
		t.Errorf("tokens %d and %d, stored %d", outer.Token(), inner.Token(), stored)
	}
	expectBusy(t, l.Owner().Mutex("a"))
	kittest.ErrorIs(t, inner.Release(ctx), nil)
	expect(`:1\]$`)
	kittest.ErrorIs(t, inner.Context().Err(), context.Canceled)
	kittest.ErrorIs(t, outer.Context().Err(), nil)
	kittest.ErrorIs(t, outer.Release(ctx), nil)
	kittest.ErrorIs(t, (<-waiter).Release(ctx), nil)
	expect(`^map\[\]$`)
}

func TestWaiterWakesAfterMissingTheMessage(t *testing.T) {
	env := kittest.New(t)
	c := env.Client()
	faulty, network := env.FaultyClient()
	h := kittest.Must(newLocker(c).Mutex("{a}b").Try(t.Context()))
	waiter := acquireLater(t, newLocker(faulty).Mutex("{a}b"))
	awaitSubscriber(t, c, "redisson_lock__channel:"+c.Prefix()+"{a}b")
	network.Down()
	kittest.ErrorIs(t, h.Release(t.Context()), nil)
	network.Up()
	kittest.ErrorIs(t, (<-waiter).Release(t.Context()), nil)
}

func TestWatchdogRenewsUntilTheServerIsUnreachable(t *testing.T) {
	t.Parallel()
	env := kittest.NewRealTime(t)
	faulty, network := env.FaultyClient()
	c := env.Client()
	l := kittest.Must(lock.New(faulty, lock.Options{Lease: 600 * time.Millisecond}))
	ends := func() int64 {
		return kittest.Must(c.Retry(t.Context(), c.B().Pexpiretime().Key(c.Prefix()+"a").Build()).AsInt64())
	}
	// A starved process may legitimately lose so short a lease, and then starts over.
	kittest.WaitUntil(t, "a hold outlives its first lease", func() (renewed bool) {
		err := l.Do(t.Context(), "a", func(ctx context.Context, _ int64) error {
			for first := ends(); !renewed && kit.Sleep(ctx, 20*time.Millisecond) == nil; {
				renewed = first > 0 && ends() > first+600
			}
			if renewed {
				network.Down()
				context.AfterFunc(ctx, network.Up)
			}
			<-ctx.Done()
			kittest.ErrorIs(t, context.Cause(ctx), lock.ErrLost)
			return nil
		})
		kittest.ErrorIs(t, err, lock.ErrLost)
		return renewed
	})
}

func TestClosingTheClientEndsHoldsAndWaits(t *testing.T) {
	c := kittest.New(t).Client()
	h := kittest.Must(newLocker(c).Mutex("a").Try(t.Context()))
	waiter := acquireLater(t, newLocker(c).Mutex("a"))
	c.Close()
	kittest.ErrorIs(t, h.Context().Err(), context.Canceled)
	kittest.ErrorIs(t, context.Cause(h.Context()), lock.ErrLost)
	if <-waiter != nil {
		t.Error("acquired through a closed client")
	}
}

func TestDoReleasesAfterAPanicOrACancellation(t *testing.T) {
	l := newLocker(kittest.New(t).Client())
	ctx, cancel := context.WithCancel(t.Context())
	kittest.ErrorIs(t, l.Do(ctx, "a", func(ctx context.Context, _ int64) error {
		cancel()
		<-ctx.Done()
		expectBusy(t, l.Mutex("a"))
		return ctx.Err()
	}), context.Canceled)
	defer func() {
		if recover() != "boom" {
			t.Error("the panic was swallowed")
		}
		kittest.Must(l.Mutex("a").Try(t.Context()))
	}()
	_ = l.Do(t.Context(), "a", func(context.Context, int64) error { panic("boom") })
}

func TestOppositeOrdersOnTwoServersDoNotDeadlock(t *testing.T) {
	one, two := kittest.New(t), kittest.New(t)
	var all sync.WaitGroup
	for i := range 4 {
		locks := []lock.Lock{newLocker(one.Client()).Mutex("a"), newLocker(two.Client()).Mutex("a")}
		all.Go(func() {
			for range 15 {
				if err := lock.All(locks[i%2], locks[1-i%2]).Do(t.Context(), func(ctx context.Context, _ int64) error {
					if _, err := locks[0].Try(ctx); !errors.Is(err, lock.ErrBusy) || len(lock.Tokens(ctx)) != 2 {
						return fmt.Errorf("a part is not held: %w", err)
					}
					return nil
				}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
}

func TestReadersShareAndYieldToAWaitingWriter(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	l := newLocker(c)
	owner := l.Owner()
	holds := []*lock.Hold{kittest.Must(owner.Read("a").Try(ctx)), kittest.Must(l.Read("a").Try(ctx))}
	expectBusy(t, l.Write("a"))
	_, err := owner.Write("a").Acquire(ctx)
	kittest.ErrorIs(t, err, lock.ErrUpgrade)
	_, err = l.Write("a").Acquire(kittest.ShortContext(t))
	kittest.ErrorIs(t, err, context.DeadlineExceeded)
	holds = append(holds, kittest.Must(l.Read("a").Acquire(ctx))) // that writer has left the wait queue

	writer := acquireLater(t, l.Write("a"))
	kittest.WaitUntil(t, "new readers are refused", func() bool {
		return errors.Is(try(ctx, l.Read("a")), lock.ErrBusy)
	})
	holds = append(holds, kittest.Must(owner.Read("a").Try(ctx)))
	for _, h := range holds {
		kittest.ErrorIs(t, h.Release(ctx), nil)
	}
	w := <-writer
	expectBusy(t, l.Read("a"))
	first, second := acquireLater(t, l.Read("a")), acquireLater(t, l.Read("a"))
	kittest.ErrorIs(t, w.Release(ctx), nil)
	kittest.ErrorIs(t, errors.Join((<-first).Context().Err(), (<-second).Context().Err()), nil)
}

func TestReadersAndWritersTakeTurns(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	waitForQueueLength := func(side string, expected int64) {
		kittest.WaitUntil(t, "the wait queue has the expected length", func() bool {
			return kittest.Must(c.Retry(ctx, c.B().Zcard().Key(c.Key("rwlock", "a", side)).Build()).AsInt64()) == expected
		})
	}
	first := kittest.Must(newLocker(c).Write("a").Try(ctx))
	_, err := newLocker(c).Read("a").Acquire(kittest.ShortContext(t))
	kittest.ErrorIs(t, err, context.DeadlineExceeded)
	waitForQueueLength("line", 0) // or the next writer would wait for a reader that has gone

	writer := acquireLater(t, newLocker(c).Write("a"))
	waitForQueueLength("writers", 1)
	one, other := acquireLater(t, newLocker(c).Read("a")), acquireLater(t, newLocker(c).Read("a"))
	waitForQueueLength("line", 2)
	kittest.ErrorIs(t, first.Release(ctx), nil)
	expectBusy(t, newLocker(c).Write("a"))
	readers := []*lock.Hold{<-one, <-other}
	expectBusy(t, newLocker(c).Read("a"))
	kittest.ErrorIs(t, errors.Join(readers[0].Release(ctx), readers[1].Release(ctx)), nil)
	kittest.ErrorIs(t, (<-writer).Release(ctx), nil)
}

func try(ctx context.Context, l lock.Lock) error {
	h, err := l.Try(ctx)
	if err != nil {
		return err
	}
	return h.Release(ctx)
}

func TestSemaphoreReclaimsOnlyTheDeadHoldersPermit(t *testing.T) {
	env := kittest.New(t)
	dying := env.Client()
	living := kittest.Must(newLocker(env.Client()).Owner().Semaphore("a", 3))
	kittest.Must(living.Try(t.Context()))
	kittest.Must(living.Try(t.Context()))
	brief := kittest.Must(kittest.Must(lock.New(dying, lock.Options{Lease: 300 * time.Millisecond})).Semaphore("a", 3))
	kittest.WaitUntil(t, "the third permit is taken", func() bool { _, err := brief.Try(t.Context()); return err == nil })
	dying.Close()
	kittest.WaitUntil(t, "its lease ends", func() bool {
		env.Advance(100 * time.Millisecond)
		_, err := living.Try(t.Context())
		return err == nil
	})
	expectBusy(t, living)
}

// fencedWrite is a resource that refuses a token older than one it has seen.
var fencedWrite = kit.NewScript(`
if tonumber(ARGV[1]) < tonumber(redis.call('HGET', KEYS[1], 'token') or 0) then return 'rejected' end
redis.call('HSET', KEYS[1], 'token', ARGV[1])
return 'written'`)

func write(ctx context.Context, c *kit.Client, token int64) string {
	return kittest.Must(c.Run(ctx, fencedWrite, []string{c.Key("resource", "a")}, kit.Int(token)).ToString())
}

func holdThenWrite(ctx context.Context, child kittest.Child) error {
	l := kittest.Must(lock.New(child.Client, lock.Options{Lease: 500 * time.Millisecond}))
	h, err := l.Mutex("a").Acquire(ctx)
	for errors.Is(err, lock.ErrLost) { // starved for a whole lease
		h, err = l.Mutex("a").Acquire(ctx)
	}
	if err != nil {
		return err
	}
	fmt.Println("held")
	<-child.Lines
	fmt.Println(h.Context().Err(), write(ctx, child.Client, h.Token()), errors.Is(h.Release(ctx), lock.ErrLost))
	return nil
}

func TestPausedHoldersLateWriteIsRejected(t *testing.T) {
	t.Parallel()
	env := kittest.NewRealTime(t)
	c := env.Client()
	child := env.Start("holder")
	child.ReadLine()
	child.Pause()
	h := kittest.Must(newLocker(c).Mutex("a").Acquire(t.Context()))
	if got := write(t.Context(), c, h.Token()); got != "written" {
		t.Errorf("the new holder's write was %s", got)
	}
	child.Send("go on")
	child.Resume()
	if got := child.ReadLine(); got != "context canceled rejected true" {
		t.Errorf("the paused holder reports %q", got)
	}
	kittest.ErrorIs(t, h.Release(t.Context()), nil)
}

func countUnderLock(ctx context.Context, child kittest.Child) error {
	c, l := child.Client, newLocker(child.Client)
	for range kittest.Must(strconv.Atoi(child.Args[0])) {
		if err := l.Do(ctx, "a", func(ctx context.Context, _ int64) error {
			n, _ := c.Retry(ctx, c.B().Get().Key(c.Key("n", "a")).Build()).AsInt64()
			return c.Retry(ctx, c.B().Set().Key(c.Key("n", "a")).Value(kit.Int(n+1)).Build()).Error()
		}); err != nil {
			return err
		}
	}
	return nil
}

func TestProcessesTakeOverFromAKilledHolder(t *testing.T) {
	t.Parallel()
	env, rounds := kittest.NewRealTime(t), kittest.Size(50, 2000)
	victim := env.Start("holder")
	victim.ReadLine()
	var children []*kittest.Process
	for range 3 {
		children = append(children, env.Start("counter", kit.Int(rounds)))
	}
	victim.Kill()
	for _, child := range children {
		child.Wait()
	}
	c := env.Client()
	if n := kittest.Must(c.Retry(t.Context(), c.B().Get().Key(c.Key("n", "a")).Build()).AsInt64()); n != int64(3*rounds) {
		t.Errorf("counted %d, expected %d", n, 3*rounds)
	}
}

func TestBadInputIsRefused(t *testing.T) {
	c := kittest.New(t).Client()
	for _, o := range []lock.Options{{Lease: -1}, {Lease: 30}, {MaxWait: -1}, {TokenTTL: time.Second}} {
		if _, err := lock.New(c, o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
	l := newLocker(c)
	if _, err := l.Semaphore("a", 0); err == nil {
		t.Error("a semaphore of no permits was accepted")
	}
	for i, bad := range []lock.Lock{{}, lock.All(), l.Mutex(""), l.Mutex("a{"), l.Mutex("a}"), l.Mutex("{}a")} {
		if err := bad.Do(t.Context(), nil); err == nil {
			t.Errorf("lock %d was accepted", i)
		}
	}
}
