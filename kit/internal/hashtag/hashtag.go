// Package hashtag extracts the hash tag that determines a key's cluster slot.
package hashtag

import "strings"

// Of returns the part of a key that decides its cluster slot. It reports false
// if no other key can use that as its tag, as when a key has a stray brace.
func Of(key string) (string, bool) {
	if _, rest, open := strings.Cut(key, "{"); open {
		tag, _, closed := strings.Cut(rest, "}")
		return tag, closed && tag != ""
	}
	return key, key != "" && !strings.Contains(key, "}")
}
