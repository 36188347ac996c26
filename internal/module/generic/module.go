// Package generic holds the commands that belong to no value type: keys, expiration,
// databases, connections, transactions and pub/sub.
package generic

import (
	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine"
)

// NewModule returns the commands.
func NewModule() *engine.Module {
	m := &engine.Module{Name: "generic"}
	addConnectionCommands(m)
	addDatabaseCommands(m)
	addDumpCommands(m)
	addExpireCommands(m)
	addKeyCommands(m)
	addObjectCommands(m)
	addPubSubCommands(m)
	addScanCommands(m)
	addSortCommands(m)
	addTransactionCommands(m)
	return m
}

// addKeyspaceCommands is AddCommands for commands in the ACL category "keyspace".
func addKeyspaceCommands(m *engine.Module, group string, entries []engine.Command) {
	for i := range entries {
		entries[i].ACL |= acl.Keyspace
	}
	m.AddCommands(group, entries)
}
