package list

import (
	"bytes"
	"math"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/value"
)

func addListCommands(m *engine.Module) {
	m.AddCommands("list", []engine.Command{
		{Name: "lpush", Arity: -3, Flags: command.GrowFast, Keys: command.KeyInserted, Run: newPushHandler(Left, true),
			Since: "1.0.0", Summary: "Adds elements at the left end of a list."},
		{Name: "rpush", Arity: -3, Flags: command.GrowFast, Keys: command.KeyInserted, Run: newPushHandler(Right, true),
			Since: "1.0.0", Summary: "Adds elements at the right end of a list."},
		{Name: "lpushx", Arity: -3, Flags: command.GrowFast, Keys: command.KeyInserted, Run: newPushHandler(Left, false),
			Since: "2.2.0", Summary: "Adds elements at the left end of a list, if it exists."},
		{Name: "rpushx", Arity: -3, Flags: command.GrowFast, Keys: command.KeyInserted, Run: newPushHandler(Right, false),
			Since: "2.2.0", Summary: "Adds elements at the right end of a list, if it exists."},
		{Name: "llen", Arity: 2, Flags: command.ReadFast, Keys: command.KeyInspected, Run: llen,
			Since: "1.0.0", Summary: "Returns how many elements a list has."},
		{Name: "lindex", Arity: 3, Flags: command.ReadSlow | command.Brief, Keys: command.KeyRead, Run: lindex,
			Since: "1.0.0", Summary: "Returns the element at an index."},
		{Name: "lrange", Arity: 4, Flags: command.ReadSlow, Keys: command.KeyRead, Run: lrange,
			Since: "1.0.0", Summary: "Returns the elements between two indexes."},
		{Name: "lpos", Arity: -3, Flags: command.ReadSlow, Keys: command.KeyRead, Run: lpos,
			Since: "6.0.6", Summary: "Returns where an element occurs in a list."},
		{Name: "lset", Arity: 4, Flags: command.GrowSlow | command.Brief, Keys: command.KeyUpdated, Run: lset,
			Since: "1.0.0", Summary: "Replaces the element at an index."},
		{Name: "linsert", Arity: 5, Flags: command.GrowSlow, Keys: command.KeyInserted, Run: linsert,
			Since: "2.2.0", Summary: "Adds an element next to the first occurrence of another."},
		{Name: "lrem", Arity: 4, Flags: command.WriteSlow, Keys: command.KeyTrimmed, Run: lrem,
			Since: "1.0.0", Summary: "Removes occurrences of an element."},
		{Name: "ltrim", Arity: 4, Flags: command.WriteSlow, Keys: command.KeyTrimmed, Run: ltrim,
			Since: "1.0.0", Summary: "Keeps only the elements between two indexes."},
	})
}

// listEnds names the commands for each end of a list, which are also its events.
var listEnds = [...]struct{ pushed, popped string }{
	Left:  {"lpush", "lpop"},
	Right: {"rpush", "rpop"},
}

// needleBuffer is stack space for a typical element to search for.
type needleBuffer [256]byte

func newPushHandler(end End, create bool) func(*engine.Call) error {
	return func(c *engine.Call) error {
		k, err := c.WriteAs(1, value.List)
		if err != nil {
			return err
		}
		length := 0
		if create || k.Exists() {
			for _, text := range c.Args[2:] {
				length = Push(k, end, text)
			}
			c.Notify(k, config.EventList, listEnds[end].pushed)
		}
		c.Reply.Int(length)
		return nil
	}
}

func llen(c *engine.Call) error {
	k, err := c.ReadAs(1, value.List)
	if err != nil {
		return err
	}
	c.Reply.Int(Of(k).Len())
	return nil
}

// replyElements writes n elements, which the list has, with no array around them.
func replyElements(c *engine.Call, l List, from End, skip, n int) {
	if n == 0 {
		return
	}
	l.Walk(from, skip, func(e Element) bool {
		var d Digits
		c.Reply.Bulk(e.Text(&d))
		n--
		return n > 0
	})
}

// parseListIndex reads argument 2, which counts from the end if negative. It
// returns a negative index for one that is out of range.
func parseListIndex(c *engine.Call, l List) (int, error) {
	index, err := c.Int(2)
	if index < 0 {
		return int(index) + l.Len(), err
	}
	if int(index) >= l.Len() {
		return -1, err
	}
	return int(index), err
}

func lindex(c *engine.Call) error {
	k, err := c.ReadAs(1, value.List)
	if err != nil {
		return err
	}
	l := Of(k)
	switch index, err := parseListIndex(c, l); {
	case err != nil && k.Exists():
		return err
	case index < 0:
		c.Reply.Null()
	default:
		replyElements(c, l, Left, index, 1)
	}
	return nil
}

func lset(c *engine.Call) error {
	k, err := c.WriteAs(1, value.List)
	if err != nil {
		return err
	}
	index, err := parseListIndex(c, Of(k))
	switch {
	case !k.Exists():
		return command.ErrNoSuchKey
	case err != nil:
		return err
	case index < 0:
		return command.Error("ERR index out of range")
	}
	Set(k, index, c.Args[3])
	c.Notify(k, config.EventList, "lset")
	c.Reply.OK()
	return nil
}

// openListRange opens a list and returns, as slice bounds, the range that two
// inclusive indexes name.
func openListRange(c *engine.Call, use engine.Use) (k *keyspace.Key, from, to int, err error) {
	start, err := c.Int(2)
	if err != nil {
		return nil, 0, 0, err
	}
	stop, err := c.Int(3)
	if err != nil {
		return nil, 0, 0, err
	}
	if k = c.Key(1, use); !k.Expect(value.List) {
		return nil, 0, 0, command.ErrWrongType
	}
	length := int64(Of(k).Len())
	if start < 0 {
		start = max(start+length, 0)
	}
	if stop < 0 {
		stop += length
	}
	if start > stop || start >= length {
		return k, 0, 0, nil
	}
	return k, int(start), int(min(stop, length-1)) + 1, nil
}

func lrange(c *engine.Call) error {
	k, from, to, err := openListRange(c, engine.Reading)
	if err != nil {
		return err
	}
	c.Reply.Array(to - from)
	replyElements(c, Of(k), Left, from, to-from)
	return nil
}

func ltrim(c *engine.Call) error {
	k, from, to, err := openListRange(c, engine.Writing)
	if err != nil {
		return err
	}
	if k.Exists() {
		k.Edit() // Watchers are notified even if the trim removes nothing, as in Redis.
		Drop(k, Right, Of(k).Len()-to)
		Drop(k, Left, from)
		c.Notify(k, config.EventList, "ltrim")
	}
	c.Reply.OK()
	return nil
}

func linsert(c *engine.Call) error {
	after := c.Is(2, "after")
	if !after && !c.Is(2, "before") {
		return command.ErrSyntax
	}
	k, err := c.WriteAs(1, value.List)
	if err != nil {
		return err
	}
	length, index := Of(k).Len(), 0
	pivot := AppendElement(new(needleBuffer)[:0], c.Args[3])
	Of(k).Walk(Left, 0, func(e Element) bool {
		if bytes.Equal(e, pivot) {
			return false
		}
		index++
		return true
	})
	if index == length {
		c.Reply.Int(-min(length, 1)) // zero for a missing key
		return nil
	}
	if after {
		index++
	}
	Insert(k, index, c.Args[4])
	c.Notify(k, config.EventList, "linsert")
	c.Reply.Int(length + 1)
	return nil
}

// parseListDirection reads argument i as a number that is negative to count from
// the right.
func parseListDirection(c *engine.Call, i int) (from End, n int, err error) {
	signed, err := c.IntIn(i, -math.MaxInt64, math.MaxInt64, "")
	if signed < 0 {
		return Right, int(-signed), err
	}
	return Left, int(signed), err
}

func lrem(c *engine.Call) error {
	from, limit, err := parseListDirection(c, 2)
	if err != nil {
		return err
	}
	k, err := c.WriteAs(1, value.List)
	if err != nil {
		return err
	}
	if limit == 0 {
		limit = math.MaxInt
	}
	removed := Remove(k, AppendElement(new(needleBuffer)[:0], c.Args[3]), from, limit)
	if removed > 0 {
		c.Notify(k, config.EventList, "lrem")
	}
	c.Reply.Int(removed)
	return nil
}

// lposOptions is the options of LPOS. A count or maxLen of zero is no limit.
type lposOptions struct {
	from          End
	rank          int
	count, maxLen int64
	hasCount      bool
}

func parseLposOptions(c *engine.Call) (s lposOptions, err error) {
	s = lposOptions{rank: 1, count: 1}
	for i := 3; i < len(c.Args) && err == nil; i += 2 {
		switch {
		case i+1 == len(c.Args):
			err = command.ErrSyntax
		case c.Is(i, "rank"):
			if s.from, s.rank, err = parseListDirection(c, i+1); err == nil && s.rank == 0 {
				err = command.Error("ERR RANK can't be zero: use 1 to start from the first match, " +
					"2 from the second ... or use negative to start from the end of the list")
			}
		case c.Is(i, "count"):
			s.hasCount = true
			s.count, err = c.IntIn(i+1, 0, math.MaxInt64, "ERR COUNT can't be negative")
		case c.Is(i, "maxlen"):
			s.maxLen, err = c.IntIn(i+1, 0, math.MaxInt64, "ERR MAXLEN can't be negative")
		default:
			err = command.ErrSyntax
		}
	}
	return s, err
}

func lpos(c *engine.Call) error {
	s, err := parseLposOptions(c)
	if err != nil {
		return err
	}
	k, err := c.ReadAs(1, value.List)
	if err != nil {
		return err
	}
	l, mark := Of(k), c.Reply.Mark()
	needle := AppendElement(new(needleBuffer)[:0], c.Args[2])
	var scannedCount, found int64
	l.Walk(s.from, 0, func(e Element) bool {
		scannedCount++
		if !bytes.Equal(e, needle) {
			return scannedCount != s.maxLen
		}
		s.rank--
		if s.rank > 0 {
			return scannedCount != s.maxLen
		}
		found++
		if s.from == Left {
			c.Reply.Int64(scannedCount - 1)
		} else {
			c.Reply.Int(l.Len() - int(scannedCount))
		}
		return scannedCount != s.maxLen && found != s.count
	})
	if s.hasCount {
		c.Reply.ArrayAt(mark, int(found))
	} else if found == 0 {
		c.Reply.Null()
	}
	return nil
}
