package group

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
	"github.com/redstart-db/redstart/internal/replication/raft"
)

// linkProtocol's version covers the formats of member statuses, of Raft messages and
// of the journal entries in them.
var linkProtocol = peerlink.Protocol{
	Command: "GROUP", Subcommand: "LINK", Version: "2",
	VersionError: "ERR This release speaks version %s between members: upgrade every member to the same release",
}

// Commands returns the subcommands of GROUP, each named by its usage. They may be
// registered before Start.
func (g *Group) Commands() []engine.Command {
	return peerlink.Subcommands(g.started.Load, []engine.Command{
		{Name: "STATUS", Arity: 2, Run: g.handleStatus, Summary: "Describes the group and its members, in JSON."},
		{Name: "HANDOVER [<address>]", Arity: -2, Run: g.addressCommand(g.transferLeadershipTo),
			Summary: "Makes a follower the primary, and closes the connection."},
		{Name: "ADD <address> [<replaced address>]", Arity: -3, Run: g.addressCommand(g.addMember),
			Summary: "Adds an empty node as a learner, and closes the connection."},
		{Name: "REMOVE <address>", Arity: 3, Run: g.addressCommand(g.removeMember), Summary: "Removes a member, and closes the connection."},
		{Name: "LINK <version> <sender> WATCH|RAFT ...", Arity: -5, Run: linkProtocol.Handler(g.routeLink), Summary: "Is sent by other members."},
	}...)
}

func (g *Group) handleStatus(c *engine.Call) error {
	text, err := json.Marshal(g.Status())
	c.Reply.Bulk(text)
	return err
}

func (g *Group) routeLink(c *engine.Call) (func(net.Conn), error) {
	sender, m := string(c.Args[3]), g.member.Load()
	switch {
	case c.Is(4, "watch") && len(c.Args) == 5:
		return g.sendStatuses, nil
	case !c.Is(4, "raft") || len(c.Args) != 7:
		return nil, command.ErrSyntax
	case m == nil:
		return nil, command.Error("ERR This node is in no group yet")
	case !c.Is(5, hex.EncodeToString(m.group[:])):
		return nil, command.Error("ERR This node belongs to another group")
	case !c.Is(6, strconv.FormatUint(g.id, 10)):
		return nil, command.Error("ERR This node is another member")
	}
	return func(nc net.Conn) {
		if err := m.Serve(nc); err != nil && g.ctx.Err() == nil {
			g.log.Warn("Invalid message from a member", "address", sender, "error", err)
		}
	}, nil
}

// addressCommand returns the handler of a slow change whose arguments are addresses.
func (g *Group) addressCommand(change func(context.Context, []string) error) func(*engine.Call) error {
	return func(c *engine.Call) error {
		var addrs []string
		for _, arg := range c.Args[2:] {
			if err := config.CheckAddress(string(arg)); err != nil {
				return command.Errorf("ERR %v", err)
			}
			addrs = append(addrs, string(arg))
		}
		return g.RunAsync(c, func(ctx context.Context) error { return change(ctx, addrs) })
	}
}

// RunAsync runs change without the engine's lock, replies, and closes the connection. It hijacks the
// connection, since those of clients are closed when the primary changes.
func (g *Group) RunAsync(c *engine.Call, change func(context.Context) error) error {
	return c.Hijack(engine.HiddenLink, func(nc net.Conn) {
		ctx, cancel := context.WithTimeout(g.ctx, g.changeTimeout())
		defer cancel()
		var w resp.Writer
		var reply command.Error
		switch err := change(ctx); {
		case err == nil:
			w.OK()
		case errors.As(err, &reply):
			w.Error(string(reply))
		case errors.Is(err, context.DeadlineExceeded):
			w.Error("ERR The change was not confirmed in time, and may or may not take effect")
		default:
			w.Error("ERR " + err.Error())
		}
		_, _ = nc.Write(w.Buf)
	})
}

var errTooManyAddresses = errors.New("too many addresses")

// requireLeader returns the member and its status, or an error unless it leads.
func (g *Group) requireLeader() (*member, Status, error) {
	s := g.Status()
	if primary := s.Primary(); !s.IsLeader && primary != nil {
		return nil, s, fmt.Errorf("%w; %s is", raft.ErrNotPrimary, primary.Addr)
	} else if !s.IsLeader {
		return nil, s, errors.New("the group has no primary")
	}
	return g.member.Load(), s, nil
}

// TransferLeadership makes a follower the primary, if this node is, and waits until the paused writes have
// been rejected. The caller does not hold the engine's lock.
func (g *Group) TransferLeadership() error {
	if g.state.Load() != leading {
		return nil
	}
	ctx, cancel := context.WithTimeout(g.ctx, g.changeTimeout())
	defer cancel()
	if err := g.transferLeadershipTo(ctx, nil); err != nil {
		return err
	}
	for g.state.Load() == leading && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(stepDownGrace)
	return nil
}

// Failover asks the primary, wherever it is, to transfer leadership. It does not wait.
func (g *Group) Failover() error { return g.failover(nil) }

// RequestLeadership is Failover with this follower as the transferee.
func (g *Group) RequestLeadership() error {
	self := g.Status().Self()
	if self == nil || self.Role != Follower {
		return errors.New("this node is not in sync with a primary")
	}
	return g.failover([]string{self.Addr})
}

func (g *Group) failover(transferee []string) error {
	s := g.Status()
	primary := s.Primary()
	if primary == nil || s.find(func(m Member) bool { return m.Role == Follower }) == nil {
		return errors.New("no follower is eligible to lead")
	}
	go func() {
		ctx, cancel := context.WithTimeout(g.ctx, peerlink.HandshakeTimeout(g.config()))
		defer cancel()
		var conn *respclient.Conn
		var err error
		if primary.Self {
			err = g.TransferLeadership()
		} else if conn, _, err = respclient.Call(ctx, g.Dial, primary.Addr, append([]string{"GROUP", "HANDOVER"}, transferee...)...); err == nil {
			_ = conn.Close()
		}
		if err != nil {
			g.log.Warn("A failover requested by a client failed", "error", err)
		}
	}()
	return nil
}

func (g *Group) transferLeadershipTo(ctx context.Context, addrs []string) error {
	m, s, err := g.requireLeader()
	if err != nil {
		return err
	}
	transferees := s.eligibleFollowers()
	if len(addrs) > 1 {
		return errTooManyAddresses
	} else if len(addrs) == 1 {
		transferee := s.MemberAt(addrs[0])
		if transferee == nil || transferee.Self {
			return errUnlessSelf(transferee, addrs[0])
		}
		transferees = slices.DeleteFunc(transferees, func(id uint64) bool { return id != transferee.ID })
	}
	if len(transferees) == 0 {
		return errors.New("no follower is eligible to lead")
	}
	// Writes are paused meanwhile, and then get READONLY. During a busy script none can start, and its own
	// are rolled back.
	e := g.Engine
	isPausing := false
	e.DoNow(func() {
		isPausing = !e.IsBusy() && !e.Paused()
		if isPausing {
			e.Pause(g.changeTimeout(), false)
		}
	})
	if err = m.TransferLeadership(ctx, transferees); err != nil && isPausing {
		_ = e.Do(e.Unpause)
	}
	return err
}

func errUnlessSelf(m *Member, addr string) error {
	if m != nil {
		return nil
	}
	return fmt.Errorf("%s is not a member", addr)
}

func (g *Group) addMember(ctx context.Context, addrs []string) error {
	m, s, err := g.requireLeader()
	if err != nil {
		return err
	}
	added := raft.Member{Addr: addrs[0]}
	switch old := s.MemberAt(addrs[len(addrs)-1]); {
	case len(addrs) > 2:
		return errTooManyAddresses
	case s.MemberAt(added.Addr) != nil:
		return fmt.Errorf("%s is a member already. A member that restarts empty rejoins automatically", added.Addr)
	case len(addrs) == 1:
	case old == nil:
		return errUnlessSelf(nil, addrs[1])
	case old.Self:
		return errors.New("the primary cannot be replaced: transfer leadership first")
	default:
		added.Replaces = old.ID
	}
	var incompatibility error
	err = g.watch(ctx, added.Addr, func(_ context.Context, c *memberStatus) bool {
		added.ID, incompatibility = c.ID, g.checkCompatible(c)
		if c.Group == m.group {
			incompatibility = errors.New("it has been a member before, and needs an empty data directory")
		}
		return false
	})
	if err = cmp.Or(err, incompatibility); err != nil {
		return fmt.Errorf("cannot add %s: %w", added.Addr, err)
	}
	return m.Add(ctx, added)
}

func (g *Group) removeMember(ctx context.Context, addrs []string) error {
	m, s, err := g.requireLeader()
	if err != nil {
		return err
	}
	removed := s.MemberAt(addrs[0])
	if removed == nil {
		return errUnlessSelf(nil, addrs[0])
	}
	voters, alive := 0, 0
	for _, other := range s.Members {
		if other.IsVoter && other.ID != removed.ID {
			voters++
			if other.Role != Down {
				alive++
			}
		}
	}
	if !removed.Self && alive <= voters/2 {
		return fmt.Errorf("without %s only %d of %d voters would be up, which is not a majority", removed.Addr, alive, voters)
	}
	return m.Remove(ctx, removed.ID)
}
