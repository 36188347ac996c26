package cli

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/certs/certstest"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns the port of a server, which uses TLS if tlsConfig is not nil.
func start(t *testing.T, tlsConfig *tls.Config, settings ...string) string {
	t.Helper()
	t.Setenv("REDISCLI_AUTH", "")
	t.Setenv("VALKEYCLI_AUTH", "")
	c, err := config.Load(settings)
	check(t, err)
	s, err := server.Open(server.Options{Config: c, FS: vfs.NewMem()})
	check(t, err)
	t.Cleanup(func() { s.Close() })
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	_, port, _ := net.SplitHostPort(l.Addr().String())
	if tlsConfig != nil {
		l = tls.NewListener(l, tlsConfig)
	}
	s.Serve(l)
	return port
}

// expect runs the client. If expected starts with "!", it must fail and print the rest.
func expect(t *testing.T, expected, input string, args ...string) {
	t.Helper()
	var out, stderr bytes.Buffer
	status := Main(args, strings.NewReader(input), &out, &stderr)
	if message, fails := strings.CutPrefix(expected, "!"); fails {
		if status != 1 || !strings.Contains(stderr.String(), message) {
			t.Errorf("%q: got status %d and %q, expected a failure with %q", args, status, &stderr, message)
		}
	} else if status != 0 || out.String() != expected {
		t.Errorf("%q: got status %d, %q and %q, expected %q", args, status, &out, &stderr, expected)
	}
}

func TestOutputIsRawInAPipeAndTypedOnRequest(t *testing.T) {
	p := start(t, nil)
	expect(t, "2\n", "b\x00\n", "-p", p, "-x", "RPUSH", "l", "a")
	expect(t, "a\nb\x00\n\n", "", "-p", p, "LRANGE", "l", "0", "-1")
	expect(t, "1\n2\n", "", "-p", p, "-r", "2", "INCR", "n")
	expect(t, "!WRONGTYPE", "", "-p", p, "GET", "l")
	expect(t, "1) \"a\"\n2) \"b\\x00\\n\"\n", "", "-p", p, "--no-raw", "LRANGE", "l", "0", "-1")
	expect(t, "1) (integer) 1\n2) 1) (nil)\n   2) (empty array)\n3) \ufffd[2J\n", "",
		"-p", p, "--no-raw", "EVAL", `return {1, {false, {}}, {ok = "\27[2J"}}`, "0")
	expect(t, "(integer) 1\n1# \"f\" => \"v\"\n(integer) 1\n(double) 1.5\n", "hset h f v\nhgetall h\nzadd z 1.5 m\nzscore z m",
		"-p", p, "--no-raw", "-3")
	expect(t, "# Cluster\ncluster_enabled:0\n", "", "-p", p, "--no-raw", "INFO", "cluster")
}

func TestLinesRunInOrderAndStopAtOneThatCannotBeRead(t *testing.T) {
	p := start(t, nil)
	expect(t, "OK\nx y\n", "set k \"x y\"\r\n\nget k", "-p", p)
	expect(t, "!unknown command", "nonsense\nset after 1\n", "-p", p)
	expect(t, "!line 2: a quote", "multi\nset a \"1\nset after 2\nexec\n", "-p", p)
	expect(t, "1\n", "", "-p", p, "GET", "after")
	for _, protocol := range []string{"-3=false", "-3"} {
		expect(t, "unsubscribe\na\n0\nunsubscribe\nb\n0\nPONG\n", "unsubscribe a b\nping\n", "-p", p, protocol)
	}
	expect(t, "", "", "-p", p, "SHUTDOWN", "NOSAVE")
}

func TestAuthenticatesAndSelectsByOptionsURLOrEnvironment(t *testing.T) {
	p := start(t, nil, "--requirepass", "p@ss", "--user", "ann", "on", ">hers", "+@all", "~*")
	expect(t, "!NOAUTH", "", "-p", p, "PING")
	expect(t, "!AUTH failed: WRONGPASS", "", "-p", p, "-a", "wrong", "PING")
	expect(t, "!SELECT failed", "", "-p", p, "-a", "p@ss", "-n", "99", "SET", "k", "lost")
	expect(t, "OK\n", "", "-h", "127.0.0.1", "-p", p, "-a", "p@ss", "-n", "2", "SET", "k", "v")
	expect(t, "v\n", "", "-u", "redis://:p%40ss@127.0.0.1:"+p+"/2", "GET", "k")
	expect(t, "ann\nv\n", "acl whoami\nget k", "-n", "2", "-u", "redis://ann:hers@127.0.0.1:"+p)
	expect(t, "!-u needs", "", "-u", "http://127.0.0.1:"+p, "PING")
	// After QUIT it reconnects with the same user and database.
	expect(t, "OK\nOK\nQUEUED\nOK\nOK\nann\nv\n", "auth ann hers\nmulti\nselect 2\nexec\nquit\nacl whoami\nget k", "-p", p)
	t.Setenv("REDISCLI_AUTH", "p@ss")
	expect(t, "PONG\n", "", "-p", p, "PING")
}

func TestTLSVerifiesTheServerAndPresentsACertificate(t *testing.T) {
	ca := certstest.NewAuthority(t)
	me := ca.Sign(t, "me")
	p := start(t, &tls.Config{
		Certificates: []tls.Certificate{ca.Sign(t, "server").Certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: ca.ClientConfig(nil).RootCAs,
	})
	clientArgs := []string{"--cert", me.CertFile, "--key", me.KeyFile, "PING"}
	expect(t, "PONG\n", "", append([]string{"-p", p, "--tls", "--cacert", ca.CertFile}, clientArgs...)...)
	expect(t, "!unknown authority", "", append([]string{"-p", p, "--tls", "--cacert", certstest.NewAuthority(t).CertFile}, clientArgs...)...)
	expect(t, "!other", "", append([]string{"-p", p, "--sni", "other", "--cacert", ca.CertFile}, clientArgs...)...)
}

func TestSubscribingAndMonitoringPrintUntilTheConnectionEnds(t *testing.T) {
	for command, expected := range map[string][2]string{"SUBSCRIBE news": {"1", "hello"}, "MONITOR": {"OK", `"news" "hello"`}} {
		p := start(t, nil)
		printed, out := io.Pipe()
		go func() {
			Main(append([]string{"-p", p}, strings.Fields(command)...), nil, out, io.Discard)
			out.Close()
		}()
		lines := bufio.NewScanner(printed)
		waitForLine := func(end string) {
			for !strings.HasSuffix(lines.Text(), end) {
				if !lines.Scan() {
					t.Fatalf("%s ended before %q", command, end)
				}
			}
		}
		waitForLine(expected[0])
		Main([]string{"-p", p, "PUBLISH", "news", "hello"}, nil, io.Discard, io.Discard)
		waitForLine(expected[1])
		expect(t, "", "", "-p", p, "SHUTDOWN", "NOSAVE")
		_, err := io.Copy(io.Discard, printed)
		check(t, err)
	}
}

func newPrompt(t *testing.T, history string) *prompt {
	t.Helper()
	c := &client{options: options{host: "127.0.0.1", port: start(t, nil), format: formatTyped}, out: bufio.NewWriter(io.Discard), stderr: io.Discard}
	check(t, c.connect(t.Context()))
	t.Cleanup(c.disconnect)
	p := &prompt{client: c, history: openHistory(history, func(string) {}, io.Discard)}
	p.loadCommandNames()
	return p
}

func TestHistoryNeverStoresAPassword(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	p := newPrompt(t, path)
	for line := range strings.Lines(`set k v
		AUTH s3cret
		auht s3cret
		auth "s3cret
		s3cret
		hello 3 auth default s3cret
		hello 3 auht default s3cret
		acl setuser ann >s3cret
		acl setusr ann >s3cret
		config set requirepas s3cret
		config-7f3a set requirepass s3cret
		migrate 127.0.0.1 ` + p.port + ` nokey 0 1 auth s3cret
		config set maxmemory 0 requirepass s3cret
		lpush k wrong-type`) {
		p.runLine(strings.TrimSpace(line))
	}
	var recalled []string
	openHistory(path, func(line string) { recalled = append(recalled, line) }, io.Discard)
	if expected := []string{"set k v", "lpush k wrong-type"}; !slices.Equal(recalled, expected) {
		t.Errorf("got %q, expected %q", recalled, expected)
	}
	if info, err := os.Stat(path); err != nil || os.PathSeparator == '/' && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is not private: %v, %v", info, err)
	}
}

func TestCompletionComesFromTheServer(t *testing.T) {
	p := newPrompt(t, "")
	for line, expected := range map[string][]string{
		"topk": {"topkeys "}, "CONFIG RE": {"CONFIG RESETSTAT ", "CONFIG REWRITE "}, "help hgeta": {"help hgetall "}, "get k": nil,
	} {
		if got := p.complete(line); !slices.Equal(got, expected) {
			t.Errorf("%q: got %q, expected %q", line, got, expected)
		}
	}
}
