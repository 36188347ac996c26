package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

// defaultTimeout bounds connecting, unless -t is given, and the commands that the user did not type.
const defaultTimeout = 10 * time.Second

// client is a connection, made when it is needed. Its options track SELECT, AUTH and HELLO, so
// that a new connection restores the state of the last one.
type client struct {
	options
	out    *bufio.Writer
	stderr io.Writer

	conn *respclient.Conn
	// queued is the commands since MULTI, and is nil outside a transaction.
	queued [][][]byte
	// txDirty is set if a queued command was rejected, and watching after WATCH.
	txDirty, watching bool
	// readOnly is set after READONLY.
	readOnly bool
}

func (c *client) connect(ctx context.Context) error {
	if c.conn != nil {
		return nil
	}
	var dialer respclient.Dialer
	if c.useTLS {
		var err error
		if dialer.TLS, err = c.tlsConfig(); err != nil {
			return err
		}
	}
	if c.connectTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.connectTimeout)
		defer cancel()
	}
	network, address := c.address()
	dialer.Network = c.resolveNetwork(ctx, network)
	conn, err := dialer.Connect(ctx, address)
	if err != nil {
		return fmt.Errorf("cannot connect to %s: %w", address, err)
	}
	c.conn = respclient.NewConn(conn, 0)
	for _, command := range c.handshakeCommands() {
		_, err := c.call(ctx, command...)
		if err != nil && strings.HasPrefix(err.Error(), "ERR AUTH <password> called without any password configured") {
			// A health check may pass a password whether or not the server has one.
			fmt.Fprintln(c.stderr, "Warning: the server needs no password")
		} else if err != nil {
			c.disconnect()
			return fmt.Errorf("%s failed: %w", command[0], err)
		}
	}
	return nil
}

func (c *client) handshakeCommands() (commands [][]string) {
	if c.user != "" || c.password != "" {
		commands = append(commands, respclient.Dialer{User: c.user, Password: c.password}.AuthCommand())
	}
	if c.resp3 {
		commands = append(commands, []string{"HELLO", "3"})
	}
	if c.name != "" {
		commands = append(commands, []string{"CLIENT", "SETNAME", c.name})
	}
	if c.readOnly {
		commands = append(commands, []string{"READONLY"})
	}
	if c.db != 0 {
		commands = append(commands, []string{"SELECT", strconv.Itoa(c.db)})
	}
	return commands
}

func (c *client) disconnect() {
	if c.conn != nil {
		_ = c.conn.Close() // every reply that matters has been read
	}
	c.conn, c.queued, c.watching = nil, nil, false
}

// exchange sends a request, and passes replies to receive until it returns false. If that
// fails, or the context ends, it disconnects.
func (c *client) exchange(ctx context.Context, request []byte, receive func(resp.Value) bool) error {
	err := c.conn.Exchange(ctx, request, func(reply resp.Value) (bool, error) { return receive(reply), nil })
	if err != nil {
		c.disconnect()
		return cmp.Or(ctx.Err(), fmt.Errorf("lost the connection: %w", err))
	}
	return nil
}

// call runs a command that the user did not type, and prints nothing.
func (c *client) call(ctx context.Context, args ...string) (reply resp.Value, err error) {
	err = c.exchange(ctx, resp.AppendCommand(nil, args...), func(v resp.Value) bool {
		reply = v
		return v.Kind == '>'
	})
	if err == nil && reply.IsError() {
		err = errors.New(string(reply.Text))
	}
	return reply, err
}

// send sends a command and prints its reply, unless intercept returns true for it. After a
// subscription or MONITOR it prints what comes until the context ends.
func (c *client) send(ctx context.Context, args [][]byte, intercept func(resp.Value) bool) (reply resp.Value, err error) {
	name := commandName(args)
	streams := c.queued == nil && (name == "monitor" || name == "subscribe" || name == "psubscribe" || name == "ssubscribe")
	// UNSUBSCRIBE has a reply for each channel, and in RESP3 they are pushes.
	unsubscribes, pendingReplies := c.queued == nil && strings.HasSuffix(name, "unsubscribe"), 1
	if unsubscribes {
		pendingReplies = max(len(args)-1, 1)
	}
	var printErr error
	err = c.exchange(ctx, resp.AppendCommand(nil, args...), func(v resp.Value) bool {
		reply = v
		if intercept(v) {
			return false
		}
		if v.Kind == '>' && c.hidePushes && !streams && !unsubscribes {
			return true
		}
		printErr = c.print(name, v)
		if unsubscribes || v.Kind != '>' {
			pendingReplies--
		}
		// A server ends a shard channel's subscription when its slot moves.
		if streams && len(v.Elems) == 3 && string(v.Elems[0].Text) == "sunsubscribe" && v.Elems[2].Int == 0 {
			printErr = errUnsubscribed
		}
		return printErr == nil && !v.IsError() && (streams || pendingReplies > 0)
	})
	if name == "shutdown" && errors.Is(err, io.EOF) {
		return reply, nil
	}
	if err = cmp.Or(err, printErr); err != nil {
		return reply, err
	}
	c.trackState(args, reply)
	if reply.IsError() {
		return reply, errErrorReply
	}
	return reply, nil
}

// commandName returns a request's name as COMMAND gives it, such as "config|set",
// for the commands with subcommands that this package has to tell apart.
func commandName(args [][]byte) string {
	name := strings.ToLower(string(args[0]))
	switch name {
	case "acl", "client", "cluster", "config", "latency", "memory", "sentinel":
		if len(args) > 1 {
			return name + "|" + strings.ToLower(string(args[1]))
		}
	}
	return name
}

// trackState records a command's effect on the connection's state.
func (c *client) trackState(args [][]byte, reply resp.Value) {
	name := commandName(args)
	switch {
	case name == "exec":
		queued := c.queued
		c.queued, c.watching = nil, false
		for i, result := range reply.Elems[:min(len(reply.Elems), len(queued))] {
			c.trackState(queued[i], result)
		}
	case reply.IsError():
		c.txDirty = true
	case c.queued != nil && string(reply.Text) == "QUEUED":
		c.queued = append(c.queued, args)
	case name == "multi":
		c.queued, c.txDirty = [][][]byte{}, false
	case name == "discard":
		c.queued, c.watching = nil, false
	case name == "watch" || name == "unwatch":
		c.watching = name == "watch"
	case name == "readonly" || name == "readwrite":
		c.readOnly = name == "readonly"
	case name == "reset":
		c.queued, c.db, c.resp3, c.user, c.password = nil, 0, false, "", ""
		c.watching, c.readOnly = false, false
	case name == "quit":
		c.disconnect()
	case name == "select" && len(args) == 2:
		c.db, _ = strconv.Atoi(string(args[1])) // the server accepted it as a number
	case name == "auth" && len(args) == 2:
		c.user, c.password = "", string(args[1])
	case name == "auth" && len(args) == 3:
		c.user, c.password = string(args[1]), string(args[2])
	case name == "hello":
		c.resp3 = reply.Kind == '%'
		for i := 2; i+2 < len(args); i += 2 {
			if resp.Is(args[i], "auth") {
				c.user, c.password = string(args[i+1]), string(args[i+2])
				break
			}
		}
	}
}
