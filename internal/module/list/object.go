package list

import (
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/value"
)

// listStructSize is the size of a chunked on the Go heap.
const listStructSize = 96

func newChunked(a *arena.Arena) *chunked {
	a.Charge(listStructSize)
	return &chunked{directory: directory{arena: a}}
}

// detach moves the elements to a new list, and leaves l empty. The two share any
// capture in progress.
func (l *chunked) detach() *chunked {
	moved := newChunked(l.arena)
	*moved, *l = *l, *moved
	l.capture = moved.capture
	return moved
}

// Len implements value.Object.
func (l *chunked) Len() int { return l.count }

// BlockCount implements value.BlockCounter.
func (l *chunked) BlockCount() int { return len(l.chunks) }

// Memory implements value.Object.
func (l *chunked) Memory() int {
	return listStructSize + len(l.store)*chunkStructSize + l.totalCapacity
}

// Clone implements value.Object.
func (l *chunked) Clone() value.Object {
	clone := newChunked(l.arena)
	clone.count, clone.size = l.count, l.size
	clone.insertChunks(0, len(l.chunks))
	for i := range l.chunks {
		c := &l.chunks[i]
		clone.chunks[i] = clone.alloc(c.size())
		clone.chunks[i].first = c.first
		clone.extend(&clone.chunks[i], l.run(c), int(c.count))
	}
	return clone
}

// Free implements value.Object. A capture takes over the blocks that it still needs.
func (l *chunked) Free(budget int) (done bool) {
	for ; budget > 0 && len(l.chunks) > 0; budget-- {
		l.release(&l.chunks[0])
		l.chunks = l.chunks[1:]
	}
	if len(l.chunks) > 0 {
		return false
	}
	l.arena.Charge(-l.Memory())
	l.chunks, l.store = nil, nil
	return true
}

// Defrag implements value.Object.
func (l *chunked) Defrag(cursor uint64) uint64 {
	const step = 64
	next := int(cursor) + step
	for i := int(cursor); i < min(next, len(l.chunks)); i++ {
		if c := &l.chunks[i]; !l.isShared(c) {
			c.ref = l.arena.Move(c.ref)
		}
	}
	if next >= len(l.chunks) {
		return 0
	}
	return uint64(next)
}

// capture is a list as it was when it was frozen. It shares the list's blocks: a
// chunk's captureIndex is its index in runs plus one. Until a block has been emitted the
// list does not write to it or free it, but leaves it to the capture.
type capture struct {
	runs []frozenRun
	next int // how many have been emitted
	emit func(*value.Item)

	item   value.Item
	digits Digits
}

type frozenRun struct {
	ref         arena.Ref
	start, size int
	owned       bool
}

func (l *chunked) isShared(c *chunk) bool {
	return l.capture != nil && int(c.captureIndex) > l.capture.next
}

// makeWritable copies a chunk that the capture shares.
func (l *chunked) makeWritable(c *chunk) {
	if l.isShared(c) {
		l.move(c, c.start, c.capacity)
	}
}

// release frees a chunk's block, or transfers it to the capture.
func (l *chunked) release(c *chunk) {
	l.totalCapacity -= c.capacity
	if l.isShared(c) {
		l.capture.runs[c.captureIndex-1].owned = true
		l.arena.Retain(c.ref)
	} else {
		l.arena.Free(c.ref)
	}
}

// Freeze implements value.Freezer.
func (l *chunked) Freeze(emit func(*value.Item)) {
	l.capture = &capture{runs: make([]frozenRun, len(l.chunks)), emit: emit}
	for i := range l.chunks {
		c := &l.chunks[i]
		c.captureIndex = int32(i + 1)
		l.capture.runs[i] = frozenRun{ref: c.ref, start: c.start, size: c.size()}
	}
}

// CaptureNext implements value.Freezer.
func (l *chunked) CaptureNext() (done bool) {
	c := l.capture
	if c == nil || c.runs == nil {
		return true
	}
	r := c.runs[c.next]
	run(l.arena.At(r.ref, r.start, r.size)).walk(Left, func(e Element) bool {
		c.item.Member = e.Text(&c.digits)
		c.emit(&c.item)
		return true
	})
	if r.owned {
		l.arena.FreeRetained(r.ref)
	}
	c.next++
	if c.next < len(c.runs) {
		return false
	}
	*c = capture{next: c.next}
	return true
}
