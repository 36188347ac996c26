package main

import (
	"context"
	"net/http"
	"time"

	"github.com/redstart-db/redstart/kit/social"
)

const (
	pointsForCheckIn = 1
	pointsForPost    = 3
)

func (a *app) checkIn(r *http.Request, user string) (any, error) {
	// A visitor who leaves between the two steps should still get the point.
	ctx, now := context.WithoutCancel(r.Context()), time.Now()
	// Only one call for a user and day is the first, whichever processes they reach.
	first, err := a.checkIns.CheckIn(ctx, user, now)
	if err != nil || !first {
		return emptyResponse, err
	}
	return emptyResponse, a.ranking.Add(ctx, user, now, pointsForCheckIn)
}

type standing struct {
	Rank   int64  `json:"rank"`
	Name   string `json:"name"`
	Points int64  `json:"points"`
}

// getRanking lists those with the most points this week.
func (a *app) getRanking(_ http.ResponseWriter, r *http.Request) (any, error) {
	top, err := a.ranking.Top(r.Context(), social.Week, time.Now(), 0, pageSize)
	ranking := make([]standing, len(top))
	for i, s := range top {
		ranking[i] = standing{s.Rank, s.Member, s.Score}
	}
	return ranking, err
}
