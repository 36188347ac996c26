package zset

import (
	"math"

	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// Aggregate is the function that combines a member's scores from several inputs.
type Aggregate uint8

// The aggregates. Count is Sum with every score taken as 1.
const (
	Sum Aggregate = iota
	Min
	Max
	Count
)

func (g Aggregate) applyWeight(score, weight float64) float64 {
	if g == Count {
		return weight
	}
	// The conversion rounds, so that no processor fuses this with a later sum.
	return float64(score * weight)
}

func (g Aggregate) merge(total, score float64) float64 {
	switch {
	case g == Sum, g == Count:
		return zeroIfNaN(total + score)
	case g == Min && score < total, g == Max && score > total:
		return score
	}
	return total
}

func zeroIfNaN(score float64) float64 {
	if math.IsNaN(score) {
		return 0
	}
	return score
}

// Union returns the members of any operand, sorted. Like Intersect it reorders the
// operands by size, which fixes the order of each sum, and so its rounding.
func Union(a *members.Algebra, g Aggregate) *members.List {
	a.SortBySize()
	l := a.List(members.UnionSize(a.Operands))
	for i := range a.Operands {
		o := &a.Operands[i]
		o.Each(func(member []byte, score float64) bool {
			score = zeroIfNaN(g.applyWeight(score, o.Weight))
			if total := l.AddIfAbsent(member, score); total != nil {
				*total = g.merge(*total, score)
			}
			return true
		})
	}
	l.Sort()
	return l
}

// Intersect returns the members of every operand, sorted.
func Intersect(a *members.Algebra, g Aggregate) *members.List {
	l := a.List(0)
	a.Intersection(func(member []byte, scores []float64) bool {
		total := zeroIfNaN(g.applyWeight(scores[0], a.Operands[0].Weight))
		for i := 1; i < len(scores); i++ {
			total = g.merge(total, g.applyWeight(scores[i], a.Operands[i].Weight))
		}
		l.Append(member, total)
		return true
	})
	l.Sort()
	return l
}

// Subtract returns the members that only the first operand has, sorted.
func Subtract(a *members.Algebra, _ Aggregate) *members.List {
	l := a.List(0)
	a.Difference(func(member []byte, score float64) bool { l.Append(member, score); return true })
	l.Sort()
	return l
}

// Store puts the members of a sorted list in an empty cell.
func Store(c value.Cell, l *members.List) {
	items := func(yield func(value.Item) bool) {
		for rank := range l.Len() {
			if member, score := l.Ranked(rank); !yield(value.Item{Member: member, Score: score}) {
				return
			}
		}
	}
	if l.Len() > 0 && !pack(c, l.Len(), items) {
		c.SetObject(buildLarge(c.Heap(), l.Len(), items))
	}
}

// Copy puts the members of a span of v in an empty cell.
//
// Redis adds them one by one to a set that starts packed, unless it knows in advance
// (isCounted) that there are too many. So the members before the one that exceeds the packed
// limits lose the sign of a zero score.
func Copy(c value.Cell, v View, s Span, reverse, isCounted bool) {
	if s.Len() == 0 || pack(c, s.Len(), v.Items(s)) {
		return
	}
	h, added := c.Heap(), 0
	z := buildLarge(h, s.Len(), v.Items(s))
	c.SetObject(z)
	if isCounted && !isPackable(h, s.Len(), 0, 0) {
		return
	}
	v.Walk(s, reverse, func(item value.Item) bool {
		added++
		packed := isPackable(h, added, len(item.Member), 0)
		if packed && isNegativeZero(item.Score) {
			z.put(z.Find(item.Member), item.Member, 0)
		}
		return packed
	})
}
