// Package relay forwards published messages to the other nodes of a group or cluster.
//
// A message goes directly from the node that received it to each of the others, over one connection, so
// one publisher's messages arrive in order. It is sent only once the writes before it are committed.
// Delivery is at most once: a node that is unreachable, or further behind than the limit, misses messages
// and blocks nobody.
package relay

import (
	"cmp"
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/pubsub"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/wake"
)

const (
	defaultLimit = 64 << 20
	// chunkTimeout is how long a node may take to read chunkSize bytes before its link is closed.
	chunkSize, chunkTimeout = 1 << 20, 10 * time.Second
	redialDelay             = 100 * time.Millisecond
)

// Recipients are the nodes that receive this node's messages.
type Recipients struct {
	// ClusterID names the group or cluster, and Self this node in it.
	ClusterID, Self string
	// AllNodes receive PUBLISH. ShardPeers, a subset, also receive SPUBLISH.
	AllNodes, ShardPeers []string
}

// Options configure Start.
type Options struct {
	Engine *engine.Engine
	// Recipients must be quick. It is called with or without the engine's lock.
	Recipients func() Recipients
	Dial       respclient.DialFunc
}

// Relay sends and receives the messages. The zero value is ready for Command and OverrideCommands.
type Relay struct {
	Options
	cancel  context.CancelFunc
	running sync.WaitGroup
	notify  chan struct{}
	dropped atomic.Int64
	// pendingBytes counts the bytes that have not reached the send queues yet.
	pendingBytes atomic.Int64
	queues       map[string]*sendQueue // used only by dispatchLoop

	// These are under the engine's lock.
	pending []*batch
	senders map[string]net.Conn // the latest connection of each
}

// batch is messages of one space, as commands, that depend on one log.
type batch struct {
	space pubsub.Space
	data  []byte
	log   effect.Log
	index uint64
}

// Start starts forwarding. The caller does not hold the engine's lock.
func (r *Relay) Start(o Options) {
	ctx, cancel := context.WithCancel(context.Background())
	r.cancel, r.notify, r.queues = cancel, make(chan struct{}, 1), map[string]*sendQueue{}
	_ = o.Engine.Do(func() { r.Options, r.senders = o, map[string]net.Conn{} }) // A stopped engine has no messages.
	r.running.Go(func() { r.dispatchLoop(ctx) })
}

// Close drops what has not been sent. The caller does not hold the engine's lock.
func (r *Relay) Close() {
	if r.cancel != nil {
		r.cancel()
		r.running.Wait()
	}
}

// DropCount counts the times that messages were dropped at the limit.
func (r *Relay) DropCount() int64 { return r.dropped.Load() }

func (r *Relay) limit() int64 { return cmp.Or(r.Engine.Config().Cluster.LinkLimit, defaultLimit) }

var spaces = map[string]pubsub.Space{"publish": pubsub.Channels, "spublish": pubsub.Shards}

// OverrideCommands makes a server's PUBLISH and SPUBLISH also reach the other nodes.
func (r *Relay) OverrideCommands(table []engine.Command) {
	for i, command := range table {
		if space, publishes := spaces[command.Name]; publishes {
			table[i].Run = func(c *engine.Call) error {
				err := command.Run(c)
				if err == nil && r.Engine != nil {
					r.enqueue(space, command.Name, c.Args[1], c.Args[2])
				}
				return err
			}
		}
	}
}

func (r *Relay) enqueue(space pubsub.Space, name string, channel, payload []byte) {
	if to := r.Recipients(); len(to.AllNodes) == 0 || space == pubsub.Shards && len(to.ShardPeers) == 0 {
		return
	} else if r.pendingBytes.Load() > r.limit() {
		r.dropped.Add(1)
		return
	}
	n, log := len(r.pending), r.Engine.Effects.Log()
	if n == 0 || r.pending[n-1].space != space || r.pending[n-1].log != log || len(r.pending[n-1].data) > chunkSize {
		r.pending = append(r.pending, &batch{space: space, log: log})
		wake.Raise(r.notify)
	}
	b := r.pending[len(r.pending)-1]
	w := resp.Writer{Buf: b.data}
	w.Array(3)
	w.String(name)
	w.Bulk(channel)
	w.Bulk(payload)
	r.pendingBytes.Add(int64(len(w.Buf) - len(b.data)))
	b.data = w.Buf
}

// dispatchLoop moves batches to the send queues once their entries are committed. It takes them between
// whole commands, so a message also waits for the rest of its transaction or script.
func (r *Relay) dispatchLoop(ctx context.Context) {
	for wake.Wait(ctx, r.notify, nil) {
		var batches []*batch
		_ = r.Engine.Do(func() { // A stopped engine has none.
			r.Engine.Effects.CloseEntry()
			batches, r.pending = r.pending, nil
			for _, b := range batches {
				if b.log != nil {
					b.index = b.log.Next() - 1
				}
			}
		})
		for _, b := range batches {
			if b.log == nil || journal.WaitForRelease(ctx, b.log, b.index) == nil {
				r.dispatch(ctx, b)
			}
			r.pendingBytes.Add(-int64(len(b.data)))
		}
	}
}

func (r *Relay) dispatch(ctx context.Context, b *batch) {
	to := r.Recipients()
	if len(r.queues) > len(to.AllNodes) {
		for addr, q := range r.queues {
			if !slices.Contains(to.AllNodes, addr) {
				q.stop()
				delete(r.queues, addr)
			}
		}
	}
	addrs := to.AllNodes
	if b.space == pubsub.Shards {
		addrs = to.ShardPeers
	}
	for _, addr := range addrs {
		q := r.queues[addr]
		if q == nil {
			own, stop := context.WithCancel(ctx)
			q = &sendQueue{stop: stop, notify: make(chan struct{}, 1)}
			r.queues[addr] = q
			r.running.Go(func() { r.runQueue(own, addr, q) })
		}
		if !q.push(b.data, r.limit()) {
			r.dropped.Add(1)
		}
	}
}

// sendQueue holds the batches for one node. Queues share the bytes.
type sendQueue struct {
	stop   context.CancelFunc
	notify chan struct{}

	mu    sync.Mutex
	queue [][]byte
	bytes int64
}

func (q *sendQueue) push(data []byte, limit int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes > limit {
		return false
	}
	q.queue, q.bytes = append(q.queue, data), q.bytes+int64(cap(data))
	wake.Raise(q.notify)
	return true
}

// pop returns the next batches, of about chunkSize, and their size.
func (q *sendQueue) pop() (run net.Buffers, size int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.queue) > 0 && size < chunkSize {
		data := q.queue[0]
		q.queue[0], q.queue = nil, q.queue[1:]
		run, size, q.bytes = append(run, data), size+len(data), q.bytes-int64(cap(data))
	}
	return run, size
}

func (r *Relay) runQueue(ctx context.Context, addr string, q *sendQueue) {
	for wake.Wait(ctx, q.notify, nil) {
		to := r.Recipients()
		if conn, err := linkProtocol.Open(ctx, r.Dial, addr, peerlink.HandshakeTimeout(r.Engine.Config()), to.ClusterID, to.Self); err == nil {
			q.send(ctx, conn.Conn)
			continue
		}
		q.mu.Lock()
		q.queue, q.bytes = nil, 0
		q.mu.Unlock()
		wake.Sleep(ctx, redialDelay)
	}
}

// send writes the queue to nc until the connection ends.
func (q *sendQueue) send(ctx context.Context, nc net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = nc.Close() })
	go func() { _, _ = io.Copy(io.Discard, nc); cancel() }()
	for ctx.Err() == nil {
		if run, size := q.pop(); size > 0 {
			_ = nc.SetWriteDeadline(time.Now().Add(chunkTimeout * time.Duration(1+size/chunkSize))) // It fails only if the write will.
			if _, err := run.WriteTo(nc); err != nil {
				break
			}
			continue
		}
		wake.Wait(ctx, q.notify, nil)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queue) > 0 {
		wake.Raise(q.notify)
	}
}
