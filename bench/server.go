//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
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

// The seeds of the data and of the measured requests differ, so that a measured write
// does not find its value already in place.
const (
	dataSeed = iota
	requestSeed
)

// floorVariable holds a load.Floor as JSON, and makes this program serve it.
const floorVariable = "REDSTART_BENCH_FLOOR"

// serveFloor is the main function of the floor's process, which is started like any other server.
func serveFloor(ctx context.Context, replies string) error {
	var floor load.Floor
	if err := json.Unmarshal([]byte(replies), &floor); err != nil {
		return fmt.Errorf("%s: %w", floorVariable, err)
	}
	port, err := strconv.Atoi(os.Args[slices.Index(os.Args, "--port")+1])
	if err != nil {
		return err
	}
	return floor.Serve(ctx, port, func(int) {})
}

// A server is one server under test in one row.
type server struct {
	session *session
	name    string
	row     row
	floor   *load.Floor

	process *refserver.Server // nil unless running
	control *redis.Client     // for what is not load
	port    int               // where the load goes
	tls     *tls.Config
	// dataLoaded says that a workload which loads its own data has done so.
	dataLoaded bool
	profiler   *profiler // nil unless what measureCPU times is being profiled
}

func (s *server) dir() string { return filepath.Join(s.session.dir, s.name+"-data") }

// ensureRunning starts the server and loads the row's data, unless it is running.
func (s *server) ensureRunning(ctx context.Context) error {
	if s.process != nil {
		return nil
	}
	if err := s.start(ctx); err != nil {
		return err
	}
	return s.fill(ctx, s.row.data...)
}

func (s *server) socket() string { return filepath.Join(s.session.dir, s.name+".sock") }

// memcached is a reference server for the rows that ask for it.
const memcached = "memcached"

// asMemcached starts memcached instead of a program that takes Redis's arguments, of which the
// fourth is the port. It stays the same user, so that it still dies with the benchmark.
var asMemcached = []string{"sh", "-c", fmt.Sprintf(`exec "$0" -l 127.0.0.1 -p "$4" -t 1 -m %d -u "$(id -un)"`, cacheBytes>>20)}

func (s *server) options(ctx context.Context) (refserver.Options, error) {
	options := refserver.Options{
		Args: s.row.settings, Dir: s.dir(),
		Prefix: []string{"taskset", "-c", strconv.Itoa(s.session.serverCore)},
	}
	if s.row.threaded {
		cores := s.session.spareCores
		options.Prefix[2] = strings.ReplaceAll(strings.Trim(fmt.Sprint(cores), "[]"), " ", ",")
		options.Args = slices.Concat(options.Args, []string{"--io-threads", strconv.Itoa(min(len(cores), 8))})
	}
	if s.row.unixSocket {
		options.Args = slices.Concat(options.Args, []string{"--unixsocket", s.socket()})
	}
	if s.session.port > 0 {
		options.Port = s.session.port + slices.Index(report.Servers, s.name)
	}
	switch s.name {
	case report.Subject:
		options.Args = slices.Concat(options.Args, s.row.ownSettings)
	case memcached:
		options.Prefix = append(options.Prefix, asMemcached...)
	case report.Floor:
		replies, err := json.Marshal(s.floor)
		if err != nil {
			return options, err
		}
		options.Prefix = append(options.Prefix, "env", floorVariable+"="+string(replies))
	}
	if s.row.tls {
		settings, err := s.prepareTLS(ctx, options.Port)
		if err != nil {
			return options, err
		}
		options.Args = slices.Concat(options.Args, settings)
	}
	return options, nil
}

// start runs the server on whatever its directory holds.
func (s *server) start(ctx context.Context) error {
	options, err := s.options(ctx)
	if err := errors.Join(err, os.MkdirAll(s.dir(), 0o700)); err != nil {
		return err
	}
	if s.process, err = refserver.StartProgram(ctx, s.session.programs[s.name], options); err != nil {
		return err
	}
	if !s.row.tls {
		s.port = s.process.Port
	}
	if s.name == report.Floor || s.name == memcached {
		return nil
	}
	s.control = redis.NewClient(&redis.Options{
		Addr: s.process.Addr, Protocol: 2, DisableIdentity: true, MaxRetries: -1, ReadTimeout: waitTimeout,
	})
	return waitUntil(ctx, time.Millisecond, func() (bool, error) {
		err := s.control.DBSize(ctx).Err()
		if redis.HasErrorPrefix(err, "LOADING") {
			return false, nil
		}
		return true, err
	})
}

// stop kills the server and keeps its directory.
func (s *server) stop() error {
	if s.process == nil {
		return nil
	}
	if s.control != nil {
		_ = s.control.Close()
	}
	err := s.process.Stop()
	s.process, s.control, s.dataLoaded = nil, nil, false
	return err
}

func (s *server) discard() error { return errors.Join(s.stop(), os.RemoveAll(s.dir())) }

// do sends one command outside the load.
func (s *server) do(ctx context.Context, command ...any) error {
	if err := s.control.Do(ctx, command...).Err(); err != nil {
		return fmt.Errorf("%v: %w", command[0], err)
	}
	return nil
}

// dial connects the load in the way that the row asks for.
func (s *server) dial(groups ...load.Clients) (*load.Generator, error) {
	target := load.Target{Port: s.port, TLS: s.tls, Memcached: s.name == memcached}
	if s.row.unixSocket {
		target.Socket = s.socket()
	}
	return target.Dial(groups...)
}

// translateRequests returns requests in the server's protocol.
func (s *server) translateRequests(requests load.Source) load.Source {
	if s.name == memcached {
		return load.ForMemcached(requests)
	}
	return requests
}

// readInfoCounter reads a number from INFO.
func (s *server) readInfoCounter(ctx context.Context, name string) (int, error) {
	info, err := s.control.Info(ctx).Bytes()
	return parseField(info, name), err
}

// run drives the groups of clients once, as load.Generator.Run does.
func (s *server) run(ctx context.Context, groups ...load.Clients) ([]load.Result, error) {
	generator, err := s.dial(groups...)
	if err != nil {
		return nil, err
	}
	defer generator.Close()
	return generator.Run(ctx)
}

func (s *server) fill(ctx context.Context, fills ...fill) error {
	if s.name == report.Floor {
		return nil
	}
	for _, f := range fills {
		clients := f.clients()
		clients.Requests, clients.Untimed = s.translateRequests(clients.Requests), true
		clients.Pipeline = 1 + bulkPipeline(f.request.Stream(dataSeed))/clients.Connections
		if _, err := s.run(ctx, clients); err != nil {
			return fmt.Errorf("loading data: %w", err)
		}
	}
	return ctx.Err()
}

// bulkPipeline is how many such requests make a batch for loading data. It takes one of them.
func bulkPipeline(requests load.Source) int {
	const batchBytes = 1 << 20
	return 1 + batchBytes/len(requests.Next(1))
}

// clients keeps the server busy with batches so few and short that a probe does not queue long.
func (f fill) clients() load.Clients {
	return load.Clients{Connections: 4, Pipeline: 64, Requests: f.request.Stream(dataSeed), Count: f.count}
}

// persist starts a background save or rewrite and returns when it has succeeded.
func (s *server) persist(ctx context.Context, job backgroundJob) error {
	if err := s.do(ctx, job.command); err != nil {
		return err
	}
	return waitUntil(ctx, 20*time.Millisecond, func() (bool, error) {
		info, err := s.control.Info(ctx, "persistence").Result()
		if err != nil || strings.Contains(info, job.running+":1") {
			return false, err
		}
		if !strings.Contains(info, job.status+":ok") {
			return false, fmt.Errorf("%s failed: %s is not ok", job.command, job.status)
		}
		return true, nil
	})
}

// A backgroundJob is a command with the fields of INFO that follow it.
type backgroundJob struct{ command, running, status string }

var (
	backgroundSave    = backgroundJob{"BGSAVE", "rdb_bgsave_in_progress", "rdb_last_bgsave_status"}
	backgroundRewrite = backgroundJob{"BGREWRITEAOF", "aof_rewrite_in_progress", "aof_last_bgrewrite_status"}
)

// waitForBackgroundWork waits until the server uses almost no CPU.
func (s *server) waitForBackgroundWork(ctx context.Context) error {
	const window = 30 * time.Millisecond
	last := -window
	return waitUntil(ctx, window, func() (bool, error) {
		used, err := cpuTime(s.process.PID)
		isIdle := used-last < window/10
		last = used
		return isIdle, err
	})
}

// waitTimeout bounds anything that the benchmark waits for.
const waitTimeout = 5 * time.Minute

// waitUntil calls done at intervals until it returns true or an error.
func waitUntil(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, interval); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
