package lua

// The compiler makes one pass and builds no tree, so its memory is that of the
// code, and each instruction gets the line that Lua 5.1 would give it. This file
// keeps functions, scopes and variables; emit.go places values in registers;
// expressions.go and statements.go parse.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/lua/syntax"
)

const (
	maxLocals    = 200
	maxUpvalues  = 60
	maxRegisters = 250
	maxCode      = 1 << 24 // instructions in a function; keeps jumps within 32 bits
)

type compiler struct {
	*syntax.Scanner
	*function // the innermost one being compiled

	state   *State
	chunk   *chunk
	strings map[string]Value
	depth   int
}

type function struct {
	proto    *proto
	outer    *function
	line     int // where it is defined; 0 for a chunk
	block    *block
	scope    []int // the variables in scope, by register, as indexes of proto.locals
	active   int   // how many of them are active
	free     int   // the first free register
	captured bool  // some closure refers to one of its variables
	hasZero  bool
	zero     Value
}

type block struct {
	outer    *block
	active   int // variables outside it
	loop     bool
	captured bool
	breaks   jumps
}

// Compile turns source into a function. Messages call the chunk by its name
// without a leading '@' or '='. A syntax error is returned; running out of memory is
// raised.
func (s *State) Compile(source, name string) (fn Value, err error) {
	name, _, _ = strings.Cut(name, "\x00")
	c := &compiler{
		Scanner: syntax.NewScanner(source),
		state:   s,
		chunk:   &chunk{name: strings.Clone(name)},
		strings: make(map[string]Value),
		depth:   max(s.nesting, 1),
	}
	defer func() {
		switch caught := recover().(type) {
		case nil:
		case *syntax.Error:
			fn, err = Nil(), fmt.Errorf("%s:%d: %s", formatChunkName(name, syntaxNameWidth), caught.Line, caught.Message)
		default:
			panic(caught)
		}
	}()
	c.chargeChunk(len(name))
	c.openFunction(0)
	c.proto.vararg = true
	c.Next()
	c.statements()
	c.check(syntax.EOF)
	return (&closure{proto: c.closeFunction()}).value(), nil
}

// chargeChunk accounts for memory that the compiled chunk will hold.
func (c *compiler) chargeChunk(n int) {
	c.chunk.size += n
	c.state.usedHeap = true
	c.state.budget -= n
	if c.state.budget < 0 {
		c.state.reserve(c.chunk.size)
	}
	c.state.Work(8)
}

// intern returns the chunk's one copy of a string.
func (c *compiler) intern(text string) Value {
	if len(text) == 1 {
		return Char(text[0])
	}
	v, ok := c.state.names[text]
	if !ok {
		v, ok = c.strings[text]
	}
	if !ok {
		c.chargeChunk(len(text))
		v = String(strings.Clone(text))
		c.strings[v.str()] = v
	}
	return v
}

func (c *compiler) openFunction(line int) {
	c.chargeChunk(protoSize)
	c.function = &function{proto: &proto{chunk: c.chunk, frameSize: 2}, outer: c.function, line: line}
}

func (c *compiler) closeFunction() *proto {
	c.endScope(0)
	c.emit(instr{op: opReturn})
	p := c.proto
	p.code = slices.Clone(p.code)
	for pc := range p.code {
		in := &p.code[pc]
		switch {
		case in.jumps():
			in.x = (in.x - int32(pc)) * int32(instrSize)
		case in.op == opReturn && in.x == 1 && !c.captured:
			in.op = opReturn1
		}
	}
	c.function = c.outer
	return p
}

func (c *compiler) failHere(message string) { panic(&syntax.Error{Line: c.Line, Message: message}) }

func (c *compiler) failLimit(f *function, limit int, what string) {
	where := "main function"
	if f.line != 0 {
		where = fmt.Sprintf("function at line %d", f.line)
	}
	c.failHere(fmt.Sprintf("%s has more than %d %s", where, limit, what))
}

// enterLevel enters a level of syntax; the caller leaves it with c.depth--.
func (c *compiler) enterLevel() {
	c.depth++
	if c.depth > maxNesting {
		c.failHere("chunk has too many syntax levels")
	}
}

func (c *compiler) accept(kind syntax.Kind) bool {
	found := c.Kind == kind
	if found {
		c.Next()
	}
	return found
}

func (c *compiler) check(kind syntax.Kind) {
	if c.Kind != kind {
		c.Fail(fmt.Sprintf("'%s' expected", kind))
	}
}

func (c *compiler) expect(kind syntax.Kind) {
	c.check(kind)
	c.Next()
}

// expectClosing expects the token that ends what opening began on a line.
func (c *compiler) expectClosing(closing, opening syntax.Kind, line int) {
	if c.Kind != closing && line != c.Line {
		c.Fail(fmt.Sprintf("'%s' expected (to close '%s' at line %d)", closing, opening, line))
	}
	c.expect(closing)
}

func (c *compiler) name() Value {
	c.check(syntax.Name)
	name := c.intern(c.Text)
	c.Next()
	return name
}

// declare adds variables, which come into scope with activate.
func (c *compiler) declare(names ...string) {
	for _, name := range names {
		if len(c.scope) >= maxLocals {
			c.failLimit(c.function, maxLocals, "local variables")
		}
		c.chargeChunk(instrSize)
		c.scope = append(c.scope, len(c.proto.locals))
		c.proto.locals = append(c.proto.locals, local{name: name})
	}
}

func (c *compiler) activate(n int) {
	for _, i := range c.scope[c.active : c.active+n] {
		c.proto.locals[i].start = c.here()
	}
	c.active += n
}

func (c *compiler) endScope(keep int) {
	for _, i := range c.scope[keep:] {
		c.proto.locals[i].end = c.here()
	}
	c.scope, c.active = c.scope[:keep], keep
}

func (c *compiler) openBlock(loop bool) {
	c.block = &block{outer: c.block, active: c.active, loop: loop}
}

func (c *compiler) closeBlock() {
	b := c.block
	c.block = b.outer
	c.endScope(b.active)
	if b.captured {
		c.emit(instr{op: opClose, a: regAt(b.active)})
	}
	c.free = c.active
	c.patchToHere(b.breaks)
}

// resolve finds a variable as function f sees it.
func (c *compiler) resolve(f *function, name Value) operand {
	if f == nil {
		return operand{kind: isGlobal, k: name}
	}
	for r := f.active - 1; r >= 0; r-- {
		if f.proto.locals[f.scope[r]].name == name.str() {
			return operand{kind: isLocal, at: r}
		}
	}
	v := c.resolve(f.outer, name)
	if v.kind == isGlobal {
		return v
	}
	if v.kind == isLocal {
		f.outer.markCaptured(v.at)
	}
	target := capture{name: name.str(), inStack: v.kind == isLocal, index: v.at}
	i := slices.Index(f.proto.captures, target)
	if i < 0 {
		i = len(f.proto.captures)
		if i >= maxUpvalues {
			c.failLimit(f, maxUpvalues, "upvalues")
		}
		c.chargeChunk(instrSize)
		f.proto.captures = append(f.proto.captures, target)
	}
	return operand{kind: isUpvalue, at: i}
}

func (f *function) markCaptured(register int) {
	f.captured = true
	b := f.block
	for b != nil && b.active > register {
		b = b.outer
	}
	if b != nil {
		b.captured = true
	}
}

// markAssigned records an assignment to an upvalue in every function between
// here and the variable's own.
func (f *function) markAssigned(upvalue int) {
	f.proto.assignsUpvalue = true
	if from := f.proto.captures[upvalue]; !from.inStack {
		f.outer.markAssigned(from.index)
	}
}
