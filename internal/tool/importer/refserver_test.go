//go:build differential

package importer

import (
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
	ct "github.com/redstart-db/redstart/test/clustertest"
)

func startReferenceServer(t *testing.T, k refserver.Kind, args ...string) string {
	s, err := refserver.Start(t.Context(), k, refserver.Options{Args: append([]string{"--repl-diskless-sync-delay", "0"}, args...)})
	ct.Check(t, err)
	t.Cleanup(func() { ct.Check(t, s.Stop()) })
	return s.Addr
}

func startReferenceCluster(t *testing.T, replicas int) []*refserver.Server {
	nodes, err := refserver.StartCluster(ct.Context(t), refserver.Redis, 3, replicas, "--repl-backlog-size", "64mb")
	ct.Check(t, err)
	for _, s := range nodes {
		t.Cleanup(func() { ct.Check(t, s.Stop()) })
	}
	return nodes
}

func TestRedisAndValkeyAreFollowed(t *testing.T) {
	t.Parallel()
	checkRandomWritesAreFollowed(t, startReferenceServer(t, refserver.Redis), false)
	checkRandomWritesAreFollowed(t, startReferenceServer(t, refserver.Valkey, "--repl-diskless-sync", "no"), false)
	checkExtendedTTLsAreKept(t, startReferenceServer(t, refserver.Redis))
	checkExtendedTTLsAreKept(t, startReferenceServer(t, refserver.Valkey))
}

func TestRedisClusterIsFollowedUntilItReshards(t *testing.T) {
	t.Parallel()
	nodes := startReferenceCluster(t, 0)
	checkRandomWritesAreFollowed(t, nodes[0].Addr, true)

	r := prepare(t, nodes[1].Addr, ct.New(t, 1, 0)[0].Addr).start().awaitCaughtUp()
	id := func(s *refserver.Server) string { return string(ct.Do(t, s.Addr, "CLUSTER", "MYID").Text) }
	_, err := refserver.RunCLI(t.Context(), refserver.Redis, "--cluster", "reshard", nodes[0].Addr,
		"--cluster-from", id(nodes[0]), "--cluster-to", id(nodes[1]), "--cluster-slots", "3", "--cluster-yes")
	ct.Check(t, err)
	close(r.cutOver)
	r.expectFailure("the source's slots are moving")
}

func TestRedisClusterIsFollowedThroughItsFailover(t *testing.T) {
	t.Parallel()
	nodes, target := startReferenceCluster(t, 1), ct.New(t, 2, 0)[0].Addr
	replica := nodes[3].Addr
	infoContains := func(text string) func() bool {
		return func() bool { return strings.Contains(string(ct.Do(t, replica, "INFO", "replication").Text), text) }
	}
	ct.WaitUntil(t, "the replica follows", infoContains("master_link_status:up"))
	r := prepare(t, replica, target).start().awaitCaughtUp()
	underLoad(t, newClient(t, replica, true), func() {
		do(t, replica, "CLUSTER FAILOVER")
		ct.WaitUntil(t, "the replica leads", infoContains("role:master"))
		writeRandomly(t.Context(), newClient(t, replica, true), 1, limitIterations(50))
	})
	r.finish(0)
	expectSame(t, newClient(t, replica, true), target)
}

func TestRenamedCommandsOfRedisAreFollowed(t *testing.T) {
	t.Parallel()
	for _, kind := range []refserver.Kind{refserver.Redis, refserver.Valkey, refserver.Redis6} {
		checkRenamedCommandsAreFollowed(t, startReferenceServer(t, kind, sourceRenames...))
	}
}

func TestTheImportsLagDoesNotExtendTheTTLsOfRedis6(t *testing.T) {
	t.Parallel()
	addr, target := startReferenceServer(t, refserver.Redis6), ct.New(t, 1, 0)[0].Addr
	r := prepare(t, addr, target).start().awaitCaughtUp()
	const ttl, lag = 1_000_000, 3000 // milliseconds
	var latestExpiration int64
	r.toSource.whilePaused(func() {
		do(t, addr, "SET set v PX 1000000", "SETEX setex 1000 v", "RPUSH expire v", "EXPIRE expire 1000")
		latestExpiration = time.Now().UnixMilli() + ttl
		time.Sleep(lag * time.Millisecond)
	})
	r.finish(0)
	for _, key := range []string{"set", "setex", "expire"} {
		if expiration := ct.Do(t, target, "PEXPIRETIME", key).Int; expiration < 0 || expiration >= latestExpiration+lag {
			t.Errorf("%s expires at %d, expected about %d", key, expiration, latestExpiration)
		}
	}
}
