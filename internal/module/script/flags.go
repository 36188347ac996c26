package script

import (
	"bytes"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// flags is what a script or function has declared about itself.
type flags uint8

const (
	noWrites flags = 1 << iota
	allowOOM
	allowStale
	noCluster
	allowCrossSlotKeys
	// undeclared marks a script with no shebang, whose commands are checked one by one.
	undeclared
)

var flagNames = []string{"no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"}

// findFlag returns the flag of that name, or zero.
func findFlag(name string) flags {
	if i := slices.Index(flagNames, name); i >= 0 {
		return 1 << i
	}
	return 0
}

// ofCommand returns the flags of a command that runs a script with flags f.
func (f flags) ofCommand(commandFlags command.Flags) command.Flags {
	if f&undeclared != 0 {
		return commandFlags
	}
	commandFlags &^= command.Stale | command.MayWrite
	if f&(allowOOM|noWrites) == 0 {
		commandFlags |= command.DenyOOM
	}
	if f&noWrites == 0 {
		commandFlags |= command.Write
	}
	if f&allowStale != 0 {
		commandFlags |= command.Stale
	}
	return commandFlags
}

var shebang = []byte("#!")

// parseShebang returns a script's flags and the length of the line that declares
// them. The line break stays with the code, so that its lines keep their numbers.
func parseShebang(source []byte) (f flags, length int, err error) {
	if !bytes.HasPrefix(source, shebang) {
		return undeclared, 0, nil
	}
	if length = bytes.IndexByte(source, '\n'); length < 0 {
		return 0, 0, command.Error("ERR Invalid script shebang")
	}
	words, ok := resp.SplitArgs(source[:length])
	if !ok {
		return 0, 0, command.Error("ERR Invalid engine in script shebang")
	}
	if string(words[0]) != "#!lua" {
		return 0, 0, command.Errorf("ERR Unexpected engine in script shebang: %s", words[0])
	}
	for _, word := range words[1:] {
		list, ok := strings.CutPrefix(string(word), "flags=")
		if !ok {
			return 0, 0, command.Errorf("ERR Unknown lua shebang option: %s", word)
		}
		for name := range strings.SplitSeq(list, ",") {
			f |= findFlag(name)
			if list != "" && findFlag(name) == 0 {
				return 0, 0, command.Errorf("ERR Unexpected flag in script shebang: %s", name)
			}
		}
	}
	return f, length, nil
}

// sourceFlags leaves a bad shebang for the command to report.
func sourceFlags(source []byte) flags {
	f, _, err := parseShebang(source)
	if err != nil {
		return undeclared
	}
	return f
}
