// Package kittest gives the kit's tests a server, a network that fails on demand,
// child processes, and a check for leaked goroutines.
//
// The server is embedded, or is the one at REDSTART_TEST_URL. Tests share that one,
// so each has a key prefix of its own and none may flush it.
package kittest

import (
	"context"
	"crypto/rand"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/kit"
	"github.com/redstart-db/redstart/redstarttest"
)

// Timeout bounds a wait for something that must happen. Only a failing test
// waits this long.
const Timeout = time.Minute

var full = flag.Bool("full", false, "run the kit's tests at full size")

// Size returns small, or large under the flag -full.
func Size(small, large int) int {
	if *full {
		return large
	}
	return small
}

// An Env is one test's view of a server.
type Env struct {
	URL    string
	Prefix string

	t      testing.TB
	manual *redstarttest.Server
}

// New returns a server whose clock, if it is embedded, moves only with Advance.
func New(t testing.TB) *Env {
	e := newEnv(t)
	if e.URL == "" {
		e.manual = redstarttest.New(t)
		e.URL = "redis://" + e.manual.Addr()
	}
	return e
}

// NewRealTime returns a server whose clock runs by itself.
func NewRealTime(t testing.TB) *Env {
	e := newEnv(t)
	if e.URL == "" {
		server, err := redstart.Open(redstart.Options{Addr: "127.0.0.1:0"})
		Check(t, err)
		t.Cleanup(func() { Check(t, server.Close()) })
		e.URL = "redis://" + server.Addr()
	}
	return e
}

func newEnv(t testing.TB) *Env {
	return &Env{t: t, URL: os.Getenv("REDSTART_TEST_URL"), Prefix: "t" + rand.Text()[:8] + ":"}
}

// HasManualClock reports whether the server's clock moves only with Advance.
func (e *Env) HasManualClock() bool { return e.manual != nil }

// Advance moves a manual clock by d, and otherwise waits that long.
func (e *Env) Advance(d time.Duration) {
	if e.HasManualClock() {
		e.manual.Advance(d)
	} else {
		time.Sleep(d)
	}
}

// Client returns a new client, which closes with the test.
func (e *Env) Client() *kit.Client { return e.open(kit.Options{Timeout: Timeout}) }

// FaultyClient returns a new client, and the network between it and the server.
func (e *Env) FaultyClient() (*kit.Client, *Network) { return e.FaultyClientWithTimeout(Timeout) }

// FaultyClientWithTimeout is FaultyClient for a client whose calls fail after timeout.
func (e *Env) FaultyClientWithTimeout(timeout time.Duration) (*kit.Client, *Network) {
	n := &Network{conns: map[*conn]bool{}}
	c := e.open(kit.Options{Dial: n.Dial, Timeout: timeout})
	e.t.Cleanup(n.Down) // so that Close does not wait on a silent server
	return c, n
}

func (e *Env) open(o kit.Options) *kit.Client {
	e.t.Helper()
	o.Prefix = e.Prefix
	c, err := kit.Open(context.Background(), e.URL, o)
	Check(e.t, err)
	e.t.Cleanup(c.Close)
	return c
}

// Example returns a client of an empty embedded server, and a function that closes both.
func Example() (client *kit.Client, done func()) {
	server := Must(redstart.Open(redstart.Options{}))
	client = Must(kit.Embed(context.Background(), server, kit.Options{Timeout: Timeout}))
	return client, func() {
		client.Close()
		_ = server.Close()
	}
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns the value, and panics if err is not nil.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// WaitUntil waits until the condition holds.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > Timeout {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// ShortContext returns a context for a call that is expected to time out.
func ShortContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
