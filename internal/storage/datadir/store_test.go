package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/conn"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func appendOnly(on bool) func(*config.Config) { return func(c *config.Config) { c.AppendOnly = on } }

func (m *machine) hasJournal() bool {
	sum, err := journal.Stat(m.fs, dir)
	must(m.t, err)
	return sum.Segments > 0
}

func TestARestartJoinsTheSnapshotAndTheJournal(t *testing.T) {
	n := newMachine(t).start().do("INCR n", "SAVE -> OK", "INCR n", "SELECT 3", "SET k v")
	n.crash().do("GET n -> 2", "SELECT 3", "GET k -> v")
}

func TestExpiryOfASnapshotsKeyWaitsForTheJournal(t *testing.T) {
	n := newMachine(t).start().do("SET kept v PX 100", "SET gone v PX 100", "SAVE", "PERSIST kept")
	n.clock.Advance(time.Hour)
	n.crash().do("GET kept -> v", "GET gone -> nil")
}

func TestWithoutAJournalExpiredKeysAreNotLoaded(t *testing.T) {
	m := newMachine(t)
	m.config.AppendOnly = false
	n := m.start().do("SET gone v PX 100", "SET k v", "SAVE", "SET unsaved v")
	m.clock.Advance(time.Hour)
	n.crash().do("DBSIZE -> 1")
}

func TestBGSAVEHoldsTheDataAsOfTheCommand(t *testing.T) {
	m := newMachine(t)
	m.config.AppendOnly = false
	n := m.start().do("SET k before", "BGSAVE -> Background saving started", "SET k after", "SET new v").tick()
	n.do("LASTSAVE -> "+fmt.Sprint(m.clock.Now().Unix())).crash().do("GET k -> before", "GET new -> nil")
}

func TestASnapshotRequestedInATransactionFollowsIt(t *testing.T) {
	m := newMachine(t)
	m.config.AppendOnly = false
	n := m.start().do("MULTI", "INCR n", "BGSAVE", "INCR n", "EXEC -> [1 Background saving scheduled 2]").tick()
	n.crash().do("GET n -> 2")
}

func TestDiskUseFollowsTheDataAndNotItsHistory(t *testing.T) {
	m := newMachine(t)
	m.config.AutoAOFRewriteMinSize, m.config.AppendFsync = 64<<10, "everysec"
	n := m.start()
	for i := range 2000 {
		n.do(fmt.Sprintf("SET k%d %01000d", i%10, i))
		if i%10 == 0 && n.tick().fs.Used() > 128<<10 {
			t.Fatalf("%d bytes after %d writes", m.fs.Used(), i)
		}
	}
	expected := n.digest()
	if n.do("WAITAOF 1 0 0 -> [1 0]").crash().digest() != expected {
		t.Fatal("the data changed")
	}
}

func TestASaveRuleWaitsForBothTimeAndChanges(t *testing.T) {
	m := newMachine(t)
	m.config.Save = []config.SaveRule{{Seconds: 60, Changes: 2}}
	n := m.start()
	for _, step := range []struct {
		writes int
		wait   time.Duration
		saves  string
	}{{2, 59 * time.Second, "0"}, {0, 2 * time.Second, "1"}, {1, time.Hour, "1"}, {1, 0, "2"}} {
		for range step.writes {
			n.do("INCR n")
		}
		m.clock.Advance(step.wait)
		if n.tick().info("rdb_saves") != step.saves {
			t.Fatalf("after %+v there were %s saves", step, n.info("rdb_saves"))
		}
	}
}

func failOn(op vfs.Op, file string) func(vfs.Op, string) error {
	return func(o vfs.Op, name string) error {
		if o == op && strings.Contains(name, file) {
			return syscall.EIO
		}
		return nil
	}
}

func TestAFailedSnapshotKeepsTheOldOneAndStopsWritesUntilOneSucceeds(t *testing.T) {
	m := newMachine(t)
	m.config.Save = []config.SaveRule{{Seconds: 3600, Changes: 1}}
	n := m.start().do("SET k 1", "SAVE", "SET k 2")
	old := m.read(dumpFile)
	m.fs.SetFault(failOn(vfs.OpSync, "dump.rdb"))
	n.do("SAVE -> -ERR sync", "SET k 3 -> -MISCONF", "GET k -> 2")
	if !bytes.Equal(m.read(dumpFile), old) || n.info("rdb_last_bgsave_status") != "err" {
		t.Fatal("the failure was not contained")
	}
	m.fs.SetFault(nil)
	m.clock.Advance(retryDelay)
	n.tick().do("SET k 3 -> OK")
}

func TestAfterTheJournalFailsNothingThatTheDiskLacksIsServedOrSaved(t *testing.T) {
	m := newMachine(t)
	n := m.start().do("SET safe v")
	m.fs.SetFault(failOn(vfs.OpSync, "journal"))
	if reply, err := n.try("SET lost v"); err == nil {
		t.Fatalf("the write was answered with %s", reply)
	}
	m.fs.SetFault(nil)
	var err error
	n.session, err = conn.NewSession(n.engine)
	must(t, err)
	n.do("GET safe -> v", "GET lost -> -MISCONF", "SET k v -> -MISCONF", "SAVE -> -ERR the journal has failed")
	if n.configure(appendOnly(false)) == nil {
		t.Fatal("the failed journal was detached")
	}
	n.crash().do("GET safe -> v", "GET lost -> nil")
}

func TestASnapshotIsNeverAheadOfTheJournalOnDisk(t *testing.T) {
	m := newMachine(t)
	m.config.AppendFsync = "no"
	n := m.start().do("SET unsynced v")
	m.fs.SetFault(failOn(vfs.OpSync, "journal"))
	if reply, _ := n.try("SAVE"); reply == "OK" || m.files(dir)["dump.rdb"] != "" {
		t.Fatal("the snapshot was published")
	}
	n.crash().do("DBSIZE -> 0")
}

func TestTurningTheJournalOnMakesAllDataDurableAtOnce(t *testing.T) {
	m := newMachine(t)
	m.config.AppendOnly = false
	n := m.start().do("SET a 1", "WAITAOF 1 0 0 -> -ERR WAITAOF cannot")
	must(t, n.configure(appendOnly(true)))
	n.do("SET b 2").crash().do("MGET a b -> [1 2]")
}

func TestAJournalThatWasTurnedOffNeverHidesALaterSnapshot(t *testing.T) {
	m := newMachine(t)
	n := m.start().do("SET k journaled")
	must(t, n.configure(appendOnly(false)))
	m.fs.SetFault(failOn(vfs.OpRemove, "journal"))
	n.do("SET k saved", "SAVE")
	m.config.AppendOnly = true
	n.crash().do("GET k -> saved")
}

func TestStartingWithoutAJournalKeepsWhatTheOldOneHeld(t *testing.T) {
	m := newMachine(t)
	n := m.start().do("SET a 1", "SAVE", "SET b 2")
	m.config = m.config.Clone()
	m.config.AppendOnly = false
	n = n.crash().do("MGET a b -> [1 2]")
	if m.hasJournal() {
		t.Fatal("the journal was left to go stale")
	}
	n.crash().do("MGET a b -> [1 2]")
}

func TestFilesThatDoNotBelongTogetherStopTheStart(t *testing.T) {
	other := newMachine(t)
	other.start().do("SET other v", "SAVE")
	for reason, tamper := range map[string]func(m *machine, older []byte){
		"does not belong to the journal": func(m *machine, _ []byte) { m.write(dumpFile, other.read(dumpFile)) },
		"is older than the journal":      func(m *machine, older []byte) { m.write(dumpFile, older) },
		"dump.rdb is missing":            func(m *machine, _ []byte) { must(t, m.fs.Remove(dumpFile)) },
		"other.rdb is missing":           func(m *machine, _ []byte) { m.config.DBFilename = "other.rdb" },
		"has not been imported":          func(m *machine, _ []byte) { m.write(dir+"/appendonly.aof", encodeAOF("SET k v")) },
		"databases is too low":           func(m *machine, _ []byte) { m.config.Databases = 2 },
	} {
		for _, on := range []bool{true, false} {
			m := newMachine(t)
			n := m.start().do("SELECT 5", "SET k 1", "SAVE")
			older := m.read(dumpFile)
			n.do("SET k 2", "SAVE", "SET k 3").powerOff()
			m.config.AppendOnly = on
			tamper(m, older)
			m.expectStartupError(reason)
		}
	}
}

func TestASnapshotAloneIsABackup(t *testing.T) {
	source, restored := newMachine(t), newMachine(t)
	source.start().do("SET k 1", "SAVE", "SET k 2")
	restored.write(dumpFile, source.read(dumpFile))
	n := restored.start().do("GET k -> 1", "INCR k")
	if !strings.Contains(n.log.String(), "without the journal") {
		t.Errorf("the log says only %s", &n.log)
	}
	n.crash().do("GET k -> 2").powerOff()

	// The copy has a history of its own from here on.
	restored.write(dumpFile, source.read(dumpFile))
	restored.expectStartupError("does not belong")
}

func TestALostJournalStopsTheStartUnlessABackupIsRestored(t *testing.T) {
	for name, restore := range map[string]func(*machine){
		"a new copy": func(m *machine) {
			for backup := m.read(dumpFile); scanDirectory(m).hasLostJournal(); { // until the clock has ticked
				m.write(dumpFile, backup)
			}
		},
		"no marker": func(m *machine) { must(m.t, m.fs.Remove(dir+"/"+markerFile)) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			must(t, m.start().do("SET k 1", "SAVE", "SET k 2").stop())
			must(t, m.fs.Rename(dir+"/journal", "elsewhere"))
			for _, m.config.AppendOnly = range []bool{false, true} {
				m.expectStartupError("is missing, with every later write")
			}
			restore(m)
			m.start().do("GET k -> 1", "INCR k").crash().do("GET k -> 2")
		})
	}
}

func scanDirectory(m *machine) *directory {
	f := newDirectory(m.fs, m.config)
	must(m.t, f.scanDump())
	return f
}

func TestADirectoryServesOneServer(t *testing.T) {
	m := newMachine(t)
	m.start()
	m.expectStartupError(vfs.ErrLocked.Error())
	if _, err := m.check(false); !errors.Is(err, vfs.ErrLocked) {
		t.Fatalf("the check gave %v", err)
	}
}

func TestWithoutADirectoryNoFileIsTouched(t *testing.T) {
	m := newMachine(t)
	m.config.Dir, m.config.AppendOnly = "", false
	m.fs.FailAfter(0)
	n := m.start().do("SET k v", "SAVE -> -ERR this server keeps its data in memory")
	if n.configure(appendOnly(true)) == nil {
		t.Fatal("a journal was started")
	}
}

func TestShutdownSavesAsAsked(t *testing.T) {
	for _, c := range []struct{ rules, save, nosave, saved bool }{
		{false, false, false, false}, {false, true, false, true}, {true, false, false, true}, {true, false, true, false},
	} {
		m := newMachine(t)
		m.config.AppendOnly = false
		if c.rules {
			m.config.Save = config.Default().Save
		}
		n := m.start().do("SET k v")
		must(t, n.engine.Do(func() { must(t, n.store.Shutdown(c.save, c.nosave)) }))
		if reply, _ := n.crash().try("GET k"); (reply == "v") != c.saved {
			t.Errorf("%+v: got %s", c, reply)
		}
	}
}

func TestReloadKeepsTheDataAndTheJournal(t *testing.T) {
	n := newMachine(t).start().do("INCR n", "BGSAVE")
	must(t, n.engine.Do(func() { must(t, n.store.Reload()) }))
	n.do("INCR n -> 2").crash().do("GET n -> 2")
}

// gatedFS pauses a load in the middle of its snapshot.
type gatedFS struct {
	vfs.FS
	onRead func()
}

type gatedFile struct {
	vfs.File
	onRead func()
}

func (g gatedFS) Open(name string) (vfs.File, error) {
	f, err := g.FS.Open(name)
	return gatedFile{f, g.onRead}, err
}

func (g gatedFile) ReadAt(p []byte, off int64) (int, error) {
	if off >= yieldInterval {
		g.onRead()
	}
	return g.File.ReadAt(p, off)
}

func TestClientsGetLOADINGAndCanStopALoad(t *testing.T) {
	m := newMachine(t)
	m.config.RDBCompression = false
	n := m.start()
	for i := range 1000 {
		n.do(fmt.Sprintf("SET k%d %01000d", i, i))
	}
	n.do("SAVE").powerOff()

	n = m.newNode(gatedFS{m.fs, func() {
		n.do("GET k1 -> -LOADING")
		if n.info("loading") != "1" || n.info("loading_loaded_perc") == "0.00" {
			t.Error("INFO shows no progress")
		}
		_ = n.engine.Do(func() { n.engine.Stop(errors.New("told to stop")) })
	}})
	if err := errors.Join(n.store.Load(n.engine), n.stop()); err == nil || strings.Contains(err.Error(), "check") ||
		!strings.Contains(err.Error(), "told to stop") {
		t.Fatalf("the load gave %v", err)
	}
	m.start().do("DBSIZE -> 1000")
}

func BenchmarkReplay(b *testing.B) {
	const writes = 300_000
	for _, perEntry := range []int{1, 100} {
		b.Run(fmt.Sprint(perEntry, "-per-entry"), func(b *testing.B) {
			m := newMachine(b)
			j, err := journal.Open(m.fs, dir, journal.Options{}, nil)
			must(b, err)
			var entry []byte
			for i := range writes {
				entry = append(entry, encodeAOF(fmt.Sprintf("SET key:%012d %032d", i, i))...)
				if (i+1)%perEntry == 0 {
					j.Append(entry)
					entry = entry[:0]
				}
			}
			must(b, j.Close())
			for b.Loop() {
				must(b, m.start().stop())
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/writes, "ns/write")
		})
	}
}
