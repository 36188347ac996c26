//go:build unix

package cluster

import (
	"net"
	"testing"

	"github.com/redis/go-redis/v9"

	ct "github.com/redstart-db/redstart/test/clustertest"
)

// MIGRATE waits for the commit with the engine's lock held, so the commit must not need that lock.
func TestMigrateFromAReplicatedShardWaitsForTheCommit(t *testing.T) {
	t.Parallel()
	source, target := ct.New(t, 1, 2)[0], ct.Start(t)
	host, port, err := net.SplitHostPort(target.Addr)
	ct.Check(t, err)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{source.Addr}, ReadTimeout: ct.Timeout})
	defer client.Close()
	primary, err := client.MasterForKey(t.Context(), "k")
	ct.Check(t, err)
	pipeline := primary.Pipeline()
	pipeline.Set(t.Context(), "k", "v", 0)
	pipeline.Do(t.Context(), "MIGRATE", host, port, "k", 0, 60000)
	_, err = pipeline.Exec(t.Context())
	ct.Check(t, err)
	if value := string(ct.Do(t, target.Addr, "GET", "k").Text); value != "v" {
		t.Errorf("the target has %q, expected v", value)
	}
}
