package lua

import "math"

// operand is an expression whose code is emitted as late as possible, so that
// its value can go straight to its destination register.
type operand struct {
	kind operandKind
	at   int   // a register, an upvalue or an instruction, by kind
	key  int   // the register of an isIndexed key
	k    Value // a constant, a constant key or the name of a global
	// The jumps that leave the expression when it is true, and when it is false.
	onTrue, onFalse jumps
}

type operandKind uint8

const (
	isVoid     operandKind = iota // an empty list
	isConstant                    // k
	isLocal                       // the variable in register at
	isUpvalue                     // upvalue at
	isGlobal                      // the global named k
	isField                       // register at, indexed by k
	isIndexed                     // register at, indexed by register key
	isRegister                    // a value in register at
	isPending                     // the result of instruction at, which lacks a destination
	isTest                        // true if instruction at jumps
	isCall                        // the results of instruction at
	isVararg                      // the results of instruction at
)

// jumps is a list of instructions that await their target. It is the index of
// the first plus one, or zero if empty; each links to the next through its x.
type jumps int32

func regAt(register int) reg { return reg(register) * regStep }

func constant(v Value) operand { return operand{kind: isConstant, k: v} }

func (e *operand) hasJumps() bool   { return e.onTrue != 0 || e.onFalse != 0 }
func (e *operand) isConstant() bool { return e.kind == isConstant && !e.hasJumps() }
func (e *operand) isNumeral() bool  { return e.isConstant() && e.k.IsNumber() }
func (e *operand) isMultiple() bool { return e.kind == isCall || e.kind == isVararg }

func (c *compiler) here() int { return len(c.proto.code) }

func (c *compiler) emit(in instr) int {
	if c.here() >= maxCode {
		c.Fail("control structure too long")
	}
	c.chargeChunk(instrSize + 4)
	if in.k.IsString() {
		in.y = int32(hashString(in.k.str()))
	}
	c.proto.code = append(c.proto.code, in)
	c.proto.lines = append(c.proto.lines, int32(c.LastLine))
	return c.here() - 1
}

// setLine moves the latest instruction to another line.
func (c *compiler) setLine(line int) { c.proto.lines[c.here()-1] = int32(line) }

func (c *compiler) pending(in instr) operand { return operand{kind: isPending, at: c.emit(in)} }

// literal returns a constant as it is to be used. Lua 5.1 keeps one zero for each
// function, so the first one that is used decides the sign of them all.
func (c *compiler) literal(v Value) Value {
	if v.Float() != 0 {
		return v
	}
	if !c.hasZero {
		c.zero, c.hasZero = v, true
	}
	return c.zero
}

func (c *compiler) jump(in instr) jumps { return jumps(c.emit(in) + 1) }

func (c *compiler) first(list jumps) *instr { return &c.proto.code[list-1] }

// merge returns two lists as one. Its cost is the length of the second.
func (c *compiler) merge(list, more jumps) jumps {
	if more == 0 {
		return list
	}
	last := c.first(more)
	for last.x != 0 {
		last = c.first(jumps(last.x))
	}
	last.x = int32(list)
	return more
}

// patchJumps points jumps at their targets. One that carries a value delivers it to
// register, if there is one, and goes to withValue; the rest go to without.
func (c *compiler) patchJumps(list jumps, withValue, register, without int) {
	for list != 0 {
		in := c.first(list)
		list, in.x = jumps(in.x), int32(without)
		if in.op != opTestSet {
			continue
		}
		in.x = int32(withValue)
		if register == noRegister || regAt(register) == in.b {
			in.op = opTest
		} else {
			in.a = regAt(register)
		}
	}
}

func (c *compiler) patchToHere(list jumps) { c.patchJumps(list, c.here(), noRegister, c.here()) }

// hasJumpWithoutValue reports whether some jump of a list carries no value.
func (c *compiler) hasJumpWithoutValue(list jumps) bool {
	for ; list != 0; list = jumps(c.first(list).x) {
		if c.first(list).op != opTestSet {
			return true
		}
	}
	return false
}

func (c *compiler) dropValues(list jumps) {
	for ; list != 0; list = jumps(c.first(list).x) {
		if in := c.first(list); in.op == opTestSet {
			in.op = opTest
		}
	}
}

// needRegisters makes the frame hold n registers above those in use.
func (c *compiler) needRegisters(n int) {
	if c.free+n >= maxRegisters {
		c.Fail("function or expression too complex")
	}
	c.proto.frameSize = max(c.proto.frameSize, c.free+n)
}

func (c *compiler) reserve(n int) {
	c.needRegisters(n)
	c.free += n
}

// releaseRegister frees a temporary. Temporaries are freed from the top, so only
// their number matters.
func (c *compiler) releaseRegister(register int) {
	if register >= c.active {
		c.free--
	}
}

func (c *compiler) release(e *operand) {
	if e.kind == isRegister {
		c.releaseRegister(e.at)
	}
}

// setResults says how many values a call or '...' is to give.
func (c *compiler) setResults(e *operand, n int) {
	in := &c.proto.code[e.at]
	in.y = int32(n)
	if e.kind == isVararg {
		in.a = regAt(c.free)
		c.reserve(1)
	}
}

// evaluate reads a variable, and cuts a call or '...' to one value.
func (c *compiler) evaluate(e *operand) {
	var in instr
	switch e.kind {
	case isLocal:
		e.kind = isRegister
		return
	case isCall:
		e.kind, e.at = isRegister, c.proto.code[e.at].a.index()
		return
	case isVararg:
		e.kind = isPending
		return
	case isUpvalue:
		in = instr{op: opGetUpvalue, x: int32(e.at)}
	case isGlobal:
		in = instr{op: opGetGlobal, k: e.k}
	case isField:
		c.releaseRegister(e.at)
		in = instr{op: opGetField, b: regAt(e.at), k: e.k}
		if e.k.IsNumber() {
			in.op, in.x = opGetItem, int32(e.k.Float())
		}
	case isIndexed:
		c.releaseRegister(e.key)
		c.releaseRegister(e.at)
		in = instr{op: opGetIndex, b: regAt(e.at), c: regAt(e.key)}
	default:
		return
	}
	e.kind, e.at = isPending, c.emit(in)
}

// load puts the value that e has when it takes none of its jumps in a register.
func (c *compiler) load(e *operand, register int) {
	c.evaluate(e)
	switch e.kind {
	case isConstant:
		c.emit(instr{op: opConst, a: regAt(register), k: c.literal(e.k)})
	case isPending:
		c.proto.code[e.at].a = regAt(register)
	case isRegister:
		if e.at != register {
			c.emit(instr{op: opMove, a: regAt(register), b: regAt(e.at)})
		}
	default:
		return
	}
	e.kind, e.at = isRegister, register
}

func (c *compiler) loadIntoAnyRegister(e *operand) {
	if e.kind != isRegister {
		c.reserve(1)
		c.load(e, c.free-1)
	}
}

// toRegister puts the value of e in a register, whichever way e ends.
func (c *compiler) toRegister(e *operand, register int) {
	c.load(e, register)
	if e.kind == isTest {
		e.onTrue = c.merge(e.onTrue, jumps(e.at+1))
	}
	loadFalse, loadTrue := 0, 0
	if c.hasJumpWithoutValue(e.onTrue) || c.hasJumpWithoutValue(e.onFalse) {
		if e.kind != isTest {
			c.emit(instr{op: opJump, x: int32(c.here() + 3)})
		}
		loadFalse = c.emit(instr{op: opConstJump, a: regAt(register), k: Bool(false), x: int32(c.here() + 2)})
		loadTrue = c.emit(instr{op: opConst, a: regAt(register), k: Bool(true)})
	}
	c.patchJumps(e.onFalse, c.here(), register, loadFalse)
	c.patchJumps(e.onTrue, c.here(), register, loadTrue)
	*e = operand{kind: isRegister, at: register}
}

func (c *compiler) toNextRegister(e *operand) {
	c.evaluate(e)
	c.release(e)
	c.reserve(1)
	c.toRegister(e, c.free-1)
}

func (c *compiler) toAnyRegister(e *operand) reg {
	c.evaluate(e)
	switch {
	case e.kind == isRegister && !e.hasJumps():
	case e.kind == isRegister && e.at >= c.active:
		c.toRegister(e, e.at)
	default:
		c.toNextRegister(e)
	}
	return regAt(e.at)
}

// toValue leaves a constant as it is, and puts anything else in a register.
func (c *compiler) toValue(e *operand) {
	if e.isConstant() {
		e.k = c.literal(e.k)
	} else {
		c.toAnyRegister(e)
	}
}

// indexBy turns e, which is in a register, into e[key].
func (c *compiler) indexBy(e, key *operand) {
	f := key.k.Float()
	if key.isConstant() && (key.k.IsString() || f >= 1 && f < math.MaxInt32 && f == math.Trunc(f)) {
		e.kind, e.k = isField, key.k
		return
	}
	e.kind, e.key = isIndexed, c.toAnyRegister(key).index()
}

// store assigns e to a variable.
func (c *compiler) store(variable, e *operand) {
	if variable.kind == isLocal {
		c.evaluate(e)
		c.release(e)
		c.toRegister(e, variable.at)
		return
	}
	value := c.toAnyRegister(e)
	switch {
	case variable.kind == isUpvalue:
		c.markAssigned(variable.at)
		c.emit(instr{op: opSetUpvalue, b: value, x: int32(variable.at)})
	case variable.kind == isGlobal:
		c.emit(instr{op: opSetGlobal, c: value, k: variable.k})
	case variable.kind == isIndexed:
		c.emit(instr{op: opSetIndex, b: regAt(variable.at), a: regAt(variable.key), c: value})
	case variable.k.IsString():
		c.emit(instr{op: opSetField, b: regAt(variable.at), c: value, k: variable.k})
	default:
		key := constant(variable.k)
		c.emit(instr{op: opSetIndex, b: regAt(variable.at), a: c.toAnyRegister(&key), c: value})
		c.release(&key)
	}
	c.release(e)
}

// fallThroughIf goes on to the next instruction if the truth of e is as given, and
// otherwise leaves by a jump that is added to e.
func (c *compiler) fallThroughIf(e *operand, truth bool) {
	c.evaluate(e)
	var exit jumps
	switch {
	case e.kind == isConstant && e.k.Truthy() == truth:
	case e.kind == isTest:
		exit = jumps(e.at + 1)
		if truth {
			c.first(exit).flag = !c.first(exit).flag
		}
	case e.kind == isPending && c.proto.code[e.at].op == opNot:
		c.proto.code[e.at] = instr{op: opTest, b: c.proto.code[e.at].b, flag: truth}
		exit = jumps(e.at + 1)
	default:
		c.loadIntoAnyRegister(e)
		c.release(e)
		exit = c.jump(instr{op: opTestSet, b: regAt(e.at), flag: !truth})
	}
	exits, fallThroughs := &e.onTrue, &e.onFalse
	if truth {
		exits, fallThroughs = fallThroughs, exits
	}
	*exits = c.merge(*exits, exit)
	c.patchToHere(*fallThroughs)
	*fallThroughs = 0
}
