package journal

// A backlog is a linked list of chunks, each filled once. It keeps the last few, and each
// Reader keeps those that it has yet to read, so the bytes are held once however many
// Readers there are, and the collector frees the rest.

import (
	"errors"
	"sync"
	"sync/atomic"
)

const backlogChunkSize = 64 << 10

type backlogChunk struct {
	start uint64 // the number of bytes before it
	bytes []byte // of which those before the backlog's end are filled
	next  *backlogChunk
}

// Backlog is the recent part of a byte stream, in memory. It serves a Reader where the
// files cannot: the stream has data that is not journaled, or there is no journal. Each
// byte has an index, from 1. An Entry is a run of bytes, and has the index of its last.
//
// Append, Start and NewReader must not overlap. All else is safe for concurrent use.
type Backlog struct {
	first, last *backlogChunk
	end         atomic.Uint64
	committed   Watermark
	failed      atomic.Bool

	mu   sync.Mutex
	gate Gate
}

// NewBacklog returns an empty backlog whose first byte follows the index after.
func NewBacklog(after uint64) *Backlog {
	c := &backlogChunk{start: after, bytes: make([]byte, backlogChunkSize)}
	b := &Backlog{first: c, last: c, gate: Gate{Open: int(after)}}
	b.end.Store(after)
	b.committed.Advance(after)
	return b
}

// Start returns the index that the oldest byte follows.
func (b *Backlog) Start() uint64 { return b.first.start }

// End returns the index of the last byte.
func (b *Backlog) End() uint64 { return b.end.Load() }

var errUncommitted = errors.New("the journal has failed to commit a part of the stream")

// Err returns an error if a log has failed to release some of the bytes.
func (b *Backlog) Err() error {
	if b.failed.Load() {
		return errUncommitted
	}
	return nil
}

// Append copies data, which is committed once the earlier bytes are and log, unless nil,
// has released index. The backlog then keeps at least its last minBytes.
func (b *Backlog) Append(data []byte, log Releaser, index uint64, minBytes int64) {
	end := b.End()
	for len(data) > 0 {
		n := copy(b.last.bytes[end-b.last.start:], data)
		end, data = end+uint64(n), data[n:]
		if end == b.last.start+backlogChunkSize {
			b.last.next = &backlogChunk{start: end, bytes: make([]byte, backlogChunkSize)}
			b.last = b.last.next
		}
	}
	b.end.Store(end)
	for b.first != b.last && int64(end-b.first.next.start) >= minBytes {
		b.first = b.first.next
	}

	b.mu.Lock()
	b.gate.Add(int(end), log, index)
	b.mu.Unlock()
	b.Wake()
}

// Wake commits the bytes whose entries are released, and waits for the next entry.
func (b *Backlog) Wake() {
	b.mu.Lock()
	next, failed := b.gate.Advance()
	if open := uint64(b.gate.Open); open > b.committed.Index() {
		b.committed.Advance(open)
	}
	b.mu.Unlock()
	if failed {
		b.failed.Store(true)
		b.committed.Stop()
	}
	next.Notify(b)
}

// NewReader returns a Reader of the bytes that follow the index after, or nil if that is
// not from Start to End. It retains all that it has yet to read, so its owner sets a
// limit by comparing Last with End.
func (b *Backlog) NewReader(after uint64) *Reader {
	if after < b.Start() || after > b.End() {
		return nil
	}
	s := &backlogSource{b, b.first}
	for after >= s.chunk.start+backlogChunkSize {
		s.chunk = s.chunk.next
	}
	return s.clone(after)
}

// backlogSource is the source of a Backlog's Reader.
type backlogSource struct {
	backlog *Backlog
	chunk   *backlogChunk // that holds the next byte
}

func (s *backlogSource) read(last uint64) (Entry, error) {
	c := s.chunk
	end := min(s.backlog.committed.Index(), c.start+backlogChunkSize)
	if end == c.start+backlogChunkSize {
		s.chunk = c.next
	}
	return Entry{Index: end, Data: c.bytes[last-c.start : end-c.start]}, nil
}

func (s *backlogSource) err() error { return s.backlog.Err() }

func (s *backlogSource) clone(last uint64) *Reader {
	return newReader(new(*s), &s.backlog.committed, last)
}

func (s *backlogSource) close() { s.chunk = nil }
