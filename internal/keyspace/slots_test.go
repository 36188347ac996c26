package keyspace

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/value"
)

func newClustered(t *testing.T, settings ...string) *harness {
	return newHarness(t, append(settings, "cluster-enabled", "yes")...)
}

// skewedName puts a third of the keys in one slot.
func skewedName(i int) string {
	if i%3 == 0 {
		return "{hot}" + strconv.Itoa(i)
	}
	return strconv.Itoa(i)
}

func slotOf(name string) int { return slot.Of([]byte(name)) }

func (m *harness) fill(from, to int, expiresAt int64) {
	for i := from; i < to; i++ {
		m.key(0, skewedName(i)).SetString([]byte("v"), expiresAt)
		m.model[0][skewedName(i)] = entry{"v", expiresAt, value.String}
	}
}

func (m *harness) randomSlots() (set slot.Set) {
	for range 1 + m.random.IntN(3) {
		first := m.random.IntN(slot.Count)
		set.AddRange(first, min(first+m.random.IntN(1<<m.random.IntN(14)), slot.Count-1))
	}
	if m.random.IntN(8) == 0 {
		set.Add(slotOf("hot"))
	}
	return set
}

func filterBySlots(keys map[string]entry, set slot.Set) map[string]entry {
	keys = maps.Clone(keys)
	maps.DeleteFunc(keys, func(name string, _ entry) bool { return !set.Has(slotOf(name)) })
	return keys
}

// applyRandomChanges is what may come between two steps of a walk.
func (m *harness) applyRandomChanges() {
	for range 100 {
		m.changeRandomKey()
	}
	switch m.random.IntN(400) {
	case 0:
		m.DB(0).Flush()
		m.model[0] = map[string]entry{}
	case 1, 2, 3, 4, 5, 6, 7, 8:
		set := m.randomSlots()
		m.DB(0).DropSlots(set)
		m.model[0] = filterBySlots(m.model[0], slot.Every().Minus(set))
	case 9, 10, 11, 12:
		m.advance(3 * time.Second)
	case 13, 14, 15, 16:
		m.fill(m.random.IntN(20000), 20000, 0)
	}
	m.ExpireStep()
	m.FreeStep()
	m.DefragStep(0)
	m.Compact()
}

// check compares all that a database shows with the model's keys in some slots.
func (m *harness) check(visible slot.Set) {
	m.Helper()
	db, got, expected, counts := m.DB(0), map[string]entry{}, filterBySlots(m.model[0], visible), map[int]int{}
	db.Scan(0, 1e9, func(k *Key) { got[string(k.Name)] = entryOf(k) })
	if !maps.Equal(got, expected) || db.Len() != len(expected) || db.Stored() != len(m.model[0]) {
		m.Fatalf("scanned %d keys, counted %d of %d; expected %d of %d", len(got), db.Len(), db.Stored(), len(expected), len(m.model[0]))
	}
	expiring := 0
	for name, e := range m.model[0] {
		counts[slotOf(name)]++
		expiring += int(min(e.expiresAt, 1))
	}
	var visibleTTLs ttlStats
	for _, e := range expected {
		visibleTTLs.countTTL(e.expiresAt, 1)
	}
	if keys, _ := db.TTLStats(); db.Expiring() != expiring || keys != visibleTTLs.expiring {
		m.Fatalf("%d keys expire, %d of them visible; expected %d and %d", db.Expiring(), keys, expiring, visibleTTLs.expiring)
	}
	for n := range slot.Count {
		if db.CountInSlot(n) != counts[n] {
			m.Fatalf("slot %d counts %d keys, expected %d", n, db.CountInSlot(n), counts[n])
		}
	}
	for range min(len(expected), 200) {
		if name := db.RandomName(); !visible.Has(slot.Of(name)) {
			m.Fatalf("drew %s", name)
		}
	}
}

func TestSlotsBehaveLikeAMapWithTTLs(t *testing.T) {
	m := newClustered(t)
	for range 6 {
		for range 70 {
			m.applyRandomChanges()
		}
		for m.ExpireStep() {
		}
		hidden := m.randomSlots()
		m.RestrictSlots(slot.Set{}, hidden)
		m.check(slot.Every().Minus(hidden))
		m.RestrictSlots(slot.Set{}, slot.Set{})
		m.check(slot.Every())
	}
}

func TestCaptureOfSlotsEqualsTheirStateAtItsStart(t *testing.T) {
	m := newClustered(t)
	for round := range 12 {
		for m.ExpireStep() {
		}
		got, set := map[string]entry{}, slot.Every()
		visit := func(_ int, k *Key) {
			if _, duplicate := got[string(k.Name)]; duplicate {
				t.Fatalf("key %s was captured twice", k.Name)
			}
			got[string(k.Name)] = entryOf(k)
		}
		var capture *Capture
		if round%2 == 0 {
			capture = m.StartCapture(visit)
		} else {
			set = m.randomSlots()
			capture = m.StartSlotCapture(set, visit)
		}
		expected := filterBySlots(m.model[0], set)
		// Tables are divided while they await the walk.
		m.fill(round*1000, round*1000+3000, 0)
		m.DB(0).DropSlots(slot.Span(round*800, round*800+50))
		m.model[0] = filterBySlots(m.model[0], slot.Every().Minus(slot.Span(round*800, round*800+50)))
		for !capture.Step(10000) {
			m.applyRandomChanges()
		}
		if !maps.Equal(got, expected) {
			t.Fatalf("captured %d keys of slots %s, expected %d", len(got), set, len(expected))
		}
	}
}

func TestWorkOnOneSlotVisitsFewKeysOfOthers(t *testing.T) {
	m := newClustered(t)
	m.fill(0, 60000, 0)
	for p := range m.DB(0).all {
		if p.width > 1 && p.Len() > maxPartitionKeys {
			t.Errorf("%d slots share a table of %d keys", p.width, p.Len())
		}
	}
	steps, n := 1, slotOf("hot")^1
	m.key(0, findNameInSlot(n)).SetString(nil, 0)
	for capture := m.StartSlotCapture(slot.Span(n, n), func(int, *Key) {}); !capture.Step(1 << 20); {
		steps++
	}
	if steps > 1 {
		t.Errorf("capturing the neighbour of a large slot took %d steps", steps)
	}
}

func findNameInSlot(n int) string {
	for i := 0; ; i++ {
		if name := "x" + strconv.Itoa(i); slotOf(name) == n {
			return name
		}
	}
}

func TestScanVisitsPersistentKeysOnceWhileTablesAreSplit(t *testing.T) {
	for _, persistentCount := range []int{300, 5000} {
		for _, only := range []int{-1, slotOf("hot"), slotOf("1")} {
			m := newClustered(t)
			m.fill(0, persistentCount, 0)
			expected, seen := maps.Clone(m.model[0]), map[string]int{}
			scan := m.DB(0).Scan
			if only >= 0 {
				expected = filterBySlots(expected, slot.Span(only, only))
				scan = func(cursor uint64, count int, visit func(*Key)) uint64 {
					return m.DB(0).ScanSlot(only, cursor, count, visit)
				}
			}
			for cursor, keys := uint64(0), persistentCount; ; {
				cursor = scan(cursor, 10, func(k *Key) {
					seen[string(k.Name)]++
					if seen[string(k.Name)] > 1 || only >= 0 && slot.Of(k.Name) != only {
						t.Fatalf("%s came twice, or from another slot than %d", k.Name, only)
					}
				})
				if cursor == 0 {
					break
				} else if cursor >= 1<<53 {
					t.Fatalf("JavaScript cannot hold the cursor %d", cursor)
				}
				if keys < 20000 {
					m.fill(keys, keys+500, 0)
					keys += 500
				}
			}
			for name := range expected {
				if seen[name] != 1 {
					t.Fatalf("scanning slot %d of %d keys missed %s", only, persistentCount, name)
				}
			}
		}
	}
}

func TestAScanEndsFromAnyCursor(t *testing.T) {
	m := newClustered(t)
	m.fill(0, 6000, 0)
	for range 100 {
		cursor := m.random.Uint64() >> m.random.IntN(40)
		for calls := 0; cursor != 0; calls++ {
			cursor = m.DB(0).Scan(cursor, 1000, func(*Key) {})
			if calls > 20 {
				t.Fatalf("the scan is still at %d", cursor)
			}
		}
	}
}

func TestKeysInSlotStopsAtItsLimit(t *testing.T) {
	m := newClustered(t)
	m.fill(0, 300, 0)
	for limit, expected := range map[int]int{0: 0, 1: 1, 37: 37, 1000: 100} {
		got := 0
		m.DB(0).KeysInSlot(slotOf("hot"), limit, func(*Key) { got++ })
		if got != expected {
			t.Errorf("a limit of %d gave %d keys", limit, got)
		}
	}
}

func TestLockedKeysNeitherExpireNorAreEvicted(t *testing.T) {
	frozen, hidden := slot.Span(0, 4999), slot.Span(5000, 9999)
	locked := frozen.Union(hidden)
	for _, policy := range []string{"noeviction", "allkeys-lru", "volatile-ttl"} {
		m := newClustered(t, "maxmemory-policy", policy)
		m.fill(0, 9000, m.Now()+10)
		expected := len(filterBySlots(m.model[0], locked))
		m.RestrictSlots(frozen, hidden)
		if policy == "noeviction" {
			for m.advance(time.Second); m.ExpireStep(); {
			}
			if m.key(0, "{hot}0").Exists() {
				t.Error("a locked key is visible after its expiration time")
			}
		}
		for m.Evict() {
		}
		// The search for a key to evict is bounded, and may miss the last few.
		if m.DB(0).Stored() > expected+expected/50 || slices.ContainsFunc(m.dropped, func(name string) bool { return locked.Has(slotOf(name)) }) {
			t.Errorf("%s: %d keys are left, expected the %d that are locked", policy, m.DB(0).Stored(), expected)
		}
		m.RestrictSlots(slot.Set{}, slot.Set{})
		for m.advance(2 * time.Second); m.ExpireStep(); {
		}
		if m.DB(0).Stored() != 0 {
			t.Errorf("%s: %d keys outlived their release", policy, m.DB(0).Stored())
		}
	}
}

func TestEvictionAvoidsAHotSlot(t *testing.T) {
	m := newClustered(t, "maxmemory-policy", "allkeys-lru")
	m.fill(0, 30000, 0)
	m.advance(10 * time.Second)
	m.Now()
	for i := 0; i < 30000; i += 3 {
		m.key(0, skewedName(i)).Touch()
	}
	for range 5000 {
		m.Evict()
	}
	if lost := 10000 - m.DB(0).CountInSlot(slotOf("hot")); len(m.dropped) != 5000 || lost > 100 {
		t.Errorf("%d of %d evicted keys were in use", lost, len(m.dropped))
	}
}

func TestEvictionFindsTheOnlyKeyWithATTL(t *testing.T) {
	m := newClustered(t, "maxmemory-policy", "volatile-lru")
	m.fill(0, 30000, 0)
	m.fill(1, 2, m.Now()+1000)
	if !m.Evict() || m.Evict() {
		t.Errorf("evicted %q", m.dropped)
	}
}

func TestSlotsCostLittleMemory(t *testing.T) {
	standalone, clustered := newHarness(t), newClustered(t)
	for i := range 50_000 {
		for _, m := range []*harness{standalone, clustered} {
			m.key(0, fmt.Sprintf("key:%012d", i)).SetString(make([]byte, 32), 0)
		}
		if n := i + 1; n == 10 || n == 1000 || n%25000 == 0 {
			if a, c := standalone.arena.Used(), clustered.arena.Used(); c > a+a/20 {
				t.Errorf("%d keys take %d bytes, and %d outside cluster mode", n, c, a)
			}
		}
	}
}

// BenchmarkDropSlots is the pause when a third of the slots leave a million keys.
func BenchmarkDropSlots(b *testing.B) {
	c := config.Default()
	c.ClusterEnabled = true
	ks := New(c, clock.System(), new(recorder))
	defer ks.Close()
	for b.Loop() {
		b.StopTimer()
		for ks.FreeStep() {
		}
		var k Key
		for i := range 1_000_000 {
			name := strconv.AppendInt(nil, int64(i), 10)
			ks.DB(0).Open(&k, name, ks.Hash(name))
			k.SetString(name, 0)
		}
		b.StartTimer()
		ks.DB(0).DropSlots(slot.Span(5461, 10922))
	}
}
