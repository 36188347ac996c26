package respclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// DialFunc returns an authenticated connection to addr.
type DialFunc func(ctx context.Context, addr string) (net.Conn, error)

// Dialer opens connections. The zero value uses plain TCP and no password. It never
// takes one of the descriptors that are reserved for data files.
type Dialer struct {
	Network        string
	TLS            *tls.Config
	User, Password string
}

// DialPlain is the DialFunc of the zero Dialer.
func DialPlain(ctx context.Context, addr string) (net.Conn, error) { return Dialer{}.Dial(ctx, addr) }

// Connect is Dial without AUTH.
func (d Dialer) Connect(ctx context.Context, addr string) (net.Conn, error) {
	plain := &net.Dialer{Control: vfs.CheckDialReserve}
	dial := plain.DialContext
	if d.TLS != nil {
		dial = (&tls.Dialer{NetDialer: plain, Config: d.TLS}).DialContext
	}
	return dial(ctx, cmp.Or(d.Network, "tcp"), addr)
}

// Dial connects, and authenticates if there is a Password.
func (d Dialer) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if d.Password == "" {
		return d.Connect(ctx, addr)
	}
	c, reply, err := Call(ctx, d.Connect, addr, d.AuthCommand()...)
	if reply.IsError() {
		return nil, errors.New(string(reply.Text)) // A ReplyError would pass for the reply to the caller's command.
	} else if err != nil {
		return nil, err
	}
	return c.Conn, nil
}

// AuthCommand returns the AUTH for User and Password.
func (d Dialer) AuthCommand() []string {
	if d.User == "" {
		return []string{"AUTH", d.Password}
	}
	return []string{"AUTH", d.User, d.Password}
}

// Socket returns the connection under TLS, whose Close never waits for the peer.
func Socket(nc net.Conn) net.Conn {
	if secure, ok := nc.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return nc
}
