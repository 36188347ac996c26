package stream

import (
	"cmp"
	"math"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// pendingQuery is the long form of XPENDING.
type pendingQuery struct {
	minIdle, limit int64
	from, to       ID
	consumer       [][]byte // its name, if it is given
}

func (q *pendingQuery) parse(c *engine.Call) (err error) {
	if len(c.Args) < 6 || len(c.Args) > 9 {
		return command.ErrSyntax
	}
	i := 3
	if c.Is(i, "idle") {
		if q.minIdle, err = c.Int(i + 1); err != nil {
			return err
		}
		i += 2
		if len(c.Args) < i+3 {
			return command.ErrSyntax
		}
	}
	if q.limit, err = c.Int(i + 2); err == nil {
		q.from, q.to, err = parseStreamInterval(c.Args[i], c.Args[i+1])
	}
	q.consumer = c.Args[i+3:]
	return err
}

func xpending(c *engine.Call) error {
	var q pendingQuery
	if len(c.Args) > 3 {
		if err := q.parse(c); err != nil {
			return err
		}
	}
	g, err := openExistingGroup(c, engine.Reading)
	switch {
	case err != nil:
		return err
	case len(c.Args) == 3:
		writePendingSummary(c.Reply, g.Group)
	default:
		return q.write(c, g.Group)
	}
	return nil
}

// write checks its reply, which repeats a consumer's name for each entry.
func (q *pendingQuery) write(c *engine.Call, g *Group) (err error) {
	w, now := c.Reply, c.Now()
	var owner *Consumer
	if len(q.consumer) > 0 {
		if owner = g.Consumer(q.consumer[0]); owner == nil {
			w.Array(0)
			return nil
		}
	}
	sizes := func(yield func(int) bool) {
		q.ascend(g, owner, now, func(p Pending) bool {
			size := idSize(p.ID) + len("*4\r\n:0\r\n:0\r\n")
			if p.Owner != nil {
				size += engine.BulkSize(len(p.Owner.Name()))
			}
			return yield(size)
		})
	}
	mark, n := w.Mark(), 0
	q.ascend(g, owner, now, func(p Pending) bool {
		w.Array(4)
		writeStreamID(w, p.ID)
		writeOwner(w, p)
		if p.Owner == nil {
			w.Int(-1)
		} else {
			w.Int64(max(now-p.Time, 0))
		}
		w.Int64(p.Count)
		n++
		err = c.CheckReplyAhead(sizes)
		return err == nil
	})
	w.ArrayAt(mark, n)
	return err
}

// ascend yields the pending entries that match the query.
func (q *pendingQuery) ascend(g *Group, owner *Consumer, now int64, yield func(Pending) bool) {
	remaining := q.limit
	g.AscendPending(owner, q.from, func(p Pending) bool {
		if remaining <= 0 || q.to.Less(p.ID) {
			return false
		}
		if !isIdle(p, q.minIdle, now) {
			return true
		}
		remaining--
		return yield(p)
	})
}

func writeOwner(w *resp.Writer, p Pending) {
	if p.Owner == nil {
		w.String("")
	} else {
		w.String(p.Owner.Name())
	}
}

func writePendingSummary(w *resp.Writer, g *Group) {
	w.Array(4)
	w.Int(g.PendingLen())
	if g.PendingLen() == 0 {
		w.Null()
		w.Null()
		w.NullArray()
		return
	}
	first, last := g.PendingBounds()
	writeStreamID(w, first)
	writeStreamID(w, last)
	mark, n := w.Mark(), 0
	for _, consumer := range g.Consumers() {
		if consumer.PendingLen() > 0 {
			w.Array(2)
			w.String(consumer.Name())
			w.BulkInt(int64(consumer.PendingLen()))
			n++
		}
	}
	w.ArrayAt(mark, n)
}

// xinfoWriter writes the maps of XINFO.
type xinfoWriter struct{ *resp.Writer }

// field writes a name, for a value that follows.
func (r xinfoWriter) field(name string) *resp.Writer {
	r.String(name)
	return r.Writer
}

func (r xinfoWriter) count(name string, n int64, known bool) {
	r.field(name)
	if known {
		r.Int64(n)
	} else {
		r.Null()
	}
}

// position writes the three fields of a group's position.
func (r xinfoWriter) position(g *Group) {
	writeStreamID(r.field("last-delivered-id"), g.LastID)
	r.count("entries-read", g.EntriesRead, g.EntriesRead != Unknown)
	lag, known := g.Lag()
	r.count("lag", lag, known)
}

// overview starts the map of XINFO STREAM, which has more fields to follow.
func (r xinfoWriter) overview(s *Stream, now int64, more int) {
	r.Map(13 + more)
	r.field("length").Int(s.Len())
	r.field("radix-tree-keys").Int(s.Chunks())
	r.field("radix-tree-nodes").Int(s.Chunks() + 1)
	writeStreamID(r.field("last-generated-id"), s.LastID)
	writeStreamID(r.field("max-deleted-entry-id"), s.MaxDeleted)
	r.field("entries-added").Int64(s.Added)
	writeStreamID(r.field("recorded-first-entry-id"), s.FirstID())
	r.field("idmp-duration").Int(int(s.Window().Seconds))
	r.field("idmp-maxsize").Int(int(s.Window().Size))
	producers, messages := s.Tracked(now)
	r.field("pids-tracked").Int(producers)
	r.field("iids-tracked").Int(messages)
	r.field("iids-added").Int64(s.IdempotencyStats().Recorded)
	r.field("iids-duplicates").Int64(s.IdempotencyStats().Duplicates)
}

func (r xinfoWriter) entry(name string, e Entry, exists bool) {
	r.field(name)
	if exists {
		writeStreamEntry(r.Writer, e, 0)
	} else {
		r.Null()
	}
}

// pending writes up to limit of the total pending entries of a group, or of an
// owner that is not nil.
func (r xinfoWriter) pending(g *Group, owner *Consumer, total int, limit int64) {
	remaining := min(total, int(limit))
	r.field("pending").Array(remaining)
	g.AscendPending(owner, ID{}, func(p Pending) bool {
		if owner == nil {
			r.Array(4)
			writeStreamID(r.Writer, p.ID)
			writeOwner(r.Writer, p)
		} else {
			r.Array(3)
			writeStreamID(r.Writer, p.ID)
		}
		r.Int64(p.Time)
		r.Int64(p.Count)
		remaining--
		return remaining > 0
	})
}

func (r xinfoWriter) fullGroup(g *Group, limit int64) {
	r.Map(8)
	r.field("name").String(g.Name())
	r.position(g)
	r.field("pel-count").Int(g.PendingLen())
	r.field("nacked-count").Int(g.Released())
	r.pending(g, nil, g.PendingLen(), limit)
	r.field("consumers").Array(g.ConsumerCount())
	for _, consumer := range g.Consumers() {
		r.Map(5)
		r.field("name").String(consumer.Name())
		r.field("seen-time").Int64(consumer.Seen)
		r.field("active-time").Int64(consumer.Active)
		r.field("pel-count").Int(consumer.PendingLen())
		r.pending(g, consumer, consumer.PendingLen(), limit)
	}
}

// measureOwnerNames returns the maximum bytes that XINFO STREAM FULL spends on repeating
// the names of consumers.
func measureOwnerNames(s *Stream, limit int64) (size int) {
	for _, g := range s.Groups() {
		for _, consumer := range g.Consumers() {
			size += len(consumer.Name()) * int(min(int64(consumer.PendingLen()), limit))
		}
	}
	return size
}

// parseFullLimit returns how many items XINFO STREAM FULL shows of each list.
func parseFullLimit(c *engine.Call) (int64, error) {
	const defaultLimit = 10
	if len(c.Args) == 4 && c.Is(3, "full") {
		return defaultLimit, nil
	}
	if len(c.Args) != 6 || !c.Is(3, "full") || !c.Is(4, "count") {
		return 0, errStreamSubcommand(c, "XINFO")
	}
	limit, err := c.Int(5)
	if limit < 0 {
		limit = defaultLimit
	}
	return cmp.Or(limit, math.MaxInt64), err
}

func xinfoStream(c *engine.Call) error {
	s, err := openExistingStream(c, 2, engine.Reading)
	if err != nil {
		return err
	}
	r := xinfoWriter{c.Reply}
	if len(c.Args) == 3 {
		r.overview(s.Stream, c.Now(), 3)
		r.field("groups").Int(s.GroupCount())
		first, exists := s.Get(s.FirstID())
		last, _ := s.Last()
		r.entry("first-entry", first, exists)
		r.entry("last-entry", last, exists)
		return nil
	}
	limit, err := parseFullLimit(c)
	if err != nil {
		return err
	}
	if err := c.CheckReplyOf(measureOwnerNames(s.Stream, limit)); err != nil {
		return err
	}
	r.overview(s.Stream, c.Now(), 2)
	writeStreamRange(r.field("entries"), s.Stream, ID{}, MaxID, limit, false)
	r.field("groups").Array(s.GroupCount())
	for _, g := range s.Groups() {
		r.fullGroup(g, limit)
	}
	return nil
}

func xinfoGroups(c *engine.Call) error {
	s, err := openExistingStream(c, 2, engine.Reading)
	if err != nil {
		return err
	}
	r := xinfoWriter{c.Reply}
	r.Array(s.GroupCount())
	for _, g := range s.Groups() {
		r.Map(6)
		r.field("name").String(g.Name())
		r.field("consumers").Int(g.ConsumerCount())
		r.field("pending").Int(g.PendingLen())
		r.position(g)
	}
	return nil
}

func xinfoConsumers(c *engine.Call) error {
	g, err := openSubcommandGroup(c, engine.Reading, command.ErrNoSuchKey)
	if err != nil {
		return err
	}
	r := xinfoWriter{c.Reply}
	r.Array(g.ConsumerCount())
	for _, consumer := range g.Consumers() {
		inactive := int64(Unknown)
		if consumer.Active != Unknown {
			inactive = max(c.Now()-consumer.Active, 0)
		}
		r.Map(4)
		r.field("name").String(consumer.Name())
		r.field("pending").Int(consumer.PendingLen())
		r.field("idle").Int64(max(c.Now()-consumer.Seen, 0))
		r.field("inactive").Int64(inactive)
	}
	return nil
}

func xinfoHelp(c *engine.Call) error {
	return c.Help("XINFO",
		"CONSUMERS <key> <group>",
		"    List the group's consumers, with their pending counts and idle times.",
		"GROUPS <key>",
		"    List the stream's groups, with their positions and lag.",
		"STREAM <key> [FULL [COUNT <n>]]",
		"    Describe the stream. FULL adds its entries, groups and pending lists, up to",
		"    <n> items of each list: 10 by default, and all for 0.")
}
