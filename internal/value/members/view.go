package members

import (
	"math/rand/v2"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/value"
)

// View reads a set, hash or sorted set: a Table or, if that is nil, a packed value.
// The value must not change during a call, and an Item is valid only while passed.
// The zero View is empty.
type View struct {
	Run    Run // or Ints
	Table  *Table
	Random *rand.Rand
}

// ViewOf returns the view of a cell that holds a packed value, a Table or nothing.
func ViewOf(c value.Cell) View {
	v := View{Run: c.Bytes(), Random: c.Heap().Random}
	switch o := c.Object().(type) {
	case *Table:
		v.Table = o
	case interface{ table() *Table }: // an Object that embeds a Table
		v.Table = o.table()
	}
	return v
}

func (t *Table) table() *Table { return t }

// Remove deletes a member from a cell that holds a Run, a Table or nothing, and
// reports whether it was there.
func Remove(c value.Cell, member []byte) bool {
	if t, ok := c.Object().(*Table); ok {
		position := t.Find(member)
		if position.Ref != 0 {
			t.DeleteFrom(c, position)
		}
		return position.Ref != 0
	}
	r := Run(c.Bytes())
	offset := r.Find(member)
	if offset != 0 {
		Delete(c, offset, r.Next(offset), 1)
	}
	return offset != 0
}

// Len returns the number of members.
func (v View) Len() int {
	switch {
	case v.Table != nil:
		return v.Table.Len()
	case IsInts(v.Run):
		return Ints(v.Run).Len()
	}
	return v.Run.Len()
}

// Has reports whether member is one.
func (v View) Has(member []byte) bool {
	switch {
	case v.Table != nil:
		return v.Table.Find(member).Ref != 0
	case IsInts(v.Run):
		return Ints(v.Run).has(member)
	}
	return v.Run.Find(member) != 0
}

// All yields every item. Those of Ints come in order.
func (v View) All(yield func(value.Item) bool) {
	switch {
	case v.Table != nil:
		v.Table.All(yield)
	case IsInts(v.Run):
		Ints(v.Run).each(func(member []byte, _ float64) bool { return yield(value.Item{Member: member}) })
	default:
		v.Run.All(yield)
	}
}

// Scan visits about count items from cursor on and returns the next cursor, zero at
// the end. A packed value is visited whole.
func (v View) Scan(cursor uint64, count int, visit func(value.Item)) uint64 {
	if t := v.Table; t != nil {
		return t.index.Scan(cursor, count, func(ref arena.Ref) { visit(t.At(ref)) })
	}
	for item := range v.All {
		visit(item)
	}
	return 0
}

// Sample yields count items, each drawn with the same probability. If they are to
// be distinct it yields at most Len, and every subset is as likely.
func (v View) Sample(count int, distinct bool, yield func(value.Item) bool) {
	if v.Table != nil {
		v.Table.Sample(count, distinct, func(ref arena.Ref) bool { return yield(v.Table.At(ref)) })
		return
	}
	if IsInts(v.Run) {
		var d Digits
		sampleIndexes(v.Random, v.Len(), count, distinct, func(i int) bool { return yield(value.Item{Member: d.Format(Ints(v.Run).At(i))}) })
		return
	}
	if count == 1 && len(v.Run) > 0 {
		item, _ := v.Run.At(v.Run.Nth(v.Random.IntN(v.Run.Len())))
		yield(item)
		return
	}
	var buffer [128]int32
	offsets := v.Run.AppendOffsets(buffer[:0])
	sampleIndexes(v.Random, len(offsets), count, distinct, func(i int) bool {
		item, _ := v.Run.At(int(offsets[i]))
		return yield(item)
	})
}

// sampleIndexes is View.Sample over the numbers below n. Distinct numbers
// come in ascending order, in time proportional to n.
func sampleIndexes(random *rand.Rand, n, count int, distinct bool, yield func(int) bool) {
	if n == 0 {
		return
	}
	if !distinct || count == 1 {
		for ; count > 0 && yield(random.IntN(n)); count-- {
		}
		return
	}
	s := selection{random, n, count}
	for i := 0; i < n && s.remainingPicks > 0; i++ {
		if s.next() && !yield(i) {
			return
		}
	}
}

// Sample is View.Sample over the table's records.
func (t *Table) Sample(count int, distinct bool, yield func(arena.Ref) bool) {
	// A draw, with its check for duplicates, costs about as much as eight steps of a walk.
	const drawCost = 8
	switch {
	case t.Len() == 0:
	case !distinct || count == 1:
		for ; count > 0 && yield(t.Random()); count-- {
		}
	case count < t.Len()/drawCost:
		for seen := make(map[arena.Ref]struct{}, count); len(seen) < count; {
			ref, before := t.Random(), len(seen)
			seen[ref] = struct{}{}
			if len(seen) > before && !yield(ref) {
				return
			}
		}
	default:
		s := selection{t.heap.Random, t.Len(), count}
		t.index.All(func(ref arena.Ref) bool { return s.remainingPicks > 0 && (!s.next() || yield(ref)) })
	}
}

// selection picks a uniform subset during one walk (Knuth's Algorithm S).
type selection struct {
	random               *rand.Rand
	left, remainingPicks int
}

// next reports whether to take the next element.
func (s *selection) next() bool {
	take := s.remainingPicks >= s.left || s.random.IntN(s.left) < s.remainingPicks
	s.left--
	if take {
		s.remainingPicks--
	}
	return take
}
