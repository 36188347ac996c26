package str

import (
	"math"
	"slices"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/str/hyperloglog"
	"github.com/redstart-db/redstart/internal/value"
)

func addHyperLogLogCommands(m *engine.Module) {
	m.AddCommands("hyperloglog", []engine.Command{
		{Name: "pfadd", Arity: -2, Flags: command.GrowFast, Keys: command.KeyInserted, Run: sketchAdd,
			Since: "2.8.9", Summary: "Adds elements to a HyperLogLog."},
		{Name: "pfcount", Arity: -2, Flags: command.ReadSlow | command.MayWrite, Run: sketchCount,
			Keys:  command.KeyRange(1, -1, 1, command.RW|command.Access),
			Since: "2.8.9", Summary: "Estimates the cardinality of the union of HyperLogLogs."},
		{Name: "pfmerge", Arity: -2, Flags: command.GrowSlow, Run: sketchMerge,
			Keys: slices.Concat(command.KeyAt(1, command.RW|command.Access|command.Insert),
				command.KeyRange(2, -1, 1, command.RO|command.Access)),
			Since: "2.8.9", Summary: "Merges HyperLogLogs into one."},
	})
}

const errCorruptSketch command.Error = "INVALIDOBJ Corrupted HLL object detected"

func openSketch(c *engine.Call, i int, use engine.Use) (*keyspace.Key, error) {
	k := c.Key(i, use)
	if !k.Expect(value.String) {
		return nil, command.ErrWrongType
	}
	if k.Exists() && !hyperloglog.Valid(k.Bytes()) {
		return nil, command.Error("WRONGTYPE Key is not a valid HyperLogLog string value.")
	}
	return k, nil
}

// changeSketch runs a change on a sketch, which it creates if needed, and reports
// whether it did anything.
//
// The limit on sparse sketches may differ at a replay, and the bytes must not. So
// the journal replays with no limit, and has a SET of each sketch that became dense.
func changeSketch(c *engine.Call, k *keyspace.Key, change func(maxSparse int) (bool, error)) (bool, error) {
	created, limit := !k.Exists(), c.Config().HLLSparseMaxBytes
	if created {
		hyperloglog.Create(k)
	}
	if c.FromJournal() {
		limit = math.MaxInt
	}
	wasDense := hyperloglog.Dense(k.Bytes())
	changed, err := change(limit)
	if err != nil {
		return false, errCorruptSketch
	}
	k.MarkRaw(true)
	if !wasDense && hyperloglog.Dense(k.Bytes()) {
		c.EffectOf("SET", k.Name, k.Bytes(), []byte("KEEPTTL"))
	}
	if changed = changed || created; changed {
		c.Notify(k, config.EventString, "pfadd")
	}
	return changed, nil
}

func sketchAdd(c *engine.Call) error {
	k, err := openSketch(c, 1, engine.Writing)
	if err != nil {
		return err
	}
	changed, err := changeSketch(c, k, func(maxSparse int) (bool, error) {
		return hyperloglog.Add(k, c.Args[2:], maxSparse)
	})
	c.Reply.Flag(changed)
	return err
}

// mergeSketches merges all the command's keys into u.
func mergeSketches(c *engine.Call, u *hyperloglog.Union) error {
	for i := 1; i < len(c.Args); i++ {
		k, err := openSketch(c, i, engine.Reading)
		if err != nil {
			return err
		}
		if k.Exists() && u.Add(k.Bytes()) != nil {
			return errCorruptSketch
		}
		c.Release(k)
	}
	return nil
}

func sketchCount(c *engine.Call) error {
	if len(c.Args) > 2 {
		return sketchCountUnion(c)
	}
	k, err := openSketch(c, 1, engine.Reading)
	if err != nil {
		return err
	}
	var n int64
	if k.Exists() {
		if n, err = hyperloglog.Count(k); err != nil {
			return errCorruptSketch
		}
		k.MarkRaw(true)
	}
	c.Reply.Int64(n)
	return nil
}

func sketchCountUnion(c *engine.Call) error {
	var u hyperloglog.Union
	if err := mergeSketches(c, &u); err != nil {
		return err
	}
	c.Reply.Int64(u.Estimate())
	return nil
}

func sketchMerge(c *engine.Call) error {
	var u hyperloglog.Union
	if err := mergeSketches(c, &u); err != nil {
		return err
	}
	k, err := openSketch(c, 1, engine.Writing)
	if err != nil {
		return err
	}
	_, err = changeSketch(c, k, func(maxSparse int) (bool, error) { return true, u.Store(k, maxSparse) })
	c.Reply.OK()
	return err
}
