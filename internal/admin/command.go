package admin

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/glob"
)

func commandCommands() []engine.Command {
	const unordered = "nondeterministic_output_order"
	entries := command.Container(
		engine.Command{Name: "command", Arity: -1, Flags: loadingOK, ACL: acl.Connection, Run: commandInfo, Tips: unordered,
			Since: "2.8.13", Summary: "Describes every command."}, "5.0.0",
		engine.Command{Name: "COUNT", Arity: 2, Run: commandCount,
			Since: "2.8.13", Summary: "Returns the number of commands."},
		engine.Command{Name: "LIST [FILTERBY <MODULE|ACLCAT|PATTERN> <value>]", Arity: -2, Run: commandList, Tips: unordered,
			Since: "7.0.0", Summary: "Lists the names of commands and subcommands."},
		engine.Command{Name: "INFO [<name> ...]", Arity: -2, Run: commandInfo, Tips: unordered,
			Since: "2.8.13", Summary: "Returns the arity, flags, keys and categories of commands."},
		engine.Command{Name: "DOCS [<name> ...]", Arity: -2, Run: commandDocs, Tips: unordered,
			Since: "7.0.0", Summary: "Returns the summary, version and group of commands."},
		engine.Command{Name: "GETKEYS <command> [<arg> ...]", Arity: -3, Run: commandKeys,
			Since: "2.8.13", Summary: "Returns the keys in a request."},
		engine.Command{Name: "GETKEYSANDFLAGS <command> [<arg> ...]", Arity: -3, Run: commandKeys,
			Since: "7.0.0", Summary: "Returns the keys in a request, and how each is used."})
	for i := range entries {
		entries[i].Flags, entries[i].ACL = loadingOK, acl.Connection
	}
	return entries
}

// findCommand returns the command with a name such as "get" or "config|get", or nil.
func findCommand(e *engine.Engine, name []byte) *engine.Command {
	parts := bytes.SplitN(name, []byte("|"), 3)
	if cmd := e.Lookup(parts); cmd != nil && len(parts) == strings.Count(cmd.Name, "|")+1 {
		return cmd
	}
	return nil
}

// listedCommands returns the commands and subcommands for which matches is true, except those
// that rename-command has hidden.
func listedCommands(e *engine.Engine, matches func(*engine.Command) bool) []*engine.Command {
	var list []*engine.Command
	for i := range e.Commands() {
		if cmd := &e.Commands()[i]; matches(cmd) && findCommand(e, []byte(cmd.Name)) == cmd {
			list = append(list, cmd)
		}
	}
	return list
}

func isTopLevel(cmd *engine.Command) bool { return !strings.Contains(cmd.Name, "|") }

// namedCommands returns the commands that the arguments after the subcommand
// name, with nil for an unknown one; or with no argument, all.
func namedCommands(c *engine.Call) []*engine.Command {
	if len(c.Args) <= 2 {
		return listedCommands(c.Engine, isTopLevel)
	}
	var list []*engine.Command
	for _, name := range c.Args[2:] {
		list = append(list, findCommand(c.Engine, name))
	}
	return list
}

func commandCount(c *engine.Call) error {
	c.Reply.Int(len(listedCommands(c.Engine, isTopLevel)))
	return nil
}

func commandList(c *engine.Call) error {
	if len(c.Args) == 2 {
		return replyCommandNames(c, func(*engine.Command) bool { return true })
	}
	if len(c.Args) != 5 || !c.Is(2, "filterby") {
		return command.ErrSyntax
	}
	switch {
	case c.Is(3, "module"):
		return replyCommandNames(c, func(cmd *engine.Command) bool { return cmd.ModuleName != "" && c.Is(4, cmd.ModuleName) })
	case c.Is(3, "aclcat"):
		category, _ := c.Engine.Access.Users().Categories().Parse(string(c.Args[4]))
		return replyCommandNames(c, func(cmd *engine.Command) bool { return cmd.Categories()&category != 0 })
	case c.Is(3, "pattern"):
		return replyCommandNames(c, func(cmd *engine.Command) bool { return glob.MatchFold(c.Args[4], cmd.Name) })
	}
	return command.ErrSyntax
}

func replyCommandNames(c *engine.Call, matches func(*engine.Command) bool) error {
	list := listedCommands(c.Engine, matches)
	c.Reply.Array(len(list))
	for _, cmd := range list {
		c.Reply.String(cmd.Name)
	}
	return nil
}

func commandInfo(c *engine.Call) error {
	list := namedCommands(c)
	c.Reply.Array(len(list))
	for _, cmd := range list {
		if cmd == nil {
			c.Reply.Null()
			continue
		}
		replyCommand(c, cmd)
		if err := c.CheckReplyAhead(measureCommands(c, list, replyCommand)); err != nil {
			return err
		}
	}
	return nil
}

func replyCommand(c *engine.Call, cmd *engine.Command) {
	c.Reply.Array(10)
	c.Reply.String(cmd.Name)
	c.Reply.Int(cmd.Arity)
	replyStatuses(c, cmd.Flags.Names())
	first, last, step := fixedKeys(cmd.Keys)
	c.Reply.Int(first)
	c.Reply.Int(last)
	c.Reply.Int(step)
	var categories []string
	for name := range c.Engine.Access.Users().Categories().Names(cmd.Categories()) {
		categories = append(categories, "@"+name)
	}
	replyStatuses(c, categories)
	replySet(c, strings.Fields(cmd.Tips))
	c.Reply.Set(len(cmd.Keys))
	for _, spec := range cmd.Keys {
		replyKeySpec(c, spec)
	}
	if cmd.Subcommands == nil {
		c.Reply.Set(0)
		return
	}
	c.Reply.Array(len(cmd.Subcommands))
	for _, sub := range cmd.Subcommands {
		replyCommand(c, sub)
	}
}

// fixedKeys returns the one range of keys that clients knew before key specs:
// the specs at fixed positions, as far as they are contiguous.
func fixedKeys(specs []command.KeySpec) (first, last, step int) {
	for _, s := range specs {
		if s.Index == 0 || s.Keyword != "" || s.Counted || first != 0 && (s.Index != last+1 || s.Step != step) {
			continue
		}
		if first == 0 {
			first, step = s.Index, s.Step
		}
		last = s.Last
		if last >= 0 {
			last += s.Index
		}
	}
	return first, last, step
}

func replyKeySpec(c *engine.Call, s command.KeySpec) {
	part := func(kind string, spec ...any) func() {
		return func() { replyFields(c, "type", kind, "spec", func() { replyFields(c, spec...) }) }
	}
	begin := part("index", "index", s.Index)
	find := part("range", "lastkey", s.Last, "keystep", s.Step, "limit", s.Limit)
	switch {
	case s.Keyword != "":
		begin = part("keyword", "keyword", strings.ToUpper(s.Keyword), "startfrom", s.Index)
	case s.Index == 0:
		begin, find = part("unknown"), part("unknown")
	case s.Counted:
		find = part("keynum", "keynumidx", 0, "firstkey", 1, "keystep", s.Step)
	}
	replyFields(c, "flags", func() { replyStatuses(c, s.Flags.Names()) }, "begin_search", begin, "find_keys", find)
}

func commandDocs(c *engine.Call) error {
	return replyDocs(c, slices.DeleteFunc(namedCommands(c), func(cmd *engine.Command) bool { return cmd == nil }))
}

// measureCommands yields the bytes that write adds to the reply for each command,
// which may be nil or named any number of times.
func measureCommands(c *engine.Call, list []*engine.Command, write func(*engine.Call, *engine.Command)) iter.Seq[int] {
	return func(yield func(int) bool) {
		engine.MeasureEach(list, func(cmd *engine.Command) int {
			if cmd == nil {
				return 0
			}
			return c.MeasureReply(func() { write(c, cmd) })
		}, yield)
	}
}

func replyCommandDocs(c *engine.Call, cmd *engine.Command) {
	c.Reply.String(cmd.Name)
	fields := []any{"summary", cmd.Summary, "since", cmd.Since, "group", cmd.Group}
	if cmd.ModuleName != "" {
		fields = append(fields, "module", cmd.ModuleName)
	}
	if cmd.Subcommands != nil {
		fields = append(fields, "subcommands", func() {
			c.Reply.Map(len(cmd.Subcommands))
			for _, subcommand := range cmd.Subcommands {
				replyCommandDocs(c, subcommand)
			}
		})
	}
	replyFields(c, fields...)
}

func replyDocs(c *engine.Call, list []*engine.Command) error {
	c.Reply.Map(len(list))
	for _, cmd := range list {
		replyCommandDocs(c, cmd)
		if err := c.CheckReplyAhead(measureCommands(c, list, replyCommandDocs)); err != nil {
			return err
		}
	}
	return nil
}

func commandKeys(c *engine.Call) error {
	request := c.Args[2:]
	cmd := c.Engine.Lookup(request)
	switch {
	case cmd == nil:
		return command.Error("ERR Invalid command specified")
	case !slices.ContainsFunc(cmd.Keys, func(s command.KeySpec) bool { return s.Flags&command.NotKey == 0 }):
		return command.Error("ERR The command has no key arguments")
	case !cmd.Accepts(len(request)):
		return command.Error("ERR Invalid number of arguments specified for command")
	}
	keys, ok := cmd.KeysIn(request, nil)
	if !ok {
		keys = nil
	}
	if len(keys) == 0 && cmd.Flags&command.NoMandatoryKeys == 0 {
		return command.Error("ERR Invalid arguments specified for command")
	}
	c.Reply.Array(len(keys))
	for _, key := range keys {
		if c.Is(1, "getkeys") {
			c.Reply.Bulk(request[key.Index])
			continue
		}
		c.Reply.Array(2)
		c.Reply.Bulk(request[key.Index])
		replyStatuses(c, key.Flags.Names())
	}
	return nil
}
