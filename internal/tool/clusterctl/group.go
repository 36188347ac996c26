package clusterctl

// These change the members of a group, which may be a shard of a cluster.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/redstart-db/redstart/internal/replication/group"
)

// GroupStatus returns a member's view of its group.
func (o *Operator) GroupStatus(ctx context.Context, addr string) (s group.Status, err error) {
	text, err := o.call(ctx, statusTimeout, addr, "GROUP", "STATUS")
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	if err == nil && s.WaitReason != "" {
		err = fmt.Errorf("%s is in no group yet: %s", addr, s.WaitReason)
	}
	return s, err
}

// waitForGroup asks a member for its status until done reports true.
func (o *Operator) waitForGroup(ctx context.Context, addr, description string, done func(group.Status) bool) (group.Status, error) {
	for {
		s, err := o.GroupStatus(ctx, addr)
		if ctx.Err() != nil {
			return s, errors.New("timed out waiting for " + description)
		}
		if err != nil || done(s) {
			return s, err
		}
		time.Sleep(pollInterval)
	}
}

// waitForPrimary returns the address of a primary that is not other, after an election if one is in progress.
func (o *Operator) waitForPrimary(ctx context.Context, node, other string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, electionTimeout)
	defer cancel()
	s, err := o.waitForGroup(ctx, node, "the group to have a primary", func(s group.Status) bool {
		return s.Primary() != nil && s.Primary().Addr != other
	})
	if err != nil {
		return "", err
	}
	return s.Primary().Addr, nil
}

// changeGroup has the primary make a change, and returns its address. The member that is
// leaving, if any, first transfers leadership.
func (o *Operator) changeGroup(ctx context.Context, node, leaving string, args ...string) (string, error) {
	const timeout = 24 * time.Hour // the context is the limit
	primary, err := o.waitForPrimary(ctx, node, "")
	if err == nil && primary == leaving {
		if _, err = o.call(ctx, timeout, primary, "GROUP", "HANDOVER"); err == nil {
			primary, err = o.waitForPrimary(ctx, primary, leaving)
		}
	}
	if err == nil {
		_, err = o.call(ctx, timeout, primary, append([]string{"GROUP"}, args...)...)
	}
	return primary, err
}

// AddMember adds an empty node to a member's group, and waits until it votes. It replaces
// leaving, unless that is empty.
func (o *Operator) AddMember(ctx context.Context, node, newMember, leaving string) error {
	args := []string{"ADD", newMember}
	if leaving != "" {
		args = append(args, leaving)
	}
	primary, err := o.changeGroup(ctx, node, leaving, args...)
	if err != nil {
		return err
	}
	o.Out.Printf("%s is a learner, and is catching up", newMember)
	s, err := o.waitForGroup(ctx, primary, newMember+" to catch up, which continues in the background", func(s group.Status) bool {
		return s.MemberAt(newMember) != nil && s.MemberAt(newMember).Role == group.Follower && s.MemberAt(leaving) == nil
	})
	if err == nil {
		o.Out.Printf("%s", describeGroup(s))
	}
	return err
}

// RemoveMember removes a node from a member's group.
func (o *Operator) RemoveMember(ctx context.Context, node, leaving string) error {
	primary, err := o.changeGroup(ctx, node, leaving, "REMOVE", leaving)
	if err != nil {
		return err
	}
	s, err := o.waitForGroup(ctx, primary, leaving+" to leave", func(s group.Status) bool { return s.MemberAt(leaving) == nil })
	if err == nil {
		o.Out.Printf("%s", describeGroup(s))
	}
	return err
}

// TransferLeadership makes a follower the primary of a member's group, and returns its address. Unless
// one is named, it is the follower with the longest log.
func (o *Operator) TransferLeadership(ctx context.Context, node string, to ...string) (string, error) {
	request := append([]string{"HANDOVER"}, to...)
	primary, err := o.changeGroup(ctx, node, "", request...)
	// A primary that steps down closes its connections, perhaps before its reply.
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		err = nil
		if len(to) > 0 {
			primary, err = o.changeGroup(ctx, node, "", request...)
		}
	}
	if err == nil && !slices.Contains(to, primary) {
		return o.waitForPrimary(ctx, primary, primary)
	}
	return primary, err
}
