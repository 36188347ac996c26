package probabilistic

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/redstart-db/redstart/internal/storage/arena"
)

func formatItem(index int) []byte { return strconv.AppendInt([]byte("item:"), int64(index), 10) }

// fillFilter adds the items numbered below itemCount, until the filter cannot grow.
func fillFilter(f *bloomFilter, itemCount int) (addedCount int) {
	for i := range itemCount {
		if f.isFull() {
			next, err := f.planNextSubfilter()
			if !f.isScaling() || err != nil {
				return i
			}
			f.appendSubfilter(next)
		}
		f.insert(f.hashItem(formatItem(i)))
	}
	return itemCount
}

func newFilledFilter(t testing.TB, a *arena.Arena, o bloomOptions, itemCount int) *bloomFilter {
	header, err := o.planFilter()
	if err != nil {
		t.Fatal(err)
	}
	f := newBloomFilter(a, header)
	fillFilter(f, itemCount)
	return f
}

func TestFalsePositivesStayNearTheErrorRate(t *testing.T) {
	const itemCount, probeCount, errorRate = 50_000, 100_000, 0.01
	for _, o := range []bloomOptions{
		{errorRate: errorRate, capacity: itemCount, nonScaling: true},
		{errorRate: errorRate, capacity: 1000, expansion: 2},
		{errorRate: errorRate, capacity: 5000, expansion: 1},
	} {
		original := newFilledFilter(t, newArena(t), o, itemCount)
		f := original.Clone().(*bloomFilter)
		original.Free(math.MaxInt)
		falsePositiveCount := 0
		for i := range itemCount + probeCount {
			switch found := f.contains(f.hashItem(formatItem(i))); {
			case i < itemCount && !found:
				t.Fatalf("%+v: item %d is missing", o, i)
			case i >= itemCount && found:
				falsePositiveCount++
			}
		}
		if falsePositiveCount > 1.15*errorRate*probeCount {
			t.Errorf("%+v: %d false positives in %d probes", o, falsePositiveCount, probeCount)
		}
		if used := f.bits.arena.Used(); used != f.Memory() {
			t.Errorf("%+v: Memory is %d, but %d bytes are used", o, f.Memory(), used)
		}
		f.Free(math.MaxInt)
	}
}

func TestLogarithmIsWithinOneULP(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		x := math.Ldexp(0.5+random.Float64()/2, -1-random.IntN(1000)>>random.IntN(10))
		if actual, expected := computeLog(x), math.Log(x); math.Nextafter(actual, expected) != expected {
			t.Fatalf("computeLog(%g) = %g, expected %g", x, actual, expected)
		}
	}
}

func TestAccountedStructSizesAreExact(t *testing.T) {
	actual := [...]uintptr{reflect.TypeFor[bloomFilter]().Size(), reflect.TypeFor[subfilter]().Size()}
	if expected := [...]uintptr{filterStructSize, subfilterStructSize}; actual != expected {
		t.Errorf("the sizes are %d, expected %d", actual, expected)
	}
}
