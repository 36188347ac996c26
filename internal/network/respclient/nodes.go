package respclient

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/cluster/slot"
)

// Node is a line of CLUSTER NODES.
type Node struct {
	ID, Addr      string
	Self, Primary bool
	// PrimaryID is the ID of a replica's primary.
	PrimaryID string
	Slots     slot.Set
	// Resharding is set if it is migrating or importing a slot key by key.
	Resharding bool
}

// Nodes asks a server for the nodes of its cluster.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	reply, err := c.Do(ctx, "CLUSTER", "NODES")
	if err != nil {
		return nil, err
	}
	return parseNodes(string(reply.Text), c.Addr)
}

func parseNodes(text, from string) (nodes []Node, err error) {
	const firstRange = 8
	for line := range strings.Lines(text) {
		malformed := fmt.Errorf("%s: CLUSTER NODES has the line %.200q", from, line)
		words := strings.Fields(line)
		if len(words) < firstRange {
			return nil, malformed
		}
		flags := strings.Split(words[2], ",")
		n := Node{ID: words[0], Self: slices.Contains(flags, "myself"), Primary: slices.Contains(flags, "master"), PrimaryID: strings.Trim(words[3], "-")}
		hostPort, _, _ := strings.Cut(words[1], "@")
		n.Addr, _ = parseAddress(hostPort, from)
		for _, word := range words[firstRange:] {
			if word[0] == '[' {
				n.Resharding = true
				continue
			}
			slots, err := slot.Parse(word)
			if err != nil {
				return nil, malformed
			}
			n.Slots = n.Slots.Union(slots)
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}
