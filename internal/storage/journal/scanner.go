package journal

// Recovery must distinguish a torn tail, which holds no durable entry, from corruption,
// which may. Two rules of the writer make that possible:
//
//   - A segment is synced in full before the next is created, and is created
//     atomically. So only the last segment can be torn, and never in its header.
//   - Each record states how much of its segment was durable when it was written.
//
// A bad record in the last segment is therefore damage if any intact record after
// it says that it was durable. If none does, all that follows may have been in
// flight together, and a power cut may have kept any part of it.

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const (
	readAhead = 256 << 10
	// maxIdleWindow is the largest read buffer that is kept for much smaller entries.
	maxIdleWindow = 4 << 20
)

// DamageError reports bytes that were once durable and are now wrong or missing.
type DamageError struct {
	File   string
	Offset int64
	Next   uint64 // the first entry that cannot be read
	Cause  error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("journal file %s is damaged at offset %d (entry %d): %v", e.File, e.Offset, e.Next, e.Cause)
}

func (e *DamageError) Unwrap() error { return e.Cause }

func listSegments(fsys vfs.FS, directory string) ([]uint64, error) {
	names, err := fsys.List(directory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var firstIndexes []uint64
	for _, name := range names {
		if first, ok := parseSegmentName(name); ok {
			firstIndexes = append(firstIndexes, first)
		}
	}
	return firstIndexes, err
}

// countObsoleteSegments counts the leading segments that hold no entry after the given one.
func countObsoleteSegments(firstIndexes []uint64, after uint64) int {
	at, found := slices.BinarySearch(firstIndexes, after+1)
	if found {
		return at
	}
	return max(0, at-1)
}

// EntryError reports an intact entry that could not be applied.
type EntryError struct {
	File   string
	Offset int64
	Index  uint64
	Cause  error
}

func (e *EntryError) Error() string {
	return fmt.Sprintf("journal file %s, offset %d (entry %d): %v", e.File, e.Offset, e.Index, e.Cause)
}

func (e *EntryError) Unwrap() error { return e.Cause }

// readJournal reads the segments and verifies them against the end record.
func readJournal(fsys vfs.FS, directory string, id ID, after uint64, apply func(Entry) error) ([]*segmentScanner, EndRecord, error) {
	end, err := readEndRecord(fsys, directory)
	if err != nil {
		return nil, end, err
	}
	scans, err := readSegments(fsys, directory, after, apply)
	if err == nil {
		err = end.verify(directory, scans, id, after)
	}
	return scans, end, err
}

// readSegments skips the obsolete segments unread: a compaction that was
// interrupted may have left any of them behind.
func readSegments(fsys vfs.FS, directory string, after uint64, apply func(Entry) error) ([]*segmentScanner, error) {
	firstIndexes, err := listSegments(fsys, directory)
	if err != nil {
		return nil, err
	}
	firstIndexes = firstIndexes[countObsoleteSegments(firstIndexes, after):]
	scans := make([]*segmentScanner, 0, len(firstIndexes))
	for i, first := range firstIndexes {
		s, err := openScanner(fsys, directory, first)
		if err != nil {
			return nil, err
		}
		var previous *segmentScanner
		if i > 0 {
			previous = scans[i-1]
		}
		err = s.read(previous, after, apply)
		if err == nil && i == len(firstIndexes)-1 {
			err = s.checkTail(after)
		}
		if err := errors.Join(err, s.file.Close()); err != nil {
			return nil, err
		}
		scans = append(scans, s)
	}
	return scans, nil
}

// segmentScanner reads one segment.
type segmentScanner struct {
	segmentHeader
	name string
	file vfs.File
	size int64

	next       uint64 // the index that the record at end should have
	term       uint64 // of the last good record
	end        int64  // of the last good record
	durable    int64  // the highest durable field of the good records
	stopReason error  // why there is no good record at end
	tornBytes  int64  // bytes from end to the last that is not zero

	sparseIndex  []indexPoint
	window       []byte
	windowOffset int64
}

func openScanner(fsys vfs.FS, directory string, first uint64) (*segmentScanner, error) {
	s := &segmentScanner{name: filepath.Join(directory, segmentName(first)), next: first}
	var err error
	if s.file, err = fsys.Open(s.name); err != nil {
		return nil, err
	}
	if s.size, err = s.file.Size(); err != nil {
		return nil, errors.Join(err, s.file.Close())
	}
	return s, nil
}

// peek returns at least n bytes from off, or all that the file has.
func (s *segmentScanner) peek(offset, n int64) ([]byte, error) {
	n = min(n, s.size-offset)
	if offset < s.windowOffset || offset+n > s.windowOffset+int64(len(s.window)) {
		size := int(min(max(n, readAhead), s.size-offset))
		if cap(s.window) < size || cap(s.window) > max(4*size, maxIdleWindow) {
			buffer.Put(s.window)
			s.window = buffer.Get(size)
		}
		s.window, s.windowOffset = s.window[:size], offset
		if _, err := s.file.ReadAt(s.window, offset); err != nil {
			s.window = nil
			return nil, fmt.Errorf("read %s at offset %d: %w", s.name, offset, err)
		}
	}
	return s.window[offset-s.windowOffset:], nil
}

func (s *segmentScanner) newDamageError(cause error) error {
	return &DamageError{File: s.name, Offset: s.end, Next: s.next, Cause: cause}
}

func (s *segmentScanner) readHeader() error {
	b, err := s.peek(0, segmentHeaderSize)
	if err != nil {
		return err
	}
	s.segmentHeader, err = decodeSegmentHeader(b)
	switch {
	case errors.Is(err, ErrVersion):
		return fmt.Errorf("%s: %w", s.name, err)
	case err != nil:
		return s.newDamageError(err)
	case s.first != s.next:
		return s.newDamageError(fmt.Errorf("the segment was renamed: it begins at entry %d", s.first))
	}
	return nil
}

// checkContinuity reads the header, and checks that the segment continues the one before
// it or, if it is the first, the snapshot.
func (s *segmentScanner) checkContinuity(previous *segmentScanner, after uint64) error {
	first := s.next
	if previous == nil {
		if first > after+1 {
			s.next = after + 1
			return s.newDamageError(fmt.Errorf("entries %d to %d are missing: a snapshot or an older segment has been removed", after+1, first-1))
		}
		return s.readHeader()
	}
	if previous.next != first {
		return previous.newDamageError(fmt.Errorf("%w, and the next segment begins at entry %d", previous.stopReason, first))
	}
	s.term, s.window, previous.window = previous.term, previous.window[:0], nil
	if err := s.readHeader(); err != nil {
		return err
	}
	if s.id != previous.id {
		return s.newDamageError(errors.New("the segment belongs to another journal"))
	}
	return nil
}

// read applies the entries up to the first record that is not good.
func (s *segmentScanner) read(previous *segmentScanner, after uint64, apply func(Entry) error) error {
	if err := s.checkContinuity(previous, after); err != nil {
		return err
	}
	s.end, s.durable = segmentHeaderSize, segmentHeaderSize
	for {
		entry, found, err := s.nextEntry()
		if !found {
			return err
		}
		offset := s.end - recordHeaderSize - int64(len(entry.Data))
		if entry.Index > after {
			if err := apply(entry); err != nil {
				return &EntryError{File: s.name, Offset: offset, Index: entry.Index, Cause: err}
			}
		}
		s.sparseIndex = appendIndexPoint(s.sparseIndex, indexPoint{entry.Index, offset})
	}
}

// nextEntry advances past the next entry, unless a record that is not good comes first.
func (s *segmentScanner) nextEntry() (entry Entry, found bool, err error) {
	for {
		r, err := s.record()
		if r == nil {
			return entry, false, err
		}
		if r.index() != s.next || r.durable() > s.end {
			return entry, false, s.newDamageError(fmt.Errorf("entry %d is out of order", r.index()))
		}
		s.term, s.durable = r.term(), max(s.durable, r.durable())
		s.end += int64(len(r))
		if !r.isCloseRecord() {
			s.next++
			return Entry{Index: r.index(), Term: r.term(), Data: r[recordHeaderSize:]}, true, nil
		}
	}
}

// record returns the good record at end. If there is none it sets stopReason.
func (s *segmentScanner) record() (record, error) {
	b, err := s.peek(s.end, recordHeaderSize)
	if err != nil {
		return nil, err
	}
	switch r := record(b); {
	case len(r) < recordHeaderSize:
		s.stopReason = errors.New("the file ends")
	case !r.hasValidSum(s.salt, s.end):
		s.stopReason = errors.New("wrong checksum in a record header")
	case r.length() > uint64(s.size-s.end-recordHeaderSize):
		s.stopReason = errors.New("the file ends within an entry")
	default:
		size := recordHeaderSize + int64(r.length())
		if r, err = s.peek(s.end, size); err != nil {
			return nil, err
		}
		if r.crc() == crc32.Checksum(r[recordHeaderSize:size], castagnoli) {
			return r[:size:size], nil
		}
		s.stopReason = errors.New("wrong checksum in an entry")
	}
	return nil, nil
}

// checkTail decides whether the last segment may end where its good records do.
func (s *segmentScanner) checkTail(after uint64) error {
	switch wasSynced, err := s.findLaterSync(); {
	case err != nil:
		return err
	case wasSynced:
		return s.newDamageError(fmt.Errorf("%w, and later commits follow", s.stopReason))
	case s.next <= after:
		return s.newDamageError(fmt.Errorf("%w, but the snapshot reaches entry %d", s.stopReason, after))
	}
	return nil
}

// findLaterSync searches past end for a record whose durable field covers end.
func (s *segmentScanner) findLaterSync() (wasSynced bool, err error) {
	err = s.search(func(r record) bool {
		wasSynced = r.durable() > s.end
		return !wasSynced
	})
	return wasSynced, err
}

// search tries every offset from end on, and passes each intact record header to
// visit until that returns false. It also sets tornBytes.
func (s *segmentScanner) search(visit func(record) bool) error {
	maxEntryCount := uint64(s.size-s.end) / recordHeaderSize
	for offset := s.end; offset < s.size; {
		b, err := s.peek(offset, readAhead)
		if err != nil {
			return err
		}
		used := len(bytes.TrimRight(b, "\x00"))
		if used > 0 {
			s.tornBytes = offset + int64(used) - s.end
		}
		for i := 0; i < used && i+recordHeaderSize <= len(b); i++ {
			if r := record(b[i:]); r.index()-s.next <= maxEntryCount && r.hasValidSum(s.salt, offset+int64(i)) && !visit(r) {
				return nil
			}
		}
		offset += int64(len(b))
		if offset < s.size {
			offset -= recordHeaderSize - 1
		}
	}
	return nil
}
