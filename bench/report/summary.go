package report

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// lossThreshold is the ratio below which a row counts as a loss.
	lossThreshold = 0.95
	// nearFloor is the cost, over the floor's, that a row bound by its floor aims at.
	nearFloor = 1.15
)

// otherDepth ends the name of a row of the command table that is not at pipeline 16.
var otherDepth = regexp.MustCompile(`/p\d+$`)

func (l Line) isPipeline16() bool { return !otherDepth.MatchString(l.Row) }

// floorBound says that even a server which does no work would not be twice as good as the
// better reference server.
func (l Line) floorBound() bool { return l.Medians[Floor] > l.Medians[l.bestReference()]/2 }

func (l Line) overFloor() float64 { return l.Medians[Subject] / l.Medians[Floor] }

// Ranked returns the lines that are compared, lowest ratio first.
func (r Results) Ranked() Results {
	ranked := r.filter(func(l Line) bool { return l.Measure.Compared })
	slices.SortStableFunc(ranked, func(a, b Line) int { return cmp.Compare(a.Ratio(), b.Ratio()) })
	return ranked
}

func (r Results) withRatio() Results {
	return r.Ranked().filter(func(l Line) bool { return l.Ratio() > 0 })
}

func (r Results) geometricMean(of func(Line) float64) float64 {
	sum := 0.0
	for _, line := range r {
		sum += math.Log(of(line))
	}
	return math.Exp(sum / float64(len(r)))
}

// Summary gives the means of the command table, the distance from their floors of the rows that
// are bound by them, and every loss.
func (r Results) Summary() string {
	r = r.withRatio()
	if len(r) == 0 {
		return ""
	}
	sixteen := r.filter(Line.isPipeline16)
	bound := sixteen.filter(Line.floorBound)
	means := [][]string{{"Rows", "Count", "Geometric mean", "Lowest", "Median", "Highest"}}
	add := func(name string, lines Results) {
		if n := len(lines); n > 0 {
			means = append(means, []string{
				name, strconv.Itoa(n), formatRatio(lines.geometricMean(Line.Ratio)),
				formatRatio(lines[0].Ratio()), formatRatio(lines[n/2].Ratio()), formatRatio(lines[n-1].Ratio()),
			})
		}
	}
	add("All at pipeline 16", sixteen)
	add("Without those bound by their floor", sixteen.filter(func(l Line) bool { return !l.floorBound() }))
	add("Those bound by their floor", bound)
	for _, depth := range []string{"1", "64"} {
		add("At pipeline "+depth, r.filter(func(l Line) bool { return strings.HasSuffix(l.Row, "/p"+depth) }))
	}
	losses := r.filter(func(l Line) bool { return l.Ratio() < lossThreshold })
	return formatTable(means, 1) + bound.floorDistances() +
		fmt.Sprintf("Rows below %.2fx: %d of %d.\n\n", lossThreshold, len(losses), len(r)) + losses.Ratios()
}

func (r Results) floorDistances() string {
	const named = 10
	if len(r) == 0 {
		return ""
	}
	far := r.filter(func(l Line) bool { return l.overFloor() > nearFloor })
	slices.SortStableFunc(far, func(a, b Line) int { return cmp.Compare(b.overFloor(), a.overFloor()) })
	text := fmt.Sprintf("The rows bound by their floor cost %.2f times as much as it, as a geometric mean, and %d of the %d are within %.0f%% of it.",
		r.geometricMean(Line.overFloor), len(r)-len(far), len(r), 100*(nearFloor-1))
	var names []string
	for _, l := range far[:min(len(far), named)] {
		names = append(names, fmt.Sprintf("%s (%.2f)", label(l.Row), l.overFloor()))
	}
	if len(names) > 0 {
		text += " The furthest: " + strings.Join(names, ", ") + "."
	}
	return text + "\n\n"
}

// Chart draws a bar for each row at pipeline 16, in order of ratio, as SVG.
func (r Results) Chart() string {
	const width, height, left, right, top, bottom = 760, 320, 52, 744, 56, 288
	const lowest, highest = 0.25, 16 // bars beyond these are cut
	const faster, bound, loss = "#2a6fbb", "#9db8d6", "#c8442f"
	r = r.withRatio().filter(Line.isPipeline16)
	y := func(ratio float64) float64 {
		return bottom - (bottom-top)*math.Log(min(max(ratio, lowest), highest)/lowest)/math.Log(highest/lowest)
	}
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#333" shape-rendering="crispEdges">`, width, height)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="%d" y="22" font-size="14" font-weight="bold">Work per CPU second against the better reference server: geometric mean %.2fx</text>`,
		left, r.geometricMean(Line.Ratio))
	for n, key := range [][2]string{{loss, fmt.Sprintf("below %.2fx", lossThreshold)}, {bound, "bound by its floor"}, {faster, "the other rows"}} {
		draw(`<rect x="%d" y="33" width="10" height="10" fill="%s"/><text x="%d" y="42">%s</text>`, left+140*n, key[0], left+140*n+15, key[1])
	}
	for ratio := lowest; ratio <= highest; ratio *= 2 {
		draw(`<path d="M%d %.1fH%d" stroke="#ddd"/><text x="%d" y="%.1f" text-anchor="end">%gx</text>`, left, y(ratio), right, left-6, y(ratio)+4, ratio)
	}
	step := float64(right-left) / float64(len(r))
	for n, l := range r {
		colour := faster
		if l.Ratio() < lossThreshold {
			colour = loss
		} else if l.floorBound() {
			colour = bound
		}
		draw(`<path d="M%.2f %.1fV%.1f" stroke="%s" stroke-width="%.2f"/>`, left+step*(float64(n)+0.5), y(1), y(l.Ratio()), colour, step*1.1)
	}
	draw(`<path d="M%d %.1fH%d" stroke="#333"/>`, left, y(1), right)
	draw(`<text x="%d" y="%d" text-anchor="middle">%d rows at pipeline 16, from the worst to the best; bars end at %gx and %dx</text>`,
		(left+right)/2, height-12, len(r), lowest, highest)
	draw(`</svg>`)
	return svg.String()
}
