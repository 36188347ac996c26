// Package pattern matches Lua 5.1 patterns.
//
// Matching backtracks, so its time can be exponential. A Matcher therefore
// reports its progress to a host, which may panic to stop it, and bounds its own
// recursion. As in Lua, an error in a pattern is reported only when matching reaches it.
package pattern

import "strings"

const (
	maxCaptures = 32
	maxDepth    = 100_000
	reportEvery = 1024

	// Failed is the position of a match that was not found.
	Failed = -1

	unfinished = -1 // as the length of a capture
	position   = -2
)

// Host is what a Matcher runs on behalf of.
type Host interface {
	// Work is called every reportEvery steps.
	Work(steps int)
	// Fail is called for an error in the pattern. It must not return.
	Fail(message string)
}

// Matcher matches one pattern against one subject.
type Matcher struct {
	host             Host
	subject, pattern string
	steps, depth     int
	level            int
	captures         [maxCaptures]struct{ start, length int32 }
}

// Reset sets what m matches. As in C, a zero byte ends the pattern. The subject
// must be shorter than 2 GiB.
func (m *Matcher) Reset(host Host, subject, pattern string) {
	if i := strings.IndexByte(pattern, 0); i >= 0 {
		pattern = pattern[:i]
	}
	m.host, m.subject, m.pattern = host, subject, pattern
	host.Work(len(pattern) >> 6)
}

// IsPlain reports whether a pattern matches only itself.
func IsPlain(pattern string) bool {
	for i := range len(pattern) {
		if pattern[i] == 0 {
			break
		}
		if classes[pattern[i]]&special != 0 {
			return false
		}
	}
	return true
}

// At matches at one position and returns the end of the match, or Failed.
func (m *Matcher) At(start int) int {
	m.level, m.depth = 0, 0
	return m.match(start, 0)
}

// Find returns the first match at or after a position, or Failed twice.
func (m *Matcher) Find(from int) (start, end int) {
	for start = from; start <= len(m.subject); start++ {
		end = m.At(start)
		if end != Failed {
			return start, end
		}
	}
	return Failed, Failed
}

// Captures returns how many captures the latest match made.
func (m *Matcher) Captures() int { return m.level }

// Capture returns capture i, from 0, of the latest match: its text, or for a
// position capture the position, from 1.
func (m *Matcher) Capture(i int) (text string, at int) {
	if i >= m.level {
		m.host.Fail("invalid capture index")
	}
	c := m.captures[i]
	switch c.length {
	case unfinished:
		m.host.Fail("unfinished capture")
	case position:
		return "", int(c.start) + 1
	}
	return m.subject[c.start : c.start+c.length], 0
}

func (m *Matcher) step(n int) {
	m.steps += n
	if m.steps >= reportEvery {
		m.host.Work(m.steps)
		m.steps = 0
	}
}

// at returns a byte of the pattern, or zero past its end.
func (m *Matcher) at(p int) byte {
	if p < len(m.pattern) {
		return m.pattern[p]
	}
	return 0
}

// match matches the pattern from p against the subject from s.
func (m *Matcher) match(s, p int) int {
	m.depth++
	if m.depth > maxDepth {
		m.host.Fail("pattern too complex")
	}
	for s != Failed && p < len(m.pattern) {
		m.step(2)
		switch c, next := m.pattern[p], m.at(p+1); {
		case c == '(':
			s, p = m.openCapture(s, p+1), len(m.pattern)
		case c == ')':
			s, p = m.closeCapture(s, p+1), len(m.pattern)
		case c == '$' && next == 0:
			p++
			if s != len(m.subject) {
				s = Failed
			}
		case c == '%' && next == 'b':
			s, p = m.matchBalanced(s, p+2), p+4
		case c == '%' && next == 'f':
			s, p = m.matchFrontier(s, p+2)
		case c == '%' && next-'0' < 10:
			s, p = m.matchBackreference(s, int(next)-'1'), p+2
		default:
			s, p = m.matchItem(s, p)
		}
	}
	m.depth--
	return s
}

// matchItem matches a single-byte class and its quantifier, and returns where to continue.
func (m *Matcher) matchItem(s, p int) (nextS, nextP int) {
	end := m.classEnd(p)
	class := m.pattern[p:end]
	switch m.at(end) {
	case '?':
		if m.accepts(class, s) {
			if e := m.match(s+1, end+1); e != Failed {
				return e, len(m.pattern)
			}
		}
		return s, end + 1
	case '*':
		return m.matchGreedy(s, 0, class, end+1), len(m.pattern)
	case '+':
		return m.matchGreedy(s, 1, class, end+1), len(m.pattern)
	case '-':
		return m.matchLazy(s, class, end+1), len(m.pattern)
	}
	if m.accepts(class, s) {
		return s + 1, end
	}
	return Failed, end
}

func (m *Matcher) matchGreedy(s, minimum int, class string, rest int) int {
	end := s
	switch subject := m.subject; class[0] {
	case '.':
		end = len(subject)
	case '%':
		for end < len(subject) && inClass(subject[end], class[1]) {
			end++
		}
		m.step(end - s)
	default:
		for m.accepts(class, end) {
			end++
		}
	}
	for ; end >= s+minimum; end-- {
		if e := m.match(end, rest); e != Failed {
			return e
		}
	}
	return Failed
}

func (m *Matcher) matchLazy(s int, class string, rest int) int {
	for ; ; s++ {
		if e := m.match(s, rest); e != Failed || !m.accepts(class, s) {
			return e
		}
	}
}

func (m *Matcher) openCapture(s, p int) int {
	if m.level >= maxCaptures {
		m.host.Fail("too many captures")
	}
	c := &m.captures[m.level]
	c.start, c.length = int32(s), unfinished
	if m.at(p) == ')' {
		c.length = position
		p++
	}
	m.level++
	end := m.match(s, p)
	if end == Failed {
		m.level--
	}
	return end
}

func (m *Matcher) closeCapture(s, p int) int {
	i := m.level - 1
	for i >= 0 && m.captures[i].length != unfinished {
		i--
	}
	if i < 0 {
		m.host.Fail("invalid pattern capture")
	}
	c := &m.captures[i]
	c.length = int32(s) - c.start
	end := m.match(s, p)
	if end == Failed {
		c.length = unfinished
	}
	return end
}

// matchBackreference matches the text of an earlier capture.
func (m *Matcher) matchBackreference(s, i int) int {
	if i < 0 || i >= m.level || m.captures[i].length == unfinished {
		m.host.Fail("invalid capture index")
	}
	text, at := m.Capture(i)
	m.step(len(text) >> 5)
	if at != 0 || !strings.HasPrefix(m.subject[s:], text) {
		return Failed
	}
	return s + len(text)
}

func (m *Matcher) matchBalanced(s, p int) int {
	opening, closing := m.at(p), m.at(p+1)
	if closing == 0 {
		m.host.Fail("unbalanced pattern")
	}
	if s == len(m.subject) || m.subject[s] != opening {
		return Failed
	}
	depth := 1
	for s++; s < len(m.subject); s++ {
		m.step(1)
		switch m.subject[s] {
		case closing:
			depth--
			if depth == 0 {
				return s + 1
			}
		case opening:
			depth++
		}
	}
	return Failed
}

func (m *Matcher) matchFrontier(s, p int) (nextS, nextP int) {
	if m.at(p) != '[' {
		m.host.Fail("missing '[' after '%f' in pattern")
	}
	end := m.classEnd(p)
	var before, after byte
	if s > 0 {
		before = m.subject[s-1]
	}
	if s < len(m.subject) {
		after = m.subject[s]
	}
	if set := m.pattern[p:end]; inSet(before, set) || !inSet(after, set) {
		return Failed, end
	}
	return s, end
}

// classEnd returns the end of the single-byte class that begins at p.
func (m *Matcher) classEnd(p int) int {
	switch m.pattern[p] {
	case '%':
		if m.at(p+1) == 0 {
			m.host.Fail("malformed pattern (ends with '%')")
		}
		return p + 2
	case '[':
		return m.setEnd(p)
	}
	return p + 1
}

func (m *Matcher) setEnd(start int) int {
	p := start + 1
	if m.at(p) == '^' {
		p++
	}
	for {
		switch m.at(p) {
		case 0:
			m.host.Fail("malformed pattern (missing ']')")
		case '%':
			p++
		}
		p++
		if m.at(p) == ']' {
			m.step(p - start)
			return p + 1
		}
	}
}

// accepts reports whether the subject has a byte of a class at s.
func (m *Matcher) accepts(class string, s int) bool {
	if s >= len(m.subject) {
		return false
	}
	m.step(len(class))
	switch c := m.subject[s]; class[0] {
	case '.':
		return true
	case '%':
		return inClass(c, class[1])
	case '[':
		return inSet(c, class)
	default:
		return c == class[0]
	}
}
