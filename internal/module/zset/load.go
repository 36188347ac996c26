package zset

import (
	"math"

	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// Reserve converts an empty set to the large encoding if count members exceed the packed
// limit. The caller must then add at least one.
func Reserve(c value.Cell, count int) {
	if !isPackable(c.Heap(), count, 0, 0) {
		c.SetObject(newLarge(c.Heap()))
	}
}

// Load adds a saved member, and reports false if it already exists. A score
// of -0 was saved from a large set, and makes this one large, so that it stays -0.
func Load(c value.Cell, member []byte, score float64) bool {
	o := Options{OnlyNew: true}
	if isNegativeZero(score) {
		o.Batch = math.MaxInt
	}
	_, outcome := Add(c, member, score, o)
	return outcome == Added
}

func isNegativeZero(score float64) bool { return score == 0 && math.Signbit(score) }

// AddHighest adds a new member, with a score above all others.
// In a packed set that takes no search.
func AddHighest(c value.Cell, member []byte, score float64) {
	r, item := members.Run(c.Bytes()), packedItem(member, score)
	if c.Object() == nil && !isNegativeZero(score) && isPackable(c.Heap(), r.Len()+1, len(member), len(r)+members.Ranked.Size(&item)) {
		members.Insert(c, members.Ranked, r.End(), item)
	} else {
		Load(c, member, score)
	}
}
