package effect

// The effects of a script or transaction are one journal entry, which stays in
// memory until it ends. A loop can write to the same keys without end, so past a
// threshold the Recorder notes which keys change. Whenever their values are much
// smaller than the commands that led to them, a RESTORE or DEL of each key replaces
// those commands. The entry thus follows the size of the changed keys, not the
// number of writes, and is still applied whole or not at all.

import (
	"maps"
	"slices"

	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
)

const (
	// coalesceThreshold is the bytes of effects that are never replaced, and
	// coalesceInterval the minimum growth between two attempts.
	coalesceThreshold = 3 << 20
	coalesceInterval  = 512 << 10
	// restoreOverhead is about the size of a RESTORE without its key and value.
	restoreOverhead = 96
)

// writeSet is what the effects from some offset of the open entry on have changed.
type writeSet struct {
	offset      position
	selectedDB  int // at that offset
	nextAttempt int // the length of the entry at which to try again
	databases   map[int]*changedDB
}

// changedDB is what has happened to the contents that a database number has now.
type changedDB struct {
	origin  int // their number at the offset
	flushed bool
	// existed holds the changed keys, and whether each existed at the offset or flush.
	existed map[string]bool
}

func (w *writeSet) findOrAddDB(index int) *changedDB {
	db := w.databases[index]
	if db == nil {
		db = &changedDB{origin: index, existed: map[string]bool{}}
		w.databases[index] = db
	}
	return db
}

func (w *writeSet) addKey(k *keyspace.Key, existed bool) {
	db := w.findOrAddDB(k.DB().Index)
	if _, known := db.existed[string(k.Name)]; !known {
		db.existed[string(k.Name)] = existed
	}
}

// coalesce follows a nested command while the open entry is over coalesceThreshold.
func (r *Recorder) coalesce() {
	size := r.entry.size()
	switch w := r.writeSet; {
	case w == nil:
		r.writeSet = &writeSet{offset: r.entry.end(), selectedDB: r.db, nextAttempt: size + coalesceInterval, databases: map[int]*changedDB{}}
	case size >= w.nextAttempt:
		stateSize := w.measureState(r.keys)
		if 2*stateSize < size-w.offset.size {
			r.entry.truncate(w.offset)
			r.db = w.selectedDB
			w.writeState(r, r.keys)
		}
		// An attempt costs time in proportion to stateSize, so the interval grows with it.
		w.nextAttempt = max(w.offset.size+2*stateSize, r.entry.size()+max(stateSize/4, coalesceInterval))
	}
	r.entry.moveToChunks(r.writeSet.offset)
}

// measureState returns about the bytes that writeState would write. It forgets the
// keys that were created and deleted again.
func (w *writeSet) measureState(ks *keyspace.Keyspace) (size int) {
	var k keyspace.Key
	for index, db := range w.databases {
		for name, existed := range db.existed {
			switch {
			case ks.DB(index).Peek(&k, []byte(name)):
				size += restoreOverhead + k.Memory()
			case existed:
				size += restoreOverhead + len(name)
			default:
				delete(db.existed, name)
			}
		}
	}
	return size
}

// writeState writes effects that lead from the data at the offset to the data now.
func (w *writeSet) writeState(r *Recorder, ks *keyspace.Keyspace) {
	indexes := slices.Sorted(maps.Keys(w.databases))
	w.writeSwaps(r, indexes)
	var k keyspace.Key
	for _, index := range indexes {
		db := w.databases[index]
		if db.flushed {
			r.BeginCommand(index).Strings("FLUSHDB")
		}
		for name := range db.existed {
			r.entry.moveToChunks(w.offset)
			out := r.BeginCommand(index)
			if !ks.DB(index).Peek(&k, []byte(name)) {
				out.Strings("DEL", name)
				continue
			}
			out.Array(RestoreWordCount)
			r.writeValue(&k)
		}
	}
}

// writeValue is WriteRestore for the current value of k. A long payload is not copied.
func (r *Recorder) writeValue(k *keyspace.Key) {
	size := k.Memory()
	if size < maxReusedBytes {
		snapshot.ShowDump(k, func(payload []byte) { r.WriteRestore(k.Name, k.ExpiresAt(), payload, nil) })
		return
	}
	payload := snapshot.DumpInto(buffer.Get(restoreOverhead+size), k)
	r.WriteRestore(k.Name, k.ExpiresAt(), payload, buffer.NewShared(payload))
}

// writeSwaps writes a SWAPDB for each database that has another's contents.
func (w *writeSet) writeSwaps(r *Recorder, indexes []int) {
	contents := slices.Clone(indexes) // the origin of what is at indexes[i] in the replay
	for i, index := range indexes {
		if j := slices.Index(contents, w.databases[index].origin); j != i {
			contents[i], contents[j] = contents[j], contents[i]
			out := r.BeginCommand(r.db)
			out.Array(3)
			out.String("SWAPDB")
			out.BulkInt(int64(index))
			out.BulkInt(int64(indexes[j]))
		}
	}
}

// RestoreWordCount is the number of words that WriteRestore writes.
const RestoreWordCount = 6

// WriteRestore writes the words of an effect that gives a key the value in a DUMP
// payload and an expiration time, zero for none. pin is as for WriteArg.
func (r *Recorder) WriteRestore(name []byte, expiresAt int64, payload []byte, pin *buffer.Shared) {
	out := &r.entry
	out.String("RESTORE")
	out.Bulk(name)
	out.BulkInt(expiresAt)
	r.WriteArg(payload, pin)
	out.String("REPLACE")
	out.String("ABSTTL")
}
