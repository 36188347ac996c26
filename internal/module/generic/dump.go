package generic

import (
	"errors"
	"math"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/value"
)

func addDumpCommands(m *engine.Module) {
	overwritten := command.KeyAt(1, command.OW|command.Update)
	m.AddCommands("generic", []engine.Command{
		{
			Name: "dump", Arity: 2, Flags: command.ReadSlow, Run: dump, Keys: command.KeyRead, ACL: acl.Keyspace,
			Tips: "nondeterministic_output", Since: "2.6.0", Summary: "Encodes a key's value for RESTORE.",
		},
		{
			Name: "restore", Arity: -4, Flags: command.GrowSlow, Run: restore, Keys: overwritten, ACL: acl.Keyspace | acl.Dangerous,
			Since: "2.6.0", Summary: "Creates a key from a DUMP payload.",
		},
	})
	m.AddCommands("server", []engine.Command{{
		Name: "restore-asking", Arity: -4, Flags: command.GrowSlow | command.Asking, Run: restore, Keys: overwritten,
		ACL: acl.Keyspace | acl.Dangerous, Since: "3.0.0", Summary: "RESTORE, for a key whose slot is being imported.",
	}})
}

func dump(c *engine.Call) error {
	if k := c.Read(1); k.Exists() {
		snapshot.ShowDump(k, c.Reply.Bulk)
	} else {
		c.Reply.Null()
	}
	return nil
}

type restoreOptions struct {
	replace, absolute bool
	idle, frequency   int64 // -1 if not given
}

func parseRestoreOptions(c *engine.Call) (o restoreOptions, err error) {
	o.idle, o.frequency = -1, -1
	for i := 4; i < len(c.Args) && err == nil; i++ {
		switch hasValue := i+1 < len(c.Args); {
		case c.Is(i, "replace"):
			o.replace = true
		case c.Is(i, "absttl"):
			o.absolute = true
		case c.Is(i, "idletime") && hasValue && o.frequency < 0:
			i++
			o.idle, err = c.Int(i)
			if o.idle < 0 {
				err = command.Error("ERR Invalid IDLETIME value, must be >= 0")
			}
		case c.Is(i, "freq") && hasValue && o.idle < 0:
			i++
			o.frequency, err = c.Int(i)
			if o.frequency < 0 || o.frequency > math.MaxUint8 {
				err = command.Error("ERR Invalid FREQ value, must be >= 0 and <= 255")
			}
		default:
			err = command.ErrSyntax
		}
	}
	return o, err
}

func restore(c *engine.Call) error {
	o, err := parseRestoreOptions(c)
	if err != nil {
		return err
	}
	k := c.Write(1)
	if !o.replace && k.Exists() {
		return command.Error("BUSYKEY Target key name already exists.")
	}
	expiresAt, err := c.Int(2)
	if err != nil {
		return err
	}
	if expiresAt < 0 {
		return command.Error("ERR Invalid TTL value, must be >= 0")
	}
	var kind value.Kind
	restored, text := c.Heap().Detached(), snapshot.DecodeLongString(c.Args[3])
	if text == nil {
		if kind, err = snapshot.Restore(c.Args[3], restored); err != nil {
			return restoreError(err)
		}
	}
	if expiresAt != 0 && !o.absolute {
		expiresAt = c.Now() + min(expiresAt, math.MaxInt64-c.Now())
	}
	c.Reply.OK()
	if expiresAt != 0 && c.Past(expiresAt) {
		restored.Clear()
		if k.Delete() {
			c.EffectOf("DEL", k.Name)
			c.Notify(k, config.EventGeneric, "del")
		}
		return nil
	}
	if text != nil {
		k.SetString(text, expiresAt)
	} else {
		k.Store(kind, restored, expiresAt)
	}
	if o.idle >= 0 {
		k.SetIdle(o.idle)
	} else if o.frequency >= 0 {
		k.SetFrequency(uint8(o.frequency))
	}
	if c.Effect(effect.RestoreWordCount) != nil {
		c.Engine.Effects.WriteRestore(k.Name, expiresAt, c.Args[3], c.PinArg(3))
	}
	c.Notify(k, config.EventGeneric, "restore")
	return nil
}

// restoreError keeps Redis's texts, which tools match, and adds the cause.
func restoreError(err error) error {
	if errors.Is(err, rdb.ErrPayload) {
		return command.Error("ERR DUMP payload version or checksum are wrong")
	}
	return command.Errorf("ERR Bad data format: %v", err)
}
