package raft

// logStorage implements raft.Storage. It is all in memory, so that neither a
// tick nor a heartbeat ever waits for the disk. Of an old entry it keeps only the
// term and size, and returns a stub, which the sender or applier fills
// from the journal, outside the lock.
//
// It is ahead of the disk. That is safe because Raft consults it only about
// entries that it has been told are written, and only those become stubs.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// entryOverhead approximates the size of an entry beyond its data, in memory and on disk.
const entryOverhead = 128

// stubType is the Type of a stub. It is compared by address.
var stubType = new(pb.EntryNormal)

func newStub(index, term uint64) *pb.Entry {
	return &pb.Entry{Index: &index, Term: &term, Type: stubType}
}

func isStub(e *pb.Entry) bool { return e.Type == stubType }

func entrySize(e *pb.Entry) int64 { return dataSize(e) + entryOverhead }

type logStorage struct {
	hard           *pb.HardState // as it was when Raft was started
	snapshot       SnapshotMetadata
	compactedIndex uint64 // the last deleted entry; at most the snapshot's

	terms       []termStart  // from compactedIndex on
	sizes       []uint32     // of each entry after compactedIndex
	confChanges []confChange // the changes of membership after compactedIndex
	cached      []*pb.Entry  // the last entries, with their data
	cachedBytes int64        // the size of cached
	large       *largeEntryTable
}

type termStart struct{ index, term uint64 }

// confChange is an entry that changes the membership.
type confChange struct {
	entry      *pb.Entry
	conf       *pb.ConfChange
	membership Membership
}

func parseConfChange(e *pb.Entry) (confChange, error) {
	c := confChange{entry: e, conf: new(pb.ConfChange)}
	if err := cmp.Or(proto.Unmarshal(e.GetData(), c.conf), json.Unmarshal(c.conf.GetContext(), &c.membership)); err != nil {
		return c, fmt.Errorf("entry %d is not a change of members: %w", e.GetIndex(), err)
	}
	return c, nil
}

func newLogStorage(b SnapshotMetadata) *logStorage {
	h := &logStorage{large: new(largeEntryTable)}
	h.reset(b)
	return h
}

func (h *logStorage) reset(b SnapshotMetadata) {
	*h = logStorage{hard: h.hard, large: h.large, snapshot: b, compactedIndex: b.Index, terms: []termStart{{b.Index, b.Term}}}
}

func (h *logStorage) last() uint64 { return h.compactedIndex + uint64(len(h.sizes)) }

func (h *logStorage) firstCached() uint64 { return h.last() + 1 - uint64(len(h.cached)) }

// add appends an entry, in place of any from its index on.
func (h *logStorage) add(e *pb.Entry) error {
	index := e.GetIndex()
	if index <= h.last() {
		h.truncate(index)
	}
	if e.GetType() == pb.EntryConfChange {
		c, err := parseConfChange(e)
		if err != nil {
			return err
		}
		h.confChanges = append(h.confChanges, c)
	}
	if h.terms[len(h.terms)-1].term != e.GetTerm() {
		h.terms = append(h.terms, termStart{index, e.GetTerm()})
	}
	h.sizes = append(h.sizes, uint32(min(entrySize(e), math.MaxUint32)))
	h.cached, h.cachedBytes = append(h.cached, e), h.cachedBytes+entrySize(e)
	return nil
}

func (h *logStorage) truncate(index uint64) {
	kept := max(index, h.firstCached()) - h.firstCached()
	for _, e := range h.cached[kept:] {
		h.cachedBytes -= entrySize(e)
	}
	h.cached, h.sizes = slices.Clone(h.cached[:kept]), h.sizes[:index-h.compactedIndex-1]
	h.terms = slices.DeleteFunc(h.terms, func(t termStart) bool { return t.index >= index })
	h.confChanges = slices.DeleteFunc(h.confChanges, func(c confChange) bool { return c.entry.GetIndex() >= index })
}

// evictCache turns entries up to index into stubs, while the cache exceeds maxBytes.
func (h *logStorage) evictCache(index uint64, maxBytes int64) {
	for len(h.cached) > 0 && h.cachedBytes > maxBytes && h.cached[0].GetIndex() <= index {
		h.cachedBytes -= entrySize(h.cached[0])
		h.cached[0], h.cached = nil, h.cached[1:]
	}
	h.large.deleteUpTo(min(index, h.firstCached()-1))
}

// compactTo deletes the entries up to index.
func (h *logStorage) compactTo(index uint64) {
	h.evictCache(index, 0)
	h.terms = slices.Clone(h.terms[h.termAt(index):])
	h.sizes, h.compactedIndex = slices.Clone(h.sizes[index-h.compactedIndex:]), index
	h.confChanges = slices.DeleteFunc(h.confChanges, func(c confChange) bool { return c.entry.GetIndex() <= index })
}

func (h *logStorage) termAt(index uint64) int {
	i := len(h.terms) - 1
	for h.terms[i].index > index {
		i--
	}
	return i
}

// membershipAt returns the membership after an entry that is not before the snapshot.
func (h *logStorage) membershipAt(index uint64) Membership {
	for _, c := range slices.Backward(h.confChanges) {
		if at := c.entry.GetIndex(); at <= index && at > h.snapshot.Index {
			return c.membership
		}
	}
	return h.snapshot.Membership
}

func (h *logStorage) findConfChange(index uint64) *confChange {
	for i := range h.confChanges {
		if h.confChanges[i].entry.GetIndex() == index {
			return &h.confChanges[i]
		}
	}
	return nil
}

func (h *logStorage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return h.hard, h.membershipAt(h.hard.GetCommit()).confState(), nil
}

func (h *logStorage) FirstIndex() (uint64, error) { return h.compactedIndex + 1, nil }

func (h *logStorage) LastIndex() (uint64, error) { return h.last(), nil }

func (h *logStorage) Term(index uint64) (uint64, error) {
	switch {
	case index < h.compactedIndex:
		return 0, raft.ErrCompacted
	case index > h.last():
		return 0, raft.ErrUnavailable
	}
	return h.terms[h.termAt(index)].term, nil
}

func (h *logStorage) Entries(from, to, maxSize uint64) ([]*pb.Entry, error) {
	switch {
	case from <= h.compactedIndex:
		return nil, raft.ErrCompacted
	case to > h.last()+1:
		return nil, raft.ErrUnavailable
	}
	var entries []*pb.Entry
	for index, size, cached := from, uint64(0), h.firstCached(); index < to; index++ {
		size += uint64(h.sizes[index-h.compactedIndex-1])
		if size > maxSize && index > from {
			break
		}
		if index >= cached {
			entries = append(entries, h.cached[index-cached])
		} else if c := h.findConfChange(index); c != nil {
			entries = append(entries, c.entry)
		} else {
			entries = append(entries, newStub(index, h.terms[h.termAt(index)].term))
		}
	}
	return entries, nil
}

func (h *logStorage) Snapshot() (*pb.Snapshot, error) {
	if h.snapshot.Index == 0 {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return h.snapshot.toRaftSnapshot(), nil
}

// toRaftSnapshot returns a Raft snapshot without the file, which is sent separately.
func (b SnapshotMetadata) toRaftSnapshot() *pb.Snapshot {
	membership, _ := json.Marshal(b.Membership) // It has only numbers and strings.
	return &pb.Snapshot{Data: membership, Metadata: &pb.SnapshotMetadata{Index: &b.Index, Term: &b.Term, ConfState: b.Membership.confState()}}
}

func parseSnapshotMetadata(s *pb.Snapshot) (SnapshotMetadata, error) {
	b := SnapshotMetadata{Index: s.GetMetadata().GetIndex(), Term: s.GetMetadata().GetTerm()}
	return b, json.Unmarshal(s.GetData(), &b.Membership)
}
