// Package stream is the stream type: entries in order of their IDs, consumer
// groups with their pending lists, and the records that make adding idempotent.
//
// Entries are in chunks in the arena, and everything else that can grow large
// is in indexes there, so the collector's work does not depend on the number
// of entries, pending or not. A stream is always an Object, and exists even when
// it is empty. Its methods do not know its Cell: the caller marks a change
// with Edit. Freeze gives a snapshot a View that later changes do not reach.
//
// A stream is built in bulk with the methods that commands use, which take
// at most logarithmic time for items in order: New, Append, the Counters, AddGroup,
// AddConsumer, Group.Put and RecordMessage.
package stream

import (
	"math"

	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/value"
)

// MaxEntrySize bounds the names and values of one entry together.
const MaxEntrySize = 1 << 30

// Counters is a stream's metadata about entries that may have been deleted.
type Counters struct {
	LastID     ID    // no entry's ID is greater
	MaxDeleted ID    // the greatest that was deleted other than by trimming
	Added      int64 // how many entries were ever added
}

// Stream is a stream.
type Stream struct {
	allocator
	Counters
	length int
	// The last chunk is kept here, where Append finds it without a search. It has no live
	// entries only if the stream has none. The others are keyed by their last ID.
	tail   chunk
	sealed *index[chunk]
	groups sortedList[*Group]
	dedup  *dedup
	window Window

	references *references   // nil until it is needed
	defrag     *defragCursor // nil between passes
	rewinds    uint64        // how often LastID was lowered
}

// New returns an empty stream, with the window that Redis has by default.
func New(h *value.Heap) *Stream {
	s := &Stream{allocator: allocator{heap: h}, window: Window{Seconds: 100, Size: 100}}
	s.charge(sizeOf[Stream]())
	return s
}

// Of returns the stream in a cell, or nil if the cell is empty.
func Of(c value.Cell) *Stream {
	s, _ := c.Object().(*Stream)
	return s
}

// Len returns the number of entries.
func (s *Stream) Len() int { return s.length }

// Chunks returns the number of chunks, none of which is empty.
func (s *Stream) Chunks() int {
	if s.sealed == nil {
		return min(s.length, 1)
	}
	return s.sealed.count + 1
}

// Append adds an entry of one or more names and values, which alternate. Its ID
// must be greater than LastID.
func (s *Stream) Append(id ID, fields [][]byte) {
	if s.hasEmptyTail() && (!s.tail.last.Less(id) || s.tail.isFull(&s.allocator, fields)) {
		s.dropChunk(&s.tail)
	}
	if !s.tail.last.Less(id) {
		// LastID was set back over deleted entries, which now bound nothing.
		last, _ := s.Last()
		s.tail.last = last.ID
	}
	switch {
	case s.tail.ref == 0:
		s.tail = newChunk(&s.allocator, id, fields, 0)
	case s.tail.isFull(&s.allocator, fields):
		s.sealTail()
		s.tail = newChunk(&s.allocator, id, fields, s.expectedChunkSize())
	}
	s.tail.append(&s.allocator, id, fields)
	s.LastID = id
	s.length++
	s.Added = incrementCounter(s.Added)
}

// incrementCounter saturates at math.MaxInt64, which XSETID and XGROUP SETID can set.
func incrementCounter(count int64) int64 { return min(count, math.MaxInt64-1) + 1 }

// hasEmptyTail reports whether the stream is empty but still has its last chunk.
func (s *Stream) hasEmptyTail() bool { return s.length == 0 && s.tail.ref != 0 }

// expectedChunkSize returns how much to reserve for the chunk after the tail:
// as much as that took, so that it need not grow, but little in a short stream.
func (s *Stream) expectedChunkSize() int {
	const maxValue, fullAfter = 8 << 10, 8
	return min(int(s.tail.end), maxValue) * min(s.sealed.count, fullAfter) / fullAfter
}

func (s *Stream) sealTail() {
	if end := int(s.tail.end); arena.CapacityFor(end) < int(s.tail.capacity) {
		s.tail.resize(&s.allocator, end)
	}
	if s.sealed == nil {
		s.sealed = new(index[chunk])
		s.charge(sizeOf[index[chunk]]())
	}
	s.sealed.put(&s.allocator, s.tail.last, s.tail)
}

// chunkFrom returns, for reading, the first chunk that ends at or after id, or nil.
func (s *Stream) chunkFrom(id ID) *chunk {
	if s.length == 0 || s.tail.last.Less(id) {
		return nil
	}
	if s.sealed != nil && id.Less(s.tail.base) {
		if r := s.sealed.ceiling(&s.allocator, id); r != nil {
			return &r.value
		}
	}
	return &s.tail
}

func (s *Stream) chunkAfter(last ID) *chunk {
	if next, ok := last.Next(); ok {
		return s.chunkFrom(next)
	}
	return nil
}

func (s *Stream) chunkBefore(base ID) *chunk {
	if s.sealed != nil {
		if r := s.sealed.before(&s.allocator, base); r != nil {
			return &r.value
		}
	}
	return nil
}

// editChunk returns c for changing.
func (s *Stream) editChunk(c *chunk) *chunk {
	if c == &s.tail {
		return c
	}
	return s.sealed.edit(&s.allocator, c.last)
}

// dropChunk removes a chunk with whatever entries it has left.
func (s *Stream) dropChunk(c *chunk) {
	s.length -= int(c.live)
	s.release(c.ref)
	switch {
	case c != &s.tail:
		s.sealed.remove(&s.allocator, c.last)
	case s.length > 0:
		s.tail, _ = s.sealed.remove(&s.allocator, s.sealed.last(&s.allocator).key)
	default:
		s.tail = chunk{}
	}
	if s.sealed != nil && s.sealed.count == 0 {
		s.sealed.free(&s.allocator, math.MaxInt)
		s.charge(-sizeOf[index[chunk]]())
		s.sealed = nil
	}
}

// Ascend yields the entries from one ID to another, both included, until yield
// returns false. yield may change groups, but not entries.
func (s *Stream) Ascend(from, to ID, yield func(Entry) bool) {
	for c := s.chunkFrom(from); c != nil && c.ascend(&s.allocator, from, to, yield); {
		c = s.chunkAfter(c.last)
	}
}

// Descend yields the same entries as Ascend, the last first.
func (s *Stream) Descend(from, to ID, yield func(Entry) bool) {
	c := s.chunkFrom(to)
	if c == nil && s.length > 0 {
		c = &s.tail
	}
	for c != nil && c.descend(&s.allocator, from, to, yield) {
		c = s.chunkBefore(c.base)
	}
}

// ReadChunk yields the entries of one chunk: the first for the zero cursor, and
// then that of the cursor returned, until done. The stream must not change
// between calls, as a View does not.
func (s *Stream) ReadChunk(cursor ID, yield func(Entry)) (next ID, done bool) {
	c := s.chunkFrom(cursor)
	if c == nil {
		return cursor, true
	}
	c.ascend(&s.allocator, ID{}, MaxID, func(e Entry) bool { yield(e); return true })
	next, _ = c.last.Next()
	return next, c == &s.tail
}

// FirstID returns the ID of the first entry, or zero if there is none.
func (s *Stream) FirstID() ID {
	var first entryHeader
	if c := s.chunkFrom(ID{}); c != nil {
		c.decode(c.bytes(&s.allocator), int(c.start), &first)
	}
	return first.id
}

// Last returns the last entry, if there is one.
func (s *Stream) Last() (last Entry, ok bool) {
	s.Descend(ID{}, MaxID, func(e Entry) bool { last = e; return false })
	return last, s.length > 0
}

// HasAfter reports whether any entry's ID is greater than id.
func (s *Stream) HasAfter(id ID) (found bool) {
	if s.tail.live == s.tail.total {
		return id.Less(s.tail.last)
	}
	last, _ := s.Last()
	return id.Less(last.ID)
}

func (s *Stream) find(id ID, header *entryHeader) *chunk {
	if c := s.chunkFrom(id); c != nil && c.seek(c.bytes(&s.allocator), int(c.start), id, header) && header.id == id {
		return c
	}
	return nil
}

// Get returns the entry with an ID.
func (s *Stream) Get(id ID) (e Entry, found bool) {
	var header entryHeader
	if c := s.find(id, &header); c != nil {
		return header.entry(c.bytes(&s.allocator)), true
	}
	return e, false
}

// Has reports whether there is an entry with an ID.
func (s *Stream) Has(id ID) bool { return s.find(id, new(entryHeader)) != nil }

// Delete removes an entry, but not from pending lists, and reports whether it
// existed.
func (s *Stream) Delete(id ID) bool {
	var header entryHeader
	c := s.find(id, &header)
	if c == nil {
		return false
	}
	c = s.editChunk(c)
	c.delete(&s.allocator, header)
	s.length--
	if c.live == 0 {
		s.dropChunk(c)
	}
	if s.MaxDeleted.Less(id) {
		s.MaxDeleted = id
	}
	return true
}
