package acl

import (
	"maps"
	"slices"
	"strings"
)

// Access is what a request needs from a key, or what a pattern grants. A
// request that needs neither (EXISTS, TYPE) accepts either.
type Access uint8

// The kinds of access.
const (
	ReadAccess Access = 1 << iota
	WriteAccess
)

// Selector is one set of commands, keys and channels. One of a user's selectors must allow the
// entire request.
type Selector struct {
	allKeys     bool
	keys        []keyPattern
	allChannels bool
	channels    []string

	// startsWithAll records whether commandRules follow "+@all" or "-@all".
	startsWithAll bool
	commandRules  []string
	allowed       []bool // by command ID
	// firstArgs lists, for a command that is not allowed, the first arguments
	// with which it is: "+select|0".
	firstArgs map[int][]string
}

type keyPattern struct {
	pattern string
	access  Access
	// isPrefix marks the usual kind of pattern: plain text and then one star.
	isPrefix bool
}

func newKeyPattern(pattern string) keyPattern {
	return keyPattern{pattern: pattern, isPrefix: strings.IndexAny(pattern, `*?[\`) == len(pattern)-1 &&
		strings.HasSuffix(pattern, "*")}
}

// ruleError is Redis's message for a rejected rule.
type ruleError string

func (e ruleError) Error() string { return string(e) }

const (
	errSyntax         ruleError = "Syntax error"
	errUnknownCommand ruleError = "Unknown command or category name in ACL"
	errSubcommandArg  ruleError = "Allowing first-arg of a subcommand is not supported"
	errAfterAllKeys   ruleError = "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and " +
		"does not have any effect. Try 'resetkeys' to start with an empty list of patterns"
	errAfterAllChannels ruleError = "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and " +
		"does not have any effect. Try 'resetchannels' to start with an empty list of channels"
	errNoSuchPassword ruleError = "The password you are trying to remove from the user does not exist"
	errBadHash        ruleError = "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters"
)

// separators may not be in a name or pattern: they would split it in a file.
const separators = " \t\n\v\f\r\x00"

func (r *Registry) newSelector() Selector {
	return Selector{allChannels: r.AllChannelsByDefault, allowed: make([]bool, len(r.catalog.commands))}
}

func (s Selector) clone() Selector {
	s.keys, s.channels = slices.Clone(s.keys), slices.Clone(s.channels)
	s.commandRules, s.allowed = slices.Clone(s.commandRules), slices.Clone(s.allowed)
	s.firstArgs = maps.Clone(s.firstArgs) // its lists are never changed in place
	return s
}

func (s *Selector) apply(rule string, commands *catalog) error {
	if rule == "" || strings.ContainsAny(rule, separators) {
		return errSyntax
	}
	switch lower := strings.ToLower(rule); lower {
	case "allkeys", "~*", "resetkeys":
		s.allKeys, s.keys = lower != "resetkeys", nil
	case "allchannels", "&*", "resetchannels":
		s.allChannels, s.channels = lower != "resetchannels", nil
	case "alldbs": // Valkey writes it for a selector that may use every database, as all can here
	case "allcommands", "+@all", "nocommands", "-@all":
		s.startsWithAll, s.commandRules, s.firstArgs = lower == "allcommands" || lower == "+@all", nil, nil
		s.allowed = slices.Repeat([]bool{s.startsWithAll}, len(s.allowed))
	default:
		switch rule[0] {
		case '~', '%':
			return s.addKeyPattern(rule)
		case '&':
			return s.addChannel(rule[1:])
		case '+', '-':
			return s.addCommandRule(lower, commands)
		default:
			return errSyntax
		}
	}
	return nil
}

func (s *Selector) addKeyPattern(rule string) error {
	if s.allKeys {
		return errAfterAllKeys
	}
	prefix, pattern, _ := strings.Cut(rule, "~")
	access, known := map[string]Access{
		"": ReadAccess | WriteAccess, "%RW": ReadAccess | WriteAccess, "%WR": ReadAccess | WriteAccess,
		"%R": ReadAccess, "%W": WriteAccess,
	}[strings.ToUpper(prefix)]
	if !known {
		return errSyntax
	}
	i := slices.IndexFunc(s.keys, func(k keyPattern) bool { return k.pattern == pattern })
	if i < 0 {
		i, s.keys = len(s.keys), append(s.keys, newKeyPattern(pattern))
	}
	s.keys[i].access |= access
	return nil
}

func (s *Selector) addChannel(pattern string) error {
	if s.allChannels {
		return errAfterAllChannels
	}
	if !slices.Contains(s.channels, pattern) {
		s.channels = append(s.channels, pattern)
	}
	return nil
}

func (s *Selector) addCommandRule(rule string, commands *catalog) error {
	allow, name := rule[0] == '+', rule[1:]
	parent, _, _ := strings.Cut(name, "|")
	id, exists := commands.ids[name]
	switch {
	case exists:
		s.setAllowed(id, allow, commands)
	case strings.HasPrefix(name, "@"):
		category, known := commands.categories.Parse(name[1:])
		if !known {
			return errUnknownCommand
		}
		for id, command := range commands.commands {
			if command.Categories&category != 0 {
				s.setAllowed(id, allow, commands)
			}
		}
	case slices.Contains(optionalCommands, name), slices.Contains(optionalCommands, parent):
	case allow && name != parent:
		if err := s.addFirstArg(name, commands); err != nil {
			return err
		}
	default:
		return errUnknownCommand
	}
	// The new rule overrides any for the same name or its subcommands.
	s.commandRules = append(slices.DeleteFunc(s.commandRules, func(old string) bool {
		return old[1:] == name || strings.HasPrefix(old[1:], name+"|")
	}), rule)
	return nil
}

func (s *Selector) setAllowed(id int, allow bool, commands *catalog) {
	s.allowed[id] = allow
	delete(s.firstArgs, id)
	for _, child := range commands.children[id] {
		s.allowed[child] = allow
	}
}

func (s *Selector) addFirstArg(name string, commands *catalog) error {
	separatorIndex := strings.LastIndexByte(name, '|')
	command, arg := name[:separatorIndex], name[separatorIndex+1:]
	id, exists := commands.ids[command]
	switch {
	case !exists:
		return errUnknownCommand
	case strings.Contains(command, "|"):
		return errSubcommandArg
	case arg == "":
		return errSyntax
	case len(commands.children[id]) > 0:
		return errUnknownCommand
	}
	if s.firstArgs == nil {
		s.firstArgs = map[int][]string{}
	}
	if !slices.Contains(s.firstArgs[id], arg) {
		s.firstArgs[id] = append(slices.Clip(s.firstArgs[id]), arg)
	}
	return nil
}

// Commands returns the rules that give the selector its commands.
func (s *Selector) Commands() []string {
	if s.startsWithAll {
		return append([]string{"+@all"}, s.commandRules...)
	}
	return append([]string{"-@all"}, s.commandRules...)
}

// Keys returns the rules that give the selector its keys.
func (s *Selector) Keys() []string {
	// "~*" takes no pattern after it, so it is returned alone, whichever rules produced it.
	if s.allKeys || slices.Contains(s.keys, keyPattern{"*", ReadAccess | WriteAccess, true}) {
		return []string{"~*"}
	}
	prefixes := [...]string{ReadAccess: "%R~", WriteAccess: "%W~", ReadAccess | WriteAccess: "~"}
	var rules []string
	for _, k := range s.keys {
		rules = append(rules, prefixes[k.access]+k.pattern)
	}
	return rules
}

// Channels returns the rules that give the selector its channels.
func (s *Selector) Channels() []string {
	if s.allChannels {
		return []string{"&*"}
	}
	var rules []string
	for _, pattern := range s.channels {
		rules = append(rules, "&"+pattern)
	}
	return rules
}

func (s *Selector) rules() []string {
	rules := s.Keys()
	if !s.allChannels {
		rules = append(rules, "resetchannels")
	}
	return slices.Concat(rules, s.Channels(), s.Commands())
}
