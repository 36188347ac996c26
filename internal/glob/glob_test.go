package glob

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		expected      bool
	}{
		{"h?llo", "hello", true}, {"h*llo", "hllo", true}, {"h*llo", "hellox", false},
		{"h[ae]llo", "hallo", true}, {"h[^e]llo", "hello", false}, {"[z-a]", "m", true},
		{`\*`, "*", true}, {`\*`, "a", false}, {`[\]]`, "]", true}, {"[ab", "b", true},
		{"[]", "a", false}, {`a\`, `a\`, true}, {"a**", "a", true}, {"*", "", false}, {"", "", true},
		{"*a*b", "xaxbxb", true}, {"A", "a", false},
		{strings.Repeat("*?", 1000), strings.Repeat("a", 1000), true},
		{strings.Repeat("*?", 1001), strings.Repeat("a", 1001), false},
		// This takes years if every star backtracks.
		{strings.Repeat("a*", 100) + "b", strings.Repeat("a", 1000), false},
	} {
		if got := Match(c.pattern, c.text); got != c.expected {
			t.Errorf("Match(%q, %q) = %v", c.pattern, c.text, got)
		}
	}
	if !MatchFold("MAX[L-N]*", "maxMemory") {
		t.Error("MatchFold is case-sensitive")
	}
}

// matchRecursively is the obvious, exponential matcher.
func matchRecursively(pattern, text string) bool {
	switch {
	case pattern == "":
		return text == ""
	case pattern[0] == '*':
		return matchRecursively(pattern[1:], text) || text != "" && matchRecursively(pattern, text[1:])
	case text == "":
		return false
	}
	next, ok := matchToken(pattern, 0, text[0], false)
	return ok && matchRecursively(pattern[next:], text[1:])
}

func TestLongSegmentsMatchAsShortOnesDo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	run := func(of string) string { return strings.Repeat(of, longSegment+r.IntN(70)) }
	matches := 0
	for range 400 {
		token := []string{"a", "?", "[a*]", `\a`}[r.IntN(4)]
		pattern := "*" + run(token) + []string{"", "b", "b*", "*b", "b*ab", "[bc]*a"}[r.IntN(6)]
		text := run("a") + []string{"", "b", "c"}[r.IntN(3)] + run("a") + []string{"", "b", "bab", "ca"}[r.IntN(4)]
		expected := matchRecursively(pattern, text)
		if Match(pattern, text) != expected {
			t.Fatalf("Match(%q, %q) = %v", pattern, text, !expected)
		} else if expected {
			matches++
		}
	}
	if matches < 50 {
		t.Errorf("only %d matched", matches)
	}
}

func FuzzMatch(f *testing.F) {
	f.Add("*[a-c]?\\*", "xxbz*")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		pattern, text = pattern[:min(len(pattern), 12)], text[:min(len(text), 10)]+"a"
		if got := Match(pattern, text); got != matchRecursively(pattern, text) {
			t.Fatalf("Match(%q, %q) = %v", pattern, text, got)
		}
	})
}
