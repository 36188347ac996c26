package conformance

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// The notation gives different replies different texts, so replies are compared
// as text and the notation is never parsed.

const (
	lineWidth = 96   // replies wrap here, between elements
	longRun   = 24   // a byte repeated this often is shown with a count
	longReply = 2000 // a longer text is shown as its start and a hash
)

var (
	bareWord = regexp.MustCompile(`^[\w.+-]+$`)
	bareLine = regexp.MustCompile(`^\w[ -~]*[!-~]$`)
)

// placeholder returns a value that no server can send, shown as <text>.
func placeholder(text string) resp.Value { return resp.Value{Kind: '<', Text: []byte(text)} }

func list(elems ...resp.Value) resp.Value { return resp.Value{Kind: '*', Elems: elems} }

// formatReply returns v in the notation of transcripts. Lines after the first are
// indented.
func formatReply(v resp.Value) string {
	if (v.Kind == '+' || v.Kind == '-') && bareLine.Match(v.Text) && !isDigit(v.Text[0]) {
		return string(v.Kind) + string(v.Text)
	}
	words := appendWords(nil, v)
	if text := strings.Join(words, " "); len(text) > longReply {
		sum := sha256.Sum256([]byte(text))
		return fmt.Sprintf("%.60s ... sha256:%x", text, sum[:12])
	}
	var text strings.Builder
	column := 0
	for i, word := range words {
		switch {
		case i == 0:
		case column+len(word) >= lineWidth:
			text.WriteString("\n  ")
			column = 2
		default:
			text.WriteByte(' ')
			column++
		}
		text.WriteString(word)
		column += len(word)
	}
	return text.String()
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

var brackets = map[byte][2]string{'*': {"[", "]"}, '~': {"~[", "]"}, '>': {">[", "]"}, '%': {"{", "}"}}

func isAggregate(v resp.Value) bool {
	_, ok := brackets[v.Kind]
	return ok && !v.Null
}

func appendWords(words []string, v resp.Value) []string {
	if !isAggregate(v) {
		return append(words, formatScalar(v))
	}
	first := len(words)
	for i, elem := range v.Elems {
		words = appendWords(words, elem)
		if v.Kind == '%' && i%2 == 0 {
			words[len(words)-1] += ":"
		}
	}
	if len(v.Elems) == 0 {
		words = append(words, "")
	}
	words[first] = brackets[v.Kind][0] + words[first]
	words[len(words)-1] += brackets[v.Kind][1]
	return words
}

func formatScalar(v resp.Value) string {
	switch {
	case v.Kind == '_':
		return "null"
	case v.Null:
		return string(v.Kind) + "-1"
	case v.Kind == ':':
		return string(v.Text)
	case v.Kind == '$':
		return quote(v.Text)
	case v.Kind == '<':
		return "<" + string(v.Text) + ">"
	case bareWord.Match(v.Text) && (v.Kind != '-' || !isDigit(v.Text[0])): // not to be taken for an integer
		return string(v.Kind) + string(v.Text)
	}
	return string(v.Kind) + quote(v.Text)
}

// quote quotes text, with long runs shortened as in "ab"+"c"*100.
func quote(text []byte) string {
	var parts []string
	start := 0
	for i, end := 0, 0; i < len(text); i = end {
		for end < len(text) && text[end] == text[i] {
			end++
		}
		if end-i >= longRun {
			if start < i {
				parts = append(parts, string(resp.AppendQuoted(nil, text[start:i])))
			}
			parts, start = append(parts, fmt.Sprintf("%s*%d", resp.AppendQuoted(nil, text[i:i+1]), end-i)), end
		}
	}
	if start < len(text) || len(text) == 0 {
		parts = append(parts, string(resp.AppendQuoted(nil, text[start:])))
	}
	return strings.Join(parts, "+")
}

var bareArgument = regexp.MustCompile(`^[!#-&(-~]{1,60}$`)

func formatCommand(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if !bareArgument.MatchString(arg) {
			words[i] = quote([]byte(arg))
		}
	}
	return strings.Join(words, " ")
}

// downgrade returns the usual RESP2 form of a RESP3 reply.
func downgrade(v resp.Value) resp.Value {
	switch v.Kind {
	case '%', '~', '>':
		v.Kind = '*'
	case '_', ',', '(':
		v.Kind = '$'
	case '=':
		v.Kind, v.Text = '$', v.Text[min(len("txt:"), len(v.Text)):]
	}
	return mapElems(v, downgrade)
}
