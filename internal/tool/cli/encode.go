package cli

import (
	"encoding/json/jsontext"
	"strconv"

	"github.com/redstart-db/redstart/internal/network/resp"
)

func isAggregate(v resp.Value) bool { return emptyNames[v.Kind] != "" }

// appendCSV appends the scalars of v in the syntax of redis-cli --csv.
func appendCSV(out []byte, v resp.Value) []byte {
	switch {
	case v.Null:
		return append(out, "NULL"...)
	case isAggregate(v):
		for i, elem := range v.Elems {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendCSV(out, elem)
		}
		return out
	case v.IsError():
		return resp.AppendQuoted(append(out, "ERROR,"...), v.Text)
	case v.Kind == '#':
		return strconv.AppendBool(out, string(v.Text) == "t")
	case v.Kind == ':' || v.Kind == ',' || v.Kind == '(':
		return append(out, sanitize(string(v.Text))...)
	}
	return resp.AppendQuoted(out, scalarText(v))
}

// appendJSON appends v as valid JSON: an infinite number is a string, and a nested
// error is an object. With isQuoted, and for a string that is not UTF-8, a string's
// content has the escapes of the prompt, such as \xff.
func appendJSON(out []byte, v resp.Value, isQuoted bool) []byte {
	switch {
	case v.Null:
		return append(out, "null"...)
	case v.Kind == '%':
		out = append(out, '{')
		for i := 0; i+1 < len(v.Elems); i += 2 {
			if i > 0 {
				out = append(out, ',')
			}
			key := appendJSON(nil, v.Elems[i], isQuoted)
			if key[0] != '"' {
				key = appendJSONString(nil, key, false)
			}
			out = appendJSON(append(append(out, key...), ':'), v.Elems[i+1], isQuoted)
		}
		return append(out, '}')
	case isAggregate(v):
		out = append(out, '[')
		for i, elem := range v.Elems {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, elem, isQuoted)
		}
		return append(out, ']')
	case v.IsError():
		return append(appendJSONString(append(out, `{"error":`...), v.Text, isQuoted), '}')
	case v.Kind == '#':
		return strconv.AppendBool(out, string(v.Text) == "t")
	case (v.Kind == ':' || v.Kind == ',' || v.Kind == '(') && jsontext.Value(v.Text).IsValid():
		return append(out, v.Text...)
	}
	return appendJSONString(out, scalarText(v), isQuoted)
}

func appendJSONString(out, text []byte, isQuoted bool) []byte {
	if !isQuoted {
		if encoded, err := jsontext.AppendQuote(out, text); err == nil {
			return encoded
		}
	}
	escaped := resp.AppendQuoted(nil, text)
	out, _ = jsontext.AppendQuote(out, escaped[1:len(escaped)-1]) // ASCII is valid UTF-8
	return out
}
