// Package command describes commands as data: flags, key specs, ACL categories and
// error replies. Its Table resolves names, with rename-command applied. It knows
// nothing of how a command runs: the type parameter C is the argument of a handler.
package command

import (
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/stats"
)

// Flags describe a command.
type Flags uint32

// The flags up to MovableKeys are those of COMMAND INFO, in its order.
const (
	Write Flags = 1 << iota
	ReadOnly
	DenyOOM
	Module // Redis has the command in a loadable module
	Admin
	PubSub
	NoScript
	Blocking
	Loading
	Stale
	SkipMonitor
	SkipSlowlog
	Asking
	Fast
	NoAuth
	NoMandatoryKeys
	NoAsyncLoading
	NoMulti
	AllowBusy
	MovableKeys // derived from the key specs

	// MayWrite marks a command that is not a Write but may have effects, or
	// publish. If it changes a key, it is journaled as a Write is.
	MayWrite
	// Nests marks a command that runs others, whose effects stand for its own.
	Nests
	// Brief marks a command that is as quick as a Fast one, though Redis does not
	// call it so. Such commands share a reading of the clock.
	Brief
	// Immediate marks a command that runs at once inside MULTI.
	Immediate
	// Subscribed marks a command that a subscribed RESP2 client may send.
	Subscribed

	// Flushes marks a command that changes every slot.
	Flushes
	// SendsValues marks a command that sends values to another server, and so calls
	// WaitUntilDurable.
	SendsValues
	// KeepsWatch marks a command whose changes to an existing key do not abort the
	// transactions that watch it, as in Redis for consumer groups and stream metadata.
	KeepsWatch

	ManyKeys    // derived: it may have more than one key
	WholeValues // derived: it is likely to read more than the start of a record
)

var flagNames = strings.Fields(`write readonly denyoom module admin pubsub noscript blocking loading stale
	skip_monitor skip_slowlog asking fast no_auth no_mandatory_keys no_async_loading no_multi allow_busy movablekeys`)

// Names returns the names that COMMAND INFO lists.
func (f Flags) Names() []string { return FlagNames(f, flagNames) }

// FlagNames returns names[i] for each bit i that is set in flags.
func FlagNames[F ~uint32 | ~uint16 | ~uint8](flags F, names []string) (set []string) {
	for i, name := range names {
		if flags&(1<<i) != 0 {
			set = append(set, name)
		}
	}
	return set
}

// Command is the one description of a command. Dispatch, COMMAND, ACL and
// prefetching all read it.
type Command[C any] struct {
	// Name is in lower case. A subcommand is named "parent|child", and its parent
	// is an entry too, usually with no Run.
	Name string
	// Arity counts the name too. A negative arity is a minimum.
	Arity int
	Flags Flags
	Run   func(*C) error
	Keys  []KeySpec
	// FindKeys, if set, is used in place of Keys to find a request's keys, where
	// they or their flags depend on options.
	FindKeys func(args [][]byte, found []KeyArg) []KeyArg
	// FlagsFor, if set, gives the flags of one request in place of Flags, where
	// they depend on what it runs. It is called under the lock.
	FlagsFor func(args [][]byte) Flags
	// Member is the index of an argument that names an element of the first key's
	// value, which is then prefetched if it is a value.Prefetcher.
	Member int
	// Group is the family, as COMMAND DOCS names it, such as "sorted-set".
	Group string
	// ModuleName is set by engine.Modules if Flags has Module.
	ModuleName string
	// ACL holds the categories that do not follow from Group and Flags.
	ACL     acl.Category
	Tips    string // separated by spaces
	Since   string // the Redis version
	Summary string

	// Table.Build fills in the rest, in its own copy.

	ID          int // the index in Table.All
	Subcommands []*Command[C]
	Stats       Stats
	word        string // of a subcommand, the part after the bar
	Renamed     bool
	Layout      KeyLayout
	FirstKey    int // the index of a key that every request has, or zero
	LikelyKey   int // without one, where the first of a counted list of keys would be
}

var groupCategories = map[string]acl.Category{
	"string": acl.String, "list": acl.List, "set": acl.Set, "sorted-set": acl.SortedSet, "hash": acl.Hash,
	"stream": acl.Stream, "bitmap": acl.Bitmap, "hyperloglog": acl.HyperLogLog, "geo": acl.Geo,
	"connection": acl.Connection, "transactions": acl.Transaction, "scripting": acl.Scripting,
}

// Categories returns all the command's ACL categories.
func (c *Command[C]) Categories() acl.Category {
	all := c.ACL
	if c.Run != nil {
		all |= groupCategories[c.Group]
	}
	add := func(flag Flags, category acl.Category) {
		if c.Flags&flag != 0 {
			all |= category
		}
	}
	add(Write, acl.Write)
	if all&acl.Scripting == 0 {
		add(ReadOnly, acl.Read)
	}
	add(Admin, acl.Admin|acl.Dangerous)
	add(PubSub, acl.PubSub)
	add(Blocking, acl.Blocking)
	if c.Flags&Module != 0 {
		return all // Redis derives neither @fast nor @slow for a module's command.
	}
	if add(Fast, acl.Fast); all&acl.Fast == 0 {
		all |= acl.Slow
	}
	return all
}

// Accepts reports whether a request of n words has the right arity.
func (c *Command[C]) Accepts(n int) bool { return n == c.Arity || c.Arity < 0 && n >= -c.Arity }

// RootName returns the first word of the command, whatever it was renamed to.
func (c *Command[C]) RootName() string {
	if c.word == "" {
		return c.Name
	}
	return c.Name[:len(c.Name)-len(c.word)-1]
}

// Stats are one command's counters.
type Stats struct {
	Calls, Rejected, Failed int64
	Time                    time.Duration
	// Histogram is nil until a call has been timed with latency-tracking on.
	Histogram *stats.Histogram
}
