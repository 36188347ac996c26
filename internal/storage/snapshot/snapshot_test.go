package snapshot_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/moduletest"
	"github.com/redstart-db/redstart/internal/network/conn"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/value"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// server is an engine with one client, and no goroutine of its own.
type server struct {
	*engine.Engine
	t       testing.TB
	clock   *clock.Manual
	session *conn.Session
}

func newServer(t testing.TB, now time.Time) *server {
	s := &server{t: t, clock: clock.NewManual(now)}
	s.Engine = moduletest.NewEngine(t, config.Default(), s.clock, moduletest.CoreModules())
	var err error
	s.session, err = conn.NewSession(s.Engine)
	must(t, err)
	return s
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func (s *server) do(format string, values ...any) string {
	s.t.Helper()
	s.session.Prepare(bytes.Fields(fmt.Appendf(nil, format, values...)))
	reply, err := s.session.Run(context.Background())
	must(s.t, err)
	if bytes.HasPrefix(reply, []byte("-ERR unknown")) {
		s.t.Fatalf("%s", reply)
	}
	return string(reply)
}

const databases = 2

// unstableFields matches what depends on layout, or changes without a write.
var unstableFields = regexp.MustCompile(`(radix-tree-\w+|seen-time) :\d+`)

// describeContents describes everything that a client can see.
func (s *server) describeContents() map[string]string {
	found := map[string]string{"digest": fmt.Sprint(snapshot.Digest(s.Keys, s.clock.Now().UnixMilli()))}
	for db := range databases {
		s.do("SELECT %d", db)
		var streams []string
		s.Keys.DB(db).Scan(0, 1<<30, func(k *keyspace.Key) {
			if k.Kind() == value.Stream {
				streams = append(streams, string(k.Name))
			}
		})
		for _, name := range streams {
			info := s.do("XINFO STREAM %s FULL COUNT 0", name)
			found[fmt.Sprint(db, name)] = unstableFields.ReplaceAllString(strings.ReplaceAll(info, "\r\n", " "), "")
		}
	}
	s.do("SELECT 0")
	return found
}

func (s *server) load(file []byte) error {
	r, err := rdb.NewReader(bytes.NewReader(file), int64(len(file)))
	if err == nil {
		s.runLocked(func() {
			_, err = snapshot.Load(s.Keys, r, int64(len(file)), func(r *rdb.Reader) (bool, error) { return r.Record().Kind == rdb.Function, nil })
		})
	}
	return err
}

func (s *server) merge(chunk []byte) (err error) {
	s.runLocked(func() { err = snapshot.Merge(s.Keys, chunk) })
	return err
}

// runLocked panics if f does, so that no test takes that for a refusal of its input.
func (s *server) runLocked(f func()) {
	if err := s.Do(f); err != nil {
		panic(err)
	}
}

const memberCount = 3000

// writeFile makes many small keys, and of each kind two large ones.
func (s *server) writeFile() {
	for i := range memberCount {
		s.do("SET s%d %0*d PX %d", i, i%200, i, 1+i%2*1e6+i%50)
		s.do("HSET small%d f%d v", i%100, i)
		for n := range 2 {
			s.do("HSET h%d f%d %d", n, i, i)
			s.do("SADD m%d e%d", n, i)
			s.do("ZADD z%d %d e%d", n, i%100, i)
			s.do("RPUSH l%d element%d", n, i)
			s.do("XADD x%d 1-%d f %d", n, i+1, i)
		}
	}
	s.do("HPEXPIRE h0 20 FIELDS 2 f1 f2")
	s.do("XGROUP CREATE x0 g 0")
	s.do("XREADGROUP GROUP g ann COUNT 1500 STREAMS x0 >")
	s.do("XREADGROUP GROUP g bob COUNT 600 STREAMS x0 >")
	s.do("XNACK x0 g FAIL IDS 2 1-9 1-3")
	s.do("XADD x1 IDMP producer message * f v")
}

// In a write, # is a member's number and @ chooses one of the two large keys.
var (
	writes = []string{
		"SET s# new", "APPEND s# more", "DEL s#", "PERSIST s#", "RENAME s# s#", "MOVE s# 1", "HSET small@ f# new", "SET new# v",
		"HSET h@ f# new", "HSET h@ g# new", "HDEL h@ f# f# f#", "HPEXPIRE h@ 5 FIELDS 1 f#", "SADD m@ n#", "SPOP m@ 20",
		"ZADD z@ # e#", "ZREM z@ e#", "ZPOPMIN z@ 20", "LSET l@ # new", "LPUSH l@ n", "RPOP l@ 20", "LINSERT l@ AFTER element# n",
		"LREM l@ 1 element#", "XADD x@ * f v", "XDEL x@ 1-#", "XACK x0 g 1-#", "XCLAIM x0 g cy 0 1-#", "XREADGROUP GROUP g cy COUNT 3 STREAMS x0 >",
	}
	bulkWrites = []string{
		"FLUSHALL", "FLUSHDB", "SWAPDB 0 1", "DEL h@ m@ z@ l@ x@", "RENAME h0 h1", "RENAME l0 z1", "MOVE z@ 1", "SET m@ v",
		"COPY l0 l1 REPLACE", "LTRIM l@ # -#", "XTRIM x@ MAXLEN #", "XGROUP DESTROY x0 g", "ZREMRANGEBYRANK z@ 0 #", "SINTERSTORE m0 m0 m1",
	}
)

func (s *server) writeRandomly(rng *rand.Rand) {
	from := writes
	if rng.IntN(400) == 0 {
		from = bulkWrites
	}
	var command strings.Builder
	for _, r := range from[rng.IntN(len(from))] {
		switch r {
		case '#':
			fmt.Fprint(&command, rng.IntN(memberCount))
		case '@':
			fmt.Fprint(&command, rng.IntN(2))
		default:
			command.WriteRune(r)
		}
	}
	s.do("%s", &command)
	if rng.IntN(50) == 0 {
		s.clock.Advance(3 * time.Millisecond)
		s.Tick()
	}
}

// save takes a snapshot with writes between its steps.
func (s *server) save(fsys vfs.FS, rng *rand.Rand) error {
	save := snapshot.Begin(s.Keys, snapshot.Options{FS: fsys, Name: "dump"})
	for maxWritesPerStep := 1 + rng.IntN(40); !save.Step(); {
		for range rng.IntN(maxWritesPerStep) {
			s.writeRandomly(rng)
		}
	}
	_, err := save.Wait()
	return err
}

func describeDifference(got, expected string) string {
	for len(got) > 100 && len(expected) > 100 && got[:100] == expected[:100] {
		got, expected = got[20:], expected[20:]
	}
	return fmt.Sprintf("got\n%.200s\nwant\n%.200s", got, expected)
}

func TestASnapshotTakenUnderWritesEqualsTheStateAtItsStart(t *testing.T) {
	var spillTarget atomic.Int32
	for seed := range uint64(8) {
		s, rng, fsys := newServer(t, epoch), rand.New(rand.NewPCG(seed, 0)), vfs.NewMem()
		fsys.SetFault(func(op vfs.Op, name string) error {
			if op == vfs.OpCreate && strings.HasSuffix(name, snapshot.SpillSuffix) {
				spillTarget.Add(1)
			}
			return nil
		})
		s.writeFile()
		for round := range 3 {
			expected, loaded := s.describeContents(), newServer(t, s.clock.Now())
			must(t, s.save(fsys, rng))
			file, err := vfs.ReadFile(fsys, "dump")
			must(t, errors.Join(err, loaded.load(file)))
			for name, got := range loaded.describeContents() {
				if got != expected[name] {
					t.Fatalf("seed %d, round %d: %s differs: %s", seed, round, name, describeDifference(got, expected[name]))
				}
			}
			if names, _ := fsys.List("."); len(names) != 1 {
				t.Fatalf("the directory holds %v", names)
			}
		}
	}
	if spillTarget.Load() == 0 {
		t.Fatal("no chunk was captured out of turn")
	}
}

func TestAFailedSnapshotLeavesNoFileAndNoMemoryBehind(t *testing.T) {
	for failingOperation := range 6 {
		s, rng, fsys := newServer(t, epoch), rand.New(rand.NewPCG(1, 0)), vfs.NewMem()
		empty, left := s.Memory.Used(), failingOperation
		s.writeFile()
		fsys.SetFault(func(vfs.Op, string) error {
			left--
			if left == -1 {
				return syscall.ENOSPC
			}
			return nil
		})
		err := s.save(fsys, rng)
		if names, _ := fsys.List("."); !errors.Is(err, syscall.ENOSPC) || len(names) > 0 {
			t.Fatalf("failing operation %d: %v, leaving %v", failingOperation, err, names)
		}
		must(t, s.save(fsys, rng))
		s.do("FLUSHALL")
		s.Tick()
		if s.Memory.Used() != empty {
			t.Fatalf("failing operation %d: %d bytes are left", failingOperation, s.Memory.Used()-empty)
		}
	}
}

func TestPlainDataIsSavedInTheVersionThatAllServersLoad(t *testing.T) {
	s, fsys := newServer(t, epoch), vfs.NewMem()
	for _, step := range []struct{ command, header string }{
		{"HSET h f v", "REDIS0011"},
		{"XADD x * f v", "REDIS0011"},
		{"HEXPIRE h 100 FIELDS 1 f", "REDIS0012"},
		{"HPERSIST h FIELDS 1 f", "REDIS0011"},
		{"XADD x IDMP p m * f v", "REDIS0014"},
	} {
		s.do("%s", step.command)
		save := snapshot.Begin(s.Keys, snapshot.Options{FS: fsys, Name: "dump"})
		for !save.Step() {
		}
		_, err := save.Wait()
		must(t, err)
		if file, _ := vfs.ReadFile(fsys, "dump"); !bytes.HasPrefix(file, []byte(step.header)) {
			t.Errorf("after %s: %.9s", step.command, file)
		}
	}
}

func TestSmallCollectionsLoadInAnyOrderAndRejectDuplicates(t *testing.T) {
	s, rng := newServer(t, epoch), rand.New(rand.NewPCG(1, 0))
	for range 300 {
		var e rdb.Encoder
		count, names := 1+rng.IntN(30), map[string]bool{}
		e.BeginPayload(rdb.SortedSetLayout)
		e.Len(uint64(count))
		s.do("DEL expected")
		for i := range count {
			name, score := fmt.Sprint("m", rng.IntN(500)), i/2-rng.IntN(3)
			e.String([]byte(name))
			e.Score(float64(score))
			s.do("ZADD expected %d %s", score, name)
			names[name] = true
		}
		var expected keyspace.Key
		s.Keys.DB(0).Open(&expected, []byte("expected"), s.Keys.Hash([]byte("expected")))
		got := value.NewDetached(s.Keys.Heap)
		_, err := snapshot.Restore(e.EndPayload(), got)
		if hasDuplicates := len(names) < count; hasDuplicates != (err != nil) || !hasDuplicates && !bytes.Equal(got.Bytes(), expected.Bytes()) {
			t.Fatalf("%d members, %d distinct: %v", count, len(names), err)
		}
	}
}

func TestLargeCollectionsRejectDuplicatesWithoutLeaking(t *testing.T) {
	const count = 2000
	s := newServer(t, epoch)
	heap := s.Keys.Heap
	for _, layout := range []rdb.Layout{rdb.SetLayout, rdb.HashLayout, rdb.SortedSetLayout} {
		for _, distinct := range []int{1, 7, count / 2, count - 1} {
			var e rdb.Encoder
			e.BeginPayload(layout)
			e.Len(count)
			for i := range count {
				e.String(fmt.Append(nil, "m", i%distinct))
				if layout == rdb.SortedSetLayout {
					e.Score(1)
				} else if layout == rdb.HashLayout {
					e.String([]byte("v"))
				}
			}
			must(t, s.Do(func() {
				before := heap.Arena.Used()
				if _, err := snapshot.Restore(e.EndPayload(), heap.Detached()); err == nil || heap.Arena.Used() != before {
					t.Errorf("layout %d, %d distinct: %v, and %d bytes left", layout, distinct, err, heap.Arena.Used()-before)
				}
			}))
		}
	}
}

// Whatever a file holds, its values load or are refused, and can be saved again.
func FuzzLoad(f *testing.F) {
	for _, name := range []string{"redis-6.2", "redis-8.8", "valkey-9.1"} {
		file, err := vfs.ReadFile(vfs.OS(), "../rdb/testdata/"+name+".rdb")
		must(f, err)
		f.Add(file[:len(file)-8])
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		s := newServer(t, epoch)
		_ = s.load(append(file[:len(file):len(file)], make([]byte, 8)...)) // A checksum of zero is not checked.
		s.Keys.DB(0).Scan(0, 1<<30, func(k *keyspace.Key) {
			restored := value.NewDetached(k.Heap())
			if kind, err := snapshot.Restore(snapshot.Dump(k), restored); err != nil || kind != k.Kind() {
				t.Fatalf("key %q: %v", k.Name, err)
			}
		})
	})
}

func BenchmarkSaveAndLoad(b *testing.B) {
	const items = 1_000_000
	for _, shape := range []struct {
		name, command string
		perKey        int
	}{
		{"strings", "SET key:%012d %032d", 1},
		{"hashes-of-10", "HSET key:%d field:%d value", 10},
		{"hashes-of-500", "HSET key:%d field:%d value", 500},
		{"one-hash", "HSET key:%d field:%d value", items},
		{"zsets-of-100", "ZADD key:%[1]d %[2]d member:%[2]d", 100},
		{"one-zset", "ZADD key:%[1]d %[2]d member:%[2]d", items},
		{"one-list", "RPUSH key:%d item:%d", items},
		{"one-stream", "XADD key:%d * field %d", items},
	} {
		b.Run(shape.name, func(b *testing.B) {
			s, name := newServer(b, epoch), b.TempDir()+"/dump"
			for i := range items {
				s.do(shape.command, i/shape.perKey, i)
			}
			var saving, loading time.Duration
			for b.Loop() {
				start := time.Now()
				save := snapshot.Begin(s.Keys, snapshot.Options{FS: vfs.OS(), Name: name})
				for !save.Step() {
					save.WaitForCapacity()
				}
				_, err := save.Wait()
				must(b, err)
				saving += time.Since(start)
				file, err := vfs.ReadFile(vfs.OS(), name)
				loaded, start := newServer(b, epoch), time.Now()
				must(b, errors.Join(err, loaded.load(file)))
				loading += time.Since(start)
				loaded.Close()
			}
			b.ReportMetric(float64(saving)/float64(b.N)/items, "save-ns/item")
			b.ReportMetric(float64(loading)/float64(b.N)/items, "load-ns/item")
		})
	}
}
