// Package acl owns users and their permissions: Redis's rule language,
// selectors, passwords, ACL files and the log of denials.
//
// It knows commands only by name and category, and leaves finding a request's
// keys and channels to its caller. Nothing here locks: the caller runs one
// operation at a time. A change to a user is atomic, and
// every user can be written as rules that parse to the same user.
package acl

import (
	"iter"
	"slices"
	"strings"
)

// Category is a set of command categories, such as @read.
type Category uint64

// The categories, in the order of ACL CAT.
const (
	Keyspace Category = 1 << iota
	Read
	Write
	Set
	SortedSet
	List
	Hash
	String
	Array
	Bitmap
	HyperLogLog
	Geo
	Stream
	PubSub
	Admin
	Fast
	Slow
	Blocking
	Dangerous
	Connection
	Transaction
	Scripting
)

// CategoryTable holds the name of each category, by the index of its bit.
type CategoryTable []string

// CoreCategories returns the names of the constants above. Modules append their own.
func CoreCategories() CategoryTable {
	return strings.Fields(`keyspace read write set sortedset list hash string array bitmap
		hyperloglog geo stream pubsub admin fast slow blocking dangerous connection transaction scripting`)
}

// Parse finds a category by its name, without "@", in any letter case.
func (t CategoryTable) Parse(name string) (Category, bool) {
	i := slices.Index(t, strings.ToLower(name))
	if i < 0 {
		return 0, false
	}
	return 1 << i, true
}

// Names yields the name of each category in c.
func (t CategoryTable) Names(c Category) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i, name := range t {
			if c&(1<<i) != 0 && !yield(name) {
				return
			}
		}
	}
}

// Command is the name and categories of a command. Its ID is its index in the list given to
// NewRegistry.
type Command struct {
	Name       string // lower case; a subcommand is "config|get"
	Categories Category
}

// optionalCommands exist in Redis or Valkey but may be missing here, or exist only in cluster
// mode. A rule may name one, or its subcommands, so that an ACL file from those servers loads.
var optionalCommands = strings.Fields(`asking client|capa client|import-source cluster commandlog failover
	module|load module|loadex module|unload pfdebug pfselftest psync readonly readwrite replconf replicaof
	restore-asking role script|debug script|show sentinel slaveof sync wait control shard
	acl|delrole acl|digest acl|getrole acl|roles acl|setrole clusterscan config|info delifeq`)

// IsOptionalCommand reports whether name, in lower case, is a command of Redis or
// Valkey that this server may lack, and that a configuration file may still name.
func IsOptionalCommand(name string) bool { return slices.Contains(optionalCommands, name) }

// catalog finds commands for rules.
type catalog struct {
	commands   []Command
	categories CategoryTable
	ids        map[string]int
	children   map[int][]int
}

func newCatalog(commands []Command, categories CategoryTable) *catalog {
	c := &catalog{commands: commands, categories: categories, ids: make(map[string]int, len(commands)), children: map[int][]int{}}
	for id, command := range commands {
		c.ids[command.Name] = id
	}
	for id, command := range commands {
		if parent, _, isSub := strings.Cut(command.Name, "|"); isSub {
			c.children[c.ids[parent]] = append(c.children[c.ids[parent]], id)
		}
	}
	return c
}
