package str

import (
	"math"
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

func addCounterCommands(m *engine.Module) {
	m.AddCommands("string", []engine.Command{
		{Name: "incr", Arity: 2, Flags: command.GrowFast, Keys: command.KeyChanged,
			Run:   func(c *engine.Call) error { return addToCounter(c, 1) },
			Since: "1.0.0", Summary: "Adds one to the integer in a string."},
		{Name: "decr", Arity: 2, Flags: command.GrowFast, Keys: command.KeyChanged,
			Run:   func(c *engine.Call) error { return addToCounter(c, -1) },
			Since: "1.0.0", Summary: "Subtracts one from the integer in a string."},
		{Name: "incrby", Arity: 3, Flags: command.GrowFast, Keys: command.KeyChanged, Run: incrementBy,
			Since: "1.0.0", Summary: "Adds to the integer in a string."},
		{Name: "decrby", Arity: 3, Flags: command.GrowFast, Keys: command.KeyChanged, Run: decrementBy,
			Since: "1.0.0", Summary: "Subtracts from the integer in a string."},
		{Name: "incrbyfloat", Arity: 3, Flags: command.GrowFast, Keys: command.KeyChanged, Run: incrementByFloat,
			Since: "2.6.0", Summary: "Adds to the floating-point number in a string."},
	})
}

// openCounter opens the first key and parses its string. A missing key counts as zero.
func openCounter[N any](c *engine.Call, parse func([]byte) (N, bool), parseErr error) (k *keyspace.Key, n N, err error) {
	if k, err = c.WriteAs(1, value.String); err != nil || !k.Exists() {
		return k, n, err
	}
	n, ok := parse(k.Bytes())
	if !ok {
		return nil, n, parseErr
	}
	return k, n, nil
}

// storeCounter replaces k's string, and keeps its expiration time.
func storeCounter(k *keyspace.Key, text []byte) {
	copy(k.Splice(0, len(k.Bytes()), len(text)), text)
	k.MarkRaw(false)
}

func incrementBy(c *engine.Call) error {
	n, err := c.Int(2)
	if err != nil {
		return err
	}
	return addToCounter(c, n)
}

func decrementBy(c *engine.Call) error {
	n, err := c.Int(2)
	if err != nil {
		return err
	}
	if n == math.MinInt64 {
		return command.Error("ERR decrement would overflow")
	}
	return addToCounter(c, -n)
}

func addToCounter(c *engine.Call, step int64) error {
	k, n, err := openCounter(c, resp.ParseInt, command.ErrNotInteger)
	if err != nil {
		return err
	}
	n, ok := handler.AddInt64(n, step)
	if !ok {
		return handler.ErrOverflow
	}
	var digits [20]byte
	storeCounter(k, strconv.AppendInt(digits[:0], n, 10))
	c.Notify(k, config.EventString, "incrby")
	c.Reply.Int64(n)
	return nil
}

func incrementByFloat(c *engine.Call) error {
	k, x, err := openCounter(c, float80.Parse, command.ErrNotFloat)
	if err != nil {
		return err
	}
	step, ok := float80.Parse(c.Args[2])
	if !ok {
		return command.ErrNotFloat
	}
	if x, ok = x.Add(step); !ok {
		return handler.ErrNotFinite
	}
	var digits [48]byte
	storeCounter(k, x.Append(digits[:0]))
	journalString(c, k, k.Bytes())
	c.Notify(k, config.EventString, "incrbyfloat")
	c.Reply.Bulk(k.Bytes())
	return nil
}
