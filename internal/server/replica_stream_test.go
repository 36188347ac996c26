package server_test

import (
	"testing"
)

func TestAReplicaCapsEntriesReadAsItsRedisPrimaryDid(t *testing.T) {
	replica := startNode(t)
	startFakePrimary(t, replica).replicate("XADD x 1-0 f v", "XGROUP CREATE x g 0", "XGROUP SETID x g $ ENTRIESREAD 3")
	const expected = "[[name g consumers 0 pending 0 last-delivered-id 1-0 entries-read 1 lag 0]]"
	replica.Expect(expected, "XINFO", "GROUPS", "x")
	restartLater(t, replica.server).Expect(expected, "XINFO", "GROUPS", "x")
}

func TestEntriesReadAboveEntriesAddedReachesReplicasAndTheJournal(t *testing.T) {
	primary, replica := startNode(t), startNode(t)
	replica.follow(t, primary)
	primary.Do("XADD", "x", "1-0", "f", "v")
	primary.Do("XSETID", "x", "1-0", "ENTRIESADDED", "50")
	primary.Do("XGROUP", "CREATE", "x", "g", "$", "ENTRIESREAD", "50")
	primary.Do("XSETID", "x", "1-0", "ENTRIESADDED", "1")
	primary.Do("XADD", "x", "2-0", "f", "v")
	primary.Do("XREADGROUP", "GROUP", "g", "c", "STREAMS", "x", ">")
	primary.require(t, "1", "WAIT", "1", "0")
	const expected = "[[name g consumers 1 pending 1 last-delivered-id 2-0 entries-read 51 lag -49]]"
	primary.Expect(expected, "XINFO", "GROUPS", "x")
	replica.Expect(expected, "XINFO", "GROUPS", "x")
	restartLater(t, primary.server).Expect(expected, "XINFO", "GROUPS", "x")
}

func TestAReplicaKeepsAnEntryWhoseIdempotentIDExpiredOnItsPrimary(t *testing.T) {
	replica := startNode(t)
	startFakePrimary(t, replica).replicate("XADD x IDMP p m 9000000000000-0 f v", "XADD x IDMP p m 9000000000000-1 f v")
	replica.Expect("2", "XLEN", "x")
}
