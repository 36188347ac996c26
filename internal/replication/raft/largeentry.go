package raft

// etcd's Raft takes an entry's data as one slice, and may copy it or keep it. So a small
// entry is proposed as a private copy. A large one is not copied at all: Raft gets a
// placeholder, and the segments stay in a table, from which the journal and the
// connections to the followers write them. Once an entry has left the table it is read
// back from the journal, like any stub. A placeholder never reaches a disk or a connection.

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// A placeholder is placeholderMark and the size of the data in 8 bytes. No machine's
// data begins with that byte.
const (
	placeholderMark = 1
	placeholderSize = 1 + 8
)

func isPlaceholder(e *pb.Entry) bool {
	return e.GetType() == pb.EntryNormal && len(e.GetData()) == placeholderSize && e.GetData()[0] == placeholderMark
}

// dataSize returns the size of the data that e has, or that it is the placeholder for.
func dataSize(e *pb.Entry) int64 {
	if isPlaceholder(e) {
		return int64(binary.LittleEndian.Uint64(e.GetData()[1:]))
	}
	return int64(len(e.GetData()))
}

// largeEntry is the data of a placeholder. It is a reference-counted Pin for all of it.
type largeEntry struct {
	segments []buffer.Segment
	refCount atomic.Int32
}

func (l *largeEntry) Unpin() {
	if l.refCount.Add(-1) == 0 {
		buffer.UnpinAll(l.segments)
	}
}

type entryID struct{ index, term uint64 }

// largeEntryTable is safe for concurrent use.
type largeEntryTable struct {
	mu      sync.Mutex
	entries map[entryID]*largeEntry
}

// makeProposal returns what Raft is given for the entry id, which never refers to the
// caller's buffers. It takes over the pins.
func (t *largeEntryTable) makeProposal(id entryID, segments []buffer.Segment, size, minLargeSize int) []byte {
	if size < minLargeSize {
		return buffer.Join(segments)
	}
	l := &largeEntry{segments: slices.Clone(segments)}
	for i, s := range segments {
		if s.Pin == nil {
			l.segments[i].Bytes = bytes.Clone(s.Bytes)
		} else {
			l.segments[i].Pin = buffer.CheckPin(s.Pin, s.Bytes)
		}
	}
	l.refCount.Store(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[entryID]*largeEntry{}
	}
	t.entries[id] = l
	return binary.LittleEndian.AppendUint64([]byte{placeholderMark}, uint64(size))
}

// acquire returns the data of a placeholder, with a pin on each segment, or nil if it has
// left the table.
func (t *largeEntryTable) acquire(e *pb.Entry) []buffer.Segment {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.entries[entryID{e.GetIndex(), e.GetTerm()}]
	if l == nil {
		return nil
	}
	l.refCount.Add(int32(len(l.segments)))
	segments := slices.Clone(l.segments)
	for i := range segments {
		segments[i].Pin = l
	}
	return segments
}

// deleteUpTo drops the entries, of any term, up to an index that is written.
func (t *largeEntryTable) deleteUpTo(index uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, l := range t.entries {
		if id.index <= index {
			delete(t.entries, id)
			l.Unpin()
		}
	}
}

// immutable is the Pin of memory that is never written again and is left to the collector.
type immutable struct{}

func (immutable) Unpin() {}
