// Package redstart runs a Redis-compatible server inside a Go program.
//
// Open starts one, Do runs a command without a socket, and Close frees all that
// it held. A server changes nothing about its process: it handles no signals,
// never exits, and logs only to Options.Logger. Any number may be open.
package redstart

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/testutil/testhook"
)

// Options configure Open. The zero value is a server in memory, with no listener.
type Options struct {
	// Dir is the data directory, which is created if necessary. A write there is on
	// disk before it is acknowledged. If Dir is empty, nothing is stored.
	Dir string
	// Addr is a TCP address to listen on, such as "127.0.0.1:6379". With port 0
	// the system chooses one, which Server.Addr reports.
	Addr string
	// Settings holds any other settings by their names in redis.conf, such as "maxmemory":
	// "1gb" or "appendfsync": "everysec".
	Settings map[string]string
	// Logger gets the server's log. By default it is discarded.
	Logger *slog.Logger

	testHooks testhook.Options
}

// Server is a running server. Its methods are safe for concurrent use.
type Server struct {
	server   *server.Server
	sessions sessionPool
}

func init() {
	testhook.Set = func(options any, h testhook.Options) { options.(*Options).testHooks = h }
	testhook.Tick = func(s any) { s.(*Server).server.Tick() }
}

// Open starts a server, and returns once it has loaded the data in Dir. It fails
// if another server has that directory open.
func Open(o Options) (*Server, error) {
	c, err := o.config()
	if err != nil {
		return nil, fmt.Errorf("redstart: %w", err)
	}
	listen := c.Port != 0 || c.TLSPort != 0 || c.UnixSocket != ""
	s, err := server.Open(server.Options{Config: c, Logger: o.Logger, Clock: o.testHooks.Clock, Listen: listen})
	if err != nil {
		return nil, fmt.Errorf("redstart: %w", err)
	}
	if o.Addr != "" {
		l, err := net.Listen("tcp", o.Addr)
		if err != nil {
			_ = s.Close()
			return nil, fmt.Errorf("redstart: %w", err)
		}
		s.Serve(l)
	}
	return &Server{server: s}, nil
}

func (o Options) config() (*config.Config, error) {
	c := config.Default()
	c.AddSettings(server.NewModules().Settings())
	c.Dir, c.Port = o.Dir, 0
	if o.Dir == "" {
		c.AppendOnly, c.Save = false, nil
	}
	for _, name := range slices.Sorted(maps.Keys(o.Settings)) {
		if err := c.Set(name, o.Settings[name]); err != nil {
			return nil, fmt.Errorf("setting %q: %w", name, err)
		}
	}
	if c.Dir == "" && (c.AppendOnly || len(c.Save) > 0) {
		return nil, errors.New("the settings enable persistence, but Dir is empty")
	}
	return c, nil
}

// Addr returns the address that the server listens on, or "" if there is none.
func (s *Server) Addr() string {
	if addr := s.server.Addr(); addr != nil {
		return addr.String()
	}
	return ""
}

// Do runs a command in database 0 and returns its reply. Arguments are strings,
// byte slices, integers or floats. An error reply is returned as an Error.
//
// As over the network, the reply comes only once the writes that it depends on
// are durable. The context can end a command that is blocked, such as BLPOP, and
// then nothing is popped. Commands that give a connection state, such as SELECT
// and MULTI, need a Session.
func (s *Server) Do(ctx context.Context, args ...any) (Reply, error) {
	for {
		session := s.sessions.get()
		pooled := session != nil
		if !pooled {
			var err error
			if session, err = s.Session(); err != nil {
				return Reply{}, err
			}
			session.shared = true
		}
		reply, err := session.Do(ctx, args...)
		if !session.closed {
			s.sessions.put(session)
		}
		// CLIENT KILL may have ended the session while it was idle in the pool.
		if !pooled || !session.stale {
			return reply, err
		}
	}
}

// Dial returns a connection that speaks the Redis protocol without a socket. Use
// it as the dialer of a client library, for pub/sub for example.
func (s *Server) Dial() net.Conn { return s.server.Dial() }

// Close stops the server, closes its connections and files, and frees its
// memory. Commands then fail with ErrClosed.
func (s *Server) Close() error {
	if err := s.server.Close(); err != nil {
		return fmt.Errorf("redstart: %w", err)
	}
	return nil
}
