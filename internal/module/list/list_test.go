package list

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/value"
)

func newCell(setting int) *value.Detached {
	return value.NewDetached(value.NewHeap(&config.Config{ListMaxListpackSize: setting}))
}

func listContents(c value.Cell) (texts []string) {
	for item := range Of(c).All {
		texts = append(texts, string(item.Member))
	}
	return texts
}

func expectNoLeak(t *testing.T, c *value.Detached) {
	t.Helper()
	c.Clear()
	if used := c.Heap().Arena.Used(); used != 0 {
		t.Errorf("%d bytes are still in use", used)
	}
	c.Heap().Arena.Close()
}

// modelTest applies the same changes to a list and a slice.
type modelTest struct {
	*testing.T
	*rand.Rand
	cell  *value.Detached
	model []string

	freezer          value.Freezer
	frozen, captured []string
}

func (m *modelTest) text() string {
	switch n := m.IntN(400); {
	case n == 0:
		return strings.Repeat("h", math.MaxUint16+m.IntN(2))
	case n < 12:
		return strings.Repeat("l", m.IntN(10000))
	case n < 80:
		return strings.Repeat("m", 238+m.IntN(4))
	case n < 160:
		return strconv.FormatInt(int64(m.Uint64())>>m.IntN(64), 10)
	}
	return []string{"", "a", "7", "-0", "007", "128", "-128", "+1", "word", "\xf8\xf9"}[m.IntN(10)]
}

func (m *modelTest) change(grow bool) {
	n, end, text := len(m.model), End(m.IntN(2)), m.text()
	switch op := m.IntN(10); {
	case n == 0 || grow && op < 5:
		m.model = slices.Insert(m.model, n*int(end), text)
		if got := Push(m.cell, end, []byte(text)); got != n+1 {
			m.Fatalf("Push returned %d, expected %d", got, n+1)
		}
	case op == 5 || op == 6:
		i := m.IntN(n + 1)
		m.model = slices.Insert(m.model, i, text)
		Insert(m.cell, i, []byte(text))
	case op == 7:
		i := m.IntN(n)
		m.model[i] = text
		Set(m.cell, i, []byte(text))
	case op == 8 && grow:
		m.remove(text, end, 1)
	case op == 8:
		m.remove(text, end, 1+m.IntN(n))
	default:
		drop := 1
		if !grow {
			drop += m.IntN(min(n, 40))
		}
		m.model = m.model[drop*int(1-end):][:n-drop]
		Drop(m.cell, end, drop)
	}
}

func (m *modelTest) remove(text string, from End, limit int) {
	if from == Right {
		slices.Reverse(m.model)
		defer func() { slices.Reverse(m.model) }()
	}
	expected := 0
	m.model = slices.DeleteFunc(m.model, func(s string) bool {
		if s != text || expected == limit {
			return false
		}
		expected++
		return true
	})
	if got := Remove(m.cell, AppendElement(nil, []byte(text)), from, limit); got != expected {
		m.Fatalf("Remove returned %d, expected %d", got, expected)
	}
}

func (m *modelTest) checkReads() {
	l, n := Of(m.cell), len(m.model)
	if l.Len() != n {
		m.Fatalf("the length is %d, expected %d", l.Len(), n)
	}
	if n == 0 {
		return
	}
	var d Digits
	from, skip := End(m.IntN(2)), m.IntN(n)
	if got := string(l.Edge(from).Text(&d)); got != m.model[(n-1)*int(from)] {
		m.Fatalf("end %d is %.20q", from, got)
	}
	scannedCount := 0
	l.Walk(from, skip, func(e Element) bool {
		if i := []int{skip + scannedCount, n - 1 - skip - scannedCount}[from]; string(e.Text(&d)) != m.model[i] {
			m.Fatalf("element %d is %.20q, expected %.20q", i, e.Text(&d), m.model[i])
		}
		scannedCount++
		return scannedCount < 30
	})
	if scannedCount != min(30, n-skip) {
		m.Fatalf("walked %d of %d elements after %d", scannedCount, n, skip)
	}
}

func (m *modelTest) checkChunks(l *chunked) {
	position, size := l.chunks[0].first, 0
	for i, c := range l.chunks {
		if c.first != position || c.count == 0 || c.count > 1 && c.size() > maxChunkSize {
			m.Fatalf("chunk %d is %+v, at position %d", i, c, position)
		}
		position, size = position+int(c.count), size+c.size()
	}
	if size != l.size || l.Memory() > 2*size+4*maxChunkSize {
		m.Fatalf("%d bytes are counted as %d and take %d", size, l.size, l.Memory())
	}
	if used := l.arena.Used(); m.freezer == nil && used != l.Memory() {
		m.Fatalf("Memory is %d, but the arena holds %d", l.Memory(), used)
	}
}

func (m *modelTest) stepCapture() {
	if m.freezer.CaptureNext() {
		if !slices.Equal(m.captured, m.frozen) || !m.freezer.CaptureNext() {
			m.Fatalf("the capture of %d elements differs, with %d", len(m.frozen), len(m.captured))
		}
		m.freezer = nil
	}
}

func (m *modelTest) maintain(l *chunked) {
	switch m.IntN(100) {
	case 0:
		m.cell.SetObject(l.Clone())
	case 1:
		for cursor := l.Defrag(0); cursor != 0; {
			cursor = l.Defrag(cursor)
		}
	case 2:
		if m.freezer == nil {
			m.freezer, m.frozen, m.captured = l, slices.Clone(m.model), nil
			l.Freeze(func(item *value.Item) { m.captured = append(m.captured, string(item.Member)) })
		}
	}
}

func TestListBehavesAsASlice(t *testing.T) {
	for seed, setting := range []int{-5, -2, -1, 0, 6, 128} {
		t.Run(fmt.Sprint(setting), func(t *testing.T) {
			m := &modelTest{T: t, Rand: rand.New(rand.NewPCG(uint64(seed), 1)), cell: newCell(setting)}
			encodings := map[string]bool{}
			for step := range 20000 {
				m.change(step%5000 < 3000 || step%5000 > 3500 && step%50 < 35)
				m.checkReads()
				encodings[Of(m.cell).Encoding()] = true
				if l := Of(m.cell).large; l != nil {
					m.checkChunks(l)
					m.maintain(l)
				}
				if m.freezer != nil && m.IntN(4) == 0 {
					m.stepCapture()
				}
				if step%500 == 0 && !slices.Equal(listContents(m.cell), m.model) {
					t.Fatalf("the contents differ at step %d", step)
				}
			}
			for m.cell.Clear(); m.freezer != nil; {
				m.stepCapture()
			}
			if len(encodings) != 2 {
				t.Errorf("covered only the encodings %v", encodings)
			}
			expectNoLeak(t, m.cell)
		})
	}
}

// lazyCell keeps what it replaces, as a key does until the background frees it.
type lazyCell struct {
	*value.Detached
	garbage []value.Object
}

func (c *lazyCell) SetObject(o value.Object) {
	if _, old, _ := c.Take(); old != nil {
		c.garbage = append(c.garbage, old)
	}
	c.Detached.SetObject(o)
}

func TestLargeTrimDefersFreeing(t *testing.T) {
	const n, kept = 5000, 100
	for _, end := range []End{Left, Right} {
		c := &lazyCell{Detached: newCell(-2)}
		for i := range n {
			Push(c, Right, fmt.Appendf(nil, "%1000d", i))
		}
		all, used := listContents(c), c.Heap().Arena.Used()
		var captured []string
		freezer := c.Object().(value.Freezer)
		freezer.Freeze(func(item *value.Item) { captured = append(captured, string(item.Member)) })

		Drop(c, end, n-kept)
		if !slices.Equal(listContents(c), all[(n-kept)*int(1-end):][:kept]) {
			t.Fatal("the wrong elements are left")
		}
		if now := c.Heap().Arena.Used(); now < used*9/10 || c.Object().Memory() > used/20 {
			t.Fatalf("%d of %d bytes are in use, %d by the list", now, used, c.Object().Memory())
		}
		Set(c, kept/2, []byte("changed"))
		for !c.garbage[0].Free(10) {
			freezer.CaptureNext()
		}
		for !freezer.CaptureNext() {
		}
		if !slices.Equal(captured, all) {
			t.Fatal("the capture differs")
		}
		expectNoLeak(t, c.Detached)
	}
}

func TestQueueDoesNotAllocate(t *testing.T) {
	c, text := newCell(-2), bytes.Repeat([]byte("x"), 32)
	for range 10000 {
		Push(c, Left, text)
	}
	runRound := func() {
		for range 30000 {
			Push(c, Left, text)
			Drop(c, Right, 1)
		}
	}
	if n := testing.AllocsPerRun(2, runRound); n != 0 {
		t.Errorf("%v allocations", n)
	}
	expectNoLeak(t, c)
}

func TestAccountedStructSizesAreExact(t *testing.T) {
	for value, charge := range map[reflect.Type]uintptr{
		reflect.TypeFor[chunk](): chunkStructSize, reflect.TypeFor[chunked](): listStructSize,
	} {
		if value.Size() != charge {
			t.Errorf("%v takes %d bytes and is charged %d", value, value.Size(), charge)
		}
	}
}

func BenchmarkMillion(b *testing.B) {
	const n = 1_000_000
	c, text := newCell(-2), bytes.Repeat([]byte("x"), 32)
	defer c.Heap().Arena.Close()
	for range n {
		Push(c, Left, text)
	}
	b.Run("queue", func(b *testing.B) {
		for b.Loop() {
			Push(c, Left, text)
			Drop(c, Right, 1)
		}
		b.ReportMetric(float64(c.Object().Memory())/n, "B/element")
	})
	b.Run("index", func(b *testing.B) {
		for i := 0; b.Loop(); i += 7919 {
			Of(c).Walk(Left, i%n, func(Element) bool { return false })
		}
	})
}
