package respclient

import (
	"fmt"
	"net"
	"testing"
)

const nodesReply = `a1 :7001@17001,one.example myself,master - 0 0 1 connected 0-99 200 [200->-b2]
b2 ::1:7002@17002 slave,fail? a1 0 0 1 connected
`

func TestNodesAreParsed(t *testing.T) {
	nodes, err := parseNodes(nodesReply, "seed:1")
	const expected = "[{a1 seed:7001 true true  0-99,200 true} {b2 [::1]:7002 false false a1  false}] <nil>"
	if got := fmt.Sprint(nodes, err); got != expected {
		t.Errorf("got %s", got)
	}
}

func TestRedirectsAreParsed(t *testing.T) {
	for reply, expected := range map[string]string{
		"MOVED 1 10.0.0.1:7001": "10.0.0.1:7001 false",
		"ASK 1 :7001":           "seed:7001 true",
		"MOVED 1 ::1:7001":      "[::1]:7001 false",
		"MOVED 1 ?:7001":        "",
		"ERR 1 a:1":             "",
	} {
		if to, asking, ok := ParseRedirect(reply, "seed:1"); ok != (expected != "") || ok && fmt.Sprint(to, " ", asking) != expected {
			t.Errorf("%s: got %s, %v, %v", reply, to, asking, ok)
		}
	}
}

func FuzzRepliesGiveOnlyAddressesWithAHost(f *testing.F) {
	f.Add(nodesReply)
	f.Add("MOVED 1 :7001")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseNodes(text, "seed:1")
		to, _, ok := ParseRedirect(text, "seed:1")
		if host, _, err := net.SplitHostPort(to); ok && (err != nil || host == "") {
			t.Errorf("got %q", to)
		}
	})
}
