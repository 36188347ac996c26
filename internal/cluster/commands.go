// Package cluster has the commands of Redis Cluster. Its subpackages hold the cluster
// metadata, slot migration and the hashing of keys to slots.
package cluster

import (
	"strings"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

const (
	anyState         = command.Loading | command.Stale
	nondeterministic = "nondeterministic_output"

	changesCluster  = command.Admin | command.Stale | command.NoAsyncLoading
	inspectsCluster = command.Admin | anyState

	migrateHint = `"redstart cluster rebalance", "add-shard" and "remove-shard" move slots`
	assignHint  = `"redstart cluster create" assigns the slots, and ` + migrateHint
	epochHint   = `"redstart cluster create" and "rebalance" allocate epochs with the slots`
)

// clusterEntries are the commands of Redis Cluster. One that edits the state which Redis gossips has no
// handler, and its summary names the replacement.
var clusterEntries = []struct {
	usage                string
	arity                int
	flags                command.Flags
	since, tips, summary string
}{
	{"ASKING", 1, command.Fast, "3.0.0", "", "Has no effect, since slots move whole."},
	{"READONLY", 1, anyState | command.Fast, "3.0.0", "", "Lets the connection read from a follower."},
	{"READWRITE", 1, anyState | command.Fast, "3.0.0", "", "Undoes READONLY."},
	{"CLUSTER COUNT-FAILURE-REPORTS <node-id>", 3, inspectsCluster, "3.0.0", nondeterministic, "Returns 1 if the node is considered down, or else 0."},
	{"CLUSTER COUNTKEYSINSLOT <slot>", 3, command.Stale, "3.0.0", "", "Counts this node's keys in a slot."},
	{"CLUSTER FAILOVER [FORCE|TAKEOVER]", -2, changesCluster, "3.0.0", "", "Transfers leadership to this follower."},
	{"CLUSTER GETKEYSINSLOT <slot> <count>", 4, command.Stale, "3.0.0", nondeterministic, "Lists this node's keys in a slot."},
	{"CLUSTER HELP", 2, anyState, "5.0.0", "", "Describes the subcommands."},
	{"CLUSTER INFO", 2, anyState, "3.0.0", nondeterministic, "Summarizes the state of the cluster."},
	{"CLUSTER KEYSLOT <key>", 3, anyState, "3.0.0", "", "Returns a key's slot."},
	{"CLUSTER LINKS", 2, anyState, "7.0.0", nondeterministic, "Lists the connections that carry this node's cluster state updates."},
	{"CLUSTER MYID", 2, anyState, "3.0.0", "", "Returns this node's ID."},
	{"CLUSTER MYSHARDID", 2, anyState, "7.2.0", nondeterministic, "Returns the ID of this node's shard."},
	{"CLUSTER NODES", 2, anyState, "3.0.0", nondeterministic, "Describes each node in a line."},
	{"CLUSTER REPLICAS <node-id>", 3, inspectsCluster, "5.0.0", nondeterministic, "Returns the lines of a primary's followers."},
	{"CLUSTER SAVECONFIG", 2, changesCluster, "3.0.0", "", "Writes the cluster metadata to disk now."},
	{"CLUSTER SHARDS", 2, anyState, "7.0.0", nondeterministic, "Lists the shards, with their slots and nodes."},
	{"CLUSTER SLAVES <node-id>", 3, inspectsCluster, "3.0.0", nondeterministic, "Is the older name of REPLICAS."},
	{"CLUSTER SLOT-STATS SLOTSRANGE <first> <last> | ORDERBY <metric> ...", -4, anyState, "8.2.0", nondeterministic + " request_policy:all_shards",
		"Returns statistics for each slot."},
	{"CLUSTER SLOTS", 2, anyState, "3.0.0", nondeterministic, "Lists the ranges of slots, with the nodes that serve each."},

	{"CLUSTER ADDSLOTS", -3, changesCluster, "3.0.0", "", assignHint},
	{"CLUSTER ADDSLOTSRANGE", -4, changesCluster, "7.0.0", "", assignHint},
	{"CLUSTER BUMPEPOCH", 2, changesCluster, "3.0.0", nondeterministic, epochHint},
	{"CLUSTER DELSLOTS", -3, changesCluster, "3.0.0", "", migrateHint},
	{"CLUSTER DELSLOTSRANGE", -4, changesCluster, "7.0.0", "", migrateHint},
	{"CLUSTER FLUSHSLOTS", 2, changesCluster, "3.0.0", "", `"redstart cluster remove-shard" moves all of a shard's slots away`},
	{"CLUSTER FORGET", 3, changesCluster, "3.0.0", "", `"redstart cluster remove" removes a node, and "remove-shard" a shard`},
	{"CLUSTER MEET", -4, changesCluster, "3.0.0", "", `"redstart cluster create", "add-shard" and "add" add nodes`},
	{"CLUSTER MIGRATION", -4, changesCluster, "8.4.0", "", migrateHint + `, and "redstart cluster status" shows the progress`},
	{"CLUSTER REPLICATE", 3, changesCluster, "3.0.0", "", `"redstart cluster add" makes an empty node a member of a shard`},
	{"CLUSTER RESET", -2, command.Admin | command.NoScript | command.Stale, "3.0.0", "",
		`"redstart cluster remove" or "remove-shard" removes a node, which then restarts on an empty data directory`},
	{"CLUSTER SET-CONFIG-EPOCH", 3, changesCluster, "3.0.0", "", epochHint},
	{"CLUSTER SETSLOT", -4, changesCluster, "3.0.0", "", migrateHint},
	{"CLUSTER SYNCSLOTS", -3, changesCluster, "8.4.0", nondeterministic, migrateHint},
}

// Commands returns the commands of Redis Cluster. nodeHandlers has, by subcommand, those
// that need the cluster metadata. Unless enabled, all return an error, as in Redis:
// clients detect a standalone server by it, and ACL rules may still name the commands.
func Commands(enabled bool, nodeHandlers map[string]func(*engine.Call) error) []engine.Command {
	var help []string
	handlers := slotCommands()
	for name, run := range nodeHandlers {
		handlers["cluster|"+name] = run
	}
	handlers["cluster|help"] = func(c *engine.Call) error { return c.Help("CLUSTER", help...) }
	table := []engine.Command{{Name: "cluster", Arity: -2, Since: "3.0.0", Summary: "Describes the cluster."}}
	for _, c := range clusterEntries {
		usage, isSubcommand := strings.CutPrefix(c.usage, "CLUSTER ")
		word, _, _ := strings.Cut(strings.ToLower(usage), " ")
		entry := engine.Command{Name: word, Arity: c.arity, Flags: c.flags, ACL: acl.Connection, Tips: c.tips, Since: c.since, Summary: c.summary}
		if isSubcommand {
			entry.Name, entry.ACL = "cluster|"+word, 0
		}
		if entry.Run = handlers[entry.Name]; entry.Run == nil {
			entry.Run, entry.Summary = rejectWith("ERR "+c.usage+" has no use in Redstart: "+c.summary), "Is refused: "+c.summary+"."
		}
		if isSubcommand && word != "help" {
			help = append(help, usage, "    "+entry.Summary)
		}
		if !enabled {
			entry.Run = rejectWith("ERR This instance has cluster support disabled")
		}
		table = append(table, entry)
	}
	return command.InGroup("cluster", table)
}

func rejectWith(reply string) func(*engine.Call) error {
	return func(*engine.Call) error { return command.Error(reply) }
}
