package acl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"

	"github.com/redstart-db/redstart/internal/config"
)

// keywords are the rules that are one fixed word, in Redis or Valkey.
var keywords = strings.Fields(`on off nopass resetpass sanitize-payload skip-sanitize-payload clearselectors reset
	allkeys resetkeys allchannels resetchannels allcommands nocommands alldbs resetdbs resetroles`)

// redactedMessage describes the error for a log. It quotes the rule unless that
// may be a password, or the rest of one after a space.
func (e *RuleError) redactedMessage() string {
	if e.Reason == nil {
		return fmt.Sprintf("rule %d opens a selector that is never closed", e.Index+1)
	}
	words := splitWords(strings.ToLower(strings.Trim(e.Rule, "()")))
	if slices.ContainsFunc(words, mayBePassword) {
		return fmt.Sprintf("rule %d, which is not shown because it may hold a password: %v", e.Index+1, e.Reason)
	}
	reason := e.Reason
	if slices.ContainsFunc(words, restrictsDatabases) {
		reason = ruleError("a user cannot be restricted to some databases; use key patterns, or one server for each database")
	} else if slices.ContainsFunc(words, assignsRole) {
		reason = config.ErrRoles
	}
	return fmt.Sprintf("rule %d, %q: %v", e.Index+1, e.Rule, reason)
}

func restrictsDatabases(word string) bool {
	return word == "resetdbs" || strings.HasPrefix(word, "db=")
}

func assignsRole(word string) bool { return strings.HasPrefix(word, "role=") }

// mayBePassword reports whether word is neither a rule about commands, keys,
// channels, databases or roles, nor within one edit of a keyword.
func mayBePassword(word string) bool {
	if strings.ContainsAny(word[:1], "+-~%&") || restrictsDatabases(word) || assignsRole(word) {
		return false
	}
	return strings.ContainsAny(word[:1], "><#!") || !slices.ContainsFunc(keywords, func(keyword string) bool {
		return levenshtein.Distance(word, keyword, nil) <= 1
	})
}
