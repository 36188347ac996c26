package engine

import (
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/keyspace"
)

// Command is a command whose handler takes a Call.
type Command = command.Command[Call]

// Commands returns every command and subcommand.
func (e *Engine) Commands() []Command { return e.table.All }

// Lookup returns the command or subcommand that a request names, whatever its
// arity, or nil. It needs no lock.
func (e *Engine) Lookup(args [][]byte) *Command { return e.table.Public.Lookup(args) }

// Request is a command to run. Its owner sets Args, which is not empty, and
// may set Raw; Prepare does the rest.
type Request struct {
	Args [][]byte
	// Raw is Args in RESP, if at hand, so that the journal need not encode it.
	Raw []byte

	client  *Client
	command *Command // nil if unknown or of the wrong arity
	hash    uint64   // of its first key
	keySlot routing.RequestSlot
	// otherHashes holds the hashes of its next keys, or zeros.
	otherHashes [2]uint64
	hint        keyspace.Hint
}

// Prepare does the work on a request that needs no lock.
func (e *Engine) Prepare(r *Request, cl *Client) { e.prepare(r, cl, &e.table.Public) }

func (e *Engine) prepare(r *Request, cl *Client, names *command.NameIndex[Call]) {
	r.client, r.keySlot = cl, routing.NoSlot
	r.command = names.Find(r.Args[0]).Resolve(r.Args)
	switch c := r.command; {
	case c == nil:
	case !c.Accepts(len(r.Args)):
		r.command = nil
	case c.FirstKey != 0:
		r.hash = e.Keys.Hash(r.Args[c.FirstKey])
	case c.LikelyKey != 0 && c.LikelyKey < len(r.Args):
		r.hash = e.Keys.Hash(r.Args[c.LikelyKey])
	}
	if r.command == nil {
		return
	}
	if r.command.Flags&command.ManyKeys != 0 {
		e.hashOtherKeys(r)
	}
	switch {
	case e.Router == nil:
	case r.command.Layout == command.SingleKey:
		r.keySlot = routing.InSlot(keyspace.SlotOf(r.hash))
	default:
		r.keySlot = routing.FindSlot(r.command, r.Args)
	}
}

// Command returns a prepared request's command, or nil if it is unknown or has
// the wrong number of arguments.
func (r *Request) Command() *Command { return r.command }

// Batch is prepared requests of any number of clients, run in order.
type Batch struct {
	Requests []Request
	// Each step of prefetching has been taken for the requests before these.
	bucketsPrefetched, recordsPrefetched, membersPrefetched int
}

// Reset empties the batch.
func (b *Batch) Reset() {
	b.Requests, b.bucketsPrefetched, b.recordsPrefetched, b.membersPrefetched = b.Requests[:0], 0, 0, 0
}

func (r *Request) flags() command.Flags {
	if r.command.FlagsFor != nil {
		return r.command.FlagsFor(r.Args)
	}
	return r.command.Flags
}

// LookupEffect is Lookup for a command of the journal, which rename-command does not
// affect. It returns nil for the wrong number of arguments too.
func (e *Engine) LookupEffect(args [][]byte) *Command {
	if c := e.table.Original.Lookup(args); c != nil && c.Accepts(len(args)) {
		return c
	}
	return nil
}
