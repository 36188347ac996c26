package raft

import (
	"bufio"
	"bytes"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/redstart-db/redstart/internal/storage/buffer"
)

func TestMessagesWithLargeEntriesArriveAsAnyOther(t *testing.T) {
	data := bytes.Repeat([]byte("large"), chunkSize)
	d := &disk{large: new(largeEntryTable)}
	segments := []buffer.Segment{{Bytes: data[:7]}, {Bytes: data[7:], Pin: immutable{}}}
	placeholder := newEntry(7, 2, string(d.large.makeProposal(entryID{7, 2}, segments, len(data), 1)))
	sent := newAppend(newEntry(6, 2, "small"), placeholder, newEntry(8, 2, string(data)))
	expected := newAppend(newEntry(6, 2, "small"), newEntry(7, 2, string(data)), newEntry(8, 2, string(data)))

	var stream []byte
	uncopiedCount := 0
	large, err := d.fillMessage(sent)
	rest, writeErr := writeFrame(func(part []byte) error {
		if &part[0] == &data[7] || len(part) == len(data) {
			uncopiedCount++
		}
		stream = append(stream, part...)
		return nil
	}, encodeFrames(t, newAppend()), sent, large)
	if err != nil || writeErr != nil || uncopiedCount != 2 {
		t.Fatalf("%d parts were not copied, expected 2: %v, %v", uncopiedCount, err, writeErr)
	}
	f := frameReader{in: bufio.NewReader(bytes.NewReader(append(stream, rest...)))}
	for i, expected := range []*pb.Message{newAppend(), expected} {
		got := new(pb.Message)
		if body, err := f.next(); err != nil || proto.Unmarshal(body, got) != nil || !proto.Equal(got, expected) {
			t.Fatalf("message %d differs: %v", i, err)
		}
	}
}

// Raft may keep the slice that it is given, and the caller reuses its buffer at once.
func TestAProposalDoesNotReferToTheCallersBuffer(t *testing.T) {
	for _, minLargeSize := range []int{1, 100} {
		var table largeEntryTable
		entryBuffer := []byte("effects")
		e := newEntry(1, 1, "")
		e.Data = table.makeProposal(entryID{1, 1}, []buffer.Segment{{Bytes: entryBuffer}}, len(entryBuffer), minLargeSize)
		clear(entryBuffer)
		data := e.Data
		if isPlaceholder(e) {
			data = buffer.Join(table.acquire(e))
		}
		if string(data) != "effects" {
			t.Errorf("with minLargeSize %d: Raft holds %q", minLargeSize, data)
		}
	}
}
