package main

import (
	"context"
	"net/http"

	"github.com/redstart-db/redstart/kit"
)

func (a *app) like(r *http.Request, user string) (any, error) {
	post, err := a.findPost(r)
	if err != nil {
		return nil, err
	}
	_, err = a.likes.Like(r.Context(), kit.Int(post), user)
	return emptyResponse, err
}

func (a *app) unlike(r *http.Request, user string) (any, error) {
	_, err := a.likes.Unlike(r.Context(), kit.Int(pathID(r)), user)
	return emptyResponse, err
}

// countLikes fills in the likes of a whole page, in one round trip.
func (a *app) countLikes(ctx context.Context, user string, posts []post) error {
	ids := make([]string, len(posts))
	for i, p := range posts {
		ids[i] = kit.Int(p.ID)
	}
	tallies, err := a.likes.Tally(ctx, user, ids...)
	for i, tally := range tallies {
		posts[i].Likes, posts[i].Liked = tally.Count, tally.Liked
	}
	return err
}
