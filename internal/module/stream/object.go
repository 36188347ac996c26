package stream

import (
	"slices"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/value"
)

// View is a stream as it was at Freeze. It shares the blocks that have not changed since, so
// it may be read incrementally, even after the stream is freed, but only under the lock that
// guards the arena. What it returns stays valid until Close.
type View struct {
	// Stream is for reading only.
	*Stream
	origin    *allocator
	newBlocks map[arena.Ref]struct{} // the origin's blocks that are newer than the view
	retired   []arena.Ref            // the view's blocks that the origin has released
}

// Freeze returns a View, at a cost of one step for each consumer and for each few
// hundred chunks or pending entries. The last View must have been closed.
func (s *Stream) Freeze() *View {
	s.view = &View{Stream: s.shallowCopy(), origin: &s.allocator, newBlocks: map[arena.Ref]struct{}{}}
	return s.view
}

// Close ends the view. It releases up to budget blocks that only the view kept,
// and must be called again until it reports that all are gone.
func (v *View) Close(budget int) (done bool) {
	if v.origin.view == v {
		v.origin.view = nil
	}
	n := min(budget, len(v.retired))
	for _, ref := range v.retired[:n] {
		v.heap.Arena.FreeRetained(ref)
	}
	v.retired = v.retired[n:]
	return len(v.retired) == 0
}

func copyOf[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// shallowCopy copies all that is on the Go heap, and charges nothing.
func (s *Stream) shallowCopy() *Stream {
	clone := copyOf(s)
	clone.allocator = allocator{heap: s.heap}
	clone.sealed, clone.dedup, clone.references, clone.defrag = copyOf(s.sealed), copyOf(s.dedup), nil, nil
	clone.groups = s.groups.cloneWith(func(original *Group) *Group {
		g := copyOf(original)
		g.stream, g.numbered, g.freeNumbers = clone, slices.Clone(g.numbered), slices.Clone(g.freeNumbers)
		g.consumers = g.consumers.cloneWith(func(c *Consumer) *Consumer {
			g.numbered[c.number-1] = copyOf(c)
			return g.numbered[c.number-1]
		})
		return g
	})
	for _, p := range clone.indexes() {
		p.cloneDirectory()
	}
	return clone
}

// indexes returns every index.
func (s *Stream) indexes() []anyIndex {
	indexes := s.streamIndexes()
	for g := range s.groups.all {
		for i := range g.indexCount() {
			if p := g.indexAt(i); p != nil {
				indexes = append(indexes, p)
			}
		}
	}
	return indexes
}

// streamIndexes returns the indexes that belong to no group.
func (s *Stream) streamIndexes() (indexes []anyIndex) {
	if s.sealed != nil {
		indexes = append(indexes, s.sealed)
	}
	if d := s.dedup; d != nil {
		indexes = append(indexes, &d.records, &d.byName, &d.nondeterministicTip)
	}
	if r := s.references; r != nil {
		indexes = append(indexes, &r.positions, &r.holders)
	}
	return indexes
}

func (g *Group) indexCount() int { return 2 + len(g.numbered) }

// indexAt returns index i of a group, or nil for a vacant consumer number.
func (g *Group) indexAt(i int) anyIndex {
	switch {
	case i == 0:
		return &g.pending
	case i == 1:
		return &g.byAge
	case g.numbered[i-2] == nil:
		return nil
	}
	return &g.numbered[i-2].pending
}

// structSize returns the bytes on the Go heap, without groups and directories.
func (s *Stream) structSize() int {
	size := sizeOf[Stream]()
	if s.sealed != nil {
		size += sizeOf[index[chunk]]()
	}
	if s.dedup != nil {
		size += sizeOf[dedup]()
	}
	return size
}

// Memory implements value.Object.
func (s *Stream) Memory() int { return s.bytes }

// Clone implements value.Object.
func (s *Stream) Clone() value.Object {
	clone := s.shallowCopy()
	clone.charge(clone.structSize())
	for g := range clone.groups.all {
		clone.charge(g.structSize())
		for c := range g.consumers.all {
			clone.charge(c.structSize())
		}
	}
	for _, p := range clone.indexes() {
		p.cloneBlocks(&clone.allocator)
	}
	if clone.tail.ref != 0 {
		clone.tail.ref = clone.duplicate(clone.tail.ref)
	}
	return clone
}

// Free implements value.Object. An open View stays readable.
func (s *Stream) Free(budget int) (done bool) {
	if s.bytes == 0 {
		return true
	}
	if budget = s.freeReferences(budget); budget <= 0 {
		return false
	}
	for ; s.groups.count > 0; s.groups.removeLast() {
		if budget = s.groups.last().free(budget); budget <= 0 {
			return false
		}
		budget--
	}
	if s.sealed != nil {
		budget = s.sealed.free(&s.allocator, budget)
	}
	if s.dedup != nil {
		budget = s.dedup.free(&s.allocator, budget)
	}
	if budget <= 0 {
		return false
	}
	if s.tail.ref != 0 {
		s.release(s.tail.ref)
	}
	s.charge(-s.structSize())
	return true
}
