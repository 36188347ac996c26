package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/wake"
)

const (
	// minSlice and maxSlice bound how long background work holds the lock at a time.
	minSlice = 500 * time.Microsecond
	maxSlice = 100 * time.Millisecond
	// minPause is the minimum time that it leaves to clients between two slices.
	minPause   = 100 * time.Microsecond
	tickPeriod = 100 * time.Millisecond
	idleAfter  = 400 * time.Millisecond
	// expiryPeriod is the minimum time between two scans for expired keys.
	expiryPeriod = 25 * time.Millisecond
)

// scheduler runs the background work, a time slice at a time.
type scheduler struct {
	engine     *Engine
	running    sync.WaitGroup
	stop       chan struct{}
	notified   chan struct{}
	scriptDone chan struct{} // closed when the script that is busy ends

	lastTick        time.Duration // by the clock's Elapsed, as are the next three
	nextTick        time.Duration
	lastClientCheck time.Duration
	lastRequest     time.Duration
	quiet           atomic.Bool
	periodicTasks   []func()

	// peaks holds the peak memory in use during this second and the last.
	peaks [2]int

	expiry expiryBacklog
}

func (b *scheduler) init(e *Engine) {
	b.engine, b.stop, b.notified = e, make(chan struct{}), make(chan struct{}, 1)
}

func (b *scheduler) notify() { b.wakeBy(0) }

func (b *scheduler) wakeBy(due time.Duration) {
	if due < b.nextTick {
		b.nextTick = due
		wake.Raise(b.notified)
	}
}

// Quiet reports whether no client has sent a command for a while. It needs no lock.
func (e *Engine) Quiet() bool { return e.scheduler.quiet.Load() }

// AddPeriodicTask runs task, with the lock, at every tick: ten times a second or more.
func (e *Engine) AddPeriodicTask(task func()) {
	e.scheduler.periodicTasks = append(e.scheduler.periodicTasks, task)
}

// Start begins the background work, which Stop ends. It needs no lock.
func (e *Engine) Start() {
	b := &e.scheduler
	b.running.Go(func() {
		timer := time.NewTimer(0)
		defer timer.Stop()
		for {
			select {
			case <-b.stop:
				return
			case <-b.notified:
			case <-timer.C:
			}
			wait := tickPeriod
			_ = e.DoBackground(func(slice time.Duration) { wait, _ = e.scheduler.tick(slice) }) // an error closes b.stop
			timer.Reset(max(wait, minPause))
		}
	})
}

// Tick does all the background work that is due, for tests that move the clock.
// The caller does not hold the lock.
func (e *Engine) Tick() {
	for more := true; more; {
		more = false
		_ = e.Do(func() { _, more = e.scheduler.tick(minSlice) })
	}
}

// tick does a slice of work, and returns when the next is due.
func (b *scheduler) tick(slice time.Duration) (wait time.Duration, more bool) {
	e := b.engine
	now := e.Clock.Elapsed()
	b.lastTick = now
	b.quiet.Store(now-b.lastRequest > idleAfter)
	e.pause.expire(e, now)
	var retryDelay time.Duration
	if e.conditions&(isPaused|isJournalBroken) != 0 {
		retryDelay = tickPeriod
	}
	e.blocked.RunTimers(now, retryDelay)
	if now-b.lastClientCheck >= time.Second {
		b.lastClientCheck, b.peaks = now, [2]int{0, b.peaks[0]}
		b.closeIdleClients(now)
		e.executor.releaseScratch()
	}
	b.peaks[0] = max(b.peaks[0], e.Keys.Heap.Arena.Held())
	for _, task := range b.periodicTasks {
		task()
	}
	slice = b.expiry.scaleSlice(slice, e.Memory.Used())
	for more = true; more && e.Clock.Elapsed()-now < slice; {
		more = b.runMaintenanceStep()
	}
	e.finishStep()
	e.Profiler.recordBackground(e.Clock.Elapsed() - now)

	wait = tickPeriod
	if remaining := e.Keys.NextExpiration() - e.Keys.Now(); remaining < wait.Milliseconds() {
		wait = max(time.Duration(max(remaining, 0)+1)*time.Millisecond, expiryPeriod)
	}
	wait = min(wait, e.blocked.NextDue()-now, e.pause.remaining(now))
	if more {
		wait = 0
	}
	b.nextTick = now + wait
	return wait, more
}

// expiryBacklog notices when clients create expiring keys faster than the sweep
// removes them. It is reset whenever the sweep has caught up.
type expiryBacklog struct {
	lowestUsed int64 // the minimum of used memory since then, or zero
}

// scaleSlice lengthens a slice in proportion to the memory that has been gained
// while the sweep was behind, until the sweep keeps pace with the clients.
func (x *expiryBacklog) scaleSlice(slice time.Duration, used int64) time.Duration {
	const growthPerSlice = 4 << 20
	if x.lowestUsed == 0 || used < x.lowestUsed {
		x.lowestUsed = used
	}
	return min(slice*time.Duration(1+(used-x.lowestUsed)/max(growthPerSlice, x.lowestUsed/64)), maxSlice)
}

// runMaintenanceStep takes one step of each kind of maintenance, and reports whether any has
// more to do.
func (b *scheduler) runMaintenanceStep() (more bool) {
	e := b.engine
	c, arena := e.Keys.Heap.Config, e.Keys.Heap.Arena
	expired := e.Stats.Expired
	more = e.Keys.ExpireStep()
	if !more {
		b.expiry = expiryBacklog{}
	}
	e.Stats.ExpiredUnread += e.Stats.Expired - expired
	more = e.Keys.FreeStep() || more
	more = e.Tracking.Trim(c.TrackingTableMaxKeys, 64) || more
	more = e.Memory.overLimit() && e.Memory.evictStep() || more
	if c.ActiveDefrag {
		tolerance := max(c.ActiveDefragIgnoreBytes, e.Memory.Used()*int64(c.ActiveDefragThresholdLower)/100)
		if c.MaxMemory > 0 {
			tolerance = min(tolerance, c.MaxMemory/32)
		}
		more = e.Keys.DefragStep(int(tolerance)) || more
	}
	return arena.Trim(b.computeRetainedFree()) || more
}

// computeRetainedFree returns how much free memory to keep from the system. What was in use a
// moment ago is likely to be again, and would then have to be faulted in.
func (b *scheduler) computeRetainedFree() int {
	e := b.engine
	if e.Quiet() {
		return 0
	}
	peak := max(b.peaks[0], b.peaks[1])
	if limit := e.Config().MaxMemory; limit > 0 {
		peak = min(peak, int(limit))
	}
	return max(peak-e.Keys.Heap.Arena.Held(), 2<<20)
}

// closeIdleClients closes clients that are idle or have been slow for too long.
func (b *scheduler) closeIdleClients(now time.Duration) {
	e := b.engine
	timeout := time.Duration(e.Config().Timeout) * time.Second
	for _, cl := range e.clients {
		limit := cl.outputLimit()
		switch {
		case timeout > 0 && now-cl.lastActive > timeout && !cl.Blocked() && !cl.receivesPushes() && !cl.Embedded && cl.Link() == NoLink:
			cl.Kill()
		case limit.Soft == 0 || cl.Pending() < limit.Soft:
			cl.overSoftSince = 0
		case cl.overSoftSince == 0:
			cl.overSoftSince = now
		case now-cl.overSoftSince >= time.Duration(limit.SoftSeconds)*time.Second:
			cl.closeOverOutputLimit()
		}
	}
}
