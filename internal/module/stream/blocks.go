package stream

import (
	"slices"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

// anyIndex is an index of any value type, for the operations on a whole stream.
type anyIndex interface {
	leafCount() int
	// visitBlocks passes each reference that leaf i holds, then the leaf's own.
	visitBlocks(m *allocator, i int, visit func(*arena.Ref))
	// cloneDirectory gives a shallow copy of an index its own directory.
	cloneDirectory()
	// cloneBlocks follows cloneDirectory, and gives the copy its own blocks.
	cloneBlocks(m *allocator)
	// free releases up to budget blocks, and returns the remaining budget.
	// The index is fully freed if that is positive.
	free(m *allocator, budget int) int
}

// blockOwner is a value in an index that owns a block.
type blockOwner interface{ blockRef() *arena.Ref }

func (x *index[V]) leafCount() int { return len(x.leaves) }

func (x *index[V]) visitValueBlocks(m *allocator, i int, visit func(*arena.Ref)) {
	if _, holds := any((*V)(nil)).(blockOwner); !holds {
		return
	}
	records := x.records(m, i)
	for offset := range records {
		visit(any(&records[offset].value).(blockOwner).blockRef())
	}
}

func (x *index[V]) visitBlocks(m *allocator, i int, visit func(*arena.Ref)) {
	x.visitValueBlocks(m, i, visit)
	visit(&x.leaves[i].ref)
}

func (x *index[V]) cloneDirectory() {
	x.leaves = slices.Clip(slices.Clone(x.leaves))
	x.directoryCapacity = len(x.leaves)
}

func (x *index[V]) cloneBlocks(m *allocator) {
	m.charge(x.directoryCapacity * sizeOf[leaf]())
	duplicate := func(ref *arena.Ref) { *ref = m.duplicate(*ref) }
	for i := range x.leaves {
		duplicate(&x.leaves[i].ref)
		x.visitValueBlocks(m, i, duplicate)
	}
}

func (x *index[V]) free(m *allocator, budget int) int {
	for ; len(x.leaves) > 0 && budget > 0; x.leaves = x.leaves[1:] {
		x.visitBlocks(m, 0, func(ref *arena.Ref) {
			m.release(*ref)
			budget--
		})
	}
	if len(x.leaves) == 0 {
		m.charge(-x.directoryCapacity * sizeOf[leaf]())
		*x = index[V]{}
	}
	return budget
}
