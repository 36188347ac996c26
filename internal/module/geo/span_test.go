package geo

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestSpanRejectsNoPointOfTheArea(t *testing.T) {
	random, inside := rand.New(rand.NewPCG(1, 1)), 0
	randomOffset := func(maxDistance float64) float64 { return (2*random.Float64() - 1) * maxDistance }
	for i := range 50_000 {
		centre, size := Point{randomOffset(maxLongitude), randomOffset(maxLatitude)}, math.Pow(10, 7*random.Float64())
		area := Circle(centre, size, 1)
		if i%2 == 0 {
			area = Box(centre, size, size*10*random.Float64(), 1)
		}
		// Just past the span, at any latitude of the area.
		p := Point{math.Remainder(centre.Longitude+min(area.span, 180)*(1+randomOffset(0.02)), 360), centre.Latitude + randomOffset(area.halfHeight/earthRadius/degree)/float64(1+i%5*i%50)}
		if math.Abs(p.Latitude) > maxLatitude {
			continue
		}
		_, got := area.Contains(p)
		area.span = math.Inf(1)
		if _, expected := area.Contains(p); got != expected {
			t.Fatalf("%v in %+v: %v, expected %v", p, area, got, expected)
		} else if expected {
			inside++
		}
	}
	if inside < 1000 {
		t.Errorf("only %d points were inside", inside)
	}
}
