package journal

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const journalDirectory = dir + "/" + Directory

func commitEntries(t *testing.T, j *Journal, count int) {
	t.Helper()
	for range count {
		if !commit(j, strings.Repeat("x", 60)) {
			t.Fatal(j.Err())
		}
	}
}

func mustReadEndRecord(t *testing.T, fsys vfs.FS) EndRecord {
	t.Helper()
	end, err := readEndRecord(fsys, journalDirectory)
	must(t, err)
	return end
}

func expectDamage(t *testing.T, fsys *vfs.Mem, description string) {
	t.Helper()
	usedBefore := fsys.Used()
	_, readErr := Read(fsys, dir, 0, ignore)
	_, openErr := Open(fsys, dir, Options{}, ignore)
	if !errors.As(readErr, new(*DamageError)) || !errors.As(openErr, new(*DamageError)) || fsys.Used() != usedBefore {
		t.Fatalf("%s: Read returned %v, Open returned %v", description, readErr, openErr)
	}
}

func TestLossOfSyncedEntriesAtTheEndIsDamage(t *testing.T) {
	const entryCount, recordSize = 20, recordHeaderSize + 60
	for name, stop := range map[string]func(*Journal){
		"clean shutdown":           func(j *Journal) { _ = j.Close() },
		"power cut a second later": func(*Journal) { time.Sleep(endInterval); synctest.Wait() },
	} {
		synctest.Test(t, func(t *testing.T) {
			fsys := vfs.NewMem()
			j, _ := open(t, fsys, Options{})
			commitEntries(t, j, entryCount)
			stop(j)
			segment, err := vfs.ReadFile(fsys, firstSegment)
			must(t, err)
			for size := range segmentHeaderSize + entryCount*recordSize {
				for _, padding := range []int{0, len(segment) - size} {
					damaged := fsys.PowerCut(0)
					must(t, vfs.WriteFile(damaged, firstSegment, append(segment[:size:size], make([]byte, padding)...)))
					expectDamage(t, damaged, fmt.Sprintf("%s, %d bytes kept and %d zeroed", name, size, padding))
				}
			}
			damaged := fsys.PowerCut(0)
			must(t, damaged.Remove(firstSegment))
			expectDamage(t, damaged, name+", no segment")
		})
	}
}

func TestLossOfTheNewestSegmentIsDamageRightAfterRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := vfs.NewMem()
		j, _ := open(t, fsys, Options{})
		commitEntries(t, j, 2)
		j.Rotate()
		synctest.Wait()
		commitEntries(t, j, 1)
		damaged := fsys.PowerCut(0)
		must(t, damaged.Remove(journalDirectory+"/"+segmentName(3)))
		expectDamage(t, damaged, "without segment 3")
	})
}

func TestEndRecordCoversOnlySyncedEntriesAndCostsCommitsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := vfs.NewMem()
		var syncCount atomic.Int64
		fsys.SetFault(func(op vfs.Op, name string) error {
			if op == vfs.OpSync && strings.Contains(name, "/"+endFile) {
				syncCount.Add(1)
			}
			return nil
		})
		j, _ := open(t, fsys, Options{})
		commitEntries(t, j, 100)
		j.SetSync(Never)
		synctest.Wait()
		commitEntries(t, j, 5)
		if syncCount.Load() != 0 {
			t.Fatalf("the commits synced the end record %d times", syncCount.Load())
		}
		time.Sleep(time.Minute)
		if end := mustReadEndRecord(t, fsys); end.Last != 100 || syncCount.Load() != 1 {
			t.Fatalf("end record %+v after %d syncs, expected entry 100 after 1", end, syncCount.Load())
		}
	})
}

func TestFailedEndRecordUpdateIsRetriedWhileCommitsContinue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := vfs.NewMem()
		j, _ := open(t, fsys, Options{})
		fsys.SetFault(func(_ vfs.Op, name string) error {
			if strings.Contains(name, "/"+endFile) {
				return syscall.EIO
			}
			return nil
		})
		time.Sleep(3 * endInterval)
		commitEntries(t, j, 2)
		fsys.SetFault(nil)
		time.Sleep(2 * endInterval)
		if end := mustReadEndRecord(t, fsys); end.Last != 2 {
			t.Fatalf("end record %+v, expected entry 2", end)
		}
	})
}

func TestEndRecordFollowsRewindAtEveryCrashPoint(t *testing.T) {
	for name, rewind := range map[string]func(*Journal) error{
		"Truncate": func(j *Journal) error { return j.Truncate(4) },
		"Reset":    func(j *Journal) error { return j.Reset(0) },
	} {
		for operationCount, finished := 0, false; !finished; operationCount++ {
			synctest.Test(t, func(t *testing.T) {
				fsys := vfs.NewMem()
				j, _ := open(t, fsys, Options{SegmentSize: 300})
				commitEntries(t, j, 10)
				time.Sleep(2 * endInterval)
				fsys.FailAfter(operationCount)
				err := rewind(j)
				time.Sleep(2 * endInterval)
				for seed := range uint64(20) {
					if _, err := Read(fsys.PowerCut(seed), dir, 0, ignore); err != nil {
						t.Fatalf("%s, power cut after %d operations, seed %d: %v", name, operationCount, seed, err)
					}
				}
				finished = err == nil && mustReadEndRecord(t, fsys.PowerCut(0)).Segment != 0
				if end := mustReadEndRecord(t, fsys); finished && end.Last != j.Next()-1 {
					t.Fatalf("%s: end record %+v, expected entry %d", name, end, j.Next()-1)
				}
			})
		}
	}
}

func TestMissingInvalidOrForeignEndRecordIsReplaced(t *testing.T) {
	for _, contents := range [][]byte{nil, {}, make([]byte, 2*endRecordSize), EndRecord{ID: NewID(), Segment: 9, Last: 99}.encode()} {
		fsys := vfs.NewMem()
		j, _ := open(t, fsys, Options{})
		commitEntries(t, j, 2)
		must(t, errors.Join(j.Close(), removeEndRecord(fsys, journalDirectory)))
		if contents != nil {
			must(t, vfs.WriteFile(fsys, journalDirectory+"/"+endFile, contents))
		}
		j, entries := open(t, fsys, Options{})
		must(t, j.Close())
		if end := mustReadEndRecord(t, fsys); len(entries) != 2 || end != (EndRecord{ID: j.ID(), Segment: 1, Last: 2}) {
			t.Fatalf("with %x: %d entries, end record %+v", contents, len(entries), end)
		}
	}
}

func FuzzDecodeEndRecord(f *testing.F) {
	f.Add(EndRecord{ID: ID{1}, Segment: 2, Last: 3}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if end := decodeEndRecord(data); !end.Invalid && string(end.encode()) != string(data) {
			t.Fatalf("%x decoded as %+v", data, end)
		}
	})
}
