package psync

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/redstart-db/redstart/internal/replication/replstate"
)

func TestASnapshotEndsAtItsMark(t *testing.T) {
	mark := replstate.NewID()
	expected := "data" + mark[:39] + "-more"
	in := bufio.NewReader(iotest.OneByteReader(strings.NewReader(expected + mark + "stream")))
	got, err := io.ReadAll(&markedReader{in: in, mark: []byte(mark)})
	if rest, _ := io.ReadAll(in); err != nil || string(got) != expected || string(rest) != "stream" {
		t.Errorf("got %q and then %q: %v", got, rest, err)
	}
}
