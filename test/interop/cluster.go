package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

// All cluster clients share one cluster, and go through its stages together. Each knows one
// node and its own name, and does this:
//
//  1. It writes new keys continuously, retries after a failure, and remembers
//     which writes were acknowledged. Before each it reads "stage".
//  2. After 40 writes in a stage it sets "reached:" and its name to that stage.
//  3. Once all have reached "start", slots move and the stage is "resharded". Then a
//     primary is killed, and the stage is "end".
//  4. When it has reached "end", it finds every acknowledged write.
type clusterClient func(ctx context.Context, name string, node *refserver.Server, out io.Writer) error

const (
	writesPerStage = 40
	lastStage      = "end"
)

// A sharedCluster starts with the first client that needs it, and stops with the last.
type sharedCluster struct {
	group
	started sync.Once
	// names lists the registered clients, and exited holds those that have exited.
	names     []string
	exited    sync.Map
	clients   sync.WaitGroup
	lifecycle sync.WaitGroup
	startErr  error
	admin     *redis.ClusterClient
}

var testCluster sharedCluster

// inCluster is the scenario of a client of the shared cluster.
func inCluster(name string, run clusterClient) client {
	c := &testCluster
	return client{name, func(ctx context.Context, p serverProgram, out io.Writer) error {
		defer c.clients.Done()
		defer c.exited.Store(name, true)
		c.started.Do(func() { c.startCluster(context.WithoutCancel(ctx), p) })
		if c.startErr != nil {
			return c.startErr
		}
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		defer context.AfterFunc(c.ctx, func() { stop(context.Cause(c.ctx)) })()
		if err := run(ctx, name, c.nodes[0].Server, out); err != nil {
			return errors.Join(err, context.Cause(ctx))
		}
		return nil
	}}
}

func (c *sharedCluster) register(name string) {
	c.names = append(c.names, name)
	c.clients.Add(1)
}

func (c *sharedCluster) close() {
	c.lifecycle.Wait()
	c.stop()
}

func (c *sharedCluster) startCluster(ctx context.Context, p serverProgram) {
	ctx, stop := context.WithCancelCause(ctx)
	c.suite = &suite{ctx: ctx, out: io.Discard}
	reshard := c.reshardRedis
	c.check("start", func() {
		if p.name == "redstart" {
			reshard = c.createRedstart(p)
		} else {
			c.createRedis()
		}
		c.admin = goRedisCluster(c.nodes[0].Server)
		c.cleanups = append(c.cleanups, c.admin.Close)
	})
	c.startErr = c.err
	if c.err != nil {
		stop(nil)
		return
	}
	c.lifecycle.Go(func() { c.clients.Wait(); stop(nil) })
	c.lifecycle.Go(func() {
		c.check("stages", func() {
			c.enterStage("start")
			reshard()
			c.enterStage("resharded")
			c.killPrimary(p)
			c.enterStage(lastStage)
		})
		if c.err != nil {
			stop(fmt.Errorf("the cluster: %w", c.err))
		}
	})
}

// enterStage begins a stage, and waits for the clients to go through it.
func (c *sharedCluster) enterStage(stage string) {
	c.waitFor("the stage is set", func() bool { return c.admin.Set(c.ctx, "stage", stage, 0).Err() == nil })
	for _, name := range c.names {
		// A client that hangs hits its own timeout.
		for c.admin.Get(c.ctx, "reached:"+name).Val() != stage {
			if _, exited := c.exited.Load(name); exited {
				break
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// createRedstart makes two shards, and returns a function that adds a third.
func (c *sharedCluster) createRedstart(p serverProgram) (reshard func()) {
	var addrs []string
	for i := range 3 * groupSize {
		c.addNode(p, 0, "--cluster-enabled", "yes", "--io-threads", "1", "--group-election-timeout", electionTimeoutMillis)
		addrs = append(addrs, c.nodes[i].Server.Addr)
	}
	operate := func(args ...string) { c.runProgram(program{".", append([]string{p.program, "cluster"}, args...)}) }
	operate(slices.Concat([]string{"create", "--replicas", "2"}, addrs[:2*groupSize])...)
	return func() { operate(slices.Concat([]string{"add-shard", addrs[0]}, addrs[2*groupSize:])...) }
}

func (c *sharedCluster) createRedis() {
	for _, s := range must(refserver.StartCluster(c.ctx, refserver.Redis, 3, 1, append(journalArgs("always"), "--cluster-node-timeout", "3000")...)) {
		c.cleanups = append(c.cleanups, s.Stop)
		c.trackNode(s)
	}
	for _, replica := range c.nodes[3:] {
		c.waitFor("the replicas follow", func() bool { return strings.Contains(replica.Info(c.ctx).Val(), "master_link_status:up") })
	}
}

func (c *sharedCluster) reshardRedis() {
	must(refserver.RunCLI(c.ctx, refserver.Redis, "--cluster", "reshard", c.nodes[0].Server.Addr, "--cluster-slots", "500", "--cluster-yes",
		"--cluster-from", c.nodes[0].ClusterMyID(c.ctx).Val(), "--cluster-to", c.nodes[2].ClusterMyID(c.ctx).Val()))
}

// killPrimary kills the primary of the shard that imported slots.
func (c *sharedCluster) killPrimary(p serverProgram) {
	slots := must(c.nodes[0].ClusterSlots(c.ctx).Result()) //nolint:staticcheck // It is the plainest list of primaries.
	last := slices.MaxFunc(slots, func(a, b redis.ClusterSlot) int { return a.End - b.End })
	primary := c.nodes[slices.IndexFunc(c.nodes, func(n member) bool { return n.Server.Addr == last.Nodes[0].Addr })]
	if p.name != "redstart" {
		// Redis would lose the writes that its replica lacks.
		requireNoError(primary.Do(c.ctx, "CLIENT", "PAUSE", "60000", "WRITE").Err())
		offset := must(primary.Do(c.ctx, "ROLE").Slice())[1].(int64)
		c.waitFor("the replica has every write", func() bool {
			acknowledged := must(primary.Do(c.ctx, "ROLE").Slice())[2].([]any)[0].([]any)[2].(string)
			return must(strconv.ParseInt(acknowledged, 10, 64)) >= offset
		})
	}
	requireNoError(primary.Stop())
}

// runProgram runs a program, which must succeed.
func (s *suite) runProgram(p program) string {
	out, err := p.command(s.ctx, 0).CombinedOutput()
	if err != nil {
		requireNoError(fmt.Errorf("%s: %w\n%s", p.argv, err, out))
	}
	return string(out)
}

// runInCluster runs a program with its name as its argument.
func (p program) runInCluster(ctx context.Context, name string, node *refserver.Server, out io.Writer) error {
	return program{p.dir, slices.Concat(p.argv, []string{name})}.run(ctx, node, out)
}

// runStages runs the stages for a client written in Go. write makes an acknowledged write under
// a new id, and returns a function that verifies it. get, set and write may fail as a check
// does.
func (s *suite) runStages(name string, get func(key string) string, set func(key, value string), write func(id string) (verify func())) {
	var written []func()
	retry := func(description string, steps func()) {
		s.waitFor(description, func() bool {
			attempt := &suite{ctx: s.ctx, out: io.Discard}
			attempt.check(description, steps)
			if attempt.err != nil {
				fmt.Fprintln(s.out, description+":", attempt.err)
			}
			return attempt.err == nil
		})
	}
	s.check("writes continue through a reshard and a failover", func() {
		writeCounts, attempts := map[string]int{}, 0
		for writeCounts[lastStage] < writesPerStage {
			var stage string
			retry("a write succeeds", func() {
				stage, attempts = get("stage"), attempts+1
				written = append(written, write(fmt.Sprint(name, attempts)))
			})
			writeCounts[stage]++
			if writeCounts[stage] == writesPerStage {
				retry("the stage is reported", func() { set("reached:"+name, stage) })
			} else if writeCounts[stage] > writesPerStage {
				time.Sleep(50 * time.Millisecond)
			}
		}
	})
	s.check("no acknowledged write is lost", func() {
		for _, verify := range written {
			retry("a write is readable", verify)
		}
	})
}

func goRedisCluster(node *refserver.Server) *redis.ClusterClient {
	return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{node.Addr}, ClusterStateReloadInterval: 2 * time.Second})
}

func goRedisInCluster(ctx context.Context, name string, node *refserver.Server, out io.Writer) error {
	c := goRedisCluster(node)
	defer func() { _ = c.Close() }()
	s := &suite{ctx: ctx, out: out}
	get := func(key string) string { return must(c.Get(ctx, key).Result()) }
	s.runStages(name, get, func(key, value string) { requireNoError(c.Set(ctx, key, value, 0).Err()) }, func(id string) func() {
		must(c.TxPipelined(ctx, func(p redis.Pipeliner) error {
			p.Set(ctx, id, id, time.Hour)
			return p.SAdd(ctx, "{"+id+"}:twin", id).Err()
		}))
		return func() {
			equal(get(id), id)
			equal(must(c.Exists(ctx, id, "{"+id+"}:twin").Result()), 2)
		}
	})
	s.check("messages, to all and in a shard", func() {
		all, shard := c.Subscribe(ctx, "news"), c.SSubscribe(ctx, "local news")
		defer func() { _, _ = all.Close(), shard.Close() }()
		broadcastMessages, shardMessages := all.Channel(), shard.Channel()
		s.waitFor("they arrive", func() bool {
			c.Publish(ctx, "news", "hello")
			c.SPublish(ctx, "local news", "hello")
			return len(broadcastMessages) > 0 && len(shardMessages) > 0
		})
	})
	return s.err
}

// toolsInCluster runs Redis's own tools after the reshard, and again after the failover.
func toolsInCluster(ctx context.Context, name string, node *refserver.Server, out io.Writer) error {
	bin, err := refserver.Install(ctx, refserver.Redis)
	if err != nil {
		return err
	}
	s, port := &suite{ctx: ctx, out: out}, strconv.Itoa(node.Port)
	expectOutput := func(expected, tool string, args ...string) {
		s.waitFor(fmt.Sprint(tool, args, " prints ", expected), func() bool {
			text, err := program{".", append([]string{bin + "/" + tool}, args...)}.command(ctx, 0).CombinedOutput()
			if err == nil && strings.Contains(string(text), expected) {
				return true
			}
			fmt.Fprintf(out, "%s%v\n", text, err)
			time.Sleep(time.Second)
			return false
		})
	}
	c := goRedisCluster(node)
	defer func() { _ = c.Close() }()
	for _, stage := range []string{"start", "resharded", lastStage} {
		for ctx.Err() == nil && s.err == nil && c.Get(ctx, "stage").Val() != stage {
			time.Sleep(200 * time.Millisecond)
		}
		s.check(stage+": redis-cli -c", func() {
			for _, key := range []string{"a", "b", "c", "d"} {
				expectOutput("OK", "redis-cli", "-c", "-p", port, "SET", key, stage)
				expectOutput(stage, "redis-cli", "-c", "-p", port, "GET", key)
			}
		})
		s.check(stage+": redis-cli --cluster check, info and call", func() {
			expectOutput("All nodes agree about slots configuration", "redis-cli", "--cluster", "check", node.Addr)
			expectOutput("All 16384 slots covered", "redis-cli", "--cluster", "check", node.Addr)
			expectOutput(" masters.", "redis-cli", "--cluster", "info", node.Addr)
			expectOutput(node.Addr+": PONG", "redis-cli", "--cluster", "call", node.Addr, "PING")
		})
		if stage == "resharded" {
			s.check("redis-benchmark --cluster", func() {
				expectOutput(`"GET"`, "redis-benchmark", "--cluster", "-p", port, "-t", "set,get", "-n", "600", "-c", "6", "--csv")
			})
		}
		s.check(stage+": done", func() { expectOutput("OK", "redis-cli", "-c", "-p", port, "SET", "reached:"+name, stage) })
	}
	return s.err
}
