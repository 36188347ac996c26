package engine

import (
	"cmp"
	"math"
	"reflect"
	"time"
)

// Memory keeps the data within maxmemory.
type Memory struct {
	engine    *Engine
	fixed     int64
	exhausted bool
	// compactionDelay is the commands until compaction is tried again.
	compactionDelay int
	// usedAtTimeout is the used memory at which the last MakeRoom ran out of time
	// over maxmemory, or zero if it did not.
	usedAtTimeout int64
}

func newMemory(e *Engine) Memory {
	size := reflect.TypeFor[Engine]().Size() + uintptr(len(e.table.All))*reflect.TypeFor[Command]().Size()
	return Memory{engine: e, fixed: int64(size)}
}

// Fixed returns the bytes that an empty server holds.
func (m *Memory) Fixed() int64 { return m.fixed }

// Used returns the bytes of keys, values and tables. With Fixed it
// is what maxmemory limits.
func (m *Memory) Used() int64 { return int64(m.engine.Keys.Heap.Arena.Used()) }

// IsExhausted reports whether commands that add data are being refused.
func (m *Memory) IsExhausted() bool { return m.exhausted }

func (m *Memory) overLimit() bool {
	limit := m.engine.Keys.Heap.Config.MaxMemory
	return limit > 0 && m.fixed+m.Used() > limit
}

// MakeRoom brings memory under maxmemory, and reports false if it cannot. After
// a time budget it leaves the rest to the background and lets the command through,
// but only once it has freed what commands have added since it last did so. The
// excess over maxmemory therefore does not accumulate.
func (m *Memory) MakeRoom() bool {
	e := m.engine
	const stepsPerClockRead = 16
	if e.busy != nil {
		return !m.exhausted
	}
	ceiling := cmp.Or(m.usedAtTimeout, math.MaxInt64)
	m.exhausted, m.usedAtTimeout = false, 0
	var start time.Duration
	for step := 1; m.overLimit() || m.compactStep(); step++ {
		e.executor.runs++
		if m.overLimit() && !m.evictStep() {
			m.exhausted = m.overLimit()
			break
		}
		if step == stepsPerClockRead {
			start = e.Clock.Elapsed()
		} else if step%stepsPerClockRead == 0 && m.Used() <= ceiling && e.Clock.Elapsed()-start > minSlice/2 {
			if m.overLimit() {
				m.usedAtTimeout = m.Used()
			}
			e.scheduler.notify()
			break
		}
	}
	e.listeners.deliverChanges()
	e.Tracking.FlushBroadcasts()
	return !m.exhausted
}

// compactStep reclaims a slab if the free blocks that evictions have scattered
// would take resident memory well past maxmemory, and reports whether it did.
func (m *Memory) compactStep() bool {
	e := m.engine
	const retryAfter = 256 // commands
	c, arena := e.Keys.Heap.Config, e.Keys.Heap.Arena
	slack := max(c.MaxMemory/48, 2<<20)
	if int64(arena.Resident()) > c.MaxMemory+slack*3/2 && int64(arena.Resident()-arena.Held()) > slack/2 {
		arena.Trim(int(slack / 4)) // the next tick would be too late
		return true
	}
	if !c.ActiveDefrag || int64(arena.Held()) <= c.MaxMemory+slack {
		return false
	}
	if m.compactionDelay > 0 {
		m.compactionDelay--
		return false
	}
	if !e.Keys.Compact() {
		m.compactionDelay = retryAfter
	}
	return m.compactionDelay == 0
}

// evictStep frees something, and reports false if there is nothing it may free.
func (m *Memory) evictStep() bool {
	e := m.engine
	return e.Keys.ReclaimStep() || e.conditions&(isLoading|isPaused|isJournalBroken|isFollowing) == 0 && e.Keys.Evict()
}
