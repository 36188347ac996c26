package generic

import (
	"math"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
)

func addDatabaseCommands(m *engine.Module) {
	const allShardsTip = "request_policy:all_shards response_policy:all_succeeded"
	addKeyspaceCommands(m, "server", []engine.Command{
		{Name: "dbsize", Arity: 1, Flags: command.ReadFast, Run: databaseSize,
			Tips:  "request_policy:all_shards response_policy:agg_sum",
			Since: "1.0.0", Summary: "Returns how many keys the database has."},
		{Name: "flushdb", Arity: -1, Flags: command.WriteSlow | command.Flushes, ACL: acl.Dangerous, Run: flushDatabase, Tips: allShardsTip,
			Since: "1.0.0", Summary: "Deletes every key of the database."},
		{Name: "flushall", Arity: -1, Flags: command.WriteSlow | command.Flushes, ACL: acl.Dangerous, Run: flushAll, Tips: allShardsTip,
			Since: "1.0.0", Summary: "Deletes every key of every database."},
		{Name: "swapdb", Arity: 3, Flags: command.WriteFast, ACL: acl.Dangerous, Run: swapDatabases,
			Since: "4.0.0", Summary: "Exchanges the keys of two databases."},
	})
}

func databaseSize(c *engine.Call) error {
	c.Reply.Int(c.DB().Len())
	return nil
}

func flushDatabase(c *engine.Call) error { return flushDatabases(c, c.DB()) }

func flushAll(c *engine.Call) error {
	dbs := make([]*keyspace.DB, c.Engine.Keys.Databases())
	for i := range dbs {
		dbs[i] = c.Engine.Keys.DB(i)
	}
	return flushDatabases(c, dbs...)
}

// flushDatabases treats SYNC as ASYNC: the keys are deleted at once, and their
// memory is freed in the background.
func flushDatabases(c *engine.Call, dbs ...*keyspace.DB) error {
	if len(c.Args) > 2 || len(c.Args) == 2 && !c.Is(1, "sync") && !c.Is(1, "async") {
		return command.ErrSyntax
	}
	if err := c.Flush(dbs...); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}

func swapDatabases(c *engine.Call) error {
	if c.Engine.Clustered() {
		return command.Error("ERR SWAPDB is not allowed in cluster mode")
	}
	if _, err := c.IntIn(1, math.MinInt32, math.MaxInt32, "ERR invalid first DB index"); err != nil {
		return err
	}
	if _, err := c.IntIn(2, math.MinInt32, math.MaxInt32, "ERR invalid second DB index"); err != nil {
		return err
	}
	a, err := c.DBAt(1)
	if err != nil {
		return err
	}
	b, err := c.DBAt(2)
	if err != nil {
		return err
	}
	c.Swap(a, b)
	c.Reply.OK()
	return nil
}
