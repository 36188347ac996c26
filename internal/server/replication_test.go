package server_test

import (
	"net"
	"strings"
	"testing"
	"time"

	. "github.com/redstart-db/redstart/internal/server/servertest"
)

// node is a server that others can follow, and a client of it.
type node struct {
	*Client
	port   string
	server *Fixture
}

func startNode(t *testing.T, args ...string) node { return serveNode(t, Start(t, args...)) }

func serveNode(t *testing.T, f *Fixture) node {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	f.Serve(l)
	_, port, _ := net.SplitHostPort(l.Addr().String())
	return node{f.Connect(), port, f}
}

func (n node) waitForInfo(t *testing.T, expected string) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !strings.Contains(string(n.Do("INFO").Text), expected); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("INFO never had %s", expected)
		}
	}
}

func (n node) follow(t *testing.T, primary node) {
	t.Helper()
	n.Do("REPLICAOF", "127.0.0.1", primary.port)
	n.waitForInfo(t, "master_link_status:up")
}

func (n node) require(t *testing.T, expected string, args ...string) {
	t.Helper()
	if got := Format(n.Do(args...)); !strings.Contains(got, expected) {
		t.Fatalf("%q gave %s, expected %s", args, got, expected)
	}
}

func TestReplicaSyncsResumesAndIsPromoted(t *testing.T) {
	for _, journal := range []string{"yes", "no"} {
		t.Run("appendonly "+journal, func(t *testing.T) {
			a, b := startNode(t, "--appendonly", journal), startNode(t, "--appendonly", journal)
			a.Do("SET", "early", "snapshot")
			b.Do("SET", "own", "x")
			b.follow(t, a)
			b.require(t, "snapshot", "GET", "early")
			b.require(t, "0", "EXISTS", "own")
			b.require(t, "READONLY", "SET", "k", "v")
			b.require(t, "READONLY", "EVAL", "return redis.call('set','k','v')", "0")
			b.require(t, "snapshot", "EVAL", "return redis.call('get','early')", "0")

			a.Do("CLIENT", "KILL", "TYPE", "replica")
			a.Do("EVAL", "redis.call('select',3) redis.call('set','x','1') redis.call('set','y','three')", "0")
			a.Do("SET", "late", "stream")
			a.require(t, "1", "WAIT", "1", "0")
			b.require(t, "stream", "GET", "late")
			b.require(t, "three", "EVAL", "redis.call('select',3) return redis.call('get','y')", "0")
			a.waitForInfo(t, "sync_full:1\r\nsync_partial_ok:1")

			a.require(t, "OK", "FAILOVER")
			a.waitForInfo(t, "master_link_status:up")
			b.require(t, "OK", "SET", "late", "reversed")
			b.require(t, "1", "WAIT", "1", "0")
			a.require(t, "reversed", "GET", "late")
			b.waitForInfo(t, "sync_full:0")
		})
	}
}

func TestWritesRequireMinReplicas(t *testing.T) {
	a, b := startNode(t, "--min-replicas-to-write", "1"), startNode(t)
	a.require(t, "NOREPLICAS", "SET", "k", "v")
	b.follow(t, a)
	a.require(t, "1", "WAIT", "1", "0")
	a.require(t, "OK", "SET", "k", "v")
	a.require(t, "1 1", "WAITAOF", "1", "1", "0")
}
