package generic

import (
	"bytes"
	"math"
	"strings"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/value"
)

func addScanCommands(m *engine.Module) {
	addKeyspaceCommands(m, "generic", []engine.Command{
		{Name: "scan", Arity: -2, Flags: command.ReadSlow, Run: scanKeys,
			Tips:  "nondeterministic_output request_policy:special response_policy:special",
			Since: "2.8.0", Summary: "Returns some of the database's keys, and the next cursor."},
		{Name: "keys", Arity: 2, Flags: command.ReadSlow, ACL: acl.Dangerous, Run: matchKeys,
			Tips:  "request_policy:all_shards nondeterministic_output_order",
			Since: "1.0.0", Summary: "Returns all the keys that match a pattern."},
		{Name: "randomkey", Arity: 1, Flags: command.ReadSlow, Run: randomKey,
			Tips:  "request_policy:all_shards response_policy:special nondeterministic_output",
			Since: "1.0.0", Summary: "Returns the name of a key chosen at random."},
	})
}

// writeKeys takes one step of a scan, and writes the names that pass its filters.
func writeKeys(c *engine.Call, cursor uint64, o *handler.ScanOptions) (n int, next uint64) {
	write := func(k *keyspace.Key) {
		if o.Matches(k.Name) && (!o.HasType || strings.EqualFold(string(o.TypeName), k.Type().Name)) {
			c.Reply.Bulk(k.Name)
			n++
		}
	}
	if patternSlot, ok := slot.OfPattern(o.Pattern); ok && o.HasPattern && c.Engine.Clustered() {
		next = c.DB().ScanSlot(patternSlot, cursor, o.Count, write)
	} else {
		next = c.DB().Scan(cursor, o.Count, write)
	}
	return n, next
}

func scanKeys(c *engine.Call) error {
	cursor, err := handler.ParseCursor(c, 1)
	if err != nil {
		return err
	}
	o, err := handler.ParseScanOptions(c, 2, value.None)
	if err != nil {
		return err
	}
	mark := c.Reply.Mark()
	n, next := writeKeys(c, cursor, &o)
	handler.ReplyScan(c, mark, n, next)
	return nil
}

func matchKeys(c *engine.Call) error {
	o := handler.ScanOptions{Count: math.MaxInt32}
	o.SetPattern(c.Args[1])
	mark := c.Reply.Mark()
	total, cursor := writeKeys(c, 0, &o)
	for cursor != 0 {
		n, next := writeKeys(c, cursor, &o)
		total, cursor = total+n, next
	}
	c.Reply.ArrayAt(mark, total)
	return nil
}

// randomKey deletes the expired keys that it samples. After maxAttempts it scans
// for any live key, which is faster than deleting the rest and ends even in CLIENT PAUSE.
func randomKey(c *engine.Call) error {
	const maxAttempts = 100
	db := c.DB()
	for i := 0; i < maxAttempts && db.Len() > 0; i++ {
		k := c.Open(db, bytes.Clone(db.RandomName()), engine.Peeking)
		if k.Exists() {
			c.Reply.Bulk(k.Name)
			return nil
		}
		c.Release(k)
	}
	found := false
	first := func(k *keyspace.Key) {
		if !found {
			c.Reply.Bulk(k.Name)
			found = true
		}
	}
	for cursor := db.Scan(0, maxAttempts, first); !found && cursor != 0; {
		cursor = db.Scan(cursor, maxAttempts, first)
	}
	if !found {
		c.Reply.Null()
	}
	return nil
}
