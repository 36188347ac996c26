package str

import (
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/value"
)

func addStringCommands(m *engine.Module) {
	m.AddCommands("string", []engine.Command{
		{Name: "get", Arity: 2, Flags: command.ReadFast, Keys: command.KeyRead, Run: get,
			Since: "1.0.0", Summary: "Returns a key's string."},
		{Name: "mget", Arity: -2, Flags: command.ReadFast, Run: getMany,
			Keys: command.KeyRange(1, -1, 1, command.RO|command.Access), Tips: "request_policy:multi_shard",
			Since: "1.0.0", Summary: "Returns the strings of several keys."},
		{Name: "getdel", Arity: 2, Flags: command.WriteFast, Keys: command.KeyPopped, Run: getAndDelete,
			Since: "6.2.0", Summary: "Returns a key's string and deletes the key."},
		{Name: "getex", Arity: -2, Flags: command.WriteFast, Keys: command.KeyChanged, Run: getAndExpire,
			Since: "6.2.0", Summary: "Returns a key's string and sets or removes its TTL."},
		{Name: "strlen", Arity: 2, Flags: command.ReadFast, Keys: command.KeyInspected, Run: stringLength,
			Since: "2.2.0", Summary: "Returns how many bytes a string has."},
		{Name: "getrange", Arity: 4, Flags: command.ReadSlow, Keys: command.KeyRead, Run: getRange,
			Since: "2.4.0", Summary: "Returns the bytes of a string between two offsets."},
		{Name: "substr", Arity: 4, Flags: command.ReadSlow, Keys: command.KeyRead, Run: getRange,
			Since: "1.0.0", Summary: "An older name for GETRANGE."},
		{Name: "setrange", Arity: 4, Flags: command.GrowSlow, Keys: command.KeyUpdated, Run: setRange,
			Since: "2.2.0", Summary: "Overwrites a string from an offset on, padding it with zeros if needed."},
		{Name: "append", Arity: 3, Flags: command.GrowFast, Keys: command.KeyInserted, Run: appendString,
			Since: "2.0.0", Summary: "Adds bytes to the end of a string."},
	})
}

func replyString(c *engine.Call, k *keyspace.Key) {
	if k.Kind() == value.String {
		c.ReplyFrom(k, k.Bytes())
	} else {
		c.Reply.Null()
	}
}

func get(c *engine.Call) error {
	k, err := c.ReadAs(1, value.String)
	if err != nil {
		return err
	}
	replyString(c, k)
	return nil
}

func getMany(c *engine.Call) error {
	sizes := func(yield func(int) bool) {
		for _, name := range c.Args[1:] {
			k, size := c.Open(c.DB(), name, engine.Peeking), 0
			if k.Kind() == value.String {
				size = engine.BulkSize(len(k.Bytes()))
			}
			c.Release(k)
			if !yield(size) {
				return
			}
		}
	}
	c.Reply.Array(len(c.Args) - 1)
	for i := 1; i < len(c.Args); i++ {
		k := c.Read(i)
		replyString(c, k)
		c.Release(k)
		// One long value may be named any number of times.
		if err := c.CheckReplyAhead(sizes); err != nil {
			return err
		}
	}
	return nil
}

func getAndDelete(c *engine.Call) error {
	k, err := c.ReadAs(1, value.String)
	if err != nil {
		return err
	}
	replyString(c, k)
	handler.DeleteKey(c, k)
	return nil
}

func getAndExpire(c *engine.Call) error {
	o, err := parseSetOptions(c, 2, optTimes|optPersist)
	if err != nil {
		return err
	}
	k, err := c.ReadAs(1, value.String)
	if err != nil {
		return err
	}
	replyString(c, k)
	if !k.Exists() {
		return nil
	}
	expiresAt, err := o.parseExpiresAt(c)
	switch {
	case err != nil:
		return err
	case expiresAt != 0:
		handler.ExpireKey(c, k, expiresAt)
	case o.has(optPersist):
		handler.PersistKey(c, k)
	}
	return nil
}

func stringLength(c *engine.Call) error {
	k, err := c.ReadAs(1, value.String)
	if err != nil {
		return err
	}
	c.Reply.Int(len(k.Bytes()))
	return nil
}

func getRange(c *engine.Call) error {
	start, err := c.Int(2)
	if err != nil {
		return err
	}
	end, err := c.Int(3)
	if err != nil {
		return err
	}
	k, err := c.ReadAs(1, value.String)
	if err != nil {
		return err
	}
	value := k.Bytes()
	from, to := byteRange(start, end, int64(len(value)))
	c.ReplyFrom(k, value[from:to])
	return nil
}

// byteRange turns inclusive offsets, which count from the end if negative, into
// slice bounds. Unlike in a list, an end before the first byte means that byte.
func byteRange(start, end, length int64) (from, to int64) {
	if end < start && start < 0 {
		return 0, 0
	}
	if start < 0 {
		start = max(start+length, 0)
	}
	if end < 0 {
		end = max(end+length, 0)
	}
	to = min(end, length-1) + 1
	return min(start, to), to
}

// checkStringSize refuses to let a string grow to the given length. A negative
// length is one that has overflowed.
func checkStringSize(c *engine.Call, length int64) error {
	limit := min(c.Config().ProtoMaxBulkLen, keyspace.MaxValueSize)
	if c.Context == engine.Replayed { // the setting may have been higher at the time
		limit = keyspace.MaxValueSize
	}
	if length < 0 || length > limit {
		return command.Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
	}
	return nil
}

// growString returns k's string for changing in place, first created or padded
// with zeros so that it has at least n bytes.
func growString(k *keyspace.Key, n int) []byte {
	if oldLength := len(k.Bytes()); oldLength < n || !k.Exists() {
		clear(k.Splice(oldLength, 0, n-oldLength)[oldLength:])
	}
	k.Edit()
	k.MarkRaw(true)
	return k.Bytes()
}

func setRange(c *engine.Call) error {
	offset, err := c.Int(2)
	if err != nil {
		return err
	}
	if offset < 0 {
		return command.Error("ERR offset is out of range")
	}
	k, err := c.WriteAs(1, value.String)
	if err != nil {
		return err
	}
	if patch := c.Args[3]; len(patch) > 0 {
		end := offset + int64(len(patch))
		if err := checkStringSize(c, end); err != nil {
			return err
		}
		copy(growString(k, int(end))[offset:], patch)
		c.Notify(k, config.EventString, "setrange")
	}
	c.Reply.Int(len(k.Bytes()))
	return nil
}

func appendString(c *engine.Call) error {
	k, err := c.WriteAs(1, value.String)
	if err != nil {
		return err
	}
	existed, oldLength, suffix := k.Exists(), len(k.Bytes()), c.Args[2]
	if err := checkStringSize(c, int64(oldLength+len(suffix))); err != nil {
		return err
	}
	copy(k.Splice(oldLength, 0, len(suffix))[oldLength:], suffix)
	k.MarkRaw(existed)
	c.Notify(k, config.EventString, "append")
	c.Reply.Int(oldLength + len(suffix))
	return nil
}
