package generic

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

func addTransactionCommands(m *engine.Module) {
	const control = command.NoScript | command.AnyState | command.Fast | command.AllowBusy
	m.AddCommands("transactions", []engine.Command{
		{Name: "multi", Arity: 1, Flags: control | command.Immediate, Run: multi,
			Since: "1.2.0", Summary: "Starts queueing commands for EXEC."},
		{Name: "exec", Arity: 1, Run: execTransaction,
			Flags: command.NoScript | command.AnyState | command.SkipSlowlog | command.Immediate | command.Nests,
			Since: "1.2.0", Summary: "Runs the queued commands as one step, unless a watched key has changed."},
		{Name: "discard", Arity: 1, Flags: control | command.Immediate, Run: discardTransaction,
			Since: "2.0.0", Summary: "Discards the queued commands."},
		{Name: "watch", Arity: -2, Flags: control | command.Immediate, Keys: command.KeyRange(1, -1, 1, command.RO), Run: watch,
			Since: "2.2.0", Summary: "Makes the next EXEC fail if one of the keys changes first."},
		{Name: "unwatch", Arity: 1, Flags: control, Run: unwatch,
			Since: "2.2.0", Summary: "Stops watching all keys."},
	})
}

func multi(c *engine.Call) error {
	if c.Client.InMulti() {
		return command.Error("ERR MULTI calls can not be nested")
	}
	c.Client.Multi()
	c.Reply.OK()
	return nil
}

func execTransaction(c *engine.Call) error {
	if !c.Client.InMulti() {
		return command.Error("ERR EXEC without MULTI")
	}
	return c.Exec()
}

func discardTransaction(c *engine.Call) error {
	if !c.Client.InMulti() {
		return command.Error("ERR DISCARD without MULTI")
	}
	c.Client.Discard()
	c.Reply.OK()
	return nil
}

func watch(c *engine.Call) error {
	if c.Client.InMulti() {
		return command.Error("ERR WATCH inside MULTI is not allowed")
	}
	for i := 1; i < len(c.Args); i++ {
		c.Watch(i)
	}
	c.Reply.OK()
	return nil
}

func unwatch(c *engine.Call) error {
	c.Client.Unwatch()
	c.Reply.OK()
	return nil
}
