package psync

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/wake"
)

const readSize = 256 << 10

// applyStream applies the primary's commands until the link fails.
func (n *session) applyStream() error {
	a := &ackState{notify: make(chan struct{}, 1)}
	a.synced.Store(-1)
	ctx, stop := context.WithCancel(n.upstream.ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer func() { _ = n.socket.Close() }()
	defer stop()
	if err := n.doIfFollowing(n.upstream, func() error { a.applied.Store(n.offset()); return nil }); err != nil {
		return err
	}
	sender.Go(func() { n.sendAcks(ctx, a) })

	var inTransaction, ackRequested bool
	r := resp.CommandReader{Source: n.in, ReadSize: readSize, Inspect: func(c resp.Command) (skip, _ bool, err error) {
		name := "ping" // An empty line has no effect either.
		if len(c.Args) > 0 {
			name, err = n.applier.ResolveName(c.Args[0])
		}
		switch name {
		case "ping":
		case "multi", "exec":
			inTransaction = name == "multi"
		case "replconf":
			ackRequested = true
		default:
			return false, inTransaction, err
		}
		return true, inTransaction, err
	}}
	for {
		batch, err := r.Read()
		if errors.As(err, new(*resp.CommandError)) {
			return n.doIfFollowing(n.upstream, func() error { return n.abandonHistory(err) })
		} else if err != nil {
			return err
		}
		if err := n.apply(batch, a); err != nil {
			return err
		}
		if ackRequested {
			ackRequested = false
			a.Wake()
		}
	}
}

func (n *session) apply(batch resp.Batch, a *ackState) error {
	u := n.upstream
	return n.doIfFollowing(u, func() error {
		// Continuing would put memory ahead of what the data directory can recover.
		if log := n.store.Journal(); log != nil && log.Err() != nil {
			return &applyError{log.Err()}
		}
		for _, c := range batch.Commands {
			if c.Raw[0] != '*' {
				c.Raw = nil // The journal holds no inline commands.
			}
			n.applier.Add(c.Args, c.Raw)
		}
		if err := n.applier.Run(); err != nil {
			return n.abandonHistory(err)
		}
		n.appendStream(batch.Raw, nil, 0)
		a.applied.Store(n.offset())
		u.client.MarkActive()
		return nil
	})
}

// ackState holds the offsets that have been applied, and synced to disk.
type ackState struct {
	applied, synced atomic.Int64
	isSyncRequested atomic.Bool
	notify          chan struct{}
}

// Wake triggers an immediate REPLCONF ACK.
func (a *ackState) Wake() { wake.Raise(a.notify) }

// sendAcks sends the offsets every second and on request. It never waits for the lock, so a long script on
// this server cannot time the link out.
func (n *session) sendAcks(ctx context.Context, a *ackState) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		applied, synced := a.applied.Load(), a.synced.Load()
		if n.conn.Send("REPLCONF", "ACK", strconv.FormatInt(applied, 10), "FACK", strconv.FormatInt(synced, 10)) != nil {
			_ = n.socket.Close()
			return
		}
		if c := n.engine.Config(); synced < applied && c.AppendOnly && c.AppendFsync != "no" && !a.isSyncRequested.Swap(true) {
			n.running.Go(func() { _ = n.doIfFollowing(n.upstream, func() error { n.requestSyncAck(a); return nil }) })
		}
		if !wake.Wait(ctx, a.notify, ticker.C) {
			return
		}
	}
}

// requestSyncAck arranges for the current offset to be acknowledged once it is on disk.
func (n *session) requestSyncAck(a *ackState) {
	log := n.store.Journal()
	if log == nil {
		a.isSyncRequested.Store(false)
		return
	}
	waiter := &syncWaiter{a, log, n.engine.Effects.CloseEntry(), a.applied.Load()}
	log.NotifySynced(waiter.index, waiter)
}

type syncWaiter struct {
	acks   *ackState
	log    *journal.Journal
	index  uint64
	offset int64
}

func (m *syncWaiter) Wake() {
	synced := m.log.Synced() >= m.index
	if synced {
		m.acks.synced.Store(m.offset)
	}
	m.acks.isSyncRequested.Store(false)
	if synced {
		m.acks.Wake()
	}
}
