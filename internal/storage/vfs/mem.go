package vfs

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Op is a kind of change to a Mem, as a fault hook sees it.
type Op string

// The changes that can fail.
const (
	OpCreate   Op = "create"
	OpWrite    Op = "write"
	OpSync     Op = "sync"
	OpTruncate Op = "truncate"
	OpRemove   Op = "remove"
	OpRename   Op = "rename"
	OpMkdir    Op = "mkdir"
	OpSyncDir  Op = "syncdir"
)

// Mem is a file system in memory that can lose power, fill up and fail. Beside
// what readers see, each file and directory keeps what is durable and the changes
// since, of which PowerCut keeps a random part.
type Mem struct {
	mu       sync.Mutex
	root     *node
	fault    func(op Op, name string) error
	capacity int64
}

// node is a directory if names is not nil, and otherwise a file.
type node struct {
	contents

	names, durableNames map[string]*node
	directoryEdits      []directoryEdit
	locked              bool
}

// directoryEdit is one atomic change to a directory: it drops one name, binds one, or both.
type directoryEdit struct {
	drop, bind string
	target     *node
}

func (l directoryEdit) applyTo(names map[string]*node) {
	delete(names, l.drop)
	if l.target != nil {
		names[l.bind] = l.target
	}
}

func newDirectory() *node {
	return &node{names: map[string]*node{}, durableNames: map[string]*node{}}
}

func (n *node) editDirectory(l directoryEdit) {
	l.applyTo(n.names)
	n.directoryEdits = append(n.directoryEdits, l)
}

// NewMem returns an empty file system of unlimited capacity.
func NewMem() *Mem { return &Mem{root: newDirectory(), capacity: math.MaxInt64} }

// SetFault installs a hook that runs before each change and fails it by
// returning an error; nil removes it. The hook must not call m. A failed Sync
// behaves as on Linux: the unsynced writes stay readable, but no later Sync
// stores them.
func (m *Mem) SetFault(fault func(op Op, name string) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = fault
}

// FailAfter lets n more changes succeed and fails all later ones, as if the
// machine had stopped there.
func (m *Mem) FailAfter(n int) {
	m.SetFault(func(Op, string) error {
		n--
		if n < 0 {
			return ErrStopped
		}
		return nil
	})
}

// SetCapacity limits the total size of the files. A write that does not fit is partial, and
// fails with ENOSPC.
func (m *Mem) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// Used returns the total size of the files.
func (m *Mem) Used() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.root.used()
}

func (n *node) used() int64 {
	total := int64(len(n.data))
	for _, child := range n.names {
		total += child.used()
	}
	return total
}

// PowerCut returns what a reboot would find if the power failed now: all that
// is durable, and a part of the rest that the seed chooses. It leaves m as it is.
func (m *Mem) PowerCut(seed uint64) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	rng := rand.New(rand.NewPCG(seed, 0))
	return &Mem{root: m.root.copyAfterPowerCut(rng), capacity: m.capacity}
}

func (n *node) copyAfterPowerCut(rng *rand.Rand) *node {
	// Losing everything and losing nearly nothing expose different faults.
	survivalRate := []float64{0, 0.2, 0.5, 0.9, 1}[rng.IntN(5)]
	survives := func() bool { return rng.Float64() < survivalRate }
	if n.names == nil {
		return &node{contents: n.afterPowerCut(survives)}
	}
	names := maps.Clone(n.durableNames)
	for _, l := range n.directoryEdits {
		if survives() {
			l.applyTo(names)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		names[name] = names[name].copyAfterPowerCut(rng)
	}
	return &node{names: names, durableNames: maps.Clone(names)}
}

func (m *Mem) find(name string) *node {
	n := m.root
	for part := range strings.SplitSeq(filepath.ToSlash(filepath.Clean(name)), "/") {
		if n != nil && part != "" && part != "." {
			n = n.names[part]
		}
	}
	return n
}

func (m *Mem) directory(op, dir string) (*node, error) {
	n := m.find(dir)
	if n == nil || n.names == nil {
		return nil, &fs.PathError{Op: op, Path: dir, Err: fs.ErrNotExist}
	}
	return n, nil
}

func (m *Mem) checkFault(op Op, name string) error {
	if m.fault == nil {
		return nil
	}
	if err := m.fault(op, name); err != nil {
		return &fs.PathError{Op: string(op), Path: name, Err: err}
	}
	return nil
}

// change runs an edit of the directory that holds name, if the fault hook allows.
func (m *Mem) change(op Op, name string, edit func(parent *node, base string) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	parent, err := m.directory(string(op), filepath.Dir(name))
	if err != nil {
		return err
	}
	if err := m.checkFault(op, name); err != nil {
		return err
	}
	if err := edit(parent, filepath.Base(name)); err != nil {
		return &fs.PathError{Op: string(op), Path: name, Err: err}
	}
	return nil
}

// Create implements FS.
func (m *Mem) Create(name string) (File, error) {
	err := m.change(OpCreate, name, func(parent *node, base string) error {
		if n := parent.names[base]; n != nil {
			n.truncate(0)
		} else {
			parent.editDirectory(directoryEdit{bind: base, target: &node{}})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return m.OpenWrite(name)
}

// Open implements FS.
func (m *Mem) Open(name string) (File, error) { return m.open(name, false) }

// OpenWrite implements FS.
func (m *Mem) OpenWrite(name string) (File, error) { return m.open(name, true) }

func (m *Mem) open(name string, writable bool) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch n := m.find(name); {
	case n == nil:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	case n.names != nil:
		return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.EISDIR}
	default:
		return &memFile{fs: m, node: n, name: name, writable: writable}, nil
	}
}

// Remove implements FS.
func (m *Mem) Remove(name string) error {
	return m.change(OpRemove, name, func(parent *node, base string) error {
		switch n := parent.names[base]; {
		case n == nil:
			return fs.ErrNotExist
		case len(n.names) > 0:
			return syscall.ENOTEMPTY
		}
		parent.editDirectory(directoryEdit{drop: base})
		return nil
	})
}

// Rename implements FS. Between two directories it is a change to each.
func (m *Mem) Rename(from, to string) error {
	return m.change(OpRename, from, func(source *node, base string) error {
		n, target := source.names[base], m.find(filepath.Dir(to))
		switch {
		case n == nil || target == nil || target.names == nil:
			return fs.ErrNotExist
		case source == target:
			source.editDirectory(directoryEdit{drop: base, bind: filepath.Base(to), target: n})
		default:
			source.editDirectory(directoryEdit{drop: base})
			target.editDirectory(directoryEdit{bind: filepath.Base(to), target: n})
		}
		return nil
	})
}

// Mkdir implements FS.
func (m *Mem) Mkdir(dir string) error {
	return m.change(OpMkdir, dir, func(parent *node, base string) error {
		if parent.names[base] != nil {
			return fs.ErrExist
		}
		parent.editDirectory(directoryEdit{bind: base, target: newDirectory()})
		return nil
	})
}

// List implements FS.
func (m *Mem) List(dir string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.directory("list", dir)
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(n.names)), nil
}

// ModTime implements FS.
func (m *Mem) ModTime(name string) (time.Time, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n := m.find(name); n != nil {
		return n.modified, nil
	}
	return time.Time{}, &fs.PathError{Op: "stat", Path: name, Err: fs.ErrNotExist}
}

// SyncDir implements FS.
func (m *Mem) SyncDir(dir string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.directory(string(OpSyncDir), dir)
	if err != nil {
		return err
	}
	if err := m.checkFault(OpSyncDir, dir); err != nil {
		return err
	}
	n.durableNames, n.directoryEdits = maps.Clone(n.names), nil
	return nil
}

// Lock implements FS.
func (m *Mem) Lock(dir string) (io.Closer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.directory("lock", dir)
	if err != nil {
		return nil, err
	}
	if n.locked {
		return nil, fmt.Errorf("lock directory %s: %w", dir, ErrLocked)
	}
	n.locked = true
	return memLock{m, n}, nil
}

type memLock struct {
	fs        *Mem
	directory *node
}

func (l memLock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	l.directory.locked = false
	return nil
}
