// Package module_test holds every registered value type to the behaviour that all keys
// share. CONTRIBUTING.md describes the sample file that each type needs.
package module_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/server"
	. "github.com/redstart-db/redstart/internal/server/servertest"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/tool/clusterctl"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/test/clustertest"
)

// sample is the commands that create, change and read one layout of a type.
type sample struct {
	*value.Type
	layout              string
	create, write, read []string
}

func (s *sample) String() string { return s.Name + "/" + s.layout }

func loadSamples(t *testing.T) (samples []*sample) {
	types, err := server.NewModules().NewTypes()
	Check(t, err)
	for valueType := range types.All() {
		paths, _ := filepath.Glob("*/testdata/" + valueType.Name + ".sample") // The pattern is valid.
		if len(paths) != 1 {
			t.Fatalf("type %s needs one file testdata/%[1]s.sample in its package, found %q", valueType.Name, paths)
		}
		text, err := os.ReadFile(paths[0])
		Check(t, err)
		sections := map[string][]string{}
		for section := range strings.SplitSeq(string(text), "== ") {
			lines := strings.Split(strings.TrimSpace(section), "\n")
			sections[lines[0]] = lines[1:]
		}
		layouts := []string{"small"}
		if valueType.EncodeIncrementally != nil || sections["large"] != nil {
			layouts = append(layouts, "large")
		}
		for _, name := range append(layouts, "write", "read") {
			if len(sections[name]) == 0 {
				t.Fatalf("%s has no section %q", paths[0], name)
			}
		}
		for _, layout := range layouts {
			samples = append(samples, &sample{valueType, layout, sections[layout], sections["write"], sections["read"]})
		}
	}
	return samples
}

// node is a connection to a server whose engine the test can inspect.
type node struct {
	*Client
	server  *server.Server
	fixture *Fixture // nil in a cluster
}

// newNode checks at the end of the test that the server's keys leave no memory behind.
func newNode(f *Fixture) node {
	n := node{f.Connect(), f.Server, f}
	f.T.Cleanup(func() {
		n.Expect("OK", "REPLICAOF", "NO", "ONE")
		n.Expect("OK", "FLUSHALL")
		if used := n.measureMemory(); used != 0 {
			f.T.Errorf("%d bytes are in use after FLUSHALL", used)
		}
	})
	return n
}

func (n node) measureMemory() (used int64) {
	n.server.Tick()
	Check(n.T, n.server.Engine.Do(func() { used = n.server.Engine.Memory.Used() }))
	return used
}

// restartFrom starts a second server on files, at the same time as n.
func (n node) restartFrom(files *vfs.Mem) node {
	f, err := TryStartAt(n.T, files, n.fixture.Clock.Now())
	Check(n.T, err)
	return newNode(f)
}

// run sends lines of a sample for a key, and returns the replies. # counts from firstIndex.
func (n node) run(lines []string, key string, firstIndex int) (replies []string) {
	n.T.Helper()
	var request []byte
	var commands []string
	for _, line := range lines {
		prefix, rest, _ := strings.Cut(line, " ")
		count, err := strconv.Atoi(prefix)
		if err != nil {
			count, rest = 1, line
		}
		rest = strings.NewReplacer("$key", key, "$padding", strings.Repeat("p", 200)).Replace(rest)
		for i := range count {
			command := strings.ReplaceAll(rest, "#", strconv.Itoa(firstIndex+i))
			request, commands = resp.AppendCommand(request, strings.Fields(command)...), append(commands, command)
		}
	}
	go func() { _, _ = n.Conn.Write(request) }() // A failure makes the reads fail.
	for _, command := range commands {
		reply, err := n.Replies.Read()
		if err != nil || reply.Kind == '-' {
			n.T.Fatalf("%.100s: %s, %v", command, reply.Text, err)
		}
		replies = append(replies, Format(reply))
	}
	return replies
}

func (n node) inspect(key string, visit func(*keyspace.Key)) {
	n.T.Helper()
	var k keyspace.Key
	exists := false
	Check(n.T, n.server.Engine.Do(func() {
		if exists = n.server.Engine.Keys.DB(0).Peek(&k, []byte(key)); exists {
			visit(&k)
		}
	}))
	if !exists {
		n.T.Fatalf("key %q is missing", key)
	}
}

// describe returns a text that is equal for faithful copies of a key.
func (n node) describe(s *sample, key string) (description string) {
	n.T.Helper()
	n.inspect(key, func(k *keyspace.Key) {
		description = fmt.Sprint(k.Type().Name, " ", k.Type().Digest(k, 0), k.ExpiresAt())
	})
	return description + fmt.Sprint(n.run(s.read, key, 1))
}

func (n node) expectKey(s *sample, key, expected string) {
	n.T.Helper()
	if got := n.describe(s, key); got != expected {
		n.T.Fatalf("%s: key %q is\n%.300s\nexpected\n%.300s", s, key, got, expected)
	}
}

// farFuture is an expiration time in the year 2100.
const farFuture = "4102444800000"

// forEachSample runs test on a server that has the sample as key k, with a TTL.
func forEachSample(t *testing.T, test func(t *testing.T, n node, s *sample, original string)) {
	for _, s := range loadSamples(t) {
		t.Run(s.String(), func(t *testing.T) {
			n := newNode(Start(t))
			n.run(s.create, "k", 1)
			n.Expect("1", "PEXPIREAT", "k", farFuture)
			test(t, n, s, n.describe(s, "k"))
		})
	}
}

func TestTypeIsReportedAndMemoryIsAccounted(t *testing.T) {
	forEachSample(t, func(t *testing.T, n node, s *sample, _ string) {
		n.Expect(s.Name, "TYPE", "k")
		n.Expect("[0 [k]]", "SCAN", "0", "TYPE", s.Name)
		if encoding := n.Do("OBJECT", "ENCODING", "k"); encoding.Kind != '$' || len(encoding.Text) == 0 {
			t.Errorf("OBJECT ENCODING is %s", Format(encoding))
		}
		size, used := n.Do("MEMORY", "USAGE", "k").Int, n.measureMemory()
		if s.layout == "small" && size > keyspace.MaxSmallObjectSize || s.layout == "large" && size < 2*value.FragmentSize {
			t.Errorf("the sample takes %d bytes, so it is not %s", size, s.layout)
		}
		const tableOverhead = 1 << 10
		n.Expect("1", "DEL", "k")
		if freed := used - n.measureMemory(); max(freed-size, size-freed) > tableOverhead {
			t.Errorf("MEMORY USAGE is %d, but DEL frees %d bytes", size, freed)
		}
	})
}

func TestWriteChangesTheDigest(t *testing.T) {
	forEachSample(t, func(t *testing.T, n node, s *sample, _ string) {
		var before, after uint64
		n.inspect("k", func(k *keyspace.Key) { before = s.Digest(k, 0) })
		n.run(s.write, "k", 1)
		n.inspect("k", func(k *keyspace.Key) { after = s.Digest(k, 0) })
		if before == after || before == 0 {
			t.Errorf("the digest is %d before a write and %d after it", before, after)
		}
	})
}

func TestCopySharesNothingWithItsSource(t *testing.T) {
	forEachSample(t, func(t *testing.T, n node, s *sample, original string) {
		if s.NoCopy {
			n.Expect("ERR not supported", "COPY", "k", "copy")
			n.Expect("1", "DBSIZE")
			return
		}
		n.Expect("1", "COPY", "k", "copy")
		n.expectKey(s, "copy", original)
		n.run(s.write, "k", 1)
		n.Expect("1", "DEL", "k")
		n.server.Tick()
		n.expectKey(s, "copy", original)
	})
}

func TestRenameKeepsTheValueAndReplacesAnother(t *testing.T) {
	forEachSample(t, func(t *testing.T, n node, s *sample, original string) {
		n.Expect("OK", "RENAME", "k", "renamed")
		n.expectKey(s, "renamed", original)
		n.run(s.create, "other", 2)
		n.Expect("OK", "RENAME", "renamed", "other")
		n.expectKey(s, "other", original)
		n.Expect("OK", "SET", "other", "text")
		n.Expect("[0 [other]]", "SCAN", "0", "TYPE", "string")
	})
}

func TestRestoreRecreatesADump(t *testing.T) {
	forEachSample(t, func(t *testing.T, n node, s *sample, original string) {
		n.Expect("OK", "RESTORE", "restored", farFuture, string(n.Do("DUMP", "k").Text), "ABSTTL")
		n.expectKey(s, "restored", original)
		n.run(s.write, "k", 1)
		n.run(s.write, "restored", 1)
		n.expectKey(s, "restored", n.describe(s, "k"))
	})
}

func TestKeyExpiresInTheBackground(t *testing.T) {
	forEachSample(t, func(t *testing.T, n node, s *sample, _ string) {
		n.Expect("1", "PEXPIRE", "k", "1000")
		n.run(s.write, "k", 1)
		n.fixture.Advance(time.Second)
		n.Expect("1", "DBSIZE")
		n.fixture.Advance(time.Second)
		n.Expect("expired_keys:1\r", "INFO", "stats")
	})
}

func TestKeyIsEvicted(t *testing.T) {
	forEachSample(t, func(t *testing.T, n node, _ *sample, _ string) {
		n.Expect("OK", "CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", "1")
		n.server.Tick()
		n.Expect("evicted_keys:1\r", "INFO", "stats")
		n.Expect("OK", "CONFIG", "SET", "maxmemory", "0")
	})
}

func TestSnapshotIgnoresLaterWrites(t *testing.T) {
	forEachSample(t, func(t *testing.T, n node, s *sample, original string) {
		n.run(s.create, "deleted", 1)
		deleted := n.describe(s, "deleted")
		e, files := n.server.Engine, vfs.NewMem()
		Check(t, vfs.MkdirAll(files, e.Config().Dir))
		var save *snapshot.Save
		Check(t, e.Do(func() { save = snapshot.Begin(e.Keys, snapshot.Options{FS: files, Name: e.Config().Path("dump.rdb")}) }))
		for step, done := 1, false; !done; step++ {
			n.run(s.write, "k", step)
			if step == 2 {
				n.Expect("1", "DEL", "deleted")
				n.server.Tick()
			}
			Check(t, e.Do(func() { done = save.Step() }))
		}
		_, err := save.Wait()
		Check(t, err)
		loaded := n.restartFrom(files)
		loaded.expectKey(s, "k", original)
		loaded.expectKey(s, "deleted", deleted)
	})
}

func TestJournalRebuildsTheValue(t *testing.T) {
	forEachSample(t, func(t *testing.T, n node, s *sample, _ string) {
		n.run(s.write, "k", 1)
		expected := n.describe(s, "k")
		n.fixture.Advance(time.Minute)
		n.restartFrom(n.fixture.Files.PowerCut(1)).expectKey(s, "k", expected)
	})
}

func TestReplicaGetsTheValueByFullSyncAndByStream(t *testing.T) {
	forEachSample(t, func(t *testing.T, primary node, s *sample, _ string) {
		port, listener := Listen(t)
		primary.server.Serve(listener)
		replica := newNode(Start(t))
		replica.Expect("OK", "REPLICAOF", "127.0.0.1", port)
		clustertest.WaitUntil(t, "the full sync ends", func() bool {
			return strings.Contains(Format(replica.Do("INFO", "replication")), "master_link_status:up")
		})
		primary.run(s.write, "k", 1)
		primary.run(s.create, "streamed", 1)
		primary.Expect("OK", "SET", "last", "1")
		clustertest.WaitUntil(t, "the last write arrives", func() bool { return replica.Do("EXISTS", "last").Int == 1 })
		replica.expectKey(s, "k", primary.describe(s, "k"))
		replica.expectKey(s, "streamed", primary.describe(s, "streamed"))
	})
}

func TestSlotMigrationMovesTheValue(t *testing.T) {
	const tag = "{b}"
	if slot.Of([]byte(tag)) >= slot.Count/2 {
		t.Fatalf("%s is not in the first shard", tag)
	}
	members := clustertest.New(t, 2, 0)
	connect := func(m clustertest.Node) node { return node{Client: NewClient(t, m.Dial()), server: m.Server} }
	source, target := connect(members[0]), connect(members[1])
	samples, originals := loadSamples(t), map[*sample]string{}
	for _, s := range samples {
		source.run(s.create, tag+s.String(), 1)
		source.Expect("1", "PEXPIREAT", tag+s.String(), farFuture)
		originals[s] = source.describe(s, tag+s.String())
	}
	Check(t, new(clusterctl.Operator).RemoveShard(clustertest.Context(t), members[1].Addr, members[0].Addr))
	for _, s := range samples {
		target.expectKey(s, tag+s.String(), originals[s])
	}
	target.Expect("OK", "FLUSHALL")
	if used := target.measureMemory(); used != 0 {
		t.Errorf("%d bytes are in use after FLUSHALL", used)
	}
}
