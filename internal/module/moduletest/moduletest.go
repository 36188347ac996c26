// Package moduletest runs commands on an engine that has no network and no files.
package moduletest

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/module/generic"
	"github.com/redstart-db/redstart/internal/module/geo"
	"github.com/redstart-db/redstart/internal/module/hash"
	"github.com/redstart-db/redstart/internal/module/list"
	"github.com/redstart-db/redstart/internal/module/set"
	"github.com/redstart-db/redstart/internal/module/str"
	"github.com/redstart-db/redstart/internal/module/stream"
	"github.com/redstart-db/redstart/internal/module/zset"
	"github.com/redstart-db/redstart/internal/storage/buffer"
)

// CoreModules returns the modules of the six core types and the generic commands, for
// the tests of packages that package server imports.
func CoreModules() engine.Modules {
	return engine.Modules{
		generic.NewModule(), str.NewModule(), list.NewModule(), set.NewModule(), zset.NewModule(),
		hash.NewModule(), stream.NewModule(), geo.NewModule(),
	}
}

// NewEngine returns an engine that logs nothing, and closes with the test.
func NewEngine(t testing.TB, c *config.Config, clk clock.Clock, modules engine.Modules, commands ...engine.Command) *engine.Engine {
	t.Helper()
	e, err := engine.New(engine.Options{Config: c, Clock: clk, Logger: slog.New(slog.DiscardHandler), Modules: modules, Commands: commands})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	return e
}

// Connect returns a client that ignores wakeups: the test collects a reply with the
// client's next command.
func Connect(t testing.TB, e *engine.Engine) *engine.Client {
	t.Helper()
	cl, err := e.Connect(engine.NoopDriver{}, engine.Peer{Local: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { e.Unlink(cl) })
	return cl
}

// IdleEngine does no background work, so expired fields stay until a command
// meets them. It keeps its journal as text.
type IdleEngine struct {
	effect.Log
	testing.TB
	Engine  *engine.Engine
	Client  *engine.Client
	Clock   *clock.Manual
	journal []byte
}

func (*IdleEngine) Next() uint64 { return 1 }
func (*IdleEngine) Flush()       {}
func (*IdleEngine) Err() error   { return nil }

// AppendSegments implements effect.Log.
func (x *IdleEngine) AppendSegments(segments []buffer.Segment) {
	for _, s := range segments[min(1, len(segments)):] { // The first is the header.
		x.journal = append(x.journal, s.Bytes...)
	}
	buffer.UnpinAll(segments)
}

// NewIdleEngine returns a client of a new engine with the core modules.
func NewIdleEngine(t testing.TB) *IdleEngine {
	x := &IdleEngine{TB: t, Clock: clock.NewManual(time.Unix(1e9, 0))}
	x.Engine = NewEngine(t, config.Default(), x.Clock, CoreModules())
	x.Engine.SetLog(x)
	x.Client = Connect(t, x.Engine)
	return x
}

// Do returns the words of a command's reply and of its effects.
func (x *IdleEngine) Do(line string) (reply, effects string) {
	batch := engine.Batch{Requests: []engine.Request{{Args: bytes.Fields([]byte(line))}}}
	x.Engine.Prepare(&batch.Requests[0], x.Client)
	x.Client.Out.Buf, x.journal = nil, nil
	x.Engine.RunBatch(nil, func(executor *engine.Executor) { executor.Serve(x.Client, &batch, 0, 1, 1<<20) })
	if err := x.Engine.Stopped(); err != nil {
		x.Fatal(err)
	}
	words := func(encoded []byte) string {
		var kept []string
		for word := range strings.FieldsSeq(string(encoded)) {
			if word[0] != '*' && word[0] != '$' || word == "$-1" {
				kept = append(kept, word)
			}
		}
		return strings.Join(kept, " ")
	}
	return words(x.Client.Out.Buf), words(x.journal)
}

// Repeater returns a function that runs one command on an engine of its own.
func Repeater(tb testing.TB, line string) func() {
	return RepeaterAfter(tb, []string{"SET k value"}, line)
}

// RepeaterAfter is Repeater for a round of commands, with its own setup.
func RepeaterAfter(tb testing.TB, setup []string, round ...string) func() {
	e := NewEngine(tb, config.Default(), clock.System(), CoreModules())
	cl := Connect(tb, e)
	var batch engine.Batch
	run := func() {
		for i := range batch.Requests {
			cl.Out.Buf = cl.Out.Buf[:0]
			e.RunBatch(nil, func(x *engine.Executor) { x.Serve(cl, &batch, i, i+1, 1<<20) })
			if cl.Out.Buf[0] == '-' {
				tb.Fatalf("%s: %s", batch.Requests[i].Args, cl.Out.Buf)
			}
		}
	}
	for _, lines := range [][]string{setup, round} {
		batch.Requests = make([]engine.Request, len(lines))
		for i, line := range lines {
			batch.Requests[i].Args = bytes.Fields([]byte(line))
			e.Prepare(&batch.Requests[i], cl)
		}
		run()
	}
	return run
}

// ConnectClient returns a second connection to the same engine.
func (x *IdleEngine) ConnectClient() *IdleEngine {
	other := *x
	other.Client = Connect(x.TB, x.Engine)
	return &other
}

// BlockClient returns a new client that is blocked in a command.
func (x *IdleEngine) BlockClient(format string, args ...any) *IdleEngine {
	x.Helper()
	other := x.ConnectClient()
	reply, _ := other.Do(fmt.Sprintf(format, args...))
	if !other.Client.Blocked() {
		x.Fatalf("%s did not block: %q", format, reply)
	}
	return other
}

// ExpectReply checks that a client was unblocked with a reply that contains expected.
func (x *IdleEngine) ExpectReply(expected string) {
	x.Helper()
	if x.Client.Blocked() {
		x.Fatalf("client %d is still blocked, expected %q", x.Client.ID, expected)
	}
	if reply, _ := x.Do("PING"); !strings.Contains(reply, expected) {
		x.Errorf("client %d got %q, expected %q", x.Client.ID, reply, expected)
	}
}

// CountLookups returns how many keys run reads. A retry of a stream read reads each of its keys.
func (x *IdleEngine) CountLookups(run func()) int64 {
	stats := &x.Engine.Stats
	before := stats.Hits + stats.Misses
	run()
	return stats.Hits + stats.Misses - before
}

// RunAll runs commands that must succeed.
func (x *IdleEngine) RunAll(lines ...string) {
	x.Helper()
	for _, line := range lines {
		if reply, _ := x.Do(line); strings.HasPrefix(reply, "-") {
			x.Fatalf("%s: %s", line, reply)
		}
	}
}

// AdvanceClock moves the clock and does the background work that is due.
func (x *IdleEngine) AdvanceClock(d time.Duration) {
	x.Clock.Advance(d)
	x.Engine.Tick()
}
