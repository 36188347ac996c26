package psync

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/replstate"
	"github.com/redstart-db/redstart/internal/wake"
)

// upstream is a primary that the server follows.
type upstream struct {
	replstate.Address
	ctx  context.Context //nolint:containedctx // It is the lifetime of the link.
	stop func()

	state  replstate.LinkState
	client *engine.Client // while connected
	// downSince is when the link last went down, by the clock's Elapsed, if wasConnected.
	downSince    time.Duration
	wasConnected bool
	failures     applyFailures
}

func newUpstream(a replstate.Address) *upstream {
	u := &upstream{Address: a, state: replstate.Disconnected}
	u.ctx, u.stop = context.WithCancel(context.Background())
	return u
}

// setPrimary makes the server a replica of u, or a primary if u is nil.
func (s *Service) setPrimary(u *upstream) {
	e, c := s.engine, s.engine.Config().Clone()
	if old := s.primary; old != nil {
		old.stop()
		if old.client != nil {
			old.client.Kill()
		}
	}
	s.primary, c.Replication.Primary = u, nil
	switch {
	case u != nil:
		e.SetFeed(nil)
		c.Replication.Primary = []string{u.Host, strconv.Itoa(u.Port)}
		e.Logger.Info("Following a primary", "primary", u.Address)
		s.Start()
	case s.backlog != nil:
		s.shiftReplicationID(replstate.NewID())
		s.lastWriteOffset, s.ackRequestOffset = s.offset(), 0
		e.SetFeed(s)
		fallthrough
	default:
		e.Logger.Info("Serving as a primary")
	}
	e.Configure(c)
	s.updateRole()
}

// doIfFollowing runs f under the lock, unless the server has stopped following u.
func (s *Service) doIfFollowing(u *upstream, f func() error) error {
	err := errLinkClosed
	stopped := s.engine.Do(func() {
		if s.primary == u {
			err = f()
		}
	})
	return cmp.Or(stopped, err)
}

// replicate reconnects to u for as long as it is the primary, without the lock.
func (s *Service) replicate(u *upstream) {
	const minDelay, maxDelay = 50 * time.Millisecond, time.Second
	for delay, reported := minDelay, ""; ; delay = min(2*delay, maxDelay) {
		cause := s.connect(u)
		var backoff time.Duration
		stopErr := s.doIfFollowing(u, func() error {
			if u.state == replstate.Connected {
				u.downSince, u.wasConnected, delay, reported = s.engine.Clock.Elapsed(), true, minDelay, ""
				s.engine.Disconnect(u.client)
			}
			if errors.As(cause, new(*applyError)) {
				backoff = s.reportApplyError(u, cause)
			} else if text := cause.Error(); text != reported {
				reported = text
				s.engine.Logger.Warn("The link to the primary is down; retrying", "primary", u.Address, "cause", cause)
			}
			u.state, u.client = replstate.Disconnected, nil
			s.updateRole()
			if s.failover != nil {
				s.abortFailover(cause.Error())
			}
			return nil
		})
		if stopErr != nil || !wake.Sleep(u.ctx, max(delay, backoff)) {
			return
		}
	}
}

// session is one connection to the primary.
type session struct {
	*Service
	upstream *upstream
	socket   net.Conn // under TLS, the plain one
	primaryConn
}

// connect runs one connection, and returns what ended it.
func (s *Service) connect(u *upstream) error {
	dialer, err := peerlink.NewDialer(s.engine.Config())
	if err != nil {
		return err
	}
	dialCtx, cancel := context.WithTimeout(u.ctx, s.timeout())
	defer cancel()
	nc, err := dialer.Connect(dialCtx, u.String())
	if err != nil {
		return err
	}
	n := &session{Service: s, upstream: u, socket: respclient.Socket(nc), primaryConn: newPrimaryConn(nc, s.timeout)}
	defer func() { _ = n.socket.Close() }()
	defer context.AfterFunc(u.ctx, func() { _ = n.socket.Close() })()
	if err := n.handshake(dialer); err != nil {
		return err
	}
	if err := n.synchronize(); err != nil {
		return err
	}
	return n.applyStream()
}

func (n *session) handshake(dialer respclient.Dialer) error {
	if err := n.doIfFollowing(n.upstream, func() error { n.upstream.state = replstate.Handshake; return nil }); err != nil {
		return err
	}
	if dialer.Password != "" {
		if _, err := n.call(dialer.AuthCommand()...); err != nil {
			return err
		}
	}
	r := n.engine.Config()
	options := [][]string{{"listening-port", strconv.Itoa(cmp.Or(r.ReplicaAnnouncePort, n.port()))}}
	if r.ReplicaAnnounceIP != "" {
		options = append(options, []string{"ip-address", r.ReplicaAnnounceIP})
	}
	return n.sendReplconf(options...)
}

// synchronize brings the data to a known offset of the primary's stream.
func (n *session) synchronize() error {
	u, from, options := n.upstream, Position{}, []string(nil)
	err := n.doIfFollowing(u, func() error {
		if n.backlog != nil {
			from = Position{n.id, n.offset()}
		}
		if n.failover != nil {
			options = []string{"FAILOVER"}
		}
		return nil
	})
	if err != nil {
		return err
	}
	id, offset, isPartial, err := n.requestSync(from, options...)
	if err != nil {
		return err
	}
	err = n.doIfFollowing(u, func() error {
		n.endFailover()
		if !isPartial {
			u.state = replstate.Syncing
			return nil
		}
		if id != n.id {
			n.shiftReplicationID(id)
		}
		n.markLinkUp("Continuing from the primary's backlog")
		return nil
	})
	if err != nil || isPartial {
		return err
	}
	return classifySnapshotError(n.fullSync(id, offset))
}

func (n *session) markLinkUp(message string) {
	u := n.upstream
	u.state, u.client = replstate.Connected, n.engine.LinkPrimary(n.socket)
	n.engine.Logger.Info(message, "primary", u.Address, "offset", n.offset())
	n.updateRole()
}
