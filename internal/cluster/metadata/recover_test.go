package metadata_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func TestALostShardIsBootstrappedAgain(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, 3)
	createCluster(nodes, 1)
	seeded, emptied := nodes[0], nodes[2]
	seeded.expect("OK", "SET", "b", "kept")
	emptied.expect("OK", "SET", "a", "lost")
	for _, n := range []*node{seeded, emptied} {
		n.stop()
		if n == seeded {
			check(t, n.files.Remove(dir+"/journal/group.json"))
		} else {
			n.files = vfs.NewMem()
		}
		n.start()
		nodes[1].waitForReply("OK", "CONTROL", "APPLY", encodeRequest(metadata.Request{Rebootstrap: &metadata.RebootstrapRequest{Shard: n.addr, Nodes: addresses(n)}}))
		waitConverged(nodes...)
	}
	seeded.waitForReply("kept", "GET", "b")
	emptied.waitForReply("null", "GET", "a")
}

func TestTheMetadataIsRecoveredFromOneNode(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, 3)
	createCluster(nodes, 1)
	survivor, lost := nodes[2], nodes[:2]
	survivor.apply(metadata.Request{Recover: true})
	if m := survivor.status().Metadata; m.LogStartVersion != 1 {
		t.Errorf("metadata that had its voters has been recovered: %+v", m)
	}
	for _, n := range lost {
		n.stop()
		n.files = vfs.NewMem()
		n.start()
	}
	survivor.apply(metadata.Request{Recover: true})
	for _, n := range lost {
		survivor.waitForReply("OK", "CONTROL", "APPLY", encodeRequest(metadata.Request{Rebootstrap: &metadata.RebootstrapRequest{Shard: n.addr, Nodes: addresses(n)}}))
	}
	waitConverged(nodes...)
	lost[0].waitForReply("OK", "SET", "b", "1")
}

func TestRecoveryTakesTheLatestMetadataOfAnyNode(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, 4)
	createCluster(nodes, 1)
	informed, behind := nodes[2], nodes[3]
	behind.stop()
	informed.apply(migrationOf(3300, nodes[0], informed))
	informed.waitForReply("null", "GET", "b")
	waitUntil(t, "the migration is recorded", func() bool { return len(informed.status().Metadata.Migrations) == 0 })
	nodes[0].stop()
	nodes[1].stop()
	behind.start().apply(metadata.Request{Recover: true})
	waitUntil(t, "the metadata is recovered", func() bool { return behind.status().Metadata.LogStartVersion > 1 })
	if got := metadata.CountSlots(behind.status().Metadata.SlotsOf(informed.status().Shard)); got != 4097 {
		t.Errorf("the target has %d slots in the recovered metadata", got)
	}
}

func migrationOf(slot int, from, to *node) metadata.Request {
	return metadata.Request{Migrations: []metadata.Migration{{From: from.addr, To: to.addr, Slots: []metadata.Range{{First: slot, Last: slot}}}}}
}

// startPair returns two shards of one node: the metadata voter, which has the key b, and another with a.
func startPair(t *testing.T) (voter, other *node) {
	nodes := startNodes(t, 2)
	createCluster(nodes, 1)
	nodes[0].expect("OK", "SET", "b", "kept")
	nodes[1].expect("OK", "SET", "a", "kept")
	return nodes[0], nodes[1]
}

// seedFrom starts a node on files without their membership, and requests a rebootstrap of its shard on it.
func (n *node) seedFrom(files *vfs.Mem, voter *node, expected string) {
	n.t.Helper()
	n.stop()
	n.files = files
	check(n.t, files.Remove(dir+"/journal/group.json"))
	n.start()
	voter.waitForReply(expected, "CONTROL", "APPLY", encodeRequest(metadata.Request{Rebootstrap: &metadata.RebootstrapRequest{Shard: n.addr, Nodes: addresses(n)}}))
}

// failSourceBeforeDrop migrates a slot, and fails the source's disk once the target owns it. It leaves the
// source stopped and frozen, and returns the target's files as of the freeze.
func failSourceBeforeDrop(slot int, source, target *node) *vfs.Mem {
	var importing atomic.Pointer[vfs.Mem]
	status, targetFiles := source.server.ClusterStatus, target.files
	source.files.SetFault(func(_ vfs.Op, name string) error {
		if !strings.HasPrefix(name, dir+"/journal/") {
			return nil
		} else if status().FrozenEpoch != 0 && importing.Load() == nil {
			importing.Store(targetFiles.PowerCut(1))
		} else if status().FrozenEpoch == 0 && importing.Load() != nil {
			return errors.New("the disk has failed")
		}
		return nil
	})
	source.t.Helper()
	source.do("CONTROL", "APPLY", encodeRequest(migrationOf(slot, source, target)))
	source.waitForExit()
	source.stop()
	return importing.Load()
}

func TestASurvivorFromBeforeAMigrationCannotSeed(t *testing.T) {
	t.Parallel()
	voter, n := startPair(t)
	old := n.files.PowerCut(1)
	voter.apply(migrationOf(15495, n, voter))
	voter.waitForReply("kept", "GET", "a")
	n.seedFrom(old, voter, "from before a migration")
}

func TestAFrozenSurvivorSeedsOnlyDuringItsOwnMigration(t *testing.T) {
	t.Parallel()
	voter, n := startPair(t)
	failSourceBeforeDrop(15495, n, voter)
	frozen := n.files.PowerCut(1)
	n.seedFrom(n.files, voter, "OK")
	waitConverged(voter, n)
	n.expect("MOVED "+slotOfA+" "+voter.addr, "GET", "a")
	voter.expect("kept", "GET", "a")

	n.stop()
	voter.apply(migrationOf(9000, n, voter))
	n.seedFrom(frozen, voter, "from before a migration")
}

func TestASurvivorKeepsSlotsWhoseSourceIsStillFrozen(t *testing.T) {
	t.Parallel()
	voter, n := startPair(t)
	failSourceBeforeDrop(3300, voter, n)
	n.stop()
	n.seedFrom(n.files, voter.start(), "OK")
	waitConverged(voter, n)
	n.expect("kept", "GET", "b")
	voter.expect("MOVED "+slotOfB+" "+n.addr, "GET", "b")
}

func TestASurvivorFromMidImportServesTheSlotsEmpty(t *testing.T) {
	t.Parallel()
	voter, n := startPair(t)
	importing := failSourceBeforeDrop(3300, voter, n)
	waitConverged(voter.start(), n)
	n.seedFrom(importing, voter, "OK")
	n.waitForReply("null", "GET", "b")
	n.waitForReply("kept", "GET", "a")
}

func TestANodeFromABackupStopsIfSlotsHaveMigratedSince(t *testing.T) {
	t.Parallel()
	for name, arriving := range map[string]bool{"away": false, "to it": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			voter, n := startPair(t)
			backup, migration, slot := n.files.PowerCut(1), migrationOf(15495, n, voter), slotOfA
			if arriving {
				migration, slot = migrationOf(3300, voter, n), slotOfB
			}
			voter.apply(migration)
			waitUntil(t, "the migration is recorded", func() bool { return len(voter.status().Metadata.Owners) > 2 })
			n.stop()
			n.files = backup
			n.start().waitForExit()
			if err := n.server.Close(); err == nil || !strings.Contains(err.Error(), "from before slots "+slot+" were last migrated") {
				t.Errorf("it has stopped with %v", err)
			}
		})
	}
}

func TestADirectoryWithSlotsAndNoKeysIsNotEmpty(t *testing.T) {
	t.Parallel()
	n := startNodes(t, 1)[0]
	createCluster([]*node{n}, 1)
	n.stop()
	check(t, errors.Join(n.files.Remove(dir+"/journal/group.json"), n.files.Remove(dir+"/cluster/node.json")))
	n.start().expect("holds data", "CONTROL", "CHECK", encodeRequest(metadata.Request{Create: [][]string{{n.addr}}}))
}
