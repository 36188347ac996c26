package generic

import (
	"bytes"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/handler"
)

func addExpireCommands(m *engine.Module) {
	var (
		seconds          = timeFormat{Seconds: true, Relative: true}
		milliseconds     = timeFormat{Relative: true}
		unixSeconds      = timeFormat{Seconds: true}
		unixMilliseconds = timeFormat{}
	)
	addKeyspaceCommands(m, "generic", []engine.Command{
		{Name: "expire", Arity: -3, Flags: command.WriteFast, Keys: command.KeyUpdated, Run: seconds.expire,
			Since: "1.0.0", Summary: "Makes a key expire in a number of seconds."},
		{Name: "pexpire", Arity: -3, Flags: command.WriteFast, Keys: command.KeyUpdated, Run: milliseconds.expire,
			Since: "2.6.0", Summary: "Makes a key expire in a number of milliseconds."},
		{Name: "expireat", Arity: -3, Flags: command.WriteFast, Keys: command.KeyUpdated, Run: unixSeconds.expire,
			Since: "1.2.0", Summary: "Makes a key expire at a Unix time in seconds."},
		{Name: "pexpireat", Arity: -3, Flags: command.WriteFast, Keys: command.KeyUpdated, Run: unixMilliseconds.expire,
			Since: "2.6.0", Summary: "Makes a key expire at a Unix time in milliseconds."},
		{Name: "ttl", Arity: 2, Flags: command.ReadFast, Keys: command.KeyRead, Run: seconds.replyTTL, Tips: "nondeterministic_output",
			Since: "1.0.0", Summary: "Returns a key's TTL in seconds."},
		{Name: "pttl", Arity: 2, Flags: command.ReadFast, Keys: command.KeyRead, Run: milliseconds.replyTTL, Tips: "nondeterministic_output",
			Since: "2.6.0", Summary: "Returns a key's TTL in milliseconds."},
		{Name: "expiretime", Arity: 2, Flags: command.ReadFast, Keys: command.KeyRead, Run: unixSeconds.replyTTL,
			Since: "7.0.0", Summary: "Returns a key's expiration time as a Unix time in seconds."},
		{Name: "pexpiretime", Arity: 2, Flags: command.ReadFast, Keys: command.KeyRead, Run: unixMilliseconds.replyTTL,
			Since: "7.0.0", Summary: "Returns a key's expiration time as a Unix time in milliseconds."},
		{Name: "persist", Arity: 2, Flags: command.WriteFast, Keys: command.KeyUpdated, Run: persist,
			Since: "2.2.0", Summary: "Removes a key's TTL."},
	})
}

// timeFormat has the handlers for one unit and origin of an expiration time.
type timeFormat handler.TimeSpec

func parseExpireConditions(c *engine.Call) (conditions handler.ExpireConditions, err error) {
	for i := 3; i < len(c.Args); i++ {
		if !conditions.ParseOption(c, i) {
			word, _, _ := bytes.Cut(c.Args[i], []byte{0})
			return conditions, command.Errorf("ERR Unsupported option %s", bytes.TrimRight(word, "\r\n"))
		}
	}
	switch {
	case conditions.NX && (conditions.XX || conditions.GT || conditions.LT):
		err = command.Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case conditions.GT && conditions.LT:
		err = command.Error("ERR GT and LT options at the same time are not compatible")
	}
	return conditions, err
}

func (t timeFormat) expire(c *engine.Call) error {
	conditions, err := parseExpireConditions(c)
	if err != nil {
		return err
	}
	n, err := c.Int(2)
	if err != nil {
		return err
	}
	expiresAt, err := handler.TimeSpec(t).ToUnixMilli(c, n)
	if err != nil {
		return err
	}
	k := c.Write(1)
	allowed := k.Exists() && conditions.Allow(k.ExpiresAt(), expiresAt)
	if allowed {
		handler.ExpireKey(c, k, expiresAt)
	}
	c.Reply.Flag(allowed)
	return nil
}

func (t timeFormat) replyTTL(c *engine.Call) error {
	const noKey, noTTL = -2, -1
	k := c.Key(1, engine.Counting)
	switch n := k.ExpiresAt(); {
	case !k.Exists():
		c.Reply.Int(noKey)
	case n == 0:
		c.Reply.Int(noTTL)
	default:
		if t.Relative {
			n = max(n-c.Now(), 0)
		}
		if t.Seconds {
			n = int64((uint64(n) + 500) / 1000)
		}
		c.Reply.Int64(n)
	}
	return nil
}

func persist(c *engine.Call) error {
	c.Reply.Flag(handler.PersistKey(c, c.Write(1)))
	return nil
}
