//go:build differential

package rdb

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

var record = flag.String("record", "", "NAME=PROGRAM: have that server save testdata/NAME.rdb")

func connect(t *testing.T, s *refserver.Server, err error) *redis.Client {
	t.Helper()
	must(t, err)
	c := redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2})
	t.Cleanup(func() { _, _ = c.Close(), s.Stop() })
	return c
}

func fill(t *testing.T, c *redis.Client, version int) {
	for _, f := range fixtures {
		if expectedKeys(version)[f.key] == "" {
			continue
		}
		for step := range strings.SplitSeq(f.commands, "; ") {
			var args []any
			for word := range strings.SplitSeq(step, " ") {
				if n, err := strconv.Atoi(strings.TrimPrefix(word, "x*")); err == nil && word[0] == 'x' {
					word = strings.Repeat("x", n)
				} else if word == "K" {
					word = f.key
				}
				args = append(args, word)
			}
			must(t, c.Do(t.Context(), args...).Err())
		}
	}
}

func save(t *testing.T, c *redis.Client, s *refserver.Server) []byte {
	must(t, c.Save(t.Context()).Err())
	file, err := os.ReadFile(filepath.Join(s.Dir, "dump.rdb"))
	must(t, err)
	return file
}

func TestRecordFixture(t *testing.T) {
	name, program, ok := strings.Cut(*record, "=")
	if !ok {
		t.Skip("pass -record NAME=PROGRAM to record a fixture")
	}
	s, err := refserver.StartProgram(t.Context(), program, refserver.Options{})
	c := connect(t, s, err)
	fill(t, c, fixtureFiles[name])
	must(t, os.WriteFile("testdata/"+name+".rdb", save(t, c, s), 0o644))
}

func TestRealServersLoadOurFiles(t *testing.T) {
	for version, kinds := range map[int][]refserver.Kind{11: {refserver.Redis, refserver.Valkey}, 14: {refserver.Redis}} {
		for _, kind := range kinds {
			theirs := fixtureFile(t, map[int]string{11: "redis-7.2", 14: "redis-8.8"}[version])
			_, ours, err := transcode(bytes.NewReader(theirs), len(theirs))
			must(t, err)
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, "dump.rdb"), ours, 0o600))
			bin, err := refserver.Install(t.Context(), kind)
			must(t, err)
			if out, err := exec.CommandContext(t.Context(), filepath.Join(bin, "redis-check-rdb"), filepath.Join(dir, "dump.rdb")).CombinedOutput(); err != nil {
				t.Fatalf("%s: %s", kind.Name, out)
			}
			s, err := refserver.Start(t.Context(), kind, refserver.Options{Dir: dir, Args: []string{"--sanitize-dump-payload", "yes"}})
			checkFile(t, fmt.Sprint(kind.Name, version), save(t, connect(t, s, err), s), version)
		}
	}
}

func TestPayloadsPassBothWays(t *testing.T) {
	s, err := refserver.Start(t.Context(), refserver.Redis, refserver.Options{Args: []string{"--sanitize-dump-payload", "yes"}})
	c := connect(t, s, err)
	dump := func(key string) value {
		v, err := readPayload([]byte(c.Dump(t.Context(), key).Val()))
		must(t, err)
		return v
	}
	restore := func(payload []byte, expected string) {
		must(t, c.RestoreReplace(t.Context(), "copy", 0, string(payload)).Err())
		if got := dump("copy").String(); got != expected {
			t.Errorf("Redis made %s of %s", got, expected)
		}
	}
	fill(t, c, MaxVersion)
	for _, key := range c.Keys(t.Context(), "*").Val() {
		restore(dump(key).payload(), dump(key).String())
	}
	for body, expected := range legacyPayloads {
		restore(appendFooter(body, FieldExpiryVersion), expected)
	}
	libraries, err := ReadFunctions([]byte(c.FunctionDump(t.Context()).Val()))
	must(t, err)
	must(t, c.Do(t.Context(), "FUNCTION", "RESTORE", DumpFunctions(libraries), "FLUSH").Err())
	must(t, c.FCall(t.Context(), "f", nil).Err())
}
