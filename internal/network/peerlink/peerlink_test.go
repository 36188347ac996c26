package peerlink

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

var testProtocol = Protocol{Command: "TEST", Subcommand: "LINK", Version: "1"}

// dialScripted returns a dialer whose peer sends its first request to requests, and then writes reply.
func dialScripted(t *testing.T, requests chan<- string, reply string) respclient.DialFunc {
	return func(context.Context, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		t.Cleanup(func() { _ = theirs.Close() })
		go func() {
			request, _ := resp.NewReader(theirs).ReadRaw()
			requests <- string(request)
			_, _ = io.WriteString(theirs, reply)
		}()
		return ours, nil
	}
}

func TestALinkKeepsTheBytesThatArriveWithTheHandshakeReply(t *testing.T) {
	requests := make(chan string, 1)
	conn, err := testProtocol.Open(t.Context(), dialScripted(t, requests, "+OK\r\npayload"), "peer", time.Minute, "argument")
	if err != nil {
		t.Fatal(err)
	}
	if got := <-requests; got != string(resp.AppendCommand(nil, "TEST", "LINK", "1", "argument")) {
		t.Errorf("the handshake is %q", got)
	}
	payload := make([]byte, len("payload"))
	if _, err := io.ReadFull(conn, payload); err != nil || string(payload) != "payload" {
		t.Errorf("read %q, %v", payload, err)
	}
}

func TestAHandshakeFailsWithoutAStatusReply(t *testing.T) {
	for reply, expected := range map[string]string{"-ERR no\r\n": "ERR no", ":1\r\n": "unexpected reply", "+O": "deadline exceeded"} {
		synctest.Test(t, func(t *testing.T) {
			_, err := testProtocol.Open(t.Context(), dialScripted(t, make(chan string, 1), reply), "peer", time.Minute)
			if err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("after %q: got %v, expected %q", reply, err, expected)
			}
		})
	}
}
