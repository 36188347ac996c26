package differential

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

type zsetGen struct{ *conformance.Gen }

func (g zsetGen) member() string {
	if g.OneIn(40) {
		return g.Value()
	}
	return fmt.Sprint("m", g.IntN(1+g.IntN(600)))
}

func (g zsetGen) members(maxCount int) []any {
	return g.Repeat(1, maxCount, func() any { return g.member() })
}

func (g zsetGen) score() string {
	switch g.IntN(40) {
	case 0:
		return g.Pick("inf", "-inf", "+inf", "0", "-0", "1e308", "-1e308", "5e-324", "0x10", "9007199254740993")
	case 1, 2, 3, 4, 5, 6:
		return fmt.Sprint(g.NormFloat64() * 10)
	}
	return fmt.Sprint(g.IntN(41) - 20)
}

// maybeInvalidScore returns a score that is occasionally malformed.
func (g zsetGen) maybeInvalidScore() string {
	if g.OneIn(20) {
		return g.Pick("", " 1", "1 ", "nan", "1e999", "1e-999", "x", "1_0", "infinity", ".5", "1e", "nx", " ", "+-1")
	}
	return g.score()
}

// batchSize is mostly small, and sometimes enough to change the encoding.
func (g zsetGen) batchSize() int {
	if g.OneIn(12) {
		return 128
	}
	return 4
}

// Lexical ranges are defined only where all scores are equal, so they have keys
// of their own.
func (g zsetGen) lexKey() string { return g.Pick("lex0", "lex1") }

func (g zsetGen) rangeBounds(axis string) []any {
	return g.Repeat(2, 2, func() any {
		switch {
		case axis == "BYSCORE":
			return g.Pick("", "", "(") + g.maybeInvalidScore()
		case axis == "BYLEX" && g.OneIn(4):
			return g.Pick("-", "+", "-", "+", "[", "(", "", "m", "+x")
		case axis == "BYLEX":
			return g.Pick("[", "(") + g.member()
		}
		return g.Integer(1 + g.IntN(200))
	})
}

func (g zsetGen) rangeCommand() {
	axis, key, scores := g.Pick("BYRANK", "BYSCORE", "BYLEX"), g.Key(), g.Maybe(2, "WITHSCORES")
	limit, option := g.Maybe(2, "LIMIT", g.Integer(10), g.Integer(30)), []any{axis}
	if axis == "BYLEX" {
		key, scores = g.lexKey(), g.Maybe(20, "WITHSCORES")
	} else if axis == "BYRANK" {
		limit, option = g.Maybe(10, limit), nil
	}
	switch rangeBounds := g.rangeBounds(axis); g.IntN(9) {
	case 0, 1, 2:
		g.Do("ZRANGE", key, rangeBounds, g.Shuffled(option, g.Maybe(2, "REV"), limit, scores))
	case 3, 4:
		g.Do(g.Pick("ZRANGE", "ZREVRANGE")+strings.TrimSuffix(axis, "BYRANK"), key, rangeBounds, g.Shuffled(limit, scores))
	case 5:
		g.Do("ZRANGESTORE", g.Key(), key, rangeBounds, g.Shuffled(option, g.Maybe(2, "REV"), limit))
	case 6:
		g.Do("ZREMRANGE"+axis, key, rangeBounds)
	default:
		g.Do("ZCOUNT", g.Key(), g.rangeBounds("BYSCORE"))
		g.Do("ZLEXCOUNT", g.lexKey(), g.rangeBounds("BYLEX"))
	}
}

func (g zsetGen) setOperation() {
	keys := g.Repeat(1, 4, func() any { return g.PickAny(g.Key(), g.Key(), g.Key(), g.lexKey(), "plain") })
	name, counted := g.Pick("ZUNION", "ZUNION", "ZINTER", "ZDIFF"), []any{len(keys), keys}
	if g.OneIn(30) {
		counted[0] = g.Integer(5)
	}
	options := g.Shuffled(g.Maybe(2, "WEIGHTS", g.Repeat(len(keys), len(keys), func() any { return g.maybeInvalidScore() })),
		g.Maybe(2, "AGGREGATE", g.Pick("SUM", "min", "MAX", "COUNT", "COUNT", "mean")))
	if name == "ZDIFF" {
		options = g.Maybe(10, options)
	}
	switch g.IntN(5) {
	case 0, 1:
		g.Do(name, counted, options, g.Maybe(2, "WITHSCORES"))
	case 2:
		g.Do("ZINTERCARD", counted, g.Maybe(2, "LIMIT", g.Integer(10)))
	default:
		g.Do(name+"STORE", g.Key(), counted, options)
	}
}

func (g zsetGen) popCommand() {
	keys := g.Repeat(1, 3, func() any { return g.Key() })
	several := []any{len(keys), keys, g.Pick("MIN", "max", "MIN", "max", "LEFT"), g.Maybe(2, "COUNT", g.Integer(8))}
	switch g.IntN(3) {
	case 0:
		g.Do(g.Pick("ZPOPMIN", "ZPOPMAX"), g.Key(), g.Maybe(2, g.Integer(8)))
	case 1:
		g.Do("ZMPOP", several)
	default:
		g.Do("MULTI")
		g.Do(g.Pick("BZPOPMIN", "BZPOPMAX"), keys, g.Pick("0", "0.5", "-1"))
		g.Do("BZMPOP", g.Pick("0", "1", "x"), several)
		g.Do("EXEC")
	}
}

func (g zsetGen) miscCommand() {
	switch g.IntN(12) {
	case 0:
		g.Do("SET", g.Key(), "text")
	case 1, 2, 3:
		g.Do("DEL", g.Key(), g.Maybe(8, g.lexKey(), "plain"))
	case 4:
		g.Do("COPY", g.Key(), g.Key(), "REPLACE")
	case 5:
		g.Do("SADD", "plain", g.members(g.batchSize()))
	case 6:
		g.Do("ZSCAN", g.Key(), 0, "COUNT", 100000, g.Maybe(2, "MATCH", "m1*")).WithViews(conformance.UnorderedPairs)
	case 7:
		g.Do("ZRANDMEMBER", g.Key(), g.Maybe(2, g.IntN(21)-10, g.Maybe(2, "WITHSCORES"))).WithViews(conformance.Shape)
	default:
		g.Do("OBJECT", "ENCODING", g.Key())
	}
}

func TestSortedSets(t *testing.T) {
	conformance.Random(t, conformance.Family{Events: true, Next: func(gen *conformance.Gen) {
		switch g := (zsetGen{gen}); g.IntN(20) {
		case 0, 1, 2, 3:
			g.Do("ZADD", g.Key(), g.Repeat(1, g.batchSize(), func() any { return []any{g.score(), g.member()} }))
		case 4, 5:
			g.Do("ZADD", g.Key(), g.Repeat(0, 3, func() any { return g.Pick("NX", "xx", "GT", "LT", "CH", "INCR") }),
				g.Repeat(1, 2, func() any { return []any{g.maybeInvalidScore(), g.member()} }))
		case 6:
			g.Do("ZADD", g.lexKey(), g.Repeat(1, g.batchSize(), func() any { return []any{7, g.member()} }))
		case 7:
			g.Do("ZINCRBY", g.Key(), g.maybeInvalidScore(), g.member())
		case 8:
			g.Do("ZREM", g.Key(), g.members(g.batchSize()))
		case 9:
			g.Do("ZSCORE", g.Key(), g.member())
			g.Do("ZMSCORE", g.Key(), g.members(4))
			g.Do("ZCARD", g.Key())
		case 10:
			g.Do(g.Pick("ZRANK", "ZREVRANK"), g.Key(), g.member(), g.Maybe(2, "WITHSCORE"))
		case 11, 12, 13, 14:
			g.rangeCommand()
		case 15, 16:
			g.setOperation()
		case 17:
			g.popCommand()
		default:
			g.miscCommand()
		}
	}})
}
