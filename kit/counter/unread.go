package counter

import (
	"context"
	"fmt"

	"github.com/redstart-db/redstart/kit"
)

// Unread counts what each user has not read from each source, such as a
// conversation. No count goes below zero.
type Unread struct{ keyFamily }

// NewUnread returns the unread counts of that name. It does not call the server.
func NewUnread(c *kit.Client, name string) (*Unread, error) {
	f, err := newFamily(c, "unread", name)
	if err != nil {
		return nil, err
	}
	return &Unread{f}, nil
}

var readScript = kit.NewOnce(`
if redis.call('HINCRBY', KEYS[1], ARGV[1], ARGV[2]) <= 0 then redis.call('HDEL', KEYS[1], ARGV[1]) end
return redis.call('HGET', KEYS[1], ARGV[1]) or '0'`)

// Add counts n more items from a source, and returns how many are unread there.
func (u *Unread) Add(ctx context.Context, user, source string, n int64) (int64, error) {
	return u.change(ctx, user, source, n, +1)
}

// MarkRead subtracts the n items that the user was shown, and returns how many are left. Unlike
// a reset, it keeps those that arrived meanwhile.
func (u *Unread) MarkRead(ctx context.Context, user, source string, n int64) (int64, error) {
	return u.change(ctx, user, source, n, -1)
}

func (u *Unread) change(ctx context.Context, user, source string, n, sign int64) (int64, error) {
	if n < 0 {
		return 0, fmt.Errorf("counter: the number of items, %d, is negative", n)
	}
	return u.c.Run(ctx, readScript, []string{u.key(user)}, source, kit.Int(sign*n)).AsInt64()
}

// Get returns the count of each source that has unread items, and their total.
func (u *Unread) Get(ctx context.Context, user string) (bySource map[string]int64, total int64, err error) {
	bySource, err = u.read(ctx, user)
	for _, n := range bySource {
		total += n
	}
	return bySource, total, err
}
