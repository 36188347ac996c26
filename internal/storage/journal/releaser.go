package journal

import (
	"cmp"
	"context"

	"github.com/redstart-db/redstart/internal/wake"
)

// Releaser is a log that releases its entries in order, as a Journal does.
type Releaser interface {
	Released() uint64
	Notify(index uint64, w Waker)
	Err() error
}

// WaitForRelease returns nil once a log has released an index, or why it has not.
func WaitForRelease(ctx context.Context, log Releaser, index uint64) error {
	woken := make(signal, 1)
	log.Notify(index, woken)
	wake.Wait(ctx, woken, nil)
	if log.Released() >= index {
		return nil
	}
	return cmp.Or(log.Err(), ctx.Err(), context.Canceled)
}
