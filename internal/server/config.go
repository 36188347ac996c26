package server

import (
	"errors"
	"slices"

	"github.com/redstart-db/redstart/internal/admin"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/command"
)

// configHooks returns what CONFIG SET must apply outside the engine.
func (s *Server) configHooks() []admin.ConfigHook {
	const tlsSettings = "tls-port tls-cert-file tls-key-file tls-ca-cert-file tls-ca-cert-dir tls-auth-clients tls-protocols " +
		"tls-ciphers tls-groups tls-session-caching tls-alt-cert-file tls-alt-key-file " +
		"tls-client-cert-file tls-client-key-file tls-replication tls-cluster"
	return []admin.ConfigHook{
		{Settings: tlsSettings, Apply: func(_, to *config.Config) error {
			return s.logConfigError(s.loadCertificates(to), "Unable to update TLS configuration. Check server logs.")
		}},
		{Settings: "bind port tls-port", Apply: s.rebindListeners},
		{Settings: "maxclients", Apply: s.checkMaxClients},
		// This comes last, since it cannot be undone until the engine has the Config.
		{Settings: "appendonly appendfsync save dbfilename stop-writes-on-bgsave-error", Apply: func(_, to *config.Config) error {
			return s.storage.Configure(to)
		}},
	}
}

// configureReplication passes a changed Config to PSYNC replication, which a group does not use.
func (s *Server) configureReplication(c *config.Config) {
	if !s.isGroupMember() {
		s.replication.Configure(c)
	}
}

func (s *Server) rebindListeners(from, to *config.Config) error {
	if !s.options.Listen {
		if from.Port == to.Port && from.TLSPort == to.TLSPort && slices.Equal(from.Bind, to.Bind) {
			return nil
		}
		return errors.New("the program that embeds the server chooses where it listens")
	}
	reply, moved := "Unable to listen on this port. Check server logs.", !slices.Equal(from.Bind, to.Bind)
	if moved {
		reply = "Failed to bind to specified addresses."
	}
	if moved || from.TLSPort != to.TLSPort {
		s.listeners.close("tls") // the two may be exchanging ports
	}
	var plain, secure, web error
	if moved || from.Port != to.Port {
		plain = s.listenTCP("tcp", to, to.Port)
	}
	if moved || from.TLSPort != to.TLSPort {
		secure = s.listenTCP("tls", to, to.TLSPort)
	}
	if moved || (from.TLSPort == 0) != (to.TLSPort == 0) {
		web = s.listenTCP("http", to, to.HTTPPort)
	}
	return s.logConfigError(errors.Join(plain, secure, web), reply)
}

// logConfigError logs err, if it is not nil, and returns the text that clients get.
func (s *Server) logConfigError(err error, reply string) error {
	if err == nil {
		return nil
	}
	s.Engine.Logger.Error("CONFIG SET failed", "error", err)
	return command.Error(reply)
}
