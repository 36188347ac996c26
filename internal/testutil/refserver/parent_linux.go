package refserver

import (
	"os/exec"
	"syscall"
)

// DieWithParent keeps a test that panics or times out from leaving its server
// running.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
