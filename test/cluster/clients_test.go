//go:build unix

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/testutil/harness"
)

func expectNext(t *testing.T, c *harness.Client, expected string) {
	t.Helper()
	if got, err := c.Receive(); !strings.Contains(fmt.Sprint(got, " ", err), expected) {
		t.Errorf("got %q and %v, expected %q", got, err, expected)
	}
}

func TestBlockedClientsAndConsumerGroupsFollowAMigration(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, 1, "--group-election-timeout", harness.LongElectionTimeout)
	source, target, slots := c.Nodes[0].Addr, c.Nodes[1].Addr, slot.Span(0, 999)
	tag, unmovedTag := findTagIn(slots), findTagIn(slot.Span(1000, 1999))
	c.doWithRetry("XGROUP", "CREATE", tag+"stream", "g", "0", "MKSTREAM")
	c.doWithRetry("XADD", tag+"stream", "1-1", "job", "first")
	c.doWithRetry("XREADGROUP", "GROUP", "g", "worker", "STREAMS", tag+"stream", ">")

	sendAsync := func(args ...string) *harness.Client {
		client := c.Dial(source, harness.Timeout)
		t.Cleanup(client.Close)
		client.Send(args...)
		return client
	}
	movedPop, unmovedPop := sendAsync("BLPOP", tag+"list", "0"), sendAsync("BLPOP", unmovedTag+"list", "0")
	reader := sendAsync("XREADGROUP", "GROUP", "g", "worker", "BLOCK", "0", "STREAMS", tag+"stream", ">")
	sharded, plain, watcher := sendAsync("SSUBSCRIBE", tag+"news"), sendAsync("SUBSCRIBE", tag+"news"), sendAsync("WATCH", tag+"k")
	expectNext(t, sharded, "ssubscribe")
	expectNext(t, plain, "subscribe")
	expectNext(t, watcher, "OK")
	c.Expect(source, "blocked_clients:3", "INFO", "clients")

	epoch := c.waitUntilConverged(0).Metadata.Epoch
	c.startMigration(slots, 0, 1)
	c.waitUntilConverged(epoch)
	moved := fmt.Sprint("MOVED ", slot.Of([]byte(tag)), " ", target)
	expectNext(t, movedPop, moved)
	expectNext(t, reader, moved)
	expectNext(t, sharded, "sunsubscribe "+tag+"news")
	watcher.Send("SET", tag+"k", "v")
	expectNext(t, watcher, moved)

	c.doWithRetry("RPUSH", unmovedTag+"list", "item")
	expectNext(t, unmovedPop, "item")
	c.Do(target, "PUBLISH", tag+"news", "hello")
	expectNext(t, plain, "hello")
	c.Expect(target, "1 1-1 1-1 worker 1", "XPENDING", tag+"stream", "g")
	c.Expect(target, "2-1", "XADD", tag+"stream", "2-1", "job", "second")
	if got := c.Do(target, "XREADGROUP", "GROUP", "g", "worker", "STREAMS", tag+"stream", ">"); got != tag+"stream 2-1 job second" {
		t.Error("the group read", got)
	}
}

func TestShardServesWithoutAMetadataQuorum(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, 1, "--group-election-timeout", "500")
	s, survivor := c.waitUntilConverged(0), c.Nodes[2]
	ownKey, foreignKey := findTagIn(slotsOf(s, 2)), findTagIn(slotsOf(s, 0))
	c.doWithRetry("SET", ownKey, "1")
	c.Kill(c.Nodes[:2]...)
	c.WaitUntil("the cluster metadata to lose its leader", func() error {
		s, err := c.fetchStatus(survivor)
		return harness.ErrorUnless(err == nil && s.MetadataLeader == "", "the leader is %s", s.MetadataLeader)
	})
	if got := c.Do(survivor.Addr, "INCR", ownKey); got != "2" {
		t.Error("INCR returned", got)
	}
	c.Kill(survivor)
	c.start(survivor)
	c.Expect(survivor.Addr, "2", "GET", ownKey)
	if got := c.Do(survivor.Addr, "SET", foreignKey, "1"); got == "OK" {
		t.Error("the shard accepted a key of another shard")
	}
}

func TestMigrationToAnOutOfMemoryTargetFailsAndKeepsTheSlots(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, 1, "--group-election-timeout", harness.LongElectionTimeout)
	source, target, slots := c.Nodes[0], c.Nodes[1], slot.Span(0, 999)
	key := findTagIn(slots)
	c.doWithRetry("SETRANGE", key, "20000000", "end")
	c.Expect(target.Addr, "OK", "CONFIG", "SET", "maxmemory", "8mb")
	epoch := c.waitUntilConverged(0).Metadata.Epoch
	c.startMigration(slots, 0, 1)
	c.Expect(source.Addr, "is out of memory", "CONTROL", "STATUS")
	if remaining := slotsOf(c.waitUntilConverged(epoch), 0); remaining.Intersect(slots) != slots {
		t.Error("the source has", remaining)
	}
	c.Expect(source.Addr, "end", "GETRANGE", key, "-3", "-1")
}

func TestFollowersThatMissAMigrationRecoverFromASnapshot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, 3)
	slots := slot.Span(0, 999)
	key, epoch := findTagIn(slots), c.waitUntilConverged(0).Metadata.Epoch
	c.doWithRetry("SET", key, "value")
	var lagging [2]*harness.Node
	for i, shard := range c.shards {
		if lagging[i] = shard[2]; lagging[i] == c.waitForPrimary(i) {
			lagging[i] = shard[1]
		}
	}
	c.Kill(lagging[0])
	c.waitUntilConverged(0)
	c.Kill(lagging[1])
	c.startMigration(slots, 0, 1)
	c.waitUntilConverged(epoch)
	for _, n := range c.runningNodes(c.Nodes) {
		c.Expect(n.Addr, "OK", "SAVE")
	}
	// A restart discards the log entries before the snapshot.
	c.Kill(c.Nodes...)
	c.start(c.Nodes...)
	for i, expected := range []string{"MOVED", "value"} {
		c.WaitUntil("a follower to return "+expected, func() error {
			client := c.Dial(lagging[i].Addr, harness.Timeout)
			defer client.Close()
			_, _ = client.Do("READONLY")
			got, err := client.Do("GET", key)
			return harness.ErrorUnless(strings.Contains(fmt.Sprint(got, err), expected), "got %q and %v", got, err)
		})
	}
}
