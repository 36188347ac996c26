package main

import (
	"context"
	"database/sql"
	"net/http"
	"time"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/id"
	"github.com/redstart-db/redstart/kit/social"
)

// A post is a review of a shop.
type post struct {
	ID       int64     `json:"id,string"` // too large for a number in JavaScript
	Shop     int64     `json:"shop"`
	ShopName string    `json:"shopName"`
	Author   string    `json:"author"`
	Stars    int       `json:"stars"`
	Body     string    `json:"body"`
	Comments int64     `json:"comments"`
	At       time.Time `json:"at"`
	Likes    int64     `json:"likes"`
	Liked    bool      `json:"liked"`
}

func (p *post) fields() []any {
	return []any{&p.ID, &p.Shop, &p.ShopName, &p.Author, &p.Stars, &p.Body, &p.Comments}
}

// selectPosts returns posts as a user sees them, newest first.
func (a *app) selectPosts(ctx context.Context, user, where string, args ...any) ([]post, error) {
	posts, err := selectAll[post](ctx, a.db, `
		SELECT p.id, p.shop, s.name, p.author, p.stars, p.body, (SELECT COUNT(*) FROM comments WHERE post = p.id)
		FROM posts p JOIN shops s ON s.id = p.shop WHERE `+where+` ORDER BY p.id DESC LIMIT ?`, append(args, pageSize+1)...)
	if err != nil {
		return nil, err
	}
	for i := range posts {
		posts[i].At = id.Time(posts[i].ID)
	}
	return posts, a.countLikes(ctx, user, posts)
}

func (a *app) getPosts(r *http.Request, user string) (any, error) {
	s, err := a.findShop(r)
	if err != nil {
		return nil, err
	}
	before, err := cursorID(r)
	if err != nil {
		return nil, err
	}
	posts, err := a.selectPosts(r.Context(), user, "p.shop = ? AND p.id < ?", s.ID, before)
	return pageOf(posts, func(p post) int64 { return p.ID }), err
}

func (a *app) findPost(r *http.Request) (int64, error) {
	found, err := a.exists(r.Context(), "SELECT 1 FROM posts WHERE id = ?", pathID(r))
	if err == nil && !found {
		return 0, notFound("post")
	}
	return pathID(r), err
}

func (a *app) addPost(r *http.Request, user string) (any, error) {
	var form struct {
		Stars int
		Body  string
	}
	if err := readJSON(r, &form); err != nil {
		return nil, err
	}
	if form.Stars < 1 || form.Stars > 5 {
		return nil, newAPIError(http.StatusBadRequest, "Give between 1 and 5 stars.")
	}
	if err := checkText(form.Body); err != nil {
		return nil, err
	}
	s, err := a.findShop(r)
	if err != nil {
		return nil, err
	}
	if err := allow(r.Context(), a.spam, user); err != nil {
		return nil, err
	}
	// Its steps should all run, even if the visitor leaves.
	return a.publish(context.WithoutCancel(r.Context()), post{Shop: s.ID, ShopName: s.Name, Author: user, Stars: form.Stars, Body: form.Body})
}

func (a *app) publish(ctx context.Context, p post) (_ post, err error) {
	if p.ID, err = a.ids.Next(ctx); err != nil {
		return p, err
	}
	p.At = id.Time(p.ID)
	// No transaction spans both stores, so the order matters. A feed skips an entry
	// that has no row, whereas a row with no entry would never reach the followers.
	if err := a.feed.Publish(ctx, social.Post{ID: kit.Int(p.ID), Author: p.Author, At: p.At}); err != nil {
		return p, err
	}
	if err := transact(ctx, a.db, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "UPDATE shops SET reviews = reviews + 1, stars = stars + ? WHERE id = ?", p.Stars, p.Shop); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO posts VALUES (?, ?, ?, ?, ?)", p.ID, p.Shop, p.Author, p.Stars, p.Body)
		return err
	}); err != nil {
		return p, err
	}
	// The post exists now. To report a failure would have it written a second time.
	// Where the sync runs it invalidates too, but this lets the author see the change.
	logFailure("invalidating a shop", a.shops.Invalidate(ctx, p.Shop))
	logFailure("awarding points", a.ranking.Add(ctx, p.Author, p.At, pointsForPost))
	return p, nil
}
