// Package peerlink opens and accepts the links between nodes. A link begins as an
// ordinary connection to the client port:
//
//	AUTH, if there is a password
//	<command> <subcommand> <version> <arguments>...    +OK, or an error
//
// After +OK the connection is no longer a client's, and carries the link's own protocol.
package peerlink

import (
	"context"
	"net"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/certs"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

// Protocol is one kind of link.
type Protocol struct {
	Command, Subcommand, Version string
	// VersionError is the reply to any other version, with %s for Version.
	VersionError string
}

// Open performs the handshake with the node at addr. The returned connection has no
// timeout, and outlives ctx.
func (p Protocol) Open(ctx context.Context, dial respclient.DialFunc, addr string, timeout time.Duration, args ...string) (*respclient.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, reply, err := respclient.Call(ctx, dial, addr, append([]string{p.Command, p.Subcommand, p.Version}, args...)...)
	if err == nil && reply.Kind != '+' {
		_ = conn.Close()
		err = respclient.UnexpectedReply(string(reply.Text))
	}
	return conn, err
}

// Handler returns the subcommand that accepts the link. route validates the arguments
// after the version, under the engine's lock, and returns what serves the link without it.
func (p Protocol) Handler(route func(*engine.Call) (serve func(net.Conn), err error)) func(*engine.Call) error {
	return func(c *engine.Call) error {
		if !c.Is(2, p.Version) {
			return command.Errorf(p.VersionError, p.Version)
		}
		serve, err := route(c)
		if err != nil {
			return err
		}
		c.Reply.OK()
		return c.Hijack(engine.HiddenLink, serve)
	}
}

// Subcommands completes the entries of commands that nodes send each other. They are
// served in every state of the engine, but reply LOADING until isStarted.
func Subcommands(isStarted func() bool, commands ...engine.Command) []engine.Command {
	for i, entry := range commands {
		commands[i].Flags = command.Admin | command.NoScript | command.NoMulti | command.Loading | command.Stale | command.AllowBusy
		commands[i].Since = "8.8.0"
		commands[i].Run = func(c *engine.Call) error {
			if !isStarted() {
				return command.ErrLoading
			}
			return entry.Run(c)
		}
	}
	return commands
}

// HandshakeTimeout returns the timeout for Open between the members of a group or cluster.
func HandshakeTimeout(c *config.Config) time.Duration {
	return max(5*time.Second, 10*time.Duration(c.GroupElectionTimeout)*time.Millisecond)
}

// NewDialer returns the dialer that tls-replication, masteruser and masterauth describe.
func NewDialer(c *config.Config) (d respclient.Dialer, err error) {
	d.User, d.Password = c.MasterUser, c.MasterAuth
	if c.TLSReplication {
		d.TLS, err = certs.Client(c)
	}
	return d, err
}

// Dial connects to addr with NewDialer(c).
func Dial(ctx context.Context, c *config.Config, addr string) (net.Conn, error) {
	d, err := NewDialer(c)
	if err != nil {
		return nil, err
	}
	return d.Dial(ctx, addr)
}
