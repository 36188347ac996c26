package slot

import (
	"fmt"
	"iter"
	"math/bits"
	"strconv"
	"strings"
)

// Set is a set of slots. It is a value of 2 KB, comparable with ==, and its zero
// is empty. Its text, also in JSON, is like "0-99,200,300-399".
type Set struct{ words [Count / 64]uint64 }

// Range is the slots from First to Last, both included.
type Range struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// Len returns the number of slots.
func (r Range) Len() int { return r.Last - r.First + 1 }

// String returns "5" or "5-9", as in CLUSTER NODES.
func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(r.First)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// Span returns the set of the slots from first to last.
func Span(first, last int) (s Set) {
	s.AddRange(first, last)
	return s
}

// SetOf returns the slots of some ranges, which are valid.
func SetOf(ranges []Range) (s Set) {
	for _, r := range ranges {
		s.AddRange(r.First, r.Last)
	}
	return s
}

// Every returns the set of all slots.
func Every() Set { return Span(0, Count-1) }

// Has reports whether the set holds slot n.
func (s *Set) Has(n int) bool { return s.words[uint(n)/64]>>(uint(n)%64)&1 != 0 }

// Add adds slot n.
func (s *Set) Add(n int) { s.words[n/64] |= 1 << (n % 64) }

// Remove removes slot n.
func (s *Set) Remove(n int) { s.words[n/64] &^= 1 << (n % 64) }

// AddRange adds the slots from first to last.
func (s *Set) AddRange(first, last int) {
	for n := first; n <= last; n++ {
		s.Add(n)
	}
}

// Len returns the number of slots.
func (s Set) Len() (n int) {
	for _, word := range &s.words {
		n += bits.OnesCount64(word)
	}
	return n
}

// Empty reports whether there are none.
func (s Set) Empty() bool { return s == Set{} }

// Union returns the slots that are in either set.
func (s Set) Union(other Set) Set {
	for i, word := range &other.words {
		s.words[i] |= word
	}
	return s
}

// Minus returns the slots that are not in other.
func (s Set) Minus(other Set) Set {
	for i, word := range &other.words {
		s.words[i] &^= word
	}
	return s
}

// Intersect returns the slots that are in both sets.
func (s Set) Intersect(other Set) Set { return s.Minus(s.Minus(other)) }

// All yields the slots in order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range &s.words {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// Ranges returns the runs of consecutive slots, in order.
func (s Set) Ranges() (ranges []Range) {
	for n := range s.All() {
		if last := len(ranges) - 1; last >= 0 && ranges[last].Last == n-1 {
			ranges[last].Last = n
		} else {
			ranges = append(ranges, Range{n, n})
		}
	}
	return ranges
}

// String returns the ranges with commas between them, or "" for an empty set.
func (s Set) String() string {
	var texts []string
	for _, r := range s.Ranges() {
		texts = append(texts, r.String())
	}
	return strings.Join(texts, ",")
}

// Parse reads what String writes. The ranges may come in any order, but must not
// overlap.
func Parse(text string) (s Set, err error) {
	if text == "" {
		return s, nil
	}
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, Bits)
		last, err2 := strconv.ParseUint(to, 10, Bits)
		if err1 != nil || err2 != nil || first > last {
			return Set{}, fmt.Errorf("%.40q is not a slot or a range of slots from 0 to %d", item, Count-1)
		}
		for n := int(first); n <= int(last); n++ {
			if s.Has(n) {
				return Set{}, fmt.Errorf("slot %d is listed twice", n)
			}
			s.Add(n)
		}
	}
	return s, nil
}

// MarshalText implements encoding.TextMarshaler.
func (s Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Set) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}
