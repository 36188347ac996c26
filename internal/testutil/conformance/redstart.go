package conformance

import (
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// redstart is a server in this process, with its default durability and its
// files in memory.
type redstart struct {
	*server.Server
	files    *vfs.Mem
	clock    clock.Clock
	listener net.Listener // nil if clients connect within the process
}

func startRedstart(t *testing.T, clk clock.Clock, overTCP bool) testServer {
	return openRedstart(t, vfs.NewMem(), clk, overTCP)
}

func openRedstart(t *testing.T, files *vfs.Mem, clk clock.Clock, overTCP bool) *redstart {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{
		Level: slog.LevelError,
		// A panic's stack gets lines of its own, where the handler would quote it in one.
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key != "stack" {
				return a
			}
			t.Errorf("the engine panicked in:\n%s", a.Value)
			return slog.Attr{}
		},
	}))
	options := server.Options{Config: config.Default(), FS: files, Clock: clk, Logger: logger}
	options.Config.Save = nil // moving the clock would start snapshots, which replace the journal
	if overTCP {
		options.Loops = 1
	}
	s, err := server.Open(options)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	r := &redstart{Server: s, files: files, clock: clk}
	if overTCP {
		r.listener, err = net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		s.Serve(r.listener)
	}
	return r
}

func (r *redstart) dial(t *testing.T) net.Conn {
	t.Helper()
	if r.listener == nil {
		return r.Dial()
	}
	c, err := net.Dial("tcp", r.listener.Addr().String())
	must(t, err)
	return c
}

func (r *redstart) advanceTime(d time.Duration) {
	if manual, ok := r.clock.(*clock.Manual); ok {
		manual.Advance(d)
	} else {
		time.Sleep(d)
	}
	r.Tick()
}

// checkReplay recovers from what a power cut would leave, so it also shows that
// whatever a client has seen was durable.
func (r *redstart) checkReplay(t *testing.T, later time.Duration) {
	t.Helper()
	expected := takeDump(t, r)
	now, journal := r.clock.Now(), r.files.PowerCut(1)
	check := func(how string, files *vfs.Mem, at time.Time) *redstart {
		t.Helper()
		recovered := openRedstart(t, files.PowerCut(1), clock.NewManual(at), false)
		recovered.Tick()
		if _, text := expected.diff(takeDump(t, recovered), noTolerance); text != "" {
			t.Fatalf("%s differs in %s", how, text)
		}
		return recovered
	}
	replayed := check("replaying the journal", journal, now)
	connect(t, replayed, 2).do("SAVE")
	check("loading a snapshot", replayed.files, now)
	if _, movable := r.clock.(*clock.Manual); movable {
		r.advanceTime(later)
		expected = takeDump(t, r)
		check("replaying the journal "+later.String()+" later", journal, now.Add(later))
	}
}
