package durability

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// storedEntry is a journal entry that has effects. Its text has each transaction in parentheses.
type storedEntry struct {
	index      uint64
	commitTime int64
	text       string
}

func readEntries(t *testing.T, fsys vfs.FS, dir string) (entries []storedEntry) {
	t.Helper()
	summary, err := journal.Stat(fsys, dir)
	must(t, err)
	_, err = journal.Read(fsys, dir, summary.First-1, func(entry journal.Entry) error {
		effects, err := journal.DecodeEffects(entry.Data)
		var text strings.Builder
		for e, err := range effects.All() {
			must(t, err)
			fmt.Fprintf(&text, "%s%s%.30s%s", map[bool]string{true: "(", false: ", "}[e.IsFirst], []string{"", "expired ", "evicted "}[e.Cause],
				bytes.Join(e.Args, []byte(" ")), map[bool]string{true: ")"}[e.IsLast])
		}
		if text.Len() > 0 {
			entries = append(entries, storedEntry{entry.Index, effects.CommitTime, text.String()})
		}
		return err
	})
	must(t, err)
	return entries
}

func readFixtureEntries(f *servertest.Fixture) []storedEntry {
	return readEntries(f.T, f.Files.PowerCut(0), f.Engine.Config().Dir)
}

func TestTheJournalHasTheBoundsOfTransactionsAndTheCausesOfDeletions(t *testing.T) {
	f := servertest.Start(t)
	c, large := f.Connect(), strings.Repeat("v", 1<<20)
	var pipeline []byte
	commands := [][]string{
		{"INCR", "a"}, {"MULTI"}, {"SET", "b", large}, {"GET", "a"}, {"SELECT", "1"}, {"INCR", "c"}, {"SELECT", "0"}, {"EXEC"}, {"DEL", "b"},
		{"EVAL", "redis.call('INCR', 'a'); redis.call('DEL', 'a')", "0"}, {"EVAL", "redis.call('INCR', 'd')", "0"},
		{"PEXPIREAT", "d", "1700000001000"}, {"SET", "e", "1", "PX", "5000"}, {"HSET", "h", "f", "1", "g", "2"}, {"HPEXPIRE", "h", "7000", "FIELDS", "1", "f"},
	}
	for _, command := range commands {
		pipeline = resp.AppendCommand(pipeline, command...)
	}
	go func() { _, _ = c.Conn.Write(pipeline) }()
	for range commands {
		_, err := c.Replies.Read()
		must(t, err)
	}
	f.Advance(2 * time.Second)
	f.Clock.Advance(6 * time.Second)
	c.Expect("1", "INCR", "e")
	f.Tick()
	c.Expect("1", "DEL", "h")
	c.Expect("1", "MOVE", "e", "1")
	c.Expect("OK", "SWAPDB", "0", "2")
	c.Expect("OK", "SET", "cached", "1", "EX", "100")
	c.Expect("OK", "CONFIG", "SET", "maxmemory", "1", "maxmemory-policy", "volatile-lru")
	c.Expect("OOM", "SET", "refused", "1")
	c.Expect("null", "GET", "cached")

	var got strings.Builder
	for _, entry := range readFixtureEntries(f) {
		got.WriteString(entry.text)
	}
	for _, expected := range []string{
		"(INCR a)(set b " + large[:24] + ", INCR c)(DEL b)(INCR a, DEL a)(INCR d)",
		"(expired DEL d)", "(expired DEL e", "INCR e)", "(expired HDEL h f)", "(DEL h)",
		"(evicted DEL cached)",
	} {
		if !strings.Contains(strings.ToLower(got.String()), strings.ToLower(expected)) {
			t.Errorf("the journal lacks %s: %s", expected, &got)
		}
	}
}

func TestCommitTimeNeverDecreasesAcrossRestarts(t *testing.T) {
	for name, command := range map[string][]string{
		"journal":     {"PING"},
		"snapshot":    {"SAVE"},
		"new journal": {"CONFIG", "SET", "appendonly", "no"},
	} {
		t.Run(name, func(t *testing.T) {
			f := servertest.Start(t)
			c := f.Connect()
			c.Expect("1", "INCR", "a")
			f.Advance(time.Minute)
			c.Expect("2", "INCR", "a")
			latest := f.Clock.Now()
			if entries := readFixtureEntries(f); entries[0].commitTime != latest.Add(-time.Minute).UnixMicro() || entries[1].commitTime != latest.UnixMicro() {
				t.Fatalf("the entries are %+v at %d", entries, latest.UnixMicro())
			}
			c.Do(command...)
			c.Expect("OK", "CONFIG", "SET", "appendonly", "yes")

			f, err := servertest.TryStartAt(t, f.Files.PowerCut(0), latest.Add(-time.Hour))
			must(t, err)
			for _, expected := range []time.Time{latest, latest.Add(time.Hour)} {
				f.Connect().Do("INCR", "a")
				if entries := readFixtureEntries(f); entries[len(entries)-1].commitTime != expected.UnixMicro() {
					t.Errorf("the entries are %+v, expected the last at %d", entries, expected.UnixMicro())
				}
				f.Advance(2 * time.Hour)
			}
		})
	}
}

func TestMembersStoreTheSameMetadataAndCommitTimeSurvivesAFailover(t *testing.T) {
	root := t.TempDir()
	must(t, os.CopyFS(root, os.DirFS("testdata/group/format-1")))
	large := strings.Repeat("v", 1<<20)
	write := func(d deployment, value string) {
		d.run(t, "", `EVAL "redis.call('SET', 'a', ARGV[1]); redis.call('SET', 'b', 1); return 1" 0 `+value, "1")
		d.run(t, "", "SET large "+value+large, "OK")
		for i := range d {
			d[i:i+1].run(t, "", "GETRANGE large 0 0", value)
		}
	}
	ahead, wallClock := time.Now().Add(24*time.Hour), &stoppedClock{Clock: clock.System()}
	wallClock.now.Store(&ahead)
	d, stop := startNodes(t, root, "group", wallClock)
	write(d, "1")
	wallClock.now.Store(new(time.Now()))
	d.run(t, "", "GROUP HANDOVER", "OK")
	write(d, "2")
	stop()
	d, stop = startNodes(t, root, "group", wallClock)
	write(d, "3")
	stop()

	directories, err := os.ReadDir(root)
	must(t, err)
	var first []storedEntry
	for _, directory := range directories {
		entries := slices.DeleteFunc(readEntries(t, vfs.OS(), filepath.Join(root, directory.Name())), func(e storedEntry) bool {
			return e.commitTime == 0 // of format 1
		})
		if first == nil {
			first = entries
		}
		if len(entries) < 6 || !slices.Equal(entries, first) || entries[0].text != "(set a 1, set b 1)" ||
			slices.ContainsFunc(entries, func(e storedEntry) bool { return e.commitTime != ahead.UnixMicro() }) {
			t.Errorf("%s has %+v, and the first member %+v; expected commit time %d", directory.Name(), entries, first, ahead.UnixMicro())
		}
	}
}

func TestAMemberRefusesALinkOfTheReleaseWithFormat1(t *testing.T) {
	root := t.TempDir()
	must(t, os.CopyFS(root, os.DirFS("testdata/group/format-1")))
	d, _ := startNodes(t, root, "group", nil)
	if err := d[0].Do(t.Context(), "GROUP", "LINK", "1", "sender", "WATCH").Err(); err == nil || !strings.Contains(err.Error(), "upgrade every member") {
		t.Errorf("got %v", err)
	}
}

// stoppedClock shows the date that it is given, while its timers run.
type stoppedClock struct {
	clock.Clock
	now atomic.Pointer[time.Time]
}

func (c *stoppedClock) Now() time.Time { return *c.now.Load() }
