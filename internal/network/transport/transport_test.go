package transport

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/moduletest"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/value"
)

// testTimeout bounds a wait that only a fault can exhaust.
const testTimeout = 20 * time.Second

// harness is an engine behind one driver, with a few test commands.
type harness struct {
	*testing.T
	engine   *engine.Engine
	listener net.Listener
	spinning atomic.Bool
	panicked chan error
}

// forEachDriver runs a test against every driver that this system has.
func forEachDriver(t *testing.T, test func(*harness), settings ...string) {
	drivers := map[string]int{"portable": 0, "portable-unix": 0}
	if runtime.GOOS == "linux" {
		drivers["epoll"], drivers["epoll-unix"], drivers["epoll-3-loops"] = 1, 1, 3
	}
	for name, loops := range drivers {
		t.Run(name, func(t *testing.T) { test(newHarness(t, loops, strings.HasSuffix(name, "unix"), settings)) })
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newHarness(t *testing.T, loops int, unix bool, settings []string) *harness {
	c := config.Default()
	for i := 0; i < len(settings); i += 2 {
		if err := c.Set(settings[i], settings[i+1]); err != nil {
			t.Fatal(err)
		}
	}
	r := &harness{T: t, panicked: make(chan error, 1)}
	r.engine = must(engine.New(engine.Options{
		Config: c, Clock: clock.System(), Logger: slog.New(slog.DiscardHandler),
		Modules: moduletest.CoreModules(), Commands: r.commands(), OnPanic: func(err error) { r.panicked <- err },
	}))
	r.engine.Start()
	transport := must(New(r.engine, loops))
	if unix {
		dir := must(os.MkdirTemp("", "s")) // t.TempDir can be too long for a socket
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		r.listener = must(net.Listen("unix", filepath.Join(dir, "s")))
	} else {
		r.listener = must(net.Listen("tcp", "127.0.0.1:0"))
	}
	transport.Serve(r.listener)
	t.Cleanup(func() {
		_ = r.listener.Close()
		r.engine.DoNow(func() { r.engine.Stop(command.ErrClosed) })
		transport.Close()
		r.engine.Close()
	})
	return r
}

func (r *harness) commands() []engine.Command {
	return []engine.Command{
		{Name: "boom", Arity: 1, Run: func(*engine.Call) error { panic("boom") }},
		{Name: "spin", Arity: 1, Run: func(c *engine.Call) error {
			defer c.EndBusy()
			for r.spinning.Store(true); r.spinning.Load(); {
				if err := c.Busy(command.Error("BUSY spinning")); err != nil {
					return err
				}
			}
			c.Reply.OK()
			return nil
		}},
		{Name: "unspin", Arity: 1, Flags: command.AllowBusy, Run: func(c *engine.Call) error {
			c.Reply.Flag(r.spinning.Swap(false))
			return nil
		}},
		{Name: "take", Arity: 2, Flags: command.Write, Run: func(c *engine.Call) error {
			k := c.Write(1)
			if !k.Exists() {
				return c.Block(blocking.Wait{Keys: c.Args[1:], Kind: value.String})
			}
			c.Reply.Bulk(k.Bytes())
			k.Delete()
			return nil
		}},
	}
}

// waitUntil waits for a condition that is read under the engine's lock.
func (r *harness) waitUntil(description string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(testTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		ok := false
		r.engine.DoNow(func() { ok = condition() })
		if ok {
			return
		}
	}
	r.Fatalf("timed out waiting until %s", description)
}

type client struct {
	*harness
	net.Conn
	replies *resp.Reader
}

func (r *harness) dial() *client {
	nc := must(net.Dial(r.listener.Addr().Network(), r.listener.Addr().String()))
	_ = nc.SetDeadline(time.Now().Add(testTimeout))
	r.Cleanup(func() { _ = nc.Close() })
	return &client{r, nc, resp.NewReader(nc)}
}

func (c *client) send(text string) *client {
	must(io.WriteString(c.Conn, text))
	return c
}

func (c *client) expect(replies ...string) *client {
	c.Helper()
	for _, expected := range replies {
		if got, err := c.replies.Read(); err != nil || !strings.HasPrefix(string(got.Text), expected) {
			c.Fatalf("got %.80q, %v; expected %.80q", got.Text, err, expected)
		}
	}
	return c
}

func (c *client) expectClosed() {
	c.Helper()
	if got, err := c.replies.ReadRaw(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		c.Fatalf("got %.80q, %v; expected a closed connection", got, err)
	}
}

func (c *client) endInput() { _ = c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

func encodeCommand(args ...string) string { return string(resp.AppendCommand(nil, args...)) }

func TestRequestsMayArriveInAnyPieces(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		c, value := r.dial(), strings.Repeat("0123456789", 300000)
		for _, b := range []byte(encodeCommand("SET", "a", "b") + "GET a\r\n") {
			c.send(string(b))
		}
		c.expect("OK", "b")
		c.send(encodeCommand("SET", "k", value)+"GET k\r\nGET k\r\n"+encodeCommand("GET", "a")).expect("OK", value, value, "b")
	})
}

func TestClientMaySendEverythingBeforeItReads(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		const n = 40000 // 40 MB of replies, past the point where its commands pause
		c, padding := r.dial(), strings.Repeat("x", 1000)
		var requests bytes.Buffer
		for i := range n {
			requests.WriteString(encodeCommand("ECHO", strconv.Itoa(i)+padding))
		}
		c.send(requests.String()).endInput()
		for i := range n {
			c.expect(strconv.Itoa(i) + "x")
		}
		c.expectClosed()
	})
}

func TestRequestsBehindAServedBlockingCommandRunBeforeTheClientReads(t *testing.T) {
	const incrementCount = 1000          // several turns
	large := strings.Repeat("x", 16<<20) // more than the socket buffers hold
	for name, test := range map[string]struct{ prefix, servedValue string }{
		"an earlier reply fills the socket": {"GET large\r\n", "small"},
		"the served reply fills the socket": {"", large},
	} {
		t.Run(name, func(t *testing.T) {
			forEachDriver(t, func(r *harness) {
				producer := r.dial().send(encodeCommand("SET", "large", large)).expect("OK")
				consumer := r.dial().send(test.prefix + "TAKE queue\r\n" + strings.Repeat("INCR n\r\n", incrementCount))
				r.waitUntil("the consumer blocked", func() bool { return r.engine.BlockingStats().Clients == 1 })
				producer.send(encodeCommand("SET", "queue", test.servedValue)).expect("OK")
				r.waitUntil("the queued requests ran", func() bool {
					return r.engine.Lookup([][]byte{[]byte("incr")}).Stats.Calls == incrementCount
				})
				if test.prefix != "" {
					consumer.expect(large)
				}
				consumer.expect(test.servedValue)
			})
		})
	}
}

func TestManyClientsKeepTheirOwnReplies(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		clients := make([]*client, 100)
		for i := range clients {
			id := strconv.Itoa(i) + "."
			clients[i] = r.dial().send(strings.Repeat(encodeCommand("SET", id, id)+encodeCommand("GET", id), 200))
		}
		for i, c := range clients {
			for range 200 {
				c.expect("OK", strconv.Itoa(i)+".")
			}
		}
	})
}

func TestMalformedRequestClosesOnlyItsConnection(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		other := r.dial()
		r.dial().send("SET a b\r\n*1\r\nx\r\n").expect("OK", "ERR Protocol error: expected '$', got 'x'").expectClosed()
		r.dial().send("*1\r\n$1048577\r\n").expect("ERR Protocol error: invalid bulk length").expectClosed()
		r.dial().send("POST / HTTP/1.1\r\nSET a smuggled\r\n").expectClosed()
		r.dial().send("QUIT\r\nSET a late\r\n").expect("OK").expectClosed()
		other.send("GET a\r\n").expect("b")
	}, "proto-max-bulk-len", "1mb")
}

func TestClientThatNeverReadsIsBoundedAndDropped(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		c := r.dial().send(encodeCommand("SET", "k", strings.Repeat("x", 1<<20))).expect("OK")
		for requests, err := strings.Repeat("GET k\r\n", 10000), error(nil); err == nil; {
			if _, err = io.WriteString(c.Conn, requests); errors.Is(err, os.ErrDeadlineExceeded) {
				r.Fatal(err)
			}
		}
		r.waitUntil("it was dropped after few replies", func() bool {
			return r.engine.Stats.QueryLimitDisconnections == 1 && r.engine.Stats.Hits < 100
		})
	}, "client-query-buffer-limit", "2mb")
}

func TestSlowSubscriberIsDroppedAtItsLimit(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		r.dial().send("SUBSCRIBE news\r\n").expect("")
		publisher, message := r.dial(), encodeCommand("PUBLISH", "news", strings.Repeat("x", 100000))
		for range 500 {
			publisher.send(message).expect("")
		}
		r.waitUntil("the subscriber was dropped", func() bool {
			return r.engine.Stats.OutputLimitDisconnections == 1 && r.engine.ClientCount() == 1
		})
	}, "client-output-buffer-limit", "pubsub 1mb 0 0")
}

func TestClientsPastTheLimitAreRefused(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		first := r.dial().send("PING\r\n").expect("PONG")
		r.dial().expect("ERR max number of clients reached").expectClosed()
		first.send("PING\r\n").expect("PONG")
	}, "maxclients", "1")
}

func TestNothingIsPoppedForADisconnectedClient(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		blocked := func(n int) func() bool { return func() bool { return r.engine.BlockingStats().Clients == n } }
		gone := r.dial().send("PING\r\nTAKE job\r\nPING\r\n").expect("PONG")
		waiting := r.dial().send("TAKE job\r\nECHO after\r\n")
		r.waitUntil("both were blocked", blocked(2))
		gone.endInput()
		gone.expectClosed()
		r.dial().send("SET job 1\r\n").expect("OK")
		waiting.expect("1", "after")
	})
}

func TestOthersAreAnsweredWhileACommandRunsLong(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		other := r.dial().send("PING\r\n").expect("PONG")
		for range 3 {
			slow := r.dial().send("ECHO before\r\nSPIN\r\nECHO after\r\n")
			r.waitUntil("it was busy", r.engine.IsBusy)
			other.send("PING\r\n").expect("BUSY")
			r.dial().send("UNSPIN\r\n").expect("1")
			slow.expect("before", "OK", "after").send("PING\r\n").expect("PONG")
		}
		// The server can also be closed meanwhile.
		r.dial().send("SPIN\r\n")
		r.waitUntil("it was busy", r.engine.IsBusy)
	})
}

func TestPanicStopsTheEngineAndNotTheProcess(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		other := r.dial().send("PING\r\n").expect("PONG")
		r.dial().send("SET a b\r\nBOOM\r\n")
		if err := <-r.panicked; !strings.Contains(err.Error(), "boom") {
			r.Error(err)
		}
		other.expectClosed()
		r.dial().expect(string(command.ErrPanic))
	})
}

// manualLog is a journal that releases entries, or fails, when the test says.
type manualLog struct {
	mu                 sync.Mutex
	appended, released uint64
	err                error
	wakers             []journal.Waker
}

func locked[T any](g *manualLog, v *T) T {
	g.mu.Lock()
	defer g.mu.Unlock()
	return *v
}

func (g *manualLog) Next() uint64                    { return locked(g, &g.appended) + 1 }
func (g *manualLog) Released() uint64                { return locked(g, &g.released) }
func (g *manualLog) Err() error                      { return locked(g, &g.err) }
func (g *manualLog) AppendSegments([]buffer.Segment) { g.change(func() { g.appended++ }) }
func (g *manualLog) Flush()                          {}

func (g *manualLog) Notify(index uint64, w journal.Waker) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wakers = append(g.wakers, w)
	if g.released >= index || g.err != nil {
		w.Wake()
	}
}

func (g *manualLog) change(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
	for _, w := range g.wakers {
		w.Wake()
	}
}

// holdReplies sends a write, a read of it, and commands that learn of it otherwise, and
// checks that only a read of another key is answered.
func (r *harness) holdReplies(g *manualLog) (held []*client) {
	_ = r.engine.Do(func() { r.engine.SetLog(g) })
	other := "other"
	for r.engine.Keys.Hash([]byte(other))%(1<<15) == r.engine.Keys.Hash([]byte("k"))%(1<<15) {
		other += "x"
	}
	held = append(held, r.dial().send("SUBSCRIBE __keyevent@0__:set\r\n").expect(""), r.dial().send("SET k v\r\n"))
	r.waitUntil("the write ran", func() bool { return g.Next() == 2 })
	held = append(held, r.dial().send("GET k\r\n"), r.dial().send("DBSIZE\r\n"))
	r.waitUntil("four replies were held", func() bool { return len(locked(g, &g.wakers)) == 4 })
	r.dial().send("GET " + other + "\r\n").expect("")
	for _, c := range held {
		_ = c.SetReadDeadline(time.Now().Add(5 * time.Millisecond))
		if got, err := c.replies.ReadRaw(); err == nil {
			r.Fatalf("%q left before the write was durable", got)
		}
		_ = c.SetReadDeadline(time.Now().Add(testTimeout))
	}
	return held
}

func TestRepliesWaitForTheWritesThatTheyReveal(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		g := &manualLog{}
		held := r.holdReplies(g)
		g.change(func() { g.released = 1 })
		for i, expected := range []string{"", "OK", "v", "1"} {
			held[i].expect(expected)
		}
	}, "notify-keyspace-events", "E$")
}

func TestFailedJournalServesNothingThatTheDiskLacks(t *testing.T) {
	forEachDriver(t, func(r *harness) {
		g := &manualLog{}
		held := r.holdReplies(g)
		g.change(func() { g.err = errors.New("disk on fire") })
		for _, c := range held {
			c.expectClosed()
		}
		const refused = "MISCONF Errors writing to the AOF file: disk on fire"
		r.dial().send("SET a b\r\nGET k\r\nDBSIZE\r\nECHO alive\r\n").expect(refused, refused, refused, "alive")
	}, "notify-keyspace-events", "E$")
}

func TestLongValuesAreSentWholeWhileOthersOverwriteThem(t *testing.T) {
	const size, rounds, copies = 300_000, 3, 20
	forEachDriver(t, func(r *harness) {
		writer, reader := r.dial(), r.dial()
		for round := range rounds {
			value := strings.Repeat(string(rune('a'+round)), size)
			writer.send(encodeCommand("SETRANGE", "k", "0", value)).expect("")
			reader.send("MGET" + strings.Repeat(" k", copies) + "\r\n")
			r.waitUntil("the read ran", func() bool { return r.engine.Stats.Hits == int64((round+1)*copies) })
			writer.send(encodeCommand("SETRANGE", "k", "0", strings.Repeat("?", size))).expect("")
			expected := "*" + strconv.Itoa(copies) + "\r\n" + strings.Repeat("$"+strconv.Itoa(size)+"\r\n"+value+"\r\n", copies)
			if got := must(reader.replies.ReadRaw()); string(got) != expected {
				r.Fatalf("round %d: got %d bytes, %d of them overwritten", round, len(got), bytes.Count(got, []byte("?")))
			}
		}
	})
}
