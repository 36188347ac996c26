package differential

import (
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

func TestTransactions(t *testing.T) {
	conformance.Random(t, conformance.Family{Events: true, Keys: 4, Next: func(g *conformance.Gen) {
		x := transactionGen{g}
		for range g.IntN(3) {
			g.Do("WATCH", g.Repeat(1, 2, func() any { return g.Key() }))
			x.addCommands(2)
		}
		g.Do("MULTI")
		x.addCommands(6)
		g.Do(g.Pick("EXEC", "EXEC", "EXEC", "EXEC", "DISCARD"))
		g.Do("SELECT", 0)
	}})
}

type transactionGen struct{ *conformance.Gen }

func (g transactionGen) addCommands(maxCount int) {
	for range g.IntN(maxCount + 1) {
		if g.OneIn(12) {
			g.addEdgeCase()
		} else {
			g.addDataCommand()
		}
	}
}

// addDataCommand sends commands that often change nothing, which must not mark a watched key dirty.
func (g transactionGen) addDataCommand() {
	k, word := g.Key(), g.Pick("a", "b", "1")
	commands := [][]any{
		{"GET", k}, {"SET", k, word, g.Maybe(2, "NX")}, {"INCR", k}, {"APPEND", k, ""}, {"DEL", k}, {"DEL", k},
		{"PERSIST", k}, {"EXPIREAT", k, 4102444800, g.Maybe(2, "GT")}, {"RENAME", k, g.Key()}, {"COPY", k, g.Key()},
		{"SADD", k, word}, {"SREM", k, word}, {"SMOVE", k, g.Key(), word}, {"SINTERSTORE", k, g.Key()},
		{"HSET", k, word, 1}, {"HSETNX", k, word, 1}, {"HDEL", k, word},
		{"RPUSH", k, word}, {"LPOP", k}, {"LREM", k, 0, word}, {"LTRIM", k, 0, -1}, {"LINSERT", k, "AFTER", word, "c"},
		{"ZADD", k, g.IntN(2), word}, {"ZREM", k, word}, {"ZREMRANGEBYSCORE", k, 1, 2}, {"ZINCRBY", k, 0, word},
		{"PUBLISH", "nobody", word},
	}
	g.Do(commands[g.IntN(len(commands))]...)
}

func (g transactionGen) addEdgeCase() {
	commands := [][]any{
		{"GET"}, {"NOSUCH"}, {"UNWATCH"}, {"WATCH", g.Key()}, {"SELECT", g.IntN(2)}, {"FLUSHDB"}, {"SWAPDB", 0, 1},
		{"MOVE", g.Key(), 1}, {"EXEC", "x"},
	}
	g.Do(commands[g.IntN(len(commands))]...)
}
