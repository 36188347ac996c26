package cli

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

// maxRedirects ends a redirect loop.
const maxRedirects = 16

var errUnsubscribed = errors.New("the server ended the subscription")

// run is send, at whichever node a cluster redirects the command to. Later commands
// go to that node too.
func (c *client) run(ctx context.Context, args [][]byte) (reply resp.Value, err error) {
	if err := c.connect(ctx); err != nil {
		return reply, err
	}
	for redirects := 0; ; redirects++ {
		// A transaction can be redirected only if no queued command, queuing error or WATCH would be lost.
		canRedirect := !c.noFollow && !c.watching && (c.queued == nil || len(c.queued) == 0 && !c.txDirty) && redirects < maxRedirects
		inTransaction := c.queued != nil
		var to string
		var asking, redirected bool
		reply, err = c.send(ctx, args, func(v resp.Value) bool {
			if v.IsError() && canRedirect {
				to, asking, redirected = respclient.ParseRedirect(string(v.Text), net.JoinHostPort(c.host, c.port))
			}
			return redirected
		})
		if errors.Is(err, errUnsubscribed) && canRedirect {
			redirects = 0
			continue
		}
		if !redirected {
			return reply, err
		}
		if err := c.switchNode(ctx, to, asking, inTransaction); err != nil {
			return reply, err
		}
	}
}

// switchNode connects to another node. If it cannot, the next command tries the old one.
func (c *client) switchNode(ctx context.Context, addr string, asking, inTransaction bool) (err error) {
	if c.format == formatTyped {
		fmt.Fprintln(c.stderr, "-> Redirected to", sanitize(addr))
	}
	c.disconnect()
	previous := c.options
	c.host, c.port, _ = net.SplitHostPort(addr)
	c.socket = ""
	if err = c.connect(ctx); err == nil && asking {
		_, err = c.call(ctx, "ASKING")
	}
	if err == nil && inTransaction {
		_, err = c.call(ctx, "MULTI")
		c.queued, c.txDirty = [][][]byte{}, false
	}
	if err != nil {
		c.disconnect()
		c.options = previous
	}
	return err
}
