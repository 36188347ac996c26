package journal

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const dir = "data"

var firstSegment = dir + "/journal/" + segmentName(1)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ignore(Entry) error { return nil }

// open returns the journal and the entries that it recovered.
func open(t testing.TB, fsys vfs.FS, o Options) (*Journal, []string) {
	t.Helper()
	var entries []string
	j, err := Open(fsys, dir, o, func(e Entry) error {
		if expected := o.After + uint64(len(entries)) + 1; e.Index != expected {
			t.Errorf("got entry %d, expected %d", e.Index, expected)
		}
		entries = append(entries, string(e.Data))
		return nil
	})
	must(t, err)
	t.Cleanup(func() { _ = j.Close() })
	return j, entries
}

// commit appends entries and reports whether they were released.
func commit(j *Journal, entries ...string) bool {
	for _, e := range entries {
		j.Append([]byte(e))
	}
	j.Flush()
	woken := make(signal, 1)
	j.Notify(j.Next()-1, woken)
	<-woken
	return j.Released() == j.Next()-1
}

func TestEntriesSurviveReopeningOnTheRealFileSystem(t *testing.T) {
	for _, mode := range []SyncMode{Always, EverySecond, Never} {
		t.Chdir(t.TempDir())
		var expected []string
		for round := range 3 {
			j, got := open(t, vfs.OS(), Options{Sync: mode, SegmentSize: 100 << 10})
			if fmt.Sprint(got) != fmt.Sprint(expected) {
				t.Fatalf("mode %d, round %d: recovered %d entries, expected %d", mode, round, len(got), len(expected))
			}
			for i, size := range []int{0, 1, 4000, 5000, 70 << 10, 9, maxStaged + 1, 3} {
				expected = append(expected, strings.Repeat(string(rune('a'+i)), size))
				if !commit(j, expected[len(expected)-1]) {
					t.Fatal(j.Err())
				}
			}
			must(t, j.Close())
		}
	}
}

func TestADirectoryOpensOnlyOnce(t *testing.T) {
	fsys := vfs.NewMem()
	open(t, fsys, Options{})
	if _, err := Open(fsys, dir, Options{}, ignore); !errors.Is(err, vfs.ErrLocked) {
		t.Fatalf("got %v", err)
	}
}

func TestTermsAreRecovered(t *testing.T) {
	fsys := vfs.NewMem()
	j, _ := open(t, fsys, Options{})
	commit(j, "a")
	j.SetTerm(7)
	commit(j, "b")
	must(t, j.Close())
	j, _ = open(t, fsys, Options{})
	commit(j, "c")
	var terms []uint64
	_, err := Read(fsys, dir, 0, func(e Entry) error { terms = append(terms, e.Term); return nil })
	if err != nil || fmt.Sprint(terms) != "[0 7 7]" {
		t.Fatal(terms, err)
	}
}

// Each seed runs the journal several times in one directory. A run ends at a random file
// operation, by a power cut, a kill, or a failed sync followed by a restart.
func TestPowerCutsLoseNoAcknowledgedEntry(t *testing.T) {
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 1))
		fsys := vfs.NewMem()
		var history []string
		var acknowledged, after uint64
		for range 5 {
			o := Options{Sync: SyncMode(rng.IntN(3)), SegmentSize: 8 << 10, After: after}
			j, got := open(t, fsys, o)
			last := after + uint64(len(got))
			if last < acknowledged || fmt.Sprint(got) != fmt.Sprint(history[after:last]) {
				t.Fatalf("seed %d: recovered up to entry %d, acknowledged %d", seed, last, acknowledged)
			}
			history = history[:last]
			failureKind, remainingOperations := rng.IntN(3), rng.IntN(40)
			fsys.FailAfter(remainingOperations)
			if failureKind == 0 {
				fsys.SetFault(func(op vfs.Op, _ string) error {
					remainingOperations--
					if remainingOperations < 0 && op == vfs.OpSync {
						return syscall.EIO
					}
					return nil
				})
			}
			for j.Err() == nil {
				history, after = randomStep(rng, j, history, after)
			}
			_ = j.Close()
			fsys.SetFault(nil)
			acknowledged = j.Released()
			if failureKind == 1 {
				fsys, acknowledged = fsys.PowerCut(rng.Uint64()), j.Synced()
			}
		}
	}
}

func randomStep(rng *rand.Rand, j *Journal, history []string, after uint64) ([]string, uint64) {
	switch rng.IntN(12) {
	case 0:
		j.SetSync(SyncMode(rng.IntN(3)))
	case 1:
		_ = j.Sync()
	case 2:
		j.Rotate()
	case 3:
		after += rng.Uint64N(j.Synced() - after + 1)
		_ = j.Compact(after)
	default:
		batch := make([]string, 1+rng.IntN(4))
		for i := range batch {
			batch[i] = strings.Repeat(fmt.Sprint(rng.Uint64()), rng.IntN(100))
		}
		commit(j, batch...)
		history = append(history, batch...)
	}
	return history, after
}

func flipBit(t *testing.T, fsys vfs.FS, name string, off int) {
	t.Helper()
	data, err := vfs.ReadFile(fsys, name)
	must(t, err)
	data[off] ^= 0x10
	must(t, vfs.WriteFile(fsys, name, data))
}

func TestDamageBeforeALaterCommitIsNeverTruncated(t *testing.T) {
	fsys := vfs.NewMem()
	j, _ := open(t, fsys, Options{})
	commit(j, "one", "two")
	commit(j, "three")
	syncedSize := segmentHeaderSize + 3*recordHeaderSize + len("onetwothree")
	commit(j, "four")
	for off := range syncedSize {
		damaged := fsys.PowerCut(0)
		flipBit(t, damaged, firstSegment, off)
		used := damaged.Used()
		_, err := Open(damaged, dir, Options{}, ignore)
		var damage *DamageError
		if !errors.As(err, &damage) || damage.Offset > int64(off) || !strings.Contains(err.Error(), segmentName(1)) {
			t.Fatalf("byte %d: got %v", off, err)
		}
		if damaged.Used() != used {
			t.Fatalf("byte %d: the damaged file was changed", off)
		}
	}
}

func TestDamageToTheLastEntryIsFoundAfterACleanClose(t *testing.T) {
	fsys := vfs.NewMem()
	j, _ := open(t, fsys, Options{Sync: Never})
	commit(j, "one")
	must(t, j.Close())
	flipBit(t, fsys, firstSegment, segmentHeaderSize+recordHeaderSize)
	if _, err := Open(fsys, dir, Options{}, ignore); !errors.As(err, new(*DamageError)) {
		t.Fatalf("got %v", err)
	}
}

func TestATornTailIsTruncatedAndLoggedEvenIfItsDataLooksLikeAJournal(t *testing.T) {
	synctest.Test(t, testTornTail) // The clock stands still, so no end record covers the last entry.
}

func testTornTail(t *testing.T) {
	fsys := vfs.NewMem()
	j, _ := open(t, fsys, Options{})
	commit(j, "one")
	commit(j, "two")
	must(t, j.Sync())
	segmentCopy, err := vfs.ReadFile(fsys, firstSegment)
	must(t, err)
	commit(j, string(segmentCopy))
	fsys = fsys.PowerCut(0)
	flipBit(t, fsys, firstSegment, segmentHeaderSize+2*recordHeaderSize+len("onetwo"))

	var log bytes.Buffer
	_, got := open(t, fsys, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if fmt.Sprint(got) != "[one two]" || !strings.Contains(log.String(), "torn tail") {
		t.Fatalf("recovered %q, logged %q", got, &log)
	}
}

func TestAMissingSegmentIsDamage(t *testing.T) {
	for _, missing := range []uint64{1, 2} {
		fsys := vfs.NewMem()
		j, _ := open(t, fsys, Options{SegmentSize: 1})
		commit(j, "one")
		commit(j, "two")
		must(t, j.Close())
		must(t, fsys.Remove(dir+"/journal/"+segmentName(missing)))
		_, err := Open(fsys, dir, Options{}, ignore)
		if damage := new(DamageError); !errors.As(err, &damage) || damage.Next != missing {
			t.Fatalf("without segment %d: got %v", missing, err)
		}
	}
}

func TestAFailureReleasesNothingAndIsFinal(t *testing.T) {
	faults := map[error]func(*vfs.Mem){
		syscall.ENOSPC: func(m *vfs.Mem) { m.SetCapacity(m.Used()) },
		syscall.EIO: func(m *vfs.Mem) {
			m.SetFault(func(op vfs.Op, _ string) error { return map[vfs.Op]error{vfs.OpSync: syscall.EIO}[op] })
		},
	}
	for cause, inject := range faults {
		fsys := vfs.NewMem()
		j, _ := open(t, fsys, Options{})
		commit(j, "one")
		inject(fsys)
		if commit(j, strings.Repeat("x", 1<<20)) || !errors.Is(j.Err(), cause) {
			t.Fatalf("after %v: error %v", cause, j.Err())
		}
		fsys.SetFault(nil)
		fsys.SetCapacity(1 << 30)
		if commit(j, "three") || j.Released() != 1 || j.Synced() != 1 || !errors.Is(j.Close(), cause) {
			t.Fatalf("after %v: the journal continued", cause)
		}
	}
}

func TestEverySecondSyncsWithinASecondAndThenStopsItsTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := vfs.NewMem()
		j, _ := open(t, fsys, Options{Sync: EverySecond})
		j.Append([]byte("one"))
		j.Flush()
		if j.Released() != 1 || j.Synced() != 0 {
			t.Fatalf("after Flush: released %d, synced %d", j.Released(), j.Synced())
		}
		time.Sleep(time.Second)
		synctest.Wait()
		if j.Synced() != 1 || j.timer != nil {
			t.Fatalf("a second later: synced %d, timer %v", j.Synced(), j.timer)
		}
	})
}

// stalledFS holds every commit until the test sends on gate.
type stalledFS struct {
	vfs.FS
	gate chan struct{}
}

type stalledFile struct {
	vfs.File
	gate chan struct{}
}

func (s stalledFS) OpenWrite(name string) (vfs.File, error) {
	f, err := s.FS.OpenWrite(name)
	return stalledFile{f, s.gate}, err
}

func (s stalledFile) Commit([]byte, int64) error             { <-s.gate; return nil }
func (s stalledFile) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
func (s stalledFile) WriteVectorAt([][]byte, int64) error    { return nil }
func (s stalledFile) Sync() error                            { <-s.gate; return nil }
func (s stalledFile) ReadAt(p []byte, _ int64) (int, error)  { return len(p), nil }
func (s stalledFile) Truncate(int64) error                   { return nil }

func TestEntriesShareACommitAndFlushWaitsOnABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := make(chan struct{})
		j, _ := open(t, stalledFS{vfs.NewMem(), gate}, Options{})
		defer close(gate)
		for range 10 {
			j.Append([]byte("small"))
			j.Flush()
			synctest.Wait()
		}
		j.Append(make([]byte, maxBacklog))
		flushed := make(signal, 1)
		go func() { j.Flush(); flushed.Wake() }()
		for _, expected := range []uint64{1, 11} {
			synctest.Wait()
			if len(flushed) > 0 {
				t.Fatal("Flush did not wait")
			}
			gate <- struct{}{}
			synctest.Wait()
			if j.Released() != expected {
				t.Fatalf("released %d, expected %d", j.Released(), expected)
			}
		}
		<-flushed
	})
}

func TestConcurrentFlushesKeepOneOrder(t *testing.T) {
	fsys := vfs.NewMem()
	j, _ := open(t, fsys, Options{SegmentSize: 4 << 10})
	var engine sync.Mutex
	var group sync.WaitGroup
	for worker := range 6 {
		group.Go(func() {
			woken := make(signal, 1)
			for i := range 200 {
				engine.Lock()
				index := j.Next()
				j.Append(fmt.Append(nil, index))
				engine.Unlock()
				j.Flush()
				j.Notify(index, woken)
				<-woken
				if worker == 0 {
					j.SetSync(SyncMode(i / 10 % 3))
				}
			}
		})
	}
	group.Wait()
	must(t, j.Close())
	_, got := open(t, fsys.PowerCut(0), Options{})
	for i := range 1200 {
		if i >= len(got) || got[i] != fmt.Sprint(i+1) {
			t.Fatalf("entry %d of %d is wrong", i+1, len(got))
		}
	}
}

func TestACommitDoesNotAllocate(t *testing.T) {
	gate := make(chan struct{})
	close(gate)
	for _, mode := range []SyncMode{Always, Never} {
		j, _ := open(t, stalledFS{vfs.NewMem(), gate}, Options{Sync: mode})
		woken, data := make(signal, 1), make([]byte, 100)
		allocations := testing.AllocsPerRun(200, func() {
			j.Append(data)
			j.Notify(j.Next()-1, woken)
			j.Flush()
			<-woken
		})
		if allocations > 0 {
			t.Errorf("mode %d: %v allocations", mode, allocations)
		}
	}
}

// Whatever a segment holds, reading it yields a prefix of what was written.
func FuzzRead(f *testing.F) {
	expected := []string{"one", "", strings.Repeat("three", 20)}
	segment := encodeSegment(Version, expected...)
	f.Add(encodeSegment(1, expected...))
	f.Add(segment)
	f.Fuzz(func(t *testing.T, data []byte) {
		fsys := newDiskWithSegment(t, data)
		tail, err := Read(fsys, dir, 0, func(e Entry) error {
			if e.Index > uint64(len(expected)) || string(e.Data) != expected[e.Index-1] {
				t.Fatalf("unexpected entry %d: %q", e.Index, e.Data)
			}
			return nil
		})
		if bytes.Equal(data, segment) && (err != nil || tail.Last != 3) {
			t.Fatal(tail, err)
		}
	})
}

func BenchmarkCommit(b *testing.B) {
	for _, size := range []int{100, 4 << 10, 60 << 10, 240 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.Chdir(b.TempDir())
			j, _ := open(b, vfs.OS(), Options{})
			woken, data := make(signal, 1), make([]byte, size)
			for b.Loop() {
				j.Append(data)
				j.Flush()
				j.Notify(j.Next()-1, woken)
				<-woken
			}
		})
	}
}

func BenchmarkOpenNewDirectory(b *testing.B) {
	for b.Loop() {
		j, err := Open(vfs.OS(), b.TempDir(), Options{}, ignore)
		must(b, err)
		must(b, j.Close())
	}
}

func BenchmarkCommitPinned(b *testing.B) {
	for _, size := range []int{128 << 10, 1 << 20, 16 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.Chdir(b.TempDir())
			j, _ := open(b, vfs.OS(), Options{})
			data := make([]byte, size)
			shared := buffer.NewShared(data)
			for b.Loop() {
				j.AppendSegments([]buffer.Segment{{Bytes: data, Pin: shared.Retain()}})
				must(b, errors.Join(j.Sync(), j.Compact(j.Synced())))
			}
		})
	}
}
