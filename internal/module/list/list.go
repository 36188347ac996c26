// Package list is the list type. A small list is packed in its cell, as a 2-byte
// count and a run of elements. A large one is a sequence of bounded chunks, with
// constant-time pushes and pops at both ends and a binary search to any index.
//
// A list is packed while it fits list-max-listpack-size, and is packed again once
// it has shrunk to half of that. Indexes count from zero and must be in range.
// Texts that are passed in must not alias the list.
package list

import (
	"encoding/binary"
	"math"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/value"
)

// End is an end of a list.
type End uint8

// The ends. Index zero is at the left.
const (
	Left End = iota
	Right
)

const (
	countSize = 2
	// The largest packed list, of the shortest elements, still has a 2-byte count.
	maxPackedSize = 64 << 10
)

// isPackable reports whether a list of n elements in size bytes may be packed.
func isPackable(h *value.Heap, n, size int) bool {
	const header = 7 // counted by Redis, whose setting this is
	setting := h.Config.ListMaxListpackSize
	if setting >= 0 {
		return n <= max(setting, 1) && size+header <= 8<<10
	}
	return size+header <= maxPackedSize>>max(5+setting, 0)
}

// List is a view of a cell's list, valid until the list changes.
type List struct {
	packed []byte
	large  *chunked
}

// Of returns the list in a cell, which may be empty.
func Of(c value.Cell) List {
	if o := c.Object(); o != nil {
		return List{large: o.(*chunked)}
	}
	return List{packed: c.Bytes()}
}

// Len returns the number of elements.
func (l List) Len() int {
	switch {
	case l.large != nil:
		return l.large.count
	case len(l.packed) == 0:
		return 0
	}
	return int(binary.LittleEndian.Uint16(l.packed))
}

// Encoding returns Redis's name for the list's encoding.
func (l List) Encoding() string {
	if l.large != nil {
		return "quicklist"
	}
	return "listpack"
}

func (l List) run() run { return l.packed[min(countSize, len(l.packed)):] }

// Edge returns the element at one end of a list that is not empty.
func (l List) Edge(end End) Element {
	if l.large != nil {
		return l.large.run(l.large.edge(end)).edge(end)
	}
	return l.run().edge(end)
}

// PinEdge returns the text at one end, which is about to be dropped, with a pin on it; or nil
// if it is too short to pin. A long element has its own chunk, which is never written again.
func (l List) PinEdge(end End) ([]byte, *arena.Pin) {
	if l.large == nil || l.large.edge(end).size() < arena.MinPinSize {
		return nil, nil
	}
	return l.Edge(end).decode(nil), l.large.arena.Pin(l.large.edge(end).ref)
}

// Walk yields the elements in order from one end, after skipping skip of them.
func (l List) Walk(from End, skip int, yield func(Element) bool) {
	n := l.Len()
	switch {
	case skip >= n:
	case l.large != nil:
		l.large.walk(from, skip, yield)
	case from == Left:
		l.run()[l.run().seek(skip, n):].walk(Left, yield)
	default:
		l.run()[:l.run().seek(n-skip, n)].walk(Right, yield)
	}
}

// All yields every element's text, from the left.
func (l List) All(yield func(value.Item) bool) {
	var d Digits
	l.Walk(Left, 0, func(e Element) bool { return yield(value.Item{Member: e.Text(&d)}) })
}

// Push adds an element at one end, and returns the new length.
func Push(c value.Cell, end End, text []byte) int {
	var p encodedText
	p.set(text)
	l := Of(c)
	if l.large == nil {
		n, size := l.Len()+1, len(l.run())
		if isPackable(c.Heap(), n, size+p.size) {
			p.put(splicePacked(c, l, size*int(end), 0, p.size, n))
			return n
		}
		l.large = unpack(c, l)
	}
	c.Edit()
	l.large.push(end, &p)
	return l.large.count
}

// Insert adds an element before the one at index, which may be the length.
func Insert(c value.Cell, index int, text []byte) {
	switch index {
	case 0:
		Push(c, Left, text)
	case Of(c).Len():
		Push(c, Right, text)
	default:
		replace(c, index, 0, text)
	}
}

// Set replaces the element at index.
func Set(c value.Cell, index int, text []byte) {
	replace(c, index, 1, text)
	repack(c, Of(c).large)
}

// replace inserts text at index, after removing remove elements there: 0 or 1.
func replace(c value.Cell, index, remove int, text []byte) {
	var p encodedText
	p.set(text)
	l := Of(c)
	if l.large == nil {
		r, n := l.run(), l.Len()
		offset := r.seek(index, n)
		old := (r.nextOffset(offset) - offset) * remove
		n += 1 - remove
		if isPackable(c.Heap(), n, len(r)-old+p.size) {
			p.put(splicePacked(c, l, offset, old, p.size, n))
			return
		}
		l.large = unpack(c, l)
	}
	c.Edit()
	l.large.replace(index, remove, &p)
}

// Drop removes up to n elements from one end.
func Drop(c value.Cell, end End, n int) {
	l := Of(c)
	switch count := l.Len(); {
	case n <= 0:
	case n >= count:
		c.Clear()
	case l.large != nil:
		c.Edit()
		rest := l.large.drop(end, n)
		if rest != l.large {
			c.SetObject(rest)
		}
		repack(c, rest)
	case end == Left:
		splicePacked(c, l, 0, l.run().seek(n, count), 0, count-n)
	default:
		offset := l.run().seek(count-n, count)
		splicePacked(c, l, offset, len(l.run())-offset, 0, count-n)
	}
}

// Remove removes up to limit elements that equal e, from one end, and returns
// their number. The limit is positive.
func Remove(c value.Cell, e Element, from End, limit int) int {
	l := Of(c)
	count, n := l.Len(), 0
	if l.large != nil {
		n = l.large.remove(c, e, from, limit)
	} else if found, lo, hi := l.run().findMatches(e, from, limit); found > 0 {
		c.Edit()
		n = found
		splicePacked(c, l, lo+l.run()[lo:hi].compact(e), n*len(e), 0, count-n)
	}
	if n == count {
		c.Clear()
	} else if n > 0 {
		repack(c, l.large)
	}
	return n
}

// splicePacked changes the run of a packed list, which is then n elements long,
// and returns the run from offset on.
func splicePacked(c value.Cell, l List, offset, remove, insert, n int) []byte {
	var b []byte
	if len(l.packed) == 0 {
		b = c.Splice(0, 0, countSize+insert)
	} else {
		b = c.Splice(countSize+offset, remove, insert)
	}
	binary.LittleEndian.PutUint16(b, uint16(n))
	return b[countSize+offset:]
}

// unpack converts a packed or empty list to the chunked encoding.
func unpack(c value.Cell, l List) *chunked {
	large := newChunked(c.Heap().Arena)
	var d Digits
	l.Walk(Left, 0, func(e Element) bool {
		var p encodedText
		p.set(e.Text(&d))
		large.push(Right, &p)
		return true
	})
	c.SetObject(large)
	return large
}

// repack packs a large list, if there is one and it has become small.
func repack(c value.Cell, large *chunked) {
	if large == nil || large.size > maxPackedSize/2 || !isPackable(c.Heap(), 2*large.count, 2*large.size) {
		return
	}
	// SetObject frees the old object, so the chunks are detached from it first.
	old := large.detach()
	c.SetObject(nil)
	b := splicePacked(c, List{}, 0, 0, old.size, old.count)
	for i := range old.chunks {
		b = b[copy(b, old.run(&old.chunks[i])):]
	}
	old.Free(math.MaxInt)
}
