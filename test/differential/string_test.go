package differential

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

func TestStrings(t *testing.T) {
	conformance.Random(t, conformance.Family{Events: true, Next: func(g *conformance.Gen) {
		s := stringGen{g}
		[]func(){s.set, s.set, s.get, s.edit, s.multi, s.count, s.increx, s.lcs}[g.IntN(8)]()
	}})
}

type stringGen struct{ *conformance.Gen }

func (g stringGen) condition() any {
	value := g.Pick("v0", "v1", "v2", "1", "")
	if g.OneIn(2) {
		return []any{g.Pick("IFEQ", "ifne"), value}
	}
	digest := fmt.Sprintf("%016x", xxh3.HashString(value))
	return []any{g.Pick("IFDEQ", "IFDNE"), g.Pick(digest, digest, strings.ToUpper(digest), "not hexadecimal!")}
}

func (g stringGen) expiry() any {
	if g.OneIn(10) {
		return []any{g.Pick("EX", "PX", "EXAT", "PXAT"), g.Pick("0", "-1", "x", "1.5", "-9223372036854775808")}
	}
	return g.Expiry()
}

// options returns a few of the options of SET and its relatives, in any mix.
func (g stringGen) options(maxCount int, likely ...any) []any {
	return g.Repeat(0, maxCount, func() any {
		if g.OneIn(12) {
			return g.PickAny("NX", "XX", "GET", "KEEPTTL", "PERSIST", "ENX", "what", g.condition(), []any{"PX", g.TTL(time.Millisecond)})
		}
		return g.PickAny(likely...)
	})
}

func (g stringGen) set() {
	switch key := g.Key(); g.IntN(12) {
	case 0:
		g.Do("SETNX", key, g.Value())
	case 1:
		g.Do("SETEX", key, g.PickAny(g.TTL(time.Second), g.TTL(time.Second), 0, "x"), g.Value())
	case 2:
		g.Do("PSETEX", key, g.PickAny(g.TTL(time.Millisecond), g.TTL(time.Millisecond), -1), g.Value())
	case 3:
		g.Do("GETSET", key, g.Value())
	case 4:
		g.Do("DELEX", key, g.PickAny(nil, g.condition(), g.condition(), g.Maybe(4, "IFDEQ", "short")), g.Maybe(20, "NX"))
	case 5:
		g.Do("DEL", key)
		growAnyCollection(g.Gen, key)
	default:
		g.Do("SET", key, g.Value(), g.options(3, "NX", "xx", "GET", "KEEPTTL", g.expiry(), g.expiry(), g.condition()))
	}
}

func (g stringGen) get() {
	switch key := g.Key(); g.IntN(5) {
	case 0:
		g.Do(g.Pick("GET", "GETDEL", "STRLEN", "DIGEST"), key)
	case 1:
		g.Do("GETEX", key, g.options(2, "PERSIST", g.expiry(), g.expiry()))
	case 2:
		g.Do(g.Pick("GETRANGE", "SUBSTR"), key, g.Integer(8), g.Integer(8))
	case 3:
		g.Do("PTTL", key).WithClockTolerance(time.Millisecond)
	case 4:
		g.Do("GET", key)
	}
}

func (g stringGen) edit() {
	if g.OneIn(2) {
		g.Do("APPEND", g.Key(), g.Value())
		return
	}
	g.Do("SETRANGE", g.Key(), g.PickAny(g.Integer(5), g.IntN(1<<g.IntN(15))), g.Value())
}

func (g stringGen) multi() {
	pairs := g.Repeat(1, 3, func() any { return []any{g.Key(), g.Value()} })
	switch g.IntN(3) {
	case 0:
		g.Do("MGET", g.Repeat(1, 4, func() any { return g.Key() }))
	case 1:
		g.Do(g.Pick("MSET", "MSETNX"), pairs, g.Maybe(20, g.Key()))
	case 2:
		expiry := g.expiry()
		if g.Compared { // each server deletes already expired keys at a different time
			expiry = g.PickAny([]any{"EX", g.TTL(time.Second)}, []any{"PXAT", g.Pick("7258118400000", "0", "x")})
		}
		var options any = g.options(3, "NX", "XX", "KEEPTTL", expiry, expiry)
		if conformance.HasReplicas() { // Redis propagates a repeated EX as a syntax error.
			options = []any{g.options(1, "NX", "XX", "KEEPTTL"), g.options(1, expiry)}
		}
		g.Do("MSETEX", g.PickAny(len(pairs), len(pairs), len(pairs), g.Integer(3)), pairs, options)
	}
}

func (g stringGen) float() string {
	switch g.IntN(8) {
	case 0:
		return g.Pick("inf", "-inf", "nan", "1e4932", "-1e4932", "1e-4940", "0x1.8p3", "1e", ".5", "5.", "-0", "1e5000")
	case 1:
		return g.Integer(100)
	case 2:
		return fmt.Sprintf("%de%d", g.Int64()-g.Int64(), g.IntN(60)-45)
	}
	return fmt.Sprintf("%.*f", g.IntN(20), g.NormFloat64()*100)
}

func (g stringGen) count() {
	key := g.Key()
	if g.OneIn(2) {
		g.Do("SET", key, g.PickAny(g.Integer(100), g.float()), "KEEPTTL")
	}
	switch g.IntN(3) {
	case 0:
		g.Do(g.Pick("INCR", "DECR"), key)
	case 1:
		g.Do(g.Pick("INCRBY", "DECRBY"), key, g.Integer(100))
	case 2:
		g.Do("INCRBYFLOAT", key, g.float())
	}
}

func (g stringGen) increx() {
	key, by, number := g.Key(), "BYINT", func() string { return g.Integer(20) }
	if g.OneIn(2) {
		by, number = "BYFLOAT", g.float
	}
	if g.OneIn(2) {
		g.Do("SET", key, number(), "KEEPTTL")
	}
	g.Do("INCREX", key, g.Shuffled(
		g.PickAny(nil, []any{by, number()}, []any{by, number()}),
		g.Maybe(3, "SATURATE"), g.Maybe(3, "LBOUND", number()), g.Maybe(3, "UBOUND", number()),
		g.Maybe(2, g.expiry(), g.Maybe(3, "ENX")), g.Maybe(8, "PERSIST"),
		g.Maybe(15, g.PickAny("ENX", "SATURATE", "NX", g.expiry(), []any{g.Pick("BYINT", "BYFLOAT", "LBOUND"), number()})),
	))
}

func (g stringGen) lcs() {
	a, b := g.Key(), g.Key()
	for _, key := range []string{a, b} {
		text := make([]byte, g.IntN(1<<g.IntN(9)))
		if !g.OneIn(5) {
			for i := range text {
				text[i] = "abc"[g.IntN(3)]
			}
			g.Do("SET", key, string(text))
		}
	}
	g.Do("LCS", a, b, g.Shuffled(g.Maybe(5, "LEN"), g.Maybe(2, "IDX"), g.Maybe(2, "WITHMATCHLEN"),
		g.Maybe(3, "MINMATCHLEN", g.Integer(4)), g.Maybe(30, "MINMATCHLEN")))
}
