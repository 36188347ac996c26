package members

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"math/bits"
	"slices"
)

// List is distinct members with scores, on the Go heap, for the length of one
// command. It copies their bytes. It is filled either by AddIfAbsent or by Append.
type List struct {
	entries []listEntry
	bytes   []byte
	// Until Sort, a slot is zero, or the high half of a hash above an entry's number
	// from one. Afterwards the slots give the entries in order.
	slots    []uint64
	expected int // members
}

type listEntry struct {
	end   int // of its member, which starts where the one before ends
	score float64
}

var listSeed = maphash.MakeSeed()

func (l *List) reset(count int) {
	const typicalLength = 16
	l.entries, l.bytes = slices.Grow(l.entries[:0], count), slices.Grow(l.bytes[:0], count*typicalLength)
	l.slots, l.expected = l.slots[:0], count
}

func (l *List) memory() int { return 16*cap(l.entries) + cap(l.bytes) + 8*cap(l.slots) }

// Len returns the number of members.
func (l *List) Len() int { return len(l.entries) }

func (l *List) member(i int) []byte {
	if i == 0 {
		return l.bytes[:l.entries[0].end]
	}
	return l.bytes[l.entries[i-1].end:l.entries[i].end]
}

func (l *List) each(visit Visit) bool {
	for i := range l.entries {
		if !visit(l.member(i), l.entries[i].score) {
			return false
		}
	}
	return true
}

// Append adds a member that the list lacks.
func (l *List) Append(member []byte, score float64) {
	// Doubling copies a long list less often than append would.
	if cap(l.bytes)-len(l.bytes) < len(member) {
		l.bytes = slices.Grow(l.bytes, len(l.bytes)+len(member))
	}
	if len(l.entries) == cap(l.entries) {
		l.entries = slices.Grow(l.entries, len(l.entries)+1)
	}
	l.bytes = append(l.bytes, member...)
	l.entries = append(l.entries, listEntry{len(l.bytes), score})
}

// AddIfAbsent adds a member unless the list has it. If it has, AddIfAbsent returns its score, to
// be changed.
func (l *List) AddIfAbsent(member []byte, score float64) (existing *float64) {
	if 3*len(l.entries) >= 2*len(l.slots) {
		l.growSlots()
	}
	slot, tag := l.find(member)
	if *slot != 0 {
		return &l.entries[uint32(*slot)-1].score
	}
	l.Append(member, score)
	*slot = tag | uint64(len(l.entries))
	return nil
}

// find returns the member's slot, or the empty one that it would take.
func (l *List) find(member []byte) (slot *uint64, tag uint64) {
	tag = maphash.Bytes(listSeed, member) >> 32 << 32
	for i := tag >> 32; ; i++ {
		slot = &l.slots[i&uint64(len(l.slots)-1)]
		if *slot == 0 || *slot>>32 == tag>>32 && string(l.member(int(uint32(*slot)-1))) == string(member) {
			return slot, tag
		}
	}
}

func (l *List) growSlots() {
	old := l.slots
	if len(old) == 0 {
		size := 2 << bits.Len(uint(l.expected*3/4))
		l.slots = slices.Grow(old, size)[:size]
		clear(l.slots)
		return
	}
	l.slots = make([]uint64, 2*len(old))
	for _, slot := range old {
		for i := slot >> 32; slot != 0; i++ {
			if free := &l.slots[i&uint64(len(l.slots)-1)]; *free == 0 {
				*free, slot = slot, 0
			}
		}
	}
}

func (l *List) score(member []byte) (score float64, ok bool) {
	if len(l.entries) > 0 {
		if slot, _ := l.find(member); *slot != 0 {
			return l.entries[uint32(*slot)-1].score, true
		}
	}
	return 0, false
}

// Sort orders the list by score and then by member, for Ranked, and ends all other use.
func (l *List) Sort() {
	l.slots = l.slots[:0]
	for _, e := range l.entries {
		l.slots = append(l.slots, SortKeyOf(e.score))
	}
	SortIndexes(l.slots, func(i, j uint64) int {
		if x, y := l.entries[i].score, l.entries[j].score; x != y {
			return cmp.Compare(x, y)
		}
		return bytes.Compare(l.member(int(i)), l.member(int(j)))
	})
}

// Ranked returns the member at a rank of a sorted list.
func (l *List) Ranked(rank int) (member []byte, score float64) {
	i := int(l.slots[rank])
	return l.member(i), l.entries[i].score
}
