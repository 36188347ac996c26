package conformance

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// A View hides the part of a reply that may legitimately differ between two runs. It returns a
// new value and does not modify its argument.
type View func(resp.Value) resp.Value

func apply(views []View, v resp.Value) resp.Value {
	for _, view := range views {
		v = view(v)
	}
	return v
}

func mapElems(v resp.Value, view View) resp.Value {
	v.Elems = slices.Clone(v.Elems)
	for i, elem := range v.Elems {
		v.Elems[i] = view(elem)
	}
	return v
}

// everyScalar returns the view that applies view to scalars at any depth.
func everyScalar(view View) View {
	var deep View
	deep = func(v resp.Value) resp.Value {
		if isAggregate(v) {
			return mapElems(v, deep)
		}
		return view(v)
	}
	return deep
}

// Unordered sorts an aggregate, or the batch in a SCAN reply.
func Unordered(v resp.Value) resp.Value { return sortElems(v, 1) }

// UnorderedPairs is Unordered for replies that RESP2 flattens into field,
// value, field, value.
func UnorderedPairs(v resp.Value) resp.Value { return sortElems(v, 2) }

func sortElems(v resp.Value, width int) resp.Value {
	switch {
	case v.Kind == '%':
		width = 2
	case len(v.Elems) == 0:
		return v
	case isAggregate(v.Elems[0]):
		width = 1
	case len(v.Elems) == 2 && isAggregate(v.Elems[1]): // a cursor and its batch
		v.Elems = []resp.Value{v.Elems[0], sortElems(v.Elems[1], width)}
		return v
	}
	v.Elems = slices.Concat(slices.SortedFunc(slices.Chunk(v.Elems, width), compareAll)...)
	return v
}

func compareAll(a, b []resp.Value) int {
	return slices.CompareFunc(a, b, func(a, b resp.Value) int {
		if order := slices.Compare(a.Text, b.Text); order != 0 {
			return order
		}
		return compareAll(a.Elems, b.Elems)
	})
}

var typeNames = map[byte]string{
	'+': "status", ':': "integer", '$': "string", ',': "double", '#': "boolean", '(': "big number",
	'=': "verbatim", '*': "array", '%': "map", '~': "set", '>': "push",
}

// Type keeps only the type of a reply, unless it is an error or null.
func Type(v resp.Value) resp.Value {
	if name, ok := typeNames[v.Kind]; ok && !v.Null {
		return placeholder(name)
	}
	return v
}

// Shape keeps a reply's structure and the types of its scalars.
func Shape(v resp.Value) resp.Value { return everyScalar(Type)(v) }

// Between hides every integer from lo to hi.
func Between(lo, hi int64) View {
	return everyScalar(func(v resp.Value) resp.Value {
		if v.Kind == ':' && v.Int >= lo && v.Int <= hi {
			return placeholder(fmt.Sprintf("%d..%d", lo, hi))
		}
		return v
	})
}

// Mask keeps only the type of each value that follows one of the field names,
// at any depth. A name that is a number stands for that position, from 0, in
// each innermost array.
func Mask(names ...string) View {
	var mask View
	mask = func(v resp.Value) resp.Value {
		innermost := !slices.ContainsFunc(v.Elems, isAggregate)
		v = mapElems(v, mask)
		for i, elem := range v.Elems {
			if innermost && slices.Contains(names, strconv.Itoa(i)) ||
				i%2 == 1 && slices.Contains(names, string(v.Elems[i-1].Text)) && !isDigit(v.Elems[i-1].Text[0]) {
				v.Elems[i] = Type(elem)
			}
		}
		return v
	}
	return mask
}

// Hide replaces what pattern matches, in every text of a reply, with "...".
func Hide(pattern *regexp.Regexp) View {
	return everyScalar(func(v resp.Value) resp.Value {
		v.Text = pattern.ReplaceAllLiteral(v.Text, []byte("..."))
		return v
	})
}

// parseView returns the view that a transcript writes as @name(argument).
func parseView(name, argument string) (View, error) {
	switch name {
	case "unordered":
		return Unordered, nil
	case "unordered-pairs":
		return UnorderedPairs, nil
	case "type":
		return Type, nil
	case "shape":
		return Shape, nil
	case "between":
		lo, hi, err := parseRange(argument)
		return Between(lo, hi), err
	case "mask":
		return Mask(strings.FieldsFunc(argument, func(r rune) bool { return r == ',' })...), nil
	case "hide":
		pattern, err := regexp.Compile(argument)
		return Hide(pattern), err
	}
	return nil, fmt.Errorf("unknown modifier @%s", name)
}

func parseRange(text string) (lo, hi int64, err error) {
	if _, err := fmt.Sscanf(text, "%d,%d", &lo, &hi); err != nil {
		return 0, 0, fmt.Errorf("%q is not a range such as 1,10: %w", text, err)
	}
	return lo, hi, nil
}
