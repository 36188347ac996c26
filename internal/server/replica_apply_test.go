package server_test

import (
	"bytes"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// encodeCommands encodes command lines, which are split as redis-cli splits them.
func encodeCommands(t *testing.T, lines ...string) (encoded []byte) {
	t.Helper()
	for _, line := range lines {
		args, ok := resp.SplitArgs([]byte(line))
		if !ok {
			t.Fatalf("unbalanced quotes in %s", line)
		}
		encoded = resp.AppendCommand(encoded, args...)
	}
	return encoded
}

// fakePrimary is a scripted primary with one replica.
type fakePrimary struct {
	*Client  // the current link
	listener net.Listener
	replica  node
	offset   int
}

// startFakePrimary makes replica follow a fake primary that has no keys. aux holds the
// names and values of the snapshot's auxiliary fields.
func startFakePrimary(t *testing.T, replica node, aux ...string) *fakePrimary {
	port, listener := Listen(t)
	p := &fakePrimary{listener: listener, replica: replica}
	replica.require(t, "OK", "REPLICAOF", "127.0.0.1", port)
	p.acceptReplica(t)
	p.sendSnapshot(aux...)
	replica.waitForInfo(t, "master_link_status:up")
	return p
}

// acceptReplica completes the handshake, and returns the replica's PSYNC command.
func (p *fakePrimary) acceptReplica(t *testing.T) string {
	conn, err := p.listener.Accept()
	Check(t, err)
	p.Client = NewClient(t, conn)
	for {
		request, err := p.Replies.Read()
		Check(t, err)
		if string(request.Elems[0].Text) == "PSYNC" {
			return Format(request)
		}
		p.writeBytes([]byte("+OK\r\n"))
	}
}

func (p *fakePrimary) writeBytes(data []byte) {
	_, err := p.Conn.Write(data)
	Check(p.T, err)
}

// sendSnapshot sends an RDB file without keys or checksum. Each of aux is under 64 bytes.
func (p *fakePrimary) sendSnapshot(aux ...string) {
	file := []byte("REDIS0009")
	for i, text := range aux {
		if i%2 == 0 {
			file = append(file, 0xFA)
		}
		file = append(append(file, byte(len(text))), text...)
	}
	file = append(append(file, 0xFF), make([]byte, 8)...)
	p.offset = 0
	p.writeBytes(fmt.Appendf(nil, "+FULLRESYNC %s 0\r\n$%d\r\n%s", strings.Repeat("a", 40), len(file), file))
}

func (p *fakePrimary) sendStream(stream []byte) {
	stream = append(stream, encodeCommands(p.T, "REPLCONF GETACK *")...)
	p.offset += len(stream)
	p.writeBytes(stream)
}

// readAcks returns the highest acknowledged offset, once that covers the stream or the link has closed.
func (p *fakePrimary) readAcks() (offset int) {
	for offset < p.offset {
		ack, err := p.Replies.Read()
		if err != nil {
			break
		}
		if len(ack.Elems) > 2 {
			offset, _ = strconv.Atoi(string(ack.Elems[2].Text))
		}
	}
	return offset
}

// replicate sends commands, and waits until the replica has acknowledged them.
func (p *fakePrimary) replicate(lines ...string) {
	p.T.Helper()
	p.sendStream(encodeCommands(p.T, lines...))
	if offset := p.readAcks(); offset != p.offset {
		p.T.Fatalf("the replica acknowledged offset %d of %d:\n%s", offset, p.offset, p.replica.server.Log())
	}
}

// restartLater stops a server, and starts another on its files with a clock that is an hour ahead.
func restartLater(t *testing.T, f *Fixture, args ...string) *Client {
	Check(t, f.Close())
	restarted, err := TryStartAt(t, f.Files, f.Clock.Now().Add(time.Hour), args...)
	Check(t, err)
	return restarted.Connect()
}

// createAOF returns a file system that holds an append-only file.
func createAOF(t *testing.T, content []byte) *vfs.Mem {
	c, err := config.Load(nil)
	Check(t, err)
	files := vfs.NewMem()
	Check(t, vfs.MkdirAll(files, c.Dir))
	Check(t, vfs.WriteFile(files, c.Path("appendonly.aof"), content))
	return files
}

func startWithAOF(t *testing.T, lines []string, args ...string) (*Fixture, error) {
	return TryStart(t, createAOF(t, encodeCommands(t, lines...)), args...)
}

func TestNonDeterministicCommandsAreRecoveredAsTheirEffects(t *testing.T) {
	const script = "redis.call('set',ARGV[1],redis.call('time')[1],'ex',9000)"
	source := Start(t).Connect()
	source.Do("SET", "k", "v")
	sha := Format(source.Do("SCRIPT", "LOAD", script))
	var payload strings.Builder
	for _, b := range source.Do("DUMP", "k").Text {
		fmt.Fprintf(&payload, `\x%02x`, b)
	}
	commands := []string{
		"SET lock x PX 3000", "SET set v EX 9000", "SETEX setex 9000 v", "PSETEX psetex 9000000 v", "MSETEX 1 msetex v EX 9000",
		"MSET expire v pexpire v getex v", "EXPIRE expire 9000", "PEXPIRE pexpire 9000000", "GETEX getex EX 9000",
		`RESTORE restore 9000000 "` + payload.String() + `"`, `EVAL "` + script + `" 0 eval`, "EVALSHA " + sha + " 0 evalsha",
		"HSET hash a 1 b 2", "HEXPIRE hash 9000 FIELDS 1 a", "HGETEX hash EX 9000 FIELDS 1 b", "HSETEX hash EX 9000 FIELDS 1 c 3",
		"SADD members a b c d e f g h i j k l m n o p", "SPOP members 8", "XADD stream * f v",
		"XGROUP CREATE stream g 0", "XREADGROUP GROUP g c STREAMS stream >",
	}
	for name, apply := range map[string]func(*testing.T) *Fixture{
		"primary": func(t *testing.T) *Fixture {
			replica := startNode(t)
			startFakePrimary(t, replica).replicate(commands...)
			return replica.server
		},
		"append-only file": func(t *testing.T) *Fixture {
			f, err := startWithAOF(t, commands)
			Check(t, err)
			return f
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := apply(t)
			members := Format(f.Connect().Do("SORT_RO", "members", "ALPHA"))
			c := restartLater(t, f)
			c.Expect("0", "EXISTS", "lock")
			for key := range strings.FieldsSeq("set setex psetex msetex expire pexpire getex restore eval evalsha") {
				c.Expect("1700009000", "EXPIRETIME", key)
			}
			c.Expect("[1700000000 1700000000]", "MGET", "eval", "evalsha")
			c.Expect("[1700009000 1700009000 1700009000]", "HEXPIRETIME", "hash", "FIELDS", "3", "a", "b", "c")
			c.Expect(members, "SORT_RO", "members", "ALPHA")
			c.Expect("[[1700000000000-0 c 3600000 1]]", "XPENDING", "stream", "g", "-", "+", "1")
		})
	}
}

// legacyScript depends on each way in which Redis 6.2 makes a propagated script deterministic.
const legacyScript = "redis.call('sadd','s','b','c','a') " +
	"redis.call('rpush','out',math.random(1000),0.1,unpack(redis.call('smembers','s')))"

func TestAPropagatedScriptRunsAsOnRedis6(t *testing.T) {
	replica := startNode(t, "--maxmemory", "1", "--replica-serve-stale-data", "no")
	startFakePrimary(t, replica).replicate(`EVAL "`+legacyScript+`" 0`, `EVAL "`+legacyScript+`" 0`)
	replica.Expect("[171 0.10000000000000001 a b c 171 0.10000000000000001 a b c]", "LRANGE", "out", "0", "-1")
}

func TestAReplicaKeepsEveryScriptThatItsPrimaryMayName(t *testing.T) {
	const inSnapshot, inStream = "redis.call('incr','a')", "redis.call('incr','b')"
	replica, hasher := startNode(t), Start(t).Connect()
	primary := startFakePrimary(t, replica, "lua", inSnapshot)
	commands := []string{`EVAL "` + inStream + `" 0`}
	for i := range 600 { // more than the cache keeps for clients
		commands = append(commands, fmt.Sprintf(`EVAL "return %d" 0`, i))
	}
	for _, source := range []string{inSnapshot, inStream} {
		commands = append(commands, "EVALSHA "+Format(hasher.Do("SCRIPT", "LOAD", source))+" 0")
	}
	primary.replicate(commands...)
	replica.Expect("[1 2]", "MGET", "a", "b")

	chained := startNode(t)
	chained.follow(t, replica)
	primary.replicate(commands[len(commands)-2:]...)
	chained.waitForInfo(t, "slave_repl_offset:"+strconv.Itoa(primary.offset))
	chained.Expect("[2 3]", "MGET", "a", "b")
	replica.Expect("sync_full:1\r\n", "INFO", "stats")
}

// Redis propagates a BF.ADD that it has refused because the filter cannot grow.
func TestRefusedBloomInsertionsAreAppliedAsNoChange(t *testing.T) {
	commands := []string{
		"BF.RESERVE full 0.0001 1 NONSCALING", "BF.ADD full a", "BF.ADD full b", "BF.MADD full b c",
		"BF.INSERT tiny ERROR 2e-323 CAPACITY 1 EXPANSION 1 ITEMS a b c", "BF.ADD tiny c", "SET last 1",
	}
	replica := startNode(t)
	startFakePrimary(t, replica).replicate(commands...)
	imported, err := startWithAOF(t, commands)
	Check(t, err)
	for _, f := range []*Fixture{replica.server, imported} {
		c := restartLater(t, f)
		c.Expect("[1 0 0]", "BF.MEXISTS", "full", "a", "b", "c")
		c.Expect("[1 1 0]", "BF.MEXISTS", "tiny", "a", "b", "c")
		c.Expect("1", "EXISTS", "last")
	}
}

func TestImportFailsInsteadOfDroppingItemsPastTheBloomSizeLimit(t *testing.T) {
	_, err := startWithAOF(t, []string{"BF.RESERVE k 1e-300 2000 EXPANSION 32768", `EVAL "for i = 1, 2000 do ` +
		`redis.call('BF.ADD', KEYS[1], i) end" 1 k`, "BF.MADD k next"})
	if err == nil || !strings.Contains(err.Error(), "bf.madd: ERR problem inserting into filter: the Bloom filter would exceed") {
		t.Errorf("got %v, expected the size limit as the cause", err)
	}
}

func TestAReplicaThatCannotApplyACommandResynchronizes(t *testing.T) {
	for expectedError, stream := range map[string][]byte{
		`unknown command "wipe"`:       encodeCommands(t, "wipe"),
		`unknown command "commit"`:     encodeCommands(t, "MULTI", "SET later 1", "commit"),
		"WRONGTYPE":                    encodeCommands(t, "LPUSH a x"),
		"wrong number of arguments":    encodeCommands(t, "SET a"),
		"DB index is out of range":     encodeCommands(t, "SELECT 99"),
		"NOSCRIPT":                     encodeCommands(t, "EVALSHA "+strings.Repeat("0", 40)+" 0"),
		`script cannot call "wipe"`:    encodeCommands(t, `EVAL "redis.pcall('wipe')" 0`),
		"script raised an error":       encodeCommands(t, `EVAL "error('x')" 0`),
		"subscribe: the command is no": encodeCommands(t, "SUBSCRIBE news", "PUBLISH news x"),
		"Protocol error":               []byte("*1\r\n:1\r\n"),
	} {
		t.Run(expectedError, func(t *testing.T) {
			t.Parallel()
			replica := startNode(t)
			primary := startFakePrimary(t, replica)
			primary.replicate("SET a 1")
			appliedOffset := primary.offset
			primary.sendStream(append(stream, encodeCommands(t, "SET later 1")...))
			if offset := primary.readAcks(); offset > appliedOffset {
				t.Fatalf("the replica acknowledged offset %d, past the failed command at %d", offset, appliedOffset)
			}
			if request := primary.acceptReplica(t); request != "[PSYNC ? -1]" {
				t.Errorf("the replica sent %s, expected a request for a full sync", request)
			}
			for _, field := range []string{"master_link_status:down", "master_apply_failures:1", expectedError} {
				replica.Expect(field, "INFO", "replication")
			}
			replica.Expect("[1 null]", "MGET", "a", "later")
			if log := replica.server.Log(); !strings.Contains(log, `level=ERROR msg="Cannot apply`) {
				t.Errorf("no error in the log:\n%s", log)
			}
			primary.sendSnapshot()
			replica.waitForInfo(t, "master_link_status:up")
			primary.replicate("SET later 2")
			replica.Expect("[null 2]", "MGET", "a", "later")
		})
	}
}

func TestReadsOnAReplicaDoNotWaitForItsJournal(t *testing.T) {
	replica := startNode(t)
	primary := startFakePrimary(t, replica)
	testEnded := make(chan struct{})
	defer close(testEnded)
	replica.server.Files.SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync {
			<-testEnded
		}
		return nil
	})
	primary.replicate("SET k v")
	replica.Expect("v", "GET", "k")
}

func TestAReplicaRefusesAStreamInADatabaseThatItLacks(t *testing.T) {
	replica := startNode(t)
	port, listener := Listen(t)
	primary := &fakePrimary{listener: listener}
	replica.require(t, "OK", "REPLICAOF", "127.0.0.1", port)
	primary.acceptReplica(t)
	primary.sendSnapshot("repl-stream-db", "20")
	replica.waitForInfo(t, "master_last_apply_error:the primary's stream continues in database 20")
}

// renameArgs returns the arguments that rename commands, from pairs of old and new names.
func renameArgs(pairs ...string) (args []string) {
	for i := 0; i < len(pairs); i += 2 {
		args = append(args, "--rename-command", pairs[i], pairs[i+1])
	}
	return args
}

var testRenames = renameArgs("flushdb", "wipe", "set", "put", "exec", "commit", "srem", "", "del", "erase", "incr", "del")

func TestRenamedCommandsAreAppliedAndJournaledUnderTheirOriginalNames(t *testing.T) {
	// Redis sends a command as the client named it, and a rewritten one under its original name.
	commands := []string{"put gone 1", "wipe", "MULTI", "put a 1", "SET b 2", "commit", "SADD s x y", "SREM s x", "del a"}
	replica := startNode(t, testRenames...)
	startFakePrimary(t, replica).replicate(commands...)
	imported, err := startWithAOF(t, commands, testRenames...)
	Check(t, err)
	for _, f := range []*Fixture{replica.server, imported} {
		c := restartLater(t, f, renameArgs("set", "", "flushdb", "other", "get", "put")...)
		c.Expect("[null 2 2]", "MGET", "gone", "a", "b")
		c.Expect("[y]", "SMEMBERS", "s")
	}
}

func TestReplicasAreSentRenamedCommands(t *testing.T) {
	primary, replica := startNode(t, testRenames...), startNode(t, testRenames...)
	replica.follow(t, primary)
	link := Dial(t, "tcp", "127.0.0.1:"+primary.port)
	_, err := link.Conn.Write(encodeCommands(t, "PSYNC ? -1"))
	Check(t, err)
	primary.waitForInfo(t, "sync_full:2")
	var received []byte
	receiveUntil := func(text []byte) {
		for buf := make([]byte, 4096); !bytes.Contains(received, text); {
			n, err := link.Conn.Read(buf)
			if err != nil {
				t.Fatalf("%v after %q, expected %q", err, received, text)
			}
			received = append(received, buf[:n]...)
		}
	}
	receiveUntil([]byte("redis-ver"))
	primary.Do("put", "gone", "1")
	primary.Do("wipe")
	primary.Do("EVAL", "redis.call('setex','a',1,'v') redis.call('sadd','s','x','y') redis.call('spop','s')", "0")
	primary.require(t, "1", "WAIT", "1", "0")
	replica.Expect("[null v]", "MGET", "gone", "a")
	replica.Expect("1", "SCARD", "s")
	receiveUntil(encodeCommands(t, "put gone 1", "wipe"))
	receiveUntil(encodeCommands(t, "MULTI", "put a v PXAT 1700000001000"))
	receiveUntil([]byte("$4\r\nSREM\r\n"))
	receiveUntil(encodeCommands(t, "commit"))
}

func TestAnAppendOnlyFileThatCannotBeAppliedStopsTheStart(t *testing.T) {
	for expectedError, commands := range map[string][]string{
		"rename-command settings differ": {"SET a 1", "wipe"},
		`unknown command "commit"`:       {"MULTI", "SET a 1", "commit", "SET b 1"},
		`script cannot call "wipe"`:      {`EVAL "redis.call('wipe')" 0`},
		"subscribe: the command":         {"SUBSCRIBE news", "PUBLISH news x"},
		"monitor: the command":           {"MONITOR"},
		"client|tracking: the command":   {"CLIENT TRACKING ON BCAST", "SET a 1"},
		"acl|whoami: the command":        {"ACL WHOAMI"},
		"debug: the command":             {"DEBUG RELOAD"},
	} {
		if _, err := startWithAOF(t, commands); err == nil || !strings.Contains(err.Error(), expectedError) {
			t.Errorf("%q: error %v, expected %q", commands, err, expectedError)
		}
	}
}

func TestAnImportKeepsTheWritesOfAScriptThatRaisedAnError(t *testing.T) {
	f, err := startWithAOF(t, []string{`EVAL "redis.call('set','a',1) error('x')" 0`, "SET b 2"})
	Check(t, err)
	f.Connect().Expect("[1 2]", "MGET", "a", "b")
}

// slowScript runs until the server's clock has advanced by a second.
const slowScript = `EVAL "redis.call('set','a',1) local t=os.clock() while os.clock()<t+1 do end redis.call('set','b',2)" 0`

func TestAnImportedScriptMayOutlastTheBusyThreshold(t *testing.T) {
	c, err := config.Load([]string{"--busy-reply-threshold", "1"})
	Check(t, err)
	f := NewFixture(t, createAOF(t, encodeCommands(t, slowScript, "SET c 3")), time.Unix(1_700_000_000, 0))
	opened := make(chan error, 1)
	go func() { opened <- f.Open(c, false) }()
	for len(opened) == 0 {
		f.Clock.Advance(time.Millisecond)
		if strings.Contains(f.Log(), "A script is still running") {
			f.Clock.Advance(time.Second)
		}
		time.Sleep(time.Millisecond)
	}
	Check(t, <-opened)
	f.Connect().Expect("[1 2 3]", "MGET", "a", "b", "c")
}

func TestAPrimarysBusyScriptCannotBeKilledAndDoesNotPreventShutdown(t *testing.T) {
	replica := startNode(t, "--busy-reply-threshold", "1")
	primary := startFakePrimary(t, replica)
	startBusyScript := func(count int, lines ...string) {
		primary.sendStream(encodeCommands(t, lines...))
		for strings.Count(replica.server.Log(), "A script is still running") < count {
			replica.server.Clock.Advance(time.Microsecond * 100)
			time.Sleep(time.Millisecond)
		}
	}
	startBusyScript(1, slowScript)
	replica.Expect("BUSY", "GET", "a")
	replica.Expect("UNKILLABLE The busy script was sent by a master", "SCRIPT", "KILL")
	replica.server.Clock.Advance(time.Second)
	if offset := primary.readAcks(); offset != primary.offset {
		t.Fatalf("the replica acknowledged offset %d of %d", offset, primary.offset)
	}
	replica.Expect("[1 2]", "MGET", "a", "b")
	startBusyScript(2, `EVAL "redis.call('del','a') while true do end" 0`, "DEL b")
	replica.ExpectClosed("SHUTDOWN", "NOSAVE")
	restartLater(t, replica.server).Expect("[1 2]", "MGET", "a", "b")
}

func TestLoadingASnapshotPublishesNoEvents(t *testing.T) {
	primary := startNode(t)
	primary.Do("SET", "string", "v")
	primary.Do("RPUSH", "list", "v")
	primary.Do("HSETEX", "hash", "EX", "100", "FIELDS", "1", "f", "v")
	replica := startNode(t, "--notify-keyspace-events", "KEAnmoc", "--enable-debug-command", "yes")
	subscriber, tracker := replica.server.Connect(), replica.server.Connect()
	subscriber.Do("PSUBSCRIBE", "__keyevent*")
	id := Format(tracker.Do("CLIENT", "ID"))
	tracker.Do("SUBSCRIBE", "__redis__:invalidate")
	replica.Expect("OK", "CLIENT", "TRACKING", "ON", "BCAST", "REDIRECT", id)

	replica.follow(t, primary)
	replica.Expect("OK", "DEBUG", "RELOAD")
	primary.write(t, "SET", "streamed", "v")
	expectMessage(subscriber, "[pmessage __keyevent* __keyevent@0__:new streamed]")
	expectMessage(tracker, "[message __redis__:invalidate null]") // the full sync
	expectMessage(tracker, "[message __redis__:invalidate null]") // DEBUG RELOAD, as in Redis
	expectMessage(tracker, "[message __redis__:invalidate [streamed]]")
}
