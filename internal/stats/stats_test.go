package stats

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func splitArgs(line string) [][]byte { return bytes.Fields([]byte(line)) }

func TestHistogramIsNeverLowAndWithinItsPrecision(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		d := time.Duration(random.Int64N(1 << random.IntN(rangeBits+1)))
		var h Histogram
		h.Record(d, 1)
		if got := h.Percentile(50); got < d || got > d+d>>subBits {
			t.Fatalf("%d was reported as %d", d, got)
		}
	}
}

func TestHistogramRanksAndAccumulates(t *testing.T) {
	var h Histogram
	h.Record(-1, 1)
	h.Record(20, 89)
	h.Record(1024, 9)
	h.Record(time.Hour, 1)
	for p, expected := range map[float64]time.Duration{0: 0, 90: 20, 99: 1087, 100: 1<<rangeBits - 1} {
		if got := h.Percentile(p); got != expected {
			t.Errorf("p%v is %d, expected %d", p, got, expected)
		}
	}
	expected := map[time.Duration]int64{1024: 90, 2048: 99, 1 << rangeBits: 100}
	if got := maps.Collect(h.Cumulative()); !maps.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

func TestSlowLogKeepsTheNewestEntriesTruncated(t *testing.T) {
	var log SlowLog
	for range 5 {
		log.Add(SlowEntry{Args: TruncateArgs(splitArgs("sadd longer a b c"), 4, 4)}, 3)
	}
	got := log.Newest(9)
	expected := []string{"sadd", "long... (2 more bytes)", "a", "... (2 more arguments)"}
	if len(got) != 3 || got[0].ID != 4 || log.Count != 5 || !slices.Equal(got[0].Args, expected) {
		t.Errorf("got %+v", got)
	}
}

func TestRedactHidesEveryPasswordAndKeepsTheOriginal(t *testing.T) {
	for line, name := range map[string]string{
		"AUTH S":                         "auth",
		"AUTH S S S":                     "auth",
		"HELLO 3 setname n AUTH S S":     "hello",
		"HELLO bad AUTH S":               "hello",
		"ACL SETUSER S S":                "acl|setuser",
		"ACL DRYRUN u AUTH S":            "acl|dryrun",
		"CONFIG SET hz 1 RequirePass S":  "config|set",
		"CONFIG SET S S S":               "config|set",
		"CONFIG SET requirpass S":        "config|set",
		"MIGRATE h p auth 0 1 AUTH S":    "migrate",
		"MIGRATE h p k 0 1 AUTH2 S S ok": "migrate",
		"COMMAND GETKEYS MIGRATE AUTH S": "command|getkeys",
		"SET auth value":                 "set",
	} {
		args := splitArgs(line)
		got := string(bytes.Join(Redact(name, args), []byte(" ")))
		expected := strings.Fields(line)
		for i := range expected {
			if expected[i] == "S" {
				expected[i] = "(redacted)"
			}
		}
		if got != strings.Join(expected, " ") || string(bytes.Join(args, []byte(" "))) != line {
			t.Errorf("%s became %s", line, got)
		}
	}
}

func TestLatencyKeepsTheMaximumOfEachSecond(t *testing.T) {
	l := Latency{}
	l.Add("command", time.Unix(0, 0), time.Second)
	for second := range int64(maxSpikes) {
		l.Add("command", time.Unix(second+1, 0), 30*time.Millisecond)
		l.Add("command", time.Unix(second+1, 5), 20*time.Millisecond)
	}
	e := l.Events()[0]
	graph := e.Graph(time.Unix(200, 0))
	if len(e.Spikes) != maxSpikes || !strings.HasPrefix(graph, "command - high 30 ms, low 30 ms (all time high 1000 ms)\n") {
		t.Errorf("%d spikes:\n%s", len(e.Spikes), graph)
	}
}

func TestRateFollowsRecentReadings(t *testing.T) {
	var r Rate
	var count int64
	for tick := range int64(3 * rateWindow) {
		count += 10 + 40*(tick/(2*rateWindow))
		r.Observe(count, tick*int64(100*time.Millisecond))
		if tick == 1 && r.PerSecond() != 100 {
			t.Errorf("after two readings: %v", r.PerSecond())
		}
	}
	if got := r.PerSecond(); got < 499.9 || got > 500.1 {
		t.Errorf("got %v, expected 500", got)
	}
}

func TestTopKeysFindsHeavyKeysAmongMany(t *testing.T) {
	top := NewTopKeys(64)
	for i := range 20000 {
		top.Add(fmt.Appendf(nil, "cold:%d", i), 1)
		if i >= 10000 && i%10 == 0 {
			top.Add([]byte("late"), 2)
			top.Add([]byte("later"), 1)
		}
	}
	if got, expected := top.Top(2), []KeyWeight{{"late", 2000}, {"later", 1000}}; !slices.Equal(got, expected) || len(top.byKey) != 64 {
		t.Errorf("got %v of %d keys", got, len(top.byKey))
	}
}

func TestProcessMetricsAreRead(t *testing.T) {
	if rss := ResidentBytes(); rss <= 0 || rss > SystemBytes() || len(strings.Fields(OS())) < 3 {
		t.Errorf("resident %d of %d on %q", rss, SystemBytes(), OS())
	}
}

func BenchmarkProcessMetrics(b *testing.B) {
	for b.Loop() {
		ResidentBytes()
		CPUTime()
	}
}
