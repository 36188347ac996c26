//go:build unix

package failover

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/harness"
)

var steadyDuration = flag.Duration("steady", 0, "how long to load a group with its default timeouts; without it, a second with long ones")

func TestSteadyLoadWithSnapshotsAndALongScriptCausesNoElection(t *testing.T) {
	t.Parallel()
	settings, duration, script := []string{"--auto-aof-rewrite-min-size", "4mb"}, *steadyDuration, 2*time.Second
	if duration == 0 {
		// On a loaded machine a process can stall for longer than the default timeout.
		settings, duration, script = append(settings, "--group-election-timeout", harness.LongElectionTimeout), time.Second, 100*time.Millisecond
	}
	h := harness.StartGroup(t, settings...)
	primary := h.WaitForGroup(h.Nodes...)
	control := h.Dial(primary.Addr, harness.Timeout)
	defer control.Close()
	before, err := control.Status()
	harness.Must(t, err)

	var stop atomic.Bool
	var writes atomic.Int64
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() { harness.Must(t, writeContinuously(h, primary, &stop, &writes)) })
	}
	for start := time.Now(); time.Since(start) < duration && err == nil; time.Sleep(duration / 10) {
		_, err = control.Do("EVAL", `local function now() local t = redis.call('TIME') return t[1] * 1e6 + t[2] end
			local from = now() while now() - from < tonumber(ARGV[1]) do end`, "0", fmt.Sprint(script.Microseconds()))
		_, _ = control.Do("BGSAVE", "SCHEDULE")
	}
	stop.Store(true)
	writers.Wait()
	harness.Must(t, err)
	if after, err := control.Status(); err != nil || after.Term != before.Term {
		t.Errorf("the term went from %d to %d: %v", before.Term, after.Term, err)
	}
	t.Logf("%d writes and %d snapshots at the primary", writes.Load(), strings.Count(primary.ReadLog(), "Saved a snapshot"))
}

// writeContinuously writes as fast as a node answers, and counts what is acknowledged.
func writeContinuously(h *harness.Harness, n *harness.Node, stop *atomic.Bool, writes *atomic.Int64) error {
	const pipeline = 64
	c, value := h.Dial(*n.Backend.Load(), harness.Timeout), strings.Repeat("v", 100)
	defer c.Close()
	for !stop.Load() {
		var batch []string
		for from, i := writes.Load(), int64(0); i < pipeline; i++ {
			batch = append(batch, fmt.Sprintf("SET key%d %s\r\n", (from*7919+i)%500000, value))
		}
		_, _ = c.Conn.Write([]byte(strings.Join(batch, "")))
		for range pipeline {
			if _, err := c.Receive(); err != nil {
				return err
			}
			writes.Add(1)
		}
	}
	return nil
}

func TestLeadershipTransferUnderLoadAcknowledgesEveryAppliedWrite(t *testing.T) {
	t.Parallel()
	h := harness.StartGroup(t, "--group-election-timeout", harness.LongElectionTimeout)
	var gaps []time.Duration
	for round := range max(2, *failovers/10) {
		old, key := h.WaitForGroup(h.Nodes...), fmt.Sprint("counter", round)
		successor := h.NodesExcept(old)[0]
		c, next := h.Dial(old.Addr, harness.Timeout), h.Dial(successor.Addr, harness.Timeout)
		var transfer sync.WaitGroup
		last, acknowledged := "", time.Now()
		for reply, err := c.Do("INCR", key); err == nil; reply, err = c.Do("INCR", key) {
			if last, acknowledged = reply, time.Now(); last == "20" {
				transfer.Go(func() { h.Expect(old.Addr, "OK", "GROUP", "HANDOVER", successor.Addr) })
			}
		}
		for _, err := next.Do("SET", "k", "v"); err != nil; _, err = next.Do("SET", "k", "v") {
			harness.Must(t, next.Err)
		}
		gaps = append(gaps, time.Since(acknowledged).Round(100*time.Microsecond))
		if got, _ := next.Do("GET", key); got != last {
			t.Errorf("the counter is %s, but the last reply was %s", got, last)
		}
		transfer.Wait()
		c.Close()
		next.Close()
	}
	slices.Sort(gaps)
	t.Logf("%d leadership transfers stopped writes for a median of %v and at most %v", len(gaps), gaps[len(gaps)/2], gaps[len(gaps)-1])
}
