package admin

import (
	"errors"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

// ConfigHook applies a change of settings to a component that does not read them from
// the current Config. It runs under the lock, before the engine has the new Config.
type ConfigHook struct {
	Settings string // the names that trigger it, separated by spaces
	// Apply moves the component from one Config to another. If it or a later
	// hook fails, it is called again with the two swapped.
	Apply func(from, to *config.Config) error
}

func (s *Service) configCommands() []engine.Command {
	return command.Container(engine.Command{Name: "config", Arity: -2, Since: "2.0.0", Summary: "Reads and changes settings."}, "5.0.0",
		engine.Command{Name: "GET <pattern> ...", Arity: -3, Flags: adminFlags, Run: configGet,
			Since: "2.0.0", Summary: "Returns the settings whose names match."},
		engine.Command{Name: "SET <name> <value> [<name> <value> ...]", Arity: -4, Flags: adminFlags, Run: s.configSet, Tips: allNodesTips,
			Since: "2.0.0", Summary: "Changes settings, all of them or none."},
		engine.Command{Name: "REWRITE", Arity: 2, Flags: adminFlags, Run: configRewrite, Tips: allNodesTips,
			Since: "2.8.0", Summary: "Writes the settings into the configuration file."},
		engine.Command{Name: "RESETSTAT", Arity: 2, Flags: adminFlags, Run: s.configResetStat, Tips: allNodesTips,
			Since: "2.0.0", Summary: "Zeroes the counters of INFO."})
}

func configGet(c *engine.Call) error {
	pairs := c.Config().Get(stringArgs(c, 2)...)
	c.Reply.Map(len(pairs))
	for _, pair := range pairs {
		c.Reply.String(pair.Name)
		c.Reply.String(pair.Value)
	}
	return nil
}

func (s *Service) configSet(c *engine.Call) error {
	if len(c.Args)%2 != 0 {
		return command.ErrSyntax
	}
	var changes []config.Pair
	for pair := range slices.Chunk(stringArgs(c, 2), 2) {
		changes = append(changes, config.Pair{Name: pair[0], Value: pair[1]})
	}
	e := c.Engine
	next, err := c.Config().With(c.Client.Local, changes...)
	if err == nil {
		err = s.applyHooks(c.Config(), next, changes)
	}
	if err != nil {
		return command.Errorf("ERR %v", err)
	}
	// Users are updated only now, because a change of password cannot be undone.
	e.Configure(next)
	s.options.OnConfigured(next)
	e.Access.Users().AllChannelsByDefault = next.ACLPubSubDefault == "allchannels"
	e.Access.Users().Log.Trim(next.ACLLogMaxLen)
	if findChanged(changes, "requirepass") != "" {
		e.Access.Users().SetRequirePass(next.RequirePass)
		e.Access.UsersChanged(c.Client)
	}
	return replyOK(c)
}

// findChanged returns the first of the named settings that is among the changes, or "".
func findChanged(changes []config.Pair, settings string) string {
	for _, change := range changes {
		if name := strings.ToLower(change.Name); slices.Contains(strings.Fields(settings), name) {
			return name
		}
	}
	return ""
}

func (s *Service) applyHooks(from, to *config.Config, changes []config.Pair) error {
	var tried []ConfigHook
	for _, r := range s.options.ConfigHooks {
		name := findChanged(changes, r.Settings)
		if name == "" {
			continue
		}
		tried = append(tried, r)
		err := r.Apply(from, to)
		if err == nil {
			continue
		}
		for _, r := range tried {
			if err := r.Apply(to, from); err != nil {
				s.engine.Logger.Error("Cannot undo a part of a failed CONFIG SET", "settings", r.Settings, "error", err)
			}
		}
		return &config.SetError{Name: name, Reason: err.Error()}
	}
	return nil
}

func configRewrite(c *engine.Call) error {
	settings := c.Config().Clone()
	if c.Engine.Access.Users().Default().NoPass() {
		settings.RequirePass = "" // ACL SETUSER has overridden it
	}
	var users []config.User
	if settings.ACLFile == "" {
		users = c.Engine.Access.Users().Declarations(settings)
	}
	switch err := settings.Rewrite(users); {
	case errors.Is(err, config.ErrNoFile):
		return command.Errorf("ERR %v", err)
	case err != nil:
		return command.Errorf("ERR Rewriting config file: %v", err)
	}
	c.Engine.Logger.Info("Rewrote the configuration file", "file", c.Config().File)
	return replyOK(c)
}

func (s *Service) configResetStat(c *engine.Call) error {
	c.Engine.ResetStats()
	s.options.OnResetStats()
	_, freed := c.Engine.Keys.LazyFreeStats()
	s.meters = meters{freedBefore: freed}
	return replyOK(c)
}
