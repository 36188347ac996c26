//go:build soak && linux

package soak

import (
	"context"
	"flag"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/harness"
)

var (
	duration      = flag.Duration("duration", 30*time.Minute, "how long to keep up the load")
	rate          = flag.Int("rate", 200, "commands a second for each deployment")
	faultInterval = flag.Duration("calm", 10*time.Second, "the pause between faults")
	firstPort     = flag.Int("port", 24600, "the first of 300 ports, which should be outside the ephemeral range")
	checkLeaks    = flag.Bool("level", true, "require resource usage to stop growing, which takes a few minutes")
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestSoak(t *testing.T) {
	for i, kind := range []struct {
		name string
		open func(*deployment)
	}{{"standalone", openStandalone}, {"group", openGroup}, {"cluster", openCluster}} {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			d := &deployment{Harness: harness.New(t, 0), nextPort: *firstPort + 100*i}
			kind.open(d)
			defer d.client.Close()
			d.soak()
		})
	}
}

func (d *deployment) soak() {
	ctx, stop := context.WithTimeout(d.Context(), *duration)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	load, gauges := newLoad(d), map[*node]*history{}
	running.Go(func() { load.run(ctx) })
	running.Go(func() { d.churn(ctx) })
	for _, n := range d.longLived {
		h := new(history)
		gauges[n] = h
		running.Go(func() { runEvery(ctx, *duration/300, func() { h.sample(n) }) })
	}
	faults := 0
	for ; sleep(ctx, *faultInterval); faults++ {
		d.faults[faults%len(d.faults)]()
	}
	running.Wait()

	d.Logf("%d faults", faults)
	load.check()
	for _, replicaSets := range d.replicaSets {
		d.expectIdentical(replicaSets)
	}
	evicted := false
	for _, n := range d.longLived {
		gauges[n].check(d.T, n)
		evicted = evicted || !strings.Contains(d.Do(n.addr, "INFO", "stats"), "evicted_keys:0\r")
	}
	if *checkLeaks && !evicted {
		d.Error("nothing was evicted")
	}
	for _, n := range d.all {
		n.checkLog()
	}
}

func (d *deployment) expectIdentical(replicaSets []*node) {
	var digests []string
	for start := time.Now(); time.Since(start) < harness.Timeout; time.Sleep(time.Second) {
		digests = nil
		for _, n := range replicaSets {
			digests = append(digests, d.Do(n.addr, "DEBUG", "DIGEST"))
		}
		if len(slices.Compact(slices.Clone(digests))) == 1 && digestOfData.MatchString(digests[0]) {
			d.Logf("%d copies of %s keys are identical", len(replicaSets), d.Do(replicaSets[0].addr, "DBSIZE"))
			return
		}
	}
	d.Errorf("the digests of %s are %q", addresses(replicaSets), digests)
	first := replicaSets[0].summarizeKeys()
	for _, n := range replicaSets[1:] {
		other, shown := n.summarizeKeys(), 0
		for _, key := range slices.Concat(slices.Collect(maps.Keys(first)), slices.Collect(maps.Keys(other))) {
			if first[key] != other[key] && shown < 10 {
				d.Logf("%s is %q at %s, and %q at %s", key, first[key], replicaSets[0].addr, other[key], n.addr)
				shown++
			}
		}
	}
}

var digestOfData = regexp.MustCompile(`^0*[1-9a-f][0-9a-f]*$`)

// summarizeKeys returns each key's expiration time and length, to diagnose a difference.
func (n *node) summarizeKeys() map[string]string {
	c := n.Dial(n.addr, harness.Timeout)
	defer c.Close()
	query := func(args ...string) string { text, _ := c.Do(args...); return text }
	query("READONLY")
	summaries := map[string]string{}
	for key := range strings.FieldsSeq(query("KEYS", "*")) {
		summaries[key] = "expiration " + query("PEXPIRETIME", key) + ", length "
		for _, length := range strings.Fields("STRLEN HLEN LLEN SCARD ZCARD XLEN") {
			summaries[key] += query(length, key)
		}
	}
	return summaries
}

// sleep waits for d, and returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// runEvery calls f once per period, and skips missed ticks.
func runEvery(ctx context.Context, period time.Duration, f func()) {
	for next := time.Now(); sleep(ctx, time.Until(next)) && ctx.Err() == nil; f() {
		if next = next.Add(period); time.Until(next) < 0 {
			next = time.Now()
		}
	}
}
