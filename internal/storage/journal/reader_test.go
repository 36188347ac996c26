package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func expectNext(t *testing.T, r *Reader, expected string) {
	t.Helper()
	if entry, err := r.Next(t.Context()); err != nil || string(entry.Data) != expected {
		t.Fatalf("after index %d: got %.40q, %v, expected %.40q", r.Last(), entry.Data, err, expected)
	}
}

// expectBlocked requires a synctest bubble.
func expectBlocked(t *testing.T, r *Reader) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	go func() { synctest.Wait(); cancel() }()
	if entry, err := r.Next(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %q, %v, expected Next to block", entry.Data, err)
	}
}

func countSegments(t *testing.T, fsys vfs.FS) int {
	t.Helper()
	summary, err := Stat(fsys, dir)
	must(t, err)
	return summary.Segments
}

func TestReaderFollowsTheTailAcrossRotationAndCompaction(t *testing.T) {
	const entryCount = 400
	makeEntry := func(index uint64) string { return strings.Repeat(fmt.Sprint(index), int(index*index%3000)) }
	for _, mode := range []SyncMode{Always, Never} {
		t.Chdir(t.TempDir())
		j, _ := open(t, vfs.OS(), Options{Sync: mode, SegmentSize: 200 << 10})
		r, closed := j.NewReader(0, 1<<30), make(chan error, 1)
		go func() {
			var err error
			for index := uint64(1); index <= entryCount; index++ {
				commit(j, makeEntry(index))
				if index%50 == 0 {
					err = errors.Join(err, j.Compact(index))
				}
			}
			closed <- errors.Join(err, j.Close())
		}()
		for index := uint64(1); index <= entryCount; index++ {
			expectNext(t, r, makeEntry(index))
		}
		if _, err := r.Next(t.Context()); !errors.Is(err, ErrClosed) {
			t.Errorf("at the end: got %v, expected ErrClosed", err)
		}
		r.Close()
		must(t, <-closed)
	}
}

func TestReaderRetainsSegmentsUpToItsLimit(t *testing.T) {
	const segmentBytes = segmentHeaderSize + recordHeaderSize + 1
	fsys := vfs.NewMem()
	j, _ := open(t, fsys, Options{})
	generous, strict := j.NewReader(2, 100*segmentBytes), j.NewReader(0, 3*segmentBytes)
	defer strict.Close()
	for i, expectedCount := range []int{2, 3, 4, 3, 4} {
		commit(j, fmt.Sprint(i+1))
		j.Rotate()
		must(t, j.Compact(uint64(i+1)))
		if got := countSegments(t, fsys); got != expectedCount {
			t.Fatalf("after entry %d: %d segments, expected %d", i+1, got, expectedCount)
		}
	}
	if _, err := strict.Next(t.Context()); !errors.Is(err, ErrEntryNotFound) {
		t.Errorf("past the limit: got %v, expected ErrAbsent", err)
	}
	expectNext(t, generous, "3")
	expectNext(t, generous, "4")
	if got := countSegments(t, fsys); got != 3 {
		t.Errorf("after reading: %d segments, expected 3", got)
	}
	generous.Close()
	if got := countSegments(t, fsys); got != 1 {
		t.Errorf("after Close: %d segments, expected 1", got)
	}
}

func TestReaderOfAReplicatedJournalSeesOnlyCommittedEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, _ := open(t, vfs.NewMem(), Options{Replicated: true})
		r := j.NewReader(0, 0)
		defer r.Close()
		commit(j, "one", "old")
		expectBlocked(t, r)
		j.MarkCommitted(1)
		expectNext(t, r, "one") // It reads "old" ahead.
		expectBlocked(t, r)
		must(t, j.Truncate(2))
		commit(j, "new")
		j.MarkCommitted(2)
		expectNext(t, r, "new")

		must(t, j.Reset(10))
		j.MarkCommitted(10)
		if _, err := r.Next(t.Context()); !errors.Is(err, ErrEntryNotFound) {
			t.Errorf("after Reset: got %v, expected ErrAbsent", err)
		}
	})
}

func TestReaderStartsAtAnyIndex(t *testing.T) {
	j, _ := open(t, vfs.NewMem(), Options{SegmentSize: 300 << 10})
	rng, entries := rand.New(rand.NewPCG(1, 2)), make([]string, 100)
	for i := range entries {
		entries[i] = fmt.Sprint(i) + strings.Repeat("x", rng.IntN(20000))
		commit(j, entries[i])
	}
	for i, expected := range entries {
		r := j.NewReader(uint64(i), 0)
		expectNext(t, r, expected)
		r.Close()
	}
}

// manualLog releases entries when the test advances it.
type manualLog struct {
	Watermark
	failure error
}

func (l *manualLog) Released() uint64 { return l.Index() }
func (l *manualLog) Err() error       { return l.failure }

func TestBacklogYieldsOnlyReleasedBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, log := NewBacklog(0), new(manualLog)
		r := b.NewReader(0)
		b.Append([]byte("one"), log, 1, 1)
		b.Append([]byte("two"), log, 2, 1)
		b.Append([]byte("ping"), nil, 0, 1)
		b.Append([]byte("lost"), log, 3, 1)
		for i, expected := range []string{"one", "twoping"} {
			expectBlocked(t, r)
			log.Advance(uint64(i + 1))
			expectNext(t, r, expected)
		}
		log.failure = ErrClosed
		log.Stop()
		if _, err := r.Next(t.Context()); !errors.Is(err, errUncommitted) {
			t.Errorf("after the log failed: got %v", err)
		}
	})
}

func TestBacklogIsBoundedButKeepsWhatAReaderNeeds(t *testing.T) {
	b, sent := NewBacklog(0), bytes.Repeat([]byte("0123456"), backlogChunkSize)
	r := b.NewReader(0).Clone()
	b.Append(sent, nil, 0, backlogChunkSize)
	if end := b.End(); b.NewReader(end-backlogChunkSize) == nil || b.NewReader(end-2*backlogChunkSize) != nil || b.NewReader(end+1) != nil {
		t.Error("the backlog does not hold just the last bytes")
	}
	for chunk := range slices.Chunk(sent, backlogChunkSize) {
		expectNext(t, r, string(chunk))
	}
}
