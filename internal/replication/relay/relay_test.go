package relay

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"testing"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/pubsub"
)

func TestANodeThatDoesNotReadBlocksNobody(t *testing.T) {
	const limit, count = 64 << 10, 200
	c := config.Default()
	c.Cluster.LinkLimit = limit
	e, err := engine.New(engine.Options{Config: c, Clock: clock.System(), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	ours := map[string]net.Conn{}
	var stuck, fast net.Conn
	ours["stuck"], stuck = net.Pipe()
	ours["quick"], fast = net.Pipe()
	acceptLink := func(nc net.Conn) {
		_, _ = resp.NewReader(nc).Read()
		_, _ = nc.Write([]byte("+OK\r\n"))
	}
	go acceptLink(stuck)
	var r Relay
	r.Start(Options{
		Engine: e, Recipients: func() Recipients { return Recipients{AllNodes: []string{"stuck", "quick"}} },
		Dial: func(_ context.Context, addr string) (net.Conn, error) { return ours[addr], nil },
	})
	in := resp.NewReader(fast)
	for i := range count {
		payload := bytes.Repeat([]byte{byte(i)}, 4<<10)
		_ = e.Do(func() { r.enqueue(pubsub.Channels, "publish", []byte("c"), payload) })
		if i == 0 {
			acceptLink(fast)
		}
		if got, err := in.Read(); err != nil || !bytes.Equal(got.Elems[2].Text, payload) {
			t.Fatalf("message %d has not arrived: %v", i, err)
		}
	}
	r.Close()
	if pendingBytes := r.queues["stuck"].bytes; pendingBytes > 2*limit || r.DropCount() == 0 {
		t.Errorf("%d bytes are queued, and %d messages were dropped", pendingBytes, r.DropCount())
	}
}

func TestOnlyPublishCommandsAreAccepted(t *testing.T) {
	for line, isValid := range map[string]bool{"publish a 1": true, "spublish b 2": true, "publish a": false, "set a 1": false, "": false} {
		if _, _, err := checkMessage(resp.Command{Args: bytes.Fields([]byte(line))}); isValid != (err == nil) {
			t.Errorf("%q: got %v", line, err)
		}
	}
}
