//go:build linux

package main

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

func names(groups []group) []string {
	var names []string
	for _, g := range groups {
		for _, r := range g.rows {
			names = append(names, r.name)
		}
	}
	return names
}

func TestRowsAreChosenByFullNameAndSlowOnesOnRequest(t *testing.T) {
	all := []group{
		{name: "a", rows: []row{{name: "get"}, {name: "set"}, {name: "fill", slow: true}}},
		{name: "b", rows: []row{{name: "get"}}},
	}
	for _, c := range []struct {
		pattern  string
		slow     bool
		expected []string
	}{
		{"", false, []string{"a/get", "a/set", "b/get"}},
		{"get", true, []string{"a/get", "b/get"}},
		{"^a/", true, []string{"a/get", "a/set", "a/fill"}},
		{"fill", false, nil},
	} {
		if got := names(selectRows(all, regexp.MustCompile(c.pattern), c.slow)); !slices.Equal(got, c.expected) {
			t.Errorf("%q, slow %v: got %q, expected %q", c.pattern, c.slow, got, c.expected)
		}
	}
}

func TestRegisteredRowsHaveDistinctNames(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range names(selectRows(groups, regexp.MustCompile(""), true)) {
		if seen[name] {
			t.Errorf("two rows are named %s", name)
		}
		seen[name] = true
	}
}

func TestAProcessHasCPUTimeAndResidentMemory(t *testing.T) {
	if used, err := cpuTime(os.Getpid()); err != nil || used <= 0 {
		t.Errorf("CPU time: %v, %v", used, err)
	}
	if bytes, err := residentBytes(os.Getpid()); err != nil || bytes < 1<<20 {
		t.Errorf("resident memory: %d, %v", bytes, err)
	}
}
