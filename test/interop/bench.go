package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/bench/report"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

const (
	rounds = 3
	// turnDuration is one server's share of a round. Servers take turns under one warm client process.
	turnDuration = 2 * time.Second
	// warmUp is each server's turn before the rounds. Together they let a JIT compiler finish.
	warmUp = 3 * time.Second
)

// A workload is a real client under load. Its program reads lines of "PORT MILLISECONDS", works
// against that server for that long, and prints the number of operations that it finished.
type workload struct {
	name string
	load program
}

var (
	workloads = []workload{
		{"BullMQ jobs", node("jobs.js")},
		{"Redisson lock cycles", java("redisson", "-XX:+UseSerialGC", "LockCycles")},
	}
	benchServers = []string{report.Subject, refserver.Redis.Name, refserver.Valkey.Name}

	rate    = report.Measure{Name: "a second", MoreIsBetter: true, Compared: true}
	cpuCost = report.Measure{Name: "server CPU, µs each", Compared: true}
)

// benchmark runs each workload with the servers on one core and the client on another.
func benchmark(ctx context.Context, selected *regexp.Regexp) error {
	var results report.Results
	for _, m := range workloads {
		if !selected.MatchString(m.name) {
			continue
		}
		if err := m.measure(ctx, &results); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	fmt.Print(results.Ratios(), results.Details())
	return nil
}

func onCore(core int) []string { return []string{"taskset", "-c", strconv.Itoa(core)} }

func (m workload) measure(ctx context.Context, results *report.Results) error {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	// The servers outlive the client, which would otherwise try to reconnect to them.
	var servers []benchServer
	for _, fsync := range []string{"always", "everysec"} {
		for _, name := range benchServers {
			server, err := startBenchServer(ctx, name, fsync)
			if err != nil {
				return err
			}
			defer server.stop()
			servers = append(servers, server)
		}
	}
	running, err := program{m.load.dir, slices.Concat(onCore(0), m.load.argv)}.startSubprocess(ctx, 0, os.Stderr)
	if err != nil {
		return err
	}
	err = load{running}.runRounds(ctx, m.name, servers, results)
	return errors.Join(err, running.end(err != nil))
}

// A load is the running program of a workload.
type load struct{ *subprocess }

func (l load) runRounds(ctx context.Context, name string, servers []benchServer, results *report.Results) error {
	for _, server := range servers {
		if _, err := l.measureTurn(ctx, server, warmUp); err != nil {
			return err
		}
	}
	rows := map[string]*report.Rounds{"always": {}, "everysec": {}}
	for range rounds {
		for _, server := range servers {
			figures, err := l.measureTurn(ctx, server, turnDuration)
			if err != nil {
				return err
			}
			rows[server.fsync].Add(server.name, figures...)
		}
		slices.Reverse(servers) // so that a drift in the machine's speed favours none
	}
	for _, fsync := range []string{"always", "everysec"} {
		*results = append(*results, rows[fsync].Results(name+", "+fsync)...)
	}
	return nil
}

func (l load) measureTurn(ctx context.Context, server benchServer, length time.Duration) ([]report.Figure, error) {
	before, beforeErr := server.cpuSeconds(ctx)
	startTime := time.Now()
	l.sendLine(server.Port, length.Milliseconds())
	answer, loadErr := l.readLine()
	elapsed := time.Since(startTime)
	after, afterErr := server.cpuSeconds(ctx)
	done, countErr := strconv.ParseFloat(answer, 64)
	return []report.Figure{
		{Measure: rate, Value: done / elapsed.Seconds()},
		{Measure: cpuCost, Value: (after - before) * 1e6 / done},
	}, errors.Join(beforeErr, loadErr, afterErr, countErr)
}

type benchServer struct {
	*refserver.Server
	name, fsync string
	control     *redis.Client
}

func startBenchServer(ctx context.Context, name, fsync string) (benchServer, error) {
	found, err := findServerProgram(ctx, name)
	if err != nil {
		return benchServer{}, err
	}
	// Without rewrites, no server forks or compacts in the middle of a turn.
	settings := append(journalArgs(fsync), "--auto-aof-rewrite-percentage", "0")
	server, err := refserver.StartProgram(ctx, found.program, refserver.Options{Args: settings, Prefix: onCore(1)})
	if err != nil {
		return benchServer{}, err
	}
	return benchServer{server, name, fsync, redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: waitTimeout})}, nil
}

func (c benchServer) stop() {
	_ = c.control.Close()
	_ = c.Stop()
}

// cpuSeconds is the time that all the server's threads have run, in the kernel too.
func (c benchServer) cpuSeconds(ctx context.Context) (float64, error) {
	info := c.control.InfoMap(ctx, "cpu")
	user, userErr := strconv.ParseFloat(info.Item("CPU", "used_cpu_user"), 64)
	system, systemErr := strconv.ParseFloat(info.Item("CPU", "used_cpu_sys"), 64)
	return user + system, errors.Join(info.Err(), userErr, systemErr)
}
