package differential

import (
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

type listGen struct{ *conformance.Gen }

func (g listGen) element() any {
	if g.OneIn(150) {
		return strings.Repeat("e", 1000*(1+g.IntN(12)))
	}
	return g.Value()
}

func (g listGen) index() string { return g.Integer(1 << g.IntN(10)) }

func (g listGen) direction() string {
	if g.OneIn(40) {
		return "UP"
	}
	return g.Pick("LEFT", "right")
}

// numKeysArgs returns a number of keys, occasionally wrong, and the keys.
func (g listGen) numKeysArgs() []any {
	keys := g.Repeat(1, 3, func() any { return g.Key() })
	if g.OneIn(20) {
		return []any{g.Integer(4), keys}
	}
	return []any{len(keys), keys}
}

func (g listGen) blockingPop() {
	// Inside a transaction a command that would block answers at once.
	g.Do("MULTI")
	timeout := g.Pick("0", "0", "1", "0.001", "1e3", "2.5", "-1", "x")
	switch g.IntN(4) {
	case 0:
		g.Do(g.Pick("BLPOP", "BRPOP"), g.Key(), g.Maybe(2, g.Key()), timeout)
	case 1:
		g.Do("BLMPOP", timeout, g.numKeysArgs(), g.direction(), g.Maybe(2, "COUNT", g.Integer(10)))
	case 2:
		g.Do("BLMOVE", g.Key(), g.Key(), g.direction(), g.direction(), timeout)
	default:
		g.Do("BRPOPLPUSH", g.Key(), g.Key(), timeout)
	}
	g.Do("EXEC")
}

func (g listGen) miscCommand() {
	switch g.IntN(8) {
	case 0:
		g.Do("SET", g.Key(), "text")
	case 1:
		g.Do("COPY", g.Key(), g.Key(), "REPLACE")
	case 2:
		g.Do("EXPIRE", g.Key(), g.TTL(time.Second))
	case 3, 4:
		g.Do("DEL", g.Key())
	default:
		g.Do("CONFIG", "SET", "list-max-listpack-size", g.PickAny(-5, -2, -2, -1, 0, 4, 128))
	}
}

func (g listGen) next() {
	switch g.IntN(20) {
	case 0, 1, 2:
		g.Do(g.Pick("LPUSH", "RPUSH", "LPUSH", "RPUSH", "LPUSHX", "RPUSHX"), g.Key(), g.Repeat(1, 1<<g.IntN(8), g.element))
	case 3:
		g.Do(g.Pick("LPOP", "RPOP"), g.Key(), g.Maybe(2, g.Integer(40)), g.Maybe(50, 1))
	case 4:
		g.Do("LLEN", g.Key())
	case 5:
		g.Do("LINDEX", g.Key(), g.index())
	case 6:
		g.Do("LRANGE", g.Key(), g.index(), g.index())
	case 7, 8:
		// Redis cuts a huge index to 32 bits, and so overwrites some other element.
		g.Do("LSET", g.Key(), g.PickAny(g.IntN(20)-10, g.IntN(600)-300, g.IntN(4), "x"), g.element())
	case 9, 10:
		g.Do("LINSERT", g.Key(), g.Pick("BEFORE", "after", "before", "AFTER", "AT"), g.element(), g.element())
	case 11:
		g.Do("LREM", g.Key(), g.Integer(5), g.element())
	case 12:
		if g.OneIn(8) {
			g.Do("LTRIM", g.Key(), g.index(), g.index())
		} else {
			g.Do("LTRIM", g.Key(), g.IntN(8), -1-g.IntN(8))
		}
	case 13, 14:
		g.Do("LPOS", g.Key(), g.element(), g.Shuffled(g.Maybe(2, "RANK", g.Integer(4)),
			g.Maybe(2, "COUNT", g.Integer(4)), g.Maybe(3, "MAXLEN", g.index()), g.Maybe(40, "RANK")))
	case 15:
		g.Do("LMOVE", g.Key(), g.Key(), g.direction(), g.direction())
	case 16:
		g.Do("RPOPLPUSH", g.Key(), g.Key())
	case 17:
		g.Do("LMPOP", g.numKeysArgs(), g.direction(), g.Maybe(2, "COUNT", g.Integer(40)), g.Maybe(30, "COUNT"))
	case 18:
		g.blockingPop()
	case 19:
		if g.OneIn(4) {
			g.miscCommand()
		}
	}
}

func TestLists(t *testing.T) {
	conformance.Random(t, conformance.Family{Events: true, Next: func(g *conformance.Gen) { listGen{g}.next() }})
}
