package bitmap

import (
	"bytes"
	"math/big"
	"math/rand/v2"
	"testing"
)

// randomBitmap returns noise, or all zeros or all ones with a few exceptions.
func randomBitmap(r *rand.Rand, size int) []byte {
	b := bytes.Repeat([]byte{byte(-r.IntN(2))}, size)
	for range min(size, []int{0, 2, size}[r.IntN(3)]) {
		b[r.IntN(size)] = byte(r.Uint32())
	}
	return b
}

func randomSize(r *rand.Rand) int { return r.IntN([]int{4, 300, 3 * tileSize}[r.IntN(3)]) }

func TestCountAndFindAgreeWithSingleBits(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		b, set := randomBitmap(r, randomSize(r)), r.IntN(2) == 0
		to := r.Int64N(int64(8*len(b) + 1))
		from := r.Int64N(to + 1)
		total, first := 0, int64(-1)
		for i := to - 1; i >= from; i-- {
			if Get(b, i) {
				total++
			}
			if Get(b, i) == set {
				first = i
			}
		}
		if n, offset := Count(b, from, to), Find(b, set, from, to); n != total || offset != first {
			t.Fatalf("bits %d to %d: counted %d and found %d, expected %d and %d", from, to, n, offset, total, first)
		}
	}
}

func TestOperatorsFollowTheirDefinitions(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for round := range 240 {
		op, sources, size := Operator(round%8), make([][]byte, 2+r.IntN(3)), 0
		if op == Not {
			sources = sources[:1]
		}
		for i := range sources {
			sources[i] = randomBitmap(r, randomSize(r))
			size = max(size, len(sources[i]))
		}
		result := randomBitmap(r, size)
		Combine(op, result, sources)
		for i := range int64(8 * size) {
			first, n := Get(sources[0], i), 0
			for _, source := range sources {
				if Get(source, i) {
					n++
				}
			}
			expected := [...]bool{
				And: n == len(sources), Or: n > 0, Xor: n%2 == 1, Diff: first && n == 1,
				Diff1: !first && n > 0, AndOr: first && n > 1, One: n == 1, Not: !first,
			}
			if Get(result, i) != expected[op] {
				t.Fatalf("operator %d is wrong at bit %d", op, i)
			}
		}
	}
}

func TestFieldsAreBoundedIntegers(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for range 50000 {
		f := Field{Offset: r.Int64N(24), Width: uint8(1 + r.IntN(64))}
		f.Signed = f.Width == 64 || r.IntN(2) == 0
		b, delta, rule := randomBitmap(r, 11), int64(r.Uint64())>>r.IntN(64), Overflow(r.IntN(3))

		span, low := new(big.Int).Lsh(big.NewInt(1), uint(f.Width)), new(big.Int)
		if f.Signed {
			low.Neg(span).Rsh(low, 1)
		}
		expected := big.NewInt(f.Get(b))
		expected.Add(expected, big.NewInt(delta)).Sub(expected, low)
		fits := expected.Sign() >= 0 && expected.Cmp(span) < 0
		if !fits && rule == Saturate {
			expected.SetInt64(-int64(max(expected.Sign(), 0)))
		}
		expected.Mod(expected, span).Add(expected, low)
		got, ok := f.Add(f.Get(b), delta, rule)
		if ok != (fits || rule != Fail) || ok && got != expected.Int64() {
			t.Fatalf("%+v: %d + %d by rule %d is %d, %v; expected %v", f, f.Get(b), delta, rule, got, ok, expected)
		}

		model := bytes.Clone(b)
		for i := range int64(f.Width) {
			if offset := f.Offset + int64(f.Width) - 1 - i; Get(model, offset) != (got>>i&1 == 1) {
				Flip(model, offset)
			}
		}
		f.Put(b, got)
		if !bytes.Equal(b, model) || f.Get(b) != got {
			t.Fatalf("%+v: putting %d gave %x, expected %x", f, got, b, model)
		}
	}
}

func BenchmarkMegabyte(b *testing.B) {
	const size = 1 << 20
	x, y, result := bytes.Repeat([]byte{0xff}, size), bytes.Repeat([]byte{5}, size), make([]byte, size)
	for name, work := range map[string]func(){
		"count": func() { Count(y, 0, 8*size) },
		"find":  func() { Find(x, false, 0, 8*size) },
		"and":   func() { Combine(And, result, [][]byte{x, y}) },
		"one":   func() { Combine(One, result, [][]byte{x, y}) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.SetBytes(size); b.Loop(); {
				work()
			}
		})
	}
}
