package hash

import (
	"bytes"
	"iter"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/value"
)

// An expired field stays in its hash until active expiration deletes it or a command names it. Either
// way an HDEL is journaled before any effect of the command, so a replay does not depend on the clock.

// timeFormat has the handlers for one unit and origin of an expiration time.
type timeFormat handler.TimeSpec

func addExpiryCommands(m *engine.Module) {
	const nondeterministicTip = "nondeterministic_output"
	inSeconds, inMillis := timeFormat{Seconds: true, Relative: true}, timeFormat{Relative: true}
	atSecond, atMilli := timeFormat{Seconds: true}, timeFormat{}
	m.AddCommands("hash", []engine.Command{
		{Name: "hexpire", Arity: -6, Flags: command.WriteFast, Keys: command.KeyUpdated, Member: 5, Run: inSeconds.hexpire,
			Since: "7.4.0", Summary: "Makes fields expire after some seconds."},
		{Name: "hpexpire", Arity: -6, Flags: command.WriteFast, Keys: command.KeyUpdated, Member: 5, Run: inMillis.hexpire,
			Since: "7.4.0", Summary: "Makes fields expire after some milliseconds."},
		{Name: "hexpireat", Arity: -6, Flags: command.WriteFast, Keys: command.KeyUpdated, Member: 5, Run: atSecond.hexpire,
			Since: "7.4.0", Summary: "Makes fields expire at a Unix time in seconds."},
		{Name: "hpexpireat", Arity: -6, Flags: command.WriteFast, Keys: command.KeyUpdated, Member: 5, Run: atMilli.hexpire,
			Since: "7.4.0", Summary: "Makes fields expire at a Unix time in milliseconds."},
		{Name: "httl", Arity: -5, Flags: command.ReadFast, Keys: command.KeyRead, Member: 4, Tips: nondeterministicTip, Run: inSeconds.httl,
			Since: "7.4.0", Summary: "Returns the TTL of fields in seconds."},
		{Name: "hpttl", Arity: -5, Flags: command.ReadFast, Keys: command.KeyRead, Member: 4, Tips: nondeterministicTip, Run: inMillis.httl,
			Since: "7.4.0", Summary: "Returns the TTL of fields in milliseconds."},
		{Name: "hexpiretime", Arity: -5, Flags: command.ReadFast, Keys: command.KeyRead, Member: 4, Run: atSecond.httl,
			Since: "7.4.0", Summary: "Returns the expiration time of fields, in Unix seconds."},
		{Name: "hpexpiretime", Arity: -5, Flags: command.ReadFast, Keys: command.KeyRead, Member: 4, Run: atMilli.httl,
			Since: "7.4.0", Summary: "Returns the expiration time of fields, in Unix milliseconds."},
		{Name: "hpersist", Arity: -5, Flags: command.WriteFast, Keys: command.KeyUpdated, Member: 4, Run: hpersist,
			Since: "7.4.0", Summary: "Removes the TTL of fields."},
		{Name: "hgetex", Arity: -5, Flags: command.WriteFast, Keys: command.KeyChanged, Run: hgetex,
			Since: "8.0.0", Summary: "Returns the values of fields, and can change when they expire."},
		{Name: "hsetex", Arity: -6, Flags: command.GrowFast, Keys: command.KeyUpdated, Run: hsetex,
			Since: "8.0.0", Summary: "Sets fields, with an optional condition and TTL."},
	})
}

// The per-field results of the commands in this file.
const (
	fieldMissing    = -2
	fieldPersistent = -1
	fieldUnchanged  = 0
	fieldChanged    = 1
	fieldDeleted    = 2
)

// mayHaveExpiredFields reports whether the hash may hold an expired field.
func mayHaveExpiredFields(c *engine.Call, k *keyspace.Key) bool {
	return c.Engine.Keys.Expired(k.SubkeyExpiry())
}

// deleteExpiredFields deletes up to a few hundred expired fields, and updates the sub-key
// expiration time.
func deleteExpiredFields(c *engine.Call, k *keyspace.Key) {
	c.ExpireFields(k, func(k *keyspace.Key) (fields [][]byte) {
		k.SetSubkeyExpiry(DeleteExpired(k, c.Now(), func(field []byte) { fields = append(fields, bytes.Clone(field)) }))
		return fields
	})
}

// GetLiveField returns a field, unless it is missing or has expired.
func GetLiveField(c *engine.Call, k *keyspace.Key, field []byte) (value.Item, bool) {
	item, found := Get(k, field)
	if !c.Engine.Keys.Expired(item.ExpiresAt) {
		return item, found
	}
	if c.Engine.Keys.Expiry == keyspace.ExpiryDeletes || c.Command.Flags&command.Write != 0 {
		name := bytes.Clone(field)
		c.ExpireFields(k, func(k *keyspace.Key) [][]byte {
			Delete(k, name)
			return [][]byte{name}
		})
	}
	return value.Item{}, false
}

// expireNamedFields deletes the expired ones of every step-th field. A command
// that changes several calls it first, so that its own changes come after.
func expireNamedFields(c *engine.Call, k *keyspace.Key, fields [][]byte, step int) {
	if mayHaveExpiredFields(c, k) {
		for i := 0; i < len(fields); i += step {
			GetLiveField(c, k, fields[i])
		}
	}
}

// expireField sets an existing field's expiration time, or deletes the field if that has passed.
func expireField(c *engine.Call, k *keyspace.Key, field []byte, expiresAt int64) int {
	if c.Past(expiresAt) {
		Delete(k, field)
		return fieldDeleted
	}
	SetExpiresAt(k, field, expiresAt)
	return fieldChanged
}

// propagateExpiration journals the changes of expireField to fields, if any, and sends their event.
func propagateExpiration(c *engine.Call, k *keyspace.Key, fields [][]byte, expiresAt int64) {
	if c.Past(expiresAt) || len(fields) == 0 {
		propagateDeletion(c, k, fields)
		return
	}
	if w := c.Effect(5 + len(fields)); w != nil {
		w.String("HPEXPIREAT")
		w.Bulk(k.Name)
		w.BulkInt(expiresAt)
		writeFieldList(w, fields, 1)
	}
	c.NotifySubkeys(k, config.EventHash, "hexpire", fields)
}

func (t timeFormat) hexpire(c *engine.Call) error {
	k, err := c.WriteAs(1, value.Hash)
	if err != nil {
		return err
	}
	expiresAt, err := t.parseExpiresAt(c, 2)
	if err != nil {
		return err
	}
	fields, conditions, err := parseHexpire(c)
	if err != nil {
		return err
	}
	expireNamedFields(c, k, fields, 1)
	changed := make([][]byte, 0, 16)
	c.Reply.Array(len(fields))
	for _, field := range fields {
		switch item, found := Get(k, field); {
		case !found:
			c.Reply.Int(fieldMissing)
		case !conditions.Allow(item.ExpiresAt, expiresAt):
			c.Reply.Int(fieldUnchanged)
		default:
			c.Reply.Int(expireField(c, k, field, expiresAt))
			changed = append(changed, field)
		}
	}
	propagateExpiration(c, k, changed, expiresAt)
	return nil
}

func (t timeFormat) httl(c *engine.Call) error {
	k, fields, err := openFields(c, engine.Reading)
	if err != nil {
		return err
	}
	c.Reply.Array(len(fields))
	for _, field := range fields {
		// Redis reports a field as missing here one millisecond before its value expires.
		switch item, found := Get(k, field); {
		case !found || item.ExpiresAt != 0 && c.Past(item.ExpiresAt):
			c.Reply.Int(fieldMissing)
		case item.ExpiresAt == 0:
			c.Reply.Int(fieldPersistent)
		default:
			n := item.ExpiresAt
			if t.Relative {
				n -= c.Now()
			}
			if t.Seconds {
				n = (n + 999) / 1000
			}
			c.Reply.Int64(n)
		}
	}
	return nil
}

func hpersist(c *engine.Call) error {
	k, fields, err := openFields(c, engine.Writing)
	if err != nil {
		return err
	}
	expireNamedFields(c, k, fields, 1)
	changed := make([][]byte, 0, 16)
	c.Reply.Array(len(fields))
	for _, field := range fields {
		switch item, found := Get(k, field); {
		case !found:
			c.Reply.Int(fieldMissing)
		case item.ExpiresAt == 0:
			c.Reply.Int(fieldPersistent)
		default:
			SetExpiresAt(k, field, 0)
			changed = append(changed, field)
			c.Reply.Int(fieldChanged)
		}
	}
	if len(changed) > 0 {
		c.NotifySubkeys(k, config.EventHash, "hpersist", changed)
	}
	return nil
}

// checkFieldsReply refuses an oversized reply with the fields' values: one long
// value may be named any number of times.
func checkFieldsReply(c *engine.Call, k *keyspace.Key, fields [][]byte) error {
	if len(fields) == 1 {
		return nil
	}
	total := 0
	for size := range measureFields(c, k, fields) {
		total += size
	}
	return c.CheckReplyOf(total)
}

// measureFields yields the bytes that the value of each live field takes in a reply.
func measureFields(c *engine.Call, k *keyspace.Key, fields [][]byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, field := range fields {
			item, found := Get(k, field)
			if found && !c.Engine.Keys.Expired(item.ExpiresAt) && !yield(engine.BulkSize(len(item.Value))) {
				return
			}
		}
	}
}

func hgetex(c *engine.Call) error {
	k, err := c.WriteAs(1, value.Hash)
	if err != nil {
		return err
	}
	o, err := parseFieldOptions(c, false)
	if err != nil {
		return err
	}
	if err := checkFieldsReply(c, k, o.args); err != nil {
		return err
	}
	expireNamedFields(c, k, o.args, 1)
	changed := make([][]byte, 0, 16)
	c.Reply.Array(len(o.args))
	for _, field := range o.args {
		switch expiresAt, found := replyField(c, k, field); {
		case found && o.expiresAt != 0:
			expireField(c, k, field, o.expiresAt)
			changed = append(changed, field)
		case expiresAt != 0 && o.persist:
			SetExpiresAt(k, field, 0)
			changed = append(changed, field)
		}
	}
	if !o.persist {
		propagateExpiration(c, k, changed, o.expiresAt)
	} else if len(changed) > 0 {
		c.NotifySubkeys(k, config.EventHash, "hpersist", changed)
	}
	return nil
}

func hsetex(c *engine.Call) error {
	o, err := parseFieldOptions(c, true)
	if err != nil {
		return err
	}
	k, err := c.WriteAs(1, value.Hash)
	if err != nil {
		return err
	}
	for i := 0; o.conditional && i < len(o.args); i += 2 {
		if _, found := GetLiveField(c, k, o.args[i]); found != o.mustExist {
			c.Reply.Int(0)
			return nil
		}
	}
	switch {
	case o.keepTTL:
		setFields(c, k, o.args, KeepTTL)
	case o.expiresAt == 0:
		setFields(c, k, o.args, 0)
	case c.Past(o.expiresAt):
		setFields(c, k, o.args, KeepTTL)
		fields := extractFields(o.args)
		for _, field := range fields {
			Delete(k, field)
		}
		propagateDeletion(c, k, fields)
	default:
		setExpiringFields(c, k, o.args, o.expiresAt)
	}
	c.Reply.Int(1)
	return nil
}

func setExpiringFields(c *engine.Call, k *keyspace.Key, pairs [][]byte, expiresAt int64) {
	setFields(c, k, pairs, expiresAt)
	if w := c.Effect(6 + len(pairs)); w != nil {
		w.String("HSETEX")
		w.Bulk(k.Name)
		w.String("PXAT")
		w.BulkInt(expiresAt)
		writeFieldList(w, pairs, 2)
	}
	notifyPairs(c, k, "hexpire", pairs)
}
