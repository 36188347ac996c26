package server

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/replication/group"
	"github.com/redstart-db/redstart/internal/replication/relay"
	"github.com/redstart-db/redstart/internal/replication/sentinel"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// membership holds the server's group components, which are used only by a member.
type membership struct {
	group.Group
	relay      relay.Relay
	recipients atomic.Pointer[relay.Recipients] // of a group outside cluster mode
	// sentinelServer serves the Sentinel port. It is a separate Server, so that it has the same
	// authentication, limits and messages, and never waits for this one's lock.
	sentinelServer *Server
}

// groupCommands returns GROUP, if the server is a member or serves the Sentinel port.
func (s *Server) groupCommands() []engine.Command {
	if !s.isGroupMember() && s.options.sentinel == nil {
		return nil
	}
	parent := engine.Command{Name: "group", Arity: -2, Since: RedisVersion, Summary: "Shows or changes the server's group."}
	return command.InGroup("server", command.Container(parent, RedisVersion, append(s.membership.Commands(), s.membership.relay.Command())...))
}

func (s *Server) isGroupMember() bool { return s.options.Config.Grouped() }

// joinGroup starts the group, which later ends the loading state.
func (s *Server) joinGroup() error {
	m := &s.membership
	changed := m.updateRecipients
	if c := s.options.Config; c.SentinelPort != 0 {
		state := &sentinel.Sentinel{Failover: m.Failover, DownAfter: time.Duration(c.GroupElectionTimeout) * time.Millisecond}
		sentinelServer, err := Open(Options{
			Config: sentinelConfig(c), FS: vfs.NewMem(), Listen: true, sentinel: state,
			sentinelReserve: s.inboundReserve("http", vfs.DescriptorLimit()),
		})
		if err != nil {
			return errors.Join(errors.New("cannot open sentinel-port"), err)
		}
		m.sentinelServer = sentinelServer
		s.syncUsers(sentinelServer)
		changed = func(now group.Status) {
			m.updateRecipients(now)
			_ = sentinelServer.Engine.Do(func() { state.Update(sentinelServer.Engine, now) })
		}
	}
	o := group.Options{
		Engine: s.Engine, Store: s.storage.Store, FS: s.options.FS, OnChange: changed, OnStepDown: s.replication.ResetAfterStepDown, OnFailure: s.stop, Dial: s.dialMember,
	}
	if s.isClusterNode() {
		return s.joinCluster(o)
	}
	m.recipients.Store(new(relay.Recipients))
	if err := m.Start(o); err != nil {
		return err
	}
	s.startRelay(func() relay.Recipients { return *m.recipients.Load() })
	return nil
}

func (s *Server) dialMember(ctx context.Context, addr string) (net.Conn, error) {
	if resolve := s.options.ResolveMember; resolve != nil {
		addr = resolve(addr)
	}
	return peerlink.Dial(ctx, peerConfig(s.Engine.Config()), addr)
}

func (s *Server) startRelay(recipients func() relay.Recipients) {
	s.membership.relay.Start(relay.Options{Engine: s.Engine, Recipients: recipients, Dial: s.dialMember})
}

func (m *membership) updateRecipients(now group.Status) {
	if self := now.Self(); self != nil {
		to := &relay.Recipients{ClusterID: hex.EncodeToString(now.ID[:]), Self: self.Addr}
		for _, other := range now.Members {
			if other.Addr != self.Addr && !slices.Contains(to.ShardPeers, other.Addr) {
				to.ShardPeers = append(to.ShardPeers, other.Addr)
			}
		}
		to.AllNodes = to.ShardPeers
		m.recipients.Store(to)
	}
}

// peerConfig makes members authenticate to each other with requirepass, unless masterauth is set.
func peerConfig(c *config.Config) *config.Config {
	peer := *c
	peer.MasterAuth, peer.TLSReplication = cmp.Or(c.MasterAuth, c.RequirePass), c.TLSReplication || c.ClusterEnabled && c.Cluster.TLS
	return &peer
}

func (s *Server) leaveGroup() error {
	s.membership.relay.Close()
	err := errors.Join(s.leaveCluster(), s.membership.Close())
	if sentinelServer := s.membership.sentinelServer; sentinelServer != nil {
		err = errors.Join(err, sentinelServer.Close())
	}
	return err
}

// transferLeadership lets a primary that is about to stop be replaced without an election.
func (s *Server) transferLeadership() {
	if err := s.membership.TransferLeadership(); err != nil {
		s.Engine.Logger.Warn("Stopping without a leadership transfer", "error", err)
	}
}

// sentinelConfig returns the settings of the server behind the Sentinel port, which
// uses TLS if the plain port is off.
func sentinelConfig(main *config.Config) *config.Config {
	c := main.Clone()
	c.Port, c.TLSPort = c.SentinelPort, 0
	if main.Port == 0 {
		c.Port, c.TLSPort = 0, c.SentinelPort
	}
	c.HTTPPort, c.Replication.MinReplicas = 0, 0
	c.Group, c.SentinelPort, c.UnixSocket, c.AppendOnly, c.Save, c.Renames, c.MaxMemory = nil, 0, "", false, nil, nil, 0
	return c
}

// sentinelTable turns a server's commands into a Sentinel's. The others stay in
// the table, since users' rules may name them, but are renamed to "".
func sentinelTable(state *sentinel.Sentinel, table []engine.Command) ([]engine.Command, []config.Rename) {
	kept := strings.Fields("auth client command hello info ping psubscribe punsubscribe quit reset role subscribe unsubscribe")
	var hidden []config.Rename
	for i, c := range table {
		if c.Name == "role" {
			table[i].Run = state.Role
		}
		if !strings.Contains(c.Name, "|") && !slices.Contains(kept, c.Name) {
			hidden = append(hidden, config.Rename{From: c.Name})
		}
	}
	parent := engine.Command{Name: "sentinel", Arity: -2, Since: "2.8.4", Summary: "Reports the addresses of the group's primary and followers."}
	return append(table, command.InGroup("sentinel", command.Container(parent, "6.2.0", state.Commands()...))...), hidden
}
