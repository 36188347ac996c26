// Package report keeps the benchmark's results in a CSV file, and turns them into Markdown
// tables and a chart. A figure is a median over rounds, and every ratio is taken against
// whichever reference server did better on that row and measure.
package report

import (
	"math"
	"slices"
)

// The names of the two servers that are not reference servers.
const (
	Subject = "redstart"
	Floor   = "floor"
)

// Servers are all that a line can have figures for, in the order of their columns.
var Servers = []string{Subject, "redis", "valkey", "memcached", Floor}

// A Measure is something that a row reports. Less is better unless it says otherwise.
type Measure struct {
	Name         string
	MoreIsBetter bool
	// Compared measures go in the table of ratios, the others in the table of details.
	Compared bool
}

// A Figure is one round's value of a measure.
type Figure struct {
	Measure Measure
	Value   float64
}

// A Line is one measure of one row.
type Line struct {
	Row     string
	Measure Measure
	Medians map[string]float64 // by server
	// Lowest and Highest are the ratios of single rounds, or zero if there are not several.
	Lowest, Highest float64
}

// Results are lines, with those of a row together.
type Results []Line

// Rounds collects the figures of one row.
type Rounds struct {
	measures []Measure
	values   map[Measure]map[string][]float64
}

// Add records one round on a server.
func (r *Rounds) Add(server string, figures ...Figure) {
	if r.values == nil {
		r.values = map[Measure]map[string][]float64{}
	}
	for _, f := range figures {
		if r.values[f.Measure] == nil {
			r.measures, r.values[f.Measure] = append(r.measures, f.Measure), map[string][]float64{}
		}
		r.values[f.Measure][server] = append(r.values[f.Measure][server], f.Value)
	}
}

// Results returns a line for each measure, in the order in which they were first added.
func (r *Rounds) Results(row string) Results {
	var results Results
	for _, measure := range r.measures {
		line, values := Line{Row: row, Measure: measure, Medians: map[string]float64{}}, r.values[measure]
		for server, rounds := range values {
			line.Medians[server] = median(rounds)
		}
		subject, reference := values[Subject], values[line.bestReference()]
		var ratios []float64
		for n := range min(len(subject), len(reference)) {
			ratios = append(ratios, measure.speedup(subject[n], reference[n]))
		}
		if len(ratios) > 1 && line.Ratio() > 0 {
			line.Lowest, line.Highest = slices.Min(ratios), slices.Max(ratios)
		}
		results = append(results, line)
	}
	return results
}

func (m Measure) speedup(subject, reference float64) float64 {
	if m.MoreIsBetter {
		return subject / reference
	}
	return reference / subject
}

// bestReference is empty if no reference server was measured.
func (l Line) bestReference() (best string) {
	for _, server := range Servers {
		value, measured := l.Medians[server]
		if measured && server != Subject && server != Floor && (best == "" || l.Measure.speedup(value, l.Medians[best]) > 1) {
			best = server
		}
	}
	return best
}

// Ratio is how many times better the subject is than the better reference server, or zero where
// that has no meaning.
func (l Line) Ratio() float64 {
	subject, reference := l.Medians[Subject], l.Medians[l.bestReference()]
	if !l.Measure.Compared || subject <= 0 || reference <= 0 {
		return 0
	}
	return l.Measure.speedup(subject, reference)
}

// Of returns the lines of a row.
func (r Results) Of(row string) Results { return r.filter(func(l Line) bool { return l.Row == row }) }

func (r Results) filter(keep func(Line) bool) Results {
	var kept Results
	for _, line := range r {
		if keep(line) {
			kept = append(kept, line)
		}
	}
	return kept
}

// Replace returns the results with lines replacing the row's, or at the end.
func (r Results) Replace(row string, lines Results) Results {
	others := r.filter(func(l Line) bool { return l.Row != row })
	at := slices.IndexFunc(r, func(l Line) bool { return l.Row == row })
	if at < 0 {
		at = len(others)
	}
	return slices.Insert(others, at, lines...)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// decimalCount is how many it takes to show three significant digits, up to three.
func decimalCount(value float64) int {
	return int(min(max(2-math.Floor(math.Log10(math.Abs(value))), 0), 3))
}
