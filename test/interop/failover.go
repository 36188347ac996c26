package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/kit/lock"
)

// A client follows a failover in these steps, knowing only the sentinels and the name "mymaster":
//
//  1. It writes "kept", reads it with STRLEN, and writes "ready".
//  2. Once every node has "ready", the primary is killed, and "moved" is written on its successor.
//  3. The client tries until it has read "moved" and made a write, and then finds "kept" intact.
type failoverClient func(ctx context.Context, sentinels []string, out io.Writer) error

const (
	groupName = "mymaster"
	groupSize = 3
	// electionTimeoutMillis is the failure detection timeout. A loaded machine must not cause a failover.
	electionTimeoutMillis = "2000"
)

// readsFrom says which nodes must have served the STRLEN.
type readsFrom bool

const (
	thePrimary readsFrom = true
	aFollower  readsFrom = false
)

// throughFailover is the scenario of a Redstart group, or of Redis with replicas and sentinels.
func throughFailover(reads readsFrom, client failoverClient) scenario {
	return func(ctx context.Context, p serverProgram, out io.Writer) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		g := &group{suite: &suite{ctx: ctx, out: io.Discard}}
		defer g.stop()
		g.check("start", func() { g.start(p) })
		if g.err != nil {
			return g.err
		}
		ended := make(chan error, 1)
		go func() {
			ended <- client(ctx, g.sentinels, out)
			cancel()
		}()
		g.check("failover", func() { g.failOver(reads) })
		if g.err != nil {
			cancel()
		}
		return errors.Join(<-ended, g.err)
	}
}

type group struct {
	*suite
	nodes     []member
	sentinels []string
	cleanups  []func() error
}

type member struct {
	*refserver.Server
	*redis.Client
}

func (g *group) stop() {
	for _, cleanup := range slices.Backward(g.cleanups) {
		_ = cleanup()
	}
}

func (g *group) run(p serverProgram, options refserver.Options) *refserver.Server {
	server := must(refserver.StartProgram(g.ctx, p.program, options))
	g.cleanups = append(g.cleanups, server.Stop)
	return server
}

func (g *group) addNode(p serverProgram, port int, args ...string) {
	g.trackNode(g.run(p, refserver.Options{Port: port, Args: append(journalArgs("always"), args...)}))
}

func (g *group) trackNode(server *refserver.Server) {
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: waitTimeout})
	g.nodes, g.cleanups = append(g.nodes, member{server, client}), append(g.cleanups, client.Close)
}

func (g *group) start(p serverProgram) {
	if p.name == "redstart" {
		g.startRedstart(p)
	} else {
		g.startReplicasAndSentinels(p)
	}
	for _, address := range g.sentinels {
		sentinel := redis.NewSentinelClient(&redis.Options{Addr: address})
		g.cleanups = append(g.cleanups, sentinel.Close)
		g.waitFor("each sentinel knows every node", func() bool {
			following := slices.DeleteFunc(sentinel.Replicas(g.ctx, groupName).Val(), func(replica map[string]string) bool {
				return replica["flags"] != "slave" || replica["master-link-status"] != "ok"
			})
			return len(following) == groupSize-1 && len(sentinel.Sentinels(g.ctx, groupName).Val()) == groupSize-1
		})
	}
}

func (g *group) startRedstart(p serverProgram) {
	var ports []int
	for len(ports) < 2*groupSize {
		if port := must(refserver.FreePort(g.ctx)); !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	var members []string
	for _, port := range ports[:groupSize] {
		members = append(members, loopback(port))
	}
	for i, sentinelPort := range ports[groupSize:] {
		g.addNode(p, ports[i], "--group", strings.Join(members, ","), "--sentinel-port", strconv.Itoa(sentinelPort),
			"--group-election-timeout", electionTimeoutMillis)
		g.sentinels = append(g.sentinels, loopback(sentinelPort))
	}
}

func (g *group) startReplicasAndSentinels(p serverProgram) {
	g.addNode(p, 0, "--repl-diskless-sync-delay", "0")
	primary := g.nodes[0]
	for range groupSize - 1 {
		g.addNode(p, 0, "--replicaof", "127.0.0.1", strconv.Itoa(primary.Port))
	}
	g.waitFor("the replicas are online", func() bool {
		return strings.Count(primary.Info(g.ctx, "replication").Val(), "state=online") == groupSize-1
	})
	settings := fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 2\n", groupName, primary.Port) +
		"sentinel down-after-milliseconds " + groupName + " " + electionTimeoutMillis + "\nsentinel failover-timeout " + groupName + " 5000\n"
	for range groupSize {
		dir := must(os.MkdirTemp("", "redstart-sentinel-"))
		g.cleanups = append(g.cleanups, func() error { return os.RemoveAll(dir) })
		file := filepath.Join(dir, "sentinel.conf")
		requireNoError(os.WriteFile(file, []byte(settings), 0o600))
		// A sentinel needs its file before any other argument.
		asSentinel := []string{"sh", "-c", `program=$1; shift; exec "$program" "$0" "$@" --sentinel`, file}
		g.sentinels = append(g.sentinels, g.run(p, refserver.Options{Dir: dir, Prefix: asSentinel}).Addr)
	}
}

func (g *group) failOver(reads readsFrom) {
	for _, n := range g.nodes {
		// This includes the client's startup, which takes a JVM minutes on a loaded machine.
		// If the client exits, g.ctx is canceled and the wait ends.
		g.waitUntil("the client is ready", clientTimeout, func() bool { return n.Exists(g.ctx, "ready").Val() == 1 })
	}
	primary := g.write("about to fail")
	equal(readsFrom(strings.Contains(must(primary.Info(g.ctx, "commandstats").Result()), "cmdstat_strlen:")), reads)
	requireNoError(primary.Stop())
	g.nodes = slices.DeleteFunc(g.nodes, func(n member) bool { return n == primary })
	g.write("moved")
}

// write sets a key on whichever node accepts it, and returns that node.
func (g *group) write(key string) (primary member) {
	g.waitFor("there is a primary", func() bool {
		return slices.ContainsFunc(g.nodes, func(n member) bool {
			primary = n
			return n.Set(g.ctx, key, "yes", 0).Err() == nil
		})
	})
	return primary
}

// runFailoverClient runs a program with the sentinels' addresses as its arguments.
func (p program) runFailoverClient(ctx context.Context, sentinels []string, out io.Writer) error {
	return program{p.dir, slices.Concat(p.argv, sentinels)}.run(ctx, &refserver.Server{}, out)
}

func followWithGoRedis(ctx context.Context, sentinels []string, out io.Writer) error {
	c := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: groupName, SentinelAddrs: sentinels})
	defer func() { _ = c.Close() }()
	s := &suite{ctx: ctx, out: out}
	s.check("before the failover", func() {
		s.waitFor("a write succeeds", func() bool { return c.Set(ctx, "kept", "safe", 0).Err() == nil })
		s.waitFor("a read succeeds", func() bool { return c.StrLen(ctx, "kept").Val() == 4 })
		s.waitFor("the client is ready", func() bool { return c.Set(ctx, "ready", "yes", 0).Err() == nil })
	})
	s.check("after the failover", func() {
		s.waitFor("the client follows", func() bool { return c.Get(ctx, "moved").Err() == nil && c.Incr(ctx, "after").Err() == nil })
		equal(must(c.Get(ctx, "kept").Result()), "safe")
	})
	return s.err
}

func followWithKit(ctx context.Context, sentinels []string, out io.Writer) error {
	url := "redis://" + sentinels[0] + "?master_set=" + groupName + "&addr=" + strings.Join(sentinels[1:], "&addr=")
	c, err := kit.Open(ctx, url, kit.Options{Timeout: waitTimeout})
	if err != nil {
		return err
	}
	defer c.Close()
	s := &suite{ctx: ctx, out: out}
	var mutex lock.Lock
	var hold *lock.Hold
	s.check("before the failover", func() {
		mutex = must(lock.New(c, lock.Options{Lease: clientTimeout})).Mutex("kept")
		hold = must(mutex.Acquire(ctx))
		s.waitFor("a read succeeds", func() bool { return c.Do(ctx, c.B().Strlen().Key("ready").Build()).Error() == nil })
		s.waitFor("the client is ready", func() bool { return c.Do(ctx, c.B().Set().Key("ready").Value("yes").Build()).Error() == nil })
	})
	s.check("a lock lasts through the failover, and its tokens keep increasing", func() {
		s.waitFor("the client follows", func() bool { return c.Do(ctx, c.B().Get().Key("moved").Build()).Error() == nil })
		_, err := mutex.Try(ctx)
		equal(errors.Is(err, lock.ErrBusy), true)
		requireNoError(hold.Release(ctx))
		equal(must(mutex.Try(ctx)).Token() > hold.Token(), true)
	})
	return s.err
}
