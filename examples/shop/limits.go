package main

import (
	"context"
	"math"
	"net/http"

	"github.com/redstart-db/redstart/kit/limit"
)

// allow counts an action against a limit that all processes share.
func allow(ctx context.Context, limiter *limit.Limiter, subject string) error {
	result, err := limiter.Allow(ctx, subject)
	if err != nil || result.Allowed {
		return err
	}
	wait := int(math.Ceil(result.RetryAfter.Seconds()))
	tooFast := newAPIError(http.StatusTooManyRequests, "That is too often. Try again in %d s.", wait)
	tooFast.retryAfter = wait
	return tooFast
}
