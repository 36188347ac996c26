package stream

import "github.com/redstart-db/redstart/internal/storage/arena"

// defragBudget is how many blocks and indexes one step of Defrag visits.
const defragBudget = 256

// defragCursor is where Defrag resumes.
type defragCursor struct {
	inGroups       bool
	group          string
	anyIndex, leaf int // of that group, or else of the stream itself
}

// Defrag implements value.Object. The position is kept in the stream, since a
// group's name does not fit in cursor. Nothing moves under an open View.
func (s *Stream) Defrag(cursor uint64) uint64 {
	if cursor == 0 || s.defrag == nil {
		s.defrag = new(defragCursor)
	}
	if s.view == nil && !s.defragStep(s.defrag) {
		return cursor + 1
	}
	s.defrag = nil
	return 0
}

func (s *Stream) defragStep(position *defragCursor) (done bool) {
	budget := defragBudget
	move := func(ref *arena.Ref) {
		*ref = s.heap.Arena.Move(*ref)
		budget--
	}
	// moveIndexes reports whether it finished the last index within the budget.
	moveIndexes := func(count int, indexAt func(int) anyIndex) bool {
		for ; position.anyIndex < count && budget > 0; position.anyIndex, position.leaf = position.anyIndex+1, 0 {
			for p := indexAt(position.anyIndex); p != nil && position.leaf < p.leafCount(); position.leaf++ {
				if budget <= 0 {
					return false
				}
				p.visitBlocks(&s.allocator, position.leaf, move)
			}
			budget--
		}
		if position.anyIndex < count {
			return false
		}
		position.anyIndex, position.leaf = 0, 0
		return true
	}
	if !position.inGroups {
		indexes := s.streamIndexes()
		if !moveIndexes(len(indexes), func(i int) anyIndex { return indexes[i] }) {
			return false
		}
		if s.tail.ref != 0 {
			move(&s.tail.ref)
		}
		position.inGroups = true
	}
	done = true
	s.groups.ascend([]byte(position.group), func(g *Group) bool {
		position.group = g.name
		done = moveIndexes(g.indexCount(), g.indexAt)
		return done
	})
	return done
}
