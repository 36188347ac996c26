package resp

import (
	"encoding/hex"
	"strings"
)

// The letters that may follow a backslash in double quotes, and their bytes.
const (
	escapeLetters = "nrtba"
	escapedBytes  = "\n\r\t\b\a"
)

// SplitArgs splits a line into words as Redis does for inline requests and
// configuration files. Double quotes allow \n, \r, \t, \b, \a and \xHH; single
// quotes allow \'. It reports false if a quote is left open, or if a closing
// quote is followed by anything but a space. The words are copies.
func SplitArgs(line []byte) ([][]byte, bool) {
	var words [][]byte
	text := make([]byte, 0, len(line))
	for {
		for len(line) > 0 && isSpace(line[0]) {
			line = line[1:]
		}
		if len(line) == 0 {
			return words, true
		}
		start := len(text)
		for len(line) > 0 && strings.IndexByte(" \n\r\t\"'", line[0]) < 0 {
			text, line = append(text, line[0]), line[1:]
		}
		if len(line) > 0 && !isSpace(line[0]) {
			var closed bool
			text, line, closed = unquote(text, line[1:], line[0])
			if !closed || len(line) > 0 && !isSpace(line[0]) {
				return nil, false
			}
		}
		words = append(words, text[start:len(text):len(text)])
	}
}

func isSpace(b byte) bool { return b == ' ' || b >= '\t' && b <= '\r' }

// unquote appends to text what precedes the closing quote.
func unquote(text, line []byte, quote byte) (_, rest []byte, closed bool) {
	for len(line) > 0 {
		b, used := line[0], 1
		switch {
		case b == quote:
			return text, line[1:], true
		case b != '\\' || len(line) < 2:
		case quote == '"':
			b, used = unescape(line)
		case line[1] == '\'':
			b, used = '\'', 2
		}
		text, line = append(text, b), line[used:]
	}
	return text, nil, false
}

func unescape(s []byte) (b byte, used int) {
	if len(s) >= 4 && s[1] == 'x' {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], s[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte(escapeLetters, s[1]); i >= 0 {
		return escapedBytes[i], 2
	}
	return s[1], 2
}

// AppendQuoted appends s in double quotes, as printable ASCII that SplitArgs
// reads back.
func AppendQuoted[T string | []byte](buf []byte, s T) []byte {
	buf = append(buf, '"')
	for i := range len(s) {
		b := s[i]
		switch j := strings.IndexByte(escapedBytes, b); {
		case b == '"' || b == '\\':
			buf = append(buf, '\\', b)
		case j >= 0:
			buf = append(buf, '\\', escapeLetters[j])
		case b < ' ' || b > '~':
			buf = hex.AppendEncode(append(buf, '\\', 'x'), []byte{b})
		default:
			buf = append(buf, b)
		}
	}
	return append(buf, '"')
}

// Is reports whether arg is the lower-case word, in any ASCII letter case.
func Is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, b := range arg {
		if b-'A' < 26 {
			b += 'a' - 'A'
		}
		if b != word[i] {
			return false
		}
	}
	return true
}
