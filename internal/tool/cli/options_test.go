package cli

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/network/certs/certstest"
	"github.com/redstart-db/redstart/internal/server"
)

func TestHealthCheckOptionsWork(t *testing.T) {
	p := start(t, nil, "--requirepass", "p")
	expect(t, "PONG\n", "", "-p", p, "--no-auth-warning", "-a", "p", "-t", "59.5", "-e", "-2", "-4", "--verbose", "ping")
	expect(t, "PONG\n", "", "-p", p, "-a", "p", "-t", "0", "-6", "ping")
	expect(t, "probe\n", "", "-u", "valkey://:p@127.0.0.1:"+p, "--name", "probe", "client", "getname")
	t.Setenv("VALKEYCLI_AUTH", "p")
	expect(t, "PONG\n", "", "-p", p, "ping")
	expect(t, "PONG\n", "", "-p", start(t, nil), "-a", "unneeded", "ping")
	expect(t, "redstart-cli "+server.RedisVersion+" (redstart "+server.Version()+")\n", "", "-p", p, "--version")
}

func TestConnectTimeoutEndsALoginWithoutAReply(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	_, p, _ := net.SplitHostPort(silent.Addr().String())
	var stderr bytes.Buffer
	status := Main([]string{"-p", p, "-t", "0.01", "-a", "p", "ping"}, nil, io.Discard, &stderr)
	if text := stderr.String(); status != 1 || !strings.Contains(text, "deadline exceeded") && !strings.Contains(text, "timeout") {
		t.Errorf("got status %d and %q", status, text)
	}
}

func TestUnsupportedAndConflictingOptionsAreRefusedByName(t *testing.T) {
	p := start(t, nil)
	for _, name := range unsupportedOptions {
		expect(t, "!--"+name+" is not supported", "", "-p", p, "--"+name, "1")
	}
	expect(t, "!-scan and -pipe cannot be combined", "", "-p", p, "--pipe", "--scan")
	expect(t, "!take no command", "", "-p", p, "--scan", "x")
	expect(t, `!"-1" for flag -t`, "", "-p", p, "-t", "-1", "ping")
	expect(t, `!no argument equals "tag"`, "", "-p", p, "-X", "tag", "ping")
}

func TestOutputFormats(t *testing.T) {
	p := start(t, nil)
	const (
		list   = `return {1, "a\"é\n", false, {}, {2, {ok = "X"}}}`
		resp3  = `redis.setresp(3) return {true, {map = {[1] = 2}}, {double = 1.5}}`
		notAll = `redis.setresp(3) return {"\255", {double = 1/0}, {err = "E x"}}`
	)
	for _, tc := range []struct{ options, script, expected string }{
		{"--csv", list, `1,"a\"\xc3\xa9\n",NULL,,2,"X"`},
		{"--csv -3", resp3, `true,1,2,1.5`},
		{"--json", list, `[1,"a\"é\n",null,[],[2,"X"]]`},
		{"--json", resp3, `[true,{"1":2},1.5]`},
		{"-2 --json", resp3, `[1,[1,2],"1.5"]`},
		{"--json", notAll, `["\\xff","inf",{"error":"E x"}]`},
		{"--quoted-json", list, `[1,"a\\\"\\xc3\\xa9\\n",null,[],[2,"X"]]`},
		{"-d ,", list, "1,a\"é\n,,,2,X"},
	} {
		expect(t, tc.expected+"\n", "", append(strings.Fields(tc.options), "-p", p, "EVAL", tc.script, "0")...)
	}
	expect(t, "x", "", "-p", p, "-D", "", "ECHO", "x")
	expect(t, "OK\n\nOK\nPONG\n", "client tracking on\nget k\nset k v\nping", "-p", p, "-3", "--show-pushes", "no")
}

func TestArgumentsComeFromInputQuotesAndScriptFiles(t *testing.T) {
	p := start(t, nil)
	expect(t, "OK\n", "a\x00b", "-p", p, "-X", "tag", "SET", "k", "tag", "NX")
	expect(t, "a\x00b\n", "", "-p", p, "--quoted-input", "GET", `"\x6b"`)
	script := filepath.Join(t.TempDir(), "script.lua")
	check(t, os.WriteFile(script, []byte("return {#KEYS, #ARGV, ARGV[1]}"), 0o600))
	expect(t, "2\n1\nv\n", "", "-p", p, "--eval", script, "a", "b", ",", "v")
	expect(t, "0\n0\n", "", "-p", p, "--eval", script)
}

func TestPipeCountsRepliesAndScanListsKeys(t *testing.T) {
	p := start(t, nil)
	expect(t, "errors: 0, replies: 2\n", "*3\r\n$3\r\nSET\r\n$2\r\na1\r\n$1\r\nv\r\nSET b1 v", "-p", p, "--pipe")
	expect(t, "!unknown command", "nonsense\nSET c1 v\n", "-p", p, "--pipe")
	expect(t, "!--pipe stopped after 0 replies", "BLPOP none 0\n", "-p", p, "--pipe", "--pipe-timeout", "0.01")
	expect(t, "!NOAUTH", "PING\n", "-p", start(t, nil, "--requirepass", "p"), "--pipe")
	expect(t, "c1\n", "", "-p", p, "--scan", "--pattern", "c*", "--count", "1")
	expect(t, "b1\n", "", "-p", p, "--scan", "--quoted-pattern", `"\x62*"`)
}

func TestSnapshotIsDownloaded(t *testing.T) {
	p := start(t, nil)
	expect(t, "OK\n", "", "-p", p, "SET", "the-key", "v")
	expect(t, "!not a regular file", "", "-p", p, "--rdb", t.TempDir())
	for option, hasKeys := range map[string]bool{"--rdb": true, "--functions-rdb": false} {
		path := filepath.Join(t.TempDir(), "backup.rdb")
		expect(t, "", "", "-p", p, option, path)
		data, err := os.ReadFile(path)
		check(t, err)
		if !bytes.HasPrefix(data, []byte("REDIS")) || bytes.Contains(data, []byte("the-key")) != hasKeys || data[len(data)-9] != 0xff {
			t.Errorf("%s wrote %q", option, data)
		}
	}
}

func TestServerIsVerifiedByCACertDirOrNotAtAll(t *testing.T) {
	ca := certstest.NewAuthority(t)
	p := start(t, &tls.Config{Certificates: []tls.Certificate{ca.Sign(t, "server").Certificate}, MaxVersion: tls.VersionTLS12})
	expect(t, "PONG\n", "", "-p", p, "--cacertdir", filepath.Dir(ca.CertFile), "PING")
	expect(t, "!unknown authority", "", "-p", p, "--cacertdir", filepath.Dir(certstest.NewAuthority(t).CertFile), "PING")
	expect(t, "PONG\n", "", "-p", p, "--tls", "--insecure", "PING")
	expect(t, "!handshake failure", "", "-p", p, "--tls", "--insecure", "--tls-ciphers", "aRSA", "PING")
}
