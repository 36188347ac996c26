//go:build race || arenacheck

package raft

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/storage/buffer"
)

func TestReusingABufferThatRaftHoldsPanics(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "pinned bytes were written") {
			t.Errorf("the panic is %s", got)
		}
	}()
	var table largeEntryTable
	data := []byte("effects")
	table.makeProposal(entryID{1, 1}, []buffer.Segment{{Bytes: data, Pin: immutable{}}}, len(data), 1)
	data[0]++
	table.deleteUpTo(1)
}
