package lua

import (
	"math"

	"github.com/redstart-db/redstart/internal/lua/syntax"
)

const (
	unaryPriority = 8
	itemsPerFlush = 50 // of a table constructor, held in registers at once
)

// priority returns how tightly a binary operator binds on each side, or zeros.
func priority(kind syntax.Kind) (left, right int) {
	switch kind {
	case syntax.Or:
		return 1, 1
	case syntax.And:
		return 2, 2
	case '<', '>', syntax.Le, syntax.Ge, syntax.Eq, syntax.Ne:
		return 3, 3
	case syntax.Concat:
		return 5, 4
	case '+', '-':
		return 6, 6
	case '*', '/', '%':
		return 7, 7
	case '^':
		return 10, 9
	}
	return 0, 0
}

var arithmeticOps = map[syntax.Kind]opcode{'+': opAdd, '-': opSub, '*': opMul, '/': opDiv, '%': opMod, '^': opPow}

func (c *compiler) expression() operand { return c.subexpression(0) }

// subexpression parses as far as operators bind tighter than limit.
func (c *compiler) subexpression(limit int) (e operand) {
	c.enterLevel()
	if op := c.Kind; op == syntax.Not || op == '-' || op == '#' {
		c.Next()
		e = c.subexpression(unaryPriority)
		c.unary(op, &e)
	} else {
		e = c.simpleExpression()
	}
	for {
		op := c.Kind
		left, right := priority(op)
		if left <= limit {
			break
		}
		c.Next()
		c.prepareLeft(op, &e)
		other := c.subexpression(right)
		e = c.binary(op, &e, &other)
	}
	c.depth--
	return e
}

func (c *compiler) unary(op syntax.Kind, e *operand) {
	switch {
	case op == syntax.Not:
		c.not(e)
	case op == '-' && e.isNumeral():
		e.k = Number(-e.k.Float())
	default:
		in := instr{op: opNegate, b: c.toAnyRegister(e)}
		if op == '#' {
			in.op = opLen
		}
		c.release(e)
		*e = c.pending(in)
	}
}

func (c *compiler) not(e *operand) {
	c.evaluate(e)
	switch e.kind {
	case isConstant:
		e.k = Bool(!e.k.Truthy())
	case isTest:
		c.proto.code[e.at].flag = !c.proto.code[e.at].flag
	default:
		c.loadIntoAnyRegister(e)
		c.release(e)
		e.kind, e.at = isPending, c.emit(instr{op: opNot, b: regAt(e.at)})
	}
	e.onTrue, e.onFalse = e.onFalse, e.onTrue
	c.dropValues(e.onTrue)
	c.dropValues(e.onFalse)
}

// prepareLeft evaluates a left operand before the right one is parsed.
func (c *compiler) prepareLeft(op syntax.Kind, e *operand) {
	_, arithmetic := arithmeticOps[op]
	switch {
	case op == syntax.And || op == syntax.Or:
		c.fallThroughIf(e, op == syntax.And)
	case op == syntax.Concat:
		c.toNextRegister(e)
	case !arithmetic || !e.isNumeral():
		c.toValue(e)
	}
}

func (c *compiler) binary(op syntax.Kind, left, right *operand) operand {
	switch op {
	case syntax.And:
		c.evaluate(right)
		right.onFalse = c.merge(left.onFalse, right.onFalse)
		return *right
	case syntax.Or:
		c.evaluate(right)
		right.onTrue = c.merge(left.onTrue, right.onTrue)
		return *right
	case syntax.Concat:
		return c.concatenation(left, right)
	case syntax.Eq, syntax.Ne:
		return c.equality(op == syntax.Eq, left, right)
	case '<', '>', syntax.Le, syntax.Ge:
		return c.ordering(op, left, right)
	}
	return c.arithmetic(arithmeticOps[op], left, right)
}

func (c *compiler) concatenation(left, right *operand) operand {
	c.evaluate(right)
	if right.kind == isPending && !right.hasJumps() && c.proto.code[right.at].op == opConcat {
		c.release(left)
		c.proto.code[right.at].b = regAt(left.at)
		return *right
	}
	c.toNextRegister(right)
	return c.pending(c.withOperands(instr{op: opConcat}, left, right, false))
}

// withOperands completes an instruction with a register for b, and for c either a
// register or, with constantC, the constant.
func (c *compiler) withOperands(in instr, b, other *operand, constantC bool) instr {
	if constantC {
		in.k = c.literal(other.k)
	} else {
		in.c = c.toAnyRegister(other)
	}
	in.b = c.toAnyRegister(b)
	c.release(b)
	c.release(other)
	return in
}

func (c *compiler) arithmetic(op opcode, left, right *operand) operand {
	if left.isNumeral() && right.isNumeral() {
		byZero := (op == opDiv || op == opMod) && right.k.Float() == 0
		if f := calculate(op, left.k.Float(), right.k.Float()); !byZero && !math.IsNaN(f) {
			return constant(Number(f))
		}
	}
	c.toValue(right)
	withConstant := op + opAddK - opAdd
	switch {
	case right.isNumeral() && op != opPow:
		return c.pending(c.withOperands(instr{op: withConstant}, left, right, true))
	case left.isNumeral() && (op == opAdd || op == opMul):
		return c.pending(c.withOperands(instr{op: withConstant, flag: true}, right, left, true))
	}
	return c.pending(c.withOperands(instr{op: op}, left, right, false))
}

func (c *compiler) equality(equal bool, left, right *operand) operand {
	c.toValue(right)
	if left.isConstant() {
		left, right = right, left
	}
	in := instr{op: opEqBits, flag: equal}
	switch {
	case !right.isConstant():
		in.op = opEq
	case right.k.IsNumber():
		in.op = opEqNum
	case right.k.IsString():
		in.op = opEqStr
	}
	return operand{kind: isTest, at: c.emit(c.withOperands(in, left, right, in.op != opEq))}
}

func (c *compiler) ordering(op syntax.Kind, left, right *operand) operand {
	c.toValue(right)
	if op == '>' || op == syntax.Ge {
		left, right = right, left
	}
	in := instr{op: opLt, flag: true}
	switch {
	case right.isNumeral():
		in = c.withOperands(instr{op: opLtK, flag: true}, left, right, true)
	case left.isNumeral():
		in = c.withOperands(instr{op: opGtK, flag: true}, right, left, true)
	default:
		in = c.withOperands(in, left, right, false)
	}
	if op == syntax.Le || op == syntax.Ge {
		in.op += opLe - opLt
	}
	return operand{kind: isTest, at: c.emit(in)}
}

func (c *compiler) simpleExpression() (e operand) {
	switch c.Kind {
	case syntax.Number:
		e = constant(Number(c.Number))
	case syntax.String:
		e = constant(c.intern(c.Text))
	case syntax.Nil:
		e = constant(Nil())
	case syntax.True, syntax.False:
		e = constant(Bool(c.Kind == syntax.True))
	case syntax.Dots:
		if !c.proto.vararg {
			c.Fail("cannot use '...' outside a vararg function")
		}
		c.proto.needsArgTable = false
		e = operand{kind: isVararg, at: c.emit(instr{op: opVararg, y: 1})}
	case '{':
		return c.constructor()
	case syntax.Function:
		c.Next()
		return c.functionBody(false, c.Line)
	default:
		return c.suffixedExpression()
	}
	c.Next()
	return e
}

func (c *compiler) primaryExpression() operand {
	if c.Kind == syntax.Name {
		return c.resolve(c.function, c.name())
	}
	line := c.Line
	if !c.accept('(') {
		c.Fail("unexpected symbol")
	}
	e := c.expression()
	c.expectClosing(')', '(', line)
	c.evaluate(&e)
	return e
}

func (c *compiler) suffixedExpression() operand {
	e := c.primaryExpression()
	for {
		switch c.Kind {
		case '.':
			c.field(&e)
		case '[':
			c.toAnyRegister(&e)
			key := c.bracketedKey()
			c.indexBy(&e, &key)
		case ':':
			c.Next()
			name := c.name()
			object := c.toAnyRegister(&e)
			c.release(&e)
			c.reserve(2)
			c.emit(instr{op: opSelf, a: regAt(c.free - 2), b: object, k: name})
			e = c.call(c.free - 2)
		case '(', '{', syntax.String:
			c.toNextRegister(&e)
			e = c.call(e.at)
		default:
			return e
		}
	}
}

// field parses a '.' or ':' and the name after it.
func (c *compiler) field(e *operand) {
	c.toAnyRegister(e)
	c.Next()
	key := constant(c.name())
	c.indexBy(e, &key)
}

func (c *compiler) bracketedKey() operand {
	c.Next()
	key := c.expression()
	c.toValue(&key)
	c.expect(']')
	return key
}

// expressionList leaves all but the last value in consecutive registers.
func (c *compiler) expressionList() (last operand, n int) {
	last, n = c.expression(), 1
	for c.accept(',') {
		c.toNextRegister(&last)
		last = c.expression()
		n++
	}
	return last, n
}

// finishList places the last value of a list that began at register first, and
// returns the length of the list.
func (c *compiler) finishList(last *operand, first int) int32 {
	if last.isMultiple() {
		c.setResults(last, all)
		return all
	}
	if last.kind != isVoid {
		c.toNextRegister(last)
	}
	return int32(c.free - first)
}

// call parses the arguments for the function in a register.
func (c *compiler) call(register int) operand {
	line := c.Line
	var last operand
	switch c.Kind {
	case '(':
		if line != c.LastLine {
			c.Fail("ambiguous syntax (function call x new statement)")
		}
		c.Next()
		if c.Kind != ')' {
			last, _ = c.expressionList()
		}
		c.expectClosing(')', '(', line)
	case '{', syntax.String:
		last = c.simpleExpression()
	default:
		c.Fail("function arguments expected")
	}
	at := c.emit(instr{op: opCall, a: regAt(register), x: c.finishList(&last, register+1), y: 1})
	c.setLine(line)
	c.free = register + 1
	return operand{kind: isCall, at: at}
}

// tableLiteral is a table constructor being parsed.
type tableLiteral struct {
	register      int
	last          operand // the latest item, not yet in a register
	items, fields int
	stored        int // items that are already in the table
}

func (c *compiler) constructor() operand {
	line := c.Line
	c.reserve(1)
	t := tableLiteral{register: c.free - 1}
	at := c.emit(instr{op: opNewTable, a: regAt(t.register)})
	c.expect('{')
	for c.Kind != '}' {
		if t.last.kind != isVoid {
			c.toNextRegister(&t.last)
			t.last.kind = isVoid
			if t.items-t.stored == itemsPerFlush {
				c.flushItems(&t)
			}
		}
		if c.Kind == '[' || c.Kind == syntax.Name && c.Peek() == '=' {
			c.constructorField(&t)
		} else {
			t.last = c.expression()
			t.items++
		}
		if !c.accept(',') && !c.accept(';') {
			break
		}
	}
	c.expectClosing('}', '{', line)
	c.flushItems(&t)
	if t.last.isMultiple() {
		t.items--
	}
	c.proto.code[at].x, c.proto.code[at].y = roundSize(t.items), roundSize(t.fields)
	return operand{kind: isRegister, at: t.register}
}

// roundSize rounds up to four significant bits, as Lua 5.1 does with the sizes of
// a constructor. The size of the array part shows in '#'.
func roundSize(n int) int32 {
	shift := 0
	for ; n >= 16; shift++ {
		n = (n + 1) / 2
	}
	return int32(n << shift)
}

func (c *compiler) flushItems(t *tableLiteral) {
	if t.items > t.stored {
		c.emit(instr{op: opSetList, a: regAt(t.register), x: c.finishList(&t.last, t.register+1), y: int32(t.stored)})
		t.stored, c.free = t.items, t.register+1
	}
}

func (c *compiler) constructorField(t *tableLiteral) {
	free := c.free
	var key operand
	if c.Kind == syntax.Name {
		key = constant(c.name())
	} else {
		key = c.bracketedKey()
	}
	c.expect('=')
	target := operand{at: t.register}
	c.indexBy(&target, &key)
	value := c.expression()
	c.store(&target, &value)
	t.fields++
	c.free = free
}

func (c *compiler) functionBody(method bool, line int) operand {
	c.openFunction(line)
	c.expect('(')
	if method {
		c.declare("self")
	}
	c.parameters()
	c.expect(')')
	c.statements()
	c.expectClosing(syntax.End, syntax.Function, line)
	p := c.closeFunction()
	c.proto.nested = append(c.proto.nested, p)
	return c.pending(instr{op: opClosure, x: int32(len(c.proto.nested) - 1)})
}

func (c *compiler) parameters() {
	p := c.proto
	for more := c.Kind != ')'; more; more = !p.vararg && c.accept(',') {
		switch {
		case c.Kind == syntax.Name:
			c.declare(c.name().str())
		case c.accept(syntax.Dots):
			p.vararg, p.needsArgTable = true, true
		default:
			c.Fail("<name> or '...' expected")
		}
	}
	p.params = len(c.scope)
	if p.vararg {
		c.declare("arg")
	}
	c.activate(len(c.scope))
	c.reserve(c.active)
}
