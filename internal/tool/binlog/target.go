package binlog

// The target holds the sync's state, a hash with the position, and for rules that write, a
// fence in each cluster slot (or one in all). A session claims them with its lease's token,
// which no lower token can override. Each write checks its fence in the same script, so that:
//
//   - a session that was paused and replaced changes nothing;
//   - a batch that is sent again, or arrives late, runs once, and one whose
//     predecessor the server has lost does not run;
//   - the fence has the stamp of its last effect, and a successor that reads the
//     same events again skips those up to it.
//
// Dropping a key is harmless at any time, so invalidation needs no fence.

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/cache"
)

const (
	stateKind    = "redstart-sync"
	clusterSlots = 16384
	// keysPerCommand bounds how long one script blocks the server.
	keysPerCommand = 256
)

// luaCheckOwner begins a script whose first key the session in ARGV[1] must still own.
const luaCheckOwner = `
if redis.call('HGET', KEYS[1], 'session') ~= ARGV[1] then
	return redis.error_reply('ERR ' .. KEYS[1] .. ' was deleted, or another sync has taken over')
end
`

var (
	// claimScript takes the session, its token, and the field to return.
	claimScript = kit.NewScript(`
local kept = redis.call('HMGET', KEYS[1], 'token', ARGV[3])
if kept[1] and tonumber(kept[1]) > tonumber(ARGV[2]) then return redis.error_reply('ERR another sync has taken over') end
redis.call('HSET', KEYS[1], 'session', ARGV[1], 'token', ARGV[2], 'batch', 0)
return kept[2] or ''`)
	// applyScript takes the session, the batch's number, its last stamp, and for each
	// key but the fence an operation, a count and that many arguments. Nothing can
	// fail after its first write.
	applyScript = kit.NewScript(luaCheckOwner + `
local ahead = ARGV[2] - redis.call('HGET', KEYS[1], 'batch')
if ahead < 1 then return 0 end
if ahead > 1 then return redis.error_reply('ERR the target has lost writes') end
local a, streams = 4, {}
for k = 2, #KEYS do
	if ARGV[a] == 'x' and not streams[KEYS[k]] then streams[KEYS[k]] = redis.call('XLEN', KEYS[k]) end
	a = a + 2 + ARGV[a + 1]
end
redis.call('HSET', KEYS[1], 'batch', ARGV[2])
a = 4
for k = 2, #KEYS do
	local key, op, limit, last = KEYS[k], ARGV[a], ARGV[a + 2], a + 1 + ARGV[a + 1]
	if op == 's' then
		if limit == '0' then redis.call('SET', key, ARGV[last]) else redis.call('SET', key, ARGV[last], 'PX', limit) end
	elseif op == 'x' then
		if limit == '0' then redis.call('XADD', key, '*', unpack(ARGV, a + 3, last))
		else redis.call('XADD', key, 'MAXLEN', '~', limit, '*', unpack(ARGV, a + 3, last)) end
	else
		redis.call('UNLINK', key)
		if last > a + 2 then
			redis.call('HSET', key, unpack(ARGV, a + 3, last))
			if limit ~= '0' then redis.call('PEXPIRE', key, limit) end
		end
	end
	a = last + 1
end
if ARGV[3] ~= '' then redis.call('HSET', KEYS[1], 'stamp', ARGV[3]) end
return 1`)
)

// slotTags has, for each cluster slot, a hash tag that lies in it.
var slotTags = sync.OnceValue(func() []string {
	tags := make([]string, clusterSlots)
	for n, remaining := int64(0), clusterSlots; remaining > 0; n++ {
		tag := strconv.FormatInt(n, 36)
		if s := slot.Of([]byte(tag)); tags[s] == "" {
			tags[s], remaining = tag, remaining-1
		}
	}
	return tags
})

// A target is one session's use of the server.
type target struct {
	*kit.Client
	config  *Config
	cluster bool
	session string
	token   int64
	caches  []*cache.Invalidator[string] // by rule
	filters []*cache.Filter[string]

	generation    string
	appliedStamps []stamp // by fence: what earlier sessions applied
	batches       []int64 // by fence: how many this session has sent
}

func newTarget(client *kit.Client, c *Config, token int64) (t *target, err error) {
	t = &target{
		Client: client, config: c, cluster: client.Redis().Mode() == rueidis.ClientModeCluster, session: rand.Text(), token: token,
		caches: make([]*cache.Invalidator[string], len(c.rules)), filters: make([]*cache.Filter[string], len(c.rules)),
	}
	for i, r := range c.rules {
		if f := r.filter; f != nil {
			t.filters[i], err = cache.NewFilter[string](client, f.name, f.capacity, f.falsePositives)
		}
		if err == nil && r.cache != "" {
			t.caches[i], err = cache.NewInvalidator(client, r.cache, t.filters[i])
		}
		if err != nil {
			return nil, c.errorAt(r.line, "%w", err)
		}
	}
	return t, nil
}

func (t *target) stateKey() string { return t.Key(stateKind, t.config.name) }

// keyIn returns a key of the sync's own in a slot.
func (t *target) keyIn(slot int, description string) string {
	return t.Key(stateKind, slotTags()[slot], t.config.name, description)
}

func (t *target) slotOf(key string) int {
	if !t.cluster {
		return 0
	}
	return slot.Of([]byte(key))
}

// claim takes the state over, and returns the stored position, if there is one.
func (t *target) claim(ctx context.Context) (string, error) {
	return t.Run(ctx, claimScript, []string{t.stateKey()}, t.session, kit.Int(t.token), "position").ToString()
}

// claimFences fences off earlier sessions, and reads the last stamp that they applied.
func (t *target) claimFences(ctx context.Context, generation string) error {
	if !slices.ContainsFunc(t.config.rules, func(r *rule) bool { return r.action != invalidate }) {
		return nil
	}
	calls := make([]rueidis.LuaExec, 1)
	if t.cluster {
		calls = make([]rueidis.LuaExec, clusterSlots)
	}
	for s := range calls {
		calls[s] = rueidis.LuaExec{Keys: []string{t.keyIn(s, "fence")}, Args: []string{t.session, kit.Int(t.token), "stamp"}}
	}
	t.generation, t.batches = generation, make([]int64, len(calls))
	for chunk := range slices.Chunk(calls, 1024) {
		for _, result := range t.RunAll(ctx, claimScript, chunk...) {
			text, err := result.ToString()
			if err != nil {
				return err
			}
			var last stamp
			_, _ = fmt.Sscanf(text, generation+" %d %d", &last.Transaction, &last.Step) // a stamp of another generation is ignored
			t.appliedStamps = append(t.appliedStamps, last)
		}
	}
	return nil
}

// apply applies effects, in order for each key.
func (t *target) apply(ctx context.Context, effects []effect) error {
	cacheKeys, deletes, writes := map[int][]string{}, map[int][]string{}, map[int][]*effect{}
	for i := range effects {
		switch e := &effects[i]; {
		case e.Op == opRepair:
		case e.Op == opInvalidateCache:
			cacheKeys[e.Rule] = append(cacheKeys[e.Rule], e.Key)
		case t.config.rules[e.Rule].action == invalidate:
			deletes[t.slotOf(e.Key)] = append(deletes[t.slotOf(e.Key)], e.Key)
		default:
			if s := t.slotOf(e.Key); e.Stamp == (stamp{}) || e.Stamp.after(t.appliedStamps[s]) {
				writes[s] = append(writes[s], e)
			}
		}
	}
	for rule, keys := range cacheKeys {
		if err := t.caches[rule].Invalidate(ctx, slices.Compact(keys)...); err != nil {
			return err
		}
	}
	var unlinks []rueidis.Completed
	for _, keys := range deletes {
		for chunk := range slices.Chunk(slices.Compact(keys), keysPerCommand) {
			unlinks = append(unlinks, t.B().Unlink().Key(chunk...).Build())
		}
	}
	if len(unlinks) > 0 {
		if err := firstError(t.RetryAll(ctx, unlinks...)); err != nil {
			return err
		}
	}
	// A pipeline has one script call per fence, since its calls may be retried out of order.
	for len(writes) > 0 {
		calls := make([]rueidis.LuaExec, 0, len(writes))
		for s, all := range writes {
			n := min(len(all), 4*keysPerCommand)
			calls, writes[s] = append(calls, t.buildApplyCall(s, all[:n])), all[n:]
			if n == len(all) {
				delete(writes, s)
			}
		}
		if err := firstError(t.RunAll(ctx, applyScript, calls...)); err != nil {
			return err
		}
	}
	return nil
}

func (t *target) buildApplyCall(slot int, effects []*effect) rueidis.LuaExec {
	t.batches[slot]++
	keys := append(make([]string, 0, 1+len(effects)), t.keyIn(slot, "fence"))
	args := append(make([]string, 0, 3+len(effects)*(2+len(effects[0].Args))), t.session, kit.Int(t.batches[slot]), "")
	var last stamp
	for _, e := range effects {
		keys, args = append(keys, e.Key), append(append(args, e.Op, kit.Int(len(e.Args))), e.Args...)
		if e.Stamp.after(last) {
			last = e.Stamp
		}
	}
	if last != (stamp{}) {
		args[2] = fmt.Sprintf("%s %d %d", t.generation, last.Transaction, last.Step)
	}
	return rueidis.LuaExec{Keys: keys, Args: args}
}

func firstError(results []rueidis.RedisResult) error {
	for _, result := range results {
		if err := result.Error(); err != nil {
			return fmt.Errorf("writing to the target: %w", err)
		}
	}
	return nil
}
