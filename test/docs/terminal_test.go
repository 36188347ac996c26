//go:build unix

package docs

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/harness"
)

// A terminal runs a page's lines in a temporary root directory. Only paths, hosts and ports are
// changed, and redstart cli replaces redis-cli.
type terminal struct {
	*harness.Harness
	dir       string
	localizer *strings.Replacer
}

var lastPorts atomic.Int32

// freePorts returns all but the last digit of ten consecutive ports. They are below the
// ephemeral range, so they stay free.
func freePorts(t *testing.T) (prefix string) {
	harness.New(t, 0).WaitUntil("ten free ports", func() error {
		prefix = fmt.Sprint(2450 + lastPorts.Add(1)%50)
		for digit := range 10 {
			l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", prefix, digit))
			if err != nil {
				return err
			}
			l.Close()
		}
		return nil
	})
	return prefix
}

func openTerminal(t *testing.T) *terminal {
	t.Parallel()
	dir, first, second := t.TempDir(), freePorts(t), freePorts(t)
	term := &terminal{harness.New(t, 0), dir, strings.NewReplacer(
		"2700", second, "700", first, "6379", second+"8", "9121", second+"9", "10.0.0.5 127.0.0.1", "127.0.0.1", "10.0.0.5", "127.0.0.1", "10.0.1.1", "127.0.0.1",
		" /etc/", " "+dir+"/etc/", " /var/", " "+dir+"/var/", " /tmp/", " "+dir+"/tmp/", " /backups/", " "+dir+"/backups/",
	)}
	term.run("mkdir -p /etc/redis /var/lib/redstart /tmp/copy /backups/")
	term.write("etc/redis/redis.conf", "port 6379\n")
	return term
}

func (term *terminal) write(name, text string) {
	harness.Must(term, os.WriteFile(filepath.Join(term.dir, name), []byte(term.localizer.Replace(text)), 0o600))
}

// prelude keeps the client off the default port, which another server may own.
const prelude = `redstart() { if [ "$1" = cli ]; then shift; set -- cli -p 6379 "$@"; fi; "$PROGRAM" "$@"; }
redis-cli() { redstart cli "$@"; }
`

// try runs a line and returns its output. Background processes are killed when the test ends.
func (term *terminal) try(line string) (string, error) {
	out, err := os.CreateTemp(term.TempDir(), "")
	harness.Must(term, err)
	defer out.Close()
	cmd := exec.Command("bash", "-ec", term.localizer.Replace(prelude+line))
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = term.dir, out, out, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(os.Environ(), "PROGRAM="+harness.Program, "REDISCLI_AUTH=", "REDSTART_HISTORY=")
	err = cmd.Run()
	if strings.Contains(line, "&") && cmd.Process != nil {
		term.Cleanup(func() {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			if term.Failed() {
				term.Logf("%s\n%.3000s", line, read(term.T, out.Name()))
			}
			term.WaitUntil("the directory to be removed", func() error { return os.RemoveAll(term.dir) })
		})
	}
	return read(term.T, out.Name()), err
}

// run repeats each line until it succeeds, since servers take time to start.
func (term *terminal) run(lines string) (output string) {
	term.Helper()
	for line := range strings.Lines(strings.ReplaceAll(lines, "\\\n", "")) {
		term.WaitUntil(line, func() error {
			out, err := term.try(line)
			if err == nil {
				output += out
			}
			return harness.ErrorUnless(err == nil, "%v: %s", err, out)
		})
	}
	return output
}

// serve runs in the background a line that starts a server.
func (term *terminal) serve(line string) {
	line, _, _ = strings.Cut(line, "#")
	term.run(strings.TrimSpace(line) + " &")
}

func (term *terminal) expect(lines, expected string) {
	term.Helper()
	if got := term.run(lines); !strings.Contains(got, expected) {
		term.Errorf("%s\nprinted %q, expected %q", lines, got, expected)
	}
}

// copy copies a file into the terminal's directory unchanged.
func (term *terminal) copy(from, name string) {
	harness.Must(term, os.WriteFile(filepath.Join(term.dir, name), []byte(read(term.T, from)), 0o600))
}
