package script

import (
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/bit"
	"github.com/redstart-db/redstart/internal/lua/cjson"
	"github.com/redstart-db/redstart/internal/lua/cmsgpack"
	"github.com/redstart-db/redstart/internal/lua/cstruct"
	"github.com/redstart-db/redstart/internal/lua/stdlib"
)

// The keys that Go and scripts both use.
var (
	nameKeys      = lua.NewName("KEYS")
	nameArgv      = lua.NewName("ARGV")
	nameOK        = lua.NewName("ok")
	nameErr       = lua.NewName("err")
	nameCounted   = lua.NewName("ignore_error_stats_update")
	nameDouble    = lua.NewName("double")
	nameBigNumber = lua.NewName("big_number")
	nameVerbatim  = lua.NewName("verbatim_string")
	nameFormat    = lua.NewName("format")
	nameString    = lua.NewName("string")
	nameMap       = lua.NewName("map")
	nameSet       = lua.NewName("set")
)

// luaVM is a Lua state with Redis's globals. They are frozen, so that no
// state persists from one script to the next.
type luaVM struct {
	*lua.State
	engine     *engine.Engine
	version    string
	keys, argv *lua.Value // the globals KEYS and ARGV, of the VM for scripts
	loader     *loader    // of the VM for functions
}

// newVM returns a VM whose API acts on the run of s. Its globals are not frozen yet.
func newVM(s *Service) *luaVM {
	m := &luaVM{State: lua.NewState(), version: s.version}
	for _, open := range []func(*lua.State){stdlib.Open, bit.Open, cjson.Open, cmsgpack.Open, cstruct.Open} {
		open(m.State)
	}
	for _, name := range []lua.Name{nameKeys, nameArgv, nameOK, nameErr} {
		m.Name(name.Value().Str())
	}
	m.Define(m.Globals, "pcall", lua.Function(protectedCall))
	m.NewLibrary("os", lua.Exports{
		"clock": func(*lua.State, lua.Args) lua.Value { return lua.Number(m.engine.Clock.Elapsed().Seconds()) },
	})
	m.StringMeta.Freeze()
	m.Interrupt = s.run.poll
	return m
}

func newEvalVM(s *Service) *luaVM {
	m := newVM(s)
	m.Register(m.openAPI(&s.run), lua.Exports{
		"replicate_commands": func(*lua.State, lua.Args) lua.Value { return lua.Bool(true) },
		// The debugger is never on, and these do what they then do in Redis.
		"breakpoint": func(*lua.State, lua.Args) lua.Value { return lua.Bool(false) },
		"debug":      func(*lua.State, lua.Args) lua.Value { return lua.None() },
	})
	m.SetField(m.Globals, nameArgv, lua.Bool(false))
	m.keys, m.argv = m.Variable(m.Globals, nameKeys), m.Variable(m.Globals, nameArgv)
	m.protect(m.Globals)
	return m
}

// protect freezes t, and makes reading a missing field an error.
func (m *luaVM) protect(t *lua.Table) {
	meta := m.NewTable(0, 1)
	m.Define(meta, "__index", lua.Function(raiseMissingGlobal))
	m.SetMetatable(t, meta)
	t.Freeze()
}

func raiseMissingGlobal(s *lua.State, args lua.Args) lua.Value {
	if len(args) != 2 {
		s.Errorf("Wrong number of arguments to luaProtectedTableError")
	}
	if !args[1].IsText() {
		s.Errorf("Second argument to luaProtectedTableError must be a string or number")
	}
	return s.Errorf("Script attempted to access nonexistent global variable '%s'", cText(s, args[1]))
}

// protectedCall is Redis's pcall, which shows an error table as its message.
func protectedCall(s *lua.State, args lua.Args) lua.Value {
	fn := lua.Bool(true) // what Redis calls when it is given nothing
	if len(args) > 0 {
		fn, args = args[0], args[1:]
	}
	s.Push(lua.Bool(true))
	results, err := s.PCall(fn, args...)
	if err == nil {
		return s.Pushed(1 + len(results))
	}
	errorValue := err.Catch()
	if errorValue.Table() == nil {
		return s.Return(lua.Bool(false), errorValue)
	}
	message := s.Index(errorValue, nameErr.Value())
	if message.IsText() {
		return s.Return(lua.Bool(false), message)
	}
	return s.Return(lua.Bool(false), errorValue, message)
}

// begin starts a run, which the caller ends with End.
func (m *luaVM) begin(e *engine.Engine, transient bool) {
	m.engine, m.MemoryLimit = e, int(e.Config().ScriptMemoryLimit)
	m.Begin(transient)
}

func (m *luaVM) compile(source, name string) (fn lua.Value, err error) {
	if failure := m.Protect(func() { fn, err = m.Compile(source, name) }); failure != nil {
		return fn, failure
	}
	return fn, err
}

// list returns arguments as a table of strings.
func (m *luaVM) list(args [][]byte) lua.Value {
	t, items := m.NewList(len(args))
	for i, arg := range args {
		items[i] = m.NewBytes(arg)
	}
	return t.Value()
}

// cText returns a string or number as C sees it: up to its first zero byte.
func cText(s *lua.State, v lua.Value) string {
	text, _, _ := strings.Cut(s.ToText(v).Str(), "\x00")
	return text
}

// wrap returns the table {[name] = v}.
func wrap(s *lua.State, name lua.Name, v lua.Value) lua.Value {
	t := s.NewTable(0, 1)
	s.SetField(t, name, v)
	return t.Value()
}

// errorTable returns the Lua form of an error reply.
func errorTable(s *lua.State, text string) lua.Value { return wrap(s, nameErr, s.NewString(text)) }

// raiseError raises an error reply with the code ERR.
func raiseError(s *lua.State, text string) lua.Value { return s.Raise(errorTable(s, "ERR "+text)) }

// formatError returns the error reply for what a script raised.
func (m *luaVM) formatError(errorValue lua.Value) string {
	if errorValue.Table() == nil {
		return "ERR " + cText(m.State, stdlib.ToString(m.State, errorValue))
	}
	if text := errorValue.Table().Field(nameErr); text.IsText() {
		return cText(m.State, text)
	}
	return "ERR unknown error"
}
