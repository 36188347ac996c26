// Package certstest makes throwaway certificates for tests.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Identity is a certificate and its key, in memory and as PEM files.
type Identity struct {
	tls.Certificate
	CertFile, KeyFile string
}

// NewAuthority returns a self-signed identity that can sign others.
func NewAuthority(tb testing.TB) *Identity {
	tb.Helper()
	return issue(tb, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
}

// Sign returns an identity with the given common name, good for a client or
// for a server on 127.0.0.1. Any usages restrict it to those.
func (ca *Identity) Sign(tb testing.TB, name string, usages ...x509.ExtKeyUsage) *Identity {
	tb.Helper()
	return issue(tb, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, ExtKeyUsage: usages,
	}, ca)
}

// ClientConfig trusts ca, and presents the client certificate as, unless that is nil.
func (ca *Identity) ClientConfig(as *Identity) *tls.Config {
	c := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1", MinVersion: tls.VersionTLS12}
	c.RootCAs.AddCert(ca.Leaf)
	if as != nil {
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &as.Certificate, nil }
	}
	return c
}

func issue(tb testing.TB, template *x509.Certificate, ca *Identity) *Identity {
	tb.Helper()
	check := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template.NotAfter = time.Now().Add(24 * time.Hour)
	parent, signer := template, any(key)
	if ca != nil {
		parent, signer = ca.Leaf, ca.PrivateKey
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)

	dir := tb.TempDir()
	id := &Identity{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	check(os.WriteFile(id.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	check(os.WriteFile(id.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	id.Certificate, err = tls.LoadX509KeyPair(id.CertFile, id.KeyFile)
	check(err)
	return id
}
