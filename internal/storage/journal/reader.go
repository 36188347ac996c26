package journal

import (
	"context"
	"sync/atomic"

	"github.com/redstart-db/redstart/internal/wake"
)

// Reader yields the committed entries of a Journal or a Backlog in order, and follows
// the tail. It never skips an entry: if one has been deleted, Next returns ErrEntryNotFound.
// Last is safe for concurrent use, and the other methods are for one goroutine at a time.
type Reader struct {
	source    source
	committed *Watermark
	last      atomic.Uint64
	awaited   uint64 // the last index given to committed.Notify
	woken     signal
}

// source is the storage behind one Reader.
type source interface {
	// read returns the committed entry that follows last.
	read(last uint64) (Entry, error)
	// err returns why nothing more will be committed, or nil.
	err() error
	clone(last uint64) *Reader
	close()
}

// signal is a Waker whose wake-ups coalesce.
type signal chan struct{}

func (s signal) Wake() { wake.Raise(s) }

func newReader(s source, committed *Watermark, after uint64) *Reader {
	r := &Reader{source: s, committed: committed, woken: make(signal, 1)}
	r.last.Store(after)
	return r
}

// Last returns the index that the next entry follows.
func (r *Reader) Last() uint64 { return r.last.Load() }

// HasNext reports whether Next would return without waiting for a commit.
func (r *Reader) HasNext() bool { return r.committed.Index() > r.Last() }

// Next waits for the next entry. Its Data is valid until the next call.
func (r *Reader) Next(ctx context.Context) (Entry, error) {
	last := r.Last()
	if err := r.Wait(ctx, last+1); err != nil {
		return Entry{}, err
	}
	entry, err := r.source.read(last)
	if err == nil {
		r.last.Store(entry.Index)
	}
	return entry, err
}

// Wait returns nil once index is committed.
func (r *Reader) Wait(ctx context.Context, index uint64) error {
	for {
		failure := r.source.err() // Loaded first, since a source commits all that it can before it fails.
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case r.committed.Index() >= index:
			return nil
		case failure != nil:
			return failure
		case r.awaited != index:
			r.awaited = index
			r.committed.Notify(index, r.woken)
		}
		wake.Wait(ctx, r.woken, nil)
	}
}

// Clone returns another Reader at the same position.
func (r *Reader) Clone() *Reader { return r.source.clone(r.Last()) }

// Close releases the entries that the Reader retains.
func (r *Reader) Close() { r.source.close() }
