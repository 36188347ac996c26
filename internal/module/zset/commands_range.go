package zset

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

func addRangeCommands(m *engine.Module) {
	m.AddCommands("sorted-set", []engine.Command{
		{Name: "zrange", Arity: -4, Flags: command.ReadSlow, Keys: command.KeyRead, Run: zrangeQuery{acceptsTypeOptions: true}.reply,
			Since: "1.2.0", Summary: "Returns the members of a sorted set in a range of ranks or scores, or a lexicographical range."},
		{Name: "zrangestore", Arity: -5, Flags: command.GrowSlow, Keys: command.KeysTargetAndSource, Run: zrangestore,
			Since: "6.2.0", Summary: "Stores a range of a sorted set under a key."},
		{Name: "zrevrange", Arity: -4, Flags: command.ReadSlow, Keys: command.KeyRead, Run: zrangeQuery{reverse: true}.reply,
			Since: "1.2.0", Summary: "Returns the members in a range of ranks, counted from the highest score."},
		{Name: "zrangebyscore", Arity: -4, Flags: command.ReadSlow, Keys: command.KeyRead, Run: zrangeQuery{by: byScore}.reply,
			Since: "1.0.5", Summary: "Returns the members in a range of scores."},
		{Name: "zrevrangebyscore", Arity: -4, Flags: command.ReadSlow, Keys: command.KeyRead, Run: zrangeQuery{by: byScore, reverse: true}.reply,
			Since: "2.2.0", Summary: "Returns the members in a range of scores, highest first."},
		{Name: "zrangebylex", Arity: -4, Flags: command.ReadSlow, Keys: command.KeyRead, Run: zrangeQuery{by: byLex}.reply,
			Since: "2.8.9", Summary: "Returns the members in a lexicographical range."},
		{Name: "zrevrangebylex", Arity: -4, Flags: command.ReadSlow, Keys: command.KeyRead, Run: zrangeQuery{by: byLex, reverse: true}.reply,
			Since: "2.8.9", Summary: "Returns the members in a lexicographical range, in reverse."},
		{Name: "zcount", Arity: 4, Flags: command.ReadFast, Keys: command.KeyRead, Run: byScore.count,
			Since: "2.0.0", Summary: "Counts the members in a range of scores."},
		{Name: "zlexcount", Arity: 4, Flags: command.ReadFast, Keys: command.KeyRead, Run: byLex.count,
			Since: "2.8.9", Summary: "Counts the members in a lexicographical range."},
		{Name: "zremrangebyrank", Arity: 4, Flags: command.WriteSlow, Keys: command.KeyTrimmed, Run: byRank.remove,
			Since: "2.0.0", Summary: "Removes the members in a range of ranks."},
		{Name: "zremrangebyscore", Arity: 4, Flags: command.WriteSlow, Keys: command.KeyTrimmed, Run: byScore.remove,
			Since: "1.2.0", Summary: "Removes the members in a range of scores."},
		{Name: "zremrangebylex", Arity: 4, Flags: command.WriteSlow, Keys: command.KeyTrimmed, Run: byLex.remove,
			Since: "2.8.9", Summary: "Removes the members in a lexicographical range."},
	})
}

// rangeType is what the ends of a range are compared with.
type rangeType uint8

const (
	byRank rangeType = iota
	byScore
	byLex
)

// zsetRange holds the ends of a range of one type.
type zsetRange struct {
	by        rangeType
	ranks     [2]int64
	scores    [2]ScoreBound
	lexBounds [2]LexBound
}

// parse reads a range whose ends are the given arguments.
func (by rangeType) parse(c *engine.Call, low, high int) (r zsetRange, err error) {
	r.by = by
	for end, i := range [...]int{low, high} {
		switch by {
		case byRank:
			r.ranks[end], err = c.Int(i)
		case byScore:
			r.scores[end], err = parseScoreBound(c.Args[i])
		case byLex:
			r.lexBounds[end], err = parseLexBound(c.Args[i])
		}
		if err != nil {
			break
		}
	}
	return r, err
}

// parseScoreBound is as lenient as Redis is here, and nowhere else: the empty
// string is zero, leading spaces are skipped, and a number may overflow or underflow.
func parseScoreBound(arg []byte) (b ScoreBound, err error) {
	b.Exclusive = len(arg) > 0 && arg[0] == '('
	if b.Exclusive {
		arg = arg[1:]
	}
	var ok bool
	arg, _, _ = bytes.Cut(arg, []byte{0})
	if len(arg) == 0 {
		return b, nil
	}
	arg = bytes.TrimLeft(arg, " \t\n\v\f\r")
	if b.Score, ok = resp.ParseFloat(arg); ok {
		return b, nil
	}
	b.Score, err = strconv.ParseFloat(string(arg), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) || math.IsNaN(b.Score) || bytes.IndexByte(arg, '_') >= 0 {
		return b, command.Error("ERR min or max is not a float")
	}
	return b, nil
}

func parseLexBound(arg []byte) (LexBound, error) {
	if len(arg) > 0 {
		switch isSingleByte := len(arg) == 1 || arg[1] == 0; {
		case arg[0] == '(' || arg[0] == '[':
			return LexBound{Member: arg[1:], Exclusive: arg[0] == '('}, nil
		case arg[0] == '-' && isSingleByte:
			return LexBound{Infinite: -1}, nil
		case arg[0] == '+' && isSingleByte:
			return LexBound{Infinite: 1}, nil
		}
	}
	return LexBound{}, command.Error("ERR min or max not valid string range item")
}

// resolveSpan returns the range's span in a set. With reverse, ranks count from its end.
func (r *zsetRange) resolveSpan(v View, reverse bool) Span {
	switch r.by {
	case byScore:
		return v.ByScore(r.scores[0], r.scores[1])
	case byLex:
		return v.ByLex(r.lexBounds[0], r.lexBounds[1])
	}
	first, last, n := int(r.ranks[0]), int(r.ranks[1]), v.Len()
	if first < 0 {
		first = max(first+n, 0)
	}
	if last < 0 {
		last += n
	}
	if last < first {
		return Span{}
	}
	return v.FullSpan().Take(first, min(last-first, n)+1, reverse)
}

func (by rangeType) count(c *engine.Call) error {
	r, err := by.parse(c, 2, 3)
	if err != nil {
		return err
	}
	v, err := Read(c, 1)
	if err == nil {
		c.Reply.Int(r.resolveSpan(v, false).Len())
	}
	return err
}

func (by rangeType) remove(c *engine.Call) error {
	r, err := by.parse(c, 2, 3)
	if err != nil {
		return err
	}
	k, err := c.WriteAs(1, value.ZSet)
	if err != nil {
		return err
	}
	span := r.resolveSpan(Of(k), false)
	if span.Len() > 0 {
		RemoveSpan(k, span)
		c.Notify(k, config.EventZSet, c.Command.Name)
	}
	c.Reply.Int(span.Len())
	return nil
}

// zrangeQuery is the arguments of ZRANGE or one of its variants.
type zrangeQuery struct {
	by                 rangeType
	reverse            bool
	acceptsTypeOptions bool // options may choose the range type and the direction
	stores             bool
	withScores         bool
	offset, count      int64
}

func (q *zrangeQuery) parseOptions(c *engine.Call, from int) (err error) {
	q.count = -1
	for i := from; i < len(c.Args); i++ {
		switch {
		case !q.stores && c.Is(i, "withscores"):
			q.withScores = true
		case c.Is(i, "limit") && i+2 < len(c.Args):
			if q.offset, err = c.Int(i + 1); err != nil {
				return err
			}
			if q.count, err = c.Int(i + 2); err != nil {
				return err
			}
			i += 2
		case q.acceptsTypeOptions && !q.reverse && c.Is(i, "rev"):
			q.reverse = true
		case q.acceptsTypeOptions && q.by == byRank && c.Is(i, "byscore"):
			q.by = byScore
		case q.acceptsTypeOptions && q.by == byRank && c.Is(i, "bylex"):
			q.by = byLex
		default:
			return command.ErrSyntax
		}
	}
	switch {
	case q.by == byRank && q.count != -1:
		return command.Error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.by == byLex && q.withScores:
		return command.Error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return nil
}

// find parses the arguments from the key at the given index on, and returns the
// members that they select.
func (q *zrangeQuery) find(c *engine.Call, key int) (v View, span Span, err error) {
	if err = q.parseOptions(c, key+3); err != nil {
		return v, span, err
	}
	low, high := key+1, key+2
	if q.reverse && q.by != byRank {
		low, high = high, low
	}
	r, err := q.by.parse(c, low, high)
	if err != nil {
		return v, span, err
	}
	if v, err = Read(c, key); err != nil {
		return v, span, err
	}
	span = r.resolveSpan(v, q.reverse)
	switch {
	case q.by == byRank:
		return v, span, nil
	case q.offset < 0:
		return v, Span{}, nil
	case q.count < 0:
		q.count = math.MaxInt64
	}
	return v, span.Take(int(q.offset), int(q.count), q.reverse), nil
}

func (q zrangeQuery) reply(c *engine.Call) error {
	v, span, err := q.find(c, 1)
	if err == nil {
		replySpan(c.Reply, v, span, q.reverse, chooseReplyFormat(c.Reply, q.withScores))
	}
	return err
}

func zrangestore(c *engine.Call) error {
	q := zrangeQuery{acceptsTypeOptions: true, stores: true}
	v, span, err := q.find(c, 2)
	if err != nil {
		return err
	}
	result := c.Heap().Detached()
	Copy(result, v, span, q.reverse, q.by == byRank)
	StoreResult(c, 1, result, "zrangestore")
	return nil
}
