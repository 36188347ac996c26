package importer

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/tool/progress"
	ct "github.com/redstart-db/redstart/test/clustertest"
)

// runningImport is an import, with a network that tests can break.
type runningImport struct {
	Options
	t                  *testing.T
	toSource, toTarget network

	cutOver  chan struct{}
	caughtUp chan struct{}
	ended    chan error

	mu  sync.Mutex
	log strings.Builder
}

func prepare(t *testing.T, source, target string) *runningImport {
	r := &runningImport{t: t, cutOver: make(chan struct{}), caughtUp: make(chan struct{}, 100), ended: make(chan error, 1)}
	r.Options = Options{
		Source: source, Target: target, DialSource: r.toSource.dial, DialTarget: r.toTarget.dial, QuietPeriod: 20 * time.Millisecond,
		Out: progress.New(r), CutOver: r.cutOver, CaughtUp: func() { r.caughtUp <- struct{}{} },
	}
	return r
}

func (r *runningImport) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *runningImport) output() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *runningImport) start() *runningImport {
	ctx := ct.Context(r.t)
	go func() { r.ended <- Run(ctx, r.Options) }()
	return r
}

func (r *runningImport) awaitCaughtUp() *runningImport {
	r.t.Helper()
	select {
	case <-r.caughtUp:
	case err := <-r.ended:
		r.t.Fatalf("the import ended: %v\n%s", err, r.output())
	}
	return r
}

// finish cuts over, and checks how often the import restarted.
func (r *runningImport) finish(restarts int) {
	r.t.Helper()
	close(r.cutOver)
	if err := <-r.ended; err != nil || strings.Count(r.output(), "Starting over") != restarts {
		r.t.Fatalf("got %v, expected %d restarts in:\n%s", err, restarts, r.output())
	}
}

func (r *runningImport) expectFailure(expected string) {
	r.t.Helper()
	if err := <-r.ended; err == nil || !strings.Contains(err.Error(), expected) {
		r.t.Fatalf("got %v, expected an error with %q\n%s", err, expected, r.output())
	}
}

// network carries the importer's connections to one side.
type network struct {
	mu    sync.Mutex
	conns []net.Conn
	// counts is locked to keep what arrives from being read, and new connections from being made.
	counts sync.RWMutex
	// intercept, if set, replaces Write.
	intercept atomic.Pointer[func(c *conn, p []byte) (int, error)]
}

type conn struct {
	net.Conn
	network *network
	// keepOpen keeps the connection open at the server when the importer closes it.
	keepOpen atomic.Bool
}

func (n *network) wait() {
	n.counts.RLock()
	defer n.counts.RUnlock()
}

func (n *network) dial(ctx context.Context, addr string) (net.Conn, error) {
	n.wait()
	inner, err := respclient.DialPlain(ctx, addr)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns = append(n.conns, inner)
	return &conn{Conn: inner, network: n}, nil
}

func (n *network) closeAll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.conns {
		c.Close()
	}
	n.conns = nil
}

// whilePaused runs f while nothing gets through.
func (n *network) whilePaused(f func()) {
	n.counts.Lock()
	defer n.counts.Unlock()
	f()
}

func (c *conn) Read(p []byte) (int, error) {
	defer c.network.wait()
	return c.Conn.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	if intercept := c.network.intercept.Load(); intercept != nil {
		return (*intercept)(c, p)
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	if c.keepOpen.Load() {
		return nil
	}
	return c.Conn.Close()
}

func newClient(t *testing.T, addr string, clustered bool) redis.UniversalClient {
	c := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: []string{addr}, IsClusterMode: clustered, Protocol: 2, ReadTimeout: ct.Timeout})
	t.Cleanup(func() { c.Close() })
	return c
}

// do runs commands, whose words have spaces between them.
func do(t *testing.T, addr string, commands ...string) {
	t.Helper()
	for _, command := range commands {
		ct.Do(t, addr, strings.Fields(command)...)
	}
}

// writes have placeholders: a capital after $ for a key of that family, # for a small number,
// and @ for an expiration time in an hour.
var writes = strings.Split(`SET $S v#; SET $S v# PXAT @; SET $S v# NX; SET $S v# XX KEEPTTL; APPEND $S x#; SETRANGE $S # y; GETDEL $S
MSET $S a# $S b#; MSETNX $S a $S b; DEL $S $L $Z; RENAME $S $S; COPY $L $L REPLACE; SETBIT $S # 1; BITOP XOR $S $S $S
INCR $N; INCR $N; INCRBY $N #; INCRBYFLOAT $F 0.#; PEXPIREAT $N @; PERSIST $N; PEXPIREAT $L @; GETEX $S PXAT @
RPUSH $L # #; RPUSH $L #; LPOP $L; LMOVE $L $L LEFT RIGHT; LTRIM $L 0 #; SORT $L ALPHA STORE $L; LMPOP 2 $L $L LEFT
SADD $T # # m#; SPOP $T; SMOVE $T $T #; SUNIONSTORE $T $T $T; SDIFFSTORE $T $T $T
ZADD $Z # m#; ZINCRBY $Z 1.5 m#; ZPOPMIN $Z; ZUNIONSTORE $Z 2 $Z $Z AGGREGATE MAX; ZRANGESTORE $Z $Z 0 #
HSET $H f# v#; HINCRBY $H n# #; HINCRBYFLOAT $H r# 0.5; HDEL $H f#; HPEXPIREAT $H @ FIELDS 2 f# n#; HPERSIST $H FIELDS 1 n#
PFADD $P # e#; PFMERGE $P $P; XADD $X * f #; XADD $X MAXLEN ~ # * f v; XGROUP CREATE $X g 0 MKSTREAM
XREADGROUP GROUP g c# COUNT 2 STREAMS $X >; XTRIM $X MAXLEN 2#; XADD $X MAXLEN ~ # LIMIT 500 * limit #; XAUTOCLAIM $X g c# 0 0 COUNT 1; EVAL $script 2 $N $N; PUBLISH news #`, "\n")

// writeRandomly makes random writes in pipelines of twenty, some of them transactions.
// Keys with a tag share slots. Errors, such as CROSSSLOT, are a part of the mix.
func writeRandomly(ctx context.Context, c redis.UniversalClient, seed uint64, more func() bool) {
	random, all := rand.New(rand.NewPCG(seed, 0)), strings.Split(strings.Join(writes, "; "), "; ")
	for more() {
		pipe := c.Pipeline()
		if _, standalone := c.(*redis.Client); standalone && random.IntN(4) == 0 {
			pipe = c.TxPipeline()
		}
		for range 20 {
			var args []any
			tag := []string{"", "", "{a}", "{b}"}[random.IntN(4)]
			for word := range strings.FieldsSeq(all[random.IntN(len(all))]) {
				switch {
				case word == "$script":
					word = "redis.call('INCRBY', KEYS[1], -1) return redis.call('INCR', KEYS[2])"
				case word[0] == '$':
					word = fmt.Sprint(tag, word[1:], random.IntN(6))
				case word == "@":
					word = fmt.Sprint(time.Now().Add(time.Hour).UnixMilli())
				default:
					word = strings.ReplaceAll(word, "#", fmt.Sprint(random.IntN(10)))
				}
				args = append(args, word)
			}
			pipe.Do(ctx, args...)
		}
		_, _ = pipe.Exec(ctx)
	}
}

func limitIterations(n int) func() bool { return func() bool { n--; return n >= 0 } }

// underLoad runs f while the source is written to.
func underLoad(t *testing.T, source redis.UniversalClient, f func()) {
	var stop atomic.Bool
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop.Store(true)
	writing.Go(func() {
		writeRandomly(t.Context(), source, 2, func() bool { time.Sleep(2 * time.Millisecond); return !stop.Load() })
	})
	f()
}

// dumpKeys describes every key in a form that is the same on every server.
func dumpKeys(t *testing.T, c redis.UniversalClient) map[string]string {
	t.Helper()
	var mu sync.Mutex
	described := map[string]string{}
	describe := func(ctx context.Context, node *redis.Client) error {
		keys, err := node.Keys(ctx, "*").Result()
		for _, key := range keys {
			text := fmt.Sprint(node.PExpireTime(ctx, key).Val(), readValue(ctx, node, key))
			mu.Lock()
			described[key] = text
			mu.Unlock()
		}
		return err
	}
	if cluster, ok := c.(*redis.ClusterClient); ok {
		ct.Check(t, cluster.ForEachMaster(t.Context(), describe))
	} else {
		ct.Check(t, describe(t.Context(), c.(*redis.Client)))
	}
	return described
}

func readValue(ctx context.Context, c *redis.Client, key string) []any {
	switch kind := c.Type(ctx, key).Val(); kind {
	case "list":
		return []any{kind, c.LRange(ctx, key, 0, -1).Val()}
	case "set":
		return []any{kind, c.SMembersMap(ctx, key).Val()}
	case "zset":
		return []any{kind, c.ZRangeWithScores(ctx, key, 0, -1).Val()}
	case "hash":
		fields := c.HGetAll(ctx, key).Val()
		return []any{kind, fields, c.HPExpireTime(ctx, key, slices.Sorted(maps.Keys(fields))...).Val()}
	case "stream":
		return []any{kind, c.XRange(ctx, key, "-", "+").Val(), c.Do(ctx, "XPENDING", key, "g").Val()}
	default:
		if strings.Contains(key, "P") {
			return []any{"hyperloglog", c.PFCount(ctx, key).Val()}
		}
		return []any{kind, c.Get(ctx, key).Val()}
	}
}

func expectSame(t *testing.T, source redis.UniversalClient, target string) {
	t.Helper()
	expected, got := dumpKeys(t, source), dumpKeys(t, newClient(t, target, true))
	for key := range expected {
		if got[key] != expected[key] {
			t.Errorf("%s: got %.300q, expected %.300q", key, got[key], expected[key])
		}
	}
	if len(got) != len(expected) || len(expected) == 0 {
		t.Errorf("got %d keys, expected %d", len(got), len(expected))
	}
}

const library = "#!lua name=shop\nredis.register_function('answer', function() return 42 end)"

// checkRandomWritesAreFollowed is the test that every kind of source must pass.
func checkRandomWritesAreFollowed(t *testing.T, addr string, clustered bool) {
	source, target := newClient(t, addr, clustered), ct.New(t, 3, 0)
	writeRandomly(t.Context(), source, 1, limitIterations(100))
	ct.Check(t, source.RPush(t.Context(), "large", slices.Repeat([]any{strings.Repeat("x", 500)}, 5000)...).Err())
	r := prepare(t, addr, target[0].Addr)
	underLoad(t, source, func() { r.start().awaitCaughtUp() })
	ct.Do(t, addr, "FUNCTION", "LOAD", library)
	writeRandomly(t.Context(), source, 3, limitIterations(200))
	r.finish(0)
	expectSame(t, source, target[0].Addr)
	for _, n := range target {
		if got := ct.Do(t, n.Addr, "FCALL", "answer", "0").Int; got != 42 {
			t.Errorf("the function returned %d", got)
		}
	}
}

// checkExtendedTTLsAreKept delivers writes to the target after the expiration times that they extended.
func checkExtendedTTLsAreKept(t *testing.T, addr string) {
	source, target := newClient(t, addr, false), ct.New(t, 2, 0)[0].Addr
	do(t, addr, "SET persisted v", "SET counted 5", "RPUSH extended a", "HSET hash kept 1 counted 5 other 1", "HSET tally counted 5 other 1")
	r := prepare(t, addr, target).start().awaitCaughtUp()
	// The keys expire at the target, as they would if the stream lagged.
	for _, command := range []string{"PEXPIREAT persisted 1", "PEXPIREAT counted 1", "PEXPIREAT extended 1",
		"HPEXPIREAT hash 1 FIELDS 1 kept", "HPEXPIREAT tally 1 FIELDS 1 counted"} {
		var args []any
		for word := range strings.FieldsSeq(command) {
			args = append(args, word)
		}
		ct.Check(t, newClient(t, target, true).Do(t.Context(), args...).Err())
	}
	do(t, addr, "EXPIRE persisted 1000", "PERSIST persisted", "INCR counted", "EXPIRE extended 1000",
		"HEXPIRE hash 1000 FIELDS 1 kept", "HINCRBY tally counted 1")
	r.finish(0)
	expectSame(t, source, target)
}
