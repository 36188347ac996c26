//go:build unix

package harness

import (
	"encoding/json"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/group"
)

// Client is a connection that never retries. After an I/O error every call returns Err.
type Client struct {
	Conn   net.Conn
	client *respclient.Conn
	Err    error
}

// Dial connects and authenticates. The timeout bounds each send and receive.
func (h *Harness) Dial(addr string, timeout time.Duration) *Client {
	c := new(Client)
	if c.Conn, c.Err = net.Dial("tcp", addr); c.Err == nil {
		c.client = respclient.NewConn(c.Conn, timeout)
		if h.Password != "" {
			_, _ = c.Do("AUTH", h.Password)
		}
	}
	return c
}

// Close closes the connection.
func (c *Client) Close() {
	if c.Conn != nil {
		_ = c.Conn.Close()
	}
}

// Send sends a command.
func (c *Client) Send(args ...string) {
	if c.Err == nil {
		c.Err = c.client.Send(args...)
	}
}

// Receive returns the next reply, with spaces between its elements.
func (c *Client) Receive() (string, error) {
	var v resp.Value
	if c.Err == nil {
		v, c.Err = c.client.ReadReply()
	}
	if c.Err == nil && v.Kind == '-' {
		return "", respclient.ReplyError(v.Text)
	}
	return flatten(v), c.Err
}

func flatten(v resp.Value) string {
	if v.Kind == ':' {
		return strconv.FormatInt(v.Int, 10)
	}
	var words []string
	for _, elem := range v.Elems {
		words = append(words, flatten(elem))
	}
	return string(v.Text) + strings.Join(words, " ")
}

// Do is Send and Receive.
func (c *Client) Do(args ...string) (string, error) {
	c.Send(args...)
	return c.Receive()
}

// Status returns the reply to GROUP STATUS.
func (c *Client) Status() (s group.Status, err error) {
	text, err := c.Do("GROUP", "STATUS")
	if err == nil {
		err = json.Unmarshal([]byte(text), &s)
	}
	return s, err
}
