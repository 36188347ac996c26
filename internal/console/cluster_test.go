package console

import (
	"fmt"
	"strings"
	"testing"

	ct "github.com/redstart-db/redstart/test/clustertest"
)

// startStalledCluster has three shards. The last is down, and 1,000 slots are queued to migrate to it.
func startStalledCluster(t *testing.T) []ct.Node {
	nodes := ct.New(t, 3, 0, "--group-election-timeout", "500")
	check(t, nodes[2].Close())
	ct.WaitUntil(t, "the shard is down, and the metadata has a leader", func() bool {
		s := nodes[0].ClusterStatus()
		return s.Shards[2].Down && s.MetadataLeader != "" && s.MetadataLeader != nodes[2].Addr
	})
	request := fmt.Sprintf(`{"moves":[{"from":%q,"to":%q,"slots":[{"first":4000,"last":4999}]}]}`, nodes[0].Addr, nodes[2].Addr)
	ct.WaitUntil(t, "the migration is in the metadata", func() bool {
		_, _ = ct.Try(t, nodes[0].Addr, "CONTROL", "APPLY", request)
		return len(nodes[0].ClusterStatus().Metadata.Migrations) > 0
	})
	return nodes
}

func TestClusterIsInTheMetricsAndInTheStateOfPermittedUsers(t *testing.T) {
	nodes := startStalledCluster(t)
	f := &fixture{Server: nodes[0].Server, t: t}
	for _, expected := range []string{"redis_cluster_enabled 1", "redis_cluster_state 0", "redis_cluster_slots_assigned 16384", "redis_cluster_size 3",
		"redstart_cluster_moves 1", "redstart_cluster_slots_moving 1000"} {
		if !strings.Contains(f.get(200, "/metrics"), "\n"+expected+"\n") {
			t.Errorf("the metrics lack %q", expected)
		}
	}
	ct.Do(t, nodes[0].Addr, "ACL", "SETUSER", "ann", "on", ">hers", "+info")
	ct.Do(t, nodes[0].Addr, "ACL", "SETUSER", "bob", "on", ">his", "+control|status")
	if s := f.state(withLogin("ann", "hers")); !s.Clustered || s.Cluster != nil {
		t.Errorf("ann sees %+v", s.Cluster)
	}
	if c := f.state(withLogin("bob", "his")).Cluster; c == nil || !c.Shards[0].Own || c.Shards[2].State != "down" || c.Moves[0].To != c.Shards[2].ID {
		t.Errorf("bob sees %+v", c)
	}
}

func TestANodeInNoClusterIsNotReady(t *testing.T) {
	f := &fixture{Server: ct.StartEmptyNodes(t, 1)[0].Server, t: t}
	if reason := f.get(503, "/readyz"); !strings.Contains(reason, "no cluster") || len(f.state().Cluster.Shards) != 0 {
		t.Errorf("got %q", reason)
	}
}
