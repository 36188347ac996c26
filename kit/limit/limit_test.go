package limit_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/limit"
	"github.com/redstart-db/redstart/redstarttest"
	"github.com/redstart-db/redstart/test/kittest"
)

func TestMain(m *testing.M) { kittest.Main(m, nil) }

func rules(n int, period time.Duration) map[string]limit.Rule {
	return map[string]limit.Rule{
		"fixed": limit.FixedWindow(n, period), "sliding": limit.SlidingWindow(n, period), "bucket": limit.TokenBucket(n, period, n),
	}
}

// A model returns the remaining allowance at a millisecond, given the time of each unit allowed.
var models = map[string]func(units []int, now int) int{
	"fixed": func(units []int, now int) int {
		ends, used := 0, 0
		for _, at := range append(slices.Clip(units), now) {
			if at >= ends {
				ends, used = at+50, 0
			}
			used++
		}
		return 7 - (used - 1)
	},
	"sliding": func(units []int, now int) int {
		old, _ := slices.BinarySearch(units, now-50+1)
		return 7 - (len(units) - old)
	},
	"bucket": func(units []int, now int) int {
		level, last := 7*50, 0
		for _, at := range append(slices.Clip(units), now) {
			level, last = min(7*50, level+(at-last)*7)-50, at
		}
		return (level + 50) / 50
	},
}

// This needs a manual clock, and so always uses an embedded server.
func TestRulesAgreeWithAModel(t *testing.T) {
	for _, names := range [][]string{{"fixed"}, {"sliding"}, {"bucket"}, {"fixed", "sliding", "bucket"}} {
		server := redstarttest.New(t)
		c := kittest.Must(kit.Embed(t.Context(), server, kit.Options{Timeout: kittest.Timeout}))
		t.Cleanup(c.Close)
		var chosen []limit.Rule
		for _, name := range names {
			chosen = append(chosen, rules(7, 50*time.Millisecond)[name])
		}
		l, random := kittest.Must(limit.New(c, "a", chosen...)), rand.New(rand.NewPCG(1, 2))
		var units []int
		remaining := func(at int) int {
			minimum := 7
			for _, name := range names {
				minimum = min(minimum, models[name](units, at))
			}
			return minimum
		}
		for now := 0; now < 3000; {
			cost, wait := 1+random.IntN(1+random.IntN(7)), 0
			for remaining(now+wait) < cost {
				wait++
			}
			if wait == 0 {
				units = append(units, slices.Repeat([]int{now}, cost)...)
			}
			expected := limit.Result{Allowed: wait == 0, Remaining: remaining(now), RetryAfter: time.Duration(wait) * time.Millisecond}
			if got := kittest.Must(l.AllowN(t.Context(), "u", cost)); got != expected {
				t.Fatalf("%v at %d ms, cost %d: got %+v, expected %+v", names, now, cost, got, expected)
			}
			step := []int{0, 0, 1, 3, 10, wait, max(wait-1, 0), 60}[random.IntN(8)]
			server.Advance(time.Duration(step) * time.Millisecond)
			now += step
		}
	}
}

func TestProcessesShareALimitDespiteLostReplies(t *testing.T) {
	for name, rule := range rules(20, 1000*time.Hour) {
		env := kittest.New(t)
		var allowed atomic.Int64
		var all sync.WaitGroup
		for range 3 {
			c, network := env.FaultyClient()
			l := kittest.Must(limit.New(c, "a", rule))
			network.LoseReply("EVAL")
			for range 15 {
				all.Go(func() {
					if kittest.Must(l.Allow(t.Context(), "{u")).Allowed {
						allowed.Add(1)
					}
				})
			}
		}
		all.Wait()
		l := kittest.Must(limit.New(env.Client(), "a", rule))
		refused, other := kittest.Must(l.AllowN(t.Context(), "{u", 20)), kittest.Must(l.Allow(t.Context(), "v"))
		if allowed.Load() != 20 || refused.RetryAfter.Round(time.Hour) != 1000*time.Hour || other.Remaining != 19 {
			t.Errorf("%s allowed %d, then %+v, and for another %+v", name, allowed.Load(), refused, other)
		}
		kittest.Check(t, l.Reset(t.Context(), "{u"))
		if !kittest.Must(l.AllowN(t.Context(), "{u", 20)).Allowed {
			t.Errorf("%s refuses after Reset", name)
		}
	}
}

func TestRetryAfterIsLongEnough(t *testing.T) {
	for name, rule := range rules(2, 100*time.Millisecond) {
		env := kittest.New(t)
		l := kittest.Must(limit.New(env.Client(), "a", rule))
		result := limit.Result{Allowed: true}
		for result.Allowed {
			result = kittest.Must(l.AllowN(t.Context(), "u", 2))
		}
		env.Advance(result.RetryAfter + time.Millisecond)
		if !kittest.Must(l.AllowN(t.Context(), "u", 2)).Allowed {
			t.Errorf("%s refuses after %v", name, result.RetryAfter)
		}
	}
}

func TestMiddleware(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	l := kittest.Must(limit.New(c, "a", limit.FixedWindow(1, time.Hour)))
	expect := func(ctx context.Context, o limit.HTTPOptions, from string, status int) {
		t.Helper()
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "GET", "/", nil)
		r.RemoteAddr = from
		l.Middleware(o)(http.NotFoundHandler()).ServeHTTP(w, r)
		if w.Code != status || (len(w.Header().Get("Retry-After")) == 4) != (status == 429) {
			t.Errorf("%s: got %d %v, expected %d", from, w.Code, w.Header(), status)
		}
	}
	plain := limit.HTTPOptions{}
	expect(t.Context(), plain, "192.0.2.1:1", 404)
	expect(t.Context(), plain, "[::ffff:192.0.2.1]:2", 429)
	expect(t.Context(), plain, "[2001:db8::1]:1", 404)
	expect(t.Context(), plain, "[2001:db8::2]:1", 429)
	expect(t.Context(), limit.HTTPOptions{Subject: func(*http.Request) string { return "ann" }}, "192.0.2.1:1", 404)
	network.Down()
	expect(kittest.ShortContext(t), plain, "192.0.2.2:1", 503)
	expect(kittest.ShortContext(t), limit.HTTPOptions{OnError: func(*http.Request, error) bool { return true }}, "192.0.2.2:1", 404)
}

func TestReservationsMoveOnlyForwards(t *testing.T) {
	c, network := kittest.New(t).FaultyClient()
	q, ctx := kittest.Must(limit.NewQuota(c, "card", limit.QuotaOptions{})), t.Context()
	if err := q.Reserve(ctx, "a", 1); !errors.Is(err, limit.ErrNoQuota) {
		t.Fatalf("got %v", err)
	}
	const maxAmount = limit.MaxAmount
	kittest.Check(t, q.SetLimit(ctx, maxAmount))
	expect := func(err, expected error, reserved, spent int64) {
		t.Helper()
		b := kittest.Must(q.Balance(ctx))
		if !errors.Is(err, expected) || b.Reserved != reserved || b.Spent != spent || b.Available != max(b.Limit-reserved-spent, 0) {
			t.Fatalf("got %v and %+v", err, b)
		}
		network.LoseReply("EVAL")
	}
	expect(q.Commit(ctx, "a"), limit.ErrNotReserved, 0, 0)
	expect(q.Reserve(ctx, "a", maxAmount-40), nil, maxAmount-40, 0)
	expect(q.Reserve(ctx, "a", 1), limit.ErrMismatch, maxAmount-40, 0)
	expect(q.Reserve(ctx, "b", 41), limit.ErrInsufficient, maxAmount-40, 0)
	expect(q.Reserve(ctx, "b", 40), nil, maxAmount, 0)
	expect(q.Commit(ctx, "a"), nil, 40, maxAmount-40)
	expect(q.Reserve(ctx, "a", maxAmount-40), nil, 40, maxAmount-40)
	if ids := kittest.Must(q.Pending(ctx, 0, 9)); !slices.Equal(ids, []string{"b"}) || len(kittest.Must(q.Pending(ctx, time.Hour, 9))) > 0 {
		t.Errorf("pending: %v", ids)
	}
	expect(q.SetLimit(ctx, 10), nil, 40, maxAmount-40)
	expect(q.Refund(ctx, "a"), nil, 40, 0)
	expect(q.Refund(ctx, "b"), nil, 0, 0)
	expect(q.Commit(ctx, "b"), limit.ErrRefunded, 0, 0)
	expect(q.Refund(ctx, "late"), nil, 0, 0)
	expect(q.Reserve(ctx, "late", 5), limit.ErrRefunded, 0, 0)
}

func TestConcurrentPaymentsNeverOverdraw(t *testing.T) {
	q := kittest.Must(limit.NewQuota(kittest.New(t).Client(), "card", limit.QuotaOptions{}))
	kittest.Check(t, q.SetLimit(t.Context(), 100))
	var paid atomic.Int64
	var all sync.WaitGroup
	for i := range 100 {
		all.Go(func() {
			if q.Reserve(t.Context(), kit.Int(i), 7) == nil && q.Commit(t.Context(), kit.Int(i)) == nil {
				paid.Add(7)
			}
		})
	}
	all.Wait()
	if b := kittest.Must(q.Balance(t.Context())); paid.Load() != 98 || b != (limit.Balance{Limit: 100, Spent: 98, Available: 2}) {
		t.Errorf("paid %d, with %+v", paid.Load(), b)
	}
}

func TestBadInputIsRefused(t *testing.T) {
	c, ctx := kittest.New(t).Client(), t.Context()
	good := limit.FixedWindow(2, time.Second)
	l, q := kittest.Must(limit.New(c, "a", good)), kittest.Must(limit.NewQuota(c, "a", limit.QuotaOptions{}))
	kittest.Check(t, q.SetLimit(ctx, 10))
	failure := func(_ any, err error) error { return err }
	for i, err := range []error{
		failure(limit.New(c, "a")),
		failure(limit.New(c, "a", limit.Rule{})),
		failure(limit.New(c, "a", good, good)),
		failure(limit.New(c, "a", limit.SlidingWindow(1, 60))),
		failure(limit.New(c, "a", limit.TokenBucket(1, time.Second, 0))),
		failure(limit.New(c, "a", limit.TokenBucket(1, time.Hour, 1e9))),
		failure(limit.New(c, "a", limit.TokenBucket(1e9, 24*time.Hour, 1e9))),
		failure(l.AllowN(ctx, "u", 3)),
		failure(l.AllowN(ctx, "u", -1)),
		failure(limit.NewQuota(c, "a", limit.QuotaOptions{Remember: -1})),
		failure(q.Pending(ctx, 0, 0)),
		q.SetLimit(ctx, -1),
		q.Reserve(ctx, "a", -1),
		q.Reserve(ctx, "", 1),
	} {
		if err == nil {
			t.Errorf("case %d was accepted", i)
		}
	}
}
