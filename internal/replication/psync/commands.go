package psync

import (
	"cmp"
	"math"
	"net"
	"strings"

	"github.com/redstart-db/redstart/internal/acl"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/replication/replstate"
)

// Commands returns the commands of replication. It needs no lock.
func (s *Service) Commands() []engine.Command {
	const (
		admin     = command.Admin | command.NoScript
		anyState  = command.Loading | command.Stale
		roleFlags = admin | command.Stale | command.NoAsyncLoading
		syncFlags = admin | command.NoAsyncLoading | command.NoMulti
	)
	return []engine.Command{
		{Name: "replicaof", Arity: 3, Flags: roleFlags, Run: s.replicaOf,
			Group: "server", Since: "5.0.0", Summary: "Follows a primary, or with NO ONE stops following."},
		{Name: "slaveof", Arity: 3, Flags: roleFlags, Run: s.replicaOf,
			Group: "server", Since: "1.0.0", Summary: "Is the old name of REPLICAOF."},
		{Name: "psync", Arity: -3, Flags: syncFlags, Run: s.psync,
			Group: "server", Since: "2.8.0", Summary: "Requests the replication stream from an offset, after a snapshot if necessary."},
		{Name: "sync", Arity: 1, Flags: syncFlags, Run: func(c *engine.Call) error { return s.acceptReplica(c, &downstream{requestedID: "?"}) },
			Group: "server", Since: "1.0.0", Summary: "Requests a snapshot and the replication stream."},
		{Name: "replconf", Arity: -1, Flags: admin | anyState | command.AllowBusy, Run: s.replconf,
			Group: "server", Since: "3.0.0", Summary: "Tells a primary about the replica that is connecting."},
		{Name: "failover", Arity: -1, Flags: admin | command.Stale, Run: s.startFailover,
			Group: "server", Since: "6.2.0", Summary: "Swaps roles with a replica, once it has every write."},
		{Name: "role", Arity: 1, Flags: command.NoScript | anyState | command.Fast, ACL: acl.Admin | acl.Dangerous, Run: s.role,
			Group: "server", Since: "2.8.12", Summary: "Says whether the server is a primary, and names its replicas or its primary."},
		{Name: "wait", Arity: 3, Flags: command.Blocking, Run: s.wait,
			ACL: acl.Connection, Tips: "request_policy:all_shards response_policy:agg_min",
			Group: "generic", Since: "3.0.0", Summary: "Waits until replicas have applied the writes so far."},
	}
}

func (s *Service) replicaOf(c *engine.Call) error {
	switch {
	case s.failover != nil:
		return command.Error("ERR REPLICAOF not allowed while failing over.")
	case c.Is(1, "no") && c.Is(2, "one"):
		if s.primary != nil {
			s.setPrimary(nil)
		}
		c.Reply.OK()
		return nil
	}
	port, err := c.IntIn(2, 0, math.MaxUint16, "ERR Invalid master port")
	if err != nil {
		return err
	}
	to := replstate.Address{Host: string(c.Args[1]), Port: int(port)}
	if u := s.primary; u != nil && u.Port == to.Port && strings.EqualFold(u.Host, to.Host) {
		c.Reply.Status("OK Already connected to specified master")
		return nil
	}
	s.setPrimary(newUpstream(to))
	c.Reply.OK()
	return nil
}

func (s *Service) replconf(c *engine.Call) error {
	if len(c.Args)%2 == 0 {
		return command.ErrSyntax
	}
	h := cmp.Or(s.replicaConfigs[c.Client], &replicaConfig{})
	s.replicaConfigs[c.Client] = h
	for i := 1; i < len(c.Args); i += 2 {
		if c.Is(i, "ack") || c.Is(i, "getack") {
			return nil // These apply only on a replication link, and have no reply.
		}
		if err := h.setOption(c, i); err != nil {
			return err
		}
	}
	c.Reply.OK()
	return nil
}

// setOption applies the option of REPLCONF whose name is argument i.
func (h *replicaConfig) setOption(c *engine.Call, i int) (err error) {
	const maxHostLength = 255
	var n int64
	switch value := c.Args[i+1]; strings.ToLower(string(c.Args[i])) {
	case "listening-port":
		n, err = c.Int(i + 1)
		h.Port = int(n)
	case "ip-address":
		if len(value) > maxHostLength {
			return command.Errorf("ERR REPLCONF ip-address provided by replica instance is too long: %d bytes", len(value))
		}
		if strings.ContainsFunc(string(value), func(r rune) bool { return r <= ' ' || r == ',' || r == '=' }) {
			return command.Error("ERR REPLCONF ip-address is not a host")
		}
		h.Host = string(value)
	case "capa":
		h.supportsEOF, h.supportsPSYNC2 = h.supportsEOF || c.Is(i+1, "eof"), h.supportsPSYNC2 || c.Is(i+1, "psync2")
	case "rdb-only":
		n, err = c.IntIn(i+1, 0, 1, "")
		h.snapshotOnly = n == 1
	case "rdb-filter-only":
		if h.functionsOnly = c.Is(i+1, "functions"); !h.functionsOnly {
			return command.Errorf("ERR Unsupported rdb-filter-only option: %s", value)
		}
	case "rdb-no-compress", "rdb-no-checksum": // These are hints, which may be ignored.
		_, err = c.IntIn(i+1, 0, 1, "")
	case "version": // Valkey's
	default:
		return command.Errorf("ERR Unrecognized REPLCONF option: %s", c.Args[i])
	}
	return err
}

func (s *Service) psync(c *engine.Call) error {
	d := &downstream{psync: true, requestedID: strings.ToLower(string(c.Args[1]))}
	if len(c.Args) > 3 && c.Is(3, "failover") {
		switch {
		case s.primary == nil:
			return command.Error("ERR PSYNC FAILOVER can't be sent to a master.")
		case d.requestedID != s.id:
			return command.Error("ERR PSYNC FAILOVER replid must match my replid.")
		}
		s.setPrimary(nil)
	}
	if err := s.checkCanServe(); err != nil {
		return err
	}
	var err error
	if d.requestedOffset, err = c.Int(2); err != nil {
		return err
	}
	return s.acceptReplica(c, d)
}

func (s *Service) acceptReplica(c *engine.Call, d *downstream) error {
	if err := s.checkCanServe(); err != nil {
		return err
	}
	d.client, d.replicaConfig = c.Client, *cmp.Or(s.replicaConfigs[c.Client], &replicaConfig{})
	if d.functionsOnly && !d.snapshotOnly {
		return command.Error("ERR Filtered replication requires rdb-only")
	}
	if d.Host == "" {
		d.Host, _, _ = net.SplitHostPort(c.Client.Addr)
	}
	return c.Hijack(engine.ReplicaLink, func(nc net.Conn) { s.serve(d, nc) })
}
