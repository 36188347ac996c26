package journal

import (
	"math"
	"sync"
	"sync/atomic"
)

// Watermark is an index that never decreases, with its waiters. The zero
// Watermark is at index zero.
type Watermark struct {
	index atomic.Uint64

	mu      sync.Mutex
	waiters []waiter
	ready   []Waker // scratch space for wake
	stopped bool
}

// Index returns the index.
func (m *Watermark) Index() uint64 { return m.index.Load() }

type waiter struct {
	index uint64
	waker Waker
}

// Notify wakes w once the index is reached or Stop has been called.
func (m *Watermark) Notify(index uint64, w Waker) {
	m.mu.Lock()
	wait := m.index.Load() < index && !m.stopped
	if wait {
		m.waiters = append(m.waiters, waiter{index, w})
	}
	m.mu.Unlock()
	if !wait {
		w.Wake()
	}
}

// Advance raises the index.
func (m *Watermark) Advance(index uint64) {
	m.mu.Lock()
	if !m.stopped && index > m.index.Load() {
		m.index.Store(index)
	}
	m.wakeAndUnlock(index)
}

// Stop freezes the index and wakes every waiter, present and future.
func (m *Watermark) Stop() {
	m.mu.Lock()
	m.stopped = true
	m.wakeAndUnlock(math.MaxUint64)
}

// wakeAndUnlock wakes without the lock, so that a Waker may call Notify.
func (m *Watermark) wakeAndUnlock(index uint64) {
	ready, waiting := m.ready[:0], m.waiters[:0]
	for _, w := range m.waiters {
		if w.index <= index {
			ready = append(ready, w.waker)
		} else {
			waiting = append(waiting, w)
		}
	}
	if len(ready) == 0 {
		m.mu.Unlock()
		return
	}
	clear(m.waiters[len(waiting):])
	m.waiters, m.ready = waiting, nil
	m.mu.Unlock()

	for _, w := range ready {
		w.Wake()
	}
	clear(ready)
	m.mu.Lock()
	m.ready = ready
	m.mu.Unlock()
}
