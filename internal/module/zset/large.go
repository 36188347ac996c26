package zset

import (
	"iter"
	"reflect"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// large is a value.Object, Freezer and Prefetcher. The table owns the records,
// and a capture needs nothing else.
type large struct {
	*members.Table
	tree tree
	heap *value.Heap
}

var headerSize = int(reflect.TypeFor[large]().Size())

func newLarge(h *value.Heap) *large {
	h.Arena.Charge(headerSize)
	return &large{members.NewTable(h, members.Scored), newTree(h.Arena), h}
}

// buildLarge returns a new set with count items, which come in order.
func buildLarge(h *value.Heap, count int, items iter.Seq[value.Item]) *large {
	z := newLarge(h)
	b := z.Build(count)
	for item := range items {
		b.Add(&item)
	}
	b.Finish()
	return z
}

// Build implements members.Buildable.
func (z *large) Build(count int) *members.Builder {
	b := z.Table.Build(count)
	b.Added = func(member []byte, score float64, ref arena.Ref) {
		z.tree.insert(key{members.SortKeyOf(score), member}, ref)
	}
	return b
}

func (z *large) view() View { return View{members.View{Table: z.Table}, z} }

// put stores a member at the position that Find returned for it.
func (z *large) put(position members.Position, member []byte, score float64) {
	if position.Ref != 0 {
		z.tree.remove(keyOf(z.tree.arena, position.Ref), position.Ref)
	}
	z.tree.insert(key{members.SortKeyOf(score), member}, z.Put(position, value.Item{Member: member, Score: score}))
}

func (z *large) rank(member []byte) (rank int, score float64, ok bool) {
	ref := z.Find(member).Ref
	if ref == 0 {
		return 0, 0, false
	}
	var p path
	score = scoreAt(z.tree.arena, ref, member)
	index := z.tree.find(&p, key{members.SortKeyOf(score), member}, ref)
	return p.rank + index, score, true
}

// removeSpan deletes a leaf's worth of members at a time.
func (z *large) removeSpan(s Span) {
	var p path
	a, index := z.tree.arena, z.Index()
	for s.Len() > 0 {
		from := z.tree.descendToRank(&p, s.From)
		run := p.leaf.entries[from:min(from+s.Len(), int(p.leaf.n))]
		if len(run) > 1 {
			prefetchRecords(a, run)
			for _, entry := range run {
				index.PrefetchBucket(index.Hash(table.Key(a, refIn(entry))))
			}
		}
		for _, entry := range run {
			z.Delete(z.Find(table.Key(a, refIn(entry))))
		}
		z.tree.removeRange(&p, from, from+len(run))
		s.To -= len(run)
	}
}

// Memory implements value.Object.
func (z *large) Memory() int { return headerSize + z.Table.Memory() + z.tree.memory }

// Clone implements value.Object.
func (z *large) Clone() value.Object {
	return buildLarge(z.heap, z.Len(), z.view().Items(Span{0, z.Len()}))
}

// Free implements value.Object.
func (z *large) Free(budget int) (done bool) {
	if z.heap == nil {
		return true
	}
	if !z.Table.Free(budget) || !z.tree.free(budget) {
		return false
	}
	z.heap.Arena.Charge(-headerSize)
	z.heap = nil
	return true
}

// treeCursor is the first cursor after the table's. From there on a cursor of
// Defrag counts ranks.
const treeCursor = 1 << 32

// Defrag implements value.Object.
func (z *large) Defrag(cursor uint64) uint64 {
	if cursor >= treeCursor {
		if rank := z.tree.defrag(int(cursor - treeCursor)); rank < z.Len() {
			return treeCursor + uint64(rank)
		}
		return 0
	}
	cursor = z.Index().Defrag(cursor, func(from, to arena.Ref) {
		var p path
		i := z.tree.find(&p, keyOf(z.tree.arena, to), from)
		p.leaf.entries[i] = entryOf(hintIn(p.leaf.entries[i]), to)
	})
	if cursor == 0 {
		return treeCursor
	}
	return cursor
}
