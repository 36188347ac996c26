package vfs

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"syscall"
	"time"
)

const sectorSize = 512

// ErrStopped, from a fault hook, stands for a machine that has stopped. Unlike any
// other failure of a Sync, it drops nothing.
var ErrStopped = errors.New("the simulated machine has stopped")

// contents is a simulated file: what readers see, what is durable, and the edits
// that lead from the second to the first.
type contents struct {
	data, durable []byte
	edits         []edit
	modified      time.Time
}

// edit is the image of one sector after a write or, without one, a new size.
type edit struct {
	off    int
	sector []byte
}

func (e edit) applyTo(b []byte) []byte {
	if e.sector == nil {
		return resize(b, e.off)
	}
	b = resize(b, max(len(b), e.off+len(e.sector)))
	copy(b[e.off:], e.sector)
	return b
}

func resize(b []byte, size int) []byte {
	if size <= len(b) {
		return b[:size]
	}
	return append(b, make([]byte, size-len(b))...)
}

func (c *contents) truncate(size int) {
	c.data = resize(c.data, size)
	c.edits = append(c.edits, edit{off: size})
}

func (c *contents) write(p []byte, off int) {
	end := off + len(p)
	if end > len(c.data) {
		c.truncate(end)
	}
	copy(c.data[off:], p)
	c.modified = time.Now()
	first := off - off%sectorSize
	image := slices.Clone(c.data[first:min(len(c.data), (end+sectorSize-1)/sectorSize*sectorSize)])
	for sector := range slices.Chunk(image, sectorSize) {
		c.edits = append(c.edits, edit{first, sector})
		first += sectorSize
	}
}

func (c *contents) sync() {
	for _, e := range c.edits {
		c.durable = e.applyTo(c.durable)
	}
	c.edits = nil
}

func (c *contents) afterPowerCut(survives func() bool) contents {
	data := slices.Clone(c.durable)
	for _, e := range c.edits {
		if survives() {
			data = e.applyTo(data)
		}
	}
	return contents{data: data, durable: slices.Clone(data), modified: c.modified}
}

type memFile struct {
	fs       *Mem
	node     *node
	name     string
	writable bool
	closed   bool
}

func (f *memFile) checkFault(op Op) error {
	switch {
	case f.closed:
		return &fs.PathError{Op: string(op), Path: f.name, Err: fs.ErrClosed}
	case !f.writable:
		return &fs.PathError{Op: string(op), Path: f.name, Err: fs.ErrPermission}
	}
	return f.fs.checkFault(op, f.name)
}

func (f *memFile) ReadAt(p []byte, off int64) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return 0, &fs.PathError{Op: "read", Path: f.name, Err: fs.ErrClosed}
	}
	n := copy(p, f.node.data[min(off, int64(len(f.node.data))):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *memFile) WriteAt(p []byte, off int64) (n int, err error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.checkFault(OpWrite); err != nil {
		return 0, err
	}
	growth := off + int64(len(p)) - int64(len(f.node.data))
	if excess := growth - max(0, f.fs.capacity-f.fs.root.used()); growth > 0 && excess > 0 {
		p = p[:max(0, int64(len(p))-excess)]
		err = &fs.PathError{Op: string(OpWrite), Path: f.name, Err: syscall.ENOSPC}
	}
	if len(p) > 0 {
		f.node.write(p, int(off))
	}
	return len(p), err
}

func (f *memFile) WriteVectorAt(parts [][]byte, off int64) error { return writeEach(f, parts, off) }

func (f *memFile) Commit(p []byte, off int64) error {
	if off%BlockSize != 0 || len(p)%BlockSize != 0 {
		return &fs.PathError{Op: "commit", Path: f.name, Err: fs.ErrInvalid}
	}
	// Only this range becomes durable, so set the other edits aside.
	f.fs.mu.Lock()
	var own, others []edit
	for _, e := range f.node.edits {
		if e.sector != nil && (int64(e.off) < off || int64(e.off) >= off+int64(len(p))) {
			others = append(others, e)
		} else {
			own = append(own, e)
		}
	}
	f.node.edits = own
	f.fs.mu.Unlock()

	err := writeAndSync(f, p, off)

	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.node.edits = append(f.node.edits, others...)
	return err
}

func (f *memFile) Sync() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	err := f.checkFault(OpSync)
	if err == nil {
		f.node.sync()
	} else if !errors.Is(err, ErrStopped) {
		f.node.edits = slices.DeleteFunc(f.node.edits, func(e edit) bool { return e.sector != nil })
	}
	return err
}

func (f *memFile) Truncate(size int64) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.checkFault(OpTruncate); err != nil {
		return err
	}
	f.node.truncate(int(size))
	return nil
}

func (f *memFile) Size() (int64, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return int64(len(f.node.data)), nil
}

func (f *memFile) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.closed = true
	return nil
}
