//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/bench/load"
	"github.com/redstart-db/redstart/bench/report"
)

func init() {
	var rows []row
	for _, count := range []int{1, 50, 1000, 10_000} {
		depths := []int{1, 16}
		if count > 1000 {
			depths = depths[:1] // connecting takes longer than the rounds
		}
		rows = append(rows, atPipelines(row{
			name: fmt.Sprintf("tcp-%d/get", count), sharedSetup: "tcp", settings: []string{"--maxclients", "10100"}, data: millionKeys,
			workload: speed{request: getAny, connections: count, floor: replyBulk(32)},
		}, depths...)...)
	}
	for _, transport := range []row{{name: "unix", unixSocket: true}, {name: "tls", tls: true}, {name: "threads", threaded: true}} {
		get, set := transport, transport
		get.name, get.workload = transport.name+"/get", speed{request: getAny, byThroughput: transport.threaded}
		set.name, set.workload = transport.name+"/set", speed{request: setAny, byThroughput: transport.threaded}
		for _, r := range slices.Concat(atPipelines(get, 1, 16), atPipelines(set, 16)) {
			r.sharedSetup, r.data = transport.name, millionKeys
			rows = append(rows, r)
		}
	}
	register(group{
		name: "connections",
		description: "1M random 16-byte keys with 32-byte values, on 50 connections unless the name gives their number. pN is the " +
			"pipeline's depth. TLS is 1.3, without its handshakes. threads: each server has `io-threads` and every core but the " +
			"load's, or on two cores both, one of which it shares with the load. embedded: one goroutine calls the library's Do.",
		rows: append(rows, row{name: "embedded/get", workload: embedded{"GET"}}, row{name: "embedded/set", workload: embedded{"SET"}}),
	})
}

// embedded measures a command of the library, within the benchmark's own process.
type embedded struct{ command string }

func (w embedded) plan() plan {
	var library *redstart.Server
	var names []any
	stored := any(letters()[:32])
	prepare := func(ctx context.Context, servers []*server) (_ []*server, rounds int, err error) {
		if len(servers) == 0 {
			return nil, 0, nil
		}
		library, err = redstart.Open(redstart.Options{})
		for i := 0; i < million && err == nil; i++ {
			_, err = library.Do(ctx, "SET", key(load.InOrder)(nil, i, nil), stored)
			names = append(names, key(load.Scattered(million))(nil, i, nil))
		}
		return servers, servers[0].session.rounds, err
	}
	next := 0
	measure := func(ctx context.Context, _ *server, duration time.Duration) ([]report.Figure, error) {
		args := []any{w.command, nil, stored}
		if w.command == "GET" {
			args = args[:2]
		}
		before, err := cpuTime(os.Getpid())
		first := next
		for start := time.Now(); err == nil && (next%1024 > 0 || time.Since(start) < duration); next++ {
			args[1] = names[next%million]
			_, err = library.Do(ctx, args...)
		}
		after, cpuErr := cpuTime(os.Getpid())
		return []report.Figure{comparedFigure(cpuPerCommand, float64(after-before)/float64(next-first))}, errors.Join(err, cpuErr)
	}
	// It is marked once only so that the idle process which stands for Redstart is not profiled.
	return plan{redstartOnly: true, once: true, prepare: prepare, measure: measure, finish: func() {
		if library != nil {
			_ = library.Close() // it has no files
		}
	}}
}
