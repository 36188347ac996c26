package stream

import (
	"math"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
)

const errGroupNeedsKey command.Error = "ERR The XGROUP subcommand requires the key to exist. " +
	"Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically."

// streamGroup is a consumer group, or nil, and the open key of its stream.
type streamGroup struct {
	*Group
	stream streamKey
}

func openGroup(c *engine.Call, i int, name []byte, use engine.Use) (g streamGroup, err error) {
	g.stream, err = openStream(c, i, use)
	if g.stream.Stream != nil {
		g.Group = g.stream.Group(name)
	}
	return g, err
}

// openExistingGroup opens the key and group that are the first two arguments.
func openExistingGroup(c *engine.Call, use engine.Use) (streamGroup, error) {
	g, err := openGroup(c, 1, c.Args[2], use)
	if err == nil && g.Group == nil {
		err = command.Errorf("NOGROUP No such key '%s' or consumer group '%s'", c.Args[1], c.Args[2])
	}
	return g, err
}

// openSubcommandGroup opens the key and group that follow a subcommand.
func openSubcommandGroup(c *engine.Call, use engine.Use, noKey error) (streamGroup, error) {
	g, err := openGroup(c, 2, c.Args[3], use)
	switch {
	case err != nil:
		return g, err
	case g.stream.Stream == nil:
		return g, noKey
	case g.Group == nil:
		return g, command.Errorf("NOGROUP No such consumer group '%s' for key name '%s'", c.Args[3], c.Args[2])
	}
	return g, nil
}

func errStreamSubcommand(c *engine.Call, parent string) error {
	return command.Errorf("ERR unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.", c.Args[1], parent)
}

// effect starts a journaled command on the group, of the given words, the key,
// the group's name and n more. It returns nil if nothing is journaled.
func (g *streamGroup) effect(c *engine.Call, n int, words ...string) *resp.Writer {
	w := c.Effect(len(words) + 2 + n)
	if w != nil {
		for _, word := range words {
			w.String(word)
		}
		w.Bulk(g.stream.key.Name)
		w.String(g.Name())
	}
	return w
}

// signalReaders retries the group's blocked readers.
func (g *streamGroup) signalReaders(c *engine.Call) { c.SignalGroup(g.stream.key, g.Name(), false) }

// signalClaimers retries those of them that wait for a pending entry to be idle.
func (g *streamGroup) signalClaimers(c *engine.Call) { c.SignalGroup(g.stream.key, g.Name(), true) }

// journalPosition journals where the group is in its stream.
//
// A replica caps ENTRIESREAD at the stream's entries-added. If XSETID has lowered
// that below EntriesRead, it is raised for the duration of the XGROUP SETID.
func (g *streamGroup) journalPosition(c *engine.Call) {
	if s := &g.stream; g.EntriesRead > s.Added && s.checkCounters(s.Counters) == nil {
		s.journalEntriesAdded(c, g.EntriesRead)
		defer s.journalEntriesAdded(c, s.Added)
	}
	if w := g.effect(c, 3, "XGROUP", "SETID"); w != nil {
		writeStreamID(w, g.LastID)
		w.String("ENTRIESREAD")
		w.BulkInt(g.EntriesRead)
	}
}

// touchConsumer returns the consumer with name, which is created if needed, and updates its
// seen time. That update alone is not journaled.
func (g *streamGroup) touchConsumer(c *engine.Call, name []byte) *Consumer {
	consumer := g.Consumer(name)
	if consumer == nil {
		g.stream.edit()
		consumer = g.AddConsumer(name, c.Now())
		g.stream.notify(c, "xgroup-createconsumer")
		if w := g.effect(c, 1, "XGROUP", "CREATECONSUMER"); w != nil {
			w.Bulk(name)
		}
	}
	consumer.Seen = c.Now()
	return consumer
}

func parseGroupOptions(c *engine.Call, mayCreate bool) (entriesRead int64, create bool, err error) {
	entriesRead = Unknown
	for i := 5; i < len(c.Args) && err == nil; i++ {
		switch {
		case mayCreate && c.Is(i, "mkstream"):
			create = true
		case i+1 < len(c.Args) && c.Is(i, "entriesread"):
			i++
			entriesRead, err = c.Int(i)
			if entriesRead < Unknown && c.Context == engine.Replayed {
				entriesRead = math.MaxInt64 // The counter overflowed in the server that wrote this effect.
			} else if err == nil && entriesRead < Unknown {
				err = command.Error("ERR value for ENTRIESREAD must be positive or -1")
			}
		default:
			err = errStreamSubcommand(c, "XGROUP")
		}
	}
	return entriesRead, create, err
}

func xgroupCreate(c *engine.Call) error {
	entriesRead, create, err := parseGroupOptions(c, true)
	if err != nil {
		return err
	}
	g, err := openGroup(c, 2, c.Args[3], engine.Writing)
	s := &g.stream
	switch {
	case err != nil:
		return err
	case s.Stream == nil && !create:
		return errGroupNeedsKey
	case len(c.Args) > 8:
		return errStreamSubcommand(c, "XGROUP")
	}
	var id ID
	if string(c.Args[4]) != "$" {
		if id, err = parseStreamID(c.Args[4], 0); err != nil {
			return err
		}
	} else if s.Stream != nil {
		id = s.LastID
	}
	if g.Group != nil {
		return command.Error("BUSYGROUP Consumer Group name already exists")
	}
	s.editOrCreate(c)
	s.AddGroup(c.Args[3], id, min(entriesRead, s.Added))
	c.EffectOf("XGROUP", c.Args[1:]...)
	s.notify(c, "xgroup-create")
	c.Reply.OK()
	return nil
}

func xgroupSetID(c *engine.Call) error {
	entriesRead, _, err := parseGroupOptions(c, false)
	if err != nil {
		return err
	}
	g, err := openSubcommandGroup(c, engine.Writing, errGroupNeedsKey)
	if err != nil {
		return err
	}
	if len(c.Args) > 7 {
		return errStreamSubcommand(c, "XGROUP")
	}
	id := g.stream.LastID
	if string(c.Args[4]) != "$" {
		if id, err = parseStreamBound(c.Args[4], 0); err != nil {
			return err
		}
	}
	if !c.FromJournal() {
		entriesRead = min(entriesRead, g.stream.Added)
	}
	g.stream.edit()
	g.SetLastID(id)
	g.EntriesRead = entriesRead
	g.signalReaders(c)
	g.stream.notify(c, "xgroup-setid")
	g.journalPosition(c)
	c.Reply.OK()
	return nil
}

func xgroupDestroy(c *engine.Call) error {
	g, err := openGroup(c, 2, c.Args[3], engine.Writing)
	switch {
	case err != nil:
		return err
	case g.stream.Stream == nil:
		return errGroupNeedsKey
	case g.Group != nil:
		g.stream.edit()
		g.signalReaders(c)
		g.stream.RemoveGroup(g.Group)
		g.stream.notify(c, "xgroup-destroy")
	}
	c.Reply.Flag(g.Group != nil)
	return nil
}

func xgroupCreateConsumer(c *engine.Call) error {
	g, err := openSubcommandGroup(c, engine.Writing, errGroupNeedsKey)
	if err != nil {
		return err
	}
	missing := g.Consumer(c.Args[4]) == nil
	c.Reply.Flag(missing)
	if missing {
		g.touchConsumer(c, c.Args[4])
	}
	return nil
}

func xgroupDelConsumer(c *engine.Call) error {
	g, err := openSubcommandGroup(c, engine.Writing, errGroupNeedsKey)
	if err != nil {
		return err
	}
	pending := 0
	if consumer := g.Consumer(c.Args[4]); consumer != nil {
		pending = consumer.PendingLen()
		g.stream.edit()
		g.RemoveConsumer(consumer)
		g.stream.notify(c, "xgroup-delconsumer")
	}
	c.Reply.Int(pending)
	return nil
}

func xgroupHelp(c *engine.Call) error {
	return c.Help("XGROUP",
		"CREATE <key> <group> <id|$> [MKSTREAM] [ENTRIESREAD <n>]",
		"    Add a group that reads what follows <id>. MKSTREAM allows a missing key.",
		"    ENTRIESREAD says how many entries were added up to <id>, for the lag.",
		"CREATECONSUMER <key> <group> <consumer>",
		"    Add a consumer to the group.",
		"DELCONSUMER <key> <group> <consumer>",
		"    Drop a consumer and its pending entries.",
		"DESTROY <key> <group>",
		"    Drop the group with its consumers and pending entries.",
		"SETID <key> <group> <id|$> [ENTRIESREAD <n>]",
		"    Make the group read what follows <id>.")
}
