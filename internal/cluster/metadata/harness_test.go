package metadata_test

import (
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// dir is every node's data directory.
const dir = "/data"

var timeout = flag.Duration("wait-timeout", time.Minute, "how long a test waits for anything")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(*timeout); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + description)
		}
	}
}

// node is a server with its files in memory. It keeps its port while it is stopped,
// so that nothing else can take that.
type node struct {
	t        *testing.T
	addr     string
	args     []string
	password string
	tls      *tls.Config
	files    *vfs.Mem
	clock    clock.Clock
	server   *server.Server

	mu                  sync.Mutex
	restartableListener *restartableListener
	log                 strings.Builder
}

// restartableListener is the listener of one run of a server.
type restartableListener struct {
	net.Listener
	conns  chan net.Conn
	closed chan struct{}
}

func (d *restartableListener) Accept() (net.Conn, error) {
	select {
	case nc := <-d.conns:
		return nc, nil
	case <-d.closed:
		return nil, net.ErrClosed
	}
}

func (d *restartableListener) Close() error { close(d.closed); return nil }

func newNode(t *testing.T) *node {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	n := &node{t: t, addr: l.Addr().String(), files: vfs.NewMem(), restartableListener: &restartableListener{Listener: l, closed: make(chan struct{})}}
	check(t, n.restartableListener.Close())
	go func() {
		for nc, err := l.Accept(); err == nil; nc, err = l.Accept() {
			n.mu.Lock()
			d := n.restartableListener
			n.mu.Unlock()
			select {
			case d.conns <- nc:
			case <-d.closed:
				_ = nc.Close()
			}
		}
	}()
	t.Cleanup(func() {
		var last []byte
		if n.server != nil {
			last, _ = json.Marshal(n.status())
		}
		n.stop()
		if t.Failed() {
			t.Logf("%s: %s\n%s", n.addr, last, n.logged())
		}
		_ = l.Close()
	})
	return n
}

func startNodes(t *testing.T, count int, args ...string) (nodes []*node) {
	for range count {
		n := newNode(t)
		n.args = append([]string{"--cluster-enabled", "yes"}, args...)
		if slices.Contains(args, "--requirepass") {
			n.password = args[slices.Index(args, "--requirepass")+1]
		}
		nodes = append(nodes, n.start())
	}
	return nodes
}

func (n *node) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(line)
}

func (n *node) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

func (n *node) open() error {
	c, err := config.Load(append(slices.Clone(n.args), "--dir", dir))
	check(n.t, err)
	n.server, err = server.Open(server.Options{Config: c, FS: n.files, Clock: n.clock, Logger: slog.New(slog.NewTextHandler(n, nil))})
	return err
}

func (n *node) start() *node {
	check(n.t, n.open())
	d := &restartableListener{Listener: n.restartableListener.Listener, conns: make(chan net.Conn), closed: make(chan struct{})}
	if n.tls != nil {
		n.server.Serve(tls.NewListener(d, n.tls))
	} else {
		n.server.Serve(d)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.restartableListener = d
	return n
}

// stop leaves the files as a power cut would.
func (n *node) stop() {
	if n.server != nil {
		n.files = n.files.PowerCut(1)
		_ = n.server.Close() // It has lost its disk.
		n.server = nil
	}
}

func (n *node) waitForExit() {
	n.t.Helper()
	waitUntil(n.t, n.addr+" stops", func() bool {
		select {
		case <-n.server.Done():
			return true
		default:
			return false
		}
	})
}

func (n *node) port() string { return n.addr[strings.LastIndex(n.addr, ":")+1:] }

func (n *node) status() *metadata.Status { return n.server.ClusterStatus() }

func (n *node) isPrimary() bool { return strings.HasPrefix(n.do("ROLE"), "[master") }

type client struct {
	t    *testing.T
	conn net.Conn
	in   *resp.Reader
}

func (n *node) client() *client {
	c := &client{t: n.t, conn: n.server.Dial()}
	c.in = resp.NewReader(c.conn)
	check(n.t, c.conn.SetDeadline(time.Now().Add(time.Minute)))
	if n.password != "" {
		c.do("AUTH", n.password)
	}
	return c
}

func (c *client) next() string {
	v, err := c.in.Read()
	if err != nil {
		return "lost: " + err.Error()
	}
	return formatReply(v)
}

func (c *client) do(args ...string) string {
	if _, err := c.conn.Write(resp.AppendCommand(nil, args...)); err != nil {
		return "lost: " + err.Error()
	}
	return c.next()
}

func (n *node) do(args ...string) string {
	c := n.client()
	defer c.conn.Close()
	return c.do(args...)
}

func (n *node) expect(expected string, args ...string) {
	n.t.Helper()
	if got := n.do(args...); !strings.Contains(got, expected) {
		n.t.Errorf("%.200q: got %.900s, expected %s", args, got, expected)
	}
}

// waitForReply repeats a command until its reply contains expected.
func (n *node) waitForReply(expected string, args ...string) {
	n.t.Helper()
	waitUntil(n.t, fmt.Sprintf("%s answers %.200q with %s", n.addr, args, expected), func() bool { return strings.Contains(n.do(args...), expected) })
}

// formatReply writes an array in [] and a map in {}, and a number after a #.
func formatReply(v resp.Value) string {
	parts := make([]string, len(v.Elems))
	for i, elem := range v.Elems {
		parts[i] = formatReply(elem)
	}
	switch {
	case v.Null:
		return "null"
	case v.Kind == ':':
		return "#" + strconv.FormatInt(v.Int, 10)
	case v.Kind == '*':
		return "[" + strings.Join(parts, " ") + "]"
	case v.Kind == '%':
		return "{" + strings.Join(parts, " ") + "}"
	}
	return string(v.Text)
}

func encodeRequest(r metadata.Request) string {
	data, _ := json.Marshal(r)
	return string(data)
}

// apply repeats a request while the metadata has no leader.
func (n *node) apply(r metadata.Request) {
	n.t.Helper()
	reply := ""
	waitUntil(n.t, "the metadata has a leader", func() bool {
		reply = n.do("CONTROL", "APPLY", encodeRequest(r))
		return !strings.HasPrefix(reply, "TRYAGAIN") && !strings.Contains(reply, "not confirmed")
	})
	if reply != "OK" {
		n.t.Fatalf("%s: %s", encodeRequest(r), reply)
	}
}

func addresses(nodes ...*node) (addrs []string) {
	for _, n := range nodes {
		addrs = append(addrs, n.addr)
	}
	return addrs
}

// createCluster makes a cluster of shards of one size, and waits for it.
func createCluster(nodes []*node, size int) {
	nodes[0].t.Helper()
	nodes[len(nodes)-1].apply(metadata.Request{Create: slices.Collect(slices.Chunk(addresses(nodes...), size))})
	waitConverged(nodes...)
}

// waitConverged waits until the nodes have the same metadata, and it has converged.
func waitConverged(nodes ...*node) {
	nodes[0].t.Helper()
	waitUntil(nodes[0].t, "the cluster converges", func() bool {
		first := nodes[0].status()
		return first.IsConverged() &&
			!slices.ContainsFunc(nodes, func(n *node) bool {
				s := n.status()
				return !s.IsConverged() || s.Metadata.Version != first.Metadata.Version || !s.InGroup
			})
	})
}

func primaryOf(shard []*node) (primary *node) {
	shard[0].t.Helper()
	waitUntil(shard[0].t, "a shard has a primary", func() bool {
		i := slices.IndexFunc(shard, func(n *node) bool { return n.server != nil && n.isPrimary() })
		primary = shard[max(i, 0)]
		return i >= 0
	})
	return primary
}

func without(nodes []*node, excluded ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return slices.Contains(excluded, n) })
}
