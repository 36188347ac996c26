//go:build unix

package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/harness"
)

const repositoryRoot = "../.."

func TestMain(m *testing.M) { harness.Main(m) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	harness.Must(t, err)
	return string(text)
}

func listPages() []string {
	rootPages, _ := filepath.Glob(repositoryRoot + "/*.md")
	manual, _ := filepath.Glob(repositoryRoot + "/docs/*.md")
	return append(rootPages, manual...)
}

var fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

// findExample returns the one block of a page in docs that contains a text.
func findExample(t *testing.T, page, text string) string {
	t.Helper()
	blocks := slices.DeleteFunc(fenced.FindAllStringSubmatch(read(t, repositoryRoot+"/docs/"+page), -1), func(block []string) bool {
		return !strings.Contains(block[2], text)
	})
	if len(blocks) != 1 {
		t.Fatalf("%s has %d examples with %q", page, len(blocks), text)
	}
	return blocks[0][2]
}

// findCaptures returns the first group of every match.
func findCaptures(pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

// The commands that build and test are too slow to run from a test.
func TestDocumentedTargetsAndPackagesExist(t *testing.T) {
	targets := findCaptures(`(?m)^([\w-]+):`, read(t, repositoryRoot+"/Makefile"))
	for _, page := range listPages() {
		text := read(t, page)
		for _, target := range findCaptures("`make ([\\w-]+)", text+strings.ReplaceAll(strings.Join(fenced.FindAllString(text, -1), ""), "\n", "`")) {
			if !slices.Contains(targets, target) {
				t.Errorf("%s names make %s", page, target)
			}
		}
		for _, command := range findCaptures("(go (?:test|run) [^`\n]*)", text) {
			for _, path := range findCaptures(` \./([\w/]*)`, command) {
				if _, err := os.Stat(filepath.Join(repositoryRoot, path)); err != nil {
					t.Errorf("%s: %s: %v", page, command, err)
				}
			}
		}
	}
}
