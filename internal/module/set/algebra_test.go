package set

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/value/members"
	"github.com/redstart-db/redstart/internal/value/members/memberstest"
)

func TestSetOperationsMatchAModelInEveryEncoding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var views []members.View
	for _, prefix := range []string{"", "m"} {
		for _, size := range []int{0, 3, 40, 100, 400, 700, 6000, 7000} {
			c := memberstest.NewCell(t, config.Default())
			for Of(c).Len() < size {
				Add(c, []byte(prefix+strconv.Itoa(random.IntN(2*size))))
			}
			views = append(views, Of(c))
		}
	}
	for range 150 {
		sets, setCounts, first := make([]members.View, 1+random.IntN(4)), map[string]int{}, map[string]bool{}
		for i := range sets {
			sets[i] = views[random.IntN(len(views))]
			for item := range sets[i].All {
				setCounts[string(item.Member)]++
				if i == 0 {
					first[string(item.Member)] = true
				}
			}
		}
		check := func(name string, op Operation, isExpected func(string) bool) {
			result := memberstest.NewCell(t, config.Default())
			op.Store(result, slices.Clone(sets))
			expected := slices.DeleteFunc(slices.Collect(maps.Keys(setCounts)), func(m string) bool { return !isExpected(m) })
			if Of(result).Len() != len(expected) || slices.ContainsFunc(expected, func(m string) bool { return !Has(result, []byte(m)) }) {
				t.Fatalf("the %s of %d sets has %d members, expected a different set of %d", name, len(sets), Of(result).Len(), len(expected))
			}
			result.Clear()
		}
		check("union", Union, func(string) bool { return true })
		check("intersection", Intersection, func(m string) bool { return setCounts[m] == len(sets) })
		check("difference", Difference, func(m string) bool { return first[m] && setCounts[m] == 1 })
	}
}
