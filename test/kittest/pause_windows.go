package kittest

// Pause skips the test.
func (p *Process) Pause() { p.t.Skip("Windows has no signal that pauses a process") }

// Resume is never reached.
func (p *Process) Resume() {}
