package migration

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/wake"
)

const (
	// maxRetainedJournal is how much journal, of all slots, is kept past its snapshots for
	// a target that lags.
	maxRetainedJournal = 4 << 30
	// maxLag is how many bytes of writes the target may lack before their clients are throttled.
	maxLag = 512 << 20
)

// effectClass is how a journaled command affects some slots.
type effectClass int

const (
	unrelated effectClass = iota
	writesSlots
	flushesSlots
	unsupported
)

// slotFilter classifies commands. It needs no lock.
type slotFilter struct {
	engine *engine.Engine
	slots  slot.Set
	keys   []command.KeyArg
}

func (s *slotFilter) classify(args [][]byte) effectClass {
	if len(args) == 0 {
		return unsupported
	}
	c := s.engine.LookupEffect(args)
	switch {
	case c == nil:
		return unsupported
	case c.Name == "flushall" || c.Name == "flushdb":
		return flushesSlots
	case c.Group == "cluster" || c.Group == "scripting":
		return unrelated // The shard's own records, and its functions.
	}
	s.keys, _ = c.KeysIn(args, s.keys[:0])
	inside := 0
	for _, key := range s.keys {
		if s.slots.Has(slot.Of(args[key.Index])) {
			inside++
		}
	}
	switch {
	case len(s.keys) > 0 && inside == 0:
		return unrelated
	case len(s.keys) > 0 && inside == len(s.keys) && c.Flags&(command.Write|command.MayWrite) != 0:
		return writesSlots
	}
	return unsupported
}

// readWrites reads the next committed entry, and passes its writes to the slots to visit.
func (s *slotFilter) readWrites(ctx context.Context, from *journal.Reader, visit func(command []byte) error) error {
	entry, err := from.Next(ctx)
	if errors.Is(err, journal.ErrEntryNotFound) {
		return permanentError{fmt.Errorf("the shard wrote over %d MB while the slots were copied: migrate fewer at a time", maxRetainedJournal>>20)}
	} else if err != nil {
		return err
	}
	effects, err := journal.DecodeEffects(entry.Data)
	if err != nil {
		return err
	}
	for effect, err := range effects.All() {
		switch s.classify(effect.Args) {
		case writesSlots, flushesSlots:
			if err == nil {
				err = visit(effect.Raw)
			}
		case unsupported:
			err = fmt.Errorf("a write cannot be sent with the slots: %.40q", effect.Raw)
		case unrelated:
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tail is the writes to some slots since their snapshot. They stay in the journal, where
// one Reader counts them as they are committed, and another sends them at the link's pace.
type tail struct {
	engine *engine.Engine
	slots  slot.Set

	written atomic.Int64
	// lastIndex is set, and then ended cancelled, once the slots' freeze is committed.
	lastIndex uint64
	ended     context.Context
	cancel    context.CancelFunc

	mu sync.Mutex
	// quotaUsed, if not nil, is signalled once written exceeds allowed.
	allowed   int64
	quotaUsed chan struct{}
}

func newTail(ctx context.Context, e *engine.Engine, slots slot.Set) *tail {
	t := &tail{engine: e, slots: slots}
	t.ended, t.cancel = context.WithCancel(ctx)
	return t
}

// end says that no write to the slots follows the entry lastIndex.
func (t *tail) end(lastIndex uint64) {
	t.lastIndex = lastIndex
	t.cancel()
}

// count keeps written up to date until the tail ends.
func (t *tail) count(from *journal.Reader) error {
	filter := slotFilter{engine: t.engine, slots: t.slots}
	for {
		var size int64
		err := filter.readWrites(t.ended, from, func(command []byte) error {
			size += int64(len(command))
			return nil
		})
		if t.ended.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		t.mu.Lock()
		if t.written.Add(size) > t.allowed && t.quotaUsed != nil {
			wake.Raise(t.quotaUsed)
		}
		t.mu.Unlock()
	}
}

// allow returns a channel that is signalled when more than n further bytes have been written.
func (t *tail) allow(n int64) chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.allowed, t.quotaUsed = t.written.Load()+n, make(chan struct{}, 1)
	return t.quotaUsed
}

// send writes the whole tail to out, and then adoptCommand. ctx is that of newTail.
func (t *tail) send(ctx context.Context, from *journal.Reader, out *bufio.Writer) error {
	filter := slotFilter{engine: t.engine, slots: t.slots}
	write := func(command []byte) error {
		_, err := out.Write(command)
		return err
	}
	for {
		if !from.HasNext() {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		_ = from.Wait(t.ended, from.Last()+1) // A failure of the journal recurs below.
		// Unless ctx has ended too, only end can have cancelled ended.
		if t.ended.Err() != nil && ctx.Err() == nil && from.Last() >= t.lastIndex {
			break
		}
		if err := filter.readWrites(ctx, from, write); err != nil {
			return err
		}
	}
	return cmp.Or(write(adoptCommand), out.Flush())
}
