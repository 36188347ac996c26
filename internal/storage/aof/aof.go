// Package aof reads the append-only files of Redis and Valkey, for import: one
// file, or the parts that a manifest lists. It changes nothing on disk.
package aof

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// Find returns the paths of the files in dir to read, in order, or nil if there
// is no append-only file. partsDirectory and name are Redis's settings appenddirname and
// appendfilename. A file may begin with a snapshot in the RDB format.
func Find(fsys vfs.FS, dir, partsDirectory, name string) ([]string, error) {
	manifest := filepath.Join(dir, partsDirectory, name+".manifest")
	text, err := vfs.ReadFile(fsys, manifest)
	if err == nil {
		parts, err := parseManifest(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", manifest, err)
		}
		for i, part := range parts {
			parts[i] = filepath.Join(dir, partsDirectory, part)
		}
		return parts, nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if names, _ := fsys.List(filepath.Join(dir, partsDirectory)); len(names) > 0 {
		return nil, fmt.Errorf("%s holds files but no %s.manifest: set appendfilename to match them, or move the directory away",
			filepath.Join(dir, partsDirectory), name)
	}
	names, err := fsys.List(dir)
	if slices.Contains(names, name) {
		return []string{filepath.Join(dir, name)}, nil
	}
	return nil, err
}

// parseManifest reads lines such as "file NAME seq 1 type b". The types are the
// base, its increments, and history that the base has replaced.
func parseManifest(text []byte) ([]string, error) {
	var base, increments []string
	for i, line := range bytes.Split(text, []byte("\n")) {
		words, ok := resp.SplitArgs(line)
		if bytes.HasPrefix(line, []byte("#")) || ok && len(words) == 0 {
			continue
		}
		fields := map[string]string{}
		for ; len(words) >= 2; words = words[2:] {
			fields[string(words[0])] = string(words[1])
		}
		switch file, kind := fields["file"], fields["type"]; {
		case !ok || len(words) > 0 || !filepath.IsLocal(file) || filepath.Base(file) != file:
			return nil, fmt.Errorf("line %d does not name a file in this directory", i+1)
		case kind == "b" && base == nil:
			base = []string{file}
		case kind == "i":
			increments = append(increments, file)
		case kind != "h":
			return nil, fmt.Errorf("line %d has an unknown type, or a second base", i+1)
		}
	}
	if base == nil && increments == nil {
		return nil, errors.New("the manifest lists no file")
	}
	return append(base, increments...), nil
}

// ErrTruncated reports a file that ends within a command or a transaction. All
// that came before has been applied.
var ErrTruncated = errors.New("the file ends within a command or transaction")

// Read passes each command of in to apply. It withholds MULTI and EXEC, and the
// commands between them until EXEC has been read. Errors give offsets counted
// from start, which is the offset of in within its file.
//
// resolveName, if not nil, returns a command's original name in lower case, or an
// error if it is unknown. Without it a renamed EXEC would read as a truncated file.
func Read(in io.Reader, start int64, resolveName func(name []byte) (string, error), apply func(args [][]byte) error) error {
	if resolveName == nil {
		resolveName = func(name []byte) (string, error) { return string(bytes.ToLower(name)), nil }
	}
	r := resp.CommandReader{Source: in, ReadSize: 256 << 10, Offset: start, MaxBulk: math.MaxUint32, IsAOF: true}
	inTransaction := false
	r.Inspect = func(c resp.Command) (skip, _ bool, err error) {
		if len(c.Args) == 0 {
			return true, inTransaction, nil
		}
		name, err := resolveName(c.Args[0])
		if err != nil || name != "multi" && name != "exec" {
			return false, inTransaction, err
		} else if inTransaction == (name == "multi") {
			return false, false, fmt.Errorf("%s is unexpected here", c.Args[0])
		}
		inTransaction = !inTransaction
		return true, inTransaction, nil
	}
	for {
		batch, err := r.Read()
		switch bad, isBad := errors.AsType[*resp.CommandError](err); {
		case isBad:
			return fmt.Errorf("at offset %d: %w", bad.Offset, err)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("at offset %d: %w", r.Offset, ErrTruncated)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		for _, c := range batch.Commands {
			if err := apply(c.Args); err != nil {
				return fmt.Errorf("at offset %d: %w", c.End-int64(len(c.Raw)), err)
			}
		}
	}
}
