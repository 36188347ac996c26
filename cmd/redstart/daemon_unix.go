//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/redstart-db/redstart/internal/config"
)

// Go cannot fork, so "daemonize yes" runs the program again in a new session.
// The child's standard error is a pipe to the parent, which reads either readyMessage or the
// startup error.
const (
	daemonVariable = "REDSTART_DAEMON"
	readyMessage   = "ready\n"
)

func isDaemon() bool { return os.Getenv(daemonVariable) != "" }

func startDaemon(stdin io.Reader) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(self, os.Args[1:]...)
	child.Env = append(os.Environ(), daemonVariable+"=1")
	child.Stdin = stdin
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := child.StderrPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return fmt.Errorf("daemonize: %w", err)
	}
	output, err := io.ReadAll(pipe)
	if err != nil || strings.HasSuffix(string(output), readyMessage) {
		return err
	}
	exit := child.Wait()
	if len(output) == 0 {
		return exit
	}
	return errors.New(strings.TrimSpace(strings.TrimPrefix(string(output), "redstart: ")))
}

// detach lets the parent of a daemon return. From then on the report of a crash
// goes to the log file.
func detach(c *config.Config) {
	if !isDaemon() {
		return
	}
	fmt.Fprint(os.Stderr, readyMessage)
	target := os.Stdout
	if f, err := logFile(c.Path(c.LogFile)).open(); err == nil {
		defer func() { _ = f.Close() }()
		target = f
	}
	_ = unix.Dup2(int(target.Fd()), unix.Stderr) // both are open
}
