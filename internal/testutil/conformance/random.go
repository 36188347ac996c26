package conformance

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/network/resp"
)

var (
	commandCount  = flag.Int("commands", 0, "random commands per family (default 200000 against Redis, else 4000)")
	seedFlag      = flag.Uint64("seed", 0, "seed of the random commands (default random against Redis, else 1)")
	redisOnly     = flag.Bool("redis-only", false, "compare Redis with a second Redis, to check a generator")
	historyLength = flag.Int("history", 20, "earlier commands to show with a difference")
)

const (
	batchSize   = 200    // commands per write
	dumpEvery   = 20     // batches between comparisons of the contents
	historyKept = 20_000 // commands
	year        = 365 * 24 * time.Hour
)

// A Family is a source of random commands.
type Family struct {
	// Next adds one or more commands with Gen.Do. Contents are never compared
	// between the commands of one call.
	Next func(g *Gen)
	// Setup runs first, on each server.
	Setup [][]string
	// Keys is how many keys Gen.Key chooses from. The default is 8.
	Keys int
	// Events has keyspace events compared too, during the RESP3 half.
	Events bool
	// NeedsModule has the family compared with Redis only under -loadmodule.
	NeedsModule bool
}

// Random runs a family's commands, half in RESP2 and half in RESP3, and checks
// that the journal rebuilds the contents. Under the build tag "differential" it
// also sends them to Redis, and compares replies and contents.
func Random(t *testing.T, f Family) {
	compared := compareWithRedis || *redisOnly
	if f.NeedsModule {
		compared = *modulePath != ""
	}
	count, seed := cmp.Or(*commandCount, 4000), cmp.Or(*seedFlag, 1)
	if compared {
		count, seed = cmp.Or(*commandCount, 200_000), cmp.Or(*seedFlag, rand.Uint64N(1e9)+1)
	}
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprintf("RESP%d", protocol), func(t *testing.T) {
			t.Logf("-seed %d -commands %d", seed, count)
			r := randomRun{t: t, family: f, protocol: protocol, gen: &Gen{
				Rand: rand.New(rand.NewPCG(seed, uint64(protocol))), Compared: compared, keys: cmp.Or(f.Keys, 8),
			}}
			batches := max(count/2/batchSize, 1)
			if compared {
				r.compare(batches)
			} else {
				r.runStandalone(batches)
			}
		})
	}
}

type randomRun struct {
	t        *testing.T
	family   Family
	protocol int
	gen      *Gen
	history  []historyEntry
}

type historyEntry struct {
	args  []string
	reply resp.Value
}

// A side is one of the servers in a run.
type side struct {
	testServer
	commands, events *client
}

func (r *randomRun) connectSide(s testServer) side {
	sd := side{testServer: s, commands: connect(r.t, s, r.protocol)}
	sd.commands.doAll(r.family.Setup)
	if r.family.Events && r.gen.Compared && r.protocol == 3 {
		sd.events = connect(r.t, s, 3)
		sd.events.do("CONFIG", "SET", "notify-keyspace-events", "KAmnoc")
		sd.events.do("PSUBSCRIBE", "__keyspace@*")
	}
	return sd
}

func (r *randomRun) nextBatch() (batch []*Command, request []byte) {
	for r.gen.batch = nil; len(r.gen.batch) < batchSize; {
		r.family.Next(r.gen)
	}
	for _, c := range r.gen.batch {
		request = resp.AppendCommand(request, c.args...)
	}
	return r.gen.batch, request
}

// runStandalone runs Redstart by itself, through enough years for keys to expire.
func (r *randomRun) runStandalone(batches int) {
	tested := r.connectSide(startRedstart(r.t, clock.NewManual(epoch), false))
	for range batches {
		tested.advanceTime(40 * year / time.Duration(batches))
		batch, request := r.nextBatch()
		tested.commands.send(request)
		for _, c := range batch {
			if tested.commands.read().Kind == closed.Kind {
				r.t.Fatalf("the connection closed at %s", formatCommand(c.args))
			}
		}
	}
	tested.checkReplay(r.t, 10*year)
}

func (r *randomRun) compare(batches int) {
	reference := r.connectSide(startRedis(r.t))
	var tested side
	if *redisOnly {
		tested = r.connectSide(startRedis(r.t))
	} else {
		tested = r.connectSide(startRedstart(r.t, clock.NewManual(time.Now()), r.protocol == 2))
	}
	if *withReplicas {
		defer startReplicas(r.t, reference.testServer, r.family.Setup)()
		defer startReplicas(r.t, tested.testServer, r.family.Setup)()
	}
	for n := 1; n <= batches; n++ {
		r.compareReplies(reference.commands, tested.commands)
		if reference.events != nil {
			r.compareEvents(reference.events.drain(), tested.events.drain())
		}
		if n%dumpEvery == 0 || n == batches {
			if key, text := takeDump(r.t, reference).diff(takeDump(r.t, tested), withinClockSkew); text != "" {
				r.fail([]string{key}, "the contents differ from Redis's at "+text)
			}
			if reference.events != nil { // the dump's own reads may cause some
				reference.events.drain()
				tested.events.drain()
			}
		}
		r.history = r.history[max(len(r.history)-historyKept, 0):]
	}
	tested.checkReplay(r.t, 10*year)
}

// withinClockSkew tolerates clock skew between Unix times, in milliseconds, that were computed
// from a relative TTL.
func withinClockSkew(a, b int64) bool {
	const year2001 = 1e12
	return min(a, b) > year2001 && max(a, b) < farFuture.UnixMilli() && max(a-b, b-a) <= maxClockSkew.Milliseconds()
}

func (r *randomRun) compareReplies(reference, tested *client) {
	batch, request := r.nextBatch()
	reference.send(request)
	tested.send(request)
	for _, c := range batch {
		reference.location, tested.location = c.args[0]+" on Redis", c.args[0]
		expected, got := reference.read(), tested.read()
		if text := describeDifference(apply(c.views, expected), apply(c.views, got), c.withinTolerance); text != "" {
			r.fail(c.args, fmt.Sprintf("the reply differs from Redis's:\n%s\n%s", formatCommand(c.args), text))
		}
		r.history = append(r.history, historyEntry{c.args, expected})
	}
}

func (r *randomRun) compareEvents(expected, got []resp.Value) {
	byKey := func(events []resp.Value) dump {
		d := dump{}
		for _, event := range events {
			channel := dumpKey{name: string(event.Elems[2].Text)}
			d[channel] = list(append(d[channel].Elems, event.Elems[3])...)
		}
		return d
	}
	expectedByKey, seen := byKey(expected), byKey(got)
	if channel, text := expectedByKey.diff(seen, noTolerance); text != "" {
		k := dumpKey{name: channel}
		_, key, _ := strings.Cut(channel, ":")
		r.fail([]string{key}, fmt.Sprintf("the last batch's events on %s differ from Redis's:\n%s",
			channel, describeDifference(expectedByKey.entry(k), seen.entry(k), noTolerance)))
	}
	if text := describeDifference(list(expected...), list(got...), noTolerance); text != "" {
		r.fail(nil, "the last batch's events came in another order than Redis's:\n"+text)
	}
}

var generatedKey = regexp.MustCompile(`^k\d+$`)

// fail ends the run, showing the latest commands that name one of the keys
// among words or that name no key.
func (r *randomRun) fail(words []string, difference string) {
	involved := func(arg string) bool { return generatedKey.MatchString(arg) && slices.Contains(words, arg) }
	var shown []string
	for _, e := range slices.Backward(r.history) {
		if slices.ContainsFunc(e.args, involved) || !slices.ContainsFunc(e.args, generatedKey.MatchString) {
			shown = append(shown, fmt.Sprintf("  %.300s  =>  %.100s", formatCommand(e.args), formatReply(e.reply)))
		}
		if len(shown) == *historyLength {
			break
		}
	}
	slices.Reverse(shown)
	r.t.Fatalf("after these commands, with Redis's replies:\n%s\n%s", strings.Join(shown, "\n"), difference)
}
