// Release builds a static binary for each platform, packs it with the licences and the
// manual, and writes the archives' checksums. The same source gives the same bytes.
// Run it from the top of a clone, as make release does.
//
//	release -version v1.2.3 -out dist linux/amd64 windows/arm64
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	program  = "./cmd/redstart"
	variable = "github.com/redstart-db/redstart/internal/server.release"
)

// extras are the patterns of the files that go with the binary.
var extras = []string{"LICENSE", "*.md", "docs/*.*", "deploy/redstart.service"}

func main() {
	version := flag.String("version", "", "what redstart --version prints")
	out := flag.String("out", "dist", "the directory for the archives")
	flag.Parse()
	if err := release(*version, *out, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func release(version, out string, platforms []string) error {
	if !regexp.MustCompile(`^[\w.+-]+$`).MatchString(version) {
		return fmt.Errorf("%q is not a valid version; give one such as VERSION=v1.2.3", version)
	}
	if len(platforms) == 0 {
		return errors.New("name a platform, such as linux/amd64")
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		goos, goarch, _ := strings.Cut(platform, "/")
		name, archive, err := target{goos, goarch}.pack(version)
		if err == nil {
			err = os.WriteFile(filepath.Join(out, name), archive, 0o644)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		fmt.Println(filepath.Join(out, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

type target struct{ goos, goarch string }

func (t target) goTool(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+t.goos, "GOARCH="+t.goarch), os.Stderr
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}

func (t target) pack(version string) (name string, archive []byte, err error) {
	root := strings.Join([]string{"redstart", version, t.goos, t.goarch}, "-")
	binary, suffix, write := "redstart", ".tar.gz", writeTar
	if t.goos == "windows" {
		binary, suffix, write = "redstart.exe", ".zip", writeZip
	}
	all := files{}
	add := func(name string, mode int64, data []byte, fileErr error) {
		all[root+"/"+name] = file{data, mode}
		err = errors.Join(err, fileErr)
	}
	data, fileErr := t.build(version)
	add(binary, 0o755, data, fileErr)
	data, fileErr = t.collectLicences()
	add("THIRD-PARTY-LICENSES", 0o644, data, fileErr)
	for _, pattern := range extras {
		names, _ := filepath.Glob(pattern) // The patterns are valid.
		for _, name := range names {
			data, fileErr = os.ReadFile(name)
			add(filepath.ToSlash(name), 0o644, data, fileErr)
		}
	}
	var packed bytes.Buffer
	if err == nil {
		err = write(&packed, all)
	}
	return root + suffix, packed.Bytes(), err
}

func (t target) build(version string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "redstart-release-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "redstart")
	// Symbols stay, for profilers; -w drops only what a debugger needs.
	if _, err := t.goTool("build", "-trimpath", "-buildvcs=false", "-ldflags", "-w -X "+variable+"="+version, "-o", path, program); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// collectLicences returns the terms and notices of Go and of every module in the binary.
func (t target) collectLicences() (all []byte, err error) {
	root, rootErr := t.goTool("env", "GOROOT")
	list, err := t.goTool("list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", program)
	if err = errors.Join(err, rootErr); err != nil {
		return nil, err
	}
	legal := regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying|notice|patents)`)
	modules := slices.Compact(slices.Sorted(strings.SplitSeq("Go "+root+"\n"+list, "\n")))
	for _, module := range modules {
		name, dir, _ := strings.Cut(module, " ")
		entries, err := os.ReadDir(dir)
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || !legal.MatchString(e.Name()) })
		if len(entries) == 0 {
			return nil, errors.Join(fmt.Errorf("%s has no licence in %s", name, dir), err)
		}
		for _, e := range entries {
			text, err := os.ReadFile(filepath.Join(dir, e.Name()))
			if err != nil {
				return nil, err
			}
			all = fmt.Appendf(all, "==== %s: %s\n\n%s\n", name, e.Name(), text)
		}
	}
	return all, nil
}
