package certs

import (
	"crypto/tls"

	"github.com/redstart-db/redstart/internal/config"
)

// Client returns the configuration for connecting to another server, whose
// certificate must come from one of c's authorities and name its host. It
// presents tls-client-cert-file, or without one tls-cert-file.
func Client(c *config.Config) (*tls.Config, error) {
	t, err := newBaseConfig(c)
	if err != nil {
		return nil, err
	}
	if hasClientCertificate(c) {
		err = addKeyPair(t, c, "tls-client", c.TLSClientCertFile, c.TLSClientKeyFile)
	} else if c.TLSCertFile != "" {
		err = addKeyPair(t, c, "tls", c.TLSCertFile, c.TLSKeyFile)
	}
	if err != nil {
		return nil, err
	}
	t.RootCAs, err = loadAuthorities(c)
	return t, err
}

// CheckClient returns an error if outbound connections use TLS and the client
// certificate of c is unusable, which would otherwise show only at the next dial.
func CheckClient(c *config.Config) error {
	if !hasClientCertificate(c) || !c.TLSReplication && !c.Cluster.TLS {
		return nil
	}
	_, err := Client(c)
	return err
}

func hasClientCertificate(c *config.Config) bool {
	return c.TLSClientCertFile != "" || c.TLSClientKeyFile != ""
}
