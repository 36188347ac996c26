package stream

import (
	"math"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
)

func xlen(c *engine.Call) error {
	s, err := openStream(c, 1, engine.Reading)
	switch {
	case err != nil:
		return err
	case s.Stream == nil:
		c.Reply.Int(0)
	default:
		c.Reply.Int(s.Len())
	}
	return nil
}

func xrange(c *engine.Call) error    { return streamRange(c, c.Args[2], c.Args[3], false) }
func xrevrange(c *engine.Call) error { return streamRange(c, c.Args[3], c.Args[2], true) }

func streamRange(c *engine.Call, start, end []byte, reverse bool) error {
	from, to, err := parseStreamInterval(start, end)
	limit := int64(math.MaxInt64)
	for i := 4; i < len(c.Args) && err == nil; i += 2 {
		if i+1 == len(c.Args) || !c.Is(i, "count") {
			return command.ErrSyntax
		}
		limit, err = c.Int(i + 1)
	}
	if err != nil {
		return err
	}
	s, err := openStream(c, 1, engine.Reading)
	switch {
	case err != nil:
		return err
	case s.Stream == nil:
		c.Reply.Array(0)
	case limit <= 0:
		c.Reply.NullArray()
	default:
		writeStreamRange(c.Reply, s.Stream, from, to, limit, reverse)
	}
	return nil
}

// writeStreamRange writes an array of up to limit entries, which is positive.
func writeStreamRange(w *resp.Writer, s *Stream, from, to ID, limit int64, reverse bool) {
	writeStreamRangeWhile(w, s, from, to, reverse, func(entryCount int) bool { return int64(entryCount) < limit })
}

// writeStreamRangeWhile writes an array of entries. After each it calls proceed,
// with the number written.
func writeStreamRangeWhile(w *resp.Writer, s *Stream, from, to ID, reverse bool, proceed func(int) bool) {
	mark, n := w.Mark(), 0
	write := func(e Entry) bool {
		writeStreamEntry(w, e, 0)
		n++
		return proceed(n)
	}
	if reverse {
		s.Descend(from, to, write)
	} else {
		s.Ascend(from, to, write)
	}
	w.ArrayAt(mark, n)
}

// readOptions are the arguments of XREAD or XREADGROUP.
type readOptions struct {
	limit              int64
	timeout            time.Duration
	minIdle            int64
	isBlocking, claims bool
	grouped, noAck     bool
	group, consumer    []byte
	groupName          string // group, as the stream stores it
	keys, count        int    // where the keys begin, and how many there are
}

func (o *readOptions) parse(c *engine.Call) error {
	i := 1
	for ; i+1 >= len(c.Args) || !c.Is(i, "streams"); i++ {
		consumed, err := o.parseOption(c, i)
		i += consumed
		if err != nil {
			return err
		}
	}
	o.keys, o.count = i+1, (len(c.Args)-i-1)/2
	switch balanced := o.keys+2*o.count == len(c.Args); {
	case !balanced && o.grouped:
		return command.Error("ERR Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be specified.")
	case !balanced:
		return command.Error("ERR Unbalanced 'xread' list of streams: for each stream key an ID, '+', or '$' must be specified.")
	case o.grouped && o.group == nil:
		return command.Error("ERR Missing GROUP option for XREADGROUP")
	case o.limit <= 0:
		o.limit = math.MaxInt64
	}
	return nil
}

// parseOption parses the option at argument i, and returns how many values it has.
func (o *readOptions) parseOption(c *engine.Call, i int) (values int, err error) {
	switch remaining := len(c.Args) - 1 - i; {
	case remaining > 0 && c.Is(i, "count"):
		o.limit, err = c.Int(i + 1)
		return 1, err
	case remaining > 0 && c.Is(i, "block"):
		o.isBlocking = true
		o.timeout, err = c.TimeoutMillis(i + 1)
		return 1, err
	case remaining > 1 && c.Is(i, "group"):
		o.group, o.consumer = c.Args[i+1], c.Args[i+2]
		return 2, o.requireGroup("GROUP")
	case remaining >= 0 && c.Is(i, "noack"):
		o.noAck = true
		return 0, o.requireGroup("NOACK")
	case remaining > 0 && c.Is(i, "claim"):
		o.minIdle, o.claims = resp.ParseInt(c.Args[i+1])
		switch err = o.requireGroup("CLAIM"); {
		case err != nil:
		case !o.claims:
			err = command.Error("ERR min-idle-time is not an integer or out of range")
		case o.minIdle < 0:
			err = command.Error("ERR min-idle-time must be a positive integer")
		}
		return 1, err
	}
	return 0, command.ErrSyntax
}

func (o *readOptions) requireGroup(option string) error {
	if o.grouped {
		return nil
	}
	return command.Errorf("ERR The %s option is only supported by XREADGROUP. You called XREAD instead.", option)
}

// findGroupReadKeys follows the options of XREADGROUP, since a group or a consumer
// may be named "streams" too.
func findGroupReadKeys(args [][]byte, found []command.KeyArg) []command.KeyArg {
	i := 1
	for ; i < len(args) && !resp.Is(args[i], "streams"); i++ {
		if resp.Is(args[i], "group") {
			i += 2
		} else if resp.Is(args[i], "count") || resp.Is(args[i], "block") || resp.Is(args[i], "claim") {
			i++
		}
	}
	for n := range (len(args) - i - 1) / 2 {
		found = append(found, command.KeyArg{Index: i + 1 + n, Flags: command.RO | command.Access})
	}
	return found
}

// streamSource is a stream to read and the ID to read after. For a group,
// MaxID requests new entries.
type streamSource struct {
	streamGroup
	after ID
}

// inlineSourceCount is how many streams a command reads without allocating.
const inlineSourceCount = 4

// openAll opens every stream and parses its ID, before anything is delivered.
func (o *readOptions) openAll(c *engine.Call, sources []streamSource) ([]streamSource, error) {
	for i := o.keys; i < o.keys+o.count; i++ {
		g, err := openGroup(c, i, o.group, engine.Reading)
		if err != nil {
			return nil, err
		}
		source := streamSource{streamGroup: g}
		text := c.Args[i+o.count]
		switch {
		case !o.grouped:
			source.after, err = parseReadID(g.stream.Stream, text)
		case g.Group == nil:
			err = command.Errorf("NOGROUP No such key '%s' or consumer group '%s' in XREADGROUP with GROUP option", c.Args[i], o.group)
		default:
			source.after, err = parseGroupReadID(text)
		}
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

func parseReadID(s *Stream, text []byte) (after ID, err error) {
	switch string(text) {
	case ">":
		err = command.Error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")
	case "$":
		if s != nil {
			after = s.LastID
		}
	case "+":
		if s != nil && s.Len() > 0 {
			last, _ := s.Last()
			after, _ = last.ID.Previous()
		}
	default:
		return parseStreamID(text, 0)
	}
	return after, err
}

func parseGroupReadID(text []byte) (ID, error) {
	switch string(text) {
	case ">":
		return MaxID, nil
	case "$", "+":
		return ID{}, command.Errorf("ERR The %s ID is meaningless in the context of XREADGROUP: you want to read the history "+
			"of this consumer by specifying a proper ID, or use the > ID to get new messages. The %[1]s ID would just return "+
			"an empty result set.", text)
	}
	return parseStreamID(text, 0)
}

// beginSource writes what comes before a stream's entries in a read's reply.
func beginSource(w *resp.Writer, name []byte) {
	if !w.RESP3 {
		w.Array(2)
	}
	w.Bulk(name)
}

// runToCompletion completes the reply of the streams served since mark, or else blocks.
func (o *readOptions) runToCompletion(c *engine.Call, mark, served int, retryIn time.Duration) error {
	switch {
	case served > 0 && c.Reply.RESP3:
		c.Reply.MapAt(mark, served)
	case served > 0:
		c.Reply.ArrayAt(mark, served)
	case !o.isBlocking:
		c.Reply.NullArray()
	default:
		return c.Block(blocking.Wait{
			Keys: c.Args[o.keys:][:o.count], Kind: value.Stream, Timeout: o.timeout, RetryIn: retryIn,
			AnyChange: o.grouped, Group: blocking.GroupRead{Name: o.groupName, Claims: o.claims, MinIdle: o.minIdle},
		})
	}
	return nil
}

func xread(c *engine.Call) error {
	var o readOptions
	if err := o.parse(c); err != nil {
		return err
	}
	sources, err := o.openAll(c, make([]streamSource, 0, inlineSourceCount))
	if err != nil {
		return err
	}
	// One long stream may be named any number of times.
	proceed := func(entryCount int) bool {
		err = c.CheckReplyAhead(func(yield func(int) bool) { o.measureSources(sources, yield) })
		return err == nil && int64(entryCount) < o.limit
	}
	mark, served := c.Reply.Mark(), 0
	for i, source := range sources {
		if s := source.stream; s.Stream == nil {
			c.Release(c.Read(o.keys + i)) // Redis counts this miss, and sends its event, twice
		} else if s.HasAfter(source.after) {
			from, _ := source.after.Next()
			beginSource(c.Reply, s.key.Name)
			writeStreamRangeWhile(c.Reply, s.Stream, from, MaxID, false, proceed)
			served++
		}
		if err != nil {
			return err
		}
	}
	if served == 0 && o.isBlocking && c.CanBlock() {
		// "$" means the last ID at this moment, not when the command is retried.
		for i, source := range sources {
			if id := &c.Args[o.keys+o.count+i]; string(*id) == "$" {
				*id = source.after.Append(nil)
			}
		}
	}
	return o.runToCompletion(c, mark, served, 0)
}

func xreadgroup(c *engine.Call) error {
	o := readOptions{grouped: true}
	if err := o.parse(c); err != nil {
		return err
	}
	sources, err := o.openAll(c, make([]streamSource, 0, inlineSourceCount))
	if err == nil {
		err = o.checkReply(c, sources)
	}
	if err != nil {
		return err
	}
	mark, served, wait := c.Reply.Mark(), 0, int64(math.MaxInt64)
	for i := range sources {
		source := &sources[i]
		idle := make([]Pending, 0, inlineIDCount)
		// As in Redis, a read of history ends claiming for the streams after it too.
		o.claims = o.claims && source.after == MaxID
		if o.claims {
			idle, wait = o.findIdle(c, &source.streamGroup, idle, wait)
		}
		if source.after != MaxID || len(idle) > 0 || source.stream.HasAfter(source.LastID) {
			o.serve(c, source, idle)
			served++
		} else if c.Context != engine.Retried {
			source.touchConsumer(c, o.consumer)
		}
	}
	o.groupName = sources[0].Name()
	var retryIn time.Duration
	if wait < math.MaxInt64/int64(time.Millisecond) {
		retryIn = time.Duration(wait) * time.Millisecond
	}
	return o.runToCompletion(c, mark, served, retryIn)
}

// findIdle appends the pending entries that CLAIM takes, the longest idle first.
// It lowers wait to the milliseconds until there is another.
func (o *readOptions) findIdle(c *engine.Call, g *streamGroup, idle []Pending, wait int64) ([]Pending, int64) {
	for p := range g.Claimable {
		if !isIdle(p, o.minIdle, c.Now()) {
			return idle, min(wait, o.minIdle-max(c.Now()-p.Time, 0))
		}
		if idle = append(idle, p); int64(len(idle)) == o.limit {
			break
		}
	}
	return idle, wait
}

func (o *readOptions) serve(c *engine.Call, source *streamSource, idle []Pending) {
	d := deliveryBatch{group: source.streamGroup, consumer: source.touchConsumer(c, o.consumer), time: c.Now()}
	beginSource(c.Reply, source.stream.key.Name)
	mark, n := c.Reply.Mark(), len(idle)
	for _, p := range idle {
		e, _ := source.stream.Get(p.ID)
		writeStreamEntry(c.Reply, e, 2)
		c.Reply.Int64(max(c.Now()-p.Time, 0))
		c.Reply.Int64(p.Count)
		d.deliver(c, p.ID, nextDeliveryCount(p))
		d.consumer.Active = c.Now()
	}
	if source.after != MaxID {
		n = o.deliverHistory(c, &d, source.after)
	} else if int64(n) < o.limit && source.stream.HasAfter(source.LastID) {
		n = o.deliverNew(c, &d, n)
	}
	d.flush(c)
	c.Reply.ArrayAt(mark, n)
}

// deliverNew adds what the group has not read to a reply of n entries, and
// returns the total.
func (o *readOptions) deliverNew(c *engine.Call, d *deliveryBatch, n int) int {
	g := &d.group
	g.stream.edit()
	from, _ := g.LastID.Next()
	g.stream.Ascend(from, MaxID, func(e Entry) bool {
		g.Advance(e.ID)
		if o.claims {
			writeStreamEntry(c.Reply, e, 2)
			c.Reply.Int(0)
			c.Reply.Int(0)
		} else {
			writeStreamEntry(c.Reply, e, 0)
		}
		if !o.noAck {
			d.deliver(c, e.ID, 1)
			d.consumer.Active = c.Now()
		}
		n++
		return int64(n) < o.limit
	})
	g.journalPosition(c)
	return n
}

// deliverHistory delivers the consumer's pending entries again, and counts them.
func (o *readOptions) deliverHistory(c *engine.Call, d *deliveryBatch, after ID) (n int) {
	for ; int64(n) < o.limit; n++ {
		p, found := d.group.PendingAfter(d.consumer, after)
		if !found {
			break
		}
		after = p.ID
		if e, exists := d.group.stream.Get(p.ID); exists {
			writeStreamEntry(c.Reply, e, 0)
			d.deliver(c, p.ID, nextDeliveryCount(p))
		} else {
			c.Reply.Array(2)
			writeStreamID(c.Reply, p.ID)
			c.Reply.NullArray()
		}
	}
	return n
}
