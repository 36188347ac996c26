package engine

import "runtime"

// Busy lets other clients in while the script that c is running goes on. They
// get err, unless their command is AllowBusy. The script calls it now and then
// once it has run long, and calls EndBusy when it is over. If Busy returns an
// error the engine has stopped, and the script must end without another command.
func (c *Call) Busy(err error) error {
	e := c.Engine
	if e.busy == nil && e.stopped == nil {
		e.busy = err
		e.conditions |= isBusy
		e.scheduler.scriptDone = make(chan struct{})
		c.Client.driver.Detach()
	}
	e.mu.Unlock()
	runtime.Gosched()
	e.mu.Lock()
	e.pendingFlush = nil // It belongs to another holder, or to the loop that was detached.
	return e.stopped
}

// EndBusy undoes Busy, if it was called.
func (c *Call) EndBusy() {
	if c.Engine.busy != nil {
		c.Engine.endBusy()
	}
}

func (e *Engine) endBusy() {
	e.busy = nil
	e.conditions &^= isBusy
	close(e.scheduler.scriptDone)
}

// IsBusy reports whether the lock was acquired from a script that is still running.
// Keys must not be touched then.
func (e *Engine) IsBusy() bool { return e.busy != nil }
