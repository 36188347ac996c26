package engine_test

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/clock"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/module/moduletest"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/storage/snapshot"
	"github.com/redstart-db/redstart/internal/storage/vfs"
	"github.com/redstart-db/redstart/internal/value"
)

// noteModule has a packed type, and a text outside keys.
type noteModule struct {
	state       string
	expiredKeys []string
}

const noteKind = value.Extension + 9

var (
	noteID    = rdb.NewModuleID("note-type", 1)
	noteLimit = config.NewSetting("note-limit", 5, strconv.Atoi, strconv.Itoa, "")
)

func (m *noteModule) EncodeState(e *rdb.Encoder) {
	e.BeginModuleData(noteID)
	e.ModuleString([]byte(m.state))
	e.EndModule()
}

func (m *noteModule) DecodeState(_ *engine.Engine, r *rdb.Reader) (bool, error) {
	m.state = string(r.ModuleString())
	return true, r.EndModule()
}

func (m *noteModule) FlushState() { m.state = "" }

func (m *noteModule) newModule() *engine.Module {
	return &engine.Module{
		Name: "note", State: m, ACLCategory: "note", Settings: []config.ModuleSetting{noteLimit},
		Commands: []engine.Command{{Name: "note.get", Arity: 1}},
		ExpireSubkeys: func(_ *engine.Call, k *keyspace.Key) {
			m.expiredKeys = append(m.expiredKeys, string(k.Name))
			k.SetSubkeyExpiry(0)
		},
		Types: []*value.Type{{
			Kind: noteKind, Name: "note", RDBType: rdb.Module, ModuleID: noteID, Split: value.SplitNever, Merge: value.MergeNever,
			Encoding: func(value.Cell) string { return "raw" },
			Digest:   func(c value.Cell, _ int64) uint64 { return uint64(len(c.Bytes())) },
			Encode: func(e *value.Encoder, c value.Cell) {
				e.BeginModule(noteID)
				e.ModuleString(c.Bytes())
				e.EndModule()
			},
			EncodeIncrementally: func(*value.Encoder, value.Cell, func()) func() bool { panic("a note is never an Object") },
			Decode: func(r *rdb.Reader, c *value.Detached) error {
				text := r.ModuleString()
				copy(c.Splice(0, 0, len(text)), text)
				return r.EndModule()
			},
		}},
	}
}

func newEngineWithModules(t *testing.T, modules ...*engine.Module) *engine.Engine {
	return moduletest.NewEngine(t, config.Default(), clock.NewManual(time.Unix(1.8e9, 0)), modules)
}

func openNote(e *engine.Engine) *keyspace.Key {
	k := new(keyspace.Key)
	e.Keys.DB(0).Open(k, []byte("k"), e.Keys.Hash([]byte("k")))
	return k
}

func TestModuleKeysAndStateAreSavedAndMigrated(t *testing.T) {
	source, files := newEngineWithModules(t, (&noteModule{state: "state"}).newModule()), vfs.NewMem()
	source.DoNow(func() { copy(openNote(source).Reset(noteKind, 4, 0), "text") })
	save := snapshot.Begin(source.Keys, snapshot.Options{FS: files, Name: "dump", ModuleState: source.Modules.EncodeState()})
	for !save.Step() {
	}
	_, saveErr := save.Wait()
	file, readErr := vfs.ReadFile(files, "dump")
	openFile := func() *rdb.Reader {
		r, err := rdb.NewReader(bytes.NewReader(file), int64(len(file)))
		if err = errors.Join(saveErr, readErr, err); err != nil {
			t.Fatal(err)
		}
		return r
	}
	expectNote := func(e *engine.Engine, err error) {
		t.Helper()
		if k := openNote(e); err != nil || k.Type().Name != "note" || string(k.Bytes()) != "text" {
			t.Errorf("got the %s %q, %v", k.Type().Name, k.Bytes(), err)
		}
	}

	var notes noteModule
	loaded := newEngineWithModules(t, notes.newModule())
	var err error
	loaded.DoNow(func() { _, err = snapshot.Load(loaded.Keys, openFile(), 0, loaded.DecodeModuleState) })
	expectNote(loaded, err)
	loadedState := notes.state
	loaded.Modules.FlushState()
	if loadedState != "state" || notes.state != "" {
		t.Errorf("the state is %q after loading and %q after a flush", loadedState, notes.state)
	}

	target := newEngineWithModules(t, notes.newModule())
	target.DoNow(func() {
		err = snapshot.Split(openFile(), target.Keys.Heap.Types, func([]byte) bool { return true },
			func(piece []byte, _ int) error { return snapshot.Merge(target.Keys, piece) })
	})
	expectNote(target, err)

	without := newEngineWithModules(t)
	result, err := snapshot.Load(without.Keys, openFile(), 0, without.DecodeModuleState)
	if !errors.Is(err, rdb.ErrUnsupported) || !strings.Contains(err.Error(), "the module type note-type") || len(result.Modules) != 1 {
		t.Errorf("without the module: got %v, and skipped the state of %q", err, result.Modules)
	}
}

func TestModuleExpiresItsSubkeys(t *testing.T) {
	var notes noteModule
	e := newEngineWithModules(t, notes.newModule())
	e.DoNow(func() {
		k := openNote(e)
		k.Reset(noteKind, 4, 0)
		k.SetSubkeyExpiry(e.Keys.Now() - 1)
	})
	e.Tick()
	if len(notes.expiredKeys) != 1 {
		t.Errorf("ExpireSubkeys was called for %q", notes.expiredKeys)
	}
}

func TestModuleAddsItsSettingAndACLCategory(t *testing.T) {
	e := newEngineWithModules(t, new(noteModule).newModule())
	changed, err := e.Config().With(true, config.Pair{Name: "NOTE-LIMIT", Value: "7"})
	if err != nil || noteLimit.Get(changed) != 7 || noteLimit.Get(e.Config()) != 5 || changed.Get("note-*")[0].Value != "7" {
		t.Errorf("CONFIG SET did not change the copy alone: %v", err)
	}
	if _, err := changed.With(true, config.Pair{Name: "note-limit", Value: "ten"}); err == nil {
		t.Error("a value out of range was accepted")
	}
	if loaded, err := config.Load([]string{"--note-limit", "2"}, e.Modules.Settings()...); err != nil || noteLimit.Get(loaded) != 2 {
		t.Errorf("the option was not applied: %v", err)
	}
	if category, ok := e.Access.Users().Categories().Parse("note"); !ok || e.Commands()[0].Categories()&category == 0 {
		t.Error("note.get is not in @note")
	}
}
