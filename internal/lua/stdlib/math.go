package stdlib

import (
	"math"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/number"
)

const radiansPerDegree = float64(math.Pi) / 180

func openMath(s *lua.State) {
	generator := &rand48{state: 0x1234ABCD330E}
	library := s.NewLibrary("math", lua.Exports{
		"abs": exact(math.Abs), "ceil": exact(math.Ceil), "floor": floor, "sqrt": unary(math.Sqrt),
		"exp": unary(math.Exp), "log": positiveNaN(math.Log), "log10": positiveNaN(log10),
		"sin": unary(math.Sin), "cos": unary(math.Cos), "tan": unary(math.Tan),
		"asin": positiveNaN(math.Asin), "acos": positiveNaN(math.Acos), "atan": unary(math.Atan),
		"sinh": unary(math.Sinh), "cosh": unary(math.Cosh), "tanh": unary(math.Tanh),
		"deg":   exact(func(x float64) float64 { return x / radiansPerDegree }),
		"rad":   exact(func(x float64) float64 { return x * radiansPerDegree }),
		"atan2": binary(math.Atan2), "fmod": binary(fmod), "mod": binary(fmod), "pow": binary(number.Pow),
		"frexp": frexp, "ldexp": ldexp, "modf": modf, "max": maximum, "min": minimum,
		"random": generator.random, "randomseed": generator.seed,
	})
	s.Define(library, "pi", lua.Number(math.Pi))
	s.Define(library, "huge", lua.Number(math.Inf(1)))
}

func exact(fn func(float64) float64) lua.Func {
	return func(s *lua.State, args lua.Args) lua.Value { return lua.Number(fn(s.CheckNumber(args, 1))) }
}

// The sign of a NaN shows when it is printed. In C an argument that is NaN is
// passed on, and one out of range gives "-nan", but for a few functions "nan".

func unary(fn func(float64) float64) lua.Func       { return withNaN(fn, number.Invalid()) }
func positiveNaN(fn func(float64) float64) lua.Func { return withNaN(fn, math.NaN()) }

func withNaN(fn func(float64) float64, outOfRange float64) lua.Func {
	return func(s *lua.State, args lua.Args) lua.Value {
		x := s.CheckNumber(args, 1)
		return lua.Number(number.PickNaN(fn(x), x, outOfRange))
	}
}

func binary(fn func(x, y float64) float64) lua.Func {
	return func(s *lua.State, args lua.Args) lua.Value {
		// C evaluates the second argument first.
		y, x := s.CheckNumber(args, 2), s.CheckNumber(args, 1)
		return lua.Number(number.PickNaN(fn(x, y), x, y, number.Invalid()))
	}
}

func floor(s *lua.State, args lua.Args) lua.Value {
	return lua.Number(math.Floor(s.CheckNumber(args, 1)))
}

// fmod avoids, for integers, the long division of math.Mod.
func fmod(x, y float64) float64 {
	if i, j := int64(x), int64(y); float64(i) == x && float64(j) == y && x > 0 && y > 0 && max(x, y) < 1<<62 {
		return float64(i % j)
	}
	return math.Mod(x, y)
}

// log10 is exact at powers of ten, where math.Log10 can fall just short.
func log10(x float64) float64 {
	y := math.Log10(x)
	if whole := math.Round(y); number.IsFinite(y) && number.Pow(10, whole) == x {
		return whole
	}
	return y
}

func frexp(s *lua.State, args lua.Args) lua.Value {
	fraction, exponent := math.Frexp(s.CheckNumber(args, 1))
	return s.Return(lua.Number(fraction), lua.Int(exponent))
}

func ldexp(s *lua.State, args lua.Args) lua.Value {
	exponent := s.CheckInt32(args, 2)
	return lua.Number(math.Ldexp(s.CheckNumber(args, 1), exponent))
}

func modf(s *lua.State, args lua.Args) lua.Value {
	x := s.CheckNumber(args, 1)
	whole, fraction := math.Modf(x)
	if math.IsInf(x, 0) {
		fraction = math.Copysign(0, x)
	}
	return s.Return(lua.Number(whole), lua.Number(fraction))
}

func maximum(s *lua.State, args lua.Args) lua.Value {
	best := s.CheckNumber(args, 1)
	for i := 2; i <= len(args); i++ {
		if x := s.CheckNumber(args, i); x > best {
			best = x
		}
	}
	return lua.Number(best)
}

func minimum(s *lua.State, args lua.Args) lua.Value {
	best := s.CheckNumber(args, 1)
	for i := 2; i <= len(args); i++ {
		if x := s.CheckNumber(args, i); x < best {
			best = x
		}
	}
	return lua.Number(best)
}

// rand48 is POSIX's lrand48, so that a seed gives the same numbers everywhere.
type rand48 struct{ state uint64 }

func (r *rand48) seed(s *lua.State, args lua.Args) lua.Value {
	r.state = uint64(uint32(s.CheckInt32(args, 1)))<<16 | 0x330E
	return lua.None()
}

func (r *rand48) random(s *lua.State, args lua.Args) lua.Value {
	r.state = (r.state*0x5DEECE66D + 0xB) & (1<<48 - 1)
	fraction := float64(r.state>>17%math.MaxInt32) / math.MaxInt32
	low := 1
	switch len(args) {
	case 0:
		return lua.Number(fraction)
	case 1:
	case 2:
		low = s.CheckInt32(args, 1)
	default:
		s.Errorf("wrong number of arguments")
	}
	high := s.CheckInt32(args, len(args))
	if low > high {
		s.ArgError(len(args), "interval is empty")
	}
	return lua.Number(math.Floor(fraction*float64(int32(high-low+1))) + float64(low))
}
