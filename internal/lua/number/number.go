// Package number reads, writes and converts floats as C does on x86-64, which
// is what Lua 5.1 programs observe. The results are the same on every platform.
package number

import (
	"math"
	"strconv"
	"strings"
)

// Append appends f as "%.14g", Lua's format for numbers.
func Append(dst []byte, f float64) []byte {
	if i := int64(f); float64(i) == f && i != 0 && -1e14 < f && f < 1e14 {
		return strconv.AppendInt(dst, i, 10)
	}
	return AppendFormat(dst, f, 'g', 14)
}

// AppendFormat is strconv.AppendFloat with C's spelling of infinity and NaN.
func AppendFormat(dst []byte, f float64, verb byte, precision int) []byte {
	if IsFinite(f) {
		return strconv.AppendFloat(dst, f, verb, precision, 64)
	}
	if math.Signbit(f) {
		dst = append(dst, '-')
	}
	if math.IsNaN(f) {
		return append(dst, "nan"...)
	}
	return append(dst, "inf"...)
}

// IsFinite reports whether f is neither infinite nor NaN.
func IsFinite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

// Invalid returns the NaN of an invalid operation, which prints as "-nan".
func Invalid() float64 { return math.Copysign(math.NaN(), -1) }

// PickNaN returns result, unless that is NaN: then the first choice that is.
func PickNaN(result float64, choices ...float64) float64 {
	if math.IsNaN(result) {
		for _, f := range choices {
			if math.IsNaN(f) {
				return f
			}
		}
	}
	return result
}

// Int64 truncates f. What does not fit becomes math.MinInt64.
func Int64(f float64) int64 {
	if math.Abs(f) < 1<<63 {
		return int64(f)
	}
	return math.MinInt64
}

// Uint64 truncates f as a C cast to unsigned long does.
func Uint64(f float64) uint64 {
	if f >= 1<<63 {
		return uint64(Int64(f-1<<63)) ^ 1<<63
	}
	return uint64(Int64(f))
}

// Parse reads the whole of s as a number, allowing space around it. As in C, a
// zero byte ends the text.
func Parse(s string) (float64, bool) {
	f, n := Prefix(s)
	return f, n > 0 && Blank(s[n:])
}

// Blank reports whether s holds only space before its end or first zero byte.
func Blank(s string) bool {
	i := SkipSpace(s)
	return i == len(s) || s[i] == 0
}

// SkipSpace returns the length of the white space that s begins with.
func SkipSpace(s string) int {
	i := 0
	for i < len(s) && (s[i] == ' ' || s[i]-'\t' < 5) {
		i++
	}
	return i
}

// Prefix is C's strtod: it reads the longest number that s begins with and
// returns its length, which is zero if there is none.
func Prefix(s string) (f float64, n int) {
	start := SkipSpace(s)
	negative := start < len(s) && s[start] == '-'
	if negative || start < len(s) && s[start] == '+' {
		start++
	}
	f, n = parseUnsigned(s[start:])
	if n == 0 {
		return 0, 0
	}
	if negative {
		f = math.Copysign(f, -1)
	}
	return f, start + n
}

func parseUnsigned(s string) (float64, int) {
	const exactDigits = 15
	whole, n := 0, 0
	for ; n < len(s) && n < exactDigits && s[n]-'0' < 10; n++ {
		whole = whole*10 + int(s[n]-'0')
	}
	if n > 0 && (n == len(s) || s[n] != '.' && Digit(s[n]) > 'x'-'a'+10) {
		return float64(whole), n
	}
	if hasPrefixFold(s, "0x") {
		if m := mantissa(s[2:], 16); m > 0 {
			end := 2 + m + exponent(s[2+m:], 'p')
			if end == 2+m {
				return parseValid(s[:end] + "p0"), end
			}
			return parseValid(s[:end]), end
		}
	}
	if m := mantissa(s, 10); m > 0 {
		end := m + exponent(s[m:], 'e')
		return parseValid(s[:end]), end
	}
	return parseInfOrNaN(s)
}

// parseValid converts well-formed text. Overflow yields infinity, as in C.
func parseValid(s string) float64 {
	f, _ := strconv.ParseFloat(s, 64)
	return f
}

func parseInfOrNaN(s string) (float64, int) {
	switch {
	case hasPrefixFold(s, "infinity"):
		return math.Inf(1), len("infinity")
	case hasPrefixFold(s, "inf"):
		return math.Inf(1), len("inf")
	case hasPrefixFold(s, "nan("):
		n := len("nan(")
		for n < len(s) && (Digit(s[n]) < 36 || s[n] == '_') {
			n++
		}
		if n < len(s) && s[n] == ')' {
			return math.NaN(), n + 1
		}
		return math.NaN(), len("nan")
	case hasPrefixFold(s, "nan"):
		return math.NaN(), len("nan")
	}
	return 0, 0
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

// Digit returns the value of c as a digit of base 36, or 36 if it is none.
func Digit(c byte) int {
	switch {
	case c-'0' < 10:
		return int(c - '0')
	case c|0x20-'a' < 26:
		return int(c|0x20-'a') + 10
	}
	return 36
}

func digits(s string, base int) int {
	n := 0
	for n < len(s) && Digit(s[n]) < base {
		n++
	}
	return n
}

func mantissa(s string, base int) int {
	n := digits(s, base)
	if n < len(s) && s[n] == '.' {
		if fraction := digits(s[n+1:], base); n+fraction > 0 {
			return n + 1 + fraction
		}
	}
	return n
}

func exponent(s string, mark byte) int {
	if len(s) < 2 || s[0]|0x20 != mark {
		return 0
	}
	n := 1
	if s[1] == '+' || s[1] == '-' {
		n++
	}
	if d := digits(s[n:], 10); d > 0 {
		return n + d
	}
	return 0
}

// Pow is x to the power y. math.Pow loses a bit at each squaring, so that 10^30
// would differ from 1e30; whole powers are taken in twice the precision instead.
func Pow(x, y float64) float64 {
	approximate := math.Pow(x, y)
	if size := math.Abs(approximate); y != math.Trunc(y) || math.Abs(y) > 1<<30 || !(1e-290 < size && size < 1e290) {
		return approximate
	}
	if y >= 0 && x == math.Trunc(x) && math.Abs(approximate) < 1<<53 {
		return approximate
	}
	result, square := doubleDouble{hi: 1}, doubleDouble{hi: x}
	for n := int(math.Abs(y)); n > 0; n >>= 1 {
		if n&1 != 0 {
			result = result.times(square)
		}
		square = square.times(square)
	}
	if y >= 0 {
		return result.hi
	}
	q := 1 / result.hi
	return q + q*(math.FMA(-q, result.hi, 1)-q*result.lo)
}

// doubleDouble is the unevaluated sum of two floats.
type doubleDouble struct{ hi, lo float64 }

func (a doubleDouble) times(b doubleDouble) doubleDouble {
	p := float64(a.hi * b.hi)
	e := math.FMA(a.hi, b.hi, -p) + (a.hi*b.lo + a.lo*b.hi)
	hi := p + e
	return doubleDouble{hi, e - (hi - p)}
}
