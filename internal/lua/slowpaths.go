package lua

// These methods finish the instructions that execute does not. Each first saves
// its instruction in the frame, so that errors know their line. One that jumps
// leaves there the instruction to continue with.

func (s *State) register(r reg) *Value { return &s.stack[s.frame.base+r.index()] }

// setResult stores the result of the saved instruction.
func (s *State) setResult(v Value) { *s.register(s.frame.pc.a) = v }

// pollAt polls, after which in runs again.
func (s *State) pollAt(in *instr) {
	s.frame.pc = in
	s.poll()
}

func (s *State) getField(in *instr, object Value) {
	s.frame.pc = in
	s.setResult(s.index(object, in.k, uint32(in.y)))
}

func (s *State) getIndex(in *instr, object, key Value) {
	s.frame.pc = in
	key, hash := s.hash(object.Table(), key)
	s.setResult(s.index(object, key, hash))
}

func (s *State) setField(in *instr, object, v Value) {
	s.frame.pc = in
	hash := uint32(in.y)
	if t := object.Table(); t != nil && t.meta == nil && !t.readOnly && t.findString(in.k, hash) == noNode {
		*s.insert(t, in.k, hash) = v
		return
	}
	s.assign(object, in.k, hash, v)
}

func (s *State) setIndex(in *instr, object, key, v Value) {
	s.frame.pc = in
	key, hash := s.hash(object.Table(), key)
	s.assign(object, key, hash, v)
}

func (s *State) newTable(in *instr) {
	s.frame.pc = in
	s.setResult(s.NewTable(int(in.x), int(in.y)).Value())
}

func (s *State) setList(in *instr) {
	s.frame.pc = in
	first := s.frame.base + in.a.index() + 1
	n := int(in.x)
	if n == all {
		n = s.top - first
	}
	t := s.stack[first-1].table()
	if end := int(in.y) + n; end > len(t.array) {
		s.resize(t, end, len(t.nodes))
	}
	copy(t.array[in.y:], s.stack[first:first+n])
}

func (s *State) length(in *instr, base *Value) {
	s.frame.pc = in
	switch v := *base.at(in.b); {
	case v.bits == tableBits:
		base.at(in.a).setFloat(float64(v.table().Len()))
	case v.IsString():
		base.at(in.a).setFloat(float64(v.length()))
	default:
		s.typeError(v, in.b.index(), "get length of")
	}
}

func (s *State) compare(in *instr, a, b Value) {
	f := s.frame
	f.pc = in
	switch in.op {
	case opEq, opEqStr:
		f.pc = in.branch(s.equal(a, b))
	case opLt, opLtK, opGtK:
		f.pc = in.branch(s.Less(a, b))
	default:
		f.pc = in.branch(s.lessOrEqual(a, b))
	}
}

func (s *State) prepareLoop(in *instr) {
	s.frame.pc = in
	control := s.stack[s.frame.base+in.a.index():][:3]
	for i, what := range [...]string{"initial value", "limit", "step"} {
		if control[i].IsNumber() {
			continue
		}
		f, ok := s.ToNumber(control[i])
		if !ok {
			s.RuntimeErrorf("'for' %s must be a number", what)
		}
		control[i] = Number(f)
	}
	control[0] = Number(control[0].Float() - control[2].Float())
	s.frame.pc = in.target()
}

// Iterators returns the functions that pairs and ipairs return.
func (s *State) Iterators() (next, ipairs Value) { return s.nextHost.value(), s.ipairsHost.value() }

func nextField(s *State, args Args) Value {
	key, value := s.Next(s.CheckTable(args, 1), args.At(2))
	if key.IsNil() {
		return key
	}
	return s.Return(key, value)
}

func nextItem(s *State, args Args) Value {
	i := s.CheckInt32(args, 2) + 1
	if v := s.CheckTable(args, 1).At(i); !v.IsNil() {
		return s.Return(Int(i), v)
	}
	return None()
}

// iterate takes a step of a generic for loop. The iterators behind pairs and
// ipairs are stepped without a call.
func (s *State) iterate(in *instr, base *Value) {
	f := s.frame
	f.pc = in
	s.Work(2)
	fn := base.at(in.a)
	object, control := fn.at(regStep), fn.at(2*regStep)
	key, value := fn.at(3*regStep), fn.at(4*regStep)
	builtin := fn.bits == hostBits && object.bits == tableBits && in.y <= 2
	switch {
	case builtin && fn.host() == s.nextHost:
		*key, *value = s.Next(object.table(), *control)
	case builtin && fn.host() == s.ipairsHost && control.Float() >= 0 && control.Float() < 1<<30:
		i := int(control.Float()) + 1
		key.setFloat(float64(i))
		*value = object.table().At(i)
		if value.IsNil() {
			key.bits = nilBits
		}
	default:
		slot := f.base + in.a.index() + 3
		copy(s.stack[slot:slot+3], s.stack[slot-3:])
		s.top = slot + 3
		s.call(slot, int(in.y))
		control, key = &s.stack[slot-1], &s.stack[slot]
	}
	if key.IsNil() {
		f.pc = in.next()
		return
	}
	*control = *key
	f.pc = in.target()
}

// leaveFunction returns from the running function, and reports whether to Go.
func (s *State) leaveFunction(in *instr) bool {
	f := s.frame
	first, n := f.base+in.a.index(), int(in.x)
	if n == all {
		n = s.top - first
	}
	s.closeUpvalues(f.base)
	s.finishCall(first, n)
	return f.entry
}

func (s *State) vararg(in *instr) {
	f := s.frame
	f.pc = in
	first, to, n := f.slot+1+f.fn.proto.params, f.base+in.a.index(), int(in.y)
	if n == all {
		n = f.base - first
		s.Work(n >> 2)
		s.ensureStack(to + n)
		s.top = to + n
	}
	copied := copy(s.stack[to:to+n], s.stack[first:f.base])
	fillNil(s.stack[to+copied : to+n])
}
