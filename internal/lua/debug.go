package lua

// This file finds the positions and names that error messages give.

import (
	"fmt"
	"strings"
)

const (
	noRegister = -1
	// How much of a chunk's name fits in a message.
	runtimeNameWidth = 60
	syntaxNameWidth  = 80
)

// formatChunkName formats the name of a chunk for a message. "=name" and "@name" stand for
// name; anything else is the source itself.
func formatChunkName(name string, width int) string {
	switch {
	case strings.HasPrefix(name, "="):
		return name[1:min(len(name), width)]
	case strings.HasPrefix(name, "@"):
		if maxLength := width - len(" '...' ") - 1; len(name)-1 > maxLength {
			return "..." + name[len(name)-maxLength:]
		}
		return name[1:]
	}
	end := min(len(name), width-len(` [string "..."] `)-1)
	if i := strings.IndexAny(name[:end], "\r\n"); i >= 0 {
		end = i
	}
	if end < len(name) {
		return `[string "` + name[:end] + `..."]`
	}
	return `[string "` + name + `"]`
}

func (f *frame) line() int { return int(f.fn.proto.lines[f.fn.proto.indexOf(f.pc)]) }

// level returns the frame n calls up, or nil if a tail call has replaced it.
func (s *State) level(n int) *frame {
	f := s.frame
	for ; n > 0 && f != nil; f = f.caller {
		n--
		if f.fn != nil {
			n -= f.tailCalls
		}
	}
	if n < 0 {
		return nil
	}
	return f
}

// Where returns the position of the function n calls up, as "chunk:line: ", or
// "" if that is not a Lua function.
func (s *State) Where(n int) string {
	f := s.level(n)
	if f == nil || f.fn == nil {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", formatChunkName(f.fn.proto.chunk.name, runtimeNameWidth), f.line())
}

// errorPosition returns the position of the running function, or of its caller if it is
// a host function.
func (s *State) errorPosition() (source string, line int) {
	f := s.frame
	if f.fn == nil && f.caller != nil {
		f = f.caller
	}
	if f.fn == nil {
		return "=[C]", -1
	}
	return f.fn.proto.chunk.name, f.line()
}

// typeError reports an operation on a value of the wrong type, held in a register.
func (s *State) typeError(v Value, register int, operation string) {
	if f := s.frame; f.fn != nil && register >= 0 && register < f.fn.proto.frameSize {
		p := f.fn.proto
		s.Work(len(p.code))
		if kind, name := p.describe(p.indexOf(f.pc), register); kind != "" {
			s.RuntimeErrorf("attempt to %s %s '%s' (a %s value)", operation, kind, name, v.Type())
		}
	}
	s.RuntimeErrorf("attempt to %s a %s value", operation, v.Type())
}

// callSiteName returns the name by which the running host function was called.
func (s *State) callSiteName() (kind, name string) {
	if f := s.frame.caller; f != nil && f.fn != nil {
		if op := f.pc.op; op == opCall || op == opTailCall || op == opForCall {
			s.Work(len(f.fn.proto.code))
			return f.fn.proto.describe(f.fn.proto.indexOf(f.pc), f.pc.a.index())
		}
	}
	return "", ""
}

// describe says what a register holds when instruction pc runs.
func (p *proto) describe(pc, register int) (kind, name string) {
	n := register
	for _, l := range p.locals {
		if l.start <= pc && pc < l.end {
			n--
			if n < 0 {
				return "local", l.name
			}
		}
	}
	in := p.lastWrite(pc, reg(register)*regStep)
	if in == nil {
		return "", ""
	}
	name, _, _ = strings.Cut(in.k.Str(), "\x00")
	switch in.op {
	case opMove:
		if in.b < in.a {
			return p.describe(pc, in.b.index())
		}
	case opGetGlobal:
		return "global", name
	case opGetField:
		return "field", name
	case opGetItem, opGetIndex:
		return "field", "?"
	case opSelf:
		return "method", name
	case opGetUpvalue:
		return "upvalue", p.captures[in.x].name
	}
	return "", ""
}

// lastWrite returns the last instruction before pc to set r, on the path that
// takes every forward jump.
func (p *proto) lastWrite(pc int, r reg) (last *instr) {
	for i := 0; i < pc; i++ {
		in := &p.code[i]
		if in.writes(r) {
			last = in
		}
		if in.jumps() && in.op != opConstJump && in.x > 0 {
			if target := p.indexOf(in.target()); target <= pc {
				i = target - 1
			}
		}
	}
	return last
}

func (in *instr) jumps() bool { return in.op == opConstJump || opJump <= in.op && in.op <= opForCall }

func (in *instr) writes(r reg) bool {
	switch in.op {
	case opNils:
		return in.a <= r && r <= in.b
	case opSelf:
		return r == in.a || r == in.a+regStep
	case opCall, opTailCall:
		return r >= in.a
	case opForCall:
		return r >= in.a+2*regStep
	case opTest:
		return r == in.b
	case opTestSet:
		return r == in.a
	case opSetUpvalue, opSetGlobal, opSetField, opSetIndex, opSetList, opReturn, opReturn1, opClose:
		return false
	}
	return r == in.a && (in.op == opConstJump || !in.jumps())
}
