package datadir

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

var cuts = flag.Int("cuts", 400, "how many simulated power cuts to survive")

const cutsPerSeed = 4

// simulation is the history of one directory. A seed fixes the commands, the operation at
// which the disk stops, and what survives; snapshots race with them as they would.
type simulation struct {
	*machine
	rng *rand.Rand
	// states are digests of the data after each whole command or transaction,
	// from the last that was acknowledged as durable.
	states []uint64
}

func TestPowerCutsLoseNoAcknowledgedWriteAndSplitNoTransaction(t *testing.T) {
	for seed := range uint64(*cuts / cutsPerSeed) {
		s := &simulation{machine: newMachine(t), rng: rand.New(rand.NewPCG(seed, 0)), states: []uint64{0}}
		s.segmentSize, s.config.AutoAOFRewriteMinSize = 2<<10, 3<<10
		for cut := range cutsPerSeed + 1 {
			if err := s.runServer(cut < cutsPerSeed); err != nil {
				t.Fatalf("seed %d, after %d cuts: %v", seed, cut, err)
			}
		}
	}
}

// runServer starts a server, checks what it recovered, and writes to it until the disk stops.
func (s *simulation) runServer(cut bool) error {
	if s.rng.IntN(4) == 0 {
		s.fs.FailAfter(s.rng.IntN(12))
		if n, err := s.tryStart(); err == nil {
			_ = n.stop()
		}
		s.fs = s.fs.PowerCut(s.rng.Uint64())
	}
	n, err := s.tryStart()
	if err != nil {
		return err
	}
	recovered := n.digest()
	if !slices.Contains(s.states, recovered) {
		_ = n.stop()
		return fmt.Errorf("the data is in none of the %d states allowed; log:\n%s", len(s.states), &n.log)
	}
	s.states = []uint64{recovered}
	if cut {
		s.runWorkload(n, s.armFault())
	}
	_ = n.stop()
	s.fs = s.fs.PowerCut(s.rng.Uint64())
	return nil
}

// armFault makes the disk stop after a random number of operations. In some runs
// one operation fails before that, or the disk fills, and the server keeps running.
func (s *simulation) armFault() (stopped chan struct{}) {
	remainingOperations, operationsUntilError := s.rng.IntN(150), s.rng.IntN(600)
	if s.rng.IntN(10) == 0 {
		s.fs.SetCapacity(s.fs.Used() + s.rng.Int64N(64<<10))
	}
	stopped = make(chan struct{})
	s.fs.SetFault(func(vfs.Op, string) error {
		operationsUntilError--
		if operationsUntilError == 0 {
			return syscall.EIO
		}
		remainingOperations--
		if remainingOperations == -1 {
			close(stopped)
		}
		if remainingOperations < 0 {
			return vfs.ErrStopped
		}
		return nil
	})
	return stopped
}

func (s *simulation) runWorkload(n *node, stopped chan struct{}) {
	defer s.fs.SetCapacity(1 << 40)
	for range 200 {
		select {
		case <-stopped:
			return
		default:
		}
		switch s.rng.IntN(30) {
		case 0, 1:
			_, _ = n.try([]string{"BGSAVE", "BGREWRITEAOF", "SAVE"}[s.rng.IntN(3)])
		case 2, 3:
			n.engine.Tick()
		case 4:
			_ = n.configure(func(c *config.Config) { c.AppendFsync = []string{"always", "everysec", "no"}[s.rng.IntN(3)] })
		case 5:
			on := !s.config.AppendOnly || s.rng.IntN(2) == 0
			_ = n.configure(func(c *config.Config) { c.AppendOnly = on })
		case 6:
			if reply, _ := n.try("WAITAOF 1 0 0"); reply == "[1 0]" {
				s.states = s.states[len(s.states)-1:]
			}
		default:
			if !s.write(n) {
				return
			}
		}
	}
}

func (s *simulation) write(n *node) (answered bool) {
	steps := []string{randomWrite(s.rng)}
	if s.rng.IntN(3) == 0 {
		steps = []string{"MULTI", randomWrite(s.rng), randomWrite(s.rng), randomWrite(s.rng), "EXEC"}
	}
	var err error
	for _, step := range steps {
		if err == nil {
			var reply string
			if reply, err = n.try(step); strings.HasPrefix(reply, "-ERR unknown") {
				s.t.Fatal(reply)
			}
		}
	}
	state := n.digest()
	if changed := state != s.states[len(s.states)-1]; changed && err == nil && s.config.AppendOnly && s.config.AppendFsync == "always" {
		s.states = nil
	}
	s.states = append(s.states, state)
	return err == nil
}

var writes = []string{
	"SET s# V", "SET s# V PX 100000", "APPEND s# V", "INCR n#", "INCR n#", "DEL s# h#", "RENAME s# s#", "SELECT #",
	"HSET h# f# V", "HPEXPIRE h# 100000 FIELDS 1 f#", "SADD m# V #", "SPOP m#", "ZADD z# # V", "ZPOPMIN z#",
	"RPUSH l# V #", "LPOP l#", "XADD x# MAXLEN 5 * f V", "SWAPDB # #", "MOVE s# #", "FLUSHDB",
	`EVAL "redis.call('INCR','n#') redis.call('RPUSH','l#',ARGV[1]) redis.call('INCR','n#')" 0 V`,
}

// randomWrite turns each # into a small number, and V into a value of any size.
func randomWrite(rng *rand.Rand) string {
	command := strings.Map(func(r rune) rune {
		if r == '#' {
			return '0' + rng.Int32N(3)
		}
		return r
	}, writes[rng.IntN(len(writes))])
	return strings.Replace(command, " V", " "+strings.Repeat(fmt.Sprint(rng.Uint32()), 1+rng.IntN(1<<rng.IntN(8))), 1)
}
