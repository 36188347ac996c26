package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/test/kittest"
)

var discardLogger = slog.New(slog.DiscardHandler)

// A harness drives a queue a step at a time, with no worker in the background.
type harness struct {
	*Queue[string]
	t *testing.T
}

func newHarness(t *testing.T, c *kit.Client, o Options[string]) harness {
	o.Logger = discardLogger
	return harness{kittest.Must(New(c, "jobs", o)), t}
}

func (r harness) add(values ...string) {
	for _, value := range values {
		kittest.Must(r.Add(r.t.Context(), value))
	}
}

// expectFetch leases up to ten jobs, which must be those named as value#attempt.
func (r harness) expectFetch(expected string) []delivery {
	r.t.Helper()
	jobs := kittest.Must(r.fetch(r.t.Context(), 10, true)).jobs
	var got []string
	for _, d := range jobs {
		got = append(got, fmt.Sprintf("%s#%d", strings.Trim(d.data, `"`), d.attempt))
	}
	if strings.Join(got, " ") != expected {
		r.t.Fatalf("took %q, expected %q", got, expected)
	}
	return jobs
}

func (r harness) finishJobs(outcome error, jobs ...delivery) {
	for _, d := range jobs {
		r.run(r.t.Context(), d, func(context.Context, Job[string]) error { return outcome })
	}
}

func (r harness) expect(expected Stats) {
	r.t.Helper()
	kittest.Equal(r.t, kittest.Must(r.Stats(r.t.Context())), expected)
}

// work runs a worker until the returned function is called.
func (r harness) work(handle Handler[string]) (stop func() error) {
	ctx, cancel := context.WithCancel(r.t.Context())
	result := make(chan error, 1)
	go func() { result <- r.Work(ctx, handle) }()
	return func() error { cancel(); return <-result }
}

var errFailed = errors.New("failed")

func TestHigherPrioritiesStartFirstAndEachInOrder(t *testing.T) {
	r := newHarness(t, kittest.New(t).Client(), Options[string]{})
	for i, p := range []Priority{Low, Normal, High, Normal, High} {
		kittest.Must(r.Schedule(t.Context(), fmt.Sprint(i), Schedule{Priority: p}))
	}
	r.finishJobs(nil, r.expectFetch("2#1 4#1 1#1 3#1 0#1")...)
	r.expect(Stats{})
}

func TestDelayedJobWaitsAndKeepsItsIDAndPriority(t *testing.T) {
	env := kittest.New(t)
	r := newHarness(t, env.Client(), Options[string]{})
	id := kittest.Must(r.Schedule(t.Context(), "due now", Schedule{Delay: 50 * time.Millisecond, Priority: High}))
	kittest.Must(r.Schedule(t.Context(), "later", Schedule{Delay: time.Hour}))
	r.add("plain")
	env.Advance(51 * time.Millisecond)
	kittest.Equal(t, r.expectFetch("due now#1 plain#1")[0].id, id)
	r.expect(Stats{Unfinished: 3, Delayed: 1, Started: 2})
}

func TestFailedJobWaitsOutItsBackoff(t *testing.T) {
	r := newHarness(t, kittest.New(t).Client(), Options[string]{Backoff: time.Hour})
	r.add("a")
	r.finishJobs(errFailed, r.expectFetch("a#1")...)
	r.expectFetch("")
	r.expect(Stats{Unfinished: 1, Started: 1})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	r := newHarness(t, kittest.New(t).Client(), Options[string]{MaxBackoff: time.Minute})
	for attempt, maxWait := range map[int]time.Duration{1: time.Second, 4: 8 * time.Second, 7: time.Minute, 64: time.Minute, math.MaxInt32: time.Minute} {
		if got := r.backoff(attempt); got < maxWait/2 || got > maxWait {
			t.Errorf("attempt %d waits %v, expected half to all of %v", attempt, got, maxWait)
		}
	}
}

func TestJobIsDeadLetteredAfterItsLastAttemptAndCanBeRevived(t *testing.T) {
	env, ctx := kittest.New(t), t.Context()
	r := newHarness(t, env.Client(), Options[string]{MaxAttempts: 2, MaxBackoff: 10 * time.Millisecond})
	id := kittest.Must(r.Add(ctx, "a"))
	r.finishJobs(errFailed, r.expectFetch("a#1")...)
	env.Advance(11 * time.Millisecond)
	r.finishJobs(errFailed, r.expectFetch("a#2")...)
	r.expect(Stats{Dead: 1})

	letter := kittest.Must(r.Dead(ctx, "", 10))[0]
	kittest.Equal(t, letter.Job, Job[string]{ID: id, Attempt: 2, Value: "a"})
	kittest.Equal(t, letter.Reason, "failed")
	kittest.Equal(t, kittest.Must(r.Revive(ctx, letter.Entry)), true)
	kittest.Equal(t, kittest.Must(r.Revive(ctx, letter.Entry)), false)
	kittest.Equal(t, r.expectFetch("a#1")[0].id, id)
}

func TestPermanentErrorsDeadLetterAtOnce(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	r := newHarness(t, c, Options[string]{})
	r.add("a")
	kittest.Check(t, c.Do(ctx, c.B().Xadd().Key(r.Stream()).Id("*").FieldValue().FieldValue("data", "{").Build()).Error())
	r.finishJobs(fmt.Errorf("wrapped: %w", Permanent(errFailed)), r.expectFetch("a#1 {#1")...)

	first := kittest.Must(r.Dead(ctx, "", 1))[0]
	second := kittest.Must(r.Dead(ctx, first.Entry, 9))[0]
	if first.Reason != "wrapped: failed" || string(second.Data) != "{" || !strings.Contains(second.Reason, "decoding") {
		t.Errorf("got %+v and %+v", first, second)
	}
	kittest.Check(t, r.Discard(ctx, first.Entry))
	r.expect(Stats{Dead: 1})
}

func TestPanicAndTimeoutAreFailures(t *testing.T) {
	r := newHarness(t, kittest.New(t).Client(), Options[string]{MaxAttempts: 1, Timeout: time.Millisecond})
	r.add("a", "b")
	jobs := r.expectFetch("a#1 b#1")
	r.run(t.Context(), jobs[0], func(context.Context, Job[string]) error { panic("boom") })
	r.run(t.Context(), jobs[1], func(ctx context.Context, _ Job[string]) error { <-ctx.Done(); return ctx.Err() })
	dead := kittest.Must(r.Dead(t.Context(), "", 9))
	if !strings.HasPrefix(dead[0].Reason, "panic: boom") || dead[1].Reason != context.DeadlineExceeded.Error() {
		t.Errorf("got %+v", dead)
	}
}

func TestExpiredLeaseRedeliversTheJobAndFencesItsOldHolder(t *testing.T) {
	env := kittest.New(t)
	o := Options[string]{Lease: 30 * time.Millisecond, MaxAttempts: 2}
	r := newHarness(t, env.Client(), o)
	r.add("a")
	old := r.expectFetch("a#1")[0]
	env.Advance(o.Lease + time.Millisecond)
	r.expectFetch("a#2")

	r.run(t.Context(), old, func(ctx context.Context, _ Job[string]) error {
		<-ctx.Done()
		kittest.ErrorIs(t, context.Cause(ctx), ErrLeaseLost)
		return Permanent(errFailed)
	})
	r.expect(Stats{Unfinished: 1, Started: 1})

	env.Advance(o.Lease + time.Millisecond)
	r.expectFetch("") // a job that kills every worker is not tried forever
	r.expect(Stats{Dead: 1})
}

func TestRunningJobRenewsItsLease(t *testing.T) {
	env := kittest.New(t)
	c := env.Client()
	r := newHarness(t, c, Options[string]{Lease: 90 * time.Millisecond})
	r.add("a")
	d := r.expectFetch("a#1")[0]
	ends := func() float64 {
		return kittest.Must(c.Retry(t.Context(), c.B().Zscore().Key(c.Key("queue", "jobs", "due", "workers", "normal")).Member(d.entry).Build()).AsFloat64())
	}
	before := ends()
	env.Advance(5 * time.Millisecond)
	kittest.WaitUntil(t, "the lease is longer", func() bool {
		// On a stalled machine a round may miss its time; the next one starts again.
		ctx, cancel := context.WithTimeout(t.Context(), r.o.Lease)
		defer cancel()
		_ = r.renew(ctx, d)
		return ends() > before
	})
}

func TestJobStaysUntilEveryGroupHasFinishedIt(t *testing.T) {
	mail := newHarness(t, kittest.New(t).Client(), Options[string]{Groups: []string{"mail", "audit"}})
	audit := harness{kittest.Must(mail.Group("audit")), t}
	mail.add("a", "b", "c")
	mail.finishJobs(nil, mail.expectFetch("a#1 b#1 c#1")...)
	mail.expectFetch("")
	mail.expect(Stats{Unfinished: 3})

	jobs := audit.expectFetch("a#1 b#1 c#1")
	audit.finishJobs(nil, jobs[2])
	audit.finishJobs(Permanent(errFailed), jobs[1])
	mail.expectFetch("")
	audit.expect(Stats{Unfinished: 1, Started: 1, Dead: 1})

	kittest.Must(audit.Revive(t.Context(), kittest.Must(audit.Dead(t.Context(), "", 1))[0].Entry))
	mail.expectFetch("")
	audit.finishJobs(nil, jobs[0], audit.expectFetch("b#1")[0])
	audit.expect(Stats{})
}

func TestJobsKeptForADestroyedGroupAreTrimmed(t *testing.T) {
	c := kittest.New(t).Client()
	r := newHarness(t, c, Options[string]{})
	kittest.Check(t, c.Do(t.Context(), c.B().XgroupCreate().Key(r.Stream()).Group("old").Id("0").Mkstream().Build()).Error())
	r.add("a", "b")
	r.finishJobs(nil, r.expectFetch("a#1 b#1")[0])
	r.expect(Stats{Unfinished: 2, Started: 1})
	kittest.Check(t, c.Do(t.Context(), c.B().XgroupDestroy().Key(r.Stream()).Group("old").Build()).Error())
	r.expectFetch("")
	r.expect(Stats{Unfinished: 1, Started: 1})
}

func TestWorkerContinuesAfterItsStreamIsEvicted(t *testing.T) {
	env := kittest.New(t)
	c := env.Client()
	r := newHarness(t, c, Options[string]{Lease: 30 * time.Millisecond})
	r.add("lost")
	r.expectFetch("lost#1")
	kittest.Check(t, c.Do(t.Context(), c.B().Del().Key(r.Stream()).Build()).Error())
	env.Advance(31 * time.Millisecond)
	r.add("next")
	kittest.Equal(t, len(kittest.Must(r.fetch(t.Context(), 10, false)).jobs), 1)
	r.expect(Stats{Unfinished: 1, Started: 1})
}

func TestLostRepliesNeitherDoubleNorStrandAJob(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	r := newHarness(t, c, Options[string]{Lease: time.Hour})
	network.LoseReply("EVAL")
	r.add("a")
	network.LoseReply("EVAL")
	jobs := r.expectFetch("a#1")
	network.LoseReply("EVAL")
	r.finishJobs(Permanent(errFailed), jobs...)
	r.expect(Stats{Dead: 1})
	kittest.Equal(t, network.LostReplies(), 3)
}

func TestFullQueueRefusesJobs(t *testing.T) {
	r := newHarness(t, kittest.New(t).Client(), Options[string]{MaxJobs: 2})
	r.add("a", "b")
	_, err := r.Add(t.Context(), "c")
	kittest.ErrorIs(t, err, ErrFull)
	r.finishJobs(nil, r.expectFetch("a#1 b#1")[0])
	r.add("c")
}

func TestWorkersDrainAServerThatIsOutOfMemory(t *testing.T) {
	env, fill := kittest.NewFillable(t)
	r := newHarness(t, env.Client(), Options[string]{})
	r.add("a")
	kittest.Must(r.Schedule(t.Context(), "b", Schedule{Delay: time.Second}))
	env.Advance(time.Second)
	fill()
	if _, err := r.Add(t.Context(), "c"); err == nil || !strings.Contains(err.Error(), "OOM") {
		t.Errorf("got %v", err)
	}
	jobs := r.expectFetch("a#1 b#1")
	r.finishJobs(nil, jobs[0])
	r.finishJobs(Permanent(errFailed), jobs[1])
	r.expect(Stats{Dead: 1})
}

func TestStopFinishesRunningJobsAndTakesNoMore(t *testing.T) {
	r := newHarness(t, kittest.New(t).Client(), Options[string]{Concurrency: 2, Grace: time.Hour, Lease: time.Hour})
	r.add("a", "b", "c")
	ctx, stop := context.WithCancel(t.Context())
	var started atomic.Int64
	stopped := make(chan struct{})
	kittest.Check(t, r.Work(ctx, func(job context.Context, _ Job[string]) error {
		if started.Add(1) == 2 {
			stop()
			close(stopped)
		}
		<-stopped
		return job.Err()
	}))
	r.expect(Stats{Unfinished: 1})
}

func TestHandlersAreCancelledAfterTheGraceAndTheirJobsKept(t *testing.T) {
	r := newHarness(t, kittest.New(t).Client(), Options[string]{Grace: time.Millisecond})
	r.add("a")
	ctx, stop := context.WithCancel(t.Context())
	kittest.Check(t, r.Work(ctx, func(job context.Context, _ Job[string]) error {
		stop()
		<-job.Done()
		return job.Err()
	}))
	r.expect(Stats{Unfinished: 1, Started: 1})
}

func TestIdleWorkerWakesForNewAndDelayedJobs(t *testing.T) {
	r := newHarness(t, kittest.New(t).Client(), Options[string]{})
	for _, s := range []Schedule{{Priority: Low}, {Delay: time.Hour}} {
		b := kittest.Must(r.fetch(t.Context(), 10, true))
		b.sleep = time.Hour
		woke := make(chan error)
		go func() { woke <- r.sleep(t.Context(), b) }()
		kittest.Must(r.Schedule(t.Context(), "a", s))
		kittest.Check(t, <-woke)
	}
}

func TestWorkOutlivesAnOutageAndEndsWithItsClient(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	r := newHarness(t, c, Options[string]{})
	ran := make(chan string, 9)
	stop := r.work(func(_ context.Context, job Job[string]) error { ran <- job.Value; return nil })
	r.add("before")
	kittest.Equal(t, <-ran, "before")
	network.Down()
	_, err := r.Add(kittest.ShortContext(t), "during")
	kittest.ErrorIs(t, err, context.DeadlineExceeded)
	network.Up()
	r.add("after")
	kittest.WaitUntil(t, "the worker is back", func() bool { return <-ran == "after" })
	c.Close()
	kittest.ErrorIs(t, stop(), kit.ErrClosed)
}

func TestInvalidInputIsRefused(t *testing.T) {
	c := kittest.New(t).Client()
	for expected, o := range map[string]Options[int]{
		"Concurrency": {Concurrency: -1}, "Lease": {Lease: time.Millisecond}, "MaxAttempts": {MaxAttempts: -1},
		"MaxBackoff": {Backoff: time.Hour, MaxBackoff: time.Second}, "group": {Groups: []string{"a", ""}}, "Grace": {Grace: -1},
	} {
		if _, err := New(c, "q", o); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v", expected, err)
		}
	}
	q := kittest.Must(New(c, "q", Options[float64]{}))
	_, name := New(c, "", Options[int]{})
	_, group := q.Group("other")
	_, priority := q.Schedule(t.Context(), 1, Schedule{Priority: 2})
	_, value := q.Add(t.Context(), math.NaN())
	_, count := q.Dead(t.Context(), "", 0)
	if i := slices.Index([]error{name, group, priority, value, count, q.Work(t.Context(), nil)}, nil); i >= 0 {
		t.Errorf("call %d was accepted", i)
	}
}
