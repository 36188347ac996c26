package engine

import (
	"math"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/engine/watch"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// transaction is a client's MULTI queue and watched keys.
type transaction struct {
	// The commands that are not pinned are in RESP, first in fullChunks and then in queue.
	// None is split between two buffers.
	fullChunks [][]byte
	queue      []byte
	size       int // of them all
	commands   []queued
	any, all   command.Flags       // the flags that any of them has, and that all have
	keySlot    routing.RequestSlot // of all their keys
	refused    bool                // one of them could not be queued
	running    bool
	watcher    watch.Watcher
}

type queued struct {
	command       *Command
	hash          uint64
	keySlot       routing.RequestSlot
	pinnedRequest *pinnedRequest // nil if it is in the queue
}

// pinnedRequest is a large request that stays in its input buffer.
type pinnedRequest struct {
	raw []byte
	pin *buffer.Shared
}

// InMulti reports whether the client is queueing commands.
func (cl *Client) InMulti() bool { return cl.modes&inMulti != 0 }

// Queued returns the number and bytes of the commands that the client has queued.
func (cl *Client) Queued() (commands, bytes int) {
	return len(cl.transaction.commands), cl.transaction.size
}

// Watching returns how many keys the client watches, and whether one has changed.
// A dirty client watches none, as in Redis.
func (cl *Client) Watching() (keyCount int, dirty bool) {
	if cl.transaction.watcher.Dirty {
		return 0, true
	}
	return cl.transaction.watcher.Len(), false
}

// Multi starts a transaction.
func (cl *Client) Multi() {
	cl.modes |= inMulti
	cl.transaction.all = ^command.Flags(0)
}

// flagsOf returns the flags that decide whether a command may run now. Those of
// EXEC are those of the transaction.
func (cl *Client) flagsOf(r *Request) command.Flags {
	t, flags := &cl.transaction, r.flags()
	switch {
	case cl.modes&inMulti == 0:
	case r.command.Name == "exec":
		return t.any&(command.Write|command.MayWrite|command.DenyOOM|command.Flushes) | t.all&(command.Loading|command.Stale)
	case flags&command.Immediate == 0:
		return flags | command.DenyOOM // the queue takes memory too
	}
	return flags
}

func (cl *Client) enqueue(r *Request) {
	cl.Out.Buf = append(cl.Out.Buf, "+QUEUED\r\n"...)
	t := &cl.transaction
	t.keySlot = t.keySlot.Union(r.keySlot)
	if t.refused || t.watcher.Dirty {
		return
	}
	pin := cl.pinInput(len(r.Raw))
	if pin == nil && len(t.queue) > 0 && len(t.queue)+len(r.Raw) > buffer.ChunkSize {
		t.fullChunks, t.queue = append(t.fullChunks, t.queue), buffer.Get(max(len(r.Raw), buffer.ChunkSize))
	}
	q, before := queued{command: r.command, hash: r.hash, keySlot: r.keySlot}, len(t.queue)
	switch {
	case pin != nil:
		q.pinnedRequest = &pinnedRequest{r.Raw, pin}
		t.size += len(r.Raw)
	case r.Raw != nil:
		t.queue = buffer.Append(t.queue, r.Raw)
	default:
		t.queue = resp.AppendCommand(t.queue, r.Args...)
	}
	t.commands, t.size = append(t.commands, q), t.size+len(t.queue)-before
	flags := r.flags()
	t.any, t.all = t.any|flags, t.all&flags
	if int64(t.size) > cl.engine.Config().ClientQueryBufferLimit {
		cl.DropOverQueryLimit()
	}
}

// DropOverQueryLimit closes a client that has sent more than the server will hold.
func (cl *Client) DropOverQueryLimit() {
	e := cl.engine
	if cl.killed {
		return
	}
	e.Stats.QueryLimitDisconnections++
	e.Logger.Warn("Closing a client that is over client-query-buffer-limit", "id", cl.ID, "client", cl.Addr)
	cl.Kill()
}

// Discard ends the transaction, if any, and unwatches all keys.
func (cl *Client) Discard() {
	const keep = 64
	cl.Unwatch()
	cl.modes &^= inMulti
	t := &cl.transaction
	// An EXEC that is running still reads the commands, which are left to the collector.
	if !t.running {
		t.releaseBuffers()
	}
	if t.running || cap(t.commands) > keep {
		t.commands = nil
	}
	t.fullChunks, t.queue = nil, nil
	t.size, t.commands, t.any, t.keySlot, t.refused = 0, t.commands[:0], 0, routing.NoSlot, false
}

func (t *transaction) releaseBuffers() {
	for _, chunk := range t.fullChunks {
		buffer.Put(chunk)
	}
	buffer.Put(t.queue)
	for i := range t.commands {
		if q := &t.commands[i]; q.pinnedRequest != nil {
			q.pinnedRequest.pin.Unpin()
			q.pinnedRequest = nil
		}
	}
}

// Watch makes the client's next transaction fail if the key that argument i
// names changes before it.
func (c *Call) Watch(i int) {
	cl := c.Client
	// A key that is already due expires now, so that its expiry is not a change. A busy
	// script's keys must be left alone.
	if c.Engine.busy == nil {
		c.Release(c.Key(i, Peeking))
	}
	if key := (watch.Key{DB: cl.DB, Name: string(c.Args[i])}); c.Engine.Watches.Add(&cl.transaction.watcher, key) {
		cl.Traffic.Retained += estimateRetainedBytes(key.Name)
	}
}

// Unwatch undoes every Watch.
func (cl *Client) Unwatch() {
	w := &cl.transaction.watcher
	if w.Len() == 0 {
		return
	}
	for key := range w.Keys() {
		cl.Traffic.Retained -= estimateRetainedBytes(key.Name)
	}
	cl.engine.Watches.Reset(w)
}

// queueReader parses a transaction's queue. It recycles each of fullChunks once the
// commands in it have run, so that their effects can reuse the memory.
type queueReader struct {
	fullChunks [][]byte
	lastChunk  []byte
	current    []byte // nil while lastChunk is read
	unread     []byte
}

// readRequest sets r.Args and r.Raw, which are valid until the next call.
func (q *queueReader) readRequest(parser *resp.Parser, r *Request) {
	if len(q.unread) == 0 {
		buffer.Put(q.current)
		q.current, q.unread = nil, q.lastChunk
		if len(q.fullChunks) > 0 {
			q.current, q.unread = q.fullChunks[0], q.fullChunks[0]
			q.fullChunks[0], q.fullChunks = nil, q.fullChunks[1:]
		}
	}
	var n int
	r.Args, n, _ = parser.Parse(q.unread, r.Args[:0])
	r.Raw, q.unread = q.unread[:n], q.unread[n:]
}

// Exec runs the client's transaction, and replies.
func (c *Call) Exec() error {
	cl, e := c.Client, c.Engine
	t := &cl.transaction
	if t.any&command.SendsValues != 0 {
		c.Engine.Effects.CloseEntry() // Earlier writes cannot become durable in the transaction's own entry.
	}
	t.running = true
	defer func() {
		t.running, c.executor.queuedPin = false, nil
		cl.Discard()
	}()
	// Opening a watched key expires it if it is due, which marks the transaction dirty.
	for key := range t.watcher.Keys() {
		k := c.Open(e.Keys.DB(key.DB), []byte(key.Name), Peeking)
		// Another shard may own a frozen slot by now, and changed the key.
		if e.Router != nil && e.Router.StateOf(keyspace.SlotOf(k.Hash)) != routing.Served {
			t.watcher.Dirty = true
		}
		c.Release(k)
	}
	switch {
	case t.refused:
		return command.Error("EXECABORT Transaction discarded because of previous errors.")
	case t.watcher.Dirty:
		c.Reply.NullArray()
		return nil
	}
	cl.Unwatch()
	c.Reply.Array(len(t.commands))
	parser, queue := resp.Parser{MaxBulk: math.MaxInt64}, queueReader{fullChunks: t.fullChunks, lastChunk: t.queue}
	t.fullChunks = nil
	r, tooBig := &c.executor.queued, false
	for _, q := range t.commands {
		r.command, r.hash, r.keySlot = q.command, q.hash, q.keySlot
		c.executor.queuedPin = nil
		if q.pinnedRequest != nil {
			r.Raw, c.executor.queuedPin = q.pinnedRequest.raw, q.pinnedRequest.pin
			r.Args, _, _ = parser.Parse(r.Raw, r.Args[:0])
		} else {
			queue.readRequest(&parser, r)
		}
		if cl.modes&needsACLCheck != 0 {
			if err := e.Access.authorize(cl, r, InTransaction); err != nil {
				e.ReplyError(c.Reply, err.Error())
				continue
			}
		}
		_, _ = c.executor.run(cl, r, c.Reply, InTransaction)
		if e.stopped != nil {
			break
		}
		// The rest must run, and an error would say that nothing had.
		tooBig = tooBig || c.CheckReplySize() != nil
		if tooBig {
			cl.closeOverOutputLimit()
			c.Reply.Truncate(c.replyMark)
		}
	}
	return nil
}
