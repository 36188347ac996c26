package datadir

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func (m *machine) openScratchEngine(c *config.Config) (ScratchEngine, error) {
	scratch := newMachine(m.t)
	scratch.config.Databases, scratch.config.Renames, scratch.commands = c.Databases, c.Renames, m.commands
	n := scratch.newNode(vfs.NewMem())
	return ScratchEngine{Engine: n.engine, Close: func() { _ = n.stop() }}, nil
}

// appendEntries adds entries to the journal of a stopped server.
func (m *machine) appendEntries(entries ...[]byte) {
	j, err := journal.Open(m.fs, dir, journal.Options{After: scanDirectory(m).index}, func(journal.Entry) error { return nil })
	must(m.t, err)
	for _, entry := range entries {
		j.Append(entry)
	}
	must(m.t, j.Close())
}

func newMachineWithFailingEntry(t *testing.T, entry []byte) *machine {
	m := newMachineWithData(t)
	m.commands = []engine.Command{{Name: "panic", Arity: 1, Flags: command.Write, Run: func(*engine.Call) error { panic("on purpose") }}}
	m.appendEntries(append(encodeAOF("SELECT 2", "INCR n"), entry...), encodeAOF("SELECT 2", "INCR n"))
	return m
}

func TestRepairSkipsOnlyTheCommandsThatFailOnReplay(t *testing.T) {
	for _, c := range []struct {
		entry                 []byte
		report, expectedCount string
	}{
		{encodeAOF("LPUSH n x", "INCR n"), `entry 4, database 2: "LPUSH" "n" "x": "lpush: WRONGTYPE`, "3"},
		{encodeAOF("NOSUCH \"a\\nb\"", "INCR n"), `"NOSUCH"`, "3"},
		{encodeAOF("PANIC", "INCR n", "PANIC"), "replay fails for 2 of its commands", "3"},
		{[]byte("*2\r\n$3\r\nDEL"), "the last 11 bytes of the entry are malformed", "2"},
	} {
		m := newMachineWithFailingEntry(t, c.entry)
		if _, err := m.tryStart(); err == nil || !errors.Is(err, command.ErrPanic) && !strings.Contains(err.Error(), "redstart check") {
			t.Fatalf("%q: the start returned %v", c.entry, err)
		}
		m.fs = m.fs.PowerCut(0) // A panic ends the process, which releases its locks.
		before := m.files(dir)
		if out, err := m.check(false); !errors.Is(err, ErrDamaged) || !strings.Contains(out, c.report) || !maps.Equal(before, m.files(dir)) {
			t.Fatalf("%q: the check returned %v:\n%s", c.entry, err, out)
		}
		const segment = "/00000000000000000002.seg"
		out, err := m.check(true)
		if after := m.files(dir); err != nil || after["journal.damaged"+segment] != before["journal"+segment] || after["dump.rdb.damaged"] != before["dump.rdb"] {
			t.Fatalf("%q: the repair returned %v, or did not keep the originals:\n%s", c.entry, err, out)
		}
		m.start().do("MGET a b c -> [first second third]", "SELECT 2", "GET n -> "+c.expectedCount, "SET k v").crash().do("SELECT 2", "GET k -> v")
	}
}

func TestInterruptedReplayRepairCanBeRepeated(t *testing.T) {
	for operationCount, finished := 0, false; !finished; operationCount++ {
		m := newMachineWithFailingEntry(t, encodeAOF("LPUSH n x"))
		m.fs.FailAfter(operationCount)
		_, err := m.check(true)
		finished, m.fs = err == nil, m.fs.PowerCut(uint64(operationCount))
		if out, err := m.check(true); err != nil {
			t.Fatalf("after a power cut at operation %d: %v:\n%s", operationCount, err, out)
		}
		must(t, m.start().do("MGET a b c -> [first second third]", "SELECT 2", "GET n -> 2").stop())
	}
}

func TestRepairKeepsWritesToDatabasesAboveTheSetting(t *testing.T) {
	m := newMachineWithData(t)
	m.appendEntries(encodeAOF("SELECT 40", "SET k v"))
	before := m.files(dir)
	if out, err := m.check(true); err != nil || !strings.Contains(out, "higher databases setting") || !maps.Equal(before, m.files(dir)) {
		t.Fatalf("the repair returned %v:\n%s", err, out)
	}
}

func TestMissingEntriesAtTheEndStopTheStartUntilRepaired(t *testing.T) {
	const segment = dir + "/journal/00000000000000000002.seg"
	for _, c := range []struct {
		damage           func(*machine)
		report, expected string
	}{
		{func(m *machine) {
			data := string(m.read(segment))
			m.write(segment, []byte(data[:strings.Index(data, "second")+len("second\r\n")]))
		}, "loses entries 3 to 3", "[first second nil]"},
		{func(m *machine) { must(t, m.fs.Remove(segment)) }, "loses entries 2 to 3", "[first nil nil]"},
	} {
		m := newMachineWithData(t)
		c.damage(m)
		m.expectStartupError("entries up to 3 had been synced")
		if out, err := m.check(false); !errors.Is(err, ErrDamaged) || !strings.Contains(out, c.report) {
			t.Fatalf("the check returned %v:\n%s", err, out)
		}
		if out, err := m.check(true); err != nil {
			t.Fatalf("the repair returned %v:\n%s", err, out)
		}
		m.start().do("MGET a b c -> " + c.expected)
	}
}
