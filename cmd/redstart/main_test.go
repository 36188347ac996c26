//go:build unix

package main

import (
	"bufio"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// With this variable set the test binary is the program, so nothing is built.
const programVariable = "REDSTART_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(programVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// subdirectory returns a directory whose path is short enough for a Unix socket.
func makeTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "r")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

// newCommand returns a command to run in dir, which listens only on a socket there.
func newCommand(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self, append(args, "--port", "0", "--unixsocket", "s")...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), programVariable+"=1")
	t.Cleanup(func() {
		if cmd.Process != nil && cmd.Process.Kill() == nil {
			_ = cmd.Wait()
		}
	})
	return cmd
}

// startServer starts a program, and returns its log up to the line that says it is ready.
func startServer(t *testing.T, cmd *exec.Cmd) (log string) {
	t.Helper()
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	for lines := bufio.NewScanner(out); !strings.Contains(log, "Ready to accept connections"); log += lines.Text() + "\n" {
		if !lines.Scan() {
			t.Fatalf("the server ended after:\n%s", log)
		}
	}
	return log
}

func connectTo(t *testing.T, dir string) net.Conn {
	t.Helper()
	conn, err := net.Dial("unix", filepath.Join(dir, "s"))
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func queryServer(t *testing.T, dir string, args ...string) string {
	t.Helper()
	conn := connectTo(t, dir)
	_, err := conn.Write(resp.AppendCommand(nil, args...))
	must(t, err)
	reply, err := resp.NewReader(conn).Read()
	must(t, err)
	return string(reply.Text)
}

func TestDataSurvivesARestart(t *testing.T) {
	for _, tc := range []struct {
		appendOnly string
		signal     syscall.Signal
	}{{"no", syscall.SIGTERM}, {"no", syscall.SIGINT}, {"yes", syscall.SIGKILL}} {
		dir := makeTempDir(t)
		first := newCommand(t, dir, "--appendonly", tc.appendOnly, "--pidfile", "pid")
		startServer(t, first)
		must(t, first.Process.Signal(syscall.SIGHUP))
		queryServer(t, dir, "SET", "k", "kept")
		must(t, first.Process.Signal(tc.signal))
		exit := first.Wait()
		if _, err := os.Stat(filepath.Join(dir, "pid")); tc.signal != syscall.SIGKILL && (exit != nil || err == nil) {
			t.Errorf("%v: Wait returned %v, and Stat of the pid file %v", tc.signal, exit, err)
		}
		startServer(t, newCommand(t, dir, "--appendonly", tc.appendOnly))
		if got := queryServer(t, dir, "GET", "k"); got != "kept" {
			t.Errorf("%v: got %q", tc.signal, got)
		}
	}
}

func TestSettingsWithNoEffectGetOneNotice(t *testing.T) {
	log := startServer(t, newCommand(t, makeTempDir(t), "--hz", "20", "--lazyfree-lazy-expire", "yes", "--hz", "30", "--requirepass", "hunter2"))
	if strings.Count(log, "no effect") != 1 || !strings.Contains(log, `"hz lazyfree-lazy-expire"`) || strings.Contains(log, "hunter2") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestFailedStartNamesItsCause(t *testing.T) {
	dir := makeTempDir(t)
	must(t, os.WriteFile(filepath.Join(dir, "redis.conf"), []byte("port 0\nappendonyl yes\n"), 0o600))
	for expected, args := range map[string][]string{
		`redis.conf:2: unknown directive "appendonyl"; the nearest is "appendonly"`: {"redis.conf"},
		"missing.conf: no such file":           {"missing.conf"},
		`command line: maxmemory "lots"`:       {"--maxmemory", "lots"},
		"dir: stat ":                           {"--dir", "missing"},
		"logfile: open ":                       {"--logfile", "missing/log"},
		"aclfile: open ":                       {"--aclfile", "missing.acl", "--daemonize", "yes"},
		`user "u": rule 1, "+gte"`:             {"--user", "u", "+gte"},
		`rename-command: there is no command `: {"--rename-command", "nope", ""},
	} {
		cmd := newCommand(t, dir, args...)
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), expected) {
			t.Errorf("%q: %v, %s", args, cmd.ProcessState, out)
		}
	}
}

func TestDaemonIsReadyWhenTheCommandReturns(t *testing.T) {
	dir := makeTempDir(t)
	cmd := newCommand(t, dir, "-", "--daemonize", "yes", "--pidfile", "pid")
	cmd.Stdin = strings.NewReader("logfile log\nlog-format json\n") // the daemon must get this too
	must(t, cmd.Run())
	text, err := os.ReadFile(filepath.Join(dir, "pid"))
	must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(t, err)
	conn := connectTo(t, dir)
	defer func() {
		must(t, syscall.Kill(pid, syscall.SIGKILL))
		_, _ = io.Copy(io.Discard, conn) // ends with the process
	}()
	if log, _ := os.ReadFile(filepath.Join(dir, "log")); queryServer(t, dir, "PING") != "PONG" || !strings.Contains(string(log), `"msg":"Ready`) {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestSystemdIsNotifiedOfReadiness(t *testing.T) {
	dir := makeTempDir(t)
	systemd, err := net.ListenPacket("unixgram", filepath.Join(dir, "notify"))
	must(t, err)
	defer systemd.Close()
	must(t, systemd.SetDeadline(time.Now().Add(time.Minute)))
	cmd := newCommand(t, dir, "--supervised", "auto", "--daemonize", "yes")
	cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+systemd.LocalAddr().String())
	must(t, cmd.Start())
	for _, expected := range []string{"READY=1", "STOPPING=1"} {
		message := make([]byte, 64)
		n, _, err := systemd.ReadFrom(message)
		must(t, err)
		if string(message[:n]) != expected {
			t.Fatalf("got %q, expected %s", message[:n], expected)
		}
		must(t, cmd.Process.Signal(syscall.SIGTERM))
	}
	must(t, cmd.Wait())
}
