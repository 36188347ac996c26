//go:build unix

package cluster

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/testutil/harness"
)

// history records the clients' operations. They work on pairs of keys, which every write leaves
// equal. A pair lasts for one round, to keep the checker's search short.
type history struct {
	*cluster
	tags      []string
	startTime time.Time
	round     atomic.Int64
	serial    atomic.Int64

	mu     sync.Mutex
	byPair map[string][]porcupine.Operation
}

func (h *history) now() int64 { return int64(time.Since(h.startTime)) }

func (h *history) pair(tag string) string { return fmt.Sprint(tag, h.round.Load()) }

const incrementBoth = "return {redis.call('INCR', KEYS[1]), redis.call('INCR', KEYS[2])}"

// buildCommands returns one variant of the commands for r. The last reply is the result.
func buildCommands(r harness.Request, variant int) [][]string {
	a, b, value := r.Key+"a", r.Key+"b", strconv.FormatInt(r.Value, 10)
	switch {
	case r.Command == "SET":
		return [][]string{{"MSET", a, value, b, value}}
	case r.Command == "GET" && variant%2 == 0:
		return [][]string{{"MGET", a, b}}
	case r.Command == "GET":
		return [][]string{{"GET", b}}
	case variant%2 == 0:
		return [][]string{{"EVAL", incrementBoth, "2", a, b}}
	}
	return [][]string{{"MULTI"}, {"INCR", a}, {"INCR", b}, {"EXEC"}}
}

// run makes a request, records its outcome, and returns the first error.
func (h *history) run(c *harness.Client, r harness.Request, variant int) (first error) {
	op, sent := porcupine.Operation{Input: r, Call: h.now()}, buildCommands(r, variant)
	if c.Err != nil {
		return c.Err
	}
	for _, command := range sent {
		c.Send(command...)
	}
	var reply string
	var err error
	for range sent {
		reply, err = c.Receive()
		if first == nil {
			first = err
		}
	}
	op.Return = h.now()
	a, b, both := strings.Cut(reply, " ")
	op.Output, _ = strconv.ParseInt(a, 10, 64)
	switch {
	case respclient.IsReplyError(err) || err != nil && r.Command == "GET":
		return first
	case err != nil:
		op.Output, op.Return = harness.Unknown, math.MaxInt64
	case both && a != b:
		h.Errorf("%v gave %q", sent, reply)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byPair[r.Key] = append(h.byPair[r.Key], op)
	return first
}

// runClient follows redirects, but often picks a random node, so the history shows if two nodes
// serve one slot.
func (h *history) runClient(rng *rand.Rand, stop *atomic.Bool) {
	clients, owners := map[string]*harness.Client{}, map[string]string{}
	for ; !stop.Load(); time.Sleep(time.Duration(rng.IntN(4000)) * time.Microsecond) {
		tag := h.tags[rng.IntN(len(h.tags))]
		addr := owners[tag]
		if addr == "" || rng.IntN(4) == 0 {
			addr = h.Nodes[rng.IntN(len(h.Nodes))].Addr
		}
		if c := clients[addr]; c == nil || c.Err != nil {
			if c != nil {
				c.Close()
			}
			clients[addr] = h.Dial(addr, 3*time.Second)
			// A dead node's proxy accepts, and each write with no known outcome doubles the search.
			_, _ = clients[addr].Do("PING")
		}
		r := harness.Request{Command: []string{"GET", "GET", "SET", "INCR", "INCR"}[rng.IntN(5)], Key: h.pair(tag), Value: h.serial.Add(1) << 24}
		if err := h.run(clients[addr], r, rng.IntN(2)); err != nil {
			owners[tag] = parseRedirect(err.Error())
		} else {
			owners[tag] = addr
		}
	}
	for _, c := range clients {
		c.Close()
	}
}

// runOnAnyNode sends r to each node in turn, until one serves it.
func (h *history) runOnAnyNode(r harness.Request) {
	h.Helper()
	h.WaitUntil(fmt.Sprint("a node to serve ", r), func() (errs error) {
		for _, n := range h.runningNodes(h.Nodes) {
			c := h.Dial(n.Addr, harness.Timeout)
			err := h.run(c, r, 0)
			c.Close()
			if err == nil {
				return nil
			}
			errs = errors.Join(errs, err)
		}
		return errs
	})
}

func (h *history) writeEveryPair() {
	h.Helper()
	for _, tag := range h.tags {
		h.runOnAnyNode(harness.Request{Command: "INCR", Key: h.pair(tag)})
	}
}

// check ends each history with a read, which shows any write that was lost. It returns
// the number of operations.
func (h *history) check() (total int) {
	for pair := range h.byPair {
		h.runOnAnyNode(harness.Request{Command: "GET", Key: pair})
	}
	for pair, ops := range h.byPair {
		total += len(ops)
		if !porcupine.CheckOperations(harness.RegisterModel, ops) {
			h.Errorf("the %d operations on %s are not linearizable", len(ops), pair)
		}
	}
	return total
}
