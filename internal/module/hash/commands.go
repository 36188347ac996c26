package hash

import (
	"strconv"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/float80"
)

func addHashCommands(m *engine.Module) {
	const unorderedTip, nondeterministicTip = "nondeterministic_output_order", "nondeterministic_output"
	m.AddCommands("hash", []engine.Command{
		{Name: "hset", Arity: -4, Flags: command.GrowFast, Keys: command.KeyUpdated, Member: 2, Run: hset,
			Since: "2.0.0", Summary: "Sets fields of a hash."},
		{Name: "hmset", Arity: -4, Flags: command.GrowFast, Keys: command.KeyUpdated, Member: 2, Run: hmset,
			Since: "2.0.0", Summary: "Sets fields of a hash, like HSET, and replies OK."},
		{Name: "hsetnx", Arity: 4, Flags: command.GrowFast, Keys: command.KeyInserted, Member: 2, Run: hsetnx,
			Since: "2.0.0", Summary: "Sets a field only if it does not exist."},
		{Name: "hincrby", Arity: 4, Flags: command.GrowFast, Keys: command.KeyChanged, Member: 2, Run: hincrby,
			Since: "2.0.0", Summary: "Adds an integer to a field, which starts at zero."},
		{Name: "hincrbyfloat", Arity: 4, Flags: command.GrowFast, Keys: command.KeyChanged, Member: 2, Run: hincrbyfloat,
			Since: "2.6.0", Summary: "Adds a number to a field, which starts at zero."},
		{Name: "hdel", Arity: -3, Flags: command.WriteFast, Keys: command.KeyTrimmed, Member: 2, Run: hdel,
			Since: "2.0.0", Summary: "Deletes fields from a hash."},
		{Name: "hgetdel", Arity: -5, Flags: command.WriteFast, Keys: command.KeyPopped, Member: 4, Run: hgetdel,
			Since: "8.0.0", Summary: "Deletes fields from a hash, and returns their values."},
		{Name: "hget", Arity: 3, Flags: command.ReadFast, Keys: command.KeyRead, Member: 2, Run: hget,
			Since: "2.0.0", Summary: "Returns a field's value."},
		{Name: "hmget", Arity: -3, Flags: command.ReadFast, Keys: command.KeyRead, Member: 2, Run: hmget,
			Since: "2.0.0", Summary: "Returns the values of several fields."},
		{Name: "hexists", Arity: 3, Flags: command.ReadFast, Keys: command.KeyInspected, Member: 2, Run: hexists,
			Since: "2.0.0", Summary: "Reports whether a hash has a field."},
		{Name: "hstrlen", Arity: 3, Flags: command.ReadFast, Keys: command.KeyInspected, Member: 2, Run: hstrlen,
			Since: "3.2.0", Summary: "Returns the length of a field's value."},
		{Name: "hlen", Arity: 2, Flags: command.ReadFast, Keys: command.KeyInspected, Run: hlen,
			Since: "2.0.0", Summary: "Counts a hash's fields."},
		{Name: "hgetall", Arity: 2, Flags: command.ReadSlow, Keys: command.KeyRead, Tips: unorderedTip, Run: listHash(true, true),
			Since: "2.0.0", Summary: "Returns all fields and values of a hash."},
		{Name: "hkeys", Arity: 2, Flags: command.ReadSlow, Keys: command.KeyRead, Tips: unorderedTip, Run: listHash(true, false),
			Since: "2.0.0", Summary: "Lists a hash's fields."},
		{Name: "hvals", Arity: 2, Flags: command.ReadSlow, Keys: command.KeyRead, Tips: unorderedTip, Run: listHash(false, true),
			Since: "2.0.0", Summary: "Lists a hash's values."},
		{Name: "hrandfield", Arity: -2, Flags: command.ReadSlow, Keys: command.KeyRead, Tips: nondeterministicTip, Run: hrandfield,
			Since: "6.2.0", Summary: "Returns random fields of a hash."},
		{Name: "hscan", Arity: -3, Flags: command.ReadSlow, Keys: command.KeyRead, Tips: nondeterministicTip,
			Run:   func(c *engine.Call) error { return handler.ScanMembers(c, value.Hash) },
			Since: "2.8.0", Summary: "Iterates over a hash with a cursor."},
	})
}

func hset(c *engine.Call) error {
	added, err := hsetPairs(c)
	if err == nil {
		c.Reply.Int(added)
	}
	return err
}

func hmset(c *engine.Call) error {
	_, err := hsetPairs(c)
	if err == nil {
		c.Reply.OK()
	}
	return err
}

func hsetPairs(c *engine.Call) (added int, err error) {
	if len(c.Args)%2 != 0 {
		return 0, c.ErrArity()
	}
	k, err := c.WriteAs(1, value.Hash)
	if err != nil {
		return 0, err
	}
	return setFields(c, k, c.Args[2:], 0), nil
}

// setFields stores pairs of field and value, and returns how many were new.
func setFields(c *engine.Call, k *keyspace.Key, pairs [][]byte, expiresAt int64) (added int) {
	handler.PrefetchMembers(k, pairs, 2)
	expireNamedFields(c, k, pairs, 2)
	if len(pairs) > 2 {
		Reserve(k, len(pairs)/2)
	}
	for i := 0; i < len(pairs); i += 2 {
		if Set(k, pairs[i], pairs[i+1], expiresAt) {
			added++
		}
	}
	notifyPairs(c, k, "hset", pairs)
	return added
}

func notifyPairs(c *engine.Call, k *keyspace.Key, event string, pairs [][]byte) {
	if c.SubkeyEventsEnabled() {
		c.NotifySubkeys(k, config.EventHash, event, extractFields(pairs))
	} else {
		c.Notify(k, config.EventHash, event)
	}
}

func extractFields(pairs [][]byte) [][]byte {
	fields := make([][]byte, len(pairs)/2)
	for i := range fields {
		fields[i] = pairs[2*i]
	}
	return fields
}

func hsetnx(c *engine.Call) error {
	k, err := c.WriteAs(1, value.Hash)
	if err != nil {
		return err
	}
	_, found := GetLiveField(c, k, c.Args[2])
	if !found {
		setFields(c, k, c.Args[2:], 0)
	}
	c.Reply.Flag(!found)
	return nil
}

func hincrby(c *engine.Call) error {
	step, err := c.Int(3)
	if err != nil {
		return err
	}
	k, err := c.WriteAs(1, value.Hash)
	if err != nil {
		return err
	}
	item, found := GetLiveField(c, k, c.Args[2])
	n, ok := resp.ParseInt(item.Value)
	if found && !ok {
		return command.Error("ERR hash value is not an integer")
	}
	sum, fits := handler.AddInt64(n, step)
	if !fits {
		return handler.ErrOverflow
	}
	Set(k, c.Args[2], strconv.AppendInt(make([]byte, 0, 20), sum, 10), KeepTTL)
	c.NotifySubkeys(k, config.EventHash, "hincrby", c.Args[2:3])
	c.Reply.Int64(sum)
	return nil
}

func hincrbyfloat(c *engine.Call) error {
	step, ok := float80.Parse(c.Args[3])
	if !ok {
		return command.ErrNotFloat
	}
	if step.IsInf() {
		return command.Error("ERR value is NaN or Infinity")
	}
	k, err := c.WriteAs(1, value.Hash)
	if err != nil {
		return err
	}
	var x float80.Float
	if item, found := GetLiveField(c, k, c.Args[2]); found {
		if x, ok = float80.Parse(item.Value); !ok {
			return command.Error("ERR hash value is not a float")
		}
	}
	sum, finite := x.Add(step)
	if !finite {
		return handler.ErrNotFinite
	}
	text := sum.Append(make([]byte, 0, 64))
	Set(k, c.Args[2], text, KeepTTL)
	c.EffectOf("HSETEX", k.Name, []byte("KEEPTTL"), []byte("FIELDS"), []byte("1"), c.Args[2], text)
	c.NotifySubkeys(k, config.EventHash, "hincrbyfloat", c.Args[2:3])
	c.Reply.Bulk(text)
	return nil
}

func hdel(c *engine.Call) error {
	k, err := c.WriteAs(1, value.Hash)
	if err != nil {
		return err
	}
	handler.PrefetchMembers(k, c.Args[2:], 1)
	expireNamedFields(c, k, c.Args[2:], 1)
	deleted := make([][]byte, 0, 16)
	for _, field := range c.Args[2:] {
		if Delete(k, field) {
			deleted = append(deleted, field)
		}
	}
	propagateDeletion(c, k, deleted)
	c.Reply.Int(len(deleted))
	return nil
}

func hgetdel(c *engine.Call) error {
	k, fields, err := openFields(c, engine.Writing)
	if err != nil {
		return err
	}
	expireNamedFields(c, k, fields, 1)
	deleted := make([][]byte, 0, 16)
	c.Reply.Array(len(fields))
	for _, field := range fields {
		if _, found := replyField(c, k, field); found {
			Delete(k, field)
			deleted = append(deleted, field)
		}
	}
	propagateDeletion(c, k, deleted)
	return nil
}

// propagateDeletion journals the deletion of fields, if any, and sends its event.
func propagateDeletion(c *engine.Call, k *keyspace.Key, fields [][]byte) {
	if len(fields) == 0 {
		return
	}
	if w := c.Effect(2 + len(fields)); w != nil {
		w.String("HDEL")
		w.Bulk(k.Name)
		for _, field := range fields {
			w.Bulk(field)
		}
	}
	c.NotifySubkeys(k, config.EventHash, "hdel", fields)
}

// replyField replies with a field's value or a null, and returns its expiration time.
func replyField(c *engine.Call, k *keyspace.Key, field []byte) (expiresAt int64, found bool) {
	item, found := GetLiveField(c, k, field)
	if found {
		c.Reply.Bulk(item.Value)
	} else {
		c.Reply.Null()
	}
	return item.ExpiresAt, found
}

func hget(c *engine.Call) error {
	k, err := c.ReadAs(1, value.Hash)
	if err == nil {
		replyField(c, k, c.Args[2])
	}
	return err
}

func hmget(c *engine.Call) error {
	k, err := c.ReadAs(1, value.Hash)
	if err != nil {
		return err
	}
	handler.PrefetchMembers(k, c.Args[2:], 1)
	c.Reply.Array(len(c.Args) - 2)
	for _, field := range c.Args[2:] {
		// One long value may be named any number of times.
		replyField(c, k, field)
		if err := c.CheckReplyAhead(measureFields(c, k, c.Args[2:])); err != nil {
			return err
		}
	}
	return nil
}

func hexists(c *engine.Call) error {
	k, err := c.ReadAs(1, value.Hash)
	if err == nil {
		_, found := GetLiveField(c, k, c.Args[2])
		c.Reply.Flag(found)
	}
	return err
}

func hstrlen(c *engine.Call) error {
	k, err := c.ReadAs(1, value.Hash)
	if err == nil {
		item, _ := GetLiveField(c, k, c.Args[2])
		c.Reply.Int(len(item.Value))
	}
	return err
}

// hlen, as in Redis, counts expired fields that have not been deleted yet.
func hlen(c *engine.Call) error {
	k, err := c.ReadAs(1, value.Hash)
	if err == nil {
		c.Reply.Int(Of(k).Len())
	}
	return err
}

func listHash(fields, values bool) func(*engine.Call) error {
	return func(c *engine.Call) error {
		k, err := c.ReadAs(1, value.Hash)
		if err != nil {
			return err
		}
		v, hasExpired := Of(k), mayHaveExpiredFields(c, k)
		n := v.Len()
		if hasExpired {
			for item := range v.All {
				if c.Engine.Keys.Expired(item.ExpiresAt) {
					n--
				}
			}
		}
		if fields && values {
			c.Reply.Map(n)
		} else {
			c.Reply.Array(n)
		}
		for item := range v.All {
			if hasExpired && c.Engine.Keys.Expired(item.ExpiresAt) {
				continue
			}
			if fields {
				c.Reply.Bulk(item.Member)
			}
			if values {
				c.Reply.Bulk(item.Value)
			}
		}
		return nil
	}
}

func hrandfield(c *engine.Call) error {
	d, k, err := handler.ParseSampleRequest(c, value.Hash)
	if err != nil {
		return err
	}
	// The sample is uniform and of the right size only if it excludes expired fields.
	for mayHaveExpiredFields(c, k) && c.Engine.Keys.Expiry == keyspace.ExpiryDeletes {
		deleteExpiredFields(c, k)
	}
	if !mayHaveExpiredFields(c, k) {
		return d.Reply(c, Of(k))
	}
	live := c.Heap().Detached()
	defer live.Clear()
	for item := range Of(k).All {
		if !c.Engine.Keys.Expired(item.ExpiresAt) {
			Load(live, item)
		}
	}
	return d.Reply(c, Of(live))
}
