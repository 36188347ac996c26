//go:build unix

package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func listAnchors(page string) (all []string) {
	dropped := regexp.MustCompile(`[^\w -]`)
	for _, heading := range findCaptures(`(?m)^#+ (.*)`, fenced.ReplaceAllString(page, "")) {
		all = append(all, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return all
}

func TestLinksResolveAndReachEveryPage(t *testing.T) {
	reached := map[string]bool{filepath.Join(repositoryRoot, "README.md"): true}
	for _, page := range listPages() {
		for _, link := range findCaptures(`\]\(([^):]+)\)`, fenced.ReplaceAllString(read(t, page), "")) {
			name, anchor, _ := strings.Cut(link, "#")
			target := page
			if name != "" {
				target = filepath.Join(filepath.Dir(page), name)
				reached[target] = true
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(listAnchors(read(t, target)), anchor) {
				t.Errorf("%s links to %s, which does not exist", page, link)
			}
		}
	}
	for _, page := range listPages() {
		if !reached[page] {
			t.Errorf("nothing links to %s", page)
		}
	}
}
