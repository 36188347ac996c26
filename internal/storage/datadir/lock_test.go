package datadir

import (
	"maps"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// newVolatileMachine returns a machine on the same disk whose servers do not persist.
func newVolatileMachine(m *machine) *machine {
	volatile := newMachine(m.t)
	volatile.fs, volatile.config.AppendOnly = m.fs, false
	return volatile
}

func TestVolatileServersShareADirectory(t *testing.T) {
	m := newMachine(t)
	first, second := newVolatileMachine(m).start(), newVolatileMachine(m).start()
	first.do("SET k first", "SAVE -> OK")
	second.do("SET k second", "BGSAVE").tick().tick()
	newVolatileMachine(m).start().do("GET k -> second")

	must(t, first.configure(appendOnly(true)))
	first.tick()
	second.do("SAVE -> -ERR lock directory")
	m.expectStartupError(vfs.ErrLocked.Error())
}

func TestVolatileServerLeavesAPersistentServersFilesUnchanged(t *testing.T) {
	m := newMachine(t)
	early := newVolatileMachine(m).start()
	persistent := m.start().do("SET k saved", "SAVE", "SET k journaled")
	m.write(dumpFile+vfs.TempSuffix, []byte("a snapshot in progress"))
	readFiles := func() map[string]string {
		files := m.files(dir)
		maps.DeleteFunc(files, func(name, _ string) bool { return name == "journal/end" || name == "journal/end.tmp" })
		return files
	}
	expected := readFiles()
	late := newVolatileMachine(m).start().do("GET k -> saved")
	expectRefusals := func() {
		for _, n := range []*node{early, late} {
			n.do("SET k volatile", "SAVE -> -ERR", "BGREWRITEAOF").tick()
			addSaveRules := func(c *config.Config) { c.Save = config.Default().Save }
			if n.configure(appendOnly(true)) == nil || n.configure(addSaveRules) == nil {
				t.Fatal("persistence was turned on in another server's directory")
			}
			n.tick()
		}
	}
	expectRefusals()
	if !maps.Equal(readFiles(), expected) {
		t.Fatal("the running server's files changed")
	}
	must(t, persistent.stop())
	expected = readFiles()
	expectRefusals()
	if !maps.Equal(readFiles(), expected) {
		t.Fatal("the stopped server's files changed")
	}
	m.start().do("GET k -> journaled")
}

func TestEmptyDBFilenameLoadsAndSavesNoSnapshot(t *testing.T) {
	for _, rules := range [][]config.SaveRule{nil, config.Default().Save} {
		m := newMachine(t)
		must(t, m.start().do("SET k saved", "SAVE", "SET k journaled").stop())
		expected := m.files(dir)
		m.config.DBFilename, m.config.AppendOnly, m.config.Save = "", false, rules
		n := m.start().do("DBSIZE -> 0", "SET k v", "SAVE -> -ERR dbfilename is empty", "BGSAVE -> Background saving started").tick()
		if n.info("rdb_last_bgsave_status") != "err" || !maps.Equal(m.files(dir), expected) {
			t.Fatalf("save rules %v: a snapshot was saved", rules)
		}
	}
}

func TestJournalWorksWithAnEmptyDBFilename(t *testing.T) {
	m := newMachine(t)
	m.config.DBFilename = ""
	n := m.start().do("INCR n", "SAVE -> -ERR dbfilename is empty", "BGREWRITEAOF").tick().do("INCR n")
	if n.info("aof_rewrites") != "1" {
		t.Fatalf("the journal was not compacted; log:\n%s", &n.log)
	}
	n.crash().do("GET n -> 2")
}
