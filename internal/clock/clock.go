// Package clock is the server's source of time, so that tests can control it.
package clock

import (
	"sync/atomic"
	"time"
)

// Clock is a time source. Its methods may be called from any goroutine.
type Clock interface {
	// Now is the wall time, which decides when keys expire. It may jump.
	Now() time.Time
	// Elapsed is monotonic. It decides when timeouts end.
	Elapsed() time.Duration
}

// System returns the system clock.
func System() Clock { return &system{start: time.Now()} }

type system struct{ start time.Time }

func (*system) Now() time.Time           { return time.Now() }
func (s *system) Elapsed() time.Duration { return time.Since(s.start) }

// Manual is a clock whose wall time changes only by Advance or Set. Elapsed
// also follows real time, so that a blocking command with a timeout returns without a call of Advance.
type Manual struct {
	start    time.Time
	wall     atomic.Int64
	advanced atomic.Int64
}

// NewManual returns a Manual clock that reads now.
func NewManual(now time.Time) *Manual {
	m := &Manual{start: time.Now()}
	m.Set(now)
	return m
}

// Now implements Clock.
func (m *Manual) Now() time.Time { return time.Unix(0, m.wall.Load()) }

// Elapsed implements Clock.
func (m *Manual) Elapsed() time.Duration {
	return time.Since(m.start) + time.Duration(m.advanced.Load())
}

// Advance moves the clock by d. A negative d steps only the wall time back.
func (m *Manual) Advance(d time.Duration) {
	m.wall.Add(int64(d))
	m.advanced.Add(int64(max(d, 0)))
}

// Set makes the wall time jump to now.
func (m *Manual) Set(now time.Time) { m.wall.Store(now.UnixNano()) }
