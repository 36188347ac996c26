package config

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCommandLineFormsOfRedisAreAccepted(t *testing.T) {
	for _, tc := range []struct {
		args     []string
		expected Pair
	}{
		{[]string{"--save", `""`}, Pair{"save", ""}},
		{[]string{"--save", "''"}, Pair{"save", ""}},
		{[]string{`--save ""`}, Pair{"save", ""}},
		{[]string{"--save", "60", "1", "--save", `""`}, Pair{"save", ""}},
		{[]string{"--save", `"60" '1'`}, Pair{"save", "60 1"}},
		{[]string{"--bind", `"127.0.0.1"`}, Pair{"bind", "127.0.0.1"}},
		{[]string{"--bind", `""`}, Pair{"bind", ""}},
		{[]string{"--latency-tracking-info-percentiles", `""`}, Pair{"latency-tracking-info-percentiles", ""}},
		{[]string{"--requirepass", `""`}, Pair{"requirepass", `""`}},
		{[]string{"--maxmemory-spare", "it's"}, Pair{"maxmemory-spare", "it's"}},
		{[]string{"--maxmemory", "1", "--maxmemory", ""}, Pair{"maxmemory", "0"}},
		{[]string{"", "--timeout", "1"}, Pair{"timeout", "1"}},
		{[]string{"--timeout", "1", "--"}, Pair{"timeout", "1"}},
	} {
		expect(t, mustLoad(t, tc.args...), tc.expected)
	}
}

func TestFileLinesOfRedisAndValkeyAreAccepted(t *testing.T) {
	for line, expected := range map[string]string{
		"aof-timestamp-enabled yes": "yes",
		"save":                      "", "save +60 01": "60 1", "bind": "", "latency-tracking-info-percentiles": "",
		"proto-max-bulk-len 4gb": "4294967296", `dbfilename ""`: "", `unixsocketperm ""`: "0",
		"repl-backlog-ttl 9999999999": "2147483647", "hz 0": "1", "hz 1000": "500", "io-threads 200": "200", "rdbcompression lz4": "yes",
		"shutdown-on-sigterm failover safe": "safe failover", "oom-score-adj relative": "yes",
		`tls-protocols "TLSv1.1 TLSv1.2"`: "TLSv1.1 TLSv1.2", "repl-compression no": "no", "locale-collate C": "C",
		"cluster-replica-no-failover yes": "yes",
		"tls-ciphersuites TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256": "TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256",
	} {
		expect(t, mustLoad(t, writeFile(t, t.TempDir(), "redis.conf", line)), Pair{strings.Fields(line)[0], expected})
	}
}

func TestMaxBulkLenInEffectStaysBelow4GB(t *testing.T) {
	c := mustLoad(t, "--proto-max-bulk-len", "16gb")
	if c.ProtoMaxBulkLen != math.MaxUint32 {
		t.Errorf("ProtoMaxBulkLen is %d", c.ProtoMaxBulkLen)
	}
	expect(t, mustChange(t, c, Pair{"proto-max-bulk-len", "1mb"}), Pair{"proto-max-bulk-len", "1048576"})
}

func TestStdinOverridesTheFileAndOptionsOverrideStdin(t *testing.T) {
	file := writeFile(t, t.TempDir(), "redis.conf", "timeout 1\nmaxclients 1\nport 1")
	for _, tc := range []struct {
		args     []string
		expected []Pair
	}{
		{[]string{"-"}, []Pair{{"timeout", "2"}}},
		{[]string{"-", "--timeout", "3"}, []Pair{{"timeout", "3"}, {"maxclients", "2"}}},
		{[]string{file, "--timeout", "3", "-"}, []Pair{{"timeout", "3"}, {"maxclients", "2"}, {"port", "1"}}},
		{[]string{"--save", "-"}, []Pair{{"timeout", "2"}, {"save", ""}}},
		{[]string{"--requirepass", "-"}, []Pair{{"timeout", "0"}, {"requirepass", "-"}}},
	} {
		c, err := LoadWithStdin(tc.args, strings.NewReader("timeout 2\r\nmaxclients 2"))
		if err != nil {
			t.Fatalf("%q: %v", tc.args, err)
		}
		expect(t, c, tc.expected...)
	}
	if _, err := LoadWithStdin([]string{"-"}, strings.NewReader("\nport x")); err == nil || !strings.HasPrefix(err.Error(), "standard input:2: port") {
		t.Errorf("a bad line gave %v", err)
	}
}

func TestIncludePatternsMatchAsInAShell(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "[x]") // not a pattern, although a relative one is joined to it
	for name, content := range map[string]string{
		"c/a.conf": "timeout 1", "c/b.conf": "maxclients 2", "c/.old.conf": "port 3",
		"c/..2027/a.conf": "port 4", "c/sub/a.conf": "databases 5",
	} {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		writeFile(t, dir, name, content)
	}
	for pattern, expected := range map[string][]Pair{
		"c/*.conf":     {{"timeout", "1"}, {"maxclients", "2"}, {"port", "6379"}},
		"c/*":          {{"timeout", "1"}, {"port", "6379"}, {"databases", "16"}},
		"c/*/a.conf":   {{"port", "6379"}, {"databases", "5"}},
		"c/.*":         {{"timeout", "0"}, {"port", "3"}},
		"c/[!a].conf":  {{"timeout", "0"}, {"maxclients", "2"}},
		"c/missing*":   {{"timeout", "0"}},
		"c/..2027/a.*": {{"port", "4"}},
	} {
		t.Run(pattern, func(t *testing.T) { expect(t, mustLoad(t, "--dir", dir, "--include", pattern), expected...) })
	}
}

func TestRelativeDirStartsAtTheEarlierDir(t *testing.T) {
	dir := t.TempDir()
	expect(t, mustLoad(t, "--dir", dir, "--dir", "./"), Pair{"dir", dir})
	expect(t, mustLoad(t, "--dir", dir, "--dir", "data"), Pair{"dir", filepath.Join(dir, "data")})
}

func TestSettingThatCannotBeHonoredStopsTheStartAndIsNamed(t *testing.T) {
	for _, line := range []string{
		`dir ""`, `appendfilename ""`, "sentinel resolve-hostnames yes", "role reader +get",
		"tls-client-key-file-pass x", "tls-ciphersuites TLS_AES_256_GCM_SHA384", "tls-expected-peer-name x",
		"preload-file rdb:x", "replica-ignore-maxmemory no", "locale-collate de_DE.UTF-8",
		"hash-seed x", "client-default-resp 3", "maxclients-reserved 1", "oom-score-adj-values 1 2",
		"cluster-replica-no-failover yes\ncluster-enabled yes", "cluster-databases 2\ncluster-enabled yes",
		"cluster-announce-client-port 1\ncluster-enabled yes",
	} {
		_, err := LoadWithStdin([]string{"-"}, strings.NewReader(line))
		if err == nil || !strings.Contains(err.Error(), strings.Fields(line)[0]) || strings.Contains(err.Error(), "unknown") {
			t.Errorf("%s: got %v", line, err)
		}
	}
	if _, err := mustLoad(t, "--cluster-enabled", "yes").With(true, Pair{"cluster-slave-no-failover", "yes"}); err == nil {
		t.Error("CONFIG SET accepted cluster-slave-no-failover yes in cluster mode")
	}
}
