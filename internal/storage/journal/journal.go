// Package journal is the durable log of effects: entries with consecutive
// indexes and a term, in checksummed segment files.
//
// It promises that an entry is recovered whole or not at all, that recovery
// yields a prefix of what was appended, and that the prefix includes every entry
// up to Synced after a power cut and up to Released after the process is killed.
// After a failed write or sync neither index moves again. Synced entries that later
// disappear from the files are reported as damage: see end_record.go.
package journal

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// SyncMode says when entries are synced to disk.
type SyncMode int

// The modes of the appendfsync setting.
const (
	Always      SyncMode = iota // before they are released
	EverySecond                 // within about a second of being written
	Never                       // when a segment is full, or when the OS flushes
)

const (
	defaultSegmentSize = 64 << 20
	maxBacklog         = 24 << 20 // Flush waits while more than this is unwritten
)

// ErrClosed is the error of a journal that has been closed.
var ErrClosed = errors.New("the journal is closed")

// Options configure Open. The zero value is the safest.
type Options struct {
	Sync   SyncMode
	Logger *slog.Logger
	// After is the index of the last entry that a snapshot already covers. Only
	// later entries are applied, and a new journal begins with the next.
	After uint64
	// ID is given to a new journal; the default is a random one.
	ID ID
	// SegmentSize is the size at which a new segment is started; the default is 64 MB.
	SegmentSize int64
	// Replicated makes Readers wait for MarkCommitted. Otherwise an entry is committed
	// once it is released.
	Replicated bool
}

// Entry is one atomic unit of the journal.
type Entry struct {
	Index uint64
	Term  uint64
	Data  []byte // valid only during the call that receives it
}

// Waker is told that an index has been reached or that the journal has failed.
// Wake must not block, and may call only Notify and the Journal's lock-free getters.
type Waker interface{ Wake() }

// Journal is an open journal. Append calls must not overlap one another; all
// else is safe for concurrent use.
type Journal struct {
	fs          vfs.FS
	directory   string
	lock        io.Closer
	log         *slog.Logger
	id          ID
	segmentSize int64

	next                  atomic.Uint64
	unwritten             atomic.Int64 // bytes appended and not yet written
	size                  atomic.Int64
	deletedBytes          atomic.Int64
	averageCommitDuration atomic.Int64 // see recordCommitDuration; zero unless the mode is Always
	err                   atomic.Pointer[error]
	released              Watermark
	synced                Watermark
	committed             *Watermark // is released, unless the journal is Replicated

	committerWakeup chan struct{} // wakes the committer
	done            chan struct{} // closed when the committer has ended

	// rewinding keeps files from shrinking under a cursor, and guards rewindCount. It is
	// taken before endMu.
	rewinding   sync.RWMutex
	rewindCount uint64

	// endMu guards the end record's file and the next two fields. It is taken before mu.
	endMu     sync.Mutex
	storedEnd EndRecord
	endFailed bool

	mu             sync.Mutex
	changed        sync.Cond // on mu: a write or rotation has ended, or the journal has failed
	mode           SyncMode
	term           uint64
	pending        *batch // records that no writer has taken
	spare          *batch // the batch that is being written, or else an empty one
	writer         writer
	active         *segmentFile
	written        position
	durable        int64         // how much of the active segment is synced
	closedSegments []segmentInfo // the segments before the active one
	sparseIndex    []indexPoint  // the offsets of some entries of all segments, in order

	readers        []*fileSource
	compactedIndex uint64 // the highest that Compact was given

	lastQueued      uint64 // the index of the last entry that reached pending
	syncRequested   bool   // the pending records must be synced before they are released
	syncDue         bool   // the written records have waited a second
	rotateRequested bool
	closing         bool
	timer           *time.Timer // the next sync under EverySecond, if one is due

	rotationOffset    int64 // the size of the active segment at which it is replaced
	rotationPostponed bool  // the last attempt found no free descriptor
	endTimer          *time.Timer
	endScheduled      bool
}

// position is the end offset of an entry in the active segment.
type position struct {
	index uint64
	off   int64
}

// segmentInfo is the first index and size of a segment.
type segmentInfo struct {
	first uint64
	size  int64
}

// Open recovers the journal in dir's subdirectory "journal", or creates one, and passes
// each entry to apply. A torn tail is truncated and logged. Any other corruption is a
// *DamageError, and the files are left unchanged.
func Open(fsys vfs.FS, dir string, o Options, apply func(Entry) error) (*Journal, error) {
	j := &Journal{
		fs:              fsys,
		directory:       filepath.Join(dir, Directory),
		log:             cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		segmentSize:     cmp.Or(o.SegmentSize, defaultSegmentSize),
		mode:            o.Sync,
		pending:         new(batch),
		spare:           new(batch),
		committerWakeup: make(chan struct{}, 1),
		done:            make(chan struct{}),
	}
	j.changed.L, j.committed = &j.mu, &j.released
	if o.Replicated {
		j.committed = new(Watermark)
	}
	err := vfs.MkdirAll(fsys, j.directory)
	if err != nil {
		return nil, err
	}
	if j.lock, err = fsys.Lock(j.directory); err != nil {
		return nil, err
	}
	if err := j.recover(dir, o, apply); err != nil {
		return nil, errors.Join(err, j.lock.Close())
	}
	last := j.next.Load() - 1
	j.id, j.written, j.durable = j.active.id, position{last, j.active.end}, j.active.end
	j.lastQueued = last
	j.size.Add(sumSizes(j.closedSegments) + j.active.end)
	j.released.index.Store(last)
	j.synced.index.Store(last)
	j.rotationOffset = j.segmentSize
	j.mu.Lock()
	j.endTimer, j.endScheduled = time.AfterFunc(endInterval, j.updateEndRecord), true
	j.mu.Unlock()
	go j.runCommitter()
	return j, nil
}

func (j *Journal) recover(dir string, o Options, apply func(Entry) error) error {
	scans, end, err := readJournal(j.fs, j.directory, o.ID, o.After, apply)
	if err != nil {
		return err
	}
	if end.Invalid {
		j.log.Warn("Ignoring the journal's invalid end record: missing entries at the end cannot be detected in this start",
			"file", filepath.Join(j.directory, endFile))
	}
	// A process that was killed may have left names that are not yet durable.
	if err := j.fs.SyncDir(dir); err != nil {
		return err
	}
	if len(scans) == 0 {
		j.next.Store(o.After + 1)
		j.active, err = createSegment(j.fs, j.directory, cmp.Or(o.ID, NewID()), o.After+1)
		return err
	}
	if err := j.fs.SyncDir(j.directory); err != nil {
		return err
	}
	if err := j.removeObsoleteFiles(scans[0].first); err != nil {
		return err
	}
	last := scans[len(scans)-1]
	for _, s := range scans {
		j.sparseIndex = append(j.sparseIndex, s.sparseIndex...)
	}
	for _, s := range scans[:len(scans)-1] {
		j.closedSegments = append(j.closedSegments, segmentInfo{s.first, s.end})
	}
	if last.tornBytes > 0 {
		j.log.Warn("Truncating the journal's torn tail, left by an interrupted write",
			"file", last.name, "offset", last.end, "bytes", last.tornBytes, "last_entry", last.next-1)
	}
	j.next.Store(last.next)
	j.term = last.term
	j.active, err = j.resume(last)
	return err
}

// removeObsoleteFiles deletes what an interrupted compaction or rotation left.
func (j *Journal) removeObsoleteFiles(firstNeeded uint64) error {
	names, err := j.fs.List(j.directory)
	for _, name := range names {
		first, isSegment := parseSegmentName(name)
		if isSegment && first < firstNeeded || filepath.Ext(name) == vfs.TempSuffix {
			err = errors.Join(err, j.fs.Remove(filepath.Join(j.directory, name)))
		}
	}
	return err
}

// ID returns the identifier of this journal's history.
func (j *Journal) ID() ID { return j.id }

// Next returns the index that the next entry gets. The first is 1.
func (j *Journal) Next() uint64 { return j.next.Load() }

// Released returns the highest index whose replies may be sent: synced under Always, and
// written to the OS otherwise.
func (j *Journal) Released() uint64 { return j.released.index.Load() }

// Synced returns the highest index that is safe from a power cut.
func (j *Journal) Synced() uint64 { return j.synced.index.Load() }

// Size returns the bytes that the segments hold.
func (j *Journal) Size() int64 { return j.size.Load() - j.deletedBytes.Load() }

// TotalSize is Size plus what Compact has deleted since Open, so it never decreases.
func (j *Journal) TotalSize() int64 { return j.size.Load() }

// Err returns what stopped the journal, or nil. Once set it never changes.
func (j *Journal) Err() error {
	if err := j.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Append is AppendSegments for one segment, which is copied.
func (j *Journal) Append(data []byte) { j.AppendSegments([]buffer.Segment{{Bytes: data}}) }

// AppendSegments adds the concatenation of segments as the next entry. Those with a Pin
// are not copied, and are unpinned once written. Nothing is written before Flush. A
// journal that has failed still counts the entry, and never releases it.
func (j *Journal) AppendSegments(segments []buffer.Segment) {
	j.mu.Lock()
	defer j.mu.Unlock()
	index := j.next.Add(1) - 1
	if j.err.Load() != nil || j.closing {
		buffer.UnpinAll(segments)
		return
	}
	length := buffer.TotalSize(segments)
	j.pending.add(uint64(length), index, j.term, segments)
	j.unwritten.Add(int64(recordHeaderSize + length))
	j.lastQueued = index
}

// SetTerm sets the term of the entries that are appended from now on.
func (j *Journal) SetTerm(term uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.term = term
}

// SetSync changes the mode. What has been appended so far is synced first.
func (j *Journal) SetSync(mode SyncMode) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if mode != j.mode {
		j.mode = mode
		j.averageCommitDuration.Store(0)
		j.requestSync()
	}
}

// Notify wakes w once Released reaches index or the journal fails, immediately if that has
// already happened.
func (j *Journal) Notify(index uint64, w Waker) { j.released.Notify(index, w) }

// NotifySynced is Notify for Synced. It starts a sync, whatever the mode.
func (j *Journal) NotifySynced(index uint64, w Waker) {
	if j.Synced() < index {
		j.mu.Lock()
		j.requestSync()
		j.mu.Unlock()
	}
	j.synced.Notify(index, w)
}

// Sync returns once all that has been appended is durable, whatever the mode.
func (j *Journal) Sync() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	last := j.Next() - 1
	for j.Synced() < last && j.Err() == nil {
		j.requestSync()
		j.changed.Wait()
	}
	return j.Err()
}

// Rotate asks for a new segment, so that Compact can later delete what has been
// written so far. It does not wait.
func (j *Journal) Rotate() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.rotateRequested = true
	j.wakeCommitter()
}

// Close syncs what has been appended and unlocks the directory. It returns the error
// that stopped the journal, if one did.
func (j *Journal) Close() error {
	j.mu.Lock()
	wasClosing := j.closing
	j.closing = true
	j.wakeCommitter()
	j.mu.Unlock()
	<-j.done
	if wasClosing {
		return nil
	}
	j.updateEndRecord()
	err := j.Err()
	j.rewinding.Lock() // No deletion or update may outlast the directory lock.
	defer j.rewinding.Unlock()
	j.endMu.Lock()
	defer j.endMu.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stop(ErrClosed)
	return errors.Join(err, j.active.file.Close(), j.lock.Close())
}
