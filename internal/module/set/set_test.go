package set

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
	"github.com/redstart-db/redstart/internal/value/members/memberstest"
)

func listMembers(c value.Cell) (all []string) {
	for item := range Of(c).All {
		all = append(all, string(item.Member))
	}
	return all
}

func fillSet(c value.Cell, prefix string, n int) {
	for i := range n {
		Add(c, []byte(prefix+strconv.Itoa(i)))
	}
}

func TestSetBehavesLikeAMap(t *testing.T) {
	encodings := map[string]bool{}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		settings := config.Default()
		settings.SetMaxListpackValue = []int{8, 64, 1000}[random.IntN(3)]
		size, words := []int{3, 40, 300, 2500}[seed%4], random.IntN(2) == 0
		member := func() string {
			n := random.IntN(size)
			switch {
			case words && n%5 == 1:
				return []string{"", "-0", "007", strings.Repeat("x", 300), "m" + strconv.Itoa(n)}[min(n/5, 4)]
			case n%16 == 2:
				return strconv.FormatInt([]int64{math.MinInt64, 40000, -40000, math.MaxInt64, 1 << 31}[n/16%5], 10)
			}
			return strconv.Itoa(n - size/2)
		}
		c, model := memberstest.NewCell(t, settings), memberstest.Model{}
		model.Exercise(t, c, size*6, func() members.View { return Of(c) }, func(grow bool) {
			m := member()
			_, existed := model[m]
			if Of(c).Has([]byte(m)) != existed {
				t.Fatalf("seed %d: Has(%q) is not %v", seed, m, existed)
			}
			switch op := random.IntN(8); {
			case op == 0 || grow && op < 6:
				model[m] = (memberstest.Entry{})
				if Add(c, []byte(m)) == existed {
					t.Fatalf("seed %d: Add(%q) returned %v", seed, m, existed)
				}
				encodings[Encoding(c)] = true
			case op%2 == 0 && len(model) > 0:
				delete(model, string(Pop(c, nil)))
			default:
				delete(model, m)
				if Remove(c, []byte(m)) != existed {
					t.Fatalf("seed %d: Remove(%q) returned %v", seed, m, !existed)
				}
			}
		})
	}
	if len(encodings) != 3 {
		t.Errorf("covered only the encodings %v", encodings)
	}
}

func TestIntegersAreSortedAtEveryWidth(t *testing.T) {
	c := memberstest.NewCell(t, config.Default())
	for _, m := range strings.Fields("3 -2 32768 -9223372036854775808 0") {
		Add(c, []byte(m))
	}
	if got, expected := listMembers(c), strings.Fields("-9223372036854775808 -2 0 3 32768"); !slices.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

func TestSamplingIsUniform(t *testing.T) {
	const samplesPerMember = 100
	for _, testCase := range []struct {
		prefix string
		size   int
	}{{"", 100}, {"m", 100}, {"m", 1100}} {
		c := memberstest.NewCell(t, config.Default())
		fillSet(c, testCase.prefix, testCase.size)
		sample := func(count int, distinct bool) func(map[string]int) int {
			return func(hits map[string]int) int {
				Of(c).Sample(count, distinct, func(item value.Item) bool { hits[string(item.Member)]++; return true })
				return count
			}
		}
		for name, draw := range map[string]func(hits map[string]int) int{
			"one": sample(1, true), "repeats": sample(10, false), "few": sample(5, true), "many": sample(testCase.size/5, true),
			"pop": func(hits map[string]int) int {
				m := Pop(c, nil)
				Add(c, m)
				hits[string(m)]++
				return 1
			},
		} {
			hits := map[string]int{}
			for sampledCount := 0; sampledCount < samplesPerMember*testCase.size; {
				sampledCount += draw(hits)
			}
			var chiSquare float64
			for _, m := range listMembers(c) {
				chiSquare += math.Pow(float64(hits[m]-samplesPerMember), 2) / samplesPerMember
			}
			// A uniform sample exceeds eight standard deviations less than once in a billion runs.
			if n := float64(testCase.size); chiSquare > n+8*math.Sqrt(2*n) {
				t.Errorf("%s of %v: chi-square is %.0f", name, testCase, chiSquare)
			}
		}
	}
}

func TestDifferenceIsTheSameForFewAndManyOperands(t *testing.T) {
	for _, otherCount := range []int{1, 20} {
		var sets []members.View
		for i := range 1 + otherCount {
			c := memberstest.NewCell(t, config.Default())
			fillSet(c, "", []int{6, 3}[min(i, 1)]-i/2%3)
			sets = append(sets, Of(c))
		}
		result := memberstest.NewCell(t, config.Default())
		Difference.Store(result, sets)
		if !slices.Equal(listMembers(result), []string{"3", "4", "5"}) {
			t.Errorf("with %d others: got %v", otherCount, listMembers(result))
		}
	}
}
