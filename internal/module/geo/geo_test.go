package geo

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

// computeTaylorSeries returns the sine of x, or from the power 0 its cosine, to 200 bits.
func computeTaylorSeries(x *big.Float, power int64) *big.Float {
	total, term := new(big.Float).SetPrec(200), new(big.Float).SetPrec(200).SetInt64(1)
	if power == 1 {
		term.Set(x)
	}
	for n := power; n < 70; n += 2 {
		total.Add(total, term)
		term.Mul(term, x).Mul(term, x).Quo(term, big.NewFloat(float64(-(n+1)*(n+2))))
	}
	return total
}

func TestTrigonometryIsCorrectlyRounded(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	midway := func(y, towards float64) *big.Float {
		m := new(big.Float).SetPrec(200).Add(big.NewFloat(y), big.NewFloat(math.Nextafter(y, towards)))
		return m.SetMantExp(m, -1)
	}
	for i := range 1500 {
		x := math.Ldexp(r.Float64(), -r.IntN(20)*(i%2))
		angle := []float64{3.2 * x, -3.2 * x, math.Pi - x}[i%3]
		if expected, _ := computeTaylorSeries(big.NewFloat(angle), 1).Float64(); sin(angle) != expected {
			t.Errorf("sin(%x) = %x, expected %x", angle, sin(angle), expected)
		}
		if expected, _ := computeTaylorSeries(big.NewFloat(angle), 0).Float64(); cos(angle) != expected {
			t.Errorf("cos(%x) = %x, expected %x", angle, cos(angle), expected)
		}
		if i%3 == 0 {
			x = 1 - x
		}
		if y := asin(x); computeTaylorSeries(midway(y, -2), 1).Cmp(big.NewFloat(x)) > 0 || computeTaylorSeries(midway(y, 2), 1).Cmp(big.NewFloat(x)) < 0 {
			t.Errorf("asin(%x) = %x", x, y)
		}
	}
	if sin(0) != 0 || cos(0) != 1 || asin(0) != 0 || asin(1) != math.Pi/2 {
		t.Error("a value at an end is not exact")
	}
}

func TestScoreKeepsAPositionWithinHalfAMetre(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 10_000 {
		p := Point{(2*r.Float64() - 1) * maxLongitude, (2*r.Float64() - 1) * maxLatitude}
		if back := FromScore(p.Score()); Distance(p, back) > 0.5 || back.Score() != p.Score() {
			t.Fatalf("%v decodes as %v", p, back)
		}
	}
}

func TestCoverIncludesEachPointOfAnAreaOnce(t *testing.T) {
	r, inside := rand.New(rand.NewPCG(3, 3)), 0
	for i := range 20_000 {
		centre, size := Point{360*r.Float64() - 180, 120*r.Float64() - 60}, math.Pow(10, 6*r.Float64())
		area := Circle(centre, size, 1)
		if i%2 == 0 {
			area = Box(centre, size, 2*size*r.Float64(), 1)
		}
		spread := size / earthRadius / degree
		score := Point{math.Remainder(centre.Longitude+spread*r.NormFloat64(), 360), centre.Latitude + spread*(2*r.Float64()-1)}.Score()
		if _, ok := area.Contains(FromScore(score)); !ok {
			continue
		}
		inside++
		covers := 0
		for low, high := range area.Cover {
			if low <= score && score < high {
				covers++
			}
		}
		if covers != 1 {
			t.Fatalf("%+v covers %v %d times", area, FromScore(score), covers)
		}
	}
	if inside < 5000 {
		t.Errorf("only %d points were inside", inside)
	}
}

func TestSortOrdersTheFirstCountMatches(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for i := range 1000 {
		matches, expected := make([]Match, r.IntN(200)), []float64{}
		for j := range matches {
			matches[j].Distance = float64(r.IntN(1 + i))
			expected = append(expected, matches[j].Distance)
		}
		count, descending := r.IntN(len(matches)+1), i%2 == 0
		slices.Sort(expected)
		if descending {
			slices.Reverse(expected)
		}
		Sort(matches, count, descending)
		if !slices.EqualFunc(matches[:count], expected[:count], func(m Match, d float64) bool { return m.Distance == d }) {
			t.Fatalf("the first %d of %v", count, matches)
		}
	}
}
