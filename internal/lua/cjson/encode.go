package cjson

import (
	"fmt"
	"math"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/number"
)

var escapes = func() (table [256]string) {
	for c := range byte(' ') {
		table[c] = fmt.Sprintf(`\u%04x`, c)
	}
	table[0x7f] = `\u007f`
	for i := range len(escaped) {
		table[escaped[i]] = `\` + escapeLetters[i:i+1]
	}
	return table
}()

// The bytes that have a short escape, and its letters.
const (
	escaped       = "\"\\/\b\f\n\r\t"
	escapeLetters = `"\/bfnrt`
)

type encoder struct {
	*codec
	s     *lua.State
	b     []byte
	depth int
}

func (c *codec) encode(s *lua.State, args lua.Args) lua.Value {
	checkOneArg(s, args)
	e := encoder{codec: c, s: s, b: s.Buffer()}
	e.value(args[0])
	return s.Finish(e.b)
}

func (e *encoder) write(text string) { e.b = append(e.s.Grow(e.b, len(text)), text...) }

func (e *encoder) raiseError(v lua.Value, reason string) {
	e.s.Errorf("Cannot serialise %s: %s", v.Type(), reason)
}

func (e *encoder) value(v lua.Value) {
	switch v.Type() {
	case lua.TypeString:
		e.text(v.Str())
	case lua.TypeNumber:
		e.number(v)
	case lua.TypeTable:
		e.table(v.Table())
	case lua.TypeNil, lua.TypeUserdata:
		e.write("null")
	case lua.TypeBoolean:
		if v.Truthy() {
			e.write("true")
		} else {
			e.write("false")
		}
	default:
		e.raiseError(v, "type not supported")
	}
}

func (e *encoder) text(text string) {
	e.s.Work(len(text) >> 2)
	e.write(`"`)
	start := 0
	for i := range len(text) {
		if escape := escapes[text[i]]; escape != "" {
			e.write(text[start:i])
			e.write(escape)
			start = i + 1
		}
	}
	e.write(text[start:])
	e.write(`"`)
}

func (e *encoder) number(v lua.Value) {
	f := v.Float()
	e.b = e.s.Grow(e.b, lua.MaxNumberText)
	switch {
	case !number.IsFinite(f) && e.encodeInvalid == off:
		e.raiseError(v, "must not be NaN or Inf")
	case !number.IsFinite(f) && e.encodeInvalid == asNull:
		e.write("null")
	case math.IsNaN(f):
		e.write("nan")
	case e.precision == 14:
		e.b = number.Append(e.b, f)
	default:
		e.b = number.AppendFormat(e.b, f, 'g', e.precision)
	}
}

func (e *encoder) table(t *lua.Table) {
	e.depth++
	if e.depth > min(e.encodeDepth, hardDepth) {
		e.s.Errorf("Cannot serialise, excessive nesting (%d)", e.depth)
	}
	if t.Metatable().Field(nameIsArray).Truthy() {
		e.array(t, t.Len())
	} else if n := e.arrayLength(t); n > 0 {
		e.array(t, n)
	} else {
		e.object(t)
	}
	e.depth--
}

// arrayLength returns the largest key of a table that is to be an array, else 0.
func (e *encoder) arrayLength(t *lua.Table) int {
	items, maximum := 0, 0
	e.s.Work(t.Slots())
	for key := range t.All {
		f := key.Float()
		if !(f >= 1) || f != math.Floor(f) {
			return 0
		}
		items++
		if f > math.MaxInt32 {
			maximum = math.MinInt32 // what C's conversion to int leaves
		} else {
			maximum = max(maximum, int(f))
		}
	}
	if e.sparseRatio > 0 && maximum > items*e.sparseRatio && maximum > e.sparseSafe {
		if e.sparseConvert == off {
			e.raiseError(t.Value(), "excessively sparse array")
		}
		return 0
	}
	return maximum
}

func (e *encoder) array(t *lua.Table, n int) {
	e.write("[")
	for i := range n {
		if i > 0 {
			e.write(",")
		}
		e.value(t.At(i + 1))
	}
	e.write("]")
}

func (e *encoder) object(t *lua.Table) {
	e.write("{")
	separator := ""
	for key, value := range t.All {
		e.write(separator)
		separator = ","
		switch {
		case key.IsString():
			e.text(key.Str())
		case key.IsNumber():
			e.write(`"`)
			e.number(key)
			e.write(`"`)
		default:
			e.raiseError(key, "table key must be a number or string")
		}
		e.write(":")
		e.value(value)
	}
	e.write("}")
}
