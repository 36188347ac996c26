package lua

import "math"

// Len returns a border of t, as '#' does.
func (t *Table) Len() int {
	array := t.array
	low, high := 0, len(array)
	if high > 0 && array[high-1].IsNil() {
		for high-low > 1 {
			if mid := int(uint(low+high) / 2); array[mid-1].IsNil() {
				high = mid
			} else {
				low = mid
			}
		}
		return low
	}
	if len(t.nodes) == 0 {
		return high
	}
	return t.borderInNodes()
}

func (t *Table) borderInNodes() int {
	low, high := len(t.array), len(t.array)+1
	for !t.At(high).IsNil() {
		low, high = high, high*2
		if high > math.MaxInt32-2 {
			n := 0
			for !t.At(n + 1).IsNil() {
				n++
			}
			return n
		}
	}
	for high-low > 1 {
		if mid := (low + high) / 2; t.At(mid).IsNil() {
			high = mid
		} else {
			low = mid
		}
	}
	return low
}

// entry returns the first entry at or after a position, and the position after
// it. Positions count items, then nodes. At the end the key is nil.
func (t *Table) entry(at int) (key, value Value, next int) {
	for ; at < len(t.array); at++ {
		if v := t.array[at]; !v.IsNil() {
			return Int(at + 1), v, at + 1
		}
	}
	for ; at-len(t.array) < len(t.nodes); at++ {
		if n := &t.nodes[at-len(t.array)]; !n.value.IsNil() {
			return n.key, n.value, at + 1
		}
	}
	return Nil(), Nil(), at
}

// All yields t's keys and values in the order of next.
func (t *Table) All(yield func(key, value Value) bool) {
	key, value, at := t.entry(0)
	for !key.IsNil() && yield(key, value) {
		key, value, at = t.entry(at)
	}
}

// Slots returns how many slots a traversal of t visits.
func (t *Table) Slots() int { return len(t.array) + len(t.nodes) }

// Next returns the entry after key, or the first for nil. At the end it returns nils.
func (s *State) Next(t *Table, key Value) (next, value Value) {
	at := 0
	switch hint := s.cursor - 1 - len(t.array); {
	case key.IsNil():
	case t.item(key) != nil:
		at = int(key.Float())
	case uint(hint) < uint(len(t.nodes)) && t.nodes[hint].key.bits == key.bits && t.nodes[hint].key.ptr == key.ptr:
		at = s.cursor
	default:
		i := t.find(s.hash(t, key))
		if i == noNode {
			s.RuntimeErrorf("invalid key to 'next'")
		}
		at = len(t.array) + int(i) + 1
	}
	next, value, s.cursor = t.entry(at)
	s.Work((s.cursor - at) >> 2)
	return next, value
}
