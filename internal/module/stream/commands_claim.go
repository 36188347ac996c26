package stream

import (
	"cmp"
	"math"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// deliveryBatch makes entries pending for one consumer. It journals each run of them with
// equal delivery counts as one XCLAIM, so a replay does not depend on the clock.
type deliveryBatch struct {
	group    streamGroup
	consumer *Consumer
	time     int64

	run   [64]ID
	n     int
	count int64
}

// deliver makes an entry pending, with the given count of deliveries.
func (d *deliveryBatch) deliver(c *engine.Call, id ID, count int64) {
	if d.n == len(d.run) || count != d.count {
		d.flush(c)
	}
	d.group.stream.edit()
	d.group.Put(Pending{ID: id, Owner: d.consumer, Time: d.time, Count: count})
	d.run[d.n], d.count = id, count
	d.n++
}

// flush must follow the last delivery.
func (d *deliveryBatch) flush(c *engine.Call) {
	run := d.run[:d.n]
	d.n = 0
	if len(run) == 0 {
		return
	}
	d.group.signalClaimers(c)
	w := d.group.effect(c, 8+len(run), "XCLAIM")
	if w == nil {
		return
	}
	w.String(d.consumer.Name())
	w.String("0")
	for _, id := range run {
		writeStreamID(w, id)
	}
	w.String("TIME")
	w.BulkInt(d.time)
	w.String("RETRYCOUNT")
	w.BulkInt(d.count)
	w.String("FORCE")
	w.String("JUSTID")
}

// discard removes a deleted entry from the pending list.
func (d *deliveryBatch) discard(c *engine.Call, id ID) {
	if !d.group.ack(id) {
		return
	}
	if w := d.group.effect(c, 1, "XACK"); w != nil {
		writeStreamID(w, id)
	}
}

// nextDeliveryCount returns an entry's delivery count plus one.
func nextDeliveryCount(p Pending) int64 { return min(p.Count, math.MaxInt64-1) + 1 }

// isIdle reports whether an entry has waited long enough to be claimed.
func isIdle(p Pending, minIdle, now int64) bool {
	return p.Owner == nil || minIdle <= 0 || now-p.Time >= minIdle
}

// claimOptions are the options of XCLAIM, some of which XAUTOCLAIM has too.
type claimOptions struct {
	minIdle, time int64
	count         int64 // of deliveries, or negative to increment it
	force, justID bool
	lastID        ID
}

// claim transfers a pending entry to the consumer and adds it to the reply if it has been idle
// for minIdle, and reports whether it did.
func (o *claimOptions) claim(c *engine.Call, d *deliveryBatch, p Pending, e Entry) bool {
	if !isIdle(p, o.minIdle, c.Now()) {
		return false
	}
	if o.count >= 0 {
		p.Count = o.count
	} else if !o.justID {
		p.Count = nextDeliveryCount(p)
	}
	d.deliver(c, p.ID, p.Count)
	d.consumer.Active = c.Now()
	if o.justID {
		writeStreamID(c.Reply, p.ID)
	} else {
		writeStreamEntry(c.Reply, e, 0)
	}
	return true
}

func parseClaimInteger(c *engine.Call, i int, what, commandName string) (int64, error) {
	n, ok := resp.ParseInt(c.Args[i])
	if !ok {
		return 0, command.Errorf("ERR Invalid %s argument for %s", what, commandName)
	}
	return n, nil
}

// parse parses the options of XCLAIM from argument i on.
func (o *claimOptions) parse(c *engine.Call, i int) (err error) {
	for ; i < len(c.Args) && err == nil; i += 2 {
		switch hasValue := i+1 < len(c.Args); {
		case c.Is(i, "force"):
			o.force = true
			i--
		case c.Is(i, "justid"):
			o.justID = true
			i--
		case hasValue && c.Is(i, "idle"):
			o.time, err = parseClaimInteger(c, i+1, "IDLE option", "XCLAIM")
			o.time = c.Now() - o.time
		case hasValue && c.Is(i, "time"):
			o.time, err = parseClaimInteger(c, i+1, "TIME option", "XCLAIM")
		case hasValue && c.Is(i, "retrycount"):
			o.count, err = parseClaimInteger(c, i+1, "RETRYCOUNT option", "XCLAIM")
		case hasValue && c.Is(i, "lastid"):
			o.lastID, err = parseStreamID(c.Args[i+1], 0)
		default:
			err = command.Errorf("ERR Unrecognized XCLAIM option '%s'", c.Args[i])
		}
	}
	if o.time < 0 || o.time > c.Now() && c.Context != engine.Replayed {
		o.time = c.Now()
	}
	return err
}

func xclaim(c *engine.Call) error {
	g, err := openExistingGroup(c, engine.Reading)
	if err != nil {
		return err
	}
	o := claimOptions{time: c.Now(), count: -1}
	if o.minIdle, err = parseClaimInteger(c, 4, "min-idle-time", "XCLAIM"); err != nil {
		return err
	}
	ids, _ := parseStreamIDs(make([]ID, 0, inlineIDCount), c.Args[5:]) // what is not an ID begins the options
	if err := o.parse(c, 5+len(ids)); err != nil {
		return err
	}
	if err := o.checkReply(c, &g, ids); err != nil {
		return err
	}
	if g.LastID.Less(o.lastID) {
		g.stream.edit()
		g.SetLastID(o.lastID)
		g.journalPosition(c)
	}
	d := deliveryBatch{group: g, consumer: g.touchConsumer(c, c.Args[3]), time: o.time}
	mark, claimed := c.Reply.Mark(), 0
	for _, id := range ids {
		e, exists := g.stream.Get(id)
		p, pending := g.Pending(id)
		if !pending {
			p.Count = 1
		}
		if !exists {
			d.discard(c, id)
		} else if (pending || o.force) && o.claim(c, &d, p, e) {
			claimed++
		}
	}
	d.flush(c)
	c.Reply.ArrayAt(mark, claimed)
	return nil
}

// autoClaimScanFactor is how many entries XAUTOCLAIM may scan for each that it may claim.
const autoClaimScanFactor = 10

func (o *claimOptions) parseAuto(c *engine.Call) (from ID, limit int64, err error) {
	if o.minIdle, err = parseClaimInteger(c, 4, "min-idle-time", "XAUTOCLAIM"); err == nil {
		from, err = parseStreamStart(c.Args[5])
	}
	limit = 100
	for i := 6; i < len(c.Args) && err == nil; i++ {
		switch {
		case c.Is(i, "justid"):
			o.justID = true
		case i+1 < len(c.Args) && c.Is(i, "count"):
			i++
			limit, err = c.IntIn(i, 1, math.MaxInt64/16, "ERR COUNT must be > 0")
		default:
			err = command.ErrSyntax
		}
	}
	return from, limit, err
}

func xautoclaim(c *engine.Call) error {
	o := claimOptions{count: -1}
	g, openErr := openExistingGroup(c, engine.Reading)
	from, limit, err := o.parseAuto(c)
	if err = cmp.Or(err, openErr); err != nil {
		return err
	}
	d := deliveryBatch{group: g, consumer: g.touchConsumer(c, c.Args[3]), time: c.Now()}
	c.Reply.Array(3)
	mark, claimed, deleted := c.Reply.Mark(), 0, make([]ID, 0, inlineIDCount)
	p, more := g.NextPending(nil, from)
	for scansLeft := limit * autoClaimScanFactor; more && scansLeft > 0 && int64(claimed+len(deleted)) < limit; scansLeft-- {
		if e, exists := g.stream.Get(p.ID); !exists {
			d.discard(c, p.ID)
			deleted = append(deleted, p.ID)
		} else if o.claim(c, &d, p, e) {
			claimed++
		}
		p, more = g.PendingAfter(nil, p.ID)
	}
	d.flush(c)
	c.Reply.ArrayAt(mark, claimed)
	end := c.Reply.Mark()
	writeStreamID(c.Reply, p.ID)
	c.Reply.MoveBack(end, mark)
	c.Reply.Array(len(deleted))
	for _, id := range deleted {
		writeStreamID(c.Reply, id)
	}
	return nil
}
