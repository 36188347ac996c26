package certs

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/certs/certstest"
)

func load(t *testing.T, ca, server *certstest.Identity, options ...string) (*tls.Config, error) {
	t.Helper()
	c, err := config.Load(append([]string{
		"--tls-cert-file", server.CertFile, "--tls-key-file", server.KeyFile, "--tls-ca-cert-file", ca.CertFile,
	}, options...))
	if err != nil {
		t.Fatal(err)
	}
	return Load(c)
}

// handshake returns the server's side of the outcome.
func handshake(t *testing.T, server, client *tls.Config) error {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	raw, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, tls.Client(raw, client))
		raw.Close()
	}()
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	_, err = accepted.Write([]byte("hello"))
	return err
}

func TestSettingsDecideWhoConnects(t *testing.T) {
	ca := certstest.NewAuthority(t)
	server := ca.Sign(t, "server")
	known, anonymous := ca.ClientConfig(ca.Sign(t, "app")), ca.ClientConfig(nil)
	foreign := ca.ClientConfig(certstest.NewAuthority(t).Sign(t, "app"))
	old := known.Clone()
	old.MaxVersion, old.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256}
	onlyP256 := known.Clone()
	onlyP256.CurvePreferences = []tls.CurveID{tls.CurveP256}
	for i, tc := range []struct {
		options  []string
		client   *tls.Config
		expected bool
	}{
		{nil, known, true},
		{nil, anonymous, false},
		{nil, foreign, false},
		{[]string{"--tls-auth-clients", "optional"}, anonymous, true},
		{[]string{"--tls-auth-clients", "optional"}, foreign, false},
		{[]string{"--tls-auth-clients", "no"}, anonymous, true},
		{[]string{"--tls-ca-cert-file", "", "--tls-ca-cert-dir", filepath.Dir(ca.CertFile)}, known, true},
		{[]string{"--tls-protocols", "TLSv1.3"}, old, false},
		{[]string{"--tls-protocols", "TLSv1 TLSv1.1 TLSv1.2"}, old, true},
		{[]string{"--tls-groups", "X25519:prime256v1"}, onlyP256, true},
		{[]string{"--tls-groups", "X25519"}, onlyP256, false},
		{[]string{"--tls-ciphers", "ECDHE-ECDSA-AES128-GCM-SHA256"}, old, true},
		{[]string{"--tls-ciphers", "ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-ECDSA-AES256-SHA"}, old, false},
	} {
		loaded, err := load(t, ca, server, tc.options...)
		if err != nil {
			t.Fatal(err)
		}
		var store Store
		store.Use(loaded)
		if err := handshake(t, store.ServerConfig(), tc.client); (err == nil) != tc.expected {
			t.Errorf("case %d, %q: %v", i, tc.options, err)
		}
	}
}

func TestBadSettingIsNamed(t *testing.T) {
	ca := certstest.NewAuthority(t)
	server := ca.Sign(t, "server")
	for expected, options := range map[string][]string{
		"needs tls-cert-file":                   {"--tls-key-file", ""},
		"does not match":                        {"--tls-key-file", ca.KeyFile},
		"needs tls-ca-cert-file":                {"--tls-ca-cert-file", ""},
		"holds no PEM certificate":              {"--tls-ca-cert-file", ca.KeyFile},
		"tls-ca-cert-dir":                       {"--tls-ca-cert-dir", t.TempDir()},
		`tls-ciphers: "FIPS" is not`:            {"--tls-ciphers", "HIGH:!FIPS"},
		"selects no supported suite":            {"--tls-ciphers", "RC4-MD5:MEDIUM"},
		"must include TLSv1.2":                  {"--tls-protocols", "TLSv1 TLSv1.1"},
		`tls-groups: "ffdhe2048"`:               {"--tls-groups", "X25519:ffdhe2048"},
		"tls-alt-key-file must be set together": {"--tls-alt-cert-file", server.CertFile},
	} {
		if _, err := load(t, ca, server, options...); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
}

func TestCipherListSelectsAsOpenSSLDoes(t *testing.T) {
	const (
		gcm    = "ECDHE-RSA-AES128-GCM-SHA256 ECDHE-RSA-AES256-GCM-SHA384"
		chacha = "ECDHE-RSA-CHACHA20-POLY1305"
	)
	for list, expected := range map[string]string{
		"DEFAULT:!MEDIUM:!ECDSA:!SHA1":                gcm + " " + chacha,
		"!AES:HIGH:!aNULL:!MD5:!aECDSA:AES:@STRENGTH": chacha,
		"aRSA:-AES:EECDH+aRSA+AESGCM:+CBC":            gcm + " " + chacha,
		"DHE-RSA-AES128-GCM-SHA256," + chacha:         chacha,
		"TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256": chacha,
	} {
		ids, err := ParseCipherList(list)
		var names []string
		for _, id := range ids {
			names = append(names, openSSLNames.Replace(tls.CipherSuiteName(id)))
		}
		slices.Sort(names)
		if err != nil || strings.Join(names, " ") != expected {
			t.Errorf("%s: got %q, %v; expected %s", list, names, err, expected)
		}
	}
}

func TestAlternativeCertificateIsOfferedAfterTheFirst(t *testing.T) {
	ca := certstest.NewAuthority(t)
	first, second := ca.Sign(t, "first"), ca.Sign(t, "second")
	loaded, err := load(t, ca, first, "--tls-alt-cert-file", second.CertFile, "--tls-alt-key-file", second.KeyFile)
	if err != nil {
		t.Fatal(err)
	}
	if len(loaded.Certificates) != 2 || !loaded.Certificates[1].Leaf.Equal(second.Leaf) {
		t.Errorf("got %d certificates, expected tls-alt-cert-file as the second", len(loaded.Certificates))
	}
}

func TestOutboundConnectionPresentsTheClientCertificate(t *testing.T) {
	ca := certstest.NewAuthority(t)
	server, client := ca.Sign(t, "server", x509.ExtKeyUsageServerAuth), ca.Sign(t, "client", x509.ExtKeyUsageClientAuth)
	inbound, err := load(t, ca, server)
	if err != nil {
		t.Fatal(err)
	}
	for _, hasClientPair := range []bool{false, true} {
		c := config.Default()
		c.TLSCertFile, c.TLSKeyFile, c.TLSCACertFile = server.CertFile, server.KeyFile, ca.CertFile
		if hasClientPair {
			c.TLSClientCertFile, c.TLSClientKeyFile = client.CertFile, client.KeyFile
		}
		outbound, err := Client(c)
		if err != nil {
			t.Fatal(err)
		}
		outbound.ServerName = "127.0.0.1"
		if err := handshake(t, inbound, outbound); (err == nil) != hasClientPair {
			t.Errorf("hasClientPair %t: %v", hasClientPair, err)
		}
	}
}
