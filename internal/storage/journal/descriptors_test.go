package journal

import (
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// exhaustibleFS fails every operation that needs a descriptor once remaining is used up.
type exhaustibleFS struct {
	vfs.FS
	remaining atomic.Int64
}

func openIfAvailable[T any](e *exhaustibleFS, open func(string) (T, error), name string) (zero T, err error) {
	if e.remaining.Add(-1) < 0 {
		return zero, syscall.EMFILE
	}
	return open(name)
}

func (e *exhaustibleFS) List(name string) ([]string, error) {
	return openIfAvailable(e, e.FS.List, name)
}

func (e *exhaustibleFS) Create(name string) (vfs.File, error) {
	return openIfAvailable(e, e.FS.Create, name)
}

func (e *exhaustibleFS) OpenWrite(name string) (vfs.File, error) {
	return openIfAvailable(e, e.FS.OpenWrite, name)
}

func (e *exhaustibleFS) SyncDir(name string) error {
	_, err := openIfAvailable(e, func(name string) (bool, error) { return true, e.FS.SyncDir(name) }, name)
	return err
}

func TestRotationSurvivesDescriptorExhaustionAtEveryStep(t *testing.T) {
	const unlimited = 1 << 40
	for successfulOpens := range int64(5) {
		synctest.Test(t, func(t *testing.T) {
			disk := vfs.NewMem()
			fsys := &exhaustibleFS{FS: disk}
			fsys.remaining.Store(unlimited)
			j, _ := open(t, vfs.WithOpenRetry(fsys), Options{SegmentSize: 300})
			commitEntries(t, j, 1)
			fsys.remaining.Store(successfulOpens)
			time.AfterFunc(endInterval/2, func() { fsys.remaining.Store(unlimited) })
			start := time.Now() // The clock is simulated.
			j.Rotate()
			must(t, j.Compact(0))
			commitEntries(t, j, 10)
			if successfulOpens == 0 && time.Since(start) != 0 {
				t.Error("commits waited for a descriptor although the active segment was usable")
			}
			time.Sleep(endInterval)
			commitEntries(t, j, 10)
			must(t, j.Close())
			summary, err := Stat(disk, dir)
			must(t, err)
			if _, entries := open(t, disk.PowerCut(0), Options{}); len(entries) != 21 || summary.Segments < 3 {
				t.Fatalf("after %d opens: %d entries in %d segments", successfulOpens, len(entries), summary.Segments)
			}
		})
	}
}
