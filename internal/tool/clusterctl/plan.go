package clusterctl

// Plans are pure functions, so a dry run shows what will be done.

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
)

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return strings.ToLower(host)
}

func checkSize(size int) error {
	if size != 1 && size != 3 && size != 5 {
		return fmt.Errorf("a shard has 0, 2 or 4 replicas, not %d: it needs a majority of its members, so they are an odd number", size-1)
	}
	return nil
}

// assignShards divides nodes into shards of a size. A host's nodes are assigned round-robin, so no
// shard has more of them than it must.
func assignShards(addrs []string, size int) ([][]string, error) {
	if err := checkSize(size); err != nil {
		return nil, err
	}
	switch {
	case len(addrs) == 0 || len(addrs)%size != 0:
		return nil, fmt.Errorf("%d nodes do not divide into shards of %d, each a primary and %d replicas", len(addrs), size, size-1)
	case len(addrs)/size > metadata.MaxShards:
		return nil, fmt.Errorf("a cluster has at most %d shards", metadata.MaxShards)
	}
	firstSeen := map[string]int{}
	for i, addr := range addrs {
		if err := config.CheckAddress(addr); err != nil {
			return nil, err
		}
		if slices.Contains(addrs[:i], addr) {
			return nil, fmt.Errorf("%s is given twice", addr)
		}
		firstSeen[hostOf(addr)] = cmp.Or(firstSeen[hostOf(addr)], i+1)
	}
	byHost := slices.SortedStableFunc(slices.Values(addrs), func(a, b string) int { return firstSeen[hostOf(a)] - firstSeen[hostOf(b)] })
	shards := make([][]string, len(addrs)/size)
	for i, addr := range byHost {
		shards[i%len(shards)] = append(shards[i%len(shards)], addr)
	}
	return shards, nil
}

// findMajorityHost returns a host whose loss would leave a shard without a majority, if any.
func findMajorityHost(shard []string) string {
	count := map[string]int{}
	for _, addr := range shard {
		count[hostOf(addr)]++
		if len(shard) > 1 && 2*count[hostOf(addr)] > len(shard) {
			return hostOf(addr)
		}
	}
	return ""
}

// choosePrimaries chooses each shard's primary from its candidates, so that hosts have as
// even a number as they can. The first candidate is the primary now.
func choosePrimaries(candidates [][]string) (primaries []string) {
	shardsByHost := map[string][]int{} // the shards whose primary is on a host
	for i, nodes := range candidates {
		primaries, shardsByHost[hostOf(nodes[0])] = append(primaries, nodes[0]), append(shardsByHost[hostOf(nodes[0])], i)
	}
	// reassign moves primaries along a chain of hosts, ending at one with fewer than limit.
	var reassign func(host string, limit int, seen map[string]bool) bool
	reassign = func(host string, limit int, seen map[string]bool) bool {
		seen[host] = true
		for _, directly := range []bool{true, false} {
			for index, shard := range shardsByHost[host] {
				for _, addr := range candidates[shard] {
					if to := hostOf(addr); !seen[to] && (len(shardsByHost[to]) < limit || !directly && reassign(to, limit, seen)) {
						primaries[shard], shardsByHost[to], shardsByHost[host] = addr, append(shardsByHost[to], shard), slices.Delete(shardsByHost[host], index, index+1)
						return true
					}
				}
			}
		}
		return false
	}
	for slices.ContainsFunc(slices.Sorted(maps.Keys(shardsByHost)), func(host string) bool {
		return reassign(host, len(shardsByHost[host])-1, map[string]bool{})
	}) {
	}
	return primaries
}

// shardSlots is a shard, by its ID or a member's address, and its slots.
type shardSlots struct {
	shard string
	slots slot.Set
}

// projectSlots returns the shards as they will be when the running migrations are done.
func projectSlots(m *metadata.Metadata) (allocations []shardSlots) {
	for _, shard := range m.Shards {
		if shard.Leaving {
			continue
		}
		slots := slot.SetOf(m.SlotsOf(shard.ID))
		for _, migration := range m.Migrations {
			if migration.From == shard.ID {
				slots = slots.Minus(slot.SetOf(migration.Slots))
			} else if migration.To == shard.ID {
				slots = slots.Union(slot.SetOf(migration.Slots))
			}
		}
		allocations = append(allocations, shardSlots{shard.ID, slots})
	}
	return allocations
}

func slotCounts(allocations []shardSlots) (counts []int) {
	for i := range allocations {
		counts = append(counts, allocations[i].slots.Len())
	}
	return counts
}

// planRebalance returns the migrations of the fewest slots that leave the shards within one slot of
// each other. The remainder stays with those that have the most.
func planRebalance(allocations []shardSlots) []metadata.Migration {
	counts, order := slotCounts(allocations), make([]int, len(allocations))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return counts[b] - counts[a] })
	quotas := make([]int, len(allocations))
	for rank, i := range order {
		quotas[i] = slot.Count / len(allocations)
		if rank < slot.Count%len(allocations) {
			quotas[i]++
		}
	}
	return planMigrations(allocations, quotas)
}

// planRemoval returns the migrations that give one shard's slots to those with the fewest.
func planRemoval(allocations []shardSlots, leaving int) []metadata.Migration {
	quotas := slotCounts(allocations)
	remaining := quotas[leaving]
	for quotas[leaving] = 2 * slot.Count; remaining > 0; remaining-- {
		quotas[slices.Index(quotas, slices.Min(quotas))]++
	}
	quotas[leaving] = 0
	return planMigrations(allocations, quotas)
}

// planMigrations moves the last slots of shards over their quotas to shards under theirs.
func planMigrations(allocations []shardSlots, quotas []int) (migrations []metadata.Migration) {
	counts, to := slotCounts(allocations), 0
	for from := range allocations {
		if counts[from] <= quotas[from] {
			continue
		}
		for surplus := slices.Collect(allocations[from].slots.All())[quotas[from]:]; len(surplus) > 0; {
			for counts[to] >= quotas[to] {
				to++
			}
			n := min(len(surplus), quotas[to]-counts[to])
			given := allocations[from].slots.Intersect(slot.Span(surplus[0], surplus[n-1]))
			migration := metadata.Migration{From: allocations[from].shard, To: allocations[to].shard, Slots: given.Ranges()}
			migrations, surplus, counts[to] = append(migrations, migration), surplus[n:], counts[to]+n
		}
	}
	return migrations
}
