package conn

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/engine/tracking"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// The slots of foo and bar, and what a request for foo gets when it is elsewhere.
var fooSlot, barSlot = slot.Span(12182, 12182), slot.Span(5061, 5061)

const (
	moved     = "-MOVED 12182 there:1"
	crossSlot = "-CROSSSLOT Keys in request don't hash to the same slot"
)

// node is a server with three clients, which in cluster mode serves every slot.
type node struct {
	*testDriver
	t      testing.TB
	engine *engine.Engine
	clock  *clock.Manual
}

// frozenClock advances only when the test advances it.
type frozenClock struct{ *clock.Manual }

func (c frozenClock) Elapsed() time.Duration { return c.Now().Sub(time.Unix(1.7e9, 0)) }

func newNode(t testing.TB, clustered bool) *node {
	n, c := &node{t: t, clock: clock.NewManual(time.Unix(1.8e9, 0))}, config.Default()
	c.ClusterEnabled = clustered
	n.testDriver = newTestDriverWith(t, 3, c, frozenClock{n.clock})
	n.engine = n.conns[0].engine
	if clustered {
		n.set(slot.Every(), routing.Served)
		n.engine.Router.SetRedirect(func(_ *engine.Client, s int) error { return command.Errorf("MOVED %d there:1", s) })
	}
	return n
}

func (n *node) do(f func()) {
	if err := n.engine.Do(f); err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) set(slots slot.Set, state routing.State) {
	n.do(func() { n.engine.Router.SetSlots(slots, state) })
}

func (n *node) advanceClock(d time.Duration) {
	n.clock.Advance(d)
	n.engine.Tick()
}

// send sends requests, separated by semicolons, and returns all that the client then
// gets, with spaces for line ends. The empty turns are those of a driver's Wake.
func (n *node) send(client int, requests string) (replies string) {
	inputs := make([][]byte, client+1)
	for request := range strings.SplitSeq(requests, ";") {
		if words := strings.Fields(request); len(words) > 0 {
			inputs[client] = resp.AppendCommand(inputs[client], words...)
		}
	}
	for _, input := range [][]byte{inputs[client], nil, nil} {
		one := testDriver{batch: n.batch, conns: n.conns[client:]}
		one.runRound([][]byte{input}, func(out []byte) { replies += string(out) })
	}
	return strings.TrimSpace(strings.ReplaceAll(replies, "\r\n", " "))
}

func (n *node) expect(client int, requests, expected string) {
	n.t.Helper()
	if got := n.send(client, requests); got != expected {
		n.t.Errorf("%q returned %q, expected %q", requests, got, expected)
	}
}

func (n *node) apply(commands ...string) {
	a := n.engine.NewApplier()
	n.do(func() {
		for _, command := range commands {
			if err := a.Entry(resp.AppendCommand(nil, strings.Fields(command)...)); err != nil {
				n.t.Error(err)
			}
		}
	})
}

func TestRequestsAreRoutedAsInRedis(t *testing.T) {
	const (
		aborted = " -EXECABORT Transaction discarded because of previous errors."
		denied  = " option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots."
	)
	n := newNode(t, true)
	n.set(fooSlot, routing.Elsewhere)
	for _, c := range [][2]string{
		{"GET foo", moved}, {"MGET foo {foo}1", moved}, {"WATCH foo", moved}, {"OBJECT ENCODING foo", moved},
		{"SPUBLISH foo m", moved}, {"SSUBSCRIBE foo", moved}, {"XREAD COUNT 1 STREAMS foo 0", moved}, {"LMPOP 1 foo LEFT", moved},
		{"MGET bar foo", crossSlot}, {"MSET bar 1 b 1", crossSlot}, {"WATCH bar b", crossSlot}, {"SSUBSCRIBE bar b", crossSlot},
		{"SORT bar STORE b", crossSlot}, {"XREAD STREAMS bar b 0 0", crossSlot}, {"ZUNIONSTORE bar 1 b", crossSlot},
		{"GEORADIUS bar 0 0 1 m STORE {bar}1 STORE foo", crossSlot},
		{"MSET {bar}1 foo {bar}2 b", "+OK"}, {"SUNSUBSCRIBE foo", "*3 $12 sunsubscribe $3 foo :0"},
		{"MULTI; SET bar 1; SET b 1; EXEC; EXISTS bar", "+OK +QUEUED +QUEUED " + crossSlot + " :0"},
		{"MULTI; SET foo 1; EXEC", "+OK " + moved + aborted},
		{"WATCH bar; MULTI; SET b 1; PING; EXEC", "+OK +OK +QUEUED +QUEUED *2 +OK +PONG"},
		{"SELECT 0; SELECT 1", "+OK -ERR SELECT is not allowed in cluster mode"},
		{"MOVE bar 0", "-ERR MOVE is not allowed in cluster mode"}, {"SWAPDB 0 0", "-ERR SWAPDB is not allowed in cluster mode"},
		{"COPY bar {bar}3 DB 1", "-ERR DB index is out of range"},
		{"SORT bar BY w*", "-ERR BY" + denied}, {"SORT bar GET {b}*", "-ERR GET" + denied},
		{"RPUSH bar 1; SORT bar BY {bar}w* GET # GET {bar}*", ":1 *2 $1 1 $3 foo"},
		{"KEYS {bar}2*; SCAN 0 MATCH {b}*", "*1 $6 {bar}2 *2 $1 0 *0"},
	} {
		n.expect(0, c[0], c[1])
	}
}

func TestAFollowerRedirectsAllButTheReadsOfReadOnlyClients(t *testing.T) {
	n := newNode(t, true)
	n.expect(0, "SET foo 1", "+OK")
	role := engine.Role{Follows: true, WriteError: engine.ErrReadOnly}
	n.do(func() { n.engine.SetRole(role) })
	n.expect(0, "GET foo; SPUBLISH foo m; FLUSHALL", moved+" :0 -"+string(engine.ErrReadOnly))
	n.conns[0].client.ReadOnly = true
	n.expect(0, "GET foo; SET foo 2; MULTI; GET foo; EXEC", "$1 1 "+moved+" +OK +QUEUED *1 $1 1")
	n.expect(0, "RESET; GET foo", "+RESET "+moved)
	n.conns[0].client.ReadOnly, role.StaleError = true, command.Error("MASTERDOWN")
	n.do(func() { n.engine.SetRole(role) })
	n.expect(0, "GET foo", moved)
}

func TestRequestsWaitForAnElection(t *testing.T) {
	n := newNode(t, true)
	n.engine.Router.SetRedirect(func(*engine.Client, int) error { return nil })
	n.do(func() { n.engine.SetRole(engine.Role{Follows: true, WriteError: engine.ErrReadOnly}) })
	n.expect(0, "INCR foo", "")
	n.advanceClock(engine.FreezeWait)
	n.expect(0, "", "-"+string(engine.ErrClusterDown))
	n.expect(1, "INCR foo", "")
	n.do(func() { n.engine.SetRole(engine.Role{}) })
	n.expect(1, "", ":1")
}

func TestARequestForAFrozenSlotWaitsAlone(t *testing.T) {
	for state, expected := range map[routing.State][2]string{
		routing.Served:    {":1 +PONG", "*1 :2"},
		routing.Elsewhere: {moved + " +PONG", moved},
	} {
		n := newNode(t, true)
		n.expect(2, "MULTI; INCR foo", "+OK +QUEUED")
		n.set(fooSlot, routing.Frozen)
		n.expect(0, "INCR bar; INCR foo; PING", ":1")
		n.expect(2, "EXEC", "")
		n.expect(1, "INCR bar", ":2")
		n.advanceClock(engine.FreezeWait - time.Millisecond)
		n.expect(0, "", "")
		n.set(fooSlot, state)
		n.expect(0, "", expected[0])
		n.expect(2, "", expected[1])
	}
}

func TestALongFreezeRefusesAPipelineAfterOneWait(t *testing.T) {
	const refused = "-TRYAGAIN The slot is being moved to another shard"
	n := newNode(t, true)
	n.set(fooSlot, routing.Frozen)
	for range 2 {
		n.expect(0, "GET foo; GET foo; GET bar", "")
		n.advanceClock(engine.FreezeWait)
		n.expect(0, "", refused+" "+refused+" $-1")
		n.advanceClock(time.Second)
	}
}

func TestNothingChangesAFrozenSlot(t *testing.T) {
	n, log := newNode(t, true), new(primaryLog)
	n.expect(0, "SET foo 1 PX 10; HSETEX {foo}h PX 10 FIELDS 1 f v; XGROUP CREATE {foo}s g 0 MKSTREAM; XADD {foo}s 1-1 f v", "+OK :1 +OK $3 1-1")
	n.send(0, "XREADGROUP GROUP g a STREAMS {foo}s >")
	n.expect(1, "XREADGROUP GROUP g b BLOCK 0 CLAIM 50 STREAMS {foo}s >", "")
	n.expect(2, "WATCH foo; MULTI; PING", "+OK +OK +QUEUED")
	n.set(fooSlot, routing.Frozen)
	n.clock.Advance(100 * time.Millisecond)
	n.expect(2, "EXEC", "*-1")
	n.send(2, "RANDOMKEY")
	full := *n.engine.Config()
	full.MaxMemory, full.MaxMemoryPolicy = 1, "allkeys-lru"
	n.do(func() { n.engine.SetLog(log); n.engine.Configure(&full) })
	n.advanceClock(time.Second)
	n.expect(0, "FLUSHALL", "")
	if len(log.entries) > 0 || n.engine.Keys.DB(0).Stored() != 3 {
		t.Errorf("%d keys are left, and the journal has %q", n.engine.Keys.DB(0).Stored(), log.entries)
	}
	full.MaxMemory = 0
	n.do(func() { n.engine.SetLog(nil); n.engine.Configure(&full) })
	n.set(fooSlot, routing.Served)
	n.advanceClock(2 * time.Second)
	if got := n.send(1, ""); !strings.Contains(got, "1-1") || n.engine.Keys.DB(0).Stored() != 1 {
		t.Errorf("after unfreezing the waiter got %q, and %d keys are left", got, n.engine.Keys.DB(0).Stored())
	}
	n.expect(0, "DBSIZE", "+OK :0")
}

func TestClientsAreNotifiedWhenASlotLeaves(t *testing.T) {
	n := newNode(t, true)
	n.expect(0, "BLPOP foo 0", "")
	n.send(1, "SSUBSCRIBE foo; SSUBSCRIBE bar")
	n.do(func() { n.conns[2].client.SetRESP3(true); n.conns[2].client.Track(tracking.Options{}) })
	n.expect(2, "GET foo; WATCH foo", "_ +OK")
	n.set(fooSlot, routing.Frozen)
	n.expect(0, "", "")
	n.set(fooSlot, routing.Elsewhere)
	n.set(fooSlot, routing.Served)
	n.expect(0, "", moved)
	n.expect(1, "", "*3 $12 sunsubscribe $3 foo :1")
	n.expect(2, "MULTI; SET foo 1; EXEC", ">2 $10 invalidate _ +OK +QUEUED _")
}

func TestImportedKeysAreHiddenUntilTheirSlotIsServed(t *testing.T) {
	n := newNode(t, true)
	noisy := *n.engine.Config()
	if err := noisy.Set("notify-keyspace-events", "KEAn"); err != nil {
		t.Fatal(err)
	}
	n.expect(0, "SET bar 1", "+OK")
	n.do(func() { n.engine.Configure(&noisy) })
	n.send(1, "PSUBSCRIBE *")
	n.set(fooSlot, routing.Importing)
	n.apply("SET foo 1", "RPUSH {foo}l a", "LPOP {foo}l")
	n.expect(0, "DBSIZE; KEYS *; SCAN 0 MATCH {foo}*; RANDOMKEY; GET foo", ":1 *1 $3 bar *2 $1 0 *0 $3 bar "+moved)
	n.expect(0, "FLUSHALL; DBSIZE; RANDOMKEY", "+OK :0 $-1")
	n.set(fooSlot, routing.Served)
	n.expect(0, "DBSIZE; GET foo", ":1 $1 1")
	n.do(func() { n.engine.Router.DropSlots(fooSlot) })
	n.expect(0, "DBSIZE; GET foo", ":0 $-1")
	n.expect(1, "", "")
}

func TestRepliesWaitForTheChangeOfOwnerThatTheyDependOn(t *testing.T) {
	n, log := newNode(t, true), new(primaryLog)
	log.Advance(1)
	n.do(func() { n.engine.SetLog(log) })
	n.set(fooSlot, routing.Elsewhere)
	n.set(barSlot, routing.Served)
	n.expect(0, "GET foo", "")
	n.expect(1, "GET bar", "")
	log.Advance(log.Next() - 1)
	n.expect(0, "", moved)
	n.expect(1, "", "$-1")
	// A committed redirect reveals no data, but a read may be from a former primary.
	n.expect(0, "GET foo", moved)
	n.expect(1, "GET bar", "")
}

func TestClusterModeRepliesAsStandaloneDoes(t *testing.T) {
	standalone, clustered, random := newNode(t, false), newNode(t, true), rand.New(rand.NewPCG(2, 3))
	templates := []string{
		"SET K N", "SET K N", "SET K N PX N", "GET K", "MSET K N K N K N", "MGET K K K", "DEL K K", "EXISTS K K", "APPEND K N",
		"PEXPIRE K N", "PTTL K", "RENAME K K", "COPY K K REPLACE", "RPUSH K N N", "LMOVE K K LEFT RIGHT", "LMPOP 2 K K LEFT",
		"SORT K STORE K", "SADD K N", "SUNIONSTORE K K K", "ZADD K N N", "ZUNIONSTORE K 2 K K", "BITOP OR K K K", "PFADD K N",
		"PFMERGE K K", "HSETEX K PX N FIELDS 1 N N", "HLEN K", "XADD K * f N", "XREAD STREAMS K K 0 0", "MSETEX 2 K N K N",
		"MULTI; INCR K; TYPE K; EXEC",
	}
	for step := range 30000 {
		// Half go to one slot, whose keys meet each other often.
		tag, words := strconv.Itoa(random.IntN(2)*random.IntN(3000)), strings.Fields(templates[random.IntN(len(templates))])
		for i, word := range words {
			if rest, ok := strings.CutPrefix(word, "K"); ok {
				words[i] = fmt.Sprintf("{%s}%d%s", tag, random.IntN(300), rest)
			} else if word == "N" {
				words[i] = strconv.Itoa(1 + random.IntN(5000))
			}
		}
		request := strings.Join(words, " ")
		if step%1000 == 999 {
			standalone.advanceClock(time.Second)
			clustered.advanceClock(time.Second)
			request = "DBSIZE"
		}
		clustered.expect(0, request, standalone.send(0, request))
		if t.Failed() {
			return
		}
	}
	for _, request := range []string{"KEYS *", "KEYS {0}1*", "KEYS *{7}*"} {
		expected, got := strings.Fields(standalone.send(0, request)), strings.Fields(clustered.send(0, request))
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(expected))) {
			t.Errorf("%s returned %s keys, expected %s", request, got[0], expected[0])
		}
	}
}
