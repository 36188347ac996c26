package metadata

// Operator recovery after the permanent loss of a majority: of the metadata voters, or of a shard.

import (
	"context"
	"errors"
	"fmt"

	"github.com/redstart-db/redstart/internal/cluster/slot"
)

// recoverMetadata starts a new metadata log, unless a majority of the voters is up. It uses the latest
// version of any node: an older one would undo migrations and drop shards.
func (n *Node) recoverMetadata(ctx context.Context, v *view, apply bool) error {
	liveVoters := 0
	for _, s := range n.pollNodes(ctx, v.m.parentCandidates("")) {
		if s.Metadata.Version > v.m.Version {
			return errMetadataChanged
		} else if v.m.voterOn(s.Node) != nil {
			liveVoters++
		}
	}
	if liveVoters > len(v.m.Voters)/2 || !apply {
		return nil
	}
	n.log.Warn("Starting a new metadata log, with this node as its only voter")
	n.withLock(func() { n.mergeMetadata(n.m.recovered(Voter{ID: newVoterID(), Node: v.Node, Addr: v.Addr}), nil) })
	defer n.Notify()
	return n.save()
}

// validateRebootstrap checks that the shard would serve no other shard's slot. It adds to c the outcome of
// any migration that the shard can no longer decide.
func (n *Node) validateRebootstrap(ctx context.Context, m *Metadata, c *change) error {
	v, shard := n.view.Load(), c.Rebootstrap.Shard
	if !v.isDown(shard) {
		if old, err := n.fetchStatuses(ctx, m.Shard(shard).Nodes); err != nil || find(old, func(s *Status) bool { return s.InGroup }) != nil {
			return errors.New("the shard has a primary, so it cannot be bootstrapped again")
		}
	}
	statuses, err := n.validateNodes(ctx, c.Rebootstrap.Nodes, m, shard)
	if err != nil {
		return err
	}
	var seed Status
	for _, s := range statuses {
		if s.HasData {
			seed = s
		}
	}
	allowed, err := n.resolveMigrations(ctx, m, c, &seed)
	if err == nil && !slot.SetOf(seed.ServedSlots).Minus(allowed).Empty() {
		err = errStaleSeed
	}
	return err
}

var errStaleSeed = errors.New("the survivor holds data from before a migration of the shard's slots, and cannot seed it")

// resolveMigrations returns the slots that seed may serve, and ends the migration from its shard, unless
// seed is frozen for that migration and so can finish it.
func (n *Node) resolveMigrations(ctx context.Context, m *Metadata, c *change, seed *Status) (allowed slot.Set, err error) {
	shard, frozen := c.Rebootstrap.Shard, seed.FrozenEpoch
	allowed = slot.SetOf(m.SlotsOf(shard))
	for _, migration := range m.Migrations {
		var served slot.Set
		switch slots := slot.SetOf(migration.Slots); {
		case migration.Epoch == 0:
		case migration.Epoch == frozen:
			frozen = 0
		case migration.From == shard:
			served, err = n.servedBy(ctx, migration.To)
			if slots.Minus(served).Empty() {
				c.Finish, allowed = []uint64{migration.Epoch}, allowed.Minus(slots)
			} else {
				c.Abort, c.Failure = []uint64{migration.Epoch}, "the source was bootstrapped again"
			}
		case migration.To == shard && slots.Minus(slot.SetOf(seed.ServedSlots)).Empty():
			// The target may never have committed ownership, and the source may have unfrozen.
			served, err = n.servedBy(ctx, migration.From)
			allowed = allowed.Union(slots.Minus(served))
		}
		if err != nil {
			return allowed, err
		}
	}
	if frozen != 0 {
		return allowed, errStaleSeed
	}
	return allowed, nil
}

// servedBy asks a shard's primary, since any other member may be behind.
func (n *Node) servedBy(ctx context.Context, shard string) (slot.Set, error) {
	for _, s := range n.pollNodes(ctx, n.view.Load().addressesOf(shard)) {
		if s.Primary && s.Shard == shard {
			return slot.SetOf(s.ServedSlots), nil
		}
	}
	return slot.Set{}, fmt.Errorf("shard %.8s has no primary either, so the outcome of a migration between the two is unknown", shard)
}
