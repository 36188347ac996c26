// Package blocking holds the commands that wait for keys or for a timeout. A blocked
// command is run again when one of its keys changes: after the command, transaction
// or script that changed it, before the next, and in order of arrival. If it blocks
// again it keeps its position.
package blocking

import (
	"math"
	"slices"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/value"
)

// Never is the due time of a waiter without a timeout.
const Never = time.Duration(math.MaxInt64)

// Wait describes what a command blocks for.
type Wait struct {
	// Keys are in the client's database. They are copied.
	Keys [][]byte
	// Kind is the kind of value that is worth another try.
	Kind value.Kind
	// AnyChange asks for another try when a key is deleted or replaced, too. It is
	// for the readers of a consumer group, which Group describes.
	AnyChange bool
	Group     GroupRead
	// Timeout is zero for none. The reply to a timeout is a null array.
	Timeout time.Duration
	// RetryIn, if positive, asks for another try after that long, if Group.Claims.
	RetryIn time.Duration
	// NullBulk makes the reply a null bulk string where blocking is not possible.
	NullBulk bool
}

// Owner is the blocked command behind a Waiter.
type Owner interface {
	// Retry runs the command again, and reports whether it ran and blocked. If it
	// ends, the owner calls Remove.
	Retry() (blocked bool)
	// Expire ends the command at its timeout, and calls Remove.
	Expire()
}

// Waiter is a blocked command's entry in a Registry. It must not move while it is there.
type Waiter struct {
	owner    Owner
	sequence uint64 // orders arrivals
	multiKey bool
	links    []link

	timeout time.Duration // by the clock's Elapsed, or Never
	due     time.Duration // the earlier of that and the next retry
	index   int           // in Registry.timers, or -1

	inlineLinks [1]link // so that blocking on one key allocates no slice
}

// HasKeys reports whether the waiter was passed to Enqueue.
func (w *Waiter) HasKeys() bool { return len(w.links) > 0 }

type dbKey struct {
	db   int
	name string
}

// Registry is all the blocked commands.
type Registry struct {
	// SignalsSuppressed makes Signal do nothing.
	SignalsSuppressed bool

	keys   *keyspace.Keyspace
	clock  clock.Clock
	wakeBy func(due time.Duration)

	queues map[dbKey]*queue
	ready  []*queue // nil when none is
	spare  []*queue
	timers timers
	count  int
	key    keyspace.Key // the key being served
	name   []byte
	// idle is the queue that emptied last, for a worker that blocks again at once.
	idle *queue

	heads         arrivalHeap // of the queue being served
	lastSequence  uint64
	groupKeyCount int // of queues with readers of a consumer group
}

// NewRegistry returns an empty registry. wakeBy asks for a call of RunTimers.
func NewRegistry(keys *keyspace.Keyspace, clk clock.Clock, wakeBy func(due time.Duration)) Registry {
	return Registry{keys: keys, clock: clk, wakeBy: wakeBy}
}

// HasKeys reports whether any command is blocked on a key.
func (r *Registry) HasKeys() bool { return len(r.queues) > 0 }

// Stats are the counts that INFO shows.
type Stats struct{ Clients, Timed, Keys, KeysOnAnyChange int }

// Stats counts the waiters and their keys.
func (r *Registry) Stats() Stats {
	return Stats{r.count, len(r.timers), len(r.queues), r.groupKeyCount}
}

// Add registers w, with a timeout that is zero for none.
func (r *Registry) Add(w *Waiter, owner Owner, timeout time.Duration) {
	*w = Waiter{owner: owner, timeout: Never, index: -1}
	if now := r.clock.Elapsed(); timeout > 0 && timeout < Never-now {
		w.timeout = now + timeout
	}
	r.schedule(w, 0)
	r.count++
}

// Enqueue makes a waiter that was just added wait for keys of a database.
func (r *Registry) Enqueue(w *Waiter, db int, wait *Wait) {
	r.lastSequence++
	w.sequence, w.multiKey = r.lastSequence, len(wait.Keys) > 1
	w.links = slices.Grow(w.inlineLinks[:0], len(wait.Keys)) // links must not move
	for _, name := range wait.Keys {
		w.join(r.findSubqueue(r.findOrAddQueue(db, name), wait))
	}
	r.ScheduleRetry(w, wait.RetryIn)
}

// Remove undoes Add and Enqueue.
func (r *Registry) Remove(w *Waiter) {
	for i := range w.links {
		r.unlink(&w.links[i])
	}
	r.setDue(w, Never)
	r.count--
}

// BeforeFlush implements engine.DatasetListener.
func (r *Registry) BeforeFlush(dbs []*keyspace.DB) {
	r.SignalIf(func(index int, _ string) bool {
		return slices.ContainsFunc(dbs, func(db *keyspace.DB) bool { return db.Index == index })
	})
}

// BeforeSwap implements engine.DatasetListener.
func (r *Registry) BeforeSwap(a, b *keyspace.DB) { r.BeforeFlush([]*keyspace.DB{a, b}) }

// BeforeLoad implements engine.DatasetListener.
func (*Registry) BeforeLoad() {}

// AfterLoad implements engine.DatasetListener.
func (r *Registry) AfterLoad(*keyspace.Keyspace) { r.SignalIf(func(int, string) bool { return true }) }

// SlotsAdded implements engine.DatasetListener. No command waits in a slot that is not owned.
func (*Registry) SlotsAdded(*keyspace.DB, *slot.Set) {}

// SlotsRemoved implements engine.DatasetListener. The router redirects their waiters.
func (*Registry) SlotsRemoved(*slot.Set) {}
