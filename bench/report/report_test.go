package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

var (
	cost  = Measure{Name: "ns", Compared: true}
	speed = Measure{Name: "per s", Compared: true, MoreIsBetter: true}
)

type rounds = map[string][]float64

func resultsOf(row string, measure Measure, values rounds) Results {
	var r Rounds
	for server, values := range values {
		for _, value := range values {
			r.Add(server, Figure{measure, value})
		}
	}
	return r.Results(row)
}

func TestRatiosAreOfMediansAgainstTheBetterReferenceServer(t *testing.T) {
	for name, c := range map[string]struct {
		measure  Measure
		rounds   rounds
		expected [3]float64 // the ratio, and the lowest and highest of a round
	}{
		"less is better":                   {cost, rounds{Subject: {100}, "redis": {400}, "valkey": {250}}, [3]float64{2.5}},
		"more is better":                   {speed, rounds{Subject: {100}, "redis": {400}, "valkey": {250}}, [3]float64{0.25}},
		"the floor is no reference server": {cost, rounds{Subject: {100}, "redis": {300}, Floor: {50}}, [3]float64{3}},
		"an outlier": {
			cost, rounds{Subject: {100, 900, 100}, "redis": {200, 450, 190}, "valkey": {10, 300, 300}}, [3]float64{2, 0.5, 2},
		},
		"an even number of rounds": {cost, rounds{Subject: {100, 400}, "redis": {500, 500}}, [3]float64{2, 1.25, 5}},
		"no reference server":      {cost, rounds{Subject: {100}, Floor: {50}}, [3]float64{}},
		"no subject":               {cost, rounds{"redis": {100}}, [3]float64{}},
		"nothing to divide by":     {cost, rounds{Subject: {0}, "redis": {100}}, [3]float64{}},
	} {
		l := resultsOf("row", c.measure, c.rounds)[0]
		if got := [3]float64{l.Ratio(), l.Lowest, l.Highest}; got != c.expected {
			t.Errorf("%s: got %v, expected %v", name, got, c.expected)
		}
	}
}

func TestTablesLeaveOutWhatWasNotMeasured(t *testing.T) {
	r := append(resultsOf("g/row", cost, rounds{Subject: {12.34}, "valkey": {1234.4}}),
		resultsOf("g/other", Measure{Name: "p50"}, rounds{"valkey": {0.01234}})...)
	expected := strings.ReplaceAll(`| Ns    | Redstart | Valkey |   Ratio | By round |
| ----- | -------: | -----: | ------: | -------: |
| 'row' |     12.3 |  1,234 | 100.03x |          |

| Row     | Server |   p50 |
| ------- | ------ | ----: |
| 'other' | Valkey | 0.012 |

`, "'", "`")
	if got := r.Ratios() + r.Details(); got != expected {
		t.Errorf("got\n%swant\n%s", got, expected)
	}
}

func TestRerunRowKeepsItsPositionInTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results.csv")
	again := resultsOf("a", speed, rounds{Subject: {2, 4}, "redis": {1, 1}})
	other := resultsOf("b", Measure{Name: "a, detail"}, rounds{"memcached": {0}})
	for _, lines := range []Results{resultsOf("a", cost, rounds{"valkey": {7}}), other, again} {
		saved, err := Load(file)
		if err != nil {
			t.Fatal(err)
		}
		if err := saved.Replace(lines[0].Row, lines).Save(file); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := Load(file); err != nil || !reflect.DeepEqual(got, append(again, other...)) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAFileOfAnotherKindIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "other.csv")
	if err := os.WriteFile(file, []byte("name,age\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(file); err == nil || !strings.Contains(err.Error(), "not a file of results") {
		t.Errorf("got %v", err)
	}
}

func commandTable() (r Results) {
	for row, v := range map[string][3]float64{
		"c/free": {100, 800, 50}, "c/bound": {100, 200, 101}, "c/lost": {200, 100, 100}, "c/free/p1": {100, 90, 80},
	} {
		r = append(r, resultsOf(row, cost, rounds{Subject: {v[0]}, "redis": {v[1]}, Floor: {v[2]}})...)
	}
	return r
}

func TestTheSummaryGivesBothMeansAndTheLossesWorstFirst(t *testing.T) {
	rest := strings.Join(strings.Fields(commandTable().Summary()), " ")
	for _, expected := range []string{
		"All at pipeline 16 | 3 | 2.00x", "Without those bound by their floor | 1 | 8.00x",
		"1 of the 2 are within 15%", "`lost` (2.00)", "2 of 4", "`lost`", "**0.50x**", "`free/p1`",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, expected); !found {
			t.Fatalf("no %q in order in\n%s", expected, commandTable().Summary())
		}
	}
}

func TestTheChartHasABarForEachRowAtPipelineSixteen(t *testing.T) {
	chart := commandTable().Chart()
	if err := xml.Unmarshal([]byte(chart), new(struct{})); err != nil || strings.Count(chart, "stroke-width") != 3 {
		t.Errorf("%v in\n%s", err, chart)
	}
}

func TestOnlySectionsWithResultsAreFilled(t *testing.T) {
	const kept = "text\n<!-- ratios of ^none/ -->\nold\n<!-- end -->\n"
	r := commandTable()
	got, err := r.Fill(kept + "<!-- ratios of lost$ -->\nstale\n<!-- end -->\n")
	if expected := kept + "<!-- ratios of lost$ -->\n\n" + r.Of("c/lost").Ratios() + "<!-- end -->\n"; got != expected || err != nil {
		t.Errorf("got %q, %v; expected %q", got, err, expected)
	}
	if _, err := r.Fill("<!-- pies of . -->\n<!-- end -->"); err == nil {
		t.Error("an unknown kind of table was accepted")
	}
}
