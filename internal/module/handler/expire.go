package handler

import (
	"math"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
)

// TimeSpec is the unit and origin of an expiration time. The zero value is Unix milliseconds.
type TimeSpec struct{ Seconds, Relative bool }

// ErrExpireTime returns the reply to an expiration time that is out of range.
func ErrExpireTime(c *engine.Call) error {
	return command.Errorf("ERR invalid expire time in '%s' command", c.Command.Name)
}

// ToUnixMilli returns n as Unix milliseconds.
func (t TimeSpec) ToUnixMilli(c *engine.Call, n int64) (int64, error) {
	fits := true
	if t.Seconds {
		n, fits = n*1000, n >= math.MinInt64/1000 && n <= math.MaxInt64/1000
	}
	if t.Relative && fits {
		n, fits = AddInt64(n, c.Now())
	}
	if !fits {
		return 0, ErrExpireTime(c)
	}
	return n, nil
}

// ExpireKey sets k's expiration time, or deletes k if that has passed, and journals the result
// instead of the command.
func ExpireKey(c *engine.Call, k *keyspace.Key, expiresAt int64) {
	if expiresAt <= 0 || c.Past(expiresAt) {
		if DeleteKey(c, k) {
			c.EffectOf("DEL", k.Name)
		}
		return
	}
	k.SetExpiresAt(expiresAt)
	if w := c.Effect(3); w != nil {
		w.String("PEXPIREAT")
		w.Bulk(k.Name)
		w.BulkInt(expiresAt)
	}
	c.Notify(k, config.EventGeneric, "expire")
}

// PersistKey removes k's expiration time, and reports whether it had one.
func PersistKey(c *engine.Call, k *keyspace.Key) bool {
	if k.ExpiresAt() == 0 {
		return false
	}
	k.SetExpiresAt(0)
	c.Notify(k, config.EventGeneric, "persist")
	return true
}

// ExpireConditions are the options NX, XX, GT and LT.
type ExpireConditions struct{ NX, XX, GT, LT bool }

// ParseOption adds the condition that argument i names, and reports whether it names one.
func (conditions *ExpireConditions) ParseOption(c *engine.Call, i int) bool {
	switch {
	case c.Is(i, "nx"):
		conditions.NX = true
	case c.Is(i, "xx"):
		conditions.XX = true
	case c.Is(i, "gt"):
		conditions.GT = true
	case c.Is(i, "lt"):
		conditions.LT = true
	default:
		return false
	}
	return true
}

// Allow reports whether expiresAt may replace old. An old of zero, for no TTL, is later than any time.
func (conditions ExpireConditions) Allow(old, expiresAt int64) bool {
	if old == 0 {
		return !conditions.XX && !conditions.GT
	}
	return !conditions.NX && (!conditions.GT || expiresAt > old) && (!conditions.LT || expiresAt < old)
}
