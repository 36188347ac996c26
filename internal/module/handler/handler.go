// Package handler holds the parsing and the handlers that several command families share.
package handler

import (
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
)

// Errors of increments.
const (
	ErrOverflow  command.Error = "ERR increment or decrement would overflow"
	ErrNotFinite command.Error = "ERR increment would produce NaN or Infinity"
)

// AddInt64 returns a + b, and whether it fits.
func AddInt64(a, b int64) (sum int64, ok bool) {
	sum = a + b
	return sum, sum < a == (b < 0)
}

// DeleteKey deletes k, and reports whether it existed.
func DeleteKey(c *engine.Call, k *keyspace.Key) bool {
	existed := k.Delete()
	if existed {
		c.Notify(k, config.EventGeneric, "del")
	}
	return existed
}

// DeleteKeys is DEL.
func DeleteKeys(c *engine.Call) error {
	deleted := 0
	for i := 1; i < len(c.Args); i++ {
		k := c.Key(i, engine.Peeking)
		if DeleteKey(c, k) {
			deleted++
		}
		c.Release(k)
	}
	c.Reply.Int(deleted)
	return nil
}
