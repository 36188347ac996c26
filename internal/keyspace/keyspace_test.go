package keyspace

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/value"
)

// recorder is an Observer that notes what was dropped.
type recorder struct{ dropped, subkeyExpired []string }

func (*recorder) Changing(*Key)             {}
func (*recorder) Created(*Key)              {}
func (*recorder) Replaced(*Key, value.Kind) {}
func (r *recorder) Dropped(k *Key, _ bool)  { r.dropped = append(r.dropped, string(k.Name)) }

func (r *recorder) ExpireSubkeys(k *Key) {
	r.subkeyExpired = append(r.subkeyExpired, string(k.Name))
	k.SetSubkeyExpiry(0)
}

// testObject is an Object that takes several steps to free.
type testObject struct {
	heap       *value.Heap
	randomText string
}

func newTestObject(h *value.Heap, randomText string) *testObject {
	h.Arena.Charge(len(randomText))
	return &testObject{h, randomText}
}

func (b *testObject) Len() int             { return len(b.randomText) }
func (b *testObject) Memory() int          { return len(b.randomText) }
func (b *testObject) Clone() value.Object  { return newTestObject(b.heap, b.randomText) }
func (b *testObject) Defrag(uint64) uint64 { return 0 }

func (b *testObject) Free(budget int) bool {
	n := min(budget, len(b.randomText))
	b.randomText = b.randomText[n:]
	b.heap.Arena.Charge(-n)
	return b.randomText == ""
}

type entry struct {
	value     string
	expiresAt int64
	kind      value.Kind
}

func entryOf(k *Key) entry {
	if b, ok := k.Object().(*testObject); ok {
		return entry{b.randomText, k.ExpiresAt(), k.Kind()}
	}
	return entry{string(k.Bytes()), k.ExpiresAt(), k.Kind()}
}

// harness is a keyspace of two databases, beside two maps of the same.
type harness struct {
	*testing.T
	*Keyspace
	recorder
	clock  *clock.Manual
	model  [2]map[string]entry
	random *rand.Rand
}

func newHarness(t *testing.T, settings ...string) *harness {
	c := config.Default()
	for pair := range slices.Chunk(settings, 2) {
		if err := c.Set(pair[0], pair[1]); err != nil {
			t.Fatal(err)
		}
	}
	m := &harness{T: t, clock: clock.NewManual(time.Unix(1.8e9, 0)), random: rand.New(rand.NewPCG(1, 1))}
	m.Keyspace, m.model = New(c, m.clock, &m.recorder), [2]map[string]entry{{}, {}}
	t.Cleanup(func() {
		for i := range m.Databases() {
			m.DB(i).Flush()
		}
		for m.FreeStep() {
		}
		if used := m.arena.Used(); used != 0 || m.objects.live != 0 {
			t.Errorf("%d bytes and %d objects leaked", used, m.objects.live)
		}
		m.Close()
	})
	return m
}

func (m *harness) key(db int, name string) *Key {
	k := new(Key)
	m.DB(db).Open(k, []byte(name), m.Hash([]byte(name)))
	return k
}

func (m *harness) advance(d time.Duration) {
	m.clock.Advance(d)
	m.ResetTime()
	for _, keys := range m.model {
		maps.DeleteFunc(keys, func(_ string, e entry) bool { return e.expiresAt != 0 && e.expiresAt < m.Now() })
	}
}

// openRandomKey opens a random key, and checks it against the model.
func (m *harness) openRandomKey() (*Key, map[string]entry, string) {
	db, name := m.random.IntN(2), strconv.Itoa(m.random.IntN(1500))
	if m.clustered {
		db, name = 0, skewedName(m.random.IntN(20000))
	}
	k := m.key(db, name)
	if expected, ok := m.model[db][name]; k.Exists() != ok || entryOf(k) != expected {
		m.Fatalf("key %s is %.40v, expected %.40v", name, entryOf(k), expected)
	}
	return k, m.model[db], name
}

func (m *harness) randomText() []byte {
	b := make([]byte, m.random.IntN(1<<m.random.IntN(12)))
	for i := range b {
		b[i] = byte(m.random.Uint32())
	}
	if len(b) > 0 && m.random.IntN(100) == 0 {
		return slices.Repeat(b, minPinnedSize/len(b)+m.random.IntN(2))
	}
	return b
}

func (m *harness) changeRandomKey() {
	k, keys, name := m.openRandomKey()
	e, expiresAt := keys[name], int64(m.random.IntN(2))*(m.Now()+m.random.Int64N(100000))
	newKind := []value.Kind{value.String, value.Stream, value.Extension, math.MaxUint8}[m.random.IntN(4)]
	kind := cmp.Or(e.kind, newKind)
	switch op := m.random.IntN(100); {
	case op < 25:
		randomText := m.randomText()
		copy(k.Reset(newKind, len(randomText), expiresAt), randomText)
		keys[name] = entry{string(randomText), expiresAt, newKind}
	case op < 50 && k.Object() == nil && k.Expect(kind):
		offset, randomText := m.random.IntN(len(e.value)+1), m.randomText()
		remove := m.random.IntN(len(e.value) - offset + 1)
		copy(k.Splice(offset, remove, len(randomText))[offset:], randomText)
		keys[name] = entry{e.value[:offset] + string(randomText) + e.value[offset+remove:], e.expiresAt, kind}
	case op < 55:
		randomText := string(m.randomText())
		k.Expect(kind)
		k.SetObject(newTestObject(m.Heap, randomText))
		keys[name] = entry{randomText, e.expiresAt, kind}
	case !k.Exists():
	case op < 70:
		k.SetExpiresAt(expiresAt)
		keys[name] = entry{e.value, expiresAt, kind}
	case op < 75:
		k.SetSubkeyExpiry(expiresAt)
	case op < 85:
		k.Delete()
		delete(keys, name)
	default:
		to, toKeys, toName := m.openRandomKey()
		if toName == name {
			return
		}
		toKeys[toName] = e
		if op < 92 {
			to.CopyFrom(k)
		} else {
			to.MoveFrom(k)
			delete(keys, name)
		}
	}
}

func (m *harness) runMaintenance() {
	switch m.random.IntN(200) {
	case 0:
		m.DB(0).Flush()
		m.model[0] = map[string]entry{}
	case 1, 2, 3:
		m.Swap(m.DB(0), m.DB(1))
		m.model[0], m.model[1] = m.model[1], m.model[0]
	default:
		m.advance(300 * time.Millisecond)
		m.ExpireStep()
		m.FreeStep()
		m.DefragStep(0)
		m.Compact()
	}
}

func TestBehavesLikeAMapWithTTLs(t *testing.T) {
	m := newHarness(t)
	for range 1000 {
		for range 100 {
			m.changeRandomKey()
		}
		m.runMaintenance()
	}
	for m.ExpireStep() {
	}
	for db, expected := range m.model {
		got, expiring := map[string]entry{}, 0
		m.DB(db).Scan(0, 1e9, func(k *Key) {
			got[string(k.Name)] = entryOf(k)
			expiring += int(min(k.ExpiresAt(), 1))
		})
		if !maps.Equal(got, expected) || m.DB(db).Len() != len(expected) || m.DB(db).Expiring() != expiring {
			t.Errorf("database %d: scanned %d keys and counted %d, expected %d", db, len(got), m.DB(db).Len(), len(expected))
		}
	}
}

func TestCaptureEqualsTheStateAtItsStart(t *testing.T) {
	m := newHarness(t)
	for range 30 {
		for m.ExpireStep() {
		}
		expected := [2]map[string]entry{maps.Clone(m.model[0]), maps.Clone(m.model[1])}
		got := [2]map[string]entry{{}, {}}
		capture := m.StartCapture(func(db int, k *Key) {
			if _, duplicate := got[db][string(k.Name)]; duplicate {
				t.Fatalf("key %s was captured twice", k.Name)
			}
			got[db][string(k.Name)] = entryOf(k)
		})
		for done := false; !done; done = capture.Step(10000) {
			for range 50 {
				m.changeRandomKey()
			}
			m.runMaintenance()
		}
		if !maps.Equal(got[0], expected[0]) || !maps.Equal(got[1], expected[1]) {
			t.Fatalf("captured %d and %d keys, expected %d and %d", len(got[0]), len(got[1]), len(expected[0]), len(expected[1]))
		}
	}
}

func TestTwoHandlesOnOneKeySeeEachOther(t *testing.T) {
	m := newHarness(t)
	a, b := m.key(0, "k"), m.key(0, "k")
	a.SetString([]byte("short"), 0)
	long := bytes.Repeat([]byte("x"), 500)
	copy(b.Splice(5, 0, len(long))[5:], long)
	if got := string(a.Bytes()); got != "short"+string(long) {
		t.Fatalf("got %q", got)
	}
	a.Delete()
	if b.Exists() {
		t.Fatal("the key outlived its deletion")
	}
}

func TestExpiryRules(t *testing.T) {
	m := newHarness(t)
	m.key(0, "k").SetString([]byte("v"), m.Now()+10)
	m.key(0, "alarmed").SetString([]byte("v"), 0)
	m.key(0, "alarmed").SetSubkeyExpiry(m.Now() + 10)
	m.advance(10 * time.Millisecond)
	if !m.key(0, "k").Exists() {
		t.Fatal("the key did not live through its expiration time")
	}
	m.advance(time.Millisecond)
	for rule, visible := range map[Expiry]bool{ExpiryOff: true, ExpiryHides: false} {
		m.Expiry = rule
		if m.ExpireStep() || m.key(0, "k").Exists() != visible || m.DB(0).Len() != 2 {
			t.Errorf("under rule %d the key was deleted, or its visibility is not %v", rule, visible)
		}
	}
	for m.Expiry = ExpiryDeletes; m.ExpireStep(); {
	}
	if !slices.Equal(m.dropped, []string{"k"}) || !slices.Equal(m.subkeyExpired, []string{"alarmed"}) {
		t.Errorf("dropped %q and expired sub-keys of %q", m.dropped, m.subkeyExpired)
	}
}

func TestEvictionFollowsThePolicy(t *testing.T) {
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu", "allkeys-lrm", "volatile-ttl", "volatile-random"} {
		t.Run(policy, func(t *testing.T) {
			m := newHarness(t, "maxmemory-policy", policy)
			for i := range 2000 {
				m.key(0, "cold"+strconv.Itoa(i)).SetString(nil, m.Now()+1e6)
				m.key(0, "warm"+strconv.Itoa(i)).SetString(nil, m.Now()+2e6)
			}
			m.advance(10 * time.Second)
			for i := range 2000 {
				k := m.key(0, "warm"+strconv.Itoa(i))
				k.Touch()
				if policy == "allkeys-lrm" || policy == "volatile-random" {
					k.SetExpiresAt(0)
				}
			}
			warm := 0
			for range 1000 {
				if !m.Evict() {
					t.Fatal("nothing was evicted")
				}
				if m.dropped[len(m.dropped)-1][0] == 'w' {
					warm++
				}
			}
			if warm > 30 {
				t.Errorf("%d of 1000 evicted keys were warm", warm)
			}
		})
	}
}

func TestCompactingFreesSlabsOneByOne(t *testing.T) {
	m := newHarness(t)
	for i := range 40000 {
		m.key(i%2, strconv.Itoa(100000+i)).SetString(make([]byte, 100), 0)
	}
	for i := range 40000 {
		if m.random.IntN(2) == 0 {
			m.key(i%2, strconv.Itoa(100000+i)).Delete()
		}
	}
	before := m.arena.Held()
	for range 20 {
		m.Compact()
	}
	if freed := before - m.arena.Held(); freed < 20*64<<10 {
		t.Errorf("20 steps freed %d bytes", freed)
	}
}

func TestExemptKeysAreNeverEvicted(t *testing.T) {
	m := newHarness(t, "maxmemory-policy", "allkeys-random", "maxmemory-spare", "lock:* queue:*")
	for i := range 3000 {
		m.key(0, []string{"lock:", "queue:", "page:"}[i%3]+strconv.Itoa(i)).SetString(nil, 0)
	}
	for m.Evict() {
	}
	exempt := slices.ContainsFunc(m.dropped, func(name string) bool { return name[0] != 'p' })
	if len(m.dropped) != 1000 || exempt {
		t.Errorf("%d keys were evicted; an exempt one among them: %v", len(m.dropped), exempt)
	}
}

func TestFailedEvictionSearchBacksOff(t *testing.T) {
	m := newHarness(t, "maxmemory-policy", "allkeys-lru", "maxmemory-spare", "lock:*")
	for i := range 3000 {
		m.key(0, "lock:"+strconv.Itoa(i)).SetString(nil, 0)
	}
	// A long search ends where the table does, and a short one on the way.
	for _, expectsLong := range []bool{true, false, false} {
		if evicted := m.Evict(); evicted || (m.DB(0).partitions[0].evictionCursor == 0) != expectsLong {
			t.Fatalf("evicted: %v; the eviction cursor is at %d", evicted, m.DB(0).partitions[0].evictionCursor)
		}
	}
	m.key(0, "page").SetString(nil, 0)
	m.advance(time.Second)
	if !m.Evict() {
		t.Error("a later search missed the only evictable key")
	}
}
