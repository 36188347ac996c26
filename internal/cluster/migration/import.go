package migration

// The target's side. Keys are imported through the journal into slots that clients cannot see, so
// followers have them and committing ownership takes one small record. An importer writes only in the term
// in which it began, and only until another is opened for its slots. Importing slots without an importer
// are emptied.

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/wake"
)

const (
	// stepSize is about how many bytes of the tail are applied in one hold of the lock.
	stepSize = 32 << 10
	// maxInflightSteps is how many steps may be uncommitted. Replies to the shard's own clients wait
	// behind them.
	maxInflightSteps = 32

	errSuperseded command.Error = "ERR another link has been opened for these slots"
)

type importer struct {
	*Shard
	term
	conn  net.Conn
	epoch uint64
	slots slot.Set

	inflight    [maxInflightSteps]uint64
	stepCount   int
	keys, bytes atomic.Int64
	progressed  chan struct{}
}

func (s *Shard) routeLink(c *engine.Call) (func(net.Conn), error) {
	epoch, epochErr := strconv.ParseUint(string(c.Args[4]), 10, 64)
	slots, err := slot.Parse(string(c.Args[5]))
	switch {
	case err != nil || epochErr != nil || slots.Empty():
		return nil, command.ErrSyntax
	case !s.started.Load() || !isPrimary(c.Engine):
		return nil, command.Errorf("ERR %v", ErrNotPrimary)
	case s.ID != nil && s.ID() != string(c.Args[3]):
		return nil, command.Error("ERR this node belongs to another shard")
	}
	im := &importer{Shard: s, term: term{c.Engine, c.Engine.Effects.Log()}, epoch: epoch, slots: slots, progressed: make(chan struct{}, 1)}
	return im.serve, nil
}

func (im *importer) serve(nc net.Conn) {
	im.conn = nc
	ctx, stop := context.WithCancel(context.Background())
	var reporter sync.WaitGroup
	isOwned, err := im.open(ctx)
	if err == nil && !isOwned {
		_, _ = nc.Write([]byte("+" + replyReady + "\r\n")) // The next read reports a failure.
		reporter.Go(func() { im.reportProgress(ctx) })
		err = im.receive(ctx)
	}
	_ = im.Engine.Do(func() { im.imports = slices.DeleteFunc(im.imports, func(other *importer) bool { return other == im }) })
	stop()
	_ = nc.SetDeadline(time.Now().Add(linkTimeout))
	reporter.Wait()

	var last resp.Writer
	if replyErr := command.Error(""); err == nil {
		last.Status(replyAdopted)
	} else if errors.As(err, &replyErr) {
		last.Error(replyErr.Error())
	} else {
		last.Error("ERR " + err.Error())
	}
	if _, err := nc.Write(last.Buf); err == nil {
		_, _ = io.Copy(io.Discard, nc) // Closing with input unread could lose the reply.
	}
}

// open ends every other link for the slots and restarts their import, unless this migration has already
// committed their ownership.
func (im *importer) open(ctx context.Context) (isOwned bool, err error) {
	err = im.commit(ctx, func() error {
		isOwned = im.table.all(im.slots, func(h ownership) bool { return h.Epoch == im.epoch && (h.State == Serving || h.State == Frozen) })
		if isOwned {
			return nil
		}
		if !im.table.all(im.slots, func(h ownership) bool {
			return h.Epoch < im.epoch && h.MigrationEpoch <= im.epoch && (h.State == Absent || h.State == Importing)
		}) {
			return command.Errorf("ERR this shard serves some of the slots, or has had a migration of them after epoch %d", im.epoch)
		}
		im.endImports(im.slots)
		im.imports = append(im.imports, im)
		return im.record(im.slots, Importing, im.epoch, "")
	})
	return isOwned, err
}

// endImports stops every open link from writing to slots again.
func (s *Shard) endImports(slots slot.Set) {
	s.imports = slices.DeleteFunc(s.imports, func(im *importer) bool {
		overlaps := !im.slots.Intersect(slots).Empty()
		if overlaps {
			_ = im.conn.SetReadDeadline(time.Now())
		}
		return overlaps
	})
}

// reportProgress sends the stored counts to the source, after each step and as a heartbeat.
func (im *importer) reportProgress(ctx context.Context) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-im.progressed:
		case <-ticker.C:
			if im.log.Err() != nil {
				_ = im.conn.SetReadDeadline(time.Now())
			}
		}
		var w resp.Writer
		w.Array(2)
		w.Int64(im.keys.Load())
		w.Int64(im.bytes.Load())
		if _, err := im.conn.Write(w.Buf); err != nil {
			return
		}
	}
}

// step runs write, after which the link's stream is stored up to offset bytes.
func (im *importer) step(ctx context.Context, bytes int64, write func() error) error {
	oldest := &im.inflight[im.stepCount%maxInflightSteps]
	if err := im.await(ctx, *oldest); err != nil {
		return err
	}
	index, err := im.do(ctx, func() error {
		if !slices.Contains(im.imports, im) {
			return errSuperseded
		}
		return write()
	})
	*oldest, im.stepCount = index, im.stepCount+1
	if err == nil {
		im.bytes.Store(bytes)
		wake.Raise(im.progressed)
	}
	return err
}

// apply is step for commands. If they fail or exceed maxmemory, the slots are emptied at once, so that no
// follower diverges and the shard's own clients keep their memory.
func (im *importer) apply(ctx context.Context, bytes int64, commands []byte) error {
	return im.step(ctx, bytes, func() error {
		err := im.applier.Entry(commands)
		if limit := im.Engine.Config().MaxMemory; err == nil && limit > 0 && !im.Engine.Memory.MakeRoom() {
			err = command.Errorf("OOM the slots do not fit in its maxmemory of %d bytes", limit)
		}
		if err != nil {
			return errors.Join(err, im.record(im.slots, Absent, 0, ""))
		}
		return nil
	})
}

func (im *importer) receive(ctx context.Context) error {
	in := bufio.NewReaderSize(im.conn, stepSize)
	var size int64
	if err := binary.Read(in, binary.BigEndian, &size); err != nil {
		return err
	}
	r, err := rdb.NewReader(io.LimitReader(in, size), size)
	if err != nil {
		return err
	}
	var command []byte
	err = snapshot.Split(r, im.Engine.Keys.Heap.Types, func(name []byte) bool { return im.slots.Has(slot.Of(name)) }, func(piece []byte, keys int) error {
		command = resp.AppendCommand(command[:0], []byte("SHARD"), []byte("KEYS"), []byte(format), piece)
		im.keys.Store(int64(keys))
		return im.apply(ctx, r.Offset(), command)
	})
	if err != nil {
		return err
	}
	return im.applyTail(ctx, in)
}

// applyTail applies the writes since the snapshot, and commits ownership at ADOPT.
func (im *importer) applyTail(ctx context.Context, in io.Reader) error {
	filter, r := slotFilter{engine: im.Engine, slots: im.slots}, resp.CommandReader{Source: in, ReadSize: stepSize, Offset: im.bytes.Load()}
	for {
		batch, err := r.Read()
		for commands, raw := batch.Commands, batch.Raw; len(commands) > 0 && err == nil; {
			count, size := 0, 0
			for ; count < len(commands) && filter.classify(commands[count].Args) == writesSlots; count++ {
				size += len(commands[count].Raw)
			}
			switch c := commands[0]; {
			case count > 0:
				err = im.apply(ctx, commands[count-1].End, raw[:size])
			case slices.Equal(c.Raw, adoptCommand):
				return im.commitOwnership(ctx)
			case filter.classify(c.Args) == flushesSlots:
				count, size = 1, len(c.Raw)
				err = im.step(ctx, c.End, func() error { return im.record(im.slots, Importing, im.epoch, "") })
			default:
				err = command.Errorf("ERR %.40q is not a write to the slots", c.Raw)
			}
			commands, raw = commands[count:], raw[size:]
		}
		if err != nil {
			return err
		}
	}
}

func (im *importer) commitOwnership(ctx context.Context) error {
	err := im.step(ctx, im.bytes.Load(), func() error { return im.record(im.slots, Serving, im.epoch, "") })
	if err == nil {
		err = im.await(ctx, slices.Max(im.inflight[:]))
	}
	if err == nil {
		im.Engine.Logger.Info("Imported slots from another shard", "slots", im.slots.Len(), "epoch", im.epoch)
	}
	return err
}

// discardOrphans empties importing slots whose link has ended, here or at an earlier primary.
func (s *Shard) discardOrphans() {
	if !isPrimary(s.Engine) || s.Engine.Paused() {
		return
	}
	orphans := s.table.filter(slot.Every(), func(h ownership) bool { return h.State == Importing })
	for _, im := range s.imports {
		orphans = orphans.Minus(im.slots)
	}
	if err := s.record(orphans, Absent, 0, ""); err != nil {
		s.Engine.Logger.Error("Cannot empty the slots of a failed migration", "error", err)
	}
}
