package binlog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A template makes a key from a row. In a value, whatever could be taken for the
// template's own text or for a hash tag is written as %XX, so rows that differ in
// the template's columns never share a key.
type template struct {
	source   string
	literals []string // before each column, and after the last
	columns  []string
	escaped  [256]bool
}

func parseTemplate(source string) (*template, error) {
	t := &template{source: source}
	for _, c := range "%{}:" {
		t.escaped[c] = true
	}
	for rest := source; ; {
		literal, after, found := strings.Cut(rest, "${")
		t.literals = append(t.literals, literal)
		if !found {
			return t, nil
		}
		if len(t.columns) > 0 {
			if literal == "" || literal[0] == '%' || isAlphanumeric(literal[0]) || literal[0] >= 0x80 {
				return nil, errors.New("two of its columns run together, so different rows could share it: put a colon after the first")
			}
			t.escaped[literal[0]] = true
		}
		name, after, closed := strings.Cut(after, "}")
		if !closed || name == "" || strings.Contains(name, "{") {
			return nil, errors.New("it has a ${ that no column's name and } follow: write ${column}")
		}
		t.columns, rest = append(t.columns, name), after
	}
}

func isAlphanumeric(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }

// isSingleColumn reports whether the template is one column and nothing else.
func (t *template) isSingleColumn() bool {
	return len(t.columns) == 1 && t.literals[0] == "" && t.literals[1] == ""
}

// render returns the key for the values of the columns. A single-column template names a key of
// kit/cache, which does its own escaping.
func (t *template) render(prefix string, value func(column int) string) string {
	if t.isSingleColumn() {
		return value(0)
	}
	var key strings.Builder
	key.Grow(len(prefix) + len(t.source) + 16)
	key.WriteString(prefix)
	for i, literal := range t.literals {
		key.WriteString(literal)
		if i == len(t.columns) {
			break
		}
		for _, c := range []byte(value(i)) {
			if t.escaped[c] {
				fmt.Fprintf(&key, "%%%02X", c)
			} else {
				key.WriteByte(c)
			}
		}
	}
	return key.String()
}

// matcher returns an expression for the keys that the template could make.
func (t *template) matcher(prefix string) *regexp.Regexp {
	quoted := make([]string, len(t.literals))
	for i, literal := range t.literals {
		quoted[i] = regexp.QuoteMeta(literal)
	}
	return regexp.MustCompile(`^` + regexp.QuoteMeta(prefix) + strings.Join(quoted, `[^:{}]*`) + `$`)
}

// overlaps reports whether the two could make the same key. No value holds a colon,
// so it compares what lies between colons.
func (t *template) overlaps(other *template) bool {
	const placeholder = "\x00"
	split := func(t *template) []string { return strings.Split(strings.Join(t.literals, placeholder), ":") }
	return slices.EqualFunc(split(t), split(other), func(x, y string) bool {
		a, b := strings.Split(x, placeholder), strings.Split(y, placeholder)
		if len(a) > len(b) {
			a, b, x = b, a, y
		}
		if len(a) == 1 {
			return (&template{literals: b}).matcher("").MatchString(x)
		}
		endA, endB := a[len(a)-1], b[len(b)-1]
		return (strings.HasPrefix(a[0], b[0]) || strings.HasPrefix(b[0], a[0])) &&
			(strings.HasSuffix(endA, endB) || strings.HasSuffix(endB, endA))
	})
}
