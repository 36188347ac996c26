package raft

import (
	"bufio"
	"bytes"
	"log/slog"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
)

var threeVoters = Membership{Version: 1, Members: []Member{{ID: 1, Addr: "a:1"}, {ID: 2, Addr: "b:1"}, {ID: 3, Addr: "c:1"}}}

func newMessageFromTwo(kind pb.MessageType, term uint64, change func(*pb.Message)) *pb.Message {
	m := &pb.Message{Type: &kind, From: new(uint64(2)), To: new(uint64(1)), Term: &term}
	if change != nil {
		change(m)
	}
	return m
}

func newAppend(entries ...*pb.Entry) *pb.Message {
	return newMessageFromTwo(pb.MsgApp, 2, func(m *pb.Message) {
		m.Index, m.LogTerm, m.Commit, m.Entries = new(uint64(5)), new(uint64(1)), new(uint64(6)), entries
	})
}

func newEntry(index, term uint64, data string) *pb.Entry {
	return &pb.Entry{Index: &index, Term: &term, Data: []byte(data)}
}

func encodeFrames(t testing.TB, messages ...*pb.Message) (stream []byte) {
	for _, m := range messages {
		var err error
		if stream, err = appendFrame(stream, m); err != nil {
			t.Fatal(err)
		}
	}
	return stream
}

// newMemberOne returns a member whose snapshot ends at entry 5 of term 1.
func newMemberOne(t *testing.T) *core {
	h := newLogStorage(SnapshotMetadata{Index: 5, Term: 1, Membership: threeVoters})
	h.hard = &pb.HardState{Term: new(uint64(1)), Commit: new(uint64(5))}
	c, err := newCore(1, h, simLimits, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// stepStream passes a stream to a member, and checks that its journal would stay in order.
func stepStream(t *testing.T, c *core, stream []byte) error {
	in := &frameReader{in: bufio.NewReader(bytes.NewReader(stream))}
	for next := c.log.last() + 1; c.err == nil; {
		frame, err := in.next()
		if err != nil {
			break
		}
		m, err := decode(frame)
		if err != nil {
			return err
		}
		c.step(m)
		for c.advance(); c.err == nil && len(c.writes) > 0; c.advance() {
			w := c.writes[0]
			if s := w.GetSnapshot(); s != nil {
				next = s.GetMetadata().GetIndex() + 1
			}
			for _, e := range w.GetEntries() {
				if e.GetIndex() > next {
					t.Fatalf("entry %d is to be written where %d is next", e.GetIndex(), next)
				}
				next = e.GetIndex() + 1
			}
			c.writes = c.writes[1:]
			c.written(w)
		}
		if c.err == nil {
			c.tick()
		}
	}
	return c.err
}

func TestMalformedMessagesAreRefusedAndChangeNothing(t *testing.T) {
	for cause, m := range map[string]*pb.Message{
		"do not send MsgProp":         newMessageFromTwo(pb.MsgProp, 2, nil),
		"no term":                     newMessageFromTwo(pb.MsgVote, 0, nil),
		"round is not a number":       newMessageFromTwo(pb.MsgHeartbeatResp, 2, func(m *pb.Message) { m.Context = []byte{1} }),
		"JSON":                        newMessageFromTwo(pb.MsgSnap, 2, nil),
		"entry 8 is out of order":     newAppend(newEntry(6, 2, "a"), newEntry(8, 2, "b")),
		"entry 6 is out of order":     newAppend(newEntry(6, 3, "a")),
		"has an unknown type":         newAppend(newEntry(6, 2, "\x00a")),
		"entry 7 has an unknown type": newAppend(newEntry(6, 2, "a"), newEntry(7, 2, "\x01placehol")),
		"not a change of members":     newAppend(&pb.Entry{Index: new(uint64(6)), Term: new(uint64(2)), Type: new(pb.EntryConfChange)}),
	} {
		c := newMemberOne(t)
		if err := stepStream(t, c, encodeFrames(t, m)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("the error is %v, expected %q", err, cause)
		}
		if c.err != nil || c.term != 1 || c.log.last() != 5 {
			t.Errorf("%s: the member is at term %d and entry %d, with error %v", cause, c.term, c.log.last(), c.err)
		}
	}
}

func TestMemberThatHasLostAcknowledgedEntriesStopsWithInstructions(t *testing.T) {
	heartbeat := newMessageFromTwo(pb.MsgHeartbeat, 2, func(m *pb.Message) { m.Commit = new(uint64(9)) })
	if err := stepStream(t, newMemberOne(t), encodeFrames(t, heartbeat)); err == nil || !strings.Contains(err.Error(), "empty the directory") {
		t.Errorf("the error is %v", err)
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(encodeFrames(f, newAppend(newEntry(6, 2, "a"), newEntry(7, 2, "b")), newMessageFromTwo(pb.MsgHeartbeat, 2, nil)))
	f.Add(encodeFrames(f, newMessageFromTwo(pb.MsgSnap, 3, func(m *pb.Message) { m.Snapshot = SnapshotMetadata{9, 2, threeVoters}.toRaftSnapshot() })))
	f.Add(encodeFrames(f, newMessageFromTwo(pb.MsgTimeoutNow, 1, nil), newMessageFromTwo(pb.MsgVoteResp, 2, nil),
		newMessageFromTwo(pb.MsgAppResp, 2, func(m *pb.Message) { m.Index = new(uint64(6)) }), newMessageFromTwo(pb.MsgHeartbeatResp, 2, nil)))
	f.Add(encodeFrames(f, newMessageFromTwo(pb.MsgPreVote, 4, func(m *pb.Message) { m.Commit, m.RejectHint = new(uint64(6)), new(uint64(2)) })))
	f.Fuzz(func(t *testing.T, stream []byte) { _ = stepStream(t, newMemberOne(t), stream) })
}
