package blocking

import (
	"container/heap"
	"time"
)

// schedule sets the timer to the timeout, or to a retry in retryIn if that is
// positive and earlier.
func (r *Registry) schedule(w *Waiter, retryIn time.Duration) {
	due := w.timeout
	if retryIn > 0 {
		now := r.clock.Elapsed()
		due = now + min(retryIn, w.timeout-now)
	}
	r.setDue(w, due)
}

// ScheduleRetry applies Wait.RetryIn. The head of a subqueue holds that timer for
// all, and unlink passes it on.
func (r *Registry) ScheduleRetry(w *Waiter, retryIn time.Duration) {
	if retryIn > 0 && !w.isFirst() {
		retryIn = 0
	}
	r.schedule(w, retryIn)
}

func (r *Registry) setDue(w *Waiter, due time.Duration) {
	if w.index >= 0 {
		if w.due == due {
			return
		}
		heap.Remove(&r.timers, w.index)
	}
	w.due = due
	if due != Never {
		heap.Push(&r.timers, w)
		r.wakeBy(due)
	}
}

// NextDue returns when RunTimers next has work, or Never.
func (r *Registry) NextDue() time.Duration {
	if len(r.timers) == 0 {
		return Never
	}
	return r.timers[0].due
}

// RunTimers ends or retries the commands that are due. A positive retryDelay
// postpones the retries by that long.
func (r *Registry) RunTimers(now, retryDelay time.Duration) {
	for r.NextDue() <= now {
		w := r.timers[0]
		if w.timeout <= now {
			w.owner.Expire()
			continue
		}
		r.schedule(w, retryDelay)
		if retryDelay == 0 {
			w.owner.Retry()
		}
	}
}

// timers is a heap of waiters by due time.
type timers []*Waiter

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].due < t[j].due }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].index, t[j].index = i, j
}

func (t *timers) Push(x any) {
	w := x.(*Waiter)
	w.index = len(*t)
	*t = append(*t, w)
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	w := (*t)[last]
	(*t)[last], *t, w.index = nil, (*t)[:last], -1
	return w
}
