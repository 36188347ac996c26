package conn

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// Limits on one connection's turn, so that a deep pipeline cannot starve the others, and on one hold of
// the lock.
const (
	turnRequests = 256
	turnOutput   = 256 << 10
	stepRequests = 1024
	stepOutput   = 256 << 10
)

// Batch gives connections a turn each. Requests are parsed and their keys
// hashed by Add, without the lock; Step runs many turns under one hold of it.
type Batch struct {
	// PendingFlush, if not nil, collects deferred journal flushes. The driver runs them after the batch.
	PendingFlush *effect.PendingFlush

	engine   *engine.Engine
	requests engine.Batch
	args     [][]byte
	starts   []int // where each request begins in its turn's input
	turns    []turn
	done     []*Conn

	first, next int  // turns[first:next] have run in this step
	large       bool // some input was large
}

type turn struct {
	conn     *Conn
	input    []byte
	from, to int // its requests
	ran      int // the first that did not run
	parsed   int // bytes of input
	more     bool
	err      error
}

// NewBatch returns an empty batch.
func NewBatch(e *engine.Engine) *Batch { return &Batch{engine: e} }

// Add gives c, which has none, a turn with the data just read, if any. The data
// must stay unchanged until the turn is over.
func (b *Batch) Add(c *Conn, data []byte) {
	c.inBatch = true
	c.newBytes += len(data)
	if c.in != nil {
		c.appendInput(data)
		data = c.in[c.head:]
	}
	from := len(b.requests.Requests)
	b.turns = append(b.turns, turn{conn: c, input: data, from: from, to: from, ran: from})
	t := &b.turns[len(b.turns)-1]
	if c.mayRun() {
		b.parse(t)
	} else {
		t.more = true
	}
	b.large = b.large || len(data) > 1<<20
}

func (b *Batch) parse(t *turn) {
	c := t.conn
	c.parser.MaxBulk, c.parser.Unauthenticated = b.engine.Config().ProtoMaxBulkLen, c.state.Unauthenticated
	requests, args, rest := b.requests.Requests, b.args, t.input
	for len(rest) > 0 {
		if len(requests)-t.from == turnRequests {
			t.more = true
			break
		}
		var n int
		first := len(args)
		args, n, t.err = c.parser.Parse(rest, args)
		if n == 0 {
			break
		}
		if len(args) > first {
			requests = append(requests, engine.Request{})
			r := &requests[len(requests)-1]
			r.Args = args[first:len(args):len(args)]
			if rest[0] == '*' {
				r.Raw = rest[:n]
			}
			b.engine.Prepare(r, c.client)
			b.starts = append(b.starts, len(t.input)-len(rest))
		}
		rest = rest[n:]
	}
	b.requests.Requests, b.args = requests, args
	t.to, t.parsed = len(requests), len(t.input)-len(rest)
	// The requests before a bad one, such as AUTH, may change the limits.
	if t.err != nil && t.to > t.from {
		t.err, t.more = nil, true
		c.parser.Reset()
	}
}

// Step runs some of the turns and returns their connections, for the driver to
// send their Output. It returns none once the batch is empty again.
func (b *Batch) Step() []*Conn {
	b.done = b.done[:0]
	b.first = b.next
	if b.next == len(b.turns) {
		b.reset()
		return nil
	}
	for b.next == b.first { // a panic may have cut the first turn short
		b.engine.RunBatch(b.PendingFlush, b.runTurns)
	}
	for i := b.first; i < b.next; i++ {
		b.finish(&b.turns[i])
		b.done = append(b.done, b.turns[i].conn)
	}
	return b.done
}

func (b *Batch) reset() {
	if b.large {
		b.requests.Requests, b.args, b.turns = clearScratch(b.requests.Requests), clearScratch(b.args), clearScratch(b.turns)
		b.large = false
	}
	b.requests.Reset()
	b.args, b.starts, b.turns = b.args[:0], b.starts[:0], b.turns[:0]
	b.first, b.next = 0, 0
}

// clearScratch returns scratch without references that would keep an input from the collector.
func clearScratch[T any](scratch []T) []T {
	const maxKept = 1024
	if cap(scratch) > maxKept {
		return nil
	}
	clear(scratch[:cap(scratch)])
	return scratch
}

func (b *Batch) runTurns(x *engine.Executor) {
	limit := b.turns[b.next].from + stepRequests
	for output := 0; b.next < len(b.turns) && b.turns[b.next].from < limit && output < stepOutput; b.next++ {
		if b.next > b.first && x.IsEntryFull() {
			return
		}
		output += b.run(x, &b.turns[b.next])
	}
}

// run runs a turn, and returns the Weight of its replies.
func (b *Batch) run(x *engine.Executor, t *turn) int {
	c, e := t.conn, b.engine
	cl := c.client
	if c.isDisconnected {
		return 0
	}
	if cl.Out.Buf == nil {
		cl.Out.Buf = buffer.Get(c.outSize.expected())
	}
	before := cl.Out.Weight()
	if before > 0 { // A driver that is stuck in a write has not called Sent.
		cl.Traffic.Unsent.Store(int64(cl.Out.Len() - c.sent))
	}
	cl.Traffic.In += int64(c.newBytes)
	e.Stats.BytesIn += int64(c.newBytes)
	c.newBytes, cl.Traffic.Queued = 0, len(t.input)
	if n := len(t.input); int64(n+cl.Traffic.Retained) > e.Config().ClientQueryBufferLimit || c.state.Unauthenticated && n > unauthenticatedMaxInput {
		cl.DropOverQueryLimit()
	}
	t.ran = x.Serve(cl, &b.requests, t.from, t.to, before+turnOutput)
	if t.err != nil {
		e.ReplyError(&cl.Out, t.err.Error())
		cl.CloseAfterReply()
	}
	if t.ran < t.to {
		t.parsed = b.starts[t.ran]
	}
	cl.Traffic.Queued -= t.parsed
	c.state = cl.State()
	c.disconnectIfBlocked()
	c.gate.Add(len(cl.Out.Buf), c.state.Log, c.state.Need)
	return cl.Out.Weight() - before
}

// finish keeps the input that a turn did not run.
func (b *Batch) finish(t *turn) {
	c := t.conn
	if t.ran < t.to {
		t.parsed, t.more = b.starts[t.ran], true
		c.parser.Reset()
	}
	c.inBatch, c.backlog = false, t.more && t.parsed < len(t.input)
	c.keepRest(t.input, t.parsed)
}

// Abandon is for a driver's Detach. It ends every turn except the running one, and wakes their connections
// for another batch. Step then returns only the running one.
func (b *Batch) Abandon() {
	for i := b.first; i < len(b.turns); i++ {
		if t := &b.turns[i]; i != b.next {
			t.more = t.more || t.err != nil
			b.finish(t)
			t.conn.Driver.Wake()
		}
	}
	b.first, b.turns = b.next, b.turns[:b.next+1]
}
