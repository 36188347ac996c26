package journal

// A segment that has lost its tail, or a directory that has lost its newest segment,
// looks like a shorter journal. The end record, a separate file, is the evidence:
//
//	magic[8] version:4 segment:8 last:8 id[16] crc:4
//
// It is a lower bound. It names only a segment and an entry that are already durable,
// and it is deleted durably before any entry is removed on purpose. It fits in one
// sector, so an overwrite is atomic. A timer goroutine writes it; no commit waits.

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const (
	endFile       = "end"
	endMagic      = "RDSTJEND"
	endVersion    = 1
	endRecordSize = 48
	endInterval   = time.Second
)

// EndRecord is how far a journal is known to have been durable. The zero value
// stands for a journal without a record.
type EndRecord struct {
	ID      ID
	Segment uint64 // the first index of the newest segment
	Last    uint64 // the index of the last synced entry
	// Invalid means that the file exists but cannot be decoded. It holds no data, so
	// it is ignored and rewritten.
	Invalid bool
}

func (r EndRecord) encode() []byte {
	b := le.AppendUint32([]byte(endMagic), endVersion)
	b = le.AppendUint64(b, r.Segment)
	b = le.AppendUint64(b, r.Last)
	b = append(b, r.ID[:]...)
	return le.AppendUint32(b, Checksum(b))
}

func decodeEndRecord(b []byte) EndRecord {
	if len(b) != endRecordSize || string(b[:8]) != endMagic || le.Uint32(b[8:]) != endVersion || le.Uint32(b[44:]) != Checksum(b[:44]) {
		return EndRecord{Invalid: true}
	}
	return EndRecord{Segment: le.Uint64(b[12:]), Last: le.Uint64(b[20:]), ID: ID(b[28:44])}
}

func readEndRecord(fsys vfs.FS, directory string) (EndRecord, error) {
	b, err := vfs.ReadFile(fsys, filepath.Join(directory, endFile))
	if errors.Is(err, fs.ErrNotExist) {
		return EndRecord{}, nil
	} else if err != nil {
		return EndRecord{}, err
	}
	return decodeEndRecord(b), nil
}

// write stores the record durably. With overwrite, the file already holds a record,
// and is updated without allocating disk space.
func (r EndRecord) write(fsys vfs.FS, directory string, overwrite bool) error {
	name := filepath.Join(directory, endFile)
	if !overwrite {
		return vfs.WriteFile(fsys, name, r.encode())
	}
	f, err := fsys.OpenWrite(name)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(r.encode(), 0); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// removeEndRecord syncs the directory even if the file is absent, since an earlier
// removal may not be durable yet.
func removeEndRecord(fsys vfs.FS, directory string) error {
	err := fsys.Remove(filepath.Join(directory, endFile))
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = fsys.SyncDir(directory)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// verify returns a *DamageError if the segments that were read end before the record.
// Without segments, id is the journal that the caller expects, or zero for any.
func (r EndRecord) verify(directory string, scans []*segmentScanner, id ID, after uint64) error {
	if len(scans) == 0 {
		if r.Last <= after || id != (ID{}) && id != r.ID {
			return nil
		}
		return &DamageError{File: filepath.Join(directory, segmentName(r.Segment)), Next: after + 1,
			Cause: fmt.Errorf("all segments are missing, but entries up to %d had been synced", r.Last)}
	}
	switch s := scans[len(scans)-1]; {
	case s.id != r.ID:
	case s.first < r.Segment:
		return s.newDamageError(fmt.Errorf("the later segment %s is missing", segmentName(r.Segment)))
	case s.next <= r.Last:
		return s.newDamageError(fmt.Errorf("%w, but entries up to %d had been synced", s.stopReason, r.Last))
	}
	return nil
}

// scheduleEndRecord has the record updated within endInterval. The caller holds mu.
func (j *Journal) scheduleEndRecord() {
	if !j.endScheduled {
		j.endScheduled = true
		j.endTimer.Reset(endInterval)
	}
}

// updateEndRecord stores the journal's present end. A failure loses no entry, so it is
// logged and retried with a new file. The caller does not hold mu.
func (j *Journal) updateEndRecord() {
	j.endMu.Lock()
	defer j.endMu.Unlock()
	j.mu.Lock()
	j.endScheduled = false
	// After a failed rewind, Synced may count entries that have been removed.
	current, stopped := EndRecord{ID: j.id, Segment: j.active.first, Last: j.Synced()}, j.Err() != nil
	j.mu.Unlock()
	if stopped || current == j.storedEnd {
		return
	}
	err := current.write(j.fs, j.directory, j.storedEnd.Segment != 0)
	if err == nil {
		j.storedEnd, j.endFailed = current, false
		return
	}
	if !j.endFailed {
		j.log.Warn("Cannot update the journal's end record; retrying every second", "error", err)
	}
	j.storedEnd, j.endFailed = EndRecord{}, true
	j.mu.Lock()
	defer j.mu.Unlock()
	j.scheduleEndRecord()
}
