package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// indexInterval is about how many bytes of a segment are read in order to find an entry.
const indexInterval = 128 << 10

// indexPoint is the offset of an entry in its segment.
type indexPoint struct {
	index  uint64
	offset int64
}

// appendIndexPoint adds m unless it is within indexInterval of the last point.
func appendIndexPoint(marks []indexPoint, m indexPoint) []indexPoint {
	if n := len(marks); n > 0 && m.offset >= marks[n-1].offset && m.offset-marks[n-1].offset < indexInterval {
		return marks
	}
	return append(marks, m)
}

// countIndexPointsBefore counts the index points of the entries before index.
func (j *Journal) countIndexPointsBefore(index uint64) int {
	n, _ := slices.BinarySearchFunc(j.sparseIndex, index, func(m indexPoint, index uint64) int { return cmp.Compare(m.index, index) })
	return n
}

// ErrEntryNotFound reports an entry that has been deleted, or is yet to be written.
var ErrEntryNotFound = errors.New("the journal does not hold the entry")

// locate returns the written part of an entry's segment, and an index point at or before the
// entry. The caller holds mu.
func (j *Journal) locate(index uint64) (segment segmentInfo, start indexPoint, err error) {
	for j.written.index < index && index <= j.Released() && j.writer != noWriter {
		j.changed.Wait() // The writer releases entries before it takes mu again.
	}
	segment = segmentInfo{j.active.first, j.written.off}
	for i := len(j.closedSegments) - 1; i >= 0 && segment.first > index; i-- {
		segment = j.closedSegments[i]
	}
	if segment.first > index || index > j.written.index {
		return segment, start, fmt.Errorf("%w: %d", ErrEntryNotFound, index)
	}
	if n := j.countIndexPointsBefore(index + 1); n > 0 && j.sparseIndex[n-1].index >= segment.first {
		return segment, j.sparseIndex[n-1], nil
	}
	return segment, indexPoint{segment.first, segmentHeaderSize}, nil
}

// cursor reads the written entries of an open journal, and keeps its file and read-ahead
// buffer between consecutive ones. Its user holds rewinding.
type cursor struct {
	journal     *Journal
	scanner     *segmentScanner
	rewindCount uint64 // of the journal, when scan was opened
}

// read returns an entry, whose Data is valid until the next call.
func (c *cursor) read(index uint64) (Entry, error) {
	j := c.journal
	if c.scanner != nil && (c.scanner.next != index || c.rewindCount != j.rewindCount) {
		c.close()
	}
	if c.scanner != nil && c.scanner.end < c.scanner.size {
		if entry, found, err := c.scanner.nextEntry(); found || err != nil {
			return entry, err
		}
	}
	j.mu.Lock()
	segment, start, err := j.locate(index)
	j.mu.Unlock()
	if err != nil {
		return Entry{}, err
	}
	return c.seek(segment, start, index)
}

// seek is read for the result of locate.
func (c *cursor) seek(segment segmentInfo, start indexPoint, index uint64) (Entry, error) {
	if c.scanner == nil || c.scanner.first != segment.first {
		c.close()
		s, err := openScanner(c.journal.fs, c.journal.directory, segment.first)
		if errors.Is(err, fs.ErrNotExist) {
			return Entry{}, fmt.Errorf("%w: %d: %w", ErrEntryNotFound, index, err)
		} else if err != nil {
			return Entry{}, err
		}
		s.size = segmentHeaderSize // Nothing is read ahead from there.
		if err = s.readHeader(); err == nil && s.id != c.journal.id {
			err = ErrClosed // Another journal has replaced this one.
		}
		if err != nil {
			return Entry{}, errors.Join(err, s.file.Close())
		}
		s.next, s.end = start.index, start.offset
		c.scanner, c.rewindCount = s, c.journal.rewindCount
	}
	s := c.scanner
	s.size = segment.size // Later bytes may yet change.
	for {
		entry, found, err := s.nextEntry()
		if err == nil && !found {
			err = s.newDamageError(s.stopReason)
		}
		if err != nil || entry.Index == index {
			return entry, err
		}
	}
}

func (c *cursor) close() {
	if c.scanner != nil {
		_ = c.scanner.file.Close() // It was only read.
		c.scanner = nil
	}
}

// ReadRange passes the written entries from first to last to visit, committed or not. It
// returns ErrEntryNotFound if they are deleted meanwhile.
func (j *Journal) ReadRange(first, last uint64, visit func(Entry)) error {
	j.rewinding.RLock()
	defer j.rewinding.RUnlock()
	c := cursor{journal: j}
	defer c.close()
	for index := first; index <= last; index++ {
		entry, err := c.read(index)
		if err != nil {
			return err
		}
		visit(entry)
	}
	return nil
}
