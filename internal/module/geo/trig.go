package geo

// Redis takes its trigonometry from the C library, whose results are nearly
// always the correctly rounded ones. Go's are often a bit or two off, and vary
// with the processor. So these functions carry about 65 bits and round once.
// They support angles of at most a few turns.

import "math"

// doubleDouble is the unevaluated sum hi+lo, where |lo| is much less than |hi|.
type doubleDouble struct{ hi, lo float64 }

var halfPi = doubleDouble{math.Pi / 2, math.Pi/2 - 0x1.921fb54442d18p0}

// twoSum returns a+b exactly.
func twoSum(a, b float64) doubleDouble {
	s := a + b
	part := s - a
	return doubleDouble{s, (a - (s - part)) + (b - part)}
}

// twoProduct returns a*b exactly.
func twoProduct(a, b float64) doubleDouble {
	p := float64(a * b)
	return doubleDouble{p, math.FMA(a, b, -p)}
}

func (a doubleDouble) add(b doubleDouble) doubleDouble {
	s := twoSum(a.hi, b.hi)
	return twoSum(s.hi, s.lo+a.lo+b.lo)
}

func (a doubleDouble) multiply(b doubleDouble) doubleDouble {
	p := twoProduct(a.hi, b.hi)
	return twoSum(p.hi, math.FMA(a.hi, b.lo, math.FMA(a.lo, b.hi, p.lo)))
}

func (a doubleDouble) divide(b float64) doubleDouble {
	q := a.hi / b
	return twoSum(q, (math.FMA(-q, b, a.hi)+a.lo)/b)
}

func (a doubleDouble) negate() doubleDouble { return doubleDouble{-a.hi, -a.lo} }

// knotsPerRadian is the number of table entries per radian.
const knotsPerRadian = 128

// table holds the sine and cosine at each knot up to π/4, from Taylor series.
var table = func() (t [knotsPerRadian*4/5 + 1][2]doubleDouble) {
	for i := range t {
		term := doubleDouble{1, 0}
		for n := range 28 {
			part := &t[i][1-n%2]
			if n%4 < 2 {
				*part = part.add(term)
			} else {
				*part = part.add(term.negate())
			}
			term = term.multiply(doubleDouble{float64(i), 0}).divide(float64(knotsPerRadian * (n + 1)))
		}
	}
	return t
}()

// sinCosNearKnot returns the sine, or if function is 1 the cosine, of an angle from 0
// to π/4.
func sinCosNearKnot(angle doubleDouble, function int) doubleDouble {
	knot := int(math.FMA(angle.hi, knotsPerRadian, 0.5))
	value, slope := table[knot][function], table[knot][1-function]
	if function == 1 {
		slope = slope.negate()
	}
	// f(knot+r) = value*cos(r) + slope*sin(r), with the large terms kept exact.
	r := angle.hi - float64(float64(knot)/knotsPerRadian)
	r2 := float64(r * r)
	sinRest := math.FMA(r*r2, math.FMA(r2, math.FMA(r2, -1.0/5040, 1.0/120), -1.0/6), angle.lo)
	cosRest := math.FMA(r2, math.FMA(r2, math.FMA(r2, -1.0/720, 1.0/24), -0.5), float64(-r*angle.lo))
	p := twoProduct(slope.hi, r)
	s := twoSum(value.hi, p.hi)
	return doubleDouble{s.hi, math.FMA(value.hi, cosRest, math.FMA(slope.hi, sinRest, math.FMA(slope.lo, r, s.lo+p.lo+value.lo)))}
}

// sinShifted returns sin(x + quarters*π/2), for x >= 0.
func sinShifted(x float64, quarters int) float64 {
	angle := doubleDouble{x, 0}
	if whole := int(math.FMA(x, 2/math.Pi, 0.5)); whole > 0 {
		angle = angle.add(halfPi.multiply(doubleDouble{-float64(whole), 0}))
		quarters += whole
	}
	negative := quarters%4 >= 2
	if angle.hi < 0 {
		angle, negative = angle.negate(), negative != (quarters%2 == 0)
	}
	y := sinCosNearKnot(angle, quarters%2)
	if negative {
		y = y.negate()
	}
	return y.hi + y.lo
}

func sin(x float64) float64 {
	if x < 0 {
		return -sinShifted(-x, 0)
	}
	return sinShifted(x, 0)
}

func cos(x float64) float64 { return sinShifted(math.Abs(x), 1) }

// asin returns the arcsine of x, which is from 0 to 1.
func asin(x float64) float64 {
	switch {
	case x <= 0.5:
		return smallAsin(doubleDouble{x, 0}).hi
	case x == 1:
		return halfPi.hi
	}
	// asin(x) = π/2 - 2 asin(√((1-x)/2))
	square := (1 - x) / 2
	root := math.Sqrt(square)
	half := smallAsin(doubleDouble{root, math.FMA(-root, root, square) / (2 * root)})
	return halfPi.add(half.add(half).negate()).hi
}

// smallAsin improves the start of the Taylor series by Newton's method. x is at
// most a half.
func smallAsin(x doubleDouble) doubleDouble {
	x2 := float64(x.hi * x.hi)
	y := doubleDouble{hi: math.FMA(x.hi*x2, math.FMA(x2, math.FMA(x2, 15.0/336, 3.0/40), 1.0/6), x.hi)}
	for {
		s := sinCosNearKnot(doubleDouble{y.hi, 0}, 0)
		sine := s.hi + s.lo
		step := (x.hi - s.hi - s.lo + x.lo) / math.Sqrt(math.FMA(-sine, sine, 1))
		// The error that a step leaves is about its square.
		if y = twoSum(y.hi, step); math.Abs(step) <= 0x1p-36*y.hi {
			return y
		}
	}
}
