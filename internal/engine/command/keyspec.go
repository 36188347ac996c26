package command

import (
	"strings"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/network/resp"
)

// KeyFlags say what a command does with a key, as in COMMAND INFO.
type KeyFlags uint16

// The key flags. A spec has one of the first four.
const (
	RO KeyFlags = 1 << iota
	RW
	OW
	RM
	Access
	Update
	Insert
	Delete
	NotKey
	Incomplete
	VariableFlags
	// Unlisted hides Access, Update, Insert and Delete from COMMAND, where Redis declares
	// none of them. ACL still enforces them.
	Unlisted
)

var keyFlagNames = strings.Fields("RO RW OW RM access update insert delete not_key incomplete variable_flags")

// Names returns the names that COMMAND INFO lists.
func (f KeyFlags) Names() []string {
	if f&Unlisted != 0 {
		f &^= Access | Update | Insert | Delete
	}
	return FlagNames(f, keyFlagNames)
}

// KeySpec locates some of a command's keys.
type KeySpec struct {
	Flags KeyFlags
	// Index is where the keys begin; or with Keyword, where the search for that
	// begins, backwards if negative. Zero means that only FindKeys knows.
	Index   int
	Keyword string
	// Counted says that the first argument there is the number of keys.
	Counted bool
	// Otherwise Last is the last key's offset from the first, or if negative
	// from the end. A Limit of n keeps only the first nth of the arguments left.
	Last, Limit int
	Step        int
}

// KeyArg is a key in a request.
type KeyArg struct {
	Index int
	Flags KeyFlags
}

// KeyAt is the spec of one key.
func KeyAt(index int, flags KeyFlags) []KeySpec { return KeyRange(index, 0, 1, flags) }

// KeyRange is the spec of keys from index on. See KeySpec for last.
func KeyRange(index, last, step int, flags KeyFlags) []KeySpec {
	return []KeySpec{{Flags: flags, Index: index, Last: last, Step: step}}
}

// KeysCounted is the spec of keys that follow their number, which is at index.
func KeysCounted(index, step int, flags KeyFlags) []KeySpec {
	return []KeySpec{{Flags: flags, Index: index, Counted: true, Step: step}}
}

func (c *Command[C]) deriveKeyFields() {
	c.Layout = c.deriveKeyLayout()
	for i, s := range c.Keys {
		movable := s.Index == 0 || s.Keyword != "" || s.Counted
		if i == 0 && s.Counted {
			c.LikelyKey = s.Index + 1
		}
		switch {
		case movable:
			c.Flags |= MovableKeys
		case s.Flags&NotKey != 0:
			continue
		case i == 0:
			c.FirstKey = s.Index
		}
		if s.Counted || s.Last != 0 || i > 0 && s.Index != 0 {
			c.Flags |= ManyKeys
		}
	}
	if c.Flags&(Fast|Brief) == 0 || c.Group != "string" && c.Group != "generic" {
		c.Flags |= WholeValues
	}
}

// KeysIn appends the keys of a request of the right arity to found. ok is false
// if the arguments do not make sense.
func (c *Command[C]) KeysIn(args [][]byte, found []KeyArg) (_ []KeyArg, ok bool) {
	if c.FindKeys != nil {
		return c.FindKeys(args, found), true
	}
	for i := range c.Keys {
		s := &c.Keys[i]
		first, last, ok := s.Locate(args)
		if !ok {
			return found, false
		}
		for ; first <= last; first += s.Step {
			found = append(found, KeyArg{first, s.Flags})
		}
	}
	return found, true
}

// Locate returns the indexes of the spec's first and last key in args. ok is false
// if the arguments are malformed.
func (s *KeySpec) Locate(args [][]byte) (first, last int, ok bool) {
	if first = s.begin(args); first == 0 {
		return 1, 0, true
	}
	switch {
	case s.Counted:
		if first >= len(args) {
			return 0, 0, false
		}
		n, ok := resp.ParseInt(args[first])
		if !ok || n < 0 || n > int64(len(args)) {
			return 0, 0, false
		}
		first++
		last = first + (int(n)-1)*s.Step
	case s.Last >= 0:
		last = first + s.Last
	case s.Limit > 0:
		last = first + (len(args)-first)/s.Limit + s.Last
	default:
		last = len(args) + s.Last
	}
	return first, last, last < len(args)
}

// begin returns the index where the spec's keys begin, or zero if it has none.
func (s *KeySpec) begin(args [][]byte) int {
	if s.Keyword == "" {
		return s.Index
	}
	i, step := s.Index, 1
	if i < 0 {
		i, step = len(args)+i, -1
	}
	for ; i > 0 && i < len(args)-1; i += step {
		if strings.EqualFold(string(args[i]), s.Keyword) {
			return i + 1
		}
	}
	return 0
}

// KeyLayout is how much work it is to find a command's keys.
type KeyLayout uint8

const (
	NoKeys KeyLayout = iota
	SingleKey
	FixedKeys    // the specs find them all, by position
	KeysByOption // KeysIn is needed
)

func (c *Command[C]) deriveKeyLayout() KeyLayout {
	// As in Redis, any node lets a client leave any shard channel.
	if len(c.Keys) == 0 || c.Name == "sunsubscribe" {
		return NoKeys
	}
	for _, s := range c.Keys {
		if s.Index == 0 || s.Keyword != "" {
			return KeysByOption
		}
	}
	if s := c.Keys[0]; len(c.Keys) == 1 && !s.Counted && s.Last == 0 && s.Flags&NotKey == 0 {
		return SingleKey
	}
	if c.FindKeys != nil {
		return KeysByOption
	}
	return FixedKeys
}

// RequiredAccess returns the rights that a key with these flags calls for, at most.
func (f KeyFlags) RequiredAccess() (access acl.Access) {
	if f&(Access|VariableFlags) != 0 {
		access |= acl.ReadAccess
	}
	if f&(Insert|Update|Delete|VariableFlags) != 0 {
		access |= acl.WriteAccess
	}
	return access
}
