package differential

import (
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

func TestKeys(t *testing.T) {
	conformance.Random(t, conformance.Family{Events: true, Next: func(g *conformance.Gen) {
		k := keyGen{g}
		[]func(){k.create, k.create, k.inspect, k.expire, k.move, k.list, k.database}[g.IntN(7)]()
	}})
}

// growAnyCollection adds to a collection of some type: mostly a little, sometimes
// enough to make it a large one.
func growAnyCollection(g *conformance.Gen, key string) {
	maxCount := 3
	if g.OneIn(20) {
		maxCount = 700
	}
	numbers := g.Repeat(1, maxCount, func() any { return []any{g.IntN(5000), g.IntN(5000)} })
	switch g.IntN(5) {
	case 0, 1:
		g.Do(g.Pick("RPUSH", "SADD", "ZADD"), key, numbers)
	case 2:
		g.Do("HSET", key, "f", "v", numbers)
	case 3:
		g.Do("HPEXPIRE", key, g.TTL(time.Millisecond), "FIELDS", 1, "f")
	case 4:
		g.Do("XADD", key, "1-*", numbers)
	}
}

type keyGen struct{ *conformance.Gen }

func (g keyGen) keys() []any { return g.Repeat(1, 3, func() any { return g.Key() }) }

func (g keyGen) db() any {
	if g.OneIn(10) {
		return g.Integer(17)
	}
	return g.IntN(3)
}

func (g keyGen) create() {
	switch g.IntN(5) {
	case 0:
		g.Do(g.Pick("DEL", "UNLINK"), g.keys())
	case 1:
		g.Do("SET", g.Key(), g.Value(), g.Maybe(2, g.Expiry()))
	default:
		growAnyCollection(g.Gen, g.Key())
	}
}

func (g keyGen) inspect() {
	switch key := g.Key(); g.IntN(6) {
	case 0:
		g.Do(g.Pick("EXISTS", "TOUCH"), g.keys())
	case 1:
		g.Do("TYPE", key)
	case 2:
		g.Do(g.Pick("TTL", "EXPIRETIME"), key).WithClockTolerance(time.Second)
	case 3:
		g.Do(g.Pick("PTTL", "PEXPIRETIME"), key).WithClockTolerance(time.Millisecond)
	case 4:
		g.Do("OBJECT", g.Pick("ENCODING", "REFCOUNT", "IDLETIME", "FREQ"), key).WithViews(conformance.Type)
	case 5:
		g.Do("RANDOMKEY").WithViews(conformance.Type)
	}
}

func (g keyGen) expire() {
	conditions := g.Repeat(0, 2, func() any { return g.PickAny("NX", "XX", "gt", "LT", nil, g.Maybe(10, "what")) })
	switch key := g.Key(); g.IntN(6) {
	case 0:
		g.Do("EXPIRE", key, g.TTL(time.Second), conditions)
	case 1:
		g.Do("PEXPIRE", key, g.TTL(time.Millisecond), conditions)
	case 2:
		g.Do("EXPIREAT", key, g.ExpireAt(time.Second), conditions)
	case 3:
		g.Do("PEXPIREAT", key, g.ExpireAt(time.Millisecond), conditions)
	case 4:
		g.Do("PERSIST", key)
	case 5:
		g.Do(g.Pick("EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT"), key,
			g.Pick("0", "-1", "x", "9223372036854775807", "-9223372036854775808", "-9223372036854775"), conditions)
	}
}

func (g keyGen) move() {
	switch g.IntN(3) {
	case 0:
		g.Do(g.Pick("RENAME", "RENAMENX"), g.Key(), g.Key())
	case 1:
		g.Do("MOVE", g.Key(), g.db())
	case 2:
		g.Do("COPY", g.Key(), g.Key(), g.Shuffled(g.Maybe(2, "DB", g.db()), g.Maybe(2, "REPLACE"), g.Maybe(30, "DB")))
	}
}

func (g keyGen) list() {
	pattern := g.Pick("*", "k?", "k[0-3]", "k[^1]", "*1", "", `\k1`, "k[", "**", "k1")
	if g.OneIn(2) {
		g.Do("KEYS", pattern).WithViews(conformance.Unordered)
		return
	}
	g.Do("SCAN", 0, g.Shuffled([]any{"COUNT", g.PickAny(1000, 1000, 1000, 0, "x")}, g.Maybe(2, "MATCH", pattern),
		g.Maybe(3, "TYPE", g.Pick("string", "LIST", "hash", "set", "zset", "stream", "what")),
	), g.Maybe(30, g.Pick("MATCH", "NOVALUES"))).WithViews(conformance.Unordered)
}

func (g keyGen) database() {
	switch g.IntN(40) {
	case 0:
		g.Do(g.Pick("FLUSHDB", "FLUSHDB", "FLUSHALL"), g.Repeat(0, 2, func() any { return g.Pick("ASYNC", "sync", "what") }))
	case 1, 2, 3, 4:
		g.Do("SWAPDB", g.db(), g.db())
	case 5, 6, 7, 8, 9, 10:
		g.Do("SELECT", g.db())
	default:
		g.Do("DBSIZE")
	}
}
