package main

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/redstart-db/redstart/kit/social"
)

func (a *app) follow(r *http.Request, user string) (any, error) {
	author := r.PathValue("name")
	if err := a.findUser(r.Context(), author); err != nil {
		return nil, err
	}
	_, err := a.feed.Follow(r.Context(), user, author)
	if errors.Is(err, social.ErrSelf) {
		return nil, newAPIError(http.StatusBadRequest, "You cannot follow yourself.")
	}
	return emptyResponse, err
}

func (a *app) unfollow(r *http.Request, user string) (any, error) {
	_, err := a.follows.Unfollow(r.Context(), user, r.PathValue("name"))
	return emptyResponse, err
}

// getFeed takes the order from the server, and the posts from the database.
func (a *app) getFeed(r *http.Request, user string) (any, error) {
	entries, err := a.feed.Read(r.Context(), user, r.URL.Query().Get("cursor"), pageSize)
	if errors.Is(err, social.ErrCursor) {
		return nil, errCursor
	}
	if err != nil || len(entries.Items) == 0 {
		return page[post]{[]post{}, entries.Next}, err
	}
	ids := make([]int64, len(entries.Items))
	for i, entry := range entries.Items {
		ids[i], _ = strconv.ParseInt(entry.ID, 10, 64)
	}
	placeholders, args := buildInClause(ids)
	posts, err := a.selectPosts(r.Context(), user, "p.id IN "+placeholders, args...)
	return page[post]{posts, entries.Next}, err
}
