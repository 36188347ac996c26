package server_test

import (
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/server"
	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func startPair(t *testing.T, replicaArgs ...string) (primary, replica node) {
	primary, replica = startNode(t), startNode(t, replicaArgs...)
	replica.follow(t, primary)
	return primary, replica
}

// write runs a command, and waits until a replica has applied it.
func (n node) write(t *testing.T, args ...string) {
	t.Helper()
	if v := n.Do(args...); v.Kind == '-' {
		t.Fatalf("%q gave %s", args, v.Text)
	}
	n.require(t, "1", "WAIT", "1", "0")
}

// expectMessage reads what the server sends next, which must equal expected.
func expectMessage(c *Client, expected string) {
	c.T.Helper()
	v, err := c.Replies.Read()
	Check(c.T, err)
	if Format(v) != expected {
		c.T.Errorf("got %s, expected %s", Format(v), expected)
	}
}

func TestAReplicaWithoutItsLinkServesStaleDataOnlyIfAllowed(t *testing.T) {
	a, b := startPair(t, "--replica-serve-stale-data", "no")
	a.write(t, "SET", "k", "v")
	b.Expect("v", "GET", "k")
	// Refusing the replica keeps the link down.
	a.Expect("OK", "CONFIG", "SET", "requirepass", "secret")
	a.Expect("1", "CLIENT", "KILL", "TYPE", "replica")
	b.waitForInfo(t, "master_link_status:down")
	b.Expect("MASTERDOWN", "GET", "k")
	b.Expect("MASTERDOWN", "EVAL", "return redis.call('get','k')", "0")
	b.Expect("slave", "ROLE")
	b.Expect("OK", "CONFIG", "SET", "replica-serve-stale-data", "yes")
	b.Expect("v", "GET", "k")
	b.Expect("OK", "CONFIG", "SET", "replica-serve-stale-data", "no")
	b.Expect("MASTERDOWN", "GET", "k")
	b.Expect("OK", "CONFIG", "SET", "masterauth", "secret")
	b.waitForInfo(t, "master_link_status:up")
	b.Expect("v", "GET", "k")
}

func TestMessagesReachSubscribersOnAReplica(t *testing.T) {
	a, b := startPair(t)
	b.Do("SUBSCRIBE", "news")
	b.Do("SSUBSCRIBE", "shard")
	a.Do("PUBLISH", "news", "plain")
	a.Do("SPUBLISH", "shard", "sharded")
	a.Do("EVAL", "redis.call('publish','news','scripted')", "0")
	expectMessage(b.Client, "[message news plain]")
	expectMessage(b.Client, "[smessage shard sharded]")
	expectMessage(b.Client, "[message news scripted]")
}

func TestThePrimarysWritesBreakAWatchOnAReplica(t *testing.T) {
	a, b := startPair(t)
	for written, expected := range map[string]string{"other": "[PONG]", "k": "null"} {
		b.Do("WATCH", "k")
		a.write(t, "SET", written, "v")
		b.Do("MULTI")
		b.Do("PING")
		b.Expect(expected, "EXEC")
	}
}

func TestThePrimarysWritesInvalidateWhatAReplicaTracks(t *testing.T) {
	a, b := startPair(t)
	listener := b.server.Connect()
	id := Format(listener.Do("CLIENT", "ID"))
	listener.Do("SUBSCRIBE", "__redis__:invalidate")
	b.Expect("OK", "CLIENT", "TRACKING", "ON", "REDIRECT", id)
	b.Do("GET", "k")
	a.Do("SET", "k", "v")
	expectMessage(listener, "[message __redis__:invalidate [k]]")

	b.Do("GET", "k")
	b.follow(t, startNode(t))
	expectMessage(listener, "[message __redis__:invalidate null]")
}

func TestThePrimarysWritesWakeAReaderOnAReplica(t *testing.T) {
	a, b := startPair(t)
	reader := b.server.Connect()
	_, err := reader.Conn.Write([]byte("XREAD BLOCK 0 STREAMS s $\r\n"))
	Check(t, err)
	b.waitForInfo(t, "\nblocked_clients:1")
	a.Do("XADD", "s", "1-1", "f", "v")
	expectMessage(reader, "[[s [[1-1 [f v]]]]]")
}

func TestAReplicaThatDoesNotReadIsDroppedAtItsLimit(t *testing.T) {
	for name, limit := range map[string]string{"hard": "replica 1mb 0 0", "soft": "replica 0 1mb 1"} {
		t.Run(name, func(t *testing.T) {
			a := startNode(t, "--appendonly", "no", "--repl-backlog-size", "16kb", "--repl-timeout", "100000")
			a.Expect("OK", "CONFIG", "SET", "client-output-buffer-limit", limit)
			_, err := Dial(t, "tcp", "127.0.0.1:"+a.port).Conn.Write([]byte("PSYNC ? -1\r\n"))
			Check(t, err)
			a.waitForInfo(t, "connected_slaves:1")
			// The sockets take an unknown amount first.
			value, sent := strings.Repeat("v", 256<<10), 0
			for ; !strings.Contains(Format(a.Do("INFO", "replication")), "connected_slaves:0"); sent += len(value) {
				if sent > 256<<20 {
					t.Fatal("the replica was never dropped")
				}
				a.Expect("OK", "SET", "k", value)
				a.server.Advance(time.Second)
			}
			if sent < 1<<20 {
				t.Errorf("the replica was dropped after %d bytes", sent)
			}
		})
	}
}

func TestADisconnectedReplicaRetainsNoneOfTheStream(t *testing.T) {
	const streamSize = 64 << 20
	getLiveHeapBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	c, err := config.Load([]string{"--appendonly", "no", "--save", "", "--repl-backlog-size", "16kb"})
	Check(t, err)
	// The last batch of an idle I/O loop still refers to the replica's connection.
	f := NewFixture(t, vfs.NewMem(), time.Now())
	f.Server, err = server.Open(server.Options{Config: c, FS: f.Files, Clock: f.Clock, Logger: slog.New(slog.DiscardHandler), Loops: 1})
	Check(t, err)
	t.Cleanup(func() { _ = f.Close() })
	a, b := serveNode(t, f), startNode(t)
	b.follow(t, a)
	a.waitForInfo(t, "state=online")
	b.Expect("OK", "REPLICAOF", "NO", "ONE")
	a.waitForInfo(t, "connected_slaves:0")
	value, before := strings.Repeat("v", 256<<10), getLiveHeapBytes()
	for range streamSize / len(value) {
		a.Expect("OK", "SET", "k", value)
	}
	if growth := getLiveHeapBytes() - before; growth > streamSize/2 {
		t.Errorf("the heap grew by %d bytes, with a backlog of 16 kB and no replica", growth)
	}
}

func TestAReplicaAppliesItsOwnSettingsAndRecoversTheResult(t *testing.T) {
	a, b := startPair(t, "--hll-sparse-max-bytes", "30", "--stream-idmp-maxsize", "7")
	add := []string{"PFADD", "sketch"}
	for i := range 50 {
		add = append(add, strconv.Itoa(i))
	}
	a.Do(add...)
	a.Do("PFMERGE", "union", "sketch")
	a.Do("XADD", "s", "IDMP", "producer", "message", "*", "f", "v")
	a.Expect("[1 1]", "WAITAOF", "1", "1", "0")
	restarted, err := TryStart(t, b.server.Files.PowerCut(1))
	Check(t, err)
	for _, c := range []*Client{b.Client, restarted.Connect()} {
		for _, key := range []string{"sketch", "union"} {
			c.Expect("12304", "STRLEN", key)
			c.Expect(Format(b.Do("GET", key)), "GET", key)
		}
		c.Expect("idmp-maxsize 7 pids-tracked 1 ", "XINFO", "STREAM", "s")
	}
}

func TestAnImportedAppendOnlyFileAppliesTheSettings(t *testing.T) {
	c, err := config.Load(nil)
	Check(t, err)
	files := vfs.NewMem()
	Check(t, vfs.MkdirAll(files, c.Dir))
	commands := resp.AppendCommand(resp.AppendCommand(nil, "PFADD", "sketch", "a"), "XADD", "s", "1-1", "f", "v")
	Check(t, vfs.WriteFile(files, c.Path("appendonly.aof"), commands))
	// The second start has the usual settings.
	for _, args := range [][]string{{"--hll-sparse-max-bytes", "0", "--stream-idmp-maxsize", "7"}, nil} {
		f, err := TryStart(t, files, args...)
		Check(t, err)
		f.Connect().Expect("12304", "STRLEN", "sketch")
		f.Connect().Expect("idmp-maxsize 7 ", "XINFO", "STREAM", "s")
		files = files.PowerCut(1)
	}
}
