package admin

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
)

func clientCommands() []engine.Command {
	return command.Container(engine.Command{Name: "client", Arity: -2, Since: "2.4.0", Summary: "Inspects and controls connections."}, "5.0.0",
		append([]engine.Command{
			{Name: "ID", Arity: 2, Flags: noScript, Run: clientID,
				Since: "5.0.0", Summary: "Returns the connection's ID."},
			{Name: "INFO", Arity: 2, Flags: noScript, Run: clientInfo, Tips: nondeterministicTip,
				Since: "6.2.0", Summary: "Describes the connection."},
			{Name: "LIST [TYPE <type> | ID <id> ...]", Arity: -2, Flags: adminFlags, Run: clientList, Tips: nondeterministicTip,
				Since: "2.4.0", Summary: "Describes all connections, or some."},
			{Name: "KILL <ip:port> | <ID|TYPE|USER|ADDR|LADDR|MAXAGE|SKIPME> <value> ...", Arity: -3, Flags: adminFlags, Run: clientKill,
				Since: "2.4.0", Summary: "Closes the connections that match every filter."},
			{Name: "GETNAME", Arity: 2, Flags: noScript, Run: clientGetName,
				Since: "2.6.9", Summary: "Returns the connection's name."},
			{Name: "SETNAME <name>", Arity: 3, Flags: noScript, Run: clientSetName, Tips: allNodesTips,
				Since: "2.6.9", Summary: "Names the connection."},
			{Name: "SETINFO <LIB-NAME|LIB-VER> <value>", Arity: 4, Flags: noScript, Run: clientSetInfo, Tips: allNodesTips,
				Since: "7.2.0", Summary: "Records which library the connection comes from."},
			{Name: "PAUSE <milliseconds> [WRITE|ALL]", Arity: -3, Flags: adminFlags, Run: clientPause,
				Since: "3.0.0", Summary: "Pauses writes, or all commands, for a duration."},
			{Name: "UNPAUSE", Arity: 2, Flags: adminFlags, Run: clientUnpause,
				Since: "6.2.0", Summary: "Ends a pause."},
			{Name: "UNBLOCK <id> [TIMEOUT|ERROR]", Arity: -3, Flags: adminFlags, Run: clientUnblock,
				Since: "5.0.0", Summary: "Ends another connection's blocked command."},
			{Name: "REPLY <ON|OFF|SKIP>", Arity: 3, Flags: noScript, Run: clientReply,
				Since: "3.2.0", Summary: "Turns replies on or off, or drops the next one."},
			{Name: "NO-EVICT <ON|OFF>", Arity: 3, Flags: adminFlags, Run: clientNoEvict,
				Since: "7.0.0", Summary: "Exempts the connection from maxmemory-clients."},
			{Name: "NO-TOUCH <ON|OFF>", Arity: 3, Flags: noScript, Run: clientNoTouch,
				Since: "7.2.0", Summary: "Keeps the connection's commands from updating the access time of keys."},
		}, trackingSubcommands()...)...)
}

func clientID(c *engine.Call) error {
	c.Reply.Int64(c.Client.ID)
	return nil
}

func clientInfo(c *engine.Call) error { return replyClients(c, []*engine.Client{c.Client}) }

func replyClients(c *engine.Call, clients []*engine.Client) error {
	var rows []byte
	for _, cl := range clients {
		rows = append(cl.AppendInfo(rows), '\n')
		if err := c.CheckReplyOf(len(rows)); err != nil {
			return err
		}
	}
	c.Reply.Verbatim("txt", string(rows))
	return nil
}

func clientList(c *engine.Call) error {
	switch {
	case len(c.Args) == 2:
		return replyClients(c, c.Engine.Clients())
	case len(c.Args) == 4 && c.Is(2, "type"):
		filter, err := typeFilter(string(c.Args[3]))
		if err != nil {
			return err
		}
		return replyClients(c, matchingClients(c.Engine, filter))
	case len(c.Args) > 3 && c.Is(2, "id"):
		var clients []*engine.Client
		for i := 3; i < len(c.Args); i++ {
			id, err := c.IntIn(i, math.MinInt64, math.MaxInt64, "ERR Invalid client ID")
			if err != nil {
				return err
			}
			if cl := c.Engine.Client(id); cl != nil {
				clients = append(clients, cl)
			}
		}
		// One client with a long name may be named any number of times.
		err := c.CheckReplyParts(func(yield func(int) bool) {
			engine.MeasureEach(clients, func(cl *engine.Client) int { return len(cl.AppendInfo(nil)) }, yield)
		})
		if err != nil {
			return err
		}
		return replyClients(c, clients)
	}
	return command.ErrSyntax
}

type clientFilter func(*engine.Client) bool

func matchingClients(e *engine.Engine, filters ...clientFilter) []*engine.Client {
	return slices.DeleteFunc(e.Clients(), func(cl *engine.Client) bool {
		return slices.ContainsFunc(filters, func(matches clientFilter) bool { return !matches(cl) })
	})
}

func typeFilter(name string) (clientFilter, error) {
	switch strings.ToLower(name) {
	case "normal":
		return func(cl *engine.Client) bool { return !cl.Subscribed() && cl.Link() == engine.NoLink }, nil
	case "pubsub":
		return (*engine.Client).Subscribed, nil
	case "master":
		return func(cl *engine.Client) bool { return cl.Link() == engine.PrimaryLink }, nil
	case "replica", "slave":
		return func(cl *engine.Client) bool { return cl.Link() == engine.ReplicaLink }, nil
	}
	return nil, command.Errorf("ERR Unknown client type '%s'", name)
}

// killFilter reads the filter of CLIENT KILL whose name is argument i.
func killFilter(c *engine.Call, i int) (clientFilter, error) {
	switch value := string(c.Args[i+1]); strings.ToLower(string(c.Args[i])) {
	case "id":
		id, err := c.IntIn(i+1, 1, math.MaxInt64, "ERR client-id should be greater than 0")
		return func(cl *engine.Client) bool { return cl.ID == id }, err
	case "maxage":
		seconds, err := c.IntIn(i+1, math.MinInt64, math.MaxInt64, "ERR maxage is not an integer or out of range")
		if err == nil && seconds <= 0 {
			err = command.Error("ERR maxage should be greater than 0")
		}
		return func(cl *engine.Client) bool { return int64(cl.Age().Seconds()) >= seconds }, err
	case "type":
		return typeFilter(value)
	case "addr":
		return func(cl *engine.Client) bool { return cl.Addr == value }, nil
	case "laddr":
		return func(cl *engine.Client) bool { return cl.LocalAddr == value }, nil
	case "user":
		if user := c.Engine.Access.Users().User(value); user != nil {
			return func(cl *engine.Client) bool { return cl.User() == user }, nil
		}
		return nil, command.Errorf("ERR No such user '%s'", value)
	case "skipme":
		if skip := c.Is(i+1, "yes"); skip || c.Is(i+1, "no") {
			return func(cl *engine.Client) bool { return !skip || cl != c.Client }, nil
		}
	}
	return nil, command.ErrSyntax
}

func clientKill(c *engine.Call) error {
	if len(c.Args) == 3 {
		if kill(c, func(cl *engine.Client) bool { return cl.Addr == string(c.Args[2]) }) == 0 {
			return command.Error("ERR No such client")
		}
		return replyOK(c)
	}
	// A filter that is given twice counts as its last.
	filters := map[string]clientFilter{"skipme": func(cl *engine.Client) bool { return cl != c.Client }}
	for i := 2; i < len(c.Args); i += 2 {
		if i+1 == len(c.Args) {
			return command.ErrSyntax
		}
		filter, err := killFilter(c, i)
		if err != nil {
			return err
		}
		filters[strings.ToLower(string(c.Args[i]))] = filter
	}
	c.Reply.Int(kill(c, slices.Collect(maps.Values(filters))...))
	return nil
}

func kill(c *engine.Call, filters ...clientFilter) int {
	matched := matchingClients(c.Engine, filters...)
	for _, cl := range matched {
		if cl == c.Client {
			cl.CloseAfterReply()
		} else {
			cl.Kill()
		}
	}
	return len(matched)
}

// evictClients keeps the clients' buffers within maxmemory-clients, by closing
// the largest.
func (s *Service) evictClients() {
	const minLimit = 128 << 10 // a smaller limit would close clients that do nothing unusual
	c := s.engine.Config()
	limit := c.MaxMemoryClients
	if limit < 0 {
		limit = c.MaxMemory / 100 * -limit
	}
	if limit == 0 {
		return
	}
	clients := s.engine.Clients()
	excess := clientMemory(clients) - max(limit, minLimit)
	if excess <= 0 {
		return
	}
	slices.SortFunc(clients, func(a, b *engine.Client) int { return cmp.Compare(b.Memory(), a.Memory()) })
	for _, cl := range clients {
		if size := cl.Memory(); excess > 0 && size > 0 && !cl.NoEvict && !cl.Embedded {
			s.engine.Logger.Warn("Closing a client to stay within maxmemory-clients", "id", cl.ID, "client", cl.Addr, "bytes", size)
			cl.Kill()
			s.meters.evictedClients++
			excess -= size
		}
	}
}

func clientMemory(clients []*engine.Client) (total int64) {
	for _, cl := range clients {
		total += cl.Memory()
	}
	return total
}

func clientGetName(c *engine.Call) error {
	if c.Client.Name == "" {
		c.Reply.Null()
	} else {
		c.Reply.String(c.Client.Name)
	}
	return nil
}

func clientSetName(c *engine.Call) error {
	if !isValidLabel(c.Args[2]) {
		return errBadClientName
	}
	c.Client.Name = string(c.Args[2])
	return replyOK(c)
}

func clientSetInfo(c *engine.Call) error {
	field := &c.Client.LibName
	if c.Is(2, "lib-ver") {
		field = &c.Client.LibVersion
	} else if !c.Is(2, "lib-name") {
		return command.Errorf("ERR Unrecognized option '%s'", c.Args[2])
	}
	if !isValidLabel(c.Args[3]) {
		return command.Errorf("ERR %s cannot contain spaces, newlines or special characters.", c.Args[2])
	}
	*field = string(c.Args[3])
	return replyOK(c)
}

func clientPause(c *engine.Call) error {
	all := len(c.Args) == 3 || c.Is(3, "all")
	switch {
	case len(c.Args) > 4:
		return c.ErrSubcommand()
	case !all && !c.Is(3, "write"):
		return command.Error("ERR CLIENT PAUSE mode must be WRITE or ALL")
	}
	d, err := c.TimeoutMillis(2)
	if err != nil {
		return err
	}
	if d > 0 {
		c.Engine.Pause(d, all)
	}
	return replyOK(c)
}

func clientUnpause(c *engine.Call) error {
	c.Engine.Unpause()
	return replyOK(c)
}

func clientUnblock(c *engine.Call) error {
	var outcome error
	switch {
	case len(c.Args) > 4:
		return c.ErrSubcommand()
	case len(c.Args) == 3 || c.Is(3, "timeout"):
	case c.Is(3, "error"):
		outcome = command.Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")
	default:
		return command.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, err := c.Int(2)
	if err != nil {
		return err
	}
	cl := c.Engine.Client(id)
	c.Reply.Flag(cl != nil && cl.Unblock(outcome))
	return nil
}

func clientReply(c *engine.Call) error {
	mode, known := map[string]engine.ReplyMode{
		"on": engine.ReplyOn, "off": engine.ReplyOff, "skip": engine.ReplySkip,
	}[strings.ToLower(string(c.Args[2]))]
	if !known {
		return command.ErrSyntax
	}
	// The array of EXEC needs a reply for each command.
	c.Client.SetReplyMode(mode)
	if mode == engine.ReplyOn || c.Context == engine.InTransaction {
		c.Reply.OK()
	}
	return nil
}

func clientNoEvict(c *engine.Call) error { return setSwitch(c, &c.Client.NoEvict) }

func clientNoTouch(c *engine.Call) error { return setSwitch(c, &c.Client.NoTouch) }

func setSwitch(c *engine.Call, on *bool) error {
	if !c.Is(2, "on") && !c.Is(2, "off") {
		return command.ErrSyntax
	}
	*on = c.Is(2, "on")
	return replyOK(c)
}
