package differential

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

// hashGen draws from so few fields that, with low thresholds, hashes keep changing encoding.
type hashGen struct{ *conformance.Gen }

func (g hashGen) field() any {
	if g.OneIn(100) {
		return g.Value()
	}
	return "f" + strconv.Itoa(g.IntN(16))
}

func (g hashGen) pair() any {
	switch g.IntN(40) {
	case 0:
		return []any{g.field(), g.Value()}
	case 1:
		return []any{g.field(), strings.Repeat("x", 31+g.IntN(3))}
	}
	return []any{g.field(), g.Integer(100)}
}

// fields returns FIELDS and its arguments, occasionally with a wrong count.
func (g hashGen) fields(each func() any) []any {
	list := g.Repeat(1, 4, each)
	if g.OneIn(40) {
		return []any{"FIELDS", g.Integer(5), list}
	}
	return []any{"FIELDS", len(list), list}
}

func TestHashes(t *testing.T) {
	conformance.Random(t, conformance.Family{
		Events: true,
		Setup:  [][]string{{"CONFIG", "SET", "hash-max-listpack-entries", "12", "hash-max-listpack-value", "32"}},
		Next: func(gen *conformance.Gen) {
			g := hashGen{gen}
			[]func(key string){g.change, g.expire, g.read}[g.IntN(3)](g.Key())
		},
	})
}

func (g hashGen) change(key string) {
	switch g.IntN(14) {
	case 0, 1:
		g.Do("HDEL", key, g.Repeat(1, 6, g.field))
	case 2:
		g.Do("HGETDEL", key, g.fields(g.field))
	case 3:
		g.Do("HSETNX", key, g.pair())
	case 4:
		g.Do("HINCRBY", key, g.field(), g.Integer(100))
	case 5:
		g.Do("HINCRBYFLOAT", key, g.field(), g.PickAny(g.Integer(9), "0.1", "-2.5e3", "inf", "1e30"))
	case 6:
		g.Do(g.PickAny([]any{"DEL", key}, []any{"COPY", g.Key(), key, "REPLACE"}, []any{"SET", key, "x", "NX"}))
	case 7:
		// Redis also changes the encoding for some commands that change nothing.
		g.Do("DEL", key)
		for range g.IntN(4) {
			g.Do("HSET", key, g.Repeat(1, 13, g.pair))
			g.Do("OBJECT", "ENCODING", key)
		}
	default:
		g.Do(g.Pick("HSET", "HSET", "HMSET"), key, g.Repeat(1, 4, g.pair), g.Maybe(50, "odd"))
	}
}

func (g hashGen) expire(key string) {
	condition := func(n int) any { return g.Maybe(n, g.Pick("NX", "XX", "GT", "LT")) }
	switch g.IntN(8) {
	case 0:
		g.Do("HEXPIREAT", key, g.ExpireAt(time.Second), g.Shuffled(condition(2), condition(20), g.fields(g.field)))
	case 1:
		g.Do("HPEXPIREAT", key, g.ExpireAt(time.Millisecond), condition(2), g.fields(g.field))
	case 2:
		g.Do("HEXPIRE", key, g.TTL(time.Second), condition(2), g.fields(g.field))
	case 3:
		g.Do("HPEXPIRE", key, g.PickAny(g.TTL(time.Millisecond), 0, -1), condition(2), g.fields(g.field))
	case 4:
		g.Do("HPERSIST", key, g.fields(g.field))
	case 5:
		g.Do("HGETEX", key, g.Shuffled(g.PickAny(nil, "PERSIST", g.Expiry()), g.Maybe(30, g.Expiry()), g.fields(g.field)))
	default:
		g.Do("HSETEX", key, g.Shuffled(g.PickAny(nil, "KEEPTTL", g.Expiry()), g.Maybe(2, g.Pick("FNX", "FXX")), g.fields(g.pair)))
	}
}

func (g hashGen) read(key string) {
	switch g.IntN(8) {
	case 0:
		g.Do(g.Pick("HGET", "HEXISTS", "HSTRLEN"), key, g.field())
	case 1:
		g.Do("HMGET", key, g.Repeat(1, 5, g.field))
	case 2:
		g.Do(g.Pick("HKEYS", "HVALS", "HLEN"), key).WithViews(conformance.Unordered)
	case 3:
		g.Do("HGETALL", key).WithViews(conformance.UnorderedPairs)
	case 4:
		g.Do("HRANDFIELD", key, g.Maybe(2, g.IntN(30)-10, g.Maybe(2, "WITHVALUES"))).WithViews(conformance.Shape)
	case 5:
		g.Do("HSCAN", key, 0, "COUNT", 10000, g.Maybe(2, "MATCH", "f1*"), g.Maybe(2, "NOVALUES")).WithViews(conformance.Unordered)
	case 6:
		g.Do(g.Pick("HTTL", "HEXPIRETIME"), key, g.fields(g.field)).WithClockTolerance(time.Second)
	default:
		g.Do(g.Pick("HPTTL", "HPEXPIRETIME"), key, g.fields(g.field)).WithClockTolerance(time.Millisecond)
	}
}
