package effect

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

func TestManyStepsOfOneEntryAreHeldInChunks(t *testing.T) {
	var r Recorder
	r.SetLog(discardLog{})
	var expected []byte
	// Each command has 1 kB, so Buf is left empty at the end of a chunk.
	for i := range 32 * buffer.ChunkSize >> 10 {
		command := resp.AppendCommand(nil, "DEL", fmt.Sprintf("%01002d", i))
		expected = append(expected, command...)
		r.BeginStep()
		r.AppendRaw(0, command)
		r.EndCommand(false)
	}
	if len(r.entry.Buf) != 0 || !bytes.Equal(readEntry(&r.entry, position{}), expected) {
		t.Errorf("len(Buf) = %d, expected all %d bytes of the commands in chunks", len(r.entry.Buf), len(expected))
	}
	if r.LastIndex() != r.OpenIndex() || !r.AppendEntry() {
		t.Error("an entry that is all in chunks counts as empty")
	}
}
