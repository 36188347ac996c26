package lua

// Go's collector frees what programs drop; this file decides where objects come
// from and enforces the memory limit.
//
// A transient run leaves nothing behind, so its first objects come from a region
// that the next run uses again, and a short run allocates nothing. Each slab of
// the region has one type, so even a pointer kept by mistake stays well typed.
//
// Whatever comes from the heap is charged against a budget. When that runs out,
// a heap walk adds up what the program can still reach, and either renews the
// budget or ends the run. Garbage is therefore free, as it is in C.

import "slices"

const (
	hostSize        = 128 // a host function with a few captured variables
	coroutineSize   = 256
	maxStringLength = 1<<31 - 1
	maxIdleBuffer   = 64 << 10
	// A run that takes this much from the heap stops using the region.
	shortRunBytes = 256 << 10
	// Strings this long are counted once however often they are referred to.
	sharedStringLength = 128
)

type slab[T any] struct {
	items []T // its length is zero outside transient runs
	used  int
}

func (b *slab[T]) open(size int) {
	if b.items == nil {
		b.items = make([]T, size)
	}
	b.items, b.used = b.items[:size], 0
}

func (b *slab[T]) close(zero bool) {
	if zero {
		clear(b.items[:b.used])
	}
	b.items, b.used = b.items[:0], 0
}

func (b *slab[T]) disable() { b.items = b.items[:b.used] }

func (b *slab[T]) exhausted() bool { return b.used == len(b.items) }

type region struct {
	bytes    slab[byte]
	values   slab[Value]
	nodes    slab[node]
	tables   slab[Table]
	closures slab[closure]
	upvalues slab[upvalue]
	captures slab[*upvalue]
}

func (r *region) open() {
	r.bytes.open(128 << 10)
	r.values.open(8192)
	r.nodes.open(2048)
	r.tables.open(512)
	r.closures.open(256)
	r.upvalues.open(256)
	r.captures.open(1024)
}

func (r *region) usedBytes() int {
	return r.bytes.used + r.values.used*valueSize + r.nodes.used*nodeSize + r.tables.used*tableSize +
		r.closures.used*closureSize + r.upvalues.used*upvalueSize + r.captures.used*pointerSize
}

// disable ends the use of the region for whatever can point at the heap. What the
// region points at stays live, so a long run must not keep adding to it.
func (r *region) disable() {
	r.values.disable()
	r.nodes.disable()
	r.tables.disable()
	r.closures.disable()
	r.upvalues.disable()
	r.captures.disable()
}

// close ends a run. With zero, it also releases what the region points at.
func (r *region) close(zero bool) {
	r.bytes.close(false)
	r.values.close(zero)
	r.nodes.close(zero)
	r.tables.close(zero)
	r.closures.close(zero)
	r.upvalues.close(zero)
	r.captures.close(zero)
}

// allocate returns n items of the given size, which may hold anything.
func allocate[T any](s *State, from *slab[T], n, size int) []T {
	if start, end := from.used, from.used+n; end <= len(from.items) {
		from.used = end
		return from.items[start:end:end]
	}
	s.charge(n * size)
	if n == 1 {
		return new([1]T)[:] // quicker than make
	}
	return make([]T, n)
}

// allocatePair takes two objects from the heap in one allocation.
func allocatePair[A, B any](s *State, size int) (*A, *B) {
	s.charge(size)
	both := new(struct {
		a A
		b B
	})
	return &both.a, &both.b
}

// Begin starts a run. A transient run must not store anything where it can be
// reached afterwards: that holds if the globals are frozen and [State.AnalyzeReachable] finds
// the function that is called stateless.
func (s *State) Begin(transient bool) {
	s.usage.valid = s.usage.valid && !transient && !s.transient
	s.fuel, s.usedHeap, s.transient, s.regionDisabled = pollInterval, false, transient, !transient
	if transient {
		s.budget = shortRunBytes
		s.region.open()
		return
	}
	// What such runs leave behind adds up, so they share one budget.
	s.budget = min(s.persistentBudget, s.MemoryLimit)
}

// End finishes a run. The values that a transient run made are now invalid.
func (s *State) End() {
	s.region.close(s.usedHeap)
	s.top = 0
	if s.longKeys.entries != nil {
		s.longKeys = longKeyCache{}
	}
	if !s.transient {
		s.persistentBudget = s.budget
	}
	if !s.usedHeap {
		return
	}
	if len(s.stack) > mainStackSize || s.frames > mainStackSize {
		s.thread = newMainThread()
	}
	clear(s.stack)
	s.releaseFrames()
}

// charge accounts for n bytes that are about to be taken from the heap.
func (s *State) charge(n int) {
	s.allocated += n
	s.budget -= n
	s.fuel -= n>>5 + 1
	s.usedHeap = true
	if s.budget|s.fuel < 0 {
		s.checkBudgets(n)
	}
}

// Allocated returns the bytes taken from the heap since it was last called.
func (s *State) Allocated() (n int) {
	n, s.reported = s.allocated-s.reported, s.allocated
	return n
}

func (s *State) checkBudgets(n int) {
	if s.budget < 0 {
		s.reserve(n)
	}
	s.Work(0)
}

// reserve renews the budget, or ends the run unless n more bytes fit.
func (s *State) reserve(n int) {
	if !s.regionDisabled {
		s.region.disable()
		s.regionDisabled, s.budget = true, s.budget+s.MemoryLimit-shortRunBytes
		if s.budget >= 0 {
			return
		}
	}
	available := -1
	if n <= s.MemoryLimit {
		available = s.MemoryLimit - n - s.LiveBytes()
	}
	if available < 0 {
		s.outOfMemory()
	}
	// A program that stays just under the limit must not pay for a heap walk at
	// every step, so it may overshoot by an eighth.
	s.budget = max(available, s.MemoryLimit/8)
}

func (s *State) outOfMemory() { s.Abort(String("not enough memory")) }

// NewString returns a copy of text as a value.
func (s *State) NewString(text string) Value {
	if len(text) == 1 {
		return Char(text[0])
	}
	v, b := s.MakeString(len(text))
	copy(b, text)
	return v
}

// NewBytes returns a copy of b as a string.
func (s *State) NewBytes(b []byte) Value { return s.NewString(stringFromBytes(b).str()) }

// MakeString returns a string of n bytes, which the caller must fill before the
// value is used.
func (s *State) MakeString(n int) (Value, []byte) {
	if n == 0 {
		return String(""), nil
	}
	if n > maxStringLength {
		s.outOfMemory()
	}
	b := allocate(s, &s.region.bytes, n, 1)
	return stringFromBytes(b), b
}

var allBytes = func() (b [256]byte) {
	for i := range b {
		b[i] = byte(i)
	}
	return b
}()

// Char returns the string of one byte.
func Char(c byte) Value { return stringFromBytes(allBytes[c : int(c)+1]) }

// Buffer returns an empty buffer for building a string. Add to it with
// [State.Append] or after [State.Grow], and hand it to [State.Finish].
func (s *State) Buffer() []byte {
	b := s.buffer
	s.buffer = nil
	return b
}

// Grow makes room for n more bytes in a buffer, within the memory limit.
func (s *State) Grow(b []byte, n int) []byte {
	if n <= cap(b)-len(b) {
		return b
	}
	return s.growBuffer(b, n)
}

func (s *State) growBuffer(b []byte, n int) []byte {
	n = max(n, len(b)/2, 64)
	s.charge(len(b) + n)
	b = slices.Grow(b, n)
	// The host function may call Lua while it holds the buffer.
	s.frame.buffered = cap(b)
	return b
}

// Append adds text to a buffer, within the memory limit.
func (s *State) Append(b []byte, text string) []byte { return append(s.Grow(b, len(text)), text...) }

// Finish returns the contents of a buffer as a string and recycles the buffer.
func (s *State) Finish(b []byte) Value {
	s.frame.buffered = 0
	if cap(b) <= maxIdleBuffer {
		s.buffer = b[:0]
	}
	return s.NewBytes(b)
}
