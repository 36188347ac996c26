package metadata

// The metadata records a migration only after both shards have committed it, so a primary's journal is
// behind the metadata in only two cases:
//
//   - The shard was bootstrapped again, and lacks slots that its lost log had imported.
//     It claims them, empty.
//   - Its directories were restored from a backup. It would serve another shard's
//     slots, and never those imported since, so the node stops.

import (
	"context"
	"fmt"

	"github.com/redstart-db/redstart/internal/cluster/migration"
	"github.com/redstart-db/redstart/internal/cluster/slot"
)

// missingSlots returns the slots of migrations that a shard's journal lacks: those before its bootstrap,
// and the rest.
func (m *Metadata) missingSlots(shard *Shard, journal []migration.Span) (unclaimed, missed slot.Set) {
	for _, span := range journal {
		for _, s := range overlapping(m.Owners, span.First, span.Last) {
			first, last := max(s.First, span.First), min(s.Last, span.Last)
			switch isOwner, has := s.Shard == shard.ID, isOwned(span); {
			case s.Epoch <= span.Epoch || !isOwner && !has:
			case !isOwner || s.Epoch > shard.BootstrapEpoch:
				missed.AddRange(first, last)
			case !has:
				unclaimed.AddRange(first, last)
			}
		}
	}
	return unclaimed, missed
}

func (m *Metadata) agreesWith(shard *Shard, journal []migration.Span) bool {
	unclaimed, missed := m.missingSlots(shard, journal)
	return unclaimed.Empty() && missed.Empty()
}

func isOwned(span migration.Span) bool {
	return span.State == migration.Serving || span.State == migration.Frozen
}

// checkOwnership acts on missingSlots, after confirming that this node is still the primary.
func (n *Node) checkOwnership(ctx context.Context, m *Metadata, shard *Shard) error {
	var unclaimed, missed slot.Set
	err := n.commit(ctx, func() error {
		unclaimed, missed = m.missingSlots(shard, n.Shard.Spans())
		return nil
	})
	if err != nil {
		return err
	} else if !missed.Empty() {
		err = fmt.Errorf(`this node's data is from before slots %.200s were last migrated, as a backup's would be. `+
			`Restore its latest directory, or see "redstart cluster refound"`, missed)
		n.fail(err)
		return err
	}
	return n.Shard.Assign(ctx, unclaimed, shard.BootstrapEpoch)
}
