package metadata

// A request is validated against the nodes that it names before anything changes.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/replication/replstate"
)

const errMetadataChanged command.Error = "TRYAGAIN The cluster metadata has changed concurrently"

// pollNodes returns the statuses of the cluster's nodes that respond at addrs, and merges any newer
// metadata from them.
func (n *Node) pollNodes(ctx context.Context, addrs []string) (statuses []Status) {
	var polls sync.WaitGroup
	for _, addr := range addrs {
		polls.Go(func() {
			found, err := n.fetchStatuses(ctx, []string{addr})
			n.withLock(func() {
				// The address may now belong to another cluster.
				if err == nil && found[0].Metadata != nil && n.mergePeerMetadata(found[0].Metadata) == nil {
					statuses = append(statuses, found[0])
					n.Notify()
				}
			})
		})
	}
	polls.Wait()
	return statuses
}

// fetchStatuses returns the status of the node at each address.
func (n *Node) fetchStatuses(ctx context.Context, addrs []string) ([]Status, error) {
	ctx, cancel := context.WithTimeout(ctx, 6*n.timeout())
	defer cancel()
	all, errs := make([]Status, len(addrs)), make([]error, len(addrs))
	var fetches sync.WaitGroup
	for i, addr := range addrs {
		fetches.Go(func() {
			text, err := n.callNode(ctx, addr, "STATUS")
			if err == nil {
				err = cmp.Or(json.Unmarshal(text, &all[i]), checkRanges(all[i].ServedSlots))
			}
			// Not wrapped: a command.Error would be sent as this node's own reply.
			if err != nil && strings.Contains(err.Error(), "unknown command") {
				errs[i] = errors.New(addr + " is not a Redstart with cluster-enabled yes")
			} else if err != nil {
				errs[i] = errors.New(addr + " cannot be reached: " + err.Error())
			}
		})
	}
	fetches.Wait()
	first := map[string]string{}
	for i, s := range all {
		if errs[i] != nil {
			return nil, errs[i]
		} else if other, isDuplicate := first[s.Node]; isDuplicate {
			return nil, fmt.Errorf("%s and %s are the same node", other, addrs[i])
		}
		first[s.Node] = addrs[i]
	}
	return all, nil
}

// validateNodes rejects nodes that cannot bootstrap a shard. When shard, one of m's, is bootstrapped
// again, it accepts former members that have no group, at most one of them with data.
func (n *Node) validateNodes(ctx context.Context, addrs []string, m *Metadata, shard string) ([]Status, error) {
	all, err := n.fetchStatuses(ctx, addrs)
	seeded := false
	for i, s := range all {
		switch {
		case s.Metadata != nil && (m == nil || s.Metadata.Cluster != m.Cluster):
			return nil, errors.New(addrs[i] + " belongs to another cluster")
		case s.Metadata != nil && (s.Shard != shard || s.InGroup):
			return nil, errors.New(addrs[i] + " is a member of a shard")
		case s.HasData && (s.Metadata == nil || seeded):
			return nil, errors.New(addrs[i] + " holds data")
		}
		seeded = seeded || s.HasData
	}
	return all, err
}

// createCluster bootstraps a cluster at its first node.
func (n *Node) createCluster(ctx context.Context, lists [][]string, apply bool) error {
	v := n.view.Load()
	if v.m != nil {
		if missing, err := v.m.newShards(lists); err != nil || len(missing) > 0 {
			return errors.New(lists[0][0] + " belongs to another cluster")
		}
		return nil
	}
	if _, err := n.validateNodes(ctx, slices.Concat(lists...), nil, ""); err != nil || !apply {
		return err
	}
	shards, _ := new(Metadata).newShards(lists) // They have been checked.
	m := newMetadata(replstate.NewID(), shards, Voter{ID: newVoterID(), Node: v.Node, Addr: lists[0][0]})
	return n.acceptJoin(&joinRequest{Metadata: m, Shard: shards[0].ID, Addr: lists[0][0]})
}

// executeRequest runs a request at the metadata leader.
func (n *Node) executeRequest(ctx context.Context, k *voter, r *Request, apply bool) error {
	var m *Metadata
	n.withLock(func() { m = n.m })
	c, err := m.plan(r)
	if err != nil {
		return err
	}
	var newNodes []string
	for _, s := range c.Add {
		newNodes = append(newNodes, s.Nodes...)
	}
	if c.Rebootstrap == nil {
		_, err = n.validateNodes(ctx, newNodes, m, "")
	} else {
		err = n.validateRebootstrap(ctx, m, c)
	}
	if err != nil || !apply {
		return err
	}
	return k.update(ctx, func(latest *Metadata) (*change, error) {
		switch {
		case latest.Version == m.Version:
			return c, nil
		case c.Rebootstrap != nil:
			return nil, errMetadataChanged
		}
		return latest.plan(r)
	})
}
