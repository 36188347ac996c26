package admin

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

func aclCommands() []engine.Command {
	const since = "6.0.0"
	return command.Container(engine.Command{Name: "acl", Arity: -2, Since: since, Summary: "Manages users and their permissions."}, since,
		engine.Command{Name: "SETUSER <name> [<rule> ...]", Arity: -3, Flags: adminFlags, Run: aclSetUser, Tips: allNodesTips,
			Since: since, Summary: "Creates a user or changes its permissions."},
		engine.Command{Name: "GETUSER <name>", Arity: 3, Flags: adminFlags, Run: aclGetUser,
			Since: since, Summary: "Describes a user."},
		engine.Command{Name: "DELUSER <name> ...", Arity: -3, Flags: adminFlags, Run: aclDeleteUser, Tips: allNodesTips,
			Since: since, Summary: "Removes users and closes their connections."},
		engine.Command{Name: "USERS", Arity: 2, Flags: adminFlags, Run: aclUsers,
			Since: since, Summary: "Lists the names of the users."},
		engine.Command{Name: "LIST", Arity: 2, Flags: adminFlags, Run: aclList,
			Since: since, Summary: "Lists the users as an ACL file would."},
		engine.Command{Name: "WHOAMI", Arity: 2, Flags: noScript, Run: aclWhoAmI,
			Since: since, Summary: "Returns the connection's user."},
		engine.Command{Name: "CAT [<category>]", Arity: -2, Flags: noScript, Run: aclCategories,
			Since: since, Summary: "Lists the categories, or the commands in one."},
		engine.Command{Name: "DRYRUN <name> <command> [<arg> ...]", Arity: -4, Flags: adminFlags, Run: aclDryRun,
			Since: "7.0.0", Summary: "Reports whether a user may run a command, without running it."},
		engine.Command{Name: "GENPASS [<bits>]", Arity: -2, Flags: noScript, Run: aclGeneratePassword,
			Since: since, Summary: "Returns a random password."},
		engine.Command{Name: "LOG [<count> | RESET]", Arity: -2, Flags: adminFlags, Run: aclLog,
			Since: since, Summary: "Returns the latest denials, or clears the log."},
		engine.Command{Name: "LOAD", Arity: 2, Flags: adminFlags, Run: aclLoad,
			Since: since, Summary: "Replaces the users with those in the ACL file."},
		engine.Command{Name: "SAVE", Arity: 2, Flags: adminFlags, Run: aclSave, Tips: allNodesTips,
			Since: since, Summary: "Writes the users to the ACL file."})
}

// loadUsers replaces the users with those of the ACL file or the configuration.
func loadUsers(e *engine.Engine) (err error) {
	c := e.Config()
	declared := c.Users
	if c.ACLFile != "" {
		if declared, err = acl.ReadFile(c.Path(c.ACLFile)); err != nil {
			return fmt.Errorf("aclfile: %w", err)
		}
	}
	e.Access.Users().AllChannelsByDefault = c.ACLPubSubDefault == "allchannels"
	return e.Access.Users().Replace(declared, c.RequirePass)
}

// checkUsers detects a default user that needs no password although the configuration suggests
// that it should.
func checkUsers(e *engine.Engine) error {
	c, u := e.Config(), e.Access.Users().Default()
	switch {
	case !u.NoPass() || !u.Enabled():
	case c.RequirePass != "":
		return errors.New("requirepass would have no effect, because the default user is declared with nopass; " +
			"remove one of the two")
	case u.Unrestricted() && (len(c.Users) > 0 || c.ACLFile != ""):
		e.Logger.Warn("The default user needs no password and has all permissions; to disable it, declare: user default off")
	}
	return nil
}

// maxRules bounds one ACL SETUSER, in which each rule is compared with the others.
const maxRules = 4096

func aclSetUser(c *engine.Call) error {
	if len(c.Args)-3 > maxRules {
		return command.Errorf("ERR ACL SETUSER takes at most %d rules at a time", maxRules)
	}
	if err := c.Engine.Access.Users().SetUser(string(c.Args[2]), stringArgs(c, 3)...); err != nil {
		return command.Errorf("ERR %v", err)
	}
	c.Engine.Access.UsersChanged(c.Client)
	return replyOK(c)
}

func aclGetUser(c *engine.Call) error {
	u := c.Engine.Access.Users().User(string(c.Args[2]))
	if u == nil {
		c.Reply.Null()
		return nil
	}
	fields := func(s *acl.Selector) []any {
		return []any{
			"commands", strings.Join(s.Commands(), " "), "keys", strings.Join(s.Keys(), " "),
			"channels", strings.Join(s.Channels(), " "),
		}
	}
	root, others := &u.Selectors()[0], u.Selectors()[1:]
	replyFields(c, slices.Concat(
		[]any{"flags", func() { replySet(c, u.Flags()) }, "passwords", u.PasswordHashes()},
		fields(root),
		[]any{"selectors", func() {
			c.Reply.Array(len(others))
			for i := range others {
				replyFields(c, fields(&others[i])...)
			}
		}})...)
	return nil
}

func aclDeleteUser(c *engine.Call) error {
	names, deleted := stringArgs(c, 2), 0
	if slices.Contains(names, acl.DefaultName) {
		return command.Error("ERR The 'default' user cannot be removed")
	}
	for _, name := range names {
		if c.Engine.Access.Users().Delete(name) {
			deleted++
		}
	}
	c.Engine.Access.UsersChanged(c.Client)
	c.Reply.Int(deleted)
	return nil
}

func aclUsers(c *engine.Call) error {
	users := c.Engine.Access.Users().Users()
	c.Reply.Array(len(users))
	for _, u := range users {
		c.Reply.String(u.Name())
	}
	return nil
}

func aclList(c *engine.Call) error {
	c.Reply.Strings(c.Engine.Access.Users().Lines()...)
	return nil
}

func aclWhoAmI(c *engine.Call) error {
	c.Reply.String(c.Client.User().Name())
	return nil
}

func aclCategories(c *engine.Call) error {
	switch len(c.Args) {
	case 2:
		c.Reply.Strings(c.Engine.Access.Users().Categories()...)
		return nil
	case 3:
		category, known := c.Engine.Access.Users().Categories().Parse(string(c.Args[2]))
		if !known {
			return command.Errorf("ERR Unknown category '%.128s'", c.Args[2])
		}
		return replyCommandNames(c, func(cmd *engine.Command) bool { return cmd.Categories()&category != 0 })
	}
	return c.ErrSubcommand()
}

func aclDryRun(c *engine.Call) error {
	u, request := c.Engine.Access.Users().User(string(c.Args[2])), c.Args[3:]
	cmd := c.Engine.Lookup(request)
	switch {
	case u == nil:
		return command.Errorf("ERR User '%s' not found", c.Args[2])
	case cmd == nil:
		return command.Errorf("ERR Command '%s' not found", request[0])
	case !cmd.Accepts(len(request)):
		return command.ErrArity(cmd.Name)
	}
	reason, object := c.Engine.Access.CheckPermission(u, cmd, request)
	if reason == acl.Allowed {
		return replyOK(c)
	}
	c.Reply.String(acl.Explain(u, reason, object, true))
	return nil
}

func aclGeneratePassword(c *engine.Call) error {
	bits, err := parseOptionalInt(c, 256, math.MinInt64, "")
	if err != nil {
		return err
	}
	if bits <= 0 || bits > 4096 {
		return command.Error("ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096")
	}
	c.Reply.String(randomHex(int(bits+3) / 4))
	return nil
}

func aclLog(c *engine.Call) error {
	log := &c.Engine.Access.Users().Log
	if len(c.Args) == 3 && c.Is(2, "reset") {
		log.Trim(0)
		return replyOK(c)
	}
	count, err := parseOptionalInt(c, 10, math.MinInt64, "")
	if err != nil {
		return err
	}
	entries := log.Newest(int(count))
	c.Reply.Array(len(entries))
	for _, e := range entries {
		replyFields(c, "count", e.Count, "reason", e.Reason.String(), "context", e.Context, "object", e.Object,
			"username", e.Username, "age-seconds", float64(c.Now()-e.Updated.UnixMilli())/1000, "client-info", e.ClientInfo,
			"entry-id", e.ID, "timestamp-created", e.Created.UnixMilli(), "timestamp-last-updated", e.Updated.UnixMilli())
	}
	return nil
}

const errNoACLFile command.Error = "ERR This Redis instance is not configured to use an ACL file. You may want to " +
	"specify users via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis " +
	"configuration file set) in order to store users in the Redis configuration."

func aclLoad(c *engine.Call) error {
	if c.Config().ACLFile == "" {
		return errNoACLFile
	}
	if err := loadUsers(c.Engine); err != nil {
		return command.Errorf("ERR %s. WARNING: ACL errors detected, no change to the previously active ACL rules was performed",
			strings.ReplaceAll(err.Error(), "\n", ". "))
	}
	if err := checkUsers(c.Engine); err != nil {
		c.Engine.Logger.Warn("The next start will fail", "error", err)
	}
	c.Engine.Access.UsersChanged(c.Client)
	return replyOK(c)
}

func aclSave(c *engine.Call) error {
	settings := c.Config()
	if settings.ACLFile == "" {
		return errNoACLFile
	}
	if err := config.ReplaceFile(settings.Path(settings.ACLFile), c.Engine.Access.Users().Lines()); err != nil {
		c.Engine.Logger.Error("Cannot save the ACL file", "error", err)
		return command.Error("ERR There was an error trying to save the ACLs. Please check the server logs for more information")
	}
	return replyOK(c)
}
