// Package layout_test holds the rules on what may import what.
package layout_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/redstart-db/redstart"

// layers lists the directories from the top. A package belongs to the longest
// entry that contains it, and may import its own entry and those on later lines.
// An entry that starts with a slash is under internal.
var layers = []string{
	"test/interop",
	"cmd deploy bench test examples",
	"redstarttest /testutil/conformance /testutil/harness /tool/binlog /tool/cli /tool/clusterctl /tool/importer",
	"/console",
	".",
	"/server",
	"/admin /cluster",
	"/cluster/metadata /replication/sentinel",
	"/cluster/migration /replication/group /replication/psync /replication/relay",
	"/storage/datadir",
	"/module /network/transport",
	"/network/conn /network/peerlink /replication/replstate",
	"/engine",
	"/engine/effect /engine/routing /engine/blocking /engine/watch /engine/tracking /engine/notify",
	"/engine/command",
	"/storage/snapshot",
	"/keyspace /pubsub /acl /stats /lua /network/certs",
	"/replication/raft",
	"/value",
	"/storage/journal /storage/rdb /storage/aof /testutil/refserver /testutil/testhook",
	"/network/respclient /tool/progress /storage/table /config",
	"/storage/arena /storage/vfs /network/resp /cluster/slot /glob /clock /wake",
	"/storage/buffer",
	// Last, so that a program that uses the kit compiles none of the server.
	"kit",
}

// mayUseUnsafe lists the packages that map memory, make raw system calls, or lay
// out Lua values.
var mayUseUnsafe = []string{"/storage/arena", "/storage/table", "/network/transport", "/storage/vfs", "/lua", "bench"}

func findLayer(t *testing.T, pkg string) (index int, root string) {
	pkg = strings.TrimPrefix(pkg, "internal")
	for i, layer := range layers {
		for entry := range strings.FieldsSeq(layer) {
			if (pkg == entry || strings.HasPrefix(pkg, entry+"/")) && len(entry) > len(root) {
				index, root = i, entry
			}
		}
	}
	if root == "" {
		t.Errorf("package %s is in no layer", pkg)
	}
	return index, root
}

func TestImportsPointDown(t *testing.T) {
	const top = "../.."
	err := filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		dir, _ := filepath.Rel(top, filepath.Dir(path))
		layer, root := findLayer(t, filepath.ToSlash(dir))
		for _, spec := range file.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if name == "unsafe" && !slices.Contains(mayUseUnsafe, root) {
				t.Errorf("%s imports unsafe", path)
			}
			rest, ours := strings.CutPrefix(name+"/.", module+"/")
			if !ours {
				continue
			}
			if other, otherRoot := findLayer(t, strings.TrimSuffix(rest, "/.")); other <= layer && otherRoot != root {
				t.Errorf("%s imports %s, which is not below it", path, name)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
