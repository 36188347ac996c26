package stream

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/value"
)

func newHeap(t testing.TB, entries, bytes int) *value.Heap {
	h := value.NewHeap(&config.Config{StreamNodeMaxEntries: entries, StreamNodeMaxBytes: bytes})
	t.Cleanup(func() {
		if used := h.Arena.Used(); used != 0 && !t.Failed() {
			t.Errorf("%d bytes are still in use", used)
		}
		h.Arena.Close()
	})
	return h
}

func compareIDs(a, b ID) int { return cmp.Or(cmp.Compare(a.Ms, b.Ms), cmp.Compare(a.Seq, b.Seq)) }

func expectEqual[T any](t *testing.T, what string, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Fatalf("%s:\n got %.2000s\nexpected %.2000s", what, fmt.Sprint(got), fmt.Sprint(expected))
	}
}

func TestIndexMatchesAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	m := &allocator{heap: newHeap(t, 0, 0)}
	var x index[int]
	model := map[ID]int{}
	for phase := range 40 {
		for step := range 6000 {
			key := ID{random.Uint64N(4000), random.Uint64N(2)}
			switch phase % 5 {
			case 1:
				key.Ms = uint64(step)
			case 2:
				key.Ms = uint64(6000 - step)
			}
			expected, present := model[key]
			if growing := phase%8 < 3; present && (!growing || step%4 == 0) {
				if got, _ := x.remove(m, key); got != expected {
					t.Fatalf("%v held %d, expected %d", key, got, expected)
				}
				delete(model, key)
			} else if !present && (growing || step%50 == 0) {
				x.put(m, key, step)
				model[key] = step
			}
		}
		var keys []ID
		x.ascend(m, ID{}, func(r *record[int]) bool {
			if before := x.before(m, r.key); len(keys) > 0 && before.key != keys[len(keys)-1] {
				t.Fatalf("before %v comes %v", r.key, before.key)
			}
			keys = append(keys, r.key)
			return *x.get(m, r.key) == model[r.key]
		})
		expectEqual(t, "keys", keys, slices.SortedFunc(maps.Keys(model), compareIDs))
		if limit := 8*x.count*sizeOf[record[int]]() + 1024; m.bytes > limit {
			t.Fatalf("%d records take %d bytes", x.count, m.bytes)
		}
	}
	x.free(m, math.MaxInt)
}

type modelEntry struct {
	id     ID
	fields string
}

type modelPending struct {
	id          ID
	owner       string
	time, count int64
}

type modelMessage struct {
	name  string
	entry ID
}

// streamModel is a model of a stream. Pending lists are in the order of their changes.
type streamModel struct {
	entries  []modelEntry
	pending  map[string][]modelPending
	messages map[string][]modelMessage
}

func flatten(e Entry) modelEntry {
	text := fmt.Sprint(e.Len())
	for name, value := range e.Fields {
		text += " " + string(name) + " " + string(value)
	}
	return modelEntry{e.ID, text}
}

func flattenPending(p Pending) modelPending {
	flat := modelPending{p.ID, "", p.Time, p.Count}
	if p.Owner != nil {
		flat.owner = p.Owner.Name()
	}
	return flat
}

func (p *streamModel) clone() *streamModel {
	clone := &streamModel{slices.Clone(p.entries), map[string][]modelPending{}, map[string][]modelMessage{}}
	for name, list := range p.pending {
		clone.pending[name] = slices.Clone(list)
	}
	for name, list := range p.messages {
		clone.messages[name] = slices.Clone(list)
	}
	return clone
}

func expectSameSlice[T comparable](t *testing.T, what string, got, expected []T) {
	t.Helper()
	if !slices.Equal(got, expected) {
		expectEqual(t, what, got, expected)
	}
}

func (p *streamModel) check(t *testing.T, s *Stream) {
	t.Helper()
	var entries []modelEntry
	chunks := 0
	for cursor, done := (ID{}), s.Len() == 0; !done; chunks++ {
		cursor, done = s.ReadChunk(cursor, func(e Entry) { entries = append(entries, flatten(e)) })
	}
	expectSameSlice(t, "entries", entries, p.entries)
	expectEqual(t, "counts", []int{s.Len(), s.Chunks(), len(s.Groups())}, []int{len(entries), chunks, len(p.pending)})
	for name, list := range p.pending {
		checkGroup(t, s.Group([]byte(name)), list)
	}
	messages, total := map[string][]modelMessage{}, 0
	for m := range s.Messages {
		producer := string(m.Producer)
		expectEqual(t, "index and count", []int{m.Index, m.Of}, []int{len(messages[producer]), len(p.messages[producer])})
		messages[producer] = append(messages[producer], modelMessage{string(m.Name), m.Entry})
		total++
	}
	expectEqual(t, "messages", messages, p.messages)
	producers, tracked := s.Tracked(0)
	expectEqual(t, "tracked", []int{producers, tracked}, []int{len(messages), total})
}

func checkGroup(t *testing.T, g *Group, list []modelPending) {
	t.Helper()
	var got []modelPending
	collect := func(p Pending) bool { got = append(got, flattenPending(p)); return true }
	g.Oldest(collect)
	expected := slices.Clone(list)
	slices.SortStableFunc(expected, func(a, b modelPending) int {
		return cmp.Or(min(len(a.owner), 1)-min(len(b.owner), 1), cmp.Compare(a.time, b.time))
	})
	expectSameSlice(t, "pending by age", got, expected)
	got = nil
	g.Claimable(collect)
	expectSameSlice(t, "claimable", got, slices.DeleteFunc(slices.Clone(expected), func(p modelPending) bool { return !g.stream.Has(p.id) }))
	slices.SortFunc(expected, func(a, b modelPending) int { return compareIDs(a.id, b.id) })
	got = nil
	g.AscendPending(nil, ID{}, collect)
	expectSameSlice(t, "pending by ID", got, expected)
	owned := 0
	for _, c := range g.Consumers() {
		got = nil
		g.AscendPending(c, ID{}, collect)
		expectSameSlice(t, "a consumer's", got, slices.DeleteFunc(slices.Clone(expected), func(p modelPending) bool { return p.owner != c.Name() }))
		owned += c.PendingLen()
	}
	expectEqual(t, "released", g.Released(), len(list)-owned)
}

// modelTest applies random changes to a stream and its model.
type modelTest struct {
	*streamModel
	t      *testing.T
	random *rand.Rand
	s      *Stream
}

func (r *modelTest) name(prefix string, n int) string { return fmt.Sprint(prefix, r.random.IntN(n)) }

func (r *modelTest) id() ID {
	if len(r.entries) == 0 || r.random.IntN(8) == 0 {
		return ID{r.random.Uint64N(r.s.LastID.Ms + 2), r.random.Uint64N(3)}
	}
	return r.entries[r.random.IntN(len(r.entries))].id
}

func (r *modelTest) add() {
	id, _ := r.s.LastID.Next()
	if r.random.IntN(3) == 0 {
		id = ID{id.Ms + 1 + r.random.Uint64N(200), r.random.Uint64N(300)}
	}
	var fields [][]byte
	text := ""
	for range 1 + r.random.IntN(8)/6 {
		name, value := r.name("f", 1+r.random.IntN(2)), strings.Repeat("v", r.random.IntN(1<<r.random.IntN(9)))
		fields, text = append(fields, []byte(name), []byte(value)), text+" "+name+" "+value
	}
	r.s.Append(id, fields)
	r.entries = append(r.entries, modelEntry{id, fmt.Sprint(len(fields)/2) + text})
}

func (r *modelTest) delete(id ID) {
	before := len(r.entries)
	r.entries = slices.DeleteFunc(r.entries, func(e modelEntry) bool { return e.id == id })
	expectEqual(r.t, "found", []bool{r.s.Has(id), r.s.Delete(id)}, slices.Repeat([]bool{len(r.entries) < before}, 2))
}

func (r *modelTest) rewind() {
	if n := len(r.entries); n > 1 {
		r.delete(r.entries[n-1].id)
		counters := r.s.Counters
		counters.LastID = r.entries[n-2].id
		r.s.SetCounters(counters)
	}
}

func (r *modelTest) read() {
	from, to, count := r.id(), r.id(), 1+r.random.IntN(20)
	expected := slices.DeleteFunc(slices.Clone(r.entries), func(e modelEntry) bool { return e.id.Less(from) || to.Less(e.id) })
	for _, walk := range []func(ID, ID, func(Entry) bool){r.s.Ascend, r.s.Descend} {
		var got []modelEntry
		walk(from, to, func(e Entry) bool { got = append(got, flatten(e)); return len(got) < count })
		expectSameSlice(r.t, "range", got, expected[:min(count, len(expected))])
		slices.Reverse(expected)
	}
	expectEqual(r.t, "has after", r.s.HasAfter(from), len(r.entries) > 0 && from.Less(r.entries[len(r.entries)-1].id))
}

func (r *modelTest) drop(group string, match func(modelPending) bool) bool {
	before := len(r.pending[group])
	r.pending[group] = slices.DeleteFunc(r.pending[group], match)
	return len(r.pending[group]) < before
}

func (r *modelTest) trim(keep int) {
	trim := Trim{MaxLen: int64(keep), Policy: Policy(r.random.IntN(3))}
	trim.ByID = keep > 0 && keep <= len(r.entries) && r.random.IntN(2) == 0
	if trim.ByID {
		trim.MinID = r.entries[len(r.entries)-keep].id
	}
	if trim.Policy == OnlyAcked && !trim.ByID {
		keep, trim.MaxLen = 0, 0 // any other length makes the result depend on the chunks
	}
	if keep == 0 && r.random.IntN(2) == 0 {
		trim.ByID, trim.MinID = true, r.s.LastID
		r.delete(r.s.LastID)
	}
	removed, length := 0, len(r.entries)
	r.entries = slices.DeleteFunc(r.entries, func(e modelEntry) bool {
		if trim.ByID && !e.id.Less(trim.MinID) || length-removed <= keep {
			return false
		}
		match := func(p modelPending) bool { return p.id == e.id }
		for name, list := range r.pending {
			if trim.Policy == OnlyAcked && (slices.ContainsFunc(list, match) || r.s.Group([]byte(name)).LastID.Less(e.id)) {
				return false
			} else if trim.Policy == DeleteRefs {
				r.drop(name, match)
			}
		}
		removed++
		return true
	})
	edits := 0
	expectEqual(r.t, "trimmed, edits", []int{r.s.Trim(&trim, func() { edits++ }), edits}, []int{removed, min(removed, 1)})
}

func (r *modelTest) changeGroup() {
	name, owner, id := r.name("g", 2), r.name("c", 3), r.id()
	g := r.s.Group([]byte(name))
	if g == nil {
		g, r.pending[name] = r.s.AddGroup([]byte(name), id, Unknown), nil
	}
	c := g.Consumer([]byte(owner))
	if c == nil {
		c = g.AddConsumer([]byte(owner), 0)
	}
	byID := func(p modelPending) bool { return p.id == id }
	switch choice := r.random.IntN(3000); {
	case choice == 0:
		r.s.RemoveGroup(g)
		delete(r.pending, name)
	case choice < 4:
		g.RemoveConsumer(c)
		r.drop(name, func(p modelPending) bool { return p.owner == owner })
	case choice < 600:
		g.SetLastID(id)
		expectEqual(r.t, "acknowledged", g.Ack(id), r.drop(name, byID))
	default:
		p := Pending{id, c, r.random.Int64N(20), int64(choice)}
		if choice < 900 {
			p.Owner, p.Time = nil, 0
		}
		g.Put(p)
		r.drop(name, byID)
		r.pending[name] = append(r.pending[name], flattenPending(p))
	}
}

func (r *modelTest) dropMessages(match func(producer string, m modelMessage) bool) {
	for name, list := range r.messages {
		r.messages[name] = slices.DeleteFunc(list, func(m modelMessage) bool { return match(name, m) })
	}
	maps.DeleteFunc(r.messages, func(_ string, list []modelMessage) bool { return len(list) == 0 })
}

func (r *modelTest) recordMessage() {
	producer, name, id := r.name("", 20), r.name("", 12), r.id()
	var expected ID
	known := false
	r.dropMessages(func(p string, m modelMessage) bool {
		if p == producer && m.name == name {
			expected, known = m.entry, true
			return true
		}
		return false
	})
	got, found := r.s.FindMessage([]byte(producer), []byte(name), 0)
	expectEqual(r.t, "recalled", []any{got, found}, []any{expected, known})
	r.s.RecordMessage([]byte(producer), []byte(name), id)
	list := append(r.messages[producer], modelMessage{name, id})
	r.messages[producer] = list[max(len(list)-5, 0):]
	if r.random.IntN(100) == 0 {
		now := int64(id.Ms) + 1000
		r.dropMessages(func(_ string, m modelMessage) bool { return m.entry.Ms <= id.Ms })
		producers, _ := r.s.Tracked(now)
		expectEqual(r.t, "producers within the window", producers, len(r.messages))
		r.s.ExpireMessages(now, math.MaxInt)
	}
}

func (r *modelTest) step() {
	switch choice := r.random.IntN(1000); {
	case choice < 400:
		r.add()
	case choice < 450:
		r.delete(r.id())
	case choice < 460:
		r.rewind()
	case choice < 465:
		r.trim(max(len(r.entries)-r.random.IntN(30), 0))
	case choice < 500:
		r.read()
	case choice < 900:
		r.changeGroup()
	default:
		r.recordMessage()
	}
}

func runToCompletion(step func(budget int) bool) {
	for done := false; !done; {
		done = step(3)
	}
}

func TestStreamMatchesAModel(t *testing.T) {
	for seed, limits := range [][2]int{{100, 4096}, {1, 0}, {3, 200}, {0, 0}} {
		t.Run(fmt.Sprint(limits), func(t *testing.T) {
			h := newHeap(t, limits[0], limits[1])
			r := &modelTest{new(streamModel).clone(), t, rand.New(rand.NewPCG(uint64(seed), 7)), New(h)}
			r.s.SetWindow(Window{Seconds: 1, Size: 5})
			for round := range 24 {
				view, frozen := r.s.Freeze(), r.clone()
				if round%4 == 0 {
					runToCompletion(view.Close)
				}
				for range 500 {
					r.step()
				}
				if round%10 == 9 {
					r.trim(0)
				}
				if round%3 == 2 {
					clone := Of(cellOf(h, r.s.Clone()))
					runToCompletion(r.s.Free)
					r.s = clone
				}
				if round%4 != 0 {
					frozen.check(t, view.Stream)
				}
				runToCompletion(view.Close)
				for cursor := r.s.Defrag(0); cursor != 0; cursor = r.s.Defrag(cursor) {
					r.step()
				}
				r.check(t, r.s)
				expectEqual(t, "memory", r.s.Memory(), h.Arena.Used())
			}
			runToCompletion(r.s.Free)
		})
	}
}

func cellOf(h *value.Heap, o value.Object) value.Cell {
	cell := value.NewDetached(h)
	cell.SetObject(o)
	return cell
}

var sample = [][]byte{[]byte("sensor"), []byte("1234"), []byte("reading"), []byte("19.8")}

func TestDefragEmptiesSparseSlabs(t *testing.T) {
	h := newHeap(t, 1, 0)
	s := New(h)
	const entries = 50000
	for ms := range uint64(entries) {
		s.Append(ID{ms, 1}, sample)
	}
	for ms := range uint64(entries) {
		if ms%10 != 0 {
			s.Delete(ID{ms, 1})
		}
	}
	before := h.Arena.Held()
	finishDefrag := func() {
		for cursor := s.Defrag(0); cursor != 0; {
			cursor = s.Defrag(cursor)
		}
	}
	finishDefrag()
	if after := h.Arena.Held(); before-after < entries/2*arena.CapacityFor(30) {
		t.Errorf("the arena held %d bytes, and then %d", before, after)
	}
	expectEqual(t, "last entry", s.Has(ID{entries - 10, 1}), true)
	runToCompletion(s.Free)
}

func TestAppendingToACappedStreamAllocatesNothing(t *testing.T) {
	s := New(newHeap(t, 100, 4096))
	g := s.AddGroup([]byte("g"), ID{}, 0)
	c := g.AddConsumer([]byte("c"), 0)
	allocations := testing.AllocsPerRun(5000, func() {
		id, _ := s.LastID.Next()
		s.Append(id, sample)
		s.Trim(&Trim{MaxLen: 1000}, func() {})
		s.Ascend(id, MaxID, func(e Entry) bool { g.Put(Pending{e.ID, c, 1, 1}); return true })
		g.Ack(id)
	})
	expectEqual(t, "allocations", allocations, 0)
	runToCompletion(s.Free)
}

func BenchmarkAppend(b *testing.B) {
	s := New(newHeap(b, 100, 4096))
	for i := uint64(1); b.Loop(); i++ {
		s.Append(ID{i / 1000, i % 1000}, sample)
	}
	b.ReportMetric(float64(s.Memory())/float64(s.Len()), "bytes/entry")
	runToCompletion(s.Free)
}

// BenchmarkPending acknowledges and redelivers at random among two million.
func BenchmarkPending(b *testing.B) {
	const entries = 2_000_000
	s := New(newHeap(b, 100, 4096))
	g := s.AddGroup([]byte("g"), ID{}, 0)
	c := g.AddConsumer([]byte("c"), 0)
	for ms := range uint64(entries) {
		g.Put(Pending{ID{ms, 1}, c, 0, 1})
	}
	for now := int64(1); b.Loop(); now++ {
		id := ID{rand.Uint64N(entries), 1}
		g.Ack(id)
		g.Put(Pending{id, c, now, 1})
	}
	b.ReportMetric(float64(s.Memory())/entries, "bytes/entry")
	runToCompletion(s.Free)
}

func TestClaimingScansDeletedEntriesOnlyOnce(t *testing.T) {
	s, fields := New(newHeap(t, 100, 4096)), [][]byte{[]byte("f"), []byte("v")}
	defer runToCompletion(s.Free)
	g := s.AddGroup([]byte("g"), ID{}, Unknown)
	c := g.AddConsumer([]byte("c"), 0)
	for ms := range uint64(100) {
		id := ID{ms + 1, 0}
		s.Append(id, fields)
		g.Put([]Pending{{ID: id}, {ID: id, Owner: c, Time: 5}}[ms%2])
		s.Delete(id)
	}
	claimable := func() (ids []ID) {
		for p := range g.Claimable {
			ids = append(ids, p.ID)
		}
		return ids
	}
	expectSameSlice(t, "claimable", claimable(), nil)
	expectEqual(t, "where the next scan begins", g.claimFrom, [2]ID{{0, 100}, {6, 101}})

	s.Append(ID{101, 0}, fields)
	g.Put(Pending{ID: ID{101, 0}, Owner: c, Time: 1})
	expectSameSlice(t, "after a backdated delivery", claimable(), []ID{{101, 0}})

	s.Delete(ID{101, 0})
	s.SetCounters(Counters{})
	expectSameSlice(t, "after a rewind", claimable(), nil)
	s.Append(ID{2, 0}, fields)
	expectSameSlice(t, "after an ID was reused", claimable(), []ID{{2, 0}})
}
