package cluster

import (
	"cmp"
	"math"
	"slices"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/keyspace"
)

// slotCommands returns, by name, the handlers of cluster mode that need no metadata.
func slotCommands() map[string]func(*engine.Call) error {
	return map[string]func(*engine.Call) error{
		// Slots migrate atomically, so no client is ever redirected with ASK.
		"asking":                  func(c *engine.Call) error { c.Reply.OK(); return nil },
		"readonly":                setReadOnly(true),
		"readwrite":               setReadOnly(false),
		"cluster|keyslot":         func(c *engine.Call) error { c.Reply.Int(slot.Of(c.Args[2])); return nil },
		"cluster|countkeysinslot": countKeysInSlot,
		"cluster|getkeysinslot":   getKeysInSlot,
		"cluster|slot-stats":      slotStats,
	}
}

func setReadOnly(on bool) func(*engine.Call) error {
	return func(c *engine.Call) error {
		c.Client.ReadOnly = on
		c.Reply.OK()
		return nil
	}
}

func countKeysInSlot(c *engine.Call) error {
	n, err := c.Int(2)
	switch {
	case err != nil:
		return err
	case n < 0 || n >= slot.Count:
		return command.Error("ERR Invalid slot")
	case c.Engine.Router.Owns(int(n)):
		c.Reply.Int(c.DB().CountInSlot(int(n)))
	default:
		c.Reply.Int(0)
	}
	c.DependOnAll()
	return nil
}

func getKeysInSlot(c *engine.Call) error {
	n, err := c.Int(2)
	limit, limitErr := c.Int(3)
	if err = cmp.Or(err, limitErr); err != nil {
		return err
	}
	if n < 0 || n >= slot.Count || limit < 0 {
		return command.Error("ERR Invalid slot or number of keys")
	}
	mark, found := c.Reply.Mark(), 0
	if c.Engine.Router.Owns(int(n)) {
		c.DB().KeysInSlot(int(n), int(min(limit, math.MaxInt32)), func(k *keyspace.Key) {
			c.Reply.Bulk(k.Name)
			found++
		})
	}
	c.Reply.ArrayAt(mark, found)
	c.DependOnAll()
	return nil
}

// slotMetric is a field of CLUSTER SLOT-STATS.
type slotMetric struct {
	name string
	of   func(n int) int64
}

// slotMetrics returns those that cluster-slot-stats-enabled has turned on.
func slotMetrics(c *engine.Call) []slotMetric {
	e, enabled := c.Engine, c.Config().ClusterSlotStats
	metrics := []slotMetric{{"key-count", func(n int) int64 { return int64(c.DB().CountInSlot(n)) }}}
	if slices.Contains(enabled, "yes") || slices.Contains(enabled, "cpu") {
		metrics = append(metrics, slotMetric{"cpu-usec", func(n int) int64 { return e.Router.SlotUsage(n).CPU.Microseconds() }})
	}
	if slices.Contains(enabled, "yes") || slices.Contains(enabled, "net") {
		metrics = append(metrics,
			slotMetric{"network-bytes-in", func(n int) int64 { return e.Router.SlotUsage(n).In }},
			slotMetric{"network-bytes-out", func(n int) int64 { return e.Router.SlotUsage(n).Out }})
	}
	return metrics
}

func slotStats(c *engine.Call) (err error) {
	metrics := slotMetrics(c)
	chosen := slices.Collect(c.Engine.Router.Slots(routing.Served).Union(c.Engine.Router.Slots(routing.Frozen)).All())
	switch {
	case c.Is(2, "slotsrange") && len(c.Args) == 5:
		chosen, err = slotsInRange(c, chosen)
	case c.Is(2, "orderby"):
		chosen, err = slotsInOrder(c, chosen, metrics)
	default:
		err = c.ErrSubcommand()
	}
	if err != nil {
		return err
	}
	c.Reply.Array(len(chosen))
	for _, n := range chosen {
		c.Reply.Array(2)
		c.Reply.Int(n)
		c.Reply.Map(len(metrics))
		for _, m := range metrics {
			c.Reply.String(m.name)
			c.Reply.Int64(m.of(n))
		}
	}
	c.DependOnAll()
	return nil
}

func slotsInRange(c *engine.Call, owned []int) ([]int, error) {
	const invalid = "ERR Invalid or out of range slot"
	first, err := c.IntIn(3, 0, slot.Count-1, invalid)
	last, lastErr := c.IntIn(4, 0, slot.Count-1, invalid)
	if err = cmp.Or(err, lastErr); err != nil {
		return nil, err
	}
	if first > last {
		return nil, command.Errorf("ERR Start slot number %d is greater than end slot number %d", first, last)
	}
	return slices.DeleteFunc(owned, func(n int) bool { return n < int(first) || n > int(last) }), nil
}

func slotsInOrder(c *engine.Call, owned []int, metrics []slotMetric) (_ []int, err error) {
	by := slices.IndexFunc(metrics, func(m slotMetric) bool { return c.Is(3, m.name) })
	if by < 0 {
		return nil, command.Error("ERR Unrecognized sort metric for ORDERBY.")
	}
	limit, sign, limits, orders := int64(slot.Count), -1, 0, 0
	for i := 4; i < len(c.Args); i++ {
		switch {
		case c.Is(i, "limit") && i+1 < len(c.Args):
			i, limits = i+1, limits+1
			limit, err = c.IntIn(i, 1, slot.Count, "ERR Limit has to lie in between 1 and 16384 (maximum number of slots).")
		case c.Is(i, "asc"):
			sign, orders = 1, orders+1
		case c.Is(i, "desc"):
			orders++
		default:
			err = command.ErrSyntax
		}
		if err != nil {
			return nil, err
		}
		if limits > 1 || orders > 1 {
			return nil, command.Error("ERR Multiple filters of the same type are disallowed.")
		}
	}
	of := metrics[by].of
	slices.SortFunc(owned, func(a, b int) int { return cmp.Or(sign*cmp.Compare(of(a), of(b)), a-b) })
	return owned[:min(len(owned), int(limit))], nil
}
