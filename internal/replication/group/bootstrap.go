package group

// One node bootstraps a group, with itself as the only voter and its data as the first snapshot. The
// others start as learners, so no empty node can outvote it. There is no primary until all of them vote.
//
// A node bootstraps only when every listed member responds and none has a group. It is the member that has
// data or, if none has, the first listed. Every other node, then or later, joins when it finds its own ID
// in a member's membership.

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/replication/raft"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

// checkCompatible returns an error if this node and another cannot be in one group.
func (g *Group) checkCompatible(c *memberStatus) error {
	own, name, m := g.config(), g.assignment().Name, g.member.Load()
	switch {
	case c.Name != name && g.Assignment == nil:
		return fmt.Errorf("its group-name is %q, not %q", c.Name, name)
	case c.Name != name && c.Name != "":
		return errors.New("it is in another shard, or lacks cluster-enabled")
	case c.Databases != own.Databases:
		return fmt.Errorf("it has %d databases, not %d", c.Databases, own.Databases)
	case m != nil && c.Group == (journal.ID{}) && c.HasData:
		return errors.New("it holds data, and only an empty node can join")
	case m != nil && c.Group != (journal.ID{}) && c.Group != m.group:
		return errors.New("it belongs to another group")
	}
	return nil
}

// joinOrBootstrap joins or bootstraps a group if it can. An error is fatal.
func (g *Group) joinOrBootstrap() error {
	var problems []string
	var statuses []*memberStatus
	assignment := g.assignment()
	addrs := assignment.Addrs
	if len(addrs) == 0 {
		return nil
	}
	for _, addr := range addrs {
		c, problem := g.statusAt(addr)
		switch {
		case c == nil:
		case c.Group != (journal.ID{}) && g.hasData:
			return fmt.Errorf("%s is already in a group, and this node holds data of its own. Empty its data directory to let it join", addr)
		case c.Group != (journal.ID{}) && c.Membership.Has(g.id):
			return g.initMember(raft.Identity{Group: c.Group, ID: g.id, Joined: c.Membership}, raft.SnapshotMetadata{})
		case c.Group != (journal.ID{}):
			problem = `its group has not added this node; a new address needs "redstart cluster add"`
		case c.Name == "" && g.Assignment != nil:
			problem = "it has not been assigned its shard yet"
		case !slices.Equal(c.ListedAddrs, addrs):
			problem = "its group setting is " + strings.Join(c.ListedAddrs, ",")
		case slices.ContainsFunc(statuses, func(other *memberStatus) bool { return other != nil && other.ID == c.ID }):
			problem = "it is listed twice"
		}
		statuses = append(statuses, c)
		if problem != "" {
			problems = append(problems, addr+": "+problem)
		}
	}
	if len(problems) == 0 && !assignment.MayBootstrap {
		problems = []string{`no member has the shard's log; see "redstart cluster refound"`}
	}
	if len(problems) > 0 {
		g.setWaitReason(strings.Join(problems, "; "))
		return nil
	}
	return g.bootstrap(addrs, statuses)
}

func (g *Group) setWaitReason(reason string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if reason != g.waitReason && !strings.Contains(reason, notYetDialled) {
		g.log.Info("Waiting for the group", "reason", reason)
	}
	g.waitReason = reason
}

// bootstrap bootstraps the group of the nodes at addrs, if that is this node's task.
func (g *Group) bootstrap(addrs []string, statuses []*memberStatus) error {
	membership, seedIndex := raft.Membership{Version: 1, Forming: len(addrs) > 1}, 0
	var addrsWithData []string
	for i, c := range statuses {
		membership.Members = append(membership.Members, raft.Member{ID: c.ID, Addr: addrs[i], Learner: c.ID != g.id})
		if c.HasData {
			addrsWithData, seedIndex = append(addrsWithData, addrs[i]), i
		}
	}
	switch {
	case !membership.Has(g.id):
		return errors.New("the group setting does not list this node's own address")
	case len(addrsWithData) > 1 && g.hasData:
		return fmt.Errorf("%s hold data, and only one member can seed a group. Empty the data directories of the others", strings.Join(addrsWithData, " and "))
	case len(addrsWithData) > 1:
		g.setWaitReason(strings.Join(addrsWithData, " and ") + " hold data, and only one member can seed a group")
	case statuses[seedIndex].ID == g.id:
		return g.initMember(raft.Identity{Group: journal.NewID(), ID: g.id, Joined: membership}, raft.SnapshotMetadata{Index: 1, Term: 1, Membership: membership})
	}
	return nil
}

// initMember turns the data directory into a member's. Only the bootstrapping node has a base.
func (g *Group) initMember(identity raft.Identity, base raft.SnapshotMetadata) (err error) {
	engineErr := g.Engine.Do(func() {
		if base.Index == 0 {
			g.log.Info("Joining the group")
			err = g.Store.RemoveFiles()
		} else {
			g.log.Info("Bootstrapping the group", "seeded", g.hasData)
			err = g.Store.Seed(identity.Group, base.Index, encodeBase(base))
		}
		if err == nil {
			err = raft.InitMember(g.FS, g.config().Dir, identity, base)
		}
		if err == nil {
			err = g.open(identity)
		}
		if err != nil {
			g.Engine.SetLoading(true) // This prevents a final snapshot.
		}
	})
	g.notify()
	return errors.Join(engineErr, err)
}

func encodeBase(b raft.SnapshotMetadata) string {
	note, _ := json.Marshal(b) // It has only numbers and strings.
	return string(note)
}
