package admin

import (
	"bytes"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

func (s *Service) authCommands() []engine.Command {
	const flags = noScript | command.Fast | command.NoAuth | command.AllowBusy
	return []engine.Command{
		{Name: "auth", Arity: -2, Flags: flags, Run: auth,
			Since: "1.0.0", Summary: "Logs in with a password, as the default user or a named one."},
		{Name: "hello", Arity: -1, Flags: flags, Run: s.hello,
			Since: "6.0.0", Summary: "Chooses the protocol, optionally logs in, and describes the server."},
	}
}

func auth(c *engine.Call) error {
	name := []byte(acl.DefaultName)
	switch {
	case len(c.Args) > 3:
		return command.ErrSyntax
	case len(c.Args) == 3:
		name = c.Args[1]
	case c.Engine.Access.Users().Default().NoPass():
		return command.Error("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	if err := c.LogIn(name, c.Args[len(c.Args)-1]); err != nil {
		return err
	}
	return replyOK(c)
}

func (s *Service) hello(c *engine.Call) error {
	protocol := int64(2)
	if c.Reply.RESP3 {
		protocol = 3
	}
	if len(c.Args) > 1 {
		var ok bool
		if protocol, ok = resp.ParseInt(c.Args[1]); !ok {
			return command.Error("ERR Protocol version is not an integer or out of range")
		}
		if protocol != 2 && protocol != 3 {
			return command.Error("NOPROTO unsupported protocol version")
		}
	}
	if err := applyHelloOptions(c); err != nil {
		return err
	}
	c.Client.SetRESP3(protocol == 3)
	replyFields(c, "server", "redis", "version", s.options.RedisVersion, "proto", protocol, "id", c.Client.ID,
		"mode", s.options.Mode, "role", roleName(c.Engine), "modules", []string{})
	return nil
}

func applyHelloOptions(c *engine.Call) error {
	var login [][]byte
	name := c.Client.Name
	for i := 2; i < len(c.Args); i++ {
		switch left := len(c.Args) - 1 - i; {
		case c.Is(i, "auth") && left >= 2:
			login, i = c.Args[i+1:i+3], i+2
		case c.Is(i, "setname") && left >= 1:
			i++
			if !isValidLabel(c.Args[i]) {
				return errBadClientName
			}
			name = string(c.Args[i])
		default:
			return command.Errorf("ERR Syntax error in HELLO option '%s'", c.Args[i])
		}
	}
	if login != nil {
		if err := c.LogIn(login[0], login[1]); err != nil {
			return err
		}
	}
	if c.MustLogIn() {
		return command.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
			"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP " +
			"protocol version at the same time")
	}
	c.Client.Name = name
	return nil
}

const errBadClientName command.Error = "ERR Client names cannot contain spaces, newlines or special characters."

// isValidLabel reports whether text is valid in a row of CLIENT LIST.
func isValidLabel(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return r < '!' || r > '~' })
}

func roleName(e *engine.Engine) string {
	if e.Role().Follows {
		return "replica"
	}
	return "master"
}
