package stream

import (
	"slices"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

const leafRecords = 256

// index is an ordered map from 128-bit keys to pointer-free values: a sorted
// directory of leaves in the arena. Adding at the end and removing at the start,
// which is most of what a stream does, move nothing.
//
// Invariants:
//   - No leaf is empty. Its records are contiguous, anywhere in its block.
//   - Every key of a leaf is below the next leaf's low, and, except in the first
//     leaf, at least its own.
type index[V any] struct {
	leaves            []leaf
	directoryCapacity int // the directory's allocated length, of which leaves is a part
	count             int
}

type record[V any] struct {
	value V
	key   ID
}

type leaf struct {
	low                  ID
	ref                  arena.Ref
	start, end, capacity uint16
}

func (l *leaf) len() int { return int(l.end - l.start) }

func (x *index[V]) block(m *allocator, l *leaf) []record[V] {
	return arena.Slice[record[V]](m.heap.Arena, l.ref, int(l.capacity))
}

func (x *index[V]) records(m *allocator, i int) []record[V] {
	l := &x.leaves[i]
	return x.block(m, l)[l.start:l.end]
}

// search returns the leaf for key, and how many of its records are before key.
// The index is not empty.
func (x *index[V]) search(m *allocator, key ID) (i, offset int, found bool) {
	if i = len(x.leaves) - 1; i > 0 && key.Less(x.leaves[i].low) {
		high := i
		for i = 0; high-i > 1; {
			if middle := (i + high) / 2; key.Less(x.leaves[middle].low) {
				high = middle
			} else {
				i = middle
			}
		}
	}
	records := x.records(m, i)
	high := len(records) - 1
	if records[high].key.Less(key) {
		return i, len(records), false
	}
	if !records[0].key.Less(key) {
		high = 0
	}
	for offset < high {
		if middle := (offset + high) / 2; records[middle].key.Less(key) {
			offset = middle + 1
		} else {
			high = middle
		}
	}
	return i, offset, records[offset].key == key
}

// get returns key's value for reading, or nil. Like every pointer into an
// index, it is valid until the next change.
func (x *index[V]) get(m *allocator, key ID) *V {
	if r := x.ceiling(m, key); r != nil && r.key == key {
		return &r.value
	}
	return nil
}

// edit returns the value of a key that is present, for changing.
func (x *index[V]) edit(m *allocator, key ID) *V {
	i, offset, _ := x.search(m, key)
	m.makeWritable(&x.leaves[i].ref)
	return &x.records(m, i)[offset].value
}

// ceiling returns the first record that is not before key, or nil.
func (x *index[V]) ceiling(m *allocator, key ID) *record[V] {
	if x.count == 0 {
		return nil
	}
	i, offset, _ := x.search(m, key)
	if offset == x.leaves[i].len() {
		i, offset = i+1, 0
		if i == len(x.leaves) {
			return nil
		}
	}
	return &x.records(m, i)[offset]
}

// before returns the last record that is before key, or nil.
func (x *index[V]) before(m *allocator, key ID) *record[V] {
	if x.count == 0 {
		return nil
	}
	i, offset, _ := x.search(m, key)
	if offset == 0 {
		i--
		if i < 0 {
			return nil
		}
		offset = x.leaves[i].len()
	}
	return &x.records(m, i)[offset-1]
}

// first returns the first record of an index that is not empty.
func (x *index[V]) first(m *allocator) *record[V] { return &x.records(m, 0)[0] }

// last returns the last record of an index that is not empty.
func (x *index[V]) last(m *allocator) *record[V] {
	records := x.records(m, len(x.leaves)-1)
	return &records[len(records)-1]
}

// ascend visits the records from a key on, until visit returns false.
func (x *index[V]) ascend(m *allocator, from ID, visit func(*record[V]) bool) {
	if x.count == 0 {
		return
	}
	for i, offset, _ := x.search(m, from); i < len(x.leaves); i, offset = i+1, 0 {
		for records := x.records(m, i); offset < len(records); offset++ {
			if !visit(&records[offset]) {
				return
			}
		}
	}
}

// put adds a key that is absent.
func (x *index[V]) put(m *allocator, key ID, value V) {
	i, offset := 0, 0
	if x.count == 0 {
		x.insertLeaf(m, 0, x.newLeaf(m, key, 1))
	} else {
		i, offset, _ = x.search(m, key)
		if x.leaves[i].len() == leafRecords {
			i, offset = x.split(m, i, offset, key)
		}
	}
	l := &x.leaves[i]
	if n := l.len(); l.end == l.capacity && (l.start == 0 || 2*offset > n && n < leafRecords*3/4) {
		x.rebuild(m, i, min(2*n, leafRecords))
	}
	m.makeWritable(&l.ref)
	block, position := x.block(m, l), int(l.start)+offset
	if l.end == l.capacity || l.start > 0 && 2*offset < l.len() {
		copy(block[l.start-1:], block[l.start:position])
		l.start--
		position--
	} else {
		copy(block[position+1:], block[position:l.end])
		l.end++
	}
	block[position] = record[V]{value, key}
	x.count++
}

// split splits the full leaf i, and returns key's new leaf and position.
func (x *index[V]) split(m *allocator, i, offset int, key ID) (int, int) {
	if offset == leafRecords && i == len(x.leaves)-1 {
		x.insertLeaf(m, i+1, x.newLeaf(m, key, leafRecords))
		return i + 1, 0
	}
	const half = leafRecords / 2
	upper := x.records(m, i)[half:]
	x.leaves[i].end = half
	x.insertLeaf(m, i+1, x.newLeaf(m, upper[0].key, leafRecords, upper))
	if offset > half {
		return i + 1, offset - half
	}
	return i, offset
}

// remove deletes key, and returns its value if it was present.
func (x *index[V]) remove(m *allocator, key ID) (value V, found bool) {
	if x.count == 0 {
		return value, false
	}
	i, offset, found := x.search(m, key)
	if !found {
		return value, false
	}
	value = x.records(m, i)[offset].value
	x.count--
	l := &x.leaves[i]
	if l.len() == 1 {
		x.removeLeaf(m, i)
		return value, true
	}
	m.makeWritable(&l.ref)
	if records := x.records(m, i); 2*offset < len(records) {
		copy(records[1:], records[:offset])
		l.start++
	} else {
		copy(records[offset:], records[offset+1:])
		l.end--
	}
	x.shrink(m, i)
	return value, true
}

// shrink keeps a leaf's block at least an eighth full, and joins sparse leaves.
func (x *index[V]) shrink(m *allocator, i int) {
	n := x.leaves[i].len()
	if n > leafRecords/4 {
		return
	}
	for remaining := max(i-1, 0); remaining <= i && remaining+1 < len(x.leaves); remaining++ {
		if both := x.leaves[remaining].len() + x.leaves[remaining+1].len(); both <= leafRecords/2 {
			x.rebuild(m, remaining, 2*both, x.records(m, remaining+1)...)
			x.removeLeaf(m, remaining+1)
			return
		}
	}
	if 8*n < int(x.leaves[i].capacity) {
		x.rebuild(m, i, 2*n)
	}
}

func (x *index[V]) newLeaf(m *allocator, low ID, capacity int, indexes ...[]record[V]) leaf {
	l := leaf{low: low, ref: m.alloc(capacity * sizeOf[record[V]]()), capacity: uint16(capacity)}
	for _, anyIndex := range indexes {
		l.end += uint16(copy(x.block(m, &l)[l.end:], anyIndex))
	}
	return l
}

// rebuild moves the records of leaf i, and any more, to the start of a new block.
func (x *index[V]) rebuild(m *allocator, i, capacity int, more ...record[V]) {
	old := x.leaves[i]
	x.leaves[i] = x.newLeaf(m, old.low, capacity, x.records(m, i), more)
	m.release(old.ref)
}

func (x *index[V]) insertLeaf(m *allocator, i int, l leaf) {
	if n := len(x.leaves); n == cap(x.leaves) {
		x.resize(m, n+n/2+1)
	}
	x.leaves = slices.Insert(x.leaves, i, l)
}

func (x *index[V]) removeLeaf(m *allocator, i int) {
	m.release(x.leaves[i].ref)
	if i < len(x.leaves)/2 {
		copy(x.leaves[1:], x.leaves[:i])
		x.leaves = x.leaves[1:]
	} else {
		x.leaves = slices.Delete(x.leaves, i, i+1)
	}
	// A short directory is kept, so that a list that often empties does not reallocate.
	if n := len(x.leaves); x.directoryCapacity > 4*n+8 {
		x.resize(m, 2*n)
	}
}

func (x *index[V]) resize(m *allocator, directoryCapacity int) {
	m.charge((directoryCapacity - x.directoryCapacity) * sizeOf[leaf]())
	x.leaves, x.directoryCapacity = append(make([]leaf, 0, directoryCapacity), x.leaves...), directoryCapacity
}
