package cli

import (
	"net"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/test/clustertest"
)

func TestRedirectsAreFollowed(t *testing.T) {
	t.Setenv("REDISCLI_AUTH", "")
	nodes := clustertest.New(t, 2, 0)
	_, p, _ := net.SplitHostPort(nodes[0].Addr)
	// "b" is in the first shard, and "a" in the second.
	expect(t, "OK\nOK\n1\n2\n", "SET a 1\nSET b 2\nGET a\nGET b", "-p", p)
	expect(t, "1\n", "", "-c", "-3", "-p", p, "GET", "a")
	expect(t, "!MOVED 15495 "+nodes[1].Addr, "", "-p", p, "--no-follow", "GET", "a")
	expect(t, "OK\nQUEUED\nQUEUED\n2\n3\n", "MULTI\nINCR a\nINCR a\nEXEC", "-p", p)
	// These would lose a queued command, a queuing error, or a WATCH.
	expect(t, "!EXECABORT", "MULTI\nINCR b\nINCR a\nEXEC", "-p", p)
	expect(t, "!EXECABORT", "MULTI\nNONSENSE\nINCR a\nEXEC", "-p", p)
	expect(t, "!EXECABORT", "WATCH b\nMULTI\nINCR a\nEXEC", "-p", p)
	expect(t, "3\n2\n", "GET a\nGET b", "-p", p)
}

// startFakeServer returns the port of a server that has a reply for each request of a connection.
func startFakeServer(t *testing.T, reply func(port string, requests []string) string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { l.Close() })
	_, port, _ := net.SplitHostPort(l.Addr().String())
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			var requests []string
			in := resp.NewReader(conn)
			for request, err := in.Read(); err == nil; request, err = in.Read() {
				requests = append(requests, string(request.Elems[0].Text))
				_, _ = conn.Write([]byte(reply(port, requests) + "\r\n"))
			}
			conn.Close()
		}
	}()
	return port
}

func TestAskIsFollowedWithTheLoginAndALoopEnds(t *testing.T) {
	t.Setenv("REDISCLI_AUTH", "")
	importing := startFakeServer(t, func(_ string, requests []string) string { return "+" + strings.Join(requests, " ") })
	migrating := startFakeServer(t, func(_ string, requests []string) string {
		if len(requests) == 1 {
			return "+OK"
		}
		return "-ASK 1 :" + importing
	})
	expect(t, "AUTH ASKING GET\n", "", "-p", migrating, "-a", "secret", "GET", "k")
	looping := startFakeServer(t, func(port string, _ []string) string { return "-MOVED 1 127.0.0.1:" + port })
	expect(t, "!MOVED 1", "", "-p", looping, "GET", "k")
}
