package durability

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// sample makes every kind of data, twice over: P stands for a prefix. Only what
// is after needs8 takes Redis 8.8. The directories in testdata were made from it, so
// it must not change.
var sample = []string{
	"SET Ptext hello PXAT 4000000000000", "SET Pnumber 41", "INCR Pnumber", "RPUSH Plist a b 3", "SADD Pset 3 1 2",
	"ZADD Pzset 1.5 a -inf b", "HSET Phash f v", "SET Pfar away", "MOVE Pfar 7",
	"XADD Pstream 1-1 f v", "XADD Pstream 2-1 g w", "XGROUP CREATE Pstream group 0", "XREADGROUP GROUP group ann STREAMS Pstream >",
	`FUNCTION LOAD "#!lua name=Plibrary\nredis.register_function('Pf', function() return 7 end)"`,
	needs8,
	"XNACK Pstream group FAIL IDS 1 2-1", "XADD Pidem 4000000000000-0 f v", "XADD Pidem IDMP p m * f v",
}

const needs8 = "HPEXPIREAT Phash 4000000000000 FIELDS 1 f"

var (
	sampleReplies = map[string]string{
		"GET Ptext": "hello", "PEXPIRETIME Ptext": "4000000000000", "GET Pnumber": "42", "LRANGE Plist 0 -1": "[a b 3]",
		"SMEMBERS Pset": "[1 2 3]", "ZRANGE Pzset 0 -1 WITHSCORES": "[b -inf a 1.5]", "HGETALL Phash": "[f v]", "EXISTS Pfar": "0",
		"XRANGE Pstream - +": "[[1-1 [f v]] [2-1 [g w]]]", "FCALL Pf 0": "7",
	}
	newerReplies = map[string]string{
		"HPEXPIRETIME Phash FIELDS 1 f": "[4000000000000]", "XPENDING Pstream group": "[2 1-1 2-1 [[ann 1]]]",
		"XADD Pidem IDMP p m * f v": "4000000000000-1",
	}
)

func expandCommand(prefix, command string) []any {
	words, _ := resp.SplitArgs([]byte(command))
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = prefixes.ReplaceAllString(string(word), prefix+"$1")
	}
	return args
}

func do(t *testing.T, c *redis.Client, prefix, command string) string {
	t.Helper()
	reply, err := c.Do(t.Context(), expandCommand(prefix, command)...).Result()
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return fmt.Sprint(reply)
}

var prefixes = regexp.MustCompile(`\bP([a-z])`)

func writeSample(t *testing.T, c *redis.Client, prefix string, all bool) {
	t.Helper()
	for _, command := range sample {
		if command == needs8 && !all {
			return
		}
		do(t, c, prefix, command)
	}
}

func checkSample(t *testing.T, c *redis.Client, prefix string, all bool) {
	t.Helper()
	replies := maps.Clone(sampleReplies)
	if all {
		maps.Copy(replies, newerReplies)
	}
	for command, expected := range replies {
		if got := do(t, c, prefix, command); got != expected {
			t.Errorf("%s, with P as %s: got %s, expected %s", command, prefix, got, expected)
		}
	}
	other := c.Conn()
	defer other.Close()
	if other.Select(t.Context(), 7); other.Get(t.Context(), prefix+"far").Val() != "away" {
		t.Errorf("database 7 lacks %sfar", prefix)
	}
	other.Select(t.Context(), 0)
}

func open(t *testing.T, dir string) (*redstart.Server, *redis.Client) {
	t.Helper()
	s, err := redstart.Open(redstart.Options{Dir: dir, Addr: "127.0.0.1:0", Settings: map[string]string{"save": ""}})
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s, connect(t, s.Addr())
}

// forEachFixture runs test on a copy of each directory in testdata/kind.
func forEachFixture(t *testing.T, kind string, test func(t *testing.T, dir string)) {
	fixtures, err := os.ReadDir(filepath.Join("testdata", kind))
	must(t, err)
	for _, fixture := range fixtures {
		t.Run(kind+"/"+fixture.Name(), func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", kind, fixture.Name()))))
			test(t, dir)
		})
	}
}

func TestDirectoriesOfEveryReleaseOpenAndContinue(t *testing.T) {
	forEachFixture(t, "standalone", func(t *testing.T, dir string) {
		s, c := open(t, dir)
		writeSample(t, c, "continued_", true)
		must(t, s.Close())
		_, c = open(t, dir)
		for _, prefix := range []string{"saved_", "journaled_", "continued_"} {
			checkSample(t, c, prefix, true)
		}
	})
}
