package migration

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// writeEveryType writes a value of each type, with size elements, and returns commands that read all their
// state.
func (n *node) writeEveryType(size int) (reads []string) {
	k := fmt.Sprint("{m}", size)
	n.write(slices.Concat(
		[]string{"SET " + k + "string " + strings.Repeat("0123456789abcdef", size) + "end PX 90000", "SET " + k + "empty "},
		repeat(size, "RPUSH "+k+"list item-of-the-list-#"),
		repeat(size, "SADD "+k+"set member-of-the-set-#"),
		repeat(size, "ZADD "+k+"zset #.5 member-of-the-zset-#"),
		repeat(size, "HSET "+k+"hash field-# value-of-field-#"),
		repeat(size/2, "HPEXPIRE "+k+"hash 5000# FIELDS 1 field-#"),
		repeat(size+2, "XADD "+k+"stream #-1 name value-of-entry-#"),
		[]string{
			"PEXPIRE " + k + "list 70000", "PEXPIRE " + k + "stream 80000", "XDEL " + k + "stream 2-1",
			"XGROUP CREATE " + k + "stream g 0", "XGROUP CREATE " + k + "stream unused $", "XGROUP CREATECONSUMER " + k + "stream g idle",
			fmt.Sprint("XREADGROUP GROUP g ann COUNT ", size/2, " STREAMS ", k, "stream >"), "XREADGROUP GROUP g bob STREAMS " + k + "stream >",
			"XNACK " + k + "stream g FAIL IDS 2 4-1 1-1", "XADD " + k + "stream IDMP producer message * a b",
			"XGROUP CREATE " + k + "hollow g $ MKSTREAM",
		})...)
	for _, name := range strings.Fields("string empty list set zset hash stream hollow") {
		reads = append(reads, "PEXPIRETIME "+k+name)
	}
	return slices.Concat(reads, repeat(size, "HPEXPIRETIME "+k+"hash FIELDS 1 field-#"), repeat(size, "HGET "+k+"hash field-#"), []string{
		"GET " + k + "string", "GET " + k + "empty", "LRANGE " + k + "list 0 -1", "SORT " + k + "set ALPHA", "ZRANGE " + k + "zset 0 -1 WITHSCORES",
		"HLEN " + k + "hash", "XRANGE " + k + "stream - +", "XINFO GROUPS " + k + "stream", "XINFO CONSUMERS " + k + "stream g",
		"XPENDING " + k + "stream g - + 100000", "XINFO GROUPS " + k + "hollow", "XADD " + k + "stream IDMP producer message * a b",
	})
}

func (n *node) expectReplies(reads, expected []string) {
	n.t.Helper()
	for i, got := range n.do(reads...) {
		if got != expected[i] {
			n.t.Fatalf("%s at the %s returned %.300q, expected %.300q", reads[i], n.name, got, expected[i])
		}
	}
}

func TestEveryValueTypeArrivesAndIsRecovered(t *testing.T) {
	source, target := newPair(t)
	source.write("SET {s}stays 1")
	reads := slices.Concat(source.writeEveryType(4), source.writeEveryType(6000))
	expected := source.do(reads...)
	source.migrate(migrationTo(target, 2), true)
	for _, nextCommand := range []string{"PING", "SAVE", "PING"} {
		target.expectReplies(reads, expected)
		source.expect("GET {m}4string", "MOVED")
		source.expect("GET {s}stays", "1")
		target.expect("GET {s}stays", "MOVED")
		if source.storedKeyCount() != 1 || target.storedKeyCount() != 16 {
			t.Fatalf("the source has %d keys and the target %d", source.storedKeyCount(), target.storedKeyCount())
		}
		for _, n := range []*node{source, target} {
			n.do(nextCommand)
			n.restart()
		}
	}
	target.clock.Advance(time.Hour)
	target.Engine.Tick()
	target.expect("HLEN {m}4hash", ":2")
	target.expect("EXISTS {m}4string {m}6000list {m}6000stream", ":0")
}

func TestWritesDuringAMigrationArriveOnce(t *testing.T) {
	source, target := newPair(t)
	source.write("SET {m}saved v PX 1000", "SET {m}deleted v", "RPUSH {m}list 0")
	source.onFirst(atSnapshot, func() error {
		source.write("PERSIST {m}saved", "DEL {m}deleted", "SET {s}stays 1", "MSET {m}a 1 {m}b 2", "RENAME {m}b {m}c")
		// This exceeds what the tail keeps in memory.
		source.write(repeat(3000, "RPUSH {m}list "+strings.Repeat("x", 1000)+"#")...)
		source.write("XADD {m}s * a b", "XGROUP CREATE {m}s g 0", "XREADGROUP GROUP g c STREAMS {m}s >")
		target.clock.Advance(time.Minute)
		return nil
	})
	source.migrate(migrationTo(target, 2), true)
	target.restart()
	target.expect("MGET {m}saved {m}deleted {m}a {m}b {m}c", "v\r\n$-1\r\n$1\r\n1\r\n$-1\r\n$1\r\n2")
	target.expect("LLEN {m}list", ":3001")
	target.expect("LINDEX {m}list 2999", "x2999")
	target.expect("XPENDING {m}s g", "*4\r\n:1")
	target.expect("DBSIZE", ":5")
}

func TestWritersFasterThanTheLinkAreThrottledUntilItCatchesUp(t *testing.T) {
	source, target := newPair(t)
	var acknowledged atomic.Int64
	var writers sync.WaitGroup
	batch := slices.Repeat([]string{"SET {m}padding " + strings.Repeat("x", 4000), "INCR {m}count"}, 8)
	slow := func(data []byte) error {
		if bytes.Contains(data, []byte(atSnapshot)) {
			from := acknowledged.Load()
			waitUntil(t, "a backlog", func() bool { return acknowledged.Load() > from+500 })
		}
		time.Sleep(time.Duration(len(data)) * time.Second / (16 << 20)) // 16 MB a second
		return nil
	}
	source.intercept.Store(&slow)
	writers.Go(func() {
		for moved := false; !moved; {
			for _, reply := range source.do(batch...) {
				moved = moved || reply == "-MOVED\r\n"
				if reply[0] == ':' {
					acknowledged.Add(1)
				}
			}
		}
	})
	source.migrate(migrationTo(target, 2), true)
	writers.Wait()
	target.expect("GET {m}count", fmt.Sprint("\n", acknowledged.Load(), "\r"))
}

func TestFlushAllEmptiesOnlyWhatAShardServes(t *testing.T) {
	source, target := newPair(t)
	source.write("SET {m}flushed 1")
	source.onFirst(atSnapshot, func() error {
		source.write("FLUSHALL", "SET {m}kept 1")
		source.onFirst(atAdopt, func() error {
			waitUntil(t, "a key", func() bool { return target.storedKeyCount() > 0 })
			target.write("FLUSHALL", "SAVE")
			target.expect("DBSIZE", ":0")
			return nil
		})
		return nil
	})
	source.migrate(migrationTo(target, 2), true)
	target.restart()
	target.expect("KEYS *", "*1\r\n$7\r\n{m}kept")
}

func TestATargetWithoutMemoryRefusesAndNothingIsLost(t *testing.T) {
	source, target := newPair(t)
	target.stop()
	target.config.MaxMemory = target.Engine.Memory.Fixed() + 1<<20
	target.restart()
	source.write(repeat(3000, "SET {m}# "+strings.Repeat("x", 1000))...)
	if reason := source.migrate(migrationTo(target, 2), false).Reason; !strings.Contains(reason, "is out of memory") {
		t.Error("the reason is", reason)
	}
	source.write("SET {m}more 1")
	source.expect("DBSIZE", ":3001")
	if target.storedKeyCount() != 0 || target.state() != Absent {
		t.Errorf("the target has %d keys, and the slots are %s", target.storedKeyCount(), target.state())
	}

	target.stop()
	target.config.MaxMemory = 0
	target.restart()
	source.restart()
	source.migrate(migrationTo(target, 2), false)
	source.migrate(migrationTo(target, 3), true)
	target.expect("DBSIZE", ":3001")
}

// leaveFrozen leaves a migration frozen, by stopping the target at step.
func leaveFrozen(t *testing.T, step string) (source, target *node) {
	source, target = newPair(t)
	source.write("SET {m}k v")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	source.onFirst(step, func() error {
		target.stop()
		cancel()
		return errLinkBroken
	})
	if _, err := source.Migrate(ctx, migrationTo(target, 2)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	return source, target
}

func TestOnlyTheTargetCanUnfreezeFrozenSlots(t *testing.T) {
	for step, adopted := range map[string]bool{atAdopt: false, atAdopted: true} {
		source, target := leaveFrozen(t, step)
		source.write("SAVE")
		source.restart()
		m, tries := migrationTo(target, 2), 0
		addrs := m.Addrs
		m.Cancel, m.Addrs = true, func() []string {
			if source.state() != Frozen {
				t.Error("the slots are", source.state())
			}
			tries++
			if tries == 5 {
				must(t, target.start())
			}
			return addrs()
		}
		source.migrate(m, adopted)
		owner, other := source, target
		if adopted {
			owner, other = target, source
		}
		owner.expect("GET {m}k", "v")
		other.expect("GET {m}k", "MOVED")
		waitUntil(t, "the other's keys to go", func() bool { return other.storedKeyCount() == 0 && other.state() == Absent })
	}
}

func TestAMigrationResumesAfterItsLinkBreaksAtAnyStep(t *testing.T) {
	for _, step := range []string{replyReady, atSnapshot, atAdopt, atAdopted} {
		source, target := newPair(t)
		source.write("RPUSH {m}list a")
		source.onFirst(step, func() error { return errLinkBroken })
		source.migrate(migrationTo(target, 2), true)
		target.expect("LLEN {m}list", ":1")
	}
}

func TestAnOldMigrationOrAssignmentChangesNothing(t *testing.T) {
	a, b := newPair(t)
	a.write("SET {m}k v")
	a.migrate(migrationTo(b, 2), true)
	a.migrate(migrationTo(b, 2), true)
	must(t, a.Assign(t.Context(), slot.Every(), 1))
	if s := a.Spans()[1]; s.State != Absent || s.Epoch != 2 || s.To != b.name {
		t.Errorf("the source has %+v", s)
	}
	b.migrate(migrationTo(a, 3), true)
	if _, err := a.Migrate(t.Context(), migrationTo(b, 2)); err == nil {
		t.Error("the old migration was run")
	}
	a.expect("GET {m}k", "v")
	b.expect("GET {m}k", "MOVED")
}

// link opens a link without a migration, and sends an empty snapshot.
func (n *node) link(from *node) *link {
	l, _, err := (&exporter{Shard: from.Shard, Migration: migrationTo(n, 2)}).open(n.t.Context(), *n.addr.Load())
	must(n.t, err)
	n.t.Cleanup(l.close)
	_, err = io.WriteString(l, "\x00\x00\x00\x00\x00\x00\x00\x12REDIS0011\xff\x00\x00\x00\x00\x00\x00\x00\x00")
	must(n.t, err)
	return l
}

func (l *link) sendAndReadResult(command ...string) string {
	_, _ = l.Write(resp.AppendCommand(nil, command...))
	for {
		if v, err := l.readReply(); err != nil {
			return err.Error()
		} else if v.Elems == nil {
			return string(v.Text)
		}
	}
}

func TestALinkThatHasBeenReplacedCannotCommitOwnership(t *testing.T) {
	source, target := newPair(t)
	old, _ := target.link(source), target.link(source)
	if result := old.sendAndReadResult("ADOPT"); result == replyAdopted || target.state() != Importing {
		t.Errorf("it returned %s, and the slots are %s", result, target.state())
	}
}

func TestAnAssignmentEndsAnImportAndKeepsNoneOfIt(t *testing.T) {
	source, target := newPair(t)
	l := target.link(source)
	_, _ = l.Write(resp.AppendCommand(nil, "SET", "{m}k", "v"))
	waitUntil(t, "a key", func() bool { return target.storedKeyCount() > 0 })
	must(t, target.Assign(t.Context(), migratingSlots, 3))
	if result := l.sendAndReadResult("ADOPT"); result == replyAdopted {
		t.Error("the link stayed open")
	}
	target.expect("EXISTS {m}k", ":0")
}

func TestRecordsComeOnlyFromTheJournal(t *testing.T) {
	source, target := newPair(t)
	target.expect("SHARD SLOTS 1 0-16383 serving 9 x", "not a command")
	target.expect("SHARD KEYS 1 x", "not a command")
	target.expect("SHARD LINK 2 target 2 5", "speaks version 1")
	target.expect("SHARD LINK 1 other 2 5", "another shard")
	target.expect("SHARD LINK 1 target 2 16384", "syntax")
	for _, command := range []string{"SHARD SLOTS 1 0-16383 serving 9 x", "SET {s}k v", "MSET {m}k v {s}k v", "GET {m}k", "SAVE", "NONSENSE"} {
		if result := target.link(source).sendAndReadResult(strings.Fields(command)...); !strings.Contains(result, "is not a write to the slots") {
			t.Errorf("%s returned %s", command, result)
		}
	}
	waitUntil(t, "the import to go", func() bool { return len(target.Spans()) == 1 && target.state() == Absent })
}

func TestTheTailSendsTheSlotsWritesInOrderAcrossSnapshots(t *testing.T) {
	source, _ := newPair(t)
	var writes, unretained *journal.Reader
	must(t, source.Engine.Do(func() {
		log, index := source.Store.Journal(), source.Store.LastIndex()
		writes, unretained = log.NewReader(index, maxRetainedJournal), log.NewReader(index, 0)
	}))
	defer unretained.Close()
	rng := rand.New(rand.NewPCG(1, 2))
	var expected []byte
	for i := range 60 {
		value := strings.Repeat(fmt.Sprint(i%10), 1+rng.IntN(200<<10))
		source.write("SET {m}k "+value, "INCR {s}counter")
		expected = resp.AppendCommand(expected, "SET", "{m}k", value)
		if i%20 == 0 {
			source.write("SAVE")
		}
	}
	tail := newTail(t.Context(), source.Engine, migratingSlots)
	must(t, source.Engine.Do(func() { tail.end(source.Store.LastIndex()) }))
	var sent bytes.Buffer
	must(t, tail.send(t.Context(), writes, bufio.NewWriter(&sent)))
	if !bytes.EqualFold(sent.Bytes(), append(expected, adoptCommand...)) {
		t.Error("the writes differ")
	}
	writes.Close()
	if err := tail.send(t.Context(), unretained, bufio.NewWriter(&sent)); !errors.As(err, new(permanentError)) {
		t.Error("past the retention limit: got", err)
	}
}

var record = flag.Bool("record", false, "regenerate the golden directory")

// The golden directory's snapshot has slots in every state, and its journal has an import.
func TestADirectoryOfFormatOneOpens(t *testing.T) {
	const golden = "testdata/format1"
	source, target := newPair(t)
	reads := source.writeEveryType(4)
	if *record {
		must(t, target.Assign(t.Context(), slot.Span(0, 29), 1))
		must(t, target.Engine.Do(func() {
			must(t, errors.Join(target.record(slot.Span(0, 9), Absent, 2, "other"), target.record(slot.Span(10, 19), Frozen, 3, "")))
		}))
		source.onFirst(atSnapshot, func() error {
			target.write("SAVE")
			return nil
		})
		source.migrate(migrationTo(target, 4), true)
		source, _ = newPair(t)
		source.writeEveryType(4)
		target.stop()
		for _, subdir := range []string{"", "journal"} {
			names, _ := target.fs.List(filepath.Join("data", subdir))
			for _, name := range names {
				if data, err := vfs.ReadFile(target.fs, filepath.Join("data", subdir, name)); err == nil && len(data) > 0 {
					must(t, os.MkdirAll(filepath.Join(golden, subdir), 0o750))
					must(t, os.WriteFile(filepath.Join(golden, subdir, name), data, 0o600))
				}
			}
		}
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(golden)))
	old := newNode(t, "golden")
	old.fs, old.config.Dir = vfs.OS(), dir
	must(t, old.start())
	old.expectReplies(reads, source.do(reads...))
	expected := []Span{{0, 9, Absent, 2, "other", 0}, {10, 19, Frozen, 1, "", 3}, {20, 29, Serving, 1, "", 0}}
	if got := old.Spans(); !slices.Equal(got[:3], expected) || got[4].State != Serving || got[4].Epoch != 4 {
		t.Errorf("the slots are %+v", got)
	}
	if err := (*snapshotState)(old.Shard).Unmarshal(`{"format":"2"}`); err == nil || !strings.Contains(err.Error(), "reads format 1") {
		t.Error("a later format returned", err)
	}
}
