package members

import (
	"cmp"
	"slices"
	"sync"
)

// Visit gets a member, valid during the call, and its score, which in a set is 1.
// It reports whether to continue.
type Visit func(member []byte, score float64) bool

// Operand is a set or sorted set.
type Operand struct {
	View
	Weight float64 // for its owner
	list   *List   // in place of the View
}

// Len returns the number of members.
func (o *Operand) Len() int {
	if o.list != nil {
		return o.list.Len()
	}
	return o.View.Len()
}

// Each visits every member, and reports whether it got to the end.
func (o *Operand) Each(visit Visit) bool {
	switch {
	case o.Table != nil:
		return o.Table.each(visit)
	case o.list != nil:
		return o.list.each(visit)
	case IsInts(o.Run):
		return Ints(o.Run).each(visit)
	}
	return o.Run.each(visit)
}

func (o *Operand) score(member []byte) (score float64, ok bool) {
	switch {
	case o.list != nil:
		return o.list.score(member)
	case o.Table != nil:
		if ref := o.Table.Find(member).Ref; ref != 0 {
			_, score = o.Table.scored(ref)
			return score, true
		}
	case IsInts(o.Run):
		return 1, Ints(o.Run).has(member)
	default:
		if offset := o.Run.Find(member); offset != 0 {
			_, score, _ = o.Run.Scored(offset)
			return score, true
		}
	}
	return 0, false
}

// Algebra combines sets and sorted sets. It pools the memory for that, which on
// small ones would cost more to allocate than the work does.
type Algebra struct {
	Operands      []Operand
	lists         []*List
	usedListCount int
	scores        []float64
}

var algebras = sync.Pool{New: func() any { return new(Algebra) }}

// NewAlgebra returns one with no operands. Release ends it, and its lists.
func NewAlgebra() *Algebra { return algebras.Get().(*Algebra) }

// Release returns the memory to the pool.
func (a *Algebra) Release() {
	const maxOperands, maxBytes = 64, 1 << 20
	size := 0
	for _, l := range a.lists {
		size += l.memory()
	}
	clear(a.Operands)
	if cap(a.Operands) <= maxOperands && size <= maxBytes {
		a.Operands, a.usedListCount = a.Operands[:0], 0
		algebras.Put(a)
	}
}

// List returns an empty list with room for count members.
func (a *Algebra) List(count int) *List {
	if a.usedListCount == len(a.lists) {
		a.lists = append(a.lists, new(List))
	}
	l := a.lists[a.usedListCount]
	a.usedListCount++
	l.reset(count)
	return l
}

// SortBySize sorts the operands, and keeps the order of those of one size.
func (a *Algebra) SortBySize() {
	slices.SortStableFunc(a.Operands, func(x, y Operand) int { return cmp.Compare(x.Len(), y.Len()) })
}

// UnionSize estimates the size of a union, at no more than twice the actual size.
func UnionSize(operands []Operand) int {
	largest, total := 0, 0
	for i := range operands {
		largest, total = max(largest, operands[i].Len()), total+operands[i].Len()
	}
	return min(total, 2*largest)
}

// buildHashedOperand returns the members of the operands as one that is fast to search.
func (a *Algebra) buildHashedOperand(operands []Operand) Operand {
	l := a.List(UnionSize(operands))
	for i := range operands {
		operands[i].Each(func(member []byte, score float64) bool { l.AddIfAbsent(member, score); return true })
	}
	return Operand{list: l, Weight: operands[0].Weight}
}

// benefitsFromHashing reports whether that number of lookups are faster in a List.
func (o *Operand) benefitsFromHashing(lookups int) bool {
	const minLookups = 16
	return o.Table == nil && !IsInts(o.Run) && min(o.Len(), lookups) > minLookups
}

// Union visits each member of any operand once, in the order in which they first come.
func (a *Algebra) Union(visit Visit) {
	if ops := a.Operands; len(ops) > 2 {
		a.buildHashedOperand(ops).list.each(visit)
	} else if len(ops) > 0 && ops[0].Each(visit) && len(ops) == 2 {
		ops[0], ops[1] = ops[1], ops[0]
		a.Difference(visit)
	}
}

// Intersection visits the members that every operand has, with their scores in
// each. It first puts the smallest first, and goes in the order of that one.
func (a *Algebra) Intersection(visit func(member []byte, scores []float64) bool) {
	a.SortBySize()
	ops := a.Operands
	for i := 1; i < len(ops); i++ {
		// Each is likely to get fewer lookups than the previous one.
		if ops[i].benefitsFromHashing(ops[0].Len() >> (i - 1)) {
			ops[i] = a.buildHashedOperand(ops[i : i+1])
		}
	}
	a.scores = slices.Grow(a.scores[:0], len(ops))[:len(ops)]
	eachWithPrefetch(&ops[0], ops[1:], func(member []byte, score float64) (ok bool) {
		a.scores[0] = score
		for i := 1; i < len(ops); i++ {
			a.scores[i], ok = ops[i].score(member)
			if !ok {
				return true
			}
		}
		return visit(member, a.scores)
	})
}

// Difference visits the members that only the first operand has. It takes time in
// proportion to the sum of their sizes at most.
func (a *Algebra) Difference(visit Visit) {
	first, others, kept := &a.Operands[0], a.Operands[1:], 0
	for i := range others {
		if o := &others[i]; !o.benefitsFromHashing(first.Len()) && (len(others) == 1 || o.Len() >= first.Len()/2) {
			others[kept], others[i] = others[i], others[kept]
			kept++
		}
	}
	if kept < len(others) {
		others[kept] = a.buildHashedOperand(others[kept:])
		others = others[:kept+1]
	}
	eachWithPrefetch(first, others, func(member []byte, score float64) bool {
		for i := range others {
			if _, ok := others[i].score(member); ok {
				return true
			}
		}
		return visit(member, score)
	})
}

// eachWithPrefetch is first.Each, and starts to load each member's bucket in the first of
// the others a few members early.
func eachWithPrefetch(first *Operand, others []Operand, visit Visit) {
	const maxCachedMembers = 4096 // members of a table that is likely to be in the cache
	if first.Table == nil || len(others) == 0 || others[0].Table == nil || others[0].Len() < maxCachedMembers {
		first.Each(visit)
		return
	}
	var window [32]struct {
		member []byte // lasts while the table does not change
		score  float64
		hash   uint64
	}
	index, n := others[0].Table.index, 0
	flush := func() (more bool) {
		for i := range n {
			index.PrefetchRecord(window[i].hash)
		}
		more = true
		for i := 0; i < n && more; i++ {
			more = visit(window[i].member, window[i].score)
		}
		n = 0
		return more
	}
	if first.Table.each(func(member []byte, score float64) bool {
		w := &window[n]
		w.member, w.score, w.hash = member, score, index.Hash(member)
		index.PrefetchBucket(w.hash)
		n++
		return n < len(window) || flush()
	}) {
		flush()
	}
}
