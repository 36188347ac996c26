//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/redstart-db/redstart/bench/report"
)

// save puts a row's lines over those that the file of results has for it.
func (s *session) save(row string, lines report.Results) error {
	if s.results == "" {
		return nil
	}
	saved, err := report.Load(s.results)
	if err != nil {
		return err
	}
	return saved.Replace(row, lines).Save(s.results)
}

// withoutSaved returns the groups without the rows that a file of results holds.
func withoutSaved(file string, groups []group) ([]group, error) {
	saved, err := report.Load(file)
	var remaining []group
	for _, g := range groups {
		g.rows = slices.DeleteFunc(g.rows, func(r row) bool { return len(saved.Of(r.name)) > 0 })
		if len(g.rows) > 0 {
			remaining = append(remaining, g)
		}
	}
	return remaining, err
}

// selectResults returns the lines of a chosen group's rows, in its order.
func (g group) selectResults(results report.Results) report.Results {
	var lines report.Results
	for _, r := range g.rows {
		lines = append(lines, results.Of(r.name)...)
	}
	return lines
}

// formatTables is all that is printed of a group's lines.
func (g group) formatTables(lines report.Results) string {
	if g.name == tableGroup {
		return lines.Summary() + "### Every row, worst first\n\n" + lines.Ranked().Ratios()
	}
	return lines.Ratios() + lines.Details()
}

func printResults(file string, groups []group) error {
	saved, err := report.Load(file)
	for _, g := range groups {
		if lines := g.selectResults(saved); len(lines) > 0 {
			fmt.Printf("## %s\n\n%s\n\n%s", g.name, g.description, g.formatTables(lines))
		}
	}
	return err
}

// chartFile lies beside the page.
const chartFile = "performance.svg"

// writePage fills the page's marked sections, and draws the chart of the command table.
func writePage(file, page string) error {
	saved, err := report.Load(file)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	var current, table report.Results
	for _, g := range selectRows(groups, regexp.MustCompile(""), true) {
		current = append(current, g.selectResults(saved)...)
		if g.name == tableGroup {
			table = g.selectResults(saved)
		}
	}
	filled, err := current.Fill(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", page, err)
	}
	if len(table) > 0 {
		if err := os.WriteFile(filepath.Join(filepath.Dir(page), chartFile), []byte(table.Chart()), 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(page, []byte(filled), 0o644)
}
