//go:build soak && linux

package soak

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/harness"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

var loadDuration = flag.Duration("load-duration", 6*time.Second, "how long TestResourceLoads keeps up each load")

const (
	descriptorLimit = 256
	cacheBytes      = 100 * megabyte
	// Peak resident memory may be 1.5 times the live data, plus this.
	fixedAllowance = 128 * megabyte
)

// TestResourceLoads runs each load on a server with few descriptors, surplus idle
// connections and continual snapshots, then kills and restarts it. The server is
// killed as soon as it passes the memory cap.
func TestResourceLoads(t *testing.T) {
	for _, load := range listResourceLoads() {
		for _, size := range []struct{ elementCount, clientCount int }{{20_000, 20}, {500_000, 2}} {
			if load.source == "" && size.clientCount == 2 {
				continue // the load has one size
			}
			if load.singleClient {
				size.clientCount = 1
			}
			t.Run(fmt.Sprintf("%s/%d", load.name, size.elementCount), func(t *testing.T) {
				s := &cappedServer{Harness: harness.New(t, 0), dir: t.TempDir(), load: &load}
				s.run(size.elementCount, size.clientCount)
			})
		}
	}
}

type cappedServer struct {
	*harness.Harness
	dir        string
	load       *resourceLoad
	process    *refserver.Server
	control    *harness.Client
	dump       string
	iterations atomic.Int64
}

func (s *cappedServer) start() {
	args := []string{"--appendonly", "yes", "--enable-debug-command", "local", "--busy-reply-threshold", "0",
		"--logfile", filepath.Join(s.dir, "log")}
	if s.load.maxMemory {
		args = append(args, "--maxmemory", strconv.Itoa(cacheBytes), "--maxmemory-policy", "allkeys-lru")
	}
	process, err := refserver.StartProgram(s.Context(), harness.Program, refserver.Options{
		Prefix: []string{"sh", "-c", `ulimit -n $0 && exec "$@"`, strconv.Itoa(descriptorLimit)}, Dir: s.dir, Args: args,
	})
	harness.Must(s, err)
	s.Cleanup(func() { harness.Must(s, process.Stop()) })
	s.process = process
	s.control = s.connect()
}

func (s *cappedServer) connect() *harness.Client {
	c := s.Dial(s.process.Addr, harness.Timeout)
	s.Cleanup(c.Close)
	return c
}

func (s *cappedServer) call(args ...string) string {
	s.Helper()
	reply, err := s.control.Do(args...)
	harness.Must(s, err)
	return reply
}

func (s *cappedServer) getInfoNumber(field string) (number int) {
	_, rest, _ := strings.Cut(s.call("INFO"), "\n"+field+":")
	_, err := fmt.Sscan(rest, &number)
	harness.Must(s, err)
	return number
}

func (s *cappedServer) waitUntilZero(field string) {
	s.WaitUntil(field+" to be 0", func() error { return harness.ErrorUnless(s.getInfoNumber(field) == 0, "it is not") })
}

// measureLiveBytes fills the source keys, and returns the most data that one iteration holds.
func (s *cappedServer) measureLiveBytes(elementCount int) (liveBytes int) {
	const batchSize = 10_000
	for first := 0; s.load.source != "" && first < elementCount; first += batchSize {
		for _, key := range []string{"a", "b"} {
			script := `for i = ARGV[1] + 1, ARGV[1] + ARGV[2] do local member = 'member-of-a-large-value-' .. i ` + sourceScripts[s.load.source] + ` end`
			s.call("EVAL", script, "1", key, strconv.Itoa(first), strconv.Itoa(batchSize))
		}
	}
	if s.load.maxMemory {
		return cacheBytes
	}
	if strings.Contains(s.load.loop, "$dump") {
		s.dump = s.call("DUMP", "a")
	}
	commands := s.load.buildCommands(0, s.dump)
	for i, command := range commands {
		s.call(command...)
		if commands[0][0] != "MULTI" || i == len(commands)-1 {
			s.waitUntilZero("lazyfree_pending_objects")
			liveBytes = max(liveBytes, s.getInfoNumber("allocator_allocated"))
		}
	}
	return liveBytes
}

// enforceMemoryCap kills the server once its peak passes limit. stop returns the peak.
func (s *cappedServer) enforceMemoryCap(limit int) (stop func() (peak int)) {
	ctx, cancel := context.WithCancel(s.Context())
	peaks, pid := make(chan int, 1), s.process.PID
	go func() {
		for running := true; ; running = sleep(ctx, 20*time.Millisecond) {
			_, peak := harness.ReadUsage(pid)
			if peak > limit {
				s.Errorf("peak RSS = %d MB, expected at most %d MB", peak/megabyte, limit/megabyte)
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			if peak > limit || !running {
				peaks <- peak
				return
			}
		}
	}()
	stop = sync.OnceValue(func() int { cancel(); return <-peaks })
	s.Cleanup(func() { stop() })
	return stop
}

func (s *cappedServer) repeatLoad(ctx context.Context, c *harness.Client) {
	for ctx.Err() == nil {
		for _, command := range s.load.buildCommands(s.iterations.Add(1), s.dump) {
			if _, err := c.Do(command...); err != nil {
				s.Errorf("%s: %v", command[0], err)
				return
			}
		}
	}
}

func (s *cappedServer) run(elementCount, clientCount int) {
	s.start()
	liveBytes := s.measureLiveBytes(elementCount)
	limit := liveBytes*3/2 + fixedAllowance
	stopCap := s.enforceMemoryCap(limit)

	ctx, cancel := context.WithTimeout(s.Context(), *loadDuration)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	var connections []*harness.Client
	for range clientCount {
		c := s.connect()
		_, err := c.Do("PING")
		harness.Must(s, err)
		connections = append(connections, c)
	}
	for range descriptorLimit {
		s.connect()
	}
	for _, c := range connections {
		clients.Go(func() { s.repeatLoad(ctx, c) })
	}
	// The second half has no requested snapshots, and leaves a journal to replay.
	for end := time.Now().Add(*loadDuration / 2); time.Now().Before(end); s.waitUntilZero("rdb_bgsave_in_progress") {
		s.call("BGSAVE", "SCHEDULE")
	}
	clients.Wait()
	s.WaitUntil("keys with a TTL to expire", func() error {
		return harness.ErrorUnless(!strings.Contains(strings.ReplaceAll(s.call("INFO", "keyspace"), "expires=0", ""), "expires="), "some remain")
	})
	digest, saveCount, servingPeak := s.call("DEBUG", "DIGEST"), s.getInfoNumber("rdb_saves"), stopCap()
	if saveCount == 0 {
		s.Error("no snapshot was completed")
	}

	harness.Must(s, s.process.Stop())
	s.start()
	stopCap = s.enforceMemoryCap(limit)
	s.waitUntilZero("loading")
	if !s.load.maxMemory && s.call("DEBUG", "DIGEST") != digest { // a cache may evict at any time
		s.Error("the data differs after the restart")
	}
	s.Logf("live %d MB, limit %d MB, peak serving %d MB, peak restarting %d MB; %d iterations, %d snapshots",
		liveBytes/megabyte, limit/megabyte, servingPeak/megabyte, stopCap()/megabyte, s.iterations.Load(), saveCount)
}
