package lua

// heapWalk traverses the objects that a program can reach. It keeps its own stack, since a
// program can nest tables without limit.
type heapWalk struct {
	mark     uint16
	pending  []Value
	strings  map[*byte]struct{}
	bytes    int
	stateful bool // something was found that a call could store into
}

func (s *State) newHeapWalk() *heapWalk {
	s.mark = max(s.mark+1, 1)
	return &heapWalk{mark: s.mark, strings: make(map[*byte]struct{})}
}

// LiveBytes returns the size of all that the running program can reach.
func (s *State) LiveBytes() int {
	c := s.newHeapWalk()
	c.thread(&s.thread)
	for co := s.running; co != nil; co = co.resumer {
		c.add(co.Value())
	}
	c.add(s.Globals.Value())
	c.region(&s.region)
	c.finish()
	s.fuel -= c.bytes >> 5
	s.usage = usage{valid: true, liveBytes: c.bytes, totalAllocatedBytes: s.totalAllocatedBytes()}
	s.longKeys = longKeyCache{} // which may hold garbage
	return c.bytes
}

// usage is the result of the latest call of LiveBytes.
type usage struct {
	valid               bool
	liveBytes           int
	totalAllocatedBytes int // State.totalAllocatedBytes at that time
}

func (s *State) totalAllocatedBytes() int { return s.allocated + s.region.usedBytes() }

// UsedBytes returns the bytes in use as a collector would count them: garbage is
// included until the total has doubled. So it takes amortized constant time.
func (s *State) UsedBytes() int {
	if added := s.totalAllocatedBytes() - s.usage.totalAllocatedBytes; s.usage.valid && added <= s.usage.liveBytes {
		return s.usage.liveBytes + added
	}
	return s.LiveBytes()
}

// DiscountGarbage makes the next UsedBytes count only what is reachable.
func (s *State) DiscountGarbage() { s.usage.valid = false }

// AnalyzeReachable returns the bytes that some functions reach, and whether they are
// stateless: they reach no writable table, no coroutine and no variable that they
// assign, so calling them changes nothing that they hold.
func (s *State) AnalyzeReachable(functions ...Value) (size int, stateless bool) {
	c := s.newHeapWalk()
	for _, fn := range functions {
		c.add(fn)
	}
	c.finish()
	return c.bytes, !c.stateful
}

// markOnce reports whether an object is visited for the first time, and marks it.
func (c *heapWalk) markOnce(mark *uint16) bool {
	if *mark == c.mark {
		return false
	}
	*mark = c.mark
	return true
}

func (c *heapWalk) add(v Value) {
	var mark *uint16
	switch v.bits {
	case tableBits:
		mark = &v.table().mark
	case closureBits:
		mark = &v.closure().mark
	case hostBits:
		mark = &v.host().mark
	case coroutineBits:
		mark = &v.Coroutine().mark
	default:
		c.text(v.Bytes())
		return
	}
	if c.markOnce(mark) {
		c.pending = append(c.pending, v)
	}
}

func (c *heapWalk) text(b []byte) {
	if len(b) >= sharedStringLength {
		if _, seen := c.strings[&b[0]]; seen {
			return
		}
		c.strings[&b[0]] = struct{}{}
	}
	c.bytes += len(b)
}

// slot counts the value at v, and clears a stale pointer.
func (c *heapWalk) slot(v *Value) {
	if v.IsString() || v.isObject() {
		c.add(*v)
	} else {
		v.ptr = nil
	}
}

func (c *heapWalk) values(values []Value) {
	c.bytes += len(values) * valueSize
	for i := range values {
		c.slot(&values[i])
	}
}

func (c *heapWalk) nodes(nodes []node) {
	c.bytes += len(nodes) * nodeSize
	for i := range nodes {
		c.slot(&nodes[i].key)
		c.slot(&nodes[i].value)
	}
}

func (c *heapWalk) finish() {
	for len(c.pending) > 0 {
		v := c.pending[len(c.pending)-1]
		c.pending = c.pending[:len(c.pending)-1]
		switch v.bits {
		case tableBits:
			c.table(v.table())
		case closureBits:
			c.closure(v.closure())
		case hostBits:
			c.bytes += hostSize
			c.stateful = c.stateful || !v.host().captured.IsNil()
			c.add(v.host().captured)
		default:
			c.bytes += coroutineSize
			c.stateful = true
			c.thread(&v.Coroutine().thread)
		}
	}
}

func (c *heapWalk) table(t *Table) {
	c.stateful = c.stateful || !t.readOnly
	c.bytes += tableSize
	c.values(t.array)
	c.nodes(t.nodes)
	if t.meta != nil {
		c.add(t.meta.Value())
	}
}

func (c *heapWalk) closure(f *closure) {
	c.stateful = c.stateful || f.proto.assignsUpvalue
	c.bytes += closureSize + len(f.upvalues)*pointerSize
	if chunk := f.proto.chunk; c.markOnce(&chunk.mark) {
		c.bytes += chunk.size
	}
	for _, u := range f.upvalues {
		c.upvalue(u)
	}
}

func (c *heapWalk) upvalue(u *upvalue) {
	if !c.markOnce(&u.mark) {
		return
	}
	c.bytes += upvalueSize
	c.slot(u.ref)
	if u.ref != &u.closed {
		// It may be all that holds the stack of an abandoned coroutine.
		c.add(u.closed)
	}
}

// region counts all that a transient run has put in the region as live, since Go
// frees nothing that the region points at.
func (c *heapWalk) region(r *region) {
	c.values(r.values.items[:r.values.used])
	c.nodes(r.nodes.items[:r.nodes.used])
	for i := range r.tables.used {
		c.add(r.tables.items[i].Value())
	}
	for i := range r.closures.used {
		c.add(r.closures.items[i].value())
	}
	for i := range r.upvalues.used {
		c.upvalue(&r.upvalues.items[i])
	}
}

func (c *heapWalk) thread(t *thread) {
	if t.frame == nil {
		return
	}
	end := t.top
	for f := t.frame; f != nil; f = f.caller {
		c.bytes += f.buffered
		if f.fn != nil {
			end = max(end, f.base+f.fn.proto.frameSize)
		}
	}
	clear(t.stack[end:])
	t.releaseFrames()
	c.bytes += t.frames * frameSize
	c.values(t.stack[:end])
}
