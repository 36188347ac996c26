package probabilistic_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// appendItems appends the items numbered from start up to end.
func appendItems(args []string, start, end int) []string {
	for i := start; i < end; i++ {
		args = append(args, "item:"+strconv.Itoa(i))
	}
	return args
}

func TestFiltersSavedByRedisKeepTheirItemsAndTakeMore(t *testing.T) {
	file, err := os.ReadFile("testdata/redis-8.8.rdb")
	Check(t, err)
	files := vfs.NewMem()
	Check(t, vfs.WriteFile(files, "/dump.rdb", file))
	f, err := TryStart(t, files, "--dir", "/")
	Check(t, err)
	c := f.Connect()
	for _, key := range []string{"scaled", "sparse", "fixed"} {
		c.Expect("[0 0 0]", appendItems([]string{"BF.MEXISTS", key}, 300, 303)...)
		c.Do(appendItems([]string{"BF.MADD", key}, 300, 600)...)
		c.Expect("["+strings.Repeat("1 ", 599)+"1]", appendItems([]string{"BF.MEXISTS", key}, 0, 600)...)
	}
	c.Expect("[5]", "BF.INFO", "scaled", "FILTERS")
}

func TestOversizedFiltersAreRefused(t *testing.T) {
	c := Start(t).Connect()
	c.Expect("could not create filter: the Bloom filter would exceed the size limit", "BF.RESERVE", "k", "1e-300", "1073741824")
	c.Expect("could not create filter: the error rate", "BF.INSERT", "k", "ERROR", "5e-324", "ITEMS", "a")
	c.Expect("0", "EXISTS", "k")

	c.Expect("OK", "BF.RESERVE", "k", "1e-300", "2000", "EXPANSION", "32768")
	c.Do(appendItems([]string{"BF.MADD", "k"}, 0, 2000)...)
	c.Expect("problem inserting into filter: the Bloom filter would exceed the size limit", "BF.ADD", "k", "next")
	c.Expect("[2000]", "BF.INFO", "k", "CAPACITY")

	c.Expect("[1 1 ERR problem inserting into filter: the error rate of the next sub-filter underflows to 0 0]",
		"BF.INSERT", "tiny", "ERROR", "2e-323", "CAPACITY", "1", "EXPANSION", "1", "ITEMS", "a", "b", "c", "a")
}

func TestReservedMemoryCountsAgainstMaxmemory(t *testing.T) {
	c := Start(t, "--maxmemory", "20mb").Connect()
	c.Expect("OOM the Bloom filter needs 27569384 bytes", "BF.RESERVE", "k", "0.01", "20000000")
	c.Expect("OK", "BF.RESERVE", "k", "0.01", "10000000")
	c.Expect("OOM", "BF.INSERT", "other", "CAPACITY", "10000000", "ITEMS", "a")
	c.Expect("OOM", "BF.LOADCHUNK", "other", "1", string(c.Do("BF.SCANDUMP", "k", "0").Elems[1].Text))
	c.Expect("1", "DBSIZE")
	// A deleted filter's memory is available at once, although it is freed in steps.
	c.Expect("OK", "EVAL", "redis.call('DEL', KEYS[1]) return redis.call('BF.RESERVE', KEYS[1], 0.01, 10000000)", "1", "k")

	c.Expect("OK", "CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	c.Expect("OOM", "BF.RESERVE", "other", "0.01", "20000000")
	c.Expect("OK", "BF.RESERVE", "other", "0.01", "10000000")
	c.Expect("OK", "SET", "trigger", "eviction")
	c.Expect("1", "EXISTS", "k", "other")
}

func TestReplayDoesNotDependOnMaxmemory(t *testing.T) {
	f := Start(t, "--maxmemory", "20mb")
	c := f.Connect()
	c.Expect("OK", "BF.RESERVE", "large", "0.01", "10000000")
	c.Expect("OK", "BF.RESERVE", "k", "0.000001", "100", "EXPANSION", "32768")
	c.Expect(" 1 OOM the Bloom filter needs", appendItems([]string{"BF.MADD", "k"}, 0, 102)...)
	c.Expect("OOM the Bloom filter needs", "BF.ADD", "k", "next")
	for _, maxmemory := range []string{"0", "2mb"} {
		restarted, err := TryStart(t, f.Files.PowerCut(1), "--maxmemory", maxmemory)
		Check(t, err)
		c := restarted.Connect()
		c.Expect("[10000000]", "BF.INFO", "large", "CAPACITY")
		c.Expect("[100]", "BF.INFO", "k", "CAPACITY")
		c.Expect("[100]", "BF.INFO", "k", "ITEMS")
	}
}

func TestScandumpChunksHaveAtMost16MB(t *testing.T) {
	const readChunkSize = "local r = redis.call('BF.SCANDUMP', KEYS[1], ARGV[1]) return {r[1], #r[2]}"
	c := Start(t).Connect()
	c.Expect("OK", "BF.RESERVE", "k", "0.01", "13000000")
	c.Expect("[16777217 16777216]", "EVAL_RO", readChunkSize, "1", "k", "1")
	c.Expect("[17920105 1142888]", "EVAL_RO", readChunkSize, "1", "k", "16777217")
}

func TestDuplicateItemIsNotAChange(t *testing.T) {
	c := Start(t).Connect()
	c.Expect("1", "BF.ADD", "k", "a")
	c.Expect("0", "BF.ADD", "k", "a")
	c.Expect("[0 0]", "BF.MADD", "k", "a", "a")
	c.Expect("rdb_changes_since_last_save:1\r\n", "INFO", "persistence")
}

// Redis lets any user who may see the key run these commands.
func TestKeyPermissionsAreEnforced(t *testing.T) {
	c := Start(t).Connect()
	c.Expect("OK", "ACL", "SETUSER", "reader", "+@bloom", "%R~*")
	c.Expect("OK", "ACL", "SETUSER", "writer", "+@bloom", "%W~*")
	for _, request := range []string{"BF.RESERVE k 0.1 1", "BF.ADD k a", "BF.MADD k a", "BF.INSERT k ITEMS a", "BF.LOADCHUNK k 1 a"} {
		c.Expect("no permissions", strings.Fields("ACL DRYRUN reader "+request)...)
		c.Expect("OK", strings.Fields("ACL DRYRUN writer "+request)...)
	}
	c.Expect("OK", "ACL", "DRYRUN", "reader", "BF.SCANDUMP", "k", "0")
	c.Expect("no permissions", "ACL", "DRYRUN", "writer", "BF.SCANDUMP", "k", "0")
}

func TestCategoryAndModuleAreListed(t *testing.T) {
	c := Start(t).Connect()
	c.Expect("[keyspace read write set sortedset list hash string array bitmap hyperloglog geo stream pubsub admin "+
		"fast slow blocking dangerous connection transaction scripting bloom", "ACL", "CAT")
	c.Expect("group module module bf]", "COMMAND", "DOCS", "bf.add")
	if names := c.Do("COMMAND", "LIST", "FILTERBY", "MODULE", "bf").Elems; len(names) != 10 {
		t.Errorf("module bf has %d commands, expected 10", len(names))
	}
}
