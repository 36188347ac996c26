package metadata_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// The keys "b", "c" and "a" are in the first, second and last third of the slots.
const slotOfA, slotOfB = "15495", "3300"

func TestRepliesHaveRedisShapes(t *testing.T) {
	t.Parallel()
	nodes := slices.Concat(startNodes(t, 3), startNodes(t, 1, "--cluster-announce-hostname", "b.example",
		"--cluster-announce-ip", "192.0.2.1", "--cluster-announce-port", "7000", "--cluster-announce-tls-port", "7001"))
	single := nodes[3]
	single.expect("CLUSTERDOWN Hash slot not served", "GET", "a")
	single.expect("cluster_state:fail\r\ncluster_slots_assigned:0\r\n", "CLUSTER", "INFO")
	single.expect(" 192.0.2.1:7000@7000,b.example myself,master - 0 0 0 connected\n", "CLUSTER", "NODES")
	single.expect("[]", "CLUSTER", "SLOTS")
	single.expect("PONG", "PING")
	single.expect("[master #0 []]", "ROLE")
	single.expect("CLUSTERDOWN", "FLUSHALL")
	single.apply(metadata.Request{Create: [][]string{addresses(nodes[:3]...), {single.addr}}})
	waitConverged(nodes...)
	p := primaryOf(nodes[:3])
	f := without(nodes[:3], p)
	id := func(n *node) string { return n.do("CLUSTER", "MYID") }
	at := func(n *node) string { return fmt.Sprintf("[127.0.0.1 #%s %s []]", n.port(), id(n)) }
	slots := fmt.Sprintf("[[#0 #8191 %s %s %s] [#8192 #16383 [192.0.2.1 #7000 %s [hostname b.example]]]]", at(p), at(f[0]), at(f[1]), id(single))
	for _, n := range nodes {
		n.waitForReply(slots, "CLUSTER", "SLOTS")
	}
	follower := fmt.Sprintf("%s %s@%s slave %s 0 ", id(f[0]), f[0].addr, f[0].port(), id(p))
	for command, expected := range map[string]string{
		"CLUSTER NODES":                               id(p) + " " + p.addr + "@" + p.port() + " myself,master - 0 0 1 connected 0-8191\n" + follower,
		"CLUSTER REPLICAS " + id(p):                   "[" + follower,
		"CLUSTER SLAVES " + id(f[0]):                  "ERR The specified node is not a master",
		"CLUSTER REPLICAS x":                          "ERR Unknown node x",
		"CLUSTER COUNT-FAILURE-REPORTS " + id(single): "#0",
		"CLUSTER MYSHARDID":                           p.status().Shard,
		"CLUSTER INFO": "cluster_state:ok\r\ncluster_slots_assigned:16384\r\ncluster_slots_ok:16384\r\ncluster_slots_pfail:0\r\n" +
			"cluster_slots_fail:0\r\ncluster_known_nodes:4\r\ncluster_size:2\r\ncluster_current_epoch:2\r\ncluster_my_epoch:1\r\n",
		"CLUSTER SHARDS": "[slots [#8192 #16383] nodes [[id " + id(single) + " port #7000 tls-port #7001 ip 192.0.2.1 endpoint 192.0.2.1 " +
			"hostname b.example role master replication-offset #",
		"CLUSTER LINKS":            " events r send-buffer-allocated #0 send-buffer-used #0]",
		"CLUSTER SAVECONFIG":       "OK",
		"CLUSTER HELP":             "MYSHARDID",
		"CLUSTER FAILOVER":         "ERR You should send CLUSTER FAILOVER to a replica",
		"CLUSTER FAILOVER x":       "ERR syntax error",
		"CLUSTER MEET 127.0.0.1 1": `"redstart cluster create"`,
		"CLUSTER SETSLOT 1 STABLE": `"redstart cluster rebalance"`,
		"REPLICAOF NO ONE":         "ERR REPLICAOF not allowed in cluster mode.",
		"FAILOVER":                 "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.",
		"INFO cluster":             "cluster_enabled:1",
		"INFO server":              "redis_mode:cluster",
		"HELLO":                    "mode cluster role master",
		"CONFIG GET databases":     "[databases 1]",
		"GET a":                    "MOVED " + slotOfA + " 192.0.2.1:7000",
	} {
		p.expect(expected, strings.Fields(command)...)
	}
	f[0].expect("MOVED "+slotOfB+" "+p.addr, "GET", "b")
	c := p.client()
	c.do("HELLO", "3")
	for _, step := range [][3]string{
		{"ip", "[192.0.2.1 #7000 " + id(single) + " {hostname b.example}]", "192.0.2.1:7000"},
		{"hostname", "[b.example #7000 " + id(single) + " {ip 192.0.2.1}]", "b.example:7000"},
		{"unknown-endpoint", "[null #7000 " + id(single) + " {ip 192.0.2.1 hostname b.example}]", ":7000"},
	} {
		c.do("CONFIG", "SET", "cluster-preferred-endpoint-type", step[0])
		if got, moved := c.do("CLUSTER", "SLOTS"), c.do("GET", "a"); !strings.Contains(got, step[1]) || moved != "MOVED "+slotOfA+" "+step[2] {
			t.Errorf("with %s: %s, and %s", step[0], got, moved)
		}
	}
	if got := c.do("CLUSTER", "SHARDS"); !regexp.MustCompile(`^\[\{slots \[#0 #8191\] nodes \[\{id \w{40} port #`).MatchString(got) {
		t.Errorf("CLUSTER SHARDS in RESP3 is %s", got)
	}
	f[0].waitForReply("OK", "CLUSTER", "FAILOVER")
	single.waitForReply("MOVED "+slotOfB+" "+f[0].addr, "GET", "b")
}

func TestHotKeysAreTrackedInSelectedSlots(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, 2)
	createCluster(nodes, 1)
	n := nodes[0]
	start := func(expected, slots string) {
		n.expect(expected, strings.Fields("HOTKEYS START METRICS 1 NET SLOTS "+slots)...)
	}
	start("ERR slot 10000 not handled by this node", "1 10000")
	start("ERR duplicate slot number", "2 1 1")
	start("ERR not enough slot numbers provided", "2 1")
	start("OK", "3 "+slotOfB+" 5 6 COUNT 5")
	n.do("SET", "b", "1")
	n.do("SET", "c", "1")
	for _, expected := range []string{"selected-slots [[#5 #6] [#3300]] all-commands-selected-slots-us", "total-net-bytes #32 by-net-bytes [b #32]]"} {
		n.expect(expected, "HOTKEYS", "GET")
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	nodes, absent, plain, full := startNodes(t, 4), newNode(t), newNode(t).start(), newNode(t).start()
	full.expect("OK", "SET", "k", "v")
	full.stop()
	full.args = nodes[0].args
	full.start()
	createCluster(nodes[:1], 1)
	createCluster(nodes[1:3], 1)
	member, other, empty := nodes[1], nodes[0], nodes[3]
	version := member.status().Metadata.Version
	for expected, shards := range map[string][][]string{
		absent.addr + " cannot be reached":         {{empty.addr}, {absent.addr}},
		plain.addr + " is not a Redstart with":     {{empty.addr}, {plain.addr}},
		full.addr + " holds data":                  {{empty.addr}, {full.addr}},
		other.addr + " belongs to another cluster": {{empty.addr}, {other.addr}},
		"is listed twice":                          {{empty.addr}, {empty.addr}},
		"are the same node":                        {{empty.addr}, {"localhost:" + empty.port()}},
		"1, 3 or 5 nodes, not 2":                   {{empty.addr, absent.addr}},
		"not of the form host:port":                {{"x"}},
	} {
		for _, verb := range []string{"CHECK", "APPLY"} {
			empty.expect(expected, "CONTROL", verb, encodeRequest(metadata.Request{Create: shards}))
			nodes[2].expect(expected, "CONTROL", verb, encodeRequest(metadata.Request{Add: shards}))
		}
	}
	migration := func(first, last int) metadata.Request {
		return metadata.Request{Migrations: []metadata.Migration{{From: member.addr, To: nodes[2].addr, Slots: []metadata.Range{{First: first, Last: last}}}}}
	}
	member.expect("is not a range of slots", "CONTROL", "APPLY", encodeRequest(migration(5, 16384)))
	member.expect("would still have slots 0-8191", "CONTROL", "APPLY", encodeRequest(metadata.Request{Remove: []string{member.addr}}))
	member.expect("neither a shard nor a node", "CONTROL", "APPLY", encodeRequest(metadata.Request{Remove: []string{empty.addr}}))
	member.expect("has a primary", "CONTROL", "APPLY", encodeRequest(metadata.Request{Rebootstrap: &metadata.RebootstrapRequest{Shard: member.addr, Nodes: addresses(empty)}}))
	member.expect("malformed", "CONTROL", "APPLY", `{"creat":[]}`)
	member.expect("OK", "CONTROL", "CHECK", encodeRequest(migration(0, 9)))
	member.expect("OK", "CONTROL", "CHECK", encodeRequest(metadata.Request{Add: [][]string{{empty.addr}}}))
	empty.expect("OK", "CONTROL", "CHECK", encodeRequest(metadata.Request{Create: [][]string{{empty.addr}}}))
	createCluster(nodes[1:3], 1)
	if member.status().Metadata.Version != version || empty.status().Metadata != nil {
		t.Error("something has changed")
	}
	member.stop()
	member.args = nil
	if member.open() == nil {
		t.Error("a node's directory has opened without cluster-enabled")
	}
}

func TestShardsWithMetadataVotersAreAddedAndRemoved(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, 4, "--requirepass", "secret")
	first, added := nodes[0], nodes[3]
	createCluster(nodes[:3], 1)
	first.expect("OK", "SET", "b", "kept")
	first.expect("lib", "FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return 7 end)")
	swap := metadata.Request{
		Add: [][]string{{added.addr}}, Remove: []string{first.addr},
		Migrations: []metadata.Migration{{From: first.addr, To: added.addr, Slots: first.status().Shards[0].Slots}},
	}
	nodes[1].apply(swap)
	nodes[1].apply(swap)
	first.waitForExit()
	waitConverged(nodes[1:]...)
	nodes[1].apply(swap)
	added.expect("kept", "GET", "b")
	added.expect("#7", "FCALL", "f", "0")
	nodes[1].expect("MOVED "+slotOfB+" "+added.addr, "GET", "b")

	// All lose power, and the metadata can change again without one of them.
	for _, n := range nodes[1:] {
		n.stop()
	}
	added.start().waitForReply("kept", "GET", "b")
	n, _ := strconv.Atoi(slotOfB)
	nodes[1].start()
	nodes[2].start()
	waitConverged(nodes[1:]...)
	nodes[2].stop()
	added.apply(metadata.Request{Migrations: []metadata.Migration{{From: added.addr, To: nodes[1].addr, Slots: []metadata.Range{{First: n, Last: n}}}}})
	nodes[1].waitForReply("kept", "GET", "b")
}

func TestShardsFailOverWhileTheMetadataHasNoMajority(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, 6)
	singles, trio := nodes[:3], nodes[3:]
	nodes[0].apply(metadata.Request{Create: [][]string{{nodes[0].addr}, {nodes[1].addr}, {nodes[2].addr}, addresses(trio...)}})
	waitConverged(nodes...)
	p, observer := primaryOf(trio), singles[2]
	p.waitForReply("OK", "SET", "a", "1")
	// Ties go to the older shards, so these are two of the three voters.
	singles[0].stop()
	singles[1].stop()
	p.stop()
	successor := primaryOf(trio)
	successor.waitForReply("#2", "INCR", "a")
	observer.waitForReply("MOVED "+slotOfA+" "+successor.addr, "GET", "a")
	observer.waitForReply("[#12288 #16383 [127.0.0.1 #"+successor.port(), "CLUSTER", "SLOTS")
	observer.waitForReply("TRYAGAIN", "CONTROL", "APPLY", "{}")

	// Not even one voter is needed.
	observer.stop()
	p.start().waitForReply("MOVED "+slotOfA+" "+successor.addr, "GET", "a")
	p.waitForReply("cluster_state:fail\r\ncluster_slots_assigned:16384\r\ncluster_slots_ok:4096", "CLUSTER", "INFO")
	p.expect("master,fail", "CLUSTER", "NODES")
	p.expect("OK", "CONFIG", "SET", "cluster-require-full-coverage", "no")
	p.expect("cluster_state:ok", "CLUSTER", "INFO")
	primaryOf(trio).waitForReply("2", "GET", "a")
}

func TestMembersAreReplacedAndRejoin(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, 4)
	createCluster(nodes[:3], 3)
	p := primaryOf(nodes[:3])
	p.waitForReply("OK", "SET", "a", "1")
	f, spare := without(nodes[:3], p), nodes[3]
	waitForVoter := func(n *node) {
		waitUntil(t, n.addr+" is one of three voters", func() bool {
			voters := p.status().Metadata.Voters
			return len(voters) == 3 && slices.ContainsFunc(voters, func(k metadata.Voter) bool { return k.Node == n.status().Node })
		})
		c := n.client()
		c.do("READONLY")
		waitUntil(t, n.addr+" has the data", func() bool { return c.do("GET", "a") == "1" })
	}
	f[0].stop()
	f[0].files = vfs.NewMem()
	waitForVoter(f[0].start())
	p.expect("OK", "GROUP", "ADD", spare.addr, f[1].addr)
	waitForVoter(spare)
	f[1].waitForExit()
	waitUntil(t, "the metadata has the members", func() bool {
		return slices.Equal(slices.Sorted(slices.Values(spare.status().Metadata.Shards[0].Nodes)), slices.Sorted(slices.Values(addresses(p, f[0], spare))))
	})

	// Two of the three voters go, one right after the other.
	for _, n := range []*node{spare, f[0]} {
		p.waitForReply("OK", "GROUP", "REMOVE", n.addr)
	}
	for _, n := range []*node{spare, f[0]} {
		n.waitForExit()
		n.stop()
	}
	p.apply(metadata.Request{})
}

func TestMigrationsCanBeCancelled(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, 2)
	createCluster(nodes, 1)
	source, target := nodes[0], nodes[1]
	source.expect("OK", "SET", "b", "kept")
	target.stop()
	source.apply(metadata.Request{Remove: []string{source.addr}, Migrations: []metadata.Migration{
		{From: source.addr, To: target.addr, Slots: []metadata.Range{{First: 0, Last: 4000}}},
		{From: source.addr, To: target.addr, Slots: []metadata.Range{{First: 4001, Last: 8191}}},
	}})
	source.apply(metadata.Request{Cancel: true})
	waitUntil(t, "the migrations end", func() bool { return source.status().Metadata.Failure != "" })
	waitConverged(source, target.start())
	source.expect("kept", "GET", "b")
	target.expect("MOVED "+slotOfB+" "+source.addr, "GET", "b")
}

func TestScatteredSlotsAreSplitIntoSeveralMigrations(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, 2)
	createCluster(nodes, 1)
	source, target := nodes[0], nodes[1]
	target.stop()
	scattered := metadata.Migration{From: source.addr, To: target.addr}
	for n := range 70 {
		scattered.Slots = append(scattered.Slots, metadata.Range{First: 2 * n, Last: 2 * n})
	}
	source.apply(metadata.Request{Migrations: []metadata.Migration{scattered}})
	waitUntil(t, "there are three migrations", func() bool { return len(source.status().Metadata.Migrations) == 3 })
	waitConverged(source, target.start())
	if got := metadata.CountSlots(target.status().ServedSlots); got != 8192+70 {
		t.Errorf("the target serves %d slots", got)
	}
}

// expectMessagesInOrder checks that every subscriber receives the messages in order.
func expectMessagesInOrder(t *testing.T, from *node, verb string, subscribers []*node) {
	t.Helper()
	const count = 300
	var listening []*client
	for _, n := range subscribers {
		c := n.client()
		c.do(strings.Replace(verb, "PUBLISH", "SUBSCRIBE", 1), "b")
		listening = append(listening, c)
	}
	publisher := from.client()
	for i := range count {
		publisher.do(verb, "b", strconv.Itoa(i))
	}
	for j, c := range listening {
		for i := range count {
			if got := c.next(); !strings.HasSuffix(got, fmt.Sprintf("message b %d]", i)) {
				t.Fatalf("%s %d at %s: got %s at %s", verb, i, from.addr, got, subscribers[j].addr)
			}
		}
		check(t, c.conn.Close())
	}
}

func TestMessagesReachTheClusterAndTheShard(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, 4)
	nodes[0].apply(metadata.Request{Create: [][]string{addresses(nodes[:3]...), {nodes[3].addr}}})
	waitConverged(nodes...)
	p := primaryOf(nodes[:3])
	expectMessagesInOrder(t, nodes[3], "PUBLISH", nodes)
	expectMessagesInOrder(t, without(nodes[:3], p)[0], "PUBLISH", nodes)
	expectMessagesInOrder(t, p, "SPUBLISH", nodes[:3])

	// A message that follows a write which is never committed goes nowhere.
	remote, writer := nodes[3].client(), p.client()
	remote.do("SUBSCRIBE", "b")
	for _, n := range without(nodes[:3], p) {
		n.stop()
	}
	if got := writer.do("EVAL", "redis.call('PUBLISH', 'b', 'early') return redis.call('SET', 'b', 1)", "1", "b"); got == "OK" {
		t.Fatal("a write was acknowledged without a majority")
	}
	p.waitForReply("#", "PUBLISH", "b", "late")
	if got := remote.next(); got != "[message b late]" {
		t.Errorf("got %s", got)
	}
}

func TestMessagesReachAGroup(t *testing.T) {
	t.Parallel()
	nodes := []*node{newNode(t), newNode(t), newNode(t)}
	for _, n := range nodes {
		n.args = []string{"--group", strings.Join(addresses(nodes...), ",")}
		n.start()
	}
	p := primaryOf(nodes)
	for _, n := range without(nodes, p) {
		n.waitForReply("master_link_status:up", "INFO", "replication")
	}
	expectMessagesInOrder(t, p, "PUBLISH", nodes)
	expectMessagesInOrder(t, p, "SPUBLISH", nodes)
}
