package report

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
)

// header is the first line of a file. The column "better" holds less or more for a measure that
// is compared, and nothing for a detail.
var header = slices.Concat([]string{"row", "measure", "better"}, Servers, []string{"ratio", "lowest", "highest"})

// Load reads a file of results. One that does not exist holds none.
func Load(file string) (Results, error) {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	records, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(records) == 0 || !slices.Equal(records[0], header) {
		return nil, fmt.Errorf("%s is not a file of results: its columns must be %q", file, header)
	}
	var results Results
	for _, record := range records[1:] {
		line := Line{Row: record[0], Medians: map[string]float64{}}
		line.Measure = Measure{Name: record[1], Compared: record[2] != "", MoreIsBetter: record[2] == "more"}
		for n := 3; n < len(record); n++ {
			if record[n] == "" {
				continue
			}
			value, err := strconv.ParseFloat(record[n], 64)
			switch {
			case err != nil:
				return nil, fmt.Errorf("%s: %s: %w", file, line.Row, err)
			case header[n] == "lowest":
				line.Lowest = value
			case header[n] == "highest":
				line.Highest = value
			case header[n] != "ratio":
				line.Medians[header[n]] = value
			}
		}
		results = append(results, line)
	}
	return results, nil
}

// Save replaces the file atomically, so that an interrupted run leaves it intact.
func (r Results) Save(file string) error {
	records := [][]string{header}
	for _, line := range r {
		record := []string{line.Row, line.Measure.Name, ""}
		if line.Measure.Compared {
			record[2] = map[bool]string{false: "less", true: "more"}[line.Measure.MoreIsBetter]
		}
		for _, server := range Servers {
			record = append(record, "")
			if value, measured := line.Medians[server]; measured {
				record[len(record)-1] = strconv.FormatFloat(value, 'f', decimalCount(value)+1, 64)
			}
		}
		for _, ratio := range []float64{line.Ratio(), line.Lowest, line.Highest} {
			record = append(record, "")
			if ratio > 0 {
				record[len(record)-1] = strconv.FormatFloat(ratio, 'f', 3, 64)
			}
		}
		records = append(records, record)
	}
	var text bytes.Buffer
	if err := csv.NewWriter(&text).WriteAll(records); err != nil {
		return err
	}
	if err := os.WriteFile(file+".new", text.Bytes(), 0o644); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}
