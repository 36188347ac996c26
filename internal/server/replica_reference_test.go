//go:build differential

package server_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

func startReference(t *testing.T, kind refserver.Kind, o refserver.Options) node {
	s, err := refserver.Start(t.Context(), kind, o)
	Check(t, err)
	t.Cleanup(func() { Check(t, s.Stop()) })
	return node{Client: Dial(t, "tcp", s.Addr), port: strconv.Itoa(s.Port)}
}

// writeEachType and expectEachType use keys that begin with a prefix.
func (n node) writeEachType(p string) {
	n.Expect("OK", "SET", p+"string", "v", "PXAT", "9000000000000")
	n.Expect("2", "RPUSH", p+"list", "a", "b")
	n.Expect("1", "SADD", p+"set", "m")
	n.Expect("1", "HSET", p+"hash", "f", "v")
	n.Expect("1", "ZADD", p+"zset", "1.5", "m")
	n.Expect("1-1", "XADD", p+"stream", "1-1", "f", "v")
	n.Expect("OK", "XGROUP", "CREATE", p+"stream", "g", "0")
	n.Expect("1-1", "XREADGROUP", "GROUP", "g", "ann", "STREAMS", p+"stream", ">")
}

func (n node) expectEachType(p string) {
	n.Expect("9000000000000", "PEXPIRETIME", p+"string")
	n.Expect("[a b]", "LRANGE", p+"list", "0", "-1")
	n.Expect("[m]", "SMEMBERS", p+"set")
	n.Expect("[f v]", "HGETALL", p+"hash")
	n.Expect("[m 1.5]", "ZRANGE", p+"zset", "0", "-1", "WITHSCORES")
	n.Expect("[[1-1 [f v]]]", "XRANGE", p+"stream", "-", "+")
	n.Expect("[1 1-1 1-1 [[ann 1]]]", "XPENDING", p+"stream", "g")
}

func TestRealServersAndRedstartFollowEachOther(t *testing.T) {
	for _, kind := range []refserver.Kind{refserver.Redis, refserver.Valkey} {
		for _, role := range []string{"primary", "replica"} {
			t.Run(kind.Name+" as "+role, func(t *testing.T) {
				t.Parallel()
				a, b := startReference(t, kind, refserver.Options{Args: []string{"--repl-diskless-sync-delay", "0"}}), startNode(t)
				if role == "replica" {
					a, b = b, a
				}
				a.writeEachType("snapshot:")
				b.follow(t, a)
				a.writeEachType("stream:")
				a.Expect("1", "WAIT", "1", "0")
				a.Expect("1", "CLIENT", "KILL", "TYPE", "replica")
				a.writeEachType("backlog:")
				a.Expect("1", "WAIT", "1", "0")
				a.Expect("sync_full:1\r\nsync_partial_ok:1", "INFO", "stats")
				b.Expect("OK", "REPLICAOF", "NO", "ONE")
				for _, prefix := range []string{"snapshot:", "stream:", "backlog:"} {
					b.expectEachType(prefix)
				}
			})
		}
	}
}

func TestRedisLoadsWhatItsClientFetches(t *testing.T) {
	t.Parallel()
	a, dir := startNode(t), t.TempDir()
	a.writeEachType("")
	programs, err := refserver.Install(t.Context(), refserver.Redis)
	Check(t, err)
	fetch := exec.CommandContext(t.Context(), filepath.Join(programs, "redis-cli"),
		"-h", "127.0.0.1", "-p", a.port, "--rdb", filepath.Join(dir, "dump.rdb"))
	if out, err := fetch.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	loaded := startReference(t, refserver.Redis, refserver.Options{Dir: dir})
	loaded.waitForInfo(t, "\nloading:0")
	loaded.expectEachType("")
}

func TestRedisSentinelFailsOverAPair(t *testing.T) {
	t.Parallel()
	a, b := startNode(t), startNode(t)
	b.Expect("OK", "CONFIG", "SET", "replica-announce-port", b.port)
	b.follow(t, a)
	a.writeEachType("")
	a.Expect("1", "WAIT", "1", "0")
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	Check(t, os.WriteFile(file, fmt.Appendf(nil, `sentinel monitor main 127.0.0.1 %s 1
sentinel down-after-milliseconds main 2000
sentinel failover-timeout main 5000
`, a.port), 0o600))
	// The file must be the first argument, ahead of those that refserver adds.
	sentinel := startReference(t, refserver.Redis, refserver.Options{Prefix: []string{"sh", "-c", `p=$1; shift; exec "$p" "$0" --sentinel "$@"`, file}})
	sentinel.waitForInfo(t, "slaves=1")
	Check(t, a.server.Close())
	sentinel.waitForInfo(t, "status=ok,address=127.0.0.1:"+b.port)
	b.Client = b.server.Connect() // A sentinel disconnects the clients of the server that it promotes.
	b.expectEachType("")
	b.Expect("OK", "SET", "promoted", "yes")
}

func TestRealServersAndRedstartFollowEachOtherWithRenamedCommands(t *testing.T) {
	renames := renameArgs("flushdb", "wipe", "set", "put", "exec", "commit")
	for _, kind := range []refserver.Kind{refserver.Redis, refserver.Valkey, refserver.Redis6} {
		for _, role := range []string{"primary", "replica"} {
			if kind == refserver.Redis6 && role == "replica" {
				continue // It cannot read the snapshot's RDB version.
			}
			t.Run(kind.Name+" "+kind.Version+" as "+role, func(t *testing.T) {
				t.Parallel()
				primary := startReference(t, kind, refserver.Options{Args: append([]string{"--repl-diskless-sync-delay", "0"}, renames...)})
				replica := startNode(t, renames...)
				if role == "replica" {
					primary, replica = replica, primary
				}
				replica.follow(t, primary)
				for line := range strings.SplitSeq("put a 1;wipe;MULTI;put b 2;SETEX c 2000000000 3;commit", ";") {
					primary.Do(strings.Fields(line)...)
				}
				primary.Expect("1", "WAIT", "1", "0")
				replica.Expect("[null 2 3]", "MGET", "a", "b", "c")
				primary.Expect("sync_full:1\r\n", "INFO", "stats")
			})
		}
	}
}

func TestAReplicaWithoutThePrimarysRenamesResynchronizes(t *testing.T) {
	t.Parallel()
	primary := startReference(t, refserver.Redis, refserver.Options{Args: append(renameArgs("flushdb", "wipe"), "--repl-diskless-sync-delay", "0")})
	replica := startNode(t)
	replica.follow(t, primary)
	primary.write(t, "SET", "a", "1")
	primary.write(t, "wipe")
	replica.Expect("null", "GET", "a")
	primary.Expect("sync_full:2\r\n", "INFO", "stats")
}

func TestTheStreamAndAppendOnlyFileOfRedis6GiveItsData(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	primary := startReference(t, refserver.Redis6, refserver.Options{Dir: dir, Args: append(renameArgs("flushdb", "wipe"),
		"--lua-replicate-commands", "no", "--appendonly", "yes", "--appendfsync", "always")})
	sha, replica := Format(primary.Do("SCRIPT", "LOAD", legacyScript)), startNode(t, renameArgs("flushdb", "wipe")...)
	replica.follow(t, primary)
	primary.Do("SET", "gone", "1")
	primary.Do("wipe")
	primary.Do("SET", "lock", "x", "PX", "600000")
	for range 3 {
		primary.write(t, "EVALSHA", sha, "0")
	}
	if log := replica.server.Log(); strings.Contains(log, "level=ERROR") {
		t.Fatal(log)
	}
	file, err := os.ReadFile(filepath.Join(dir, "appendonly.aof"))
	Check(t, err)
	imported, err := TryStart(t, createAOF(t, file), renameArgs("flushdb", "wipe")...)
	Check(t, err)
	restarted := restartLater(t, replica.server)
	restarted.Expect("0", "EXISTS", "lock")
	for _, c := range []*Client{restarted, imported.Connect()} {
		c.Expect(Format(primary.Do("LRANGE", "out", "0", "-1")), "LRANGE", "out", "0", "-1")
		c.Expect("0", "EXISTS", "gone")
	}
}
