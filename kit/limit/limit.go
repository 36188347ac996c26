// Package limit has rate limits and amount quotas that all processes share.
//
// Time is the server's. A request is checked against all its rules in one step, and
// counts against all of them or none, once, even if its reply is lost.
package limit

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redstart-db/redstart/kit"
)

// A Rule is one limit on a rate.
type Rule struct {
	kind     string
	count    int
	period   time.Duration
	capacity int
}

// FixedWindow allows n in a window that opens with its first request. It is the
// cheapest rule, but up to 2n can pass around the end of a window.
func FixedWindow(n int, window time.Duration) Rule { return Rule{"fixed", n, window, n} }

// SlidingWindow allows n in any interval of that length, exactly. It remembers each allowed
// request for that long.
func SlidingWindow(n int, window time.Duration) Rule { return Rule{"sliding", n, window, n} }

// TokenBucket allows n in each period at a constant rate, and accumulates at most burst.
func TokenBucket(n int, period time.Duration, burst int) Rule {
	return Rule{"bucket", n, period, burst}
}

func (r Rule) String() string {
	return fmt.Sprintf("%s-%d-%v-%d", r.kind, r.count, r.period, r.capacity)
}

const maxCount = 1e9

func (r Rule) validate() error {
	switch {
	case min(r.count, r.capacity) < 1 || max(r.count, r.capacity) > maxCount:
		return fmt.Errorf("limit: rule %v: a count must be from 1 to 1,000,000,000", r)
	case r.period < time.Millisecond || r.period%time.Millisecond != 0:
		return fmt.Errorf("limit: rule %v: the period must be a positive, whole number of milliseconds", r)
	case r.kind == "bucket" && r.period.Hours()*float64(r.capacity)/float64(r.count) > 100*365*24:
		return fmt.Errorf("limit: rule %v: the bucket takes over a century to fill", r)
	case r.kind == "bucket" && r.period.Milliseconds() > MaxAmount/int64(r.capacity):
		return fmt.Errorf("limit: rule %v: the burst times the period in milliseconds must be under 2^53", r)
	}
	return nil
}

//go:embed rules.lua
var rulesSource string

var checkScript = kit.NewOnce(rulesSource)

// A Limiter applies its rules to each subject, such as a user, on its own. It is
// safe for concurrent use.
type Limiter struct {
	client   *kit.Client
	name     string
	rules    []string // the last part of each rule's key
	args     []string
	capacity int
}

// New returns a Limiter. A rule that is changed starts counting from zero.
func New(client *kit.Client, name string, rules ...Rule) (*Limiter, error) {
	if client == nil || name == "" || len(rules) == 0 {
		return nil, errors.New("limit: a Limiter needs a client, a name and a rule")
	}
	l := &Limiter{client: client, name: name, capacity: maxCount}
	for i, r := range rules {
		if err := r.validate(); err != nil {
			return nil, err
		}
		if slices.Contains(rules[:i], r) {
			return nil, fmt.Errorf("limit: rule %v is given twice", r)
		}
		l.rules = append(l.rules, r.String())
		l.args = append(l.args, r.kind, kit.Int(r.count), kit.Millis(r.period), kit.Int(r.capacity))
		l.capacity = min(l.capacity, r.capacity)
	}
	return l, nil
}

// A Result is the answer to a request. With an error, Allowed is false.
type Result struct {
	Allowed bool
	// Remaining is how much more the strictest rule would allow now.
	Remaining int
	// RetryAfter is when every rule will allow a refused request, if no other is
	// allowed first.
	RetryAfter time.Duration
}

// Allow counts one request, unless a rule refuses it.
func (l *Limiter) Allow(ctx context.Context, subject string) (Result, error) {
	return l.AllowN(ctx, subject, 1)
}

// AllowN is Allow for a request that costs n. A cost that could never pass is an
// error.
func (l *Limiter) AllowN(ctx context.Context, subject string, n int) (Result, error) {
	if n < 1 || n > l.capacity {
		return Result{}, fmt.Errorf("limit: the cost %d is not from 1 to %d, the most that %q allows", n, l.capacity, l.name)
	}
	args := append([]string{kit.Int(n)}, l.args...)
	reply, err := l.client.Run(ctx, checkScript, l.keys(subject), args...).AsIntSlice()
	if err != nil {
		return Result{}, err
	}
	return Result{Allowed: reply[0] == 0, RetryAfter: time.Duration(reply[0]) * time.Millisecond, Remaining: int(reply[1])}, nil
}

var resetScript = kit.NewOnce(`return redis.call('UNLINK', unpack(KEYS))`)

// Reset clears a subject's requests, as after a successful login.
func (l *Limiter) Reset(ctx context.Context, subject string) error {
	return l.client.Run(ctx, resetScript, l.keys(subject)).Error()
}

func (l *Limiter) keys(subject string) []string {
	keys := make([]string, len(l.rules))
	for i, rule := range l.rules {
		keys[i] = l.client.Key("limit", subject, l.name, rule)
	}
	return keys
}
