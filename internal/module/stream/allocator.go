package stream

import (
	"reflect"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/value"
)

// allocator is the memory of one stream. Every block is allocated, changed and released
// through it, which makes a View safe: while one is open, a block that it shares is copied
// before a change and retained after its release.
type allocator struct {
	heap  *value.Heap
	bytes int
	view  *View
}

func sizeOf[T any]() int { return int(reflect.TypeFor[T]().Size()) }

func (m *allocator) charge(n int) {
	m.bytes += n
	m.heap.Arena.Charge(n)
}

func (m *allocator) alloc(n int) arena.Ref {
	ref := m.heap.Arena.Alloc(n)
	m.bytes += arena.CapacityFor(n)
	if m.view != nil {
		m.view.newBlocks[ref] = struct{}{}
	}
	return ref
}

// store returns a new block of the given capacity that begins with data.
func (m *allocator) store(data []byte, capacity int) arena.Ref {
	ref := m.alloc(capacity)
	copy(m.heap.Arena.Bytes(ref, len(data)), data)
	return ref
}

// isShared reports whether an open View can see the block.
func (m *allocator) isShared(ref arena.Ref) bool {
	if m.view == nil {
		return false
	}
	_, newBlocks := m.view.newBlocks[ref]
	return !newBlocks
}

func (m *allocator) release(ref arena.Ref) {
	m.bytes -= m.heap.Arena.Cap(ref)
	if m.isShared(ref) {
		m.view.retired = append(m.view.retired, ref)
		m.heap.Arena.Retain(ref)
		return
	}
	if m.view != nil {
		delete(m.view.newBlocks, ref)
	}
	m.heap.Arena.Free(ref)
}

// duplicate returns a copy of a block, which may be another stream's.
func (m *allocator) duplicate(ref arena.Ref) arena.Ref {
	size := m.heap.Arena.Cap(ref)
	return m.store(m.heap.Arena.Bytes(ref, size), size)
}

// makeWritable copies a block that a View shares.
func (m *allocator) makeWritable(ref *arena.Ref) {
	if old := *ref; m.isShared(old) {
		*ref = m.duplicate(old)
		m.release(old)
	}
}
