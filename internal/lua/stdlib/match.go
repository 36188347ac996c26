package stdlib

import (
	"strings"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/pattern"
)

// patternHost lets a matcher poll and raise errors.
type patternHost struct{ *lua.State }

func (h patternHost) Fail(message string) { h.Errorf("%s", message) }

// matcher is a pattern.Matcher that remembers its latest match.
type matcher struct {
	pattern.Matcher
	subject    string
	anchored   bool
	start, end int
}

func (m *matcher) prepare(s *lua.State, subject, text string) {
	m.subject = subject
	text, m.anchored = strings.CutPrefix(text, "^")
	m.Reset(patternHost{s}, subject, text)
}

// search looks for a match at or after a position.
func (m *matcher) search(from int) bool {
	if m.anchored {
		m.start, m.end = from, m.At(from)
	} else {
		m.start, m.end = m.Find(from)
	}
	return m.end != pattern.Failed
}

// capture returns capture i, or the whole match if the pattern has none.
func (m *matcher) capture(s *lua.State, i int) lua.Value {
	if i == 0 && m.Captures() == 0 {
		return s.NewString(m.subject[m.start:m.end])
	}
	text, position := m.Capture(i)
	if position != 0 {
		return lua.Int(position)
	}
	return s.NewString(text)
}

// push pushes the first n captures and returns n.
func (m *matcher) push(s *lua.State, n int) int {
	for i := range n {
		s.Push(m.capture(s, i))
	}
	return n
}

func (m *matcher) results(s *lua.State) lua.Value {
	if m.Captures() <= 1 {
		return m.capture(s, 0)
	}
	return s.Pushed(m.push(s, m.Captures()))
}

func searchArgs(s *lua.State, args lua.Args) (subject, text string, from int) {
	subject, text = s.CheckString(args, 1), s.CheckString(args, 2)
	return subject, text, min(max(absolute(s.OptInt(args, 3, 1), len(subject))-1, 0), len(subject))
}

func find(s *lua.State, args lua.Args) lua.Value {
	subject, text, from := searchArgs(s, args)
	if args.At(4).Truthy() || pattern.IsPlain(text) {
		i := strings.Index(subject[from:], text)
		if i < 0 {
			s.Work((len(subject) - from + len(text)) >> 4)
			return lua.Nil()
		}
		s.Work((i + len(text)) >> 4)
		return s.Return(lua.Int(from+i+1), lua.Int(from+i+len(text)))
	}
	var m matcher
	m.prepare(s, subject, text)
	if !m.search(from) {
		return lua.Nil()
	}
	s.Return(lua.Int(m.start+1), lua.Int(m.end))
	return s.Pushed(2 + m.push(s, m.Captures()))
}

func match(s *lua.State, args lua.Args) lua.Value {
	subject, text, from := searchArgs(s, args)
	var m matcher
	m.prepare(s, subject, text)
	if !m.search(from) {
		return lua.Nil()
	}
	return m.results(s)
}

func gmatch(s *lua.State, args lua.Args) lua.Value {
	subject, text, from := s.CheckString(args, 1), s.CheckString(args, 2), 0
	captured, items := s.NewList(2)
	items[0], items[1] = args[0], args[1]
	return s.NewFunction(func(s *lua.State, _ lua.Args) lua.Value {
		m := matcher{subject: subject} // '^' is an ordinary byte here
		m.Reset(patternHost{s}, subject, text)
		if !m.search(from) {
			return lua.None()
		}
		from = max(m.end, m.start+1)
		return m.results(s)
	}, captured.Value())
}

func gsub(s *lua.State, args lua.Args) lua.Value {
	subject, text := s.CheckString(args, 1), s.CheckString(args, 2)
	replacement, limit := s.ToText(args.At(3)), s.OptInt32(args, 4, len(subject)+1)
	if t := replacement.Type(); t != lua.TypeString && t != lua.TypeTable && t != lua.TypeFunction {
		s.ArgError(3, "string/function/table expected")
	}
	var m matcher
	m.prepare(s, subject, text)
	if m.anchored {
		limit = min(limit, 1)
	}
	b, copied, count := s.Buffer(), 0, 0
	for from := 0; count < limit && m.search(from); from = max(m.end, m.start+1) {
		b = s.Append(b, subject[copied:m.start])
		if replacement.IsString() {
			b = m.expand(s, b, replacement.Str())
		} else {
			b = s.Append(b, m.lookUp(s, replacement))
		}
		copied = m.end
		count++
	}
	return s.Return(s.Finish(s.Append(b, subject[copied:])), lua.Int(count))
}

// expand appends a replacement string, in which %0 to %9 stand for captures.
func (m *matcher) expand(s *lua.State, b []byte, template string) []byte {
	s.Work(1 + len(template))
	for {
		literal, rest, found := strings.Cut(template, "%")
		b = s.Append(b, literal)
		switch {
		case !found:
			return b
		case rest == "":
			return s.Append(b, "\x00") // C reads the string's terminator
		case rest[0] == '0':
			b = s.Append(b, m.subject[m.start:m.end])
		case rest[0]-'1' < 9:
			b = s.Append(b, s.ToText(m.capture(s, int(rest[0]-'1'))).Str())
		default:
			b = s.Append(b, rest[:1])
		}
		template = rest[1:]
	}
}

// lookUp returns the replacement that a table or function gives.
func (m *matcher) lookUp(s *lua.State, source lua.Value) string {
	var v lua.Value
	if source.Table() != nil {
		v = s.Index(source, m.capture(s, 0))
	} else {
		s.Push(source)
		v = s.CallPushed(m.push(s, max(m.Captures(), 1)))
	}
	if !v.Truthy() {
		return m.subject[m.start:m.end]
	}
	if !v.IsText() {
		s.Errorf("invalid replacement value (a %s)", v.Type())
	}
	return s.ToText(v).Str()
}
