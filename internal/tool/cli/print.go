package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// textReportCommands are the commands whose reply is human-readable text, which RESP2 cannot mark as verbatim.
var textReportCommands = strings.Fields(`info lolwut client|list client|info cluster|info cluster|nodes
	latency|doctor latency|graph memory|doctor memory|malloc-stats`)

var emptyNames = map[byte]string{'*': "(empty array)", '%': "(empty hash)", '~': "(empty set)", '>': "(empty push)"}

// outputFormat is how replies are printed.
type outputFormat uint8

const (
	formatDefault outputFormat = iota // formatTyped on a terminal, otherwise formatRaw
	formatRaw
	formatTyped
	formatCSV
	formatJSON
	formatQuotedJSON
)

func (c *client) print(command string, reply resp.Value) error {
	switch {
	case c.format != formatTyped && reply.IsError(): // so that a script cannot take it for a value
		fmt.Fprintln(c.stderr, sanitize(string(reply.Text)))
	case c.format == formatRaw:
		c.printRaw(reply)
		fmt.Fprint(c.out, c.replyDelimiter)
	case c.format == formatCSV:
		fmt.Fprintf(c.out, "%s\n", appendCSV(nil, reply))
	case c.format == formatJSON || c.format == formatQuotedJSON:
		fmt.Fprintf(c.out, "%s\n", appendJSON(nil, reply, c.format == formatQuotedJSON))
	case reply.Kind == '=' || reply.Kind == '$' && !reply.Null && slices.Contains(textReportCommands, command):
		for line := range strings.Lines(string(scalarText(reply))) {
			fmt.Fprintln(c.out, sanitize(strings.TrimRight(line, "\r\n")))
		}
	default:
		c.printTyped(reply, "")
	}
	return c.out.Flush()
}

// scalarText returns a scalar's text, without the format of a verbatim string.
func scalarText(v resp.Value) []byte {
	if v.Kind == '=' {
		return v.Text[min(len("txt:"), len(v.Text)):]
	}
	return v.Text
}

// printRaw prints the scalars of v, with the delimiter of -d between them.
func (c *client) printRaw(v resp.Value) {
	if len(v.Elems) == 0 {
		fmt.Fprintf(c.out, "%s", scalarText(v))
	}
	for i, elem := range v.Elems {
		if i > 0 {
			fmt.Fprint(c.out, c.elementDelimiter)
		}
		c.printRaw(elem)
	}
}

// printTyped prints as redis-cli does. The first line is already indented.
func (c *client) printTyped(v resp.Value, indent string) {
	if len(v.Elems) == 0 {
		fmt.Fprintln(c.out, formatScalar(v))
		return
	}
	mark, step := ")", 1
	switch v.Kind {
	case '%':
		mark, step = "#", 2
	case '~':
		mark = "~"
	}
	width := len(strconv.Itoa(len(v.Elems) / step))
	for i := 0; i < len(v.Elems); i += step {
		if i > 0 {
			fmt.Fprint(c.out, indent)
		}
		label := fmt.Sprintf("%*d%s ", width, i/step+1, mark)
		fmt.Fprint(c.out, label)
		inner, value := indent+strings.Repeat(" ", len(label)), v.Elems[i+step-1]
		switch key := v.Elems[i]; {
		case step == 1:
		case len(key.Elems) > 0:
			c.printTyped(key, inner)
			fmt.Fprint(c.out, inner, "=>\n", inner)
		case len(value.Elems) > 0:
			fmt.Fprint(c.out, formatScalar(key), " =>\n", inner)
		default:
			fmt.Fprint(c.out, formatScalar(key), " => ")
		}
		c.printTyped(value, inner)
	}
}

func formatScalar(v resp.Value) string {
	switch {
	case v.Null:
		return "(nil)"
	case v.Kind == '$' || v.Kind == '=':
		return string(resp.AppendQuoted(nil, scalarText(v)))
	case v.IsError():
		return "(error) " + sanitize(string(v.Text))
	case v.Kind == ':':
		return "(integer) " + string(v.Text)
	case v.Kind == ',':
		return "(double) " + sanitize(string(v.Text))
	case v.Kind == '(':
		return "(big number) " + sanitize(string(v.Text))
	case v.Kind == '#':
		return fmt.Sprintf("(%t)", string(v.Text) == "t")
	case v.Kind == '+':
		return sanitize(string(v.Text))
	}
	return emptyNames[v.Kind]
}

// sanitize replaces control characters, which a terminal would interpret.
func sanitize(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
