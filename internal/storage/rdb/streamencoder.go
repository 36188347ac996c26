package rdb

// After its key, a stream takes these calls. The parts in brackets belong only to
// ExtendedStreamLayout.
//
//	Len(nodes), Node...
//	StreamCounters
//	Len(groups), and for each:
//		Group, Len(pending), Pending...
//		Len(consumers), and for each: Consumer, Len(owned), PendingID...
//		[Len(released), PendingID...]
//	[Idempotency]

import "bytes"

// Node gathers consecutive entries of a stream. Keep it to some hundred entries
// or some kilobytes: Redis searches a node from its start.
type Node struct {
	base       StreamID
	count      int64
	names      listpackBuilder // of the first entry
	entryNames listpackBuilder // the names of the entry being added
	entries    listpackBuilder
	head       listpackBuilder
}

// Len returns the number of entries in the node.
func (n *Node) Len() int { return int(n.count) }

// Add appends an entry, whose names and values alternate in fields.
func (n *Node) Add(id StreamID, fields [][]byte) {
	pairs := int64(len(fields) / 2)
	n.entryNames.reset()
	for i := 0; i < len(fields); i += 2 {
		n.entryNames.string(fields[i])
	}
	same := n.count == 0 || bytes.Equal(n.entryNames.body, n.names.body)
	if n.count == 0 {
		n.base, n.names, n.entryNames = id, n.entryNames, n.names
	}
	n.count++

	l, start := &n.entries, n.entries.count
	if same {
		l.integer(entrySameFields)
	} else {
		l.integer(0)
	}
	l.integer(int64(id.Ms - n.base.Ms))
	l.integer(int64(id.Seq - n.base.Seq))
	if !same {
		l.integer(pairs)
	}
	for i, field := range fields {
		if !same || i%2 == 1 {
			l.string(field)
		}
	}
	l.integer(int64(l.count - start))
}

// Node appends a node that holds at least one entry, and empties it.
func (e *Encoder) Node(n *Node) {
	e.Len(streamIDSize)
	e.rawID(n.base)
	h := &n.head
	h.reset()
	h.integer(n.count)
	h.integer(0)
	h.integer(int64(n.names.count))
	h.body = append(h.body, n.names.body...)
	h.integer(0)

	size := listpackHeaderSize + len(h.body) + len(n.entries.body) + 1
	e.Len(uint64(size))
	e.Buf = le.AppendUint32(e.Buf, uint32(size))
	e.Buf = le.AppendUint16(e.Buf, uint16(min(h.count+n.names.count+n.entries.count, unknownCount)))
	e.Buf = append(append(append(e.Buf, h.body...), n.entries.body...), packEnd)
	n.entries.reset()
	n.count = 0
}

// StreamCounters appends the fields of s that precede Groups.
func (e *Encoder) StreamCounters(s *StreamState) {
	e.lens(s.Length, s.LastID.Ms, s.LastID.Seq, s.FirstID.Ms, s.FirstID.Seq)
	e.lens(s.MaxDeletedID.Ms, s.MaxDeletedID.Seq, s.EntriesAdded)
}

// Group begins a consumer group.
func (e *Encoder) Group(name []byte, lastID StreamID, entriesRead int64) {
	e.String(name)
	e.lens(lastID.Ms, lastID.Seq, uint64(entriesRead))
}

// Pending appends an entry of a group's pending list, which is in order of ID.
func (e *Encoder) Pending(id StreamID, deliveredAt int64, deliveries uint64) {
	e.rawID(id)
	e.millis(deliveredAt)
	e.Len(deliveries)
}

// Consumer begins a member of a group.
func (e *Encoder) Consumer(c Consumer) {
	e.String(c.Name)
	e.millis(c.SeenAt)
	e.millis(c.ActiveAt)
}

// PendingID refers to an entry of the group's pending list.
func (e *Encoder) PendingID(id StreamID) { e.rawID(id) }

func (e *Encoder) rawID(id StreamID) { e.Buf = be.AppendUint64(be.AppendUint64(e.Buf, id.Ms), id.Seq) }

// Idempotency ends a stream of the extended layout.
func (e *Encoder) Idempotency(d *Idempotency) {
	e.lens(d.Seconds, d.MaxSize, uint64(len(d.Producers)))
	for _, p := range d.Producers {
		e.String(p.Name)
		e.Len(uint64(len(p.Messages)))
		for _, m := range p.Messages {
			e.String(m.Name)
			e.lens(m.ID.Ms, m.ID.Seq)
		}
	}
	e.lens(d.Added, d.Duplicates)
}
