package set

import (
	"math"
	"slices"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

func addSetCommands(m *engine.Module) {
	const unorderedTip, nondeterministicTip = "nondeterministic_output_order", "nondeterministic_output"
	sourceKeys := command.KeyRange(1, -1, 1, command.RO|command.Access)
	storeKeys := slices.Concat(command.KeyAt(1, command.OW|command.Update), command.KeyRange(2, -1, 1, command.RO|command.Access))
	m.AddCommands("set", []engine.Command{
		{Name: "sadd", Arity: -3, Flags: command.GrowFast, Keys: command.KeyInserted, Member: 2, Run: sadd,
			Since: "1.0.0", Summary: "Adds members to a set."},
		{Name: "srem", Arity: -3, Flags: command.WriteFast, Keys: command.KeyTrimmed, Member: 2, Run: srem,
			Since: "1.0.0", Summary: "Removes members from a set."},
		{Name: "smove", Arity: 4, Flags: command.WriteFast, Member: 3, Run: smove,
			Keys:  slices.Concat(command.KeyPopped, command.KeyAt(2, command.RW|command.Insert)),
			Since: "1.0.0", Summary: "Moves a member from one set to another."},
		{Name: "spop", Arity: -2, Flags: command.WriteFast, Keys: command.KeyPopped, Tips: nondeterministicTip, Run: spop,
			Since: "1.0.0", Summary: "Removes and returns random members of a set."},
		{Name: "scard", Arity: 2, Flags: command.ReadFast, Keys: command.KeyInspected, Run: scard,
			Since: "1.0.0", Summary: "Counts a set's members."},
		{Name: "sismember", Arity: 3, Flags: command.ReadFast, Keys: command.KeyInspected, Member: 2, Run: sismember,
			Since: "1.0.0", Summary: "Reports whether a set has a member."},
		{Name: "smismember", Arity: -3, Flags: command.ReadFast, Keys: command.KeyRead, Member: 2, Run: smismember,
			Since: "6.2.0", Summary: "Reports which of several members a set has."},
		{Name: "smembers", Arity: 2, Flags: command.ReadSlow, Keys: command.KeyRead, Tips: unorderedTip, Run: smembers,
			Since: "1.0.0", Summary: "Returns all members of a set."},
		{Name: "srandmember", Arity: -2, Flags: command.ReadSlow, Keys: command.KeyRead, Tips: nondeterministicTip,
			Run:   func(c *engine.Call) error { return handler.ReplyRandomMembers(c, value.Set) },
			Since: "1.0.0", Summary: "Returns random members of a set."},
		{Name: "sscan", Arity: -3, Flags: command.ReadSlow, Keys: command.KeyRead, Tips: nondeterministicTip,
			Run:   func(c *engine.Call) error { return handler.ScanMembers(c, value.Set) },
			Since: "2.8.0", Summary: "Iterates over a set with a cursor."},
		{Name: "sinter", Arity: -2, Flags: command.ReadSlow, Keys: sourceKeys, Tips: unorderedTip, Run: combineSets(Intersection),
			Since: "1.0.0", Summary: "Returns the intersection of sets."},
		{Name: "sintercard", Arity: -3, Flags: command.ReadSlow, Keys: command.KeysCounted(1, 1, command.RO|command.Access), Run: sintercard,
			Since: "7.0.0", Summary: "Returns the size of the intersection of sets."},
		{Name: "sinterstore", Arity: -3, Flags: command.GrowSlow, Keys: storeKeys, Run: storeSets(Intersection),
			Since: "1.0.0", Summary: "Stores the intersection of sets."},
		{Name: "sunion", Arity: -2, Flags: command.ReadSlow, Keys: sourceKeys, Tips: unorderedTip, Run: combineSets(Union),
			Since: "1.0.0", Summary: "Returns the union of sets."},
		{Name: "sunionstore", Arity: -3, Flags: command.GrowSlow, Keys: storeKeys, Run: storeSets(Union),
			Since: "1.0.0", Summary: "Stores the union of sets."},
		{Name: "sdiff", Arity: -2, Flags: command.ReadSlow, Keys: sourceKeys, Tips: unorderedTip, Run: combineSets(Difference),
			Since: "1.0.0", Summary: "Returns the difference between the first set and the others."},
		{Name: "sdiffstore", Arity: -3, Flags: command.GrowSlow, Keys: storeKeys, Run: storeSets(Difference),
			Since: "1.0.0", Summary: "Stores the difference between the first set and the others."},
	})
}

func sadd(c *engine.Call) error {
	k, err := c.WriteAs(1, value.Set)
	if err != nil {
		return err
	}
	if added := c.Args[2:]; len(added) > 1 && k.Object() == nil {
		// Converting a set is a write, so it is skipped if no member is new.
		if i := slices.IndexFunc(added, func(member []byte) bool { return !Has(k, member) }); i >= 0 {
			Reserve(k, len(added), added[i])
		}
	}
	changeSet(c, k, "sadd", Add)
	return nil
}

func srem(c *engine.Call) error {
	k, err := c.WriteAs(1, value.Set)
	if err != nil {
		return err
	}
	changeSet(c, k, "srem", Remove)
	return nil
}

// changeSet applies change to each member argument, and replies with the number of changes.
func changeSet(c *engine.Call, k *keyspace.Key, event string, change func(value.Cell, []byte) bool) {
	handler.PrefetchMembers(k, c.Args[2:], 1)
	changed := 0
	for _, member := range c.Args[2:] {
		if change(k, member) {
			changed++
		}
	}
	if changed > 0 {
		c.Notify(k, config.EventSet, event)
	}
	c.Reply.Int(changed)
}

func smove(c *engine.Call) error {
	from, to, member := c.Write(1), c.Write(2), c.Args[3]
	switch {
	case !from.Exists():
		c.Reply.Int(0)
	case !from.Expect(value.Set) || !to.Expect(value.Set):
		return command.ErrWrongType
	case string(from.Name) == string(to.Name):
		c.Reply.Flag(Of(from).Has(member))
	case !Remove(from, member):
		c.Reply.Int(0)
	default:
		c.Notify(from, config.EventSet, "srem")
		if Add(to, member) {
			c.Notify(to, config.EventSet, "sadd")
		}
		c.Reply.Int(1)
	}
	return nil
}

func spop(c *engine.Call) (err error) {
	count, hasCount := int64(1), len(c.Args) > 2
	if len(c.Args) > 3 {
		return command.ErrSyntax
	}
	if hasCount {
		if count, err = c.IntIn(2, 0, math.MaxInt64, command.ErrNotPositive); err != nil {
			return err
		}
	}
	k, err := c.WriteAs(1, value.Set)
	if err != nil {
		return err
	}
	size := Of(k).Len()
	n := min(int(count), size)
	switch {
	case hasCount && n == size && n > 0:
		replySet(c, Of(k))
		k.Clear()
		c.EffectOf("DEL", k.Name)
	case hasCount:
		c.Reply.Set(n)
		popMembers(c, k, n)
	case n == 0:
		c.Reply.Null()
	default:
		popMembers(c, k, 1)
	}
	if n > 0 {
		c.Notify(k, config.EventSet, "spop")
	}
	return nil
}

// popMembers replies with n members that it removes at random.
func popMembers(c *engine.Call, k *keyspace.Key, n int) {
	const membersPerEffect = 1024
	member := make([]byte, 0, 64)
	for ; n > 0; n -= membersPerEffect {
		batch := min(n, membersPerEffect)
		effect := c.Effect(2 + batch)
		if effect != nil {
			effect.String("SREM")
			effect.Bulk(k.Name)
		}
		for range batch {
			member = Pop(k, member[:0])
			c.Reply.Bulk(member)
			if effect != nil {
				effect.Bulk(member)
			}
		}
	}
}

func scard(c *engine.Call) error {
	k, err := c.ReadAs(1, value.Set)
	if err == nil {
		c.Reply.Int(Of(k).Len())
	}
	return err
}

func sismember(c *engine.Call) error {
	k, err := c.ReadAs(1, value.Set)
	if err == nil {
		c.Reply.Flag(Has(k, c.Args[2]))
	}
	return err
}

func smismember(c *engine.Call) error {
	k, err := c.ReadAs(1, value.Set)
	if err != nil {
		return err
	}
	handler.PrefetchMembers(k, c.Args[2:], 1)
	c.Reply.Array(len(c.Args) - 2)
	v := Of(k)
	for _, member := range c.Args[2:] {
		c.Reply.Flag(v.Has(member))
	}
	return nil
}

func smembers(c *engine.Call) error {
	k, err := c.ReadAs(1, value.Set)
	if err == nil {
		replySet(c, Of(k))
	}
	return err
}

func replySet(c *engine.Call, v members.View) {
	c.Reply.Set(v.Len())
	for item := range v.All {
		c.Reply.Bulk(item.Member)
	}
}

// operandBuffer is stack space for a typical number of operands.
type operandBuffer [4]members.View

// readSets opens the sets in Args[from:to].
func readSets(c *engine.Call, from, to int, scratch *operandBuffer) ([]members.View, error) {
	if err := handler.CheckRepeatedKeys(c, from, to); err != nil {
		return nil, err
	}
	sets := scratch[:0]
	for i := from; i < to; i++ {
		k, err := c.ReadAs(i, value.Set)
		if err != nil {
			return nil, err
		}
		sets = append(sets, Of(k))
		c.Release(k)
	}
	return sets, nil
}

func sintercard(c *engine.Call) error {
	keys, err := c.IntIn(1, 1, math.MaxInt64, "ERR numkeys should be greater than 0")
	if err != nil {
		return err
	}
	if int(keys) > len(c.Args)-2 {
		return command.Error("ERR Number of keys can't be greater than number of args")
	}
	var limit, n int64
	for i := 2 + int(keys); i < len(c.Args); i += 2 {
		if !c.Is(i, "limit") || i+1 == len(c.Args) {
			return command.ErrSyntax
		}
		if limit, err = c.IntIn(i+1, 0, math.MaxInt64, "ERR LIMIT can't be negative"); err != nil {
			return err
		}
	}
	sets, err := readSets(c, 2, 2+int(keys), new(operandBuffer))
	if err != nil {
		return err
	}
	Intersection.Each(sets, func([]byte) bool { n++; return n != limit })
	c.Reply.Int64(n)
	return nil
}

func combineSets(op Operation) func(*engine.Call) error {
	return func(c *engine.Call) error {
		sets, err := readSets(c, 1, len(c.Args), new(operandBuffer))
		if err != nil {
			return err
		}
		mark, n := c.Reply.Mark(), 0
		op.Each(sets, func(member []byte) bool {
			c.Reply.Bulk(member)
			n++
			return true
		})
		c.Reply.SetAt(mark, n)
		return nil
	}
}

func storeSets(op Operation) func(*engine.Call) error {
	return func(c *engine.Call) error {
		sets, err := readSets(c, 2, len(c.Args), new(operandBuffer))
		if err != nil {
			return err
		}
		result := c.Heap().Detached()
		op.Store(result, sets)
		n := Of(result).Len()
		k := c.Write(1)
		if n > 0 {
			k.Store(value.Set, result, 0)
			c.Notify(k, config.EventSet, c.Command.Name)
		} else {
			handler.DeleteKey(c, k)
		}
		c.Reply.Int(n)
		return nil
	}
}
