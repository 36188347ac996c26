package engine

import (
	"time"

	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/engine/command"
)

// pause is the state of CLIENT PAUSE.
type pause struct {
	until   time.Duration // by the clock's Elapsed
	all     bool
	clients []*Client
}

// Pause postpones writes, or all commands, for a while. Nothing expires or is
// evicted meanwhile. A longer or stricter pause that is under way stays.
func (e *Engine) Pause(d time.Duration, all bool) {
	p, now := &e.pause, e.Clock.Elapsed()
	p.until, p.all = max(p.until, now+min(d, blocking.Never-now)), p.all || all
	e.setCondition(isPaused, true)
	e.scheduler.wakeBy(p.until)
}

// Unpause ends the pause.
func (e *Engine) Unpause() {
	for _, cl := range e.pause.clients {
		cl.modes &^= postponed
		cl.wake()
	}
	e.pause = pause{}
	e.setCondition(isPaused, false)
}

// Paused reports whether writes are postponed.
func (e *Engine) Paused() bool { return e.conditions&isPaused != 0 }

func (cl *Client) postpone(r *Request) bool {
	e := cl.engine
	if !e.pause.all && cl.flagsOf(r)&(command.Write|command.MayWrite) == 0 {
		return false
	}
	if cl.modes&postponed == 0 {
		cl.modes |= postponed
		e.pause.clients = append(e.pause.clients, cl)
	}
	return true
}

func (p *pause) countClients() (n int) {
	for _, cl := range p.clients {
		if !cl.killed {
			n++
		}
	}
	return n
}

func (p *pause) expire(e *Engine, now time.Duration) {
	if e.Paused() && p.until <= now {
		e.Unpause()
	}
}

func (p *pause) remaining(now time.Duration) time.Duration {
	if p.until == 0 {
		return blocking.Never
	}
	return p.until - now
}
