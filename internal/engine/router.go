package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/routing"
)

// FreezeWait is how long a request waits for a frozen slot, or for somewhere to be
// redirected to, before it is refused.
const FreezeWait = 2 * time.Second

// Replies to requests that cannot be run here.
const (
	ErrSlotNotServed command.Error = "CLUSTERDOWN Hash slot not served"
	ErrClusterDown   command.Error = "CLUSTERDOWN The cluster is down"

	errCrossSlot        command.Error = "CROSSSLOT Keys in request don't hash to the same slot"
	errFrozen           command.Error = "TRYAGAIN The slot is being moved to another shard"
	errFlushWhileFrozen command.Error = "ERR Can not flush from a script while a slot is being moved to another shard"
)

// errStalled is no reply: the request waits, and is routed again later.
var errStalled = errors.New("stalled")

// redirection is a refusal by routing, which EXEC passes on as it is.
type redirection struct{ error }

// Router decides, in cluster mode, whether a request runs, waits or is redirected.
type Router struct {
	routing.States

	engine    *Engine
	changedAt uint64 // the journal entry that last changed a state
	redirect  func(cl *Client, slot int) error
	stalled   []*Client
	usage     []SlotUsage // nil until it is first counted
}

func (e *Engine) startRouter() {
	e.Router = &Router{engine: e, redirect: func(*Client, int) error { return ErrSlotNotServed }}
	e.Router.SetSlots(slot.Every(), routing.Elsewhere)
	e.AddPeriodicTask(e.Router.Reroute)
}

// Clustered reports whether the server is in cluster mode, and so has a Router. It
// needs no lock.
func (e *Engine) Clustered() bool { return e.Router != nil }

// findSlot returns the slot of a request, which for EXEC is that of the transaction.
func (cl *Client) findSlot(r *Request) routing.RequestSlot {
	if cl.modes&inMulti != 0 && r.command.Name == "exec" {
		return cl.transaction.keySlot
	}
	return r.keySlot
}

// SetRedirect names the function that gives the reply to a request which this node
// may not run: the slot is not the shard's, or the node is not its primary. The
// reply is MOVED, ErrSlotNotServed or the like. If it is nil, as during an election,
// the request waits for up to FreezeWait, and then gets ErrClusterDown. The
// function is called under the lock.
func (rt *Router) SetRedirect(f func(cl *Client, slot int) error) { rt.redirect = f }

// isPrimary reports whether the role is that of a primary.
func (e *Engine) isPrimary() bool { return e.conditions&(isFollowing|isRestricted) == 0 }

// mayServe reports whether the role lets the node run a request in one of its
// shard's slots. Any member takes shard messages and subscribers.
func (rt *Router) mayServe(cl *Client, flags command.Flags) bool {
	e := rt.engine
	return e.isPrimary() || flags&command.PubSub != 0 || cl.ReadOnly && flags&command.Write == 0 && e.role.StaleError == nil
}

// route returns nil if a client's request may run here and now.
func (rt *Router) route(cl *Client, r *Request, flags command.Flags) error {
	e := rt.engine
	var err error
	switch h := cl.findSlot(r); {
	case h == routing.CrossSlot:
		err = errCrossSlot
	case h != routing.NoSlot && (!e.Router.Owns(h.Number()) || !rt.mayServe(cl, flags)):
		if err = rt.redirect(cl, h.Number()); err == nil {
			return rt.stall(cl, ErrClusterDown)
		}
		if log := e.Effects.Log(); log != nil && rt.changedAt > log.Released() {
			cl.requiredIndex = max(cl.requiredIndex, rt.changedAt)
		}
	case h != routing.NoSlot && !rt.Serves(h), flags&command.Flushes != 0 && e.conditions&isFreezing != 0 && e.isPrimary():
		return rt.stall(cl, errFrozen)
	}
	cl.modes &^= stalled
	if err != nil {
		return redirection{err}
	}
	return nil
}

// stall makes the client wait, or returns refusal if it has waited long enough.
// The requests that it has sent meanwhile do not each wait again.
func (rt *Router) stall(cl *Client, refusal error) error {
	now := rt.engine.Clock.Elapsed()
	if cl.modes&stalled == 0 || cl.refusedAt != 0 && now > cl.refusedAt+tickPeriod {
		cl.modes, cl.stalledAt, cl.refusedAt = cl.modes|stalled, now, 0
	}
	if now >= cl.stalledAt+FreezeWait {
		cl.refusedAt = cmp.Or(cl.refusedAt, now)
		return redirection{refusal}
	}
	if cl.modes&postponed == 0 {
		cl.modes |= postponed
		rt.stalled = append(rt.stalled, cl)
	}
	return errStalled
}

// Reroute has the requests that wait for a slot routed again. That happens anyway
// at every tick, and when a state or the role changes.
func (rt *Router) Reroute() {
	for _, cl := range rt.stalled {
		cl.modes &^= postponed
		cl.wake()
	}
	rt.stalled = nil
}

func (rt *Router) countStalledClients() int {
	if rt == nil {
		return 0
	}
	return len(rt.stalled)
}

// Confine says whether the script that c is about to run must keep to one slot:
// that of its declared keys, or else of the first key that it uses.
func (c *Call) Confine(on bool) { c.confined = on }

// routeInScript returns why the script that c is running may not make a request.
// A script cannot wait, so a frozen slot counts as not owned.
func (c *Call) routeInScript(r *Request) error {
	e, h := c.Engine, r.keySlot
	switch {
	case h == routing.CrossSlot:
		return command.Errorf("ERR Command '%s' in script attempted to access keys that don't hash to the same slot", r.command.Name)
	case e.Router.Serves(h) && e.Router.mayServe(c.Client, r.command.Flags):
	case errors.Is(e.Router.redirect(c.Client, h.Number()), ErrSlotNotServed) && !e.Router.Owns(h.Number()):
		return command.Error("ERR Script attempted to access a slot not served")
	default:
		return command.Error("ERR Script attempted to access a non local key in a cluster node")
	}
	if !c.confined {
		return nil
	}
	if c.keySlot.Union(h) == routing.CrossSlot {
		return command.Error("ERR Script attempted to access keys that do not hash to the same slot")
	}
	c.keySlot = h
	return nil
}
