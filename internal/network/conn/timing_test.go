package conn

import (
	"fmt"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
)

// slowDriver is a driver that takes an hour to wake.
type slowDriver struct {
	signal
	clock *clock.Manual
}

func (s slowDriver) Wake() { s.clock.Advance(time.Hour) }

func TestACommandIsNotTimedForTheEvictionsBeforeIt(t *testing.T) {
	c, clk := config.Default(), clock.NewManual(time.Now())
	for name, value := range map[string]string{
		"maxmemory": "2mb", "maxmemory-policy": "allkeys-random",
		"notify-keyspace-events": "Ee", "slowlog-log-slower-than": "1800000000",
	} {
		if err := c.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	w := newTestDriverWith(t, 1, c, clk)
	client := w.conns[0]
	listener, err := New(client.engine, slowDriver{make(signal, 1), clk}, engine.Peer{Local: true})
	if err != nil {
		t.Fatal(err)
	}
	w.feed(listener, []byte("SUBSCRIBE __keyevent@0__:evicted\r\n"))
	for i := range 100 {
		w.feed(listener, nil)
		w.feed(client, fmt.Appendf(nil, "PING\r\nPING\r\nSETRANGE k%d 50000 x\r\nPING\r\n", i))
	}
	e := client.engine
	_ = e.Do(func() {
		if slow := e.Profiler.Slow.Count; slow > 0 || e.Stats.Evicted == 0 {
			t.Errorf("%d commands were slow, with %d evictions", slow, e.Stats.Evicted)
		}
	})
}
