package psync

// A snapshot for replicas is written to a scratch file, which their links read as it grows. So saving,
// sending and loading overlap, replicas share one snapshot, and a slow replica blocks neither the server
// nor the next snapshot.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/replication/replstate"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/wake"
)

// auxStreamDB names the database that the stream after a snapshot has selected.
const auxStreamDB = "repl-stream-db"

// export is one such scratch file.
type export struct {
	vfs.File
	id          string
	startCursor *journal.Reader
	cancel      func()
	done        chan struct{}
	refCount    atomic.Int32 // it never rises from zero

	mu      sync.Mutex
	changed sync.Cond
	size    int64
	err     error // io.EOF once it is complete
}

// Sync does nothing: the file is not needed after a crash.
func (*export) Sync() error { return nil }

func (x *export) WriteAt(p []byte, off int64) (int, error) {
	n, err := x.File.WriteAt(p, off)
	x.update(func() { x.size = max(x.size, off+int64(n)) })
	return n, err
}

func (x *export) update(change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change()
	x.changed.Broadcast()
}

// acquire adds a reference, unless the snapshot is complete or has none left.
func (x *export) acquire() bool {
	select {
	case <-x.done:
		return false
	default:
		n := x.refCount.Load()
		return n > 0 && x.refCount.CompareAndSwap(n, n+1)
	}
}

func (x *export) release() {
	if x.refCount.Add(-1) == 0 {
		x.cancel()
		<-x.done
		_ = x.Close()
	}
}

// copyTo writes the file as it grows, with zeros for its header if that is missing.
func (x *export) copyTo(ctx context.Context, w io.Writer) error {
	defer context.AfterFunc(ctx, func() { x.update(func() {}) })()
	buf := make([]byte, 256<<10)
	for sent := int64(0); ; {
		x.mu.Lock()
		for x.size == sent && x.err == nil && ctx.Err() == nil {
			x.changed.Wait()
		}
		size, state := x.size, x.err
		x.mu.Unlock()
		if state != nil && !errors.Is(state, io.EOF) {
			return state
		}
		if size == sent {
			return ctx.Err()
		}
		n, err := io.CopyBuffer(w, io.NewSectionReader(x.File, sent, size-sent), buf)
		sent += n
		if err != nil {
			return err
		}
	}
}

// attachSnapshot gives a replica a snapshot, or returns nil if it has to wait for one.
func (s *Service) attachSnapshot(d *downstream) (*export, error) {
	switch {
	case !slices.Contains(s.replicas, d):
		return nil, errLinkClosed
	case s.export != nil && s.export.acquire():
	case s.store.IsSaving():
		return nil, nil
	default:
		if err := s.beginExport(); err != nil {
			return nil, err
		}
	}
	d.cursor = s.export.startCursor.Clone()
	return s.export, nil
}

func (s *Service) beginExport() error {
	file, err := s.store.CreateTempFile()
	if err != nil {
		return err
	}
	db := s.applier.DB()
	s.engine.Effects.CloseEntry()
	if s.primary == nil {
		s.engine.SetFeed(s)
		db = 0
	}
	x := &export{File: file, id: s.id, startCursor: s.backlog.NewReader(s.backlog.End()), done: make(chan struct{})}
	x.changed.L = &x.mu
	x.refCount.Store(1)
	var wait func() (int64, error)
	aux := []string{auxStreamDB, strconv.Itoa(db)}
	if s.primary != nil { // Its stream is forwarded as it is.
		for _, source := range s.ScriptSources() {
			aux = append(aux, auxScript, source)
		}
	}
	wait, x.cancel = s.store.Export(x, aux...)
	s.export = x
	s.running.Go(func() {
		_, err := wait()
		if err == nil {
			err = io.EOF
		}
		x.update(func() { x.err = err })
		close(x.done)
		_ = s.engine.Do(func() {
			x.startCursor = nil
			if s.export == x { // the cursor would retain the stream
				s.export = nil
			}
		})
	})
	return nil
}

// waitWithKeepalive polls ready, and writes an empty line every half second.
func waitWithKeepalive(ctx context.Context, w io.Writer, ready func() bool) error {
	const pollInterval, pollsPerLine = 5 * time.Millisecond, 100
	for polls := 1; !ready(); polls++ {
		if !wake.Sleep(ctx, pollInterval) {
			return context.Cause(ctx)
		}
		if polls%pollsPerLine != 0 {
			continue
		}
		if _, err := io.WriteString(w, "\n"); err != nil {
			return err
		}
	}
	return nil
}

// sendSnapshot runs a full sync, without the lock.
func (s *Service) sendSnapshot(ctx context.Context, d *downstream, w io.Writer) error {
	var x *export
	var engineErr, attachErr error
	err := waitWithKeepalive(ctx, w, func() bool {
		engineErr = s.engine.Do(func() { x, attachErr = s.attachSnapshot(d) })
		return x != nil || engineErr != nil || attachErr != nil
	})
	if attachErr != nil {
		_, _ = fmt.Fprint(w, "-ERR The snapshot for a full sync cannot be taken. Check server logs.\r\n")
	}
	if x == nil {
		return errors.Join(err, engineErr, attachErr)
	}
	defer x.release()
	if d.psync {
		if _, err := fmt.Fprintf(w, "+FULLRESYNC %s %d\r\n", x.id, d.cursor.Last()); err != nil {
			return err
		}
	}
	if !d.supportsEOF || d.snapshotOnly {
		err = sendWithSize(ctx, w, x)
	} else {
		err = sendWithEOFMark(ctx, w, x)
	}
	if err != nil || d.snapshotOnly {
		return err
	}
	return s.finishSync(ctx, d)
}

// finishSync holds the stream back until a replica has loaded a snapshot that ends
// in a mark, because Redis looks for that only at the end of what it has read.
func (s *Service) finishSync(ctx context.Context, d *downstream) error {
	var engineErr error
	err := waitWithKeepalive(ctx, io.Discard, func() (loaded bool) {
		engineErr = s.engine.Do(func() {
			if !d.online {
				s.setOnline(d)
			}
			loaded = !d.supportsEOF || d.applied >= 0
		})
		return loaded || engineErr != nil
	})
	return errors.Join(err, engineErr)
}

func sendWithSize(ctx context.Context, w io.Writer, x *export) error {
	var size int64
	var state error
	err := waitWithKeepalive(ctx, w, func() bool {
		x.update(func() { size, state = x.size, x.err })
		return state != nil
	})
	if !errors.Is(state, io.EOF) {
		return errors.Join(err, state)
	}
	if _, err := fmt.Fprintf(w, "$%d\r\n", size); err != nil {
		return err
	}
	return x.copyTo(ctx, w)
}

// sendWithEOFMark must write an RDB version before the data is known, so it uses the oldest. Servers check
// each value's type, and reject one that they do not support.
func sendWithEOFMark(ctx context.Context, w io.Writer, x *export) error {
	mark := replstate.NewID()
	if _, err := fmt.Fprintf(w, "$EOF:%s\r\nREDIS%04d", mark, rdb.BaseVersion); err != nil {
		return err
	}
	framed := rdb.NewWriter(headerSkipper{w})
	if err := x.copyTo(ctx, &rdb.Body{To: framed}); err != nil {
		return err
	}
	if err := framed.Finish(rdb.BaseVersion); err != nil {
		return err
	}
	_, err := io.WriteString(w, mark)
	return err
}

// headerSkipper is the output of an rdb.Writer whose header has been sent already.
type headerSkipper struct{ io.Writer }

func (w headerSkipper) WriteAt(p []byte, off int64) (int, error) {
	if off == 0 {
		return len(p), nil
	}
	return w.Write(p)
}

// sendFunctions sends a snapshot with no keys, without the lock.
func (s *Service) sendFunctions(w io.Writer) error {
	var state []byte
	err := s.engine.Do(func() { state = s.engine.Modules.EncodeState() })
	if err != nil {
		return err
	}
	size := rdb.HeaderSize + len(state) + rdb.TrailerSize
	if _, err := fmt.Fprintf(w, "$%d\r\nREDIS%04d", size, rdb.BaseVersion); err != nil {
		return err
	}
	framed := rdb.NewWriter(headerSkipper{w})
	if _, err := framed.Write(state); err != nil {
		return err
	}
	return framed.Finish(rdb.BaseVersion)
}
