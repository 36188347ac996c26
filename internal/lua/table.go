package lua

// Programs can observe how a table is laid out: '#' picks its border by the size
// of the array part, and next, and so every encoder, walks the nodes in order.
// The hash functions, the placing of colliding keys and the sizing rule are
// therefore those of Lua 5.1, and changing one changes results.
//
// A key whose value becomes nil keeps its node until the next rehash, which lets
// a traversal clear fields.

import (
	"math"
	"math/bits"
)

const (
	maxArrayBits = 26
	noNode       = -1
	smallPart    = 4 // the most items or nodes that are allocated with their table
)

// Table is a Lua table. Its methods use no metamethods.
type Table struct {
	array    []Value
	nodes    []node // none, or a power of two
	meta     *Table
	free     int32 // no node at or after this one is unused
	mark     uint16
	readOnly bool
}

type node struct {
	key   Value
	value Value
	hash  uint32
	next  int32
}

// NewTable returns a table with room for the given numbers of items and fields.
func (s *State) NewTable(items, fields int) *Table {
	if s.region.tables.exhausted() {
		if t := s.smallTable(items, fields); t != nil {
			return t
		}
	}
	t := &allocate(s, &s.region.tables, 1, tableSize)[0]
	*t = Table{}
	if items > 0 {
		t.array = allocate(s, &s.region.values, items, valueSize)
		fillNil(t.array)
	}
	if fields > 0 {
		t.useNodes(allocate(s, &s.region.nodes, ceilPow2(fields), nodeSize))
	}
	return t
}

// smallTable takes a table and its contents from the heap in one piece, or
// returns nil if they are not of a common shape.
func (s *State) smallTable(items, fields int) *Table {
	switch {
	case fields == 0 && 0 < items && items <= smallPart:
		t, array := allocatePair[Table, [smallPart]Value](s, tableSize+smallPart*valueSize)
		t.array = array[:items]
		fillNil(t.array)
		return t
	case items == 0 && 0 < fields && fields <= 2:
		t, nodes := allocatePair[Table, [2]node](s, tableSize+2*nodeSize)
		t.useNodes(nodes[:fields])
		return t
	case items == 0 && 0 < fields && fields <= smallPart:
		t, nodes := allocatePair[Table, [smallPart]node](s, tableSize+smallPart*nodeSize)
		t.useNodes(nodes[:])
		return t
	}
	return nil
}

// NewList returns a table of n nils and its items, for the caller to fill before
// anything else is stored. It is laid out as if the items were appended in turn.
func (s *State) NewList(n int) (*Table, []Value) {
	if n == 0 {
		return s.NewTable(0, 0), nil
	}
	t := s.NewTable(ceilPow2(n), 0)
	return t, t.array[:n]
}

func ceilPow2(n int) int { return 1 << bits.Len(uint(n-1)) }

func fillNil(values []Value) {
	for i := range values {
		values[i].bits = nilBits
	}
}

func (t *Table) useNodes(nodes []node) {
	for i := range nodes {
		n := &nodes[i]
		n.key.bits, n.value.bits, n.next = nilBits, nilBits, noNode
	}
	t.nodes, t.free = nodes, int32(len(nodes))
}

// Metatable returns t's metatable, or nil.
func (t *Table) Metatable() *Table { return t.meta }

// SetMetatable sets t's metatable, or removes it if meta is nil.
func (s *State) SetMetatable(t, meta *Table) {
	s.CheckWritable(t)
	t.meta = meta
}

// Freeze makes t read-only, with its metatable and every table that it holds.
func (t *Table) Freeze() {
	if t == nil || t.readOnly {
		return
	}
	t.readOnly = true
	t.meta.Freeze()
	for _, v := range t.All {
		v.Table().Freeze()
	}
}

// CheckWritable raises an error if t is read-only.
func (s *State) CheckWritable(t *Table) {
	if t.readOnly {
		s.RuntimeErrorf("Attempt to modify a readonly table")
	}
}

// Items returns the array part: the values at 1, 2, ..., some of which may be
// nil. It is valid until a key is added.
func (t *Table) Items() []Value { return t.array }

func hashString(s string) uint32 {
	h := uint32(len(s))
	for i := len(s) - 1; i >= 0; i-- {
		h ^= h<<5 + h>>2 + uint32(s[i])
	}
	return h
}

func hashOf(key Value) uint32 {
	switch {
	case key.IsString():
		return hashString(key.str())
	case key.Float() == 0:
		return 0
	case key.IsNumber():
		return uint32(key.bits) + uint32(key.bits>>32)
	case key.bits == trueBits:
		return 1
	}
	return uint32(key.Address())
}

// mainPosition returns the node where the chain of a key begins.
func (t *Table) mainPosition(key Value, hash uint32) int32 {
	mask := uint32(len(t.nodes) - 1)
	if key.IsString() || key.bits == trueBits {
		return int32(hash & mask)
	}
	return int32(hash % (mask | 1))
}

func (t *Table) findString(key Value, hash uint32) int32 {
	if len(t.nodes) == 0 {
		return noNode
	}
	i := int32(hash & uint32(len(t.nodes)-1))
	for i != noNode {
		n := &t.nodes[i]
		if n.hash == hash && n.key.bits == key.bits && (n.key.ptr == key.ptr || n.key.str() == key.str()) {
			break
		}
		i = n.next
	}
	return i
}

func (t *Table) find(key Value, hash uint32) int32 {
	if key.IsString() {
		return t.findString(key, hash)
	}
	if len(t.nodes) == 0 || key.IsNil() {
		return noNode
	}
	i := t.mainPosition(key, hash)
	for i != noNode && (t.nodes[i].hash != hash || !RawEqual(t.nodes[i].key, key)) {
		i = t.nodes[i].next
	}
	return i
}

// item returns the address of key's value in the array part, or nil.
func (t *Table) item(key Value) *Value {
	f := key.Float()
	if i := int(f); float64(i) == f && uint(i-1) < uint(len(t.array)) {
		return &t.array[i-1]
	}
	return nil
}

// slot returns the address of key's value, or nil if it has none.
func (t *Table) slot(key Value, hash uint32) *Value {
	var i int32
	if key.IsString() {
		i = t.findString(key, hash)
	} else if v := t.item(key); v != nil {
		return v
	} else {
		i = t.find(key, hash)
	}
	if i == noNode {
		return nil
	}
	return &t.nodes[i].value
}

// Get returns t[key].
func (t *Table) Get(key Value) Value { return t.get(key, hashOf(key)) }

func (t *Table) get(key Value, hash uint32) Value {
	if v := t.slot(key, hash); v != nil {
		return *v
	}
	return Nil()
}

// RawGet is t.Get for a key that a program supplies, which may be long.
func (s *State) RawGet(t *Table, key Value) Value { return t.get(s.hash(t, key)) }

// At returns t[i].
func (t *Table) At(i int) Value {
	if uint(i-1) < uint(len(t.array)) {
		return t.array[i-1]
	}
	return t.beyondArray(i)
}

func (t *Table) beyondArray(i int) Value {
	if len(t.nodes) == 0 {
		return Nil()
	}
	return t.Get(Int(i))
}

// Field returns t[name]. A nil table has no fields.
func (t *Table) Field(name Name) Value {
	if t != nil {
		if i := t.findString(name.key, name.hash); i != noNode {
			return t.nodes[i].value
		}
	}
	return Nil()
}

// Set does t[key] = v.
func (s *State) Set(t *Table, key, v Value) {
	s.CheckWritable(t)
	key, hash := s.hash(t, key)
	*s.findOrInsert(t, key, hash) = v
}

// SetAt does t[i] = v.
func (s *State) SetAt(t *Table, i int, v Value) {
	if uint(i-1) < uint(len(t.array)) && !t.readOnly {
		t.array[i-1] = v
		return
	}
	s.Set(t, Int(i), v)
}

// SetField does t[name] = v, even if t is read-only.
func (s *State) SetField(t *Table, name Name, v Value) { *s.findOrInsert(t, name.key, name.hash) = v }

// Variable adds a field to t and returns its address, which is valid until another
// is added. The host can then change it at no cost, even if t is frozen.
func (s *State) Variable(t *Table, name Name) *Value { return s.findOrInsert(t, name.key, name.hash) }

// hash is hashOf, counted as Work. It also returns a value equal to key, with which to
// search t. t may be nil.
func (s *State) hash(t *Table, key Value) (Value, uint32) {
	switch {
	case !key.IsString():
		return key, hashOf(key)
	case key.length() >= minLongKey:
		return s.hashLongKey(t, key)
	}
	s.Work(key.length() >> 2)
	return key, hashString(key.str())
}

// findOrInsert returns the address of key's value, adding the key if necessary.
func (s *State) findOrInsert(t *Table, key Value, hash uint32) *Value {
	if v := t.slot(key, hash); v != nil {
		return v
	}
	s.checkKey(key)
	return s.insert(t, key, hash)
}

func (s *State) checkKey(key Value) {
	if key.IsNil() {
		s.RuntimeErrorf("table index is nil")
	}
	if key.IsNumber() && math.IsNaN(key.Float()) {
		s.RuntimeErrorf("table index is NaN")
	}
}

// insert adds a key that t lacks.
func (s *State) insert(t *Table, key Value, hash uint32) *Value {
	for {
		if v := t.claimNode(key, hash); v != nil {
			return v
		}
		s.rehash(t, key)
		if v := t.item(key); v != nil {
			return v
		}
	}
}

// claimNode gives key a node, or returns nil if there is none left. A key that
// occupies another's main position is moved out, so that chains stay apart.
func (t *Table) claimNode(key Value, hash uint32) *Value {
	if len(t.nodes) == 0 {
		return nil
	}
	mainPosition := t.mainPosition(key, hash)
	n := &t.nodes[mainPosition]
	if !n.value.IsNil() {
		freeIndex := t.unusedNode()
		if freeIndex == noNode {
			return nil
		}
		if i := t.mainPosition(n.key, n.hash); i != mainPosition {
			for t.nodes[i].next != mainPosition {
				i = t.nodes[i].next
			}
			t.nodes[i].next = freeIndex
			t.nodes[freeIndex] = *n
			n.next, n.value.bits = noNode, nilBits
		} else {
			t.nodes[freeIndex].next, n.next = n.next, freeIndex
			n = &t.nodes[freeIndex]
		}
	}
	n.key, n.hash = key, hash
	return &n.value
}

func (t *Table) unusedNode() int32 {
	for t.free > 0 {
		t.free--
		if t.nodes[t.free].key.IsNil() {
			return t.free
		}
	}
	return noNode
}
