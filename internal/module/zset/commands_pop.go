package zset

import (
	"math"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/value"
)

func addPopCommands(m *engine.Module) {
	const popFlags = command.RW | command.Access | command.Delete
	allButTimeout := command.KeyRange(1, -2, 1, popFlags)
	m.AddCommands("sorted-set", []engine.Command{
		{Name: "zpopmin", Arity: -2, Flags: command.WriteFast, Keys: command.KeyPopped, Run: minEnd.pop,
			Since: "5.0.0", Summary: "Removes and returns the members with the lowest scores."},
		{Name: "zpopmax", Arity: -2, Flags: command.WriteFast, Keys: command.KeyPopped, Run: maxEnd.pop,
			Since: "5.0.0", Summary: "Removes and returns the members with the highest scores."},
		{Name: "bzpopmin", Arity: -3, Flags: command.WriteFast | command.Blocking, Keys: allButTimeout, Run: minEnd.popOrBlock,
			Since: "5.0.0", Summary: "Pops the lowest member of the first sorted set that has one, or blocks."},
		{Name: "bzpopmax", Arity: -3, Flags: command.WriteFast | command.Blocking, Keys: allButTimeout, Run: maxEnd.popOrBlock,
			Since: "5.0.0", Summary: "Pops the highest member of the first sorted set that has one, or blocks."},
		{Name: "zmpop", Arity: -4, Flags: command.WriteSlow, Keys: command.KeysCounted(1, 1, popFlags), Run: zmpop.Run,
			Since: "7.0.0", Summary: "Pops members from one end of the first sorted set that has any."},
		{Name: "bzmpop", Arity: -5, Flags: command.WriteSlow | command.Blocking, Keys: command.KeysCounted(2, 1, popFlags), Run: zmpop.Run,
			Since: "7.0.0", Summary: "Pops members from one end of the first sorted set that has any, or blocks."},
	})
}

// zsetEnd is an end of a sorted set, named by the command that pops from it.
type zsetEnd string

const (
	minEnd zsetEnd = "zpopmin"
	maxEnd zsetEnd = "zpopmax"
)

// popMembers pops up to count members into the reply, as an array if wrapped.
func (end zsetEnd) popMembers(c *engine.Call, k *keyspace.Key, count int, format replyFormat, asArray bool) {
	v, reverse := Of(k), end == maxEnd
	span := v.FullSpan().Take(0, count, reverse)
	if asArray {
		replySpan(c.Reply, v, span, reverse, format)
	} else {
		writeSpan(c.Reply, v, span, reverse, format)
	}
	if span.Len() == 0 {
		return
	}
	RemoveSpan(k, span)
	if w := c.Effect(3); w != nil {
		w.String(string(end))
		w.Bulk(k.Name)
		w.BulkInt(int64(span.Len()))
	}
	c.Notify(k, config.EventZSet, string(end))
}

func (end zsetEnd) pop(c *engine.Call) (err error) {
	count, format := int64(1), scoresFlat
	if len(c.Args) > 3 {
		return command.ErrSyntax
	} else if len(c.Args) == 3 {
		if count, err = c.IntIn(2, 0, math.MaxInt64, command.ErrNotPositive); err != nil {
			return err
		}
		format = chooseReplyFormat(c.Reply, true)
	}
	k, err := c.WriteAs(1, value.ZSet)
	if err == nil {
		end.popMembers(c, k, int(count), format, true)
	}
	return err
}

func (end zsetEnd) popOrBlock(c *engine.Call) error {
	k, err := handler.OpenFirstOrBlock(c, value.ZSet)
	if k != nil {
		c.Reply.Array(3)
		c.Reply.Bulk(k.Name)
		end.popMembers(c, k, 1, scoresFlat, false)
	}
	return err
}

var zmpop = handler.MultiPop{Kind: value.ZSet, Ends: [2]string{"min", "max"}, Pop: func(c *engine.Call, k *keyspace.Key, end, count int) {
	[...]zsetEnd{minEnd, maxEnd}[end].popMembers(c, k, count, scoresPaired, true)
}}
