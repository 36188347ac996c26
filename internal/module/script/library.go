package script

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// loadTimeout bounds the run of a library that a client sends. One that comes
// from disk was accepted once, and must load however slow the machine is now, and
// with the most memory that any setting allows.
const (
	loadTimeout         = 500 * time.Millisecond
	storedLibraryMemory = 2 << 30
)

const invalidNameMessage = "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long"

type library struct {
	name      string
	code      []byte
	functions []*function // in the order of their registration
	size      int
}

type function struct {
	program
	library     *library
	description *string
}

// librarySet is a set of libraries whose function names are unique,
// ignoring case.
type librarySet struct {
	libraries map[string]*library
	functions map[string]*function // by name, as spelt and in lower case
	count     int                  // of functions
}

func (s *librarySet) find(name []byte) *function {
	if f := s.functions[string(name)]; f != nil {
		return f
	}
	return s.functions[string(bytes.ToLower(name))]
}

// sorted returns the libraries in the order of their names.
func (s *librarySet) sorted() []*library {
	return slices.SortedFunc(maps.Values(s.libraries), func(a, b *library) int { return strings.Compare(a.name, b.name) })
}

// checkConflicts returns an error if a function of l has the name of one in a library for
// which isKept is true.
func (s *librarySet) checkConflicts(l *library, isKept func(*library) bool) error {
	for _, f := range l.functions {
		if other := s.find([]byte(f.name)); other != nil && isKept(other.library) {
			return command.Errorf("ERR Function %s already exists", f.name)
		}
	}
	return nil
}

func (s *librarySet) add(l *library) {
	if s.libraries == nil {
		s.libraries, s.functions = map[string]*library{}, map[string]*function{}
	}
	s.libraries[l.name] = l
	s.count += len(l.functions)
	for _, f := range l.functions {
		s.functions[f.name], s.functions[strings.ToLower(f.name)] = f, f
	}
}

func (s *librarySet) remove(name string) (found bool) {
	l := s.libraries[name]
	if l == nil {
		return false
	}
	delete(s.libraries, name)
	s.count -= len(l.functions)
	for _, f := range l.functions {
		delete(s.functions, f.name)
		delete(s.functions, strings.ToLower(f.name))
	}
	return true
}

func errLibraryExists(name string) error {
	return command.Errorf("ERR Library '%s' already exists", name)
}

// load runs the code of a library and adds it to a set, or changes nothing.
func (s *Service) load(e *engine.Engine, to *librarySet, code []byte, replace, timed bool) (*library, error) {
	name, skip, err := parseMetadata(code)
	if err != nil {
		return nil, err
	}
	if to.libraries[name] != nil && !replace {
		return nil, errLibraryExists(name)
	}
	if s.functionVM == nil {
		s.functionVM = newFunctionVM(s)
	}
	l := &library{name: name, code: bytes.Clone(code)}
	if err := s.functionVM.runLibrary(e, l, string(code[skip:]), timed); err != nil {
		return nil, err
	}
	if err := to.checkConflicts(l, func(other *library) bool { return other.name != name }); err != nil {
		return nil, err
	}
	to.remove(name)
	to.add(l)
	return l, nil
}

// parseMetadata returns a library's name and the length of the line that gives it.
func parseMetadata(code []byte) (name string, length int, err error) {
	if !bytes.HasPrefix(code, shebang) {
		return "", 0, command.Error("ERR Missing library metadata")
	}
	length = bytes.IndexByte(code, '\n')
	words, ok := resp.SplitArgs(code[:max(length, 0)])
	if !ok || length < 0 {
		return "", 0, command.Error("ERR Invalid library metadata")
	}
	const option = "name="
	for i, word := range words[1:] {
		if !resp.Is(word[:min(len(word), len(option))], option) {
			return "", 0, command.Errorf("ERR Invalid metadata value given: %s", word)
		}
		name = string(word[len(option):])
		if i > 0 {
			return "", 0, command.Error("ERR Invalid metadata value, name argument was given multiple times")
		}
	}
	switch language := words[0][len(shebang):]; {
	case len(words) == 1:
		err = command.Error("ERR Library name was not given")
	case !isName(name):
		err = command.Error("ERR " + invalidNameMessage)
	case !resp.Is(language, "lua"):
		err = command.Errorf("ERR Engine '%s' not found", language)
	}
	return name, length, err
}

func isName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(c rune) bool {
		return c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z')
	})
}

// loader is what the VM for functions needs to load a library.
type loader struct {
	globals *lua.Table // what the library's own code sees
	library *library   // nil unless one is loading
	names   map[string]bool
}

func newFunctionVM(s *Service) *luaVM {
	m := newVM(s)
	m.openAPI(&s.run)
	m.protect(m.Globals)
	m.loader = &loader{globals: m.NewTable(0, 1)}
	api := m.newRedisTable()
	m.Define(api, "register_function", lua.Function(m.loader.register))
	m.protect(api)
	m.Define(m.loader.globals, "redis", api.Value())
	m.protect(m.loader.globals)
	return m
}

// runLibrary runs source, which registers the functions of l.
func (m *luaVM) runLibrary(e *engine.Engine, l *library, source string, timed bool) error {
	globals, interrupt := m.Globals, m.Interrupt
	m.begin(e, false)
	defer func() {
		m.Globals, m.Interrupt, m.loader.library, m.loader.names = globals, interrupt, nil, nil
		m.End()
	}()
	if !timed {
		m.MemoryLimit = storedLibraryMemory
	}
	chunk, err := m.compile(source, "@user_function")
	if err != nil {
		return command.Errorf("ERR Error compiling function: %v", err)
	}
	m.Globals, m.loader.library, m.loader.names = m.loader.globals, l, map[string]bool{}
	deadline := e.Clock.Elapsed() + loadTimeout
	m.Interrupt = func() {
		if timed && e.Clock.Elapsed() > deadline {
			m.Abort(lua.String("FUNCTION LOAD timeout"))
		}
	}
	if _, err := m.PCall(chunk); err != nil {
		return command.Errorf("ERR Error registering functions: %s", m.formatError(err.Value))
	}
	if len(l.functions) == 0 {
		return command.Error("ERR No functions registered")
	}
	// Functions share the library's variables, so one that keeps state could pass
	// it to any other.
	callbacks := make([]lua.Value, len(l.functions))
	for i, f := range l.functions {
		callbacks[i] = f.fn
	}
	size, stateless := m.AnalyzeReachable(callbacks...)
	l.size = len(l.code) + size
	for _, f := range l.functions {
		f.transient = stateless
	}
	return nil
}

// register is redis.register_function.
func (l *loader) register(s *lua.State, args lua.Args) lua.Value {
	f := &function{library: l.library, program: program{kind: functionKind, fn: lua.Nil()}}
	name := args.At(1)
	switch {
	case l.library == nil:
		raiseError(s, "redis.register_function can only be called on FUNCTION LOAD command")
	case len(args) == 1 && args[0].Table() == nil:
		raiseError(s, "calling redis.register_function with a single argument is only applicable to Lua table (representing named arguments).")
	case len(args) == 1:
		name = f.readNamed(s, args[0].Table())
	case len(args) != 2:
		raiseError(s, "wrong number of arguments to redis.register_function")
	case !name.IsText():
		raiseError(s, "first argument to redis.register_function must be a string")
	case args[1].Type() != lua.TypeFunction:
		raiseError(s, "second argument to redis.register_function must be a function")
	default:
		f.fn = args[1]
	}
	f.name = strings.Clone(s.ToText(name).Str())
	if !isName(f.name) {
		raiseError(s, invalidNameMessage)
	}
	if l.names[strings.ToLower(f.name)] {
		raiseError(s, "Function already exists in the library")
	}
	l.names[strings.ToLower(f.name)] = true
	l.library.functions = append(l.library.functions, f)
	return lua.None()
}

// readNamed reads the table form of the arguments, and returns the name.
func (f *function) readNamed(s *lua.State, t *lua.Table) lua.Value {
	require := func(ok bool, errorMessage string) {
		if !ok {
			raiseError(s, errorMessage)
		}
	}
	name := lua.Nil()
	for key, v := range t.All {
		require(key.IsText(), "named argument key given to redis.register_function is not a string")
		switch strings.ToLower(key.Str()) {
		case "function_name":
			require(v.IsText(), "function_name argument given to redis.register_function must be a string")
			name = v
		case "description":
			require(v.IsText(), "description argument given to redis.register_function must be a string")
			f.description = new(strings.Clone(s.ToText(v).Str()))
		case "callback":
			require(v.Type() == lua.TypeFunction, "callback argument given to redis.register_function must be a function")
			f.fn = v
		case "flags":
			require(v.Table() != nil, "flags argument to redis.register_function must be a table representing function flags")
			for i := 1; !v.Table().At(i).IsNil(); i++ {
				flag := findFlag(strings.ToLower(v.Table().At(i).Str()))
				require(flag != 0, "unknown flag given")
				f.flags |= flag
			}
		default:
			raiseError(s, "unknown argument given to redis.register_function")
		}
	}
	require(!name.IsNil(), "redis.register_function must get a function name argument")
	require(!f.fn.IsNil(), "redis.register_function must get a callback argument")
	return name
}
