package metadata_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// startWithExpiringKey returns a cluster of one node, whose key a expires in a minute by its clock.
func startWithExpiringKey(t *testing.T) (*node, *clock.Manual) {
	n, now := newNode(t), clock.NewManual(time.Unix(1.8e9, 0))
	n.args, n.clock = []string{"--cluster-enabled", "yes"}, now
	createCluster([]*node{n.start()}, 1)
	n.expect("OK", "SET", "a", "kept", "EX", "60")
	return n, now
}

func TestAKeyWhoseTTLWasRemovedAfterTheSnapshotSurvivesARestart(t *testing.T) {
	t.Parallel()
	n, now := startWithExpiringKey(t)
	n.expect("OK", "SAVE")
	n.expect("#1", "PERSIST", "a")
	n.stop()
	now.Advance(time.Hour)
	n.start()
	waitConverged(n)
	n.expect("kept", "GET", "a")
}

func TestNothingExpiresInAnEntryThatChangesSlots(t *testing.T) {
	t.Parallel()
	n, now := startWithExpiringKey(t)
	entry := resp.AppendCommand(nil, "SHARD", "SLOTS", "1", "0", "serving", "0", "")
	e := n.server.Engine
	check(t, e.Do(func() {
		now.Advance(time.Hour)
		if err := e.NewApplier().Entry(resp.AppendCommand(entry, "PERSIST", "a")); err != nil {
			t.Error(err)
		}
	}))
	n.expect("kept", "GET", "a")
}

func TestOrdinaryReplicasFollowAMigration(t *testing.T) {
	t.Parallel()
	target, source := startPair(t)
	replicas := []*node{newNode(t).start(), newNode(t).start()}
	for i, primary := range []*node{source, target} {
		replicas[i].expect("OK", "REPLICAOF", "127.0.0.1", primary.port())
		replicas[i].waitForReply("#1", "DBSIZE")
	}
	target.apply(migrationOf(15495, source, target))
	target.waitForReply("#5", "APPEND", "a", "!")
	replicas[0].waitForReply("#0", "DBSIZE")
	replicas[1].waitForReply("kept!", "GET", "a")
	target.stop()
	target.start().waitForReply("kept!", "GET", "a")
}

// Job queues declare some of their keys, and make up the names of others in the same slot.
func TestAScriptWaitsForItsFrozenSlotAndThenUsesUndeclaredKeys(t *testing.T) {
	t.Parallel()
	source, target := startPair(t)
	const script = "return redis.call('incr', KEYS[1] .. ':made-up')"
	source.expect("#1", "EVAL", script, "1", "{b}")
	failSourceBeforeDrop(3300, source, target)
	target.stop()
	source.start().waitForReply("TRYAGAIN", "EVAL", script, "1", "{b}")
	target.start()
	waitUntil(t, "the script is redirected", func() bool {
		reply := source.do("EVAL", script, "1", "{b}")
		if !strings.HasPrefix(reply, "MOVED") && !strings.HasPrefix(reply, "TRYAGAIN") {
			t.Fatal(reply)
		}
		return strings.HasPrefix(reply, "MOVED")
	})
	target.expect("#2", "EVAL", script, "1", "{b}")
}
