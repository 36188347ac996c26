package generic

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
)

func addObjectCommands(m *engine.Module) {
	m.AddCommands("generic", []engine.Command{
		{Name: "object", Arity: -2, Since: "2.2.3", Summary: "Inspects a key's encoding and access statistics."},
	})
	addKeyspaceCommands(m, "generic", []engine.Command{
		objectCommand("encoding", "2.2.3", "Returns Redis's name for the encoding of a key's value.", objectEncoding),
		objectCommand("freq", "4.0.0", "Returns a key's logarithmic access counter.", objectFrequency),
		objectCommand("idletime", "2.2.3", "Returns the seconds since a key was used.", objectIdleTime),
		objectCommand("refcount", "2.2.3", "Returns 1, since keys never share a value.", objectReferences),
		{Name: "object|help", Arity: 2, Flags: command.AnyState, Run: objectHelp,
			Since: "6.2.0", Summary: "Lists the subcommands of OBJECT."},
	})
}

// objectCommand is a subcommand that describes a key without counting as a use of it.
func objectCommand(name, since, summary string, describe func(*engine.Call, *keyspace.Key) error) engine.Command {
	return engine.Command{
		Name: "object|" + name, Arity: 3, Flags: command.ReadSlow, Keys: command.KeyAt(2, command.RO),
		Tips: "nondeterministic_output", Since: since, Summary: summary,
		Run: func(c *engine.Call) error {
			if k := c.Key(2, engine.Peeking); k.Exists() {
				return describe(c, k)
			}
			c.Reply.Null()
			return nil
		},
	}
}

func objectEncoding(c *engine.Call, k *keyspace.Key) error {
	c.Reply.String(k.Type().Encoding(k))
	return nil
}

const policySwitchNote = " Please note that when switching between policies at runtime" +
	" LRU and LFU data will take some time to adjust."

func objectFrequency(c *engine.Call, k *keyspace.Key) error {
	if !c.Engine.Keys.CountsFrequency() {
		return command.Error("ERR An LFU maxmemory policy is not selected, access frequency not tracked." + policySwitchNote)
	}
	c.Reply.Int(int(k.Frequency()))
	return nil
}

func objectIdleTime(c *engine.Call, k *keyspace.Key) error {
	if c.Engine.Keys.CountsFrequency() {
		return command.Error("ERR An LFU maxmemory policy is selected, idle time not tracked." + policySwitchNote)
	}
	c.Reply.Int64(k.Idle())
	return nil
}

func objectReferences(c *engine.Call, _ *keyspace.Key) error {
	c.Reply.Int(1)
	return nil
}

func objectHelp(c *engine.Call) error {
	return c.Help("OBJECT",
		"ENCODING <key>", "    Return the encoding of the value.",
		"FREQ <key>", "    Return the key's logarithmic access counter. Needs an LFU maxmemory-policy.",
		"IDLETIME <key>", "    Return the seconds since the key was used. Needs any other policy.",
		"REFCOUNT <key>", "    Return the number of keys that hold the value, which is 1.")
}
