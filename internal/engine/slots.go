package engine

import (
	"cmp"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/routing"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/pubsub"
)

// In cluster mode each slot has a state here. States follow from the shard's
// journal, so they change at the same position in the order of commands on every
// member, and a reply that depends on one waits for its entry as for any write.
//
// Only a served slot's keys change, but through an Applier. Requests are routed
// (router.go), the keyspace holds the keys of other slots back from expiry and
// eviction, and their waiters are not retried.

// SetSlots gives slots a state, as part of the open journal entry. It deletes no
// key. Call it between commands, or from the handler of one that is not nested.
//
// When slots stop being owned, clients that are blocked on their keys are
// redirected, transactions that watch them become dirty, their shard channels lose
// their subscribers, and clients that track keys are sent a full invalidation.
func (rt *Router) SetSlots(set slot.Set, state routing.State) {
	e := rt.engine
	frozen, before := rt.Slots(routing.Frozen), rt.Owned()
	rt.Set(set, state)
	owned, nowFrozen := rt.Owned(), rt.Slots(routing.Frozen)
	e.listeners.deliverChanges()
	e.Keys.RestrictSlots(nowFrozen, slot.Every().Minus(owned))
	e.setCondition(isFreezing, !nowFrozen.Empty())
	rt.changedAt = e.Effects.OpenIndex()
	e.Effects.MarkAllChanged()

	if removed := before.Minus(owned); !removed.Empty() {
		rt.releaseSlots(&removed)
	}
	if added := owned.Minus(before); !added.Empty() {
		e.listeners.broadcast(func(l DatasetListener) { l.SlotsAdded(e.Keys.DB(0), &added) })
	}
	if state == routing.Served && !frozen.Empty() {
		e.blocked.SignalIf(func(_ int, name string) bool { return frozen.Has(slot.Of([]byte(name))) })
	}
	rt.Reroute()
}

// releaseSlots detaches clients from slots that are no longer owned.
func (rt *Router) releaseSlots(removed *slot.Set) {
	e := rt.engine
	for _, cl := range e.clients {
		if w := cl.waiter; w != nil && w.entry.HasKeys() && w.request.keySlot.IsSingle() && removed.Has(w.request.keySlot.Number()) {
			cl.Unblock(cmp.Or(rt.redirect(cl, w.request.keySlot.Number()), error(errFrozen)))
		}
		for _, name := range cl.Subscriptions.Names(pubsub.Shards) {
			if removed.Has(slot.Of([]byte(name))) {
				cl.endShardSubscription(name)
			}
		}
	}
	e.listeners.broadcast(func(l DatasetListener) { l.SlotsRemoved(removed) })
	if rt.usage != nil {
		for n := range removed.All() {
			rt.usage[n] = SlotUsage{}
		}
	}
}

func (cl *Client) endShardSubscription(name string) {
	cl.Unsubscribe(pubsub.Shards, name)
	w := resp.Writer{RESP3: cl.pushBuffer.RESP3}
	w.Push(3)
	w.String("sunsubscribe")
	w.String(name)
	w.Int(cl.Subscriptions.Count(pubsub.Shards))
	cl.Send(w.Buf)
}

// DropSlots deletes the keys of some slots at once, with no event and no effect of
// its own, and frees their memory in the background. The time that it takes grows
// with the number of ranges in the set, and hardly with the keys.
func (rt *Router) DropSlots(set slot.Set) {
	e := rt.engine
	db := e.Keys.DB(0)
	visible := db.Len()
	db.DropSlots(set)
	if db.Len() != visible {
		e.listeners.broadcast(func(l DatasetListener) { l.SlotsRemoved(&set) })
	}
	e.Effects.MarkAllChanged()
	e.scheduler.notify()
}

// SlotUsage is what the requests for a slot have cost while
// cluster-slot-stats-enabled was on.
type SlotUsage struct {
	CPU     time.Duration
	In, Out int64 // bytes of requests and replies
}

// SlotUsage returns the usage of slot n.
func (rt *Router) SlotUsage(n int) SlotUsage {
	if rt.usage == nil {
		return SlotUsage{}
	}
	return rt.usage[n]
}

func (rt *Router) configureSlots(c *config.Config) {
	rt.engine.setCondition(isCountingSlots, c.CountsSlots())
	if c.CountsSlots() && rt.usage == nil {
		rt.usage = make([]SlotUsage, slot.Count)
	}
}

// runCounted runs a client's request, and adds what it costs to its slot.
func (x *Executor) runCounted(cl *Client, r *Request) {
	e := x.engine
	h, in := cl.findSlot(r), len(r.Raw)
	if r.Raw == nil {
		in = len(resp.AppendCommand(nil, r.Args...))
	}
	if h != r.keySlot {
		in += cl.transaction.size
	}
	start, mark := e.Clock.Elapsed(), cl.Out.Len()
	_, _ = x.run(cl, r, &cl.Out, Direct)
	if h.IsSingle() {
		u := &e.Router.usage[h.Number()]
		u.CPU, u.In, u.Out = u.CPU+e.Clock.Elapsed()-start, u.In+int64(in), u.Out+int64(cl.Out.Len()-mark)
	}
}
