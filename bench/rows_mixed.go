//go:build linux

package main

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strconv"

	"github.com/redstart-db/redstart/bench/load"
)

// cacheBytes is the memory of the cache load, which holds about half of what its recording writes.
const cacheBytes = 32 << 20

const claimScript = `if redis.call('sismember', KEYS[2], ARGV[1]) == 1 then return 0 end
if tonumber(redis.call('get', KEYS[1])) < 1 then return -1 end
redis.call('sadd', KEYS[2], ARGV[1])
return redis.call('decr', KEYS[1])`

// A mixedLoad is the traffic of one kind of application.
type mixedLoad struct {
	name     string
	settings []string
	data     []fill
	speed
}

func cacheLoad() mixedLoad {
	const warm = 100_000
	popular := key(load.Zipf(10*million, 1.01))
	store := func(key load.Arg) load.Request { return load.Command("SET", key, load.Value(400), "EX", "600") }
	get := load.Command("GET", popular)
	return mixedLoad{
		name: "cache", settings: []string{"--maxmemory", strconv.Itoa(cacheBytes), "--maxmemory-policy", "allkeys-lru"},
		data:  []fill{{2 * warm, store(popular)}, {warm, store(key(load.Uniform(10 * million)))}},
		speed: speed{mix: []load.Request{get, get, get, store(popular)}, misses: true},
	}
}

func sessionLoad() mixedLoad {
	const sessions = 200_000
	login := func(key load.Arg) load.Request {
		return load.Command("HSET", key, "user", anyScore, "token", value, "agent", load.Value(60), "cart", load.Value(40), "seen", anyScore)
	}
	randomSession, each := key(load.Uniform(sessions)), key(load.InOrder)
	read, extend := load.Command("HGETALL", randomSession), load.Command("EXPIRE", randomSession, "1800")
	return mixedLoad{
		name: "sessions", data: []fill{{sessions, login(each)}, {sessions, load.Command("EXPIRE", each, "1800")}},
		speed: speed{mix: []load.Request{
			read, extend, load.Command("HGET", randomSession, "user"), load.Command("HSET", randomSession, "seen", anyScore), read, extend, read, login(randomSession),
		}},
	}
}

func leaderboardLoad() mixedLoad {
	const players = 500_000
	player := member(load.Uniform(players))
	score, rank := load.Command("ZINCRBY", "board", load.Number(load.Uniform(1000)), player), load.Command("ZREVRANK", "board", player)
	return mixedLoad{
		name: "leaderboard", data: []fill{{players, load.Command("ZADD", "board", load.Number(load.Uniform(million)), newMember)}},
		speed: speed{mix: []load.Request{
			score, rank, score, load.Command("ZSCORE", "board", player), score, rank, score,
			load.Command("ZRANGE", "board", "0", "9", "REV", "WITHSCORES"),
		}},
	}
}

func queueLoad() mixedLoad {
	push := func(list string) load.Request { return load.Command("LPUSH", list, load.Value(200)) }
	return mixedLoad{
		name: "queue", data: []fill{{100_000, push("waiting")}, {1000, push("active")}},
		speed: speed{mix: []load.Request{
			push("waiting"), load.Command("BLMOVE", "waiting", "active", "RIGHT", "LEFT", "1"),
			load.Command("RPOP", "active"), load.Command("HINCRBY", "counts", "done", "1"),
		}},
	}
}

func saleLoad() mixedLoad {
	const buyers = 200_000
	buyer, readStock := member(load.Uniform(buyers)), load.Command("GET", "stock")
	return mixedLoad{
		name: "sale", data: []fill{
			{1, load.Command("SCRIPT", "LOAD", claimScript)}, {1, load.Command("SET", "stock", "1000000000")},
			{buyers / 2, load.Command("SADD", "buyers", member(load.Scattered(buyers)))},
		},
		// Orders are cancelled as often as they are tried, so about half of the tries are new buyers'.
		speed: speed{mix: []load.Request{
			readStock, load.Command("EVALSHA", fmt.Sprintf("%x", sha1.Sum([]byte(claimScript))), "2", "stock", "buyers", buyer),
			readStock, load.Command("SREM", "buyers", buyer),
		}},
	}
}

func init() {
	var rows []row
	for _, m := range []mixedLoad{cacheLoad(), sessionLoad(), leaderboardLoad(), queueLoad(), saleLoad()} {
		volatile := row{name: m.name, sharedSetup: m.name, settings: m.settings, data: m.data, workload: m.speed, memcached: m.name == "cache"}
		m.pipeline, m.byThroughput = 16, true
		durable := row{
			name: m.name + "/durable", sharedSetup: m.name + "/durable", settings: slices.Concat(m.settings, journalArgs("always")),
			data: m.data, workload: m.speed,
		}
		lock := func(r row) row {
			r.name, r.workload = r.name+"/lock", lockTime{m.speed}
			return r
		}
		rows = slices.Concat(rows, atPipelines(volatile, 1, 16), []row{lock(volatile)}, atPipelines(durable, 16), []row{lock(durable)})
	}
	singleCommand := func(name string, request load.Request) row {
		return row{name: name + "/lock", sharedSetup: "lock", data: millionKeys, workload: lockTime{speed{request: request, pipeline: 16}}}
	}
	register(group{
		name: "mixed",
		description: "50 connections. cache: three GETs to a SET with a TTL, Zipf 1.01 over 10M keys of 400 bytes, in 32 MB. " +
			"sessions: reads, writes and new TTLs on 200,000 hashes. leaderboard: scores, ranks and the top ten of 500,000. " +
			"queue: 200-byte jobs pushed, moved, popped and counted. sale: a script claims from one key of stock, which others read. " +
			"durable: `appendfsync always`, Redstart's default, on all. lock: the time under the engine's lock at pipeline 16.",
		rows: append(rows, singleCommand("get", getAny), singleCommand("set", setAny)),
	})
}
