package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// replyTimeout is how long a server may have pending replies without sending any.
const replyTimeout = time.Minute

// Clients is a group of connections that behave alike. Each sends a batch of Pipeline requests,
// and the next when all their replies have come, unless the group has a Rate.
type Clients struct {
	Connections int
	Pipeline    int
	Requests    Source
	// Commands is how many commands make one request, if more than one.
	Commands int
	// Count, unless zero, ends the run when the group has sent that many requests.
	Count int
	// Pause is how long a connection pauses between batches.
	Pause time.Duration
	// Rate, unless zero, is how many requests the group sends in a second, one at a time and on
	// each connection in turn, whether or not earlier ones have been answered.
	Rate float64
	// Untimed, in the first group, lets the generator sleep while it waits for replies.
	Untimed bool
	// Channel, unless empty, makes the group subscribe to it and send nothing more. Each
	// connection then expects one message for every request of the first group.
	Channel string
	// Subscribe is the command that does so, if not SUBSCRIBE.
	Subscribe string
	// Blocks marks a second group whose requests each wait for one of the first group's, which
	// must have a Count. The first group holds a request back until its waiter has been sent.
	Blocks bool
}

// A Result is what one group saw in a run.
type Result struct {
	Replies, Bytes int
	// Nulls and EmptyReplies are as in a Counter.
	Nulls, EmptyReplies int
	// Latency runs from the sending of a batch to the arrival of each reply. With a Rate it runs
	// from when the request was due, so that no delay in sending it goes uncounted.
	Latency Histogram
}

type group struct {
	Clients
	clients []*client
	sent    int
	result  *Result
}

// dueTime is when the n-th request of a group with a Rate is to be sent.
func (g *group) dueTime(n int) time.Duration { return time.Duration(float64(n) * 1e9 / g.Rate) }

type client struct {
	socket  *socket
	stream  io.ReadWriter
	group   *group
	counter Counter
	pending int           // replies to the current batch that have not come
	since   time.Duration // when that batch was sent, or when the pause after it began
	oldest  int           // with a Rate, the number of the request that is answered next
}

// A Generator drives groups of clients from the calling goroutine. It polls rather than sleep,
// so the server does not pay for waking it.
type Generator struct {
	poller      *poller
	groups      []*group
	clients     []*client
	subscribers int
	useTLS      bool
	buffer      []byte

	start    time.Time
	stopping bool
	pending  int       // replies and messages that have not come
	paused   []*client // between batches
	blocked  []*client // have unsent bytes, since the socket buffer was full
}

// Assign sets the n-th group's workload for later runs. Its connections stay as they are.
func (g *Generator) Assign(n int, clients Clients) { g.groups[n].Clients = clients }

// Close closes every connection.
func (g *Generator) Close() {
	for _, c := range g.clients {
		_ = c.socket.Close()
	}
	_ = unix.Close(g.poller.fd)
}

// Run sends requests until ctx is done or a group has sent its Count, waits for every reply,
// and returns a Result for each group. An error reply ends it at once.
// Unless it fails it may be called again.
func (g *Generator) Run(ctx context.Context) ([]Result, error) {
	results := make([]Result, len(g.groups))
	for n, group := range g.groups {
		group.sent, group.result = 0, &results[n]
		for n, c := range group.clients {
			c.oldest = n
		}
	}
	g.start, g.stopping, g.paused = time.Now(), false, nil
	deadline, timed := ctx.Deadline()
	for _, c := range g.clients {
		if err := g.send(c, 0); err != nil {
			return nil, err
		}
	}
	var lastReply time.Duration
	for !g.stopping || g.pending > 0 {
		milliseconds := 0
		if g.groups[0].Untimed && len(g.blocked) == 0 {
			milliseconds = 1
		}
		events, err := g.poller.wait(milliseconds)
		if err != nil {
			return nil, err
		}
		for _, event := range events {
			if err := g.receive(g.clients[event.Fd]); err != nil {
				return nil, err
			}
		}
		now := time.Since(g.start)
		if len(events) > 0 || g.pending == 0 {
			lastReply = now
		} else if now-lastReply > replyTimeout {
			return nil, fmt.Errorf("no reply for %v", replyTimeout)
		}
		// The context's own timer may wait long for the core that this loop occupies.
		if ctx.Err() != nil || timed && now >= deadline.Sub(g.start) {
			g.stopping = true
		}
		if err := g.resume(now); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// send starts the client's next batch, if the run calls for one.
func (g *Generator) send(c *client, now time.Duration) error {
	group := c.group
	if g.stopping || group.Channel != "" || group.Rate > 0 {
		return nil
	}
	n := group.Pipeline
	if group.Count > 0 {
		n = min(n, group.Count-group.sent)
	}
	switch last := g.groups[len(g.groups)-1]; {
	case group.Blocks && group.sent == g.groups[0].Count:
		return nil
	case last.Blocks && group != last && group.sent+n > last.sent:
		g.paused = append(g.paused, c)
		return nil
	}
	c.since = now
	return g.write(c, n)
}

// pace sends those requests of a group with a Rate that are due. When it is behind it sends only
// some, so that replies are read meanwhile.
func (g *Generator) pace(group *group, now time.Duration) error {
	const maxPerCall = 8
	for n := 0; n < maxPerCall && !g.stopping && group.dueTime(group.sent) <= now; n++ {
		if err := g.write(group.clients[group.sent%len(group.clients)], 1); err != nil {
			return err
		}
	}
	return nil
}

func (g *Generator) write(c *client, n int) error {
	group, wasBlocked := c.group, len(c.socket.unsent) > 0
	group.sent += n
	g.stopping = group.sent == group.Count
	c.pending += n * max(group.Commands, 1)
	g.pending += n * max(group.Commands, 1)
	if group == g.groups[0] {
		g.pending += n * g.subscribers
	}
	_, recorded := group.Requests.(*Recording)
	c.socket.immutable = recorded && !g.useTLS
	_, err := c.stream.Write(group.Requests.Next(n))
	if len(c.socket.unsent) > 0 && !wasBlocked {
		g.blocked = append(g.blocked, c)
	}
	return err
}

func (g *Generator) receive(c *client) error {
	replies := 0
	for more := true; more; {
		n, err := c.stream.Read(g.buffer)
		if err != nil && !errors.Is(err, unix.EAGAIN) {
			return fmt.Errorf("reading replies: %w", err)
		}
		// TLS may have buffered bytes, which epoll does not report.
		more = err == nil && (g.useTLS || n == len(g.buffer))
		values, err := c.counter.Feed(g.buffer[:n])
		if err != nil {
			return err
		}
		replies += values
		c.group.result.Bytes += n
		more = more && (replies < c.pending || c.group.Channel != "")
	}
	group := c.group
	g.pending -= replies
	group.result.Replies += replies
	group.result.Nulls += c.counter.Nulls
	group.result.EmptyReplies += c.counter.EmptyReplies
	c.counter.Nulls, c.counter.EmptyReplies = 0, 0
	if replies == 0 || group.Channel != "" {
		return nil
	}
	now := time.Since(g.start)
	c.pending -= replies
	if c.pending < 0 {
		return errors.New("more replies than requests")
	}
	if group.Rate > 0 {
		for range replies {
			group.result.Latency.Add(now-group.dueTime(c.oldest), 1)
			c.oldest += len(group.clients)
		}
		return nil
	}
	group.result.Latency.Add(now-c.since, replies)
	switch {
	case c.pending > 0:
		return nil
	case group.Pause > 0:
		c.since = now
		g.paused = append(g.paused, c)
		return nil
	}
	return g.send(c, now)
}

// resume serves the clients that wait for something other than a reply.
func (g *Generator) resume(now time.Duration) (err error) {
	for _, group := range g.groups {
		if group.Rate > 0 {
			err = errors.Join(err, g.pace(group, now))
		}
	}
	paused := g.paused
	g.paused = g.paused[:0] // each is appended at most once, so writes stay behind the read position
	for _, c := range paused {
		if c.group.Pause > 0 && now-c.since < c.group.Pause {
			g.paused = append(g.paused, c)
		} else {
			err = errors.Join(err, g.send(c, now))
		}
	}
	g.blocked = slices.DeleteFunc(g.blocked, func(c *client) bool {
		err = errors.Join(err, c.socket.flush())
		return len(c.socket.unsent) == 0
	})
	return err
}
