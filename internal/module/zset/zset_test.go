package zset

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sort"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/arena"
	"github.com/redstart-db/redstart/internal/storage/table"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

type pair struct {
	member string
	score  float64
}

// distributions generate the i-th member and its score.
var distributions = map[string]func(r *rand.Rand, i int) pair{
	"uniform":    func(r *rand.Rand, i int) pair { return pair{formatMember(i), r.Float64() * 1e6} },
	"few scores": func(r *rand.Rand, i int) pair { return pair{formatMember(i), float64(r.IntN(100))} },
	"lexical":    func(_ *rand.Rand, i int) pair { return pair{formatMember(i), 0} },
	"timestamps": func(r *rand.Rand, i int) pair { return pair{formatMember(i), 1.8e12 + float64(i/3+r.IntN(4))} },
	"awkward": func(r *rand.Rand, i int) pair {
		scores := []float64{math.Inf(-1), -1, math.Copysign(0, -1), 0, 5e-324, 1, math.MaxFloat64, math.Inf(1), r.NormFloat64()}
		member := strings.Repeat("p", i%3*150) + strings.NewReplacer("1", "\xff", "0", "\x00").Replace(fmt.Sprintf("%b", i/3)[1:])
		return pair{member, scores[r.IntN(len(scores))]}
	},
}

func formatMember(i int) string { return fmt.Sprintf("member:%09d", i) }

func newCell(tb testing.TB) *value.Detached {
	h := value.NewHeap(config.Default())
	c := value.NewDetached(h)
	tb.Cleanup(func() {
		c.Clear()
		if h.Arena.Used() != 0 {
			tb.Errorf("%d bytes are left in the arena", h.Arena.Used())
		}
		h.Arena.Close()
	})
	return c
}

type model map[string]float64

func (m model) sorted() []pair {
	list := make([]pair, 0, len(m))
	for member, score := range m {
		list = append(list, pair{member, score})
	}
	slices.SortFunc(list, func(a, b pair) int {
		if a.score != b.score {
			return cmp.Compare(a.score, b.score)
		}
		return strings.Compare(a.member, b.member)
	})
	return list
}

func collect(v View, s Span, reverse bool) (list []pair) {
	v.Walk(s, reverse, func(item value.Item) bool {
		list = append(list, pair{string(item.Member), item.Score})
		return true
	})
	return list
}

// checkNode checks the invariants under a node, whose keys are from low on.
func checkNode(t *testing.T, tr *tree, ref arena.Ref, height int, low key) (count int, last key) {
	if height == 0 {
		l := tr.leaf(ref)
		for i, entry := range l.live() {
			last = l.key(tr.arena, i)
			if hint, ok := l.hint(last); !ok || hint != hintIn(entry) || !l.sharesPrefix(tr.arena, last) || last.compare(low) < 0 {
				t.Fatalf("entry %d of leaf %+v is wrong", i, l.scale)
			}
		}
		return int(l.n), last
	}
	n := tr.inner(ref)
	if n.n < 2 || ref != tr.root && n.n < minFanout {
		t.Fatalf("an inner node has %d branches", n.n)
	}
	for i := range n.n {
		if i > 0 {
			low = (key{order: n.orders[i]})
			if n.members[i] != 0 {
				low.member = table.Key(tr.arena, n.members[i])
			}
			if last.compare(low) >= 0 {
				t.Fatalf("bound %d is not after the keys before it", i)
			}
		}
		count, last = checkNode(t, tr, n.children[i], height-1, low)
		if count == 0 || count != n.count(i) {
			t.Fatalf("branch %d counts %d entries and has %d", i, n.count(i), count)
		}
	}
	return n.start(n.n), last
}

func checkModel(t *testing.T, r *rand.Rand, c value.Cell, m model) []pair {
	t.Helper()
	v, expected := Of(c), m.sorted()
	if !slices.Equal(collect(v, v.FullSpan(), false), expected) {
		t.Fatalf("the set of %d differs from the model of %d", v.Len(), len(m))
	}
	if z := v.large; z != nil {
		checkNode(t, &z.tree, z.tree.root, z.tree.height, key{})
	}
	for range min(len(expected), 50) {
		i, j := r.IntN(len(expected)), r.IntN(len(expected))
		if rank, score, ok := v.Rank([]byte(expected[i].member)); !ok || rank != i || score != expected[i].score {
			t.Fatalf("Rank of member %d = %d, %v, %v", i, rank, score, ok)
		}
		s := Span{i, min(i+r.IntN(150), len(expected))}
		got := collect(v, s, true)
		slices.Reverse(got)
		if !slices.Equal(got, expected[s.From:s.To]) {
			t.Fatalf("ranks %v differ in reverse", s)
		}
		low, high := ScoreBound{expected[i].score, r.IntN(2) == 0}, ScoreBound{expected[j].score, r.IntN(2) == 0}
		if got, expected := v.ByScore(low, high), (Span{
			searchFirst(expected, func(p pair) bool { return p.score > low.Score || p.score == low.Score && !low.Exclusive }),
			searchFirst(expected, func(p pair) bool { return p.score > high.Score || p.score == high.Score && high.Exclusive }),
		}); got != expected {
			t.Fatalf("ByScore(%v, %v) = %v, expected %v", low, high, got, expected)
		}
		if expected[0].score == expected[len(expected)-1].score {
			from, to := expected[i].member[:r.IntN(len(expected[i].member)+1)], expected[j].member
			if got, expected := v.ByLex(LexBound{Member: []byte(from)}, LexBound{Member: []byte(to)}), (Span{
				searchFirst(expected, func(p pair) bool { return p.member >= from }), j + 1,
			}); got != expected {
				t.Fatalf("ByLex(%q, %q) = %v, expected %v", from, to, got, expected)
			}
		}
	}
	return expected
}

func searchFirst(list []pair, predicate func(pair) bool) int {
	return sort.Search(len(list), func(i int) bool { return predicate(list[i]) })
}

// mutateRandomly adds and removes members, with a probability of addsPerTen/10 for adding.
func mutateRandomly(t *testing.T, r *rand.Rand, c value.Cell, m model, steps, addsPerTen int, next func() pair) {
	for range steps {
		p := next()
		old, existed := m[p.member]
		if z := Of(c).large; z != nil && r.IntN(2) == 0 {
			z.tree.prefetchLeaf(key{members.SortKeyOf(p.score), []byte(p.member)})
		}
		if r.IntN(10) >= addsPerTen {
			delete(m, p.member)
			if Remove(c, []byte(p.member)) != existed {
				t.Fatalf("Remove(%q) = %v", p.member, !existed)
			}
			continue
		}
		_, outcome := Add(c, []byte(p.member), p.score, Options{})
		m[p.member] = p.score
		if outcome == Added == existed || outcome == Unchanged != (existed && old == p.score) {
			t.Fatalf("Add(%q, %v) = %v", p.member, p.score, outcome)
		}
	}
}

func TestSetFollowsModel(t *testing.T) {
	for distribution, choose := range distributions {
		for _, size := range []int{20, 250, 12000} {
			t.Run(fmt.Sprint(distribution, "/", size), func(t *testing.T) {
				r, c, m := rand.New(rand.NewPCG(1, uint64(size))), newCell(t), model{}
				for round, addsPerTen := range []int{10, 10, 9, 5, 2, 0, 9, 9, 7, 0, 0} {
					step := 0
					mutateRandomly(t, r, c, m, size/2, addsPerTen, func() pair {
						step++
						return choose(r, []int{size/2 + step, size/2 - step, r.IntN(size)}[min(round, 2)])
					})
					for cursor := uint64(0); c.Object() != nil && round%3 == 1; {
						if cursor = c.Object().Defrag(cursor); cursor == 0 {
							break
						}
					}
					list := checkModel(t, r, c, m)
					if o := c.Object(); o != nil && o.Memory() != c.Heap().Arena.Used() {
						t.Fatalf("Memory() = %d with %d used", o.Memory(), c.Heap().Arena.Used())
					}
					if round > 2 {
						s := Of(c).FullSpan().Take(r.IntN(len(list)+1), r.IntN(len(list)+1), round%2 == 0)
						for _, p := range list[s.From:s.To] {
							delete(m, p.member)
						}
						RemoveSpan(c, s)
						checkModel(t, r, c, m)
					}
				}
			})
		}
	}
}

func fillSet(c value.Cell, distribution string, n int) model {
	r, m := rand.New(rand.NewPCG(2, 2)), model{}
	for _, i := range r.Perm(n) {
		p := distributions[distribution](r, i)
		Add(c, []byte(p.member), p.score, Options{})
		m[p.member] = p.score
	}
	return m
}

func TestTallTreeShrinksToALeaf(t *testing.T) {
	r, c, m := rand.New(rand.NewPCG(3, 3)), newCell(t), model{}
	for i := range 140_000 {
		Add(c, []byte(formatMember(i)), 0, Options{})
	}
	z := Of(c).large
	if z.tree.height != 3 {
		t.Fatalf("the height is %d", z.tree.height)
	}
	for i := 0; z.Len() > 10; i++ {
		RemoveSpan(c, Of(c).FullSpan().Take(1+r.IntN(z.Len()), 1+z.Len()/20, false))
		if i%20 == 0 {
			checkNode(t, &z.tree, z.tree.root, z.tree.height, key{})
		}
	}
	for item := range z.All {
		m[string(item.Member)] = 0
	}
	checkModel(t, r, c, m)
	if z.tree.height != 0 {
		t.Fatalf("the height is %d", z.tree.height)
	}
}

func TestLeavesStayWellFilled(t *testing.T) {
	const n = 30_000
	for _, distribution := range []string{"uniform", "few scores", "lexical", "timestamps"} {
		c := newCell(t)
		fillSet(c, distribution, n)
		if bytesPerMember := float64(Of(c).large.tree.memory) / n; bytesPerMember > 11.6 {
			t.Errorf("%s: the tree takes %.1f bytes a member", distribution, bytesPerMember)
		}
	}
}

func TestCloneSharesNothing(t *testing.T) {
	r, c := rand.New(rand.NewPCG(4, 4)), newCell(t)
	m := fillSet(c, "few scores", 5000)
	clone := value.NewDetached(c.Heap())
	clone.SetObject(c.Object().Clone())
	c.Clear()
	checkModel(t, r, clone, m)
	_, o, _ := clone.Take()
	calls := 1
	for !o.Free(10) {
		calls++
	}
	if calls < 10 {
		t.Errorf("freed in %d calls", calls)
	}
}

func TestCaptureAndDefragUnderWrites(t *testing.T) {
	r, c := rand.New(rand.NewPCG(5, 5)), newCell(t)
	m := fillSet(c, "few scores", 20_000)
	write := func(steps, addsPerTen int) {
		mutateRandomly(t, r, c, m, steps, addsPerTen, func() pair { return distributions["few scores"](r, r.IntN(20_000)) })
	}
	write(30_000, 0)
	z, expected, got := Of(c).large, maps.Clone(m), model{}
	held := c.Heap().Arena.Held()
	z.Freeze(func(item *value.Item) { got[string(item.Member)] += item.Score })
	for cursor := z.Defrag(0); cursor != 0; cursor = z.Defrag(cursor) {
		write(2, 5)
	}
	for !z.CaptureNext() {
		write(20, 5)
	}
	if !maps.Equal(got, expected) {
		t.Errorf("captured %d members that differ from the %d at the start", len(got), len(expected))
	}
	if now := c.Heap().Arena.Held(); now >= held {
		t.Errorf("Defrag took the memory held from %d to %d", held, now)
	}
	checkModel(t, r, c, m)
}

func TestNodesFitTheirBlocks(t *testing.T) {
	if l, n := reflect.TypeFor[leaf]().Size(), reflect.TypeFor[inner]().Size(); l > leafSize || n > innerSize {
		t.Errorf("a leaf takes %d bytes and an inner node %d", l, n)
	}
}
