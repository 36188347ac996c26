package metadata

// The CONTROL command, which tools and other nodes send.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

// Commands returns the subcommands of CONTROL, each named by its usage.
func (n *Node) Commands() []engine.Command {
	return peerlink.Subcommands(n.started.Load, []engine.Command{
		{Name: "STATUS", Arity: 2, Run: n.handleStatus, Summary: "Describes the cluster, in JSON."},
		{Name: "CHECK <request>", Arity: -3, Run: n.handleRequest, Summary: "Reports whether APPLY would succeed, and closes the connection."},
		{Name: "APPLY <request>", Arity: -3, Run: n.handleRequest, Summary: "Changes the cluster as a request in JSON says, and closes the connection."},
		{Name: "JOIN <request>", Arity: 3, Run: n.handleJoin, Summary: "Is sent by other nodes."},
		{Name: "FUNCTIONS <cluster>", Arity: 3, Run: n.handleFunctions, Summary: "Is sent by other nodes."},
		{Name: "LINK <version> <cluster> NEWS|MAP <id>", Arity: 6, Run: linkProtocol.Handler(n.routeLink), Summary: "Is sent by other nodes."},
	}...)
}

func (n *Node) handleStatus(c *engine.Call) error {
	text, err := json.Marshal(n.Status())
	c.Reply.Bulk(text)
	return err
}

func (n *Node) checkClusterID(id []byte) error {
	if m := n.view.Load().m; m == nil {
		return command.Error(`ERR This node is in no cluster; see "redstart cluster create"`)
	} else if m.Cluster != string(id) {
		return command.Error("ERR This node belongs to another cluster")
	}
	return nil
}

func (n *Node) handleFunctions(c *engine.Call) error {
	if err := n.checkClusterID(c.Args[2]); err != nil {
		return err
	} else if c.Engine.Role().Follows || c.Engine.Loading() {
		return command.Error("ERR This node is not its shard's primary")
	}
	c.DependOnAll()
	c.Reply.Bulk(n.Functions())
	return nil
}

func (n *Node) routeLink(c *engine.Call) (func(net.Conn), error) {
	k := n.voter.Load()
	switch err := n.checkClusterID(c.Args[3]); {
	case err != nil:
		return nil, err
	case c.Is(4, "news") && !c.Is(5, n.view.Load().Node):
		return func(nc net.Conn) { n.serveLink(respclient.NewConn(nc, 0), false) }, nil
	case c.Is(4, "map") && k != nil && c.Is(5, strconv.FormatUint(k.ID, 10)):
		return func(nc net.Conn) {
			if err := k.raft.Serve(nc); err != nil && n.ctx.Err() == nil {
				n.log.Warn("Invalid message from a metadata voter", "address", nc.RemoteAddr(), "error", err)
			}
		}, nil
	}
	return nil, command.Error("ERR This node is not the target of the link")
}

// callNode sends a node a subcommand of CONTROL. An error reply is returned as a command.Error.
func (n *Node) callNode(ctx context.Context, addr string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*n.timeout())
	defer cancel()
	conn, reply, err := respclient.Call(ctx, n.Group.Dial, addr, append([]string{"CONTROL"}, args...)...)
	if reply.IsError() {
		return nil, command.Error(reply.Text)
	} else if err == nil {
		_ = conn.Close()
	}
	return reply.Text, err
}

// handleRequest serves CHECK and APPLY. The argument HERE marks a request that another node has forwarded.
func (n *Node) handleRequest(c *engine.Call) error {
	text, verb, isForwarded := string(c.Args[2]), strings.ToUpper(string(c.Args[1])), len(c.Args) == 4 && c.Is(3, "here")
	if len(c.Args) > 3 && !isForwarded {
		return command.ErrSyntax
	}
	r, err := parseRequest(c.Args[2])
	if err != nil {
		return command.Errorf("ERR %v", err)
	}
	return n.Group.RunAsync(c, func(ctx context.Context) error {
		v, k := n.view.Load(), n.voter.Load()
		to := v.clusterLiveness.Leader
		switch {
		case r.Create != nil && isForwarded:
			return n.createCluster(ctx, r.Create, verb == "APPLY")
		case r.Create != nil:
			to = r.Create[0][0]
		case v.m == nil:
			return n.checkClusterID(nil)
		case r.Recover:
			return n.recoverMetadata(ctx, v, verb == "APPLY")
		case k.leaderReport().Leader != "":
			return n.executeRequest(ctx, k, r, verb == "APPLY")
		case isForwarded || to == "":
			return errNoLeader
		}
		if r.Create != nil {
			if _, err := n.fetchStatuses(ctx, []string{to}); err != nil {
				return err
			}
		}
		_, err := n.callNode(ctx, to, verb, text, "HERE")
		if err != nil && !errors.As(err, new(command.Error)) {
			return command.Errorf("TRYAGAIN %s has not answered: %v", to, err)
		}
		return err
	})
}

func parseRequest(text []byte) (*Request, error) {
	r, in := new(Request), json.NewDecoder(bytes.NewReader(text))
	in.DisallowUnknownFields()
	if len(text) > maxMessage/2 {
		return nil, errors.New("the request is too long")
	} else if err := in.Decode(r); err != nil {
		return nil, fmt.Errorf("the request is malformed: %w", err)
	}
	switch more := len(r.Add)+len(r.Migrations)+len(r.Remove) > 0 || r.Cancel || r.Rebootstrap != nil; {
	case r.Create != nil && (len(r.Create) == 0 || more || r.Recover):
		return nil, errors.New("create needs a shard, and cannot be combined with other fields")
	case r.Recover && more:
		return nil, errors.New("recover cannot be combined with other fields")
	}
	return r, checkShards(r.Create)
}
