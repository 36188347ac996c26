package effect

// Deferrer is a Log that may be flushed late: a *journal.Journal.
type Deferrer interface {
	Log
	ShouldDeferFlush() bool
	Commit()
}

// PendingFlush collects a deferred journal flush, which its driver runs after the
// batch. Replies wait until then. The zero value has none.
type PendingFlush struct{ log Deferrer }

// Add reports whether p, which may be nil, has taken over the flush of log.
func (p *PendingFlush) Add(log Log) bool {
	deferrer, ok := log.(Deferrer)
	if p == nil || !ok || p.log != nil && p.log != deferrer || !deferrer.ShouldDeferFlush() {
		return false
	}
	p.log = deferrer
	return true
}

// IsPending reports whether there is a flush to run.
func (p *PendingFlush) IsPending() bool { return p.log != nil }

// Run runs the flush, if any. An idle caller commits on its own goroutine, and must
// not hold the engine's lock.
func (p *PendingFlush) Run(idle bool) {
	log := p.log
	p.log = nil
	switch {
	case log == nil:
	case idle:
		log.Commit()
	default:
		log.Flush()
	}
}
