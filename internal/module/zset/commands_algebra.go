package zset

import (
	"math"
	"slices"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

func addAlgebraCommands(m *engine.Module) {
	sourceKeys := command.KeysCounted(1, 1, command.RO|command.Access)
	storeKeys := append(command.KeyAt(1, command.OW|command.Update), command.KeysCounted(2, 1, command.RO|command.Access)...)
	union := zsetOperation{combine: Union, weighted: true}
	intersection := zsetOperation{combine: Intersect, weighted: true}
	difference := zsetOperation{combine: Subtract}
	m.AddCommands("sorted-set", []engine.Command{
		{Name: "zunion", Arity: -3, Flags: command.ReadSlow, Keys: sourceKeys, Run: union.reply,
			Since: "6.2.0", Summary: "Returns the union of sorted sets."},
		{Name: "zunionstore", Arity: -4, Flags: command.GrowSlow, Keys: storeKeys, Run: union.store,
			Since: "2.0.0", Summary: "Stores the union of sorted sets."},
		{Name: "zinter", Arity: -3, Flags: command.ReadSlow, Keys: sourceKeys, Run: intersection.reply,
			Since: "6.2.0", Summary: "Returns the intersection of sorted sets."},
		{Name: "zinterstore", Arity: -4, Flags: command.GrowSlow, Keys: storeKeys, Run: intersection.store,
			Since: "2.0.0", Summary: "Stores the intersection of sorted sets."},
		{Name: "zintercard", Arity: -3, Flags: command.ReadSlow, Keys: sourceKeys, Run: zintercard,
			Since: "7.0.0", Summary: "Returns the size of the intersection of sorted sets."},
		{Name: "zdiff", Arity: -3, Flags: command.ReadSlow, Keys: sourceKeys, Run: difference.reply,
			Since: "6.2.0", Summary: "Returns the difference between a sorted set and the others."},
		{Name: "zdiffstore", Arity: -4, Flags: command.GrowSlow, Keys: storeKeys, Run: difference.store,
			Since: "6.2.0", Summary: "Stores the difference between a sorted set and the others."},
	})
}

// readOperands adds to a the keys that follow the numkeys argument at keyCountIndex.
func readOperands(c *engine.Call, keyCountIndex int, a *members.Algebra) error {
	n, err := c.Int(keyCountIndex)
	switch {
	case err != nil:
		return err
	case n < 1:
		return command.Errorf("ERR at least 1 input key is needed for '%s' command", c.Command.Name)
	case n >= int64(len(c.Args)-keyCountIndex):
		return command.ErrSyntax
	}
	if err := handler.CheckRepeatedKeys(c, keyCountIndex+1, keyCountIndex+1+int(n)); err != nil {
		return err
	}
	for i := range int(n) {
		k := c.Read(keyCountIndex + 1 + i)
		if kind := k.Kind(); kind != value.ZSet && kind != value.Set && kind != value.None {
			return command.ErrWrongType
		}
		a.Operands = append(a.Operands, members.Operand{View: members.ViewOf(k), Weight: 1})
		c.Release(k)
	}
	return nil
}

// zsetOperation is a way to combine sorted sets.
type zsetOperation struct {
	combine  func(*members.Algebra, Aggregate) *members.List
	weighted bool
}

// aggregateNames is in the order of the values of Aggregate.
var aggregateNames = []string{"sum", "min", "max", "count"}

// run parses the arguments from numkeys at keyCountIndex on, and
// returns the result.
func (op zsetOperation) run(c *engine.Call, keyCountIndex int, a *members.Algebra) (result *members.List, withScores bool, err error) {
	if err := readOperands(c, keyCountIndex, a); err != nil {
		return nil, false, err
	}
	inputs, aggregate := a.Operands, 0
	for i := keyCountIndex + 1 + len(inputs); i < len(c.Args); i++ {
		switch remaining := len(c.Args) - 1 - i; {
		case op.weighted && remaining >= len(inputs) && c.Is(i, "weights"):
			for j := range inputs {
				var ok bool
				i++
				if inputs[j].Weight, ok = resp.ParseFloat(c.Args[i]); !ok {
					return nil, false, command.Error("ERR weight value is not a float")
				}
			}
		case op.weighted && remaining >= 1 && c.Is(i, "aggregate"):
			i++
			if aggregate = slices.IndexFunc(aggregateNames, func(formatMember string) bool { return c.Is(i, formatMember) }); aggregate < 0 {
				return nil, false, command.ErrSyntax
			}
		case c.Command.Flags&command.Write == 0 && c.Is(i, "withscores"):
			withScores = true
		default:
			return nil, false, command.ErrSyntax
		}
	}
	return op.combine(a, Aggregate(aggregate)), withScores, nil
}

func (op zsetOperation) reply(c *engine.Call) error {
	a := members.NewAlgebra()
	defer a.Release()
	result, withScores, err := op.run(c, 1, a)
	if err != nil {
		return err
	}
	format := chooseReplyFormat(c.Reply, withScores)
	format.begin(c.Reply, result.Len())
	for rank := range result.Len() {
		member, score := result.Ranked(rank)
		format.write(c.Reply, member, score)
	}
	return nil
}

// store is journaled verbatim: the order of each sum depends only on the
// inputs' sizes.
func (op zsetOperation) store(c *engine.Call) error {
	a := members.NewAlgebra()
	defer a.Release()
	result, _, err := op.run(c, 2, a)
	if err == nil {
		value := c.Heap().Detached()
		Store(value, result)
		StoreResult(c, 1, value, c.Command.Name)
	}
	return err
}

func zintercard(c *engine.Call) error {
	a := members.NewAlgebra()
	defer a.Release()
	err := readOperands(c, 1, a)
	if err != nil {
		return err
	}
	var limit int64
	for i := 2 + len(a.Operands); i < len(c.Args); i += 2 {
		if i+1 == len(c.Args) || !c.Is(i, "limit") {
			return command.ErrSyntax
		}
		if limit, err = c.IntIn(i+1, 0, math.MaxInt64, "ERR LIMIT can't be negative"); err != nil {
			return err
		}
	}
	var n int64
	a.Intersection(func([]byte, []float64) bool { n++; return n != limit })
	c.Reply.Int64(n)
	return nil
}
