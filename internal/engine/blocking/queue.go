package blocking

// The waiters for a key are divided into subqueues by what they wait for, so that
// a write visits only those that it may serve. Each subqueue is in order of
// arrival, and those that are ready together are merged by Waiter.sequence.
//
// Invariants:
//   - A queue is in Registry.queues exactly while it has waiters.
//   - A subqueue of a consumer group is in queue.groups exactly while it has waiters.
//   - If a waiter of a consumer group blocks again, the key has nothing for the
//     rest of its subqueue either.

import (
	"container/heap"
	"slices"

	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/value"
)

// GroupRead says what a blocked XREADGROUP reads.
type GroupRead struct {
	Name string
	// Claims is set if it also takes the entries that were pending for MinIdle ms.
	Claims  bool
	MinIdle int64
}

// link is a waiter's node in a subqueue.
type link struct {
	waiter     *Waiter
	subqueue   *subqueue
	prev, next *link
}

// subqueue is the waiters for one key that wait for the same event.
type subqueue struct {
	queue *queue
	ring  link // before the first and after the last; it has no waiter
	kind  value.Kind
	// group is set if anyChange is.
	group         GroupRead
	anyChange     bool
	ready         bool // it is in queue.signaled
	multiKeyCount int  // of waiters that name several keys
}

// queue is the waiters for one key.
type queue struct {
	key         dbKey
	waiterCount int
	byKind      []*subqueue            // without consumer groups; they may be empty
	groups      map[string][]*subqueue // by the name of the consumer group
	ready       bool                   // it is in Registry.ready
	allSignaled bool
	signaled    []*subqueue

	// Storage for the usual case, so that a new queue takes one allocation.
	inline      subqueue
	inlineSlice [1]*subqueue
}

func (r *Registry) findOrAddQueue(db int, name []byte) *queue {
	if q := r.queues[dbKey{db, string(name)}]; q != nil {
		return q
	}
	q := r.idle
	if q == nil || q.ready || q.key.db != db || q.key.name != string(name) {
		q = &queue{key: dbKey{db, string(name)}}
		q.byKind = q.inlineSlice[:0]
	}
	if r.queues == nil {
		r.queues = map[dbKey]*queue{}
	}
	r.queues[q.key] = q
	return q
}

// findSubqueue returns the subqueue for wait, and adds it if it is missing.
func (r *Registry) findSubqueue(q *queue, wait *Wait) *subqueue {
	siblings := q.byKind
	if wait.AnyChange {
		siblings = q.groups[wait.Group.Name]
	}
	for _, s := range siblings {
		if s.kind == wait.Kind && s.group == wait.Group {
			return s
		}
	}
	s := &q.inline
	if s.queue != nil {
		s = new(subqueue)
	}
	*s = subqueue{queue: q, kind: wait.Kind, group: wait.Group, anyChange: wait.AnyChange}
	s.ring.prev, s.ring.next = &s.ring, &s.ring
	if !wait.AnyChange {
		q.byKind = append(siblings, s)
		return s
	}
	if len(q.groups) == 0 {
		r.groupKeyCount++
	}
	if q.groups == nil {
		q.groups = map[string][]*subqueue{}
	}
	q.groups[s.group.Name] = append(siblings, s)
	return s
}

func (r *Registry) removeGroupSubqueue(s *subqueue) {
	q, name := s.queue, s.group.Name
	if siblings := slices.DeleteFunc(q.groups[name], func(other *subqueue) bool { return other == s }); len(siblings) > 0 {
		q.groups[name] = siblings
		return
	}
	delete(q.groups, name)
	if len(q.groups) == 0 {
		r.groupKeyCount--
	}
}

func (w *Waiter) join(s *subqueue) {
	last := s.ring.prev
	if last.waiter == w {
		return // the command names the key twice
	}
	s.queue.waiterCount++
	if w.multiKey {
		s.multiKeyCount++
	}
	w.links = append(w.links, link{waiter: w, subqueue: s, prev: last, next: &s.ring})
	last.next = &w.links[len(w.links)-1]
	s.ring.prev = last.next
}

// unlink takes p out of its subqueue. p.next stays valid for a walk in progress.
func (r *Registry) unlink(p *link) {
	s, q := p.subqueue, p.subqueue.queue
	p.prev.next, p.next.prev = p.next, p.prev
	if p.waiter.multiKey {
		s.multiKeyCount--
	}
	switch {
	case s.anyChange && p.prev == p.next:
		r.removeGroupSubqueue(s)
	case s.group.Claims && p.isFirst():
		r.setDue(p.next.waiter, 0) // the retry gives it the subqueue's timer
	}
	q.waiterCount--
	if q.waiterCount == 0 {
		delete(r.queues, q.key)
		r.idle = q
	}
}

func (p *link) isFirst() bool { return p.prev.waiter == nil }

// isFirst reports whether the waiter is at the head of any subqueue.
func (w *Waiter) isFirst() bool {
	return slices.ContainsFunc(w.links, func(p link) bool { return p.isFirst() })
}

// signal schedules a retry for the waiters of q, which may be nil.
func (r *Registry) signal(q *queue) {
	if q != nil && !r.SignalsSuppressed {
		q.allSignaled = true
		r.markReady(q)
	}
}

func (r *Registry) markReady(q *queue) {
	if q.ready {
		return
	}
	if r.ready == nil {
		r.ready = r.spare[:0]
	}
	q.ready, r.ready = true, append(r.ready, q)
}

// findQueue returns the waiters for k, or nil.
func (r *Registry) findQueue(k *keyspace.Key) *queue {
	if len(r.queues) == 0 {
		return nil
	}
	return r.queues[dbKey{k.DB().Index, string(k.Name)}]
}

// Signal schedules a retry for the commands that are blocked on k.
func (r *Registry) Signal(k *keyspace.Key) { r.signal(r.findQueue(k)) }

// SignalIf is Signal for every key that affected accepts.
func (r *Registry) SignalIf(affected func(db int, name string) bool) {
	for key, q := range r.queues {
		if affected(key.db, key.name) {
			r.signal(q)
		}
	}
}

// SignalGroup is Signal for the readers of one consumer group: all of them, or
// with claimsOnly those that take pending entries.
func (r *Registry) SignalGroup(k *keyspace.Key, group string, claimsOnly bool) {
	q := r.findQueue(k)
	if q == nil {
		return
	}
	for _, s := range q.groups[group] {
		if !s.ready && (s.group.Claims || !claimsOnly) {
			s.ready, q.signaled = true, append(q.signaled, s)
			r.markReady(q)
		}
	}
}

// HasReady reports whether ServeReady has anything to do.
func (r *Registry) HasReady() bool { return r.ready != nil }

// ServeReady retries the signaled waiters. Call it between whole commands.
func (r *Registry) ServeReady() {
	// Serving one waiter can make more keys ready, as BLMOVE does.
	for i := 0; i < len(r.ready); i++ {
		q := r.ready[i]
		for q.allSignaled || len(q.signaled) > 0 {
			r.serveQueue(q, i+1 < len(r.ready))
		}
		q.ready = false
	}
	clear(r.ready)
	if r.ready != nil {
		r.ready, r.spare = nil, r.ready
	}
}

// serveQueue retries the signaled waiters of q in order of arrival. With
// otherKeysReady, a waiter that gets nothing from this key may get it from another.
func (r *Registry) serveQueue(q *queue, otherKeysReady bool) {
	r.collectHeads(q)
	if len(r.heads) == 0 {
		return
	}
	k, name := &r.key, append(r.name[:0], q.key.name...)
	r.name = name
	r.keys.DB(q.key.db).Open(k, name, r.keys.Hash(name))
	for len(r.heads) > 0 {
		p := r.heads[0]
		s, proceeds := p.subqueue, false
		if s.anyChange || k.Exists() && k.Kind() == s.kind {
			blocked := p.waiter.owner.Retry()
			proceeds = !blocked || !s.anyChange || otherKeysReady && s.multiKeyCount > 0
		}
		if proceeds && p.next.waiter != nil {
			r.heads[0] = p.next
			heap.Fix(&r.heads, 0)
		} else {
			heap.Pop(&r.heads)
		}
	}
}

// collectHeads clears the signals of q, and fills r.heads from their subqueues.
func (r *Registry) collectHeads(q *queue) {
	for _, s := range q.signaled {
		s.ready = false
	}
	if q.allSignaled {
		r.heads.addFirstOf(q.byKind)
		for _, subqueues := range q.groups {
			r.heads.addFirstOf(subqueues)
		}
	} else {
		r.heads.addFirstOf(q.signaled)
	}
	clear(q.signaled)
	q.allSignaled, q.signaled = false, q.signaled[:0]
	heap.Init(&r.heads)
}

// arrivalHeap holds the next waiter of each subqueue, the earliest arrival first.
type arrivalHeap []*link

func (h *arrivalHeap) addFirstOf(subqueues []*subqueue) {
	for _, s := range subqueues {
		if first := s.ring.next; first.waiter != nil {
			*h = append(*h, first)
		}
	}
}

func (h arrivalHeap) Len() int           { return len(h) }
func (h arrivalHeap) Less(i, j int) bool { return h[i].waiter.sequence < h[j].waiter.sequence }
func (h arrivalHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *arrivalHeap) Push(x any)        { *h = append(*h, x.(*link)) }

func (h *arrivalHeap) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return p
}
