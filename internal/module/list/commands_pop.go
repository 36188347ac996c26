package list

import (
	"math"
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/value"
)

func addPopCommands(m *engine.Module) {
	const (
		popFlags      = command.RW | command.Access | command.Delete
		blockingFlags = command.Blocking | command.Brief
	)
	moved := slices.Concat(command.KeyPopped, command.KeyAt(2, command.RW|command.Insert))
	m.AddCommands("list", []engine.Command{
		{Name: "lpop", Arity: -2, Flags: command.WriteFast, Keys: command.KeyPopped, Run: newPopHandler(Left),
			Since: "1.0.0", Summary: "Pops elements from the left end of a list."},
		{Name: "rpop", Arity: -2, Flags: command.WriteFast, Keys: command.KeyPopped, Run: newPopHandler(Right),
			Since: "1.0.0", Summary: "Pops elements from the right end of a list."},
		{Name: "blpop", Arity: -3, Flags: command.WriteSlow | blockingFlags, Keys: command.KeyRange(1, -2, 1, popFlags), Run: newBlockingPopHandler(Left),
			Since: "2.0.0", Summary: "Pops the leftmost element of the first list that has one, or blocks."},
		{Name: "brpop", Arity: -3, Flags: command.WriteSlow | blockingFlags, Keys: command.KeyRange(1, -2, 1, popFlags), Run: newBlockingPopHandler(Right),
			Since: "2.0.0", Summary: "Pops the rightmost element of the first list that has one, or blocks."},
		{Name: "lmpop", Arity: -4, Flags: command.WriteSlow, Keys: command.KeysCounted(1, 1, popFlags), Run: lmpop.Run,
			Since: "7.0.0", Summary: "Pops elements from the first list that has any."},
		{Name: "blmpop", Arity: -5, Flags: command.WriteSlow | command.Blocking, Keys: command.KeysCounted(2, 1, popFlags), Run: lmpop.Run,
			Since: "7.0.0", Summary: "Pops elements from the first list that has any, or blocks."},
		{Name: "lmove", Arity: 5, Flags: command.GrowSlow | command.Brief, Keys: moved, Run: lmove,
			Since: "6.2.0", Summary: "Moves an element from an end of one list to an end of another."},
		{Name: "blmove", Arity: 6, Flags: command.GrowSlow | blockingFlags, Keys: moved, Run: lmove,
			Since: "6.2.0", Summary: "Moves an element between lists, or blocks until there is one."},
		{Name: "rpoplpush", Arity: 3, Flags: command.GrowSlow | command.Brief, Keys: moved, Run: lmove,
			Since: "1.2.0", Summary: "An older form of LMOVE with RIGHT and LEFT."},
		{Name: "brpoplpush", Arity: 4, Flags: command.GrowSlow | blockingFlags, Keys: moved, Run: lmove,
			Since: "2.2.0", Summary: "An older form of BLMOVE with RIGHT and LEFT."},
	})
}

var listEndWords = [2]string{Left: "left", Right: "right"}

func parseListEnd(c *engine.Call, i int) (End, error) {
	end, err := handler.ParseEnd(c, i, listEndWords)
	return End(end), err
}

func dropElements(c *engine.Call, k *keyspace.Key, end End, n int) {
	Drop(k, end, n)
	c.Notify(k, config.EventList, listEnds[end].popped)
}

// popElement replies with an element of an existing list, and removes it.
func popElement(c *engine.Call, k *keyspace.Key, end End) {
	if l := Of(k); !c.Reply.Shares || !shareEdge(c, l, end) {
		var d Digits
		c.Reply.Bulk(l.Edge(end).Text(&d))
	}
	dropElements(c, k, end, 1)
}

// shareEdge replies with an element without copying it, if it is long enough.
func shareEdge(c *engine.Call, l List, end End) bool {
	text, pin := l.PinEdge(end)
	if pin != nil {
		c.Reply.Share(text, pin)
	}
	return pin != nil
}

// popElements replies with an array of up to count elements, and removes them.
func popElements(c *engine.Call, k *keyspace.Key, end End, count int) {
	l := Of(k)
	n := min(count, l.Len())
	c.Reply.Array(n)
	replyElements(c, l, end, 0, n)
	if n > 0 {
		dropElements(c, k, end, n)
	}
}

func newPopHandler(end End) func(*engine.Call) error {
	return func(c *engine.Call) (err error) {
		var count int64
		hasCount := len(c.Args) == 3
		if hasCount {
			count, err = c.IntIn(2, 0, math.MaxInt64, command.ErrNotPositive)
		} else if len(c.Args) > 3 {
			err = c.ErrArity()
		}
		if err != nil {
			return err
		}
		switch k, err := c.WriteAs(1, value.List); {
		case err != nil:
			return err
		case hasCount && k.Exists():
			popElements(c, k, end, int(count))
		case hasCount:
			c.Reply.NullArray()
		case k.Exists():
			popElement(c, k, end)
		default:
			c.Reply.Null()
		}
		return nil
	}
}

func newBlockingPopHandler(end End) func(*engine.Call) error {
	return func(c *engine.Call) error {
		k, err := handler.OpenFirstOrBlock(c, value.List)
		if k != nil {
			c.Reply.Array(2)
			c.Reply.Bulk(k.Name)
			popElement(c, k, end)
			c.EffectOf(listEnds[end].popped, k.Name)
		}
		return err
	}
}

var lmpop = handler.MultiPop{Kind: value.List, Ends: listEndWords, Pop: func(c *engine.Call, k *keyspace.Key, end, count int) {
	popElements(c, k, End(end), count)
	if w := c.Effect(3); w != nil {
		w.String(listEnds[end].popped)
		w.Bulk(k.Name)
		w.BulkInt(int64(count))
	}
}}

// lmove is LMOVE and RPOPLPUSH, which has no ends, and their blocking forms.
func lmove(c *engine.Call) (err error) {
	from, to := Right, Left
	if len(c.Args) >= 5 {
		if from, err = parseListEnd(c, 3); err == nil {
			to, err = parseListEnd(c, 4)
		}
	}
	var timeout time.Duration
	mayBlock := c.Command.Flags&command.Blocking != 0
	if err == nil && mayBlock {
		timeout, err = c.TimeoutSeconds(len(c.Args) - 1)
	}
	if err != nil {
		return err
	}
	switch source, err := c.WriteAs(1, value.List); {
	case err != nil:
		return err
	case source.Exists():
		return moveElement(c, source, from, to)
	case mayBlock:
		return c.Block(blocking.Wait{Keys: c.Args[1:2], Kind: value.List, Timeout: timeout, NullBulk: true})
	}
	c.Reply.Null()
	return nil
}

func moveElement(c *engine.Call, source *keyspace.Key, from, to End) error {
	target, err := c.WriteAs(2, value.List)
	if err != nil {
		return err
	}
	// source and target may be the same key, so the push precedes the pop that could delete
	// it. It reads the reply's copy of the element, which the push cannot move.
	var d Digits
	text := Of(source).Edge(from).Text(&d)
	c.Reply.Bulk(text)
	end := len(c.Reply.Buf) - len("\r\n")
	Push(target, to, c.Reply.Buf[end-len(text):end])
	c.Notify(target, config.EventList, listEnds[to].pushed)
	dropElements(c, source, from, 1)
	c.CountAsMove()
	if w := c.Effect(5); w != nil {
		w.String("LMOVE")
		w.Bulk(source.Name)
		w.Bulk(target.Name)
		w.String(listEndWords[from])
		w.String(listEndWords[to])
	}
	return nil
}
