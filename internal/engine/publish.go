package engine

import (
	"bytes"
	"slices"

	"github.com/redstart-db/redstart/internal/pubsub"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// The subscribers share one copy of a payload that is at least so long, if that
// avoids copying so many bytes.
const (
	minSharedSize  = 512
	minSharingGain = 4 << 10
)

// Subscribed reports whether the client has any subscription.
func (cl *Client) Subscribed() bool { return cl.modes&subscribed != 0 }

// Subscribe adds a subscription.
func (cl *Client) Subscribe(space pubsub.Space, name string) {
	before := cl.Subscriptions.Count(space)
	cl.engine.Hub.Subscribe(cl, &cl.Subscriptions, space, name)
	cl.Traffic.Retained += (cl.Subscriptions.Count(space) - before) * estimateRetainedBytes(name)
	cl.modes |= subscribed
}

// Unsubscribe removes a subscription, if the client has it.
func (cl *Client) Unsubscribe(space pubsub.Space, name string) {
	before := cl.Subscriptions.Count(space)
	cl.engine.Hub.Unsubscribe(&cl.Subscriptions, space, name)
	cl.Traffic.Retained -= (before - cl.Subscriptions.Count(space)) * estimateRetainedBytes(name)
	cl.setMode(subscribed, cl.Subscriptions.HasSubscriptions())
}

// Publish sends a message to a channel in the space Channels, with its patterns,
// or Shards, and returns how many subscriptions it reached.
func (e *Engine) Publish(space pubsub.Space, channel, payload []byte) int {
	if space == pubsub.Shards {
		return e.fanOut(e.Hub.Subscribers(space, channel), "smessage", "", channel, payload)
	}
	n := e.fanOut(e.Hub.Subscribers(space, channel), "message", "", channel, payload)
	for t := range e.Hub.Matching(channel) {
		n += e.fanOut(t.Subscribers, "pmessage", t.Name, channel, payload)
	}
	return n
}

// fanOut renders a message once. The protocols differ only in its first byte.
func (e *Engine) fanOut(to []*Client, kind, pattern string, channel, payload []byte) int {
	const keep = 64 << 10
	// One that has been dropped keeps its subscriptions for a while, and may have many.
	if !slices.ContainsFunc(to, func(cl *Client) bool { return !cl.killed }) {
		return len(to)
	}
	w := &e.pushFrame
	w.Buf = w.Buf[:0]
	if kind == "pmessage" {
		w.Array(4)
		w.String(kind)
		w.String(pattern)
	} else {
		w.Array(3)
		w.String(kind)
	}
	w.Bulk(channel)
	var shared []byte
	if len(payload) < minSharedSize {
		w.Bulk(payload)
	} else if len(payload)*(len(to)-1) >= minSharingGain {
		shared = bytes.Clone(payload)
	}
	for _, cl := range to {
		w.Buf[0] = '*'
		if cl.pushBuffer.RESP3 {
			w.Buf[0] = '>'
		}
		switch {
		case cl.killed || cl.closing:
		case len(payload) < minSharedSize:
			cl.Send(w.Buf)
		default:
			cl.sendLarge(w.Buf, payload, shared)
		}
	}
	if cap(w.Buf) > keep {
		w.Buf = nil
	}
	return len(to)
}

// sendLarge is Send for a message that ends with a long payload, of which shared is a
// lasting copy, or nil.
func (cl *Client) sendLarge(head, payload, shared []byte) {
	const framing = 32
	pushBuffer := &cl.pushBuffer
	if shared != nil && pushBuffer.Shares {
		pushBuffer.Buf = append(buffer.Grow(pushBuffer.Buf, len(head)+framing), head...)
		pushBuffer.Share(shared, nil)
	} else {
		pushBuffer.Buf = append(buffer.Grow(pushBuffer.Buf, len(head)+len(payload)+framing), head...)
		pushBuffer.Bulk(payload)
	}
	cl.pushAdded()
}
