package zset

import (
	"bytes"
	"sort"

	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// ScoreBound is one end of a range of scores.
type ScoreBound struct {
	Score     float64
	Exclusive bool
}

// LexBound is one end of a range of members.
type LexBound struct {
	Member    []byte
	Exclusive bool
	// Infinite is negative for a bound before every member, and positive for
	// one after them.
	Infinite int
}

// ByScore returns the ranks of the scores between two bounds.
func (v View) ByScore(low, high ScoreBound) Span {
	return Span{v.countScoresBefore(low.Score, low.Exclusive), v.countScoresBefore(high.Score, !high.Exclusive)}
}

func (v View) countScoresBefore(score float64, orEqual bool) int {
	k := key{order: members.SortKeyOf(score)}
	if orEqual {
		k.order++
	}
	if v.large != nil {
		return v.large.tree.countBefore(k)
	}
	_, rank := seek(v.Run, k)
	return rank
}

// isAfter reports whether the bound is after member, or with orEqual, at it.
func (b LexBound) isAfter(member []byte, orEqual bool) bool {
	if b.Infinite != 0 {
		return b.Infinite > 0
	}
	order := bytes.Compare(b.Member, member)
	return order > 0 || order == 0 && orEqual
}

// ByLex returns the ranks of the members between two bounds. If the scores are
// not all equal the members are not in order, and it returns some span.
func (v View) ByLex(low, high LexBound) Span {
	return Span{v.countMembersBefore(low, low.Exclusive), v.countMembersBefore(high, !high.Exclusive)}
}

func (v View) countMembersBefore(b LexBound, orEqual bool) int {
	switch {
	case b.Infinite < 0:
		return 0
	case b.Infinite > 0:
		return v.Len()
	case v.large != nil:
		return v.large.countMembersBefore(b, orEqual)
	}
	rank := 0
	for offset := members.First; offset < len(v.Run); rank++ {
		var item value.Item
		item, offset = v.Run.At(offset)
		if !b.isAfter(item.Member, orEqual) {
			break
		}
	}
	return rank
}

func (z *large) countMembersBefore(b LexBound, orEqual bool) int {
	keyAt := func(rank int) key { return keyOf(z.tree.arena, z.tree.at(rank)) }
	order := keyAt(0).order
	if keyAt(z.Len()-1).order != order {
		// Scores that rise with the members still give the right answer.
		return sort.Search(z.Len(), func(rank int) bool { return !b.isAfter(keyAt(rank).member, orEqual) })
	}
	rank := z.tree.countBefore(key{order, b.Member})
	if orEqual && rank < z.Len() && bytes.Equal(keyAt(rank).member, b.Member) {
		rank++
	}
	return rank
}
