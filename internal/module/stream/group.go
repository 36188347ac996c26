package stream

import "math"

// Unknown is the EntriesRead of a group whose position is unknown, and the
// Active time of a consumer that has never received an entry.
const Unknown = -1

// Group is a consumer group.
//
// Each pending entry is in pending, in byAge, and in its owner's list if it has
// an owner.
type Group struct {
	named
	LastID      ID    // of the last entry delivered; see SetLastID
	EntriesRead int64 // how many were added up to LastID, or Unknown

	stream  *Stream
	pending index[delivery]
	byAge   index[ID]
	// claimFrom is where Claimable resumes among the released entries of byAge and
	// among the delivered ones. Those before it were deleted from the stream.
	claimFrom        [2]ID
	rewinds          uint64 // Stream.rewinds when claimFrom was last valid
	serial           uint64 // in the stream's references
	deliverySequence uint64
	released         int
	consumers        sortedList[*Consumer]
	// A delivery names its owner by a number, which is its index here plus one.
	numbered    []*Consumer
	freeNumbers []uint32
}

// Consumer is a member of a group. Its times are in Unix milliseconds.
type Consumer struct {
	named
	Seen   int64 // when it last tried to read or claim
	Active int64 // when it last succeeded, or Unknown

	number  uint32
	pending index[struct{}]
}

type named struct{ name string }

// Name returns the name.
func (n *named) Name() string { return n.name }

// These sizes include the slice elements that point to the structs.
func (g *Group) structSize() int    { return sizeOf[Group]() + len(g.name) + sizeOf[*Group]() }
func (c *Consumer) structSize() int { return sizeOf[Consumer]() + len(c.name) + 2*sizeOf[*Consumer]() }

// Groups returns the groups in order of their names, for reading.
func (s *Stream) Groups() []*Group { return s.groups.toSlice() }

// GroupCount returns the number of groups.
func (s *Stream) GroupCount() int { return s.groups.count }

// Group returns the group with a name, or nil.
func (s *Stream) Group(name []byte) *Group { return s.groups.find(name) }

// AddGroup adds a group with a name that no other has.
func (s *Stream) AddGroup(name []byte, lastID ID, entriesRead int64) *Group {
	g := &Group{named: named{string(name)}, LastID: lastID, EntriesRead: entriesRead, stream: s}
	s.groups.add(name, g)
	s.charge(g.structSize())
	if s.references != nil {
		s.references.addGroup(g)
	}
	return g
}

// RemoveGroup removes a group with its consumers and pending list.
func (s *Stream) RemoveGroup(g *Group) {
	if s.references != nil {
		s.references.removeGroup(g)
	}
	g.free(math.MaxInt)
	s.groups.remove(g)
}

// free is anyIndex.free for a group.
func (g *Group) free(budget int) int {
	m := &g.stream.allocator
	for ; g.consumers.count > 0; g.consumers.removeLast() {
		if budget = g.consumers.last().pending.free(m, budget); budget <= 0 {
			return 0
		}
		m.charge(-g.consumers.last().structSize())
		budget--
	}
	if budget = g.byAge.free(m, g.pending.free(m, budget)); budget > 0 {
		m.charge(-g.structSize())
	}
	return budget
}

// Consumers returns the consumers in order of their names, for reading.
func (g *Group) Consumers() []*Consumer { return g.consumers.toSlice() }

// ConsumerCount returns the number of consumers.
func (g *Group) ConsumerCount() int { return g.consumers.count }

// Consumer returns the consumer with a name, or nil.
func (g *Group) Consumer(name []byte) *Consumer { return g.consumers.find(name) }

// AddConsumer adds a consumer with a name that no other has.
func (g *Group) AddConsumer(name []byte, seen int64) *Consumer {
	c := &Consumer{named: named{string(name)}, Seen: seen, Active: Unknown}
	if last := len(g.freeNumbers) - 1; last >= 0 {
		c.number, g.freeNumbers = g.freeNumbers[last], g.freeNumbers[:last]
		g.numbered[c.number-1] = c
	} else {
		g.numbered = append(g.numbered, c)
		c.number = uint32(len(g.numbered))
	}
	g.consumers.add(name, c)
	g.stream.charge(c.structSize())
	return c
}

// RemoveConsumer removes a consumer, and its entries from the pending list.
func (g *Group) RemoveConsumer(c *Consumer) {
	m := &g.stream.allocator
	for c.pending.count > 0 {
		g.Ack(c.pending.first(m).key)
	}
	c.pending.free(m, math.MaxInt)
	m.charge(-c.structSize())
	g.consumers.remove(c)
	g.numbered[c.number-1] = nil
	g.freeNumbers = append(g.freeNumbers, c.number)
}

// Advance moves the group's position to id, which is the first entry after its LastID.
func (g *Group) Advance(id ID) {
	s := g.stream
	if g.isCountValid() && !g.LastID.Less(s.FirstID()) {
		g.EntriesRead = incrementCounter(g.EntriesRead)
	} else if s.Added > 0 {
		g.EntriesRead = s.addedUpTo(id)
	}
	g.SetLastID(id)
}

// SetLastID sets the ID after which the group reads.
func (g *Group) SetLastID(id ID) {
	if s := g.stream; s.references != nil {
		s.references.positions.decrement(&s.allocator, g.LastID)
		s.references.positions.increment(&s.allocator, id)
	}
	g.LastID = id
}

// isCountValid reports whether EntriesRead is known, with no deletion ahead.
func (g *Group) isCountValid() bool {
	deleted := g.stream.MaxDeleted
	return g.EntriesRead != Unknown && (deleted == ID{} || deleted.Less(g.LastID))
}

// Lag returns how many entries the group has yet to read, unless deletions or
// an arbitrary LastID prevent counting them.
func (g *Group) Lag() (lag int64, known bool) {
	s := g.stream
	switch first := s.FirstID(); {
	case s.Added == 0 || s.length == 0:
		return 0, true
	case g.LastID.Less(first) && s.MaxDeleted.Less(first):
		return int64(s.length), true
	case g.isCountValid():
		return s.Added - g.EntriesRead, true
	}
	read := s.addedUpTo(g.LastID)
	return s.Added - read, read != Unknown
}

// addedUpTo returns how many entries were ever added up to id, if that follows
// from the counters of a stream that is not empty.
func (s *Stream) addedUpTo(id ID) int64 {
	switch first := s.FirstID(); {
	case id != ID{} && id.Less(s.MaxDeleted):
	case id == s.LastID:
		return s.Added
	case id == first && s.MaxDeleted.Less(first):
		return s.Added - int64(s.length) + 1
	}
	return Unknown
}
