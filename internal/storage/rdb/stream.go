package rdb

// A stream is a count of nodes, the nodes, and then its StreamState. A node is the
// ID of its first entry and a listpack:
//
//	live deleted n name×n 0
//	flags Δms Δseq value×n items          an entry with those n names
//	flags Δms Δseq m (name value)×m items any other entry

import (
	"cmp"
	"slices"
	"strconv"
)

const (
	entryDeleted    = 1
	entrySameFields = 2
	streamIDSize    = 16
)

// StreamID identifies a stream entry.
type StreamID struct{ Ms, Seq uint64 }

// Compare orders IDs as cmp.Compare does numbers.
func (a StreamID) Compare(b StreamID) int {
	return cmp.Or(cmp.Compare(a.Ms, b.Ms), cmp.Compare(a.Seq, b.Seq))
}

// StreamState is all of a stream but its entries.
type StreamState struct {
	Length       uint64
	LastID       StreamID
	FirstID      StreamID
	MaxDeletedID StreamID
	EntriesAdded uint64
	Groups       []Group
	Idempotency  *Idempotency // nil in the older encodings
}

// Group is a consumer group.
type Group struct {
	Name        []byte
	LastID      StreamID
	EntriesRead int64 // None if unknown
	Consumers   []Consumer
	Pending     []Pending  // in order of ID
	Released    []StreamID // the pending entries that XNACK left without a consumer, in its order
}

// Consumer is a member of a group. Times are Unix milliseconds.
type Consumer struct {
	Name     []byte
	SeenAt   int64
	ActiveAt int64 // None if it has never read anything
}

// Pending is an entry that was delivered and not acknowledged.
type Pending struct {
	ID          StreamID
	DeliveredAt int64
	Deliveries  uint64
	Consumer    int // an index into Consumers, or None
}

// Idempotency is what a stream remembers in order to drop repeated XADDs.
type Idempotency struct {
	Seconds, MaxSize  uint64
	Producers         []Producer
	Added, Duplicates uint64
}

// Producer is the recent messages of one idempotent producer, oldest first.
type Producer struct {
	Name     []byte
	Messages []Message
}

// Message ties a producer's name for a message to the entry that it became.
type Message struct {
	Name []byte
	ID   StreamID
}

// nodeReader is the scratch space for reading nodes.
type nodeReader struct {
	names  []item
	fields [][]byte
	digits []byte
	first  StreamID
	last   StreamID
	live   uint64
}

// Stream passes each entry of the current stream to visit, in order, with its
// names and values alternating, and returns the rest of the stream.
func (r *Reader) Stream(visit func(id StreamID, fields [][]byte) error) (StreamState, error) {
	r.unread = false
	r.node.first, r.node.last, r.node.live = StreamID{}, StreamID{}, 0
	for range r.repeatCount {
		if key := r.string(&r.memberBuf); len(key) == streamIDSize {
			r.streamNode(decodeID(key), visit)
		} else {
			r.failf("a stream node's ID has %d bytes", len(key))
		}
	}
	s := StreamState{Length: r.length(), LastID: r.id(), FirstID: r.node.first, EntriesAdded: r.node.live}
	if r.encoding >= encStream2 {
		_, s.MaxDeletedID, s.EntriesAdded = r.id(), r.id(), r.length()
	}
	if s.Length != r.node.live || s.EntriesAdded < s.Length || s.LastID.Compare(r.node.last) < 0 {
		r.failf("the stream's length or last ID disagrees with its entries")
	}
	for range r.repeatCount {
		s.Groups = append(s.Groups, r.group(&s))
	}
	if r.encoding >= encStream4 {
		s.Idempotency = r.idempotency()
	}
	return s, r.err
}

func decodeID(b []byte) StreamID { return StreamID{be.Uint64(b), be.Uint64(b[8:])} }

func (r *Reader) id() StreamID    { return StreamID{r.length(), r.length()} }
func (r *Reader) rawID() StreamID { return decodeID(r.fixed(streamIDSize)) }

func (r *Reader) streamNode(base StreamID, visit func(StreamID, [][]byte) error) {
	n := &r.node
	p := openPack(listpack, r.string(&r.packBuf))
	live, deleted := p.integer(), p.integer()
	n.names = n.names[:0]
	for i := p.integer(); i > 0 && !p.malformed; i-- {
		n.names = append(n.names, p.next())
	}
	p.integer()
	for r.err == nil && p.more() {
		flags := p.integer()
		id := StreamID{base.Ms + uint64(p.integer()), base.Seq + uint64(p.integer())}
		n.readFields(&p, flags)
		switch {
		case p.malformed:
		case flags&entryDeleted != 0:
			deleted--
		case id.Compare(n.last) <= 0:
			r.failf("the stream's entries are out of order")
		default:
			if n.live == 0 {
				n.first = id
			}
			n.last, n.live, live = id, n.live+1, live-1
			if err := visit(id, n.fields); err != nil {
				r.fail(err)
			}
		}
	}
	if !p.complete() || live != 0 || deleted != 0 {
		r.failf("malformed stream node")
	}
}

func (n *nodeReader) readFields(p *pack, flags int64) {
	n.fields, n.digits = n.fields[:0], n.digits[:0]
	if flags&entrySameFields != 0 {
		for _, name := range n.names {
			n.add(name)
			n.add(p.next())
		}
	} else {
		for i := p.integer(); i > 0 && !p.malformed; i-- {
			n.add(p.next())
			n.add(p.next())
		}
	}
	p.integer()
	p.malformed = p.malformed || len(n.fields) == 0
}

func (n *nodeReader) add(it item) {
	if it.isInt() {
		start := len(n.digits)
		n.digits = strconv.AppendInt(n.digits, it.n, 10)
		it.bytes = n.digits[start:]
	}
	n.fields = append(n.fields, it.bytes)
}

func (r *Reader) group(s *StreamState) Group {
	g := Group{Name: r.clone(), LastID: r.id(), EntriesRead: None}
	switch {
	case r.encoding >= encStream2:
		g.EntriesRead = max(None, int64(r.length()))
	case g.LastID == s.LastID:
		g.EntriesRead = int64(s.Length)
	case g.LastID == s.FirstID && s.Length > 0:
		g.EntriesRead = 1
	case g.LastID.Compare(s.FirstID) < 0:
		g.EntriesRead = 0
	}
	for range r.repeatCount {
		p := Pending{ID: r.rawID(), DeliveredAt: r.millis(), Deliveries: r.length(), Consumer: unclaimed}
		if len(g.Pending) > 0 && p.ID.Compare(g.Pending[len(g.Pending)-1].ID) <= 0 {
			r.failf("a group's pending entries are out of order")
		}
		g.Pending = append(g.Pending, p)
	}
	for range r.repeatCount {
		c := Consumer{Name: r.clone(), SeenAt: r.millis()}
		c.ActiveAt = c.SeenAt
		if r.encoding >= encStream3 {
			c.ActiveAt = r.millis()
		}
		for range r.repeatCount {
			r.claim(&g, len(g.Consumers))
		}
		g.Consumers = append(g.Consumers, c)
	}
	if r.encoding >= encStream5 {
		for range r.repeatCount {
			g.Released = append(g.Released, r.claim(&g, None))
		}
	}
	if slices.ContainsFunc(g.Pending, func(p Pending) bool { return p.Consumer == unclaimed }) {
		r.failf("a pending entry has no consumer")
	}
	return g
}

// unclaimed marks a pending entry whose owner has not been read yet.
const unclaimed = None - 1

// claim reads the ID of a pending entry and gives the entry to a consumer.
func (r *Reader) claim(g *Group, consumer int) StreamID {
	id := r.rawID()
	at, found := slices.BinarySearchFunc(g.Pending, id, func(p Pending, id StreamID) int { return p.ID.Compare(id) })
	if found && g.Pending[at].Consumer == unclaimed {
		g.Pending[at].Consumer = consumer
	} else {
		r.failf("entry %d-%d is not pending in its group, or has two owners", id.Ms, id.Seq)
	}
	return id
}

func (r *Reader) idempotency() *Idempotency {
	d := &Idempotency{Seconds: r.length(), MaxSize: r.length()}
	for range r.repeatCount {
		p := Producer{Name: r.clone()}
		for range r.repeatCount {
			p.Messages = append(p.Messages, Message{r.clone(), r.id()})
		}
		d.Producers = append(d.Producers, p)
	}
	d.Added, d.Duplicates = r.length(), r.length()
	return d
}
