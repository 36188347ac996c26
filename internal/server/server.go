// Package server constructs a server from its components, and owns its lifecycle
// and its listeners.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"

	"github.com/redstart-db/redstart/internal/admin"
	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/module/script"
	"github.com/redstart-db/redstart/internal/network/transport"
	"github.com/redstart-db/redstart/internal/replication/group"
	"github.com/redstart-db/redstart/internal/replication/psync"
	"github.com/redstart-db/redstart/internal/replication/sentinel"
	"github.com/redstart-db/redstart/internal/storage/datadir"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// Options configure Open. Only Config is required.
type Options struct {
	Config *config.Config
	FS     vfs.FS
	Clock  clock.Clock
	Logger *slog.Logger
	// Listen opens the ports and the socket that Config names.
	Listen bool
	// Loops is the number of epoll loops. With none, the portable driver serves.
	Loops int
	// HTTP serves a listener of http-port until it is closed. It may be called
	// before the data has loaded. Without it, that setting is refused.
	HTTP func(*Server, net.Listener)
	// Context, if not nil, can end the loading of the data. It has no effect later.
	Context context.Context
	// ResolveMember, if not nil, maps a member's stored address to the one to dial.
	// Tests use it to run stored groups on free ports.
	ResolveMember func(addr string) string
	// ExtraModules are registered after the built-in modules, for tests.
	ExtraModules engine.Modules

	sentinel *sentinel.Sentinel // makes it the server behind a Sentinel port
	// sentinelReserve is the number of descriptors that the Sentinel port leaves free.
	sentinelReserve int
	// scratch makes a server for Check, which joins no cluster.
	scratch bool
}

// Server is a running server.
type Server struct {
	Engine *engine.Engine
	Admin  admin.Service

	options     Options
	transport   *transport.Transport
	listeners   listeners
	storage     storage
	membership  membership
	sharding    sharding
	scripts     script.Service
	replication psync.Service

	// abortShutdown ends a shutdown that waits for replicas. It is nil if none does.
	abortShutdown context.CancelFunc

	done     chan struct{}
	stopOnce sync.Once
	cause    error // why the server stopped by itself, if it did
	close    func() error
}

// Open starts a server, and returns once it has loaded its data.
func Open(o Options) (*Server, error) {
	if o.FS == nil {
		o.FS = vfs.OS()
	}
	o.FS = vfs.WithOpenRetry(o.FS)
	if o.Clock == nil {
		o.Clock = clock.System()
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if err := group.CheckConfig(o.Config); err != nil {
		return nil, err
	}
	if o.Config.ClusterEnabled {
		o.Config.Databases = 1
	}
	s := &Server{options: o, done: make(chan struct{})}
	if err := s.fitMaxClients(); err != nil {
		return nil, err
	}
	s.close = sync.OnceValue(s.shutDown)
	s.storage.Store = datadir.New(datadir.Options{FS: o.FS, Config: o.Config, Logger: o.Logger})
	commands := slices.Concat(s.Admin.Commands(), s.shutdownCommands(), s.clusterCommands(), s.groupCommands(),
		s.replication.Commands(), s.storage.Commands(), s.storage.migrator.Commands())
	var err error
	s.Engine, err = engine.New(engine.Options{
		Config: o.Config, Clock: o.Clock, Logger: o.Logger,
		Modules: append(newModules(&s.scripts), o.ExtraModules...), Commands: commands, EditCommands: s.editCommands, OnPanic: s.stop,
	})
	if err != nil {
		return nil, err
	}
	if s.transport, err = transport.New(s.Engine, o.Loops); err != nil {
		return nil, err
	}
	if o.Context != nil {
		defer context.AfterFunc(o.Context, func() { s.stop(nil) })()
	}
	if err := s.start(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// editCommands adapts the command table to a Sentinel port or a group.
func (s *Server) editCommands(all []engine.Command) []engine.Command {
	if s.options.sentinel != nil {
		all, s.options.Config.Renames = sentinelTable(s.options.sentinel, all)
	} else if s.isGroupMember() {
		s.membership.OverrideCommands(all)
		s.membership.relay.OverrideCommands(all)
	}
	return all
}

// start listens first, so that clients get LOADING instead of a refused connection.
func (s *Server) start() error {
	e := s.Engine
	e.SetLoading(true)
	if s.isGroupMember() {
		e.SetRole(group.SyncingRole)
	}
	s.initReplication()
	s.initSharding()
	if err := s.startAdmin(); err != nil {
		return err
	}
	s.scheduleCertificateReloads()
	if e.Config().HTTPPort != 0 && s.options.HTTP == nil {
		return errors.New("http-port is served by the redstart binary, and not by the library")
	}
	if s.options.Listen {
		if err := s.listen(); err != nil {
			return err
		}
	}
	if err := s.openStorage(); err != nil {
		return err
	}
	e.Start()
	if s.isGroupMember() && !s.options.scratch {
		return s.joinGroup()
	}
	return e.Do(func() {
		e.SetLoading(false)
		s.replication.Start()
	})
}

// Dial returns a connection within the process.
func (s *Server) Dial() net.Conn {
	client, ours := net.Pipe()
	s.transport.Adopt(ours)
	return client
}

// Tick does all the background work that is due.
func (s *Server) Tick() { s.Engine.Tick() }

// stop asks the server's owner to close it, for a cause that is nil after SHUTDOWN. It may be
// called with the engine's lock held.
func (s *Server) stop(cause error) {
	s.stopOnce.Do(func() {
		s.cause = cause
		close(s.done)
	})
}

// Done is closed when the server has stopped serving, as after SHUTDOWN, and is
// waiting for Close.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close stops the server, makes its data durable and frees all that it holds. It
// returns any error from that, and the cause of an earlier stop.
func (s *Server) Close() error { return s.close() }

func (s *Server) shutDown() error {
	s.stop(nil)
	s.listeners.close("")
	saveErr := s.stopEngine()
	s.transport.Close()
	s.replication.Close()
	err := errors.Join(s.leaveGroup(), s.closeStorage())
	s.Engine.Close()
	return errors.Join(s.cause, saveErr, err)
}
