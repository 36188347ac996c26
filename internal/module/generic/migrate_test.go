package generic_test

import (
	"cmp"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/redstarttest"
)

// expectReply runs a command and compares the start of its reply or error.
func expectReply(t *testing.T, s *redstarttest.Server, expected string, args ...any) {
	t.Helper()
	reply, err := s.Do(t.Context(), args...)
	got := cmp.Or(reply.String(), "nil")
	if err != nil {
		got = err.Error()
	}
	if !strings.HasPrefix(got, expected) {
		t.Fatalf("%v: got %s, expected %s", args, got, expected)
	}
}

func TestMigrateDeletesOnlyKeysThatTheTargetAccepted(t *testing.T) {
	source, target := redstarttest.New(t), redstarttest.New(t)
	host, port, _ := net.SplitHostPort(target.Addr())
	expectReply(t, source, "OK", "MSET", "a", 1, "b", 2, "c", 3)
	expectReply(t, source, "1", "EXPIRE", "c", 100)
	expectReply(t, target, "OK", "SET", "b", "taken")

	expectReply(t, source, "ERR Target instance replied with error: ERR DB index", "MIGRATE", host, port, "a", 99, 60000)
	expectReply(t, target, "1", "DBSIZE")
	expectReply(t, source, "ERR Target instance replied with error: BUSYKEY", "MIGRATE", host, port, "", 0, 60000, "KEYS", "a", "b", "c", "d")
	expectReply(t, source, "[b]", "KEYS", "*")
	expectReply(t, target, "[1 taken 3]", "MGET", "a", "b", "c")
	expectReply(t, target, "100", "TTL", "c")

	expectReply(t, source, "OK", "MIGRATE", host, port, "b", 0, 60000, "COPY", "REPLACE")
	expectReply(t, source, "2", "GET", "b")
	expectReply(t, target, "2", "GET", "b")
}

func TestMigrateCachesAConnectionAndReplacesAClosedOne(t *testing.T) {
	source, target := redstarttest.New(t), redstarttest.New(t)
	host, port, _ := net.SplitHostPort(target.Addr())
	expectCachedCount := func(expected string) {
		t.Helper()
		if info, _ := source.Do(t.Context(), "INFO", "stats"); !strings.Contains(info.String(), "migrate_cached_sockets:"+expected) {
			t.Fatalf("expected %s connections in\n%s", expected, info)
		}
	}
	expectReply(t, source, "OK", "SET", "k", "v")
	for i := range 4 {
		expectReply(t, source, "OK", "MIGRATE", host, port, "k", 0, 60000, "COPY", "REPLACE")
		if i == 1 {
			expectReply(t, target, "1", "CLIENT", "KILL", "LADDR", target.Addr())
		}
	}
	expectCachedCount("1")
	source.Advance(11 * time.Second)
	expectCachedCount("0")
}

func TestMigrateKeepsTheKeyIfTheTargetTimesOut(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = silent.Close() }()
	source := redstarttest.New(t)
	host, port, _ := net.SplitHostPort(silent.Addr().String())
	expectReply(t, source, "OK", "SET", "k", "v")
	expectReply(t, source, "IOERR", "MIGRATE", host, port, "k", 0, 10)
	expectReply(t, source, "v", "GET", "k")
}
