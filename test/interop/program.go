package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

// A program is client code in another language, which the Makefile here has installed. It finds its
// server on loopback, at the port in $INTEROP_PORT.
type program struct {
	dir  string
	argv []string
}

// java runs the JVM with the classes of one Maven module.
func java(module string, args ...string) program {
	launch := []string{"sh", "-c", `exec java -cp "classes:$(cat classpath)" "$@"`, "java"}
	return program{"java/" + module + "/target", append(launch, args...)}
}

// shortLivedJava is java for a class that ends too soon to benefit from the optimizing JIT.
func shortLivedJava(module, class string) program {
	return java(module, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", class)
}

func node(script string) program { return program{"node", []string{"node", script}} }

func python(script string) program {
	return program{"python", []string{"../build/venv/bin/python", script}}
}

func (p program) command(ctx context.Context, port int) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.argv[0], p.argv[1:]...)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(), fmt.Sprint("INTEROP_PORT=", port))
	cmd.WaitDelay = 10 * time.Second // a child of the program may keep the output open
	return cmd
}

func (p program) run(ctx context.Context, server *refserver.Server, out io.Writer) error {
	cmd := p.command(ctx, server.Port)
	cmd.Stdout, cmd.Stderr = out, out
	return cmd.Run()
}

// A subprocess is a running program that answers each line of input with a line of output, and
// ends with its input.
type subprocess struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	answers *bufio.Reader
}

func (p program) startSubprocess(ctx context.Context, port int, log io.Writer) (*subprocess, error) {
	cmd := p.command(ctx, port)
	cmd.Stderr = log
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	return &subprocess{cmd, input, bufio.NewReader(output)}, errors.Join(inErr, outErr, cmd.Start())
}

// sendLine ignores errors: readLine reports a program that has exited.
func (c *subprocess) sendLine(words ...any) { fmt.Fprintln(c.input, words...) }

func (c *subprocess) readLine() (string, error) {
	line, err := c.answers.ReadString('\n')
	return strings.TrimSpace(line), err
}

// end waits for the program, after killing it if it may be stuck.
func (c *subprocess) end(kill bool) error {
	if kill {
		_ = c.cmd.Process.Kill()
	}
	return errors.Join(c.input.Close(), c.cmd.Wait())
}
