//go:build soak && linux

package soak

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/testutil/harness"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
	"github.com/redstart-db/redstart/internal/tool/clusterctl"
)

// The sizes are small, so that eviction, compaction and dropped readers come soon and often.
var settings = []string{
	"--appendonly", "yes", "--auto-aof-rewrite-min-size", "8mb", "--save", "60 1", "--io-threads", "1",
	"--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru", "--maxmemory-spare", "ledger:*",
	"--client-output-buffer-limit", "pubsub 256kb 0 0", "--notify-keyspace-events", "KEA",
	"--enable-debug-command", "local", "--group-election-timeout", "2000",
}

// A deployment is a set of servers, a client of them, and the faults to inject in turn.
type deployment struct {
	*harness.Harness
	nextPort    int
	all         []*node
	longLived   []*node   // never restarted, so that a leak can show
	replicaSets [][]*node // the nodes of each must end with identical data
	client      redis.UniversalClient
	faults      []func()
}

// A node has three consecutive ports: for clients, HTTP and Sentinel.
type node struct {
	*deployment
	port           int
	addr, dir, log string
	settings       []string
	process        *refserver.Server
}

func address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func (d *deployment) add(count int, settings ...string) (added []*node) {
	for range count {
		n := &node{deployment: d, port: d.nextPort, addr: address(d.nextPort), dir: d.TempDir(), log: filepath.Join(d.TempDir(), "log"), settings: settings}
		d.nextPort, d.all, added = d.nextPort+3, append(d.all, n), append(added, n)
		d.Cleanup(func() {
			n.kill()
			if d.Failed() {
				text := n.readLog()
				d.Logf("log of %s:\n%s", n.addr, text[max(0, len(text)-2000):])
			}
		})
	}
	return added
}

func addresses(nodes []*node) (addrs []string) {
	for _, n := range nodes {
		addrs = append(addrs, n.addr)
	}
	return addrs
}

func (n *node) start() {
	var err error
	n.process, err = refserver.StartProgram(n.Context(), harness.Program, refserver.Options{
		// A panic or a report of the race detector goes to the log too.
		Prefix: []string{"sh", "-c", `exec "$@" >>"$0" 2>&1`, n.log},
		Port:   n.port, Dir: n.dir, Args: slices.Concat(settings, []string{"--http-port", strconv.Itoa(n.port + 1)}, n.settings),
	})
	harness.Must(n, err)
}

func start(nodes []*node) {
	for _, n := range nodes {
		n.start()
	}
}

func (n *node) kill() {
	if n.process != nil {
		harness.Must(n, n.process.Stop())
		n.process = nil
	}
}

func (n *node) awaitExit() {
	n.WaitUntil(n.addr+" to stop", func() error { return harness.ErrorUnless(syscall.Kill(n.process.PID, 0) != nil, "still running") })
	n.kill()
}

func (n *node) wipe() {
	harness.Must(n, os.RemoveAll(n.dir))
	harness.Must(n, os.Mkdir(n.dir, 0o700))
}

// The ways to restart a node. Each ends when it serves again.

func (n *node) crash() { n.kill(); n.resume() }

func (n *node) loseDisk() { n.kill(); n.wipe(); n.resume() }

func (n *node) restart() {
	harness.Must(n, syscall.Kill(n.process.PID, syscall.SIGTERM))
	n.awaitExit()
	n.resume()
}

func (n *node) resume() {
	time.Sleep(*faultInterval / 4) // to miss some writes
	n.start()
	n.awaitService()
}

func (n *node) awaitService() {
	n.WaitUntil(n.addr+" to serve", func() error {
		time.Sleep(200 * time.Millisecond)
		info := n.Do(n.addr, "INFO", "replication")
		_, err := strconv.Atoi(n.Do(n.addr, "DBSIZE"))
		return harness.ErrorUnless(err == nil && !strings.Contains(info, "link_status:down") && !strings.Contains(info, "group_has_primary:0"), "%s", info)
	})
}

func (n *node) snapshot() { n.Do(n.addr, "BGSAVE") }

// retryOperation repeats a tool's action, which an election may interrupt.
func (d *deployment) retryOperation(description string, action func(context.Context, *clusterctl.Operator) error) {
	ctx, cancel := context.WithTimeout(d.Context(), 2*harness.Timeout)
	defer cancel()
	d.WaitUntil(description, func() error {
		err := action(ctx, new(clusterctl.Operator))
		if err != nil {
			d.Logf("%s: %v", description, err)
			time.Sleep(time.Second)
		}
		return err
	})
}

func (n *node) transferLeadership() {
	n.retryOperation("a leadership transfer", func(ctx context.Context, o *clusterctl.Operator) error {
		_, err := o.TransferLeadership(ctx, n.addr)
		return err
	})
}

func (n *node) readLog() string {
	text, _ := os.ReadFile(n.log)
	return string(text)
}

func (n *node) checkLog() {
	log := n.readLog()
	for _, bad := range []string{"level=ERROR", "DATA RACE", "panic:", "fatal error"} {
		if i := strings.Index(log, bad); i >= 0 {
			n.Errorf("%s logged: %.4000s", n.addr, log[i:])
		}
	}
}

func openStandalone(d *deployment) {
	primary := d.add(1)[0]
	replicas := d.add(2, "--replicaof", "127.0.0.1 "+strconv.Itoa(primary.port))
	start(d.all)
	primary.awaitService()
	d.longLived, d.replicaSets = d.all[:2], [][]*node{d.all}
	d.client = redis.NewClient(&redis.Options{Addr: primary.addr})
	killReplicaConnections := func() { d.Do(primary.addr, "CLIENT", "KILL", "TYPE", "replica") }
	d.faults = []func(){primary.snapshot, replicas[1].crash, killReplicaConnections, replicas[1].restart, replicas[0].snapshot, replicas[1].loseDisk}
}

// memberFaults never restarts the first of the three members.
func memberFaults(members []*node) []func() {
	return []func(){
		members[0].snapshot, members[1].crash, members[0].transferLeadership, members[2].restart,
		members[0].transferLeadership, members[2].crash, members[1].loseDisk,
	}
}

func openGroup(d *deployment) {
	members := d.add(3)
	var sentinels []string
	for _, n := range members {
		n.settings = []string{"--group", strings.Join(addresses(members), ","), "--sentinel-port", strconv.Itoa(n.port + 2)}
		sentinels = append(sentinels, address(n.port+2))
	}
	start(members)
	members[0].awaitService()
	d.longLived, d.replicaSets, d.faults = members[:1], [][]*node{members}, memberFaults(members)
	d.client = redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "mymaster", SentinelAddrs: sentinels})
}

// openCluster creates two permanent shards, and a third that is repeatedly added and removed.
func openCluster(d *deployment) {
	nodes := d.add(9, "--cluster-enabled", "yes")
	// Create assigns the nodes round-robin.
	first, second, third := []*node{nodes[0], nodes[2], nodes[4]}, []*node{nodes[1], nodes[3], nodes[5]}, nodes[6:]
	start(nodes[:6])
	d.retryOperation("a cluster", func(ctx context.Context, o *clusterctl.Operator) error { return o.Create(ctx, addresses(nodes[:6]), 2) })
	d.longLived, d.replicaSets = []*node{first[0], second[0]}, [][]*node{first, second}
	d.client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: addresses(d.longLived)})
	grow := func() {
		start(third)
		d.retryOperation("a third shard", func(ctx context.Context, o *clusterctl.Operator) error {
			return o.AddShard(ctx, first[0].addr, addresses(third))
		})
	}
	shrink := func() {
		d.retryOperation("its removal", func(ctx context.Context, o *clusterctl.Operator) error {
			return o.RemoveShard(ctx, first[0].addr, third[0].addr)
		})
		for _, n := range third {
			n.awaitExit()
			n.wipe()
		}
	}
	one, other := memberFaults(first), memberFaults(second)
	d.faults = slices.Concat([]func(){grow}, one[:3], []func(){shrink}, other[:4], []func(){grow}, one[3:], []func(){shrink}, other[4:])
}
