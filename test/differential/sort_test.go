package differential

import (
	"fmt"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

// TestSort leaves events out, as its key misses come in the order of a set.
func TestSort(t *testing.T) {
	conformance.Random(t, conformance.Family{
		Setup: [][]string{{"CONFIG", "SET", "set-max-intset-entries", "8", "set-max-listpack-entries", "6",
			"zset-max-listpack-entries", "6", "list-max-listpack-size", "4"}},
		Next: func(g *conformance.Gen) {
			element := func() any { return g.PickAny(g.IntN(12), g.IntN(12), g.Maybe(30, "word"), "2.0", "-1e1") }
			weight := g.PickAny(g.IntN(5), g.IntN(5), g.IntN(5), g.Integer(5))
			switch key := g.Key(); g.IntN(14) {
			case 0:
				g.Do("DEL", key, fmt.Sprint("w", g.IntN(12)), fmt.Sprint("h", g.IntN(12)))
			case 1, 2:
				g.Do(g.Pick("RPUSH", "SADD"), key, g.Repeat(1, 8, element))
			case 3:
				g.Do("ZADD", key, g.Repeat(1, 5, func() any { return []any{g.IntN(9), g.IntN(12)} }))
			case 4:
				g.Do("SET", fmt.Sprint("w", g.IntN(12)), weight)
			case 5:
				g.Do("HSET", fmt.Sprint("h", g.IntN(12)), "f", weight)
			case 6:
				// Without sorting, and among ties with ALPHA, a set's order is the server's own.
				g.Do("SORT", key, "BY", g.Pick("nosort", "w*"), "ALPHA", g.Maybe(2, "DESC")).WithViews(conformance.Unordered)
			case 7:
				g.Do("SORT", key, "BY", "nosort", sortOptions(g), "STORE", "out")
				g.Do("LRANGE", "out", 0, -1)
			default:
				order := g.PickAny(nil, "ALPHA", []any{"BY", g.Pick("w*", "h*->f", "h*")})
				g.Do(g.Pick("SORT", "SORT", "SORT_RO"), key, order, sortOptions(g), g.Maybe(8, "STORE", g.Key()))
			}
		},
	})
}

func sortOptions(g *conformance.Gen) []any {
	return g.Shuffled(g.Maybe(2, g.Pick("ASC", "DESC")), g.Maybe(2, "LIMIT", g.Integer(4), g.Integer(9)),
		g.Maybe(3, "GET", g.Pick("#", "w*", "h*->f", "x")), g.Maybe(9, "GET", "#"))
}
