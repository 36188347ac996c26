// Package servertest runs in-memory servers for the tests of server and admin, which
// import it with a dot.
package servertest

import (
	"bytes"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// Check ends the test if err is not nil.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fixture is a server with its data in memory, a manual clock and a captured log.
type Fixture struct {
	*server.Server
	T     *testing.T
	Files *vfs.Mem
	Clock *clock.Manual

	mu  sync.Mutex
	log bytes.Buffer
}

// Start runs a server with the command line args. It listens only if they include --bind.
func Start(t *testing.T, args ...string) *Fixture {
	t.Helper()
	f, err := TryStart(t, vfs.NewMem(), args...)
	Check(t, err)
	return f
}

func TryStart(t *testing.T, files *vfs.Mem, args ...string) (*Fixture, error) {
	t.Helper()
	return TryStartAt(t, files, time.Unix(1_700_000_000, 0), args...)
}

func TryStartAt(t *testing.T, files *vfs.Mem, now time.Time, args ...string) (*Fixture, error) {
	t.Helper()
	c, err := config.Load(args)
	Check(t, err)
	f := NewFixture(t, files, now)
	return f, f.Open(c, slices.Contains(args, "--bind"))
}

func NewFixture(t *testing.T, files *vfs.Mem, now time.Time) *Fixture {
	return &Fixture{T: t, Files: files, Clock: clock.NewManual(now)}
}

func (f *Fixture) Open(c *config.Config, listen bool) (err error) {
	f.Server, err = server.Open(server.Options{
		Config: c, FS: f.Files, Clock: f.Clock, Listen: listen,
		Logger: slog.New(slog.NewTextHandler(f, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	if err == nil {
		f.T.Cleanup(func() { _ = f.Close() })
	}
	return err
}

func (f *Fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func (f *Fixture) Log() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.String()
}

// Advance moves the clock by d, and runs the background work that is due.
func (f *Fixture) Advance(d time.Duration) {
	f.Clock.Advance(d)
	f.Tick()
}

func (f *Fixture) Connect() *Client { return NewClient(f.T, f.Dial()) }

type Client struct {
	T       *testing.T
	Conn    net.Conn
	Replies *resp.Reader
}

func NewClient(t *testing.T, conn net.Conn) *Client {
	t.Cleanup(func() { _ = conn.Close() })
	Check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return &Client{T: t, Conn: conn, Replies: resp.NewReader(conn)}
}

func (c *Client) Try(args ...string) (resp.Value, error) {
	if _, err := c.Conn.Write(resp.AppendCommand(nil, args...)); err != nil {
		return resp.Value{}, err
	}
	return c.Replies.Read()
}

func (c *Client) Do(args ...string) resp.Value {
	c.T.Helper()
	v, err := c.Try(args...)
	Check(c.T, err)
	return v
}

// Expect sends a command, whose formatted reply must contain expected.
func (c *Client) Expect(expected string, args ...string) {
	c.T.Helper()
	if got := Format(c.Do(args...)); !strings.Contains(got, expected) {
		c.T.Errorf("%.60q: got %.600s, expected %s", args, got, expected)
	}
}

// ExpectClosed sends a command, which must get no reply.
func (c *Client) ExpectClosed(args ...string) {
	c.T.Helper()
	if v, err := c.Try(args...); err == nil {
		c.T.Errorf("%q: got %s on a connection that should be closed", args, Format(v))
	}
}

// Format returns v as text, with arrays in brackets.
func Format(v resp.Value) string {
	switch {
	case v.Null:
		return "null"
	case v.Kind == ':':
		return strconv.FormatInt(v.Int, 10)
	case v.Kind != '*':
		return string(v.Text)
	}
	parts := make([]string, len(v.Elems))
	for i, elem := range v.Elems {
		parts[i] = Format(elem)
	}
	return "[" + strings.Join(parts, " ") + "]"
}

// Listen listens on a port that the system assigns.
func Listen(t *testing.T) (port string, l net.Listener) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	_, port, err = net.SplitHostPort(l.Addr().String())
	Check(t, err)
	return port, l
}

func FreePort(t *testing.T) string {
	t.Helper()
	port, l := Listen(t)
	Check(t, l.Close())
	return port
}

func Dial(t *testing.T, network, address string) *Client {
	t.Helper()
	conn, err := net.Dial(network, address)
	Check(t, err)
	return NewClient(t, conn)
}
