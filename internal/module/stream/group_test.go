package stream

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortedListMatchesAMapAndKeepsItsLeavesBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var r sortedList[*named]
	model := map[string]*named{}
	for phase := range 6 {
		for range 10_000 {
			name := fmt.Sprint(random.IntN(3000))
			member := model[name]
			expectEqual(t, "found", r.find([]byte(name)) == member, true)
			if growing := phase%3 == 0; member == nil && growing {
				model[name] = &named{name}
				r.add([]byte(name), model[name])
			} else if member != nil && !growing {
				r.remove(member)
				delete(model, name)
			}
		}
		var names []string
		for _, member := range r.toSlice() {
			names = append(names, member.name)
		}
		expectSameSlice(t, "names", names, slices.Sorted(maps.Keys(model)))
		expectEqual(t, "count", r.count, len(model))
		for _, leaf := range r.leaves {
			if len(leaf) > maxSortedListLeaf || cap(leaf) > 4*len(leaf) {
				t.Fatalf("a leaf has %d members and capacity %d", len(leaf), cap(leaf))
			}
		}
	}
}

func TestReferencesMatchAScanOfTheGroups(t *testing.T) {
	h, random := newHeap(t, 100, 4096), rand.New(rand.NewPCG(5, 6))
	s := New(h)
	view := s.Freeze()
	for step := range 20_000 {
		name, id := fmt.Append(nil, random.IntN(3*maxScannedGroups)), ID{random.Uint64N(500), 1}
		switch g, choice := s.Group(name), random.IntN(100); {
		case g == nil:
			s.AddGroup(name, id, Unknown)
		case choice < 2:
			s.RemoveGroup(g)
		case choice < 10:
			g.SetLastID(id)
		case choice < 30:
			g.Ack(id)
		case choice < 40:
			s.AckAll(id)
			expectEqual(t, "pending after AckAll", s.IsPending(id), false)
		default:
			g.Put(Pending{ID: id})
		}
		if step%5000 == 4999 {
			runToCompletion(view.Close)
			clone := s.Clone().(*Stream)
			runToCompletion(s.Free)
			s, view = clone, clone.Freeze()
		}
		probe, minLastID, pending := ID{random.Uint64N(500), 1}, MaxID, false
		for g := range s.groups.all {
			_, found := g.Pending(probe)
			pending, minLastID = pending || found, slices.MinFunc([]ID{minLastID, g.LastID}, compareIDs)
		}
		expectEqual(t, "pending, read by all", []any{s.IsPending(probe), s.readByAll()}, []any{pending, minLastID})
	}
	expectEqual(t, "has references", s.references != nil, true)
	runToCompletion(view.Close)
	expectEqual(t, "memory", s.Memory(), h.Arena.Used())
	runToCompletion(s.Free)
}

func TestDefragAndFreeVisitABoundedNumberOfGroupsAndConsumersPerStep(t *testing.T) {
	const count = 20 * defragBudget
	s := New(newHeap(t, 100, 4096))
	g := s.AddGroup([]byte("g"), ID{}, Unknown)
	for i := range count {
		s.AddGroup(fmt.Append(nil, i), ID{}, Unknown)
		g.AddConsumer(fmt.Append(nil, i), 0)
	}
	stepCount := 1
	for cursor := s.Defrag(0); cursor != 0; cursor = s.Defrag(cursor) {
		stepCount++
	}
	if expected := 3 * count / defragBudget; stepCount < expected || stepCount > expected+1 {
		t.Errorf("Defrag took %d steps, expected %d", stepCount, expected)
	}
	for stepCount = 1; !s.Free(100); {
		stepCount++
	}
	if expected := 2 * count / 100; stepCount < expected {
		t.Errorf("Free took %d steps, expected at least %d", stepCount, expected)
	}
}

func BenchmarkManyGroups(b *testing.B) {
	for _, count := range []int{2000, 200_000} {
		s := New(newHeap(b, 100, 4096))
		g := s.AddGroup([]byte("g"), ID{1, 0}, Unknown)
		for i := range count {
			s.AddGroup(fmt.Append(nil, i), ID{1, 0}, Unknown)
			g.AddConsumer(fmt.Append(nil, i), 0)
		}
		for name, run := range map[string]func(){
			"add and remove a group":    func() { s.RemoveGroup(s.AddGroup([]byte("!"), ID{}, Unknown)) },
			"add and remove a consumer": func() { g.RemoveConsumer(g.AddConsumer([]byte("!"), 0)) },
			"needed":                    func() { s.IsReferenced(ID{1, 0}) },
		} {
			b.Run(fmt.Sprintf("%s/%d", name, count), func(b *testing.B) {
				for run(); b.Loop(); {
					run()
				}
			})
		}
		runToCompletion(s.Free)
	}
}
