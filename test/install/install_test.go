//go:build install && linux

package install

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/harness"
	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

const (
	module         = "github.com/redstart-db/redstart"
	version        = "v0.99.0"
	repositoryRoot = "../.."
)

// sh runs a command in dir, and returns what it printed.
func sh(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", args, err, out, &stderr)
	}
	return string(out)
}

func expect(t *testing.T, got, expected string) {
	t.Helper()
	if !strings.Contains(got, expected) {
		t.Errorf("%q lacks %q", got, expected)
	}
}

// checkDurability checks that a binary keeps an acknowledged write across a kill, outside the repository.
func checkDurability(t *testing.T, binary string) {
	dir := t.TempDir()
	expect(t, sh(t, dir, binary, "--version"), "redstart="+version+" ")
	for _, expected := range []string{"1", "2"} {
		s, err := refserver.StartProgram(t.Context(), binary, refserver.Options{Dir: dir, Prefix: []string{"env", "-C", dir}, Args: []string{"--appendonly", "yes"}})
		harness.Must(t, err)
		r := harness.New(t, 0)
		r.Expect(s.Addr, "loading:0", "INFO", "persistence")
		expect(t, sh(t, dir, binary, "cli", "-p", strconv.Itoa(s.Port), "INCR", "visits"), expected)
		harness.Must(t, s.Stop())
	}
}

func TestAReleaseArchiveServes(t *testing.T) {
	dir, name := t.TempDir(), "redstart-"+version+"-linux-"+runtime.GOARCH
	sh(t, repositoryRoot, "make", "release", "VERSION="+version, "DIST="+dir, "PLATFORMS=linux/"+runtime.GOARCH)
	expect(t, sh(t, dir, "sha256sum", "--check", "--ignore-missing", "SHA256SUMS"), name+".tar.gz: OK")
	sh(t, dir, "tar", "-xzf", name+".tar.gz")
	dir = filepath.Join(dir, name)
	expect(t, sh(t, dir, "cat", "LICENSE", "docs/limits.md", "deploy/redstart.service"), "Apache License")
	expect(t, sh(t, dir, "grep", "^====", "THIRD-PARTY-LICENSES"), "go.etcd.io/raft")

	binary, err := elf.Open(filepath.Join(dir, "redstart"))
	harness.Must(t, err)
	defer binary.Close()
	if binary.Section(".interp") != nil {
		t.Error("the binary is not static")
	}
	checkDurability(t, filepath.Join(dir, "redstart"))
}

// publish puts the working tree in a repository of its own, and points the go command
// at that. Other modules come from the module cache, which stays as it is.
func publish(t *testing.T) {
	repository := t.TempDir()
	git := []string{"git", "--git-dir", repository, "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false", "-c", "tag.gpgSign=false"}
	sh(t, repositoryRoot, "git", "init", "--quiet", "--bare", repository)
	for _, step := range []string{"--work-tree . add --all", "--work-tree . commit --quiet --message=test", "tag " + version} {
		sh(t, repositoryRoot, append(git, strings.Fields(step)...)...)
	}
	sh(t, repositoryRoot, "go", "mod", "download")
	for name, value := range map[string]string{
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
		"GIT_ALLOW_PROTOCOL": "file", "GOPRIVATE": module, "GOSUMDB": "off", "CGO_ENABLED": "0",
		"GOPROXY":    "file://" + strings.TrimSpace(sh(t, repositoryRoot, "go", "env", "GOMODCACHE")) + "/cache/download",
		"GOMODCACHE": t.TempDir(), "GOFLAGS": os.Getenv("GOFLAGS") + " -modcacherw -trimpath",
	} {
		t.Setenv(name, value)
	}
}

func TestFromAGitURL(t *testing.T) {
	publish(t)
	t.Run("the binary serves", func(t *testing.T) {
		dir := t.TempDir()
		t.Setenv("GOBIN", dir)
		sh(t, dir, "go", "install", module+"/cmd/redstart@"+version)
		checkDurability(t, filepath.Join(dir, "redstart"))
	})
	t.Run("a new module compiles only what it uses", func(t *testing.T) {
		dir := t.TempDir()
		harness.Must(t, os.CopyFS(dir, os.DirFS("testdata")))
		sh(t, dir, "go", "mod", "init", "example.com/shop")
		sh(t, dir, "go", "get", module+"@"+version)
		expect(t, sh(t, dir, "go", "run", "-mod=mod", "."), "visits: 1")

		compiled := func(packages ...string) string {
			return sh(t, dir, append([]string{"go", "list", "-mod=mod", "-deps"}, packages...)...)
		}
		kit := strings.Fields(sh(t, repositoryRoot, "go", "list", "./kit/..."))
		all := compiled(append(kit, ".", module+"/redstarttest")...)
		expect(t, all, module+"/internal/engine")
		for _, forbidden := range []string{"binlog", "mysql", "internal/console", "prometheus", "internal/tool/cli\n"} {
			if strings.Contains(all, forbidden) {
				t.Errorf("the library or the kit compiles %s", forbidden)
			}
		}
		if strings.Contains(compiled(kit...), module+"/internal/") {
			t.Error("the kit compiles some of the server")
		}
	})
}
