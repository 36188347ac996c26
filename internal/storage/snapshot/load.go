package snapshot

import (
	"errors"
	"fmt"
	"io"

	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

// ErrDatabases reports a file that was saved with more databases.
var ErrDatabases = errors.New("the setting databases is too low")

// LoadResult tells what a file held.
type LoadResult struct {
	Keys    int
	Expired int      // keys that were left out because their time had passed
	Modules []string // modules whose state, kept outside any key, was left out
}

// Short strings are stored a group at a time, so that the cache misses of finding
// their buckets overlap.
const (
	groupSize      = 48
	maxShortString = 1 << 10
)

// pendingString is a key that has been read and not yet stored.
type pendingString struct {
	rdb.Record
	hash  uint64
	bytes []byte // holds the key and value
}

type loader struct {
	LoadResult
	ks    *keyspace.Keyspace
	r     *rdb.Reader
	key   keyspace.Key
	value *value.Detached
	group [groupSize]pendingString
	count int
	// merges lets a key occur again, to add to its value.
	merges bool
}

// StateLoader reads r's current record, which holds state outside keys. It reports
// false if no module owns the record.
type StateLoader func(r *rdb.Reader) (loaded bool, err error)

// Load adds the keys of a file of the given size to ks, and passes other state to
// loadState. Keys that ks.Expired rules out are dropped. The input's Read may
// release the keyspace's lock while it waits. After an error ks holds a part of
// the file, possibly damaged, and must be discarded.
func Load(ks *keyspace.Keyspace, r *rdb.Reader, size int64, loadState StateLoader) (LoadResult, error) {
	l := &loader{ks: ks, r: r, value: value.NewDetached(ks.Heap)}
	ks.LoadingSnapshot = true
	defer func() { ks.LoadingSnapshot = false }()
	err := l.segment(size, loadState)
	return l.LoadResult, err
}

func (l *loader) segment(size int64, loadState StateLoader) error {
	ks, r := l.ks, l.r
	for {
		rec, err := r.Next()
		if err != nil {
			if errors.Is(err, io.EOF) {
				err = l.storeGroup()
			}
			return err
		}
		switch {
		case rec.Kind == rdb.Function || rec.Kind == rdb.ModuleData:
			err = l.loadModuleState(loadState)
		case rec.Kind == rdb.Aux:
		case rec.DB >= ks.Databases():
			err = r.Fail(fmt.Errorf("the file uses database %d, but %w (%d)", rec.DB, ErrDatabases, ks.Databases()))
		case rec.Kind == rdb.Size:
			// Tables for a false count take no more memory than the file has bytes.
			const bytesPerKey = 16
			keys := min(rec.Len, uint64(size/bytesPerKey))
			size -= int64(keys * bytesPerKey)
			ks.DB(rec.DB).Reserve(int(keys))
		default:
			err = l.add(rec)
		}
		if err != nil {
			return err
		}
	}
}

func (l *loader) loadModuleState(loadState StateLoader) error {
	if loadState != nil {
		if loaded, err := loadState(l.r); loaded || err != nil {
			return err
		}
	}
	if l.r.Record().Kind == rdb.Function {
		return l.r.Fail(fmt.Errorf("a function library is %w here", rdb.ErrUnsupported))
	}
	l.Modules = append(l.Modules, l.r.Record().ModuleID.Name())
	return nil
}

// merge adds the reader's current record to l.key, which exists.
func (l *loader) merge(kind value.Kind) error {
	if !l.key.Expect(kind) {
		return l.r.Fail(errors.New("the key occurs as two types"))
	}
	return l.key.Type().Merge(l.r, &l.key)
}

func expiresAtOf(rec *rdb.Record) int64 {
	if rec.ExpireAt == rdb.None {
		return 0
	}
	return max(rec.ExpireAt, 1)
}

func (l *loader) add(rec *rdb.Record) error {
	if l.ks.Expired(expiresAtOf(rec)) {
		l.Expired++
		return nil
	}
	hash := l.ks.Hash(rec.Key)
	if rec.Type != rdb.String {
		return l.decodeAndStore(rec, hash)
	}
	// The reader has decoded a string already, so store copies it once.
	if len(rec.Key)+len(rec.Value) > maxShortString {
		return l.store(rec, value.String, hash)
	}
	p := &l.group[l.count]
	p.Record, p.hash, p.bytes = *rec, hash, append(append(p.bytes[:0], rec.Key...), rec.Value...)
	p.Key, p.Value = p.bytes[:len(rec.Key)], p.bytes[len(rec.Key):]
	l.count++
	if l.count < groupSize {
		return nil
	}
	return l.storeGroup()
}

func (l *loader) decodeAndStore(rec *rdb.Record, hash uint64) error {
	t, err := l.ks.Heap.Types.OfRecord(l.r)
	if err != nil {
		return err
	}
	if l.merges {
		l.ks.DB(rec.DB).Open(&l.key, rec.Key, hash)
		if l.key.Exists() {
			return l.merge(t.Kind)
		}
	}
	l.ks.DB(rec.DB).PrefetchInsert(hash)
	if err = t.Decode(l.r, l.value); err == nil {
		return l.store(rec, t.Kind, hash)
	}
	l.value.Clear()
	if errors.Is(err, value.ErrEmpty) { // Old servers could save an empty collection.
		return nil
	}
	return err
}

func (l *loader) storeGroup() error {
	// A loop this short lets the misses in the table's directory overlap too.
	for i := range l.count {
		l.ks.DB(l.group[i].DB).PrefetchInsert(l.group[i].hash)
	}
	for i := range l.count {
		if err := l.store(&l.group[i].Record, value.String, l.group[i].hash); err != nil {
			return err
		}
	}
	l.count = 0
	return nil
}

func (l *loader) store(rec *rdb.Record, kind value.Kind, hash uint64) error {
	k := &l.key
	l.ks.DB(rec.DB).Open(k, rec.Key, hash)
	if k.Exists() {
		if l.merges {
			*l.r.Record() = *rec // The reader may be past this string, but has no unread value.
			return l.merge(kind)
		}
		l.value.Clear()
		return &rdb.Error{Offset: l.r.Offset(), Key: rec.Key, Cause: value.ErrDuplicateKey}
	}
	if len(rec.Key) > keyspace.MaxValueSize || len(rec.Value) > keyspace.MaxValueSize {
		return l.r.Fail(value.ErrTooLong)
	}
	if rec.Type == rdb.String {
		k.SetString(rec.Value, expiresAtOf(rec))
	} else {
		k.Store(kind, l.value, expiresAtOf(rec))
	}
	if rec.Idle != rdb.None {
		k.SetIdle(rec.Idle)
	}
	if rec.Freq != rdb.None {
		k.SetFrequency(uint8(rec.Freq))
	}
	l.Keys++
	return nil
}
