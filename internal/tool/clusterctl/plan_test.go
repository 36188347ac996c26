package clusterctl

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/cluster/slot"
)

func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func drawNodes(t *rapid.T, n int) (addrs []string) {
	hosts := rapid.IntRange(1, 6).Draw(t, "hosts")
	for i := range n {
		addrs = append(addrs, fmt.Sprintf("host%d:%d", rapid.IntRange(1, hosts).Draw(t, "host"), 7000+i))
	}
	return addrs
}

func perHost(addrs []string) map[string]int {
	counts := map[string]int{}
	for _, addr := range addrs {
		counts[hostOf(addr)]++
	}
	return counts
}

func TestNoShardHasMoreOfAHostThanItMust(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, size := rapid.IntRange(1, 8).Draw(t, "shards"), rapid.SampledFrom([]int{1, 3, 5}).Draw(t, "size")
		addrs := drawNodes(t, n*size)
		shards, err := assignShards(addrs, size)
		if err != nil || !slices.Equal(slices.Sorted(slices.Values(slices.Concat(shards...))), slices.Sorted(slices.Values(addrs))) {
			t.Fatalf("got %v, %v", shards, err)
		}
		for _, shard := range shards {
			for host, count := range perHost(shard) {
				if len(shard) != size || count > (perHost(addrs)[host]+n-1)/n {
					t.Fatalf("%v has too many on %s", shard, host)
				}
			}
		}
	})
}

func TestBadListOfNodesIsRefused(t *testing.T) {
	for _, c := range []struct {
		addrs    string
		size     int
		expected string
	}{
		{"a:1 b:1", 2, "0, 2 or 4 replicas"},
		{"a:1 b:1 c:1 d:1", 3, "4 nodes do not divide"},
		{"", 1, "0 nodes"},
		{"a:1 b:1 a:1", 3, "a:1 is given twice"},
		{"nowhere", 1, "nowhere"},
	} {
		if _, err := assignShards(strings.Fields(c.addrs), c.size); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%q: got %v, expected %q", c.addrs, err, c.expected)
		}
	}
}

func TestPrimariesAreSpreadAsEvenlyAsAnyChoiceCould(t *testing.T) {
	unevenness := func(primaries []string) (squares int) {
		for count := range maps.Values(perHost(primaries)) {
			squares += count * count
		}
		return squares
	}
	rapid.Check(t, func(t *rapid.T) {
		var candidates [][]string
		var current []string
		for nodes := range slices.Chunk(drawNodes(t, 3*rapid.IntRange(1, 6).Draw(t, "shards")), 3) {
			candidates, current = append(candidates, nodes[:rapid.IntRange(1, 3).Draw(t, "choices")]), append(current, nodes[0])
		}
		var best func(chosen []string) int
		best = func(chosen []string) int {
			if len(chosen) == len(candidates) {
				return unevenness(chosen)
			}
			minimum := 1 << 30
			for _, addr := range candidates[len(chosen)] {
				minimum = min(minimum, best(append(chosen, addr)))
			}
			return minimum
		}
		got := choosePrimaries(candidates)
		for i, addr := range got {
			if !slices.Contains(candidates[i], addr) {
				t.Fatalf("%s is not of %v", addr, candidates[i])
			}
		}
		if minimum := best(nil); unevenness(got) != minimum || unevenness(current) == minimum && !slices.Equal(got, current) {
			t.Fatalf("chose %v of %v", got, candidates)
		}
	})
}

func drawShares(t *rapid.T) []shardSlots {
	allocations := make([]shardSlots, rapid.IntRange(2, 12).Draw(t, "shards"))
	for i := range allocations {
		allocations[i].shard = fmt.Sprint(i)
	}
	for first := 0; first < slot.Count; {
		last := min(first+rapid.IntRange(100, 6000).Draw(t, "span"), slot.Count-1)
		allocations[rapid.IntRange(0, len(allocations)-1).Draw(t, "owner")].slots.AddRange(first, last)
		first = last + 1
	}
	return allocations
}

// apply applies the migrations, and returns how many slots moved.
func apply(t *rapid.T, allocations []shardSlots, migrations []metadata.Migration) int {
	slotsOf := func(name string) *slot.Set {
		return &allocations[slices.IndexFunc(allocations, func(s shardSlots) bool { return s.shard == name })].slots
	}
	var moved slot.Set
	for _, m := range migrations {
		slots := slot.SetOf(m.Slots)
		if slots.Empty() || !slots.Minus(*slotsOf(m.From)).Empty() || !slots.Intersect(moved).Empty() {
			t.Fatalf("%v includes slots that its source did not originally own", m)
		}
		*slotsOf(m.From), *slotsOf(m.To), moved = slotsOf(m.From).Minus(slots), slotsOf(m.To).Union(slots), moved.Union(slots)
	}
	return moved.Len()
}

func TestRebalanceEvensOutWithTheFewestSlots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		allocations := drawShares(t)
		// A shard can keep the even share, and a few can keep one more.
		even, kept, larger := slot.Count/len(allocations), 0, 0
		for _, has := range slotCounts(allocations) {
			kept += min(has, even)
			if has > even {
				larger++
			}
		}
		fewest := slot.Count - kept - min(larger, slot.Count%len(allocations))
		moved := apply(t, allocations, planRebalance(allocations))
		if after := slotCounts(allocations); moved != fewest || slices.Max(after)-slices.Min(after) > 1 {
			t.Fatalf("moved %d slots where %d would do, leaving %v", moved, fewest, after)
		}
		if again := planRebalance(allocations); len(again) > 0 {
			t.Fatalf("a second rebalance has the migrations %v", again)
		}
	})
}

func TestRemovalMovesOnlyTheLeavingSlotsToTheSmallestShards(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		allocations := drawShares(t)
		leaving, before := rapid.IntRange(0, len(allocations)-1).Draw(t, "leaving"), slotCounts(allocations)
		moved := apply(t, allocations, planRemoval(allocations, leaving))
		after := slotCounts(allocations)
		if moved != before[leaving] || after[leaving] != 0 {
			t.Fatalf("moved %d slots, from %v to %v", moved, before, after)
		}
		smallest := slices.Min(slices.Delete(slices.Clone(after), leaving, leaving+1))
		for i := range after {
			if after[i] > before[i] && after[i] > smallest+1 {
				t.Fatalf("shard %d grew past the others, from %v to %v", i, before, after)
			}
		}
	})
}
