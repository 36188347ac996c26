//go:build unix

package docs

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/harness"
)

// The Go of recipes.md has a test beside its examples. The others show parts of the project's own source.
var pagesWithoutSnippets = []string{"recipes.md", "performance.md", "testing.md", "CONTRIBUTING.md"}

// TestGoSnippets runs testdata/snippets with the pages' blocks inserted at its markers.
func TestGoSnippets(t *testing.T) {
	t.Parallel()
	const template = "testdata/snippets/snippets_test.go"
	mark := regexp.MustCompile(`// from (\S+): (.*)`)
	source := mark.ReplaceAllStringFunc(read(t, template), func(line string) string {
		parts := mark.FindStringSubmatch(line)
		return findExample(t, parts[1], parts[2])
	})
	for _, page := range listPages() {
		for _, block := range fenced.FindAllStringSubmatch(read(t, page), -1) {
			if block[1] == "go" && !slices.Contains(pagesWithoutSnippets, filepath.Base(page)) && !strings.Contains(source, block[2]) {
				t.Errorf("%s has no marker for this block of %s:\n%s", template, page, block[2])
			}
		}
	}
	source = strings.ReplaceAll(source, `localhost:6379"`, `" + addr`)

	filled, overlay := filepath.Join(t.TempDir(), "filled.go"), filepath.Join(t.TempDir(), "overlay.json")
	replacement, err := json.Marshal(map[string]any{"Replace": map[string]string{template: filled}})
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(filled, []byte(source), 0o600))
	harness.Must(t, os.WriteFile(overlay, replacement, 0o600))
	cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-vet=off", "-timeout=2m", "-overlay", overlay, "./"+filepath.Dir(template))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
