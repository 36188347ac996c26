package migration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/moduletest"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/transport"
	"github.com/redstart-db/redstart/internal/storage/datadir"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitUntil(t testing.TB, description string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("timed out waiting for", description)
		}
	}
}

// node is a single-node shard with a standalone journal, on a file system that survives restarts.
type node struct {
	*Shard
	t      testing.TB
	name   string
	fs     vfs.FS
	clock  *clock.Manual
	config *config.Config
	addr   atomic.Pointer[string]
	stop   func()
	// intercept, if set, sees all data on the node's links, and may fail them.
	intercept atomic.Pointer[func(data []byte) error]
}

func newNode(t testing.TB, name string) *node {
	n := &node{t: t, name: name, fs: vfs.NewMem(), config: config.Default()}
	n.clock = clock.NewManual(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	n.config.Dir, n.config.Save, n.config.ClusterEnabled, n.config.Databases = "data", nil, true, 1
	return n
}

// newPair returns a shard with every slot, and one with none.
func newPair(t testing.TB) (source, target *node) {
	source, target = newNode(t, "source"), newNode(t, "target")
	must(t, errors.Join(source.start(), target.start()))
	must(t, source.Assign(t.Context(), slot.Every(), 1))
	return source, target
}

func (n *node) start() error {
	logger, s := slog.New(slog.DiscardHandler), new(Shard)
	store := datadir.New(datadir.Options{FS: n.fs, Config: n.config, Logger: logger})
	e, err := engine.New(engine.Options{
		Config: n.config, Clock: n.clock, Logger: logger, Modules: moduletest.CoreModules(),
		Commands: slices.Concat(store.Commands(), s.Commands()),
	})
	must(n.t, err)
	e.Router.SetRedirect(func(*engine.Client, int) error { return command.Error("MOVED") })
	s.Start(Options{Engine: e, Store: store, Dial: n.dial, ID: func() string { return n.name }})
	server, err := transport.New(e, 0)
	must(n.t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(n.t, err)
	n.Shard, n.stop = s, sync.OnceFunc(func() {
		n.addr.Store(nil)
		_ = l.Close()
		_ = e.Do(func() { e.Stop(command.ErrClosed) })
		server.Close()
		_ = store.Close()
		e.Close()
	})
	n.t.Cleanup(n.stop)
	if err := store.Load(e); err != nil {
		return err
	}
	e.Start()
	go server.Serve(l)
	n.addr.Store(new(l.Addr().String()))
	return nil
}

func (n *node) restart() {
	n.stop()
	must(n.t, n.start())
}

type interceptedConn struct {
	net.Conn
	owner *node
}

func (n *node) dial(ctx context.Context, addr string) (net.Conn, error) {
	nc, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	return interceptedConn{nc, n}, err
}

func (c interceptedConn) inspect(data []byte) (err error) {
	if intercept := c.owner.intercept.Load(); intercept != nil {
		if err = (*intercept)(data); err != nil {
			_ = c.Close()
		}
	}
	return err
}

func (c interceptedConn) Write(p []byte) (int, error) {
	if err := c.inspect(p); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c interceptedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err := c.inspect(p[:n]); err != nil {
		return 0, err
	}
	return n, err
}

// What a link carries at each step.
const (
	atSnapshot = "REDIS0"
	atAdopt    = "$5\r\nADOPT\r\n"
	atAdopted  = "+ADOPTED"
)

var errLinkBroken = errors.New("the link is broken")

// onFirst calls f the first time that a link of the node is about to carry some text.
func (n *node) onFirst(text string, f func() error) {
	var done atomic.Bool
	n.intercept.Store(new(func(data []byte) error {
		if bytes.Contains(data, []byte(text)) && !done.Swap(true) {
			return f()
		}
		return nil
	}))
}

// migratingSlots holds the keys that are tagged {m}, and not those tagged {s}.
var migratingSlots = slot.Span(slot.Of([]byte("m"))-100, slot.Of([]byte("m"))+100)

func migrationTo(target *node, epoch uint64) Migration {
	return Migration{Epoch: epoch, Slots: migratingSlots, To: target.name, Addrs: func() []string {
		if addr := target.addr.Load(); addr != nil {
			return []string{*addr}
		}
		return nil
	}}
}

func (n *node) migrate(m Migration, expectMigrated bool) Outcome {
	n.t.Helper()
	outcome, err := n.Migrate(n.t.Context(), m)
	if err != nil || outcome.Migrated != expectMigrated {
		n.t.Fatalf("the migration ended in %+v, %v", outcome, err)
	}
	return outcome
}

// do sends commands, split at spaces, and returns the raw replies.
func (n *node) do(commands ...string) (replies []string) {
	nc, err := net.Dial("tcp", *n.addr.Load())
	if err != nil {
		return []string{err.Error()}
	}
	defer nc.Close()
	var requests []byte
	for _, command := range commands {
		requests = resp.AppendCommand(requests, strings.Split(command, " ")...)
	}
	_, _ = nc.Write(requests)
	for in := resp.NewReader(nc); len(replies) < len(commands); {
		reply, err := in.ReadRaw()
		if err != nil {
			return append(replies, err.Error())
		}
		replies = append(replies, string(reply))
	}
	return replies
}

func (n *node) write(commands ...string) {
	n.t.Helper()
	for i, reply := range n.do(commands...) {
		if !strings.ContainsAny(reply[:1], "+:$*") {
			n.t.Errorf("%.60s at the %s returned %q", commands[i], n.name, reply)
		}
	}
}

func (n *node) expect(command, expected string) {
	n.t.Helper()
	if got := n.do(command)[0]; !strings.Contains(got, expected) {
		n.t.Errorf("%.60s at the %s returned %.200q, expected %q", command, n.name, got, expected)
	}
}

func (n *node) state() State {
	i := slices.IndexFunc(n.Spans(), func(s Span) bool { return s.Last >= slot.Of([]byte("m")) })
	return n.Spans()[i].State
}

// storedKeyCount counts the keys in memory, including those hidden from clients.
func (n *node) storedKeyCount() (keys int) {
	must(n.t, n.Engine.Do(func() { keys = n.Engine.Keys.DB(0).Stored() }))
	return keys
}

func repeat(count int, format string) (commands []string) {
	for i := range count {
		commands = append(commands, strings.ReplaceAll(format, "#", fmt.Sprint(i+1)))
	}
	return commands
}
