package load

import (
	"context"
	"strings"
	"testing"
	"time"
)

// dialFloor connects the groups to a floor that lives as long as the test.
func dialFloor(t *testing.T, floor Floor, groups ...Clients) *Generator {
	t.Helper()
	ports, ended := make(chan int, 1), make(chan error, 1)
	go func() {
		ended <- floor.Serve(t.Context(), 0, func(port int) { ports <- port })
		close(ports)
	}()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	g, err := Target{Port: <-ports}.Dial(groups...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return g
}

func TestEveryRequestOfACountIsAnsweredOnce(t *testing.T) {
	for name, clients := range map[string]Clients{
		"a short last batch":            {Connections: 3, Pipeline: 16, Count: 1001, Requests: Command("GET", "k").Stream(0)},
		"with pauses":                   {Connections: 2, Pipeline: 1, Count: 9, Pause: time.Microsecond, Requests: Command("GET", "k").Stream(0)},
		"larger than the socket buffer": {Connections: 1, Pipeline: 2, Count: 3, Requests: Command(strings.Repeat("x", 8<<20)).Stream(0)},
	} {
		t.Run(name, func(t *testing.T) {
			g := dialFloor(t, Floor{Reply: "$-1\r\n"}, clients)
			for range 2 {
				results, err := g.Run(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				if r := &results[0]; r.Replies != clients.Count || r.Nulls != clients.Count || r.Latency.total != clients.Count {
					t.Errorf("%d replies, %d nulls, %d latencies; expected %d", r.Replies, r.Nulls, r.Latency.total, clients.Count)
				}
			}
		})
	}
}

func TestAStoppedRunWaitsForRepliesAndMessages(t *testing.T) {
	g := dialFloor(t, Floor{Reply: ":5\r\n", Message: "*1\r\n$2\r\nhi\r\n"},
		Clients{Connections: 2, Pipeline: 8, Requests: Command("PUBLISH", "news", "hi").Stream(0)},
		Clients{Connections: 5, Channel: "news"})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	results, err := g.Run(ctx)
	if err != nil {
		t.Fatal(err)
	}
	if replies, messages := results[0].Replies, results[1].Replies; replies < 16 || replies%8 != 0 || messages != 5*replies {
		t.Errorf("%d replies and %d messages", replies, messages)
	}
}

func TestAnErrorReplyFailsTheRun(t *testing.T) {
	g := dialFloor(t, Floor{Reply: "-ERR no\r\n"}, Clients{Connections: 1, Pipeline: 1, Requests: Command("GET").Stream(0)})
	if _, err := g.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "ERR no") {
		t.Errorf("got %v, expected the server's error", err)
	}
}

func TestAPacedGroupSendsItsCountOnSchedule(t *testing.T) {
	const count, rate = 101, 10_000
	g := dialFloor(t, Floor{Reply: "+OK\r\n"}, Clients{Connections: 4, Rate: rate, Count: count, Requests: Command("GET", "k").Stream(0)})
	for range 2 {
		start := time.Now()
		results, err := g.Run(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if took, r := time.Since(start), &results[0]; r.Latency.total != count || took < (count-1)*time.Second/rate || r.Latency.Max > took {
			t.Errorf("%d latencies of up to %v in %v", r.Latency.total, r.Latency.Max, took)
		}
	}
}

// A sourceFunc lets a test see when requests are taken.
type sourceFunc func(n int) []byte

func (f sourceFunc) Next(n int) []byte { return f(n) }

func TestAPacedGroupCountsTheDelayOfRequestsThatItSentLate(t *testing.T) {
	const stall = 50 * time.Millisecond
	requests, stalled := Command("GET", "k").Stream(0), false
	g := dialFloor(t, Floor{Reply: "+OK\r\n"}, Clients{Connections: 2, Rate: 10_000, Count: 100, Requests: sourceFunc(func(n int) []byte {
		if !stalled {
			stalled = true
			time.Sleep(stall)
		}
		return requests.Next(n)
	})})
	results, err := g.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if minimum := results[0].Latency.Quantile(0.01); minimum < stall/2 {
		t.Errorf("all were due within 10 ms and sent after %v, yet one took %v", stall, minimum)
	}
}

func TestNoRequestGoesBeforeItsWaiter(t *testing.T) {
	waiting, requests := 0, Command("X").Stream(0)
	counted := func(sign int) Source {
		return sourceFunc(func(n int) []byte {
			waiting += sign * n
			if waiting < 0 {
				t.Error("a request went first")
			}
			return requests.Next(n)
		})
	}
	g := dialFloor(t, Floor{Reply: "+OK\r\n"},
		Clients{Connections: 3, Pipeline: 4, Count: 99, Requests: counted(-1)},
		Clients{Connections: 5, Pipeline: 1, Blocks: true, Requests: counted(1)})
	results, err := g.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if results[0].Replies != 99 || results[1].Replies != 99 {
		t.Errorf("%d and %d replies, expected 99 each", results[0].Replies, results[1].Replies)
	}
}

func TestTheFloorsValuesHaveTheSizeAskedFor(t *testing.T) {
	for size := 3; size < 1100; size++ {
		value := valueOfSize(size)
		if values, err := new(Counter).Feed([]byte(value)); values != 1 || err != nil || len(value) > size || len(value) < size-1 {
			t.Fatalf("size %d: %d bytes, %d values, %v", size, len(value), values, err)
		}
	}
}
