package respclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/wake"
)

const dialTimeout = 5 * time.Second

// Client is a connection to one server, for one goroutine. It connects on first use, and again after a
// failure.
type Client struct {
	Addr string
	Dial DialFunc
	// Timeout bounds the wait for each reply.
	Timeout time.Duration

	conn *Conn
}

// Close closes the connection.
func (c *Client) Close() {
	if c.conn != nil {
		_ = c.conn.Close() // Every reply that matters has been read.
	}
	c.conn = nil
}

// Pipeline sends requests, and passes replyCount replies, at least one, to receive.
func (c *Client) Pipeline(ctx context.Context, requests []byte, replyCount int, receive func(resp.Value) error) error {
	if c.conn == nil {
		dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		nc, err := c.Dial(dialCtx, c.Addr)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Addr, err)
		}
		c.conn = NewConn(nc, c.Timeout)
	}
	err := c.conn.Exchange(ctx, requests, func(reply resp.Value) (bool, error) {
		replyCount--
		return replyCount > 0, receive(reply)
	})
	if err != nil {
		c.conn = nil
		return fmt.Errorf("%s: %w", c.Addr, err)
	}
	return nil
}

// Do runs one command. An error reply is also returned as a ReplyError.
func (c *Client) Do(ctx context.Context, args ...string) (reply resp.Value, err error) {
	err = c.Pipeline(ctx, resp.AppendCommand(nil, args...), 1, func(v resp.Value) error { reply = v; return nil })
	if err == nil && reply.IsError() {
		err = fmt.Errorf("%s: %w", c.Addr, ReplyError(reply.Text))
	}
	return reply, err
}

// Fields runs a command that replies in the format of INFO, and returns the fields.
func (c *Client) Fields(ctx context.Context, args ...string) (map[string]string, error) {
	reply, err := c.Do(ctx, args...)
	return ParseFields(reply.Text), err
}

// ParseFields returns the fields of a reply to INFO.
func ParseFields(text []byte) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}

// Retry calls try, with backoff, until it succeeds, isRetryable rejects its error, or it has been failing
// for timeout. It returns the last error.
func Retry(ctx context.Context, timeout time.Duration, isRetryable func(error) bool, try func() error) error {
	const minDelay, maxDelay = 10 * time.Millisecond, 250 * time.Millisecond
	var since time.Time
	for delay := minDelay; ; delay = min(2*delay, maxDelay) {
		err := try()
		if since.IsZero() {
			since = time.Now()
		}
		if err == nil || !isRetryable(err) || time.Since(since) > timeout {
			return err
		}
		if !wake.Sleep(ctx, delay) {
			if cause := context.Cause(ctx); !errors.Is(err, cause) {
				err = fmt.Errorf("%w: %w", cause, err)
			}
			return err
		}
	}
}

// IsRetryable reports whether err may be transient, such as a lost connection or an election.
func IsRetryable(err error) bool {
	return !IsReplyError(err) || IsReplyError(err, "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "READONLY", "BUSY", "NOMASTERLINK")
}

// ParseRedirect returns where a MOVED or ASK reply points. An address with no host is
// on the host of the node that replied.
func ParseRedirect(reply, from string) (to string, asking, ok bool) {
	words := strings.Fields(reply)
	if len(words) != 3 || words[0] != "MOVED" && words[0] != "ASK" {
		return "", false, false
	}
	to, ok = parseAddress(words[2], from)
	return to, words[0] == "ASK", ok
}

// parseAddress parses host:port as a cluster writes it, with no brackets around IPv6.
func parseAddress(text, from string) (string, bool) {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 {
		return "", false
	}
	host := strings.Trim(text[:colon], "[]")
	if host == "" {
		host, _, _ = net.SplitHostPort(from)
	}
	addr := net.JoinHostPort(host, text[colon+1:])
	host, _, _ = net.SplitHostPort(addr)
	return addr, host != "" && host != "?"
}
