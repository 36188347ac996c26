//go:build unix

package harness

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/replication/group"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

// Timeout bounds every wait. Only a failing test lasts that long.
const Timeout = 90 * time.Second

// LongElectionTimeout, in milliseconds, prevents elections on a loaded machine, for tests that
// need a stable primary.
const LongElectionTimeout = "5000"

// Program is the path of the redstart binary.
var Program string

// Main builds the program and runs the tests of a package.
func Main(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // The tests mostly wait.
	flag.Parse()
	dir, err := os.MkdirTemp("", "redstart-harness-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	Program = filepath.Join(dir, "redstart")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", Program, "github.com/redstart-db/redstart/cmd/redstart").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	m.Run()
}

// Must fails the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Harness is a set of nodes and the network between them.
type Harness struct {
	*testing.T
	Nodes    []*Node
	settings []string
	Password string
	// OnConnect, if set, receives each connection's first bytes and may return an Interceptor for it.
	OnConnect atomic.Pointer[func(first []byte) Interceptor]
	blocked   atomic.Pointer[map[[2]string]bool] // by sender and receiver
}

// Node is a server behind a proxy, which keeps its address across restarts.
type Node struct {
	*Proxy
	Sentinel *Proxy
	Dir, Log string
	Process  *refserver.Server
}

// New returns a harness of size nodes, not yet started, that share settings.
func New(t *testing.T, size int, settings ...string) *Harness {
	h := &Harness{T: t, settings: settings}
	h.Heal()
	for range size {
		h.AddNode()
	}
	return h
}

// StartGroup starts a group of three and waits until it has formed.
func StartGroup(t *testing.T, settings ...string) *Harness {
	h := New(t, 3, settings...)
	h.Start(h.Nodes...)
	h.WaitForGroup(h.Nodes...)
	return h
}

// AddNode adds a node that has yet to be started.
func (h *Harness) AddNode() *Node {
	n := &Node{Proxy: h.NewProxy(), Sentinel: h.NewProxy(), Dir: h.TempDir(), Log: filepath.Join(h.TempDir(), "log")}
	h.Nodes = append(h.Nodes, n)
	h.Cleanup(func() {
		h.Kill(n)
		if h.Failed() {
			text := n.ReadLog()
			h.Logf("log of %s:\n%s", n.Addr, text[max(0, len(text)-4000):])
		}
	})
	return n
}

// ReadLog returns the node's log.
func (n *Node) ReadLog() string {
	text, _ := os.ReadFile(n.Log)
	return string(text)
}

// Members returns the setting that makes all the nodes one group.
func (h *Harness) Members() string {
	var addrs []string
	for _, n := range h.Nodes {
		addrs = append(addrs, n.Addr)
	}
	return strings.Join(addrs, ",")
}

// Start starts nodes as members of that group.
func (h *Harness) Start(nodes ...*Node) {
	for _, n := range nodes {
		h.StartWith(n, "--group", h.Members())
	}
}

// StartWith starts n with extra settings. It retries if another program takes a port first.
func (h *Harness) StartWith(n *Node, settings ...string) {
	h.WaitUntil("a server to start", func() (err error) {
		args := slices.Concat([]string{"--appendonly", "yes", "--logfile", n.Log, "--io-threads", "1"}, h.settings, settings)
		sentinelListener, tlsListener := listen(h), listen(h)
		backend := tlsListener.Addr().String()
		if slices.Contains(settings, "--tls-cert-file") {
			args = append(args, "--tls-port", PortOf(backend))
		}
		Must(h, errors.Join(sentinelListener.Close(), tlsListener.Close()))
		if slices.Contains(settings, "--group") {
			args = append(args, "--sentinel-port", PortOf(sentinelListener.Addr().String()), "--sentinel-announce-port", PortOf(n.Sentinel.Addr))
		}
		before := len(n.ReadLog())
		if n.Process, err = refserver.StartProgram(h.Context(), Program, refserver.Options{Dir: n.Dir, Args: args}); err != nil {
			logged := n.ReadLog()[before:] // The test may expect it to exit right after startup.
			return ErrorUnless(strings.Contains(logged, "Ready to accept"), "%v", err)
		}
		h.WaitUntil("it to be ready", func() error {
			return ErrorUnless(strings.Contains(n.ReadLog()[before:], "Ready to accept") || strings.Contains(n.ReadLog()[before:], "Stopped"), "not ready")
		})
		if strings.Contains(n.ReadLog()[before:], "address already in use") {
			return errors.Join(errors.New("a port was taken"), n.Process.Stop())
		}
		if !slices.Contains(args, "--tls-port") {
			backend = n.Process.Addr
		}
		n.Backend.Store(&backend)
		n.Sentinel.Backend.Store(new(sentinelListener.Addr().String()))
		return nil
	})
}

// PortOf returns the port of an address.
func PortOf(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

// Kill ends nodes as kill -9 does.
func (h *Harness) Kill(nodes ...*Node) {
	for _, n := range nodes {
		n.Backend.Store(nil)
		n.Sentinel.Backend.Store(nil)
		if n.Process != nil {
			Must(h, n.Process.Stop())
			n.Process = nil
		}
	}
}

// Signal sends a signal to a node.
func (h *Harness) Signal(n *Node, sig syscall.Signal) { Must(h, syscall.Kill(n.Process.PID, sig)) }

// Wipe kills a node and gives it an empty data directory.
func (h *Harness) Wipe(n *Node) {
	h.Kill(n)
	n.Dir = h.TempDir()
}

// NodesExcept returns the other nodes.
func (h *Harness) NodesExcept(excluded ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(h.Nodes), func(n *Node) bool { return slices.Contains(excluded, n) })
}

// Heal undoes Isolate.
func (h *Harness) Heal() { h.blocked.Store(&map[[2]string]bool{}) }

// Isolate blocks a node's outbound traffic, its inbound traffic, or both.
func (h *Harness) Isolate(n *Node, outbound, inbound bool) {
	blocked := map[[2]string]bool{}
	for _, other := range h.NodesExcept(n) {
		blocked[[2]string{n.Addr, other.Addr}], blocked[[2]string{other.Addr, n.Addr}] = outbound, inbound
	}
	h.blocked.Store(&blocked)
}

// ErrorUnless returns an error unless ok.
func ErrorUnless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// WaitUntil polls check until it returns nil, and fails the test after Timeout.
func (h *Harness) WaitUntil(description string, check func() error) {
	h.Helper()
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Since(start) > Timeout {
			h.Fatalf("waiting for %s: %v", description, err)
		}
	}
}

// WaitForGroup waits until the nodes are one primary and its followers, and returns the primary.
func (h *Harness) WaitForGroup(nodes ...*Node) (primary *Node) {
	h.Helper()
	h.WaitUntil("the group to form", func() error {
		for _, n := range nodes {
			c := h.Dial(n.Addr, Timeout)
			s, err := c.Status()
			c.Close()
			if err != nil {
				return err
			}
			for _, other := range nodes {
				if m := s.MemberAt(other.Addr); m == nil || s.Primary() == nil || m.Role != group.Primary && m.Role != group.Follower {
					return fmt.Errorf("%s sees %+v", n.Addr, s)
				}
			}
			i := slices.IndexFunc(nodes, func(n *Node) bool { return n.Addr == s.Primary().Addr })
			if i < 0 {
				return errors.New("another node is the primary")
			}
			primary = nodes[i]
		}
		return nil
	})
	return primary
}

// Do sends one command on a new connection, and returns its reply or error as text.
func (h *Harness) Do(addr string, args ...string) string {
	c := h.Dial(addr, Timeout)
	defer c.Close()
	reply, err := c.Do(args...)
	if err != nil {
		return err.Error()
	}
	return reply
}

// Expect repeats a command until its reply contains expected.
func (h *Harness) Expect(addr, expected string, args ...string) {
	h.Helper()
	h.WaitUntil(fmt.Sprint(args, " to return ", expected), func() error {
		got := h.Do(addr, args...)
		return ErrorUnless(strings.Contains(got, expected), "got %.300s", got)
	})
}

// Write repeats a command until some node accepts it.
func (h *Harness) Write(args ...string) {
	h.Helper()
	h.WaitUntil("a primary", func() error {
		return ErrorUnless(slices.ContainsFunc(h.Nodes, func(n *Node) bool { return h.Do(n.Addr, args...) == "OK" }), "no node accepts %.20q", args)
	})
}

// ExpectLog waits until a node has logged expected.
func (h *Harness) ExpectLog(n *Node, expected string) {
	h.Helper()
	h.WaitUntil("the log to contain "+expected, func() error { return ErrorUnless(strings.Contains(n.ReadLog(), expected), "not logged") })
}

// RunClusterCommand runs "redstart cluster" until its output contains expected.
func (h *Harness) RunClusterCommand(expected string, args ...string) {
	h.Helper()
	h.WaitUntil(fmt.Sprint(args, " to print ", expected), func() error {
		cmd := exec.Command(Program, append([]string{"cluster"}, args...)...)
		cmd.Env = append(os.Environ(), "REDISCLI_AUTH="+h.Password)
		out, err := cmd.CombinedOutput()
		return ErrorUnless(bytes.Contains(out, []byte(expected)), "%s%v", out, err)
	})
}

// ExpectStartupError checks that a server does not start.
func (h *Harness) ExpectStartupError(expected string, settings ...string) {
	h.Helper()
	socket := []string{"--port", "0", "--unixsocket", filepath.Join(filepath.Dir(Program), strconv.FormatInt(time.Now().UnixNano(), 36))}
	if out, err := exec.CommandContext(h.Context(), Program, append(socket, settings...)...).CombinedOutput(); err == nil || !bytes.Contains(out, []byte(expected)) {
		h.Errorf("%v gave %s, expected %s", settings, out, expected)
	}
}
