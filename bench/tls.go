//go:build linux

package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/bench/report"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

// prepareTLS gives the server a certificate and a port for the load, and returns its settings.
func (s *server) prepareTLS(ctx context.Context, plainPort int) ([]string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(24 * time.Hour)}
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	bundle := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	file := filepath.Join(s.session.dir, s.name+".pem")
	if err := os.WriteFile(file, bundle, 0o600); err != nil {
		return nil, err
	}
	s.tls = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost", MinVersion: tls.VersionTLS13}
	s.tls.RootCAs.AppendCertsFromPEM(bundle)

	s.port = plainPort + len(report.Servers)
	if plainPort == 0 {
		s.port, err = refserver.FreePort(ctx)
	}
	return []string{
		"--tls-port", strconv.Itoa(s.port), "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no",
	}, err
}
