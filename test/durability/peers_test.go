//go:build differential

package durability

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

func startPeer(t *testing.T, kind refserver.Kind, dir string, args ...string) (*refserver.Server, *redis.Client) {
	t.Helper()
	s, err := refserver.Start(t.Context(), kind, refserver.Options{Dir: dir, Args: args})
	must(t, err)
	t.Cleanup(func() { _ = s.Stop() })
	c := connect(t, s.Addr)
	await(t, c, "loading:0")
	return s, c
}

func await(t *testing.T, c *redis.Client, field string) {
	for !strings.Contains(c.Info(t.Context(), "persistence").Val(), "\n"+field) {
		must(t, t.Context().Err())
		time.Sleep(10 * time.Millisecond)
	}
}

func eachPeer(t *testing.T, test func(t *testing.T, kind refserver.Kind, all bool)) {
	for _, kind := range []refserver.Kind{refserver.Redis, refserver.Valkey} {
		t.Run(kind.Name, func(t *testing.T) { test(t, kind, kind == refserver.Redis) })
	}
}

func TestADirectoryMovesFromAPeerAndBack(t *testing.T) {
	eachPeer(t, func(t *testing.T, kind refserver.Kind, all bool) {
		dir := t.TempDir()
		theirs, c := startPeer(t, kind, dir)
		writeSample(t, c, "theirs_", all)
		do(t, c, "", "SAVE")
		must(t, theirs.Stop())

		ours, c := open(t, dir)
		checkSample(t, c, "theirs_", all)
		writeSample(t, c, "ours_", all)
		do(t, c, "", "SAVE")
		must(t, ours.Close())

		bin, err := refserver.Install(t.Context(), kind)
		must(t, err)
		if out, err := exec.CommandContext(t.Context(), filepath.Join(bin, "redis-check-rdb"), filepath.Join(dir, "dump.rdb")).CombinedOutput(); err != nil {
			t.Fatalf("%s", out)
		}
		_, c = startPeer(t, kind, dir)
		checkSample(t, c, "theirs_", all)
		checkSample(t, c, "ours_", all)
	})
}

func TestAPeersAppendOnlyFilesAreImported(t *testing.T) {
	eachPeer(t, func(t *testing.T, kind refserver.Kind, all bool) {
		for _, preamble := range []string{"yes", "no"} {
			dir := t.TempDir()
			theirs, c := startPeer(t, kind, dir, "--appendonly", "yes", "--appendfsync", "always",
				"--aof-use-rdb-preamble", preamble, "--aof-timestamp-enabled", "yes")
			writeSample(t, c, "base_", all)
			do(t, c, "", "BGREWRITEAOF")
			await(t, c, "aof_rewrite_in_progress:0")
			writeSample(t, c, "later_", all)
			do(t, c, "", "SAVE")
			must(t, theirs.Stop())
			// A clean shutdown leaves a snapshot that is newer than the log.
			parts, _ := filepath.Glob(filepath.Join(dir, "appendonlydir", "*"))
			for _, part := range parts {
				must(t, os.Chtimes(part, time.Time{}, time.Now().Add(-time.Hour)))
			}
			_, c = open(t, dir)
			checkSample(t, c, "base_", all)
			checkSample(t, c, "later_", all)
		}
	})
}

func TestKeysMigrateToAPeerAndBack(t *testing.T) {
	eachPeer(t, func(t *testing.T, kind refserver.Kind, all bool) {
		theirs, there := startPeer(t, kind, "")
		ours, here := open(t, t.TempDir())
		move := func(from *redis.Client, to string) {
			host, port, _ := net.SplitHostPort(to)
			keys := from.Keys(t.Context(), "*").Val()
			do(t, from, "", "MIGRATE "+host+" "+port+` "" 0 60000 REPLACE KEYS `+strings.Join(keys, " "))
			do(t, connect(t, to), "k_", "PEXPIREAT Ptext 4000000000000") // MIGRATE sends the time left.
		}
		writeSample(t, here, "k_", all)
		writeSample(t, there, "k_", all) // for what is not a key of database 0
		do(t, there, "", "FLUSHDB")
		move(here, theirs.Addr)
		checkSample(t, there, "k_", all)
		move(there, ours.Addr())
		checkSample(t, here, "k_", all)
	})
}
