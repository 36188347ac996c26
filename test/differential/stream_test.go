package differential

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

// streamGen generates sequences of commands on two streams, with IDs near those in use.
type streamGen struct {
	*conformance.Gen
	keys  [2]string
	clock int // the time in the latest ID
	names int // how many field names are in use
}

const (
	// streamEpoch puts IDs after any clock, so that "*" is deterministic.
	streamEpoch = 9_000_000_000_000
	// longIdle is an idle time that no entry reaches by waiting.
	longIdle = 1_000_000_000_000
)

var (
	// Redis can keep a node with no entries left, which changes these counts.
	streamLayout = conformance.Mask("radix-tree-nodes", "radix-tree-keys")
	// hideTimes hides Unix times and idle times since 1970, but not counts.
	hideTimes = conformance.Between(1e12, 4e12)
	streamIDs = conformance.Hide(regexp.MustCompile(`^\d+-\d+$`))
)

func TestStreams(t *testing.T) {
	conformance.Random(t, conformance.Family{Events: true, Next: func(g *conformance.Gen) {
		(&streamGen{Gen: g, keys: [2]string{g.Key(), g.Key()}, names: 1 + g.IntN(2)}).runSequence()
	}})
}

func (g *streamGen) runSequence() {
	maxEntries, maxBytes, idmpMaxSize := g.PickAny(0, 1, 3, 10, 100, 200), g.PickAny(0, 100, 500, 4096), g.PickAny(3, 100)
	if conformance.HasReplicas() {
		idmpMaxSize = conformance.ReplicaIdmpMaxSize
	}
	g.Do("CONFIG", "SET", "stream-node-max-entries", maxEntries, "stream-node-max-bytes", maxBytes, "stream-idmp-maxsize", idmpMaxSize)
	g.Do("DEL", g.keys[0], g.keys[1])
	for _, key := range g.keys {
		if g.OneIn(12) {
			g.Do("SET", key, "text")
		} else if !g.OneIn(12) {
			g.Do("XADD", key, g.format(0), g.fields())
			g.Do("XGROUP", "CREATE", key, g.group(), 0)
		}
	}
	steps := []func(){g.add, g.add, g.add, g.remove, g.read, g.deliver, g.deliver, g.acknowledge, g.claim, g.manageGroups, g.inspect}
	for range 10 + g.IntN(300) {
		steps[g.IntN(len(steps))]()
	}
	if g.OneIn(4) {
		g.sendMalformed()
	}
	for _, key := range g.keys {
		g.Do("XINFO", "STREAM", key, "FULL", "COUNT", 0).WithViews(streamLayout, hideTimes)
	}
}

func (g *streamGen) key() string      { return g.keys[g.IntN(5)/4] }
func (g *streamGen) group() string    { return g.Pick("g", "g", "g", "h") }
func (g *streamGen) consumer() string { return g.Pick("ann", "bob", "cy", "") }
func (g *streamGen) policy() any      { return g.Maybe(2, g.Pick("KEEPREF", "DELREF", "ACKED")) }
func (g *streamGen) count() any       { return g.Maybe(2, "COUNT", g.IntN(9)-1) }
func (g *streamGen) minIdle() any     { return g.PickAny(0, longIdle) }

func (g *streamGen) format(ms int) string { return fmt.Sprint(streamEpoch + ms) }

func (g *streamGen) id() any {
	ms := g.clock + 1 - g.IntN(1+g.IntN(g.clock+2))
	switch {
	case g.OneIn(60):
		return g.Pick("0", "0-0", "0-1", "x", "1-", "-", "+", "$", "(0", " 1", "+1-+1", "1--0", "1-*", "18446744073709551616")
	case g.OneIn(2):
		return g.format(ms)
	}
	return fmt.Sprint(g.format(ms), "-", g.IntN(3))
}

func (g *streamGen) bound(open string) any {
	return g.PickAny(open, open, g.id(), fmt.Sprint("(", g.id()))
}

func (g *streamGen) ids() any {
	ids := g.Repeat(1, 4, g.id)
	return []any{"IDS", len(ids), ids}
}

func (g *streamGen) fields() any {
	return g.Repeat(1, g.names, func() any {
		// Integers and other strings must take as many node bytes as in Redis.
		return []any{fmt.Sprint("f", g.IntN(g.names)), g.PickAny(g.Value(), g.Integer(10000), g.Int64()>>g.IntN(64))}
	})
}

func (g *streamGen) trim() any {
	threshold := []any{"MAXLEN", g.PickAny(nil, "=", "~", "~"), g.IntN(2*g.clock + 2)}
	if g.OneIn(2) {
		threshold[0], threshold[2] = "MINID", g.format(g.IntN(g.clock+2))
	}
	return g.Shuffled(threshold, g.policy(), g.Maybe(5, "LIMIT", g.IntN(15)))
}

func (g *streamGen) add() {
	key := g.key()
	if g.OneIn(100) {
		for range g.IntN(400) {
			g.Do("XADD", key, g.format(g.clock)+"-*", g.fields())
		}
	}
	g.clock += g.IntN(2)
	options := []any{g.Maybe(12, g.trim()), g.Maybe(20, "NOMKSTREAM")}
	g.Do("XADD", key, options, g.PickAny(g.format(g.clock)+"-*", g.format(g.clock)+"-*", g.format(g.clock)), g.fields())
	// The stream's last ID must be in the future before "*" is used.
	switch producer, message := g.Pick("p", "q"), g.IntN(6); g.IntN(16) {
	case 0, 1, 2:
		g.Do("XADD", key, g.format(g.clock)+"-*", "f0", "")
		g.Do("XADD", key, g.PickAny(nil, []any{"IDMP", producer, message}, []any{"IDMPAUTO", producer}), g.Maybe(9, g.trim()),
			"*", g.Shuffled([]any{"a", message}, []any{"b", 1}))
	case 3:
		g.Do("XIDMPRECORD", key, producer, message, g.id())
	}
}

func (g *streamGen) remove() {
	switch g.IntN(4) {
	case 0:
		g.Do("XTRIM", g.key(), g.trim())
	case 1:
		g.Do("XDEL", g.key(), g.Repeat(1, 3, g.id))
	case 2:
		g.Do("XDELEX", g.key(), g.Shuffled(g.policy(), g.ids()))
	}
}

func (g *streamGen) sources(id func() any) any {
	if g.OneIn(4) {
		return []any{"STREAMS", g.key(), g.key(), id(), id()}
	}
	return []any{"STREAMS", g.key(), id()}
}

func (g *streamGen) read() {
	switch g.IntN(4) {
	case 0:
		g.Do("XRANGE", g.key(), g.bound("-"), g.bound("+"), g.count())
	case 1:
		g.Do("XREVRANGE", g.key(), g.bound("+"), g.bound("-"), g.count())
	case 2:
		g.Do("XREAD", g.count(), g.sources(func() any { return g.PickAny("$", "+", g.id(), g.id()) }))
	case 3:
		g.Do("XLEN", g.key())
	}
}

func (g *streamGen) deliver() {
	options := []any{[]any{"GROUP", g.group(), g.consumer()}, g.count(), g.Maybe(8, "NOACK")}
	sources := g.sources(func() any { return g.PickAny(">", ">", ">", ">", 0, g.id()) })
	if g.OneIn(4) {
		// An idle time cannot be told from a count; XPENDING compares the counts.
		g.Do("XREADGROUP", g.Shuffled(options...), "CLAIM", g.minIdle(), sources).WithViews(conformance.Between(0, 4e12))
	} else {
		g.Do("XREADGROUP", g.Shuffled(options...), sources)
	}
}

func (g *streamGen) acknowledge() {
	switch key, group := g.key(), g.group(); g.IntN(3) {
	case 0:
		g.Do("XACK", key, group, g.Repeat(1, 4, g.id))
	case 1:
		g.Do("XACKDEL", key, group, g.Shuffled(g.policy(), g.ids()))
	case 2:
		g.Do("XNACK", key, group, g.Pick("SILENT", "FAIL", "FATAL"),
			g.Shuffled(g.ids(), g.Maybe(4, "FORCE"), g.Maybe(4, "RETRYCOUNT", g.IntN(5))))
	}
}

func (g *streamGen) claim() {
	claimArgs := []any{g.key(), g.group(), g.consumer(), g.minIdle()}
	if g.OneIn(2) {
		g.Do("XAUTOCLAIM", claimArgs, g.bound("-"), g.count(), g.Maybe(2, "JUSTID"))
		return
	}
	g.Do("XCLAIM", claimArgs, g.Repeat(1, 4, g.id), g.Shuffled(g.Maybe(3, "FORCE"), g.Maybe(2, "JUSTID"),
		g.Maybe(4, "RETRYCOUNT", g.IntN(5)-1), g.Maybe(9, "LASTID", g.id()), g.Maybe(3, "TIME", g.PickAny(-1, 1+g.IntN(1e9), int64(8e12)))))
}

func (g *streamGen) manageGroups() {
	key, group := g.key(), g.group()
	position := []any{g.PickAny(0, "$", g.id()), g.Maybe(3, "ENTRIESREAD", g.IntN(g.clock+3)-2)}
	switch g.IntN(16) {
	case 0, 1, 2, 3:
		g.Do("XGROUP", "CREATE", key, group, position, g.Maybe(2, "MKSTREAM"))
	case 4, 5:
		g.Do("XGROUP", "SETID", key, group, position)
	case 6:
		g.Do("XGROUP", "DESTROY", key, group)
	case 7, 8:
		g.Do("XGROUP", g.Pick("CREATECONSUMER", "DELCONSUMER"), key, group, g.consumer())
	case 9, 10:
		g.Do("XSETID", key, g.format(g.clock+g.IntN(3)-1), g.Maybe(2, "ENTRIESADDED", g.IntN(3*g.clock+2)-1), g.Maybe(2, "MAXDELETEDID", g.id()))
	case 11:
		g.Do("XCFGSET", key, g.Maybe(2, "IDMP-DURATION", g.PickAny(0, 100, 500)), g.Maybe(2, "IDMP-MAXSIZE", g.IntN(4)))
	}
}

func (g *streamGen) inspect() {
	switch key, group := g.key(), g.group(); g.IntN(6) {
	case 0:
		g.Do("XINFO", "STREAM", key, g.Maybe(2, "FULL", g.count())).WithViews(streamLayout, hideTimes)
	case 1, 2:
		g.Do("XINFO", "GROUPS", key)
	case 3:
		g.Do("XINFO", "CONSUMERS", key, group).WithViews(conformance.Mask("idle", "inactive"))
	case 4:
		g.Do("XPENDING", key, group)
	case 5:
		g.Do("XPENDING", key, group, g.Maybe(3, "IDLE", g.minIdle()), g.bound("-"), g.bound("+"), g.IntN(12)-1,
			g.Maybe(3, g.consumer())).WithViews(conformance.Mask("2"))
	}
}

// sendMalformed sends commands with their own words in any order, which mostly fail.
func (g *streamGen) sendMalformed() {
	forms := []string{
		"XADD k: NOMKSTREAM MAXLEN MINID ~ = LIMIT ACKED DELREF IDMP IDMPAUTO",
		"XTRIM k: MAXLEN MINID ~ = LIMIT ACKED KEEPREF",
		"XDELEX k: IDS IDS ACKED DELREF", "XACKDEL k g: IDS IDS ACKED KEEPREF",
		"XNACK k g FAIL: IDS IDS FORCE RETRYCOUNT", "XCLAIM k g c 0: FORCE JUSTID RETRYCOUNT LASTID IDLE",
		"XAUTOCLAIM k g c 0: COUNT JUSTID", "XPENDING k g: - +", "XPENDING k g IDLE 0: - +", "XRANGE k: - + COUNT", "XSETID k: ENTRIESADDED MAXDELETEDID",
		"XREAD: COUNT STREAMS STREAMS GROUP NOACK CLAIM > $", "XREADGROUP GROUP g c: COUNT STREAMS STREAMS NOACK CLAIM > $",
		"XGROUP CREATE k i: $ MKSTREAM ENTRIESREAD", "XGROUP SETID k g: $ MKSTREAM ENTRIESREAD",
		"XCFGSET k: IDMP-MAXSIZE", "XINFO STREAM k: COUNT",
	}
	for range 100 {
		head, options, _ := strings.Cut(g.Pick(forms...), ":")
		var words []any
		for _, word := range strings.Fields(head) {
			if word == "k" {
				word = g.key()
			}
			words = append(words, word)
		}
		g.Do(words, g.Repeat(1, 6, func() any {
			return g.PickAny(g.Pick(strings.Fields(options)...), g.Pick("0", "1", "1", "2", "-1", "x", ""))
		})).WithViews(streamIDs, conformance.Mask("2"))
	}
}
