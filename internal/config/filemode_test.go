//go:build unix

package config

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestFileWithAPasswordIsNotWorldReadable(t *testing.T) {
	for line, expected := range map[string]os.FileMode{
		"port 1": 0o644, `requirepass ""`: 0o644, "# requirepass p": 0o644, "user u on nopass": 0o644,
		"requirepass p": 0o640, "masterauth p": 0o640, "user u on #5e88": 0o640,
	} {
		path := filepath.Join(t.TempDir(), "conf")
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chmod(path, 0o644), ReplaceFile(path, []string{line})); err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != expected {
			t.Errorf("with %q the file is %v, %v", line, info, err)
		}
	}
}
