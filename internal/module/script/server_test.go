package script_test

import (
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// open starts a server whose scripts are busy after a millisecond and may hold
// 8 MiB. With a loop, clients reach it over TCP.
func open(t *testing.T, files *vfs.Mem, loops int) (s *server.Server, dial func() *client) {
	t.Helper()
	c := config.Default()
	c.BusyReplyThreshold, c.ScriptMemoryLimit, c.OutputLimits.Normal.Hard = 1, 8<<20, 8<<20
	s, err := server.Open(server.Options{Config: c, FS: files, Loops: loops})
	must(t, err)
	t.Cleanup(func() { s.Close() })
	if loops == 0 {
		return s, func() *client { return newClient(t, s.Dial()) }
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s.Serve(listener)
	return s, func() *client {
		conn, err := net.Dial("tcp", listener.Addr().String())
		must(t, err)
		return newClient(t, conn)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type client struct {
	t       *testing.T
	conn    net.Conn
	replies *resp.Reader
}

func newClient(t *testing.T, conn net.Conn) *client {
	t.Cleanup(func() { conn.Close() })
	return &client{t, conn, resp.NewReader(conn)}
}

func (c *client) send(args ...string) {
	c.t.Helper()
	_, err := c.conn.Write(resp.AppendCommand(nil, args...))
	must(c.t, err)
}

// read returns the next reply as it came, or "closed".
func (c *client) read() string {
	raw, err := c.replies.ReadRaw()
	if err != nil {
		return "closed"
	}
	return string(raw)
}

// expect sends a command, unless there is none, and looks for a text in the reply.
func (c *client) expect(expected string, args ...string) {
	c.t.Helper()
	if len(args) > 0 {
		c.send(args...)
	}
	if got := c.read(); !strings.Contains(got, expected) {
		c.t.Fatalf("%.200q\n got %.300q\nexpected %q", args, got, expected)
	}
}

func (c *client) waitUntilBusy() {
	c.t.Helper()
	for c.send("PING"); !strings.HasPrefix(c.read(), "-BUSY"); {
		c.send("PING")
	}
}

func library(body string) string {
	return "#!lua name=lib\nredis.register_function('f', function(KEYS, ARGV) " + body + " end)"
}

func TestBusyScriptsAreKilledOnOneCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for loops := range 2 {
		_, dial := open(t, vfs.NewMem(), loops)
		runner, other := dial(), dial()
		for _, source := range []string{
			`while true do end`,
			`while true do pcall(function() while true do redis.call('get', 'k') end end) end`,
			`string.find(string.rep('a', 5000), '.-.-.-.-.-b')`,
			`local t, s = {}, string.rep('x', 2^20) local u = s:lower() for i = 1, 1e5 do t[i] = i % 2 == 0 and s or u end table.sort(t)`,
		} {
			runner.send("EVAL", source, "0")
			other.waitUntilBusy()
			other.expect("-BUSY Redis is busy running a script. You can only call SCRIPT KILL", "FUNCTION", "KILL")
			other.expect("+OK", "SCRIPT", "KILL")
			runner.expect("-ERR Script killed by user with SCRIPT KILL... script: ")
			other.expect("+PONG", "PING")
		}
	}
}

func TestBusyFunctionIsReportedAndKilled(t *testing.T) {
	_, dial := open(t, vfs.NewMem(), 0)
	runner, other := dial(), dial()
	runner.expect("lib", "FUNCTION", "LOAD", library("while true do end"))
	runner.send("FCALL", "f", "0", "x")
	other.waitUntilBusy()
	other.expect("name\r\n$1\r\nf\r\n$7\r\ncommand\r\n*4\r\n$5\r\nFCALL\r\n", "FUNCTION", "STATS")
	other.expect("You can only call FUNCTION KILL", "SCRIPT", "KILL")
	other.expect("+OK", "FUNCTION", "KILL")
	runner.expect("-ERR Script killed by user")
	other.expect("-NOTBUSY", "FUNCTION", "KILL")
}

func TestUnfinishedScriptLeavesNothingInTheJournal(t *testing.T) {
	files := vfs.NewMem()
	s, dial := open(t, files, 0)
	runner, other := dial(), dial()
	runner.expect("+OK", "SET", "before", "1")
	runner.send("EVAL", "redis.call('set', 'half', 1) while true do end", "0")
	other.waitUntilBusy()
	other.expect("-UNKILLABLE", "SCRIPT", "KILL")
	must(t, s.Close())
	runner.expect("closed")

	_, dial = open(t, files, 0)
	dial().expect("*2\r\n$1\r\n1\r\n$-1\r\n", "MGET", "before", "half")
}

func TestEffectsOfABusyScriptAreOneEntry(t *testing.T) {
	s, dial := open(t, vfs.NewMem(), 0)
	tail := func() (index uint64) {
		must(t, s.Engine.Do(func() { index = s.Engine.Effects.LastIndex() }))
		return index
	}
	before := tail()
	dial().expect(":2", "EVAL", `redis.call('incr', 'n')
		local start = os.clock() while os.clock() < start + 0.02 do end
		redis.set_repl(redis.REPL_NONE) return redis.call('incr', 'n')`, "0")
	if after := tail(); after != before+1 {
		t.Errorf("the journal went from entry %d to %d", before, after)
	}
}

func TestAcknowledgedFunctionsSurviveAPowerCut(t *testing.T) {
	files := vfs.NewMem()
	_, dial := open(t, files, 0)
	c := dial()
	c.expect("lib", "FUNCTION", "LOAD", library("return 'old'"))
	c.expect("lib", "FUNCTION", "LOAD", "REPLACE", library("redis.set_repl(redis.REPL_NONE) return redis.call('incr', 'n')"))
	c.expect("gone", "FUNCTION", "LOAD", "#!lua name=gone\nredis.register_function('g', function() end)")
	c.expect("+OK", "SAVE")
	c.expect("+OK", "FUNCTION", "DELETE", "gone")
	c.expect(":1", "FCALL", "f", "0")

	_, dial = open(t, files.PowerCut(1), 0)
	c = dial()
	c.expect(":2", "FCALL", "f", "0")
	c.expect("-ERR Function not found", "FCALL", "g", "0")
}

func TestMemoryLimitEndsARunAndNothingElse(t *testing.T) {
	_, dial := open(t, vfs.NewMem(), 0)
	c := dial()
	c.expect("-ERR not enough memory script: ", "EVAL", "return pcall(string.rep, 'x', 2^30)", "0")
	c.expect("-ERR not enough memory", "EVAL", "return 1", "0", strings.Repeat("x", 9<<20))
	c.expect("not enough memory", "EVAL", strings.Repeat("a=1 ", 1<<20), "0")
	c.expect("not enough memory", "FUNCTION", "LOAD", "#!lua name=lib\nlocal s = ('x'):rep(2^30)")
	c.expect(":1", "EVAL", "return 1", "0")
}

func TestStateOfALibraryCountsAgainstTheLimit(t *testing.T) {
	_, dial := open(t, vfs.NewMem(), 0)
	c := dial()
	c.expect("lib", "FUNCTION", "LOAD", "#!lua name=lib\nlocal kept = {}\n"+
		"redis.register_function('f', function() kept[#kept + 1] = ('x'):rep(1e5) return 1 end)")
	for range 200 {
		c.send("FCALL", "f", "0")
		if strings.Contains(c.read(), "not enough memory") {
			return
		}
	}
	t.Error("20 MB were kept")
}

func TestUnboundedReplyClosesOnlyItsClient(t *testing.T) {
	_, dial := open(t, vfs.NewMem(), 0)
	dial().expect("closed", "EVAL", "local t = {} t[1], t[2] = t, t return t", "0")
	dial().expect(":1", "EVAL", "return 1", "0")
}

func TestLibraryLoadTimesOut(t *testing.T) {
	_, dial := open(t, vfs.NewMem(), 0)
	dial().expect("-ERR Error registering functions: ERR FUNCTION LOAD timeout", "FUNCTION", "LOAD", "#!lua name=lib\nwhile true do end")
}

func TestLargeScriptsAreDroppedFromTheCacheBySize(t *testing.T) {
	_, dial := open(t, vfs.NewMem(), 0)
	c := dial()
	c.expect(":1", "EVAL", "return 1", "0")
	for i := range 9 {
		c.expect(":2", "EVAL", fmt.Sprint("return 2 --[[", strings.Repeat("\n", i), "]] --", strings.Repeat("x", 8<<20)), "0")
	}
	c.expect("-NOSCRIPT", "EVALSHA", "e0e1f9fabfc9d4800c877a703b823ac0578ff8db", "0")
}

func TestLineBreaksInAnErrorStayInOneReply(t *testing.T) {
	_, dial := open(t, vfs.NewMem(), 0)
	dial().expect("-ERR a  +OK script: ", "EVAL", `error('a\r\n+OK', 0)`, "0")
}
