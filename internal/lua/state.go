package lua

import (
	"fmt"
	"maps"
	"slices"
)

const (
	// maxFrames bounds the calls in progress in one coroutine.
	maxFrames = 19999
	// maxNesting bounds calls that pass through Go, and the nesting of source.
	maxNesting = 200
	// MaxResults bounds the values that a host function may hold on the stack.
	MaxResults = 8000
	// DefaultMemoryLimit is the MemoryLimit of a new State.
	DefaultMemoryLimit = 1 << 30

	pollInterval  = 20000 // units of work; a unit is a few nanoseconds
	mainStackSize = 512
	stackMargin   = 4 // kept free above every frame, so that its base is in the stack
)

// State runs Lua programs, one at a time.
type State struct {
	thread // of the running coroutine, or the main one
	fuel   int

	// Globals is the environment of every function.
	Globals *Table
	// StringMeta is the metatable of strings.
	StringMeta *Table
	// MemoryLimit bounds the bytes that a run can reach at once. It must be
	// at least 1 MiB.
	MemoryLimit int
	// Interrupt, if set, is called many times a millisecond while a program
	// runs. It may end the run with Abort.
	Interrupt func()

	nesting int
	running *Coroutine
	cursor  int // where the latest Next stopped, which saves the next call a search
	names   map[string]Value

	nextHost, ipairsHost *host

	region           region
	buffer           []byte // reused by Buffer
	mark             uint16 // of the latest heap walk
	budget           int    // bytes that may be charged before reserve checks the limit
	persistentBudget int    // what runs that are not transient have left of it
	allocated        int    // from the heap, in all runs
	reported         int    // how much of that Allocated has returned
	usage            usage
	longKeys         longKeyCache

	// Of the current run:
	transient      bool
	usedHeap       bool
	regionDisabled bool // it takes nothing more from the region
}

// thread is a stack of values and of the calls that use them.
type thread struct {
	stack []Value
	// top is the first free slot while a host function runs, and marks the end
	// of a list of values whose length the compiler could not know.
	top    int
	frame  *frame
	frames int // how many have been allocated
	open   *upvalue
	// openAt finds the open upvalue of a low slot without walking the list, which is
	// long in a script that begins by defining its library. Coroutines have none.
	openAt []*upvalue
}

// frame is a call in progress. Frames are kept for reuse.
type frame struct {
	fn             *closure // nil for a host function
	pc             *instr   // the instruction in progress, saved before anything that can fail
	caller, callee *frame
	base           int  // of its registers or arguments
	slot           int  // of the function, and where the results go
	resultCount    int  // results
	tailCalls      int  // frames that this one replaced
	buffered       int  // bytes that a host function holds in a buffer
	entry          bool // returning from it returns to Go
}

func newThread(size int) thread { return thread{stack: make([]Value, size), frame: &frame{}} }

func newMainThread() thread {
	t := newThread(mainStackSize)
	t.openAt = make([]*upvalue, mainStackSize)
	return t
}

// releaseFrames drops the references to the functions that finished calls ran.
func (t *thread) releaseFrames() {
	for f := t.frame.callee; f != nil; f = f.callee {
		f.fn, f.pc, f.buffered = nil, nil, 0
	}
}

// NewState returns a state with no globals.
func NewState() *State {
	s := &State{thread: newMainThread(), MemoryLimit: DefaultMemoryLimit, persistentBudget: shortRunBytes, names: make(map[string]Value)}
	s.nextHost, s.ipairsHost = Function(nextField).host(), Function(nextItem).host()
	for _, name := range [...]Name{metaIndex, metaNewIndex, metaCall} {
		s.Name(name.key.str())
	}
	s.Begin(false)
	s.Globals = s.NewTable(0, 0)
	return s
}

// Name prepares a key that programs will use as a literal. Code compiled afterwards
// shares its bytes, so that looking it up compares only pointers.
func (s *State) Name(text string) Name {
	if _, ok := s.names[text]; !ok {
		s.names[text] = String(text)
	}
	return NewName(s.names[text].str())
}

// Define does t[name] = v, for setting up a library.
func (s *State) Define(t *Table, name string, v Value) { s.SetField(t, s.Name(name), v) }

// Exports holds the functions of a library, by name.
type Exports map[string]Func

// Register adds functions to t.
func (s *State) Register(t *Table, exports Exports) {
	for _, name := range slices.Sorted(maps.Keys(exports)) {
		s.Define(t, name, Function(exports[name]))
	}
}

// NewLibrary makes a global table of functions.
func (s *State) NewLibrary(name string, exports Exports) *Table {
	t := s.NewTable(0, len(exports))
	s.Register(t, exports)
	s.Define(s.Globals, name, t.Value())
	return t
}

// Work accounts for n units of work, each about one iteration of an empty loop, and
// polls the interrupt hook when enough has been done.
func (s *State) Work(n int) {
	s.fuel -= n
	if s.fuel < 0 {
		s.poll()
	}
}

//go:noinline
func (s *State) poll() {
	s.fuel = pollInterval
	if s.Interrupt != nil {
		s.Interrupt()
	}
}

// ensureStack makes the stack reach slot end. It may move the stack.
func (s *State) ensureStack(end int) {
	if end+stackMargin > len(s.stack) {
		s.growStack(end)
	}
}

func (s *State) growStack(end int) {
	size := max(end+stackMargin, 2*len(s.stack))
	s.charge(size * valueSize)
	stack := make([]Value, size)
	copy(stack, s.stack)
	s.stack = stack
	for u := s.open; u != nil; u = u.next {
		u.ref = &stack[u.slot]
	}
}

// Push puts v on the stack, where it counts as live memory.
func (s *State) Push(v Value) {
	s.ensureStack(s.top + 1)
	s.stack[s.top] = v
	s.top++
}

// Pop takes the latest value off the stack.
func (s *State) Pop() Value {
	s.top--
	return s.stack[s.top]
}

// Top returns the latest n values on the stack. It is valid until the next push.
func (s *State) Top(n int) []Value { return s.stack[s.top-n : s.top] }

// Drop takes the latest n values off the stack.
func (s *State) Drop(n int) { s.top -= n }

// HasStackSpace reports whether the running host function may push n more values.
func (s *State) HasStackSpace(n int) bool { return n <= MaxResults-(s.top-s.frame.base) }

// CheckStack raises an error unless HasStackSpace.
func (s *State) CheckStack(n int, reason string) {
	if !s.HasStackSpace(n) {
		s.Errorf("stack overflow (%s)", reason)
	}
}

// Discarded reports whether the running host function was called as a statement,
// so that it need not make its results.
func (s *State) Discarded() bool { return s.frame.resultCount == 0 }

// None is what a host function returns when it has no results.
func None() Value { return Value{bits: resultsBits} }

// Pushed is what a host function returns when its results are the last n
// values on the stack.
func (s *State) Pushed(n int) Value { return Value{bits: resultsBits | uint64(n)} }

// Return is what a host function returns when it has several results.
func (s *State) Return(results ...Value) Value {
	s.ensureStack(s.top + len(results))
	to := s.stack[s.top:][:len(results)]
	for i, v := range results { //nolint:staticcheck // copy is a call, and there are seldom more than three
		to[i] = v
	}
	s.top += len(results)
	return s.Pushed(len(results))
}

// Error is a Lua error.
type Error struct {
	Value Value
	// Source and Line say where it was raised, or where the host function that
	// raised it was called. PCall fills them in.
	Source string
	Line   int
	// Fatal is set if the program is not allowed to catch it.
	Fatal bool
}

// Error returns the message, if the error is one.
func (e *Error) Error() string {
	if e.Value.IsText() {
		return string(e.Value.AppendText(nil))
	}
	return fmt.Sprintf("(error object is a %s value)", e.Value.Type())
}

// Catch returns the value of an error that programs may catch, and raises any
// other again.
func (e *Error) Catch() Value {
	if e.Fatal {
		panic(e)
	}
	return e.Value
}

// Raise raises v as an error.
func (s *State) Raise(v Value) Value { panic(&Error{Value: v}) }

// Abort ends the run with an error that the program cannot catch.
func (s *State) Abort(v Value) { panic(&Error{Value: v, Fatal: true}) }

// Errorf raises an error from a host function, at the position of its caller.
// It does not return; its result lets a Func end with it.
func (s *State) Errorf(format string, args ...any) Value {
	return s.Raise(s.NewString(s.Where(1) + fmt.Sprintf(format, args...)))
}

// RuntimeErrorf raises an error at the position of the running function, which
// is none for a host function.
func (s *State) RuntimeErrorf(format string, args ...any) {
	s.Raise(s.NewString(s.Where(0) + fmt.Sprintf(format, args...)))
}
