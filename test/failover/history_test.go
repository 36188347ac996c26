//go:build unix

package failover

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/group"
	"github.com/redstart-db/redstart/internal/testutil/harness"
)

var failovers = flag.Int("failovers", 6, "how many times to force a failover")

// tokenKey is the key from which fencing tokens are drawn throughout. The other keys
// last for one failover each, which keeps the checker's search short.
const tokenKey = "tokens"

// history records the operations that clients have sent to primaries.
type history struct {
	*harness.Harness
	startTime time.Time
	round     atomic.Int64
	serial    atomic.Int64
	written   atomic.Int64 // when the latest acknowledged write was sent

	mu    sync.Mutex
	byKey map[string][]porcupine.Operation
}

func (h *history) now() int64 { return int64(time.Since(h.startTime)) }

// run sends a request, calls between, and records the outcome.
func (h *history) run(c *harness.Client, r harness.Request, between func()) bool {
	op := porcupine.Operation{Input: r, Call: h.now()}
	if r.Command == "SET" {
		c.Send(r.Command, r.Key, strconv.FormatInt(r.Value, 10))
	} else {
		c.Send(r.Command, r.Key)
	}
	between()
	reply, err := c.Receive()
	op.Return = h.now()
	op.Output, _ = strconv.ParseInt(reply, 10, 64)
	switch {
	case respclient.IsReplyError(err) || err != nil && r.Command == "GET":
		return false
	case err != nil:
		op.Output, op.Return = harness.Unknown, math.MaxInt64
	case r.Command != "GET" && op.Call > h.written.Load():
		h.written.Store(op.Call)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byKey[r.Key] = append(h.byKey[r.Key], op)
	return err == nil
}

// connect dials n and reports whether n claims to be the primary.
func (h *history) connect(n *harness.Node, timeout time.Duration) (*harness.Client, bool) {
	c := h.Dial(n.Addr, timeout)
	s, _ := c.Status()
	return c, s.Self() != nil && s.Self().Role == group.Primary
}

func (h *history) key(n int) string { return fmt.Sprint("key", h.round.Load(), ".", n) }

func (h *history) runClient(rng *rand.Rand, stop *atomic.Bool) {
	for timeout := 300 * time.Millisecond; !stop.Load(); time.Sleep(5 * time.Millisecond) {
		c, ok := h.connect(h.Nodes[rng.IntN(len(h.Nodes))], timeout)
		for ; ok && !stop.Load(); time.Sleep(time.Duration(rng.IntN(2000)) * time.Microsecond) {
			r := harness.Request{Command: []string{"GET", "GET", "SET", "INCR"}[rng.IntN(4)], Key: h.key(rng.IntN(4)), Value: h.serial.Add(1) << 24}
			if rng.IntN(4) == 0 {
				r = harness.Request{Command: "INCR", Key: tokenKey}
			}
			ok = h.run(c, r, func() {})
		}
		c.Close()
		timeout = time.Duration(300+rng.IntN(1700)) * time.Millisecond
	}
}

// waitForWrite returns how long it takes until a write sent from now on is acknowledged.
func (h *history) waitForWrite() time.Duration {
	from := h.now()
	h.WaitUntil("a write", func() error { return harness.ErrorUnless(h.written.Load() > from, "none") })
	return time.Duration(h.now() - from)
}

// forceFailover injects one kind of fault into the primary until it has been replaced.
func (h *history) forceFailover(kind string, primary *harness.Node) (outage time.Duration) {
	// This client reads from the old primary after the new one has accepted a write.
	staleClient, wasPrimary := h.connect(primary, harness.Timeout)
	defer staleClient.Close()
	undo := h.Heal
	switch kind {
	case "kill":
		h.Kill(primary)
		undo = func() { h.Start(primary) }
	case "lose disk":
		h.Wipe(primary)
		undo = func() { h.Start(primary) }
	case "pause":
		h.Signal(primary, syscall.SIGSTOP)
		undo = func() { h.Signal(primary, syscall.SIGCONT) }
	default:
		h.Isolate(primary, kind != "block inbound", kind != "block outbound")
	}
	if primary.Process == nil {
		outage = h.waitForWrite()
	}
	h.WaitUntil("another primary to write", func() error {
		for _, n := range h.NodesExcept(primary) {
			c, ok := h.connect(n, harness.Timeout)
			ok = ok && h.run(c, harness.Request{Command: "SET", Key: h.key(0), Value: h.serial.Add(1) << 24}, func() {})
			c.Close()
			if ok {
				return nil
			}
		}
		return errors.New("no node accepts the write")
	})
	if wasPrimary {
		h.run(staleClient, harness.Request{Command: "GET", Key: h.key(0)}, undo)
	} else {
		undo()
	}
	return outage
}

func TestFailoversLoseNoWriteAndShowNoStaleRead(t *testing.T) {
	t.Parallel()
	h := &history{Harness: harness.StartGroup(t, "--auto-aof-rewrite-min-size", "100kb"), startTime: time.Now(), byKey: map[string][]porcupine.Operation{}}
	var stop atomic.Bool
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop.Store(true)
	for seed := range uint64(6) {
		clients.Go(func() { h.runClient(rand.New(rand.NewPCG(seed, 2)), &stop) })
	}
	var outages []time.Duration
	kinds := []string{"kill", "pause", "partition", "block outbound", "block inbound", "lose disk"}
	for round := range *failovers {
		h.round.Store(int64(round))
		primary := h.WaitForGroup(h.Nodes...)
		for range 5 {
			h.waitForWrite()
		}
		if outage := h.forceFailover(kinds[round%len(kinds)], primary); outage > 0 {
			outages = append(outages, outage.Round(time.Millisecond))
		}
	}
	stop.Store(true)
	clients.Wait()
	h.WaitForGroup(h.Nodes...)
	h.Kill(h.Nodes...)
	h.Start(h.Nodes...)
	h.readAll()
	total := 0
	for key, ops := range h.byKey {
		total += len(ops)
		if key == tokenKey {
			checkTokens(t, ops)
		} else if !porcupine.CheckOperations(harness.RegisterModel, ops) {
			t.Errorf("the %d operations on %s are not linearizable", len(ops), key)
		}
	}
	slices.Sort(outages)
	t.Logf("%d failovers, %d operations; after a kill, writes resumed in a median of %v and at most %v",
		*failovers, total, outages[len(outages)/2], outages[len(outages)-1])
}

// readAll ends each key's history with a read, which shows any write that was lost.
func (h *history) readAll() {
	c := &harness.Client{Err: errors.New("not connected")}
	defer func() { c.Close() }()
	for key := range h.byKey {
		h.WaitUntil("a last read", func() error {
			if h.run(c, harness.Request{Command: "GET", Key: key}, func() {}) {
				return nil
			}
			c.Close()
			if next, ok := h.connect(h.WaitForGroup(h.Nodes...), harness.Timeout); ok {
				c = next
			}
			return errors.New("it was refused")
		})
	}
}

// checkTokens checks that no token was issued twice, or after a higher one.
func checkTokens(t *testing.T, ops []porcupine.Operation) {
	last := ops[len(ops)-1].Output.(int64)
	issued := slices.DeleteFunc(ops[:len(ops)-1], func(op porcupine.Operation) bool { return op.Output == harness.Unknown })
	slices.SortFunc(issued, func(a, b porcupine.Operation) int { return int(a.Output.(int64) - b.Output.(int64)) })
	var latestCall int64 // the latest request for a lower token
	for i, op := range issued {
		switch {
		case i > 0 && op.Output == issued[i-1].Output:
			t.Fatalf("token %d was issued twice", op.Output)
		case op.Return < latestCall:
			t.Fatalf("a token below %d was issued after it", op.Output)
		case op.Output.(int64) > last:
			t.Fatalf("token %d was issued, but the counter ends at %d", op.Output, last)
		}
		latestCall = max(latestCall, op.Call)
	}
}
