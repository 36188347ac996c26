package zset

// A leaf's entry is one word: a record's Ref below a 24-bit hint. The hint is
// the entry's key on a scale that the leaf fits to its own narrow range, so
// that it distinguishes even timestamps a microsecond apart. Where all scores are
// equal the scale is over the members instead, from the first byte in which
// they differ. Records are read only to order keys with the same hint.
//
// Invariants:
//   - Entries are in key order, and each has the hint that the scale gives it.
//   - A scale never reverses two keys, so hints never decrease.
//   - In a lexical leaf all keys share their score and their first skip bytes.

import (
	"encoding/binary"
	"math/bits"
	"sort"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

const (
	leafSize    = 512
	leafEntries = 62 // as many as sortedWords has

	hintBits = 64 - arena.RefBits
	maxHint  = 1<<hintBits - 1
	// A fresh scale spreads the keys over at most an eighth of the hints, which
	// leaves hints for later keys on both sides.
	fittedBits = hintBits - 3
	// A scale is refitted once the keys span fewer hints than this.
	coarseSpan = 1 << 13
)

type scale struct {
	base    uint64
	skip    uint32
	shift   uint8
	lexical bool
	n       uint8 // the leaf's length, here to fill the padding
}

type leaf struct {
	scale
	entries sortedWords
}

func refIn(entry uint64) arena.Ref { return arena.Ref(entry & (1<<arena.RefBits - 1)) }

func hintIn(entry uint64) uint64 { return entry >> arena.RefBits }

func entryOf(hint uint64, ref arena.Ref) uint64 { return hint<<arena.RefBits | uint64(ref) }

func (l *leaf) live() []uint64 { return l.entries[:l.n] }

func (l *leaf) key(a *arena.Arena, i int) key { return keyOf(a, refIn(l.entries[i])) }

// word returns the part of k that the scale measures.
func (l *leaf) word(k key) uint64 {
	if !l.lexical {
		return k.order
	}
	var word [8]byte
	copy(word[:], k.member[min(int(l.skip), len(k.member)):])
	return binary.BigEndian.Uint64(word[:])
}

// hint returns k's hint, or the nearest one and false if k is off the scale.
func (l *leaf) hint(k key) (hint uint64, ok bool) {
	word := l.word(k)
	if word < l.base {
		return 0, false
	}
	hint = (word - l.base) >> (l.shift & 63)
	return min(hint, maxHint), hint <= maxHint
}

// sharesPrefix reports whether k shares what all keys of a lexical leaf share.
func (l *leaf) sharesPrefix(a *arena.Arena, k key) bool {
	if !l.lexical {
		return true
	}
	first := l.key(a, 0)
	return k.order == first.order && commonPrefixLength(k.member, first.member) >= int(l.skip)
}

// fit chooses the scale for the present keys, and gives each its hint.
func (l *leaf) fit(a *arena.Arena) {
	prefetchRecords(a, l.live())
	first, last := l.key(a, 0), l.key(a, int(l.n)-1)
	l.lexical, l.skip = l.n > 1 && first.order == last.order, 0
	if l.lexical {
		l.skip = uint32(commonPrefixLength(first.member, last.member))
	}
	low := l.word(first)
	shift := max(bits.Len64(l.word(last)-low)-fittedBits, 0)
	if shift >= 64-hintBits {
		l.base, l.shift = 0, 64-hintBits
	} else {
		l.base, l.shift = low-min(low, 3<<fittedBits<<shift), uint8(shift)
	}
	for i, entry := range l.live() {
		hint, _ := l.hint(l.key(a, i))
		l.entries[i] = entryOf(hint, refIn(entry))
	}
}

// isCoarse reports whether a new scale would distinguish the keys much better.
func (l *leaf) isCoarse() bool {
	span := hintIn(l.entries[l.n-1]) - hintIn(l.entries[0])
	return span == 0 || span < coarseSpan && l.shift > 0
}

func prefetchRecords(a *arena.Arena, entries []uint64) {
	for _, entry := range entries {
		a.Prefetch(refIn(entry), 0)
	}
}

// findTies returns the span of the entries that have the given hint.
func (l *leaf) findTies(hint uint64) (from, to int) {
	live := l.live()
	from = countBelow(&l.entries, entryOf(hint, 0))
	for to = from; to < len(live) && hintIn(live[to]) == hint; {
		to++
	}
	return from, to
}

// search returns how many of the leaf's keys are before k.
func (l *leaf) search(a *arena.Arena, k key) int {
	if !l.sharesPrefix(a, k) {
		if k.compare(l.key(a, 0)) < 0 {
			return 0
		}
		return int(l.n)
	}
	hint, _ := l.hint(k)
	from, to := l.findTies(hint)
	if from == to {
		return from
	}
	return from + sort.Search(to-from, func(i int) bool { return l.key(a, from+i).compare(k) >= 0 })
}

// locate returns the index of a record that the leaf holds. It reads no record.
func (l *leaf) locate(k key, ref arena.Ref) int {
	hint, _ := l.hint(k)
	i := countBelow(&l.entries, entryOf(hint, 0))
	for refIn(l.entries[i]) != ref {
		i++
	}
	return i
}

// insert adds a record, whose key is k, to a leaf that is not full.
func (l *leaf) insert(a *arena.Arena, k key, ref arena.Ref) {
	i := l.search(a, k)
	hint, ok := l.hint(k)
	ok = ok && (0 < i && i < int(l.n) || l.sharesPrefix(a, k))
	copy(l.entries[i+1:], l.entries[i:l.n])
	l.entries[i] = entryOf(hint, ref)
	l.n++
	if !ok || l.isCoarse() {
		l.fit(a)
	}
}

// removeRange removes the entries in [from, to).
func (l *leaf) removeRange(from, to int) {
	copy(l.entries[from:], l.entries[to:l.n])
	markUnused(l.entries[int(l.n)-(to-from) : l.n])
	l.n -= uint8(to - from)
	if l.n == 0 {
		l.scale = scale{}
	}
}

// moveFrom moves the entries in [from, to) of a neighbour to index at, which is one
// of the leaf's ends.
func (l *leaf) moveFrom(a *arena.Arena, index int, source *leaf, from, to int) {
	moved := l.entries[index : index+to-from]
	copy(l.entries[index+len(moved):], l.entries[index:l.n])
	copy(moved, source.entries[from:to])
	switch {
	case l.n == 0:
		l.scale, l.n = source.scale, uint8(len(moved))
	case !l.lexical && !source.lexical && l.base == source.base && l.shift == source.shift:
		l.n += uint8(len(moved))
	default:
		l.n += uint8(len(moved))
		l.recomputeHints(a, moved)
	}
	source.removeRange(from, to)
}

// recomputeHints updates entries that came from a leaf with another scale.
func (l *leaf) recomputeHints(a *arena.Arena, moved []uint64) {
	prefetchRecords(a, moved)
	if !l.sharesPrefix(a, l.key(a, int(l.n)-1)) {
		l.fit(a)
		return
	}
	for i, entry := range moved {
		hint, ok := l.hint(keyOf(a, refIn(entry)))
		if !ok {
			l.fit(a)
			return
		}
		moved[i] = entryOf(hint, refIn(entry))
	}
}

// moveBoundary moves entries between neighbours until the left one has n.
func moveBoundary(a *arena.Arena, left, right *leaf, n int) {
	switch leftCount := int(left.n); {
	case leftCount > n:
		right.moveFrom(a, 0, left, n, leftCount)
	case leftCount < n:
		left.moveFrom(a, leftCount, right, 0, n-leftCount)
	}
}
