// Package script is Redis's scripting: EVAL and its cache, libraries of
// functions, and the redis.* API that both use.
//
// A script runs under the engine's lock and calls commands through the engine,
// so it is atomic whatever keys it touches, and the effects of its commands go
// into one journal entry. The script itself is never journaled; a library is.
//
// Unless a method says otherwise, its caller holds the engine's lock.
package script

import (
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

// Service is the scripts and functions of one server. It takes no memory until
// it is used.
type Service struct {
	version string
	cache   cache
	library librarySet
	// Scripts and functions have a VM each, so that neither sees the other's
	// globals or settings.
	evalVM, functionVM *luaVM
	run                run
}

// Stats are the counters for INFO.
type Stats struct {
	Scripts, Libraries, Functions int
	ScriptBytes, FunctionBytes    int
	Evicted                       int64
}

// Stats returns what the service holds.
func (s *Service) Stats() Stats {
	stats := Stats{
		Scripts: len(s.cache.bySHA), ScriptBytes: s.cache.loadedBytes + s.cache.recentBytes, Evicted: s.cache.evicted,
		Libraries: len(s.library.libraries), Functions: s.library.count,
	}
	for _, l := range s.library.libraries {
		stats.FunctionBytes += l.size
	}
	return stats
}

// ResetStats resets the count of evicted scripts.
func (s *Service) ResetStats() { s.cache.evicted = 0 }

// NewModule returns the service as a module, for a server that emulates the given
// version of Redis. It is called once, before anything else, and needs no lock.
func (s *Service) NewModule(version string) *engine.Module {
	s.version = version
	const (
		noScript     = command.NoScript
		evalFlags    = noScript | command.Stale | command.SkipMonitor | command.NoMandatoryKeys | command.Nests
		writeFlags   = noScript | command.Write
		allNodesTip  = "request_policy:all_nodes response_policy:all_succeeded"
		allShardsTip = "request_policy:all_shards response_policy:all_succeeded"
		anyShardTip  = "request_policy:all_shards response_policy:one_succeeded"
	)
	entries := []engine.Command{
		{Name: "script", Arity: -2, Since: "2.6.0", Summary: "Manages the cache of scripts."},
		{Name: "script|exists", Arity: -3, Flags: noScript, Run: s.scriptExists, Since: "2.6.0",
			Tips: "request_policy:all_shards response_policy:agg_logical_and", Summary: "Reports which scripts are in the cache."},
		{Name: "script|flush", Arity: -2, Flags: noScript, Run: s.scriptFlush, Since: "2.6.0", Tips: allNodesTip,
			Summary: "Empties the cache of scripts."},
		{Name: "script|help", Arity: 2, Flags: command.AnyState, Run: scriptHelp, Since: "5.0.0", Summary: "Lists the subcommands."},
		{Name: "script|kill", Arity: 2, Flags: noScript | command.AllowBusy, Run: s.newKillHandler(evalKind), Since: "2.6.0", Tips: anyShardTip,
			Summary: "Stops the running script, if it has not written."},
		{Name: "script|load", Arity: 3, Flags: noScript | command.Stale, Run: s.scriptLoad, Since: "2.6.0", Tips: allNodesTip,
			Summary: "Compiles a script and keeps it in the cache."},

		{Name: "function", Arity: -2, Since: "7.0.0", Summary: "Manages libraries of functions."},
		{Name: "function|delete", Arity: 3, Flags: writeFlags, Run: s.functionDelete, Since: "7.0.0", Tips: allShardsTip,
			Summary: "Removes a library."},
		{Name: "function|dump", Arity: 2, Flags: noScript, Run: s.functionDump, Since: "7.0.0",
			Summary: "Serializes every library."},
		{Name: "function|flush", Arity: -2, Flags: writeFlags, Run: s.functionFlush, Since: "7.0.0", Tips: allShardsTip,
			Summary: "Removes every library."},
		{Name: "function|help", Arity: 2, Flags: command.AnyState, Run: functionHelp, Since: "7.0.0", Summary: "Lists the subcommands."},
		{Name: "function|kill", Arity: 2, Flags: noScript | command.AllowBusy, Run: s.newKillHandler(functionKind), Since: "7.0.0", Tips: anyShardTip,
			Summary: "Stops the running function, if it has not written."},
		{Name: "function|list", Arity: -2, Flags: noScript, Run: s.functionList, Since: "7.0.0",
			Tips: "nondeterministic_output_order", Summary: "Describes libraries and their functions."},
		{Name: "function|load", Arity: -3, Flags: writeFlags | command.DenyOOM, Run: s.functionLoad, Since: "7.0.0", Tips: allShardsTip,
			Summary: "Adds or replaces a library."},
		{Name: "function|restore", Arity: -3, Flags: writeFlags | command.DenyOOM, Run: s.functionRestore, Since: "7.0.0", Tips: allShardsTip,
			Summary: "Loads the libraries of a FUNCTION DUMP."},
		{Name: "function|stats", Arity: 2, Flags: noScript | command.AllowBusy, Run: s.functionStats, Since: "7.0.0",
			Tips:    "nondeterministic_output request_policy:all_shards response_policy:special",
			Summary: "Reports the running function and counts the libraries."},
	}
	// EVAL, EVALSHA and FCALL each have a read-only variant.
	for _, e := range []struct {
		name, since, what string
		run               func(*engine.Call) error
		flagsOf           func([]byte) flags
	}{
		{"eval", "2.6.0", "a Lua script", s.eval, sourceFlags},
		{"evalsha", "2.6.0", "a cached Lua script", s.evalSHA, s.cachedFlags},
		{"fcall", "7.0.0", "a function", s.fcall, s.functionFlags},
	} {
		entry := func(name, since, summary string, f command.Flags, keys command.KeyFlags) engine.Command {
			return engine.Command{
				Name: name, Arity: -3, Flags: f, Run: e.run, Keys: command.KeysCounted(2, 1, keys), Since: since, Summary: summary,
				FlagsFor: func(args [][]byte) command.Flags { return e.flagsOf(args[1]).ofCommand(f) },
			}
		}
		entries = append(entries,
			entry(e.name, e.since, "Runs "+e.what+".", evalFlags|command.MayWrite, command.RW|command.Access|command.Update),
			entry(e.name+"_ro", "7.0.0", "Runs "+e.what+" that only reads.", evalFlags|command.ReadOnly, command.RO|command.Access))
	}
	m := &engine.Module{Name: "script", State: s}
	m.AddCommands("scripting", entries)
	return m
}
