package cjson

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/number"
)

// A token is one of the bytes {}[]:, or one of these.
const (
	tokenEnd     = 0
	tokenString  = '"'
	tokenNumber  = '0'
	tokenBoolean = 't'
	tokenNull    = 'n'
	tokenError   = '!'
)

var tokenNames = map[byte]string{
	'{': "T_OBJ_BEGIN", '}': "T_OBJ_END", '[': "T_ARR_BEGIN", ']': "T_ARR_END", ':': "T_COLON", ',': "T_COMMA",
	tokenEnd: "T_END", tokenString: "T_STRING", tokenNumber: "T_NUMBER", tokenBoolean: "T_BOOLEAN", tokenNull: "T_NULL",
}

// decoder keeps what it is building on the Lua stack, where it counts as live.
type decoder struct {
	*codec
	s     *lua.State
	text  string
	pos   int
	depth int

	token   byte
	start   int       // of the token, or of the error in it
	scalar  lua.Value // the token's value
	message string    // of a tokenError
}

func (c *codec) decode(s *lua.State, args lua.Args) lua.Value {
	checkOneArg(s, args)
	d := decoder{codec: c, s: s, text: s.CheckString(args, 1)}
	if len(d.text) >= 2 && (d.text[0] == 0 || d.text[1] == 0) {
		s.Errorf("JSON parser does not support UTF-16 or UTF-32")
	}
	d.next()
	v := d.value()
	d.next()
	if d.token != tokenEnd {
		d.expected("the end")
	}
	return v
}

func (d *decoder) expected(what string) {
	found := d.message
	if d.token != tokenError {
		found = tokenNames[d.token]
	}
	d.s.Errorf("Expected %s but found %s at character %d", what, found, d.start+1)
}

func (d *decoder) value() lua.Value {
	switch d.token {
	case tokenString, tokenNumber, tokenBoolean, tokenNull:
	case '{', '[':
		d.depth++
		if d.depth > min(d.decodeDepth, hardDepth) {
			d.s.Errorf("Found too many nested data structures (%d) at character %d", d.depth, d.pos)
		}
		if d.token == '{' {
			d.scalar = d.object()
		} else {
			d.scalar = d.array()
		}
		d.depth--
	default:
		d.expected("value")
	}
	return d.scalar
}

// skipComma moves past the comma after a member, or reports that closing came instead.
func (d *decoder) skipComma(closing byte, what string) bool {
	d.next()
	if d.token == closing {
		return false
	}
	if d.token != ',' {
		d.expected(what)
	}
	d.next()
	return true
}

func (d *decoder) object() lua.Value {
	t := d.s.NewTable(0, 0)
	d.s.Push(t.Value())
	d.next()
	for skipComma := d.token != '}'; skipComma; skipComma = d.skipComma('}', "comma or object end") {
		if d.token != tokenString {
			d.expected("object key string")
		}
		key := d.scalar
		d.next()
		if d.token != ':' {
			d.expected("colon")
		}
		d.next()
		d.s.Set(t, key, d.value())
	}
	return d.s.Pop()
}

func (d *decoder) array() lua.Value {
	n := 0
	d.next()
	for skipComma := d.token != ']'; skipComma; skipComma = d.skipComma(']', "comma or array end") {
		d.s.Push(d.value())
		n++
	}
	t, items := d.s.NewList(n)
	copy(items, d.s.Top(n))
	d.s.Drop(n)
	if d.markArrays == on {
		meta := d.s.NewTable(0, 1)
		d.s.SetField(meta, nameIsArray, lua.Bool(true))
		meta.Freeze()
		d.s.SetMetatable(t, meta)
	}
	return t.Value()
}

// at returns a byte of the text. As in C, its end reads as a zero byte.
func (d *decoder) at(i int) byte {
	if i < len(d.text) {
		return d.text[i]
	}
	return 0
}

func (d *decoder) fail(message string) { d.token, d.start, d.message = tokenError, d.pos, message }

func (d *decoder) next() {
	from := d.pos
	c := d.at(d.pos)
	for ; c == ' ' || c == '\n' || c == '\t' || c == '\r'; c = d.at(d.pos) {
		d.pos++
	}
	d.token, d.start = c, d.pos
	switch c {
	case tokenEnd:
	case '{', '}', '[', ']', ':', ',':
		d.pos++
	case '"':
		d.scanString()
	default:
		d.scanLiteral(d.text[d.pos:])
	}
	d.s.Work(2 + (d.pos-from)>>2)
}

func (d *decoder) scanLiteral(rest string) {
	switch c := rest[0]; {
	case c == '-' || c-'0' < 10:
		if d.decodeInvalid == off && isLenientNumber(rest) {
			d.fail("invalid number")
		} else {
			d.number(rest)
		}
	case strings.HasPrefix(rest, "true"):
		d.token, d.scalar, d.pos = tokenBoolean, lua.Bool(true), d.pos+len("true")
	case strings.HasPrefix(rest, "false"):
		d.token, d.scalar, d.pos = tokenBoolean, lua.Bool(false), d.pos+len("false")
	case strings.HasPrefix(rest, "null"):
		d.token, d.scalar, d.pos = tokenNull, lua.Null(), d.pos+len("null")
	case d.decodeInvalid == on && isLenientNumber(rest):
		d.number(rest)
	default:
		d.fail("invalid token")
	}
}

// isLenientNumber reports whether text begins with what strtod takes and JSON
// does not: a plus sign, hexadecimal, a leading zero, infinity or NaN.
func isLenientNumber(text string) bool {
	if text[0] == '+' {
		return true
	}
	text = strings.TrimPrefix(text, "-")
	if len(text) >= 2 && text[0] == '0' {
		return text[1]|0x20 == 'x' || text[1]-'0' < 10
	}
	return len(text) >= 3 && (strings.EqualFold(text[:3], "inf") || strings.EqualFold(text[:3], "nan"))
}

func (d *decoder) number(rest string) {
	f, n := number.Prefix(rest)
	if n == 0 {
		d.fail("invalid number")
		return
	}
	d.token, d.scalar, d.pos = tokenNumber, lua.Number(f), d.pos+n
}

// scanUnescaped moves past bytes that need no unescaping and returns them.
func (d *decoder) scanUnescaped() string {
	text, end := d.text, d.pos
	for end < len(text) && text[end] != '"' && text[end] != '\\' && text[end] != 0 {
		end++
	}
	text, d.pos = text[d.pos:end], end
	return text
}

func (d *decoder) scanString() {
	d.pos++
	text := d.scanUnescaped()
	if d.at(d.pos) == '"' {
		d.scalar, d.pos = d.s.NewString(text), d.pos+1
		return
	}
	b := d.s.Append(d.s.Buffer(), text)
	for d.at(d.pos) != '"' {
		b = d.escape(d.s.Grow(b, utf8.UTFMax))
		if d.token == tokenError {
			return
		}
		b = d.s.Append(b, d.scanUnescaped())
	}
	d.scalar, d.pos = d.s.Finish(b), d.pos+1
}

func (d *decoder) escape(b []byte) []byte {
	const unitLength = len(`\u0000`)
	switch i := strings.IndexByte(escapeLetters, d.at(d.pos+1)); {
	case d.at(d.pos) == 0:
		d.fail("unexpected end of string")
	case i >= 0:
		d.pos += 2
		return append(b, escaped[i])
	case d.at(d.pos+1) != 'u':
		d.fail("invalid escape code")
	default:
		r, n := codeUnit(d.text[d.pos:]), unitLength
		if utf16.IsSurrogate(r) {
			r, n = utf16.DecodeRune(r, codeUnit(d.text[d.pos+n:])), 2*n
			if r == utf8.RuneError {
				r = -1
			}
		}
		if r >= 0 {
			d.pos += n
			return utf8.AppendRune(b, r)
		}
		d.fail("invalid unicode escape code")
	}
	return b
}

// codeUnit reads a \u escape, or returns -1.
func codeUnit(text string) rune {
	if digits, ok := strings.CutPrefix(text, `\u`); ok && len(digits) >= 4 {
		if n, err := strconv.ParseUint(digits[:4], 16, 16); err == nil {
			return rune(n)
		}
	}
	return -1
}
