package social

// A post is a member "<time><length of ID><ID><author>" of sorted sets whose scores
// are all zero. The numbers are hexadecimal and of fixed width, so the order of
// bytes is the order of time, no two posts tie, and a member is a cursor.
//
// An author's outbox is authoritative. Inboxes hold copies, and a copy counts only while the
// reader follows its author and the outbox has it: so removing a post and unfollowing take
// constant time. An author with more followers than one step should write to joins the popular
// set permanently, and readers merge in that outbox instead.

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/kit"
)

const (
	timeDigits = 16
	headDigits = timeDigits + 2
	maxIDBytes = 255
)

// A Post is a reference to something that an author wrote.
type Post struct {
	// ID has 1 to 255 bytes.
	ID     string
	Author string
	// At orders the post, to the millisecond. Use the time that the database has.
	At time.Time
}

func (p Post) member() (string, error) {
	if p.ID == "" || len(p.ID) > maxIDBytes || p.Author == "" || p.At.UnixMilli() < 0 {
		return "", fmt.Errorf("social: a post needs an ID of 1 to %d bytes, an Author, and an At after 1970", maxIDBytes)
	}
	return fmt.Sprintf("%016x%02x%s%s", p.At.UnixMilli(), len(p.ID), p.ID, p.Author), nil
}

func parsePost(member string) (Post, bool) {
	if len(member) < headDigits {
		return Post{}, false
	}
	ms, timeErr := strconv.ParseUint(member[:timeDigits], 16, 63)
	n, lengthErr := strconv.ParseUint(member[timeDigits:headDigits], 16, 8)
	rest := member[headDigits:]
	if timeErr != nil || lengthErr != nil || int(n) >= len(rest) {
		return Post{}, false
	}
	return Post{ID: rest[:n], Author: rest[n:], At: time.UnixMilli(int64(ms))}, true
}

// FeedOptions configure a Feed. The zero value is ready to use.
type FeedOptions struct {
	// Keep is how many of the latest posts each author's timeline and each reader's
	// inbox hold, at most 10,000: 1,000 by default.
	Keep int
	// FanOut is the maximum number of followers to whose inboxes a post is copied, at most
	// 10,000: 1,000 by default. The posts of an author with more are merged in when read.
	FanOut int
}

// A Feed shows each user the posts of those whom they follow.
type Feed struct {
	follows *Follows
	o       FeedOptions
}

// NewFeed returns the feed of a graph. It does not call the server.
func NewFeed(follows *Follows, o FeedOptions) (*Feed, error) {
	if follows == nil {
		return nil, errors.New("social: the graph is nil")
	}
	o.Keep, o.FanOut = cmp.Or(o.Keep, 1000), cmp.Or(o.FanOut, 1000)
	if min(o.Keep, o.FanOut) < 1 || max(o.Keep, o.FanOut) > 10_000 {
		return nil, fmt.Errorf("social: Keep %d and FanOut %d must each be 1 to 10000", o.Keep, o.FanOut)
	}
	return &Feed{follows, o}, nil
}

func (f *Feed) inbox(user string) string  { return f.follows.key("inbox", user) }
func (f *Feed) outbox(user string) string { return f.follows.key("outbox", user) }
func (f *Feed) popular() string           { return f.follows.key("popular", "") }

var (
	publishScript = kit.NewOnce(`
local outbox, followers, popular, post, author, inbox, cut = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local function put(box)
	redis.call('ZADD', box, 0, post)
	redis.call('ZREMRANGEBYRANK', box, 0, cut)
end
put(outbox)
if redis.call('ZCARD', followers) > tonumber(ARGV[5]) then redis.call('SADD', popular, author) end
if redis.call('SISMEMBER', popular, author) == 0 then
	for _, follower in ipairs(redis.call('ZRANGE', followers, 0, -1)) do put(inbox .. follower) end
end
return 1`)

	removeScript = kit.NewOnce(`return redis.call('ZREM', KEYS[1], ARGV[1])`)

	backfillScript = kit.NewScript(`
redis.call('ZUNIONSTORE', KEYS[1], 2, KEYS[1], KEYS[2])
return redis.call('ZREMRANGEBYRANK', KEYS[1], 0, ARGV[1])`)

	// The caller merges what this returns: Lua compares strings by the locale.
	readScript = kit.NewScript(`
local inbox, following, popular, from, n, outbox = KEYS[1], KEYS[2], KEYS[3], ARGV[1], tonumber(ARGV[2]), ARGV[3]
local function older(box, bound) return redis.call('ZRANGE', box, bound, '-', 'BYLEX', 'REV', 'LIMIT', 0, n) end
local posts, bound = {}, from
repeat
	local copies = older(inbox, bound)
	for _, post in ipairs(copies) do
		local author = post:sub(19 + tonumber(post:sub(17, 18), 16))
		if redis.call('ZSCORE', following, author) and redis.call('ZSCORE', outbox .. author, post) then
			posts[#posts + 1] = post
		end
		bound = '(' .. post
	end
until #copies < n or #posts >= n
for _, author in ipairs(redis.call('ZINTER', 2, following, popular)) do
	for _, post in ipairs(older(outbox .. author, from)) do posts[#posts + 1] = post end
end
return posts`)
)

// trimRank is the rank up to which a box is trimmed.
func (f *Feed) trimRank() string { return kit.Int(-f.o.Keep - 1) }

// Publish adds a post to its author's timeline and to the feeds of all who follow
// them, in one step. Publishing an equal Post again adds no second copy.
func (f *Feed) Publish(ctx context.Context, p Post) error {
	member, err := p.member()
	if err != nil {
		return err
	}
	keys := []string{f.outbox(p.Author), f.follows.followers(p.Author), f.popular()}
	return f.follows.c.Run(ctx, publishScript, keys, member, p.Author, f.inbox(""), f.trimRank(), kit.Int(f.o.FanOut)).Error()
}

// Remove removes a post, given as it was published, from every feed.
func (f *Feed) Remove(ctx context.Context, p Post) error {
	member, err := p.member()
	if err != nil {
		return err
	}
	return f.follows.c.Run(ctx, removeScript, []string{f.outbox(p.Author)}, member).Error()
}

// Follow is Follows.Follow and then Backfill. Those are two steps: after an error,
// calling it again does what is left.
func (f *Feed) Follow(ctx context.Context, user, author string) (bool, error) {
	added, err := f.follows.Follow(ctx, user, author)
	if err != nil {
		return false, err
	}
	return added, f.Backfill(ctx, user, author)
}

// Backfill puts an author's earlier posts in the feed of a user who has begun to
// follow them. Without it, only later posts are sure to be there.
func (f *Feed) Backfill(ctx context.Context, user, author string) error {
	return f.follows.c.Run(ctx, backfillScript, []string{f.inbox(user), f.outbox(author)}, f.trimRank()).Error()
}

// Read returns up to n posts by those whom the user follows now, newest first.
func (f *Feed) Read(ctx context.Context, user, cursor string, n int) (Page[Post], error) {
	return buildPage(cursor, n, func(from string) ([]string, error) {
		keys := []string{f.inbox(user), f.follows.following(user), f.popular()}
		return f.follows.c.Run(ctx, readScript, keys, from, kit.Int(n+1), f.outbox("")).AsStrSlice()
	})
}

// Timeline returns up to n of an author's own posts, newest first.
func (f *Feed) Timeline(ctx context.Context, author, cursor string, n int) (Page[Post], error) {
	c := f.follows.c
	return buildPage(cursor, n, func(from string) ([]string, error) {
		return c.Retry(ctx, c.B().Zrange().Key(f.outbox(author)).Min(from).Max("-").Bylex().Rev().Limit(0, int64(n+1)).Build()).AsStrSlice()
	})
}

// buildPage makes a page from members, in any order, that include the first n+1 past
// the bound.
func buildPage(cursor string, n int, read func(from string) ([]string, error)) (page Page[Post], err error) {
	if err := checkPage(n); err != nil {
		return page, err
	}
	from := "+"
	if cursor != "" {
		last, err := base64.RawURLEncoding.DecodeString(cursor)
		if _, ok := parsePost(string(last)); err != nil || !ok {
			return page, ErrCursor
		}
		from = "(" + string(last)
	}
	members, err := read(from)
	if err != nil {
		return page, err
	}
	slices.Sort(members)
	slices.Reverse(members)
	if members = slices.Compact(members); len(members) > n {
		members, page.Next = members[:n], base64.RawURLEncoding.EncodeToString([]byte(members[n-1]))
	}
	for _, member := range members {
		post, ok := parsePost(member)
		if !ok {
			return Page[Post]{}, fmt.Errorf("social: the feed holds %q, which is not a post", member)
		}
		page.Items = append(page.Items, post)
	}
	return page, nil
}
