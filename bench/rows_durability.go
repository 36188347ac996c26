//go:build linux

package main

// journalArgs keeps rewrites out of a row, so that no server forks or compacts in the middle of it.
func journalArgs(fsync string) []string {
	return []string{"--appendonly", "yes", "--appendfsync", fsync, "--auto-aof-rewrite-percentage", "0"}
}

func init() {
	always := row{name: "always", settings: journalArgs("always"), workload: speed{request: setAny, byThroughput: true}}
	defaults := row{
		name: "defaults-one-connection", ownSettings: []string{"--appendonly", "yes"},
		workload: speed{request: setAny, connections: 1, pipeline: 1, byThroughput: true},
	}
	register(group{
		name: "durability",
		description: "SET of 1M random keys, starting empty. always: `appendfsync always` on every server, 50 connections. " +
			"defaults: Redstart waits for an fsync on each write, and the reference servers keep no journal.",
		rows: append(atPipelines(always, 1, 16, 64), defaults),
	})
}
