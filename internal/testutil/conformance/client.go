package conformance

import (
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

// replyTimeout bounds the wait for one reply.
const replyTimeout = 20 * time.Second

const fenceToken = "conformance-fence"

var (
	fenceRequest = resp.AppendCommand(nil, "PING", fenceToken)
	// closed is the placeholder reply of a closed connection.
	closed = placeholder("closed")
)

// A client is one connection. Sending never waits for the server, since an
// in-process connection has no buffer of its own.
type client struct {
	t        *testing.T
	conn     *respclient.Conn
	written  chan struct{} // closed once the last send is over
	location string        // named in the failure for a missing reply
}

func connect(t *testing.T, s testServer, protocol int) *client {
	t.Helper()
	c := &client{t: t, conn: respclient.NewConn(s.dial(t), replyTimeout), written: make(chan struct{})}
	close(c.written)
	t.Cleanup(c.close)
	if protocol == 3 {
		c.do("HELLO", "3")
	}
	return c
}

func (c *client) close() { _ = c.conn.Close() }

// send writes request with one Write call, asynchronously.
func (c *client) send(request []byte) {
	previous, written := c.written, make(chan struct{})
	c.written = written
	go func() {
		<-previous
		_, _ = c.conn.Conn.Write(request) // without a timeout; a failure shows in the next read
		close(written)
	}()
}

func (c *client) read() resp.Value {
	v, err := c.conn.ReadReply()
	var opErr *net.OpError
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrClosedPipe), errors.As(err, &opErr) && !opErr.Timeout():
		return closed
	case err != nil:
		c.t.Fatalf("%s: no reply: %v", c.location, err)
	}
	return v
}

// readToFence returns the replies that precede the one to a fenceRequest.
func (c *client) readToFence() []resp.Value {
	isToken := func(v resp.Value) bool { return string(v.Text) == fenceToken }
	var replies []resp.Value
	for {
		v := c.read()
		if isToken(v) || slices.ContainsFunc(v.Elems, isToken) {
			return replies
		}
		replies = append(replies, v)
		if v.Kind == closed.Kind {
			return replies
		}
	}
}

// drain returns all pending replies and pushes.
func (c *client) drain() []resp.Value {
	c.send(fenceRequest)
	return c.readToFence()
}

// do runs a setup or inspection command, which must succeed.
func (c *client) do(args ...string) resp.Value { return c.doAll([][]string{args})[0] }

// doAll is do for a pipeline.
func (c *client) doAll(commands [][]string) []resp.Value {
	if len(commands) == 0 {
		return nil
	}
	c.send(encode(commands))
	replies := make([]resp.Value, len(commands))
	for i, args := range commands {
		if replies[i] = c.read(); replies[i].IsError() || replies[i].Kind == closed.Kind {
			c.t.Fatalf("%s: %s", formatCommand(args), formatReply(replies[i]))
		}
	}
	return replies
}

func encode(commands [][]string) []byte {
	var request []byte
	for _, args := range commands {
		request = resp.AppendCommand(request, args...)
	}
	return request
}
