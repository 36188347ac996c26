package resp

import (
	"bytes"
	"math"
	"strconv"
)

// ParseInt parses the canonical form of a 64-bit integer: no plus sign, space, leading zero or "-0".
func ParseInt(s []byte) (int64, bool) {
	negative := len(s) > 0 && s[0] == '-'
	if negative {
		s = s[1:]
	}
	if len(s) == 0 || len(s) > 19 || s[0] == '0' && (negative || len(s) > 1) {
		return 0, false
	}
	var n uint64
	for _, b := range s {
		if b-'0' > 9 {
			return 0, false
		}
		n = n*10 + uint64(b-'0')
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n < 1<<63
}

// ParseFloat parses a double in C's syntax, with hexadecimal and infinities.
// It refuses NaN, spaces, and numbers too large or too small to represent.
func ParseFloat(s []byte) (float64, bool) {
	if n, ok := ParseInt(s); ok {
		return float64(n), true
	}
	if bytes.IndexByte(s, '_') >= 0 {
		return 0, false
	}
	text, exponentMarks := string(s), "eE"
	if digits := bytes.TrimLeft(s, "+-"); len(digits) > 2 && digits[0] == '0' && digits[1]|0x20 == 'x' {
		exponentMarks = "pP"
		if !bytes.ContainsAny(s, exponentMarks) {
			text += "p0"
		}
	}
	f, err := strconv.ParseFloat(text, 64)
	if f == 0 {
		if i := bytes.IndexAny(s, exponentMarks); i >= 0 {
			s = s[:i]
		}
		return f, err == nil && !bytes.ContainsAny(s, "123456789abcdefABCDEF")
	}
	return f, err == nil && !math.IsNaN(f)
}

// AppendFloat appends f as Redis writes a double.
func AppendFloat(buf []byte, f float64) []byte {
	switch {
	case f == 0 && math.Signbit(f):
		return append(buf, "-0"...)
	case math.Abs(f) <= 1<<62 && f == float64(int64(f)):
		return strconv.AppendInt(buf, int64(f), 10)
	case math.IsNaN(f):
		return append(buf, "nan"...)
	}
	return AppendShortFloat(buf, f)
}

// AppendShortFloat is AppendFloat without the exact form for large integers:
// it writes only the digits that identify f, which is not zero or NaN.
func AppendShortFloat(buf []byte, f float64) []byte {
	if f < 0 {
		buf, f = append(buf, '-'), -f
	}
	if math.IsInf(f, 0) {
		return append(buf, "inf"...)
	}
	var room [24]byte
	digits, scale := grisu2(room[:0], f)
	whole := len(digits) + scale
	magnitude := max(whole-1, 1-whole)
	const zeros = "00000000"
	switch {
	case scale >= 0 && magnitude < len(digits)+7:
		return append(append(buf, digits...), zeros[:scale]...)
	case scale < 0 && (scale > -7 || magnitude < 4):
		if whole <= 0 {
			return append(append(append(buf, "0."...), zeros[:-whole]...), digits...)
		}
		return append(append(append(buf, digits[:whole]...), '.'), digits[whole:]...)
	}
	buf = append(buf, digits[0])
	if len(digits) > 1 {
		buf = append(append(buf, '.'), digits[1:]...)
	}
	buf = append(buf, 'e')
	if whole > 0 {
		buf = append(buf, '+')
	}
	return strconv.AppendInt(buf, int64(whole-1), 10)
}
