package kit

import (
	"context"
	"sync"
	"time"

	"github.com/redis/rueidis"
)

const (
	// unsubscribeDelay keeps a subscription after its last Watch, since another often follows.
	unsubscribeDelay = time.Second
	resubscribeDelay = 100 * time.Millisecond
)

// A Watch notifies a waiter of changes that are published on a channel.
type Watch struct {
	// C is signalled by each message, and whenever one may have been missed: when the
	// subscription begins and when it is restored. Signals are coalesced. So check the state,
	// wait on C, and check again; and since a message can be lost with the server, wait on a
	// timer too.
	C <-chan struct{}

	topics *topics
	topic  *topic
	signal chan struct{}
}

type topics struct {
	mu     sync.Mutex // guards each topic too
	byName map[string]*topic
}

// A topic is one subscription, shared by the watches of a channel. It stays listed
// until it has unsubscribed, so that it cannot undo its successor's subscription.
type topic struct {
	watches    map[*Watch]struct{}
	subscribed bool
	idle       *time.Timer
	interrupt  context.CancelFunc
}

// PublishCommand returns the command that reaches a Watch: SPUBLISH in a cluster,
// where a script's channel must share its keys' slot, and otherwise PUBLISH.
func (c *Client) PublishCommand() string {
	if c.isCluster() {
		return "SPUBLISH"
	}
	return "PUBLISH"
}

func (c *Client) isCluster() bool { return c.redis.Mode() == rueidis.ClientModeCluster }

// Watch subscribes to a channel in the background. The caller must close it.
func (c *Client) Watch(channel string) *Watch {
	ts := &c.topics
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byName[channel]
	if t == nil {
		if ts.byName == nil {
			ts.byName = map[string]*topic{}
		}
		t = &topic{watches: map[*Watch]struct{}{}, interrupt: func() {}}
		ts.byName[channel] = t
		c.Go(func(ctx context.Context) { c.maintainSubscription(ctx, channel, t) })
	}
	signal := make(chan struct{}, 1)
	w := &Watch{C: signal, topics: ts, topic: t, signal: signal}
	t.watches[w] = struct{}{}
	if t.subscribed {
		signal <- struct{}{}
	}
	return w
}

// Close ends the watch.
func (w *Watch) Close() {
	ts, t := w.topics, w.topic
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(t.watches, w)
	if t.idle != nil {
		t.idle.Reset(unsubscribeDelay)
		return
	}
	t.idle = time.AfterFunc(unsubscribeDelay, func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		if len(t.watches) == 0 {
			t.interrupt()
		}
	})
}

func (c *Client) maintainSubscription(lifetime context.Context, channel string, t *topic) {
	for active := true; active; {
		ctx, cancel := context.WithCancel(lifetime)
		c.topics.mu.Lock()
		t.interrupt = cancel
		if active = len(t.watches) > 0 && lifetime.Err() == nil; !active {
			delete(c.topics.byName, channel)
		}
		c.topics.mu.Unlock()
		if active {
			c.receive(ctx, channel, t)
			_ = Sleep(ctx, resubscribeDelay)
		}
		cancel()
	}
}

// receive passes messages on until the context ends or the subscription breaks.
func (c *Client) receive(ctx context.Context, channel string, t *topic) {
	wake := func() {
		c.topics.mu.Lock()
		defer c.topics.mu.Unlock()
		t.subscribed = true
		for w := range t.watches {
			select {
			case w.signal <- struct{}{}:
			default:
			}
		}
	}
	subscribe, unsubscribe := c.B().Subscribe().Channel(channel).Build(), c.B().Unsubscribe().Channel(channel).Build()
	if c.isCluster() {
		subscribe, unsubscribe = c.B().Ssubscribe().Channel(channel).Build(), c.B().Sunsubscribe().Channel(channel).Build()
	}
	ctx = rueidis.WithOnSubscriptionHook(ctx, func(rueidis.PubSubSubscription) { wake() })
	// The error is ignored: maintainSubscription subscribes again if necessary.
	_ = c.redis.Receive(ctx, subscribe, func(rueidis.PubSubMessage) { wake() })
	c.topics.mu.Lock()
	t.subscribed = false
	c.topics.mu.Unlock()
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unsubscribeDelay)
		defer cancel()
		c.redis.Do(ctx, unsubscribe)
	}
}
