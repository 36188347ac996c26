package server_test

import (
	"log/slog"
	"sync"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/server"
	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// cutFS collects what a power cut would leave before each step that orders or
// publishes writes.
type cutFS struct {
	*vfs.Mem
	mu   sync.Mutex
	cuts []*vfs.Mem
}

func (f *cutFS) cut() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for range 3 {
		f.cuts = append(f.cuts, f.PowerCut(uint64(len(f.cuts))))
	}
}

// take returns the cuts since it was last called.
func (f *cutFS) take() (cuts []*vfs.Mem) {
	f.cut()
	f.mu.Lock()
	defer f.mu.Unlock()
	cuts, f.cuts = f.cuts, nil
	return cuts
}

func (f *cutFS) Rename(from, to string) error { f.cut(); return f.Mem.Rename(from, to) }
func (f *cutFS) Remove(name string) error     { f.cut(); return f.Mem.Remove(name) }
func (f *cutFS) SyncDir(dir string) error     { f.cut(); return f.Mem.SyncDir(dir) }

func (f *cutFS) Create(name string) (vfs.File, error) {
	f.cut()
	file, err := f.Mem.Create(name)
	return cutFile{file, f}, err
}

type cutFile struct {
	vfs.File
	fs *cutFS
}

func (f cutFile) Sync() error { f.fs.cut(); return f.File.Sync() }

func TestAPowerCutDuringAFullSyncLeavesTheOldDataOrTheNew(t *testing.T) {
	a := startNode(t)
	a.Expect("OK", "MSET", "a", "new", "b", "new", "d", "new")
	c, err := config.Load(nil)
	Check(t, err)
	files := &cutFS{Mem: vfs.NewMem()}
	s, err := server.Open(server.Options{Config: c, FS: files, Logger: slog.New(slog.DiscardHandler)})
	Check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	b := node{Client: NewClient(t, s.Dial())}
	// Part of the old data is in a snapshot, and part in the journal.
	b.Expect("OK", "SET", "a", "old")
	b.Expect("OK", "SAVE")
	b.Expect("OK", "MSET", "b", "old", "c", "old")
	files.take()
	b.follow(t, a)

	const before, after = "[old old old null]", "[new new null new]"
	found := map[string]int{}
	for i, cut := range files.take() {
		restarted, err := TryStart(t, cut)
		if err != nil {
			t.Fatalf("cut %d: %v", i, err)
		}
		found[Format(restarted.Connect().Do("MGET", "a", "b", "c", "d"))]++
		Check(t, restarted.Close())
	}
	if len(found) != 2 || found[before] == 0 || found[after] == 0 {
		t.Errorf("the cuts left %v, expected both %s and %s", found, before, after)
	}
}
