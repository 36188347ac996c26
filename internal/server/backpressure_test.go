package server_test

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const megabyte = 1 << 20

// getAllocatedBytes returns the arena's bytes, with those that await freeing or a snapshot.
func getAllocatedBytes(f *Fixture) (size int) {
	Check(f.T, f.Engine.Do(func() { size = f.Engine.Keys.Heap.Arena.Used() + f.Engine.Keys.Heap.Arena.Retained() }))
	return size
}

func getDigest(f *Fixture) (digest uint64) {
	Check(f.T, f.Engine.Do(func() { digest = snapshot.Digest(f.Engine.Keys, f.Engine.Keys.Now()) }))
	return digest
}

// beginStalledSnapshot starts a snapshot that only backpressure advances, and
// returns a function that completes it and loads it into a new server.
func beginStalledSnapshot(f *Fixture) (load func() *Fixture) {
	files, c := vfs.NewMem(), f.Engine.Config()
	Check(f.T, vfs.MkdirAll(files, c.Dir))
	var save *snapshot.Save
	Check(f.T, f.Engine.Do(func() { save = snapshot.Begin(f.Engine.Keys, snapshot.Options{FS: files, Name: c.Path(c.DBFilename)}) }))
	return func() *Fixture {
		Check(f.T, f.Engine.Do(func() {
			for !save.Step() {
			}
		}))
		_, err := save.Wait()
		Check(f.T, err)
		loaded, err := TryStart(f.T, files, "--appendonly", "no")
		Check(f.T, err)
		return loaded
	}
}

func getInfoNumber(c *Client, field string) int {
	c.T.Helper()
	_, rest, _ := strings.Cut(Format(c.Do("INFO")), "\n"+field+":")
	text, _, _ := strings.Cut(rest, "\r")
	number, err := strconv.Atoi(text)
	Check(c.T, err)
	return number
}

// No background work runs inside a script, so only backpressure can free the values.
func TestReplacedValuesAreFreedByTheirProducer(t *testing.T) {
	const fill = `for i = 1, 3000 do
		local member = string.rep('m', 50) .. i
		redis.call('sadd', 'set', member); redis.call('zadd', 'zset', i, member); redis.call('hset', 'hash', member, i)
		redis.call('rpush', 'list', string.rep('e', 400)); redis.call('xadd', 'stream', '*', 'f', member)
	end`
	for name, body := range map[string]string{
		"SUNIONSTORE": `redis.call('sunionstore', 'tmp', 'set', 'set')`,
		"ZRANGESTORE": `redis.call('zrangestore', 'tmp', 'zset', 0, -1)`,
		"COPY":        `redis.call('copy', 'hash', 'tmp', 'replace')`,
		"UNLINK":      `redis.call('copy', 'stream', 'tmp'); redis.call('unlink', 'tmp')`,
		"SET":         `redis.call('copy', 'zset', 'tmp', 'replace'); redis.call('set', 'tmp', 1)`,
		"LTRIM":       `redis.call('copy', 'list', 'tmp', 'replace'); redis.call('ltrim', 'tmp', 0, 1)`,
		"RENAME":      `redis.call('copy', 'set', 'new'); redis.call('rename', 'new', 'tmp')`,
		"FLUSHDB":     `redis.call('copy', 'set', 'tmp', 'db', 1); redis.call('select', 1); redis.call('flushdb'); redis.call('select', 0)`,
	} {
		t.Run(name, func(t *testing.T) {
			f := Start(t)
			c := f.Connect()
			c.Expect("null", "EVAL", fill, "0")
			limit := 2*getAllocatedBytes(f) + megabyte
			script := `for i = 1, 60 do ` + body + ` end return tonumber(redis.call('info', 'memory'):match('allocator_allocated:(%d+)'))`
			if allocated := int(c.Do("EVAL", script, "0").Int); allocated == 0 || allocated > limit {
				t.Errorf("allocated = %d bytes at the end of the script, expected at most %d", allocated, limit)
			}
		})
	}
}

func TestReplayFreesReplacedValues(t *testing.T) {
	f := Start(t)
	f.Connect().Expect("null", "EVAL", `for i = 1, 5000 do redis.call('sadd', 'a', 'member' .. i) end`, "0")
	limit := 4*getAllocatedBytes(f) + megabyte
	entry := strings.Repeat("*3\r\n$11\r\nSUNIONSTORE\r\n$3\r\ntmp\r\n$1\r\na\r\n", 200)
	Check(t, f.Engine.Do(func() {
		if err := f.Engine.NewApplier().Entry([]byte(entry)); err != nil {
			t.Error(err)
		}
		if used := int(f.Engine.Memory.Used()); used > limit {
			t.Errorf("used = %d bytes after the entry, expected at most %d", used, limit)
		}
	}))
}

// Each script adds ARGV[2] elements of 1 kB to KEYS[1].
var appendScripts = map[string]string{
	"list":   `for i = 1, ARGV[2] do redis.call('rpush', KEYS[1], ARGV[1]) end`,
	"stream": `for i = 1, ARGV[2] do redis.call('xadd', KEYS[1], '*', 'f', ARGV[1]) end`,
}

func TestSnapshotDoesNotCauseEvictions(t *testing.T) {
	for kind, script := range appendScripts {
		t.Run(kind, func(t *testing.T) {
			f := Start(t, "--appendonly", "no", "--save", "", "--maxmemory", "24mb", "--maxmemory-policy", "allkeys-lru")
			c, keyNumber := f.Connect(), 0
			addKeys := func(count int) (minKeys int64, maxAllocated int) {
				minKeys = 1 << 30
				for range count {
					keyNumber++
					c.Expect("null", "EVAL", script, "1", fmt.Sprint("key", keyNumber), strings.Repeat("x", 1000), "250")
					minKeys, maxAllocated = min(minKeys, c.Do("DBSIZE").Int), max(maxAllocated, getAllocatedBytes(f))
				}
				return minKeys, maxAllocated
			}
			addKeys(110)
			steadyKeys, _ := addKeys(10)
			digest, load := getDigest(f), beginStalledSnapshot(f)
			minKeys, maxAllocated := addKeys(150)
			if minKeys < steadyKeys-2 {
				t.Errorf("the cache fell to %d keys during a snapshot, from %d", minKeys, steadyKeys)
			}
			if limit := (24 + 8 + 24/8 + 2) * megabyte; maxAllocated > limit {
				t.Errorf("allocated = %d bytes during a snapshot, expected at most %d", maxAllocated, limit)
			}
			if getDigest(load()) != digest {
				t.Error("the snapshot differs from the data at its start")
			}
			if retained := getInfoNumber(c, "mem_retained"); retained != 0 {
				t.Errorf("mem_retained = %d after the snapshot, expected 0", retained)
			}
		})
	}
}

func TestSnapshotDoesNotCauseOutOfMemoryErrors(t *testing.T) {
	for name, queue := range map[string]struct{ kind, rotate string }{
		"list, from the head": {"list", `redis.call('rpush', 'q', ARGV[1]); redis.call('lpop', 'q')`},
		"list, from the tail": {"list", `redis.call('lpush', 'q', ARGV[1]); redis.call('rpop', 'q')`},
		"stream":              {"stream", `redis.call('xadd', 'q', 'maxlen', 20000, '*', 'f', ARGV[1])`},
		"flush":               {"list", `if redis.call('rpush', 'q', ARGV[1]) > 20000 then redis.call('flushall') end`},
	} {
		t.Run(name, func(t *testing.T) {
			f := Start(t, "--appendonly", "no", "--save", "")
			c, element := f.Connect(), strings.Repeat("x", 1000)
			c.Expect("null", "EVAL", appendScripts[queue.kind], "1", "q", element, "20000")
			c.Expect("OK", "CONFIG", "SET", "maxmemory", strconv.Itoa(getInfoNumber(c, "used_memory")*10/9))
			digest, load := getDigest(f), beginStalledSnapshot(f)
			for range 150 {
				c.Expect("null", "EVAL", "#!lua\nfor i = 1, 100 do "+queue.rotate+" end", "0", element)
			}
			if getDigest(load()) != digest {
				t.Error("the snapshot differs from the data at its start")
			}
		})
	}
}

// watchEntries returns a function that gives the size of the largest journal entry from now on.
func watchEntries(f *Fixture) (getLargest func() int64) {
	var reader *journal.Reader
	Check(f.T, f.Engine.Do(func() {
		log := f.Engine.Effects.Log().(*journal.Journal)
		reader = log.NewReader(log.Next()-1, math.MaxInt64)
	}))
	f.T.Cleanup(reader.Close)
	largest := 0
	return func() int64 {
		for reader.HasNext() {
			entry, err := reader.Next(f.T.Context())
			Check(f.T, err)
			largest = max(largest, len(entry.Data))
		}
		return int64(largest)
	}
}

func expectSameDataAfterPowerCut(f *Fixture) {
	f.T.Helper()
	recovered, err := TryStart(f.T, f.Files.PowerCut(0))
	Check(f.T, err)
	if getDigest(recovered) != getDigest(f) {
		f.T.Error("the journal does not rebuild the data")
	}
}

func TestRepeatedWritesOfAScriptAreCoalesced(t *testing.T) {
	const script = `
	math.randomseed(ARGV[2])
	local random, call, pcall, value = math.random, redis.call, redis.pcall, ARGV[1]
	local function key() return 'k' .. random(12) end
	local function db() return random(4) - 1 end
	local writes = {
		function() pcall('set', key(), value, 'px', 1000 * random(100)) end,
		function() pcall('rpush', key(), random(100)) end,
		function() pcall('lmove', key(), key(), 'left', 'right') end,
		function() pcall('sadd', key(), random(100)) end,
		function() pcall('spop', key()) end,
		function() pcall('zincrby', key(), 0.1, random(5)) end,
		function() pcall('hsetex', key(), 'ex', random(100), 'fields', 1, random(5), 'v') end,
		function() local k = key(); pcall('xadd', k, '*', 'f', 1); pcall('xgroup', 'create', k, 'g', 0) end,
		function() pcall('xreadgroup', 'group', 'g', 'c', 'streams', key(), '>') end,
		function() pcall('del', key()) end,
		function() pcall('persist', key()) end,
		function() pcall('rename', key(), key()) end,
		function() pcall('move', key(), db()) end,
		function() pcall('copy', key(), key(), 'db', db(), 'replace') end,
		function() call('select', db()) end,
		function() if random(20) == 1 then call('swapdb', db(), db()) end end,
		function() if random(200) == 1 then call('flushdb') end end,
	}
	for i = 1, 3000 do
		call('set', 'temporary' .. i, value); call('del', 'temporary' .. i)
		writes[random(#writes)]()
	end`
	for seed := range 6 {
		f := Start(t)
		c, getLargest := f.Connect(), watchEntries(f)
		c.Expect("null", "EVAL", `for db = 0, 3 do redis.call('select', db); redis.call('mset', 'untouched' .. db, db, 'k1', db) end`, "0")
		c.Expect("null", "EVAL", script, "0", strings.Repeat("v", 8000), strconv.Itoa(seed))
		if getLargest() > 4*megabyte {
			t.Errorf("seed %d: the entry has %d bytes, for 24 MB of writes to a few keys", seed, getLargest())
		}
		expectSameDataAfterPowerCut(f)
	}
}

func TestCoalescingKeepsTheOtherEffectsOfATransaction(t *testing.T) {
	const overwrite = `for i = 1, 2000 do redis.call('set', KEYS[1], i .. ARGV[1]) end`
	f := Start(t)
	c, value := f.Connect(), strings.Repeat("v", 8000)
	c.Expect("OK", "MULTI")
	c.Do("EVAL", overwrite, "1", "a", value)
	c.Do("FUNCTION", "LOAD", "#!lua name=library\nredis.register_function('f', function() return 7 end)")
	c.Do("EVAL", overwrite, "1", "b", value)
	c.Expect("[null library null]", "EXEC")
	expectSameDataAfterPowerCut(f)
	recovered, err := TryStart(t, f.Files.PowerCut(0))
	Check(t, err)
	recovered.Connect().Expect("7", "FCALL", "f", "0")
}

// The payload of a value of over 4 MB is a segment of the entry, and the second coalescing releases the first's.
func TestCoalescingALargeValue(t *testing.T) {
	const rotate = `for i = 1, 2500 do redis.call('rpush', 'q', i .. ARGV[1]); redis.call('lpop', 'q') end`
	f := Start(t, "--rdbcompression", "no")
	c, element := f.Connect(), strings.Repeat("x", 10_000)
	c.Expect("null", "EVAL", appendScripts["list"], "1", "q", element, "500")
	getLargest := watchEntries(f)
	c.Expect("null", "EVAL", rotate, "0", element)
	if getLargest() > 20*megabyte {
		t.Errorf("an entry has %d bytes, expected the 25 MB of commands to be coalesced", getLargest())
	}
	expectSameDataAfterPowerCut(f)
}

func TestPipelinedScriptsDoNotShareOneLargeEntry(t *testing.T) {
	const scriptCount = 12
	f := Start(t)
	c, getLargest := f.Connect(), watchEntries(f)
	request := "EVAL \"local v = string.rep('v', 10000) for i = 1, 100 do redis.call('set', 'k', v) end\" 0\r\n"
	_, err := c.Conn.Write([]byte(strings.Repeat(request, scriptCount)))
	Check(t, err)
	for range scriptCount {
		reply, err := c.Replies.Read()
		Check(t, err)
		if !reply.Null {
			t.Fatalf("reply = %s, expected null", Format(reply))
		}
	}
	if getLargest() > 4*megabyte {
		t.Errorf("an entry has %d bytes, for scripts that write 1 MB each", getLargest())
	}
}

// Evicting the keys of one script takes longer than a command's time budget for eviction.
func TestEvictionKeepsPaceWithCommandsThatAddManyKeys(t *testing.T) {
	const script = `for i = 1, 5000 do redis.call('setrange', ARGV[1] .. ':' .. i, 100, 'x') end`
	f := Start(t, "--appendonly", "no", "--save", "", "--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru")
	c := f.Connect()
	for i := range 40 {
		c.Expect("null", "EVAL", script, "0", strconv.Itoa(i))
		if allocated, limit := getAllocatedBytes(f), 6*megabyte; allocated > limit {
			t.Fatalf("allocated = %d bytes after script %d, expected at most %d", allocated, i, limit)
		}
	}
}

func TestTooManyBroadcastChangesInvalidateEveryKey(t *testing.T) {
	const script = `for i = 1, ARGV[2] do redis.call('set', ARGV[1] .. i, 1); redis.call('del', ARGV[1] .. i) end`
	f := Start(t, "--appendonly", "no", "--save", "")
	writer, tracker := f.Connect(), f.Connect()
	tracker.Do("HELLO", "3")
	tracker.Expect("OK", "CLIENT", "TRACKING", "ON", "BCAST")
	for _, step := range []struct{ prefix, keyCount, expected string }{
		{strings.Repeat("k", 10_000), "2000", "null"},
		{"k", "2", "[k1 k2]"},
	} {
		writer.Expect("null", "EVAL", script, "0", step.prefix, step.keyCount)
		message, err := tracker.Replies.Read()
		Check(t, err)
		if keys := Format(message.Elems[1]); keys != step.expected {
			t.Errorf("invalidated %.60s after changes to %s keys, expected %s", keys, step.keyCount, step.expected)
		}
	}
}

func TestEffectsStayProportionalToALargeChangedKey(t *testing.T) {
	const rotate = `for i = 1, ARGV[2] do redis.call('rpush', 'q', ARGV[1]); redis.call('lpop', 'q') end`
	f := Start(t)
	c, element := f.Connect(), strings.Repeat("x", 1000)
	c.Expect("null", "EVAL", appendScripts["list"], "1", "q", element, "2500")
	limit, getLargest := 4*megabyte+3*c.Do("MEMORY", "USAGE", "q").Int, watchEntries(f)
	for _, count := range []string{"12000", "15000"} {
		c.Expect("null", "EVAL", rotate, "0", element, count)
	}
	if getLargest() > limit {
		t.Errorf("an entry has %d bytes, expected at most %d", getLargest(), limit)
	}
	expectSameDataAfterPowerCut(f)
}
