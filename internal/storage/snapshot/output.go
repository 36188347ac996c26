package snapshot

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const (
	batchSize = 256 << 10
	// The scan waits while scanQueueLimit bytes wait for the disk. Writes capture too,
	// and at writerQueueLimit they wait as well: that is what bounds a save's memory.
	scanQueueLimit   = 2 << 20
	writerQueueLimit = 16 << 20
	// Syncing as it goes keeps a save from delaying the journal's commits behind
	// gigabytes of dirty pages at its end.
	syncInterval = 2 << 20

	// SpillSuffix ends the name of a save's scratch file.
	SpillSuffix = ".spill" + vfs.TempSuffix
)

// batch is encoded bytes on their way to the disk.
type batch struct {
	bytes    []byte
	segments []segment
	version  int
	last     bool
}

// segment is a batch's bytes from the end of the run before.
type segment struct {
	end        int
	spill      *largeValue // whose spill they join, or nil for the file
	followedBy *largeValue // whose spill follows them in the file
}

// extent is a range of the spill file.
type extent struct{ off, size int64 }

// output is the goroutine that checksums and writes. It never takes the
// keyspace's lock, so the holder of that lock may wait for it.
type output struct {
	Options
	cancelled atomic.Bool
	done      chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	queue   []batch
	queued  atomic.Int64 // bytes in queue; changed under mu
	free    []batch
	err     error

	size      int64
	spill     vfs.File
	spillSize int64
	scratch   []byte
}

func startOutput(o Options) *output {
	out := &output{Options: o, done: make(chan struct{})}
	out.changed.L = &out.mu
	go func() {
		defer close(out.done)
		var err error
		if o.To != nil {
			err = out.writeFile(o.To)
		} else {
			err = vfs.WriteAtomic(o.FS, o.Name, out.writeFile)
		}
		out.mu.Lock()
		defer out.mu.Unlock()
		out.stop(err)
		out.err = err
	}()
	return out
}

func (o *output) wait() (int64, error) {
	<-o.done
	return o.size, o.err
}

func (o *output) cancel(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stop(cause)
}

func (o *output) stop(cause error) {
	if !o.cancelled.Swap(true) {
		o.err, o.queue, o.free = cause, nil, nil
		o.queued.Store(0)
		o.changed.Broadcast()
	}
}

func (o *output) waitForCapacity() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.queued.Load() >= scanQueueLimit {
		o.changed.Wait()
	}
}

// swapBatch queues a batch and returns an empty one.
func (o *output) swapBatch(full batch) (empty batch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.queued.Load() >= writerQueueLimit {
		o.changed.Wait()
	}
	if o.cancelled.Load() {
		return batch{bytes: full.bytes[:0], segments: full.segments[:0]}
	}
	o.queue = append(o.queue, full)
	o.queued.Add(int64(len(full.bytes)))
	o.changed.Broadcast()
	if n := len(o.free); n > 0 {
		empty, o.free = o.free[n-1], o.free[:n-1]
	} else if !full.last {
		empty.bytes = make([]byte, 0, batchSize+batchSize/8)
	}
	return empty
}

// nextBatch returns the next batch, and takes back the one before.
func (o *output) nextBatch(used batch) (batch, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if used.bytes != nil && cap(used.bytes) <= 2*batchSize {
		clear(used.segments)
		o.free = append(o.free, batch{bytes: used.bytes[:0], segments: used.segments[:0]})
	}
	for len(o.queue) == 0 {
		if o.cancelled.Load() {
			return batch{}, o.err
		}
		o.changed.Wait()
	}
	b := o.queue[0]
	o.queue[0], o.queue = batch{}, o.queue[1:]
	o.queued.Add(-int64(len(b.bytes)))
	o.changed.Broadcast()
	return b, nil
}

func (o *output) writeFile(f vfs.File) (err error) {
	defer func() {
		if o.spill != nil {
			err = errors.Join(err, o.spill.Close(), o.FS.Remove(o.Name+SpillSuffix))
		}
	}()
	if o.Slots == nil {
		f = &syncingFile{File: f}
	}
	w := rdb.NewWriter(f)
	var b batch
	for !b.last {
		if b, err = o.nextBatch(b); err != nil {
			return err
		}
		if err := o.write(w, b); err != nil {
			return err
		}
	}
	if err := w.Finish(b.version); err != nil {
		return err
	}
	o.size = w.Size()
	if o.Ready == nil {
		return nil
	}
	return o.Ready()
}

func (o *output) write(w io.Writer, b batch) (err error) {
	start := 0
	for _, r := range b.segments {
		switch bytes := b.bytes[start:r.end]; {
		case len(bytes) == 0:
		case r.spill != nil:
			err = o.writeSpill(r.spill, bytes)
		default:
			_, err = w.Write(bytes)
		}
		start = r.end
		if err == nil && r.followedBy != nil {
			err = o.copySpill(w, r.followedBy)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *output) writeSpill(l *largeValue, bytes []byte) error {
	if o.spill == nil {
		f, err := o.FS.Create(o.Name + SpillSuffix)
		if err != nil {
			return err
		}
		o.spill, o.scratch = f, make([]byte, batchSize)
	}
	if n := len(l.spill); n == 0 || l.spill[n-1].off+l.spill[n-1].size != o.spillSize {
		l.spill = append(l.spill, extent{off: o.spillSize})
	}
	n, err := o.spill.WriteAt(bytes, o.spillSize)
	l.spill[len(l.spill)-1].size += int64(n)
	o.spillSize += int64(n)
	return err
}

func (o *output) copySpill(w io.Writer, l *largeValue) error {
	for _, e := range l.spill {
		if _, err := io.CopyBuffer(w, io.NewSectionReader(o.spill, e.off, e.size), o.scratch); err != nil {
			return err
		}
	}
	return nil
}

// syncingFile syncs after every syncInterval bytes.
type syncingFile struct {
	vfs.File
	unsynced int
}

func (f *syncingFile) WriteAt(p []byte, off int64) (int, error) {
	n, err := f.File.WriteAt(p, off)
	f.unsynced += n
	if err == nil && f.unsynced >= syncInterval {
		f.unsynced, err = 0, f.Sync()
	}
	return n, err
}
