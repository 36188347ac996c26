package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/redstart-db/redstart/kit/cache"
	"github.com/redstart-db/redstart/kit/id"
	"github.com/redstart-db/redstart/kit/limit"
	"github.com/redstart-db/redstart/kit/session"
	"github.com/redstart-db/redstart/kit/social"
)

// app holds one of each part of the kit that the shop uses, for the life of the process.
type app struct {
	stores
	address func(*http.Request) string // of the visitor

	sessions *session.Manager[struct{}]
	attempts *limit.Limiter // to log in or sign up, by address
	spam     *limit.Limiter // posts and comments, by user
	ids      *id.Clock
	shops    *cache.Cache[int64, shop]
	likes    *social.Likes
	follows  *social.Follows
	feed     *social.Feed
	checkIns *social.CheckIns
	ranking  *social.Leaderboard
	coupons  []coupon

	lastChange string // the last entry of the sync's stream that the map has
}

func newApp(ctx context.Context, c config, s stores) (*app, error) {
	a := &app{stores: s, address: limit.RemoteIP}
	if c.proxied { // otherwise anyone could send the header
		a.address = limit.ProxiedIP("X-Real-IP")
	}
	var errs [10]error
	a.sessions, errs[0] = session.New(a.client, "shop", session.Options[struct{}]{
		Cookie: "shop", Insecure: !c.https,
		OnError: writeError,
	})
	a.attempts, errs[1] = limit.New(a.client, "attempts", limit.TokenBucket(10, time.Minute, 20))
	a.spam, errs[2] = limit.New(a.client, "spam", limit.SlidingWindow(5, time.Minute), limit.SlidingWindow(30, time.Hour))
	a.ids, errs[3] = id.NewClock(a.client, "posts")
	a.shops, errs[4] = cache.New(a.client, "shops", cache.Options[int64, shop]{
		LoadMany: a.loadShops, TTL: 30 * time.Minute, LocalSize: 10_000,
		OnError: func(err error) { slog.Warn("cache", "cause", err) },
	})
	a.likes, errs[5] = social.NewLikes(a.client, "posts")
	a.follows, errs[6] = social.NewFollows(a.client, "users")
	a.feed, errs[7] = social.NewFeed(a.follows, social.FeedOptions{})
	a.checkIns, errs[8] = social.NewCheckIns(a.client, "daily", social.CheckInOptions{})
	a.ranking, errs[9] = social.NewLeaderboard(a.client, "points", social.LeaderboardOptions{Periods: []social.Period{social.Week}})
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}

	if c.sample {
		if err := a.addSamples(ctx); err != nil {
			return nil, fmt.Errorf("adding sample data: %w", err)
		}
	}
	if err := a.catchUp(ctx); err != nil {
		return nil, fmt.Errorf("placing the shops on the map: %w", err)
	}
	if err := a.openSales(ctx); err != nil {
		return nil, fmt.Errorf("opening the sales: %w", err)
	}
	return a, nil
}
