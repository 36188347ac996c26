// Package memberstest checks a set or a hash against a plain model of it.
package memberstest

import (
	"maps"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

// Entry is what a model keeps for a member.
type Entry struct {
	Value     string
	ExpiresAt int64
}

// Model is what a collection should hold.
type Model map[string]Entry

// NewCell returns an empty cell with seeded randomness, and checks at the end of
// the test that clearing it gives all memory back.
func NewCell(t testing.TB, c *config.Config) *value.Detached {
	heap := value.NewHeap(c)
	heap.Random = rand.New(rand.NewPCG(1, 2))
	cell := value.NewDetached(heap)
	t.Cleanup(func() {
		cell.Clear()
		if heap.Arena.Used() != 0 {
			t.Errorf("%d bytes are still in use", heap.Arena.Used())
		}
		heap.Arena.Close()
	})
	return cell
}

// newRecorder returns a model, and a function that adds to it and refuses duplicates.
func newRecorder(t testing.TB) (Model, func(value.Item)) {
	seen := Model{}
	return seen, func(item value.Item) {
		if _, repeated := seen[string(item.Member)]; repeated {
			t.Fatalf("%q came twice", item.Member)
		}
		seen[string(item.Member)] = Entry{string(item.Value), item.ExpiresAt}
	}
}

func (m Model) expect(t testing.TB, operation string, got Model) {
	t.Helper()
	if !maps.Equal(m, got) {
		t.Fatalf("%s gave %d members that differ from the model's %d", operation, len(got), len(m))
	}
}

// Check compares every way of reading v, the view of c, with the model. It then
// clones and defragments a large value, and checks its accounting.
func (m Model) Check(t testing.TB, c value.Cell, v members.View) {
	t.Helper()
	if empty := c.Object() == nil && c.Bytes() == nil; v.Len() != len(m) || empty != (len(m) == 0) {
		t.Fatalf("Len is %d and emptiness %v, with %d members", v.Len(), empty, len(m))
	}
	m.checkReads(t, v)
	object := c.Object()
	if object == nil {
		return
	}
	clone := object.Clone().(*members.Table)
	m.checkReads(t, members.View{Table: clone})
	for !clone.Free(1) {
	}
	for cursor := object.Defrag(0); cursor != 0; {
		cursor = object.Defrag(cursor)
	}
	if used := c.Heap().Arena.Used(); object.Memory() != used {
		t.Fatalf("Memory is %d, but the arena holds %d", object.Memory(), used)
	}
}

func (m Model) checkReads(t testing.TB, v members.View) {
	t.Helper()
	got, add := newRecorder(t)
	for item := range v.All {
		add(item)
	}
	m.expect(t, "All", got)
	got, add = newRecorder(t)
	for cursor := v.Scan(0, 7, add); cursor != 0; {
		cursor = v.Scan(cursor, 7, add)
	}
	m.expect(t, "Scan", got)
	got, add = newRecorder(t)
	v.Sample(math.MaxInt, true, func(item value.Item) bool { add(item); return true })
	m.expect(t, "Sample", got)
}

// Freeze starts a capture of the large value in c, if it has one. Each call of
// step takes it further; the one that completes it compares what was captured
// with the model as it is now, and returns true.
func (m Model) Freeze(t testing.TB, c value.Cell) (step func() bool) {
	freezer, ok := c.Object().(value.Freezer)
	if !ok {
		return func() bool { return true }
	}
	expected := maps.Clone(m)
	got, add := newRecorder(t)
	freezer.Freeze(func(item *value.Item) { add(*item) })
	return func() bool {
		done := freezer.CaptureNext()
		if done {
			expected.expect(t, "a capture", got)
		}
		return done
	}
}

// Exercise calls change many times, asking it to grow the value in c and then to
// shrink it, with checks and captures in between.
func (m Model) Exercise(t testing.TB, c value.Cell, steps int, view func() members.View, change func(grow bool)) {
	capture := m.Freeze(t, c)
	for i := range steps {
		change(i < steps/2)
		if i%(steps/20+1) == 0 {
			m.Check(t, c, view())
		}
		if i%50 == 0 && capture() {
			capture = m.Freeze(t, c)
		}
	}
	for !capture() {
	}
	m.Check(t, c, view())
}
