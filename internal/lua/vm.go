package lua

import "math"

// execute runs the current frame from the instruction in, until a frame that Go
// entered returns or the coroutine yields.
//
// It is one function so that in and base stay in machine registers. A case that
// finishes by itself calls nothing and continues the loop. Any other hands the
// instruction to a method, which first saves it in the frame, and leaves the
// switch; in and base are then read back, since the stack may have moved.
func (s *State) execute(in *instr) {
	base := &s.stack[s.frame.base]
	for {
		switch in.op {
		case opMove:
			*base.at(in.a) = *base.at(in.b)
			in = in.next()
			continue
		case opConst:
			*base.at(in.a) = in.k
			in = in.next()
			continue
		case opConstJump:
			base.at(in.a).bits = in.k.bits
			in = in.target()
			continue
		case opNils:
			for r := in.a; r <= in.b; r += regStep {
				base.at(r).bits = nilBits
			}
			in = in.next()
			continue
		case opGetUpvalue:
			*base.at(in.a) = *s.frame.fn.upvalues[in.x].ref
			in = in.next()
			continue
		case opSetUpvalue:
			*s.frame.fn.upvalues[in.x].ref = *base.at(in.b)
			in = in.next()
			continue

		case opGetGlobal:
			if v := s.Globals.constantField(in); v != nil {
				*base.at(in.a) = *v
				in = in.next()
				continue
			}
			s.getField(in, s.Globals.Value())
		case opSetGlobal:
			s.setField(in, s.Globals.Value(), *base.at(in.c))
		case opGetField:
			if t := base.at(in.b); t.bits == tableBits {
				if v := t.table().constantField(in); v != nil {
					*base.at(in.a) = *v
					in = in.next()
					continue
				}
			}
			s.getField(in, *base.at(in.b))
		case opSetField:
			if t := base.at(in.b); t.bits == tableBits && !t.table().readOnly {
				if v := t.table().constantField(in); v != nil {
					*v = *base.at(in.c)
					in = in.next()
					continue
				}
			}
			s.setField(in, *base.at(in.b), *base.at(in.c))
		case opSelf:
			object := *base.at(in.b)
			*base.at(in.a + regStep) = object
			s.getField(in, object)
		case opGetItem:
			if t := base.at(in.b); t.bits == tableBits {
				if items, i := t.table().array, uint(in.x-1); i < uint(len(items)) && !items[i].IsNil() {
					*base.at(in.a) = items[i]
					in = in.next()
					continue
				}
			}
			s.getIndex(in, *base.at(in.b), in.k)
		case opGetIndex:
			if t := base.at(in.b); t.bits == tableBits {
				if v := t.table().item(*base.at(in.c)); v != nil && !v.IsNil() {
					*base.at(in.a) = *v
					in = in.next()
					continue
				}
			}
			s.getIndex(in, *base.at(in.b), *base.at(in.c))
		case opSetIndex:
			if t := base.at(in.b); t.bits == tableBits && !t.table().readOnly {
				if v := t.table().item(*base.at(in.a)); v != nil && (t.table().meta == nil || !v.IsNil()) {
					*v = *base.at(in.c)
					in = in.next()
					continue
				}
			}
			s.setIndex(in, *base.at(in.b), *base.at(in.a), *base.at(in.c))
		case opNewTable:
			s.newTable(in)
		case opSetList:
			s.setList(in)

		case opAdd:
			if f := base.at(in.b).Float() + base.at(in.c).Float(); !math.IsNaN(f) {
				base.at(in.a).setFloat(f)
				in = in.next()
				continue
			}
			s.arithmetic(in)
		case opSub:
			if f := base.at(in.b).Float() - base.at(in.c).Float(); !math.IsNaN(f) {
				base.at(in.a).setFloat(f)
				in = in.next()
				continue
			}
			s.arithmetic(in)
		case opMul:
			if f := base.at(in.b).Float() * base.at(in.c).Float(); !math.IsNaN(f) {
				base.at(in.a).setFloat(f)
				in = in.next()
				continue
			}
			s.arithmetic(in)
		case opDiv:
			if f := base.at(in.b).Float() / base.at(in.c).Float(); !math.IsNaN(f) {
				base.at(in.a).setFloat(f)
				in = in.next()
				continue
			}
			s.arithmetic(in)
		case opMod:
			if f, ok := quickMod(base.at(in.b).Float(), base.at(in.c).Float()); ok {
				base.at(in.a).setFloat(f)
				in = in.next()
				continue
			}
			s.arithmetic(in)
		case opAddK:
			if f := base.at(in.b).Float() + in.k.Float(); !math.IsNaN(f) {
				base.at(in.a).setFloat(f)
				in = in.next()
				continue
			}
			s.arithmetic(in)
		case opSubK:
			if f := base.at(in.b).Float() - in.k.Float(); !math.IsNaN(f) {
				base.at(in.a).setFloat(f)
				in = in.next()
				continue
			}
			s.arithmetic(in)
		case opMulK:
			if f := base.at(in.b).Float() * in.k.Float(); !math.IsNaN(f) {
				base.at(in.a).setFloat(f)
				in = in.next()
				continue
			}
			s.arithmetic(in)
		case opDivK:
			if f := base.at(in.b).Float() / in.k.Float(); !math.IsNaN(f) {
				base.at(in.a).setFloat(f)
				in = in.next()
				continue
			}
			s.arithmetic(in)
		case opModK:
			if f, ok := quickMod(base.at(in.b).Float(), in.k.Float()); ok {
				base.at(in.a).setFloat(f)
				in = in.next()
				continue
			}
			s.arithmetic(in)
		case opPow, opNegate:
			s.arithmetic(in)
		case opNot:
			base.at(in.a).bits = Bool(!base.at(in.b).Truthy()).bits
			in = in.next()
			continue
		case opLen:
			s.length(in, base)
		case opConcat:
			s.concat(in)

		case opJump:
			in = in.target()
			continue
		case opLoop:
			s.fuel--
			if s.fuel >= 0 {
				in = in.target()
				continue
			}
			s.pollAt(in)
			goto again
		case opEq:
			b, c := base.at(in.b), base.at(in.c)
			if b.IsNumber() {
				in = in.branch(b.Float() == c.Float())
				continue
			}
			if b.bits != c.bits || b.ptr == c.ptr {
				in = in.branch(b.bits == c.bits)
				continue
			}
			s.compare(in, *b, *c)
			goto again
		case opEqBits:
			in = in.branch(base.at(in.b).bits == in.k.bits)
			continue
		case opEqNum:
			in = in.branch(base.at(in.b).Float() == in.k.Float())
			continue
		case opEqStr:
			b := base.at(in.b)
			if b.bits != in.k.bits || b.ptr == in.k.ptr {
				in = in.branch(b.bits == in.k.bits)
				continue
			}
			s.compare(in, *b, in.k)
			goto again
		case opLt:
			if b, c := base.at(in.b).Float(), base.at(in.c).Float(); b < c || b >= c {
				in = in.branch(b < c)
				continue
			}
			s.compare(in, *base.at(in.b), *base.at(in.c))
			goto again
		case opLe:
			if b, c := base.at(in.b).Float(), base.at(in.c).Float(); b <= c || b > c {
				in = in.branch(b <= c)
				continue
			}
			s.compare(in, *base.at(in.b), *base.at(in.c))
			goto again
		case opLtK:
			if b := base.at(in.b).Float(); !math.IsNaN(b) {
				in = in.branch(b < in.k.Float())
				continue
			}
			s.compare(in, *base.at(in.b), in.k)
			goto again
		case opLeK:
			if b := base.at(in.b).Float(); !math.IsNaN(b) {
				in = in.branch(b <= in.k.Float())
				continue
			}
			s.compare(in, *base.at(in.b), in.k)
			goto again
		case opGtK:
			if b := base.at(in.b).Float(); !math.IsNaN(b) {
				in = in.branch(b > in.k.Float())
				continue
			}
			s.compare(in, in.k, *base.at(in.b))
			goto again
		case opGeK:
			if b := base.at(in.b).Float(); !math.IsNaN(b) {
				in = in.branch(b >= in.k.Float())
				continue
			}
			s.compare(in, in.k, *base.at(in.b))
			goto again
		case opTest:
			in = in.branch(base.at(in.b).Truthy())
			continue
		case opTestSet:
			if b := base.at(in.b); b.Truthy() == in.flag {
				*base.at(in.a) = *b
				in = in.target()
			} else {
				in = in.next()
			}
			continue

		case opForPrep:
			s.prepareLoop(in)
			goto again
		case opForLoop:
			s.fuel--
			if s.fuel < 0 {
				s.pollAt(in)
				goto again
			}
			counter := base.at(in.a)
			step, limit := counter.at(2*regStep).Float(), counter.at(regStep).Float()
			if i := counter.Float() + step; step > 0 && i <= limit || !(step > 0) && limit <= i {
				counter.setFloat(i)
				counter.at(3 * regStep).setFloat(i)
				in = in.target()
			} else {
				in = in.next()
			}
			continue
		case opForCall:
			s.iterate(in, base)
			goto again

		case opCall:
			fn, caller := base.at(in.a), s.frame
			caller.pc = in
			slot := caller.base + in.a.index()
			if in.x != all {
				s.top = slot + 1 + int(in.x)
			}
			s.fuel--
			if s.fuel < 0 {
				s.poll()
				goto again
			}
			if fn.bits == hostBits {
				if !s.callHost(fn.host(), slot, int(in.y)) {
					return
				}
				break
			}
			if f := caller.callee; fn.bits == closureBits && f != nil {
				p := fn.closure().proto
				if int(in.x) >= p.params && !p.vararg && slot+1+p.frameSize+stackMargin <= len(s.stack) {
					f.fn, f.slot, f.base, f.resultCount = fn.closure(), slot, slot+1, int(in.y)
					f.tailCalls, f.entry = 0, false
					s.frame, base, in = f, fn.at(regStep), &p.code[0]
					continue
				}
			}
			if s.startCall(slot, int(in.y)) {
				goto entered
			}
		case opTailCall:
			s.frame.pc = in
			slot := s.frame.base + in.a.index()
			if in.x != all {
				s.top = slot + 1 + int(in.x)
			}
			if s.tailCall(slot) {
				goto entered
			}
		case opReturn1:
			if f := s.frame; f.resultCount == 1 {
				s.stack[f.slot] = *base.at(in.a)
				s.frame, s.top = f.caller, f.slot+1
				if f.entry {
					return
				}
				break
			}
			fallthrough
		case opReturn:
			if s.leaveFunction(in) {
				return
			}
		case opClose:
			s.frame.pc = in
			s.closeUpvalues(s.frame.base + in.a.index())
		case opClosure:
			s.frame.pc = in
			s.setResult(s.newClosure(s.frame.fn.proto.nested[in.x]))
		case opVararg:
			s.vararg(in)
		}
		in, base = s.frame.pc.next(), &s.stack[s.frame.base]
		continue
	entered:
		if s.frame.fn == nil {
			return // a yield
		}
	again:
		in, base = s.frame.pc, &s.stack[s.frame.base]
	}
}

// branch returns the instruction that follows a conditional jump.
func (in *instr) branch(condition bool) *instr {
	if condition == in.flag {
		return in.target()
	}
	return in.next()
}

// constantField returns the address of the field that an instruction names, if it
// has a value and can be found without comparing bytes.
func (t *Table) constantField(in *instr) *Value {
	nodes := t.nodes
	for i := uint(uint32(in.y)) & uint(len(nodes)-1); i < uint(len(nodes)); i = uint(nodes[i].next) {
		if n := &nodes[i]; n.key.ptr == in.k.ptr && n.key.bits == in.k.bits && n.value.bits != nilBits {
			return &n.value
		}
	}
	return nil
}

// quickMod is the modulo operation where truncating the quotient floors it.
// math.Floor may be a call, which would cost execute its registers.
func quickMod(a, b float64) (float64, bool) {
	q := a / b
	return a - float64(float64(int64(q))*b), q > 0 && q < 1<<62
}
