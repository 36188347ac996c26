package str

import (
	"math"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/value"
)

func addStringSetCommands(m *engine.Module) {
	const multiShardTip = "request_policy:multi_shard response_policy:all_succeeded"
	overwritten := command.KeyAt(1, command.OW|command.Update)
	m.AddCommands("string", []engine.Command{
		{Name: "set", Arity: -3, Flags: command.GrowSlow | command.Brief, Run: setString, FindKeys: findSetKey,
			Keys:  command.KeyAt(1, command.RW|command.Access|command.Update|command.VariableFlags),
			Since: "1.0.0", Summary: "Sets a key to a string, replacing any value."},
		{Name: "setnx", Arity: 3, Flags: command.GrowFast, Keys: command.KeyAt(1, command.OW|command.Insert), Run: setIfMissing,
			Since: "1.0.0", Summary: "Stores a string unless the key exists."},
		{Name: "setex", Arity: 4, Flags: command.GrowSlow | command.Brief, Keys: overwritten, Run: setExpiring(optEX),
			Since: "2.0.0", Summary: "Stores a string for a number of seconds."},
		{Name: "psetex", Arity: 4, Flags: command.GrowSlow | command.Brief, Keys: overwritten, Run: setExpiring(optPX),
			Since: "2.6.0", Summary: "Stores a string for a number of milliseconds."},
		{Name: "getset", Arity: 3, Flags: command.GrowFast, Keys: command.KeyChanged, Run: getAndSet,
			Since: "1.0.0", Summary: "Stores a string and returns the one that it replaces."},
		{Name: "mset", Arity: -3, Flags: command.GrowSlow, Run: setMany,
			Keys: command.KeyRange(1, -1, 2, command.OW|command.Update), Tips: multiShardTip,
			Since: "1.0.1", Summary: "Stores strings under several keys at once."},
		{Name: "msetnx", Arity: -3, Flags: command.GrowSlow, Run: setManyIfMissing,
			Keys:  command.KeyRange(1, -1, 2, command.OW|command.Insert),
			Since: "1.0.1", Summary: "Stores strings under several keys, unless any of them exists."},
		{Name: "msetex", Arity: -4, Flags: command.GrowSlow, Run: setManyExpiring,
			Keys: command.KeysCounted(1, 2, command.OW|command.Update), Tips: multiShardTip,
			Since: "8.4.0", Summary: "Stores strings under several keys, with one condition and one TTL."},
	})
}

// findSetKey lets a user who may only write a key SET it, unless an option
// reveals the old value.
func findSetKey(args [][]byte, found []command.KeyArg) []command.KeyArg {
	var named setOption
	for _, arg := range args[3:] {
		named |= findSetOption(arg)
	}
	flags := command.OW | command.Update
	if named&optGet != 0 {
		flags = command.RW | command.Access | command.Update
	} else if named&optComparisons != 0 {
		flags = command.RW | command.Update
	}
	return append(found, command.KeyArg{Index: 1, Flags: flags})
}

func setString(c *engine.Call) error {
	if len(c.Args) == 3 {
		k := c.Write(1)
		k.SetString(c.Args[2], 0)
		c.Notify(k, config.EventString, "set")
		c.Reply.OK()
		return nil
	}
	o, err := parseSetOptions(c, 3, optNX|optXX|optGet|optKeepTTL|optTimes|optComparisons)
	if err != nil {
		return err
	}
	return setAndReply(c, c.Args[2], o)
}

func setExpiring(unit setOption) func(*engine.Call) error {
	return func(c *engine.Call) error { return setAndReply(c, c.Args[3], setOptions{given: unit, timeIndex: 2}) }
}

func getAndSet(c *engine.Call) error { return setAndReply(c, c.Args[2], setOptions{given: optGet}) }

func setAndReply(c *engine.Call, value []byte, o setOptions) error {
	stored, err := storeString(c, value, o)
	switch {
	case err != nil || o.has(optGet):
	case stored:
		c.Reply.OK()
	default:
		c.Reply.Null()
	}
	return err
}

func setIfMissing(c *engine.Call) error {
	stored, err := storeString(c, c.Args[2], setOptions{given: optNX})
	c.Reply.Flag(stored)
	return err
}

// storeString is all of SET but its reply, which it writes only for the GET option.
func storeString(c *engine.Call, text []byte, o setOptions) (stored bool, err error) {
	expiresAt, err := o.parseExpiresAt(c)
	if err != nil {
		return false, err
	}
	var k *keyspace.Key
	if o.has(optGet) {
		if k, err = c.ReadAs(1, value.String); err != nil {
			return false, err
		}
		replyString(c, k)
	} else {
		k = c.Write(1)
	}
	if met, err := o.conditionMet(c, k); !met {
		return false, err
	}
	switch {
	case expiresAt == 0:
		k.SetString(text, o.keptExpiresAt(k))
		c.Notify(k, config.EventString, "set")
	case c.Past(expiresAt):
		handler.ExpireKey(c, k, expiresAt)
	default:
		k.SetString(text, expiresAt)
		journalString(c, k, text)
		c.Notify(k, config.EventString, "set")
		c.Notify(k, config.EventGeneric, "expire")
	}
	return true, nil
}

// journalString journals the string and expiration time that k now has, instead of
// the command that set them.
func journalString(c *engine.Call, k *keyspace.Key, text []byte) {
	expiresAt := k.ExpiresAt()
	if expiresAt == 0 {
		c.EffectOf("SET", k.Name, text)
	} else if w := c.Effect(5); w != nil {
		w.String("SET")
		w.Bulk(k.Name)
		c.WriteEffectArg(w, text)
		w.String("PXAT")
		w.BulkInt(expiresAt)
	}
}

func setMany(c *engine.Call) error {
	if len(c.Args)%2 == 0 {
		return c.ErrArity()
	}
	storeStrings(c, 1, len(c.Args), setOptions{}, 0)
	c.Reply.OK()
	return nil
}

func setManyIfMissing(c *engine.Call) error {
	if len(c.Args)%2 == 0 {
		return c.ErrArity()
	}
	c.Reply.Flag(storeStrings(c, 1, len(c.Args), setOptions{given: optNX}, 0))
	return nil
}

func setManyExpiring(c *engine.Call) error {
	pairs, err := c.IntIn(1, 1, math.MaxInt32, "ERR invalid numkeys value")
	if err != nil {
		return err
	}
	end := 2 + 2*int(pairs)
	if end > len(c.Args) {
		return command.Error("ERR wrong number of key-value pairs")
	}
	o, err := parseSetOptions(c, end, optNX|optXX|optKeepTTL|optTimes)
	if err != nil {
		return err
	}
	expiresAt, err := o.parseExpiresAt(c)
	if err != nil {
		return err
	}
	stored := storeStrings(c, 2, end, o, expiresAt)
	if stored && expiresAt != 0 {
		if w := c.Effect(end + 2); w != nil {
			w.String("MSETEX")
			for _, arg := range c.Args[1:end] {
				c.WriteEffectArg(w, arg)
			}
			w.String("PXAT")
			w.BulkInt(expiresAt)
		}
	}
	c.Reply.Flag(stored)
	return nil
}

// storeStrings stores the keys and values among the arguments from first to
// end: all of them, or none if one key fails the NX or XX option.
func storeStrings(c *engine.Call, first, end int, o setOptions, expiresAt int64) bool {
	for i := first; i < end && o.has(optNX|optXX); i += 2 {
		k := c.Write(i)
		if !o.presenceMet(k) {
			return false
		}
		c.Release(k)
	}
	for i := first; i < end; i += 2 {
		k := c.Write(i)
		if expiresAt == 0 {
			k.SetString(c.Args[i+1], o.keptExpiresAt(k))
		} else {
			k.SetString(c.Args[i+1], expiresAt)
			c.Notify(k, config.EventGeneric, "expire")
		}
		c.Notify(k, config.EventString, "set")
		c.Release(k)
	}
	return true
}
