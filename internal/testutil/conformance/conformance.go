// Package conformance checks that Redstart behaves as Redis does. It sees a server only as RESP
// over a net.Conn, so the same code drives both.
//
// [Transcripts] replays text files whose replies were recorded from Redis.
// [Random] sends generated commands to both servers and compares the replies.
// Both also check that replaying the journal rebuilds the same contents.
// docs/testing.md is the manual.
package conformance

import (
	"flag"
	"net"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/testutil/refserver"
)

// epoch is the initial time of a manual clock that need not match Redis's.
var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// A testServer is a server under test. It stops when the test ends.
type testServer interface {
	dial(t *testing.T) net.Conn
	// advanceTime advances the clock by d and runs the background work that is due.
	advanceTime(d time.Duration)
	// checkReplay checks that the journal rebuilds the contents, both now and after the clock
	// advances by later.
	checkReplay(t *testing.T, later time.Duration)
}

var modulePath = flag.String("loadmodule", "", "absolute path of a module for Redis to load")

type redis struct{ *refserver.Server }

func startRedis(t *testing.T) testServer {
	t.Helper()
	var options refserver.Options
	if *modulePath != "" {
		options.Args = []string{"--loadmodule", *modulePath}
	}
	s, err := refserver.Start(t.Context(), refserver.Redis, options)
	must(t, err)
	t.Cleanup(func() { must(t, s.Stop()) })
	return redis{s}
}

func (r redis) dial(t *testing.T) net.Conn {
	t.Helper()
	c, err := r.Dial(t.Context())
	must(t, err)
	return c
}

func (redis) advanceTime(d time.Duration) { time.Sleep(d) }

// checkReplay has nothing to check: Redis runs without persistence.
func (redis) checkReplay(*testing.T, time.Duration) {}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
