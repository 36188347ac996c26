package journal

import (
	"crypto/rand"
	"errors"
	"io"
	"path/filepath"

	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const (
	// A commit that grows the file must also store the new size, which doubles its latency. So
	// a small commit that reaches the end also writes zeros, as many as the file's size,
	// within these bounds. For a large commit the zeros would cost more than they save.
	minWriteAhead = 32 << 10
	maxWriteAhead = 1 << 20
	smallCommit   = 64 << 10

	// maxStaged is the largest commit that is copied into aligned blocks.
	maxStaged = 2 << 20
)

// segmentFile is the file that receives new records. One goroutine at a time writes it.
type segmentFile struct {
	segmentHeader
	file      vfs.File
	end       int64 // where the next record goes
	allocated int64 // the size of the file, zeros included

	// stage holds whole blocks for File.Commit. If staged, it begins with the
	// bytes of the block that end lies in.
	stage  []byte
	staged bool
}

func createSegment(fsys vfs.FS, directory string, id ID, first uint64) (*segmentFile, error) {
	var salt [8]byte
	rand.Read(salt[:])
	h := segmentHeader{version: Version, first: first, salt: le.Uint64(salt[:]), id: id}
	name := filepath.Join(directory, segmentName(first))
	if err := vfs.WriteFile(fsys, name, h.encode()); err != nil {
		return nil, err
	}
	f, err := fsys.OpenWrite(name)
	if err != nil {
		return nil, err
	}
	return &segmentFile{segmentHeader: h, file: f, end: segmentHeaderSize, allocated: segmentHeaderSize}, nil
}

// resume returns the segment that takes the entries after those that s has read. That
// is a new one if s is of an earlier version.
func (j *Journal) resume(s *segmentScanner) (*segmentFile, error) {
	active, err := resumeSegment(j.fs, s)
	if err != nil || s.version == Version {
		return active, err
	}
	if err := active.file.Close(); err != nil {
		return nil, err
	}
	if s.next > s.first { // Otherwise it has no entry, and the new file replaces it.
		j.closedSegments = append(j.closedSegments, segmentInfo{s.first, s.end})
	}
	return createSegment(j.fs, j.directory, s.id, s.next)
}

// resumeSegment opens the last segment for writing and makes what recovery read
// from it durable. A sync alone would not do: after a failed one the kernel shows
// pages that it will never store. So all that no record's durable field covers is rewritten.
func resumeSegment(fsys vfs.FS, s *segmentScanner) (*segmentFile, error) {
	f, err := fsys.OpenWrite(s.name)
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(io.NewOffsetWriter(f, s.durable), io.NewSectionReader(f, s.durable, s.end-s.durable))
	if err == nil {
		err = f.Truncate(s.end)
	}
	if err == nil {
		err = f.Sync()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &segmentFile{segmentHeader: s.segmentHeader, file: f, end: s.end, allocated: s.end}, nil
}

// append writes records, of which durable bytes of the segment are known to be
// on disk, and syncs them if asked.
func (s *segmentFile) append(records *batch, durable int64, sync bool) error {
	records.finish(s.salt, s.end, durable)
	if sync && durable == s.end && records.size <= maxStaged && len(records.pins) == 0 {
		return s.commit(records)
	}
	s.staged = false
	if err := s.file.WriteVectorAt(records.parts, s.end); err != nil {
		return err
	}
	end := s.end + records.size
	s.end, s.allocated = end, max(s.allocated, end)
	if sync {
		return s.file.Sync()
	}
	return nil
}

// commit writes records durably as whole blocks. It rewrites the start of the
// first block with the same bytes, so a torn write cannot corrupt them.
func (s *segmentFile) commit(records *batch) error {
	head := int(s.end % vfs.BlockSize)
	start := s.end - int64(head)
	used := head + int(records.size)
	size := used
	if start+int64(used) > s.allocated && used-head <= smallCommit {
		size += int(min(max(s.end, minWriteAhead), maxWriteAhead))
	}
	size = (size + vfs.BlockSize - 1) / vfs.BlockSize * vfs.BlockSize

	if size > len(s.stage) {
		// Go gives an allocation this large pages of its own, so it is aligned.
		s.stage, s.staged = make([]byte, max(size, 2*len(s.stage), 2*minWriteAhead)), false
	}
	if !s.staged {
		if _, err := s.file.ReadAt(s.stage[:head], start); err != nil {
			return err
		}
	}
	filled := s.stage[:head]
	for _, part := range records.parts {
		filled = append(filled, part...)
	}
	clear(s.stage[used:size])
	if err := s.file.Commit(s.stage[:size], start); err != nil {
		return err
	}
	copy(s.stage, s.stage[used-used%vfs.BlockSize:used])
	s.staged = true
	s.end += int64(used - head)
	s.allocated = max(s.allocated, start+int64(size))
	return nil
}
