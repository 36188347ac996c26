package server_test

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/network/certs/certstest"
	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// newMutualTLSOptions returns settings whose server certificate is refused as a
// client's, so that an outbound connection works only with the client certificate.
func newMutualTLSOptions(t *testing.T) []string {
	ca := certstest.NewAuthority(t)
	server, client := ca.Sign(t, "server", x509.ExtKeyUsageServerAuth), ca.Sign(t, "client", x509.ExtKeyUsageClientAuth)
	return []string{
		"--bind", "127.0.0.1", "--tls-ca-cert-file", ca.CertFile, "--tls-cert-file", server.CertFile, "--tls-key-file", server.KeyFile,
		"--tls-client-cert-file", client.CertFile, "--tls-client-key-file", client.KeyFile,
	}
}

func TestMigrateUsesTLSUnderTLSCluster(t *testing.T) {
	shared, plain, secure := newMutualTLSOptions(t), FreePort(t), FreePort(t)
	Start(t, append([]string{"--port", "0", "--tls-port", secure}, shared...)...)
	Start(t, append([]string{"--port", plain, "--tls-cluster", "yes"}, shared...)...)
	c := Dial(t, "tcp", "127.0.0.1:"+plain)
	c.Expect("OK", "SET", "k", "v")
	c.Expect("OK", "MIGRATE", "127.0.0.1", secure, "k", "0", "60000")
}

func TestReplicaPresentsTheClientCertificate(t *testing.T) {
	shared, secure := newMutualTLSOptions(t), FreePort(t)
	Start(t, append([]string{"--port", "0", "--tls-port", secure}, shared...)...).Connect().Expect("OK", "SET", "k", "v")
	c := Start(t, append([]string{"--port", FreePort(t), "--tls-replication", "yes", "--replicaof", "127.0.0.1", secure}, shared...)...).Connect()
	for start := time.Now(); Format(c.Do("GET", "k")) != "v"; time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("the replica has not synchronized:\n%s", Format(c.Do("INFO", "replication")))
		}
	}
}

func TestUnusableClientCertificateIsRefusedAtStartAndByConfigSet(t *testing.T) {
	options := append(newMutualTLSOptions(t), "--port", FreePort(t), "--tls-replication", "yes")
	if _, err := TryStart(t, vfs.NewMem(), append(options, "--tls-client-key-file", "")...); err == nil || !strings.Contains(err.Error(), "tls-client-key-file") {
		t.Errorf("a start without the key gave %v", err)
	}
	Start(t, options...).Connect().Expect("Unable to update TLS", "CONFIG", "SET", "tls-client-cert-file", "missing.pem")
}
