//go:build soak && linux

package soak

import (
	"fmt"
	"strings"
)

// resourceLoad is commands that clients repeat, to replace or drop a large value.
type resourceLoad struct {
	name string
	// source is the type of the keys a and b, which are filled first; or empty.
	source string
	// loop is commands, separated by semicolons. # is a number that never repeats, $dump
	// is the payload of key a, and a word that starts with @ is that many bytes. A loop
	// that starts with "lua " is a script.
	loop      string
	maxMemory bool // run as a cache of 100 MB
	// singleClient is for a loop whose requests are as large as the data.
	singleClient bool
}

// sourceScripts add element i to KEYS[1].
var sourceScripts = map[string]string{
	"string": `redis.call('append', KEYS[1], string.rep(member, 2))`,
	"list":   `redis.call('rpush', KEYS[1], member .. member)`,
	"set":    `redis.call('sadd', KEYS[1], member)`,
	"zset":   `redis.call('geoadd', KEYS[1], i % 1000 / 1000, i / 1e7, member)`,
	"hash":   `redis.call('hset', KEYS[1], member, i)`,
	"stream": `redis.call('xadd', KEYS[1], '*', 'field', member)`,
}

func listResourceLoads() []resourceLoad {
	loads := []resourceLoad{
		{name: "sunionstore", source: "set", loop: "SUNIONSTORE tmp a b"},
		{name: "sinterstore", source: "set", loop: "SINTERSTORE tmp a b"},
		{name: "sdiffstore", source: "set", loop: "SDIFFSTORE tmp a missing"},
		{name: "zunionstore", source: "zset", loop: "ZUNIONSTORE tmp 2 a b"},
		{name: "zinterstore", source: "zset", loop: "ZINTERSTORE tmp 2 a b"},
		{name: "zdiffstore", source: "zset", loop: "ZDIFFSTORE tmp 2 a missing"},
		{name: "zrangestore", source: "zset", loop: "ZRANGESTORE tmp a 0 -1"},
		{name: "geosearchstore", source: "zset", loop: "GEOSEARCHSTORE tmp a FROMLONLAT 0 0 BYRADIUS 500 km"},
		{name: "sort", source: "list", loop: "SORT a BY nosort STORE tmp"},
		{name: "bitop", source: "string", loop: "BITOP OR tmp a b"},
		{name: "getdel", source: "string", loop: "COPY a tmp REPLACE; GETDEL tmp"},
		{name: "zremrange", source: "zset", loop: "COPY a tmp REPLACE; ZREMRANGEBYRANK tmp 1 -1"},
		{name: "ltrim", source: "list", loop: "COPY a tmp REPLACE; LTRIM tmp 0 0"},
		{name: "xtrim", source: "stream", loop: "COPY a tmp REPLACE; XTRIM tmp MAXLEN 1"},
		{name: "xgroup-destroy", source: "stream", loop: "lua redis.call('xgroup', 'create', 'a', 'g', 0) " +
			"for i = 1, 20 do redis.call('xreadgroup', 'group', 'g', 'c', 'count', 500, 'streams', 'a', '>') end redis.call('xgroup', 'destroy', 'a', 'g')"},
		{name: "set-over", source: "hash", loop: "COPY a tmp REPLACE; SET tmp 1"},
		{name: "expire", source: "hash", loop: "COPY a tmp REPLACE; PEXPIRE tmp 1"},
		{name: "rename", source: "set", loop: "MULTI; COPY a new; RENAME new tmp; EXEC"},
		{name: "flushdb", source: "zset", loop: "COPY a tmp DB 1 REPLACE; SELECT 1; FLUSHDB ASYNC; SELECT 0"},
		{name: "script-store", source: "set", loop: "lua for i = 1, 5 do redis.call('sunionstore', 'tmp', 'a', 'b') end"},
		{name: "restore", source: "hash", loop: "RESTORE tmp 0 $dump REPLACE"},
		{name: "set", loop: "SET tmp @1000000"},
		{name: "script-writes", loop: "lua local v = string.rep('v', 1000) for i = 1, 200000 do redis.call('set', 'k', v) end"},
		{name: "script-flushall", loop: "lua for i = 1, 50000 do redis.call('set', i, i) end redis.call('flushall')"},
		{name: "large-transaction", loop: buildTransaction(50_000, "SET key:%d @1000"), singleClient: true},
		{name: "short-ttls", loop: "lua local v = string.rep('v', 100) for i = 1, 2000 do redis.call('set', '#:' .. i, v, 'px', 5) end"},
		{name: "list-cache", loop: "RPUSH list:#" + strings.Repeat(" @4000", 250), maxMemory: true},
		{name: "stream-cache", loop: "lua local v = string.rep('v', 1000) for i = 1, 1000 do redis.call('xadd', 's:#', '*', 'f', v) end", maxMemory: true},
	}
	for _, source := range []string{"string", "list", "set", "zset", "hash", "stream"} {
		loads = append(loads,
			resourceLoad{name: "copy-" + source, source: source, loop: "COPY a tmp REPLACE"},
			resourceLoad{name: "unlink-" + source, source: source, loop: "COPY a tmp; UNLINK tmp"})
	}
	return loads
}

// buildTransaction returns a loop that formats a command with each index below commandCount.
func buildTransaction(commandCount int, format string) string {
	loop := []byte("MULTI;")
	for i := range commandCount {
		loop = fmt.Appendf(loop, format+";", i)
	}
	return string(loop) + "EXEC"
}

// buildCommands returns one iteration of the loop.
func (l *resourceLoad) buildCommands(number int64, dump string) (commands [][]string) {
	loop := strings.ReplaceAll(l.loop, "#", fmt.Sprint(number))
	if script, isScript := strings.CutPrefix(loop, "lua "); isScript {
		return [][]string{{"EVAL", script, "0"}}
	}
	for command := range strings.SplitSeq(loop, ";") {
		args := strings.Fields(command)
		for i, arg := range args {
			var size int
			if _, err := fmt.Sscanf(arg, "@%d", &size); err == nil {
				args[i] = strings.Repeat("v", size)
			} else if arg == "$dump" {
				args[i] = dump
			}
		}
		commands = append(commands, args)
	}
	return commands
}
