package generic

import (
	"errors"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

// sessionControl marks the commands that any connection may send at any time.
const sessionControl = command.NoScript | command.AnyState | command.Fast | command.NoAuth | command.AllowBusy |
	command.Immediate | command.Subscribed

func addConnectionCommands(m *engine.Module) {
	m.AddCommands("connection", []engine.Command{
		{Name: "ping", Arity: -1, Flags: command.Fast | command.Subscribed, Run: ping,
			Tips:  "request_policy:all_shards response_policy:all_succeeded",
			Since: "1.0.0", Summary: "Returns PONG, or the given message."},
		{Name: "echo", Arity: 2, Flags: command.AnyState | command.Fast, Run: echo,
			Since: "1.0.0", Summary: "Returns the given message."},
		{Name: "select", Arity: 2, Flags: command.AnyState | command.Fast, Run: selectDB,
			Since: "1.0.0", Summary: "Selects the connection's database."},
		{Name: "quit", Arity: -1, Flags: sessionControl, Run: quit,
			Since: "1.0.0", Summary: "Closes the connection after the replies so far."},
		{Name: "reset", Arity: 1, Flags: sessionControl, Run: reset,
			Since: "6.2.0", Summary: "Resets the connection to its initial state."},
	})
	m.AddCommands("server", []engine.Command{
		{Name: "time", Arity: 1, Flags: command.AnyState | command.Fast, Run: serverTime, Tips: "nondeterministic_output",
			Since: "2.6.0", Summary: "Returns the server's time in seconds and microseconds."},
	})
}

func ping(c *engine.Call) error {
	switch {
	case len(c.Args) > 2:
		return c.ErrArity()
	case c.Client.Subscribed() && !c.Reply.RESP3 && c.Context != engine.InScript:
		c.Reply.Array(2)
		c.Reply.String("pong")
		if len(c.Args) == 1 {
			c.Reply.String("")
			return nil
		}
	case len(c.Args) == 1:
		c.Reply.Status("PONG")
		return nil
	}
	return echo(c)
}

func echo(c *engine.Call) error {
	c.ReplyArg(1)
	return nil
}

func selectDB(c *engine.Call) error {
	db, err := c.DBAt(1)
	if errors.Is(err, command.ErrDBRange) && c.Engine.Clustered() {
		return command.Error("ERR SELECT is not allowed in cluster mode")
	}
	if err != nil {
		return err
	}
	c.Client.DB = db.Index
	c.Reply.OK()
	return nil
}

func quit(c *engine.Call) error {
	c.Client.CloseAfterReply()
	c.Reply.OK()
	return nil
}

func reset(c *engine.Call) error {
	c.Client.Reset()
	c.Reply.Status("RESET")
	return nil
}

func serverTime(c *engine.Call) error {
	micros := c.Engine.Clock.Now().UnixMicro()
	c.Reply.Array(2)
	c.Reply.BulkInt(micros / 1e6)
	c.Reply.BulkInt(micros % 1e6)
	return nil
}
