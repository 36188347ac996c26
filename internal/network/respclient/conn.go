// Package respclient is the client with which the server and its tools reach other
// servers. A Dialer connects, a Conn is one connection, and a Client reconnects on demand.
//
// It never sends a command twice: only the caller knows whether a retry is safe.
package respclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// Conn is a connection to a server. One goroutine may read while another writes.
type Conn struct {
	net.Conn
	// Timeout, if not nil, bounds each reply, each Read, and each writeChunkSize of a Write.
	Timeout func() time.Duration
	replies *resp.Reader
}

const writeChunkSize = 64 << 10

// NewConn wraps nc. A timeout of zero is none.
func NewConn(nc net.Conn, timeout time.Duration) *Conn {
	c := &Conn{Conn: nc, replies: resp.NewReader(nc)}
	if timeout > 0 {
		c.Timeout = func() time.Duration { return timeout }
	}
	return c
}

func (c *Conn) extendDeadline(set func(time.Time) error) {
	if c.Timeout != nil {
		_ = set(time.Now().Add(c.Timeout())) // It fails only if the I/O will.
	}
}

// Read reads the bytes that follow the last reply.
func (c *Conn) Read(p []byte) (int, error) {
	c.extendDeadline(c.SetReadDeadline)
	return c.replies.ReadData(p)
}

func (c *Conn) Write(p []byte) (total int, err error) {
	var n int
	for ; total < len(p) && err == nil; total += n {
		c.extendDeadline(c.SetWriteDeadline)
		n, err = c.Conn.Write(p[total:min(len(p), total+writeChunkSize)])
	}
	return total, err
}

// Send writes a command.
func (c *Conn) Send(args ...string) error {
	_, err := c.Write(resp.AppendCommand(nil, args...))
	return err
}

// ReadReply returns the next reply, which may be an error reply.
func (c *Conn) ReadReply() (resp.Value, error) {
	c.extendDeadline(c.SetReadDeadline)
	return c.replies.Read()
}

// ReadLine returns the next line that is not empty. A primary sends empty lines as
// keepalives before its reply to SYNC or PSYNC. An error reply is a ReplyError.
func (c *Conn) ReadLine() (line string, err error) {
	for line == "" && err == nil {
		c.extendDeadline(c.SetReadDeadline)
		line, err = c.replies.ReadLine()
	}
	if text, isError := strings.CutPrefix(line, "-"); isError {
		return "", ReplyError(text[:min(len(text), 200)])
	}
	return line, err
}

// ReadSnapshotHeader reads what precedes the snapshot of a full sync: its size, or,
// only after REPLCONF capa eof, the mark that ends it.
func (c *Conn) ReadSnapshotHeader() (size int64, endMark string, err error) {
	const markLength = 40
	line, err := c.ReadLine()
	if err != nil {
		return 0, "", err
	} else if mark, ok := strings.CutPrefix(line, "$EOF:"); ok && len(mark) == markLength {
		return 0, mark, nil
	}
	size, ok := resp.ParseInt([]byte(line[1:]))
	if !ok || line[0] != '$' || size < 0 {
		return 0, "", UnexpectedReply(line)
	}
	return size, "", nil
}

// Exchange writes request, and passes replies to receive until it returns false or an
// error. It closes the connection if anything fails, or if ctx ends first.
func (c *Conn) Exchange(ctx context.Context, request []byte, receive func(resp.Value) (more bool, err error)) error {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	_, err := c.Write(request)
	for more := true; more && err == nil; {
		var reply resp.Value
		if reply, err = c.ReadReply(); err == nil {
			more, err = receive(reply)
		}
	}
	if !stop() || err != nil {
		_ = c.Close()
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// Do is Exchange for one command. An error reply is also a ReplyError, and so closes the connection.
func (c *Conn) Do(ctx context.Context, args ...string) (reply resp.Value, err error) {
	err = c.Exchange(ctx, resp.AppendCommand(nil, args...), func(v resp.Value) (bool, error) {
		if reply = v; reply.IsError() {
			return false, ReplyError(reply.Text)
		}
		return false, nil
	})
	return reply, err
}

// Call dials addr and runs one command, both within ctx. Unless it fails, the caller
// closes the connection.
func Call(ctx context.Context, dial DialFunc, addr string, args ...string) (c *Conn, reply resp.Value, err error) {
	nc, err := dial(ctx, addr)
	if err != nil {
		return nil, reply, err
	}
	c = NewConn(nc, 0)
	reply, err = c.Do(ctx, args...)
	return c, reply, err
}

// ReplyError is an error reply.
type ReplyError string

func (r ReplyError) Error() string { return string(r) }

// UnexpectedReply returns the error for a reply of the wrong type or format.
func UnexpectedReply(text string) error {
	return ReplyError(fmt.Sprintf("unexpected reply %.200q", text))
}

// IsReplyError reports whether err is an error reply with one of codes, or with any
// code if none is given.
func IsReplyError(err error, codes ...string) bool {
	reply, ok := errors.AsType[ReplyError](err)
	code, _, _ := strings.Cut(string(reply), " ")
	return ok && (len(codes) == 0 || slices.Contains(codes, code))
}
