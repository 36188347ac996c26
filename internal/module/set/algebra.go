package set

import (
	"cmp"
	"slices"

	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// Operation is a way to combine sets.
type Operation uint8

// The operations. Difference subtracts the other sets from the first.
const (
	Union Operation = iota
	Intersection
	Difference
)

// Each visits the members of the result, each once. It may reorder sets.
func (op Operation) Each(sets []members.View, visit func(member []byte) bool) {
	if !slices.ContainsFunc(sets, func(v members.View) bool { return !members.IsInts(v.Run) && v.Len() > 0 }) {
		var scratch [64]int64
		var d members.Digits
		for _, n := range op.appendIntResult(scratch[:0], sets) {
			if !visit(d.Format(n)) {
				break
			}
		}
		return
	}
	a := members.NewAlgebra()
	defer a.Release()
	for i := range sets {
		a.Operands = append(a.Operands, members.Operand{View: sets[i]})
	}
	switch op {
	case Union:
		a.Union(func(member []byte, _ float64) bool { return visit(member) })
	case Intersection:
		a.Intersection(func(member []byte, _ []float64) bool { return visit(member) })
	case Difference:
		a.Difference(func(member []byte, _ float64) bool { return visit(member) })
	}
}

// appendIntResult appends the result, in order, for sets that are all numbers or empty.
func (op Operation) appendIntResult(to []int64, sets []members.View) []int64 {
	if op == Union && len(sets) > 1 {
		// Divide and conquer avoids quadratic time, and memory for the sum of all sets.
		return mergeSorted(to, op.appendIntResult(nil, sets[:len(sets)/2]), op.appendIntResult(nil, sets[len(sets)/2:]))
	}
	if op == Intersection {
		slices.SortFunc(sets, func(a, b members.View) int { return cmp.Compare(a.Len(), b.Len()) })
	}
	to = slices.Grow(to, sets[0].Len())
	for i := range sets[0].Len() {
		to = append(to, members.Ints(sets[0].Run).At(i))
	}
	for _, v := range sets[1:] {
		if numbers := members.Ints(v.Run); len(numbers) > 0 {
			to = slices.DeleteFunc(to, func(n int64) bool { _, found := numbers.Search(n); return found == (op == Difference) })
		}
	}
	return to
}

func mergeSorted(to, a, b []int64) []int64 {
	for to = slices.Grow(to, len(a)+len(b)); len(a) > 0 && len(b) > 0; {
		n := min(a[0], b[0])
		to = append(to, n)
		if a[0] == n {
			a = a[1:]
		}
		if b[0] == n {
			b = b[1:]
		}
	}
	return append(append(to, a...), b...)
}

// Store puts the result in an empty cell.
func (op Operation) Store(c value.Cell, sets []members.View) {
	var b *members.Builder
	op.Each(sets, func(member []byte) bool {
		if b != nil {
			b.Add(&value.Item{Member: member})
			return true
		}
		AddNew(c, member)
		if c.Object() != nil {
			b = Of(c).Table.Build(sets[0].Len())
		}
		return true
	})
	if b != nil {
		b.Finish()
	}
}
