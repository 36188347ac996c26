package server

// Descriptors are reserved in tiers, from the limit down: data files, outbound
// connections, http-port and sentinel-port, and then clients. A listener refuses a
// connection that would use a higher tier, so the reserve also holds against sockets
// that maxclients does not count, such as those in a TLS handshake.

import (
	"crypto/tls"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const (
	// monitoringReserve keeps health checks and Sentinel queries working when clients
	// have used all their descriptors.
	monitoringReserve = 8
	// permanentDescriptors covers the standard streams, the runtime, listeners, locks and
	// the journal. Each epoll loop has descriptorsPerLoop more.
	permanentDescriptors = 20
	descriptorsPerLoop   = 2

	acceptRetryInterval = 100 * time.Millisecond
	maxClientsReply     = "-ERR max number of clients reached\r\n"
)

// outboundReserve returns the number of descriptors kept for connections to other servers.
func outboundReserve(c *config.Config, limit int) int {
	switch {
	case c.ClusterEnabled:
		return min(limit/4, 1024)
	case c.Grouped():
		return min(limit/4, 64)
	}
	return 8
}

// inboundReserve returns the number of descriptors that a listener of a kind leaves free.
func (s *Server) inboundReserve(kind string, limit int) int {
	if s.options.sentinel != nil {
		return s.options.sentinelReserve
	}
	reserve := vfs.FileDescriptorReserve + outboundReserve(s.options.Config, limit)
	if kind != "http" {
		reserve += monitoringReserve
	}
	return reserve
}

// clientCapacity returns the highest maxclients that a descriptor limit supports.
func (s *Server) clientCapacity(limit int) int {
	return limit - s.inboundReserve("tcp", limit) - permanentDescriptors - descriptorsPerLoop*s.options.Loops
}

// fitMaxClients lowers maxclients to the descriptor limit, before the engine reads it.
func (s *Server) fitMaxClients() error {
	c, limit := s.options.Config, vfs.DescriptorLimit()
	switch capacity := s.clientCapacity(limit); {
	case !s.options.Listen || c.MaxClients <= capacity:
	case capacity < 1:
		return fmt.Errorf("the open file limit of %d leaves no descriptor for a client: raise 'ulimit -n' to %d for maxclients %d",
			limit, limit-capacity+c.MaxClients, c.MaxClients)
	default:
		s.options.Logger.Warn("maxclients has been reduced to fit the open file limit; raise 'ulimit -n' for more clients",
			"requested", c.MaxClients, "maxclients", capacity, "open_file_limit", limit)
		c.MaxClients = capacity
	}
	return nil
}

// checkMaxClients refuses a CONFIG SET that raises maxclients past the descriptor limit.
func (s *Server) checkMaxClients(from, to *config.Config) error {
	capacity := s.clientCapacity(vfs.DescriptorLimit())
	if s.options.Listen && to.MaxClients > max(from.MaxClients, capacity) {
		return fmt.Errorf("The operating system is not able to handle the specified number of clients, try with %d", capacity) //nolint:staticcheck // Redis's text.
	}
	return nil
}

// reservingListener closes the connections that would use reserved descriptors.
type reservingListener struct {
	net.Listener
	server *Server
	kind   string
}

// Accept returns the next admitted connection. While the process has no free
// descriptor it sleeps between attempts, and connections wait in the backlog.
func (l reservingListener) Accept() (net.Conn, error) {
	for isLogged := false; ; {
		nc, err := l.Listener.Accept()
		switch {
		case vfs.IsDescriptorExhaustion(err):
			if !isLogged {
				l.server.Engine.Logger.Warn("Cannot accept connections until a file descriptor is free", "error", err)
			}
			isLogged = true
			time.Sleep(acceptRetryInterval)
		case err != nil || l.admit(nc):
			return nc, err
		}
	}
}

// admit reports whether nc leaves the reserve free, and otherwise closes it.
func (l reservingListener) admit(nc net.Conn) bool {
	secure, isTLS := nc.(*tls.Conn)
	if isTLS {
		nc = secure.NetConn()
	}
	socket, isSocket := nc.(syscall.Conn)
	if !isSocket {
		return true
	}
	raw, err := socket.SyscallConn()
	if err == nil && vfs.HasFreeDescriptors(raw, l.server.inboundReserve(l.kind, vfs.DescriptorLimit())) {
		return true
	}
	if !isTLS && l.kind != "http" {
		_, _ = nc.Write([]byte(maxClientsReply)) // It fits in a new socket's buffer, so it cannot block.
	}
	_ = nc.Close()
	if l.kind != "http" {
		e := l.server.Engine
		e.DoNow(func() { e.Stats.RejectedConnections++ })
	}
	return false
}
