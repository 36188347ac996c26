// Package cleanup runs the steps that a cancellation must not skip.
package cleanup

import (
	"context"
	"fmt"
	"time"

	"github.com/redstart-db/redstart/kit"
)

// Run runs fn, which cleans up and must not be skipped, even if ctx has been
// cancelled. It waits until the deadline of ctx, and then leaves fn running.
func Run(ctx context.Context, c *kit.Client, fn func(ctx context.Context) error) error {
	deadline, ok := ctx.Deadline()
	if !ok {
		return fn(context.WithoutCancel(ctx))
	}
	done := make(chan error, 1)
	if !c.Go(func(context.Context) { done <- fn(context.WithoutCancel(ctx)) }) {
		return kit.ErrClosed
	}
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case err := <-done:
		return err
	case <-timer.C:
		return fmt.Errorf("%w: %w", kit.ErrUnavailable, context.DeadlineExceeded)
	}
}
