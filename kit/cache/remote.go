package cache

// On the server, a key has a hash and, while it is being loaded, a lease. The hash
// has the time until which it is fresh and, unless the key was not found, the value.
//
// Only the holder of the lease may store a value, and every invalidation deletes the lease.
// That is what rejects a value that was read before the invalidation, however slow its loader.
// A lease's text includes the server's time, so that a delayed copy of the request that took it
// cannot make the same one again.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
)

// KEYS are the hash and the lease, whose name is also that of its channel. To take a lease,
// ARGV begins with the caller's unique ID and the lease's length.
const luaLease = `
local function take()
	local lease = ARGV[1] .. table.concat(redis.call('TIME'), '.')
	redis.call('SET', KEYS[2], lease, 'PX', ARGV[2])
	return lease
end
`

// To store, ARGV is the publish command, the lease, how long the entry is fresh (0
// for no entry), how long it is kept, and the value if there is one.
const luaStore = `
local mine = redis.call('GET', KEYS[2]) == ARGV[2]
local function store()
	redis.call('UNLINK', KEYS[1])
	if ARGV[5] then redis.call('HSET', KEYS[1], 'value', ARGV[5]) end
	redis.call('HSET', KEYS[1], 'fresh', now() + ARGV[3])
	redis.call('PEXPIRE', KEYS[1], ARGV[4])
end
local function release()
	if redis.call('DEL', KEYS[2]) == 1 then redis.call(ARGV[1], KEYS[2], '') end
end
`

var (
	// fetchScript returns the value, the milliseconds for which it is fresh and, if a
	// load is due (ARGV[3] before expiry) and no one else's, the lease.
	fetchScript = kit.NewScript(luaLease + `
local kept = redis.call('HMGET', KEYS[1], 'value', 'fresh')
local left = kept[2] and kept[2] - now() or 0
if left > (kept[1] and tonumber(ARGV[3]) or 0) then return {kept[1], left, ''} end
local lease = redis.call('GET', KEYS[2]) or take()
return {kept[1], left, lease:sub(1, #ARGV[1]) == ARGV[1] and lease or ''}`)
	takeLeaseScript = kit.NewScript(luaLease + `return take()`)
	// storeScript ends a load. A retry reports a stored value as refused, which costs
	// its waiters one more read.
	storeScript = kit.NewScript(luaStore + `
if not mine then return 0 end
if ARGV[3] ~= '0' then store() end
release()
return 1`)
	// replaceScript ends a change: whatever it may not store, it drops.
	replaceScript = kit.NewScript(luaStore + `
if mine and ARGV[3] ~= '0' then store() else redis.call('UNLINK', KEYS[1]) end
release()
return 1`)
)

func (c *Cache[K, V]) keys(key K) []string { return c.keysOf(keyText(key)) }

// leaseArgs gives a lease a second more than its load, in which to store the value.
func (c *Cache[K, V]) leaseArgs() []string {
	return []string{rand.Text(), kit.Millis(c.options.LoadTimeout + time.Second), kit.Millis(c.options.RefreshAhead)}
}

// An entry is what the server has for a key.
type entry[V any] struct {
	lookupResult[V] // ErrNotFound if it has no value
	freshFor        time.Duration
	lease           string // if the caller is to load it
}

// errUndecodable marks a stored value that the codec rejects, as after a change to the value's type.
var errUndecodable = errors.New("the stored value cannot be decoded")

func (c *Cache[K, V]) parse(result rueidis.RedisResult) (e entry[V], err error) {
	reply, err := result.ToArray()
	if err != nil {
		return e, err
	}
	freshFor, _ := reply[1].AsInt64()
	e.freshFor = time.Duration(freshFor) * time.Millisecond
	e.lease, _ = reply[2].ToString()
	if data, err := reply[0].AsBytes(); err != nil {
		e.err = ErrNotFound
	} else if e.value, err = c.options.Codec.Decode(data); err != nil {
		return e, fmt.Errorf("%w: %w", errUndecodable, err)
	}
	return e, nil
}

// buildStoreCall returns the script call that stores a result. If the result is a failure, or the
// codec fails, the call stores nothing.
func (c *Cache[K, V]) buildStoreCall(key K, lease string, a lookupResult[V]) (rueidis.LuaExec, error) {
	o := &c.options
	step := rueidis.LuaExec{Keys: c.keys(key), Args: []string{c.client.PublishCommand(), lease, "0", "0"}}
	if a.failed() {
		return step, nil
	}
	if a.err != nil {
		ttl := kit.Millis(o.NotFoundTTL - mathrand.N(o.NotFoundTTL/10))
		step.Args[2], step.Args[3] = ttl, ttl
		return step, nil
	}
	data, err := o.Codec.Encode(a.value)
	if err != nil {
		return step, fmt.Errorf("encoding %v: %w", key, err)
	}
	ttl := o.TTL - mathrand.N(o.Jitter)
	step.Args = append(step.Args[:2], kit.Millis(ttl), kit.Millis(ttl+o.Stale), string(data))
	return step, nil
}

func (c *Cache[K, V]) takeLease(ctx context.Context, key K) (lease string, err error) {
	return c.client.Run(ctx, takeLeaseScript, c.keys(key), c.leaseArgs()...).ToString()
}

func (c *Cache[K, V]) replace(ctx context.Context, key K, lease string, a lookupResult[V]) error {
	step, err := c.buildStoreCall(key, lease, a)
	return errors.Join(err, c.client.Run(ctx, replaceScript, step.Keys, step.Args...).Error())
}

func firstError(results []rueidis.RedisResult) error {
	for _, result := range results {
		if err := result.Error(); err != nil {
			return err
		}
	}
	return nil
}
