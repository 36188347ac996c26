// Package certs turns the tls-* settings into a TLS configuration that can be
// replaced while listeners use it. A failed reload changes nothing.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/redstart-db/redstart/internal/config"
)

// Store holds the configuration in use. It is safe for concurrent use.
type Store struct {
	current atomic.Pointer[tls.Config]
}

// Use makes c the configuration of every later handshake.
func (s *Store) Use(c *tls.Config) { s.current.Store(c) }

// ServerConfig returns a configuration for a listener, which follows Use.
func (s *Store) ServerConfig() *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.current.Load(), nil },
	}
}

// Load reads the files that c names. An error names the setting at fault.
func Load(c *config.Config) (*tls.Config, error) {
	if c.TLSCertFile == "" || c.TLSKeyFile == "" {
		return nil, errors.New("tls-port needs tls-cert-file and tls-key-file")
	}
	t, err := newBaseConfig(c)
	if err != nil {
		return nil, err
	}
	if err := addKeyPair(t, c, "tls", c.TLSCertFile, c.TLSKeyFile); err != nil {
		return nil, err
	}
	if err := addKeyPair(t, c, "tls-alt", c.TLSAltCertFile, c.TLSAltKeyFile); err != nil {
		return nil, err
	}
	if c.TLSAuthClients == "no" {
		return t, nil
	}
	t.ClientAuth = tls.RequireAndVerifyClientCert
	if c.TLSAuthClients == "optional" {
		t.ClientAuth = tls.VerifyClientCertIfGiven
	}
	if t.ClientCAs, err = loadAuthorities(c); err != nil {
		return nil, err
	}
	return t, nil
}

// newBaseConfig returns what inbound and outbound connections have in common.
func newBaseConfig(c *config.Config) (t *tls.Config, err error) {
	t = &tls.Config{
		MinVersion:             tls.VersionTLS12,
		SessionTicketsDisabled: !c.TLSSessionCaching,
		// Small first records help a browser paint early. Here they only add system calls.
		DynamicRecordSizingDisabled: true,
	}
	switch has12, has13 := slices.Contains(c.TLSProtocols, "TLSv1.2"), slices.Contains(c.TLSProtocols, "TLSv1.3"); {
	case len(c.TLSProtocols) == 0:
	case !has12 && !has13:
		return nil, errors.New("tls-protocols must include TLSv1.2 or TLSv1.3; older versions are not supported")
	case !has12:
		t.MinVersion = tls.VersionTLS13
	case !has13:
		t.MaxVersion = tls.VersionTLS12
	}
	if t.CipherSuites, err = ParseCipherList(c.TLSCiphers); err != nil {
		return nil, fmt.Errorf("tls-ciphers: %w", err)
	}
	if t.CurvePreferences, err = parseGroups(c.TLSGroups); err != nil {
		return nil, fmt.Errorf("tls-groups: %w", err)
	}
	return t, nil
}

// addKeyPair adds to t the certificate of the settings PREFIX-cert-file and
// PREFIX-key-file, unless both are empty.
func addKeyPair(t *tls.Config, c *config.Config, prefix, certFile, keyFile string) error {
	if certFile == "" && keyFile == "" {
		return nil
	}
	if certFile == "" || keyFile == "" {
		return fmt.Errorf("%s-cert-file and %[1]s-key-file must be set together", prefix)
	}
	certificate, err := tls.LoadX509KeyPair(c.Path(certFile), c.Path(keyFile))
	if err != nil {
		return fmt.Errorf("%s-cert-file %s and %[1]s-key-file %[3]s: %w", prefix, certFile, keyFile, err)
	}
	t.Certificates = append(t.Certificates, certificate)
	return nil
}

// loadAuthorities never falls back on the system's pool: any public certificate would then authenticate a
// client.
func loadAuthorities(c *config.Config) (*x509.CertPool, error) {
	if c.TLSCACertFile == "" && c.TLSCACertDir == "" {
		return nil, errors.New("tls-auth-clients needs tls-ca-cert-file or tls-ca-cert-dir; " +
			"set it to no to accept clients without a certificate")
	}
	pool := x509.NewCertPool()
	if c.TLSCACertFile != "" {
		pem, err := os.ReadFile(c.Path(c.TLSCACertFile))
		if err != nil {
			return nil, fmt.Errorf("tls-ca-cert-file: %w", err)
		}
		if !pool.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls-ca-cert-file: %s holds no PEM certificate", c.TLSCACertFile)
		}
	}
	if c.TLSCACertDir != "" {
		if err := AddDirectory(pool, c.Path(c.TLSCACertDir)); err != nil {
			return nil, fmt.Errorf("tls-ca-cert-dir: %w", err)
		}
	}
	return pool, nil
}

// AddDirectory adds the PEM certificates of the files in dir to pool. It fails if there is none.
func AddDirectory(pool *x509.CertPool, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	found := false
	for _, entry := range entries {
		// Such directories also hold keys, symbolic links and other files.
		if pem, err := os.ReadFile(filepath.Join(dir, entry.Name())); err == nil && pool.AppendCertsFromPEM(pem) {
			found = true
		}
	}
	if !found {
		return fmt.Errorf("%s holds no readable PEM certificate", dir)
	}
	return nil
}
