package raft

// Raft trusts its messages, and panics on an inconsistent one. So a malformed message is
// refused before Raft sees it. One that is well formed but contradicts this node's log
// means that one of the two has lost entries that it acknowledged, and stops the node with
// the reason.

import (
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/redstart-db/redstart/internal/storage/journal"
)

// decode returns the message in a frame, if it is one that a member sends.
func decode(frame []byte) (*pb.Message, error) {
	m := new(pb.Message)
	err := proto.Unmarshal(frame, m)
	if err == nil {
		err = validateMessage(m)
	}
	if err != nil {
		return nil, fmt.Errorf("a member sent a malformed message: %w", err)
	}
	return m, nil
}

func validateMessage(m *pb.Message) error {
	if m.GetTerm() == 0 || m.GetFrom() == 0 || m.GetFrom() == m.GetTo() {
		return errors.New("it has no term or no other sender")
	}
	switch m.GetType() { //nolint:exhaustive // The rest never leave a node.
	case pb.MsgApp:
		return validateEntries(m)
	case pb.MsgSnap:
		base, err := parseSnapshotMetadata(m.GetSnapshot())
		if err == nil && (base.Term == 0 || base.Term > m.GetTerm() || !proto.Equal(base.toRaftSnapshot(), m.GetSnapshot())) {
			err = errors.New("its snapshot does not match its term or members")
		}
		return err
	case pb.MsgHeartbeat, pb.MsgHeartbeatResp:
		if n := len(m.GetContext()); n != 0 && n != 8 {
			return errors.New("its round is not a number")
		}
	case pb.MsgAppResp, pb.MsgVote, pb.MsgVoteResp, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgTimeoutNow:
	default:
		return fmt.Errorf("members do not send %v", m.GetType())
	}
	return nil
}

func validateEntries(m *pb.Message) error {
	index, term := m.GetIndex(), max(m.GetLogTerm(), 1)
	for _, e := range m.GetEntries() {
		index++
		if e.GetIndex() != index || index == 0 || e.GetTerm() < term || e.GetTerm() > m.GetTerm() {
			return fmt.Errorf("entry %d is out of order", e.GetIndex())
		}
		term = e.GetTerm()
		if e.GetType() == pb.EntryConfChange {
			if _, err := parseConfChange(e); err != nil {
				return err
			}
		} else if e.GetType() != pb.EntryNormal || journal.IsConfChange(e.GetData()) || isPlaceholder(e) {
			return fmt.Errorf("entry %d has an unknown type", index)
		}
	}
	return nil
}

// recoverPanic is deferred around calls of Raft.
func (c *core) recoverPanic() {
	if cause := recover(); cause != nil {
		c.err = fmt.Errorf("the group's log contradicts this member's (%v). If its data directory was restored from a backup "+
			"or its disk has lost synced writes, empty the directory, and the node rejoins its group", cause)
	}
}
