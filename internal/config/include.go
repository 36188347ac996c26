package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// globEscaper makes a path match only itself. It uses character classes,
// because a backslash is the path separator on Windows.
var globEscaper = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

// expandInclude returns the absolute paths of the files that an include
// directive names, in byte order. A relative pattern starts at dir. As in
// glob(3), a wildcard does not match a leading dot and "[!a]" is a negated
// class. Directories among the matches are skipped.
func expandInclude(dir, pattern string) ([]string, error) {
	if filepath.IsAbs(pattern) {
		dir = ""
	} else if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	} else {
		return nil, err
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{filepath.Join(dir, pattern)}, nil
	}
	pattern = filepath.Join(globEscaper.Replace(dir), strings.ReplaceAll(pattern, "[!", "[^"))
	paths, err := filepath.Glob(pattern)
	slices.Sort(paths)
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path) // a failure is reported when the file is read
		return matchesDotByWildcard(pattern, path) || err == nil && info.IsDir()
	}), err
}

// matchesDotByWildcard reports whether an element of path, which matches
// pattern, starts with a dot that the pattern does not contain literally.
func matchesDotByWildcard(pattern, path string) bool {
	for ; path != filepath.Dir(path); pattern, path = filepath.Dir(pattern), filepath.Dir(path) {
		if strings.HasPrefix(filepath.Base(path), ".") && !strings.HasPrefix(filepath.Base(pattern), ".") {
			return true
		}
	}
	return false
}
