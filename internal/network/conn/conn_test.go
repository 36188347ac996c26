package conn

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/module/moduletest"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// testDriver drives connections without sockets.
type testDriver struct {
	batch   *Batch
	conns   []*Conn
	scratch []byte
	pieces  [8][]byte
}

func newTestDriver(t testing.TB, clients int) *testDriver {
	return newTestDriverWith(t, clients, config.Default(), clock.System())
}

func newTestDriverWith(t testing.TB, clients int, c *config.Config, clk clock.Clock) *testDriver {
	e := moduletest.NewEngine(t, c, clk, moduletest.CoreModules())
	w := &testDriver{batch: NewBatch(e)}
	for range clients {
		c, err := New(e, make(signal, 1), engine.Peer{Local: true})
		if err != nil {
			t.Fatal(err)
		}
		w.conns = append(w.conns, c)
	}
	return w
}

// runRound gives each connection a turn with its input, and takes all the output.
func (w *testDriver) runRound(inputs [][]byte, output func([]byte)) {
	w.scratch = w.scratch[:0]
	for i, input := range inputs {
		// A driver's input is fresh from the kernel, and so in the cache.
		w.scratch = append(w.scratch, input...)
		w.batch.Add(w.conns[i], w.scratch[len(w.scratch)-len(input):])
	}
	for done := w.batch.Step(); len(done) > 0; done = w.batch.Step() {
		for _, c := range done {
			out := w.output(c)
			output(out)
			c.Sent(len(out))
		}
	}
}

// output returns the bytes of a connection's Output.
func (w *testDriver) output(c *Conn) []byte {
	pieces := c.Output(w.pieces[:0])
	if len(pieces) == 1 {
		return pieces[0]
	}
	return slices.Concat(pieces...)
}

func TestDeepPipelineDoesNotStarveOthers(t *testing.T) {
	w := newTestDriver(t, 2)
	var outputs []string
	w.runRound([][]byte{[]byte(strings.Repeat("INCR n\r\n", 10000)), []byte("GET n\r\n")},
		func(out []byte) { outputs = append(outputs, string(out)) })
	if expected := fmt.Sprintf("$3\r\n%d\r\n", turnRequests); outputs[1] != expected || !w.conns[0].Runnable() {
		t.Errorf("the second client got %q, expected %q", outputs[1], expected)
	}
}

func TestRepliesDoNotDependOnHowInputIsSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var input, expected []byte
	for i := range 3000 {
		text := strings.Repeat(fmt.Sprint(i), 1<<random.IntN(14))
		input = resp.AppendCommand(input, "ECHO", text)
		expected = fmt.Appendf(expected, "$%d\r\n%s\r\n", len(text), text)
	}
	w := newTestDriver(t, 1)
	c := w.conns[0]
	var got []byte
	for len(input) > 0 || c.Runnable() || len(w.output(c)) > 0 {
		n := min(len(input), random.IntN(1<<random.IntN(21)))
		if room := c.ReadBuffer(); room != nil && random.IntN(2) == 0 {
			n = copy(room, input[:n])
			c.Filled(n)
			w.batch.Add(c, nil)
		} else {
			w.batch.Add(c, input[:n])
		}
		for input = input[n:]; len(w.batch.Step()) > 0; {
		}
		out := w.output(c)
		out = out[:random.IntN(len(out)+1)]
		got = append(got, out...)
		c.Sent(len(out))
	}
	if string(got) != string(expected) || c.in != nil || c.client.Out.Buf != nil {
		t.Errorf("got %d bytes, expected %d; buffers kept: %v, %v", len(got), len(expected), c.in != nil, c.client.Out.Buf != nil)
	}
}
