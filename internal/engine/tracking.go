package engine

import (
	"strings"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/tracking"
)

// Tracking returns the client's options, or nil if it has tracking off.
func (cl *Client) Tracking() *tracking.Options {
	if cl.tracker == nil {
		return nil
	}
	return &cl.tracker.Options
}

// Track turns tracking on, or changes its options and adds prefixes.
func (cl *Client) Track(o tracking.Options) {
	cl.tracker = cl.engine.Tracking.Enable(cl.ID, o, cl.sendInvalidation)
}

// StopTracking turns tracking off.
func (cl *Client) StopTracking() {
	if cl.tracker != nil {
		cl.engine.Tracking.Disable(cl.ID)
		cl.tracker, cl.unreadInvalidationBytes = nil, 0
	}
}

// trackReads remembers the keys that a tracking client's command has read.
func (c *Call) trackReads() {
	x, table, tracker, cmd := c.executor, &c.Engine.Tracking, c.Client.tracker, c.Command
	if tracker.TracksReads() && cmd.Flags&(command.ReadOnly|command.Nests) == command.ReadOnly {
		x.keyArgs, _ = cmd.KeysIn(c.Args, x.keyArgs[:0])
		for _, key := range x.keyArgs {
			table.AddReader(c.Args[key.Index], c.Client.ID)
		}
		table.Trim(c.Config().TrackingTableMaxKeys, len(x.keyArgs)+1)
	}
	if c.Context <= Retried && !c.Client.InMulti() && !strings.HasPrefix(cmd.Name, "client|") {
		tracker.Caching = false
	}
}

// sendInvalidation tells a client of the named keys, or with nil of all.
func (cl *Client) sendInvalidation(names []string) {
	e := cl.engine
	to, w := cl, &e.pushFrame
	w.Buf = w.Buf[:0]
	if id := cl.tracker.Redirect; id != 0 {
		if to = e.clients[id]; to == nil {
			cl.tracker.Broken, w.RESP3 = true, true
			if cl.pushBuffer.RESP3 {
				w.Push(2)
				w.String("tracking-redir-broken")
				w.Int64(id)
				cl.Send(w.Buf)
			}
			return
		}
	}
	switch w.RESP3 = to.pushBuffer.RESP3; {
	case w.RESP3:
		w.Push(2)
		w.String("invalidate")
	case cl.tracker.Redirect != 0 && to.Subscribed():
		w.Push(3)
		w.String("message")
		w.String("__redis__:invalidate")
	default:
		return // RESP2 has no way to say it
	}
	if names == nil {
		w.Null()
	} else {
		w.Strings(names...)
	}
	// Nothing else holds back a client that neither reads nor subscribes. Its own
	// replies do not count, since a long one is no sign of that.
	cl.unreadInvalidationBytes = min(cl.unreadInvalidationBytes, to.Pending())
	if hard := e.Keys.Heap.Config.OutputLimits.PubSub.Hard; hard > 0 && cl.unreadInvalidationBytes > hard {
		to.closeOverOutputLimit()
	}
	cl.unreadInvalidationBytes += int64(len(w.Buf))
	to.Send(w.Buf)
}
