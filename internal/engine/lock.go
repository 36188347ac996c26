package engine

import (
	"time"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/effect"
)

// No other package takes the engine's lock: each passes a function to a method here.

// lock begins a batch. A script that has run long releases it now and then: see Busy.
func (e *Engine) lock() {
	e.mu.Lock()
	e.Stats.Cycles++
	e.executor.runs++
	e.pendingFlush = nil
	e.Keys.Heap.Arena.CollectPins()
	e.Keys.BeginBatch()
	if e.busy == nil {
		e.Keys.ResetTime()
	}
	if log := e.Effects.Log(); log != nil && e.conditions&isJournalBroken == 0 && log.Err() != nil {
		e.handleLogFailure()
	}
}

// unlock makes one journal entry of the effects since lock, and flushes it. When
// deferred, it recovers from a panic and stops the engine.
func (e *Engine) unlock() {
	if cause := recover(); cause != nil {
		e.stopAfterPanic(cause)
	}
	log := e.Effects.Log()
	mustFlush := e.busy == nil && e.Effects.AppendEntry() && !e.pendingFlush.Add(log)
	e.mu.Unlock()
	if mustFlush {
		log.Flush()
	}
}

// assertLocked panics, in the checking build, if nobody holds the lock.
func (e *Engine) assertLocked() {
	if checking && e.mu.TryLock() {
		e.mu.Unlock()
		panic("engine: the lock is not held")
	}
}

// RunBatch is DoNow for serving clients. If pending is not nil it may take over the
// journal flush, and the caller then runs it.
func (e *Engine) RunBatch(pending *effect.PendingFlush, serve func(*Executor)) {
	e.lock()
	defer e.unlock()
	e.pendingFlush = pending
	serve(&e.executor)
}

// DoNow runs f under the lock, which the caller does not hold, even if the engine has
// stopped or IsBusy. A panic in f stops the engine.
func (e *Engine) DoNow(f func()) {
	e.lock()
	defer e.unlock()
	f()
}

// Do is DoNow at a moment when no script is running. It returns an error instead if
// the engine has stopped, or if f stops it by a panic.
func (e *Engine) Do(f func()) (err error) {
	for {
		var scriptDone chan struct{}
		err = command.ErrPanic
		e.DoNow(func() {
			switch {
			case e.stopped != nil:
				err = e.stopped
			case e.busy != nil:
				scriptDone = e.scheduler.scriptDone
			default:
				f()
				e.listeners.deliverChanges()
				err = nil
			}
		})
		if scriptDone == nil {
			return err
		}
		<-scriptDone
	}
}

// DoBackground is Do for a part of a long job. work may hold the lock for slice,
// which is half the time that it has waited for the lock. So the job gets a third
// of the engine's time however long the clients' batches are.
func (e *Engine) DoBackground(work func(slice time.Duration)) error {
	requested := e.Clock.Elapsed()
	return e.Do(func() { work(min(max((e.Clock.Elapsed()-requested)/2, minSlice), maxSlice)) })
}

// Unlocked releases the lock, which the caller holds, while wait runs.
func (e *Engine) Unlocked(wait func()) {
	e.unlock()
	defer e.lock()
	wait()
}
