package queue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"time"

	"github.com/redstart-db/redstart/kit"
)

const (
	// maxFetch bounds the work of one script.
	maxFetch = 256
	// maxSleep bounds how long an idle worker blocks on a connection that may be dead.
	maxSleep = 5 * time.Second
)

// ErrLeaseLost is the cause with which a handler's context is cancelled when its
// job may have gone to another worker.
var ErrLeaseLost = errors.New("queue: the job's lease was lost")

// A Job is one attempt at a value that was added.
type Job[T any] struct {
	// ID is what Add returned. It suits a unique key that makes repeats harmless.
	ID string
	// Attempt counts from 1.
	Attempt int
	Value   T
}

// A Handler runs a job. Returning nil acknowledges it. An error or a panic has it
// tried again after a backoff.
type Handler[T any] func(ctx context.Context, job Job[T]) error

type permanentError struct{ error }

func (p permanentError) Unwrap() error { return p.error }

// Permanent marks a handler's error as one that no retry can fix, so that the job becomes a
// dead letter at once. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type delivery struct {
	level, entry, id, data string
	attempt                int
}

// Work runs the group's jobs until the context ends. It then takes no more, lets those running
// finish within Options.Grace, and returns nil once their handlers have returned. While the
// server is unreachable it logs the errors and retries. If the client is closed, it cancels the
// handlers and returns kit.ErrClosed.
func (q *Queue[T]) Work(ctx context.Context, handle Handler[T]) error {
	if handle == nil {
		return errors.New("queue: the handler is nil")
	}
	running, abort := context.WithCancel(context.WithoutCancel(ctx))
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer abort()
	stopping, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(q.c.Context(), func() { stop(); abort() })()
	handlers.Go(func() {
		<-stopping.Done()
		_ = kit.Sleep(running, q.o.Grace) // cut short when all have finished
		abort()
	})

	q.dispatch(stopping, running, handle)
	if q.c.Context().Err() != nil {
		return kit.ErrClosed
	}
	return nil
}

// dispatch fetches only as many jobs as can start at once, so none waits in a
// worker that is busy. It returns when stopping has ended and no job runs.
func (q *Queue[T]) dispatch(stopping, running context.Context, handle Handler[T]) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	semaphore := make(chan struct{}, q.o.Concurrency)
	for first := true; ; {
		select {
		case semaphore <- struct{}{}:
			<-semaphore // only this loop fills slots, so one stays free
		case <-stopping.Done():
		}
		if stopping.Err() != nil {
			return
		}
		// A stop does not interrupt the fetch: that would orphan the jobs that it leased.
		batch, err := q.fetch(running, min(cap(semaphore)-len(semaphore), maxFetch), first)
		for _, d := range batch.jobs {
			semaphore <- struct{}{}
			jobs.Go(func() {
				q.run(running, d, handle)
				<-semaphore
			})
		}
		if err == nil {
			first = false
			err = q.sleep(stopping, batch)
		}
		if err != nil && stopping.Err() == nil && !errors.Is(err, kit.ErrClosed) {
			q.o.Logger.Warn("queue: cannot fetch jobs", "queue", q.name, "error", err)
			_ = kit.Sleep(stopping, time.Second) // the loop sees a stop
		}
	}
}

type batch struct {
	jobs  []delivery
	sleep time.Duration
	last  []string
}

func (q *Queue[T]) fetch(ctx context.Context, n int, first bool) (b batch, err error) {
	create := "0"
	if first {
		create = "1"
	}
	args := []string{q.group, kit.Int(n), kit.Millis(q.o.Lease), kit.Int(q.o.MaxAttempts), kit.Millis(min(maxSleep, q.o.Lease)), create}
	reply, err := q.c.Run(ctx, fetchScript, q.keys, append(args, q.o.Groups...)...).ToAny()
	if err != nil {
		return b, err
	}
	parts := reply.([]any)
	for _, job := range parts[0].([]any) {
		f := job.([]any)
		b.jobs = append(b.jobs, delivery{
			level: kit.Int(f[0].(int64)), entry: f[1].(string), attempt: int(f[2].(int64)), id: f[3].(string), data: f[4].(string),
		})
	}
	millis := parts[1].(int64)
	b.sleep = time.Duration(millis) * time.Millisecond
	for _, entry := range parts[2].([]any) {
		b.last = append(b.last, entry.(string))
	}
	return b, nil
}

// sleep waits until a job is added or comes due.
func (q *Queue[T]) sleep(stopping context.Context, b batch) error {
	if b.sleep <= 0 {
		return nil
	}
	// rueidis abandons a blocked command at once only for a context with no deadline.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopping))
	defer cancel()
	defer context.AfterFunc(stopping, cancel)()
	defer time.AfterFunc(b.sleep+q.c.Timeout(), cancel).Stop()
	read := q.c.B().Xread().Count(1).Block(b.sleep.Milliseconds()).Streams().Key(q.keys[:watchedKeys]...).Id(b.last...)
	if reply, err := q.c.Do(ctx, read.Build()).ToMessage(); !reply.IsNil() {
		return err
	}
	return nil
}

// run makes one attempt and records its outcome. If that cannot be recorded, the
// lease runs out and the job is delivered again.
func (q *Queue[T]) run(running context.Context, d delivery, handle Handler[T]) {
	ctx, cancel := context.WithCancelCause(running)
	var renewing sync.WaitGroup
	renewing.Go(func() { cancel(q.renew(ctx, d)) })
	failure := q.attempt(ctx, d, handle)
	cancel(nil)
	renewing.Wait()

	ctx = context.WithoutCancel(ctx)
	var err error
	switch _, isPermanent := errors.AsType[permanentError](failure); {
	case failure == nil:
		err = q.c.Run(ctx, ackScript, q.keys, q.group, d.level, d.entry).Error()
	case isPermanent || d.attempt >= q.o.MaxAttempts:
		q.o.Logger.Error("queue: job failed permanently", "queue", q.name, "job", d.id, "attempt", d.attempt, "error", failure)
		_, err = q.runHolderAction(ctx, d, "bury", failure.Error())
	default:
		q.o.Logger.Warn("queue: job failed", "queue", q.name, "job", d.id, "attempt", d.attempt, "error", failure)
		_, err = q.runHolderAction(ctx, d, "retry", kit.Millis(q.backoff(d.attempt)))
	}
	if err != nil {
		q.o.Logger.Warn("queue: cannot record a job's outcome", "queue", q.name, "job", d.id, "error", err)
	}
}

func (q *Queue[T]) attempt(ctx context.Context, d delivery, handle Handler[T]) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	value, err := q.o.Codec.Decode([]byte(d.data))
	if err != nil {
		return Permanent(fmt.Errorf("decoding the job: %w", err))
	}
	ctx, cancel := context.WithTimeout(ctx, q.o.Timeout)
	defer cancel()
	return handle(ctx, Job[T]{ID: d.id, Attempt: d.attempt, Value: value})
}

// renew keeps the lease until the context ends, or reports that it could not.
func (q *Queue[T]) renew(ctx context.Context, d delivery) error {
	for renewed := time.Now(); kit.Sleep(ctx, q.o.Lease/3) == nil; {
		sent := time.Now()
		bounded, cancel := context.WithDeadline(ctx, renewed.Add(q.o.Lease))
		held, err := q.runHolderAction(bounded, d, "renew", kit.Millis(q.o.Lease))
		cancel()
		if held {
			renewed = sent
		} else if err == nil || time.Since(renewed) >= q.o.Lease {
			return ErrLeaseLost
		}
	}
	return nil
}

func (q *Queue[T]) runHolderAction(ctx context.Context, d delivery, action, detail string) (held bool, err error) {
	return q.c.Run(ctx, holderScript, q.keys, q.group, d.level, d.entry, kit.Int(d.attempt), action, detail).AsBool()
}

// backoff returns the wait after an attempt that failed.
func (q *Queue[T]) backoff(attempt int) time.Duration {
	maxWait := q.o.MaxBackoff
	if doublings := attempt - 1; q.o.Backoff <= maxWait>>doublings {
		maxWait = q.o.Backoff << doublings
	}
	return maxWait - rand.N(maxWait/2+1)
}
