package command

import (
	"slices"
	"strings"
)

// InGroup concatenates lists, and sets the Group of every command in the result.
func InGroup[C any](group string, lists ...[]Command[C]) []Command[C] {
	all := slices.Concat(lists...)
	for i := range all {
		all[i].Group = group
	}
	return all
}

// helpWriter is a pointer to a call that can write the reply to HELP.
type helpWriter[C any] interface {
	*C
	Help(name string, lines ...string) error
}

// Container returns the entries of parent and its subcommands, with a HELP generated
// from their summaries. A subcommand's Name is its name followed by its usage.
func Container[C any, P helpWriter[C]](parent Command[C], helpSince string, subcommands ...Command[C]) []Command[C] {
	entries := append([]Command[C]{parent}, subcommands...)
	var lines []string
	for i, sub := range subcommands {
		name, _, _ := strings.Cut(sub.Name, " ")
		entries[i+1].Name = parent.Name + "|" + strings.ToLower(name)
		lines = append(lines, sub.Name, "    "+sub.Summary)
	}
	return append(entries, Command[C]{
		Name: parent.Name + "|help", Arity: 2, Flags: Loading | Stale, ACL: parent.ACL,
		Run:   func(c *C) error { return P(c).Help(strings.ToUpper(parent.Name), lines...) },
		Since: helpSince, Summary: "Describes the subcommands.",
	})
}
