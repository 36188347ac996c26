package report

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Ratios is the table of the measures that are compared. Like every table here it ends with an
// empty line, and is empty if it has no lines.
func (r Results) Ratios() string {
	r = r.filter(func(l Line) bool { return l.Measure.Compared })
	servers := r.servers()
	lines := [][]string{{"Row", "Measure"}}
	for _, server := range servers {
		lines[0] = append(lines[0], capitalize(server))
	}
	lines[0] = append(lines[0], "Ratio", "By round")
	for _, l := range r {
		line := []string{label(l.Row), l.Measure.Name}
		for _, server := range servers {
			line = append(line, l.formatMedian(server))
		}
		spread := ""
		if l.Highest > 0 {
			spread = fmt.Sprintf("%.2f to %.2f", l.Lowest, l.Highest)
		}
		lines = append(lines, append(line, formatRatio(l.Ratio()), spread))
	}
	if len(r) > 0 && !slices.ContainsFunc(r, func(l Line) bool { return l.Measure != r[0].Measure }) {
		for n := range lines {
			lines[n] = slices.Delete(lines[n], 1, 2)
		}
		lines[0][0] = capitalize(r[0].Measure.Name)
		return formatTable(lines, 1)
	}
	return formatTable(lines, 2)
}

// Details is the table of the other measures, with a line for each row and server.
func (r Results) Details() string {
	r = r.filter(func(l Line) bool { return !l.Measure.Compared })
	var rows []string
	lines := [][]string{{"Row", "Server"}}
	for _, l := range r {
		rows, lines[0] = appendNew(rows, l.Row), appendNew(lines[0], l.Measure.Name)
	}
	for _, row := range rows {
		for _, server := range r.Of(row).servers() {
			line := make([]string, len(lines[0]))
			line[0], line[1] = label(row), capitalize(server)
			for _, l := range r.Of(row) {
				line[slices.Index(lines[0], l.Measure.Name)] = l.formatMedian(server)
			}
			lines = append(lines, line)
		}
	}
	return formatTable(lines, 2)
}

// Brief is the compared figures of a row on one line.
func (r Results) Brief() string {
	var words []string
	for _, l := range r {
		if l.Measure.Compared {
			for _, server := range (Results{l}).servers() {
				words = append(words, server, l.formatMedian(server))
			}
			words = append(words, formatRatio(l.Ratio()))
		}
	}
	return strings.Join(words, " ")
}

// tableMarker matches a section of a page that holds tables: their kind, a pattern for their rows,
// and the tables.
var tableMarker = regexp.MustCompile(`(?s)(<!-- (\w+) of (\S+) -->\n).*?(<!-- end -->)`)

// Fill returns the page with new tables between each comment such as <!-- ratios of ^memory/
// --> and the next <!-- end -->. A section for which there are no results stays as it is.
func (r Results) Fill(page string) (_ string, err error) {
	kinds := map[string]func(Results) string{"ratios": Results.Ratios, "details": Results.Details, "summary": Results.Summary}
	return tableMarker.ReplaceAllStringFunc(page, func(old string) string {
		parts := tableMarker.FindStringSubmatch(old)
		rows, compileErr := regexp.Compile(parts[3])
		if compileErr != nil || kinds[parts[2]] == nil {
			err = fmt.Errorf("%s must name ratios, details or summary, and a regular expression", strings.TrimSpace(parts[1]))
			return old
		}
		lines := r.filter(func(l Line) bool { return rows.MatchString(l.Row) })
		if len(lines) == 0 {
			return old
		}
		return parts[1] + "\n" + kinds[parts[2]](lines) + parts[4]
	}), err
}

// servers returns those that have a figure.
func (r Results) servers() []string {
	return slices.DeleteFunc(slices.Clone(Servers), func(server string) bool {
		return !slices.ContainsFunc(r, func(l Line) bool { return l.formatMedian(server) != "" })
	})
}

var english = message.NewPrinter(language.English)

// formatMedian has at least three significant digits, and is empty if the server was not measured.
func (l Line) formatMedian(server string) string {
	value, measured := l.Medians[server]
	if !measured {
		return ""
	}
	return english.Sprintf("%."+strconv.Itoa(decimalCount(value))+"f", value)
}

// formatRatio prints a ratio, in bold if it is a loss.
func formatRatio(ratio float64) string {
	switch {
	case ratio == 0:
		return ""
	case ratio < lossThreshold:
		return fmt.Sprintf("**%.2fx**", ratio)
	}
	return fmt.Sprintf("%.2fx", ratio)
}

// label is a row's name without its group.
func label(row string) string { return "`" + row[strings.IndexByte(row, '/')+1:] + "`" }

func capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// formatTable lays out a header and its lines so that they also read well in a terminal:
// some columns of labels, then numbers.
func formatTable(lines [][]string, labels int) string {
	if len(lines) < 2 {
		return ""
	}
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for n, text := range line {
			widths[n] = max(widths[n], len(text), 3)
		}
	}
	rule := make([]string, len(widths))
	for n, width := range widths {
		rule[n] = strings.Repeat("-", width-1) + ":"
		if n < labels {
			rule[n], widths[n] = strings.Repeat("-", width), -width
		}
	}
	var out strings.Builder
	for _, line := range slices.Insert(lines, 1, rule) {
		for n, text := range line {
			fmt.Fprintf(&out, "| %*s ", widths[n], text)
		}
		out.WriteString("|\n")
	}
	return out.String() + "\n"
}
