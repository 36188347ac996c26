package differential

import (
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

func TestBloomFilters(t *testing.T) {
	conformance.Random(t, conformance.Family{NeedsModule: true, Events: true, Next: func(g *conformance.Gen) {
		item := func() any { return g.PickAny(g.Value(), g.IntN(500)) }
		errorRate := g.Pick("0.5", "0.1", "0.03", "0.01", "0.001", "1e-7", "0", "x")
		capacity, expansion := g.PickAny(1, 3, 20, g.IntN(200), 30_000), g.IntN(6)-1
		switch n := g.IntN(100); {
		case n < 20:
			g.Do(g.Pick("BF.ADD", "BF.EXISTS"), g.Key(), item())
		case n < 50:
			g.Do(g.Pick("BF.MADD", "BF.MEXISTS"), g.Key(), g.Repeat(1, 12, item))
		case n < 60:
			g.Do("BF.INSERT", g.Key(), g.Maybe(2, "CAPACITY", capacity), g.Maybe(2, "ERROR", errorRate),
				g.Maybe(2, "EXPANSION", expansion), g.Maybe(6, "NOCREATE"), g.Maybe(6, "NONSCALING"), "ITEMS", g.Repeat(0, 8, item))
		case n < 68:
			g.Do("BF.RESERVE", g.Key(), errorRate, capacity, g.Maybe(2, "EXPANSION", expansion), g.Maybe(4, "NONSCALING"))
		case n < 76:
			g.Do("BF.INFO", g.Key(), g.Maybe(2, g.Pick("CAPACITY", "SIZE", "FILTERS", "ITEMS", "EXPANSION", "x")))
		case n < 80:
			g.Do("BF.CARD", g.Key())
		case n < 86:
			g.Do("BF.SCANDUMP", g.Key(), g.PickAny(0, 1, g.IntN(300)))
		case n < 89:
			g.Do("BF.LOADCHUNK", g.Key(), g.IntN(200), g.Value())
		case n < 94:
			g.Do("DEL", g.Key())
		case n < 96:
			g.Do(g.Pick("RENAME", "COPY"), g.Key(), g.Key())
		case n < 97:
			g.Do("EXPIRE", g.Key(), g.TTL(time.Second))
		case n < 98:
			g.Do("SET", g.Key(), "other", "NX")
		default:
			g.Do("CONFIG", "SET", "bf-error-rate", g.Pick("0.2", "0.01"), "bf-initial-size", 1+g.IntN(100), "bf-expansion-factor", g.IntN(4))
		}
	}})
}
