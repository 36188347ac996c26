package kit

// A script made by NewOnce is deduplicated by a receipt key. Each call takes a sequencer from a
// pool, uses it exclusively, and increments its sequence number. The script atomically stores
// that number and its reply under the sequencer's key, in the slot of its first key. So:
//
//   - a retry finds its own number, and returns the stored reply;
//   - an abandoned request that arrives after a later one of its sequencer finds
//     a higher number and does nothing;
//   - receipts take one key for each sequencer and hash tag, not one for each call.
//
// A receipt outlives the longest time for which its call can be retried.

import (
	"context"
	"crypto/sha1"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit/internal/hashtag"
)

// A Script is a Lua script, which runs atomically. In its source, now() is the server's time in
// milliseconds.
type Script struct {
	source, digest string
	once           bool
}

const luaNow = `local function now() local t = redis.call('TIME') return t[1] * 1000 + math.floor(t[2] / 1000) end `

const luaOnce = `local receipt, keep, number = table.remove(KEYS), table.remove(ARGV), tonumber(table.remove(ARGV)) ` +
	`local function step() %s
end
local kept = redis.call('GET', receipt)
if kept then
	local last, reply = cmsgpack.unpack(kept)
	if last == number then return reply end
	if last > number then return redis.error_reply('ERR the caller gave this request up') end
end
local reply = step()
redis.call('SET', receipt, cmsgpack.pack(number, reply), 'PX', keep)
return reply`

// receiptMargin is how long a receipt outlives its call, for requests still in flight.
const receiptMargin = 25 * time.Second

// NewScript returns a Script that must be idempotent: Run may execute it twice, and return the
// second reply.
func NewScript(source string) *Script {
	if strings.Contains(source, "now()") {
		source = luaNow + source
	}
	return &Script{source: source, digest: fmt.Sprintf("%x", sha1.Sum([]byte(source)))}
}

// NewOnce returns a Script that takes effect once however often Run sends it: a retry gets the
// first reply. It needs at least one key.
func NewOnce(source string) *Script {
	s := NewScript(fmt.Sprintf(luaOnce, source))
	s.once = true
	return s
}

func (s *Script) buildEvalSHA(b rueidis.Builder, step rueidis.LuaExec) rueidis.Completed {
	return b.Evalsha().Sha1(s.digest).Numkeys(int64(len(step.Keys))).Key(step.Keys...).Arg(step.Args...).Build()
}

func (s *Script) buildEval(b rueidis.Builder, step rueidis.LuaExec) rueidis.Completed {
	return b.Eval().Script(s.source).Numkeys(int64(len(step.Keys))).Key(step.Keys...).Arg(step.Args...).Build()
}

func isNoScript(result rueidis.RedisResult) bool {
	err, ok := rueidis.IsRedisErr(result.Error())
	return ok && err.IsNoScript()
}

// pipeline replaces rueidis's ExecMulti, which loads the script on every node each time, and
// fails if any node is unreachable.
func (s *Script) pipeline(ctx context.Context, redis rueidis.Client, steps []rueidis.LuaExec) []rueidis.RedisResult {
	cmds := make([]rueidis.Completed, len(steps))
	for i, step := range steps {
		cmds[i] = s.buildEvalSHA(redis.B(), step)
	}
	results := redis.DoMulti(ctx, cmds...)
	var indexes []int
	var retries []rueidis.Completed
	for i, result := range results {
		if isNoScript(result) {
			indexes, retries = append(indexes, i), append(retries, s.buildEval(redis.B(), steps[i]))
		}
	}
	for i, result := range redis.DoMulti(ctx, retries...) {
		results[indexes[i]] = result
	}
	return results
}

// Run runs a script, and retries until it gets a reply or times out. The keys must share a
// slot, as those of one name from Key do.
func (c *Client) Run(ctx context.Context, s *Script, keys []string, args ...string) rueidis.RedisResult {
	step := rueidis.LuaExec{Keys: keys, Args: args}
	if s.once {
		seq := c.sequencers.take()
		defer c.sequencers.put(seq)
		var err error
		if step, err = c.withReceipt(step, seq); err != nil {
			return rueidis.NewErrorResult(err)
		}
	}
	return c.callOne(ctx, c.timeout, true, func(ctx context.Context) rueidis.RedisResult {
		result := c.redis.Do(ctx, s.buildEvalSHA(c.B(), step))
		if isNoScript(result) {
			return c.redis.Do(ctx, s.buildEval(c.B(), step))
		}
		return result
	})
}

// RunAll is Run for many calls of a script in one pipeline. Each is atomic on its own, and they
// may lie in different slots. It returns a result for each.
func (c *Client) RunAll(ctx context.Context, s *Script, steps ...rueidis.LuaExec) []rueidis.RedisResult {
	switch {
	case len(steps) == 0:
		return nil
	case len(steps) == 1:
		return []rueidis.RedisResult{c.Run(ctx, s, steps[0].Keys, steps[0].Args...)}
	case s.once:
		steps = slices.Clone(steps)
		for i := range steps {
			seq := c.sequencers.take()
			defer c.sequencers.put(seq)
			var err error
			if steps[i], err = c.withReceipt(steps[i], seq); err != nil {
				return slices.Repeat([]rueidis.RedisResult{rueidis.NewErrorResult(err)}, len(steps))
			}
		}
	}
	return c.callMany(ctx, len(steps), func(ctx context.Context) []rueidis.RedisResult {
		return s.pipeline(ctx, c.redis, steps)
	})
}

func (c *Client) withReceipt(step rueidis.LuaExec, seq *sequencer) (rueidis.LuaExec, error) {
	var first string
	if len(step.Keys) > 0 {
		first = step.Keys[0]
	}
	tag, ok := hashtag.Of(first)
	if !ok {
		return step, fmt.Errorf("kit: the script's first key %q is empty or has a stray brace", first)
	}
	seq.sequence++
	return rueidis.LuaExec{
		Keys: append(slices.Clip(step.Keys), c.prefix+"receipt:{"+tag+"}:"+seq.name),
		Args: append(slices.Clip(step.Args), Int(seq.sequence), Millis(c.timeout+receiptMargin)),
	}, nil
}

type sequencer struct {
	name     string
	sequence int64
}

type sequencerPool struct {
	client  string
	mu      sync.Mutex
	free    []*sequencer
	created int64
}

func (pool *sequencerPool) take() *sequencer {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if n := len(pool.free); n > 0 {
		seq := pool.free[n-1]
		pool.free = pool.free[:n-1]
		return seq
	}
	pool.created++
	return &sequencer{name: pool.client + Int(pool.created)}
}

func (pool *sequencerPool) put(seq *sequencer) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.free = append(pool.free, seq)
}

// Int formats a number as an argument.
func Int[T ~int | ~int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// Millis formats a duration as an argument, in milliseconds rounded up.
func Millis(d time.Duration) string {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return Int(ms)
}
