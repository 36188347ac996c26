package lua

import "github.com/redstart-db/redstart/internal/lua/syntax"

func (c *compiler) atBlockEnd() bool {
	switch c.Kind {
	case syntax.Else, syntax.Elseif, syntax.End, syntax.Until, syntax.EOF:
		return true
	}
	return false
}

func (c *compiler) statements() {
	c.enterLevel()
	for last := false; !last && !c.atBlockEnd(); {
		last = c.Kind == syntax.Return || c.Kind == syntax.Break
		c.statement()
		c.accept(';')
		c.free = c.active
	}
	c.depth--
}

func (c *compiler) scopedStatements() {
	c.openBlock(false)
	c.statements()
	c.closeBlock()
}

func (c *compiler) statement() {
	line := c.Line
	switch {
	case c.Kind == syntax.If:
		c.ifStatement(line)
	case c.accept(syntax.While):
		c.whileStatement(line)
	case c.accept(syntax.Do):
		c.scopedStatements()
		c.expectClosing(syntax.End, syntax.Do, line)
	case c.accept(syntax.For):
		c.forStatement(line)
	case c.accept(syntax.Repeat):
		c.repeatStatement(line)
	case c.accept(syntax.Function):
		c.functionStatement(line)
	case c.accept(syntax.Local):
		c.localStatement()
	case c.accept(syntax.Return):
		c.returnStatement()
	case c.accept(syntax.Break):
		c.breakStatement()
	default:
		if e := c.suffixedExpression(); e.kind == isCall {
			c.setResults(&e, 0)
		} else {
			c.assignment(e)
		}
	}
}

// condition parses an expression and returns the jumps taken when it is false.
func (c *compiler) condition() jumps {
	e := c.expression()
	c.fallThroughIf(&e, true)
	return e.onFalse
}

func (c *compiler) ifStatement(line int) {
	var done jumps
	for more := true; more; {
		c.Next()
		onFalse := c.condition()
		c.expect(syntax.Then)
		c.scopedStatements()
		more = c.Kind == syntax.Elseif
		if more || c.Kind == syntax.Else {
			done = c.merge(done, c.jump(instr{op: opJump}))
		}
		c.patchToHere(onFalse)
	}
	if c.accept(syntax.Else) {
		c.scopedStatements()
	}
	c.patchToHere(done)
	c.expectClosing(syntax.End, syntax.If, line)
}

func (c *compiler) whileStatement(line int) {
	start := c.here()
	exit := c.condition()
	c.openBlock(true)
	c.expect(syntax.Do)
	c.scopedStatements()
	c.emit(instr{op: opLoop, x: int32(start)})
	c.expectClosing(syntax.End, syntax.While, line)
	c.closeBlock()
	c.patchToHere(exit)
}

func (c *compiler) repeatStatement(line int) {
	start := c.here()
	c.openBlock(true)
	c.openBlock(false)
	c.statements()
	c.expectClosing(syntax.Until, syntax.Repeat, line)
	again := c.condition()
	c.breakStatement()
	c.patchToHere(again)
	c.closeBlock()
	c.emit(instr{op: opLoop, x: int32(start)})
	c.closeBlock()
}

func (c *compiler) breakStatement() {
	b, captured := c.block, false
	for ; b != nil && !b.loop; b = b.outer {
		captured = captured || b.captured
	}
	if b == nil {
		c.Fail("no loop to break")
		return
	}
	if captured {
		c.emit(instr{op: opClose, a: regAt(b.active)})
	}
	b.breaks = c.merge(b.breaks, c.jump(instr{op: opJump}))
}

func (c *compiler) forStatement(line int) {
	c.openBlock(true)
	name := c.name().str()
	switch c.Kind {
	case '=':
		c.numericFor(name, line)
	case ',', syntax.In:
		c.genericFor(name)
	default:
		c.Fail("'=' or 'in' expected")
	}
	c.expectClosing(syntax.End, syntax.For, line)
	c.closeBlock()
}

func (c *compiler) numericFor(name string, line int) {
	base := regAt(c.free)
	c.declare("(for index)", "(for limit)", "(for step)", name)
	for _, before := range [...]syntax.Kind{'=', ','} {
		c.expect(before)
		e := c.expression()
		c.toNextRegister(&e)
	}
	step := constant(Int(1))
	if c.accept(',') {
		step = c.expression()
	}
	c.toNextRegister(&step)
	c.loopBody(instr{op: opForPrep, a: base}, instr{op: opForLoop, a: base, y: 1}, line)
}

func (c *compiler) genericFor(name string) {
	base, variables := regAt(c.free), 1
	c.declare("(for generator)", "(for state)", "(for control)", name)
	for ; c.accept(','); variables++ {
		c.declare(c.name().str())
	}
	c.expect(syntax.In)
	line := c.Line
	last, n := c.expressionList()
	c.adjust(3, n, &last)
	c.needRegisters(3) // for calling the generator
	c.loopBody(instr{op: opJump}, instr{op: opForCall, a: base, y: int32(variables)}, line)
}

// loopBody parses the body of a for loop, which enter skips and step repeats.
func (c *compiler) loopBody(enter, step instr, line int) {
	c.activate(3)
	c.expect(syntax.Do)
	skip := c.jump(enter)
	step.x = int32(c.here())
	c.openBlock(false)
	c.activate(int(step.y))
	c.reserve(int(step.y))
	c.scopedStatements()
	c.closeBlock()
	c.patchToHere(skip)
	c.emit(step)
	c.setLine(line)
}

func (c *compiler) functionStatement(line int) {
	variable := c.resolve(c.function, c.name())
	for c.Kind == '.' {
		c.field(&variable)
	}
	method := c.Kind == ':'
	if method {
		c.field(&variable)
	}
	body := c.functionBody(method, line)
	c.store(&variable, &body)
	c.setLine(line)
}

func (c *compiler) localStatement() {
	if c.accept(syntax.Function) {
		c.declare(c.name().str())
		c.reserve(1)
		c.activate(1)
		body := c.functionBody(false, c.Line)
		c.toRegister(&body, c.active-1)
		return
	}
	variables := 0
	for more := true; more; more = c.accept(',') {
		c.declare(c.name().str())
		variables++
	}
	var last operand
	n := 0
	if c.accept('=') {
		last, n = c.expressionList()
	}
	c.adjust(variables, n, &last)
	c.activate(variables)
}

// adjust makes a list of n expressions fill exactly the registers of its variables.
func (c *compiler) adjust(variables, n int, last *operand) {
	missing := variables - n
	switch {
	case last.isMultiple():
		c.setResults(last, max(missing+1, 0))
	case last.kind != isVoid:
		c.toNextRegister(last)
		fallthrough
	default:
		if missing > 0 {
			c.emit(instr{op: opNils, a: regAt(c.free), b: regAt(c.free + missing - 1)})
		}
	}
	c.reserve(missing)
}

func (c *compiler) assignment(first operand) {
	variables := []operand{first}
	for {
		if kind := variables[len(variables)-1].kind; kind < isLocal || kind > isIndexed {
			c.Fail("syntax error")
		}
		if !c.accept(',') {
			break
		}
		next := c.suffixedExpression()
		if next.kind == isLocal {
			c.preserve(variables, next.at)
		}
		if limit := maxNesting - c.depth; len(variables) > limit {
			c.failLimit(c.function, limit, "variables in assignment")
		}
		variables = append(variables, next)
	}
	c.expect('=')
	last, n := c.expressionList()
	i := len(variables) - 1
	if n == len(variables) {
		c.store(&variables[i], &last)
		i--
	} else {
		c.adjust(len(variables), n, &last)
	}
	for ; i >= 0; i-- {
		c.store(&variables[i], &operand{kind: isRegister, at: c.free - 1})
	}
}

// preserve copies a local that is about to be assigned, if earlier targets of the
// same assignment index with it.
func (c *compiler) preserve(earlier []operand, register int) {
	used := false
	for i := range earlier {
		v := &earlier[i]
		if (v.kind == isField || v.kind == isIndexed) && v.at == register {
			v.at, used = c.free, true
		}
		if v.kind == isIndexed && v.key == register {
			v.key, used = c.free, true
		}
	}
	if used {
		c.toNextRegister(&operand{kind: isLocal, at: register})
	}
}

func (c *compiler) returnStatement() {
	if c.atBlockEnd() || c.Kind == ';' {
		c.emit(instr{op: opReturn})
		return
	}
	last, n := c.expressionList()
	if n == 1 && !last.isMultiple() {
		c.emit(instr{op: opReturn, a: c.toAnyRegister(&last), x: 1})
		return
	}
	if n == 1 && last.kind == isCall {
		c.proto.code[last.at].op = opTailCall
	}
	c.emit(instr{op: opReturn, a: regAt(c.active), x: c.finishList(&last, c.active)})
}
