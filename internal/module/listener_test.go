package module_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/server"
	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/tool/clusterctl"
	"github.com/redstart-db/redstart/test/clustertest"
)

// keyIndex is a KeyListener that keeps an entry per key, using only the arguments of its methods.
type keyIndex map[indexKey]indexEntry

type indexKey struct {
	db   int
	name string
}

type indexEntry struct {
	typeName  string
	digest    uint64
	expiresAt int64
}

func (x keyIndex) KeyChanged(db *keyspace.DB, name []byte, k *keyspace.Key) {
	if key := (indexKey{db.Index, string(name)}); k == nil {
		delete(x, key)
	} else {
		x[key] = indexEntry{k.Type().Name, k.Type().Digest(k, 0), k.ExpiresAt()}
	}
}

func (x keyIndex) BeforeFlush(dbs []*keyspace.DB) {
	for _, db := range dbs {
		maps.DeleteFunc(x, func(key indexKey, _ indexEntry) bool { return key.db == db.Index })
	}
}

func (x keyIndex) BeforeSwap(a, b *keyspace.DB) {
	previous := maps.Clone(x)
	clear(x)
	for key, entry := range previous {
		if key.db == a.Index || key.db == b.Index {
			key.db = a.Index + b.Index - key.db
		}
		x[key] = entry
	}
}

func (x keyIndex) BeforeLoad() { clear(x) }

func (x keyIndex) AfterLoad(keys *keyspace.Keyspace) {
	for i := range keys.Databases() {
		x.SlotsAdded(keys.DB(i), new(slot.Every()))
	}
}

func (x keyIndex) SlotsAdded(db *keyspace.DB, slots *slot.Set) {
	addKey := func(k *keyspace.Key) {
		if slots.Has(slot.Of(k.Name)) {
			x.KeyChanged(db, k.Name, k)
		}
	}
	for cursor := db.Scan(0, 100, addKey); cursor != 0; {
		cursor = db.Scan(cursor, 100, addKey)
	}
}

func (x keyIndex) SlotsRemoved(slots *slot.Set) {
	maps.DeleteFunc(x, func(key indexKey, _ indexEntry) bool { return slots.Has(slot.Of([]byte(key.name))) })
}

// indexedNode is a server with a keyIndex, and a connection to it.
type indexedNode struct {
	*Client
	clustertest.Node
	index keyIndex
}

func startIndexedNode(t *testing.T, files *vfs.Mem, clk clock.Clock, args ...string) indexedNode {
	index := keyIndex{}
	options := server.Options{FS: files, Clock: clk, ExtraModules: engine.Modules{{Name: "index", KeyListener: index}}}
	n := clustertest.StartWith(t, options, append(args, "--enable-debug-command", "yes")...)
	return indexedNode{NewClient(t, n.Dial()), n, index}
}

// checkIndex compares the index with a scan, and returns the number of keys that the scan found.
func (n indexedNode) checkIndex(after string) (keyCount int) {
	n.T.Helper()
	scanned, indexed, keys := keyIndex{}, keyIndex{}, n.Engine.Keys
	n.Engine.DoNow(func() { // Do would deliver pending changes, and so mask a late delivery.
		if n.Engine.Loading() {
			return
		}
		scanned.AfterLoad(keys)
		for key, entry := range n.index {
			// Peek sets Name only if the key is stored. An expired key stays indexed until its deletion.
			var k keyspace.Key
			keys.DB(key.db).Peek(&k, []byte(key.name))
			if k.Name == nil || !keys.Expired(entry.expiresAt) {
				indexed[key] = entry
			}
		}
	})
	if !maps.Equal(indexed, scanned) {
		n.T.Fatalf("after %s the index is\n%v\nexpected\n%v", after, indexed, scanned)
	}
	return len(scanned)
}

// In a template, $k is a key, $n a small integer, $ttl some milliseconds and $db a database.
var (
	keyTemplates = strings.Split("SET $k $n;SET $k $n PX $ttl;APPEND $k $n;INCR $k;SETBIT $k $n 1;MSET $k $n $k $n;"+
		"GET $k;GETDEL $k;GETEX $k PERSIST;PFADD $k $n;PFCOUNT $k;DEL $k;UNLINK $k;PEXPIRE $k $ttl;PEXPIRE $k 0;PERSIST $k;"+
		"RENAME $k $k;COPY $k $k REPLACE;RPUSH $k $n $n;LPOP $k;LSET $k 0 $n;LMOVE $k $k LEFT RIGHT;SORT $k STORE $k;"+
		"SADD $k $n $n;SPOP $k;SMOVE $k $k $n;SUNIONSTORE $k $k $k;ZADD $k $n $n;ZPOPMIN $k;ZUNIONSTORE $k 1 $k;"+
		"HSET $k $n $n;HSETEX $k PX $ttl FIELDS 2 $n a $n b;HPEXPIRE $k $ttl FIELDS 1 $n;HPERSIST $k FIELDS 1 $n;"+
		"HGET $k $n;HGETALL $k;HRANDFIELD $k;HDEL $k $n;XADD $k MAXLEN 3 * f $n;XGROUP CREATE $k g 0 MKSTREAM;"+
		"XREADGROUP GROUP g c$n STREAMS $k >;XAUTOCLAIM $k g c$n 0 0;BF.ADD $k $n;BF.MADD $k $n $n;"+
		"EVAL redis.pcall('rpush',KEYS[1],$n)redis.pcall('rename',KEYS[1],KEYS[2]) 2 $k $k;"+
		"EVAL redis.call('set',KEYS[1],$n)error('failed') 1 $k", ";")
	databaseTemplates = []string{"SELECT $db", "MOVE $k $db", "COPY $k $k DB $db", "SWAPDB $db $db"}
	flushTemplates    = []string{"FLUSHDB", "FLUSHDB ASYNC", "FLUSHALL"}
)

// runRandomCommands sends count commands or transactions, whose keys share a hash tag, and
// checks the index after each. Error replies, such as WRONGTYPE, are part of the workload.
func (n indexedNode) runRandomCommands(random *rand.Rand, count int, tag string, templates []string) {
	n.T.Helper()
	generateCommand := func() string {
		command := templates[random.IntN(len(templates))]
		for strings.Contains(command, "$") {
			command = strings.Replace(command, "$k", fmt.Sprintf("{%s}%d", tag, random.IntN(12)), 1)
			command = strings.Replace(command, "$n", strconv.Itoa(random.IntN(4)), 1)
			command = strings.Replace(command, "$ttl", strconv.Itoa(1+random.IntN(200)), 1)
			command = strings.Replace(command, "$db", strconv.Itoa(random.IntN(3)), 1)
		}
		return command
	}
	for range count {
		commands := []string{generateCommand()}
		if random.IntN(8) == 0 {
			commands = []string{"MULTI", commands[0], generateCommand(), generateCommand(), "EXEC"}
		}
		for _, command := range commands {
			n.Do(strings.Fields(command)...)
		}
		n.checkIndex(strings.Join(commands, "; "))
	}
}

// waitForKey waits until the index has a key, checking the index meanwhile.
func (n indexedNode) waitForKey(name string) {
	n.T.Helper()
	clustertest.WaitUntil(n.T, "key "+name+" is indexed", func() (found bool) {
		n.Engine.DoNow(func() { _, found = n.index[indexKey{0, name}] })
		n.checkIndex("replication up to key " + name)
		return found
	})
}

func TestListenerIndexEqualsAScan(t *testing.T) {
	random, clk, files := rand.New(rand.NewPCG(1, 1)), clock.NewManual(time.Unix(1_700_000_000, 0)), vfs.NewMem()
	n, templates := startIndexedNode(t, files, clk), slices.Concat(keyTemplates, databaseTemplates)
	for round := range 200 {
		n.runRandomCommands(random, 20, "a", templates)
		clk.Advance(30 * time.Millisecond)
		switch round % 20 {
		case 3:
			n.Expect("OK", "DEBUG", "RELOAD")
		case 7:
			n.runRandomCommands(random, 1, "a", flushTemplates)
		case 11:
			files = files.PowerCut(1)
			n = startIndexedNode(t, files, clk)
		case 15:
			n.Expect("OK", "CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", "1")
			n.Tick()
			if keyCount := n.checkIndex("eviction"); keyCount != 0 {
				t.Fatalf("%d keys were not evicted", keyCount)
			}
			n.Expect("OK", "CONFIG", "SET", "maxmemory", "0")
		case 2, 6, 10, 14, 18:
			n.Tick()
		}
		n.checkIndex(fmt.Sprint("round ", round))
	}
}

func TestListenerIndexEqualsAScanOnAReplica(t *testing.T) {
	random, templates := rand.New(rand.NewPCG(2, 2)), slices.Concat(keyTemplates, databaseTemplates)
	primary, replica := startIndexedNode(t, vfs.NewMem(), nil), startIndexedNode(t, vfs.NewMem(), nil)
	host, port, err := net.SplitHostPort(primary.Addr)
	Check(t, err)
	replica.runRandomCommands(random, 100, "replaced", templates)
	for round := range 4 {
		primary.runRandomCommands(random, 200, "a", templates)
		primary.Expect("OK", "SELECT", "0")
		primary.Expect("OK", "SET", fmt.Sprint("round", round), "1")
		replica.Expect("OK", "REPLICAOF", host, port) // Only the first starts a full sync.
		replica.waitForKey(fmt.Sprint("round", round))
	}
}

func TestListenerIndexEqualsAScanOnFollowersAndAcrossSlotMigration(t *testing.T) {
	random, operator := rand.New(rand.NewPCG(3, 3)), new(clusterctl.Operator)
	var nodes []indexedNode
	var addrs []string
	for range 4 {
		n := startIndexedNode(t, vfs.NewMem(), nil, "--cluster-enabled", "yes")
		nodes, addrs = append(nodes, n), append(addrs, n.Addr)
	}
	source, targets := nodes[0], nodes[1:]
	Check(t, operator.Create(clustertest.Context(t), addrs[:1], 0))
	tags := []string{"a", "b"} // in the upper and the lower half of the slots
	for _, tag := range tags {
		source.runRandomCommands(random, 200, tag, keyTemplates)
		source.Expect("OK", "SET", tag, "1")
	}
	keyCountBefore := source.checkIndex("the writes")
	Check(t, operator.AddShardWith(clustertest.Context(t), addrs[0], addrs[1:], 2))
	if keyCount := source.checkIndex("the migration"); keyCount == 0 || keyCount >= keyCountBefore {
		t.Fatalf("the source has %d of %d keys, expected a part", keyCount, keyCountBefore)
	}
	for _, n := range targets {
		n.waitForKey("a")
	}
	for _, n := range targets { // A follower replies MOVED.
		n.runRandomCommands(random, 200, "a", keyTemplates)
		n.Do("SET", "{a}last", "1")
	}
	for _, n := range targets {
		n.waitForKey("{a}last")
	}
}
