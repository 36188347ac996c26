package server

import "net"

// initReplication must run before any listener opens, so that a replica never reports itself
// as a primary.
func (s *Server) initReplication() {
	s.replication.InGroup = s.isGroupMember()
	s.replication.ScriptSources = s.scripts.PinnedSources
	s.replication.Init(s.Engine, s.storage.Store, s.replicaPort)
	s.storage.Replicas = &s.replication
}

// replicaPort returns the port to which replicas of this server connect.
func (s *Server) replicaPort() int {
	secure := s.Engine.Config().TLSReplication
	for _, l := range s.listeners.all() {
		if tcp, ok := l.Addr().(*net.TCPAddr); ok && (l.kind == "host" || secure == (l.kind == "tls")) {
			return tcp.Port
		}
	}
	return 0
}
