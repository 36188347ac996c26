// Package syntax splits Lua 5.1 source into tokens.
//
// A Scanner reports a syntax error by panicking with an *Error, which the parser that
// drives it recovers.
package syntax

import (
	"strings"

	"github.com/redstart-db/redstart/internal/lua/number"
)

// Error is a syntax error.
type Error struct {
	Line    int
	Message string
}

// Scanner reads tokens one at a time.
type Scanner struct {
	Token        // the current token
	Line     int // the line that reading has reached
	LastLine int // the line of the token before the current one

	src      string
	pos      int
	ahead    Token
	hasAhead bool
	spelling string // of the latest name, string or number, for messages
}

// NewScanner returns a scanner placed before the first token of src.
func NewScanner(src string) *Scanner { return &Scanner{src: src, Line: 1, LastLine: 1} }

// Next moves to the next token.
func (s *Scanner) Next() {
	s.LastLine = s.Line
	if s.hasAhead {
		s.Token, s.hasAhead = s.ahead, false
		return
	}
	s.Token = s.scan()
}

// Peek returns the kind of the token after the current one.
func (s *Scanner) Peek() Kind {
	if !s.hasAhead {
		s.ahead, s.hasAhead = s.scan(), true
	}
	return s.ahead.Kind
}

// Fail reports a syntax error at the current token.
func (s *Scanner) Fail(message string) {
	if s.Kind == Name || s.Kind == String || s.Kind == Number {
		s.failNear(message, s.spelling)
	}
	s.failNear(message, s.Kind.String())
}

func (s *Scanner) failNear(message, near string) {
	if near != Kind(0).String() {
		near, _, _ = strings.Cut(near, "\x00")
		message += " near '" + near + "'"
	}
	panic(&Error{Line: s.Line, Message: message})
}

func (s *Scanner) atEnd() bool { return s.pos >= len(s.src) }

// at returns the byte i bytes ahead, or zero past the end.
func (s *Scanner) at(i int) byte {
	if s.pos+i < len(s.src) {
		return s.src[s.pos+i]
	}
	return 0
}

func (s *Scanner) accept(text string) bool {
	found := strings.HasPrefix(s.src[s.pos:], text)
	if found {
		s.pos += len(text)
	}
	return found
}

func isNewline(c byte) bool { return c == '\n' || c == '\r' }
func isDigit(c byte) bool   { return c-'0' < 10 }
func isWord(c byte) bool    { return c == '_' || number.Digit(c) < 36 }

// newline skips one line break, which may be LF, CR or both in either order.
func (s *Scanner) newline() {
	if isNewline(s.at(1)) && s.at(1) != s.at(0) {
		s.pos++
	}
	s.pos++
	s.Line++
}

func (s *Scanner) scan() Token {
	for !s.atEnd() {
		switch c := s.at(0); {
		case isNewline(c):
			s.newline()
		case c == ' ' || c-'\t' < 5:
			s.pos++
		case s.accept("--"):
			s.comment()
		case c == '"' || c == '\'':
			return s.quoted(c)
		case c == '[':
			return s.bracket()
		case isDigit(c) || c == '.' && isDigit(s.at(1)):
			return s.number()
		case isWord(c):
			return s.word()
		default:
			return s.operator()
		}
	}
	return Token{Kind: EOF}
}

func (s *Scanner) operator() Token {
	for _, k := range [...]Kind{Dots, Concat, Eq, Ge, Le, Ne} {
		if s.accept(spellings[k-And]) {
			return Token{Kind: k}
		}
	}
	s.pos++
	return Token{Kind: Kind(s.src[s.pos-1])}
}

func (s *Scanner) word() Token {
	start := s.pos
	for isWord(s.at(0)) {
		s.pos++
	}
	s.spelling = s.src[start:s.pos]
	if k, ok := keywords[s.spelling]; ok {
		return Token{Kind: k}
	}
	return Token{Kind: Name, Text: s.spelling}
}

func (s *Scanner) number() Token {
	start := s.pos
	for isDigit(s.at(0)) || s.at(0) == '.' {
		s.pos++
	}
	if s.at(0)|0x20 == 'e' {
		s.pos++
		_ = s.accept("+") || s.accept("-")
	}
	for isWord(s.at(0)) {
		s.pos++
	}
	s.spelling = s.src[start:s.pos]
	f, ok := number.Parse(s.spelling)
	if !ok {
		s.failNear("malformed number", s.spelling)
	}
	return Token{Kind: Number, Number: f}
}

// level measures the long bracket at the current position: how many '=' follow its
// first byte, and whether the same byte then completes it.
func (s *Scanner) level() (n int, complete bool) {
	for s.at(1+n) == '=' {
		n++
	}
	return n, s.at(1+n) == s.at(0)
}

func (s *Scanner) comment() {
	if s.at(0) == '[' {
		if n, ok := s.level(); ok {
			s.long(n, "comment")
			return
		}
	}
	for !s.atEnd() && !isNewline(s.at(0)) {
		s.pos++
	}
}

func (s *Scanner) bracket() Token {
	start := s.pos
	n, ok := s.level()
	if ok {
		text := s.long(n, "string")
		s.spelling = s.src[start:start+n+2] + text + s.src[s.pos-n-2:s.pos]
		return Token{Kind: String, Text: text}
	}
	if n > 0 {
		s.failNear("invalid long string delimiter", s.src[start:start+n+1])
	}
	s.pos++
	return Token{Kind: '['}
}

func (s *Scanner) long(level int, what string) string {
	s.pos += level + 2
	if isNewline(s.at(0)) {
		s.newline()
	}
	var text []byte
	for !s.atEnd() {
		c := s.at(0)
		if isNewline(c) {
			s.newline()
			text = append(text, '\n')
			continue
		}
		if c == ']' {
			if n, ok := s.level(); ok && n == level {
				s.pos += level + 2
				return string(text)
			}
		}
		text = append(text, c)
		s.pos++
	}
	s.failNear("unfinished long "+what, EOF.String())
	return ""
}

func (s *Scanner) quoted(quote byte) Token {
	text := []byte{quote}
	for s.pos++; s.at(0) != quote; {
		switch c := s.at(0); {
		case s.atEnd():
			s.failNear("unfinished string", EOF.String())
		case isNewline(c):
			s.failNear("unfinished string", string(text))
		case c == '\\':
			s.pos++
			text = s.escape(text)
		default:
			text = append(text, c)
			s.pos++
		}
	}
	s.pos++
	s.spelling = string(append(text, quote))
	return Token{Kind: String, Text: s.spelling[1 : len(s.spelling)-1]}
}

func (s *Scanner) escape(text []byte) []byte {
	c := s.at(0)
	switch {
	case s.atEnd():
		return text
	case isNewline(c):
		s.newline()
		return append(text, '\n')
	case isDigit(c):
		code := 0
		for i := 0; i < 3 && isDigit(s.at(0)); i++ {
			code = code*10 + int(s.at(0)-'0')
			s.pos++
		}
		if code > 255 {
			s.failNear("escape sequence too large", string(text))
		}
		return append(text, byte(code))
	}
	if i := strings.IndexByte("abfnrtv", c); i >= 0 {
		c = "\a\b\f\n\r\t\v"[i]
	}
	s.pos++
	return append(text, c)
}
