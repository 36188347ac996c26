package server_test

import (
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/certs/certstest"
	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func TestPortChangeRebindsOrRollsBack(t *testing.T) {
	first := FreePort(t)
	f := Start(t, "--bind", "127.0.0.1", "--port", first)
	c := Dial(t, "tcp", "127.0.0.1:"+first)
	taken, _ := Listen(t)
	c.Expect("(possibly related to argument 'port') - Unable to listen", "CONFIG", "SET", "maxmemory", "1gb", "port", taken)
	Dial(t, "tcp", "127.0.0.1:"+first).Expect("[maxmemory 0]", "CONFIG", "GET", "maxmemory")

	second := FreePort(t)
	c.Expect("OK", "CONFIG", "SET", "port", second)
	Dial(t, "tcp", "127.0.0.1:"+second).Expect("tcp_port:"+second, "INFO", "server")
	c.Expect("PONG", "PING")
	if len(f.Addrs()) != 1 {
		t.Errorf("listening on %v", f.Addrs())
	}
}

func TestStartFailsWithoutItsAddresses(t *testing.T) {
	taken, _ := Listen(t)
	for expected, args := range map[string][]string{
		"127.0.0.1:" + taken: {"--bind", "-127.0.0.1", "--port", taken},
		"nowhere to listen":  {"--bind", "127.0.0.1", "--port", "0"},
		"tls-cert-file":      {"--bind", "127.0.0.1", "--port", "0", "--tls-port", FreePort(t)},
	} {
		if _, err := TryStart(t, vfs.NewMem(), args...); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %s", args, err, expected)
		}
	}
}

func TestUnixSocketReplacesOnlyAStaleOne(t *testing.T) {
	dir, err := os.MkdirTemp("", "s") // the name from t.TempDir can be too long for a socket
	Check(t, err)
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	path := filepath.Join(dir, "s")
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	Check(t, err)
	stale.SetUnlinkOnClose(runtime.GOOS == "windows")
	Check(t, stale.Close())

	args := []string{"--bind", "", "--unixsocket", path, "--unixsocketperm", "600"}
	Start(t, args...)
	if _, err := TryStart(t, vfs.NewMem(), args...); err == nil {
		t.Error("a second server took the socket of the first")
	}
	Dial(t, "unix", path).Expect("flags=U", "CLIENT", "INFO")
	if info, err := os.Stat(path); runtime.GOOS != "windows" && (err != nil || info.Mode().Perm() != 0o600) {
		t.Errorf("the socket is %v, %v", info, err)
	}
}

// remoteListener makes loopback connections seem to come from another machine.
type remoteListener struct{ net.Listener }

type remoteConn struct{ net.Conn }

func (l remoteListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return remoteConn{conn}, err
}

func (remoteConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

func TestRemoteClientsAreRestricted(t *testing.T) {
	f := Start(t, "--enable-debug-command", "local", "--enable-protected-configs", "local")
	_, l := Listen(t)
	f.Serve(remoteListener{l})
	reply, err := Dial(t, "tcp", l.Addr().String()).Replies.Read()
	Check(t, err)
	if !strings.HasPrefix(Format(reply), "DENIED Redis is running in protected mode") {
		t.Errorf("got %s", Format(reply))
	}
	local := f.Connect()
	local.Expect("OK", "CONFIG", "SET", "requirepass", "secret")
	remote := Dial(t, "tcp", l.Addr().String())
	remote.Expect("OK", "AUTH", "secret")
	remote.Expect("DEBUG command not allowed", "DEBUG", "SLEEP", "0")
	remote.Expect("can't set protected config", "CONFIG", "SET", "dbfilename", "x.rdb")
	local.Expect("OK", "DEBUG", "SLEEP", "0")
	local.Expect("OK", "CONFIG", "SET", "requirepass", "", "protected-mode", "no")
	Dial(t, "tcp", l.Addr().String()).Expect("PONG", "PING")
	Start(t).Connect().Expect("DEBUG command not allowed", "DEBUG", "SLEEP", "0")
}

func TestTLSLogsInByCertificateAndReloads(t *testing.T) {
	ca, port := certstest.NewAuthority(t), FreePort(t)
	first, second, third := ca.Sign(t, "first"), ca.Sign(t, "second"), ca.Sign(t, "third")
	f := Start(t, "--bind", "127.0.0.1", "--port", "0", "--tls-port", port, "--tls-auth-clients-user", "CN",
		"--tls-cert-file", first.CertFile, "--tls-key-file", first.KeyFile, "--tls-ca-cert-file", ca.CertFile,
		"--requirepass", "secret", "--user", "app", "on", "+@all")
	connect := func(as *certstest.Identity, expectedServer string) *Client {
		t.Helper()
		conn, err := tls.Dial("tcp", "127.0.0.1:"+port, ca.ClientConfig(as))
		Check(t, err)
		if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != expectedServer {
			t.Errorf("the server presented %q, expected %q", got, expectedServer)
		}
		return NewClient(t, conn)
	}
	app := ca.Sign(t, "app")
	c := connect(app, "first")
	c.Expect("app", "ACL", "WHOAMI")
	connect(ca.Sign(t, "unknown"), "first").Expect("NOAUTH", "PING")
	connect(nil, "first").ExpectClosed("PING")

	c.Expect("Unable to update TLS configuration", "CONFIG", "SET", "tls-cert-file", second.CertFile)
	connect(app, "first")
	c.Expect("OK", "CONFIG", "SET", "tls-cert-file", second.CertFile, "tls-key-file", second.KeyFile)
	connect(app, "second")

	Check(t, os.Rename(third.CertFile, second.CertFile))
	f.ReloadCertificates() // half way through a renewal, the key does not match
	connect(app, "second")
	Check(t, os.Rename(third.KeyFile, second.KeyFile))
	f.ReloadCertificates()
	connect(app, "third")
	c.Expect("acl_access_denied_tls_cert:1", "INFO", "stats")
}
