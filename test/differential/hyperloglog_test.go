package differential

import (
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

func TestHyperLogLogs(t *testing.T) {
	conformance.Random(t, conformance.Family{Events: true, Keys: 16, Next: func(g *conformance.Gen) {
		key := func() any { return g.Key() }
		switch n := g.IntN(400); {
		case n < 120:
			g.Do("PFADD", g.Key(), g.Repeat(0, 2, func() any { return g.Value() }))
		case n < 240:
			g.Do("PFADD", g.Key(), g.Repeat(1, 1<<g.IntN(9), func() any { return g.Uint32() }))
		case n < 310:
			g.Do("PFCOUNT", g.Repeat(1, 1+g.IntN(3), key))
		case n < 330:
			g.Do("PFMERGE", g.Repeat(1, 3, key))
		case n < 370:
			g.Do("GET", g.Key())
		case n < 394:
			g.Do("DEL", g.Key())
		case n < 396:
			g.Do("EXPIRE", g.Key(), g.TTL(time.Second))
		case n < 397:
			g.Do(g.Pick("SET", "SADD"), g.Key(), "other")
		case n < 398:
			g.Do("CONFIG", "SET", "hll-sparse-max-bytes", g.PickAny(0, 200, 3000, 3000, 16000))
		}
	}})
}
