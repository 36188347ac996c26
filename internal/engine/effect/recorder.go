// Package effect collects the effects of commands into journal entries, and tells which
// entry a reply must wait for. An entry is RESP commands that start in database 0. The
// effects of one transaction or script are never split between entries.
//
// Callers hold the engine's lock.
package effect

import (
	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// Log is where effects go: a *journal.Journal, whose methods these are.
type Log interface {
	Next() uint64
	AppendSegments(segments []buffer.Segment)
	Flush()
	Released() uint64
	Notify(index uint64, w journal.Waker)
	Err() error
}

// Confirmer is the Log of a primary that may have been replaced without knowing.
// Every reply that shows data then waits for a later entry, which is empty if
// there are no effects. Its first entry is numbered above 1.
type Confirmer interface {
	// ConfirmsReads reports false while nothing could replace it.
	ConfirmsReads() bool
}

const (
	// changeTableSize is large enough that a read seldom waits for another key's write.
	changeTableSize = 1 << 15
	// maxBatchBytes is the size of the open entry at which a batch of commands ends.
	maxBatchBytes = 2 << 20
)

// Recorder holds the journal entry that is open.
type Recorder struct {
	// Enabled says that commands write their effects. It requires a Log.
	Enabled bool

	keys         *keyspace.Keyspace
	clock        clock.Clock
	log          Log
	entry        entry
	db           int
	index        uint64 // that the open entry will get
	feed         *feed  // nil without replicas
	commandCount int    // of all that were ever written
	commitTime   int64  // the latest of any entry, in Unix microseconds
	// A step is a command that is not nested. Its effects begin at stepStart, once it has any.
	stepStart       position
	stepEffectCount int
	// writeSet is nil unless the script or transaction that is running has many effects.
	writeSet *writeSet
	// confirmer is log, if that is a Confirmer.
	confirmer Confirmer
	// awaited says that a reply waits for the open entry, even if it stays empty.
	awaited bool

	// lastChanges holds, by key hash, the entry that last changed such a key, and
	// lastGlobalChange the last that changed all keys.
	lastChanges      *[changeTableSize]uint64
	lastGlobalChange uint64
}

// NewRecorder returns a Recorder with no Log.
func NewRecorder(keys *keyspace.Keyspace, clock clock.Clock) Recorder {
	return Recorder{keys: keys, clock: clock}
}

// SetLog is for Engine.SetLog.
func (r *Recorder) SetLog(log Log) {
	r.CloseEntry()
	if log == nil && r.feed != nil {
		log = discardLog{}
	}
	*r = Recorder{keys: r.keys, clock: r.clock, commitTime: r.commitTime, log: log, feed: r.feed, commandCount: r.commandCount}
	if log != nil {
		r.index, r.lastChanges = log.Next(), new([changeTableSize]uint64)
	}
	r.confirmer, _ = log.(Confirmer)
	if r.confirmer != nil {
		r.lastGlobalChange = 1 // so that every read depends on some entry
	}
}

// Log returns the current log, or nil. A new one means a new term as primary.
func (r *Recorder) Log() Log { return r.log }

// HasJournal reports whether effects are stored, and not only fed to replicas.
func (r *Recorder) HasJournal() bool { return r.log != nil && r.log != discardLog{} }

// IsReplicated reports whether the log is a Confirmer.
func (r *Recorder) IsReplicated() bool { return r.confirmer != nil }

// CommitTime returns a lower bound for the commit time of later entries, in Unix microseconds.
func (r *Recorder) CommitTime() int64 { return r.commitTime }

// AdvanceCommitTime raises CommitTime to that of an entry or snapshot that is being loaded.
func (r *Recorder) AdvanceCommitTime(commitTime int64) { r.commitTime = max(r.commitTime, commitTime) }

// OpenIndex returns the index that the open entry will get.
func (r *Recorder) OpenIndex() uint64 { return r.index }

// LastIndex returns the index of the last entry that has effects, open or not, or
// zero if there is no log.
func (r *Recorder) LastIndex() uint64 {
	if r.log != nil && r.entry.size() == 0 {
		return r.index - 1
	}
	return r.index
}

// Barrier returns OpenIndex, and has that entry appended even without effects. Its
// release proves that the node was the primary at the time of the call.
func (r *Recorder) Barrier() uint64 {
	r.awaited = true
	return r.index
}

// ResolveDependency returns the entry whose release lets a reply be sent, given the
// last entry whose writes the reply shows.
func (r *Recorder) ResolveDependency(index uint64) uint64 {
	if r.confirmer != nil && r.confirmer.ConfirmsReads() {
		return r.Barrier()
	}
	return min(index, r.LastIndex()) // A key can be marked by an entry that never got an effect.
}

// IsFull reports whether the open entry should be closed before another request runs.
func (r *Recorder) IsFull() bool { return r.entry.size() > maxBatchBytes }

// CloseEntry appends and flushes the open entry, and returns LastIndex: memory holds
// the effects up to that entry and no others. Call it only between whole commands.
func (r *Recorder) CloseEntry() uint64 {
	if r.AppendEntry() {
		r.log.Flush()
	}
	return r.LastIndex()
}

// AppendEntry is CloseEntry without the flush. It reports whether one is needed.
func (r *Recorder) AppendEntry() bool {
	if r.feed != nil {
		r.feed.flush(r)
	}
	switch {
	case r.entry.size() > 0 && r.HasJournal():
		r.AdvanceCommitTime(r.clock.Now().UnixMicro())
		r.entry.appendTo(r.log, r.commitTime)
	case r.entry.size() > 0 || r.awaited:
		r.log.AppendSegments(nil)
	default:
		return false
	}
	r.index, r.awaited = r.index+1, false
	r.resetEntry()
	return true
}

// Discard drops the open entry, for an engine that stops.
func (r *Recorder) Discard() {
	if r.feed != nil {
		r.feed.reset()
	}
	r.resetEntry()
}

func (r *Recorder) resetEntry() {
	r.entry.truncate(position{})
	r.db, r.writeSet, r.stepEffectCount = 0, nil, 0
	if cap(r.entry.Buf) > maxReusedBytes {
		r.entry.Release()
	}
}

// BeginStep precedes every command that is not part of a transaction or script.
func (r *Recorder) BeginStep() { r.stepEffectCount = 0 }

// BeginCommand returns the open entry, ready for one command in the given database.
func (r *Recorder) BeginCommand(db int) *resp.Writer {
	if r.stepEffectCount == 0 {
		r.stepStart = r.entry.end()
	}
	r.stepEffectCount++
	r.commandCount++
	if db != r.db {
		r.db = db
		r.entry.Array(2)
		r.entry.String("SELECT")
		r.entry.BulkInt(int64(db))
	}
	return &r.entry.Writer
}

// AppendRaw adds a command that is already in RESP.
func (r *Recorder) AppendRaw(db int, raw []byte) {
	w := r.BeginCommand(db)
	w.Buf = buffer.Append(w.Buf, raw)
}

// AppendDeletion adds a command that no client has sent. cause is Expired or Evicted.
func (r *Recorder) AppendDeletion(db int, cause journal.MarkerKind, name string, args ...[]byte) {
	w := r.BeginCommand(db)
	r.entry.mark(cause)
	writeCommand(w, name, args)
}

// WriteArg adds an argument to the command that has been begun. If pin is not nil, it is
// taken over and arg is not copied.
func (r *Recorder) WriteArg(arg []byte, pin *buffer.Shared) {
	if pin == nil {
		r.entry.Bulk(arg)
	} else {
		r.entry.writePinned(arg, pin)
	}
}

func writeCommand(w *resp.Writer, name string, args [][]byte) {
	w.Array(1 + len(args))
	w.String(name)
	for _, arg := range args {
		w.Bulk(arg)
	}
}

// EndCommand follows every command while Enabled. nested says that it is part of a
// transaction or script.
func (r *Recorder) EndCommand(nested bool) {
	if r.feed != nil || r.stepEffectCount > 1 || r.entry.size() > coalesceThreshold {
		r.endCommandSlow(nested)
	}
}

func (r *Recorder) endCommandSlow(nested bool) {
	if nested {
		if r.entry.size() > coalesceThreshold {
			r.coalesce()
		}
		return
	}
	r.writeSet = nil
	if r.stepEffectCount > 1 {
		r.entry.markTransaction(r.stepStart)
	}
	if r.feed != nil && r.commandCount != r.feed.startCount {
		r.feed.endStep(r)
	}
	// Only a transaction from another server puts further steps into an entry this long.
	if r.feed == nil && r.stepEffectCount > 0 && r.stepStart.size > coalesceThreshold {
		r.entry.moveToChunks(position{})
	}
}

// Mentions reports whether the open entry has name as an argument.
func (r *Recorder) Mentions(name []byte) bool { return r.entry.hasArg(name) }
