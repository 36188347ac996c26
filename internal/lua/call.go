package lua

// pushFrame begins a call of the function in slot.
func (s *State) pushFrame(slot, base, resultCount int) *frame {
	f := s.frame.callee
	if f == nil {
		f = s.newFrame()
	}
	f.slot, f.base, f.resultCount = slot, base, resultCount
	s.frame = f
	return f
}

func (s *State) newFrame() *frame {
	if s.frames >= maxFrames {
		s.RuntimeErrorf("stack overflow")
	}
	s.charge(frameSize)
	s.frames++
	s.frame.callee = &frame{caller: s.frame}
	return s.frame.callee
}

// startCall calls the function in slot, whose arguments reach up to the top. A host
// function has finished when startCall returns false; true means that the running
// frame has changed, to a Lua function's or by a yield.
func (s *State) startCall(slot, resultCount int) bool {
	fn := s.stack[slot]
	if fn.bits != closureBits && fn.bits != hostBits {
		fn = s.insertCallMetamethod(slot)
	}
	if fn.bits == hostBits {
		return !s.callHost(fn.host(), slot, resultCount)
	}
	base := s.adjustArgs(fn.closure().proto, slot)
	f := s.pushFrame(slot, base, resultCount)
	f.fn, f.pc, f.tailCalls, f.entry = fn.closure(), &fn.closure().proto.code[0], 0, false
	return true
}

// insertCallMetamethod puts the __call metamethod of the value in slot in front of it.
func (s *State) insertCallMetamethod(slot int) Value {
	handler := s.metamethod(s.stack[slot], metaCall)
	if handler.Type() != TypeFunction {
		s.typeError(s.stack[slot], slot-s.frame.base, "call")
	}
	s.Push(handler)
	copy(s.stack[slot+1:s.top], s.stack[slot:])
	s.stack[slot] = handler
	return handler
}

// adjustArgs lays out the arguments of a Lua function and returns its base. Extra
// arguments stay where they are, below the base.
func (s *State) adjustArgs(p *proto, slot int) (base int) {
	s.ensureStack(s.top + p.params + p.frameSize)
	base = slot + 1
	for ; s.top < base+p.params; s.top++ {
		s.stack[s.top].bits = nilBits
	}
	if !p.vararg {
		return base
	}
	arg := Nil()
	if p.needsArgTable {
		extra := s.stack[base+p.params : s.top]
		t := s.NewTable(len(extra), 1)
		copy(t.array, extra)
		s.SetField(t, nameN, Int(len(extra)))
		arg = t.Value()
	}
	copy(s.stack[s.top:], s.stack[base:base+p.params])
	s.stack[s.top+p.params] = arg
	return s.top
}

var nameN = NewName("n")

// callHost runs a host function, and reports false if it yielded.
func (s *State) callHost(h *host, slot, resultCount int) bool {
	f := s.pushFrame(slot, slot+1, resultCount)
	f.fn = nil
	s.fuel -= 4
	result := h.fn(s, s.stack[slot+1:s.top:s.top])
	switch {
	case result.bits>>48 == resultsBits>>48:
		s.finishCall(s.top-result.length(), result.length())
	case result.bits == yieldBits:
		return false
	default:
		s.frame = f.caller
		s.stack[slot] = result
		s.top = slot + 1
		for ; s.top < slot+resultCount; s.top++ {
			s.stack[s.top].bits = nilBits
		}
	}
	return true
}

// finishCall ends the running call with the n results from slot first.
func (s *State) finishCall(first, n int) {
	f := s.frame
	s.frame = f.caller
	resultCount := f.resultCount
	if resultCount == all {
		resultCount = n
		s.fuel -= n >> 2
	}
	results := s.stack[f.slot : f.slot+resultCount]
	for i := range results {
		if i < n {
			results[i] = s.stack[first+i]
		} else {
			results[i].bits = nilBits
		}
	}
	s.top = f.slot + resultCount
}

// tailCall is startCall for a call whose results are the running function's own.
func (s *State) tailCall(slot int) bool {
	fn := s.stack[slot]
	if fn.bits != closureBits && fn.bits != hostBits {
		fn = s.insertCallMetamethod(slot)
	}
	if fn.bits == hostBits {
		return !s.callHost(fn.host(), slot, all)
	}
	f := s.frame
	s.closeUpvalues(f.base)
	for i, v := range s.stack[slot:s.top] {
		s.stack[f.slot+i] = v
	}
	s.top += f.slot - slot
	f.base = s.adjustArgs(fn.closure().proto, f.slot)
	f.fn, f.pc = fn.closure(), &fn.closure().proto.code[0]
	f.tailCalls++
	s.Work(1)
	return true
}

// call runs the function in slot to its end.
func (s *State) call(slot, resultCount int) {
	s.nesting++
	if s.nesting >= maxNesting {
		s.RuntimeErrorf("C stack overflow")
	}
	s.Work(4)
	if s.startCall(slot, resultCount) {
		s.frame.entry = true
		s.execute(s.frame.pc)
	}
	s.nesting--
}

// pushCall puts a function and its arguments on the stack and returns its slot.
func (s *State) pushCall(fn Value, args []Value) int {
	slot := s.top
	s.ensureStack(slot + 1 + len(args))
	s.stack[slot] = fn
	for i, v := range args {
		s.stack[slot+1+i] = v
	}
	s.top = slot + 1 + len(args)
	return slot
}

// Call calls fn from a host function and returns its first result.
func (s *State) Call(fn Value, args ...Value) Value {
	s.call(s.pushCall(fn, args), 1)
	return s.Pop()
}

// CallPushed is Call for a function that has been pushed, and then n arguments.
func (s *State) CallPushed(n int) Value {
	s.call(s.top-n-1, 1)
	return s.Pop()
}

// PCall calls fn and catches its error. The results are left on the stack.
func (s *State) PCall(fn Value, args ...Value) (results []Value, err *Error) {
	slot, f, nesting := s.top, s.frame, s.nesting
	if err = s.Protect(func() { s.call(s.pushCall(fn, args), all) }); err == nil {
		return s.stack[slot:s.top], nil
	}
	s.closeUpvalues(slot)
	for ; s.frame != f; s.frame = s.frame.caller {
		s.frame.buffered = 0
	}
	s.top, s.nesting = slot, nesting
	return nil, err
}

// Protect runs Go code that calls no Lua function, but that may raise an
// error, as by running out of memory.
func (s *State) Protect(body func()) (err *Error) {
	finished := false
	defer func() {
		if finished {
			return
		}
		caught := recover()
		var ok bool
		if err, ok = caught.(*Error); !ok {
			panic(caught)
		}
		if err.Source == "" {
			err.Source, err.Line = s.errorPosition()
		}
	}()
	body()
	finished = true
	return nil
}

// findUpvalue returns the open upvalue for a slot of the stack.
func (s *State) findUpvalue(slot int) *upvalue {
	if slot < len(s.openAt) && s.openAt[slot] != nil {
		return s.openAt[slot]
	}
	link := &s.open
	for ; *link != nil && int((*link).slot) >= slot; link = &(*link).next {
		if int((*link).slot) == slot {
			return *link
		}
	}
	u := &allocate(s, &s.region.upvalues, 1, upvalueSize)[0]
	*u = upvalue{ref: &s.stack[slot], next: *link, slot: int32(slot)}
	if s.running != nil {
		u.closed = s.running.Value()
	}
	*link = u
	if slot < len(s.openAt) {
		s.openAt[slot] = u
	}
	return u
}

// closeUpvalues moves the captured variables from slot up out of the stack.
func (t *thread) closeUpvalues(slot int) {
	for u := t.open; u != nil && int(u.slot) >= slot; u = t.open {
		if int(u.slot) < len(t.openAt) {
			t.openAt[u.slot] = nil
		}
		u.closed = *u.ref
		u.ref, t.open, u.next = &u.closed, u.next, nil
	}
}

func (s *State) newClosure(p *proto) Value {
	const inlineUpvalues = 3
	var c *closure
	var upvalues []*upvalue
	n, f := len(p.captures), s.frame
	if n <= inlineUpvalues && s.region.closures.exhausted() {
		var storage *[inlineUpvalues]*upvalue
		c, storage = allocatePair[closure, [inlineUpvalues]*upvalue](s, closureSize+inlineUpvalues*pointerSize)
		upvalues = storage[:n]
	} else {
		upvalues = allocate(s, &s.region.captures, n, pointerSize)
	}
	for i := range p.captures {
		if from := &p.captures[i]; from.inStack {
			upvalues[i] = s.findUpvalue(f.base + from.index)
		} else {
			upvalues[i] = f.fn.upvalues[from.index]
		}
	}
	if c == nil {
		// Not sooner: a heap walk, which capturing may start, reads every closure of the region.
		c = &allocate(s, &s.region.closures, 1, closureSize)[0]
	}
	*c = closure{proto: p, upvalues: upvalues}
	return c.value()
}
