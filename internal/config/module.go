package config

import "slices"

// ModuleSetting is a Setting of any type.
type ModuleSetting interface{ definition() *setting }

// Setting is a setting that a module declares. It has no field in Config, and is immutable.
type Setting[T any] struct {
	row          *setting
	defaultValue T
}

// NewSetting declares a setting. An error of parse is the reason that CONFIG SET gives.
// doc is its description in the reference page.
func NewSetting[T any](name string, defaultValue T, parse func(string) (T, error), format func(T) string, doc string) *Setting[T] {
	s := &Setting[T]{defaultValue: defaultValue}
	s.row = &setting{
		name: name, def: format(defaultValue), doc: doc,
		get: func(c *Config) string { return format(s.Get(c)) },
		set: func(c *Config, text string) error {
			v, err := parse(text)
			if err == nil {
				c.moduleValues[name] = v
			}
			return err
		},
	}
	return s
}

// Get returns the setting's value in c.
func (s *Setting[T]) Get(c *Config) T {
	if v, ok := c.moduleValues[s.row.name].(T); ok {
		return v
	}
	return s.defaultValue
}

func (s *Setting[T]) definition() *setting { return s.row }

// AddSettings makes c accept those of the settings that it does not have yet. No server
// may be using c, unless it has them all.
func (c *Config) AddSettings(added []ModuleSetting) {
	for _, s := range added {
		if c.findSetting(s.definition().name) != nil {
			continue
		}
		c.moduleSettings = append(slices.Clip(c.moduleSettings), s.definition())
		if c.moduleValues == nil {
			c.moduleValues = map[string]any{}
		}
	}
}

// findSetting returns the setting with a lower-case name or alias, or nil.
func (c *Config) findSetting(name string) *setting {
	for _, s := range c.moduleSettings {
		if s.name == name {
			return s
		}
	}
	return settingByName[name]
}

func (c *Config) allSettings() []*setting { return slices.Concat(settings, c.moduleSettings) }
