package config

import (
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/glob"
)

// setting is one row of the table.
type setting struct {
	name    string
	aliases []string
	def     string
	doc     string
	flags   settingFlags
	get     func(*Config) string
	set     func(*Config, string) error
}

type settingFlags uint16

const (
	immutable            settingFlags = 1 << iota // set only at start
	protected                                     // set over the wire only with enable-protected-configs
	secret                                        // its value is never logged
	hidden                                        // CONFIG GET finds it by exact name only
	noEffect                                      // accepted, with no effect
	unsupported                                   // accepted only at its default
	multiWord                                     // takes any number of arguments in a file
	optionalValue                                 // with no argument, its value is empty
	unsupportedInCluster                          // inert, but accepted only at its default under cluster-enabled
)

// section is a heading of the reference page and the settings under it.
type section struct {
	title    string
	settings []*setting
}

// field declares a setting that is stored in a field of Config. names is the
// setting's name followed by its aliases.
func field[T any](names, def string, k valueType[T], fieldOf func(*Config) *T, doc string) *setting {
	all := strings.Fields(names)
	s := &setting{
		name: all[0], aliases: all[1:], def: def, doc: doc,
		get: func(c *Config) string { return k.format(*fieldOf(c)) },
		set: func(c *Config, value string) error {
			v, err := k.parse(value)
			if err == nil {
				*fieldOf(c) = v
			}
			return err
		},
	}
	if k.words {
		s.flags = multiWord
	}
	return s
}

// ignored declares a setting with no effect here. Its value is still checked
// and remembered, because tools read back what they set.
func ignored[T any](names, def string, k valueType[T]) *setting {
	s := field(names, def, k, nil, "").with(noEffect)
	s.get = func(c *Config) string {
		if value, changed := c.ignoredValues[s.name]; changed {
			return value
		}
		return def
	}
	s.set = func(c *Config, value string) error {
		v, err := k.parse(value)
		if err != nil {
			return err
		}
		value = k.format(v)
		if value == def {
			delete(c.ignoredValues, s.name)
			return nil
		}
		if c.ignoredValues == nil {
			c.ignoredValues = map[string]string{}
		}
		c.ignoredValues[s.name] = value
		return nil
	}
	return s
}

// refused declares a setting that it would be unsafe to ignore.
func refused[T any](names, def string, k valueType[T], explanation string) *setting {
	return refusedUnless(names, def, k, explanation, func(v T) bool { return k.format(v) == def })
}

// refusedUnless is refused for a setting with several values that describe
// what Redstart does. isHonored reports whether a value is one of them.
func refusedUnless[T any](names, def string, k valueType[T], explanation string, isHonored func(T) bool) *setting {
	var s *setting
	s = ignored(names, def, k.withCheck(func(v T) (T, error) {
		if !isHonored(v) {
			return v, s.unsupportedError()
		}
		return v, nil
	}))
	s.doc, s.flags = explanation, s.flags&^noEffect|unsupported
	return s
}

// refusedInCluster declares a setting that has no meaning outside cluster mode,
// and that it would be unsafe to ignore in it.
func refusedInCluster[T any](names, def string, k valueType[T], explanation string) *setting {
	s := ignored(names, def, k).with(unsupportedInCluster)
	s.doc = "In cluster mode only. " + explanation
	return s
}

func (s *setting) unsupportedError() error {
	return valueError("not supported, and unsafe to ignore. " + s.doc)
}

// findClusterConflict returns a setting whose value cluster mode cannot honor, or nil.
func (c *Config) findClusterConflict() *setting {
	for _, s := range refusedSettings {
		if c.ClusterEnabled && s.has(unsupportedInCluster) && s.get(c) != s.def {
			return s
		}
	}
	return nil
}

func (s *setting) with(t settingFlags) *setting {
	s.flags |= t
	return s
}

func (s *setting) has(t settingFlags) bool { return s.flags&t != 0 }

func (s *setting) names() []string { return append([]string{s.name}, s.aliases...) }

var settings, settingByName = func() ([]*setting, map[string]*setting) {
	var all []*setting
	for _, section := range slices.Concat(sections, ignoredSections) {
		all = append(all, section.settings...)
	}
	all = append(all, refusedSettings...)
	byName := map[string]*setting{}
	for _, s := range all {
		for _, name := range s.names() {
			byName[name] = s
		}
	}
	return all, byName
}()

// Pair is a setting's name and its value as text.
type Pair struct {
	Name, Value string
}

// Get returns the settings that match any of the glob patterns, each name
// once, as CONFIG GET does. An exact name is returned in the caller's spelling.
func (c *Config) Get(patterns ...string) []Pair {
	var pairs []Pair
	seen := map[string]bool{}
	add := func(name string, s *setting) {
		if key := strings.ToLower(name); !seen[key] {
			seen[key] = true
			pairs = append(pairs, Pair{name, s.get(c)})
		}
	}
	for _, pattern := range patterns {
		if s := c.findSetting(strings.ToLower(pattern)); s != nil {
			add(pattern, s)
			continue
		}
		for _, s := range c.allSettings() {
			for _, name := range s.names() {
				if !s.has(hidden) && glob.MatchFold(pattern, name) {
					add(name, s)
				}
			}
		}
	}
	return pairs
}

// SetError is a refusal of CONFIG SET. Its text is Redis's, without "ERR ".
type SetError struct {
	Name   string
	Reason string // empty when there is no such setting
}

func (e *SetError) Error() string {
	if e.Reason == "" {
		return "Unknown option or number of arguments for CONFIG SET - '" + e.Name + "'"
	}
	return "CONFIG SET failed (possibly related to argument '" + e.Name + "') - " + e.Reason
}

// With returns a copy of c with the changes made, as CONFIG SET does for a
// running server, or a *SetError. local describes the client that asks; see
// [Access.Allows].
func (c *Config) With(local bool, changes ...Pair) (*Config, error) {
	seen := map[string]bool{}
	for _, change := range changes {
		name := strings.ToLower(change.Name)
		switch s := c.findSetting(name); {
		case s == nil:
			return nil, &SetError{Name: change.Name}
		case s.has(protected) && !c.EnableProtectedConfigs.Allows(local):
			return nil, &SetError{change.Name, "can't set protected config"}
		case s.has(immutable):
			return nil, &SetError{change.Name, "can't set immutable config"}
		case seen[name]:
			return nil, &SetError{change.Name, "duplicate parameter"}
		}
		seen[name] = true
	}
	next := c.Clone()
	for _, change := range changes {
		name := strings.ToLower(change.Name)
		if err := c.findSetting(name).set(next, change.Value); err != nil {
			return nil, &SetError{name, err.Error()}
		}
	}
	if s := next.findClusterConflict(); s != nil {
		return nil, &SetError{s.name, s.unsupportedError().Error()}
	}
	return next, nil
}

// Set changes one setting of a Config that no server uses yet. Unlike With, it
// can change the settings that are immutable at run time.
func (c *Config) Set(name, value string) error {
	s := c.findSetting(strings.ToLower(name))
	if s == nil {
		return c.unknownDirective(name)
	}
	if err := s.set(c, value); err != nil {
		return s.badValue(value, err)
	}
	return nil
}

// IsSecret reports whether the named setting's value must stay out of logs. That
// holds for an unknown name too, which may be a misspelt requirepass.
func IsSecret(name string) bool {
	s := settingByName[strings.ToLower(name)]
	return s == nil || s.has(secret)
}
