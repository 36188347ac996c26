package lua

import "math/bits"

// keyCounts counts keys that could live in the array part, by power of two.
type keyCounts struct {
	upTo         [maxArrayBits + 1]int32 // upTo[b] counts the keys in (2^(b-1), 2^b]
	integerCount int
}

func (c *keyCounts) add(key Value) {
	f := key.Float()
	if i := int(f); float64(i) == f && uint(i-1) < 1<<maxArrayBits {
		c.upTo[bits.Len(uint(i-1))]++
		c.integerCount++
	}
}

func countPresent(values []Value) (n int) {
	for i := range values {
		if !values[i].IsNil() {
			n++
		}
	}
	return n
}

// rehash makes room for one more key. The array part becomes the largest power
// of two that would be more than half full.
func (s *State) rehash(t *Table, extra Value) {
	s.Work(len(t.array)>>2 + len(t.nodes))
	var counts keyCounts
	for b, start := 0, 0; start < len(t.array); b, start = b+1, 1<<b {
		n := countPresent(t.array[start:min(1<<b, len(t.array))])
		counts.upTo[b] = int32(n)
		counts.integerCount += n
	}
	total := counts.integerCount + 1
	counts.add(extra)
	for i := range t.nodes {
		if n := &t.nodes[i]; !n.value.IsNil() {
			counts.add(n.key)
			total++
		}
	}
	size, inArray, below := 0, 0, 0
	for b := 0; b <= maxArrayBits && 1<<b/2 < counts.integerCount; b++ {
		below += int(counts.upTo[b])
		if counts.upTo[b] > 0 && below > 1<<b/2 {
			size, inArray = 1<<b, below
		}
	}
	s.resize(t, size, total-inArray)
}

// resize allocates before it moves anything, so that running out of memory
// leaves t intact.
func (s *State) resize(t *Table, items, fields int) {
	oldArray, oldNodes := t.array, t.nodes
	array := oldArray[:min(items, cap(oldArray))]
	moved := items > cap(oldArray) || items < len(oldArray)
	if moved {
		array = allocate(s, &s.region.values, max(items, smallPart), valueSize)
		// Spare capacity is filled too: a heap walk reads all that the region has given out.
		fillNil(array[copy(array[:items], oldArray):])
		array = array[:items]
	} else {
		fillNil(array[len(oldArray):])
	}
	if fields > 0 {
		t.useNodes(allocate(s, &s.region.nodes, ceilPow2(fields), nodeSize))
	} else {
		t.nodes, t.free = nil, 0
	}
	t.array = array
	for i := items; i < len(oldArray); i++ {
		if v := oldArray[i]; !v.IsNil() {
			*s.insert(t, Int(i+1), hashOf(Int(i+1))) = v
		}
	}
	for i := len(oldNodes) - 1; i >= 0; i-- {
		n := &oldNodes[i]
		if n.value.IsNil() {
			continue
		}
		v := t.item(n.key)
		if v == nil {
			v = s.insert(t, n.key, n.hash)
		}
		*v = n.value
	}
	// A small part may share its memory with the table, where it would keep alive
	// what it held.
	if len(oldNodes) <= smallPart {
		clear(oldNodes)
	}
	if moved && len(oldArray) <= smallPart {
		clear(oldArray)
	}
}
