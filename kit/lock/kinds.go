package lock

// Every kind of lock has three scripts, which take the same keys and arguments:
//
//	KEYS  holders, token counter, channel, then what else the kind needs
//	ARGV  holder, lease, count, publish command, token TTL, limit, waiting
//
// acquire returns a token, or else minus the milliseconds until a conflicting lease ends. It
// may be repeated: the holder finds itself, and takes a newer token. renew and release return
// whether the holder was there.

import (
	"fmt"
	"strings"

	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/internal/hashtag"
)

type scripts struct{ acquire, renew, release *kit.Script }

// A token is at least the time in microseconds, so that tokens keep increasing when the counter
// is evicted, or set back by a failover.
const luaToken = `
local token, floor = redis.call('INCR', KEYS[2]), now() * 1000
if token < floor then token = floor redis.call('SET', KEYS[2], token) end
if ARGV[5] ~= '0' then redis.call('PEXPIRE', KEYS[2], ARGV[5]) end
return token`

const luaIfHolder = `if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then return 0 end `

// A mutex is laid out as Redisson's RLock is: a hash of holder to count, which
// expires with the lease, and the message 0 on release.
var mutexScripts = scripts{
	acquire: kit.NewScript(`
local left = redis.call('PTTL', KEYS[1])
if left ~= -2 and redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then
	return left < 0 and -ARGV[2] or -left - 1
end
redis.call('HSET', KEYS[1], ARGV[1], 1)
redis.call('PEXPIRE', KEYS[1], ARGV[2])` + luaToken),
	renew: kit.NewScript(luaIfHolder + `
redis.call('PEXPIRE', KEYS[1], ARGV[2])
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[3] then redis.call('HSET', KEYS[1], ARGV[1], ARGV[3]) end
return 1`),
	release: kit.NewOnce(luaIfHolder + `
redis.call('DEL', KEYS[1])
redis.call(ARGV[4], KEYS[3], 0)
return 1`),
}

const luaLeases = `
local t = now()
local function count(key)
	redis.call('ZREMRANGEBYSCORE', key, '-inf', t)
	return redis.call('ZCARD', key)
end
local function lease(key)
	redis.call('ZADD', key, t + ARGV[2], ARGV[1])
	if redis.call('PTTL', key) < tonumber(ARGV[2]) then redis.call('PEXPIRE', key, ARGV[2]) end
end
local holders = count(KEYS[1])
local mine = redis.call('ZSCORE', KEYS[1], ARGV[1])
`

// The other kinds keep a sorted set of holders, scored by lease expiration, so that one
// holder's renewal does not extend a dead holder's lease. KEYS[4] is this kind's wait queue.
//
// For a read-write lock, KEYS[5] and KEYS[6] are the other side's wait queue and holders. The
// sides alternate, so neither starves: no reader enters while a writer is queued, and a
// writer's release grants the lock to the queued readers, which see that at their next attempt.
var sharedScripts = scripts{
	acquire: kit.NewScript(luaLeases + `
local limit, obstacle = tonumber(ARGV[6]), nil
if limit > 0 and holders >= limit then obstacle = KEYS[1] end
for i = limit > 0 and 6 or 5, #KEYS do
	if count(KEYS[i]) > 0 then obstacle = KEYS[i] end
end
if obstacle and not mine then
	if ARGV[7] == '1' then lease(KEYS[4]) end
	return t - redis.call('ZRANGE', obstacle, 0, 0, 'WITHSCORES')[2]
end
redis.call('ZREM', KEYS[4], ARGV[1])
lease(KEYS[1])` + luaToken),
	renew: kit.NewScript(luaLeases + `
if not mine then return 0 end
lease(KEYS[1])
return 1`),
	release: kit.NewOnce(luaLeases + `
if mine and ARGV[6] == '1' and KEYS[5] and count(KEYS[5]) > 0 then
	redis.call('ZUNIONSTORE', KEYS[6], 2, KEYS[5], KEYS[6], 'AGGREGATE', 'MAX')
	redis.call('PEXPIREAT', KEYS[6], redis.call('ZRANGE', KEYS[6], -1, -1, 'WITHSCORES')[2])
	redis.call('DEL', KEYS[5])
end
if redis.call('ZREM', KEYS[1], ARGV[1]) + redis.call('ZREM', KEYS[4], ARGV[1]) > 0 then
	redis.call(ARGV[4], KEYS[3], 0)
end
return mine and 1 or 0`),
}

// A target is one lock on one server.
type target struct {
	locker      *Locker
	scripts     *scripts
	keys        []string
	limit       int  // how many may hold it, or 0 for any number
	isSemaphore bool // each hold takes a permit, so it is not reentrant
	isReadWrite bool // one side of a read-write lock, with a wait queue on the server
	isWriter    bool // the exclusive side
	err         error
}

func (t *target) key() string     { return t.keys[0] }
func (t *target) channel() string { return t.keys[2] }

// Mutex returns the lock that one owner holds at a time. Its key is the client's
// prefix and the name. Braces in the name must form a cluster hash tag.
func (l *Locker) Mutex(name string) Lock {
	key := l.client.Prefix() + name
	tagged := key
	if !strings.Contains(key, "{") {
		tagged = "{" + key + "}"
	}
	t := &target{locker: l, scripts: &mutexScripts, limit: 1,
		keys: []string{key, "redisson_lock_token:" + tagged, "redisson_lock__channel:" + tagged}}
	if _, ok := hashtag.Of(key); !ok || name == "" {
		t.err = fmt.Errorf("lock: the name %q is empty, or has a brace that is not part of a hash tag", name)
	}
	return Lock{[]*target{t}}
}

// Read returns the side of a read-write lock that many may hold. New readers wait
// while a writer does, and get their turn when a writer releases the lock.
func (l *Locker) Read(name string) Lock {
	t := l.newSharedTarget("rwlock", name, 0, "readers", "line", "writers", "writer")
	t.isReadWrite = true
	return Lock{[]*target{t}}
}

// Write returns the side of a read-write lock that excludes all others. It is
// unrelated to the Mutex of that name.
func (l *Locker) Write(name string) Lock {
	t := l.newSharedTarget("rwlock", name, 1, "writer", "writers", "line", "readers")
	t.isReadWrite, t.isWriter = true, true
	return Lock{[]*target{t}}
}

// Semaphore returns a lock that admits up to permits concurrent holds. All its users must give
// the same number.
func (l *Locker) Semaphore(name string, permits int) (Lock, error) {
	if permits < 1 {
		return Lock{}, fmt.Errorf("lock: semaphore %q has %d permits, and needs at least 1", name, permits)
	}
	t := l.newSharedTarget("semaphore", name, permits, "holders", "line")
	t.isSemaphore = true
	return Lock{[]*target{t}}, nil
}

func (l *Locker) newSharedTarget(kind, name string, limit int, holders string, others ...string) *target {
	t := &target{locker: l, scripts: &sharedScripts, limit: limit}
	for _, part := range append([]string{holders, "token", "free"}, others...) {
		t.keys = append(t.keys, l.client.Key(kind, name, part))
	}
	return t
}
