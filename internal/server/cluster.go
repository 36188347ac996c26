package server

import (
	"errors"
	"slices"

	"github.com/redstart-db/redstart/internal/cluster"
	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/cluster/migration"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/replication/group"
	"github.com/redstart-db/redstart/internal/storage/rdb"
)

// sharding holds the server's cluster components, which are used only in cluster mode.
type sharding struct {
	node  metadata.Node
	shard migration.Shard
}

// clusterCommands returns CLUSTER and, in cluster mode, the commands that nodes send each other.
func (s *Server) clusterCommands() []engine.Command {
	node := &s.sharding.node
	public := cluster.Commands(s.isClusterNode(), node.ClusterSubcommands(s.membership.relay.DropCount))
	if !s.isClusterNode() {
		return public
	}
	parent := engine.Command{Name: "control", Arity: -2, Since: RedisVersion, Summary: "Shows or changes the server's cluster."}
	return slices.Concat(command.InGroup("server", command.Container(parent, RedisVersion, node.Commands()...)), s.sharding.shard.Commands(), public)
}

func (s *Server) isClusterNode() bool { return s.options.Config.ClusterEnabled }

// ClusterStatus returns the cluster as this node sees it, or nil outside cluster
// mode. It needs no lock.
func (s *Server) ClusterStatus() *metadata.Status {
	if !s.isClusterNode() {
		return nil
	}
	return s.sharding.node.Status()
}

// initSharding must run before the data is loaded, which restores the shard's slots.
func (s *Server) initSharding() {
	if s.isClusterNode() {
		c := &s.sharding
		s.Engine.Router.SetRedirect(c.node.Redirect)
		c.shard.Start(migration.Options{
			Engine: s.Engine, Store: s.storage.Store, Dial: s.dialMember, OnChange: c.node.Notify, ID: c.node.ShardID,
			OnKeysReplaced: func() { s.replication.ResetAfterStepDown() },
		})
	}
}

// joinCluster starts the group that the cluster assigns the node to.
func (s *Server) joinCluster(o group.Options) error {
	node := &s.sharding.node
	err := node.Open(metadata.Options{
		Engine: s.Engine, FS: s.options.FS, Group: &s.membership.Group, Shard: &s.sharding.shard, OnFailure: s.stop,
		Functions: func() []byte { return rdb.DumpFunctions(s.scripts.Libraries()) },
	})
	if err != nil {
		return err
	}
	o.OnChange, o.Assignment = node.GroupChanged, node.Assignment
	o.OnFailure = func(err error) {
		if errors.Is(err, group.ErrRemoved) {
			node.ScheduleShutdown(err)
		} else {
			s.stop(err)
		}
	}
	if err := s.membership.Start(o); err != nil {
		return err
	}
	s.startRelay(node.Recipients)
	node.Start()
	return nil
}

func (s *Server) leaveCluster() error {
	defer s.sharding.shard.Close()
	return s.sharding.node.Close()
}
