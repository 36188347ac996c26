package journal

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// scribblingPin overwrites its bytes when it is released.
type scribblingPin struct {
	bytes    []byte
	pinCount *atomic.Int64
}

func (p scribblingPin) Unpin() {
	clear(p.bytes)
	p.pinCount.Add(-1)
}

func TestSegmentedEntriesAreWrittenWholeAndUnpinnedOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	rng := rand.New(rand.NewPCG(5, 6))
	j, expected := open(t, vfs.OS(), Options{})
	var pinCount atomic.Int64
	appendRandomEntry := func(segmentCount, maxSize int) string {
		var data []byte
		segments := make([]buffer.Segment, segmentCount)
		for i := range segments {
			s := &segments[i]
			s.Bytes = bytes.Repeat([]byte{byte(1 + rng.IntN(255))}, rng.IntN(maxSize))
			if rng.IntN(2) == 0 {
				pinCount.Add(1)
				s.Pin = scribblingPin{s.Bytes, &pinCount}
			}
			data = append(data, s.Bytes...)
		}
		j.AppendSegments(segments)
		return string(data)
	}
	for range 60 {
		expected = append(expected, appendRandomEntry(rng.IntN(5), 1<<rng.IntN(20)))
		if rng.IntN(4) == 0 {
			must(t, j.Sync())
		}
	}
	expected = append(expected, appendRandomEntry(3000, 2000)) // more parts than one pwritev takes
	must(t, j.Close())
	appendRandomEntry(10, 10)
	if _, got := open(t, vfs.OS(), Options{}); !slices.Equal(got, expected) || pinCount.Load() != 0 {
		t.Errorf("entries equal: %v, pins left: %d", slices.Equal(got, expected), pinCount.Load())
	}
}
