package zset

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/value/members"
	"github.com/redstart-db/redstart/internal/value/members/memberstest"
)

func TestAlgebraOrdersItsResultByScoreAndMember(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	// Some differ only in the bits that the first pass of the sort leaves out.
	scores := []float64{math.Inf(-1), -2, 0, 1, math.Nextafter(1, 2), math.Nextafter(1, 0), 1e9, 1e9 + 0.001}
	var views []View
	for _, size := range []int{0, 3, 40, 100, 700, 5000} {
		c := memberstest.NewCell(t, config.Default())
		for Of(c).Len() < size {
			Add(c, []byte(strconv.Itoa(random.IntN(2*size))), scores[random.IntN(len(scores))], Options{})
		}
		views = append(views, Of(c))
	}
	for range 40 {
		inputs, maxScores, setCounts := make([]View, 1+random.IntN(3)), map[string]float64{}, map[string]int{}
		for i := range inputs {
			inputs[i] = views[random.IntN(len(views))]
			for item := range inputs[i].All {
				m := string(item.Member)
				setCounts[m]++
				if setCounts[m] == 1 || item.Score > maxScores[m] {
					maxScores[m] = item.Score
				}
			}
		}
		checkModel := func(formatMember string, combine func(*members.Algebra, Aggregate) *members.List, isExpected func(string) bool) {
			expected := slices.DeleteFunc(slices.Collect(maps.Keys(setCounts)), func(m string) bool { return !isExpected(m) })
			slices.SortFunc(expected, func(a, b string) int { return cmp.Or(cmp.Compare(maxScores[a], maxScores[b]), cmp.Compare(a, b)) })
			result := memberstest.NewCell(t, config.Default())
			a := members.NewAlgebra()
			defer a.Release()
			for _, v := range inputs {
				a.Operands = append(a.Operands, members.Operand{View: v.View, Weight: 1})
			}
			Store(result, combine(a, Max))
			if Of(result).Len() != len(expected) {
				t.Fatalf("the %s has %d members, expected %d", formatMember, Of(result).Len(), len(expected))
			}
			for i, m := range expected {
				if rank, score, _ := Of(result).Rank([]byte(m)); rank != i || score != maxScores[m] {
					t.Fatalf("in the %s, %s has rank %d and score %v, expected %d and %v", formatMember, m, rank, score, i, maxScores[m])
				}
			}
			result.Clear()
		}
		checkModel("union", Union, func(string) bool { return true })
		checkModel("intersection", Intersect, func(m string) bool { return setCounts[m] == len(inputs) })
		checkModel("difference", Subtract, func(m string) bool { _, ok := inputs[0].Score([]byte(m)); return ok && setCounts[m] == 1 })
	}
}
