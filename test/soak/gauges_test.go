//go:build soak && linux

package soak

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/harness"
)

const (
	megabyte = 1 << 20
	disk     = "the data directory"
)

// Load and faults raise a gauge temporarily, and only a leak raises its minimum. So the minimum
// in the last third of the run may exceed that of the middle third by at most tolerance. The
// first third is warm-up.
var gauges = [...]struct {
	title, metric   string
	unit, tolerance float64
}{
	{"resident MB", "process_resident_memory_bytes", megabyte, 12},
	{"heap MB", "go_memstats_heap_alloc_bytes", megabyte, 2},
	{"data MB", "redis_memory_used_bytes", megabyte, 1},
	{"goroutines", "go_goroutines", 1, 5},
	{"descriptors", "process_open_fds", 1, 5},
	{"disk MB", disk, megabyte, 8},
}

// history is the readings of each gauge at one node.
type history [len(gauges)][]float64

func (h *history) sample(n *node) {
	text, err := scrape(address(n.port + 1))
	text += fmt.Sprintln(disk, directorySize(n.dir))
	for i, g := range gauges {
		var value float64
		_, rest, _ := strings.Cut(text, "\n"+g.metric+" ")
		if _, scanErr := fmt.Sscan(rest, &value); scanErr != nil {
			n.Errorf("%s did not report %s: %v", n.addr, g.metric, err)
			return
		}
		h[i] = append(h[i], value/g.unit)
	}
}

func scrape(addr string) (string, error) {
	response, err := (&http.Client{Timeout: harness.Timeout}).Get("http://" + addr + "/metrics")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}

// directorySize skips the files that are deleted during the walk.
func directorySize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

func (h *history) check(t *testing.T, n *node) {
	table := n.addr + ", lowest and highest in each third:"
	for i, g := range gauges {
		var minimums [3]float64
		table += fmt.Sprintf("\n%-12s", g.title)
		for third := range minimums {
			values := h[i][third*len(h[i])/3 : (third+1)*len(h[i])/3]
			if len(values) == 0 {
				t.Fatalf("%s has too few readings", n.addr)
			}
			minimums[third] = slices.Min(values)
			table += fmt.Sprintf("%9.1f -%6.1f", minimums[third], slices.Max(values))
		}
		if *checkLeaks && minimums[2] > minimums[1]+g.tolerance {
			t.Errorf("%s of %s is still growing", g.title, n.addr)
		}
	}
	t.Log(table)
}
