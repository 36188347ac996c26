package script

// Redis before version 7 can propagate a script itself instead of its effects. It makes
// such a script deterministic, and a replay must do so in the same way.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/lua"
)

// legacyFloatDigits is the precision with which Redis before version 7 formats a Lua
// number as a command argument.
const legacyFloatDigits = 17

var nameMath, nameRandomSeed = lua.NewName("math"), lua.NewName("randomseed")

// resetRandomSeed gives math.random the state that it has at the start of every script
// in Redis before version 7.
func (m *luaVM) resetRandomSeed() {
	_, _ = m.PCall(m.Globals.Field(nameMath).Table().Field(nameRandomSeed), lua.Int(0)) // The argument is valid.
}

// sortUnorderedReply sorts the reply of a command whose order depends on a hash table.
func sortUnorderedReply(cmd *engine.Command, reply lua.Value) {
	switch cmd.Name {
	case "smembers", "sinter", "sunion", "sdiff", "hkeys", "hvals", "keys":
		items := reply.Table().Items()
		if end := slices.IndexFunc(items, lua.Value.IsNil); end >= 0 {
			items = items[:end] // The rest is spare capacity.
		}
		slices.SortFunc(items, func(a, b lua.Value) int { return strings.Compare(a.Str(), b.Str()) })
	}
}

// recordReplayError keeps the first error of a replayed script.
func (r *run) recordReplayError(err *lua.Error) {
	if !r.replayed || r.replayErr != nil {
		return
	}
	message := r.vm.formatError(err.Value)
	if err.Fatal {
		r.replayErr = fmt.Errorf("the script was aborted: %s", message)
	} else {
		r.replayErr = fmt.Errorf("%w: %s", engine.ErrScriptRaised, message)
	}
}

// PinnedSources returns the source of each script that stays cached until SCRIPT FLUSH.
// That includes every script that a primary has sent.
func (s *Service) PinnedSources() (sources []string) {
	for source, script := range s.cache.bySource {
		if script.recent == nil {
			sources = append(sources, source)
		}
	}
	return sources
}
