// Package glob matches Redis's glob patterns: *, ?, [a-z], [^a] and \ escapes.
// A match takes at most a few hundred steps for each byte of the text, and one
// more for every 64 tokens between two stars.
package glob

// maxStarRuns is Redis's limit: a pattern with more runs of stars, not
// counting one at its end, matches nothing.
const maxStarRuns = 1000

// Match reports whether text matches pattern. As in Redis, the empty text
// matches only the empty pattern; see All.
func Match[P, T string | []byte](pattern P, text T) bool { return match(pattern, text, false) }

// MatchFold is Match in any ASCII letter case.
func MatchFold[P, T string | []byte](pattern P, text T) bool { return match(pattern, text, true) }

// All reports whether pattern is a lone star, which KEYS and the SCAN commands
// treat as matching even an empty name.
func All(pattern []byte) bool { return len(pattern) == 1 && pattern[0] == '*' }

func match[P, T string | []byte](pattern P, text T, fold bool) bool {
	if len(text) == 0 {
		return len(pattern) == 0
	}
	// Every other token takes exactly one byte, so only the last star ever
	// needs to backtrack.
	p, afterStar, starEnd, runs := 0, -1, 0, 0
	for t := 0; t < len(text); {
		if p < len(pattern) {
			if pattern[p] == '*' {
				p++
				if p == len(pattern) {
					return true
				}
				if pattern[p] != '*' {
					runs++
					if runs > maxStarRuns {
						return false
					}
				}
				afterStar, starEnd = p, t
				continue
			}
			if c := pattern[p]; fold || c == '?' || c == '[' || c == '\\' {
				if next, ok := matchToken(pattern, p, text[t], fold); ok {
					p, t = next, t+1
					continue
				}
			} else {
				// Most patterns are plain bytes around a star, so skip to the next occurrence of c.
				for ; p == afterStar && t < len(text)-1 && text[t] != c; t++ {
					starEnd++
				}
				if text[t] == c {
					p, t = p+1, t+1
					continue
				}
			}
		}
		if afterStar < 0 {
			return false
		}
		starEnd++
		if t-starEnd >= longSegment {
			starEnd = findSegment(pattern, afterStar, text, starEnd, fold)
		}
		p, t = afterStar, starEnd
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// matchToken matches b against the token at p, and returns where the next starts.
func matchToken[P string | []byte](pattern P, p int, b byte, fold bool) (next int, ok bool) {
	switch pattern[p] {
	case '?':
		return p + 1, true
	case '[':
		return matchClass(pattern, p+1, b, fold)
	case '\\':
		if p+1 < len(pattern) {
			p++
		}
	}
	return p + 1, foldCase(pattern[p], fold) == foldCase(b, fold)
}

// matchClass matches the bracketed set that starts at p. The pattern's end closes it.
func matchClass[P string | []byte](pattern P, p int, b byte, fold bool) (next int, ok bool) {
	negated := p < len(pattern) && pattern[p] == '^'
	if negated {
		p++
	}
	for ; p < len(pattern) && pattern[p] != ']'; p++ {
		switch {
		case pattern[p] == '\\' && p+1 < len(pattern):
			p++
			ok = ok || pattern[p] == b
		case p+2 < len(pattern) && pattern[p+1] == '-':
			// Redis on x86 orders bytes as signed.
			from, to := int8(pattern[p]), int8(pattern[p+2])
			from, to = int8(foldCase(byte(min(from, to)), fold)), int8(foldCase(byte(max(from, to)), fold))
			c := int8(foldCase(b, fold))
			ok = ok || from <= c && c <= to
			p += 2
		default:
			ok = ok || foldCase(pattern[p], fold) == foldCase(b, fold)
		}
	}
	return min(p+1, len(pattern)), ok != negated
}

func foldCase(b byte, fold bool) byte {
	if fold && b-'A' < 26 {
		return b + 'a' - 'A'
	}
	return b
}
