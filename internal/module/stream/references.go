package stream

import (
	"hash/maphash"
)

// maxScannedGroups is the maximum number of groups that are searched one by one for an entry.
const maxScannedGroups = 16

// references indexes, over all groups, which entries are still unread or pending. It is
// derived data: a stream with many groups builds it when a Policy first needs it, and a copy
// of the stream does not have it.
type references struct {
	positions multiset // the LastID of each group
	holders   multiset // (the hash of a pending ID, its group's serial)
	groups    map[uint64]*Group
	serial    uint64
}

// referenceSize is about the size of an element of references.groups.
const referenceSize = 32

// multiset counts the occurrences of its keys.
type multiset struct{ index[uint32] }

func (x *multiset) increment(m *allocator, key ID) {
	if x.get(m, key) == nil {
		x.put(m, key, 1)
	} else {
		*x.edit(m, key)++
	}
}

func (x *multiset) decrement(m *allocator, key ID) {
	if *x.get(m, key) == 1 {
		x.remove(m, key)
	} else {
		*x.edit(m, key)--
	}
}

func (s *Stream) hashID(id ID) uint64 { return maphash.Comparable(s.heap.Seed, id) }

func (g *Group) holderKey(id ID) ID { return ID{g.stream.hashID(id), g.serial} }

// loadReferences returns the references, or nil if the groups are few enough to scan.
func (s *Stream) loadReferences() *references {
	if s.references == nil && s.groups.count > maxScannedGroups {
		s.references = &references{groups: map[uint64]*Group{}}
		s.charge(sizeOf[references]())
		for g := range s.groups.all {
			s.references.addGroup(g)
		}
	}
	return s.references
}

func (r *references) addGroup(g *Group) {
	m := &g.stream.allocator
	r.serial++
	g.serial, r.groups[r.serial] = r.serial, g
	m.charge(referenceSize)
	r.positions.increment(m, g.LastID)
	g.AscendPending(nil, ID{}, func(p Pending) bool {
		r.holders.increment(m, g.holderKey(p.ID))
		return true
	})
}

func (r *references) removeGroup(g *Group) {
	m := &g.stream.allocator
	delete(r.groups, g.serial)
	m.charge(-referenceSize)
	r.positions.decrement(m, g.LastID)
	g.AscendPending(nil, ID{}, func(p Pending) bool {
		r.holders.decrement(m, g.holderKey(p.ID))
		return true
	})
}

// freeReferences is anyIndex.free for the references.
func (s *Stream) freeReferences(budget int) int {
	r := s.references
	if r == nil {
		return budget
	}
	budget = r.holders.free(&s.allocator, r.positions.free(&s.allocator, budget))
	if budget > 0 {
		s.charge(-sizeOf[references]() - len(r.groups)*referenceSize)
		s.references = nil
	}
	return budget
}

// findHolder returns a group that has id pending, or nil.
func (s *Stream) findHolder(r *references, id ID) (blockOwner *Group) {
	hash := s.hashID(id)
	r.holders.ascend(&s.allocator, ID{hash, 0}, func(found *record[uint32]) bool {
		if found.key.Ms != hash {
			return false
		}
		if g := r.groups[found.key.Seq]; g.pending.get(&s.allocator, id) != nil {
			blockOwner = g
		}
		return blockOwner == nil
	})
	return blockOwner
}

// readByAll returns the greatest ID that every group has read.
func (s *Stream) readByAll() ID {
	if r := s.loadReferences(); r != nil && s.groups.count > 0 {
		return r.positions.first(&s.allocator).key
	}
	minID := MaxID
	for g := range s.groups.all {
		if g.LastID.Less(minID) {
			minID = g.LastID
		}
	}
	return minID
}

// IsReferenced reports whether some group has yet to read or acknowledge an ID.
func (s *Stream) IsReferenced(id ID) bool { return s.readByAll().Less(id) || s.IsPending(id) }

// IsPending reports whether an ID is in any group's pending list.
func (s *Stream) IsPending(id ID) bool {
	if r := s.loadReferences(); r != nil {
		return s.findHolder(r, id) != nil
	}
	for g := range s.groups.all {
		if g.pending.get(&s.allocator, id) != nil {
			return true
		}
	}
	return false
}

// AckAll removes an ID from every group's pending list.
func (s *Stream) AckAll(id ID) {
	if r := s.loadReferences(); r != nil {
		for g := s.findHolder(r, id); g != nil; g = s.findHolder(r, id) {
			g.Ack(id)
		}
		return
	}
	for g := range s.groups.all {
		g.Ack(id)
	}
}
