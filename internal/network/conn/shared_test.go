package conn

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/arena"
)

// feed runs requests and leaves their replies unsent.
func (w *testDriver) feed(c *Conn, requests []byte) {
	for more := true; more; more, requests = c.Runnable(), nil {
		for w.batch.Add(c, requests); len(w.batch.Step()) > 0; {
		}
		c.Sent(0)
	}
}

// drain sends up to n bytes of replies.
func (w *testDriver) drain(c *Conn, n int) (sent []byte) {
	for out := w.output(c); len(out) > 0 && len(sent) < n; out = w.output(c) {
		out = out[:min(len(out), n-len(sent))]
		sent = append(sent, out...)
		c.Sent(len(out))
	}
	return sent
}

func longCommand(random *rand.Rand) []string {
	key := func() string { return strings.Repeat("k", []int{1, 2, 40, 300}[random.IntN(4)]) }
	value := func() string {
		return strings.Repeat(strconv.Itoa(1000+random.IntN(9000)), []int{2, 200, 4090, 4100, 17000, 70000}[random.IntN(6)])
	}
	choices := []func() []string{
		func() []string { return []string{"SET", key(), value()} },
		func() []string { return []string{"SET", key(), value(), "GET", "EX", "100000"} },
		func() []string { return []string{"GET", key()} },
		func() []string { return []string{"MGET", key(), key(), key(), key(), key()} },
		func() []string { return []string{"GETRANGE", key(), "7", "-3"} },
		func() []string { return []string{"GETDEL", key()} },
		func() []string { return []string{"GETEX", key(), "PERSIST"} },
		func() []string { return []string{"GETEX", key(), "EX", "0"} }, // withdraws its reply
		func() []string { return []string{"SETRANGE", key(), "100", "changed"} },
		func() []string { return []string{"APPEND", key(), "more"} },
		func() []string { return []string{"SETBIT", key(), "900", strconv.Itoa(random.IntN(2))} },
		func() []string { return []string{"BITFIELD", key(), "INCRBY", "u8", "80", "1"} },
		func() []string { return []string{"BITOP", "NOT", key(), key()} },
		func() []string { return []string{"RENAME", key(), key()} },
		func() []string { return []string{"COPY", key(), key(), "REPLACE"} },
		func() []string { return []string{"RPUSH", "list", value()} },
		func() []string { return []string{"LSET", "list", "0", value()} },
		func() []string { return []string{[]string{"LPOP", "RPOP"}[random.IntN(2)], "list"} },
		func() []string { return []string{"PUBLISH", "news", value()} },
		func() []string { return []string{[]string{"MULTI", "EXEC", "EXEC", "FLUSHALL"}[random.IntN(4)]} },
	}
	return choices[random.IntN(len(choices))]()
}

func TestSharedRepliesEqualCopiedOnesHoweverLateTheyAreSent(t *testing.T) {
	const clients = 3
	random := rand.New(rand.NewPCG(2, 2))
	sharing, copying := newTestDriver(t, clients), newTestDriver(t, clients)
	var got, expected [clients][]byte
	run := func(i int, request []byte) {
		sharing.feed(sharing.conns[i], request)
		copying.feed(copying.conns[i], request)
		expected[i] = append(expected[i], copying.drain(copying.conns[i], 1<<30)...)
	}
	for i := range clients {
		copying.conns[i].client.Share(false)
		copying.conns[i].client.SetRESP3(true)
		sharing.conns[i].client.SetRESP3(true)
		run(i, []byte("SUBSCRIBE news\r\n"))
	}
	e := sharing.conns[0].engine
	for step := range 1200 {
		i := random.IntN(clients)
		run(i, resp.AppendCommand(nil, longCommand(random)...))
		got[i] = append(got[i], sharing.drain(sharing.conns[i], random.IntN(1<<random.IntN(23)))...)
		if !bytes.HasPrefix(expected[i], got[i]) {
			t.Fatalf("client %d got other bytes by step %d", i, step)
		}
		expected[i], got[i] = expected[i][len(got[i]):], got[i][:0]
		if step%20 == 0 {
			_ = e.Do(func() {
				for e.Keys.Compact(); e.Keys.FreeStep() || e.Keys.DefragStep(0) || e.Keys.Heap.Arena.Trim(0); {
				}
			})
		}
	}
	for i, c := range sharing.conns {
		if !bytes.Equal(sharing.drain(c, 1<<30), expected[i]) {
			t.Errorf("client %d got other bytes in the end", i)
		}
	}
}

func TestAValueIsKeptForItsReadersAndNoLonger(t *testing.T) {
	const size = 1 << 20
	w := newTestDriver(t, 3)
	writer, reader, closedReader := w.conns[0], w.conns[1], w.conns[2]
	memory := func() (used, heldBytes int) {
		a := writer.engine.Keys.Heap.Arena
		_ = writer.engine.Do(func() { used, heldBytes = a.Used(), a.Held()+a.Retained() })
		return used, heldBytes
	}
	value := strings.Repeat("v", size)
	w.feed(writer, resp.AppendCommand(nil, "SET", "k", value))
	w.feed(reader, []byte("GET k\r\n"))
	w.feed(closedReader, []byte("GET k\r\n"))
	if pending := reader.client.Pending(); pending < size || cap(reader.client.Out.Buf) > arena.MinPinSize {
		t.Errorf("%d bytes count as pending, in a buffer of %d", pending, cap(reader.client.Out.Buf))
	}
	w.feed(writer, []byte("DEL k\r\n"))
	closedReader.Close()
	if used, heldBytes := memory(); used > size/2 || heldBytes < size {
		t.Errorf("with a reader left, %d bytes are used and %d held", used, heldBytes)
	}
	if got := w.drain(reader, 2*size); string(got) != fmt.Sprintf("$%d\r\n%s\r\n", size, value) {
		t.Errorf("the reader got %.40q", got)
	}
	if _, heldBytes := memory(); heldBytes >= size {
		t.Errorf("with no reader left, %d bytes are held", heldBytes)
	}
}

func (w *testDriver) heldBytes() (heldBytes int) {
	e := w.conns[0].engine
	_ = e.Do(func() { heldBytes = e.Keys.Heap.Arena.Held() + e.Keys.Heap.Arena.Retained() })
	return heldBytes
}

func TestReadingSmallPartsOfAValueKeepsNoCopiesOfIt(t *testing.T) {
	const size = 1 << 20
	w := newTestDriver(t, 1)
	w.feed(w.conns[0], resp.AppendCommand(nil, "SET", "k", strings.Repeat("v", size)))
	w.feed(w.conns[0], []byte(strings.Repeat("GETRANGE k 0 20000\r\nSETRANGE k 0 x\r\n", 50)))
	if heldBytes := w.heldBytes(); heldBytes > 2*size {
		t.Errorf("%d bytes are held", heldBytes)
	}
}

func TestAClientThatDisconnectsBeforeItsServedReplyKeepsNoMemory(t *testing.T) {
	const size = 1 << 20
	w := newTestDriver(t, 2)
	w.feed(w.conns[1], []byte("BLPOP queue 0\r\n"))
	w.feed(w.conns[0], resp.AppendCommand(nil, "RPUSH", "queue", strings.Repeat("v", size)))
	w.conns[1].Close()
	if heldBytes := w.heldBytes(); heldBytes >= size {
		t.Errorf("%d bytes are held", heldBytes)
	}
}

func TestSharedBytesCountAgainstTheOutputLimit(t *testing.T) {
	c := config.Default()
	if err := c.Set("client-output-buffer-limit", "normal 250kb 0 0"); err != nil {
		t.Fatal(err)
	}
	w := newTestDriverWith(t, 3, c, clock.System())
	w.feed(w.conns[0], resp.AppendCommand(nil, "SET", "k", strings.Repeat("v", 100<<10)))
	for i, requests := range []string{"GET k\r\nGET k\r\n", "GET k\r\nGET k\r\nGET k\r\n", "MGET k k k\r\n"} {
		w.feed(w.conns[i], []byte(requests))
		if w.conns[i].Finished() != (i > 0) {
			t.Errorf("after %q, dropped is %v", requests, w.conns[i].Finished())
		}
	}
}

func TestABlockedReplyGoesBeforeTheSharedMessagesThatItCauses(t *testing.T) {
	c := config.Default()
	if err := c.Set("notify-keyspace-events", "El"); err != nil {
		t.Fatal(err)
	}
	w := newTestDriverWith(t, 3, c, clock.System())
	waiter, key, job := w.conns[0], strings.Repeat("k", 5000), strings.Repeat("j", arena.MinPinSize)
	waiter.client.SetRESP3(true)
	for _, c := range w.conns[:2] {
		w.feed(c, []byte("SUBSCRIBE __keyevent@0__:rpush __keyevent@0__:lpop\r\n"))
		w.drain(c, 1<<20)
	}
	w.feed(waiter, resp.AppendCommand(nil, "BLPOP", key, "0"))
	w.feed(w.conns[2], resp.AppendCommand(nil, "RPUSH", key, job))
	w.feed(waiter, nil)
	event := func(name string) string {
		return ">" + string(resp.AppendCommand(nil, "message", "__keyevent@0__:"+name, key))[1:]
	}
	expected := event("rpush") + string(resp.AppendCommand(nil, key, job)) + event("lpop")
	if got := string(w.drain(waiter, 1<<20)); got != expected {
		t.Errorf("got %q", strings.NewReplacer(key, "KEY", job, "JOB").Replace(got))
	}
}

func TestPinnedRequestsOutliveLaterInput(t *testing.T) {
	w := newTestDriver(t, 1)
	c := w.conns[0]
	var expected []byte
	sendInTwoParts := func(words ...string) {
		request := resp.AppendCommand(nil, words...)
		w.feed(c, request[:100])
		w.batch.Add(c, request[100:])
		for len(w.batch.Step()) > 0 {
		}
	}
	text := func(i int) string { return strings.Repeat(strconv.Itoa(i), 2*hugeArgument) }
	for i := range 3 {
		sendInTwoParts("ECHO", text(i))
		expected = fmt.Appendf(expected, "$%d\r\n%s\r\n", len(text(i)), text(i))
	}
	w.feed(c, []byte("MULTI\r\n"))
	for i := range 3 {
		sendInTwoParts("ECHO", text(3+i))
		w.feed(c, []byte("ECHO short\r\n"))
	}
	if _, size := c.client.Queued(); size < 3*len(text(0)) || cap(c.client.Out.Buf) > hugeArgument {
		t.Errorf("%d bytes count as queued, and the replies take %d", size, cap(c.client.Out.Buf))
	}
	w.feed(c, []byte("EXEC\r\n"))
	expected = append(expected, "+OK\r\n"+strings.Repeat("+QUEUED\r\n", 6)...)
	expected = resp.AppendCommand(expected, text(3), "short", text(4), "short", text(5), "short")
	if got := w.drain(c, 1<<30); !bytes.Equal(got, expected) {
		t.Errorf("got %d other bytes for %d", len(got), len(expected))
	}
}

func TestADeclaredLengthReservesNoMemory(t *testing.T) {
	w := newTestDriver(t, 1)
	c := w.conns[0]
	w.feed(c, []byte("*2\r\n$4\r\nECHO\r\n$400000000\r\nab"))
	c.ReadBuffer()
	if cap(c.in) > 4*minRead {
		t.Errorf("%d bytes are reserved", cap(c.in))
	}
}
