//go:build linux

package limits

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/harness"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

const (
	many   = 50_000
	huge   = "4611686018427387904"
	tooBig = "reply would exceed"
)

var (
	set       = repeatArgs("SADD k", many, "m#")
	zset      = repeatArgs("ZADD k", many, "# m#")
	list      = repeatArgs("RPUSH k", many, "m#")
	hash      = repeatArgs("HSET k", many, "m# v")
	string1MB = splitCommand("SETRANGE k 1000000 x")
	// stream has 2,000 entries that are pending with a consumer whose name is long.
	stream = []command{
		lua("for i = 1, 2000 do redis.call('XADD', 'k', i .. '-1', 'f', 'v') end"),
		splitCommand("XGROUP CREATE k g 0"), splitCommand("XREADGROUP GROUP g " + rep("c", 600_000) + " COUNT 2000 STREAMS k >"),
	}
)

func TestRequests(t *testing.T) {
	const small = "--client-query-buffer-limit 1mb"
	run(t, map[string]testCase{
		"argument":           {raw: "*1\r\n$536870913\r\n", expected: "invalid bulk length"},
		"argument count":     {raw: "*2147483648\r\n", expected: "invalid multibulk length"},
		"inline":             {raw: rep("a", 65537), expected: "too big inline request"},
		"length line":        {raw: "*" + rep("1", 65537), expected: "too big mbulk count"},
		"nesting":            {raw: rep("*1\r\n", 1000), expected: "expected '$'"},
		"declared, unsent":   {raw: "PING\r\n*2147483647\r\n$536870912\r\n", expected: "PONG"},
		"query buffer":       {settings: small, raw: "*2\r\n$9000000\r\n" + rep("a", 2<<20), expected: closed, logged: "query-buffer-limit"},
		"transaction":        {settings: small, setup: []command{splitCommand("MULTI")}, raw: rep("GET k\r\n", 100_000), expected: closed, logged: "query-buffer-limit"},
		"watched keys":       {settings: small, setup: []command{repeatArgs("WATCH", 10_000, "#")}, raw: "PING\r\n", expected: closed, logged: "query-buffer-limit"},
		"subscriptions":      {settings: small, raw: encode(repeatArgs("SUBSCRIBE", 10_000, "#")) + rep("PING\r\n", 300), expected: closed, logged: "query-buffer-limit"},
		"tracking prefixes":  {request: repeatArgs("CLIENT TRACKING ON BCAST", 4097, "PREFIX #:"), expected: "at most 4096 prefixes"},
		"ACL rules":          {request: repeatArgs("ACL SETUSER u", 4097, "~#"), expected: "at most 4096 rules"},
		"generated password": {request: splitCommand("ACL GENPASS 4097"), expected: "up to 4096"},
	})
}

func TestUnauthenticatedClients(t *testing.T) {
	const withPassword = "--requirepass secret"
	run(t, map[string]testCase{
		"argument count": {settings: withPassword, raw: "*11\r\n", expected: "unauthenticated multibulk length"},
		"argument":       {settings: withPassword, raw: "*1\r\n$16385\r\n", expected: "unauthenticated bulk length"},
	})
	t.Run("unread replies", func(t *testing.T) {
		s := start(t, withPassword)
		defer enforceCaps(t, s.Process.PID, 100<<20)()
		for range 4 { // each would hold 32 MB if it had authenticated
			c := s.connect()
			for request := rep("HELLO\r\n", 10_000); write(c, request); {
			}
		}
		c := s.connect()
		_, _ = c.Do("AUTH", "secret")
		if v, err := c.Do("INFO", "stats"); err != nil || !strings.Contains(v, "client_query_buffer_limit_disconnections:4") {
			t.Errorf("%s%v", v, err)
		}
	})
}

func TestValues(t *testing.T) {
	run(t, map[string]testCase{
		"string offset":         {request: splitCommand("SETRANGE k 536870912 x"), expected: "exceeds maximum allowed size"},
		"appended string":       {settings: "--proto-max-bulk-len 1mb", setup: []command{string1MB}, request: splitCommand("APPEND k " + rep("x", 50_000)), expected: "exceeds maximum allowed size"},
		"string of 4 GB":        {settings: "--proto-max-bulk-len 8gb", request: splitCommand("SETRANGE k 4294967296 x"), expected: "-ERR string exceeds"},
		"bit offset":            {request: splitCommand("SETBIT k 4294967296 1"), expected: "out of range"},
		"bit field":             {request: splitCommand("BITFIELD k SET u8 #" + huge + " 1"), expected: "out of range"},
		"database":              {request: splitCommand("SELECT 16"), expected: "out of range"},
		"expiration time":       {request: splitCommand("SET k v EX " + huge), expected: "invalid expire time"},
		"field expiration time": {request: splitCommand("HPEXPIREAT k 70368744177664 FIELDS 1 f"), expected: "invalid expire time"},
		"decimal":               {request: splitCommand("INCRBYFLOAT k " + rep("1", 1<<20)), expected: "not a valid float"},
		"LCS":                   {setup: []command{string1MB}, request: splitCommand("LCS k k"), expected: "transient memory for LCS"},
		"forged dump":           {request: command{"RESTORE", "k", "0", "\x00\x80\x7f\xff\xff\xff\x0b\x00" + rep("\x00", 8)}, expected: "-ERR"},
		"maxmemory":             {settings: "--maxmemory 10mb", setup: []command{splitCommand("SETRANGE a 20000000 x")}, request: splitCommand("SET k v"), expected: "-OOM"},
	})
}

func TestRepliesLargerThanTheData(t *testing.T) {
	// The reply of EXEC is built until it passes the limit, in a buffer that grows.
	const small, replyMemory = "--maxmemory 64mb", 700 << 20
	run(t, map[string]testCase{
		"SRANDMEMBER":   {setup: []command{splitCommand("SADD k m")}, request: splitCommand("SRANDMEMBER k -" + huge[:17]), expected: tooBig},
		"HRANDFIELD":    {setup: []command{splitCommand("HSET k f v")}, request: splitCommand("HRANDFIELD k -" + huge[:17]), expected: tooBig},
		"ZRANDMEMBER":   {setup: []command{splitCommand("ZADD k 1 m")}, request: splitCommand("ZRANDMEMBER k -" + huge[:17]), expected: tooBig},
		"SORT":          {setup: []command{list}, request: repeatArgs("SORT k BY nosort", many, "GET x*"), expected: tooBig},
		"long member":   {setup: []command{splitCommand("SADD k " + rep("m", 60))}, request: splitCommand("SRANDMEMBER k -20000000"), expected: tooBig},
		"COMMAND":       {request: repeatArgs("COMMAND INFO", 10*many, "client"), expected: tooBig},
		"shared tables": {request: lua("local t = {} for i = 1, 40 do t = {t, t} end return t"), expected: tooBig},
		"cyclic tables": {request: lua("local t = {} t[1], t[2] = t, {map = {t}} return t"), expected: tooBig},
		"shared string": {request: lua("local t, s = {}, ('x'):rep(1e6) for i = 1, 2000 do t[i] = s end return t"), expected: tooBig},
		"XINFO":         {setup: stream, request: splitCommand("XINFO STREAM k FULL COUNT 0"), expected: tooBig},
		"HGETEX":        {setup: []command{splitCommand("HSET k f " + rep("v", 1<<20))}, request: repeatArgs("HGETEX k EX 9 FIELDS 2000", 2000, "f"), expected: tooBig},
		"MGET":          {setup: []command{string1MB}, request: repeatArgs("MGET", many, "k"), expected: tooBig},
		"XPENDING":      {setup: stream, request: splitCommand("XPENDING k g - + 2000"), expected: tooBig},
		"CLIENT LIST":   {setup: []command{splitCommand("CLIENT SETNAME " + rep("n", 1<<20))}, request: repeatArgs("CLIENT LIST ID", many, "1 2 3"), expected: tooBig},
		"EXEC":          {settings: small, memory: replyMemory, setup: []command{string1MB, splitCommand("MULTI")}, raw: rep("GET k\r\n", 1000) + "EXEC\r\n", expected: closed, logged: "output buffer limit"},
	})
}

func TestRepeatedKeys(t *testing.T) {
	const expected = "named too many times"
	count := strconv.Itoa(many)
	run(t, map[string]testCase{
		"SUNION":      {setup: []command{set}, request: repeatArgs("SUNION", many, "k"), expected: expected},
		"SINTERCARD":  {setup: []command{set}, request: repeatArgs("SINTERCARD "+count, many, "k"), expected: expected},
		"ZUNION":      {setup: []command{zset}, request: repeatArgs("ZUNIONSTORE d "+count, many, "k"), expected: expected},
		"BITOP":       {setup: []command{string1MB}, request: repeatArgs("BITOP XOR d", many, "k"), expected: expected},
		"small keys":  {setup: []command{splitCommand("SADD k a b")}, request: repeatArgs("SUNION", many, "k"), expected: "(2)"},
		"a few times": {setup: []command{splitCommand("SETRANGE k 10000000 x")}, request: repeatArgs("BITOP OR d", 16, "k absent"), expected: "(1) 10000001"},
	})
}

func TestSlowReaders(t *testing.T) {
	message := splitCommand("PUBLISH c " + rep("m", 1<<20))
	run(t, map[string]testCase{
		"unread replies": {settings: "--client-query-buffer-limit 1mb", setup: []command{string1MB}, raw: rep("GET k\r\n", 10_000), times: 10_000, expected: closed, logged: "query-buffer-limit"},
		"subscriber":     {other: splitCommand("SUBSCRIBE c"), raw: "CLIENT REPLY OFF\r\n" + rep(encode(message), 64) + "CLIENT REPLY ON\r\n", expected: "OK", logged: "output buffer limit"},
		"many patterns":  {other: repeatArgs("PSUBSCRIBE", many, "[c#]"), request: splitCommand("PUBLISH c " + rep("m", 8<<20)), expected: "(1) 50000", logged: "output buffer limit"},
		"all clients":    {settings: "--maxmemory-clients 1mb", raw: "*2\r\n$9000000\r\n" + rep("a", 2<<20), expected: closed, logged: "maxmemory-clients"},
	})
}

func TestScripts(t *testing.T) {
	const small = "--script-memory-limit 16mb"
	run(t, map[string]testCase{
		"one string":   {request: lua("return string.rep('x', 2^30)"), expected: "not enough memory"},
		"many tables":  {settings: small, request: lua("local t while true do t = {t} end"), expected: "not enough memory"},
		"recursion":    {request: lua("local function f() return 1 + f() end return f()"), expected: "stack overflow"},
		"metamethods":  {request: lua("local t = setmetatable({}, {__index = function(t, k) return t[k] + 1 end}) return t.x"), expected: "stack overflow"},
		"source":       {request: lua("return " + rep("(", 1<<20)), expected: "too many syntax levels"},
		"unpack":       {request: lua("return unpack({}, 1, 1e9)"), expected: "too many results"},
		"pattern":      {request: lua("return string.find(string.rep('a', 2e5), string.rep('a?', 2e5))"), expected: "too complex"},
		"JSON":         {request: lua("return cjson.decode(string.rep('[', 1e6))"), expected: "too many nested"},
		"cyclic reply": {request: lua("local t = {} t[1] = t return t"), expected: "reached lua stack limit"},
		"endless load": {request: command{"FUNCTION", "LOAD", "#!lua name=l\nwhile true do end"}, expected: "timeout"},
	})
}

// Each of these would take minutes if time grew with the square of the input.
func TestWorstCaseInputBelowTheLimits(t *testing.T) {
	long, literal := rep("a", 400_000), rep("a", 50_000)
	run(t, map[string]testCase{
		"pattern's end":         {setup: []command{splitCommand("SET " + long + " v")}, request: splitCommand("KEYS *" + literal + "b"), expected: "(0)"},
		"pattern's middle":      {other: splitCommand("PSUBSCRIBE *" + literal + "?b*"), request: splitCommand("PUBLISH " + long + " m"), expected: "(1) 0"},
		"many stars":            {setup: []command{splitCommand("SET " + long + " v")}, request: splitCommand("KEYS " + rep("a*", 900) + "b"), expected: "(0)"},
		"blocked on many":       {request: append(repeatArgs("BLPOP", 4*many, "#"), "0.01"), expected: "(0)"},
		"many watched":          {setup: []command{repeatArgs("WATCH", 4*many, "#"), splitCommand("MULTI")}, request: splitCommand("EXEC"), expected: "(0)"},
		"many selectors":        {request: repeatArgs("ACL SETUSER u", 4096, "(~#)"), expected: "OK"},
		"many removals":         {setup: []command{repeatArgs("RPUSH k", 4*many, "a b")}, request: splitCommand("LREM k 0 a"), expected: "(1) 200000"},
		"identical coordinates": {setup: []command{repeatArgs("GEOADD k", many, "1 1 m#")}, request: splitCommand("GEOSEARCH k FROMLONLAT 1 1 BYRADIUS 1 km ASC"), expected: "(50000)"},
		"count of SPOP":         {setup: []command{set}, request: splitCommand("SPOP k " + huge), expected: "(50000)"},
		"count of LPOP":         {setup: []command{list}, request: splitCommand("LPOP k " + huge), expected: "(50000)"},
		"count of HSCAN":        {setup: []command{hash}, request: splitCommand("HSCAN k 0 COUNT " + huge), expected: "(100001)"},
		"offset":                {setup: []command{zset}, request: splitCommand("ZRANGE k -inf +inf BYSCORE LIMIT " + huge + " " + huge), expected: "(0)"},
		"large settings":        {request: splitCommand("CONFIG SET slowlog-max-len " + huge + " acllog-max-len " + huge + " repl-backlog-size " + huge), expected: "OK"},
	})
}

// With the collector off, each copy of the value adds its size to the peak resident memory.
func TestALargeValueIsCopiedOnlyAFewTimes(t *testing.T) {
	t.Setenv("GOGC", "off")
	random := make([]byte, 48<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // A snapshot cannot compress it.
	value := string(random)
	measurePeakGrowth := func(s server, commands ...command) (growth float64, lastReply string) {
		c := s.connect()
		_, before := harness.ReadUsage(s.Process.PID)
		for _, args := range commands {
			var err error
			lastReply, err = c.Do(args...)
			harness.Must(s.T, err)
		}
		_, after := harness.ReadUsage(s.Process.PID)
		return float64(after-before) / float64(len(value)), lastReply
	}
	s, set := start(t, ""), command{"SET", "k", value}
	receiving, _ := measurePeakGrowth(s, command{"EXISTS", value})
	_, payload := measurePeakGrowth(s, set, splitCommand("DUMP k"))
	s.Kill(s.Node)

	for name, c := range map[string]struct {
		commands  []command
		inGroup   bool
		copyCount float64
	}{
		"SET":              {commands: []command{set}, copyCount: 1},
		"SET EX":           {commands: []command{{"SET", "k", value, "EX", "100"}}, copyCount: 1},
		"SET in MULTI":     {commands: []command{{"MULTI"}, set, {"EXEC"}}, copyCount: 1},
		"RESTORE":          {commands: []command{{"RESTORE", "k", "0", payload}}, copyCount: 1},
		"SET and SAVE":     {commands: []command{set, {"SAVE"}}, copyCount: 2},
		"SET at a primary": {commands: []command{set}, inGroup: true, copyCount: 1},
	} {
		t.Run(name, func(t *testing.T) {
			var s server
			if c.inGroup {
				h := harness.StartGroup(t, "--group-election-timeout", harness.LongElectionTimeout)
				s = server{h, h.WaitForGroup(h.Nodes...)}
			} else {
				s = start(t, "--appendfsync always")
			}
			growth, _ := measurePeakGrowth(s, c.commands...)
			t.Logf("%.2f times the value to receive it, and %.2f for copies", receiving, growth-receiving)
			if growth-receiving > c.copyCount+0.5 {
				t.Errorf("expected %v copies", c.copyCount)
			}
		})
	}
}

func TestMaxClientsErrorIsSent(t *testing.T) {
	s := start(t, "--maxclients 1")
	s.WaitUntil("the first client to be accepted", func() error {
		_, err := s.connect().Do("PING")
		return err
	})
	second := s.connect()
	if got := receive(second); got != "-ERR max number of clients reached" {
		t.Error(got)
	}
}

func TestDisconnectedClientsAreUntracked(t *testing.T) {
	s := start(t, "")
	observer := s.connect()
	_, err := observer.Do("CLIENT", "TRACKING", "ON")
	harness.Must(t, err)
	for range 100 {
		c := s.connect()
		write(c, "CLIENT TRACKING ON\r\nGET k\r\nQUIT\r\n")
		for receive(c) != closed {
		}
		c.Close()
	}
	info, err := observer.Do("INFO", "stats")
	if !regexp.MustCompile(`tracking_total_items:1?[0-9]\r`).MatchString(info) {
		t.Errorf("%s%v", info, err)
	}
}

func TestTheConsoleRefusesLargeHeaders(t *testing.T) {
	port, err := refserver.FreePort(t.Context())
	harness.Must(t, err)
	start(t, "--http-port "+strconv.Itoa(port))
	request, err := http.NewRequestWithContext(t.Context(), "GET", fmt.Sprintf("http://127.0.0.1:%d/healthz", port), nil)
	harness.Must(t, err)
	request.Header.Set("Cookie", rep("c", 24<<10))
	response, err := http.DefaultClient.Do(request)
	harness.Must(t, err)
	harness.Must(t, response.Body.Close())
	if response.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		t.Error(response.Status)
	}
}
