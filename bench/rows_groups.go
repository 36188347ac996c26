//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/bench/load"
	"github.com/redstart-db/redstart/bench/report"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

func init() {
	register(group{
		name: "groups",
		description: "Three servers with `appendfsync always`, which share one core and one disk. Redstart is a group; " +
			"a reference server is a primary with two replicas. majority: SET of 1M random keys on 50 connections, and for a reference server " +
			"`WAITAOF 1 1 0` after each batch. failover: from kill -9 of the primary to the next acknowledged write; " +
			"a reference server has three Sentinels with `down-after-milliseconds 1000`.",
		rows: []row{
			{name: "majority-p1", workload: majority{pipeline: 1}},
			{name: "majority-p16", workload: majority{pipeline: 16}},
			{name: "failover", workload: failover{}},
		},
	})
}

// serverSet is up to three servers that hold the same data, and the Sentinels of a reference server.
type serverSet struct {
	*server
	processes []*refserver.Server
	clients   []*redis.Client
	primary   int
}

// withThreeServers measures three servers, while the one that was started for the round idles.
func withThreeServers(measure func(context.Context, *serverSet, time.Duration) ([]report.Figure, error)) plan {
	return plan{fresh: true, measure: func(ctx context.Context, s *server, duration time.Duration) (_ []report.Figure, err error) {
		t := &serverSet{server: s}
		defer func() { err = errors.Join(err, t.close()) }()
		if err := t.startReplicated(ctx); err != nil {
			return nil, err
		}
		return measure(ctx, t, duration)
	}}
}

func (t *serverSet) close() (err error) {
	for i, p := range t.processes {
		err = errors.Join(err, t.clients[i].Close(), p.Stop())
	}
	return err
}

func (t *serverSet) launch(ctx context.Context, o refserver.Options) error {
	o.Dir = filepath.Join(t.dir(), strconv.Itoa(len(t.processes)))
	o.Prefix = append([]string{"taskset", "-c", strconv.Itoa(t.session.serverCore)}, o.Prefix...)
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return err
	}
	p, err := refserver.StartProgram(ctx, t.session.programs[t.name], o)
	if err == nil {
		t.processes = append(t.processes, p)
		t.clients = append(t.clients, redis.NewClient(&redis.Options{Addr: p.Addr, Protocol: 2, DisableIdentity: true, MaxRetries: -1}))
	}
	return err
}

func (t *serverSet) startReplicated(ctx context.Context) error {
	var ports []int
	var addrs []string
	for len(ports) < 3 {
		port, err := refserver.FreePort(ctx)
		if err != nil {
			return err
		}
		if !slices.Contains(ports, port) {
			ports, addrs = append(ports, port), append(addrs, "127.0.0.1:"+strconv.Itoa(port))
		}
	}
	for i, port := range ports {
		args := journalArgs("always")
		if t.name == report.Subject {
			args = append(args, "--group", strings.Join(addrs, ","))
		} else {
			args = append(args, "--repl-diskless-sync-delay", "0")
			if i > 0 {
				args = append(args, "--replicaof", "127.0.0.1", strconv.Itoa(ports[0]))
			}
		}
		if err := t.launch(ctx, refserver.Options{Args: args, Port: port}); err != nil {
			return err
		}
	}
	if err := t.awaitPrimary(ctx, -1); err != nil {
		return err
	}
	return waitUntil(ctx, 10*time.Millisecond, func() (bool, error) {
		return !slices.ContainsFunc(t.clients, func(c *redis.Client) bool { return c.Get(ctx, "probe").Err() != nil }), nil
	})
}

// awaitPrimary returns once one of the servers that are not dead has accepted a write.
func (t *serverSet) awaitPrimary(ctx context.Context, dead int) error {
	return waitUntil(ctx, time.Millisecond, func() (bool, error) {
		for i, c := range t.clients[:3] {
			if i != dead && c.Set(ctx, "probe", 1, 0).Err() == nil {
				t.primary = i
				return true, nil
			}
		}
		return false, nil
	})
}

// majority measures writes that are on two disks of three when they are acknowledged.
type majority struct{ pipeline int }

// waitAOFSource ends each batch with a WAITAOF.
type waitAOFSource struct {
	load.Source
	batch []byte
}

func (c *waitAOFSource) Next(n int) []byte {
	c.batch = append(append(c.batch[:0], c.Source.Next(n-1)...), "*4\r\n$7\r\nWAITAOF\r\n$1\r\n1\r\n$1\r\n1\r\n$1\r\n0\r\n"...)
	return c.batch
}

func (w majority) plan() plan {
	recording := load.Record(setAny.Stream(requestSeed), recordingLength)
	return withThreeServers(func(ctx context.Context, t *serverSet, duration time.Duration) ([]report.Figure, error) {
		clients := load.Clients{Connections: 50, Pipeline: w.pipeline, Requests: new(recording)}
		if t.name != report.Subject {
			clients.Pipeline, clients.Requests = w.pipeline+1, &waitAOFSource{Source: clients.Requests}
		}
		generator, err := load.Target{Port: t.processes[t.primary].Port}.Dial(clients)
		if err != nil {
			return nil, err
		}
		defer generator.Close()
		if err := (speed{}).warmUp(ctx, t.server, generator, duration/5); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, duration)
		defer cancel()
		start := time.Now()
		results, err := generator.Run(ctx)
		if err != nil {
			return nil, err
		}
		writes := float64(results[0].Replies / clients.Pipeline * w.pipeline)
		return []report.Figure{{
			Measure: report.Measure{Name: "k writes/s", MoreIsBetter: true, Compared: true},
			Value:   writes / time.Since(start).Seconds() / 1000,
		}}, nil
	})
}

// failover measures how long writes stop when the primary dies.
type failover struct{}

func (failover) plan() plan {
	return withThreeServers(func(ctx context.Context, t *serverSet, _ time.Duration) ([]report.Figure, error) {
		if t.name != report.Subject {
			if err := t.startSentinels(ctx); err != nil {
				return nil, err
			}
		}
		start := time.Now()
		if err := t.processes[t.primary].Stop(); err != nil {
			return nil, err
		}
		err := t.awaitPrimary(ctx, t.primary)
		return []report.Figure{comparedFigure("failover ms", milliseconds(time.Since(start)))}, err
	})
}

// startSentinels starts a reference server's Sentinels, and waits until they know the replicas and each other.
func (t *serverSet) startSentinels(ctx context.Context) error {
	for i := range 3 {
		file := filepath.Join(t.dir(), fmt.Sprint("sentinel", i, ".conf"))
		text := fmt.Sprintf("sentinel monitor m 127.0.0.1 %d 2\nsentinel down-after-milliseconds m 1000\n"+
			"sentinel failover-timeout m 2000\n", t.processes[t.primary].Port)
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			return err
		}
		// A Sentinel's file must be its first argument.
		prefix := []string{"sh", "-c", `program=$1; shift; exec "$program" "$0" "$@"`, file}
		if err := t.launch(ctx, refserver.Options{Prefix: prefix, Args: []string{"--sentinel"}}); err != nil {
			return err
		}
	}
	return waitUntil(ctx, 50*time.Millisecond, func() (bool, error) {
		return !slices.ContainsFunc(t.clients[3:], func(c *redis.Client) bool {
			return !strings.Contains(c.Info(ctx, "sentinel").Val(), "slaves=2,sentinels=3")
		}), nil
	})
}
