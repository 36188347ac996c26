package generic

import (
	"bytes"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/value"
)

func addKeyCommands(m *engine.Module) {
	const sumTip = "request_policy:multi_shard response_policy:agg_sum"
	deleteKeySpecs, readKeySpecs := command.KeyRange(1, -1, 1, command.RM|command.Delete), command.KeyRange(1, -1, 1, command.RO)
	fromTo := func(from []command.KeySpec, to command.KeyFlags) []command.KeySpec {
		return []command.KeySpec{from[0], command.KeyAt(2, command.OW|to)[0]}
	}
	addKeyspaceCommands(m, "generic", []engine.Command{
		{Name: "del", Arity: -2, Flags: command.WriteSlow, Keys: deleteKeySpecs, Run: handler.DeleteKeys, Tips: sumTip,
			Since: "1.0.0", Summary: "Deletes keys. Large values are freed in the background."},
		{Name: "unlink", Arity: -2, Flags: command.WriteFast, Keys: deleteKeySpecs, Run: handler.DeleteKeys, Tips: sumTip,
			Since: "4.0.0", Summary: "The same as DEL."},
		{Name: "exists", Arity: -2, Flags: command.ReadFast, Keys: readKeySpecs, Run: countKeys(false), Tips: sumTip,
			Since: "1.0.0", Summary: "Returns how many of the keys exist."},
		{Name: "touch", Arity: -2, Flags: command.ReadFast, Keys: readKeySpecs, Run: countKeys(true), Tips: sumTip,
			Since: "3.2.1", Summary: "Marks keys as just used, and returns how many exist."},
		{Name: "type", Arity: 2, Flags: command.ReadFast, Keys: command.KeyInspected, Run: keyType,
			Since: "1.0.0", Summary: "Returns the type of a key's value."},
		{Name: "rename", Arity: 3, Flags: command.WriteSlow, Keys: fromTo(command.KeyPopped, command.Update), Run: renameKey,
			Since: "1.0.0", Summary: "Renames a key, replacing any key with the new name."},
		{Name: "renamenx", Arity: 3, Flags: command.WriteFast, Keys: fromTo(command.KeyPopped, command.Insert), Run: renamenx,
			Since: "1.0.0", Summary: "Renames a key, unless the new name exists."},
		{Name: "copy", Arity: -3, Flags: command.GrowSlow, Keys: fromTo(command.KeyRead, command.Update), Run: copyKey,
			Since: "6.2.0", Summary: "Copies a key's value and TTL to another key, in any database."},
		{Name: "move", Arity: 3, Flags: command.WriteFast, Keys: command.KeyChanged, Run: moveKey,
			Since: "1.0.0", Summary: "Moves a key to another database, unless it exists there."},
	})
}

const errSameKey command.Error = "ERR source and destination objects are the same"

// countKeys updates access times if touch is set, even for a client in NO-TOUCH mode.
func countKeys(touch bool) func(*engine.Call) error {
	return func(c *engine.Call) error {
		found := 0
		for i := 1; i < len(c.Args); i++ {
			k := c.Key(i, engine.Counting)
			if k.Exists() {
				found++
			}
			if touch {
				k.Touch()
			}
			c.Release(k)
		}
		c.Reply.Int(found)
		return nil
	}
}

func keyType(c *engine.Call) error {
	c.Reply.Status(c.Key(1, engine.Counting).Type().Name)
	return nil
}

func renameKey(c *engine.Call) error {
	_, err := renameTo(c, true)
	c.Reply.OK()
	return err
}

func renamenx(c *engine.Call) error {
	renamed, err := renameTo(c, false)
	c.Reply.Flag(renamed)
	return err
}

func renameTo(c *engine.Call, replace bool) (renamed bool, err error) {
	from := c.Write(1)
	if !from.Exists() {
		return false, command.ErrNoSuchKey
	}
	to := c.Write(2)
	old := to.Kind()
	if bytes.Equal(from.Name, to.Name) || old != value.None && !replace {
		return false, nil
	}
	to.Delete()
	to.MoveFrom(from)
	c.Notify(from, config.EventGeneric, "rename_from")
	c.Notify(to, config.EventGeneric, "rename_to")
	if old != value.None {
		c.NotifyOverwritten(to, old)
	}
	return true, nil
}

func copyKey(c *engine.Call) (err error) {
	db, replace := c.DB(), false
	for i := 3; i < len(c.Args); i++ {
		switch {
		case c.Is(i, "replace"):
			replace = true
		case c.Is(i, "db") && i+1 < len(c.Args):
			i++
			if db, err = c.DBAt(i); err != nil {
				return err
			}
		default:
			return command.ErrSyntax
		}
	}
	if db == c.DB() && bytes.Equal(c.Args[1], c.Args[2]) {
		return errSameKey
	}
	from, to := c.Read(1), c.Open(db, c.Args[2], engine.Writing)
	old := to.Kind()
	copies := from.Exists() && (replace || old == value.None)
	if copies {
		if from.Type().NoCopy {
			return command.Error("ERR not supported for this module key")
		}
		to.Delete()
		to.CopyFrom(from)
		c.Notify(to, config.EventGeneric, "copy_to")
		if old != value.None {
			c.NotifyOverwritten(to, old)
		}
	}
	c.Reply.Flag(copies)
	return nil
}

func moveKey(c *engine.Call) error {
	if c.Engine.Clustered() {
		return command.Error("ERR MOVE is not allowed in cluster mode")
	}
	db, err := c.DBAt(2)
	if err != nil {
		return err
	}
	if db == c.DB() {
		return errSameKey
	}
	from, to := c.Write(1), c.Open(db, c.Args[1], engine.Writing)
	moves := from.Exists() && !to.Exists()
	if moves {
		to.MoveFrom(from)
		c.Notify(from, config.EventGeneric, "move_from")
		c.Notify(to, config.EventGeneric, "move_to")
	}
	c.Reply.Flag(moves)
	return nil
}
