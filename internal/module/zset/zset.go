// Package zset is the sorted set: distinct members, ordered by score and then
// by their bytes. Ranges of every kind are first turned into a Span of ranks.
//
// A small set is a members.Run in that order. A large one is a members.Table,
// which finds a member's record, and a counted B+tree of the same records, which
// ranks them. A set that has grown large stays so.
//
// No score may be NaN, and no member passed in may alias the set that changes.
package zset

import (
	"iter"
	"math"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// View reads a sorted set, until its next change. As a members.View it
// walks a large set in no particular order.
type View struct {
	members.View
	large *large
}

// Span is the ranks in [From, To).
type Span struct{ From, To int }

// Len returns the number of ranks, which is zero if To is before From.
func (s Span) Len() int { return max(s.To-s.From, 0) }

// Take returns at most count ranks, after skipping offset of them. With reverse
// it counts from the end. Neither number may be negative.
func (s Span) Take(offset, count int, reverse bool) Span {
	offset = min(offset, s.Len())
	count = min(count, s.Len()-offset)
	if reverse {
		return Span{s.To - offset - count, s.To - offset}
	}
	return Span{s.From + offset, s.From + offset + count}
}

// Of returns the view of a cell that holds a sorted set or nothing.
func Of(c value.Cell) View {
	if z, ok := c.Object().(*large); ok {
		return z.view()
	}
	return View{View: members.View{Run: c.Bytes(), Random: c.Heap().Random}}
}

// Encoding returns the name that OBJECT ENCODING gives.
func Encoding(c value.Cell) string {
	if c.Object() != nil {
		return "skiplist"
	}
	return "listpack"
}

// FullSpan returns all the ranks.
func (v View) FullSpan() Span { return Span{0, v.Len()} }

// Score returns a member's score, if it has one.
func (v View) Score(member []byte) (score float64, ok bool) {
	if z := v.large; z != nil {
		if ref := z.Find(member).Ref; ref != 0 {
			return scoreAt(z.tree.arena, ref, member), true
		}
	} else if offset := v.Run.Find(member); offset != 0 {
		_, score, _ = v.Run.Scored(offset)
		return score, true
	}
	return 0, false
}

// Rank returns how many members are before one, and its score, if it has one.
func (v View) Rank(member []byte) (rank int, score float64, ok bool) {
	if v.large != nil {
		return v.large.rank(member)
	}
	for item := range v.Run.All {
		if string(item.Member) == string(member) {
			return rank, item.Score, true
		}
		rank++
	}
	return 0, 0, false
}

// Walk yields the members of a span within the set, in order or in reverse,
// until yield returns false. The set must not change meanwhile.
func (v View) Walk(s Span, reverse bool, yield func(value.Item) bool) {
	switch z := v.large; {
	case s.Len() == 0:
	case z != nil:
		z.tree.walk(s.From, s.To, reverse, func(ref arena.Ref) bool {
			member := table.Key(z.tree.arena, ref)
			return yield(value.Item{Member: member, Score: scoreAt(z.tree.arena, ref, member)})
		})
	default:
		walkRun(v.Run, s, reverse, yield)
	}
}

// Items is a forward Walk as a sequence.
func (v View) Items(s Span) iter.Seq[value.Item] {
	return func(yield func(value.Item) bool) { v.Walk(s, false, yield) }
}

// Options are the conditions of an Add.
type Options struct {
	OnlyNew, OnlyExisting bool
	OnlyGreater, OnlyLess bool // of an existing member's score
	Increment             bool
	// Batch is how many members are being added together. If that exceeds the
	// packed limit, the first converts the set to the large encoding.
	Batch int
}

// Outcome is what an Add did.
type Outcome uint8

// The outcomes. Only the last two are changes.
const (
	Refused    Outcome = iota // by a condition
	NotANumber                // the increment would have made the score NaN
	Unchanged
	Updated
	Added
)

// computeScore returns the score that a member should get, given its old one.
func (o Options) computeScore(score, old float64, exists bool) (float64, Outcome) {
	switch {
	case exists && o.OnlyNew, !exists && o.OnlyExisting:
		return 0, Refused
	case !exists:
		return score, Added
	case o.Increment:
		score += old
	}
	switch {
	case math.IsNaN(score):
		return 0, NotANumber
	case o.OnlyGreater && score <= old, o.OnlyLess && score >= old:
		return 0, Refused
	case score == old:
		return score, Unchanged
	}
	return score, Updated
}

// Add sets a member's score, if the options allow, and returns the
// score. Members that arrive in order, or in reverse, load fastest.
func Add(c value.Cell, member []byte, score float64, o Options) (float64, Outcome) {
	z, ok := c.Object().(*large)
	if !ok {
		return addPacked(c, member, score, o)
	}
	position, old := z.Find(member), 0.0
	if position.Ref != 0 {
		old = scoreAt(z.tree.arena, position.Ref, member)
	}
	score, outcome := o.computeScore(score, old, position.Ref != 0)
	if outcome >= Updated {
		c.Edit()
		z.put(position, member, score)
	}
	return score, outcome
}

// Remove deletes a member, and reports whether it existed.
func Remove(c value.Cell, member []byte) bool {
	z, ok := c.Object().(*large)
	if !ok {
		return members.Remove(c, member)
	}
	position := z.Find(member)
	switch {
	case position.Ref == 0:
		return false
	case z.Len() == 1:
		c.Clear()
	default:
		c.Edit()
		z.tree.remove(keyOf(z.tree.arena, position.Ref), position.Ref)
		z.Delete(position)
	}
	return true
}

// RemoveSpan deletes the members of a span within the set.
func RemoveSpan(c value.Cell, s Span) {
	switch v := Of(c); {
	case s.Len() == 0:
	case s.Len() == v.Len():
		c.Clear()
	case v.large != nil:
		c.Edit()
		v.large.removeSpan(s)
	default:
		from := skip(v.Run, members.First, s.From)
		members.Delete(c, from, skip(v.Run, from, s.Len()), s.Len())
	}
}
