package datadir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/moduletest"
	"github.com/redstart-db/redstart/internal/module/script"
	"github.com/redstart-db/redstart/internal/network/conn"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

const (
	dir      = "data"
	dumpFile = dir + "/dump.rdb"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine is the state that survives a restart: its disk, clock and settings.
type machine struct {
	t           testing.TB
	fs          *vfs.Mem
	clock       *clock.Manual
	config      *config.Config
	segmentSize int64
	commands    []engine.Command // in addition to the usual ones
}

func newMachine(t testing.TB) *machine {
	m := &machine{t: t, fs: vfs.NewMem(), clock: clock.NewManual(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)), config: config.Default()}
	m.config.Dir, m.config.Save = dir, nil
	return m
}

// node is a server with one client. Its background work runs only in tick.
type node struct {
	*machine
	store   *Store
	engine  *engine.Engine
	session *conn.Session
	log     bytes.Buffer
	stop    func() error
}

func (m *machine) newNode(fsys vfs.FS) *node {
	n := &node{machine: m}
	logger := slog.New(slog.NewTextHandler(&n.log, nil))
	n.store = New(Options{FS: fsys, Config: m.config, Logger: logger, SegmentSize: m.segmentSize})
	e, err := engine.New(engine.Options{
		Config: m.config, Clock: m.clock, Logger: logger, Modules: append(moduletest.CoreModules(), new(script.Service).NewModule("8.8.0")),
		Commands: slices.Concat(m.commands, n.store.Commands()),
	})
	must(m.t, err)
	n.engine = e
	n.stop = sync.OnceValue(func() error {
		_ = e.Do(func() { e.Stop(command.ErrClosed) })
		defer e.Close()
		return n.store.Close()
	})
	n.session, err = conn.NewSession(e)
	must(m.t, err)
	return n
}

func (m *machine) tryStart() (*node, error) {
	n := m.newNode(m.fs)
	if err := n.store.Load(n.engine); err != nil {
		_ = n.stop()
		return nil, err
	}
	return n, nil
}

func (m *machine) start() *node {
	m.t.Helper()
	n, err := m.tryStart()
	must(m.t, err)
	m.t.Cleanup(func() { _ = n.stop() })
	return n
}

// expectStartupError checks that a start fails for the given reason, and changes no file.
func (m *machine) expectStartupError(reason string) {
	m.t.Helper()
	before := m.files(dir)
	if _, err := m.tryStart(); err == nil || !strings.Contains(err.Error(), reason) {
		m.t.Fatalf("the start gave %v, expected %q", err, reason)
	}
	if after := m.files(dir); fmt.Sprint(after) != fmt.Sprint(before) {
		m.t.Fatal("the refused start changed the directory")
	}
}

func (m *machine) files(directory string) map[string]string {
	files := map[string]string{}
	names, _ := m.fs.List(directory)
	for _, name := range names {
		if data, err := vfs.ReadFile(m.fs, directory+"/"+name); err == nil {
			files[name] = string(data)
		}
		for inner, data := range m.files(directory + "/" + name) {
			files[name+"/"+inner] = data
		}
	}
	return files
}

func (m *machine) read(name string) []byte {
	m.t.Helper()
	data, err := vfs.ReadFile(m.fs, name)
	must(m.t, err)
	return data
}

func (m *machine) write(name string, data []byte) {
	m.t.Helper()
	must(m.t, errors.Join(vfs.MkdirAll(m.fs, filepath.Dir(name)), vfs.WriteFile(m.fs, name, data)))
}

// crash cuts the power, and starts a server on what is left.
func (n *node) crash() *node {
	n.t.Helper()
	n.powerOff()
	return n.start()
}

func (n *node) powerOff() {
	n.fs.FailAfter(0)
	_ = n.stop()
	n.machine.fs = n.fs.PowerCut(0)
}

// try returns a command's reply as text, or an error if there will be none.
func (n *node) try(command string) (string, error) {
	args, _ := resp.SplitArgs([]byte(command))
	n.session.Prepare(args)
	reply, err := n.session.Run(context.Background())
	if err != nil {
		return "", err
	}
	v, _, err := resp.Decode(reply)
	return formatReply(v), err
}

func formatReply(v resp.Value) string {
	switch {
	case v.Null:
		return "nil"
	case v.IsError():
		return "-" + string(v.Text)
	case v.Kind == ':':
		return fmt.Sprint(v.Int)
	case v.Children() == 0:
		return string(v.Text)
	}
	parts := make([]string, len(v.Elems))
	for i, e := range v.Elems {
		parts[i] = formatReply(e)
	}
	return "[" + strings.Join(parts, " ") + "]"
}

// do runs commands, each of which may end in " -> " and the start of its reply.
// Without that, any reply but an error passes.
func (n *node) do(steps ...string) *node {
	n.t.Helper()
	for _, step := range steps {
		command, expected, checked := strings.Cut(step, " -> ")
		got, err := n.try(command)
		if err != nil || !strings.HasPrefix(got, expected) || !checked && strings.HasPrefix(got, "-") {
			n.t.Fatalf("%.200s: got %.200s, %v", step, got, err)
		}
	}
	return n
}

// tick runs the background work, and waits for any snapshot.
func (n *node) tick() *node {
	n.store.running.Wait()
	n.engine.Tick()
	n.store.running.Wait()
	return n
}

func (n *node) configure(change func(*config.Config)) (err error) {
	c := n.config.Clone()
	change(c)
	stopped := n.engine.Do(func() {
		if err = n.store.Configure(c); err == nil {
			n.engine.Configure(c)
			n.machine.config = c
		}
	})
	return errors.Join(stopped, err)
}

func (n *node) digest() (sum uint64) {
	must(n.t, n.engine.Do(func() { sum = snapshot.Digest(n.engine.Keys, n.engine.Keys.Now()) }))
	return sum
}

func (n *node) info(field string) (value string) {
	must(n.t, n.engine.Do(func() {
		n.store.Info(func(name string, v any) {
			if name == field {
				value = fmt.Sprint(v)
			}
		})
	}))
	return value
}
