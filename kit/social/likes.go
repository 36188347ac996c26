package social

import (
	"context"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
)

// Likes records who likes each object, once each and in order of time.
type Likes struct {
	c    *kit.Client
	name string
}

// NewLikes returns the likes of that name. It does not call the server.
func NewLikes(c *kit.Client, name string) (*Likes, error) {
	if err := checkName(c, name); err != nil {
		return nil, err
	}
	return &Likes{c, name}, nil
}

func (l *Likes) key(object string) string { return l.c.Key("likes", object, l.name) }

var likeScript = kit.NewOnce(luaJoin + `return join(KEYS[1], ARGV[1])`)

// Like records a like, and reports whether it is new. A repeat keeps its first time.
func (l *Likes) Like(ctx context.Context, object, user string) (bool, error) {
	return l.c.Run(ctx, likeScript, []string{l.key(object)}, user).AsBool()
}

// Unlike undoes Like, and reports whether there was anything to undo.
func (l *Likes) Unlike(ctx context.Context, object, user string) (bool, error) {
	return l.c.Run(ctx, removeScript, []string{l.key(object)}, user).AsBool()
}

// A Tally is what a page shows of an object's likes.
type Tally struct {
	Count int64
	// Liked says whether the user who asked is among them.
	Liked bool
}

// Tally returns a tally for each object as the user sees it, in one round trip.
func (l *Likes) Tally(ctx context.Context, user string, objects ...string) ([]Tally, error) {
	var reads rueidis.Commands
	for _, object := range objects {
		key := l.key(object)
		reads = append(reads, l.c.B().Zcard().Key(key).Build(), l.c.B().Zscore().Key(key).Member(user).Build())
	}
	replies := l.c.RetryAll(ctx, reads...)
	tallies := make([]Tally, len(objects))
	for i := range tallies {
		count, err := replies[2*i].AsInt64()
		if err != nil {
			return nil, err
		}
		if err = replies[2*i+1].Error(); err != nil && !rueidis.IsRedisNil(err) {
			return nil, err
		}
		tallies[i] = Tally{Count: count, Liked: err == nil}
	}
	return tallies, nil
}

// Earliest returns up to n of those who like the object, oldest first.
func (l *Likes) Earliest(ctx context.Context, object, cursor string, n int) (Page[Entry], error) {
	return listEntries(ctx, l.c, l.key(object), oldestFirst, cursor, n)
}

// Latest is Earliest from the other end.
func (l *Likes) Latest(ctx context.Context, object, cursor string, n int) (Page[Entry], error) {
	return listEntries(ctx, l.c, l.key(object), newestFirst, cursor, n)
}
