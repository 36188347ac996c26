package stream

// Pending is an entry that was delivered and has not been acknowledged. The
// entry itself may have been deleted since.
type Pending struct {
	ID ID
	// Owner is nil, and Time zero, if the entry was released for anyone to claim.
	Owner *Consumer
	Time  int64 // of the last delivery, in Unix milliseconds, and not negative
	Count int64 // of deliveries
}

// delivery is a Pending as it is stored.
type delivery struct {
	time, count int64
	sequence    uint64 // orders the deliveries of one millisecond
	owner       uint32
}

// age returns the key in byAge, where released entries come first.
func (d *delivery) age() ID {
	if d.owner == 0 {
		return ID{0, d.sequence}
	}
	return ID{uint64(d.time) + 1, d.sequence}
}

func (g *Group) toPending(id ID, d *delivery) Pending {
	p := Pending{ID: id, Time: d.time, Count: d.count}
	if d.owner != 0 {
		p.Owner = g.numbered[d.owner-1]
	}
	return p
}

// PendingLen returns the length of the pending list.
func (g *Group) PendingLen() int { return g.pending.count }

// Released returns how many pending entries have no owner.
func (g *Group) Released() int { return g.released }

// PendingLen returns how many pending entries the consumer owns.
func (c *Consumer) PendingLen() int { return c.pending.count }

// PendingBounds returns the first and last IDs of a pending list that is not empty.
func (g *Group) PendingBounds() (first, last ID) {
	return g.pending.first(&g.stream.allocator).key, g.pending.last(&g.stream.allocator).key
}

// Pending returns the pending entry with an ID.
func (g *Group) Pending(id ID) (p Pending, found bool) {
	if d := g.pending.get(&g.stream.allocator, id); d != nil {
		return g.toPending(id, d), true
	}
	return Pending{ID: id}, false
}

// AscendPending yields the pending entries from an ID on, until yield returns
// false: all of them, or those of an owner that is not nil. The list must not
// change meanwhile.
func (g *Group) AscendPending(owner *Consumer, from ID, yield func(Pending) bool) {
	m := &g.stream.allocator
	if owner == nil {
		g.pending.ascend(m, from, func(r *record[delivery]) bool { return yield(g.toPending(r.key, &r.value)) })
		return
	}
	owner.pending.ascend(m, from, func(r *record[struct{}]) bool {
		return yield(g.toPending(r.key, g.pending.get(m, r.key)))
	})
}

// NextPending returns the first entry that AscendPending would yield.
func (g *Group) NextPending(owner *Consumer, from ID) (next Pending, found bool) {
	g.AscendPending(owner, from, func(p Pending) bool {
		next, found = p, true
		return false
	})
	return next, found
}

// PendingAfter is NextPending without the entry that has the ID itself.
func (g *Group) PendingAfter(owner *Consumer, id ID) (next Pending, found bool) {
	if from, ok := id.Next(); ok {
		return g.NextPending(owner, from)
	}
	return next, false
}

// Oldest yields the released entries in the order of their release, and then the
// others in the order of their delivery. The list must not change meanwhile.
func (g *Group) Oldest(yield func(Pending) bool) {
	m := &g.stream.allocator
	g.byAge.ascend(m, ID{}, func(r *record[ID]) bool {
		return yield(g.toPending(r.value, g.pending.get(m, r.value)))
	})
}

// ageClass returns 0 for the age of a released entry, and 1 for any other.
func ageClass(age ID) int { return int(min(age.Ms, 1)) }

// Claimable is Oldest without the entries that were deleted from the stream. It
// records how many of those come first, and skips them in later calls.
func (g *Group) Claimable(yield func(Pending) bool) {
	s, more := g.stream, true
	if g.rewinds != s.rewinds {
		g.rewinds, g.claimFrom = s.rewinds, [2]ID{}
	}
	for class := 0; class < len(g.claimFrom) && more; class++ {
		from, leading := &g.claimFrom[class], true
		if ageClass(*from) != class {
			*from = ID{uint64(class), 0}
		}
		g.byAge.ascend(&s.allocator, *from, func(r *record[ID]) bool {
			if ageClass(r.key) != class {
				return false
			}
			exists := s.Has(r.value)
			// An ID past the last may yet be added.
			if leading = leading && !exists && !s.LastID.Less(r.value); leading {
				*from, _ = r.key.Next()
			}
			more = !exists || yield(g.toPending(r.value, g.pending.get(&s.allocator, r.value)))
			return more
		})
	}
}

// SetCounters replaces the counters. A lower LastID allows deleted IDs to be reused.
func (s *Stream) SetCounters(c Counters) {
	if c.LastID.Less(s.LastID) {
		s.rewinds++
	}
	s.Counters = c
}

// Put adds an entry to the pending list, or replaces the one with its ID.
func (g *Group) Put(p Pending) {
	m := &g.stream.allocator
	g.deliverySequence++
	d := delivery{time: p.Time, count: p.Count, sequence: g.deliverySequence}
	if g.pending.get(m, p.ID) == nil {
		g.link(p, &d)
		g.pending.put(m, p.ID, d)
		if r := g.stream.references; r != nil {
			r.holders.increment(m, g.holderKey(p.ID))
		}
		return
	}
	stored := g.pending.edit(m, p.ID)
	g.unlink(p.ID, stored)
	g.link(p, &d)
	*stored = d
}

// Ack removes an ID from the pending list, and reports whether it existed.
func (g *Group) Ack(id ID) bool {
	d, found := g.pending.remove(&g.stream.allocator, id)
	if !found {
		return false
	}
	g.unlink(id, &d)
	if r := g.stream.references; r != nil {
		r.holders.decrement(&g.stream.allocator, g.holderKey(id))
	}
	return true
}

func (g *Group) link(p Pending, d *delivery) {
	m := &g.stream.allocator
	if p.Owner == nil {
		g.released++
	} else {
		d.owner = p.Owner.number
		p.Owner.pending.put(m, p.ID, struct{}{})
	}
	age := d.age()
	if from := &g.claimFrom[ageClass(age)]; age.Less(*from) {
		*from = age
	}
	g.byAge.put(m, age, p.ID)
}

func (g *Group) unlink(id ID, d *delivery) {
	m := &g.stream.allocator
	if d.owner == 0 {
		g.released--
	} else {
		g.numbered[d.owner-1].pending.remove(m, id)
	}
	g.byAge.remove(m, d.age())
}
