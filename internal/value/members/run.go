package members

import (
	"encoding/binary"
	"math"

	"github.com/redstart-db/redstart/internal/value"
)

// Run is a packed value: its Layout, a 16-bit count, and that many entries in
// the order that its owner chose. An entry is named by its offset, from First up
// to the Run's length. The nil Run is empty.
type Run []byte

// First is the offset of the first entry.
const First = 3

const maxRunBytes = 1 << 30

// Fits reports whether a Run can hold count entries of size bytes in all,
// whatever the encoding thresholds allow.
func Fits(count, size int) bool { return count <= math.MaxUint16 && size <= maxRunBytes }

// Layout returns the layout of a Run that is not empty.
func (r Run) Layout() Layout { return Layout(r[0] &^ marked) }

// marked is a bit beside the layout, whose meaning is up to the Run's owner.
const marked = 0x80

// Marked reports whether Mark was called.
func (r Run) Marked() bool { return len(r) > 0 && r[0]&marked != 0 }

// Mark marks a Run that is not empty, for as long as it has entries.
func (r Run) Mark() { r[0] |= marked }

// Len returns the number of entries.
func (r Run) Len() int {
	if len(r) == 0 {
		return 0
	}
	return int(binary.LittleEndian.Uint16(r[1:]))
}

func (r Run) setLen(n int) { binary.LittleEndian.PutUint16(r[1:], uint16(n)) }

// End returns the offset at which Insert appends.
func (r Run) End() int { return max(len(r), First) }

// At returns the entry at offset, and the offset of the next.
func (r Run) At(offset int) (item value.Item, next int) {
	start, end := fieldAt(r, offset)
	item.Member = r[start:end:end]
	switch layout := r.Layout(); layout {
	case Ranked:
		item.Score, end = r.scoreAt(end)
	case Valued, Timed:
		start, end = fieldAt(r, end)
		item.Value = r[start:end:end]
		if layout == Timed {
			start, end = fieldAt(r, end)
			item.ExpiresAt = decodeExpiresAt(r[start:end])
		}
	}
	return item, end
}

// Next returns the offset of the entry after the one at offset.
func (r Run) Next(offset int) int {
	_, end := fieldAt(r, offset)
	return r.skipPayload(r.Layout(), end)
}

func (r Run) skipPayload(layout Layout, offset int) int {
	if layout != Bare {
		_, offset = fieldAt(r, offset)
	}
	if layout == Timed {
		_, offset = fieldAt(r, offset)
	}
	return offset
}

func (r Run) scoreAt(offset int) (score float64, next int) {
	next = offset + 1 + int(r[offset])
	return rankedScoreOf(r[offset+1 : next]), next
}

// Find returns the offset of member's entry, or zero.
func (r Run) Find(member []byte) int {
	if len(r) == 0 {
		return 0
	}
	for layout, offset := r.Layout(), First; offset < len(r); {
		start, end := fieldAt(r, offset)
		// Names in one collection tend to share a prefix and differ at the end.
		if end-start == len(member) &&
			(len(member) == 0 || r[end-1] == member[len(member)-1] && string(r[start:end]) == string(member)) {
			return offset
		}
		offset = r.skipPayload(layout, end)
	}
	return 0
}

// Scored is At for a Run that is Bare, where the score is 1, or Ranked. Unlike an
// Item, its results fit in registers.
func (r Run) Scored(offset int) (member []byte, score float64, next int) {
	start, end := fieldAt(r, offset)
	if r.Layout() == Bare {
		return r[start:end:end], 1, end
	}
	score, next = r.scoreAt(end)
	return r[start:end:end], score, next
}

func (r Run) each(visit Visit) bool {
	for offset := First; offset < len(r); {
		member, score, next := r.Scored(offset)
		offset = next
		if !visit(member, score) {
			return false
		}
	}
	return true
}

// All yields the entries in order, for use with range.
func (r Run) All(yield func(value.Item) bool) {
	for offset, more := First, true; more && offset < len(r); {
		// At would copy each Item twice more, which costs as much as all the rest.
		start, end := fieldAt(r, offset)
		switch member := r[start:end:end]; r.Layout() {
		case Bare:
			offset, more = end, yield(value.Item{Member: member})
		case Ranked:
			score, next := r.scoreAt(end)
			offset, more = next, yield(value.Item{Member: member, Score: score})
		case Valued:
			start, end = fieldAt(r, end)
			offset, more = end, yield(value.Item{Member: member, Value: r[start:end:end]})
		default:
			item, next := r.At(offset)
			offset, more = next, yield(item)
		}
	}
}

// Nth returns the offset of the entry at index n.
func (r Run) Nth(n int) int {
	layout, offset := r.Layout(), First
	for range n {
		_, end := fieldAt(r, offset)
		offset = r.skipPayload(layout, end)
	}
	return offset
}

// AppendOffsets appends the offset of each entry.
func (r Run) AppendOffsets(offsets []int32) []int32 {
	for offset := First; offset < len(r); offset = r.Next(offset) {
		offsets = append(offsets, int32(offset))
	}
	return offsets
}

// Append adds an entry to a Run on the Go heap, which Store can put in a cell.
func (r Run) Append(layout Layout, item value.Item) Run {
	if len(r) == 0 {
		r = append(r, byte(layout), 0, 0)
	}
	end := len(r)
	r = append(r, make([]byte, layout.Size(&item))...)
	layout.put(r[end:], &item)
	r.setLen(r.Len() + 1)
	return r
}

// Store makes a copy of packed the value of a cell that holds no Object.
func Store(c value.Cell, packed []byte) {
	copy(c.Splice(0, len(c.Bytes()), len(packed)), packed)
}

// Insert puts an entry at offset in the Run that c holds, or starts one.
func Insert(c value.Cell, layout Layout, offset int, item value.Item) {
	var r Run
	if size := layout.Size(&item); len(c.Bytes()) == 0 {
		r = c.Splice(0, 0, First+size)
		r[0] = byte(layout)
		r.setLen(1)
	} else {
		r = c.Splice(offset, 0, size)
		r.setLen(r.Len() + 1)
	}
	layout.put(r[offset:], &item)
}

// Replace overwrites the entry at offset in the Run that c holds.
func Replace(c value.Cell, offset int, item value.Item) {
	r := Run(c.Bytes())
	layout := r.Layout()
	layout.put(c.Splice(offset, r.Next(offset)-offset, layout.Size(&item))[offset:], &item)
}

// Move overwrites the entry at offset from in the Run that c holds, and puts it
// before the entry now at to.
func Move(c value.Cell, from, to int, item value.Item) {
	r := Run(c.Bytes())
	old, size := r.Next(from)-from, r.Layout().Size(&item)
	r = c.Splice(from, old, size)
	if to > from {
		to -= old
		copy(r[from:to], r[from+size:])
	} else {
		copy(r[to+size:], r[to:from])
	}
	r.Layout().put(r[to:], &item)
}

// Delete removes the count entries in [from, to) from the Run that c holds, and
// clears c if none is left.
func Delete(c value.Cell, from, to, count int) {
	left := Run(c.Bytes()).Len() - count
	if left == 0 {
		c.Clear()
		return
	}
	Run(c.Splice(from, to-from, 0)).setLen(left)
}
