package config

import (
	"fmt"
	"slices"
	"strings"
)

// ReferenceTables returns the generated part of docs/configuration.md.
func (c *Config) ReferenceTables() string {
	var page strings.Builder
	names := func(s *setting) string { return "`" + strings.Join(s.names(), "`, `") + "`" }
	def := func(s *setting) string {
		if s.def == "" {
			return "empty"
		}
		return "`" + s.def + "`"
	}
	for _, section := range append(slices.Clip(sections), section{"Modules", c.moduleSettings}) {
		if len(section.settings) == 0 {
			continue
		}
		fmt.Fprintf(&page, "\n## %s\n\n| Setting | Default | CONFIG SET | Meaning |\n|---|---|---|---|\n", section.title)
		for _, s := range section.settings {
			change := "yes"
			if s.has(immutable) {
				change = "no"
			} else if s.has(protected) {
				change = "protected"
			}
			fmt.Fprintf(&page, "| %s | %s | %s | %s |\n", names(s), def(s), change, s.doc)
		}
	}
	page.WriteString("\n## Settings that stop the start\n\nThese are not supported, and ignoring them would be unsafe. " +
		"So would ignoring `loadmodule`.\n\n| Setting | Accepted value | Why |\n|---|---|---|\n")
	for _, s := range refusedSettings {
		fmt.Fprintf(&page, "| %s | %s | %s |\n", names(s), def(s), s.doc)
	}
	page.WriteString("\n## Settings with no effect\n\nThese are accepted, CONFIG GET returns what was set, " +
		"and one line of the log lists those given at start.\n\n| Why | Settings |\n|---|---|\n")
	for _, section := range ignoredSections {
		var list []string
		for _, s := range section.settings {
			list = append(list, names(s))
		}
		fmt.Fprintf(&page, "| %s | %s |\n", section.title, strings.Join(list, ", "))
	}
	return page.String()
}
