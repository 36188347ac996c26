// Package redstarttest gives a test a Redstart server of its own: in memory, on
// a free loopback port, with a clock that the test controls.
package redstarttest

import (
	"testing"
	"time"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/testutil/testhook"
)

// Server is a redstart.Server whose clock changes only by Advance, so keys expire
// deterministically. Timeouts of blocking commands also pass in real time.
type Server struct {
	*redstart.Server
	clock *clock.Manual
}

// New starts a server whose clock reads the current time, and closes it when the test
// ends. Point any client at its Addr.
func New(t testing.TB) *Server {
	t.Helper()
	s := &Server{clock: clock.NewManual(time.Now().Truncate(time.Millisecond))}
	options := redstart.Options{Addr: "127.0.0.1:0"}
	testhook.Set(&options, testhook.Options{Clock: s.clock})
	var err error
	if s.Server, err = redstart.Open(options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Now returns the server's time.
func (s *Server) Now() time.Time { return s.clock.Now() }

// Advance moves the clock. When it returns, the keys that were due have expired
// and the blocked commands that were due have timed out. As in Redis, a key
// still exists in the millisecond of its expiration time.
func (s *Server) Advance(d time.Duration) {
	s.clock.Advance(d)
	testhook.Tick(s.Server)
}
