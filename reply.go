package redstart

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// Error is an error reply, such as "WRONGTYPE Operation against a key ...".
type Error string

func (e Error) Error() string { return string(e) }

// Code returns the error's first word, such as "WRONGTYPE".
func (e Error) Code() string {
	code, _, _ := strings.Cut(string(e), " ")
	return code
}

// Reply is a command's reply, in the shape that RESP3 gives it. It is immutable
// and stays valid. The zero Reply is null.
type Reply struct{ raw string }

// IsNull reports whether the reply is null, as that of GET on a missing key is.
func (r Reply) IsNull() bool { return r.raw == "" || r.raw[0] == '_' }

// Err returns the Error that an element of a reply to EXEC may be, or nil.
func (r Reply) Err() error {
	if r.raw == "" || r.raw[0] != '-' {
		return nil
	}
	return Error(r.String())
}

// String returns the text of a string, status or number. A null gives "", and an
// array, set or map gives its elements in brackets, for display.
func (r Reply) String() string {
	if r.IsNull() {
		return ""
	}
	body := r.raw[strings.IndexByte(r.raw, '\n')+1:]
	switch r.raw[0] {
	case '$':
		return body[:len(body)-2]
	case '=':
		return body[len("txt:") : len(body)-2]
	case '*', '~', '%':
		return fmt.Sprint(r.Strings())
	}
	return r.raw[1 : len(r.raw)-2]
}

// Int returns an integer reply, or a string that represents one.
func (r Reply) Int() (int64, error) { return strconv.ParseInt(r.String(), 10, 64) }

// Float returns a number, or a string that represents one.
func (r Reply) Float() (float64, error) { return strconv.ParseFloat(r.String(), 64) }

// Array returns the elements of an array or set, or the keys and values of a map
// in turn. Any other reply has none.
func (r Reply) Array() []Reply {
	header, rest, _ := resp.Next([]byte(r.raw))
	elements := make([]Reply, header.Children())
	for i := range elements {
		start := len(r.raw) - len(rest)
		for missing := 1; missing > 0; missing-- {
			var v resp.Value
			v, rest, _ = resp.Next(rest)
			missing += v.Children()
		}
		elements[i].raw = r.raw[start : len(r.raw)-len(rest)]
	}
	return elements
}

// Strings returns the String of each element of Array.
func (r Reply) Strings() []string {
	elements := r.Array()
	texts := make([]string, len(elements))
	for i, element := range elements {
		texts[i] = element.String()
	}
	return texts
}

// Map returns the pairs of a map, such as the reply to HGETALL, by the String of
// their keys.
func (r Reply) Map() map[string]Reply {
	elements := r.Array()
	pairs := make(map[string]Reply, len(elements)/2)
	for i := 1; i < len(elements); i += 2 {
		pairs[elements[i-1].String()] = elements[i]
	}
	return pairs
}
