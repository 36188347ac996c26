//go:build unix

package failover

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/redstart-db/redstart/internal/network/certs/certstest"
	"github.com/redstart-db/redstart/internal/testutil/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const library = "#!lua name=lib\nredis.register_function{function_name='f', callback=function() return 7 end, flags={'no-writes'}}"

// fillStandalone gives a node data of its own, as a standalone server.
func fillStandalone(h *harness.Harness, n *harness.Node) {
	h.StartWith(n)
	h.Expect(n.Addr, "OK", "SET", "old", "data")
	h.Expect(n.Addr, "lib", "FUNCTION", "LOAD", "REPLACE", library)
	h.Kill(n)
}

func TestStandaloneDirectorySeedsAGroupAndCanLeaveIt(t *testing.T) {
	t.Parallel()
	h := harness.New(t, 3, "--group-election-timeout", harness.LongElectionTimeout)
	seed, empty := h.Nodes[2], h.Nodes[:2]
	fillStandalone(h, seed)
	h.Start(empty...)
	h.RunClusterCommand("is in no group yet: "+seed.Addr, "status", empty[0].Addr)
	h.Expect(empty[0].Addr, "MASTERDOWN", "GET", "old")
	h.Start(seed)
	primary := h.WaitForGroup(h.Nodes...)
	h.Write("SET", "new", "data")
	for _, n := range h.Nodes {
		h.Expect(n.Addr, "data data", "MGET", "old", "new")
		h.Expect(n.Addr, "7", "FCALL_RO", "f", "0")
	}
	h.Expect(primary.Addr, "cannot change on a member", "CONFIG", "SET", "appendfsync", "no")
	h.Expect(h.NodesExcept(h.WaitForGroup(h.Nodes...))[0].Addr, "READONLY", "SET", "k", "v")

	h.Kill(h.Nodes...)
	h.ExpectStartupError("belongs to a member of a group", "--dir", empty[0].Dir)
	harness.Must(t, os.Remove(filepath.Join(empty[0].Dir, "journal", "group.json")))
	h.StartWith(empty[0])
	h.Expect(empty[0].Addr, "data data", "MGET", "old", "new")
}

func TestRedisCommandsShowTheGroup(t *testing.T) {
	t.Parallel()
	h := harness.StartGroup(t, "--group-election-timeout", harness.LongElectionTimeout)
	primary := h.WaitForGroup(h.Nodes...)
	follower, other := h.NodesExcept(primary)[0], h.NodesExcept(primary)[1]
	h.Expect(primary.Addr, strings.Replace(follower.Addr, ":", " ", 1), "ROLE")
	h.Expect(primary.Addr, "role:master\r\nconnected_slaves:2\r\nslave0:ip=127.0.0.1", "INFO", "replication")
	h.Expect(follower.Addr, "slave 127.0.0.1 "+harness.PortOf(primary.Addr)+" connected", "ROLE")
	h.Expect(follower.Addr, "master_link_status:up", "INFO", "replication")
	h.Expect(follower.Addr, "cannot be used with replica", "WAIT", "0", "0")
	h.Write("SET", "k", "v")
	h.Expect(primary.Addr, "1 2", "WAITAOF", "1", "2", "0")
	h.Kill(other)
	h.Write("SET", "k", "w")
	h.Expect(primary.Addr, "1", "WAIT", "2", "50")

	waiting := h.Dial(primary.Addr, harness.Timeout)
	defer waiting.Close()
	waiting.Send("WAIT", "2", "0")
	h.Start(other)
	if got, err := waiting.Receive(); got != "2" {
		t.Errorf("WAIT returned %s, %v", got, err)
	}
}

func TestAnOrdinaryReplicaCopiesOnlyThePrimary(t *testing.T) {
	t.Parallel()
	h := harness.StartGroup(t, "--group-election-timeout", harness.LongElectionTimeout)
	members := h.Nodes
	old := h.WaitForGroup(members...)
	h.Write("SET", "before", "1")
	h.Expect(h.NodesExcept(old)[0].Addr, "NOMASTERLINK", "PSYNC", "?", "-1")
	replica := h.AddNode()
	h.StartWith(replica, "--replicaof", "127.0.0.1", harness.PortOf(old.Addr))
	h.Expect(replica.Addr, "1", "GET", "before")
	h.Write("SET", "after", "2")
	h.Expect(replica.Addr, "2", "GET", "after")

	h.RunClusterCommand("is the primary", "handover", old.Addr)
	h.Expect(replica.Addr, "master_link_status:down", "INFO", "replication")
	h.Expect(old.Addr, "OK", "CONFIG", "SET", "replica-read-only", "no")
	h.Expect(old.Addr, "READONLY", "SET", "k", "v")
	h.Write("SET", "later", "3")
	h.Expect(replica.Addr, "OK", "REPLICAOF", "127.0.0.1", harness.PortOf(h.WaitForGroup(members...).Addr))
	h.Expect(replica.Addr, "1 2 3", "MGET", "before", "after", "later")
}

func TestTwoDirectoriesWithDataFormNoGroup(t *testing.T) {
	t.Parallel()
	h := harness.New(t, 3)
	fillStandalone(h, h.Nodes[0])
	fillStandalone(h, h.Nodes[1])
	h.Start(h.Nodes...)
	h.WaitUntil("the bootstrap error", func() error {
		return harness.ErrorUnless(strings.Contains(h.Nodes[0].ReadLog()+h.Nodes[1].ReadLog(), "only one member can seed a group"), "none")
	})
	h.Kill(h.Nodes...)
	h.StartWith(h.Nodes[1])
	h.Expect(h.Nodes[1].Addr, "data", "GET", "old")
}

func TestNodesThatLostTheirDisksCannotOutvoteTheOneThatHasNot(t *testing.T) {
	t.Parallel()
	h := harness.StartGroup(t, "--group-election-timeout", "200")
	h.Write("SET", "k", "v")
	survivor := h.Nodes[2]
	h.Expect(survivor.Addr, "v", "GET", "k")
	for _, n := range h.NodesExcept(survivor) {
		h.Kill(n)
	}
	for _, n := range h.NodesExcept(survivor) {
		h.Wipe(n)
		h.Start(n)
	}
	for _, n := range h.NodesExcept(survivor) {
		h.RunClusterCommand("has not added this node", "status", n.Addr)
		h.Expect(n.Addr, "READONLY", "SET", "k", "other")
	}
	h.Expect(survivor.Addr, "READONLY", "SET", "k", "other")
	h.Expect(survivor.Sentinel.Addr, "NOQUORUM", "SENTINEL", "CKQUORUM", "mymaster")
	h.RunClusterCommand("knows of no primary", "status", survivor.Addr)
}

func TestMembersAreAddedReplacedAndRemoved(t *testing.T) {
	t.Parallel()
	h := harness.StartGroup(t)
	h.Write("SET", "k", "v")
	first, fourth := h.WaitForGroup(h.Nodes...), h.AddNode()
	h.Start(fourth)
	h.RunClusterCommand(fourth.Addr+" is a", "replace", first.Addr, first.Addr, fourth.Addr)
	h.ExpectLog(first, "has been removed from its group")
	h.Kill(first)
	h.WaitForGroup(h.NodesExcept(first)...)
	h.Expect(fourth.Addr, "v", "GET", "k")

	fifth := h.AddNode()
	fillStandalone(h, fifth)
	h.Start(fifth)
	h.ExpectLog(fifth, "this node holds data of its own")
	h.Wipe(fifth)
	h.Start(fifth)
	h.RunClusterCommand(fifth.Addr+" is a", "add", fourth.Addr, fifth.Addr)
	h.WaitForGroup(h.NodesExcept(first)...)
	h.RunClusterCommand(fifth.Addr+" is the primary", "handover", fourth.Addr, fifth.Addr)
	h.RunClusterCommand("is not a member", "remove", fifth.Addr, fourth.Addr)
	h.ExpectLog(fourth, "has been removed from its group")
	h.Kill(fourth)
	h.RunClusterCommand("not of the form host:port", "add", fifth.Addr, "nonsense")
	h.Write("SET", "k", "w")
	h.Expect(fifth.Addr, "w", "GET", "k")
}

func TestNodesWithAWrongPasswordOrGroupAreRejected(t *testing.T) {
	t.Parallel()
	h := harness.New(t, 3, "--requirepass", "right")
	h.Password = "right"
	mismatched := h.Nodes[2]
	h.Start(h.NodesExcept(mismatched)...)
	h.StartWith(mismatched, "--group", h.Members(), "--requirepass", "wrong")
	h.RunClusterCommand("WRONGPASS", "status", h.Nodes[0].Addr)
	h.Kill(mismatched)
	h.Start(mismatched)
	h.WaitForGroup(h.Nodes...)
	h.Expect(mismatched.Sentinel.Addr, "OK 3 usable", "SENTINEL", "CKQUORUM", "mymaster")

	h.Expect(mismatched.Addr, "OK", "ACL", "SETUSER", "guest", "on", ">first", "+@all")
	h.Expect(mismatched.Sentinel.Addr, "OK", "AUTH", "guest", "first")
	h.Expect(mismatched.Addr, "OK", "ACL", "SETUSER", "guest", "resetpass", ">second")
	h.Expect(mismatched.Sentinel.Addr, "WRONGPASS", "AUTH", "guest", "first")

	h.Wipe(mismatched)
	startInOtherGroup(h, mismatched)
	h.RunClusterCommand("it belongs to another group", "status", h.Nodes[0].Addr)
	h.Password = ""
	h.Expect(mismatched.Addr, "NOAUTH", "GROUP", "LINK", "1", "", "WATCH")
	h.Expect(mismatched.Sentinel.Addr, "NOAUTH", "SENTINEL", "MASTERS")
}

// startInOtherGroup makes a node a group of its own, and only then reachable at its address.
func startInOtherGroup(h *harness.Harness, n *harness.Node) {
	standalone := &harness.Node{Proxy: h.NewProxy(), Sentinel: n.Sentinel, Dir: n.Dir, Log: n.Log}
	h.StartWith(standalone, "--group", standalone.Addr)
	n.Process = standalone.Process
	h.Expect(standalone.Addr, "OK", "SET", "k", "v")
	n.Backend.Store(standalone.Backend.Load())
}

func TestMembersConnectOverTLS(t *testing.T) {
	t.Parallel()
	ca := certstest.NewAuthority(t)
	trusted, untrusted := ca.Sign(t, "member", x509.ExtKeyUsageServerAuth), certstest.NewAuthority(t).Sign(t, "stranger")
	outbound := ca.Sign(t, "member", x509.ExtKeyUsageClientAuth)
	h := harness.New(t, 3, "--tls-replication", "yes", "--tls-ca-cert-file", ca.CertFile,
		"--tls-client-cert-file", outbound.CertFile, "--tls-client-key-file", outbound.KeyFile)
	start := func(n *harness.Node, identity *certstest.Identity) {
		h.StartWith(n, "--group", h.Members(), "--tls-cert-file", identity.CertFile, "--tls-key-file", identity.KeyFile)
	}
	start(h.Nodes[0], trusted)
	start(h.Nodes[1], trusted)
	start(h.Nodes[2], untrusted)
	h.Expect(h.Nodes[0].Process.Addr, "unknown authority", "GROUP", "STATUS")
	h.Kill(h.Nodes[2])
	start(h.Nodes[2], trusted)
	h.RunClusterCommand("follower", "status", h.Nodes[0].Addr, "--tls", "--cacert", ca.CertFile, "--cert", outbound.CertFile, "--key", outbound.KeyFile)
}

func TestAFollowerCatchesUpFromASnapshotAfterTheLogIsGone(t *testing.T) {
	t.Parallel()
	h := harness.StartGroup(t)
	lagging := h.NodesExcept(h.WaitForGroup(h.Nodes...))[0]
	h.Kill(lagging)
	before := len(lagging.ReadLog())
	h.Write("SET", "k", strings.Repeat("v", 3<<20)+"end")
	for _, n := range h.NodesExcept(lagging) {
		h.Expect(n.Addr, "end", "GETRANGE", "k", "-3", "-1")
		h.Expect(n.Addr, "OK", "SAVE")
	}
	// A restart discards the log entries before the snapshot.
	h.Kill(h.Nodes...)
	h.Start(h.Nodes...)
	h.Expect(lagging.Addr, "end", "GETRANGE", "k", "-3", "-1")
	if !strings.Contains(lagging.ReadLog()[before:], "Receiving a snapshot") {
		t.Error("the follower was sent no snapshot")
	}
}

func TestPrimaryStuckInAScriptTransfersLeadershipAndRollsBack(t *testing.T) {
	t.Parallel()
	h := harness.StartGroup(t, "--group-stall-timeout", "1000", "--group-election-timeout", harness.LongElectionTimeout, "--busy-reply-threshold", "100")
	var stuck *harness.Node
	h.WaitUntil("a script to run", func() error {
		h.Write("SET", "k", "before")
		stuck = h.WaitForGroup(h.Nodes...)
		before := len(stuck.ReadLog())
		c := h.Dial(stuck.Addr, harness.Timeout)
		defer c.Close()
		// It writes, and so cannot be killed, and then runs for some seconds.
		_, err := c.Do("EVAL", `redis.call('SET', 'k', 'script') local from = redis.call('TIME')[1]
			while redis.call('TIME')[1] - from < 4 do end`, "0")
		logged := stuck.ReadLog()[before:]
		return harness.ErrorUnless(c.Err != nil && strings.Contains(logged, "Transferring leadership, since"), "it ended in %v", err)
	})
	h.Expect(stuck.Addr, "before", "GET", "k")
}

func TestSentinelClientsAreNotifiedOfLeadershipTransfers(t *testing.T) {
	t.Parallel()
	h := harness.StartGroup(t, "--group-name", "shop", "--group-election-timeout", harness.LongElectionTimeout)
	old := h.WaitForGroup(h.Nodes...)
	witness := h.NodesExcept(old)[0]
	hostAndPort := func(n *harness.Node) string { return strings.Replace(n.Addr, ":", " ", 1) }
	sentinelAddr := witness.Sentinel.Addr
	h.Expect(sentinelAddr, hostAndPort(old), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "shop")
	h.Expect(sentinelAddr, "flags master", "SENTINEL", "MASTERS")
	h.Expect(sentinelAddr, "num-slaves 2 num-other-sentinels 2 quorum 2", "SENTINEL", "MASTER", "shop")
	h.Expect(sentinelAddr, "master-link-status ok", "SENTINEL", "REPLICAS", "shop")
	h.Expect(sentinelAddr, "port "+harness.PortOf(old.Sentinel.Addr), "SENTINEL", "SENTINELS", "shop")
	h.Expect(sentinelAddr, "No such master", "SENTINEL", "SLAVES", "other")
	h.Expect(sentinelAddr, "sentinel shop", "ROLE")
	h.Expect(sentinelAddr, "mode sentinel", "HELLO", "3")
	h.Expect(sentinelAddr, "name=shop,status=ok", "INFO")
	h.Expect(sentinelAddr, "unknown command", "SET", "k", "v")

	events := h.Dial(sentinelAddr, harness.Timeout)
	defer events.Close()
	expectEvent := func(expected string) {
		t.Helper()
		for got := ""; !strings.Contains(got, expected); harness.Must(t, events.Err) {
			got, _ = events.Receive()
		}
	}
	events.Send("PSUBSCRIBE", "*")
	expectEvent("psubscribe")
	h.Signal(old, syscall.SIGTERM)
	expectEvent("+switch-master shop " + hostAndPort(old))
	h.ExpectLog(old, "msg=Stopped")
	if strings.Contains(old.ReadLog(), "without a leadership transfer") {
		t.Error("the primary stopped without a leadership transfer")
	}
	h.Kill(old)
	h.Start(old)
	expectEvent("-sdown slave " + old.Addr)
	primary := h.WaitForGroup(h.Nodes...)
	h.WaitUntil("a failover", func() error {
		h.Do(sentinelAddr, "SENTINEL", "FAILOVER", "shop")
		return harness.ErrorUnless(h.WaitForGroup(h.Nodes...) != primary, "the primary is the same")
	})
	expectEvent("+switch-master")
}

func TestSettingsThatWeakenAGroupAreRefused(t *testing.T) {
	t.Parallel()
	h := harness.New(t, 1)
	h.ExpectStartupError("appendfsync always", "--dir", t.TempDir(), "--group", h.Members(), "--appendfsync", "everysec")
	h.ExpectStartupError("listed twice", "--dir", t.TempDir(), "--group", h.Members()+","+h.Members())
	h.ExpectStartupError("sentinel-port needs group", "--dir", t.TempDir(), "--sentinel-port", "1")
}
