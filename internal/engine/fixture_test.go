package engine

import (
	"bytes"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/blocking"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/effect"
	"github.com/redstart-db/redstart/internal/storage/buffer"
	"github.com/redstart-db/redstart/internal/storage/journal"
	"github.com/redstart-db/redstart/internal/value"
)

// fixture is an engine with a few string commands, a manual clock and a recording log.
type fixture struct {
	*Engine
	t     *testing.T
	clock *clock.Manual
	log   recordingLog
}

// recordingLog keeps entries as text, and releases none.
type recordingLog struct {
	effect.Log
	entries []string
}

func (*recordingLog) Next() uint64 { return 1 }
func (*recordingLog) Flush()       {}
func (*recordingLog) Err() error   { return nil }

func (l *recordingLog) AppendSegments(segments []buffer.Segment) {
	effects, _ := journal.DecodeEffects(buffer.Join(segments))
	l.entries = append(l.entries, formatRESP(effects.Commands))
}

// formatRESP returns the lines of RESP without the lengths, separated by spaces.
func formatRESP(data []byte) string {
	lines := slices.DeleteFunc(strings.Split(strings.TrimSuffix(string(data), "\r\n"), "\r\n"), func(line string) bool {
		return line != "$-1" && line != "*-1" && (strings.HasPrefix(line, "*") || strings.HasPrefix(line, "$"))
	})
	return strings.Join(lines, " ")
}

func listTestCommands() []Command {
	key := command.KeyAt(1, command.RW)
	replyOK := func(run func(*Call)) func(*Call) error {
		return func(c *Call) error {
			run(c)
			c.Reply.OK()
			return nil
		}
	}
	return []Command{
		{Name: "set", Arity: 3, Flags: command.Write, Keys: key, Run: replyOK(func(c *Call) { c.Write(1).SetString(c.Args[2], 0) })},
		{Name: "expire", Arity: 2, Flags: command.Write, Keys: key, Run: replyOK(func(c *Call) { c.Write(1).SetExpiresAt(c.Now() + 1000) })},
		{Name: "get", Arity: 2, Flags: command.ReadOnly, Keys: key, Run: func(c *Call) error {
			c.Reply.Bulk(c.Read(1).Bytes())
			return nil
		}},
		{Name: "take", Arity: 2, Flags: command.Write | command.Blocking, Keys: key, Run: func(c *Call) error {
			k := c.Write(1)
			if !k.Exists() {
				return c.Block(blocking.Wait{Keys: c.Args[1:], Kind: value.String, Timeout: time.Second})
			}
			c.Reply.Bulk(k.Bytes())
			k.Delete()
			c.EffectOf("del", k.Name)
			return nil
		}},
		{Name: "flush", Arity: 1, Flags: command.Write, Run: replyOK(func(c *Call) { _ = c.Flush(c.DB()) })},
		{Name: "swap", Arity: 1, Flags: command.Write, Run: replyOK(func(c *Call) { c.Swap(c.DB(), c.Engine.Keys.DB(1)) })},
		{Name: "panic", Arity: 1, Run: func(*Call) error { panic("test") }},
		{Name: "watch", Arity: 2, Flags: command.Immediate, Run: replyOK(func(c *Call) { c.Watch(1) })},
		{Name: "multi", Arity: 1, Flags: command.Immediate, Run: replyOK(func(c *Call) { c.Client.Multi() })},
		{Name: "exec", Arity: 1, Flags: command.Immediate | command.Nests, Run: (*Call).Exec},
	}
}

func newFixture(t *testing.T, c *config.Config) *fixture {
	f := &fixture{t: t, clock: clock.NewManual(time.Unix(1_700_000_000, 0))}
	var err error
	f.Engine, err = New(Options{Config: c, Clock: f.clock, Logger: slog.New(slog.DiscardHandler), Commands: listTestCommands()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.Close)
	f.SetLog(&f.log)
	return f
}

func (f *fixture) connect() (cl *Client) {
	f.DoNow(func() {
		var err error
		if cl, err = f.Connect(NoopDriver{}, Peer{Local: true}); err != nil {
			f.t.Error(err)
		}
	})
	return cl
}

// expect runs requests, which are separated by semicolons, as one batch.
func (f *fixture) expect(cl *Client, requests, expected string) {
	f.t.Helper()
	var batch Batch
	for request := range strings.SplitSeq(requests, ";") {
		if args := bytes.Fields([]byte(request)); len(args) > 0 {
			batch.Requests = append(batch.Requests, Request{Args: args})
			f.Prepare(&batch.Requests[len(batch.Requests)-1], cl)
		}
	}
	cl.Out.Buf = nil
	f.RunBatch(nil, func(x *Executor) { x.Serve(cl, &batch, 0, len(batch.Requests), math.MaxInt) })
	if replies := formatRESP(cl.Out.Buf); replies != expected {
		f.t.Errorf("%s: replies = %q, expected %q", requests, replies, expected)
	}
}

func (f *fixture) advanceClock(d time.Duration) {
	f.clock.Advance(d)
	f.Tick()
}

// expectList compares a list with its elements separated by semicolons, and empties it.
func expectList(t *testing.T, list *[]string, expected string) {
	t.Helper()
	if actual := strings.Join(*list, "; "); actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
	*list = nil
}
