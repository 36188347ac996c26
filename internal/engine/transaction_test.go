package engine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

func TestALongTransactionIsQueuedInChunks(t *testing.T) {
	const commandCount = 6000
	f := newFixture(t, config.Default())
	cl := f.connect()
	commands := make([]string, commandCount)
	for i := range commands {
		commands[i] = fmt.Sprintf("set key%d %01000d", i, i)
	}
	f.expect(cl, "multi;"+strings.Join(commands, ";"), "+OK"+strings.Repeat(" +QUEUED", commandCount))
	if size := len(cl.transaction.queue); size > 2*buffer.ChunkSize {
		t.Errorf("the queue's last buffer holds %d bytes, expected about %d at most", size, buffer.ChunkSize)
	}
	f.expect(cl, "exec", "+OK"+strings.Repeat(" +OK", commandCount-1))
	if len(f.log.entries) != 1 || f.log.entries[0] != strings.Join(commands, " ") {
		t.Errorf("the log has %d entries, expected one that equals the queued commands", len(f.log.entries))
	}
}
