package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/cache"
	"github.com/redstart-db/redstart/kit/counter"
	"github.com/redstart-db/redstart/kit/id"
	"github.com/redstart-db/redstart/kit/limit"
	"github.com/redstart-db/redstart/kit/lock"
	"github.com/redstart-db/redstart/kit/queue"
	"github.com/redstart-db/redstart/kit/sale"
	"github.com/redstart-db/redstart/kit/session"
	"github.com/redstart-db/redstart/kit/social"
)

// A kitWriter makes a write with one package of the kit, under a new name, and returns a function
// that verifies it.
type kitWriter func(name string) (verify func())

// kitUser is an application with two instances.
type kitUser struct {
	*suite
	one, two *kit.Client
	workers  sync.WaitGroup
}

func kitInCluster(ctx context.Context, name string, node *refserver.Server, out io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	k := &kitUser{suite: &suite{ctx: ctx, out: out}}
	var parts []kitWriter
	k.check("start", func() {
		k.one = must(kit.Open(ctx, "redis://"+node.Addr, kit.Options{Timeout: 10 * time.Second}))
		k.two = must(kit.Open(ctx, "redis://"+node.Addr, kit.Options{Timeout: 10 * time.Second}))
		parts = []kitWriter{k.locks(), k.caches(), k.ids(), k.limits(), k.counters(), k.queues(), k.sales(), k.sessions(), k.social()}
	})
	get := func(key string) string { return must(k.one.Do(ctx, k.one.B().Get().Key(key).Build()).ToString()) }
	set := func(key, value string) {
		requireNoError(k.one.Do(ctx, k.one.B().Set().Key(key).Value(value).Build()).Error())
	}
	turn := 0
	k.runStages(name, get, set, func(name string) func() {
		turn++
		return parts[turn%len(parts)](name)
	})
	stop()
	k.workers.Wait()
	for _, c := range []*kit.Client{k.one, k.two} {
		if c != nil {
			c.Close()
		}
	}
	return k.err
}

func (k *kitUser) locks() kitWriter {
	all := func(c *kit.Client) func(string) lock.Lock {
		l := must(lock.New(c, lock.Options{Lease: clientTimeout}))
		return func(name string) lock.Lock { return lock.All(l.Mutex(name), l.Write(name), must(l.Semaphore(name, 1))) }
	}
	ours, theirs := all(k.one), all(k.two)
	return func(name string) func() {
		hold := must(ours(name).Try(k.ctx))
		return func() {
			_, err := theirs(name).Try(k.ctx)
			equal(errors.Is(err, lock.ErrBusy), true)
			requireNoError(hold.Release(k.ctx))
			requireNoError(must(theirs(name).Acquire(k.ctx)).Release(k.ctx))
		}
	}
}

// caches leaves a value in one instance's memory, which the other must later be able to invalidate.
func (k *kitUser) caches() kitWriter {
	var row atomic.Int64
	o := cache.Options[string, int64]{TTL: time.Hour, LocalSize: 1000, Load: func(context.Context, string) (int64, error) { return row.Load(), nil }}
	cached, other := must(cache.New(k.one, "rows", o)), must(cache.New(k.two, "rows", o))
	return func(name string) func() {
		must(cached.Get(k.ctx, name))
		must(cached.Get(k.ctx, name))
		return func() {
			expected := row.Add(1)
			requireNoError(other.Invalidate(k.ctx, name))
			k.waitFor("the new value is seen", func() bool { return must(cached.Get(k.ctx, name)) == expected })
		}
	}
}

func (k *kitUser) ids() kitWriter {
	next := func(c *kit.Client, name string) [2]int64 {
		return [2]int64{must(must(id.NewClock(c, name)).Next(k.ctx)), must(must(id.NewSegments(c, name, id.SegmentOptions{})).Next(k.ctx))}
	}
	return func(name string) func() {
		first := next(k.one, name)
		return func() {
			later := next(k.two, name)
			equal(later[0] > first[0] && later[1] > first[1], true)
		}
	}
}

func (k *kitUser) limits() kitWriter {
	l := must(limit.New(k.one, "calls", limit.SlidingWindow(1, time.Hour), limit.TokenBucket(1, time.Hour, 1)))
	return func(name string) func() {
		equal(must(l.Allow(k.ctx, name)).Allowed, true)
		quota := must(limit.NewQuota(k.one, name, limit.QuotaOptions{}))
		requireNoError(errors.Join(quota.SetLimit(k.ctx, 5), quota.Reserve(k.ctx, "order", 5), quota.Commit(k.ctx, "order")))
		return func() {
			equal(must(l.Allow(k.ctx, name)).Allowed, false)
			equal(quota.Reserve(k.ctx, "another", 1) != nil, true)
		}
	}
}

func (k *kitUser) counters() kitWriter {
	posts, unread := must(counter.New(k.one, "posts")), must(counter.NewUnread(k.one, "chat"))
	daily, now := must(counter.NewDaily(k.one, "orders", counter.DailyOptions{})), time.Now()
	return func(name string) func() {
		must(posts.Add(k.ctx, name, "views", 3))
		must(daily.Add(k.ctx, name, now, 2))
		must(unread.Add(k.ctx, name, "bob", 1))
		return func() {
			equal(must(posts.GetAll(k.ctx, name, "a", "b"))[0]["views"], 3)
			equal(must(daily.Range(k.ctx, name, now.Add(-24*time.Hour), now)), []int64{0, 2})
			_, total, err := unread.Get(k.ctx, name)
			equal(must(total, err), 1)
		}
	}
}

// queues has workers that are blocked while their slots move, or their primary dies.
func (k *kitUser) queues() kitWriter {
	var done sync.Map
	var queues []*queue.Queue[string]
	o := queue.Options[string]{Concurrency: 1, Lease: 3 * time.Second, MaxAttempts: 100, Logger: slog.New(slog.DiscardHandler)}
	for i := range 8 {
		queues = append(queues, must(queue.New(k.one, fmt.Sprint("jobs", i), o)))
		worker := must(queue.New(k.two, fmt.Sprint("jobs", i), o))
		k.workers.Go(func() {
			_ = worker.Work(k.ctx, func(_ context.Context, job queue.Job[string]) error { done.Store(job.Value, true); return nil })
		})
	}
	return func(name string) func() {
		for _, q := range queues {
			must(q.Add(k.ctx, name+q.Stream()))
		}
		return func() {
			for _, q := range queues {
				k.waitFor("the job is done", func() bool { _, ok := done.Load(name + q.Stream()); return ok })
			}
		}
	}
}

func (k *kitUser) sales() kitWriter {
	return func(name string) func() {
		s := must(sale.New(k.one, name, sale.Options{}))
		requireNoError(s.Load(k.ctx, sale.Terms{Stock: []sale.Coupon{{Type: "seat", Count: 2}}}))
		order := must(s.Claim(k.ctx, "ann"))
		return func() {
			equal(must(s.Order(k.ctx, "ann")).ID, order.ID)
			equal(must(s.Remaining(k.ctx))[0].Count, 1)
			equal(must(s.Orders().Stats(k.ctx)).Unfinished, 1)
		}
	}
}

func (k *kitUser) sessions() kitWriter {
	sessions := must(session.New(k.one, "shop", session.Options[string]{}))
	return func(name string) func() {
		login, request := httptest.NewRecorder(), httptest.NewRequestWithContext(k.ctx, http.MethodGet, "/", nil)
		requireNoError(sessions.Login(login, request, name, "light"))
		request.AddCookie(must(http.ParseSetCookie(login.Header().Get("Set-Cookie"))))
		return func() {
			var me session.Session[string]
			sessions.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				me, _ = sessions.Get(r.Context())
			})).ServeHTTP(httptest.NewRecorder(), request)
			equal(me.User, name)
		}
	}
}

func (k *kitUser) social() kitWriter {
	likes, checkIns := must(social.NewLikes(k.one, "posts")), must(social.NewCheckIns(k.one, "app", social.CheckInOptions{}))
	return func(name string) func() {
		now := time.Now()
		follows := must(social.NewFollows(k.one, name))
		feed, board := must(social.NewFeed(follows, social.FeedOptions{})), must(social.NewLeaderboard(k.one, name, social.LeaderboardOptions{}))
		actives := must(social.NewActives(k.one, name, social.ActivesOptions{}))
		must(follows.Follow(k.ctx, "ann", "bob"))
		must(likes.Like(k.ctx, name, "ann"))
		must(checkIns.CheckIn(k.ctx, name, now))
		must(actives.Mark(k.ctx, 1, now))
		requireNoError(errors.Join(feed.Publish(k.ctx, social.Post{ID: "1", Author: "bob", At: now}), board.Add(k.ctx, "ann", now, 9)))
		return func() {
			equal(len(must(feed.Read(k.ctx, "ann", "", 5)).Items), 1)
			equal(must(likes.Tally(k.ctx, "ann", name, "a", "b"))[0].Liked, true)
			equal(must(checkIns.Streak(k.ctx, name, now)), 1)
			equal(must(actives.Count(k.ctx, now, now)), 1)
			equal(must(board.Standing(k.ctx, social.AllTime, now, "ann")).Score, 9)
		}
	}
}
