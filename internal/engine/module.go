package engine

import (
	"fmt"
	"slices"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

// Module is a family of commands with all that it adds to one engine. Only Name is required.
type Module struct {
	Name     string
	Types    []*value.Type
	Commands []Command
	// ACLCategory, such as "bloom", is a new category that holds all of Commands.
	ACLCategory string
	// Settings are accepted at start and by CONFIG, like the server's own.
	Settings []config.ModuleSetting
	// ExpireSubkeys is called when the sub-key expiration time of a key of one of Types
	// has passed. It must remove a bounded part of what has expired, with its effects,
	// and set the next time.
	ExpireSubkeys func(*Call, *keyspace.Key)
	State         ModuleState
	KeyListener   KeyListener
}

// ModuleState is a module's data outside keys, such as function libraries. The commands that
// change it are journaled like any write. Its methods are called under the lock.
type ModuleState interface {
	// EncodeState appends its records to a snapshot, before the keys. An empty state has none.
	EncodeState(e *rdb.Encoder)
	// DecodeState reads r's current record, or reports false if that is not the module's.
	DecodeState(e *Engine, r *rdb.Reader) (decoded bool, err error)
	// FlushState empties the state before a snapshot replaces the data. FLUSHALL does not call it.
	FlushState()
}

// AddCommands adds entries to a group of COMMAND DOCS.
func (m *Module) AddCommands(group string, entries []Command) {
	m.Commands = append(m.Commands, command.InGroup(group, entries)...)
}

// Modules is the modules of one engine.
type Modules []*Module

// NewTypes returns the registry of the modules' types.
func (ms Modules) NewTypes() (*value.Types, error) {
	var types []*value.Type
	for _, m := range ms {
		types = append(types, m.Types...)
	}
	return value.NewTypes(types...)
}

// Settings returns the modules' settings.
func (ms Modules) Settings() (settings []config.ModuleSetting) {
	for _, m := range ms {
		settings = append(settings, m.Settings...)
	}
	return settings
}

// Commands returns a copy of the modules' commands, with their ACL categories.
func (ms Modules) Commands() (commands []Command) {
	categories := ms.aclCategories()
	for _, m := range ms {
		category, _ := categories.Parse(m.ACLCategory)
		for _, c := range m.Commands {
			c.ACL |= category
			if c.Flags&command.Module != 0 {
				c.ModuleName = m.Name
			}
			commands = append(commands, c)
		}
	}
	return commands
}

func (ms Modules) aclCategories() acl.CategoryTable {
	table := acl.CoreCategories()
	for _, m := range ms {
		if m.ACLCategory != "" && !slices.Contains(table, m.ACLCategory) {
			table = append(table, m.ACLCategory)
		}
	}
	return table
}

// registerModules precedes the creation of any key.
func (e *Engine) registerModules() (err error) {
	for _, m := range e.Modules {
		if m.KeyListener != nil {
			e.AddKeyListener(m.KeyListener)
		}
	}
	e.Keys.Heap.Types, err = e.Modules.NewTypes()
	return err
}

func (ms Modules) expireSubkeys(c *Call, k *keyspace.Key) {
	for _, m := range ms {
		if m.ExpireSubkeys != nil && slices.Contains(m.Types, k.Type()) {
			m.ExpireSubkeys(c, k)
			return
		}
	}
	panic(fmt.Sprintf("type %s sets a sub-key expiration time, but its module has no ExpireSubkeys", k.Type().Name))
}

func (ms Modules) states(yield func(ModuleState) bool) {
	for _, m := range ms {
		if m.State != nil && !yield(m.State) {
			return
		}
	}
}

// EncodeState returns the RDB records of all state outside keys.
func (ms Modules) EncodeState() []byte {
	var encoder rdb.Encoder
	for state := range ms.states {
		state.EncodeState(&encoder)
	}
	return encoder.Buf
}

// FlushState empties all state outside keys. Nothing is journaled.
func (ms Modules) FlushState() {
	for state := range ms.states {
		state.FlushState()
	}
}

// DecodeModuleState is the engine's snapshot.StateLoader.
func (e *Engine) DecodeModuleState(r *rdb.Reader) (decoded bool, err error) {
	for state := range e.Modules.states {
		if decoded, err := state.DecodeState(e, r); decoded || err != nil {
			return decoded, err
		}
	}
	return false, nil
}
