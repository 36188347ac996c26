package effect

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

func readEntry(e *entry, from position) (data []byte) {
	for s := range e.segmentsFrom(from) {
		data = append(data, s.Bytes...)
	}
	return data
}

func TestALongEntryGrowsInChunks(t *testing.T) {
	var e entry
	var expected resp.Writer
	e.String("first")
	start := e.end()
	for i := range 5000 {
		arg := fmt.Appendf(nil, "%01000d", i)
		expected.Bulk(arg)
		if i%2000 == 1999 {
			e.writePinned(arg, buffer.NewShared(nil))
		} else {
			e.Bulk(arg)
		}
		e.moveToChunks(start)
	}
	if len(e.Buf) > 3*buffer.ChunkSize {
		t.Errorf("len(Buf) = %d, expected at most a chunk for each run between pinned arguments", len(e.Buf))
	}
	if !bytes.Equal(readEntry(&e, start), expected.Buf) || e.size() != start.size+len(expected.Buf) {
		t.Error("the entry differs from the arguments that were written")
	}
	e.truncate(start)
	if actual := string(readEntry(&e, position{})); actual != "$5\r\nfirst\r\n" || e.size() != len(actual) {
		t.Errorf("entry after truncate = %.40q with size %d, expected only the first argument", actual, e.size())
	}
}

func TestHasArgFindsAnArgumentThatSpansSegments(t *testing.T) {
	const bulk = "$3\r\nkey\r\n"
	for split := range len(bulk) + 1 {
		e := entry{Buf: append(make([]byte, buffer.ChunkSize-split), bulk...)}
		e.moveToChunks(position{})
		e.writePinned([]byte("pinned"), buffer.NewShared(nil))
		for arg, expected := range map[string]bool{"key": true, "pinned": true, "ke": false, "pin": false} {
			if actual := e.hasArg([]byte(arg)); actual != expected {
				t.Errorf("split at %d: hasArg(%q) = %t, expected %t", split, arg, actual, expected)
			}
		}
	}
}
