//go:build unix

package kittest

import "syscall"

// Pause stops the child, as a long GC pause or a suspended machine would, and returns once it has stopped.
func (p *Process) Pause() {
	Check(p.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	var err error = syscall.EINTR
	for err == syscall.EINTR { //nolint:errorlint // Wait4 returns a bare Errno
		_, err = syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	}
	Check(p.t, err)
}

// Resume lets a paused child go on.
func (p *Process) Resume() { Check(p.t, p.cmd.Process.Signal(syscall.SIGCONT)) }
