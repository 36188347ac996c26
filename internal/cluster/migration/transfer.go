package migration

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/wake"
)

const (
	// maxFreezeLag is how many bytes of writes the target may lack when the slots freeze. It stores that
	// many in a few milliseconds.
	maxFreezeLag = 128 << 10
	// Writers that are faster than the target are alternately blocked and released. The delay grows each
	// throttleRound: up to usualDelay, and further only if the lag still grows.
	usualDelay    = 16 * time.Millisecond
	maxDelay      = engine.FreezeWait / 4
	releaseTime   = time.Millisecond
	throttleRound = 100 * time.Millisecond
)

// transfer is the source's end of a link that is ready.
type transfer struct {
	*exporter
	link *link
	tail *tail
	keys int64

	size               atomic.Int64 // of the snapshot, once it is complete
	stored             atomic.Int64 // the bytes that the target has, of the snapshot and then the tail
	storedKeys         atomic.Int64 // the keys that it has
	progressed         chan struct{}
	ownershipCommitted chan struct{}
}

// transfer returns nil once the target has committed its ownership of the slots.
func (g *exporter) transfer(ctx context.Context, l *link) (err error) {
	file, err := g.Store.CreateTempFile()
	if err != nil {
		return permanentError{err}
	}
	defer func() { _ = file.Close() }()

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	x := &transfer{exporter: g, link: l, tail: newTail(ctx, g.Engine, g.Slots), progressed: make(chan struct{}, 1), ownershipCommitted: make(chan struct{})}
	context.AfterFunc(ctx, func() { _ = l.Close() })
	start := func(task func() error) {
		tasks.Go(func() {
			if err := task(); err != nil {
				fail(err)
			}
		})
	}
	start(x.readReplies)
	waitSaved, sending, err := x.startSnapshot(ctx, file)
	if err != nil {
		return err
	}
	counting := sending.Clone()
	start(func() error {
		defer counting.Close()
		return x.tail.count(counting)
	})
	start(func() error {
		defer sending.Close()
		return x.send(ctx, file, waitSaved, sending)
	})
	if err := x.catchUp(ctx); err != nil {
		return err
	}
	return x.freeze(ctx)
}

// startSnapshot starts the snapshot and the tail at the same instant, once no other snapshot is running.
// waitSaved waits for the snapshot, and must be called.
func (x *transfer) startSnapshot(ctx context.Context, file vfs.File) (waitSaved func() (int64, error), writes *journal.Reader, err error) {
	for {
		_, err = x.do(ctx, func() error {
			if x.Store.IsSaving() {
				return nil
			}
			writes = x.Store.Journal().NewReader(x.Store.LastIndex(), maxRetainedJournal)
			wait, cancel := x.Store.ExportSlots(file, x.Slots)
			context.AfterFunc(ctx, cancel)
			waitSaved = wait
			for n := range x.Slots.All() {
				x.keys += int64(x.Engine.Keys.DB(0).CountInSlot(n))
			}
			return nil
		})
		if err != nil || waitSaved != nil {
			return waitSaved, writes, err
		}
		wake.Sleep(ctx, pollInterval)
	}
}

// send leaves a link failure for readReplies to report, since that may have the target's reason.
func (x *transfer) send(ctx context.Context, file vfs.File, waitSaved func() (int64, error), writes *journal.Reader) error {
	size, err := waitSaved()
	if errors.Is(err, context.Canceled) {
		return errors.New("another snapshot cancelled the migration's")
	} else if err != nil {
		return permanentError{fmt.Errorf("cannot save the slots: %w", err)}
	}
	x.size.Store(size)
	// Writes have no timeout: a paused target reads nothing, but still reports progress.
	out := &errorTrackingWriter{to: x.link.Conn.Conn}
	buffered := bufio.NewWriterSize(out, 256<<10)
	_, _ = buffered.Write(binary.BigEndian.AppendUint64(nil, uint64(size))) // An error recurs in later writes.
	if _, err = buffered.ReadFrom(io.NewSectionReader(file, 0, size)); err == nil {
		err = x.tail.send(ctx, writes, buffered)
	}
	if out.failed {
		return nil
	}
	return err
}

// errorTrackingWriter records whether a write failed.
type errorTrackingWriter struct {
	to     io.Writer
	failed bool
}

func (w *errorTrackingWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.failed = w.failed || err != nil
	return n, err
}

func (x *transfer) readReplies() error {
	for {
		switch v, err := x.link.readReply(); {
		case err != nil:
			return err
		case string(v.Text) == replyAdopted:
			close(x.ownershipCommitted)
			return nil
		case len(v.Elems) == 2:
			x.storedKeys.Store(v.Elems[0].Int)
			x.stored.Store(v.Elems[1].Int)
			wake.Raise(x.progressed)
		}
	}
}

// position returns how many bytes the tail has had, and how many of them the target
// has, which is negative while it lacks some of the snapshot.
func (x *transfer) position() (written, stored int64) {
	if size := x.size.Load(); size > 0 {
		return x.tail.written.Load(), x.stored.Load() - size
	}
	return x.tail.written.Load(), -1
}

func (x *transfer) isCaughtUp() bool {
	written, stored := x.position()
	return stored >= 0 && written-stored <= maxFreezeLag
}

func (x *transfer) reportPhase(frozen bool) {
	phase := Following
	if _, stored := x.position(); frozen {
		phase = Freezing
	} else if stored < 0 {
		phase = Copying
	}
	x.setProgress(Progress{Phase: phase, Keys: x.storedKeys.Load(), TotalKeys: x.keys})
}

// catchUp returns when the target's lag is at most maxFreezeLag. It throttles the slots' clients if they
// write at over half the target's rate, or the lag exceeds maxLag.
func (x *transfer) catchUp(ctx context.Context) (err error) {
	var delay time.Duration
	for err == nil && !x.isCaughtUp() {
		wroteBefore, storedBefore := x.position()
		for end := time.Now().Add(throttleRound); err == nil && !x.isCaughtUp() && time.Now().Before(end); {
			x.reportPhase(false)
			if delay > 0 {
				err = x.throttle(ctx, delay)
			} else {
				x.awaitTarget(ctx, throttleRound/4)
				_, err = x.do(ctx, func() error { return nil })
			}
		}
		written, stored := x.position()
		in, out := written-wroteBefore, stored-storedBefore
		switch writersAreFaster := storedBefore >= 0 && in > out/2; {
		case delay < usualDelay && (writersAreFaster || written-max(stored, 0) > maxLag):
			delay = max(2*delay, usualDelay/4)
		case writersAreFaster && out > 0 && in >= out:
			delay = min(2*delay, maxDelay)
		}
	}
	return err
}

// awaitTarget waits until the target has caught up, or for timeout.
func (x *transfer) awaitTarget(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for !x.isCaughtUp() && ctx.Err() == nil {
		wake.Wait(ctx, x.progressed, nil)
	}
}

// throttle blocks the slots' clients for up to timeout, without journaling a freeze. It then lets them
// write a quarter of what the target has stored meanwhile, or for releaseTime.
func (x *transfer) throttle(ctx context.Context, timeout time.Duration) error {
	_, err := x.do(ctx, func() error {
		x.Engine.Router.SetSlots(x.Slots, routing.Frozen)
		return nil
	})
	if err != nil {
		return err
	}
	before := x.stored.Load()
	x.awaitTarget(ctx, timeout)
	quotaUsed := x.tail.allow((x.stored.Load() - before) / 4)
	if err = x.Engine.Do(func() { x.route(x.Slots) }); err == nil && !x.isCaughtUp() {
		wake.Wait(ctx, quotaUsed, time.After(releaseTime))
	}
	return err
}

func (x *transfer) freeze(ctx context.Context) error {
	x.frozen = true
	var lastIndex uint64
	err := x.commit(ctx, func() error {
		err := x.record(x.Slots, Frozen, x.Epoch, "")
		lastIndex = x.Store.LastIndex()
		return err
	})
	if err != nil {
		return err
	}
	x.tail.end(lastIndex)
	x.reportPhase(true)
	if !wake.Wait(ctx, x.ownershipCommitted, nil) {
		return context.Cause(ctx)
	}
	return nil
}
