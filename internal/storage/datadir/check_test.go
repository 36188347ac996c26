package datadir

import (
	"bytes"
	"errors"
	"github.com/redstart-db/redstart/internal/module/moduletest"
	"maps"
	"slices"
	"strings"
	"testing"
)

// newMachineWithData leaves a directory with a=1 in its snapshot, and then b and c in its journal.
func newMachineWithData(t *testing.T) *machine {
	m := newMachine(t)
	must(t, m.start().do("SET a first", "SAVE", "SET b second", "SET c third").stop())
	return m
}

func (m *machine) check(repair bool) (string, error) {
	var out bytes.Buffer
	types, err := moduletest.CoreModules().NewTypes()
	must(m.t, err)
	err = Check(m.fs, m.config, types, m.openScratchEngine, repair, &out)
	return out.String(), err
}

func TestRepairKeepsTheOriginalAndSaysWhatIsLost(t *testing.T) {
	const segment = "journal/00000000000000000002.seg"
	for _, c := range []struct{ file, from, to, report, remaining string }{
		{segment, "third", "thirD", "loses entries 3 to 3", "[first second nil]"},
		{segment, "second", "seconD", "loses entries 2 to 3", "[first nil nil]"},
		{segment, "RDST", "RDSt", "loses entries 2 to 3", "[first nil nil]"},
		{"dump.rdb", "first", "firsT", "keeps all 1 keys, but some key or value is wrong", "[firsT second third]"},
		{"dump.rdb", "\x05first", "\x3ffirst", "loses all its writes, up to entry 3", "[nil nil nil]"},
	} {
		m := newMachineWithData(t)
		damaged := bytes.Replace(m.read(dir+"/"+c.file), []byte(c.from), []byte(c.to), 1)
		m.write(dir+"/"+c.file, damaged)
		m.expectStartupError("redstart check")
		before := m.files(dir)
		if out, err := m.check(false); !errors.Is(err, ErrDamaged) || !strings.Contains(out, c.report) || !maps.Equal(before, m.files(dir)) {
			t.Fatalf("%s: the check gave %v:\n%s", c.to, err, out)
		}
		if out, err := m.check(true); err != nil || !slices.Contains(slices.Collect(maps.Values(m.files(dir))), string(damaged)) {
			t.Fatalf("%s: the repair gave %v:\n%s", c.to, err, out)
		}
		m.start().do("MGET a b c -> " + c.remaining)
	}
}

// Wherever a byte changes, the check and the start agree, and a repair gives a
// directory that starts.
func TestAnyDamagedByteIsFoundOrHarmless(t *testing.T) {
	intact := newMachineWithData(t)
	if out, err := intact.check(false); err != nil || !strings.Contains(out, "directory is intact") {
		t.Fatalf("%v:\n%s", err, out)
	}
	for name, data := range intact.files(dir) {
		for at := range len(data) {
			m := newMachine(t)
			m.fs = intact.fs.PowerCut(0)
			damaged := []byte(data)
			damaged[at] ^= 0x04
			m.write(dir+"/"+name, damaged)
			out, result := m.check(false)
			n, err := m.tryStart()
			if (result == nil) != (err == nil) {
				t.Fatalf("%s, byte %d: the start gave %v, the check %v:\n%s", name, at, err, result, out)
			}
			if err == nil {
				must(t, n.do("MGET a b c -> [first second third]").stop())
				continue
			}
			out, result = m.check(true)
			if n, err = m.tryStart(); err != nil {
				t.Fatalf("%s, byte %d: %v after the repair gave %v:\n%s", name, at, err, result, out)
			}
			must(t, n.stop())
		}
	}
}
