package metadata_test

import (
	"bytes"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/cluster/metadata"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

var writeGolden = flag.String("golden", "", "a new directory to write a node's files to")

// loadDirectory copies a data directory into memory.
func loadDirectory(t *testing.T, from string) *vfs.Mem {
	files := vfs.NewMem()
	check(t, fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return vfs.MkdirAll(files, filepath.Join(dir, name))
		}
		data, err := os.ReadFile(filepath.Join(from, name))
		check(t, err)
		return vfs.WriteFile(files, filepath.Join(dir, name), data)
	}))
	return files
}

func exportDirectory(t *testing.T, files *vfs.Mem, from, to string) {
	if names, err := files.List(from); err == nil {
		check(t, os.MkdirAll(to, 0o755))
		for _, name := range names {
			exportDirectory(t, files, filepath.Join(from, name), filepath.Join(to, name))
		}
		return
	}
	data, err := vfs.ReadFile(files, from)
	check(t, err)
	check(t, os.WriteFile(to, data, 0o644))
}

// The directory is that of a cluster's only node, which therefore dials nobody.
func TestAStoredNodeOpens(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.args = []string{"--cluster-enabled", "yes"}
	if *writeGolden != "" {
		createCluster([]*node{n.start()}, 1)
		n.expect("OK", "SET", "a", "1")
		check(t, n.server.Close())
		exportDirectory(t, n.files, dir, *writeGolden)
	}
	n.files = loadDirectory(t, "testdata/format1")
	n.start().waitForReply("1", "GET", "a")
	n.waitForReply("OK", "CONTROL", "CHECK", "{}")
	if s := n.status(); s.Metadata.Version != 2 || !s.Metadata.Shards[0].Ready || s.Metadata.Voters[0].Node != s.Node {
		t.Errorf("the metadata is %+v", s.Metadata)
	}
	n.stop()

	whole, err := vfs.ReadFile(n.files, dir+"/cluster/node.json")
	check(t, err)
	check(t, vfs.WriteFile(n.files, dir+"/cluster/node.json", bytes.Replace(whole, []byte(`"version":2`), []byte(`"version":3`), 1)))
	if err := n.open(); err == nil || !strings.Contains(err.Error(), "node.json is damaged") {
		t.Errorf("a damaged file gives %v", err)
	}
}

func TestTheSettingsOfARedisNodeAreAccepted(t *testing.T) {
	t.Parallel()
	conf := filepath.Join(t.TempDir(), "redis.conf")
	check(t, os.WriteFile(conf, []byte(`cluster-enabled yes
cluster-config-file nodes-6379.conf
cluster-node-timeout 5000
cluster-port 16379
cluster-replica-validity-factor 10
cluster-migration-barrier 1
cluster-allow-replica-migration yes
cluster-require-full-coverage no
cluster-allow-reads-when-down yes
cluster-announce-human-nodename one
cluster-announce-bus-port 16379
cluster-slot-stats-enabled yes
databases 16
appendonly yes
`), 0o600))
	n := newNode(t)
	n.args = []string{conf}
	n.start().apply(metadata.Request{Create: [][]string{{n.addr}}})
	n.waitForReply("OK", "SET", "a", "1")
}
