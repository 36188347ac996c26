package zset

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value/members"
)

// key is the sort key of a member.
type key struct {
	order  uint64 // the score, as members.SortKeyOf maps it
	member []byte
}

func (k key) compare(other key) int {
	if k.order != other.order {
		return cmp.Compare(k.order, other.order)
	}
	return bytes.Compare(k.member, other.member)
}

// An entry of the layout members.Scored ends with the bits of its score.
const scoreSize = 8

// scoreAt returns the score in member's record.
func scoreAt(a *arena.Arena, ref arena.Ref, member []byte) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(a.At(ref, table.KeySize(member), scoreSize)))
}

func keyOf(a *arena.Arena, ref arena.Ref) key {
	member := table.Key(a, ref)
	return key{members.SortKeyOf(scoreAt(a, ref, member)), member}
}

func commonPrefixLength(a, b []byte) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// sortedWords is a node's sorted words, padded with unusedWord.
type sortedWords = [62]uint64

const unusedWord = math.MaxUint64

func markUnused(words []uint64) {
	for i := range words {
		words[i] = unusedWord
	}
}

// countBelow returns how many words are less than x. It takes two rounds of seven
// comparisons with no branch, so that their loads overlap: a binary search would
// wait for each of six in turn.
func countBelow(w *sortedWords, x uint64) int {
	less := func(word uint64) int {
		_, borrow := bits.Sub64(word, x, 0)
		return int(borrow)
	}
	at := min(8*(less(w[7])+less(w[15])+less(w[23])+less(w[31])+less(w[39])+less(w[47])+less(w[55])), len(w)-7)
	g := (*[7]uint64)(w[at:])
	return at + less(g[0]) + less(g[1]) + less(g[2]) + less(g[3]) + less(g[4]) + less(g[5]) + less(g[6])
}
