package zset

import (
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/handler"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

func addSortedSetCommands(m *engine.Module) {
	m.AddCommands("sorted-set", []engine.Command{
		{Name: "zadd", Arity: -4, Flags: command.GrowFast, Keys: command.KeyUpdated, Member: 3, Run: zadd,
			Since: "1.2.0", Summary: "Adds members to a sorted set, or updates their scores."},
		{Name: "zincrby", Arity: 4, Flags: command.GrowFast, Keys: command.KeyChanged, Member: 3, Run: zincrby,
			Since: "1.2.0", Summary: "Adds to the score of a member of a sorted set."},
		{Name: "zrem", Arity: -3, Flags: command.WriteFast, Keys: command.KeyTrimmed, Member: 2, Run: zrem,
			Since: "1.2.0", Summary: "Removes members from a sorted set."},
		{Name: "zcard", Arity: 2, Flags: command.ReadFast, Keys: command.KeyInspected, Run: zcard,
			Since: "1.2.0", Summary: "Counts the members of a sorted set."},
		{Name: "zscore", Arity: 3, Flags: command.ReadFast, Keys: command.KeyRead, Member: 2, Run: zscore(false),
			Since: "1.2.0", Summary: "Returns the score of a member of a sorted set."},
		{Name: "zmscore", Arity: -3, Flags: command.ReadFast, Keys: command.KeyRead, Member: 2, Run: zscore(true),
			Since: "6.2.0", Summary: "Returns the scores of several members of a sorted set."},
		{Name: "zrank", Arity: -3, Flags: command.ReadFast, Keys: command.KeyRead, Member: 2, Run: zrank(false),
			Since: "2.0.0", Summary: "Returns a member's rank in a sorted set, from the lowest score."},
		{Name: "zrevrank", Arity: -3, Flags: command.ReadFast, Keys: command.KeyRead, Member: 2, Run: zrank(true),
			Since: "2.0.0", Summary: "Returns a member's rank in a sorted set, from the highest score."},
		{Name: "zrandmember", Arity: -2, Flags: command.ReadSlow, Keys: command.KeyRead, Tips: "nondeterministic_output",
			Run:   func(c *engine.Call) error { return handler.ReplyRandomMembers(c, value.ZSet) },
			Since: "6.2.0", Summary: "Returns random members of a sorted set."},
		{Name: "zscan", Arity: -3, Flags: command.ReadSlow, Keys: command.KeyRead, Tips: "nondeterministic_output",
			Run:   func(c *engine.Call) error { return handler.ScanMembers(c, value.ZSet) },
			Since: "2.8.0", Summary: "Iterates over the members and scores of a sorted set with a cursor."},
	})
}

// AddOptions are those of ZADD, of which GEOADD has some.
type AddOptions struct {
	Options
	countUpdates bool
}

// Parse reads the options, and returns the index of the first other argument.
func (o *AddOptions) Parse(c *engine.Call, scoreOptions bool) int {
	for i := 2; i < len(c.Args); i++ {
		switch {
		case len(c.Args[i]) != 2 && len(c.Args[i]) != 4:
			return i
		case c.Is(i, "nx"):
			o.OnlyNew = true
		case c.Is(i, "xx"):
			o.OnlyExisting = true
		case c.Is(i, "ch"):
			o.countUpdates = true
		case scoreOptions && c.Is(i, "gt"):
			o.OnlyGreater = true
		case scoreOptions && c.Is(i, "lt"):
			o.OnlyLess = true
		case scoreOptions && c.Is(i, "incr"):
			o.Increment = true
		default:
			return i
		}
	}
	return len(c.Args)
}

func zadd(c *engine.Call) error { return addScored(c, AddOptions{}) }

func zincrby(c *engine.Call) error {
	return addScored(c, AddOptions{Options: Options{Increment: true}})
}

func addScored(c *engine.Call, o AddOptions) error {
	first := o.Parse(c, true)
	switch argCount := len(c.Args) - first; {
	case argCount == 0 || argCount%2 != 0:
		return command.ErrSyntax
	case o.OnlyNew && o.OnlyExisting:
		return command.Error("ERR XX and NX options at the same time are not compatible")
	case o.OnlyNew && (o.OnlyGreater || o.OnlyLess), o.OnlyGreater && o.OnlyLess:
		return command.Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.Increment && argCount > 2:
		return command.Error("ERR INCR option supports a single increment-element pair")
	}
	var scratch [16]float64
	scores := scratch[:0]
	for i := first; i < len(c.Args); i += 2 {
		score, err := c.Float(i)
		if err != nil {
			return err
		}
		scores = append(scores, score)
	}
	if o.Increment {
		return o.increment(c, scores[0])
	}
	return o.Store(c, scores, 2)
}

// increment is journaled verbatim: one addition rounds identically on every processor.
func (o *AddOptions) increment(c *engine.Call, delta float64) error {
	k, err := c.WriteAs(1, value.ZSet)
	if err != nil {
		return err
	}
	score, outcome := Add(k, c.Args[len(c.Args)-1], delta, o.Options)
	switch outcome {
	case NotANumber:
		return command.Error("ERR resulting score is not a number (NaN)")
	case Refused:
		c.Reply.Null()
		return nil
	case Added, Updated:
		c.Notify(k, config.EventZSet, "zincr")
	}
	c.Reply.Float(score)
	return nil
}

// Store sets the scores. The arguments end with argsPerMember arguments for each score, of
// which the last is the member.
func (o *AddOptions) Store(c *engine.Call, scores []float64, argsPerMember int) error {
	k, err := c.WriteAs(1, value.ZSet)
	if err != nil {
		return err
	}
	o.Batch = len(scores)
	var outcomes [Added + 1]int
	for i, score := range scores {
		_, outcome := Add(k, c.Args[len(c.Args)-1-(len(scores)-1-i)*argsPerMember], score, o.Options)
		outcomes[outcome]++
	}
	changed := outcomes[Added] + outcomes[Updated]
	if changed > 0 {
		c.Notify(k, config.EventZSet, "zadd")
	}
	if o.countUpdates {
		c.Reply.Int(changed)
	} else {
		c.Reply.Int(outcomes[Added])
	}
	return nil
}

func zrem(c *engine.Call) error {
	k, err := c.WriteAs(1, value.ZSet)
	if err != nil {
		return err
	}
	handler.PrefetchMembers(k, c.Args[2:], 1)
	removed := 0
	for _, member := range c.Args[2:] {
		if Remove(k, member) {
			removed++
		}
	}
	if removed > 0 {
		c.Notify(k, config.EventZSet, "zrem")
	}
	c.Reply.Int(removed)
	return nil
}

// Read returns the view of the sorted set that argument i names.
func Read(c *engine.Call, i int) (View, error) {
	k, err := c.ReadAs(i, value.ZSet)
	if err != nil {
		return View{}, err
	}
	return Of(k), nil
}

func zcard(c *engine.Call) error {
	v, err := Read(c, 1)
	if err == nil {
		c.Reply.Int(v.Len())
	}
	return err
}

func zscore(isMulti bool) func(*engine.Call) error {
	return func(c *engine.Call) error {
		k, err := c.ReadAs(1, value.ZSet)
		if err != nil {
			return err
		}
		v := Of(k)
		if isMulti {
			handler.PrefetchMembers(k, c.Args[2:], 1)
			c.Reply.Array(len(c.Args) - 2)
		}
		for _, member := range c.Args[2:] {
			if score, ok := v.Score(member); ok {
				c.Reply.Float(score)
			} else {
				c.Reply.Null()
			}
		}
		return nil
	}
}

func zrank(reverse bool) func(*engine.Call) error {
	return func(c *engine.Call) error {
		withScore := len(c.Args) > 3
		if len(c.Args) > 4 {
			return c.ErrArity()
		} else if withScore && !c.Is(3, "withscore") {
			return command.ErrSyntax
		}
		v, err := Read(c, 1)
		if err != nil {
			return err
		}
		rank, score, ok := v.Rank(c.Args[2])
		if reverse {
			rank = v.Len() - 1 - rank
		}
		switch {
		case ok && withScore:
			c.Reply.Array(2)
			c.Reply.Int(rank)
			c.Reply.Float(score)
		case ok:
			c.Reply.Int(rank)
		case withScore:
			c.Reply.NullArray()
		default:
			c.Reply.Null()
		}
		return nil
	}
}

// replyFormat is how a reply lists members and scores.
type replyFormat uint8

const (
	withoutScores replyFormat = iota
	scoresFlat                // member, score, member, score
	scoresPaired              // an array of two for each member
)

// chooseReplyFormat returns the format that most commands use for WITHSCORES.
func chooseReplyFormat(w *resp.Writer, withScores bool) replyFormat {
	switch {
	case !withScores:
		return withoutScores
	case w.RESP3:
		return scoresPaired
	}
	return scoresFlat
}

// begin starts the array of n members.
func (format replyFormat) begin(w *resp.Writer, n int) {
	if format == scoresFlat {
		n *= 2
	}
	w.Array(n)
}

func (format replyFormat) write(w *resp.Writer, member []byte, score float64) {
	if format == scoresPaired {
		w.Array(2)
	}
	w.Bulk(member)
	if format != withoutScores {
		w.Float(score)
	}
}

// replySpan writes an array of the members of a span.
func replySpan(w *resp.Writer, v View, s Span, reverse bool, format replyFormat) {
	format.begin(w, s.Len())
	writeSpan(w, v, s, reverse, format)
}

func writeSpan(w *resp.Writer, v View, s Span, reverse bool, format replyFormat) {
	v.Walk(s, reverse, func(item value.Item) bool {
		format.write(w, item.Member, item.Score)
		return true
	})
}

// StoreResult makes a result the value of the key that argument i names, and
// replies with its size.
func StoreResult(c *engine.Call, i int, result *value.Detached, event string) {
	n := Of(result).Len()
	k := c.Write(i)
	if n > 0 {
		k.Store(value.ZSet, result, 0)
		c.Notify(k, config.EventZSet, event)
	} else {
		handler.DeleteKey(c, k)
	}
	c.Reply.Int(n)
}
