package generic

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value/members"
)

// buildEntry returns an element's entry, and false if it needs a number and has none.
func (s *sorter) buildEntry(element []byte, position int) (e sortEntry, ok bool) {
	e = s.appendData(element)
	weight, found := element, true
	if s.by != nil {
		if weight, found = s.lookupPattern(s.by, element, engine.Reading); found && s.alpha {
			e.end = s.appendData(weight).middle
		}
	}
	switch {
	case s.alpha:
		e.score = float64(position)
	case found:
		e.score, ok = resp.ParseFloat(weight)
		return e, ok
	}
	return e, true
}

func (s *sorter) compare(a, b sortEntry) (order int) {
	switch {
	case !s.alpha && a.score < b.score:
		order = -1
	case !s.alpha && a.score > b.score:
		order = 1
	case !s.alpha || s.by == nil:
		order = bytes.Compare(s.element(a), s.element(b))
	case a.end < 0 || b.end < 0:
		order = cmp.Compare(a.end, b.end)
	default:
		order = bytes.Compare(s.data[a.middle:a.end], s.data[b.middle:b.end])
	}
	switch {
	case order == 0:
		return cmp.Compare(a.score, b.score)
	case s.desc:
		return -order
	}
	return order
}

// text returns what ALPHA orders an entry by.
func (s *sorter) text(e sortEntry) []byte {
	if s.by == nil {
		return s.element(e)
	}
	return s.data[e.middle:max(e.end, e.middle)]
}

// commonPrefixLength returns how many bytes the texts of all the entries begin with.
func (s *sorter) commonPrefixLength(entries []sortEntry) int {
	shared := s.text(entries[0])
	for _, e := range entries[1:] {
		if text, n := s.text(e), 0; !bytes.HasPrefix(text, shared) {
			for n < len(text) && text[n] == shared[n] {
				n++
			}
			shared = shared[:n]
		}
	}
	return len(shared)
}

func (s *sorter) sort(entries []sortEntry) {
	skipped, order := 0, s.order[:0]
	if s.alpha && len(entries) > 0 {
		skipped = s.commonPrefixLength(entries)
	}
	for _, e := range entries {
		key := members.SortKeyOf(e.score)
		if s.alpha {
			var start [8]byte
			copy(start[:], s.text(e)[skipped:])
			key = binary.BigEndian.Uint64(start[:])
		}
		if s.desc {
			key = ^key
		}
		order = append(order, key)
	}
	members.SortIndexes(order, func(i, j uint64) int { return s.compare(entries[i], entries[j]) })
	// Each cycle of the permutation is followed once, and marked as it goes.
	for start := range order {
		first, index := entries[start], start
		for from := int(order[index]); from != start; from = int(order[index]) {
			entries[index], order[index], index = entries[from], uint64(index), from
		}
		entries[index], order[index] = first, uint64(index)
	}
	s.order = order
}
