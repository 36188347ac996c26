// Package pubsub indexes subscriptions by subscriber and by channel. It formats and sends nothing,
// and is not safe for concurrent use.
package pubsub

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/redstart-db/redstart/internal/glob"
)

// Space is one of the three kinds of subscription.
type Space uint8

// The spaces. Each is a separate namespace.
const (
	Channels Space = iota
	Patterns
	Shards
	spaces
)

// Hub holds the subscriptions of subscribers of type S. The zero Hub is empty.
type Hub[S any] struct {
	topics [spaces]map[string]*Topic[S]
	// patterns repeats topics[Patterns], because a slice is faster to iterate.
	patterns []*Topic[S]
	sequence uint64
}

// Topic is a channel or pattern that has subscribers.
type Topic[S any] struct {
	Name string
	// Subscribers must not be changed.
	Subscribers   []S
	subscriptions []*subscription[S] // parallel to Subscribers
	index         int                // in Hub.patterns
}

type subscription[S any] struct {
	topic    *Topic[S]
	index    int
	sequence uint64
}

// Member is one subscriber's subscriptions. The zero Member has none.
type Member[S any] struct {
	subscriptions [spaces]map[string]*subscription[S]
}

// Count returns the number of the member's subscriptions in a space.
func (m *Member[S]) Count(space Space) int { return len(m.subscriptions[space]) }

// HasSubscriptions reports whether the member has a subscription.
func (m *Member[S]) HasSubscriptions() bool {
	return m.Count(Channels)+m.Count(Patterns)+m.Count(Shards) > 0
}

// Names returns the member's subscriptions in a space, oldest first.
func (m *Member[S]) Names(space Space) []string {
	subscriptions := m.subscriptions[space]
	return slices.SortedFunc(maps.Keys(subscriptions), func(a, b string) int {
		return cmp.Compare(subscriptions[a].sequence, subscriptions[b].sequence)
	})
}

// Subscribe adds a subscription for s, whose Member is m, unless it has it.
func (h *Hub[S]) Subscribe(s S, m *Member[S], space Space, name string) {
	if m.subscriptions[space][name] != nil {
		return
	}
	t := h.topics[space][name]
	if t == nil {
		t = &Topic[S]{Name: name, index: len(h.patterns)}
		put(&h.topics[space], name, t)
		if space == Patterns {
			h.patterns = append(h.patterns, t)
		}
	}
	h.sequence++
	l := &subscription[S]{topic: t, index: len(t.subscriptions), sequence: h.sequence}
	t.Subscribers, t.subscriptions = append(t.Subscribers, s), append(t.subscriptions, l)
	put(&m.subscriptions[space], t.Name, l)
}

func put[V any](m *map[string]V, name string, v V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[name] = v
}

// Unsubscribe removes a subscription, if the member has it.
func (h *Hub[S]) Unsubscribe(m *Member[S], space Space, name string) {
	l := m.subscriptions[space][name]
	if l == nil {
		return
	}
	delete(m.subscriptions[space], name)
	t := l.topic
	t.subscriptions[len(t.subscriptions)-1].index = l.index
	t.Subscribers, t.subscriptions = swapRemove(t.Subscribers, l.index), swapRemove(t.subscriptions, l.index)
	if len(t.subscriptions) > 0 {
		return
	}
	delete(h.topics[space], name)
	if space == Patterns {
		h.patterns[len(h.patterns)-1].index = t.index
		h.patterns = swapRemove(h.patterns, t.index)
	}
}

// swapRemove removes element i by moving the last element to index i.
func swapRemove[E any](s []E, i int) []E {
	last := len(s) - 1
	s[i] = s[last]
	return slices.Delete(s, last, len(s))
}

// UnsubscribeAll removes all of a member's subscriptions.
func (h *Hub[S]) UnsubscribeAll(m *Member[S]) {
	for space := range spaces {
		for name := range m.subscriptions[space] {
			h.Unsubscribe(m, space, name)
		}
	}
}

// Subscribers returns the subscribers of exactly this name.
func (h *Hub[S]) Subscribers(space Space, name []byte) []S {
	if t := h.topics[space][string(name)]; t != nil {
		return t.Subscribers
	}
	return nil
}

// Matching yields the patterns that a channel matches.
func (h *Hub[S]) Matching(channel []byte) iter.Seq[*Topic[S]] {
	return func(yield func(*Topic[S]) bool) {
		for _, t := range h.patterns {
			if glob.Match(t.Name, channel) && !yield(t) {
				return
			}
		}
	}
}

// Count returns the number of names in a space that have subscribers.
func (h *Hub[S]) Count(space Space) int { return len(h.topics[space]) }

// Names yields the names in a space that have subscribers.
func (h *Hub[S]) Names(space Space) iter.Seq[string] { return maps.Keys(h.topics[space]) }
