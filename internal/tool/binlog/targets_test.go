//go:build databases && linux

package binlog

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/network/certs/certstest"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
	"github.com/redstart-db/redstart/internal/testutil/refserver/database"
	"github.com/redstart-db/redstart/kit"
)

func buildProgram(tb testing.TB) string {
	program := filepath.Join(tb.TempDir(), "redstart")
	if out, err := exec.Command("go", "build", "-pgo=off", "-o", program, "../../../cmd/redstart").CombinedOutput(); err != nil {
		tb.Fatalf("%v\n%s", err, out)
	}
	return program
}

func serve(tb testing.TB, program string, o refserver.Options) *refserver.Server {
	tb.Helper()
	server, err := refserver.StartProgram(tb.Context(), program, o)
	must(tb, err)
	tb.Cleanup(func() { must(tb, server.Stop()) })
	return server
}

func freePort(tb testing.TB) int {
	port, err := refserver.FreePort(tb.Context())
	must(tb, err)
	return port
}

func send(tb testing.TB, addr string, args ...any) string {
	c := redis.NewClient(&redis.Options{Addr: addr})
	defer c.Close()
	reply, _ := c.Do(tb.Context(), args...).Text() // callers wait for the reply that they expect
	return reply
}

// spawn runs the binary's sync, for a test that signals or measures it.
func (r *harness) spawn(program string, rules ...string) *exec.Cmd {
	file := filepath.Join(r.TempDir(), "rules.yaml")
	must(r, os.WriteFile(file, r.buildRuleFile(rules...), 0o600))
	cmd := exec.Command(program, "sync", file)
	refserver.DieWithParent(cmd)
	cmd.Stderr = os.Stderr
	must(r, cmd.Start())
	r.Cleanup(func() { kill(cmd) })
	return cmd
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may have ended already
	_ = cmd.Wait()
}

// exercise changes rows in rounds, with a fault in the middle of each, and expects the target
// to end equal to the table, with each change in the stream once.
func exercise(r *harness, start func(rules ...string), faults ...func()) {
	r.execSQL(items, "INSERT INTO items SELECT n, 'a' FROM "+numbersTable(2))
	r.do("SET", "item:777", "stale")
	r.do("HSET", "cache:items:{777}", "value", "stale")
	start(jsonRule, streamRule, `table: items, cache: items, key: "${id}"`, `table: items, key: "plain:${id}"`)
	r.waitUntil("the first position", func() bool { return r.do("HGET", "redstart-sync:{default}", "position") != "" })
	random, names, changes := rand.New(rand.NewPCG(1, 2)), slices.Repeat([]string{"a"}, 100), []string{"gap"}
	update := func() {
		var statements []string
		for range 50 {
			id, name := random.IntN(100), fmt.Sprint("v", len(changes))
			statements = append(statements, fmt.Sprintf("UPDATE items SET name = '%s' WHERE id = %d", name, id))
			changes, names[id] = append(changes, "update"+itemJSON(id, names[id])+itemJSON(id, name)), name
		}
		r.execSQL(statements...)
	}
	for _, fault := range append(faults, func() {}) {
		update()
		fault()
		update()
		r.execAndWait()
	}
	for id, name := range names {
		r.expect(fmt.Sprint("item:", id), itemJSON(id, name))
	}
	r.expectEntries("changes", changes...)
	r.do("HSET", "cache:items:{1}", "value", "stale")
	r.do("SET", "plain:1", "stale")
	r.execAndWait("DELETE FROM items WHERE id < 50")
	for _, key := range []string{"item:777", "cache:items:{777}", "item:1", "cache:items:{1}", "plain:1"} {
		if r.do("EXISTS", key) != "0" {
			r.Errorf("%s still exists", key)
		}
	}
}

func (r *harness) inProcess(rules ...string) { r.start(rules...) }

func TestTargets(t *testing.T) {
	t.Parallel()
	ca := certstest.NewAuthority(t)
	own := ca.Sign(t, "127.0.0.1")
	db := startDatabase(t, "--ssl-ca="+ca.CertFile, "--ssl-cert="+own.CertFile, "--ssl-key="+own.KeyFile)
	redstart := buildProgram(t)
	bin, err := refserver.Install(t.Context(), refserver.Redis)
	must(t, err)
	redisServer := filepath.Join(bin, "redis-server")

	t.Run("SyncIsKilledAndPaused", func(t *testing.T) { killedAndPaused(newHarness(t, db, ""), redstart) })
	t.Run("RedisLosesItsLastWrites", func(t *testing.T) {
		o := refserver.Options{Dir: t.TempDir(), Port: freePort(t)}
		server := serve(t, redisServer, o)
		r := newHarness(t, db, "redis://"+server.Addr)
		exercise(r, r.inProcess, func() { send(t, server.Addr, "SAVE") }, func() {
			must(t, server.Stop())
			serve(t, redisServer, o)
		})
	})
	t.Run("RedisCluster", func(t *testing.T) {
		r := newHarness(t, db, "redis://"+redisCluster(t, redisServer)[0].Addr)
		exercise(r, r.inProcess)
	})
	t.Run("RedisClusterPromotesAStaleReplica", func(t *testing.T) { staleReplicaIsPromoted(t, db, redisServer) })
	t.Run("RedstartCluster", func(t *testing.T) {
		args := []string{"cluster", "create", "--replicas", "0"}
		for range 2 {
			args = append(args, serve(t, redstart, refserver.Options{Args: []string{"--appendonly", "yes", "--cluster-enabled", "yes"}}).Addr)
		}
		if out, err := exec.Command(redstart, args...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		r := newHarness(t, db, "redis://"+args[4])
		exercise(r, r.inProcess)
	})
	t.Run("RedstartGroupFailsOver", func(t *testing.T) { groupFailsOver(t, db, redstart) })
	t.Run("PasswordsAndTLS", func(t *testing.T) {
		port := kit.Int(freePort(t))
		server := serve(t, redstart, refserver.Options{Args: []string{"--requirepass", "secret", "--tls-port", port,
			"--tls-cert-file", own.CertFile, "--tls-key-file", own.KeyFile, "--tls-ca-cert-file", ca.CertFile}})
		r := newHarness(t, db, "redis://:secret@"+server.Addr)
		r.execSQL("ALTER USER sync@'127.0.0.1' REQUIRE SSL")
		defer r.execSQL("ALTER USER sync@'127.0.0.1' REQUIRE NONE")
		files := fmt.Sprintf(", tls_ca: %q, tls_cert: %q, tls_key: %q", ca.CertFile, own.CertFile, own.KeyFile)
		source, target := "url: "+strings.Replace(db.URL(), "mysql", "mysqls", 1), "url: rediss://:secret@127.0.0.1:"+port
		for _, c := range [][3]string{
			{source, target + files, "certificate"}, {source + files, target, "certificate"},
			{strings.Replace(source, "secret", "secret2", 1) + files, target + files, "Access denied"},
			{source + files, strings.Replace(target, "secret", "secret2", 1) + files, "WRONGPASS"},
		} {
			r.source, r.target = c[0], c[1]
			expectError(t, New(r.config(), nil, false).Check(t.Context()), c[2])
		}
		r.source, r.target = source+files, target+files
		exercise(r, r.inProcess)
	})
}

func killedAndPaused(r *harness, program string) {
	r.extraSettings = "lease: 1s"
	var active, paused *exec.Cmd
	var respawn func()
	replace := func() { kill(active); respawn() }
	exercise(r, func(rules ...string) {
		respawn = func() { active = r.spawn(program, rules...) }
		respawn()
	}, replace, replace, func() {
		paused = active
		must(r, paused.Process.Signal(syscall.SIGSTOP))
		respawn()
	}, func() { must(r, paused.Process.Signal(syscall.SIGCONT)) })
}

// redisCluster returns two primaries that keep a log, and a replica of the second.
func redisCluster(t *testing.T, program string) (nodes []*refserver.Server) {
	for i := range 3 {
		bus := kit.Int(freePort(t))
		node := serve(t, program, refserver.Options{Args: []string{"--cluster-enabled", "yes", "--cluster-port", bus,
			"--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0"}})
		nodes = append(nodes, node)
		if i < 2 {
			send(t, node.Addr, "CLUSTER", "ADDSLOTSRANGE", i*8192, i*8192+8191)
		}
		send(t, nodes[0].Addr, "CLUSTER", "MEET", "127.0.0.1", node.Port, bus)
	}
	id := send(t, nodes[1].Addr, "CLUSTER", "MYID")
	wait := (&harness{TB: t}).waitUntil
	wait("the replica", func() bool { return strings.HasPrefix(send(t, nodes[2].Addr, "CLUSTER", "REPLICATE", id), "OK") })
	wait("its copy", func() bool { return strings.Contains(send(t, nodes[1].Addr, "INFO"), "state=online") })
	for _, node := range nodes {
		wait("the cluster", func() bool { return strings.Contains(send(t, node.Addr, "CLUSTER", "INFO"), "cluster_state:ok") })
	}
	return nodes
}

func staleReplicaIsPromoted(t *testing.T, db *database.Server, program string) {
	nodes := redisCluster(t, program)
	r := newHarness(t, db, "redis://"+nodes[0].Addr)
	r.execSQL(items, "INSERT INTO items SELECT n, 'old' FROM "+numbersTable(1))
	if slot.Of([]byte("default")) >= 8192 {
		t.Fatal("the position must lie in the shard that loses nothing")
	}
	p := r.start(jsonRule)
	r.execAndWait()
	send(t, nodes[2].Addr, "CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
	send(t, nodes[1].Addr, "CLIENT", "KILL", "TYPE", "replica")
	r.execAndWait("UPDATE items SET name = 'new'")
	p.stop()
	dead := send(t, nodes[1].Addr, "CLUSTER", "MYID")
	must(t, nodes[1].Stop())
	send(t, nodes[2].Addr, "CLUSTER", "FAILOVER", "TAKEOVER")
	r.waitUntil("the promotion", func() bool {
		return slices.ContainsFunc(strings.Split(send(t, nodes[0].Addr, "CLUSTER", "NODES"), "\n"), func(node string) bool {
			return strings.Contains(node, nodes[2].Addr+"@") && strings.HasSuffix(node, " 8192-16383")
		})
	})
	for _, node := range []*refserver.Server{nodes[0], nodes[2]} { // or its shard has no slots until it times out
		send(t, node.Addr, "CLUSTER", "FORGET", dead)
	}
	r.waitUntil("the cluster", func() bool { return New(r.config(jsonRule), nil, false).Check(t.Context()) == nil })
	r.start(jsonRule)
	for id := range 10 {
		r.waitUntil("the row", func() bool { return r.do("GET", fmt.Sprint("item:", id)) == itemJSON(id, "new") })
	}
}

func groupFailsOver(t *testing.T, db *database.Server, program string) {
	ports, url := []int{freePort(t), freePort(t), freePort(t)}, ""
	group := fmt.Sprintf("127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d", ports[0], ports[1], ports[2])
	var members []*refserver.Server
	for i, port := range ports {
		sentinel := kit.Int(freePort(t))
		members = append(members, serve(t, program, refserver.Options{Port: port, Args: []string{"--appendonly", "yes", "--group", group, "--sentinel-port", sentinel}}))
		url += []string{"redis://", "?master_set=mymaster&addr=", "&addr="}[i] + "127.0.0.1:" + sentinel
	}
	primary := func() (i int) {
		(&harness{TB: t}).waitUntil("a primary", func() bool {
			i = slices.IndexFunc(members, func(m *refserver.Server) bool { return strings.HasPrefix(send(t, m.Addr, "SET", "k", "v"), "OK") })
			return i >= 0
		})
		return i
	}
	primary()
	r := newHarness(t, db, url)
	exercise(r, r.inProcess, func() { must(t, members[primary()].Stop()) })
}

func TestStartWithoutABinlogIsRefused(t *testing.T) {
	r := newHarness(t, startDatabase(t, "--skip-log-bin"), "")
	expectError(t, New(r.config(), nil, false).Check(t.Context()), "binlog is off: add log_bin")
}
