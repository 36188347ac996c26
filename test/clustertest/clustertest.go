// Package clustertest runs servers in the test's process, with their files in memory,
// for the tests of tools that work on clusters.
package clustertest

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/tool/clusterctl"
)

// Timeout bounds a wait. Only a failing test waits this long.
const Timeout = time.Minute

// Node is a server, which closes with the test.
type Node struct {
	*server.Server
	Addr string
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Context returns a context that is cancelled when the test ends or after Timeout.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// WaitUntil waits until a condition holds.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > Timeout {
			t.Fatal("timed out waiting until " + description)
		}
	}
}

// Try runs a command at an address.
func Try(t testing.TB, addr string, args ...string) (resp.Value, error) {
	c := respclient.Client{Addr: addr, Dial: respclient.DialPlain, Timeout: Timeout}
	defer c.Close()
	return c.Do(t.Context(), args...)
}

// Do is Try for a command that must succeed.
func Do(t testing.TB, addr string, args ...string) resp.Value {
	t.Helper()
	reply, err := Try(t, addr, args...)
	Check(t, err)
	return reply
}

// Start runs a server with the given settings.
func Start(t testing.TB, args ...string) Node {
	t.Helper()
	return StartWith(t, server.Options{FS: vfs.NewMem()}, args...)
}

// StartWith is Start with options, whose Config it replaces.
func StartWith(t testing.TB, options server.Options, args ...string) Node {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Check(t, err)
	_, port, _ := net.SplitHostPort(l.Addr().String())
	options.Config, err = config.Load(append([]string{"--port", port}, args...), server.NewModules().Settings()...)
	Check(t, err)
	s, err := server.Open(options)
	Check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	s.Serve(l)
	return Node{s, l.Addr().String()}
}

// StartEmptyNodes starts nodes that are in no cluster yet.
func StartEmptyNodes(t testing.TB, count int, args ...string) (nodes []Node) {
	t.Helper()
	for range count {
		nodes = append(nodes, Start(t, append([]string{"--cluster-enabled", "yes"}, args...)...))
	}
	return nodes
}

// New starts a cluster. The first nodes are in one shard each, in the order of the slots.
func New(t testing.TB, shards, replicas int, args ...string) []Node {
	t.Helper()
	nodes := StartEmptyNodes(t, shards*(replicas+1), args...)
	Check(t, new(clusterctl.Operator).Create(Context(t), Addrs(nodes), replicas))
	return nodes
}

// Addrs returns the nodes' addresses.
func Addrs(nodes []Node) (addrs []string) {
	for _, n := range nodes {
		addrs = append(addrs, n.Addr)
	}
	return addrs
}
