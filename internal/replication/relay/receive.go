package relay

import (
	"errors"
	"fmt"
	"net"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/network/resp"
)

var linkProtocol = peerlink.Protocol{
	Command: "GROUP", Subcommand: "RELAY", Version: "1", VersionError: "ERR This release relays messages in version %s",
}

// Command returns the subcommand of GROUP by which other nodes send their messages.
func (r *Relay) Command() engine.Command {
	return peerlink.Subcommands(func() bool { return r.Engine != nil }, engine.Command{
		Name: "RELAY <version> <cluster> <sender>", Arity: 5, Run: linkProtocol.Handler(r.routeLink), Summary: "Is sent by other members.",
	})[0]
}

func (r *Relay) routeLink(c *engine.Call) (func(net.Conn), error) {
	own, sender := r.Recipients(), string(c.Args[4])
	if own.ClusterID == "" || own.ClusterID != string(c.Args[3]) || own.Self == sender {
		return nil, command.Error("ERR This node is not a recipient of these messages")
	}
	return func(nc net.Conn) { r.serve(sender, nc) }, nil
}

// serve publishes a node's messages until it opens another link. That link's messages are newer than any
// still unread here, which are dropped to keep the order.
func (r *Relay) serve(sender string, nc net.Conn) {
	e, reader := r.Engine, resp.CommandReader{Source: nc, ReadSize: 32 << 10, Inspect: checkMessage}
	for isCurrent := e.Do(func() { r.senders[sender] = nc }) == nil; isCurrent; {
		batch, err := reader.Read()
		if errors.As(err, new(*resp.CommandError)) {
			e.Logger.Warn("Invalid relayed message from a node", "address", nc.RemoteAddr(), "error", err)
		}
		if err != nil {
			break // The sender reconnects.
		}
		isCurrent = false
		_ = e.Do(func() { // A stopped engine ends the loop.
			if isCurrent = r.senders[sender] == nc; isCurrent {
				for _, c := range batch.Commands {
					e.Publish(spaces[string(c.Args[0])], c.Args[1], c.Args[2])
				}
			}
		})
	}
	_ = e.Do(func() { // A stopped engine needs no cleanup.
		if r.senders[sender] == nc {
			delete(r.senders, sender)
		}
	})
}

func checkMessage(c resp.Command) (skip, inTransaction bool, err error) {
	if len(c.Args) != 3 {
		err = fmt.Errorf("expected 3 arguments, got %d", len(c.Args))
	} else if _, known := spaces[string(c.Args[0])]; !known {
		err = fmt.Errorf("expected publish or spublish, got %.40q", c.Args[0])
	}
	return false, false, err
}
