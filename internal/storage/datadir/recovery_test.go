package datadir

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redstart-db/redstart/internal/network/conn"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const unlimitedCapacity = 1 << 40

// failWrite runs a write that fails the journal, and replaces the session that this closes.
func (n *node) failWrite(command string) {
	n.t.Helper()
	if reply, err := n.try(command); err == nil {
		n.t.Fatalf("the write was answered with %s", reply)
	}
	var err error
	n.session, err = conn.NewSession(n.engine)
	must(n.t, err)
}

func (n *node) retryRecovery() *node {
	n.clock.Advance(retryDelay)
	return n.tick()
}

func TestWritesResumeWhenAFullDiskHasSpaceAgain(t *testing.T) {
	for _, mode := range []string{"always", "everysec", "no"} {
		m := newMachine(t)
		m.config.AppendFsync = mode
		n := m.start().do("INCR n", "SAVE", "INCR n")
		for round := range 3 {
			m.fs.SetCapacity(m.fs.Used())
			n.failWrite(fmt.Sprintf("SET large %0100000d", round))
			n.retryRecovery().retryRecovery().do("INCR n -> -MISCONF", "GET large -> -MISCONF")
			m.fs.SetCapacity(unlimitedCapacity)
			n.retryRecovery().do(fmt.Sprint("INCR n -> ", 3+round), "STRLEN large -> 100000")
			if status := n.info("aof_last_write_status"); status != "ok" {
				t.Fatalf("appendfsync %s: aof_last_write_status is %s", mode, status)
			}
		}
		expected := n.digest()
		if n.do("WAITAOF 1 0 0 -> [1 0]").crash().digest() != expected {
			t.Fatalf("appendfsync %s: the data changed in the restart", mode)
		}
	}
}

func TestRecoveryNeverWritesOrSyncsTheFailedSegment(t *testing.T) {
	m := newMachine(t)
	n := m.start().do("SET k 1")
	m.fs.SetFault(failOn(vfs.OpSync, ".seg"))
	n.failWrite("SET k 2")
	m.fs.SetFault(func(op vfs.Op, name string) error {
		if op != vfs.OpRemove && strings.HasSuffix(name, "00000000000000000001.seg") {
			t.Errorf("%s of the failed segment", op)
		}
		return nil
	})
	n.tick().do("INCR k -> 3").crash().do("GET k -> 3")
}

func TestShutdownSavesAcknowledgedWritesThatAFailedSyncDropped(t *testing.T) {
	m := newMachine(t)
	m.config.AppendFsync = "no"
	n := m.start().do("SET k acknowledged")
	m.fs.SetFault(failOn(vfs.OpSync, ".seg"))
	if n.store.journal.Sync() == nil {
		t.Fatal("the sync succeeded")
	}
	m.fs.SetFault(nil)
	must(t, n.engine.Do(func() { must(t, n.store.Shutdown(false, false)) }))
	n.crash().do("GET k -> acknowledged")
}

func TestRecoveryAttemptsAreSpacedOut(t *testing.T) {
	m := newMachine(t)
	n := m.start()
	m.fs.SetFault(failOn(vfs.OpSync, ""))
	n.failWrite("SET k v")
	if count := n.tick().tick().tick().info("aof_rewrites_consecutive_failures"); count != "1" {
		t.Fatalf("%s attempts at one instant, expected 1", count)
	}
}

// One operation of the recovery fails, and then the power is cut at a later one. The
// test tries every operation for each, and a quarter of the pairs.
func TestRecoveryLosesNoAcknowledgedWriteAtAnyCrashPoint(t *testing.T) {
	for failAt, failureReached := int64(0), true; failureReached; failAt++ {
		for stopAt, stopReached := failAt+1, true; stopReached; stopAt += 1 + 3*min(failAt, 1) {
			m := newMachine(t)
			m.segmentSize = 100
			n := m.start().do("INCR n", "SAVE", "INCR n", "INCR n", "INCR n")
			n.store.journal.Rotate()
			must(t, n.store.journal.Compact(0)) // waits for the rotation
			m.fs.SetFault(func(op vfs.Op, name string) error {
				if op == vfs.OpSync && strings.HasSuffix(name, ".seg") {
					return syscall.EIO
				}
				return nil
			})
			n.failWrite("SET unacknowledged v")

			var operationCount atomic.Int64
			m.fs.SetFault(func(vfs.Op, string) error {
				switch count := operationCount.Add(1); {
				case count >= stopAt:
					return vfs.ErrStopped
				case count == failAt:
					return syscall.EIO
				}
				return nil
			})
			recovered := n.retryRecovery().retryRecovery().info("aof_last_write_status") == "ok"
			failureReached, stopReached = operationCount.Load() >= failAt, operationCount.Load() >= stopAt
			expected := "GET n -> 4"
			if !stopReached && !recovered {
				t.Fatalf("no recovery after operation %d failed; log:\n%s", failAt, &n.log)
			} else if !stopReached {
				m.fs.SetFault(nil)
				n.do("INCR n -> 5")
				expected = "GET n -> 5"
			}
			m.fs.FailAfter(0)
			_ = n.stop()
			for seed := range uint64(2) {
				restarted := newMachine(t)
				restarted.fs = m.fs.PowerCut(uint64(stopAt)*3 + seed)
				recoveredNode, err := restarted.tryStart()
				if err != nil {
					t.Fatalf("operation %d failed, power cut at %d: %v", failAt, stopAt, err)
				}
				must(t, recoveredNode.do(expected).stop())
			}
		}
	}
}
