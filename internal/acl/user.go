package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// User is an account and its permissions. Connections hold the pointer, and a change
// is made in place, so it applies to their next command.
type User struct {
	unrestricted bool

	name         string
	enabled      bool
	noPass       bool
	skipSanitize bool // shown, but without effect: payloads are always checked
	deleted      bool
	passwords    []digest
	selectors    []Selector // the first holds the rules outside parentheses
}

type digest = [sha256.Size]byte

// Name returns the user's name.
func (u *User) Name() string { return u.name }

// Unrestricted reports whether the user may do everything. Callers test it
// first, to avoid building a Request.
func (u *User) Unrestricted() bool { return u.unrestricted }

// Deleted reports whether the user was deleted. It then has no permissions, and its
// connections should be closed.
func (u *User) Deleted() bool { return u.deleted }

// NoPass reports whether the user accepts any password.
func (u *User) NoPass() bool { return u.noPass }

// Enabled reports whether the user may log in.
func (u *User) Enabled() bool { return u.enabled }

// Selectors returns the user's root rules, followed by its selectors.
func (u *User) Selectors() []Selector { return u.selectors }

// Flags returns the user's flags, as rules.
func (u *User) Flags() []string {
	flags := []string{"off"}
	if u.enabled {
		flags[0] = "on"
	}
	if u.noPass {
		flags = append(flags, "nopass")
	}
	if u.skipSanitize {
		return append(flags, "skip-sanitize-payload")
	}
	return append(flags, "sanitize-payload")
}

// PasswordHashes returns the SHA-256 of each password, in hexadecimal.
func (u *User) PasswordHashes() []string {
	var hashes []string
	for _, d := range u.passwords {
		hashes = append(hashes, hex.EncodeToString(d[:]))
	}
	return hashes
}

// Rules returns words that turn a new user into this one.
func (u *User) Rules() []string {
	rules := u.Flags()
	for _, hash := range u.PasswordHashes() {
		rules = append(rules, "#"+hash)
	}
	rules = append(rules, u.selectors[0].rules()...)
	for _, s := range u.selectors[1:] {
		words := s.rules()
		words[0] = "(" + words[0]
		words[len(words)-1] += ")"
		rules = append(rules, words...)
	}
	return rules
}

// String returns the user's line in ACL LIST and in an ACL file.
func (u *User) String() string { return "user " + u.name + " " + strings.Join(u.Rules(), " ") }

func (u *User) acceptsPassword(password digest) bool {
	matches := 0
	for _, d := range u.passwords {
		matches |= subtle.ConstantTimeCompare(d[:], password[:])
	}
	return u.enabled && (u.noPass || matches == 1)
}

// RuleError is a rule that could not be applied. Its text is that of ACL
// SETUSER, without "ERR ", and may hold a password.
type RuleError struct {
	Rule   string
	Index  int   // among the rules, counting a selector as one
	Reason error // nil for a selector that is never closed
}

func (e *RuleError) Error() string {
	if e.Reason == nil {
		return "Unmatched parenthesis in acl selector starting at '" + e.Rule + "'."
	}
	return fmt.Sprintf("Error in ACL SETUSER modifier '%s': %v", e.Rule, e.Reason)
}

// applyRules returns a copy of u with the rules applied.
func (r *Registry) applyRules(u *User, rules []string) (*User, *RuleError) {
	rules, unclosed := joinSelectors(rules)
	if unclosed != nil {
		return nil, unclosed
	}
	next := *u
	next.passwords, next.selectors = slices.Clone(u.passwords), slices.Clone(u.selectors)
	next.selectors[0] = next.selectors[0].clone() // the others never change
	for i, rule := range rules {
		if err := r.applyRule(&next, rule); err != nil {
			return nil, &RuleError{Rule: rule, Index: i, Reason: err}
		}
	}
	next.unrestricted = slices.ContainsFunc(next.selectors, func(s Selector) bool {
		return s.allKeys && s.allChannels && !slices.Contains(s.allowed, false)
	})
	return &next, nil
}

// joinSelectors makes one rule of each run of words from "(" to ")".
func joinSelectors(words []string) ([]string, *RuleError) {
	var rules []string
	for len(words) > 0 {
		last := 0
		if strings.HasPrefix(words[0], "(") {
			last = slices.IndexFunc(words, func(word string) bool { return strings.HasSuffix(word, ")") })
			if last < 0 {
				return nil, &RuleError{Rule: words[0], Index: len(rules)}
			}
		}
		rules, words = append(rules, strings.Join(words[:last+1], " ")), words[last+1:]
	}
	return rules, nil
}

func (r *Registry) applyRule(u *User, rule string) error {
	switch lower := strings.ToLower(rule); lower {
	case "", "resetroles": // Valkey's; no user has a role here
	case "on", "off":
		u.enabled = lower == "on"
	case "nopass", "resetpass":
		u.noPass, u.passwords = lower == "nopass", nil
	case "sanitize-payload", "skip-sanitize-payload":
		u.skipSanitize = lower != "sanitize-payload"
	case "clearselectors":
		u.selectors = u.selectors[:1]
	case "reset":
		*u = *r.newUser(u.name)
	default:
		switch rule[0] {
		case '>', '<', '#', '!':
			return u.changePassword(rule[0], rule[1:])
		case '(':
			return r.addSelector(u, rule[1:len(rule)-1])
		default:
			return u.selectors[0].apply(rule, r.catalog)
		}
	}
	return nil
}

func (u *User) changePassword(op byte, text string) error {
	d := sha256.Sum256([]byte(text))
	if op == '#' || op == '!' {
		raw, err := hex.DecodeString(text)
		if err != nil || len(raw) != len(d) || text != strings.ToLower(text) {
			return errBadHash
		}
		d = digest(raw)
	}
	i := slices.Index(u.passwords, d)
	switch remove := op == '<' || op == '!'; {
	case remove && i < 0:
		return errNoSuchPassword
	case remove:
		u.passwords = slices.Delete(u.passwords, i, i+1)
	case i < 0:
		u.passwords, u.noPass = append(u.passwords, d), false
	}
	return nil
}

func (r *Registry) addSelector(u *User, rules string) error {
	s := r.newSelector()
	for _, rule := range splitWords(rules) {
		// Written to a file, such a rule would close the selector early, and
		// apply the rules after it to the root selector.
		if strings.HasSuffix(rule, ")") {
			return errSyntax
		}
		if err := s.apply(rule, r.catalog); err != nil {
			return err
		}
	}
	u.selectors = append(u.selectors, s)
	return nil
}

func splitWords(line string) []string {
	return strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
}
