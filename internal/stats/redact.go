package stats

import (
	"slices"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// Redact returns a command as a log may show it, with passwords replaced. name
// is the command's name in the table, such as "acl|setuser". It looks only at the arguments,
// so it also hides a password in a command that is then refused.
func Redact(name string, args [][]byte) [][]byte {
	shown, copied := args, false
	hide := func(from, n int) {
		for i := from; i < min(from+n, len(args)); i++ {
			if !copied {
				shown, copied = slices.Clone(args), true
			}
			shown[i] = []byte("(redacted)")
		}
	}
	after := func(keyword string, first, n int) {
		for i := first; i < len(args); i++ {
			if resp.Is(args[i], keyword) {
				hide(i+1, n)
			}
		}
	}
	switch name {
	case "auth":
		hide(1, len(args))
	case "acl|setuser", "acl|getuser", "acl|deluser":
		hide(2, len(args))
	case "acl|dryrun": // the command being tried may be any of these
		hide(4, len(args))
	case "command|getkeys", "command|getkeysandflags":
		after("auth", 3, 2)
		after("auth2", 3, 2)
	case "hello":
		after("auth", 1, 2)
	case "migrate":
		after("auth", 6, 1)
		after("auth2", 6, 2)
	case "config|set":
		if len(args)%2 != 0 { // names cannot be told from values
			hide(2, len(args))
		}
		for i := 2; i < len(args); i += 2 {
			if config.IsSecret(string(args[i])) {
				hide(i+1, 1)
			}
		}
	}
	return shown
}
