// Package wake notifies background goroutines without blocking, and lets them wait with a context.
package wake

import (
	"context"
	"time"
)

// Raise sends on a channel of capacity one without blocking. Pending signals coalesce.
func Raise(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool { return Wait(ctx, nil, time.After(d)) }

// Wait waits for signal or timer, either of which may be nil, and reports false if ctx ends first.
func Wait(ctx context.Context, signal <-chan struct{}, timer <-chan time.Time) bool {
	select {
	case <-ctx.Done():
		return false
	case <-signal:
	case <-timer:
	}
	return true
}
