// Package luatest runs Lua programs for tests, with every library and a bound on
// their work.
package luatest

import (
	"strings"

	"github.com/redstart-db/redstart/internal/lua"
	"github.com/redstart-db/redstart/internal/lua/bit"
	"github.com/redstart-db/redstart/internal/lua/cjson"
	"github.com/redstart-db/redstart/internal/lua/cmsgpack"
	"github.com/redstart-db/redstart/internal/lua/cstruct"
	"github.com/redstart-db/redstart/internal/lua/stdlib"
)

// Interrupted is what Run returns for a program that used up its polls.
const Interrupted = "error: interrupted"

// Machine is a state with frozen globals and a memory limit of 16 MiB.
type Machine struct {
	*lua.State
	// Polls is how often a run may poll before it is interrupted.
	Polls          int
	remainingPolls int
}

// New returns a machine that allows each run about a second.
func New() *Machine {
	m := &Machine{State: lua.NewState(), Polls: 10_000}
	for _, open := range []func(*lua.State){stdlib.Open, bit.Open, cjson.Open, cmsgpack.Open, cstruct.Open} {
		open(m.State)
	}
	m.Globals.Freeze()
	m.StringMeta.Freeze()
	m.MemoryLimit = 16 << 20
	m.Interrupt = func() {
		m.remainingPolls--
		if m.remainingPolls < 0 {
			m.Abort(lua.String("interrupted"))
		}
	}
	return m
}

// Run runs a program as a transient run, with string arguments. It returns the
// results separated by spaces, or "error: " and the message.
func (m *Machine) Run(source string, args ...string) string {
	m.remainingPolls = m.Polls
	m.Begin(true)
	defer m.End()
	results, err := m.PCall(lua.Function(func(s *lua.State, _ lua.Args) lua.Value {
		fn, err := s.Compile(source, "=test")
		if err != nil {
			s.Raise(s.NewString(err.Error()))
		}
		values := make([]lua.Value, len(args))
		for i, arg := range args {
			values[i] = lua.String(arg)
		}
		results, failure := s.PCall(fn, values...)
		if failure != nil {
			panic(failure)
		}
		texts := make([]string, len(results))
		for i, v := range results {
			texts[i] = stdlib.ToString(s, v).Str()
		}
		return s.NewString(strings.Join(texts, " "))
	}))
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.Clone(results[0].Str())
}
