package journal

import (
	"errors"
	"fmt"
	"testing"

	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func encodeSegment(version uint32, entries ...string) []byte {
	h := segmentHeader{version: version, first: 1, salt: 1, id: ID{1}}
	segment := h.encode()
	for i, data := range entries {
		offset := len(segment)
		segment = append(appendRecord(segment, uint64(len(data)), uint64(i+1), 0), data...)
		record(segment[offset:]).finish(h.salt, int64(offset), int64(offset), Checksum([]byte(data)))
	}
	return segment
}

func newDiskWithSegment(t *testing.T, segment []byte) *vfs.Mem {
	fsys := vfs.NewMem()
	must(t, errors.Join(vfs.MkdirAll(fsys, journalDirectory), vfs.WriteFile(fsys, firstSegment, segment)))
	return fsys
}

// describeSegments returns the first index and version of each segment.
func describeSegments(t *testing.T, fsys vfs.FS) (text string) {
	firstIndexes, err := listSegments(fsys, journalDirectory)
	must(t, err)
	for _, first := range firstIndexes {
		s, err := openScanner(fsys, journalDirectory, first)
		must(t, err)
		must(t, errors.Join(s.readHeader(), s.file.Close()))
		text += fmt.Sprintf("%d:v%d ", first, s.version)
	}
	return text
}

func TestNoEntryIsAppendedToASegmentOfVersion1(t *testing.T) {
	for _, c := range []struct {
		stored            []string
		truncateAt        uint64
		segments, entries string
	}{
		{nil, 0, "1:v2 ", "[new]"},
		{[]string{"a", "b"}, 0, "1:v1 3:v2 ", "[a b new]"},
		{[]string{"a", "b"}, 2, "1:v1 2:v2 ", "[a new]"},
		{[]string{"a", "b"}, 1, "1:v2 ", "[new]"},
	} {
		fsys := newDiskWithSegment(t, encodeSegment(1, c.stored...))
		j, _ := open(t, fsys, Options{})
		if c.truncateAt != 0 {
			must(t, j.Truncate(c.truncateAt))
		}
		commit(j, "new")
		fsys = fsys.PowerCut(0)
		if _, entries := open(t, fsys, Options{}); fmt.Sprint(entries) != c.entries || describeSegments(t, fsys) != c.segments {
			t.Errorf("%+v: got %v in segments %s", c, entries, describeSegments(t, fsys))
		}
	}
}

func TestUpgradeSurvivesAPowerCutAtEveryStep(t *testing.T) {
	for operationCount, finished := 0, false; !finished; operationCount++ {
		fsys := newDiskWithSegment(t, encodeSegment(1, "a", "b"))
		fsys.FailAfter(operationCount)
		j, err := Open(fsys, dir, Options{}, ignore)
		if finished = err == nil; finished {
			_ = j.Close()
		}
		for seed := range uint64(10) {
			if _, entries := open(t, fsys.PowerCut(seed), Options{}); fmt.Sprint(entries) != "[a b]" {
				t.Fatalf("after %d operations, seed %d: got %v", operationCount, seed, entries)
			}
		}
	}
}

func TestALaterVersionIsRefused(t *testing.T) {
	if _, err := Open(newDiskWithSegment(t, encodeSegment(Version+1, "a")), dir, Options{}, ignore); !errors.Is(err, ErrVersion) {
		t.Errorf("got %v, expected ErrVersion", err)
	}
}
