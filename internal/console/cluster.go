package console

import (
	"cmp"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
)

// clusterState is the cluster as the page shows it.
type clusterState struct {
	// Waiting says why the node serves in no shard yet.
	Waiting   string           `json:"waiting"`
	Version   uint64           `json:"version"`
	MapLeader string           `json:"mapLeader"`
	Failure   string           `json:"failure"`
	Shards    []shardState     `json:"shards"`
	Moves     []migrationState `json:"moves"`
}

type shardState struct {
	ID      string            `json:"id"`
	Own     bool              `json:"own"`
	State   string            `json:"state"`
	Problem string            `json:"problem"`
	Slots   []metadata.Range  `json:"slots"`
	Members []metadata.Member `json:"members"`
}

type migrationState struct {
	metadata.Migration
	metadata.Progress
}

func describeCluster(s *metadata.Status) *clusterState {
	c := &clusterState{Waiting: s.WaitReason, MapLeader: s.MetadataLeader, Shards: []shardState{}, Moves: []migrationState{}}
	if s.Metadata == nil {
		return c
	}
	c.Version, c.Failure = s.Metadata.Version, s.Metadata.Failure
	for i, shard := range s.Metadata.Shards {
		c.Shards = append(c.Shards, shardState{
			ID: shard.ID, Own: shard.ID == s.Shard, State: s.StateOf(i), Problem: s.Shards[i].Problem,
			Slots: append([]metadata.Range{}, s.Shards[i].Slots...), Members: s.MembersOf(i),
		})
	}
	for _, m := range s.Metadata.Migrations {
		p := s.ProgressOf(m)
		p.Phase = cmp.Or(p.Phase, "waiting")
		c.Moves = append(c.Moves, migrationState{m, p})
	}
	return c
}

// addCluster has no series for each shard: every node would repeat them all.
func (out metricSink) addCluster(s *metadata.Status) {
	if s == nil {
		return
	}
	var own, served, failed, nodes, down, size, moving int
	for _, shard := range s.Shards {
		slots := metadata.CountSlots(shard.Slots)
		if shard.Down {
			failed, down = failed+slots, down+1
		} else {
			served += slots
		}
		if shard.Shard == s.Shard {
			own = slots
		}
		nodes, size = nodes+len(shard.Members), size+min(slots, 1)
	}
	m := cmp.Or(s.Metadata, new(metadata.Metadata))
	for _, move := range m.Migrations {
		moving += metadata.CountSlots(move.Slots)
	}
	out.add("redis_cluster_state", "Whether every slot is served.", boolToFloat(served == metadata.Slots))
	out.add("redis_cluster_slots_assigned", "Slots assigned to a shard.", float64(served+failed))
	out.add("redis_cluster_slots_ok", "Slots whose shard has a primary.", float64(served))
	out.add("redis_cluster_slots_fail", "Slots whose shard has none.", float64(failed))
	out.add("redis_cluster_known_nodes", "Members of all shards.", float64(nodes))
	out.add("redis_cluster_size", "Shards that have slots.", float64(size))
	out.add("redis_cluster_current_epoch", "The highest epoch assigned.", float64(m.Epoch))
	out.add("redstart_cluster_own_slots", "Slots of this node's shard.", float64(own))
	out.add("redstart_cluster_shards_down", "Shards with no primary.", float64(down))
	out.add("redstart_cluster_moves", "Slot migrations that are running or queued.", float64(len(m.Migrations)))
	out.add("redstart_cluster_slots_moving", "Slots in those migrations.", float64(moving))
	out.add("redstart_cluster_map_version", "The version of this node's cluster metadata.", float64(m.Version))
	out.add("redstart_cluster_map_has_leader", "Whether the cluster metadata has a leader.", boolToFloat(s.MetadataLeader != ""))
}
