package durability

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
	"github.com/redstart-db/redstart/test/clustertest"
)

var (
	fixtureName    = flag.String("fixture-name", "", "write the sample to testdata/{standalone,group,cluster}/`NAME`")
	fixtureProgram = flag.String("fixture-program", "", "the redstart `BINARY` that writes it")
)

// deployment is a client of each node of a group or cluster.
type deployment []*redis.Client

// run retries a command on each node in turn until one gives the expected reply or,
// if that is empty, any reply but an error.
func (d deployment) run(t *testing.T, prefix, command, expected string) {
	t.Helper()
	clustertest.WaitUntil(t, fmt.Sprintf("%s, with P as %s, returns %q", command, prefix, expected), func() bool {
		return slices.ContainsFunc(d, func(c *redis.Client) bool {
			reply, err := c.Do(t.Context(), expandCommand(prefix, command)...).Result()
			return err == nil && (expected == "" || fmt.Sprint(reply) == expected)
		})
	})
}

func (d deployment) writeSample(t *testing.T, prefix string) {
	t.Helper()
	for _, command := range sample {
		if strings.HasPrefix(command, "MOVE") {
			command = "DEL Pfar" // A cluster has one database.
		}
		d.run(t, prefix, command, "")
	}
}

func (d deployment) checkSample(t *testing.T, prefix string) {
	t.Helper()
	for _, replies := range []map[string]string{sampleReplies, newerReplies} {
		for command, expected := range replies {
			d.run(t, prefix, command, expected)
		}
	}
}

// A node's directory is named after the port that the others know it by.
func writeFixtures(t *testing.T) {
	start := func(kind string, count int, args func(addrs []string) []string) (d deployment, addrs []string) {
		ports := make([]int, count)
		for i := range ports {
			var err error
			ports[i], err = refserver.FreePort(t.Context())
			must(t, err)
			addrs = append(addrs, "127.0.0.1:"+strconv.Itoa(ports[i]))
		}
		for _, port := range ports {
			dir, err := filepath.Abs(filepath.Join("testdata", kind, *fixtureName))
			must(t, err)
			if count > 1 {
				dir = filepath.Join(dir, strconv.Itoa(port))
			}
			must(t, os.MkdirAll(dir, 0o755))
			s, err := refserver.StartProgram(t.Context(), *fixtureProgram, refserver.Options{
				Dir: dir, Port: port, Args: append(args(addrs), "--appendonly", "yes"),
			})
			must(t, err)
			c := connect(t, s.Addr)
			t.Cleanup(func() {
				_ = c.ShutdownNoSave(context.Background()).Err() // The connection closes without a reply.
				clustertest.WaitUntil(t, "the server releases "+dir, func() bool {
					lock, err := vfs.OS().Lock(dir)
					return err == nil && lock.Close() == nil
				})
				must(t, s.Stop())
			})
			d = append(d, c)
		}
		return d, addrs
	}
	fill := func(d deployment) {
		d.writeSample(t, "saved_")
		for i := range d {
			d[i:i+1].run(t, "saved_", "FUNCTION LIST", fmt.Sprint(d[0].Do(t.Context(), "FUNCTION", "LIST").Val()))
			d[i:i+1].run(t, "", "SAVE", "OK")
		}
		d.writeSample(t, "journaled_")
	}
	runTool := func(args ...string) {
		if out, err := exec.CommandContext(t.Context(), *fixtureProgram, args...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
	}

	standalone, _ := start("standalone", 1, func([]string) []string { return nil })
	standalone.run(t, "", "DBSIZE", "0")
	writeSample(t, standalone[0], "saved_", true)
	do(t, standalone[0], "", "SAVE")
	writeSample(t, standalone[0], "journaled_", true)

	group, _ := start("group", 3, func(addrs []string) []string { return []string{"--group", strings.Join(addrs, ",")} })
	fill(group)

	cluster, addrs := start("cluster", 4, func([]string) []string { return []string{"--cluster-enabled", "yes"} })
	runTool(append([]string{"cluster", "create", "--replicas", "2"}, addrs[:3]...)...)
	fill(cluster[:3])
	runTool("cluster", "add-shard", "--replicas", "0", addrs[0], addrs[3]) // The journals then hold a slot migration.
}

// startNodes serves each subdirectory of root on a new port.
func startNodes(t *testing.T, root, kind string, wallClock clock.Clock) (d deployment, stop func()) {
	directories, err := os.ReadDir(root)
	must(t, err)
	listeners := map[string]net.Listener{} // by stored address
	for _, directory := range directories {
		listeners["127.0.0.1:"+directory.Name()], err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		must(t, err)
	}
	mode := []string{"--cluster-enabled", "yes"}
	if kind == "group" {
		mode = []string{"--group", strings.Join(slices.Sorted(maps.Keys(listeners)), ",")}
	}
	var servers []*server.Server
	stop = func() {
		for _, s := range servers {
			must(t, s.Close())
		}
		servers = nil
	}
	t.Cleanup(stop)
	for _, directory := range directories {
		port := directory.Name()
		c, err := config.Load(append([]string{"--port", port, "--dir", filepath.Join(root, port), "--save", ""}, mode...))
		must(t, err)
		s, err := server.Open(server.Options{Config: c, FS: vfs.OS(), Clock: wallClock, ResolveMember: func(addr string) string {
			return listeners[addr].Addr().String()
		}})
		must(t, err)
		l := listeners["127.0.0.1:"+port]
		s.Serve(l)
		servers, d = append(servers, s), append(d, connect(t, l.Addr().String()))
	}
	return d, stop
}

func TestGroupsAndClustersOfEveryReleaseOpenAndContinue(t *testing.T) {
	if *fixtureName != "" {
		t.Run("write", writeFixtures)
	}
	for _, kind := range []string{"group", "cluster"} {
		forEachFixture(t, kind, func(t *testing.T, root string) {
			d, stop := startNodes(t, root, kind, nil)
			d.checkSample(t, "saved_")
			d.checkSample(t, "journaled_")
			d.writeSample(t, "continued_")
			stop()

			d, _ = startNodes(t, root, kind, nil)
			for _, prefix := range []string{"saved_", "journaled_", "continued_"} {
				d.checkSample(t, prefix)
				for i := 0; kind == "group" && i < len(d); i++ {
					d[i:i+1].run(t, prefix, "XRANGE Pstream - +", sampleReplies["XRANGE Pstream - +"])
				}
			}
		})
	}
}
