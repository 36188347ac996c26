package table

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

// modelTable is a table whose records hold a expiration time, with a map as its model.
type modelTable struct {
	*testing.T
	table  *Table
	arena  *arena.Arena
	model  map[string]int64
	random *rand.Rand
	hint   Hint
}

func newModelTable(t *testing.T) *modelTable {
	m := &modelTable{T: t, arena: arena.New(), model: map[string]int64{}, random: rand.New(rand.NewPCG(1, 1))}
	m.table = New(m.arena, maphash.MakeSeed(), m.expiresAt)
	t.Cleanup(func() {
		for !m.table.Free(100, m.arena.Free) {
		}
		if m.arena.Used() != 0 || m.table.Memory() != 0 {
			t.Errorf("%d bytes leaked; the table counts %d", m.arena.Used(), m.table.Memory())
		}
		m.arena.Close()
	})
	return m
}

func (m *modelTable) key(ref arena.Ref) string { return string(Key(m.arena, ref)) }

func (m *modelTable) expiresAt(ref arena.Ref) int64 {
	return int64(binary.LittleEndian.Uint64(m.arena.At(ref, KeySize(Key(m.arena, ref)), 8)))
}

func (m *modelTable) find(key string) (uint64, arena.Ref, Slot) {
	hash := m.table.Hash([]byte(key))
	// Half of the hints are for some earlier key and layout.
	if m.random.IntN(2) == 0 {
		m.table.PrefetchHint(&m.hint, hash)
	}
	m.hint.PrefetchRecord(hash)
	ref, slot := m.table.FindAt(&m.hint, hash, []byte(key))
	if expected, ok := m.model[key]; ok != (ref != 0) || ok && m.expiresAt(ref) != expected {
		m.Fatalf("key %q: found %#x; the model has it: %v", key, ref, ok)
	}
	return hash, ref, slot
}

func (m *modelTable) set(key string, expiresAt int64) {
	hash, old, slot := m.find(key)
	ref, rest := NewRecord(m.arena, []byte(key), 8)
	binary.LittleEndian.PutUint64(rest, uint64(expiresAt))
	if old == 0 {
		slot = m.table.Insert(hash, ref)
	} else {
		m.table.Replace(hash, slot, ref)
		m.arena.Free(old)
	}
	m.table.ScheduleExpiration(hash, slot, expiresAt)
	m.model[key] = expiresAt
}

func (m *modelTable) delete(key string) {
	if hash, ref, slot := m.find(key); ref != 0 {
		m.table.Delete(hash, slot)
		m.arena.Free(ref)
		delete(m.model, key)
	}
}

// applyRandomChanges makes n changes among 20,000 keys, of which setFraction are sets.
func (m *modelTable) applyRandomChanges(n int, setFraction float64, expiresAt func() int64) {
	for range n {
		i := m.random.IntN(20000)
		key := strconv.Itoa(i)
		if i%100 == 0 {
			key += strings.Repeat("long", 63)
		}
		if m.random.Float64() < setFraction {
			m.set(key, expiresAt())
		} else {
			m.delete(key)
		}
	}
}

func (m *modelTable) collect(into map[string]int64) func(arena.Ref) {
	return func(ref arena.Ref) {
		if _, twice := into[m.key(ref)]; twice {
			m.Fatalf("key %q was visited twice", m.key(ref))
		}
		into[m.key(ref)] = m.expiresAt(ref)
	}
}

func TestGrowsAndShrinksLikeAMap(t *testing.T) {
	m := newModelTable(t)
	for _, setFraction := range []float64{0.9, 0.3, 0.01, 0.6, 0} {
		m.applyRandomChanges(100000, setFraction, m.random.Int64)
		for cursor := m.table.Defrag(0, nil); cursor != 0; {
			cursor = m.table.Defrag(cursor, nil)
		}
		if refs := m.arena.SparseSlabBlocks(nil); len(refs) > 0 {
			m.table.RelocateSegments(refs)
		}
		m.table.RelocateSegments([]arena.Ref{m.table.directory[0].ref})
		all := map[string]int64{}
		for ref := range m.table.All {
			m.collect(all)(ref)
		}
		if !maps.Equal(all, m.model) || m.table.Len() != len(all) {
			t.Fatalf("the table yields %d records and counts %d, expected %d", len(all), m.table.Len(), len(m.model))
		}
		if m.table.Memory() > 1000+30*len(all) {
			t.Fatalf("%d bytes for %d records", m.table.Memory(), len(all))
		}
	}
}

func TestScanVisitsStableKeysOnceAcrossResizes(t *testing.T) {
	m := newModelTable(t)
	for i := range 500 {
		m.set("lasting"+strconv.Itoa(i), 0)
	}
	for _, setFraction := range []float64{1, 0, 0.5, 0} {
		seen := map[string]int64{}
		for cursor := uint64(0); ; {
			if cursor = m.table.Scan(cursor, 1<<m.random.IntN(7), m.collect(seen)); cursor == 0 {
				break
			}
			m.applyRandomChanges(300, setFraction, m.random.Int64)
		}
		for i := range 500 {
			if _, ok := seen["lasting"+strconv.Itoa(i)]; !ok {
				t.Fatalf("key %d was missed", i)
			}
		}
	}
}

func TestSweepFindsExactlyWhatHasExpired(t *testing.T) {
	m := newModelTable(t)
	now := int64(1_800_000_000_000)
	for range 150 {
		m.applyRandomChanges(1000, 0.8, func() int64 {
			return int64(m.random.IntN(2)) * (now + m.random.Int64N(1<<m.random.IntN(36)))
		})
		// Time passes in steps from a millisecond to weeks, and sometimes goes back.
		now += m.random.Int64N(1<<m.random.IntN(32)) - m.random.Int64N(1<<m.random.IntN(20))
		for more := true; more; {
			var found []arena.Ref
			found, more = m.table.Sweep(now, nil)
			for _, ref := range found {
				if m.expiresAt(ref) >= now {
					t.Fatalf("deadline %d was reported at %d", m.expiresAt(ref), now)
				}
				m.delete(m.key(ref))
			}
		}
		for key, expiresAt := range m.model {
			if expiresAt != 0 && expiresAt < max(now, m.table.NextExpiration()) {
				t.Fatalf("key %q with deadline %d is left at %d, next due %d", key, expiresAt, now, m.table.NextExpiration())
			}
		}
	}
}

func TestCaptureSeesTheTableAsItWasAtItsStart(t *testing.T) {
	m := newModelTable(t)
	for _, setFraction := range []float64{1, 1, 0, 0.5, 0} {
		expected, got := maps.Clone(m.model), map[string]int64{}
		m.table.BeginCapture(m.collect(got))
		for done := false; !done; done = m.table.CaptureNext() {
			m.applyRandomChanges(1<<m.random.IntN(14), setFraction, m.random.Int64)
		}
		if !maps.Equal(got, expected) {
			t.Fatalf("captured %d records, expected %d as they were", len(got), len(expected))
		}
	}
}

func TestRandomIsUniform(t *testing.T) {
	// 1,090 records leave some segments split and others not.
	for _, n := range []int{3, 1090} {
		m := newModelTable(t)
		for i := range n {
			m.set(strconv.Itoa(i), 0)
		}
		const forEach = 400
		draws := map[arena.Ref]float64{}
		for range n * forEach {
			draws[m.table.Random(m.random)]++
		}
		chiSquare := 0.0
		for _, count := range draws {
			chiSquare += (count - forEach) * (count - forEach) / forEach
		}
		if len(draws) != n || chiSquare > float64(n)+8*math.Sqrt(2*float64(n))+30 {
			t.Errorf("%d of %d records drawn, chi-square %.0f", len(draws), n, chiSquare)
		}
	}
}

func TestKeysMayComeInOrderOfPosition(t *testing.T) {
	m := newModelTable(t)
	keys := make([]string, 5000)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	position := func(key string) uint32 { return m.table.position(m.table.Hash([]byte(key))) }
	slices.SortFunc(keys, func(a, b string) int { return cmp.Compare(position(a), position(b)) })
	for _, key := range keys {
		m.set(key, 0)
	}
	for _, key := range keys {
		m.delete(key)
	}
}
