package float80

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
)

func mustParse(t testing.TB, text string) Float {
	t.Helper()
	x, ok := Parse([]byte(text))
	if !ok {
		t.Fatalf("Parse(%q) failed", text)
	}
	return x
}

// The sums are Redis's replies to SET k a, INCRBYFLOAT k b.
func TestSumsPrintAsInRedis(t *testing.T) {
	for _, c := range [][3]string{
		{"0.1", "0.2", "0.3"},
		{"10.5", "0.1", "10.6"},
		{"5.0e3", "2.0e2", "5200"},
		{"1234.56", "0", "1234.56000000000000005"},
		{"-0", "-1e-30", "0"},
		{"0x1.8p1", ".5", "3.5"},
		{"0.999999999999999999", "0", "1"},
		{"1e25", "1.", "10000000000000000000000000"},
		{"18446744073709551615", "2", "18446744073709551616"},
		{"0e999999999999", "4e-4951", "0"},
	} {
		if sum, finite := mustParse(t, c[0]).Add(mustParse(t, c[1])); !finite || sum.String() != c[2] {
			t.Errorf("%s + %s = %v, expected %s", c[0], c[1], sum, c[2])
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{
		"", " 1", "1 ", "nan", "-", ".", "e5", "1e", "1e+", "0x", "0x.", "0x1p", "1_0", "1\x00", "--1", "infinit",
		"1.2e4932", "1e-4951", "0x1p16384", "0x1p-16446", "1e99999999999999999999", strings.Repeat("0", maxText),
	} {
		if x, ok := Parse([]byte(text)); ok {
			t.Errorf("Parse(%q) = %v", text, x)
		}
	}
}

func TestInfiniteSumsAreReported(t *testing.T) {
	plus, minus := mustParse(t, "Infinity"), mustParse(t, "-inf")
	for _, c := range [][2]Float{{plus, minus}, {{}, plus}, {Max(), Max()}, {minus, Max()}} {
		if sum, finite := c[0].Add(c[1]); finite || !sum.IsInf() {
			t.Errorf("%#v + %#v = %v, finite %v", c[0], c[1], sum, finite)
		}
	}
}

func (x Float) big() *big.Float {
	f := new(big.Float).SetUint64(x.mant)
	if x.neg {
		f.Neg(f)
	}
	return f.SetMantExp(f, int(x.exp))
}

func randomText(r *rand.Rand) string {
	digits := func() string {
		b := make([]byte, 1+r.IntN(1+r.IntN(30)))
		alphabet := []string{"0123456789", "09", "05"}[r.IntN(3)]
		for i := range b {
			b[i] = alphabet[r.IntN(len(alphabet))]
		}
		return string(b)
	}
	sign := []string{"", "-"}[r.IntN(2)]
	switch r.IntN(4) {
	case 0:
		return sign + digits()
	case 1:
		return fmt.Sprintf("%s0x%x.%xp%d", sign, r.Uint64()>>r.IntN(64), r.IntN(16), r.IntN(200)-150)
	case 2:
		return fmt.Sprintf("%s%s.%se%d", sign, digits(), digits(), r.IntN(100)-50)
	}
	return sign + digits() + "." + digits()
}

func TestArithmeticMatchesBigFloat(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 80))
	var x Float
	for range 20_000 {
		text := randomText(r)
		y := mustParse(t, text)
		exact, _ := new(big.Rat).SetString(text)
		if expected := new(big.Float).SetPrec(64).SetRat(exact); y.big().Cmp(expected) != 0 {
			t.Fatalf("Parse(%s) = %x, expected %x", text, y.big(), expected)
		}
		if r.IntN(4) == 0 { // nearly cancel
			x = y.Neg()
			x.mant ^= x.mant >> 1 >> r.IntN(64)
		}
		sum, _ := x.Add(y)
		if expected := new(big.Float).SetPrec(64).Add(x.big(), y.big()); sum.big().Cmp(expected) != 0 {
			t.Fatalf("%x + %x = %x, expected %x", x.big(), y.big(), sum.big(), expected)
		}
		if got, expected := x.Cmp(y), x.big().Cmp(y.big()); got != expected {
			t.Fatalf("Cmp(%v, %v) = %d", x, y, got)
		}
		expected := strings.TrimSuffix(strings.TrimRight(sum.big().Text('f', 17), "0"), ".")
		if expected == "-0" {
			expected = "0"
		}
		if sum.String() != expected {
			t.Fatalf("%x prints as %v, expected %s", sum.big(), sum, expected)
		}
		x = y
	}
}

func TestOrdinaryNumbersDoNotAllocate(t *testing.T) {
	a, b, buf := []byte("1234.56000000000000005"), []byte("0.1"), make([]byte, 0, 64)
	if n := testing.AllocsPerRun(10, func() { increment(buf, a, b) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func increment(dst, a, b []byte) []byte {
	x, _ := Parse(a)
	y, _ := Parse(b)
	sum, _ := x.Add(y)
	return sum.Append(dst)
}

func BenchmarkIncrement(b *testing.B) {
	x, y, buf := []byte("1234.56000000000000005"), []byte("0.1"), make([]byte, 0, 64)
	for b.Loop() {
		increment(buf, x, y)
	}
}

func FuzzPrintedNumbersParse(f *testing.F) {
	for _, seed := range []string{"0.1", "-0x1.fp9", "1e4932", "inf", "3e-4950"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		x, ok := Parse(text)
		if !ok {
			return
		}
		// From 1000 up, 17 decimal places are enough to identify a number.
		if again := mustParse(t, x.String()); x.exp > -54 && x.mant != 0 && again != x {
			t.Fatalf("%q prints as %v, which reads back as %v", text, x, again)
		}
	})
}
