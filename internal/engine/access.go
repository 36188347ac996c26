package engine

import (
	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/pubsub"
)

// A client needs an ACL check exactly when it has not logged in or its user lacks some
// right. Only such clients are checked, so whatever changes a user must then
// call UsersChanged.

// Access decides who may connect and what they may run.
type Access struct {
	engine  *Engine
	users   *acl.Registry
	changed func()
}

// identity is who a client is logged in as.
type identity struct {
	user     *acl.User
	loggedIn bool
	trusted  bool // the host program, until it logs in as a user
}

const errProtectedMode command.Error = "DENIED Redis is running in protected mode because protected mode is enabled and no " +
	"password is set for the default user. In this mode connections are only accepted from the loopback interface. " +
	"To let other machines in, set a password with requirepass or ACL SETUSER, " +
	"or on a network that you trust set protected-mode to no."

// Users returns the users. Call UsersChanged after changing them.
func (a *Access) Users() *acl.Registry {
	e := a.engine
	if a.users == nil {
		known := make([]acl.Command, len(e.table.All))
		for i := range known {
			known[i] = acl.Command{Name: e.table.All[i].Name, Categories: e.table.All[i].Categories()}
		}
		a.users = acl.NewRegistry(known, e.Modules.aclCategories())
	}
	return a.users
}

// User returns the user that the client acts as.
func (cl *Client) User() *acl.User { return cl.identity.user }

// initIdentity gives a new client its identity, or refuses it.
func (a *Access) initIdentity(cl *Client) error {
	c, users := a.engine.Config(), a.Users()
	if c.ProtectedMode && !cl.Local && users.Default().NoPass() {
		return errProtectedMode
	}
	a.logOut(cl)
	if c.TLSAuthClientsUser == "CN" && cl.CertificateName != "" {
		if u := users.User(cl.CertificateName); u != nil && u.Enabled() {
			cl.setIdentity(identity{user: u, loggedIn: true})
		} else {
			a.logDenial(cl, nil, acl.Denial{Reason: acl.DeniedCertificate, Username: cl.CertificateName}, Direct)
		}
	}
	return nil
}

// logOut gives a client the identity of a new connection.
func (a *Access) logOut(cl *Client) {
	cl.setIdentity(identity{user: a.Users().Default(), loggedIn: cl.Embedded || a.allowsAnonymous(), trusted: cl.Embedded})
}

// allowsAnonymous reports whether the default user needs no login.
func (a *Access) allowsAnonymous() bool {
	u := a.Users().Default()
	return u.NoPass() && u.Enabled()
}

func (cl *Client) setIdentity(id identity) {
	cl.identity = id
	cl.setMode(needsACLCheck, !id.trusted && (!id.loggedIn || !id.user.Unrestricted()))
}

// requiresAuth reports whether a restricted client has yet to authenticate.
func (a *Access) requiresAuth(cl *Client) bool { return !cl.identity.loggedIn && !a.allowsAnonymous() }

// MustLogIn reports whether the client has yet to authenticate.
func (c *Call) MustLogIn() bool { return c.Engine.Access.requiresAuth(c.Client) }

// LogIn makes the client the named user, if the password is right.
func (c *Call) LogIn(name, password []byte) error {
	u := c.Engine.Access.Users().Authenticate(name, password)
	if u == nil {
		denial := acl.Denial{Reason: acl.DeniedAuth, Object: string(c.Args[0]), Username: string(name)}
		c.Engine.Access.logDenial(c.Client, nil, denial, c.Context)
		return command.Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	c.Client.setIdentity(identity{user: u, loggedIn: true})
	return nil
}

// Identify returns the user that a peer would be after connecting and, if login
// is not nil, sending it as AUTH's name and password. The user is nil if the peer
// has yet to log in, and the error is that of protected mode. It is for requests
// that come by another protocol: no client is registered.
func (a *Access) Identify(p Peer, login *[2]string) (*acl.User, error) {
	e := a.engine
	cl := &Client{Peer: p, engine: e, connected: e.Clock.Elapsed(), lastActive: e.Clock.Elapsed()}
	if err := a.initIdentity(cl); err != nil {
		return nil, err
	}
	if login != nil {
		c := Call{Engine: e, executor: &e.executor, Client: cl, Context: Direct, Args: [][]byte{[]byte("AUTH")}}
		cl.identity.loggedIn = c.LogIn([]byte(login[0]), []byte(login[1])) == nil
	}
	if !cl.identity.loggedIn {
		return nil, nil
	}
	return cl.identity.user, nil
}

// UsersChanged applies changed users to the connected clients. It closes those
// whose user was deleted, or has lost a channel that they are subscribed to. by is
// the client that made the change, or nil; it still gets its reply.
func (a *Access) UsersChanged(by *Client) {
	for _, cl := range a.engine.clients {
		cl.setIdentity(cl.identity)
		switch {
		case cl.modes&needsACLCheck == 0 || !cl.identity.user.Deleted() && cl.mayKeepSubscriptions():
		case cl == by:
			cl.CloseAfterReply()
		default:
			cl.Kill()
		}
	}
	if a.changed != nil {
		a.changed()
	}
}

// OnUsersChanged has f called by every UsersChanged.
func (a *Access) OnUsersChanged(f func()) { a.changed = f }

func (cl *Client) mayKeepSubscriptions() bool {
	for _, space := range []pubsub.Space{pubsub.Channels, pubsub.Patterns, pubsub.Shards} {
		for _, name := range cl.Subscriptions.Names(space) {
			if !cl.identity.user.AllowsChannel([]byte(name), space == pubsub.Patterns) {
				return false
			}
		}
	}
	return true
}

// authorize returns why a restricted client may not run a request, or nil.
func (a *Access) authorize(cl *Client, r *Request, context Context) error {
	if r.command.Flags&command.NoAuth != 0 || cl.isTriviallyAllowed(r) {
		return nil
	}
	if a.requiresAuth(cl) {
		return command.Error("NOAUTH Authentication required.")
	}
	u := cl.identity.user
	reason, object := a.CheckPermission(u, r.command, r.Args)
	if reason == acl.Allowed {
		return nil
	}
	a.logDenial(cl, r.command, acl.Denial{Reason: reason, Object: object, Username: u.Name()}, context)
	switch context {
	case InScript:
		return command.Error("ERR ACL failure in script: " + acl.Explain(u, reason, object, false))
	case InTransaction:
		return command.Error("NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
			"This command is no longer allowed for the following reason: no permission to " + revokedPermissions[reason])
	default:
		return command.Error("NOPERM " + acl.Explain(u, reason, object, false))
	}
}

// isTriviallyAllowed reports whether a restricted client's request is allowed without finding its keys,
// as most are.
func (cl *Client) isTriviallyAllowed(r *Request) bool {
	cmd := r.command
	if !cl.identity.loggedIn || cmd.Flags&command.PubSub != 0 {
		return false
	}
	if cmd.FirstKey != 0 && len(cmd.Keys) == 1 && cmd.Keys[0].Last == 0 {
		return cl.identity.user.AllowsFast(cmd.ID, r.Args[cmd.FirstKey], cmd.Keys[0].Flags.RequiredAccess())
	}
	return cl.identity.user.AllowsFast(cmd.ID, nil, 0)
}

var revokedPermissions = map[acl.Reason]string{
	acl.DeniedCommand: "execute the command or subcommand",
	acl.DeniedKey:     "touch the specified keys",
	acl.DeniedChannel: "access one of the channels used as arguments",
}

// Permits reports whether a client may run a prepared request, whose command is
// not nil. It logs nothing.
func (a *Access) Permits(cl *Client, r *Request) bool {
	if cl.modes&needsACLCheck == 0 {
		return true
	}
	reason, _ := a.CheckPermission(cl.identity.user, r.command, r.Args)
	return reason == acl.Allowed
}

// CheckPermission returns why a user may not run a request of the right arity, and the
// command, key or channel at fault; or acl.Allowed.
func (a *Access) CheckPermission(u *acl.User, cmd *Command, args [][]byte) (reason acl.Reason, object string) {
	if cmd.Flags&command.NoAuth != 0 {
		return acl.Allowed, ""
	}
	request := a.engine.executor.describeRequest(cmd, args)
	verdict := u.Check(request)
	if verdict.Reason != acl.Allowed {
		object = a.Users().Object(verdict, request)
	}
	request.Args = nil
	return verdict.Reason, object
}

// ReadsAnyKey reports whether the client may read keys that its request does
// not name, as the patterns of SORT do.
func (c *Call) ReadsAnyKey() bool {
	return c.Client.modes&needsACLCheck == 0 || c.Client.identity.user.ReadsAnyKey(c.executor.describeRequest(c.Command, c.Args))
}

// describeRequest returns a request as package acl sees it, valid until the next call.
func (x *Executor) describeRequest(cmd *Command, args [][]byte) *acl.Request {
	r := &x.aclRequest
	*r = acl.Request{Command: cmd.ID, Args: args, Keys: r.Keys[:0]}
	// If the arguments make no sense the handler refuses them, but it may look at
	// the keys that come before the fault. Those are still found, and checked.
	x.keyArgs, _ = cmd.KeysIn(args, x.keyArgs[:0])
	for _, key := range x.keyArgs {
		if key.Flags&command.NotKey == 0 {
			r.Keys = append(r.Keys, acl.Key{Index: key.Index, Access: key.Flags.RequiredAccess()})
		}
	}
	if cmd.Flags&command.PubSub != 0 {
		switch cmd.Name {
		case "publish", "spublish":
			r.FirstChannel, r.EndChannel = 1, 2
		case "subscribe", "ssubscribe", "psubscribe":
			r.FirstChannel, r.EndChannel, r.Patterns = 1, len(args), cmd.Name == "psubscribe"
		}
	}
	return r
}

func (a *Access) logDenial(cl *Client, cmd *Command, d acl.Denial, context Context) {
	e := a.engine
	switch {
	case context == InScript:
		d.Context = "lua"
	case cl.InMulti():
		d.Context = "multi"
	default:
		d.Context = "toplevel"
	}
	a.Users().Log.Add(d, string(cl.appendInfo(nil, cmd)), e.Clock.Now(), e.Config().ACLLogMaxLen)
}
