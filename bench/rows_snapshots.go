//go:build linux

package main

import (
	"context"

	"github.com/redstart-db/redstart/bench/load"
)

func init() {
	const count = 5 * million
	data := []fill{fillKeys(count)}
	writes := []load.Request{load.Command("SET", key(load.Uniform(count)), value)}
	withHash := []fill{data[0], {10 * million, load.Command("HSET", "big", newMember, load.Value(8))}}
	withHashWrites := []load.Request{writes[0], load.Command("HSET", "big", member(load.Uniform(10*million)), load.Value(8))}
	save := func(ctx context.Context, s *server) error { return s.persist(ctx, backgroundSave) }
	register(group{
		name: "snapshots",
		description: "5M keys. BGSAVE runs while clients overwrite random keys as fast as they can; big-key adds a hash of " +
			"10M fields that is overwritten too. Memory includes a forked child's. " +
			"Restarts load a snapshot, or a journal just rewritten, from the page cache.",
		rows: []row{
			{name: "memory", slow: true, data: data, workload: growth{writes, save}},
			{name: "memory-big-key", slow: true, data: withHash, workload: growth{withHashWrites, save}},
			{name: "pause", slow: true, data: data, workload: pause{traffic: writes, event: save}},
			{name: "pause-big-key", slow: true, data: withHash, workload: pause{traffic: withHashWrites, event: save}},
			{name: "restart", slow: true, data: data, workload: restart{backgroundSave}},
			{name: "restart-journal", slow: true, settings: journalArgs("no"), data: data, workload: restart{backgroundRewrite}},
		},
	})
}
