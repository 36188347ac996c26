package stdlib

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/number"
)

const (
	formatFlags = "-+ #0"
	// maxItem is the longest that a number can be: 1e308 with 99 decimals.
	maxItem = 512
)

// spec is one conversion of a format, as C's printf reads it.
type spec struct {
	flags     string
	width     int
	precision int // -1 if absent
	verb      byte
}

func (f *spec) has(flag byte) bool { return f.flags != "" && strings.IndexByte(f.flags, flag) >= 0 }

func format(s *lua.State, args lua.Args) lua.Value {
	rest, b, n := s.CheckString(args, 1), s.Buffer(), 1
	for {
		literal, after, found := strings.Cut(rest, "%")
		b = s.Append(b, literal)
		if !found {
			return s.Finish(b)
		}
		if strings.HasPrefix(after, "%") {
			b, rest = s.Append(b, "%"), after[1:]
			continue
		}
		n++
		if n > len(args) {
			s.ArgError(n, "no value")
		}
		var f spec
		rest = f.parse(s, after)
		b = f.convert(s, s.Grow(b, maxItem), args, n)
		s.Work(8)
	}
}

func (f *spec) parse(s *lua.State, text string) (rest string) {
	rest = strings.TrimLeft(text, formatFlags)
	f.flags = text[:len(text)-len(rest)]
	if len(f.flags) > len(formatFlags) {
		s.Errorf("invalid format (repeated flags)")
	}
	f.width, rest = twoDigits(rest)
	f.precision = -1
	if strings.HasPrefix(rest, ".") {
		f.precision, rest = twoDigits(rest[1:])
	}
	if rest == "" {
		return ""
	}
	f.verb = rest[0]
	if f.verb-'0' < 10 {
		s.Errorf("invalid format (width or precision too long)")
	}
	return rest[1:]
}

func twoDigits(text string) (n int, rest string) {
	for i := 0; i < 2 && text != "" && text[0]-'0' < 10; i++ {
		n, text = n*10+int(text[0]-'0'), text[1:]
	}
	return n, text
}

func (f *spec) convert(s *lua.State, b []byte, args lua.Args, n int) []byte {
	const unpaddedLength = 100
	switch f.verb {
	case 'd', 'i':
		i := number.Int64(s.CheckNumber(args, n))
		return f.integer(b, f.sign(i < 0), magnitude(i), 10)
	case 'u':
		return f.integer(b, "", number.Uint64(s.CheckNumber(args, n)), 10)
	case 'o':
		return f.integer(b, "", number.Uint64(s.CheckNumber(args, n)), 8)
	case 'x', 'X':
		u, prefix := number.Uint64(s.CheckNumber(args, n)), ""
		if f.has('#') && u != 0 {
			prefix = "0x"
		}
		return f.integer(b, prefix, u, 16)
	case 'e', 'E', 'f', 'g', 'G':
		return f.float(b, s.CheckNumber(args, n))
	case 'c':
		return f.char(b, s.CheckInt(args, n))
	case 'q':
		return quote(s, b, s.CheckString(args, n))
	case 's':
		text := s.CheckString(args, n)
		if f.precision < 0 && len(text) >= unpaddedLength {
			return s.Append(b, text)
		}
		if f.precision >= 0 {
			text = text[:min(len(text), f.precision)]
		}
		return f.pad(b, "", lua.String(cString(text)).Bytes(), false)
	}
	s.Errorf("invalid option '%%%s' to 'format'", cString(string([]byte{f.verb})))
	return nil
}

// char ends at a zero byte, as a C string does. A value outside the range of int converts to zero.
func (f *spec) char(b []byte, c int) []byte {
	if c != int(int32(c)) {
		c = 0
	}
	item := f.pad(b, "", []byte{byte(c)}, false)
	if i := bytes.IndexByte(item[len(b):], 0); i >= 0 {
		return item[:len(b)+i]
	}
	return item
}

func magnitude(i int64) uint64 {
	if i < 0 {
		return -uint64(i)
	}
	return uint64(i)
}

func (f *spec) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case f.has('+'):
		return "+"
	case f.has(' '):
		return " "
	}
	return ""
}

func (f *spec) integer(b []byte, prefix string, u uint64, base int) []byte {
	var space, padded [128]byte
	digits := space[:0]
	if u != 0 || f.precision != 0 {
		digits = strconv.AppendUint(digits, u, base)
	}
	zeros := f.precision - len(digits)
	if base == 8 && f.has('#') && (u != 0 || len(digits) == 0) {
		zeros = max(zeros, 1)
	}
	return f.pad(b, prefix, append(repeat(padded[:0], '0', zeros), digits...), f.precision < 0)
}

func (f *spec) float(b []byte, x float64) []byte {
	verb, precision := f.verb|0x20, f.precision
	if precision < 0 {
		precision = 6
	}
	if verb == 'g' {
		precision = max(precision, 1)
	}
	var space [64]byte
	digits := number.AppendFormat(space[:0], math.Abs(x), verb, precision)
	if f.has('#') && number.IsFinite(x) {
		digits = append(digits[:0], alternate(math.Abs(x), verb, precision)...)
	}
	return f.pad(b, f.sign(math.Signbit(x)), digits, number.IsFinite(x))
}

// alternate formats with the '#' flag, which keeps the point and trailing zeros.
func alternate(x float64, verb byte, precision int) string {
	if verb == 'g' {
		_, exponent, _ := strings.Cut(strconv.FormatFloat(x, 'e', precision-1, 64), "e")
		if e, _ := strconv.Atoi(exponent); -4 <= e && e < precision {
			verb, precision = 'f', precision-1-e
		} else {
			verb, precision = 'e', precision-1
		}
	}
	return fmt.Sprintf("%#.*"+string(verb), precision, x)
}

// pad appends prefix and body, filled to the width.
func (f *spec) pad(b []byte, prefix string, body []byte, zerosAllowed bool) []byte {
	start, fill := len(b), f.width-len(prefix)-len(body)
	switch {
	case f.has('-'):
		b = repeat(append(append(b, prefix...), body...), ' ', fill)
	case f.has('0') && zerosAllowed:
		b = append(repeat(append(b, prefix...), '0', fill), body...)
	default:
		b = append(append(repeat(b, ' ', fill), prefix...), body...)
	}
	if f.verb < 'a' {
		copy(b[start:], bytes.ToUpper(b[start:]))
	}
	return b
}

func repeat(b []byte, c byte, n int) []byte {
	for range n {
		b = append(b, c)
	}
	return b
}

func quote(s *lua.State, b []byte, text string) []byte {
	b = append(b, '"')
	for i := range len(text) {
		b = s.Grow(b, len(`\000"`))
		switch c := text[i]; c {
		case '"', '\\', '\n':
			b = append(b, '\\', c)
		case '\r':
			b = append(b, `\r`...)
		case 0:
			b = append(b, `\000`...)
		default:
			b = append(b, c)
		}
	}
	return append(b, '"')
}
