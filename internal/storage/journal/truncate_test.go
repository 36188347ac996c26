package journal

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func TestEntriesAreReadBackAcrossTruncationsAndRestarts(t *testing.T) {
	rng, fsys, o := rand.New(rand.NewPCG(3, 4)), vfs.NewMem(), Options{SegmentSize: 600 << 10}
	j, expected := open(t, fsys, o)
	for step := range 300 {
		switch n := rng.IntN(20); {
		case n == 0 && len(expected) > 0:
			expected = expected[:max(0, len(expected)-1-rng.IntN(30))]
			must(t, j.Truncate(uint64(len(expected)+1)))
		case n == 1:
			must(t, j.Close())
			var got []string
			if j, got = open(t, fsys, o); !slices.Equal(got, expected) {
				t.Fatalf("step %d: %d entries were recovered, expected %d", step, len(got), len(expected))
			}
		default:
			for range 1 + rng.IntN(4) {
				expected = append(expected, strings.Repeat(string(rune('a'+step%26)), rng.IntN(20000)))
				j.Append([]byte(expected[len(expected)-1]))
			}
			must(t, j.Sync())
		}
		from := rng.IntN(len(expected) + 1)
		to := min(from+rng.IntN(40), len(expected))
		var got []string
		must(t, j.ReadRange(uint64(from+1), uint64(to), func(e Entry) { got = append(got, string(e.Data)) }))
		if !slices.Equal(got, expected[from:to]) {
			t.Fatalf("step %d: entries %d to %d differ", step, from+1, to)
		}
	}
}

func TestTruncationDoesNotAffectReadsOfEarlierEntries(t *testing.T) {
	j, _ := open(t, vfs.NewMem(), Options{})
	large := strings.Repeat("x", readAhead*2/3)
	commit(j, large, large, large, large)
	truncated := make(chan error, 1)
	must(t, j.ReadRange(1, 3, func(e Entry) {
		if e.Index == 1 {
			go func() { truncated <- j.Truncate(4) }()
			for range 1000 {
				runtime.Gosched()
			}
		}
	}))
	must(t, <-truncated)
}

func TestAResetJournalHoldsOnlyWhatFollows(t *testing.T) {
	fsys := vfs.NewMem()
	j, _ := open(t, fsys, Options{})
	commit(j, "a", "b")
	must(t, j.Reset(10))
	commit(j, "c")
	for _, index := range []uint64{2, 12} {
		if err := j.ReadRange(index, index, func(Entry) {}); !errors.Is(err, ErrEntryNotFound) {
			t.Errorf("entry %d: got %v", index, err)
		}
	}
	if _, got := open(t, fsys.PowerCut(1), Options{After: 10}); !slices.Equal(got, []string{"c"}) {
		t.Errorf("got %q", got)
	}
}
