// Package counter has counters by object and by day, unread counts, and a write-behind buffer
// for a database's counters.
//
// Each addition takes effect once, even if its reply is lost and it is sent again.
// Counts are exact in 64 bits, and an addition that would overflow is refused.
package counter

import (
	"context"
	"errors"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
)

// keyFamily is the keys of one named set of counters.
type keyFamily struct {
	c          *kit.Client
	kind, name string
}

func newFamily(c *kit.Client, kind, name string) (keyFamily, error) {
	if c == nil || name == "" {
		return keyFamily{}, errors.New("counter: a client and a name are required")
	}
	return keyFamily{c, kind, name}, nil
}

// key uses the object as the hash tag, so that objects spread over a cluster.
func (f keyFamily) key(object string, parts ...string) string {
	return f.c.Key(f.kind, object, append([]string{f.name}, parts...)...)
}

func (f keyFamily) read(ctx context.Context, object string) (map[string]int64, error) {
	return f.c.Retry(ctx, f.c.B().Hgetall().Key(f.key(object)).Build()).AsIntMap()
}

// Lua's numbers are exact only to 2^53, so a sum is read back as text.
var addScript = kit.NewOnce(`
if redis.call('HINCRBY', KEYS[1], ARGV[1], ARGV[2]) == 0 then redis.call('HDEL', KEYS[1], ARGV[1]) end
return redis.call('HGET', KEYS[1], ARGV[1]) or '0'`)

// Counters keep named counts for each object, such as a post's views and shares.
type Counters struct{ keyFamily }

// New returns the counters of that name. It does not call the server.
func New(c *kit.Client, name string) (*Counters, error) {
	f, err := newFamily(c, "counter", name)
	if err != nil {
		return nil, err
	}
	return &Counters{f}, nil
}

// Add adds n, which may be negative, to one of an object's counts, and returns it.
func (c *Counters) Add(ctx context.Context, object, count string, n int64) (int64, error) {
	return c.c.Run(ctx, addScript, []string{c.key(object)}, count, kit.Int(n)).AsInt64()
}

// Get returns those of an object's counts that are not zero.
func (c *Counters) Get(ctx context.Context, object string) (map[string]int64, error) {
	return c.read(ctx, object)
}

// GetAll is Get for many objects, in one round trip.
func (c *Counters) GetAll(ctx context.Context, objects ...string) ([]map[string]int64, error) {
	reads := make(rueidis.Commands, len(objects))
	for i, object := range objects {
		reads[i] = c.c.B().Hgetall().Key(c.key(object)).Build()
	}
	counts := make([]map[string]int64, len(objects))
	for i, reply := range c.c.RetryAll(ctx, reads...) {
		var err error
		if counts[i], err = reply.AsIntMap(); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// Delete removes an object's counts.
func (c *Counters) Delete(ctx context.Context, object string) error {
	return c.c.Run(ctx, deleteScript, []string{c.key(object)}).Error()
}

// A retry must not delete what was counted since the first try.
var deleteScript = kit.NewOnce(`return redis.call('UNLINK', KEYS[1])`)
