package social

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/kit"
)

// ErrSelf means that a user tried to follow themselves.
var ErrSelf = errors.New("social: users cannot follow themselves")

// Follows is a graph of who follows whom. A follow changes both users' lists in
// one step, so in a cluster a graph and its feeds lie in one slot.
type Follows struct {
	c    *kit.Client
	name string
}

// NewFollows returns the graph of that name. It does not call the server.
func NewFollows(c *kit.Client, name string) (*Follows, error) {
	if err := checkName(c, name); err != nil {
		return nil, err
	}
	return &Follows{c, name}, nil
}

// key ends with the user as it is, so that a script can make it from key(list, "").
func (f *Follows) key(list, user string) string { return f.c.Key("follows", f.name, list) + ":" + user }

func (f *Follows) following(user string) string { return f.key("following", user) }
func (f *Follows) followers(user string) string { return f.key("followers", user) }

var (
	followScript = kit.NewOnce(luaJoin + `
join(KEYS[2], ARGV[1])
return join(KEYS[1], ARGV[2])`)

	unfollowScript = kit.NewOnce(`
redis.call('ZREM', KEYS[2], ARGV[1])
return redis.call('ZREM', KEYS[1], ARGV[2])`)

	relationScript = kit.NewScript(`
return {redis.call('ZSCORE', KEYS[1], ARGV[2]) and 1 or 0, redis.call('ZSCORE', KEYS[2], ARGV[1]) and 1 or 0}`)

	countsScript = kit.NewScript(`return {redis.call('ZCARD', KEYS[1]), redis.call('ZCARD', KEYS[2])}`)

	suggestScript = kit.NewScript(`
local mine, user, prefix, shared, reply = KEYS[1], ARGV[1], ARGV[2], {}, {}
for _, friend in ipairs(redis.call('ZRANGE', mine, -100, -1)) do
	for _, other in ipairs(redis.call('ZRANGE', prefix .. friend, -100, -1)) do shared[other] = (shared[other] or 0) + 1 end
end
for other, n in pairs(shared) do
	if other ~= user and not redis.call('ZSCORE', mine, other) then
		reply[#reply + 1] = other
		reply[#reply + 1] = tostring(n)
	end
end
return reply`)
)

// Follow makes user follow other, and reports whether that is new.
func (f *Follows) Follow(ctx context.Context, user, other string) (bool, error) {
	if user == other {
		return false, ErrSelf
	}
	return f.c.Run(ctx, followScript, []string{f.following(user), f.followers(other)}, user, other).AsBool()
}

// Unfollow undoes Follow, and reports whether there was anything to undo.
func (f *Follows) Unfollow(ctx context.Context, user, other string) (bool, error) {
	return f.c.Run(ctx, unfollowScript, []string{f.following(user), f.followers(other)}, user, other).AsBool()
}

// Relation reports whether user follows other, and whether other follows user.
func (f *Follows) Relation(ctx context.Context, user, other string) (follows, followed bool, err error) {
	is, err := f.c.Run(ctx, relationScript, []string{f.following(user), f.following(other)}, user, other).AsIntSlice()
	if err != nil {
		return false, false, err
	}
	return is[0] == 1, is[1] == 1, nil
}

// Counts returns the lengths of a user's two lists.
func (f *Follows) Counts(ctx context.Context, user string) (following, followers int64, err error) {
	n, err := f.c.Run(ctx, countsScript, []string{f.following(user), f.followers(user)}).AsIntSlice()
	if err != nil {
		return 0, 0, err
	}
	return n[0], n[1], nil
}

// Following returns up to n of those whom the user follows, newest first.
func (f *Follows) Following(ctx context.Context, user, cursor string, n int) (Page[Entry], error) {
	return listEntries(ctx, f.c, f.following(user), newestFirst, cursor, n)
}

// Followers returns up to n of those who follow the user, newest first.
func (f *Follows) Followers(ctx context.Context, user, cursor string, n int) (Page[Entry], error) {
	return listEntries(ctx, f.c, f.followers(user), newestFirst, cursor, n)
}

// Mutual returns, sorted, those whom the user follows and who follow back. Its
// cost grows with the shorter of the two lists.
func (f *Follows) Mutual(ctx context.Context, user string) ([]string, error) {
	return f.inBoth(ctx, f.following(user), f.followers(user))
}

// Common returns, sorted, those whom both users follow. Its cost grows with the
// shorter of the two lists.
func (f *Follows) Common(ctx context.Context, user, other string) ([]string, error) {
	return f.inBoth(ctx, f.following(user), f.following(other))
}

func (f *Follows) inBoth(ctx context.Context, a, b string) ([]string, error) {
	users, err := f.c.Retry(ctx, f.c.B().Zinter().Numkeys(2).Key(a, b).Build()).AsStrSlice()
	slices.Sort(users)
	return users, err
}

// A Suggestion is someone to follow.
type Suggestion struct {
	User string
	// Shared counts those whom the user follows who follow this one.
	Shared int64
}

// Suggest returns up to n users who are followed by those whom the user follows,
// most shared first. It leaves out the user and anyone followed already. To bound
// its cost it looks at the latest 100 follows of each.
func (f *Follows) Suggest(ctx context.Context, user string, n int) ([]Suggestion, error) {
	if err := checkPage(n); err != nil {
		return nil, err
	}
	shared, err := f.c.Run(ctx, suggestScript, []string{f.following(user)}, user, f.following("")).AsIntMap()
	var all []Suggestion
	for other, count := range shared {
		all = append(all, Suggestion{other, count})
	}
	slices.SortFunc(all, func(a, b Suggestion) int {
		return cmp.Or(cmp.Compare(b.Shared, a.Shared), strings.Compare(a.User, b.User))
	})
	return all[:min(n, len(all))], err
}
