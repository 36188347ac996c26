package admin

import (
	"math"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

func (s *Service) topkeysCommands() []engine.Command {
	const (
		flags = command.Admin | command.NoScript | command.Stale
		since = "8.8.0"
		tips  = nondeterministicTip + " request_policy:all_shards response_policy:special"
	)
	return command.Container(engine.Command{Name: "topkeys", Arity: -2, Since: since, Summary: "Lists hot keys, big keys and prefixes."}, since,
		engine.Command{Name: "HOT [<count>]", Arity: -2, Flags: flags, Run: topkeys(s.replyHotKeys), Tips: tips,
			Since: since, Summary: "Returns the keys used most in the last seconds, from a sample of commands."},
		engine.Command{Name: "BIG [<count>]", Arity: -2, Flags: flags, Run: topkeys(s.replyBigKeys), Tips: tips,
			Since: since, Summary: "Returns the largest keys found so far."},
		engine.Command{Name: "PREFIXES [<count>]", Arity: -2, Flags: flags, Run: topkeys(s.replyPrefixes), Tips: tips,
			Since: since, Summary: "Returns the key prefixes that take the most memory."})
}

func topkeys(reply func(c *engine.Call, viewer Viewer, count int)) func(*engine.Call) error {
	return func(c *engine.Call) error {
		count, err := parseOptionalInt(c, 10, 1, "ERR count should be greater than 0")
		if err != nil {
			return err
		}
		var viewer Viewer
		if !c.ReadsAnyKey() {
			viewer = Viewer{c.Client.User(), c.Command}
		}
		c.DependOnAll()
		reply(c, viewer, int(count))
		return nil
	}
}

func (s *Service) replyHotKeys(c *engine.Call, viewer Viewer, count int) {
	keys := s.HotKeys(viewer, count)
	c.Reply.Array(len(keys))
	for _, k := range keys {
		replyFields(c, "key", k.Name, "db", k.DB, "calls-per-second", int64(math.Ceil(k.PerSecond)))
	}
}

func (s *Service) replyBigKeys(c *engine.Call, viewer Viewer, count int) {
	keys := s.BigKeys(viewer, count)
	c.Reply.Array(len(keys))
	for _, k := range keys {
		replyFields(c, "key", k.Name, "db", k.DB, "type", k.Type, "bytes", k.Bytes)
	}
}

func (s *Service) replyPrefixes(c *engine.Call, viewer Viewer, count int) {
	report := s.Prefixes(viewer, count)
	replyFields(c, "complete", func() { c.Reply.Flag(report.Complete) }, "age-ms", report.Age.Milliseconds(), "prefixes", func() {
		c.Reply.Array(len(report.Prefixes))
		for _, p := range report.Prefixes {
			replyFields(c, "prefix", p.Name, "keys", p.Keys, "bytes", p.Bytes)
		}
	})
}
