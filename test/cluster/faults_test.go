//go:build unix

package cluster

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/testutil/harness"
)

var migrationCount = flag.Int("moves", 0, "how many migrations to inject a fault into, cycling through every step and victim; by default, the four hardest cases")

// migrationSteps recognise each step of a slot migration from the data on its connection.
var migrationSteps = []struct {
	name    string
	reached func(data []byte, sent int) bool
}{
	{"opened", func(data []byte, _ int) bool { return bytes.Contains(data, []byte("+READY")) }},
	{"copying", func(_ []byte, sent int) bool { return sent > 150<<10 }},
	{"frozen", func(data []byte, _ int) bool { return bytes.HasSuffix(data, []byte("\nADOPT\r\n")) }},
	{"adopted", func(data []byte, _ int) bool { return bytes.Contains(data, []byte("+ADOPTED")) }},
	{"closed", func(data []byte, sent int) bool { return data == nil && sent > 150<<10 }},
}

var victims = []string{"source", "target", "metadata leader", "command", "link", "both shards"}

// A fault is injected into victim while the migration is paused at step.
type fault struct{ step, victim string }

func planFaults() (faults []fault) {
	if *migrationCount == 0 {
		return []fault{{"frozen", "source"}, {"adopted", "target"}, {"copying", "metadata leader"}, {"frozen", "command"}}
	}
	for i := range *migrationCount {
		faults = append(faults, fault{migrationSteps[i%len(migrationSteps)].name, victims[i/len(migrationSteps)%len(victims)]})
	}
	return faults
}

// pauseAtStep blocks the first migration that reaches the named step. Sending true on release
// resumes it, and false closes its connection.
func (h *history) pauseAtStep(name string) (paused chan struct{}, release chan bool) {
	paused, release = make(chan struct{}, 1), make(chan bool, 1)
	var once atomic.Bool
	h.OnConnect.Store(new(func(first []byte) harness.Interceptor {
		if !bytes.Contains(first, []byte("SHARD\r\n$4\r\nLINK")) {
			return nil
		}
		var sent atomic.Int64
		return func(data []byte, fromTarget bool) bool {
			if !fromTarget {
				sent.Add(int64(len(data)))
			}
			for _, step := range migrationSteps {
				if step.name == name && step.reached(data, int(sent.Load())) && !once.Swap(true) {
					paused <- struct{}{}
					return <-release
				}
			}
			return true
		}
	}))
	return paused, release
}

func (h *history) rebalance() *exec.Cmd {
	return exec.CommandContext(h.Context(), harness.Program, "cluster", "rebalance", h.Nodes[0].Addr)
}

// migrateWithFault migrates slots to unbalance the shards or, if the victim is the rebalance
// command, to rebalance them.
func (h *history) migrateWithFault(fault fault, from int, rng *rand.Rand) {
	before := h.waitUntilConverged(0)
	slots := slotsOf(before, from)
	slots.Remove(slots.Ranges()[0].First)
	command := h.rebalance()
	if fault.victim == "command" {
		h.startMigration(slots, from, 1-from)
		before, from = h.waitUntilConverged(before.Metadata.Epoch), 1-from
	}
	h.writeEveryPair()
	paused, release := h.pauseAtStep(fault.step)
	defer close(release)
	if fault.victim == "command" {
		harness.Must(h, command.Start())
	} else {
		h.startMigration(slots, from, 1-from)
	}
	h.WaitUntil(fmt.Sprint("the migration step ", fault.step), func() error { return harness.ErrorUnless(len(paused) > 0, "not reached") })
	time.Sleep(100 * time.Millisecond) // for the clients to try both shards at this step

	var dead []*harness.Node
	switch fault.victim {
	case "source":
		dead = append(dead, h.waitForPrimary(from))
	case "target":
		dead = append(dead, h.waitForPrimary(1-from))
	case "metadata leader":
		dead = append(dead, h.findNode(before.MetadataLeader))
	case "both shards":
		dead = h.Nodes
	case "command":
		_ = command.Process.Kill() // It may have exited already.
		_ = command.Wait()
	}
	h.Kill(dead...)
	if len(dead) > 1 || rng.IntN(3) == 0 {
		h.start(dead...)
		dead = nil
	}
	if fault.victim == "source" {
		h.writeEveryPair() // What the dead primary had sent arrives after these.
	}
	release <- fault.victim != "link"
	if fault.victim == "command" {
		h.WaitUntil("the command to succeed", func() error { return h.rebalance().Run() })
	}
	after := h.waitUntilConverged(before.Metadata.Epoch)
	if slotsOf(after, from).Len() >= slotsOf(before, from).Len() {
		h.Fatalf("no slots have moved: %+v", after)
	}
	h.writeEveryPair()
	h.start(dead...)
}

// fillerCount is the number of keys per tag that no client touches, and the size of the tag's set.
const fillerCount = 1500

func (h *history) fill() {
	for _, tag := range h.tags {
		h.doWithRetry("EVAL", `for i = 1, tonumber(ARGV[1]) do
			redis.call('SET', KEYS[1] .. 'filler' .. i, string.rep('x', 50), 'EX', 100000)
			redis.call('SADD', KEYS[1], string.rep('y', 50) .. i)
		end`, "1", tag, strconv.Itoa(fillerCount))
	}
}

// checkKeyPlacement checks that one shard serves each tag, and that the shards have each key once.
func (h *history) checkKeyPlacement() {
	h.Helper()
	h.WaitUntil("every key to be at one shard", func() error {
		keys, expected := 0, len(h.tags)*(fillerCount+1+2*int(h.round.Load()+1))
		for _, tag := range h.tags {
			counts := []string{h.Do(h.waitForPrimary(0).Addr, "SCARD", tag), h.Do(h.waitForPrimary(1).Addr, "SCARD", tag)}
			slices.Sort(counts)
			if counts[0] != strconv.Itoa(fillerCount) || parseRedirect(counts[1]) == "" {
				return fmt.Errorf("the shards reply %q for %s", counts, tag)
			}
		}
		for shard := range h.shards {
			n, _ := strconv.Atoi(h.Do(h.waitForPrimary(shard).Addr, "DBSIZE"))
			keys += n
		}
		return harness.ErrorUnless(keys == expected, "got %d keys, expected %d", keys, expected)
	})
}

func TestMigrationsStayLinearizableUnderFaults(t *testing.T) {
	t.Parallel()
	h := &history{
		cluster:   startCluster(t, 2, 3, "--auto-aof-rewrite-min-size", "2mb", "--group-election-timeout", "400"),
		startTime: time.Now(), byPair: map[string][]porcupine.Operation{},
	}
	const tags, width = 8, slot.Count / 8
	for i := range tags {
		h.tags = append(h.tags, findTagIn(slot.Span(i*width+width/4, i*width+width/2)))
	}
	h.fill()
	var stop atomic.Bool
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop.Store(true)
	for seed := range uint64(5) {
		clients.Go(func() { h.runClient(rand.New(rand.NewPCG(seed, 2)), &stop) })
	}
	faults, rng := planFaults(), rand.New(rand.NewPCG(1, 3))
	for round, fault := range faults {
		h.round.Store(int64(round))
		s, largerShard := h.waitUntilConverged(0), 0
		if slotsOf(s, 1).Len() > slotsOf(s, 0).Len() {
			largerShard = 1
		}
		t.Log("injecting a fault into the", fault.victim, "at step", fault.step)
		h.migrateWithFault(fault, largerShard, rng)
		h.checkKeyPlacement()
	}
	stop.Store(true)
	clients.Wait()
	h.Kill(h.Nodes...)
	h.start(h.Nodes...)
	h.checkKeyPlacement()
	t.Logf("%d migrations with faults, %d operations", len(faults), h.check())
}
