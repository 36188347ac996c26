package lua

// A coroutine is a second stack for the same machine. Lua 5.1 cannot yield
// through a host function, so a suspended one has nothing on the Go stack, needs
// no goroutine, and is collected like any other value.

const coroutineStackSize = 24

// Status is the state of a coroutine, as coroutine.status names it.
type Status string

// The states of a coroutine.
const (
	Suspended Status = "suspended"
	Running   Status = "running"
	Normal    Status = "normal" // it has resumed another
	Dead      Status = "dead"
)

// Coroutine is a Lua thread.
type Coroutine struct {
	// thread is its own while it is suspended, and otherwise its resumer's.
	thread  thread
	resumer *Coroutine
	status  Status
	nesting int // of the state while its own code runs
	mark    uint16
}

// Status returns the state of c.
func (c *Coroutine) Status() Status { return c.status }

// NewCoroutine returns a suspended coroutine that will run a Lua function.
func (s *State) NewCoroutine(fn Value) *Coroutine {
	s.charge(coroutineSize + coroutineStackSize*valueSize)
	c := &Coroutine{thread: newThread(coroutineStackSize), status: Suspended}
	c.thread.stack[0], c.thread.top = fn, 1
	return c
}

// Current returns the running coroutine, or nil in the main program.
func (s *State) Current() *Coroutine { return s.running }

// Yield is what a host function returns to suspend the running coroutine. The
// function's arguments go to the resumer.
func (s *State) Yield() Value {
	if s.running == nil || s.running.nesting != s.nesting {
		s.RuntimeErrorf("attempt to yield across metamethod/C-call boundary")
	}
	s.running.status = Suspended
	return Value{bits: yieldBits}
}

// Resume runs c until it yields, returns or fails. The results are valid until
// c is resumed again.
func (s *State) Resume(c *Coroutine, args []Value) ([]Value, *Error) {
	if c.status != Suspended {
		return nil, &Error{Value: s.NewString("cannot resume " + string(c.status) + " coroutine")}
	}
	if s.nesting >= maxNesting {
		return nil, &Error{Value: String("C stack overflow")}
	}
	nesting := s.nesting
	s.enter(c)
	err := s.Protect(func() { s.startOrResume(args) })
	s.nesting = nesting
	s.leave(c)
	t := &c.thread
	if err == nil && c.status == Suspended {
		return t.stack[t.frame.base:t.top], nil
	}
	results := t.stack[:t.top]
	t.closeUpvalues(0)
	c.status, c.thread = Dead, thread{}
	if err != nil {
		return nil, err
	}
	return results, nil
}

func (s *State) enter(c *Coroutine) {
	if s.running != nil {
		s.running.status = Normal
	}
	s.nesting++
	c.status, c.resumer, c.nesting = Running, s.running, s.nesting
	s.thread, c.thread, s.running = c.thread, s.thread, c
}

func (s *State) leave(c *Coroutine) {
	s.thread, c.thread, s.running, c.resumer = c.thread, s.thread, c.resumer, nil
	if s.running != nil {
		s.running.status = Running
	}
}

// startOrResume starts the running coroutine's function, or returns from its yield.
func (s *State) startOrResume(args []Value) {
	s.Return(args...)
	s.Work(8)
	if s.frame.caller == nil {
		s.startCall(0, all)
		s.frame.entry = true
		s.execute(s.frame.pc)
		return
	}
	s.finishCall(s.top-len(args), len(args))
	s.execute(s.frame.pc.next())
}
