package differential

import (
	"fmt"
	"math"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

type geoGen struct{ *conformance.Gen }

func (g geoGen) member() string { return fmt.Sprint("p", g.IntN(1+g.IntN(300))) }

// point is near one of a few centres, which include the map's edges, and often exactly there,
// so that distances tie.
func (g geoGen) point() []any {
	centres := [][2]float64{{13.4, 52.5}, {-58.4, -34.6}, {0, 0}, {180, 67}, {-180, -17}, {20, 85.05112878}, {-100, -81}}
	p := centres[g.IntN(len(centres))]
	if !g.OneIn(6) {
		spread := math.Pow(10, 2-6*g.Float64())
		p[0] = math.Remainder(p[0]+spread*g.NormFloat64(), 360)
		p[1] = math.Remainder(p[1]+spread*g.NormFloat64(), 2*85.05112878)
	}
	if g.OneIn(500) {
		return []any{g.Pick("181", "x", "1", "-inf"), g.Pick("86", "nan", "inf", "1e30")}
	}
	return []any{fmt.Sprint(p[0]), fmt.Sprint(p[1])}
}

func (g geoGen) length() string {
	if g.OneIn(30) {
		return g.Pick("0", "-1", "x", "inf", "1e300")
	}
	return fmt.Sprintf("%.4g", math.Pow(10, 7*g.Float64()-2))
}

func (g geoGen) unit() string {
	if g.OneIn(100) {
		return "yd"
	}
	return g.Pick("m", "KM", "km", "ft", "mi")
}

func (g geoGen) search() {
	order := []any{g.Maybe(2, g.Pick("ASC", "DESC")), g.Maybe(2, "COUNT", g.IntN(20), g.Maybe(3, "ANY")), g.Maybe(100, "ANY")}
	extras := []any{g.Maybe(2, "WITHDIST"), g.Maybe(3, "WITHHASH"), g.Maybe(3, "WITHCOORD")}
	area := []any{
		g.PickAny([]any{"FROMMEMBER", g.member()}, []any{"FROMLONLAT", g.point()}),
		g.PickAny([]any{"BYRADIUS", g.length(), g.unit()}, []any{"BYBOX", g.length(), g.length(), g.unit()}),
	}
	name, centre := "GEORADIUS", g.point()
	if g.OneIn(2) {
		name, centre = "GEORADIUSBYMEMBER", []any{g.member()}
	}
	// Stored distances are left out: their last bit depends on Redis's C library.
	switch target := g.PickAny("found", "found", "found", g.Key()); g.IntN(8) {
	case 0:
		g.Do("GEOSEARCHSTORE", target, g.Key(), g.Shuffled(area, order, g.Maybe(20, extras)))
	case 1:
		g.Do(name, g.Key(), centre, g.length(), g.unit(), g.Shuffled(order, []any{"STORE", target}, g.Maybe(20, extras)))
	case 2, 3:
		g.Do(name+g.Pick("", "_RO"), g.Key(), centre, g.length(), g.unit(), g.Shuffled(order, extras))
	default:
		g.Do("GEOSEARCH", g.Key(), g.Shuffled(area[0], area[1], order, extras, g.Maybe(50, g.PickAny(area...))))
	}
}

func TestGeo(t *testing.T) {
	conformance.Random(t, conformance.Family{Events: true, Next: func(gen *conformance.Gen) {
		g := geoGen{gen}
		switch n := g.IntN(100); {
		case n < 30:
			g.Do("GEOADD", g.Key(), g.Maybe(3, g.Repeat(1, 2, func() any { return g.Pick("NX", "XX", "CH") })),
				g.Repeat(1, 12, func() any { return []any{g.point(), g.member()} }))
		case n < 38:
			g.Do(g.Pick("GEOPOS", "GEOHASH"), g.Key(), g.Repeat(0, 3, func() any { return g.member() }))
		case n < 48:
			g.Do("GEODIST", g.Key(), g.member(), g.member(), g.Maybe(2, g.unit()))
		case n < 49:
			g.Do("ZADD", g.Key(), g.Pick("0", "1.5", "-7", "1e16", "1e19", "1e30", "inf", "-inf"), g.member())
		case n < 50:
			g.Do("DEL", g.Key())
		case n < 52:
			g.Do("OBJECT", "ENCODING", g.PickAny("found", g.Key()))
		default:
			g.search()
		}
	}})
}
