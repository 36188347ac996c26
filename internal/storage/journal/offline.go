package journal

// Operations on a journal that is not open.

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// Summary describes the journal in a directory.
type Summary struct {
	ID       ID
	Segments int    // zero if there is no journal
	First    uint64 // the index of the oldest entry kept
	Bytes    int64  // the size of the segment files
	End      EndRecord
}

// Stat describes the journal in dir. It fails only if no segment has a good header.
func Stat(fsys vfs.FS, dir string) (Summary, error) {
	directory := filepath.Join(dir, Directory)
	firstIndexes, err := listSegments(fsys, directory)
	if err != nil {
		return Summary{}, err
	}
	end, err := readEndRecord(fsys, directory)
	if err != nil || len(firstIndexes) == 0 {
		return Summary{End: end}, err
	}
	summary := Summary{Segments: len(firstIndexes), First: firstIndexes[0], End: end}
	var headerErr error
	for _, first := range slices.Backward(firstIndexes) {
		s, err := openScanner(fsys, directory, first)
		if err != nil {
			return summary, err
		}
		summary.Bytes += s.size
		if summary.ID == (ID{}) {
			headerErr = s.readHeader()
			summary.ID = s.id
		}
		if err := s.file.Close(); err != nil {
			return summary, err
		}
	}
	return summary, headerErr
}

// Tail describes where a journal ends.
type Tail struct {
	Last   uint64 // the index of the last entry
	File   string
	Offset int64
	Torn   int64 // how many bytes from Offset on an interrupted write left
}

// Read passes the entries of the journal in dir that follow index after to
// apply, and changes nothing.
func Read(fsys vfs.FS, dir string, after uint64, apply func(Entry) error) (Tail, error) {
	scans, _, err := readJournal(fsys, filepath.Join(dir, Directory), ID{}, after, apply)
	if err != nil || len(scans) == 0 {
		return Tail{Last: after}, err
	}
	s := scans[len(scans)-1]
	return Tail{Last: s.next - 1, File: s.name, Offset: s.end, Torn: s.tornBytes}, nil
}

// FindHighestIndex returns the highest index in any intact record header of the segments in
// dir, which may be damaged.
func FindHighestIndex(fsys vfs.FS, dir string) (uint64, error) {
	directory := filepath.Join(dir, Directory)
	firstIndexes, err := listSegments(fsys, directory)
	if err != nil || len(firstIndexes) == 0 {
		return 0, err
	}
	s, err := openScanner(fsys, directory, firstIndexes[len(firstIndexes)-1])
	if err != nil {
		return 0, err
	}
	highest := s.next - 1
	if s.readHeader() == nil {
		err = s.search(func(r record) bool {
			if !r.isCloseRecord() {
				highest = max(highest, r.index())
			}
			return true
		})
	}
	return highest, errors.Join(err, s.file.Close())
}

// CopyTo copies the segments and the end record of the journal in dir into another directory.
func CopyTo(fsys vfs.FS, dir, target string) error {
	directory := filepath.Join(dir, Directory)
	firstIndexes, err := listSegments(fsys, directory)
	if err == nil {
		err = vfs.MkdirAll(fsys, target)
	}
	for i := 0; i < len(firstIndexes) && err == nil; i++ {
		err = vfs.Copy(fsys, filepath.Join(directory, segmentName(firstIndexes[i])), filepath.Join(target, segmentName(firstIndexes[i])))
	}
	if err != nil {
		return err
	}
	if err := vfs.Copy(fsys, filepath.Join(directory, endFile), filepath.Join(target, endFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// TruncateAt deletes, durably, all that lies from an offset of a segment file on. At the
// offset of an entry, that leaves the journal as it was before the entry.
func TruncateAt(fsys vfs.FS, file string, offset int64) error {
	first, _ := parseSegmentName(filepath.Base(file))
	if offset == 0 {
		return removeFrom(fsys, filepath.Dir(file), first)
	}
	if err := removeFrom(fsys, filepath.Dir(file), first+1); err != nil {
		return err
	}
	f, err := fsys.OpenWrite(file)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(offset), f.Sync(), f.Close())
}

// Remove deletes the journal in dir, durably.
func Remove(fsys vfs.FS, dir string) error { return removeFrom(fsys, filepath.Join(dir, Directory), 0) }

// removeFrom deletes from the newest segment backwards, so that it never leaves a gap.
// The end record is removed first, so that it is never ahead of the segments.
func removeFrom(fsys vfs.FS, directory string, from uint64) error {
	if err := removeEndRecord(fsys, directory); err != nil {
		return err
	}
	firstIndexes, err := listSegments(fsys, directory)
	for i := len(firstIndexes) - 1; i >= 0 && firstIndexes[i] >= from && err == nil; i-- {
		if err = fsys.Remove(filepath.Join(directory, segmentName(firstIndexes[i]))); err == nil {
			err = fsys.SyncDir(directory)
		}
	}
	return err
}
