package engine

import "github.com/redstart-db/redstart/internal/engine/command"

// Role is what a server's role in replication lets its clients do. The zero Role
// is that of a server on its own.
type Role struct {
	// Follows means that a primary decides what the data is. Keys past their
	// expiration time are hidden but stay, and nothing is evicted.
	Follows bool
	// WriteError, if not nil, is the reply to writes: usually ErrReadOnly.
	WriteError error
	// StaleError, if not nil, is the reply to every command that is not Stale.
	StaleError error
}

// Replies that follow from a role.
const (
	ErrReadOnly  command.Error = "READONLY You can't write against a read only replica."
	errUnblocked command.Error = "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)"
)

// Role returns what SetRole was last given.
func (e *Engine) Role() Role { return e.role }

// SetRole changes the role. When a primary begins to follow, its blocked clients
// get an error and are closed, so that they look for the new primary.
func (e *Engine) SetRole(r Role) {
	demoted := r.Follows && !e.role.Follows
	e.role = r
	e.setCondition(isFollowing, r.Follows)
	e.setCondition(isRestricted, r.WriteError != nil || r.StaleError != nil)
	if e.Clustered() {
		e.Router.Reroute()
	}
	if !demoted {
		return
	}
	e.Memory.exhausted = false
	for _, cl := range e.clients {
		if cl.Unblock(errUnblocked) {
			cl.CloseAfterReply()
		}
	}
}
