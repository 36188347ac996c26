package differential

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

// setGen draws from so few members that, with low thresholds, sets keep changing encoding.
type setGen struct{ *conformance.Gen }

func (g setGen) member() any {
	switch g.IntN(30) {
	case 0:
		return g.Value()
	case 1:
		return g.Integer(5)
	case 2:
		return strings.Repeat("x", 15+g.IntN(3))
	case 3, 4:
		return "m" + strconv.Itoa(g.IntN(10))
	}
	return g.IntN(30) - 5
}

func (g setGen) keys() []any { return g.Repeat(1, 4, func() any { return g.Key() }) }

func TestSets(t *testing.T) {
	conformance.Random(t, conformance.Family{
		Events: true,
		Setup: [][]string{{"CONFIG", "SET", "set-max-intset-entries", "14", "set-max-listpack-entries", "9",
			"set-max-listpack-value", "16"}},
		Next: func(gen *conformance.Gen) {
			if g := (setGen{gen}); g.OneIn(2) {
				g.change()
			} else {
				g.read()
			}
		},
	})
}

func (g setGen) change() {
	switch key := g.Key(); g.IntN(16) {
	case 0, 1, 2:
		g.Do("SREM", key, g.Repeat(1, 6, g.member))
	case 3:
		g.Do("SMOVE", key, g.Key(), g.member())
	case 4:
		g.Do(g.Pick("SINTERSTORE", "SUNIONSTORE", "SDIFFSTORE"), key, g.keys())
	case 5:
		g.Do("SPOP", key, g.Maybe(2, g.PickAny(0, -1, "x", 1000))).WithViews(conformance.Shape)
		if g.Compared {
			g.Do("DEL", key)
		} else {
			g.Do("SPOP", g.Key(), 3)
		}
	case 6:
		g.Do(g.PickAny([]any{"DEL", key}, []any{"COPY", g.Key(), key, "REPLACE"}, []any{"SET", key, "x", "NX"}))
	case 7:
		// A set built by SADD alone has the same encoding in both servers.
		g.Do("DEL", key)
		for range g.IntN(4) {
			g.Do("SADD", key, g.Repeat(1, 16, g.member))
			g.Do("OBJECT", "ENCODING", key)
		}
	default:
		g.Do("SADD", key, g.Repeat(1, 4, g.member))
	}
}

func (g setGen) read() {
	switch key := g.Key(); g.IntN(8) {
	case 0:
		g.Do(g.Pick("SMEMBERS", "SCARD"), key).WithViews(conformance.Unordered)
	case 1:
		g.Do("SISMEMBER", key, g.member())
	case 2:
		g.Do("SMISMEMBER", key, g.Repeat(1, 5, g.member))
	case 3:
		g.Do("SRANDMEMBER", key, g.Maybe(2, g.IntN(40)-10)).WithViews(conformance.Shape)
	case 4:
		g.Do("SSCAN", key, 0, "COUNT", 10000, g.Maybe(2, "MATCH", g.Pick("*", "1*", "m?", ""))).WithViews(conformance.Unordered)
	case 5:
		keys := g.keys()
		g.Do("SINTERCARD", len(keys)+g.IntN(11)/10, keys, g.Maybe(2, "LIMIT", g.Integer(4)))
	default:
		g.Do(g.Pick("SINTER", "SUNION", "SDIFF"), g.keys()).WithViews(conformance.Unordered)
	}
}
