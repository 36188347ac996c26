package raft

// A node keeps three things: the machine's snapshot, the journal, and a small state file.
// The state file lies in the journal's directory, so that removing the log also removes the
// identity that acknowledged its entries.
//
//   - A term and vote are durable before any entry of that term.
//   - The commit index is stored only now and then, and never ahead of the journal.
//     For safety it must be past all changes of membership but the last; and since a
//     change is proposed only after the one before is committed, the log shows that.
//     It is stored on passing the last too, or a restart could wait for a former voter.
//   - A snapshot from the leader replaces the journal in steps, which the state file
//     records, so that a restart can finish them.

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const stateFormat = 1

// Identity identifies a node and its group.
type Identity struct {
	Group journal.ID `json:"group"`
	ID    uint64     `json:"id,string"`
	// Joined is the membership that first included the node. It supplies the peers until the
	// node has a log.
	Joined Membership `json:"joined"`
}

type state struct {
	Format int `json:"format"`
	Identity
	Term   uint64 `json:"term"`
	Vote   uint64 `json:"vote,string"`
	Commit uint64 `json:"commit"`
	// Installing is the index of a snapshot that makes the journal obsolete.
	Installing uint64 `json:"installing,omitempty"`
}

type disk struct {
	fs      vfs.FS
	name    string
	journal *journal.Journal
	large   *largeEntryTable
	state   state
	// confChangeIndex is the last membership change, unless the stored commit index is past it.
	confChangeIndex uint64
}

func statePath(dir string) string { return filepath.Join(dir, journal.Directory, journal.GroupFile) }

// InitMember makes dir, which has no journal, the directory of a member. The node that
// bootstraps a group already has a snapshot there, which base describes.
func InitMember(fsys vfs.FS, dir string, identity Identity, base SnapshotMetadata) error {
	j, err := journal.Open(fsys, dir, journal.Options{ID: identity.Group, After: base.Index}, nil)
	if err != nil {
		return err
	}
	d := disk{fs: fsys, name: statePath(dir), state: state{Format: stateFormat, Identity: identity}}
	return errors.Join(d.saveState(), j.Close())
}

// ReadIdentity returns the identity stored in dir, and whether there is one.
func ReadIdentity(fsys vfs.FS, dir string) (identity Identity, isMember bool, err error) {
	s, err := readState(fsys, statePath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return identity, false, nil
	}
	return s.Identity, err == nil, err
}

func readState(fsys vfs.FS, name string) (s state, err error) {
	err = ReadChecksummed(fsys, name, stateFormat, &s)
	return s, err
}

func (d *disk) saveState() error { return WriteChecksummed(d.fs, d.name, d.state) }

// openDisk recovers the log that follows the snapshot at base.
func openDisk(fsys vfs.FS, dir string, base SnapshotMetadata, o journal.Options) (_ *disk, _ *logStorage, err error) {
	h := newLogStorage(base)
	d := &disk{fs: fsys, name: statePath(dir), large: h.large}
	if d.state, err = readState(fsys, d.name); err != nil {
		return nil, nil, err
	}
	if err := d.checkJournal(dir, base); err != nil {
		return nil, nil, err
	}
	o.ID, o.After, o.Replicated = d.state.Group, base.Index, true
	d.journal, err = journal.Open(fsys, dir, o, func(stored journal.Entry) error {
		defer h.evictCache(stored.Index, 0)
		if journal.IsConfChange(stored.Data) {
			stored.Data = bytes.Clone(stored.Data)
		}
		return h.add(toRaftEntry(stored))
	})
	if err != nil {
		return nil, nil, err
	}
	s := &d.state
	s.Term, s.Commit = max(s.Term, base.Term), max(s.Commit, base.Index)
	if n := len(h.confChanges); n > 0 && h.confChanges[n-1].entry.GetIndex() > s.Commit {
		d.confChangeIndex = h.confChanges[n-1].entry.GetIndex()
	}
	if n := len(h.confChanges); n > 1 {
		s.Commit = max(s.Commit, h.confChanges[n-2].entry.GetIndex())
	}
	if s.Commit > h.last() {
		err = newLostLogError(dir)
	} else if s.Installing != 0 {
		s.Installing = 0
		err = d.saveState()
	}
	if err != nil {
		return nil, nil, errors.Join(err, d.journal.Close())
	}
	h.hard = &pb.HardState{Term: new(s.Term), Vote: new(s.Vote), Commit: new(s.Commit)}
	return d, h, nil
}

func newLostLogError(dir string) error {
	return fmt.Errorf("the journal in %s lacks entries that this member has acknowledged. Empty the data directory, and the node rejoins its group", dir)
}

func (d *disk) checkJournal(dir string, base SnapshotMetadata) error {
	if base.Index != 0 && d.state.Installing == base.Index {
		return journal.Remove(d.fs, dir)
	}
	found, err := journal.Stat(d.fs, dir)
	if err == nil && found.ID != d.state.Group {
		return newLostLogError(dir)
	}
	return err
}

func toRaftEntry(stored journal.Entry) *pb.Entry {
	e := &pb.Entry{Index: &stored.Index, Term: &stored.Term, Data: stored.Data}
	if journal.IsConfChange(stored.Data) {
		e.Type, e.Data = new(pb.EntryConfChange), stored.Data[1:]
	}
	return e
}

// write makes a run of writes durable with one sync. install replaces the machine's
// snapshot with the received one.
func (d *disk) write(writes []*pb.Message, install func() error) error {
	commit := d.state.Commit
	for _, w := range writes {
		if w.Term != nil && (w.GetTerm() != d.state.Term || w.GetVote() != d.state.Vote) {
			d.state.Term, d.state.Vote = w.GetTerm(), w.GetVote()
			if err := d.saveState(); err != nil {
				return err
			}
		}
		if s := w.GetSnapshot(); s != nil {
			if err := d.install(s.GetMetadata().GetIndex(), install); err != nil {
				return err
			}
		}
		if err := d.append(w.GetEntries()); err != nil {
			return err
		}
		commit = max(commit, w.GetCommit())
	}
	d.journal.Commit() // inline, since this goroutine would otherwise only wait
	if err := d.journal.Sync(); err != nil {
		return err
	}
	d.state.Commit = commit
	if d.confChangeIndex == 0 || d.confChangeIndex > commit {
		return nil
	}
	d.confChangeIndex = 0
	return d.saveState()
}

func (d *disk) install(index uint64, install func() error) error {
	d.state.Installing = index
	if err := d.saveState(); err != nil {
		return err
	}
	if err := install(); err != nil {
		return err
	}
	if err := d.journal.Reset(index); err != nil {
		return err
	}
	d.state.Installing = 0
	return d.saveState()
}

func (d *disk) append(entries []*pb.Entry) error {
	if len(entries) > 0 && entries[0].GetIndex() < d.journal.Next() {
		if err := d.journal.Truncate(entries[0].GetIndex()); err != nil {
			return err
		}
	}
	for _, e := range entries {
		segments := []buffer.Segment{{Bytes: e.GetData()}}
		switch {
		case e.GetType() == pb.EntryConfChange:
			segments, d.confChangeIndex = []buffer.Segment{{Bytes: []byte{journal.ConfChangeMark}}, segments[0]}, e.GetIndex()
		case isPlaceholder(e):
			if segments = d.large.acquire(e); segments == nil {
				return fmt.Errorf("the data of entry %d was released before it was written", e.GetIndex())
			}
		case len(e.GetData()) >= defaultLimits.minLargeEntry:
			segments[0].Pin = immutable{}
		}
		d.journal.SetTerm(e.GetTerm())
		d.journal.AppendSegments(segments)
	}
	return nil
}

// fill reads the data of stubs from the journal. It may run concurrently with write, and
// fails if that has dropped or replaced them.
func (d *disk) fill(entries []*pb.Entry) error {
	n := len(entries)
	for n > 0 && !isStub(entries[n-1]) {
		n--
	}
	if n == 0 {
		return nil
	}
	first, replaced := entries[0].GetIndex(), false
	err := d.journal.ReadRange(first, first+uint64(n)-1, func(stored journal.Entry) {
		if e := entries[stored.Index-first]; stored.Term != e.GetTerm() {
			replaced = true
		} else if isStub(e) {
			e.Type, e.Data = nil, bytes.Clone(stored.Data)
		}
	})
	if err == nil && replaced {
		return journal.ErrEntryNotFound
	}
	return err
}

// fillMessage is fill for a message. It returns, by position and pinned, the data of its
// large entries, or nil if it has none.
func (d *disk) fillMessage(m *pb.Message) (large [][]buffer.Segment, err error) {
	setLarge := func(i int, segments []buffer.Segment) {
		if large == nil {
			large, m.Entries = make([][]buffer.Segment, len(m.Entries)), slices.Clone(m.Entries) // Raft shares the slice.
		}
		large[i] = segments
	}
	for i, e := range m.GetEntries() {
		if !isPlaceholder(e) {
			continue
		}
		setLarge(i, d.large.acquire(e))
		if large[i] == nil {
			m.Entries[i] = newStub(e.GetIndex(), e.GetTerm())
		}
	}
	if err := d.fill(m.GetEntries()); err != nil {
		unpinEach(large)
		return nil, err
	}
	for i, e := range m.GetEntries() {
		if len(e.GetData()) >= defaultLimits.minLargeEntry {
			setLarge(i, []buffer.Segment{{Bytes: e.GetData()}})
		}
	}
	return large, nil
}

func (d *disk) close() error {
	if d.journal.Err() != nil {
		return d.journal.Close()
	}
	return errors.Join(d.saveState(), d.journal.Close())
}
