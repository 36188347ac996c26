package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/certs"
)

// listeners is the server's listening sockets. It has a lock of its own, since
// both Close and CONFIG SET change it.
type listeners struct {
	certs certs.Store

	mu     sync.Mutex
	open   []listener
	closed bool
}

type listener struct {
	net.Listener
	kind string // "tcp", "tls", "unix", "http", or "host" for one given to Serve
}

// listen opens the ports and the socket that the settings name.
func (s *Server) listen() error {
	c := s.Engine.Config()
	if (c.Port == 0 && c.TLSPort == 0 || len(c.Bind) == 0) && c.UnixSocket == "" {
		return errors.New("nowhere to listen: set bind and port, bind and tls-port, or unixsocket")
	}
	if err := s.loadCertificates(c); err != nil {
		return err
	}
	if err := s.listenTCP("tcp", c, c.Port); err != nil {
		return err
	}
	if err := s.listenTCP("tls", c, c.TLSPort); err != nil {
		return err
	}
	if err := s.listenTCP("http", c, c.HTTPPort); err != nil {
		return fmt.Errorf("http-port: %w", err)
	}
	return s.listenUnix(c)
}

// listenTCP replaces the listeners of one kind. Their clients stay connected.
func (s *Server) listenTCP(kind string, c *config.Config, port int) error {
	s.listeners.close(kind)
	bound, err := Bind(c, port)
	for _, l := range bound {
		if kind == "tls" || kind == "http" && c.TLSPort != 0 {
			l = tls.NewListener(l, s.listeners.certs.ServerConfig())
		}
		s.serve(kind, l)
	}
	return err
}

// Bind listens on a port at every address of the bind setting, or at none. For port 0 it
// returns no listener.
func Bind(c *config.Config, port int) ([]net.Listener, error) {
	if port == 0 {
		return nil, nil
	}
	var bound []net.Listener
	var optionalErr error
	for _, host := range c.Bind {
		host, optional := strings.CutPrefix(host, "-")
		l, err := net.Listen(tcpAddress(host, port))
		switch {
		case err == nil:
			setBacklog(l, c.TCPBacklog)
			bound = append(bound, l)
		case optional && !errors.Is(err, syscall.EADDRINUSE):
			optionalErr = err
		default:
			for _, l := range bound {
				_ = l.Close()
			}
			return nil, err
		}
	}
	if bound == nil {
		return nil, optionalErr
	}
	return bound, nil
}

// tcpAddress names the IP version, or else Go would bind a wildcard of one version to both.
func tcpAddress(host string, port int) (network, address string) {
	switch host {
	case "*":
		host = "0.0.0.0"
	case "::*":
		host = "::"
	}
	network = "tcp"
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is4() {
		network = "tcp4"
	} else if err == nil {
		network = "tcp6"
	}
	return network, net.JoinHostPort(host, strconv.Itoa(port))
}

func (s *Server) listenUnix(c *config.Config) error {
	if c.UnixSocket == "" {
		return nil
	}
	path := c.Path(c.UnixSocket)
	// A crash leaves the socket behind. One that still accepts connections is another server's.
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if other, err := net.Dial("unix", path); err == nil {
			_ = other.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // if that fails, Listen returns the error
		}
	}
	l, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	if c.UnixSocketPerm != 0 {
		if err := os.Chmod(path, c.UnixSocketPerm); err != nil {
			return errors.Join(fmt.Errorf("unixsocketperm: %w", err), l.Close())
		}
	}
	setBacklog(l, c.TCPBacklog)
	s.serve("unix", l)
	return nil
}

func (s *Server) loadCertificates(c *config.Config) error {
	if err := certs.CheckClient(c); err != nil || c.TLSPort == 0 {
		return err
	}
	loaded, err := certs.Load(c)
	if err == nil {
		s.listeners.certs.Use(loaded)
	}
	return err
}

// ReloadCertificates reads the TLS files again, for new connections. If they
// cannot be used it logs why, and the old ones are kept. The caller does not hold
// the lock.
func (s *Server) ReloadCertificates() {
	c := s.Engine.Config()
	if c.TLSPort == 0 {
		return
	}
	loaded, err := certs.Load(c)
	if err != nil {
		s.Engine.Logger.Error("Keeping the old TLS certificates", "error", err)
		return
	}
	_ = s.Engine.Do(func() {
		if s.Engine.Config() == c { // otherwise CONFIG SET may have chosen other files meanwhile
			s.listeners.certs.Use(loaded)
		}
	})
}

// scheduleCertificateReloads calls ReloadCertificates every tls-auto-reload-interval.
func (s *Server) scheduleCertificateReloads() {
	e := s.Engine
	lastReload := e.Clock.Elapsed()
	e.AddPeriodicTask(func() {
		interval, now := time.Duration(e.Config().TLSReloadInterval)*time.Second, e.Clock.Elapsed()
		if interval > 0 && now-lastReload >= interval {
			lastReload = now
			go s.ReloadCertificates()
		}
	})
}

// TLSConfig returns the configuration of tls-port, which follows reloads.
func (s *Server) TLSConfig() *tls.Config { return s.listeners.certs.ServerConfig() }

// Serve accepts clients from l, and closes it with the server.
func (s *Server) Serve(l net.Listener) { s.serve("host", l) }

func (s *Server) serve(kind string, l net.Listener) {
	ls := &s.listeners
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.closed {
		_ = l.Close()
		return
	}
	ls.open = append(ls.open, listener{l, kind})
	l = reservingListener{l, s, kind}
	if kind == "http" {
		go s.options.HTTP(s, l)
	} else {
		s.transport.Serve(l)
	}
}

func (ls *listeners) all() []listener {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return slices.Clone(ls.open)
}

// Addrs returns the addresses on which the server speaks the Redis protocol.
func (s *Server) Addrs() []net.Addr {
	var addrs []net.Addr
	for _, l := range s.listeners.all() {
		if l.kind != "http" {
			addrs = append(addrs, l.Addr())
		}
	}
	return addrs
}

// Addr returns the address of the first listener, or nil if there is none.
func (s *Server) Addr() net.Addr {
	if addrs := s.Addrs(); len(addrs) > 0 {
		return addrs[0]
	}
	return nil
}

// close closes the listeners of one kind, or with "" all of them permanently.
func (ls *listeners) close(kind string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.closed = ls.closed || kind == ""
	ls.open = slices.DeleteFunc(ls.open, func(l listener) bool {
		if ls.closed || l.kind == kind {
			_ = l.Close()
			return true
		}
		return false
	})
}
