package command

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// Table does not change once built, so finding a command needs no lock.
type Table[C any] struct {
	All []Command[C]
	// Clients use the names left by rename-command. The journal uses the original
	// ones, so that it opens under any configuration.
	Public, Original NameIndex[C]
	// Replicated resolves what another server sends. Redis propagates a command under
	// the name that the client used, and a rewritten one under its original name. So
	// this index has both, and the public name takes precedence.
	Replicated NameIndex[C]
	// streamNames maps the original name of each renamed command that can occur in the
	// replication stream to its public name, the only one that a Redis replica accepts.
	streamNames map[string]string
}

// NameIndex finds commands in any letter case, without allocating.
type NameIndex[C any] [1024]struct {
	name    string
	command *Command[C]
}

func slotOf[T string | []byte](name T) uint32 {
	n := len(name)
	sample := uint32(name[0]) | uint32(name[n/2])<<8 | uint32(name[n-1])<<16 | uint32(name[n/4])<<24
	return (sample | 0x20202020 + uint32(n)) * 0x9E3779B1 >> 22
}

func (x *NameIndex[C]) add(name string, c *Command[C]) {
	slot := slotOf(name)
	for x[slot].command != nil {
		slot = (slot + 1) % uint32(len(x))
	}
	x[slot].name, x[slot].command = name, c
}

// Find returns the top-level command with a name, or nil.
func (x *NameIndex[C]) Find(name []byte) *Command[C] {
	if len(name) == 0 {
		return nil
	}
	for slot := slotOf(name); ; slot++ {
		if entry := &x[slot%uint32(len(x))]; entry.command == nil || resp.Is(name, entry.name) {
			return entry.command
		}
	}
}

// Build fills an empty table with a copy of commands.
func (t *Table[C]) Build(commands []Command[C], renames []config.Rename) error {
	t.All, t.streamNames = slices.Clone(commands), map[string]string{}
	named := make(map[string]*Command[C], len(t.All))
	for i := range t.All {
		c := &t.All[i]
		c.ID = i
		if c.deriveKeyFields(); named[c.Name] != nil {
			return fmt.Errorf("command %s is defined twice", c.Name)
		}
		if !strings.Contains(c.Name, "|") {
			named[c.Name] = c
			t.Original.add(c.Name, c)
		}
	}
	for i := range t.All {
		if parent, word, ok := strings.Cut(t.All[i].Name, "|"); ok {
			t.All[i].word = word
			named[parent].Subcommands = append(named[parent].Subcommands, &t.All[i])
		}
	}
	for _, r := range renames {
		from, to := strings.ToLower(r.From), strings.ToLower(r.To)
		c := named[from]
		if c == nil && acl.IsOptionalCommand(from) {
			continue
		}
		if c == nil {
			return fmt.Errorf("%s: rename-command: there is no command %q", r.Where, r.From)
		}
		if delete(named, from); named[to] != nil {
			return fmt.Errorf("%s: rename-command: the new name of %s is taken", r.Where, r.From)
		}
		for _, sub := range c.Subcommands {
			sub.Renamed = true
		}
		c.Renamed = true
		if to != "" {
			named[to] = c
		}
	}
	for name, c := range named {
		t.Public.add(name, c)
		t.Replicated.add(name, c)
		if name != c.Name && c.occursInStream() {
			t.streamNames[c.Name] = name
		}
	}
	for i := range t.All {
		if c := &t.All[i]; c.word == "" && named[c.Name] == nil {
			t.Replicated.add(c.Name, c)
		}
	}
	return nil
}

// occursInStream reports whether the feed can emit the command or a subcommand of it.
func (c *Command[C]) occursInStream() bool {
	return c.Flags&(Write|MayWrite) != 0 && c.Flags&Nests == 0 || slices.ContainsFunc(c.Subcommands, (*Command[C]).occursInStream) ||
		slices.Contains([]string{"select", "multi", "exec", "debug"}, c.Name)
}

// Resolve finds a request's command or subcommand, whatever its arity.
func (c *Command[C]) Resolve(args [][]byte) *Command[C] {
	if c == nil || c.Subcommands == nil || len(args) < 2 {
		return c
	}
	for _, sub := range c.Subcommands {
		if resp.Is(args[1], sub.word) {
			return sub
		}
	}
	return nil
}

// Lookup returns the command or subcommand that a request names, whatever its
// arity, or nil.
func (x *NameIndex[C]) Lookup(args [][]byte) *Command[C] { return x.Find(args[0]).Resolve(args) }

// Explain returns why a request cannot run, and the command if there is one.
func (x *NameIndex[C]) Explain(args [][]byte) (*Command[C], error) {
	const monitored = 128
	// Redis prints these as C strings.
	text := func(arg []byte, limit int) []byte {
		arg, _, _ = bytes.Cut(arg[:min(len(arg), limit)], []byte{0})
		return arg
	}
	parent := x.Find(args[0])
	if c := parent.Resolve(args); c != nil {
		return c, ErrArity(c.Name)
	}
	if parent != nil {
		return nil, Errorf("ERR unknown subcommand '%s'. Try %s HELP.", text(args[1], monitored), bytes.ToUpper(args[0]))
	}
	if len(args) == 1 {
		return nil, Errorf("ERR unknown command '%s'", text(args[0], monitored))
	}
	var list []byte
	for i := 1; i < len(args) && len(list) < monitored; i++ {
		list = fmt.Appendf(list, "'%s' ", text(args[i], monitored-len(list)))
	}
	return nil, Errorf("ERR unknown command '%s', with args beginning with: %s", text(args[0], monitored), list)
}

// RenameInStream returns whole commands with the names that rename-command has given
// them. It returns commands itself if no command of the stream is renamed.
func (t *Table[C]) RenameInStream(commands []byte) []byte {
	if len(t.streamNames) == 0 {
		return commands
	}
	parser, renamed := resp.Parser{MaxBulk: 1 << 62}, make([]byte, 0, len(commands))
	var args [][]byte
	for len(commands) > 0 {
		var size int
		if args, size, _ = parser.Parse(commands, args[:0]); size == 0 {
			panic("the replication stream holds a malformed command")
		}
		if name, ok := t.streamNames[t.Original.Find(args[0]).Name]; ok {
			args[0] = []byte(name)
			renamed = resp.AppendCommand(renamed, args...)
		} else {
			renamed = append(renamed, commands[:size]...)
		}
		commands = commands[size:]
	}
	return renamed
}
