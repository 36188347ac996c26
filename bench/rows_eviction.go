//go:build linux

package main

import (
	"strconv"

	"github.com/redstart-db/redstart/bench/load"
)

func init() {
	limited := func(bytes int, policy string) []string {
		return []string{"--maxmemory", strconv.Itoa(bytes), "--maxmemory-policy", policy}
	}
	const churnLimit, cacheLimit = 512 << 20, 64 << 20
	var phases []fill
	for n, size := range []int{64, 512, 4096, 200, 1500, 32} {
		const overhead = 64 // roughly what a key costs beside its value
		name := load.Name(strconv.Itoa(n)+":", 16, load.InOrder)
		phases = append(phases, fill{churnLimit / (size + overhead), load.Command("SET", name, load.Value(size))})
	}
	// One command reads through the cache: it returns the value on a hit and stores it on a miss.
	cache := hitRate{fill{5 * million, load.Command("SET", key(load.Zipf(10*million, 1.01)), load.Value(100), "NX", "GET")}}
	register(group{
		name: "eviction",
		description: "Measured once. churn: allkeys-random in 512 MB, written over with new keys whose values are 64, 512, 4096, 200, " +
			"1500 and 32 bytes in turn. zipf: a cache of 64 MB before 10M keys of 100 bytes, exponent 1.01, " +
			"5M reads after 5M to warm up.",
		rows: []row{
			// Random eviction leaves survivors on every page. Under allkeys-lru Redis rejects
			// an occasional write with OOM.
			{name: "churn", slow: true, settings: limited(churnLimit, "allkeys-random"), workload: churn{churnLimit, phases}},
			{name: "zipf-lru", slow: true, settings: limited(cacheLimit, "allkeys-lru"), workload: cache},
			{name: "zipf-lfu", slow: true, settings: limited(cacheLimit, "allkeys-lfu"), workload: cache},
		},
	})
}
