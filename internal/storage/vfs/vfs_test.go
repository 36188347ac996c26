package vfs

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func forEachFS(t *testing.T, test func(t *testing.T, fsys FS, dir string)) {
	for name, fsys := range map[string]FS{"os": OS(), "mem": NewMem()} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "a", "b")
			must(t, MkdirAll(fsys, dir))
			test(t, fsys, dir)
		})
	}
}

func TestFilesReadBackWhatWasWritten(t *testing.T) {
	forEachFS(t, func(t *testing.T, fsys FS, dir string) {
		name := filepath.Join(dir, "file")
		f, err := fsys.Create(name)
		must(t, err)
		blocks := bytes.Repeat([]byte("x"), 16*BlockSize)
		must(t, f.Commit(blocks, 0))
		_, err = f.WriteAt([]byte("abc"), 1)
		must(t, errors.Join(err, f.Truncate(5), f.Sync(), f.Close(), fsys.Rename(name, name+"2")))
		got, err := ReadFile(fsys, name+"2")
		names, _ := fsys.List(dir)
		if err != nil || string(got) != "xabcx" || !slices.Equal(names, []string{"file2"}) {
			t.Fatalf("read %q in %q: %v", got, names, err)
		}
		if _, err := fsys.Open(name); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("the old name gave %v", err)
		}
	})
}

func TestALockExcludesOthersUntilClosed(t *testing.T) {
	forEachFS(t, func(t *testing.T, fsys FS, dir string) {
		for range 2 {
			lock, err := fsys.Lock(dir)
			must(t, err)
			if _, err := fsys.Lock(dir); !errors.Is(err, ErrLocked) {
				t.Fatalf("a second lock gave %v", err)
			}
			must(t, lock.Close())
		}
	})
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows keeps access rights in ACLs, not in mode bits")
	}
	dir := filepath.Join(t.TempDir(), "data")
	file := filepath.Join(dir, "file")
	must(t, errors.Join(MkdirAll(OS(), dir), WriteFile(OS(), file, nil)))
	for _, name := range []string{dir, file} {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestAPowerCutKeepsAnySubsetOfUnsyncedSectorsAndNames(t *testing.T) {
	m := NewMem()
	must(t, WriteFile(m, "file", bytes.Repeat([]byte("o"), 2*sectorSize)))
	f, err := m.OpenWrite("file")
	must(t, err)
	_, err = f.WriteAt(bytes.Repeat([]byte("n"), 2*sectorSize), 0)
	must(t, errors.Join(err, m.Mkdir("directory")))
	type outcome struct {
		first, second byte
		directory     bool
	}
	seen := map[outcome]bool{}
	for seed := range uint64(200) {
		after := m.PowerCut(seed)
		data, err := ReadFile(after, "file")
		must(t, err)
		if again, _ := ReadFile(m.PowerCut(seed), "file"); !bytes.Equal(data, again) {
			t.Fatalf("seed %d gave two results", seed)
		}
		_, err = after.List("directory")
		seen[outcome{data[0], data[sectorSize], err == nil}] = true
	}
	if len(seen) != 8 {
		t.Fatalf("saw only %v", seen)
	}
}

func TestAnAtomicWriteLeavesTheOldOrTheNew(t *testing.T) {
	for seed := range 120 {
		m := NewMem()
		must(t, WriteFile(m, "file", []byte("old")))
		m.FailAfter(seed % 6)
		failure := WriteFile(m, "file", []byte("newer"))
		got, err := ReadFile(m.PowerCut(uint64(seed)), "file")
		if err != nil || string(got) != "newer" && (failure == nil || string(got) != "old") {
			t.Fatalf("seed %d: %q, %v", seed, got, err)
		}
	}
}

func TestARetriedSyncStoresNothing(t *testing.T) {
	m := NewMem()
	must(t, WriteFile(m, "file", []byte("old")))
	f, err := m.OpenWrite("file")
	must(t, err)
	_, err = f.WriteAt([]byte("new"), 0)
	must(t, err)
	m.SetFault(func(Op, string) error { return syscall.EIO })
	if err := f.Sync(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v", err)
	}
	m.SetFault(nil)
	must(t, f.Sync())
	cached, _ := ReadFile(m, "file")
	stored, _ := ReadFile(m.PowerCut(1), "file")
	if string(cached) != "new" || string(stored) != "old" {
		t.Fatalf("cached %q, stored %q", cached, stored)
	}
}

func TestAFullDiskCausesAShortWrite(t *testing.T) {
	m := NewMem()
	m.SetCapacity(4)
	f, err := m.Create("file")
	must(t, err)
	if n, err := f.WriteAt([]byte("abcdef"), 0); n != 4 || !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("wrote %d: %v", n, err)
	}
}
