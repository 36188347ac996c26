package zset

import (
	"iter"
	"slices"

	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// isPackable reports whether count members, in size bytes, may be a Run.
func isPackable(h *value.Heap, count, maxLength, size int) bool {
	return count <= h.Config.ZSetMaxListpackEntries && maxLength <= h.Config.ZSetMaxListpackValue &&
		members.Fits(count, size)
}

// packedItem drops the sign of a zero score, as Redis's listpack does.
func packedItem(member []byte, score float64) value.Item {
	if score == 0 {
		score = 0
	}
	return value.Item{Member: member, Score: score}
}

// skip returns the offset count entries after the given one.
func skip(r members.Run, offset, count int) int {
	for range count {
		offset = r.Next(offset)
	}
	return offset
}

// seek returns the offset and rank of the first entry that is not before k.
func seek(r members.Run, k key) (offset, rank int) {
	for offset = members.First; offset < len(r); rank++ {
		member, score, next := r.Scored(offset)
		if order := members.SortKeyOf(score); order > k.order || order == k.order && string(member) >= string(k.member) {
			break
		}
		offset = next
	}
	return offset, rank
}

func walkRun(r members.Run, s Span, reverse bool, yield func(value.Item) bool) {
	offset := r.Nth(s.From)
	if reverse {
		walkRunBack(r, offset, s.Len(), yield)
		return
	}
	for range s.Len() {
		member, score, next := r.Scored(offset)
		offset = next
		if !yield(value.Item{Member: member, Score: score}) {
			return
		}
	}
}

func walkRunBack(r members.Run, offset, count int, yield func(value.Item) bool) {
	offsets := make([]int32, 0, 128)
	for ; len(offsets) < count; offset = r.Next(offset) {
		offsets = append(offsets, int32(offset))
	}
	for _, offset := range slices.Backward(offsets) {
		if member, score, _ := r.Scored(int(offset)); !yield(value.Item{Member: member, Score: score}) {
			return
		}
	}
}

func addPacked(c value.Cell, member []byte, score float64, o Options) (float64, Outcome) {
	r := members.Run(c.Bytes())
	var old value.Item
	from := r.Find(member)
	if from != 0 {
		old, _ = r.At(from)
	}
	score, outcome := o.computeScore(score, old.Score, from != 0)
	if outcome < Updated {
		return score, outcome
	}
	item := packedItem(member, score)
	if h := c.Heap(); o.Batch > h.Config.ZSetMaxListpackEntries ||
		from == 0 && !isPackable(h, r.Len()+1, len(member), len(r)+members.Ranked.Size(&item)) {
		v := Of(c)
		z := buildLarge(h, v.Len(), v.Items(v.FullSpan()))
		z.put(z.Find(member), member, score)
		c.SetObject(z)
		return score, outcome
	}
	to, _ := seek(r, key{members.SortKeyOf(score), member})
	if from == 0 {
		members.Insert(c, members.Ranked, to, item)
	} else {
		members.Move(c, from, to, item)
	}
	return score, outcome
}

// pack makes count items, at least one and in order, the value of an
// empty cell, if they can be packed.
func pack(c value.Cell, count int, items iter.Seq[value.Item]) bool {
	h := c.Heap()
	if !isPackable(h, count, 0, 0) {
		return false
	}
	for item := range items {
		r := members.Run(c.Bytes())
		if !isPackable(h, count, len(item.Member), len(r)+members.Ranked.Size(&item)) {
			c.Clear()
			return false
		}
		members.Insert(c, members.Ranked, r.End(), packedItem(item.Member, item.Score))
	}
	return true
}
