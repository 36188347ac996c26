package kittest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/redstart-db/redstart/kit"
)

// A Child holds the inputs of a child process. It reports to its test by printing lines.
type Child struct {
	Client *kit.Client
	Args   []string
	// Lines has what the test passes to Send.
	Lines <-chan string
}

// Children names the programs that Env.Start can run.
type Children map[string]func(ctx context.Context, child Child) error

// Main is a package's TestMain. It runs the tests and then fails if a goroutine
// remains. In a process made by Env.Start it runs one of the children instead.
func Main(m *testing.M, children Children) {
	var err error
	if name := os.Getenv("KITTEST_CHILD"); name != "" {
		err = runChild(children[name])
	} else if code := m.Run(); code != 0 {
		os.Exit(code)
	} else {
		err = goleak.Find()
		for start := time.Now(); err != nil && time.Since(start) < Timeout; {
			err = goleak.Find()
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runChild(run func(context.Context, Child) error) error {
	ctx := context.Background()
	client, err := kit.Open(ctx, os.Getenv("REDSTART_TEST_URL"), kit.Options{Prefix: os.Getenv("KITTEST_PREFIX"), Timeout: Timeout})
	if err != nil {
		return err
	}
	defer client.Close()
	lines := make(chan string, 1024)
	go func() {
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			lines <- in.Text()
		}
		os.Exit(1) // the parent has exited
	}()
	return run(ctx, Child{Client: client, Args: os.Args[1:], Lines: lines})
}

// A Process is a running child. It is killed when the test ends.
type Process struct {
	t   testing.TB
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Scanner
}

// Start runs one of the children given to Main, with a client of this server.
func (e *Env) Start(name string, args ...string) *Process {
	cmd := exec.Command(Must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), "KITTEST_CHILD="+name, "REDSTART_TEST_URL="+e.URL, "KITTEST_PREFIX="+e.Prefix,
		"GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	p := &Process{t: e.t, cmd: cmd, in: Must(cmd.StdinPipe()), out: bufio.NewScanner(Must(cmd.StdoutPipe()))}
	Check(e.t, cmd.Start())
	e.t.Cleanup(p.Kill)
	return p
}

// Send passes a line to the child.
func (p *Process) Send(line string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.in, line)
	Check(p.t, err)
}

// ReadLine returns the next line that the child prints.
func (p *Process) ReadLine() string {
	p.t.Helper()
	if !p.out.Scan() {
		p.t.Fatalf("the child ended before its next line: %v", p.cmd.Wait())
	}
	return p.out.Text()
}

// Wait returns the child's remaining lines once it has exited successfully.
func (p *Process) Wait() (lines []string) {
	p.t.Helper()
	for p.out.Scan() {
		lines = append(lines, p.out.Text())
	}
	Check(p.t, p.cmd.Wait())
	return lines
}

// Kill ends the child with no chance to clean up.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}
