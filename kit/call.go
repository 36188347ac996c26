package kit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

var (
	// ErrUnavailable means that no reply arrived in time. The call may or may not have taken
	// effect, but not twice. The error also wraps the last failure, and the context's error if
	// it has one.
	ErrUnavailable = errors.New("kit: no answer from the server")
	// ErrClosed means that the client has been closed.
	ErrClosed = errors.New("kit: the client is closed")
)

// Do sends a command once. A command that blocks is bounded only by the context.
func (c *Client) Do(ctx context.Context, cmd rueidis.Completed) rueidis.RedisResult {
	timeout := c.timeout
	if cmd.IsBlock() {
		timeout = 0
	}
	return c.callOne(ctx, timeout, false, func(ctx context.Context) rueidis.RedisResult { return c.redis.Do(ctx, cmd) })
}

// Retry sends a command until it gets a reply or times out. It is for reads, and for idempotent writes.
func (c *Client) Retry(ctx context.Context, cmd rueidis.Completed) rueidis.RedisResult {
	cmd = cmd.Pin()
	return c.callOne(ctx, c.timeout, true, func(ctx context.Context) rueidis.RedisResult { return c.redis.Do(ctx, cmd) })
}

// RetryAll is Retry for a pipeline, whose keys may lie in different slots. It
// returns a result for each command.
func (c *Client) RetryAll(ctx context.Context, cmds ...rueidis.Completed) []rueidis.RedisResult {
	for i := range cmds {
		cmds[i] = cmds[i].Pin()
	}
	return c.callMany(ctx, len(cmds), func(ctx context.Context) []rueidis.RedisResult { return c.redis.DoMulti(ctx, cmds...) })
}

func (c *Client) callOne(ctx context.Context, timeout time.Duration, retry bool, send func(context.Context) rueidis.RedisResult) rueidis.RedisResult {
	result, err := call(ctx, c, timeout, retry, func(ctx context.Context) (rueidis.RedisResult, error) {
		result := send(ctx)
		return result, retryableError(result)
	})
	if err != nil {
		return rueidis.NewErrorResult(err)
	}
	return result
}

func (c *Client) callMany(ctx context.Context, n int, send func(context.Context) []rueidis.RedisResult) []rueidis.RedisResult {
	results, err := call(ctx, c, c.timeout, true, func(ctx context.Context) ([]rueidis.RedisResult, error) {
		results := send(ctx)
		for _, result := range results {
			if err := retryableError(result); err != nil {
				return nil, err
			}
		}
		return results, nil
	})
	if err != nil {
		results = make([]rueidis.RedisResult, n)
		for i := range results {
			results[i] = rueidis.NewErrorResult(err)
		}
	}
	return results
}

// call makes attempts until one gets a reply. Each runs in its own goroutine because rueidis
// does not always check the context: not while its queue is full, nor while another caller
// dials, nor for a cancellation before a deadline. An abandoned attempt ends when rueidis
// closes the connection.
func call[T any](ctx context.Context, c *Client, timeout time.Duration, retry bool, attempt func(context.Context) (T, error)) (zero T, err error) {
	if c.lifetime.Err() != nil {
		return zero, ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	callCtx := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		callCtx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	lastErr := errors.New("the call was not answered")
	for backoff := time.Millisecond; callCtx.Err() == nil; backoff = min(2*backoff, 250*time.Millisecond) {
		go func() {
			value, err := attempt(callCtx)
			done <- outcome{value, err}
		}()
		select {
		case o := <-done:
			if o.err == nil {
				return o.value, nil
			}
			lastErr = o.err
		case <-callCtx.Done():
		case <-c.lifetime.Done():
			return zero, ErrClosed
		}
		if !retry || Sleep(callCtx, backoff/2+rand.N(backoff/2)) != nil {
			break
		}
	}
	if err := callCtx.Err(); err != nil && !errors.Is(lastErr, err) {
		return zero, fmt.Errorf("%w: %w: %w", ErrUnavailable, err, lastErr)
	}
	return zero, fmt.Errorf("%w: %w", ErrUnavailable, lastErr)
}

// retryableError returns the error if the connection broke or the server is in a transient
// state, as during a restart or a failover.
func retryableError(result rueidis.RedisResult) error {
	if err := result.NonRedisError(); err != nil {
		return err
	}
	if err, ok := rueidis.IsRedisErr(result.Error()); ok {
		switch code, _, _ := strings.Cut(err.Error(), " "); code {
		case "LOADING", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "READONLY", "BUSY":
			return err
		}
	}
	return nil
}

// Sleep waits for d, or returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
